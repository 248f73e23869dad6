// Package cache answers recall queries from this process's memory, then from Redis, then from the
// index, and keeps answering when either of those fails.
package cache

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/singleflight"

	"freshet/internal/health"
	"freshet/internal/serve/fallback"
	"freshet/internal/serve/takedown"
	"freshet/sinks/index"
)

// Name is the worker name under which the cache reports its health and publishes its Metrics.
const Name = "recall"

// Settings say how long answers are kept, and in how much memory.
type Settings struct {
	// TTL is the greatest age of an answer that is not marked stale.
	TTL time.Duration `koanf:"ttl"`
	// MaxStale is the greatest age of any answer.
	MaxStale time.Duration `koanf:"max_stale"`
	// LocalBytes bounds the entries in memory. RedisBytes bounds the entries that this process has put in Redis.
	LocalBytes int `koanf:"local_bytes"`
	RedisBytes int `koanf:"redis_bytes"`
	// Timeout bounds one search.
	Timeout time.Duration `koanf:"timeout"`
	// SaveEvery is how often the in-memory cache is saved to a file. With 0 it is neither saved nor loaded.
	SaveEvery time.Duration `koanf:"save_every"`
}

func Defaults() Settings {
	return Settings{
		TTL: 30 * time.Second, MaxStale: 10 * time.Minute, LocalBytes: 256 << 20, RedisBytes: 256 << 20,
		Timeout: 6 * time.Second, SaveEvery: time.Minute,
	}
}

// Index is what the cache needs of a search engine.
type Index interface {
	Search(ctx context.Context, q index.Query) (index.Result, error)
}

// Parts are the settings and dependencies of a Cache.
type Parts struct {
	Settings Settings
	Index    Index
	Schema   index.Schema
	// Source identifies the deployment's Kafka topics and index. Entries of another source are never used.
	Source string
	Redis  redis.UniversalClient
	// Prefix starts every key in Redis.
	Prefix     string
	Generation *Generation
	Limiter    *fallback.Limiter
	Takedowns  *takedown.List
	// File is where the local cache is saved. No two running processes may share it.
	File   string
	Report health.Reporter
	Now    func() time.Time
}

// Cache is safe for concurrent use once Start has returned.
type Cache struct {
	Parts
	scope  string
	local  *otter.Cache[key, *entry]
	shared *shared
	// loads and checks merge concurrent loads, and concurrent take-down checks, of the same entry into one call.
	loads, checks singleflight.Group

	answers                               [levelCount]atomic.Int64
	failed, searches, refreshes, unshared atomic.Int64
	failures                              failures
	// unsaved is set while memory has an entry that the file lacks.
	unsaved atomic.Bool
}

func New(p Parts) *Cache {
	return &Cache{
		Parts: p, scope: fmt.Sprintf("%q %q", p.Source, p.Schema.Counters) + p.Schema.Shape(),
		local: newLocal(p.Settings.LocalBytes), shared: newShared(p.Redis, p.Prefix, p.Settings),
	}
}

func newLocal(bytes int) *otter.Cache[key, *entry] {
	return otter.Must(&otter.Options[key, *entry]{
		MaximumWeight: uint64(bytes),
		Weigher:       func(_ key, e *entry) uint32 { return e.weight },
	})
}

// Start reads the generation and the recent take-downs from Kafka, and loads the saved entries.
func (c *Cache) Start(ctx context.Context) error {
	if err := c.Report.Retry(ctx, c.Generation.loadStored); err != nil {
		return err
	}
	if err := c.Takedowns.Start(ctx); err != nil {
		return err
	}
	if c.Settings.SaveEvery > 0 {
		if err := c.restore(); err != nil {
			c.Report.Log().Warn("ignoring the saved recall cache", "file", c.File, "error", err)
		}
	}
	return nil
}

// Run does the cache's background work until ctx ends, and then saves the cache.
func (c *Cache) Run(ctx context.Context) error {
	var loops sync.WaitGroup
	every := func(d time.Duration, step func()) {
		loops.Go(func() {
			for ok := true; ok; ok = health.Tick(ctx, d) {
				step()
			}
		})
	}
	loops.Go(func() { c.Generation.follow(ctx) })
	every(time.Second, func() {
		c.Report.Publish(c.Metrics())
		c.Report.Warn(c.failures.warning(c.now()))
	})
	every(time.Minute, c.sweep)
	if c.Settings.SaveEvery > 0 {
		every(c.Settings.SaveEvery, c.saveOrWarn)
		defer c.saveOrWarn()
	}
	defer loops.Wait()
	return c.Takedowns.Run(ctx)
}

