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
	if mapping.NamesNothing() {
		mapping = mapping.ByName()
	}
	decoder, err := videos.NewDecoder(mapping)
	if err != nil {
		return summary, fmt.Errorf("videos mapping: %w", err)
	}
	decode := func(record files.Record) (video.Video, error) {
		if record.Err != nil {
			return video.Video{}, record.Err
		}
		return decoder.Decode(record.JSON)
	}
	in, err := openInput(ctx, opts, files.Options{Columns: videoColumns(mapping)})
	if err != nil {
		return summary, err
	}
	defer in.close()

	times := newTimeline(opts.now())
	layout, err := in.scan(ctx, func(record files.Record) error {
		v, err := decode(record)
		if errors.Is(err, dates.ErrAmbiguous) {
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
	// A catalogue may lack any optional column, but one that the mapping renames was expected.
	_, canonical := videos.Mapping{}.ByName().Sources()
	layout.Missing = slices.DeleteFunc(layout.Missing, func(name string) bool { return slices.Contains(canonical, name) })
	summary.Layout = layout
	if opts.ShiftToNow {
		summary.ShiftHours, summary.Strays = times.shift()
	}

	out := batch[video.Video]{write: func(list []video.Video) error {
		if err := log.PutVideos(ctx, list); err != nil {
			return fmt.Errorf("write videos, after %d: %w", summary.Written, err)
		}
		summary.Written += int64(len(list))
		return nil
	}}
	_, err = in.scan(ctx, func(record files.Record) error {
		summary.Rows++
		v, err := decode(record)
		if err == nil && summary.ShiftHours != 0 {
			for _, pointer := range v.Pointers() {
				if t, ok := pointer.(*time.Time); ok && !t.IsZero() {
					*t = t.Add(time.Duration(summary.ShiftHours) * time.Hour)
				}
			}
			err = v.Validate()
		}
		if err != nil {
			summary.reject(record.Line, events.Place{}, err)
			return nil
		}
		summary.accept(v.PublishedAt)
		return out.add(len(record.JSON), v)
	})
	if err != nil {
		return summary, err
	}
	if summary.Accepted == 0 {
		return summary, in.fault(summary.nothingAccepted())
	}
	err = out.flush()
	return summary, err
}

func videoColumns(m videos.Mapping) []files.Column {
	kinds := map[string]files.Kind{}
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
