package eval

import (
	"context"
	"slices"
	"sync"
	"time"

	"freshet/internal/serve/feed"
	"freshet/internal/shardstate"
	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/window"
)

// world holds the catalogue, statistics and history as they were at one minute of a log. It is the
// feed.Source of a replay. No later event can leak into a feed, because only advance reads the
// log's events, and it reads only those before that minute.
type world struct {
	log      *Log
	schema   index.Schema
	priors   index.Priors
	sortKeys []string
	minute   int64
	// pending are the events yet to happen, and upcoming the videos yet to be published, both in time order.
	pending  []event
	upcoming []int32
	entries  []entry
	// watched has each user's videos, oldest first, repeats included.
	watched [][]int32

	mu     sync.Mutex // guards the groups' orders, which searches bring up to date
	groups map[groupKey]*group
}

// entry is the state of one video.
type entry struct {
	// row is nil until the video exists.
	row   *video.Video
	stats video.Stats
	// tags are the row's in the form that a channel searches for, each once.
	tags []string
	// shown is what searches find. It was made at minute changed, and holds until minute nextExpiry.
	shown               *feed.Video
	changed, nextExpiry int64
}

func newWorld(log *Log, schema index.Schema, priors index.Priors) *world {
	schema.Counters = log.counters
	w := &world{
		log: log, schema: schema, priors: priors, sortKeys: index.SortKeys(log.counters, video.Features{}), pending: log.events,
		entries: make([]entry, len(log.videos)), watched: make([][]int32, len(log.users)), groups: map[groupKey]*group{},
	}
	for n, v := range log.videos {
		_, _ = w.entries[n].stats.Decode(nil, len(log.counters)) // sets the width, and cannot fail
		w.entries[n].nextExpiry = video.Forever
		if v.Enabled && !v.PublishedAt.IsZero() {
			w.upcoming = append(w.upcoming, int32(n))
		}
	}
	slices.SortFunc(w.upcoming, func(a, b int32) int { return log.videos[a].PublishedAt.Compare(log.videos[b].PublishedAt) })
	return w
}

func (w *world) Now() time.Time { return time.Unix(w.minute*60, 0).UTC() }

// advance moves to the start of a later minute.
func (w *world) advance(minute int64) {
	w.minute = minute
	now := w.Now()
	for ; len(w.upcoming) > 0 && w.log.videos[w.upcoming[0]].PublishedAt.Before(now); w.upcoming = w.upcoming[1:] {
		w.publish(w.upcoming[0], time.Time{})
	}
	counts := make([]int64, len(w.log.counters))
	for ; len(w.pending) > 0 && w.pending[0].ts < now.UnixMilli(); w.pending = w.pending[1:] {
		w.apply(w.pending[0], counts)
	}
	for n := range w.entries {
		if e := &w.entries[n]; e.row != nil && e.nextExpiry <= minute {
			e.changed, e.nextExpiry = minute, shardstate.Expire(&e.stats, minute)
			e.shown = feed.NewVideo(e.row, e.stats.Totals(minute, w.log.counters, w.log.counters, video.Features{}), w.priors)
		}
	}
}

func (w *world) apply(ev event, counts []int64) {
	// As in a running system, statistics alone do not make a video, unless there is no catalogue at all.
	if w.log.catalogued == 0 || int(ev.video) < w.log.catalogued {
		w.publish(ev.video, time.UnixMilli(ev.ts).UTC())
	}
	if ev.watched {
		if list := w.watched[ev.user]; len(list) == 0 || list[len(list)-1] != ev.video {
			w.watched[ev.user] = append(list, ev.video)
		}
	}
	if e := &w.entries[ev.video]; (ev.counter >= 0 || ev.playMS > 0) && e.row != nil {
		clear(counts)
		counts[video.PlayMS] = int64(ev.playMS)
		if ev.counter >= 0 {
			counts[ev.counter] = 1
		}
		e.stats.Add(window.Minute(ev.ts), counts)
		e.nextExpiry = 0
	}
}

// publish makes a video exist, at its time of publication or else at its first event. A catalogue is exported
// after its log, so it knows the future. Two such facts are ignored: a publication date later than the
// first event, and that the video was disabled in the end.
func (w *world) publish(n int32, firstEvent time.Time) {
	e := &w.entries[n]
	if e.row != nil {
		return
	}
	row := *w.log.videos[n]
	row.Enabled = true
	if !firstEvent.IsZero() && (w.log.catalogued == 0 || row.PublishedAt.After(firstEvent)) {
		row.PublishedAt = firstEvent
	}
	e.row, e.nextExpiry = &row, 0
	w.join(groupKey{}, n)
	w.join(groupKey{author: row.AuthorID}, n)
	e.tags = slices.Clone(row.Tags)
	if w.schema.FoldTags {
		for i, tag := range e.tags {
			e.tags[i] = index.FoldTag(tag)
		}
	}
	slices.Sort(e.tags)
	e.tags = slices.Compact(e.tags)
	for _, tag := range e.tags {
		if tag != "" {
			w.join(groupKey{tag: tag}, n)
		}
	}
}

// lookUp returns one field of each id's entry, or nil for an id that the log never names.
func lookUp[T any](w *world, ids []string, field func(*entry) *T) ([]*T, error) {
	found := make([]*T, len(ids))
	for i, id := range ids {
		if n, ok := w.log.videoOf[id]; ok {
			found[i] = field(&w.entries[n])
		}
	}
	return found, nil
}

func (w *world) Watched(_ context.Context, user string, limit int) (ids []string, _ error) {
	seen := map[int32]bool{}
	for _, n := range slices.Backward(w.watched[w.log.userOf[user]]) {
		if len(ids) == limit {
			break
		}
		if !seen[n] {
			seen[n], ids = true, append(ids, w.log.videos[n].ID)
		}
	}
	return ids, nil
}

func (w *world) Describe(_ context.Context, ids []string) ([]*video.Video, error) {
	return lookUp(w, ids, func(e *entry) *video.Video { return e.row })
}

func (w *world) Current(_ context.Context, ids []string) ([]*feed.Video, error) {
	return lookUp(w, ids, func(e *entry) *feed.Video { return e.shown })
}
