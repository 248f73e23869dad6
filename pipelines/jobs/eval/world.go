package eval

import (
	"context"
	"slices"
	"sync"
	"time"

	"freshet/internal/features"
	"freshet/internal/serve/feed"
	"freshet/internal/shardstate"
	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/shard"
	"freshet/window"
)

// foldEvery is how many events are counted at a time, which bounds the memory of their panes.
const foldEvery = 1 << 16

// world holds the catalogue, statistics and history as they were at one minute of a log. It is the
// feed.Source of a replay. No later event can leak into a feed, because only advance reads the
// log's events, and it reads only those before that minute.
type world struct {
	// FeatureCache reads the shard, which is safe since a feed reads features from one goroutine at a time.
	*feed.FeatureCache
	// shard has the statistics, counted by the code that the workers run.
	shard    *shardstate.Memory
	splitter *video.Splitter
	panes    *window.Panes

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
	// seenTypes are the counters of the events that enter a history even without a position.
	seenTypes []int

	mu     sync.Mutex // guards the groups' orders and the entries' segmentValues, which searches bring up to date
	groups map[groupKey]*group
}

// entry is the state of one video.
type entry struct {
	// row is nil until the video exists.
	row *video.Video
	// tags are the row's in the form that a channel searches for, each once.
	tags []string
	// shown is what searches find. It was made at minute changed, and holds until minute nextExpiry.
	shown               *feed.Video
	changed, nextExpiry int64
	// segmentValues has the sort values of shown in some segments.
	segmentValues map[string][]float64
}

func newWorld(log *Log, opts Options) (*world, error) {
	schema := opts.Schema
	schema.Counters = log.counters
	w := &world{
		shard: shardstate.NewMemory(func(string) bool { return true }), splitter: video.NewSplitter(schema.Features), panes: window.New(len(log.counters)),
		log: log, schema: schema, priors: opts.Priors, sortKeys: index.SortKeys(log.counters, schema.Features), pending: log.events,
		entries: make([]entry, len(log.videos)), watched: make([][]int32, len(log.users)), groups: map[groupKey]*group{},
		seenTypes: log.counters.Indexes(opts.SeenTypes),
	}
	w.shard.Head.Counters = log.counters
	reader := &features.Reader{Source: w.shard, Counters: log.counters, Features: schema.Features, Weights: opts.Weights}
	w.FeatureCache = feed.NewFeatureCache(reader, time.Minute, w.Now) // the world changes only with the minute
	for n, v := range log.videos {
		w.entries[n].nextExpiry = video.Forever
		if v.Enabled && !v.PublishedAt.IsZero() {
			w.upcoming = append(w.upcoming, int32(n))
		}
	}
	slices.SortFunc(w.upcoming, func(a, b int32) int { return log.videos[a].PublishedAt.Compare(log.videos[b].PublishedAt) })
	// The features are turned on before the first minute that a feed can be made in.
	return w, w.fold(window.Minute(log.events[0].ts - opts.Lead.Milliseconds()))
}

func (w *world) Now() time.Time { return time.Unix(w.minute*60, 0).UTC() }

// advance moves to the start of a later minute.
func (w *world) advance(minute int64) error {
	w.minute = minute
	now := w.Now()
	for ; len(w.upcoming) > 0 && w.log.videos[w.upcoming[0]].PublishedAt.Before(now); w.upcoming = w.upcoming[1:] {
		w.publish(w.upcoming[0], time.Time{})
	}
	scratch := &video.Event{Counts: make([]int64, len(w.log.counters))}
	for n := 1; len(w.pending) > 0 && w.pending[0].ts < now.UnixMilli(); n, w.pending = n+1, w.pending[1:] {
		w.apply(w.pending[0], scratch)
		if n%foldEvery != 0 {
			continue
		}
		if err := w.fold(window.Minute(w.pending[0].ts)); err != nil {
			return err
		}
	}
	err := w.fold(minute)
	for n := 0; n < len(w.entries) && err == nil; n++ {
		if e := &w.entries[n]; e.row != nil && e.nextExpiry <= minute {
			err = w.refresh(e)
		}
	}
	return err
}

// fold moves the panes into the shard, and its clock to a minute.
func (w *world) fold(minute int64) error {
	defer w.panes.Reset()
	return w.shard.Count(minute, w.schema.Features.Options(), w.panes)
}

// refresh does for a video what the index worker does.
func (w *world) refresh(e *entry) error {
	if err := w.shard.Expire([]string{e.row.ID}); err != nil {
		return err
	}
	stored, err := w.shard.Entry(e.row.ID)
	if err != nil {
		return err
	}
	e.changed, e.nextExpiry, e.segmentValues = w.minute, shardstate.Expire(&stored.Stats, w.minute), nil
	e.shown = feed.NewVideo(e.row, stored.Stats.Totals(w.minute, w.log.counters, w.log.counters, w.schema.Features), w.priors)
	return nil
}

// apply adds an event to the history and to the panes.
func (w *world) apply(ev event, scratch *video.Event) {
	// As in a running system, statistics alone do not make a video, unless there is no catalogue at all.
	if w.log.catalogued == 0 || int(ev.video) < w.log.catalogued {
		w.publish(ev.video, time.UnixMilli(ev.ts).UTC())
	}
	if ev.entersHistory(w.seenTypes) {
		if list := w.watched[ev.user]; len(list) == 0 || list[len(list)-1] != ev.video {
			w.watched[ev.user] = append(list, ev.video)
		}
	}
	clear(scratch.Counts)
	scratch.Counts[video.PlayMS] = int64(ev.playMS)
	if ev.counter >= 0 {
		scratch.Counts[ev.counter] = 1
	}
	if scratch.Counted() {
		scratch.TS, scratch.Attrs = ev.ts, w.log.attrs[ev.attrs]
		scratch.VideoID, scratch.UserID = append(scratch.VideoID[:0], w.log.videos[ev.video].ID...), append(scratch.UserID[:0], w.log.users[ev.user]...)
		w.splitter.Add(w.panes, scratch)
		w.entries[ev.video].nextExpiry = 0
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
	w.shard.Put(shard.RowsPart, row.ID, (&video.Row{Video: &row}).Append(nil))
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

func (w *world) Watched(_ context.Context, user string, limit int) (ids, hidden []string, _ error) {
	seen := map[int32]bool{}
	for _, n := range slices.Backward(w.watched[w.log.userOf[user]]) {
		if len(ids) == limit {
			break
		}
		if !seen[n] {
			seen[n], ids = true, append(ids, w.log.videos[n].ID)
		}
	}
	return ids, nil, nil
}

func (w *world) Describe(_ context.Context, ids []string) ([]*video.Video, error) {
	return lookUp(w, ids, func(e *entry) *video.Video { return e.row })
}

func (w *world) Current(_ context.Context, ids []string) ([]*feed.Video, error) {
	return lookUp(w, ids, func(e *entry) *feed.Video { return e.shown })
}