func (c *Cache) now() int64 { return c.Now().UnixNano() }

func (c *Cache) tooOld(e *entry, now int64) bool { return now-e.searched > int64(c.Settings.MaxStale) }

// sweep frees the entries that can never be served again.
func (c *Cache) sweep() {
	now := c.now()
	for k, e := range c.local.All() {
		if c.tooOld(e, now) {
			c.replace(k, e, nil)
		}
	}
}

// Search answers a query through the cache. The hits' sources are shared, so the caller must not change them.
func (c *Cache) Search(ctx context.Context, search index.Query) (index.Result, error) {
	q, err := c.Prepare(search)
	if err != nil {
		return index.Result{}, err
	}
	a, err := c.Get(ctx, q)
	if err != nil {
		return index.Result{}, err
	}
	return index.Result{Hits: slices.Clone(a.entry.hits), Stale: a.Level == Stale, NextCursor: a.entry.nextCursor}, nil
}

// TakenDown reports whether a recent change keeps a video from being served now, or whether that cannot be ruled out. It is
// for videos that are shown without a search, such as a feed's pins. The caller checks the video's row as well.
func (c *Cache) TakenDown(id string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), redisTimeout)
	defer cancel()
	shortened, err := c.Takedowns.Check(ctx, takedown.Answer{Hits: []index.Hit{{ID: id}}, Searched: c.Now()}, c.Generation.redisDown.Load())
	return err != nil || !shortened[id].Includes(c.Now())
}

// Get answers from the first level that can: memory, Redis or the index. It returns in bounded time even if ctx has no
// deadline.
func (c *Cache) Get(ctx context.Context, q *Query) (Answer, error) {
	a, err := c.get(ctx, q)
	return c.count(ctx, a, err)
}

// Reload answers only from the index, and stores the answer in memory and in Redis.
func (c *Cache) Reload(ctx context.Context, q *Query) (Answer, error) {
	e, err := c.search(ctx, q, c.Generation.current(ctx))
	a := Answer{Level: Miss, entry: e}
	if err == nil {
		c.share(ctx, q.key, e)
		a, err = c.deliver(ctx, q.key, a)
	}
	return c.count(ctx, a, err)
}

type uncountedKey struct{}

// Uncounted returns a context whose queries are left out of Metrics.Answers and Metrics.Failed. It is for the dashboard,
// which would otherwise show its own queries as traffic.
func Uncounted(ctx context.Context) context.Context {
	return context.WithValue(ctx, uncountedKey{}, true)
}

func (c *Cache) count(ctx context.Context, a Answer, err error) (Answer, error) {
	counter := &c.answers[a.Level]
	if err != nil {
		recordFailure(&c.failures.query, err, c.now())
		a, counter = Answer{}, &c.failed
	}
	if ctx.Value(uncountedKey{}) == nil {
		counter.Add(1)
	}
	return a, err
}

// Metrics are a cache's state, and its counts since the process began.
type Metrics struct {
	// Answers counts the answers by Level. Failed counts the queries that got no answer.
	Answers map[string]int64 `json:"answers"`
	Failed  int64            `json:"failed"`
	// Searches counts the queries sent to the index. Refreshes counts the loads that ran in the background.
	Searches  int64 `json:"searches"`
	Refreshes int64 `json:"refreshes"`
	// Unshared counts the answers that were not put in Redis.
	Unshared  int64            `json:"unshared"`
	Entries   int              `json:"entries"`
	Bytes     uint64           `json:"bytes"`
	Takedowns int              `json:"takedowns"`
	RedisDown bool             `json:"redis_down"`
	Limiter   fallback.Metrics `json:"limiter"`
}

// Metrics returns the current values. Run publishes them every second.
func (c *Cache) Metrics() Metrics {
	m := Metrics{
		Answers: map[string]int64{}, Failed: c.failed.Load(), Searches: c.searches.Load(), Refreshes: c.refreshes.Load(),
		Unshared: c.unshared.Load(), Entries: c.local.EstimatedSize(), Bytes: c.local.WeightedSize(),
		Takedowns: c.Takedowns.Len(), RedisDown: c.Generation.redisDown.Load(), Limiter: c.Limiter.Metrics(),
	}
	for level := range levelCount {
		m.Answers[level.String()] = c.answers[level].Load()
	}
	return m
}
