package cache

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/maypok86/otter/v2"

	"freshet/internal/serve/takedown"
	"freshet/sinks/index"
)

// retryAfter is the least time between two refreshes of an entry. After a failed or slow load, the entry is also served as
// stale for this long without waiting for the index.
const retryAfter = time.Second

func (c *Cache) get(ctx context.Context, q *Query) (Answer, error) {
	generation := c.Generation.current(ctx)
	e, now := c.servable(ctx, q.key), c.now()
	var tooSlow <-chan time.Time
	if e != nil {
		if e.fresh(generation, now) {
			if now >= e.refresh {
				c.refresh(q, e, generation, now)
			}
			return Answer{Level: Local, entry: e}, nil
		}
		// An entry of an earlier generation is known to be out of date, so it is served only as a last resort.
		current, engaged, staleWindow := e.generation >= generation, c.Limiter.Engaged(), e.staleWindow.Load()
		if staleWindow != nil && staleWindow.fresh(generation, now) || current && (engaged || c.Generation.redisDown.Load()) {
			c.refresh(q, e, generation, now)
			return c.stale(e), nil
		}
		if current || engaged {
			tooSlow = time.After(c.Limiter.Slow())
		}
	}

	for loaded := c.load(q, e, generation); ; {
		select {
		case <-ctx.Done():
			return Answer{}, ctx.Err()
		case <-tooSlow:
			if e := c.servable(ctx, q.key); e != nil {
				c.allowStale(e, generation, retryAfter)
				return c.stale(e), nil
			}
		case result := <-loaded:
			if result.Err == nil {
				return c.deliver(ctx, q.key, result.Val.(Answer))
			} else if errors.Is(result.Err, index.ErrNeedsReindex) {
				return Answer{}, result.Err
			}
			if e := c.servable(ctx, q.key); e != nil {
				return c.stale(e), nil
			}
			return Answer{}, result.Err
		}
	}
}

func (c *Cache) stale(e *entry) Answer {
	return Answer{Level: Stale, entry: e, age: time.Duration(c.now() - e.searched)}
}

func (c *Cache) allowStale(e *entry, generation int64, d time.Duration) {
	e.staleWindow.Store(&validity{generation: generation, expires: c.now() + int64(d)})
}

// refresh starts a load in the background, at most once per retryAfter for each entry.
func (c *Cache) refresh(q *Query, e *entry, generation, now int64) {
	if nextRefresh := e.nextRefresh.Load(); now >= nextRefresh && e.nextRefresh.CompareAndSwap(nextRefresh, now+int64(retryAfter)) {
		c.refreshes.Add(1)
		c.load(q, e, generation)
	}
}

// servable returns the entry in memory without the videos that are no longer eligible, or nil if it cannot be served
// even as stale.
func (c *Cache) servable(ctx context.Context, k key) *entry {
	e, ok := c.local.GetIfPresent(k)
	now := c.now()
	if !ok || c.tooOld(e, now) {
		return nil
	}
	e, _ = c.eligible(ctx, k, e, now) // the load that follows reports what failed
	return e
}

// deliver checks a loaded answer once more, since storing it in Redis may have taken a while.
func (c *Cache) deliver(ctx context.Context, k key, a Answer) (_ Answer, err error) {
	a.entry, err = c.eligible(ctx, k, a.entry, c.now())
	return a, err
}

// eligible returns e, unless a take-down has been listed or one of its videos has ended since it was checked.
// Then it checks e again.
func (c *Cache) eligible(ctx context.Context, k key, e *entry, now int64) (*entry, error) {
	version := c.Takedowns.Version()
	if e.checked.Load() == version && now/int64(time.Millisecond) < e.ends {
		return e, nil
	}
	flight := string(k[:]) + strconv.FormatInt(e.searched, 36) + " " + strconv.FormatUint(version, 36)
	result, err, _ := c.checks.Do(flight, func() (any, error) {
		filtered, err := c.removeIneligible(context.WithoutCancel(ctx), e, true)
		if err == nil && filtered != e {
			c.replace(k, e, filtered)
		}
		return filtered, err
	})
	return result.(*entry), err
}

// removeIneligible returns e, or a copy of e without the videos that are taken down or not available now, and with any
// earlier ends that the others have been given. shared is false only for an entry that has come straight from the index.
func (c *Cache) removeIneligible(ctx context.Context, e *entry, shared bool) (*entry, error) {
	ctx, cancel := context.WithTimeout(ctx, c.Settings.Timeout)
	defer cancel()
	version := c.Takedowns.Version()
	answer := takedown.Answer{Hits: e.hits, Searched: time.Unix(0, e.searched), Checked: e.checked.Load(), Shared: shared}
	shortened, err := c.Takedowns.Check(ctx, answer, c.Generation.redisDown.Load())
	if err != nil {
		return nil, err
	}
	now := c.Now()
	unavailable := func(hit index.Hit) bool { return !hit.Availability.Includes(now) }
	if len(shortened) > 0 || slices.ContainsFunc(e.hits, unavailable) {
		hits := slices.Clone(e.hits)
		for i, hit := range hits {
			hits[i].Availability = cmp.Or(shortened[hit.ID], hit.Availability)
		}
		hits = slices.DeleteFunc(hits, unavailable)
		old, v := e, e.validity
		if len(hits) < len(old.hits) {
			// Refresh early, so that other videos soon replace the removed ones.
			v.refresh = min(v.refresh, v.searched+int64(c.Settings.TTL/10))
		}
		e = newEntry(v, hits, old.nextCursor)
		e.format = max(e.format, old.format)
		e.staleWindow.Store(old.staleWindow.Load())
	}
	e.checked.Store(version)
	return e, nil
}

// adopt removes ineligible videos from a new entry and stores it in memory, unless a later search is already there.
func (c *Cache) adopt(ctx context.Context, k key, e *entry, shared bool) (*entry, error) {
	e, err := c.removeIneligible(ctx, e, shared)
	if err != nil {
		return nil, err
	}
	c.local.Compute(k, func(old *entry, found bool) (*entry, otter.ComputeOp) {
		if found && old.newerThan(e.validity) {
			return old, otter.CancelOp
		}
		return e, otter.WriteOp
	})
	c.unsaved.Store(true)
	return e, nil
}

// replace swaps old for e, or removes old if e is nil. It does nothing if the key has another entry by now.
func (c *Cache) replace(k key, old, e *entry) {
	c.local.ComputeIfPresent(k, func(present *entry) (*entry, otter.ComputeOp) {
		switch {
		case present != old:
			return present, otter.CancelOp
		case e == nil:
			return nil, otter.InvalidateOp
		}
		return e, otter.WriteOp
	})
}
