package stats

// Every second, each owner makes sure that Redis still holds what it last wrote. One round trip reads the tokens of all the shards
// of a process, and that shows a flush or a failover. A lost key shows only in its size, which takes a script for each shard.

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"freshet/internal/health"
	"freshet/sinks/shard"
)

const (
	// checkEvery is how often a shard is checked against Redis and its offsets are committed, even when it is idle.
	checkEvery = time.Second
	// tokensAhead is how long before the checks the tokens are read.
	tokensAhead = 100 * time.Millisecond
)

// sizesEvery returns the time between two checks of a shard's sizes. Up to 60 shards make four such checks a second in all.
func sizesEvery(store *shard.Store) time.Duration {
	return min(time.Duration(store.Shards())*time.Second/4, 15*time.Second)
}

// tokens has the latest reading of the tokens of the shards that a process owns.
type tokens struct {
	latest atomic.Pointer[tokenReading]

	mu    sync.Mutex
	owned map[int]bool
}

type tokenReading struct {
	asked   time.Time
	byShard map[int]shard.Token
}

// own has the readings include a shard, until release is called.
func (t *tokens) own(n int) (release func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.owned[n] = true
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.owned, n)
	}
}

// watch takes a reading just before each check, until ctx ends. A few shards need none, since each of their checks includes the sizes.
func (t *tokens) watch(ctx context.Context, store *shard.Store) {
	for sizesEvery(store) > checkEvery && health.Sleep(ctx, time.Until(health.NextMultiple(time.Now().Add(tokensAhead), checkEvery))-tokensAhead) {
		t.mu.Lock()
		owned := slices.Collect(maps.Keys(t.owned))
		t.mu.Unlock()
		asked := time.Now()
		if byShard, err := store.Tokens(ctx, owned); err == nil { // otherwise each owner asks for itself, and reports the error
			t.latest.Store(&tokenReading{asked, byShard})
		}
	}
}

// confirm checks that the shard is as this owner left it. It asks Redis itself if the sizes are due,
// or if there is no recent proof of the token: a reading that has it, or a write after that reading.
func (o *owner) confirm(ctx context.Context) error {
	r := o.tokens.latest.Load()
	sizesDue := time.Since(o.sized) >= sizesEvery(o.Store)-checkEvery/2
	if !sizesDue && r != nil && time.Since(r.asked) < checkEvery && (o.written.After(r.asked) || o.writer.Holds(r.byShard[int(o.deltas.Number)])) {
		return nil
	}
	o.sized = time.Now()
	return o.writer.Confirm(ctx)
}
