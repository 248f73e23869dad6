package stats

import (
	"context"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"freshet/internal/health"
)

// turns bounds how many shards hold a batch or a snapshot's piece in memory at once.
//
// A shard that waits for a turn is not stalled as long as one that has a turn makes progress, so
// that progress is passed on to it.
type turns struct {
	free *semaphore.Weighted

	mu      sync.Mutex
	waiting map[health.Reporter]struct{}
	// passed is when progress was last passed on.
	passed time.Time
}

func newTurns() *turns {
	return &turns{free: semaphore.NewWeighted(int64(2*runtime.GOMAXPROCS(0) + 2)), waiting: map[health.Reporter]struct{}{}}
}

// take waits for a turn on behalf of the shard that report speaks for, and does the work in it.
func (t *turns) take(ctx context.Context, report health.Reporter, work func() error) error {
	t.mu.Lock()
	t.waiting[report] = struct{}{}
	t.mu.Unlock()
	err := t.free.Acquire(ctx, 1)
	t.mu.Lock()
	delete(t.waiting, report)
	t.mu.Unlock()
	if err != nil {
		return err
	}
	defer t.free.Release(1)
	return work()
}

// progress reports progress for a shard that has a turn, and at most once a beat for those that wait.
func (t *turns) progress(report health.Reporter) {
	report.Progress()
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.passed) < beat {
		return
	}
	t.passed = time.Now()
	for waiter := range t.waiting {
		waiter.Progress()
	}
}
