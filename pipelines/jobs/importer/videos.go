package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"freshet/internal/video"
	"freshet/sources/dates"
	"freshet/sources/events"
	"freshet/sources/files"
	"freshet/sources/videos"
)

// Videos imports a catalogue. A later row replaces an earlier one with the same id, so an import can be
// repeated. With an error, the Summary says how far it got.
func Videos(ctx context.Context, log Catalog, opts Options) (Summary, error) {
	summary := Summary{Kind: "videos"}
	mapping := opts.Videos
	mapping.TimeZone = cmp.Or(opts.TimeZone, mapping.TimeZone)
	mapping.DateOrder = cmp.Or(opts.DateOrder, mapping.DateOrder)
	mapping.TagSeparator = cmp.Or(opts.TagSeparator, mapping.TagSeparator)
	if mapping.NamesNothing() {
		mapping = mapping.ByName()
	}
	decoder, err := videos.NewDecoder(mapping)
	if err != nil {
		return summary, fmt.Errorf("videos mapping: %w", err)
	}
	in, err := openInput(ctx, opts, files.Options{Columns: videoColumns(mapping)})
	if err != nil {
		return summary, err
	}
	defer in.close()

	now := opts.now()
	times, survey := newTimeline(now), decoder.Survey()
	layout, err := in.scan(ctx, func(record files.Record) error {
		v, err := decodeVideo(record, survey.Decode)
		if errors.Is(err, dates.ErrAmbiguous) || errors.Is(err, videos.ErrAmbiguousLength) {
			return in.fault(fmt.Errorf("line %d: %w", record.Line, err))
		}
		if err == nil && !v.PublishedAt.IsZero() {
			times.add(v.PublishedAt.UnixMilli())
		}
		return nil
	})
	if err != nil {
		return summary, err
	}
	if summary.Warnings, err = survey.Findings(layout.Ignored); err != nil {
		return summary, in.fault(err)
	}
	decoder = survey.Decoder()
	// A catalogue may lack any optional column, but one that the mapping renames was expected.
	_, canonical := videos.Mapping{Filterable: mapping.Filterable}.ByName().Sources()
	canonical = slices.DeleteFunc(canonical, func(name string) bool {
		_, isAttr := mapping.Attrs[name]
		return isAttr || name == opts.Videos.Fields.AvailableFrom || name == opts.Videos.Fields.AvailableUntil
	})
	layout.Missing = slices.DeleteFunc(layout.Missing, func(name string) bool { return slices.Contains(canonical, name) })
	summary.Layout = layout
	if opts.ShiftToNow {
		summary.ShiftHours, summary.Strays = times.shift()
	}

	var early int // videos that are served before their publication
	out := batch[video.Video]{write: func(list []video.Video) error {
		if err := log.PutVideos(ctx, list); err != nil {
			return fmt.Errorf("write videos, after %d: %w", summary.Written, err)
		}
		summary.Written += int64(len(list))
		return nil
	}}
	_, err = in.scan(ctx, func(record files.Record) error {
		summary.Rows++
		v, err := decodeVideo(record, decoder.Decode)
		if err == nil && summary.ShiftHours != 0 {
			err = shiftVideo(&v, summary.ShiftHours)
		}
		if err != nil {
			summary.reject(record.Line, events.Place{}, err)
			return nil
		}
		summary.accept(v.PublishedAt)
		if v.Enabled && v.PublishedAt.After(now) && v.AvailableFrom.IsZero() {
			early++
		}
		return out.add(len(record.JSON), v)
	})
	if err != nil {
		return summary, err
	}
	if summary.Accepted == 0 {
		return summary, in.fault(summary.nothingAccepted())
	}
	if early > 0 {
		summary.Warnings = append(summary.Warnings, fmt.Sprintf("the publication time of %d of the videos lies ahead, and they are served already; "+
			"to hide them until then, set videos.fields.available_from to %s and import again", early, mapping.Fields.WithDefaults().PublishedAt))
	}
	err = out.flush()
	return summary, err
}

func decodeVideo(record files.Record, decode func([]byte) (video.Video, error)) (video.Video, error) {
	if record.Err != nil {
		return video.Video{}, record.Err
	}
	return decode(record.JSON)
}

// shiftVideo moves a video's times, except one in the year 9999, which stands for "never".
func shiftVideo(v *video.Video, hours int64) error {
	for _, pointer := range v.Pointers() {
		if t, ok := pointer.(*time.Time); ok && !t.IsZero() && t.Year() < 9999 {
			*t = t.Add(time.Duration(hours) * time.Hour)
		}
	}
	return v.Validate()
}

func videoColumns(m videos.Mapping) []files.Column {
	kinds := map[string]files.Kind{}
	for name, source := range m.AttrSources() {
		if t := m.Filterable[name]; t != "" && t != video.Keyword {
			kinds[source] = files.Number
		}
	}
	for i, name := range m.Fields.Names() {
		switch video.Fields[i].Kind {
		case video.KindID:
			kinds[name] = files.ID
		case video.KindTime, video.KindDuration, video.KindInteger, video.KindEnabled:
			if kinds[name] != files.ID {
				kinds[name] = files.Number
			}
		}
	}
	required, optional := m.Sources()
	return columns(required, optional, kinds)
}
