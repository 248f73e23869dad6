package stats

import (
	"context"
	"errors"
	"fmt"
	"time"

	"freshet/internal/health"
	"freshet/sinks/shard"
)

const (
	firstPause, longestPause = 50 * time.Millisecond, 10 * time.Second
	// usualRestarts is how many restarts in a row one failover or rebalance can explain.
	usualRestarts = 3
	// calmAfter is how long a shard must go without a restart for the earlier ones to be forgotten.
	calmAfter = 2 * time.Minute
)

// restarts counts how often in a row a shard has had to start again from what Redis has.
type restarts struct {
	count int
	// resumed is when the shard last got going again.
	resumed time.Time
}

// own folds the shard until ctx ends or a backend fails. Redis's version is the truth, so whenever it
// is not the one expected, the owner starts again from it.
func (o *owner) own(ctx context.Context) error {
	for {
		err := o.run(ctx)
		if !errors.Is(err, shard.ErrDamaged) && !errors.Is(err, shard.ErrMoved) {
			return err
		}
		if !health.Sleep(ctx, o.restart(err)) {
			return nil
		}
	}
}

// restart tells the operator why the shard must start again, and returns how long to pause first.
func (o *owner) restart(cause error) time.Duration {
	remedy := "Check that no other deployment uses this redis.prefix, and that Redis does not keep failing over"
	if errors.Is(cause, shard.ErrDamaged) {
		o.damaged = true
		o.claim.Report.Log().Warn("rebuilding the shard from its snapshot and log", "cause", cause)
		remedy = "Set Redis's maxmemory-policy to noeviction, and check that nothing else changes the keys under redis.prefix"
	} else {
		cause = fmt.Errorf("%w, so Redis went back or there is another writer", cause)
	}
	r := &o.restarts
	r.count++
	r.resumed = time.Time{}
	if r.count > usualRestarts {
		// The problem goes each time that the shard gets going. The warning stays until it has calmed down.
		err := fmt.Errorf("it has had to start again %d times in a row: %w. %s", r.count, cause, remedy)
		o.claim.Report.Report(err)
		o.notice("restarts", err)
	}
	return min(firstPause<<min(r.count-1, 16), longestPause)
}

// working clears the shard's problem, and forgets its restarts once it has worked for long enough.
func (o *owner) working() {
	o.claim.Report.Report(nil)
	if r := &o.restarts; r.resumed.IsZero() {
		r.resumed = time.Now()
	} else if r.count > 0 && time.Since(r.resumed) >= calmAfter {
		r.count = 0
		o.notice("restarts", nil)
	}
}
