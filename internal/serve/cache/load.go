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
	// refreshAt is the share of its life after which a hit has an entry refreshed.
	refreshAt = 0.8
	// A process that waits for another's search looks again after pauses that grow between these.
	firstLook, lastLook = 5 * time.Millisecond, 100 * time.Millisecond
)

var (
	errPartial = errors.New("part of the index did not answer")
	errWaited  = errors.New("the index did not answer another process in time")
)

// load gets a fresh entry that is newer than old, which may be nil. The work belongs to no caller,
// so one who gives up fails nobody else. One begun under an earlier generation is not joined.
func (c *Cache) load(q *Query, old *entry, generation int64) <-chan singleflight.Result {
	return c.loads.DoChan(string(q.key[:])+strconv.FormatInt(generation, 36), func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), lockFor+c.Settings.Timeout)
		defer cancel()
		a, err := c.fetch(ctx, q, old, generation)
		if e, ok := c.local.GetEntryQuietly(q.key); ok && err != nil {
			c.extend(e.Value, generation, retryAfter)
		}
		return a, err
	})
}

func (c *Cache) fetch(ctx context.Context, q *Query, old *entry, generation int64) (Answer, error) {
	wanted := func(e *entry) bool {
		return e != nil && e.fresh(generation, c.now()) && (old == nil || e.after(old.life))
	}
	// Another load may have ended since the caller looked.
	if e, ok := c.local.GetEntryQuietly(q.key); ok && wanted(e.Value) {
		if e := c.held(ctx, q.key); wanted(e) {
			return Answer{Level: Local, entry: e}, nil
		}
	}

	var theirs *entry
	var lock *lock
	defer func() { lock.release() }()
	for look, pause := 0, firstLook; !c.Generation.down.Load(); look++ {
		var err error
		if theirs, lock, err = c.shared.get(ctx, q.key, look > 0); err != nil {
			break // the index can answer without Redis
		}
		if wanted(theirs) {
			if e, err := c.adopt(ctx, q.key, theirs); err == nil {
				return Answer{Level: Redis, entry: e}, nil
			}
			break
		}
		if lock != nil {
			break
		}
		if look == 0 {
			continue
		}
		if !health.Sleep(ctx, pause) {
			break
		}
		pause = min(2*pause, lastLook)
	}

	e, err := (*entry)(nil), errWaited
	if ctx.Err() == nil {
		e, err = c.search(ctx, q, generation)
	}
	ctx = context.WithoutCancel(ctx)
	if err == nil {
		c.share(ctx, q.key, e)
	} else if theirs != nil && !c.tooOld(theirs, c.now()) {
		c.shared.extend(ctx, q.key, time.Duration(theirs.searched-c.now())+c.Settings.MaxStale)
		if old == nil || theirs.after(old.life) {
			_, _ = c.adopt(ctx, q.key, theirs) // the callers find it there, or report the search's error
		}
	}
	return Answer{Level: Miss, entry: e}, err
}

// adopt makes an entry from Redis a local one.
func (c *Cache) adopt(ctx context.Context, k key, e *entry) (*entry, error) {
	e, err := c.clear(ctx, e, true)
	if err == nil {
		c.keep(k, e)
	}
	return e, err
}

// search asks the index, and keeps a whole answer locally.
func (c *Cache) search(ctx context.Context, q *Query, generation int64) (*entry, error) {
	var result index.Result
	l := life{generation: generation}
	if err := c.Limiter.Do(ctx, func() (err error) {
		ctx, cancel := context.WithTimeout(ctx, c.Settings.Timeout)
		defer cancel()
		c.searches.Add(1)
		l.searched = c.now()
		if result, err = c.Index.Search(ctx, q.search); err == nil && result.Partial {
			err = errPartial
		}
		return err
	}); err != nil {
		note(&c.failures.search, err, c.now())
		return nil, err
	}
	c.failures.succeeded.Store(c.now())
	span := float64(c.Settings.TTL) * (1 - jitter*rand.Float64())
	l.refresh, l.expires = l.searched+int64(refreshAt*span), l.searched+int64(span)
	e, err := c.clear(ctx, newEntry(l, result.Hits, nil), false)
	if err == nil {
		c.keep(q.key, e)
	}
	return e, err
}

func (c *Cache) share(ctx context.Context, k key, e *entry) {
	if c.Generation.down.Load() || !c.shared.put(ctx, k, e) {
		c.unshared.Add(1)
	}
}
