package cache

import (
	"crypto/sha256"
	"runtime"
)

// LocalHits replays a trace through an in-memory cache with room for the given number of entries, and counts the hits.
func LocalHits(trace []string, entries int) (hits int) {
	e := newEntry(validity{}, nil, "")
	local := newLocal(entries * int(e.weight))
	for _, name := range trace {
		sum := sha256.Sum256([]byte(name))
		k := key(sum[:len(key{})])
		if _, ok := local.GetIfPresent(k); ok {
			hits++
		} else {
			local.Set(k, e)
		}
		// Eviction is asynchronous. Wait for it, or the cache would hold more than its size.
		for local.CleanUp(); local.EstimatedSize() > entries; local.CleanUp() {
			runtime.Gosched()
		}
	}
	return hits
}

// RedisKey returns where a query's entry is kept.
func (c *Cache) RedisKey(q *Query) string { return c.shared.name(q.key) }

// Evict finishes the evictions that are due.
func (c *Cache) Evict() { c.local.CleanUp() }
