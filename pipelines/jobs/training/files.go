package training

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/pipelines/jobs/importer"
	"freshet/sources/events"
)

// readVideos reads the catalogue's file as an import would.
func (r *run) readVideos(ctx context.Context) error {
	options := r.File
	options.Path = r.Videos
	options.Progress = func(done, total int64) { r.Progress("reading the catalogue", done, total) }
	summary, err := importer.Videos(ctx, r.state, options)
	r.noteFaults(r.Videos, summary)
	return err
}

// readFile reads the log's file as an import would.
//
// Copies of an event may be anywhere in a file. So the events that have an id are first
// sorted by what makes them copies, and then by time, and only the earliest of each goes on.
func (r *run) readFile(ctx context.Context) error {
	rule, err := newDropRule(r.DropIf, r.Features.Counters)
	if err != nil {
		return err
	}
	var identified sorter
	defer identified.close()
	var key, record []byte
	options := r.File
	options.Progress = func(done, total int64) { r.Progress("reading the log", done, total) }
	summary, err := importer.VisitEvents(ctx, options, func(item *events.Item) error {
		e := &item.Event
		if kept, err := rule.apply(e); !kept {
			r.report.Ignored++
			return err
		}
		if len(e.ID) == 0 {
			return r.add(ctx, e)
		}
		key = append(wire.AppendBytes(wire.AppendBytes(wire.AppendBytes(key[:0], e.ID), e.UserID), e.VideoID), byte(e.Type))
		record = append(wire.AppendBytes(wire.AppendHeader(record[:0], eventFormat), key), r.codec.encode(e)...)
		return identified.add(ctx, record)
	})
	if err != nil {
		return err
	}
	r.report.Ignored, r.report.Rejected = r.report.Ignored+summary.IgnoredEvents, summary.Rejected
	r.noteFaults(options.Path, summary)
	return r.dropRepeats(ctx, &identified)
}

// dropRepeats adds the first of the records that have the same key. Each is a header and a key, and then an encoded event.
func (r *run) dropRepeats(ctx context.Context, identified *sorter) error {
	var prefix []byte
	return identified.each(ctx, func(record []byte) error {
		if len(prefix) > 0 && bytes.HasPrefix(record, prefix) {
			r.report.Repeats++
			return nil
		}
		in := wire.Open("an event in a temporary file", record, eventFormat)
		prefix = wire.AppendBytes(wire.AppendHeader(prefix[:0], eventFormat), in.Bytes())
		e, err := r.codec.decode(record[len(prefix):])
		if err != nil {
			return err
		}
		return r.add(ctx, e)
	})
}

func (r *run) noteFaults(path string, s importer.Summary) {
	if s.Rejected > 0 {
		r.report.warn("%s: %d rejected in %d rows, first %s", path, s.Rejected, s.Rows, s.Rejections[0])
	}
	if len(s.Missing) > 0 {
		r.report.warn("%s lacks these columns of the mapping: %s", path, strings.Join(s.Missing, ", "))
	}
}

// dropRule applies events.drop_if as the aggregate worker does after an import: to each canonical event that a row stands for.
type dropRule struct {
	// decoder is nil if there is no rule.
	decoder  *events.Decoder
	counters video.Counters
	lines    []byte
}

func newDropRule(dropIf string, counters video.Counters) (*dropRule, error) {
	if dropIf == "" {
		return &dropRule{}, nil
	}
	decoder, err := events.NewDecoder(events.Mapping{Canonical: true, DropIf: dropIf}, counters)
	return &dropRule{decoder: decoder, counters: counters}, err
}

// apply takes what the rule drops out of an event's counts, and reports whether any of the event is kept.
func (d *dropRule) apply(e *video.Event) (kept bool, err error) {
	if d.decoder == nil {
		return true, nil
	}
	d.lines = events.AppendCanonical(d.lines[:0], e, d.counters)
	clear(e.Counts)
	for line := range bytes.Lines(d.lines) {
		part := &d.decoder.Events(line, e.TS)[0]
		if errors.Is(part.Err, events.ErrIgnored) {
			continue
		} else if part.Err != nil {
			return false, fmt.Errorf("apply events.drop_if: %w", part.Err)
		}
		video.AddNamed(e.Counts, d.counters, part.Counts, d.counters)
		kept = true
	}
	return kept, nil
}
