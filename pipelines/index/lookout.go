package index

import (
	"context"
	"slices"
	"time"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/sinks/shard"
)

const (
	// sleepAfter is how long the shards must be unchanged, with nothing due, before the lookout sleeps.
	sleepAfter = 500 * time.Millisecond
	// asleepSurveyEvery is how often a sleeping lookout still asks Redis, for what no record announces, such as a rebuild.
	asleepSurveyEvery = 4 * time.Second
)

// lookout surveys the worker's shards, and spares Redis most of those surveys while they are idle.
//
// A shard changes when the stats worker applies a record of its two partitions. So when all is quiet the lookout
// sleeps: it waits in Kafka for the next such record, and meanwhile answers with the last survey.
type lookout struct {
	log   *kafka.Log
	store *shard.Store

	// last is the latest survey, which asked about these shards and targets.
	last     []shard.Summary
	shards   []int
	targets  []string
	surveyed time.Time
	// active is when a shard was last seen to change or to have work.
	active time.Time
	// expecting is set from when a record wakes the lookout until a shard changes.
	expecting bool

	// alarm is closed when a record arrives, and stop ends the wait for it. Both are nil while the lookout is awake.
	alarm chan struct{}
	stop  func()
}

// survey returns a summary of each shard, with its queues for the targets. The caller must not change them.
func (l *lookout) survey(ctx context.Context, shards []int, targets []string) ([]shard.Summary, error) {
	now, same := time.Now(), slices.Equal(shards, l.shards) && slices.Equal(targets, l.targets)
	select {
	case <-l.alarm:
		l.wake()
		l.expecting = true
	default:
	}
	if l.asleep() && same && now.Sub(l.surveyed) < asleepSurveyEvery {
		return l.last, nil
	}
	all, err := l.store.Survey(ctx, shards, targets)
	if err != nil {
		return nil, err
	}
	changed := !same || !slices.EqualFunc(all, l.last, func(a, b shard.Summary) bool { return a.Offsets == b.Offsets })
	l.last, l.shards, l.targets, l.surveyed = all, shards, targets, now
	l.expecting = l.expecting && !changed
	if changed || l.expecting || len(all) == 0 || slices.ContainsFunc(all, l.hasWork) {
		l.wake()
		l.active = now
	} else if !l.asleep() && now.Sub(l.active) >= sleepAfter {
		l.sleep(ctx)
	}
	return all, nil
}

func (l *lookout) hasWork(s shard.Summary) bool {
	return s.Phase != shard.Ready || !slices.Equal(s.Targets, l.targets) || slices.ContainsFunc(s.Backlogs, func(queues [shard.Classes]shard.Backlog) bool {
		return slices.ContainsFunc(queues[:], func(b shard.Backlog) bool { return b.Due > 0 })
	})
}

func (l *lookout) asleep() bool { return l.alarm != nil }

// sleep starts to wait for a record that the shards of the last survey lack. A failure to read raises the alarm as a record does.
func (l *lookout) sleep(ctx context.Context) {
	from, alarm := kafka.Positions{}, make(chan struct{})
	for _, s := range l.last {
		from[kafka.Partition{Topic: l.log.Topics.Catalog, Number: int32(s.Shard)}] = s.Offsets.Catalog
		from[kafka.Partition{Topic: l.log.Topics.Deltas, Number: int32(s.Shard)}] = s.Offsets.Deltas
	}
	l.alarm = alarm
	l.stop = health.Background(ctx, func(ctx context.Context) {
		defer close(alarm)
		reader := l.log.Read(from)
		defer reader.Close()
		for {
			if records, err := reader.Next(ctx, time.Hour); len(records) > 0 || err != nil {
				return
			}
		}
	})
}

// wake makes every survey ask Redis again.
func (l *lookout) wake() {
	if l.asleep() {
		l.stop()
		l.alarm, l.stop = nil, nil
	}
}
