package search

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"freshet/sinks/index"
)

func (d *directory) search(ctx context.Context, q index.Query, schema index.Schema) (result index.Result, err error) {
	if err := q.Normalize(schema); err != nil {
		return index.Result{}, err
	}
	s, ok := d.stores[d.manifest.Serving]
	if !ok {
		return index.Result{}, index.ErrNoIndex
	}
	plan, err := s.layout.Plan(q, schema)
	if err != nil {
		return index.Result{}, err
	}
	err = s.read(ctx, func(view *snapshot) error {
		all, err := rank(view, plan)
		if err == nil {
			result, err = plan.Run(all.find)
		}
		return err
	})
	if !errors.Is(err, index.ErrNeedsReindex) { // that error is written for the user
		index.Wrap(&err, "search")
	}
	return result, err
}

// outdated returns the ids of the live documents that were written under other stats settings.
func (d *directory) outdated(ctx context.Context, t index.Target, schema index.Schema) (ids []string, err error) {
	defer index.Wrap(&err, "search index", t.Name)
	s, err := d.store(t)
	if err != nil {
		return nil, err
	}
	err = s.read(ctx, func(view *snapshot) error {
		docs, err := view.live()
		if err == nil {
			docs, err = view.keep(docs, schema.Outdated())
		}
		if err == nil {
			ids, err = view.ids(docs, len(docs))
		}
		return err
	})
	return ids, err
}

// ranking is the documents that pass a plan, in the order of their keys.
type ranking struct {
	view    *snapshot
	plan    *index.Plan
	matches []match
}

type match struct {
	key int64
	doc docNumber
	// id is read only when it is needed to break a tie, or the document is on the page. So is replaced.
	id       string
	replaced bool
}

func rank(s *snapshot, plan *index.Plan) (*ranking, error) {
	live, err := s.live()
	if err != nil {
		return nil, err
	}
	docs, err := s.keep(live, index.Condition{Test: index.All, Children: plan.Where})
	if err != nil {
		return nil, err
	}
	if plan.Lacking != nil {
		lacking, err := s.keep(docs, *plan.Lacking)
		if err != nil {
			return nil, err
		}
		if ids, err := s.ids(lacking, 1); err != nil || len(ids) > 0 {
			return nil, cmp.Or(err, plan.ErrIncomplete())
		}
	}
	r := &ranking{view: s, plan: plan, matches: make([]match, len(docs))}
	for i, doc := range docs {
		r.matches[i] = match{key: index.NoKey, doc: doc}
	}
	if err := s.visitKeys(docs, plan.Sort, func(i int, key int64) { r.matches[i].key = key }); err != nil {
		return nil, err
	}
	slices.SortFunc(r.matches, func(a, b match) int { return r.compare(a.key, b.key) })
	return r, nil
}

func (r *ranking) compare(a, b int64) int {
	if r.plan.Ascending && a != index.NoKey && b != index.NoKey {
		return cmp.Compare(a, b)
	}
	return cmp.Compare(b, a)
}

// find is an index.Finder.
func (r *ranking) find(after *index.Position, size int) (found []index.Candidate, _ bool, _ error) {
	rest := r.matches
	if after != nil {
		start, _ := slices.BinarySearchFunc(rest, after.Key, func(m match, key int64) int { return r.compare(m.key, key) })
		rest = rest[start:]
	}
	for len(rest) > 0 && len(found) < size {
		tied, err := r.firstTie(rest)
		if err != nil {
			return nil, false, err
		}
		rest = rest[len(tied):]
		for _, m := range tied {
			if m.replaced || len(found) == size || after != nil && m.key == after.Key && m.id <= after.ID {
				continue
			}
			stored, err := r.view.load(m.id)
			if err != nil {
				return nil, false, err
			}
			found = append(found, index.Candidate{Position: index.Position{Key: m.key, ID: m.id}, Version: stored.Version, Document: stored.Body})
		}
	}
	return found, false, nil
}

// firstTie returns the matches that have the key of the first, after it has sorted them by id.
func (r *ranking) firstTie(matches []match) (tied []match, err error) {
	n := 0
	for ; n < len(matches) && matches[n].key == matches[0].key; n++ {
		if m := &matches[n]; m.id == "" {
			if m.id, m.replaced, err = r.view.id(m.doc); err != nil {
				return nil, err
			}
		}
	}
	slices.SortFunc(matches[:n], func(a, b match) int { return strings.Compare(a.id, b.id) })
	return matches[:n], nil
}
