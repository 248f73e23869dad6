package stats

// A shard closes old buckets only after a step that is recorded in its head, since earlier builds cannot read closed ones.
// They are never written to Kafka, so the step lasts as long as the shard does in Redis.

import (
	"context"
	"sync"
	"time"

	"freshet/sinks/shard"
	"freshet/window"
)

const (
	// rollbackMinutes is how long a shard that an earlier build wrote stays readable by it, so that an upgrade is easy to undo.
	rollbackMinutes = 24 * 60
	// askEvery is how often the list of processes is read while a shard waits to take the step.
	askEvery = 500 * time.Millisecond
	// upgradedFor is how long that list must show no old process. After Redis was flushed, each takes a second to list itself again.
	upgradedFor = 2500 * time.Millisecond
)

// fleet finds out, for all the shards of a process, whether every running process can read closed buckets.
type fleet struct {
	upgraded func(context.Context) (bool, error)

	mu sync.Mutex
	// asked is the time of the latest reading. since is that of the first of the latest run of good ones, or zero.
	asked, since time.Time
}

func (f *fleet) isUpgraded(ctx context.Context) bool {
	if f.upgraded == nil {
		return true
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if pause := time.Since(f.asked); pause >= askEvery {
		ok, err := f.upgraded(ctx)
		f.asked = time.Now()
		if !ok || err != nil { // if Redis is failing, the shard's own calls report that
			f.since = time.Time{}
		} else if f.since.IsZero() || pause > upgradedFor {
			f.since = f.asked
		}
	}
	return !f.since.IsZero() && f.asked.Sub(f.since) >= upgradedFor
}

// startClosing takes the step, once it is time and no old process runs.
func (o *owner) startClosing(ctx context.Context) error {
	if o.head.Closes || window.Minute(o.Now().UnixMilli()) < o.head.CloseFrom || !o.fleet.isUpgraded(ctx) {
		return nil
	}
	head := o.head
	head.Closes = true
	return o.write(ctx, head, nil, &shard.Batch{})
}
