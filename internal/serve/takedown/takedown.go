// Package takedown tells which videos in a search's answer have since been taken down: deleted, disabled, or
// given a shorter availability.
//
// A List follows the catalog topic. It lists each video that a record takes down, now or soon, until the index has caught up
// and every older answer is too old to serve. The List does not decide whether the shard ignored the record or a later
// record undid it. The video's row in Redis decides that, and is read only when an answer holds a listed video.
//
// Some take-downs stay unlisted: a prune (a record that deletes all rows missing from a dump) names no videos, the list is
// bounded, and a process does not read the topic from its start. In an answer from before the index caught up with those,
// every video of that shard is looked up in Redis.
package takedown

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/shard"
)

const (
	// skew is how far the clocks of two processes may differ.
	skew = 5 * time.Second
	// recheckTimeout bounds an optional read from Redis: one that can only show that a listed video is live again.
	recheckTimeout = 500 * time.Millisecond
)

// Settings bound what a List remembers.
type Settings struct {
	// Max is the most videos listed, over all shards.
	Max int
	// MaxAge is the age of the oldest answer that is served.
	MaxAge time.Duration
	// Refresh is how long the index takes to make a write searchable.
	Refresh time.Duration
}

// Index is what a List needs of a search engine.
type Index interface {
	Targets(ctx context.Context) ([]index.Target, error)
}

// List is the recent take-downs. It is safe for concurrent use once Start has returned.
type List struct {
	Settings Settings
	Log      *kafka.Log
	Store    *shard.Store
	Index    Index
	Report   health.Reporter
	Now      func() time.Time

	version         atomic.Uint64
	sawAvailability atomic.Bool

	mu     sync.RWMutex
	shards []*shardList
}

// shardList is what a List knows of one shard.
type shardList struct {
	// next is the next offset to read.
	next int64
	// down has the listed videos.
	down     map[string]listing
	unlisted unlisted
	distant  []distantEnds
	// At the time indexedAt, the index had every record before the offset indexed.
	indexed   int64
	indexedAt time.Time
}

// listing is when a listed video may be served.
type listing struct {
	// span is what all the records that took it down allow, or else what its row said after the last of them.
	span video.Availability
	// offset is that of the last of those records.
	offset int64
}

// unlisted describes the take-downs of a shard whose video ids the List does not have.
type unlisted struct {
	// end is the offset after the last of them. Once the index has caught up, end is 0, and searches that begin at or after
	// until are not affected.
	end   int64
	until time.Time
	// version is the List's version when the last of them was added.
	version uint64
	// shared is set if they also affect answers that another process has already checked.
	shared bool
	// minApplied is the catalog offset that the shard must reach before its rows show them. Pending prunes are tracked
	// below.
	minApplied int64
	// pruned is the offset after the last prune, which spares the rows that are current as of the catalog offset keepFrom.
	// wiped is the offset after the last prune that deleted everything. Both become 0 once the shard has applied the prune.
	pruned, wiped, keepFrom int64
}

// Answer is the videos that a search found, and when they were found and checked.
type Answer struct {
	Hits []index.Hit
	// Searched is when the search began.
	Searched time.Time
	// Checked is the Version under which this List last checked the answer, or 0.
	Checked uint64
	// Shared is set if another process checked the answer after the search.
	Shared bool
}

func (u *unlisted) affects(a *Answer) bool {
	switch {
	case a.Checked != 0:
		return a.Checked < u.version
	case a.Shared:
		return u.shared && (u.end != 0 || a.Searched.Before(u.until.Add(skew)))
	}
	return u.end != 0 || a.Searched.Before(u.until)
}

// Version changes whenever an answer that was checked has to be checked again. It is never 0.
func (l *List) Version() uint64 { return l.version.Load() }

// Len returns how many videos are listed.
func (l *List) Len() (n int) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, p := range l.shards {
		n += len(p.down)
	}
	return n
}

func (l *List) shardOf(id string) *shardList { return l.shards[video.Shard(id, len(l.shards))] }

