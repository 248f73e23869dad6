package eval

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"freshet/internal/serve/feed"
	"freshet/sinks/index"
)

// groupKey names the videos of one tag, those of one author or, if it is zero, all of them.
type groupKey struct{ tag, author string }

// group is a set of videos, and their orders by each sort key that has been asked for.
type group struct {
	members []int32 // in the order of publication
	orders  map[sortKey]*order
}

// sortKey is an index of a video's sort values, and the segment whose counts they are made from, or "".
type sortKey struct {
	value   int
	segment string
}

// order is the first len(videos) members of a group, sorted as of a minute.
type order struct {
	videos []int32
	minute int64
}

func (w *world) join(key groupKey, n int32) {
	if w.groups[key] == nil {
		w.groups[key] = &group{orders: map[sortKey]*order{}}
	}
	w.groups[key].members = append(w.groups[key].members, n)
}

// sortValue works out a video's values in a segment when they are first asked for.
func (w *world) sortValue(e *entry, key sortKey) float64 {
	if key.segment == "" {
		return e.shown.Values[key.value]
	}
	if e.segmentValues == nil {
		e.segmentValues = map[string][]float64{}
	}
	values := e.segmentValues[key.segment]
	if values == nil {
		values = index.SortValues(e.row, index.InSegment(e.shown.Stats, key.segment), w.priors)
		e.segmentValues[key.segment] = values
	}
	return values[key.value]
}

// sorted returns a group in the index's order. Few videos change in a minute, so it sorts only
// those and merges them into the rest.
func (w *world) sorted(g *group, key sortKey) []int32 {
	o := cmp.Or(g.orders[key], &order{})
	g.orders[key] = o
	if o.minute == w.minute {
		return o.videos
	}
	compare := func(a, b int32) int {
		x, y := &w.entries[a], &w.entries[b]
		return cmp.Or(cmp.Compare(w.sortValue(y, key), w.sortValue(x, key)), strings.Compare(x.row.ID, y.row.ID))
	}
	moved, still := slices.Clone(g.members[len(o.videos):]), o.videos[:0]
	for _, n := range o.videos {
		if w.entries[n].changed > o.minute {
			moved = append(moved, n)
		} else {
			still = append(still, n)
		}
	}
	slices.SortFunc(moved, compare)
	merged := make([]int32, 0, len(g.members))
	for _, n := range moved {
		at, _ := slices.BinarySearchFunc(still, n, compare)
		merged, still = append(append(merged, still[:at]...), n), still[at:]
	}
	o.videos, o.minute = append(merged, still...), w.minute
	return o.videos
}

// Search answers the queries of the feed's recall channels as the search index would.
func (w *world) Search(_ context.Context, q index.Query) (found feed.Found, _ error) {
	key := sortKey{slices.Index(w.sortKeys, q.Sort), q.By}
	var within groupKey
	switch {
	case key.value < 0 || q.Text != "" || len(q.Authors) > 1:
		return found, errors.New("a replay searches by one author or by tags, and sorts by a known key")
	case len(q.Authors) == 1:
		within.author = q.Authors[0]
	case len(q.Tags) == 1:
		within.tag, q.Tags = q.Tags[0], nil
	}
	g := w.groups[within]
	if g == nil {
		return found, nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	found.Videos = make([]*feed.Video, 0, min(q.Limit, len(g.members)))
	for _, n := range w.sorted(g, key) {
		if len(found.Videos) == q.Limit {
			break
		}
		v := w.entries[n].shown
		if v.Availability().Includes(w.Now()) && (q.PublishedAfter.IsZero() || v.PublishedAt.After(q.PublishedAfter)) &&
			(len(q.Tags) == 0 || slices.ContainsFunc(w.entries[n].tags, func(tag string) bool { return slices.Contains(q.Tags, tag) })) &&
			w.schema.Matches(q.Filter, v.Video, v.Stats, w.priors) {
			found.Videos = append(found.Videos, v)
		}
	}
	return found, nil
}
