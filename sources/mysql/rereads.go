package mysql

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"freshet/internal/video"
)

// Rereads are the videos of a batch that the stream leaves to its caller, so that they do not hold up later changes.
type Rereads struct {
	plan    *plan
	barrier barrier
	keys    keySet
	lost    lostVideos
}

// Keys counts the changed rows that lead to many videos, or are part of a large transaction. Source.Reread reads those videos.
func (r *Rereads) Keys() int { return r.keys.size() }

// Lost counts the values, such as authors' ids, whose videos a cascade has deleted or changed. The tables
// no longer say which videos those were, so the caller must look for them among its own, with a LostFilter.
func (r *Rereads) Lost() (n int) {
	for _, values := range r.lost {
		n += len(values)
	}
	return n
}

// readTraced ends the batch with the present rows of the videos that its small changes lead to, and returns the rest.
func (st *Stream) readTraced(ctx context.Context) (*Rereads, error) {
	e := st.events
	if e.traces.rows == 0 {
		return nil, nil
	}
	t, rest := e.traces, &Rereads{plan: e.plan, barrier: e.barrier(), keys: e.traces.many, lost: e.traces.lost}
	e.traces = traces{}
	on, err := st.source.after(ctx, st.source.db, rest.barrier)
	if err != nil {
		return nil, err
	}
	defer on.Close()
	r := resolver{plan: e.plan, on: on, keys: t.few, ids: map[string]bool{}, many: &rest.keys}
	if err := r.run(ctx); err != nil {
		return nil, fmt.Errorf("mysql: %w", st.source.Explain(err))
	}
	rows, err := st.source.rowsOf(ctx, on, e.plan, slices.Sorted(maps.Keys(r.ids)))
	e.rows = append(e.rows, rows...)
	if rest.Keys()+rest.Lost() == 0 {
		return nil, err
	}
	return rest, err
}

// rowsOf returns one Row for each id. That of a video that does not exist has only the id.
func (s *Source) rowsOf(ctx context.Context, on Querier, p *plan, ids []string) ([]Row, error) {
	found, err := s.present(ctx, on, p.tables, ids)
	if err != nil {
		return nil, err
	}
	rows := make([]Row, len(ids))
	for i, id := range ids {
		rows[i] = found[id]
		rows[i].ID = id
	}
	return rows, nil
}

// Reread reads the videos that the Keys of some batches lead to, and calls send with each part of them.
// The batches are in the binlog's order. It may return ErrTooMany, before any call of send.
func (s *Source) Reread(ctx context.Context, all []*Rereads, send func([]Row) error) error {
	return s.reread(ctx, all[len(all)-1], send, func(on Querier) ([]string, error) {
		// Batches that have one plan are followed together, so that they share their queries.
		r := resolver{on: on, ids: map[string]bool{}}
		for i, some := range all {
			for n, keys := range some.keys {
				for key := range keys {
					r.keys.add(n, key)
				}
			}
			if i+1 < len(all) && all[i+1].plan == some.plan {
				continue
			}
			r.plan = some.plan
			if err := r.run(ctx); err != nil {
				return nil, fmt.Errorf("mysql: %w", s.Explain(err))
			}
		}
		return slices.Collect(maps.Keys(r.ids)), nil
	})
}

// RereadLost is Reread for the videos that a LostFilter of the same batches has accepted.
func (s *Source) RereadLost(ctx context.Context, all []*Rereads, ids []string, send func([]Row) error) error {
	return s.reread(ctx, all[len(all)-1], send, func(Querier) ([]string, error) { return ids, nil })
}

func (s *Source) reread(ctx context.Context, last *Rereads, send func([]Row) error, list func(Querier) ([]string, error)) error {
	on, err := s.after(ctx, s.slow, last.barrier)
	if err != nil {
		return err
	}
	defer on.Close()
	ids, err := list(on)
	if err != nil {
		return err
	}
	slices.Sort(ids)
	for some := range slices.Chunk(ids, lookupIDs) {
		if err := s.pace.WaitN(ctx, len(some)); err != nil {
			return err
		}
		rows, err := s.rowsOf(ctx, on, last.plan, some)
		if err == nil {
			err = send(rows)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// lostVideos has, by the name of one of a video's id fields, the values that a cascade has taken away.
type lostVideos map[string]map[string]bool

func (l *lostVideos) add(field, value string) {
	if *l == nil {
		*l = lostVideos{}
	}
	if (*l)[field] == nil {
		(*l)[field] = map[string]bool{}
	}
	(*l)[field][loosely(value)] = true
}

// LostFilter returns a test that accepts every video that the cascades of some batches may have changed.
func LostFilter(all []*Rereads) func(*video.Video) bool {
	var lost [len(video.Fields)]map[string]bool
	for i, f := range video.Fields {
		lost[i] = map[string]bool{}
		for _, r := range all {
			maps.Copy(lost[i], r.lost[f.Name])
		}
	}
	return func(v *video.Video) bool {
		for i, pointer := range v.Pointers() {
			// A foreign key compares by its collation, under which other letters can equal those of ASCII.
			if value, ok := pointer.(*string); ok && len(lost[i]) > 0 && (lost[i][loosely(*value)] || !isASCII(*value)) {
				return true
			}
		}
		return false
	}
}

// loosely folds what most collations ignore in ASCII text: case and trailing spaces.
func loosely(text string) string { return strings.ToLower(strings.TrimRight(text, " ")) }

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}
