package status

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/shard"
	"freshet/sinks/topics/checkpoints"
)

const pollEvery = 100 * time.Millisecond

// Waiting is called after each failed check of a wait, with what it is still waiting for.
type Waiting func(what error)

// Until calls check until it returns nil. It gives up if ctx ends, or if a worker has stopped.
func (o *Observer) Until(ctx context.Context, waiting Waiting, check func(context.Context) error) error {
	var last error
	for round := 0; ; round++ {
		asking, cancel := context.WithTimeout(ctx, 10*askTimeout)
		err := check(asking)
		if err != nil && round%10 == 0 {
			if stopped := o.Fleet.stopped(asking); stopped != nil {
				err = stopped
			}
		}
		cancel()
		if err == nil || health.IsPermanent(err) {
			return err
		}
		if ctx.Err() == nil || last == nil {
			last = err
		}
		if waiting != nil {
			waiting(last)
		}
		if !health.Sleep(ctx, pollEvery) {
			return fmt.Errorf("gave up waiting: %w", last)
		}
	}
}

// WaitCounted returns once the events that the behaviour topics held at the call have become deltas.
func (o *Observer) WaitCounted(ctx context.Context, waiting Waiting) error {
	wait := func(topics ...string) error {
		return o.Until(ctx, waiting, o.Log.Goal(checkpoints.Worker, checkpoints.Decode, topics...).Reached("records to count"))
	}
	if err := wait(o.EventTopics...); err != nil {
		return err
	}
	// Re-keyed events have only now reached Freshet's own topic.
	var rekeys bool
	err := o.Until(ctx, waiting, func(ctx context.Context) error {
		committed, err := checkpoints.Committed(ctx, o.Log)
		for _, c := range committed {
			rekeys = rekeys || c.Forwards
		}
		return err
	})
	if err != nil || !rekeys {
		return err
	}
	return wait(o.Log.Topics.Events)
}

// WaitIndexed returns once what the shards' partitions held at the call is searchable in the index
// that pick chooses. It has the small moves written at once, but does not wait for decay, which is spread out on purpose.
func (o *Observer) WaitIndexed(ctx context.Context, waiting Waiting, pick func([]index.Target) (index.Target, error)) error {
	// A shard that has met its goal stays done, even if newer input has made its videos due again.
	var goal exactGoal
	return o.Until(ctx, waiting, func(ctx context.Context) error {
		if goal.ends == nil {
			ends, err := o.shardEnds(ctx)
			if err != nil {
				return err
			}
			goal = newExactGoal(ends)
		}
		targets, err := o.listTargets(ctx)
		if err != nil {
			return err
		}
		target, err := pick(targets)
		if err != nil {
			return err
		}
		if target.Foreign {
			return health.Stop("%s", index.ForeignReason(target.Name))
		}
		shards, err := o.Store.Survey(ctx, o.Store.All(), []string{target.ID})
		if err != nil {
			return err
		}
		if err := o.hurry(ctx, goal, shards, target.ID); err != nil {
			return err
		}
		if err := goal.behind(shards, target.ID); err != nil {
			return err
		}
		return o.Index.Refresh(ctx, target)
	})
}

// Exactly picks one index for WaitIndexed, which gives up if that is dropped.
func Exactly(t index.Target) func([]index.Target) (index.Target, error) {
	return func(targets []index.Target) (index.Target, error) {
		now, ok := index.Find(targets, t)
		if !ok {
			return now, health.Stop("the index %s has been dropped", t.Name)
		}
		return now, nil
	}
}

// Named returns the index of the given name, or the serving one if that is empty.
func Named(targets []index.Target, name string) (index.Target, error) {
	if name == "" {
		return index.Serving(targets)
	}
	names := make([]string, len(targets))
	for i, t := range targets {
		if t.Name == name {
			return t, nil
		}
		names[i] = t.Name
	}
	return index.Target{}, health.Stop("there is no index %q; this deployment has: %s", name, strings.Join(names, ", "))
}

// behind says why the shards have not indexed up to their goal offsets, and adds to done the shards that have.
// All of a shard's queues must be clear at the same time, since a rebuild moves due videos to the fill queue.
func behind(shards []shard.Summary, goal []video.Offsets, target string, done map[shard.Queue]bool) error {
	var unstored, unlisted, due int
	for _, s := range shards {
		switch all := (shard.Queue{Shard: s.Shard, Target: target}); {
		case s.Phase != shard.Ready || !s.Offsets.Covers(goal[s.Shard]):
			unstored++
		case !slices.Contains(s.Targets, target):
			unlisted++
		case !done[all]:
			before := due
			for _, class := range []shard.Class{shard.Catalog, shard.Stats, shard.Fill} {
				if b := s.Backlogs[0][class]; !b.Done.Covers(goal[s.Shard]) {
					due += b.Due
				}
			}
			done[all] = due == before
		}
	}
	switch {
	case unstored > 0:
		return fmt.Errorf("stats is behind on %d shards", unstored)
	case unlisted > 0:
		return fmt.Errorf("index has not begun on %d shards", unlisted)
	case due > 0:
		return fmt.Errorf("index has %d videos to write", due)
	}
	return nil
}

// shardEnds returns the end offsets of each shard's two partitions.
func (o *Observer) shardEnds(ctx context.Context) ([]video.Offsets, error) {
	topics := o.Log.Topics
	ends, err := o.Log.Ends(ctx, topics.Catalog, topics.Deltas)
	if err != nil {
		return nil, err
	}
	versions := make([]video.Offsets, o.Store.Shards())
	for n := range versions {
		versions[n].Catalog = ends[kafka.Partition{Topic: topics.Catalog, Number: int32(n)}]
		versions[n].Deltas = ends[kafka.Partition{Topic: topics.Deltas, Number: int32(n)}]
	}
	return versions, nil
}
