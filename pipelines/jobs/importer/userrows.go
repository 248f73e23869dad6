package importer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"freshet/internal/video"
	"freshet/pipelines/jobs/export"
	"freshet/sinks/archive"
	"freshet/sources/dates"
	"freshet/sources/events"
	"freshet/sources/files"
)

// userRows reads a file each of whose rows is about one user. Their fields have the same checks as an event's.
type userRows struct {
	in      *input
	decoder *events.Decoder
	names   events.Fields
	// ofVideos is set if each row has a video and a position, and not just a user and a time.
	ofVideos bool
	now      int64
}

// openRows opens a file that has the user's column, and the other required ones.
func openRows(ctx context.Context, opts Options, m events.Mapping, required ...string) (_ *userRows, err error) {
	r := &userRows{names: m.Names(), now: opts.now().UnixMilli(), ofVideos: slices.Contains(required, m.Names().PositionMS)}
	if _, err = dates.NewParser(opts.TimeZone, opts.DateOrder); err != nil {
		return nil, err // a flag is at fault, not the mapping
	}
	if r.decoder, err = events.NewDecoder(m, video.BuiltinCounters()); err != nil {
		return nil, fmt.Errorf("events mapping: %w", err)
	}
	format := eventFormat(m)
	for i, c := range format.Columns {
		format.Columns[i].Required = c.Name == r.names.UserID || slices.Contains(required, c.Name)
		if c.Kind == files.IDs {
			format.Columns[i].Kind = files.ID
		}
	}
	if r.in, err = openInput(ctx, opts, format); err == nil {
		r.in.passes = 1
	}
	return r, err
}

// each visits every row with its entry, or with the reason why it has none. A date that can be read in two ways fails the file.
func (r *userRows) each(ctx context.Context, visit func(files.Record, archive.Entry, error) error) (files.Layout, error) {
	layout, err := r.in.scan(ctx, func(record files.Record) error {
		e, err := r.decode(record)
		if errors.Is(err, dates.ErrAmbiguous) {
			return r.in.fault(fmt.Errorf("line %d: %w", record.Line, err))
		}
		return visit(record, e, err)
	})
	layout.Missing = nil
	return layout, err
}

func (r *userRows) decode(record files.Record) (archive.Entry, error) {
	if record.Err != nil {
		return archive.Entry{}, record.Err
	}
	row := record.JSON
	if members, isObject := bytes.CutPrefix(row, []byte("{")); isObject && !r.ofVideos {
		row = append([]byte(`{"video_id":"any",`), members...) // the decoder needs one
	}
	items := r.decoder.Events(row, r.now)
	switch e := &items[0]; {
	case e.Place != events.Place{}:
		return archive.Entry{}, errors.New("the row is a list; write one entry in each")
	case e.Err != nil:
		return archive.Entry{}, e.Err
	case len(e.UserID) == 0:
		return archive.Entry{}, fmt.Errorf("%s is missing", r.names.UserID)
	case r.ofVideos && !e.HasPosition:
		return archive.Entry{}, fmt.Errorf("%s is missing", r.names.PositionMS)
	}
	e := archive.Entry{User: string(items[0].UserID), Watch: video.Watch{VideoID: string(items[0].VideoID), PositionMS: items[0].PositionMS, TS: items[0].TS}}
	if record.CSV {
		e.User, e.VideoID = export.ID(e.User), export.ID(e.VideoID)
	}
	return e, nil
}
