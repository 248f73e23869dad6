package importer

import (
	"context"
	"errors"
	"fmt"

	"freshet/sources/events"
)

// resume makes this run go on with an unfinished attempt, or returns a cannotResume.
//
// The receipt records no progress, since a write that was never acknowledged may still have landed. The events topic itself
// says what was written: every event of the attempt is after the offsets that it began at, and has an id that tells which it is.
func (r *eventImport) resume(ctx context.Context, earlier *receipt) error {
	began := earlier.Resume
	switch {
	case earlier.Bytes != r.digest:
		return cannotResume("this file's bytes differ from that one's")
	case began.Reading != r.reading():
		return errOtherReading
	}
	if _, err := r.topicSince(ctx, began); err != nil {
		return err
	}
	// The receipt is taken over first, so that a run which is still going stops soon, and writes little that the search misses.
	began.Run = r.runID
	if err := r.store(ctx, earlier); err != nil {
		return err
	}
	r.receipt, r.stored, r.ids.attempt = earlier, true, earlier.Attempt
	r.summary.ShiftHours, r.summary.Strays = began.ShiftHours, began.Strays
	return r.findLanded(ctx, began)
}

// cannotResume is the reason why an unfinished attempt cannot be resumed.
type cannotResume string

const errOtherReading = cannotResume("it had another mapping, --time-zone, --date-order or --decimal-mark")

func (c cannotResume) Error() string { return string(c) }

func isCannotResume(err error) bool {
	_, is := errors.AsType[cannotResume](err)
	return is
}

// topicSince returns the part of the events topic that was written since an attempt began.
func (r *eventImport) topicSince(ctx context.Context, began *beginning) (Extent, error) {
	topic, err := r.log.Extent(ctx)
	if err != nil {
		return topic, fmt.Errorf("look for the events that were written: %w", err)
	}
	if topic.ID != began.Topic || len(topic.Ends) < len(began.Offsets) {
		return topic, cannotResume("the events topic has been created again since, so what it wrote is unknown")
	}
	from := make([]int64, len(topic.Ends)) // a partition that was added since is read from 0
	copy(from, began.Offsets)
	for p, offset := range from {
		if topic.Starts[p] > offset || topic.Ends[p] < offset {
			return topic, cannotResume("the events topic no longer holds the records from that time (see kafka.retention), so what it wrote is unknown")
		}
	}
	topic.Starts = from
	return topic, nil
}

// findLanded marks the file's events that the topic already holds.
func (r *eventImport) findLanded(ctx context.Context, began *beginning) (err error) {
	if r.lineDecoder, err = events.NewDecoder(events.Mapping{Canonical: true}, r.opts.Counters); err != nil {
		return err
	}
	topic, err := r.topicSince(ctx, began)
	if err != nil {
		return err
	}
	var done, total int64
	for p, end := range topic.Ends {
		total += end - topic.Starts[p]
	}
	for p, end := range topic.Ends {
		err := r.log.ScanEvents(ctx, int32(p), topic.Starts[p], end, func(line []byte) {
			if bit, ok := r.bitOf(line); ok {
				r.ids.landed.Set(bit)
			}
			done++
			if r.opts.Searching != nil && done%batchItems == 0 {
				r.opts.Searching(done, total)
			}
		})
		if err != nil {
			return fmt.Errorf("look for the events that were written: %w", err)
		}
	}
	return nil
}

// hasLanded reports whether an earlier run wrote a canonical line. The lines of one row land separately.
func (r *eventImport) hasLanded(line []byte) bool {
	if r.lineDecoder == nil {
		return false
	}
	bit, ok := r.bitOf(line)
	return ok && r.ids.landed.Test(bit)
}

func (r *eventImport) bitOf(line []byte) (uint, bool) {
	item := &r.lineDecoder.Events(line, farFuture)[0]
	if item.Err != nil {
		return 0, false
	}
	return r.ids.bit(&item.Event)
}
