package importer

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/sinks/archive"
	"freshet/sources/events"
	"freshet/sources/files"
)

const (
	progressFormat = 1
	// progressPrefix starts the key of an unfinished import of history in the meta topic.
	progressPrefix = "import/history/"
	// saveEvery is about how much work an interrupted import repeats.
	saveEvery = 2 * time.Second
)

// HistoryStore is where an import of history goes.
type HistoryStore interface {
	// Merge writes entries, which are durable on return. It may keep the slice.
	Merge(ctx context.Context, entries []archive.Entry) error
	// Name differs between archives, so that an import does not resume in another than it began in.
	Name() string
	// Recall and Remember are those of Log. A nil value forgets a key.
	Recall(ctx context.Context, prefix string) (map[string][]byte, error)
	Remember(ctx context.Context, key string, value []byte) error
}

// historyProgress says how many of a file's rows have been written.
type historyProgress struct {
	Format int   `json:"format"`
	Rows   int64 `json:"rows"`
}

// History imports watch positions, each with its own time. They go straight to the archive, and count in no statistics.
// Writing a position again changes nothing, so a file can be imported any number of times. An import that was interrupted
// goes on after the last rows that it wrote. With an error, the Summary says how far it got.
func History(ctx context.Context, store HistoryStore, opts Options) (Summary, error) {
	r := &historyImport{store: store, opts: opts, summary: Summary{Kind: "entries"}}
	mapping := opts.positionsMapping()
	var err error
	if r.rows, err = openRows(ctx, opts, mapping, mapping.Names().PositionMS, mapping.Names().VideoID, mapping.Names().TS); err != nil {
		return r.summary, err
	}
	defer r.rows.in.close()
	if err := r.begin(ctx, mapping); err != nil {
		return r.summary, err
	}
	if err = r.run(ctx); err != nil && r.summary.Written > 0 {
		err = fmt.Errorf("the import was interrupted, and the same command resumes it: %w", err)
	}
	return r.summary, err
}

// positionsMapping keeps those of the mapping's settings that say how to read a user, a video, a position and a time.
func (o Options) positionsMapping() events.Mapping {
	m := o.eventMapping()
	return events.Mapping{
		Fields: events.Fields{TS: m.Fields.TS, UserID: m.Fields.UserID, VideoID: m.Fields.VideoID, PositionMS: m.Fields.PositionMS},
		Type:   video.Progress, TimeUnit: m.TimeUnit, PositionUnit: m.PositionUnit, TimeZone: m.TimeZone, DateOrder: m.DateOrder,
	}
}

// historyImport is the state of one run.
type historyImport struct {
	store   HistoryStore
	opts    Options
	rows    *userRows
	summary Summary
	// key is that of the import's progress, and earlier is how many rows the runs before this one have written.
	key     string
	earlier int64
	saved   time.Time
}

// begin finds out how far an earlier import of the same bytes, read in the same way, has come.
func (r *historyImport) begin(ctx context.Context, mapping events.Mapping) error {
	in := r.rows.in
	digest, err := in.digest(ctx, in.size)
	if err != nil {
		return err
	}
	r.key = progressPrefix + digestOf(digest, mapping, r.opts.DecimalMark, r.store.Name())
	stored, err := r.store.Recall(ctx, r.key)
	if err != nil || stored[r.key] == nil {
		return err
	}
	var earlier historyProgress
	_ = json.Unmarshal(stored[r.key], &earlier) // starting again is always safe
	if earlier.Format > progressFormat {
		return wire.CheckFormat("the progress of an import of history", earlier.Format, progressFormat)
	}
	r.earlier = earlier.Rows
	return nil
}

func (r *historyImport) run(ctx context.Context) (err error) {
	out := batch[archive.Entry]{write: func(entries []archive.Entry) error { return r.write(ctx, entries) }}
	oldest := r.opts.now().Add(-r.opts.Retention).UnixMilli()
	r.summary.Layout, err = r.rows.each(ctx, func(record files.Record, e archive.Entry, err error) error {
		r.summary.Rows++
		if err != nil {
			r.summary.reject(record.Line, events.Place{}, err)
			return nil
		}
		r.summary.accept(time.UnixMilli(e.TS).UTC())
		switch {
		case r.opts.Retention > 0 && e.TS <= oldest:
			r.summary.Expired++
		case r.summary.Rows <= r.earlier:
			r.summary.Resumed++
			r.summary.Written++
		default:
			return out.add(len(e.User)+len(e.VideoID), archive.Entry{User: e.User, Watch: video.Reported(e.VideoID, e.PositionMS, e.TS)})
		}
		return nil
	})
	if err == nil && r.summary.Accepted == 0 {
		err = r.rows.in.fault(r.summary.nothingAccepted())
	}
	if err == nil {
		err = out.flush()
	}
	if err != nil {
		return err
	}
	return r.store.Remember(ctx, r.key, nil)
}

// write stores the entries of all the rows so far that are not yet written.
func (r *historyImport) write(ctx context.Context, entries []archive.Entry) error {
	if err := r.store.Merge(ctx, entries); err != nil {
		return fmt.Errorf("write history: %w", err)
	}
	r.summary.Written += int64(len(entries))
	if r.opts.now().Sub(r.saved).Abs() < saveEvery {
		return nil
	}
	r.saved = r.opts.now()
	data, _ := json.Marshal(historyProgress{progressFormat, r.summary.Rows}) // numbers always marshal
	return r.store.Remember(ctx, r.key, data)
}