// Check returns the availability of each video that has less of it than its hit says, as of the Version at the time of the
// call. A deleted or disabled video has none. If offline is set, Check does not try Redis. After an error the take-downs
// are unknown, and the answer must not be served.
func (l *List) Check(ctx context.Context, a Answer, offline bool) (shortened map[string]video.Availability, err error) {
	ids, uncertain := l.toLookUp(&a)
	if len(ids) == 0 {
		return nil, nil
	}
	if len(uncertain) == 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, recheckTimeout)
		defer cancel()
	}
	var rows []shard.Entry
	if offline {
		err = errors.New("redis is not answering")
	} else {
		rows, err = l.Store.Read(ctx, ids...)
	}
	if err != nil && len(uncertain) > 0 {
		return nil, fmt.Errorf("look up take-downs: %w", err)
	}

	ofRows := map[string]video.Availability{}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range rows {
		e := &rows[i]
		p := l.shardOf(e.ID)
		span := l.remaining(e.Row.Video)
		if listed, ok := p.down[e.ID]; ok && e.Head.Offsets.Catalog > listed.offset && e.Row.Live() {
			p.down[e.ID] = listing{span, listed.offset}
			if span == (video.Availability{}) {
				delete(p.down, e.ID)
			}
		}
		if u, ok := uncertain[p]; ok {
			if e.Head.Offsets.Catalog < u.minApplied {
				return nil, errors.New("look up take-downs: the stats worker is too far behind")
			}
			if u.isDown(e) {
				ofRows[e.ID] = never
			} else if e.Row.Live() {
				ofRows[e.ID] = span
			}
		}
	}
	shortened = map[string]video.Availability{}
	for _, hit := range a.Hits { // check every hit, since the list may have grown during the read
		span := intersect(intersect(hit.Availability, ofRows[hit.ID]), l.shardOf(hit.ID).down[hit.ID].span)
		if span != hit.Availability {
			shortened[hit.ID] = span
		}
	}
	return shortened, nil
}

// toLookUp returns the videos of an answer that are listed with less availability than their hits have, or whose shard has
// unlisted take-downs that may affect the answer. It also returns a copy of those shards' unlisted state.
func (l *List) toLookUp(a *Answer) (ids []string, uncertain map[*shardList]unlisted) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, hit := range a.Hits {
		p := l.shardOf(hit.ID)
		if p.unlisted.affects(a) {
			if uncertain == nil {
				uncertain = map[*shardList]unlisted{}
			}
			uncertain[p] = p.unlisted
		} else if intersect(hit.Availability, p.down[hit.ID].span) == hit.Availability {
			continue
		}
		ids = append(ids, hit.ID)
	}
	return ids, uncertain
}

// isDown reports whether a video is taken down, or will be when its shard applies a pending prune.
func (u *unlisted) isDown(e *shard.Entry) bool {
	applied := e.Head.Offsets.Catalog
	switch {
	case applied < u.wiped:
		return true
	case e.Row.Video == nil:
		return e.Row.AsOf > 0 || len(e.Row.Formers) > 0 // otherwise the shard has never seen the video
	case applied == u.pruned-1 && e.Row.AsOf < u.keepFrom:
		return true // the prune is the next record, so no dumped row can still save the video
	}
	return !e.Row.Live()
}

// add lists a video. When a shard's list is full, its older half becomes unlisted, since Redis most likely has those by now.
func (l *List) add(p *shardList, id string, span video.Availability, offset int64) {
	p.down[id] = listing{intersect(p.down[id].span, span), offset}
	l.version.Add(1)
	if len(p.down) > max(2, l.Settings.Max/len(l.shards)) {
		byOffset := slices.SortedFunc(maps.Values(p.down), func(a, b listing) int { return cmp.Compare(a.offset, b.offset) })
		middle := byOffset[len(byOffset)/2].offset
		p.forgetBefore(middle)
		p.unlisted.minApplied = max(p.unlisted.minApplied, middle)
		l.addUnlisted(p, middle)
	}
}

func (p *shardList) forgetBefore(offset int64) {
	maps.DeleteFunc(p.down, func(_ string, listed listing) bool { return listed.offset < offset })
}

// addUnlisted notes unlisted take-downs before the offset end, so that answers are checked against Redis until the index has
// them.
func (l *List) addUnlisted(p *shardList, end int64) {
	p.unlisted.end, p.unlisted.shared, p.unlisted.version = max(p.unlisted.end, end), true, l.version.Add(1)
}
