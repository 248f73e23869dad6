package importer

import (
	"context"
	"errors"
	"fmt"

	"freshet/sources/dates"
	"freshet/sources/events"
	"freshet/sources/files"
)

// VisitEvents calls visit with each good event of a file. The item is valid during the call.
//
// Unlike ReadEvents, it reads the file once and remembers nothing, so a file of any length takes the same memory.
// It therefore keeps the repeats and shifts no time, and a fault of the whole file may show only after some visits.
func VisitEvents(ctx context.Context, opts Options, visit func(*events.Item) error) (Summary, error) {
	r := newEventImport(opts)
	if err := r.open(ctx); err != nil {
		return r.summary, err
	}
	defer r.in.close()
	r.in.passes = 1
	layout, err := r.in.scan(ctx, func(record files.Record) error {
		r.summary.Rows++
		items := r.items(record, r.now.UnixMilli())
		for i := range items {
			switch item := &items[i]; {
			case errors.Is(item.Err, dates.ErrAmbiguous):
				return r.in.fault(fmt.Errorf("line %d: %w", record.Line, item.Err))
			case errors.Is(item.Err, events.ErrIgnored):
				r.summary.IgnoredEvents++
			case item.Err != nil:
				r.summary.reject(record.Line, item.Place, item.Err)
			default:
				r.count(&item.Event)
				if err := visit(item); err != nil {
					return err
				}
			}
		}
		return nil
	})
	layout.Missing = worthReporting(layout.Missing, r.mapping)
	r.summary.Layout = layout
	if err == nil && r.summary.Accepted == 0 {
		err = r.in.fault(r.summary.nothingAccepted())
	}
	return r.summary, err
}
