package feed_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"freshet/internal/features"
	"freshet/internal/serve/feed"
	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/shard"
	"freshet/window"
)

var (
	now      = time.Date(2026, 3, 1, 12, 1, 0, 0, time.UTC)
	counters = append(video.BuiltinCounters(), "share")
	priors   = index.DefaultPriors()
)

// world fakes the index, Redis and the history behind feed.Live.
type world struct {
	settings feed.Settings
	schema   index.Schema
	entries  map[string]*shard.Entry
	// indexed is the index, which does not follow later changes of entries.
	indexed   []*feed.Video
	history   map[string][]string
	hidden    []string
	takenDown map[string]bool
	// features is nil unless a test gives it, so a feed that reads them unasked fails.
	features *features.Reader

	// before, if set, may fail or hold up a search.
	before              func(context.Context, index.Query) error
	partial, stale      bool
	readErr, historyErr error

	mu      sync.Mutex
	queries []index.Query
}

func newWorld() *world {
	w := &world{settings: feed.Defaults(), entries: map[string]*shard.Entry{}, history: map[string][]string{}, takenDown: map[string]bool{}}
	w.schema = index.Schema{Counters: counters, Filterable: video.Filterable{"age": video.Numeric}}
	w.settings.Timeout, w.settings.Ranker.Timeout = time.Minute, time.Minute
	return w
}

// add adds a month-old video with twice as many exposures as clicks. Options change it first.
func (w *world) add(id, author string, clicks int64, options ...func(*video.Video)) {
	v := &video.Video{ID: id, AuthorID: author, Title: "Video " + id, Enabled: true, PublishedAt: now.AddDate(0, -1, 0)}
	for _, option := range options {
		option(v)
	}
	e := &shard.Entry{ID: id, Row: video.Row{Video: v}, Head: &shard.Head{Counters: counters}}
	_, _ = e.Stats.Decode(nil, len(counters))
	minute := window.Minute(now.UnixMilli())
	e.Stats.Add(minute, []int64{2 * clicks, clicks, 0, 0, 0, 0, clicks % 3})
	w.entries[id] = e
	w.indexed = append(w.indexed, feed.NewVideo(v, e.Stats.Totals(minute, counters, counters, video.Features{}), priors))
}

// ladder adds v0, v1 and so on, each with its own author and each less popular than the one before.
func (w *world) ladder(n int) *world {
	for i := range n {
		w.add(fmt.Sprint("v", i), fmt.Sprint("a", i), int64(100+n-i))
	}
	return w
}

func tagged(tags ...string) func(*video.Video) { return func(v *video.Video) { v.Tags = tags } }

func aged(age time.Duration) func(*video.Video) {
	return func(v *video.Video) { v.PublishedAt = now.Add(-age) }
}

func (w *world) sameTag(a string) func(string) bool {
	return func(b string) bool { return a == b || w.schema.FoldTags && strings.EqualFold(a, b) }
}

func (w *world) search(ctx context.Context, q index.Query) (index.Result, error) {
	w.mu.Lock()
	w.queries = append(w.queries, q)
	w.mu.Unlock()
	if w.before != nil {
		if err := w.before(ctx, q); err != nil {
			return index.Result{}, err
		}
	}
	found := slices.DeleteFunc(slices.Clone(w.indexed), func(v *feed.Video) bool {
		return len(q.Authors) > 0 && !slices.Contains(q.Authors, v.AuthorID) ||
			len(q.Tags) > 0 && !slices.ContainsFunc(v.Tags, func(tag string) bool { return slices.ContainsFunc(q.Tags, w.sameTag(tag)) }) ||
			!w.schema.Matches(q.Filter, v.Video, v.Stats, priors) ||
			!q.PublishedAfter.IsZero() && !v.PublishedAt.After(q.PublishedAfter)
	})
	key := slices.Index(index.SortKeys(counters, w.schema.Features), q.Sort)
	value := func(v *feed.Video) float64 {
		if q.By == "" {
			return v.Values[key]
		}
		return index.SortValues(v.Video, index.InSegment(v.Stats, q.By), priors)[key]
	}
	slices.SortFunc(found, func(a, b *feed.Video) int {
		return cmp.Or(cmp.Compare(value(b), value(a)), cmp.Compare(a.ID, b.ID))
	})
	result := index.Result{Partial: w.partial, Stale: w.stale}
	for _, v := range found[:min(len(found), q.Limit)] {
		source, err := index.Project(index.AppendDocument(nil, v.Video, v.Stats, priors), q.Fields)
		if err != nil {
			return result, err
		}
		result.Hits = append(result.Hits, index.Hit{ID: v.ID, Source: source})
	}
	return result, nil
}

func (w *world) backends() feed.Backends {
	return feed.Backends{
		Search: w.search,
		Read: func(_ context.Context, ids ...string) (entries []shard.Entry, _ error) {
			for _, id := range ids {
				entries = append(entries, *cmp.Or(w.entries[id], &shard.Entry{ID: id}))
			}
			return entries, w.readErr
		},
		Watched: func(_ context.Context, user string, limit int) (watched, hidden []string, _ error) {
			return w.history[user][:min(limit, len(w.history[user]))], w.hidden, w.historyErr
		},
		TakenDown: func(id string) bool { return w.takenDown[id] },
		Features:  w.features, FeaturesTTL: 30 * time.Second,
		Schema: w.schema, Priors: priors, Now: func() time.Time { return now },
	}
}

func (w *world) funnel(t testing.TB) *feed.Funnel { return w.funnelOver(t, w.backends()) }

func (w *world) funnelOver(t testing.TB, backends feed.Backends) *feed.Funnel {
	t.Helper()
	funnel, err := feed.New(w.settings, w.schema, priors, feed.Live(backends))
	if err != nil {
		t.Fatal(err)
	}
	return funnel
}

// answer is an explained feed, as a client reads it.
type answer struct {
	Items    []item
	Stale    bool
	Degraded []feed.Fault
	Explain  feed.Trace
}

type item struct {
	video.Video
	Stats   map[string]map[string]int64
	Explain struct {
		Slot         string
		Channels     []string
		Coarse, Fine *float64
		Variables    map[string]any
	}
}

func (w *world) feed(t *testing.T, user string, limit int, exclude ...string) answer {
	t.Helper()
	return ask(t, w.funnel(t), feed.Request{User: user, Now: now, Limit: limit, Exclude: exclude})
}

func ask(t *testing.T, funnel *feed.Funnel, request feed.Request) (a answer) {
	t.Helper()
	made, err := funnel.Feed(t.Context(), request)
	if err == nil {
		err = json.Unmarshal(made.AppendJSON(nil, true), &a)
	}
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func (a answer) ids() string {
	var ids []string
	for _, item := range a.Items {
		ids = append(ids, item.ID)
	}
	return strings.Join(ids, " ")
}

// want checks the items, and which stages failed.
func (a answer) want(t *testing.T, ids string, stages ...string) answer {
	t.Helper()
	var failed []string
	for _, fault := range a.Degraded {
		failed = append(failed, fault.Stage)
	}
	if slices.Sort(failed); a.ids() != ids || !slices.Equal(failed, stages) {
		t.Fatalf("the feed is %q with the faults %v; want %q with those of %v", a.ids(), a.Degraded, ids, stages)
	}
	return a
}
