package feed

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"freshet/sinks/index"
	"freshet/sinks/index/filter"
)

// A channel's oldest publication time is rounded to ageStep, so that its query stays the same long enough to be cached.
const ageStep = 5 * time.Minute

// searchFields leave out attrs, which can be large, and rates, which follow from the statistics.
var (
	searchFields             = slices.DeleteFunc(index.FieldNames(), func(name string) bool { return name == "attrs" || name == "rates" })
	searchFieldsWithSegments = append(slices.Clone(searchFields), index.ByField)
)

// search is one query of one channel, and its result.
type search struct {
	channel int
	found   Found
	err     error
}

// recall runs every search concurrently, and reads the pinned videos meanwhile. Only the tags and authors channels wait for
// the user's history. The pins are keyed by position, counted from 0.
func (r *run) recall(ctx context.Context) (searches []*search, pins map[int]*Item) {
	var running sync.WaitGroup
	start := func(personal bool) {
		for i, c := range r.channels {
			if c.personal() != personal {
				continue
			}
			for _, q := range r.queries(c) {
				s := &search{channel: i}
				searches = append(searches, s)
				running.Go(func() {
					ctx, cancel := r.read(ctx)
					defer cancel()
					s.found, s.err = r.source.Search(ctx, q)
				})
			}
		}
	}
	start(false)
	running.Go(func() { pins = r.readPins(ctx) })
	r.readTaste(ctx)
	start(true)
	running.Wait()
	return searches, pins
}

// queries returns a channel's searches. Each names a single tag or author, so that all users with that interest share its
// cached answer.
func (r *run) queries(c channel) (queries []index.Query) {
	q := index.Query{Tags: c.Tags, Sort: c.Sort, Limit: c.Limit, Filter: both(r.Filter, c.filter), Fields: searchFields}
	if r.schema.PerSegment(c.Sort) {
		q.By = r.By
	}
	if r.By != "" && r.score.needs&needSegment != 0 {
		q.Fields = searchFieldsWithSegments
	}
	if c.MaxAge > 0 {
		q.PublishedAfter = r.Now.Add(-c.MaxAge).Truncate(ageStep)
	}
	switch c.Kind {
	case byTags:
		for _, tag := range r.feed.Trace.Tags {
			if len(queries) < c.Top && !r.blockedTags[tag] && (len(c.Tags) == 0 || slices.Contains(c.Tags, tag)) {
				q.Tags = []string{tag}
				queries = append(queries, q)
			}
		}
	case byAuthors:
		for _, author := range r.feed.Trace.Authors {
			if len(queries) < c.Top && !r.blockedAuthors[author] {
				q.Authors = []string{author}
				queries = append(queries, q)
			}
		}
	default:
		queries = append(queries, q)
	}
	return queries
}

// both returns the filter that passes what a and b both pass. Either may be nil.
func both(a, b *filter.Node) *filter.Node {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return &filter.Node{Op: filter.And, Children: []*filter.Node{a, b}}
}

func (r *run) readPins(ctx context.Context) map[int]*Item {
	var ids []string
	var positions []int
	for _, pin := range r.settings.Pins {
		if pin.Position <= r.Limit {
			ids, positions = append(ids, pin.VideoID), append(positions, pin.Position-1)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	ctx, cancel := r.read(ctx)
	defer cancel()
	videos, err := r.source.Current(ctx, ids)
	if err != nil {
		r.degrade("pins", err)
		return nil
	}
	pins := map[int]*Item{}
	for i, v := range videos {
		if r.admits(v) {
			pins[positions[i]] = &Item{Video: v, coarse: math.Inf(-1), current: true}
		}
	}
	return pins
}

// merge returns the distinct videos that were found, less those that are watched, blocked or unavailable.
func (r *run) merge(searches []*search) ([]*Item, error) {
	trace := &r.feed.Trace
	trace.Channels = make(map[string]int, len(r.channels))
	for _, c := range r.channels {
		trace.Channels[c.Name] = 0
	}
	var total int
	var failure error
	for _, s := range searches {
		name := r.channels[s.channel].Name
		if s.err != nil {
			s.found = Found{}
		} else if s.found.Partial {
			s.err = errors.New("part of the index did not answer")
		}
		if s.err != nil {
			if failure == nil || errors.Is(s.err, index.ErrNeedsReindex) { // no retry mends that, so it is the one to report
				failure = s.err
			}
			r.degrade("channel "+name, s.err)
		}
		r.feed.Stale = r.feed.Stale || s.found.Stale
		trace.Channels[name] += len(s.found.Videos)
		total += len(s.found.Videos)
	}
	if total == 0 && failure != nil {
		return nil, failure
	}

	items, candidates := make([]Item, total), make([]*Item, 0, total)
	found, now := make(map[string]*Item, total), r.source.Now()
	for _, s := range searches {
		for _, v := range s.found.Videos {
			item, known := found[v.ID]
			switch {
			case known, !v.Availability().Includes(now):
			case r.seen[v.ID]:
				found[v.ID] = nil
				trace.Watched++
			case r.blocked(v):
				found[v.ID] = nil
				trace.Blocked++
			default:
				item = &items[len(candidates)]
				item.Video, found[v.ID], candidates = v, item, append(candidates, item)
			}
			if item != nil {
				item.channels |= 1 << s.channel
			}
		}
	}
	r.feed.found, trace.Recalled = found, len(found)
	return candidates, nil
}
