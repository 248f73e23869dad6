package search

import (
	"cmp"
	"context"
	"slices"
	"strings"

	api "github.com/blevesearch/bleve_index_api"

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
	defer index.Wrap(&err, "search")
	err = s.read(func(r api.IndexReader) error {
		all, err := rank(&snapshot{ctx, r}, plan)
		if err == nil {
			result, err = plan.Run(all.find)
		}
		return err
	})
	return result, err
}

// ranking is the documents that pass a plan, in the order of their keys.
type ranking struct {
	reader  api.IndexReader
	plan    *index.Plan
	matches []match
}

type match struct {
	key int64
	doc docNumber
	// id is read only when it is needed to break a tie, or the document is on the page.
	id string
}

func rank(s *snapshot, plan *index.Plan) (*ranking, error) {
	live, err := s.withTerms(fieldLive, liveTerm)
	if err != nil {
		return nil, err
	}
	docs, err := s.keep(live, index.Condition{Test: index.All, Children: plan.Where})
	if err != nil {
		return nil, err
	}
	r := &ranking{reader: s.reader, plan: plan, matches: make([]match, len(docs))}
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
			if len(found) == size || after != nil && m.key == after.Key && m.id <= after.ID {
				continue
			}
			stored, err := load(r.reader, m.id)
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
			if m.id, err = r.reader.ExternalID(m.doc.internalID(nil)); err != nil {
				return nil, err
			}
		}
	}
	slices.SortFunc(matches[:n], func(a, b match) int { return strings.Compare(a.id, b.id) })
	return matches[:n], nil
}
