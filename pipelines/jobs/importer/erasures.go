package importer

import (
	"context"
	"fmt"

	"freshet/sinks/archive"
	"freshet/sources/files"
)

// Erasures is a file of erased users, each with the time of the erasure.
type Erasures struct{ rows *userRows }

// OpenErasures opens a file with the columns user_id and ts. It fails if any row is bad, since passing over one would bring a user back.
func OpenErasures(ctx context.Context, opts Options) (*Erasures, error) {
	rows, err := openRows(ctx, opts, opts.positionsMapping(), "ts")
	if err != nil {
		return nil, err
	}
	file := &Erasures{rows}
	if err := file.Each(ctx, func(archive.Entry) error { return nil }); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// Each visits the erasures, as archive.Erasure makes them.
func (f *Erasures) Each(ctx context.Context, visit func(archive.Entry) error) error {
	_, err := f.rows.each(ctx, func(record files.Record, e archive.Entry, err error) error {
		if err != nil {
			return f.rows.in.fault(fmt.Errorf("line %d: %w", record.Line, err))
		}
		return visit(archive.Erasure(e.User, e.TS))
	})
	return err
}

// Close closes the file.
func (f *Erasures) Close() { f.rows.in.close() }
