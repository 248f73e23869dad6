package cache_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/serve/cache"
	"freshet/internal/serve/fallback"
	"freshet/internal/serve/takedown"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/index/filter"
	"freshet/sinks/redisconn"
	"freshet/sinks/shard"
)

var schema = index.Schema{Counters: video.BuiltinCounters(), Filterable: video.Filterable{
	"language": video.Keyword, "regions": video.Keyword, "age_rating": video.Numeric, "free": video.Boolean, "shot_at": video.Time,
}}

// fakeIndex finds the same videos for every query. A test can make its searches wait or fail.
type fakeIndex struct {
	searches atomic.Int64

	mu      sync.Mutex
	ids     []string
	spans   map[string]video.Availability
	partial bool
	before  func(context.Context) error
}

func (x *fakeIndex) set(change func(*fakeIndex)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	change(x)
}

func (x *fakeIndex) contains(ids ...string) { x.set(func(x *fakeIndex) { x.ids = ids }) }

func (x *fakeIndex) fails(err error) {
	x.set(func(x *fakeIndex) { x.before = func(context.Context) error { return err } })
}

// hold keeps the searches that begin from now on waiting, until release is called.
func (x *fakeIndex) hold(t *testing.T) (release func()) {
	gate := make(chan struct{})
	x.set(func(x *fakeIndex) {
		x.before = func(ctx context.Context) error {
			select {
			case <-gate:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	})
	release = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(release)
	return release
}

func (x *fakeIndex) Search(ctx context.Context, q index.Query) (index.Result, error) {
	x.mu.Lock()
	result, before := index.Result{Partial: x.partial}, x.before
	for _, id := range x.ids {
		result.Hits = append(result.Hits, index.Hit{ID: id, Source: fmt.Appendf(nil, `{"id":%q}`, id), Availability: x.spans[id]})
	}
	if q.Cursor != "" {
		result.NextCursor = "next"
	}
	x.mu.Unlock()
	x.searches.Add(1)
	if before != nil {
		return result, before(ctx)
	}
	return result, nil
}

// Targets returns no index, so the take-down list never sees the index as caught up.
func (*fakeIndex) Targets(context.Context) ([]index.Target, error) { return nil, nil }

// rig is the backends that several processes share, and a clock that the test can advance.
type rig struct {
	t             testing.TB
	log           *kafka.Log
	logID         string
	redisSettings redisconn.Settings
	redis         redis.UniversalClient
	index         *fakeIndex
	settings      cache.Settings
	fallback      fallback.Settings
	ahead         atomic.Int64
}

func newRig(t testing.TB) *rig {
	if test, ok := t.(*testing.T); ok {
		test.Parallel()
	}
	r := &rig{t: t, redisSettings: testbed.Redis(t), index: &fakeIndex{ids: []string{"a", "b", "c"}}, settings: cache.Defaults(), fallback: fallback.Defaults()}
	r.log, r.logID = testbed.Log(t, testbed.Kafka(t))
	r.redis = testbed.Connect(t, r.redisSettings)
	// Nothing expires or times out just because the machine is slow.
	r.settings.TTL, r.settings.MaxStale, r.settings.Timeout, r.fallback.Slow = time.Hour, 10*time.Hour, time.Minute, time.Minute
	return r
}

func (r *rig) now() time.Time { return time.Now().Add(time.Duration(r.ahead.Load())) }

func (r *rig) advanceClock(d time.Duration) { r.ahead.Add(int64(d)) }

// node is the cache of one process.
type node struct {
	*cache.Cache
	t    testing.TB
	stop func() error
}

func (r *rig) start(changes ...func(*cache.Parts)) *node {
	report := testbed.Board(r.t).For(cache.Name)
	p := cache.Parts{
		Settings: r.settings, Index: r.index, Schema: schema, Source: r.logID, Redis: r.redis, Prefix: r.redisSettings.Prefix,
		File: filepath.Join(r.t.TempDir(), "recall.cache"), Report: report, Now: r.now,
	}
	for _, change := range changes {
		change(&p)
	}
	p.Generation, p.Limiter = cache.NewGeneration(p.Redis, p.Prefix, r.log), fallback.New(r.fallback, report.Log(), r.now)
	p.Takedowns = &takedown.List{
		Settings: takedown.Settings{Max: 1000, MaxAge: r.settings.MaxStale}, Log: r.log, Store: shard.NewStore(p.Redis, p.Prefix, r.log.Shards()),
		Index: r.index, Report: report, Now: r.now,
	}
	c := cache.New(p)
	testbed.Check(r.t, c.Start(r.t.Context()))
	return &node{c, r.t, testbed.Go(r.t, c.Run)}
}

func withFile(path string) func(*cache.Parts) { return func(p *cache.Parts) { p.File = path } }

func withReport(r health.Reporter) func(*cache.Parts) { return func(p *cache.Parts) { p.Report = r } }

func (r *rig) advanceGeneration(state string) {
	testbed.Check(r.t, cache.NewGeneration(r.redis, r.redisSettings.Prefix, r.log).Advance(r.t.Context(), state))
}

func (r *rig) wantSearches(want int64) {
	r.t.Helper()
	if got := r.index.searches.Load(); got != want {
		r.t.Fatalf("the index was searched %d times, want %d", got, want)
	}
}

func (r *rig) awaitSearches(want int64) {
	r.t.Helper()
	await(r.t, "searches to begin", func() bool { return r.index.searches.Load() >= want })
}

func await(t testing.TB, what string, done func() bool) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if !done() {
			return fmt.Errorf("still waiting for %s", what)
		}
		return nil
	})
}

func (n *node) query(tag string) *cache.Query {
	q, err := n.Prepare(index.Query{Tags: []string{tag}, Limit: 10})
	testbed.Check(n.t, err)
	return q
}

func parse(t testing.TB, text string) *filter.Node {
	n, err := schema.ParseFilter(text)
	testbed.Check(t, err)
	return n
}

// describe gives an answer as a client sees it, as in "local a b", or "error" and its text.
func describe(a cache.Answer, err error) string {
	if err != nil {
		return "error " + err.Error()
	}
	w := httptest.NewRecorder()
	a.Write(w)
	var body struct {
		Items      []struct{ ID string }
		Stale      bool
		NextCursor string `json:"next_cursor"`
	}
	h := w.Header()
	if err := json.Unmarshal(w.Body.Bytes(), &body); err != nil || body.Stale != (h.Get("X-Cache") == "stale") ||
		body.Stale != (h.Get("Age") != "") || h.Get("Content-Length") != strconv.Itoa(w.Body.Len()) {
		return fmt.Sprintf("malformed %v %s", h, w.Body)
	}
	words := []string{h.Get("X-Cache")}
	for _, item := range body.Items {
		words = append(words, item.ID)
	}
	if body.NextCursor != "" {
		words = append(words, "then", body.NextCursor)
	}
	return strings.Join(words, " ")
}

func (n *node) ask(tag string) string { return describe(n.Get(n.t.Context(), n.query(tag))) }

func (n *node) expect(tag string, oneOf ...string) {
	n.t.Helper()
	if got := n.ask(tag); !slices.Contains(oneOf, got) {
		n.t.Fatalf("%s: got %q, want %q", tag, got, oneOf)
	}
}

func (n *node) await(tag, want string) {
	n.t.Helper()
	testbed.Eventually(n.t, func() error {
		if got := n.ask(tag); got != want {
			return fmt.Errorf("%s: got %q, want %q", tag, got, want)
		}
		return nil
	})
}
