package cache

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"time"

	"golang.org/x/sync/singleflight"

	"freshet/internal/health"
	"freshet/sinks/index"
)

const (
	// jitter is the share of the TTL by which an entry may expire early.
	jitter = 0.2
	// refreshAt is the share of an entry's lifetime after which a cache hit starts a refresh.
	refreshAt = 0.8
	// A process that waits for another process's search polls Redis, with pauses that double between these bounds.
	minPollPause, maxPollPause = 5 * time.Millisecond, 100 * time.Millisecond
)

// load gets a fresh entry that is newer than old, which may be nil. Concurrent callers of the same generation share one
// load. It runs under its own context, so a caller who gives up does not fail the others.
func (c *Cache) load(q *Query, old *entry, generation int64) <-chan singleflight.Result {
	return c.loads.DoChan(string(q.key[:])+strconv.FormatInt(generation, 36), func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), lockTTL+c.Settings.Timeout)
		defer cancel()
		a, err := c.fetch(ctx, q, old, generation)
		if e, ok := c.local.GetEntryQuietly(q.key); ok && err != nil {
			c.allowStale(e.Value, generation, retryAfter)
		}
		return a, err
	})
}

func (c *Cache) fetch(ctx context.Context, q *Query, old *entry, generation int64) (Answer, error) {
	wanted := func(e *entry) bool {
		return e != nil && e.fresh(generation, c.now()) && (old == nil || e.newerThan(old.validity))
	}
	// Another load may have finished since the caller checked the memory.
	if e, ok := c.local.GetEntryQuietly(q.key); ok && wanted(e.Value) {
		if e := c.servable(ctx, q.key); wanted(e) {
			return Answer{Level: Local, entry: e}, nil
		}
	}

	// Poll Redis until it has the entry or this process gets the lock. The first attempt only reads.
	var inRedis *entry
	for attempt, pause := 0, minPollPause; !c.Generation.redisDown.Load(); attempt++ {
		e, unlock, err := c.shared.get(ctx, q.key, attempt > 0)
		inRedis = e
		// A process of the first release knows nothing of availability, so it may have cached videos that lack it.
		if e != nil && e.format == firstFormat && c.Takedowns.SawAvailability() {
			inRedis = nil
		}
		if unlock != nil {
			defer unlock()
		}
		if wanted(inRedis) {
			if e, err := c.adopt(ctx, q.key, inRedis, true); err == nil {
				return Answer{Level: Redis, entry: e}, nil
			}
			break
		}
		if err != nil || unlock != nil { // after an error, the index can answer without Redis
			break
		}
		if attempt > 0 {
			if !health.Sleep(ctx, pause) {
				break
			}
			pause = min(2*pause, maxPollPause)
		}
	}

	e, err := (*entry)(nil), errors.New("the index did not answer another process in time")
	if ctx.Err() == nil {
		e, err = c.search(ctx, q, generation)
	}
	ctx = context.WithoutCancel(ctx)
	if err == nil {
		c.share(ctx, q.key, e)
	} else if inRedis != nil && !c.tooOld(inRedis, c.now()) && !errors.Is(err, index.ErrNeedsReindex) {
		c.shared.extend(ctx, q.key, time.Duration(inRedis.searched-c.now())+c.Settings.MaxStale)
		if old == nil || inRedis.newerThan(old.validity) {
			_, _ = c.adopt(ctx, q.key, inRedis, true) // the callers serve it as stale, or else report the search's error
		}
	}
	return Answer{Level: Miss, entry: e}, err
}

// search asks the index, and stores the answer in memory. A partial answer is an error.
func (c *Cache) search(ctx context.Context, q *Query, generation int64) (*entry, error) {
	var result index.Result
	v := validity{generation: generation}
	if err := c.Limiter.Do(ctx, func() (err error) {
		ctx, cancel := context.WithTimeout(ctx, c.Settings.Timeout)
		defer cancel()
		c.searches.Add(1)
		search := q.search
		search.At = c.Now()
		v.searched = search.At.UnixNano()
		result, err = c.Index.Search(ctx, search)
		if err == nil && result.Partial {
			return errors.New("part of the index did not answer")
		}
		return err
	}); errors.Is(err, index.ErrNeedsReindex) {
		c.local.Invalidate(q.key) // an answer from an earlier index must not hide the error
		return nil, err
	} else if err != nil {
		recordFailure(&c.failures.search, err, c.now())
		return nil, err
	}
	c.failures.succeeded.Store(c.now())
	span := float64(c.Settings.TTL) * (1 - jitter*rand.Float64())
	v.refresh, v.expires = v.searched+int64(refreshAt*span), v.searched+int64(span)
	e := newEntry(v, result.Hits, result.NextCursor)
	if c.Takedowns.SawAvailability() {
		e.format = entryFormat // so that other processes can tell it from one of the first release
	}
	return c.adopt(ctx, q.key, e, false)
}

func (c *Cache) share(ctx context.Context, k key, e *entry) {
	if c.Generation.redisDown.Load() || !c.shared.put(ctx, k, e) {
		c.unshared.Add(1)
	}
}
