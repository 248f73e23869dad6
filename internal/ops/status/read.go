package status

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"freshet/internal/kafka"
	"freshet/internal/ops/delivery"
	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/shard"
	"freshet/sinks/topics/checkpoints"
)

// reading is a Status with the data that it was worked out from. Data that could not be read is nil.
type reading struct {
	Status
	at time.Time
	// checkpoints are the aggregate worker's.
	checkpoints map[kafka.Partition]checkpoints.Checkpoint
	// eventEnds is where each behaviour partition ends, and counted is how far it has been counted.
	eventEnds, counted kafka.Positions
	// In each of shards, the first of the Backlogs is that of the serving index.
	shards    []shard.Summary
	states    shard.States
	shardEnds []video.Offsets
	serving   index.Target
	sent      *delivery.Goal
	delivery  delivery.Report
	// handingOver is set just after a process has shut down cleanly, while others take over its partitions.
	handingOver bool
	// readsCanonical is set if events have been posted or imported, rather than all being read from users' topics.
	readsCanonical bool
}

// lacksIndex reports whether the search engine answered and has no serving index.
func (r *reading) lacksIndex() bool { return r.Backends.Index && r.serving.ID == "" }

// read asks the backends. The only problems and warnings in its result are those of the backends.
func (o *Observer) read(ctx context.Context) *reading {
	r := &reading{at: time.Now()}
	var condition kafka.Condition
	var committed, events, letters, groups, fleet, targets, summaries, ends, sent, states error
	// Each step has its own timeout, so that a backend that hangs is the only one blamed.
	ask := func(step func(context.Context, *reading) error) error {
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		return step(ctx, r)
	}
	var wg sync.WaitGroup
	wg.Go(func() { condition = o.Log.Check(ctx) })
	wg.Go(func() { letters = ask(o.readDeadLetters) })
	wg.Go(func() { groups = ask(o.readGroups) })
	wg.Go(func() { fleet = ask(o.readProcesses) })
	wg.Go(func() {
		committed = ask(o.readCheckpoints)
		if committed == nil {
			wg.Go(func() { events = ask(o.readEvents) })
			sent = ask(o.readSent)
		}
		// The states are read last, so that the shards have had the chance to receive what was sent.
		states = ask(o.readStates)
	})
	wg.Go(func() {
		targets = ask(o.readTargets)
		summaries = ask(o.readSummaries)
		if summaries == nil {
			ends = ask(o.readShardEnds)
		}
	})
	wg.Wait()

	kafkaErr, redisErr := cmp.Or(committed, events, ends, letters, groups, sent), cmp.Or(summaries, fleet, states)
	r.Backends = Backends{Kafka: kafkaErr == nil, Redis: redisErr == nil, Index: targets == nil || errors.Is(targets, index.ErrNoIndex)}
	maps.DeleteFunc(r.Groups, func(worker string, g Group) bool { return !g.begun && r.Running(worker) == 0 })
	for _, s := range r.eachShard() {
		r.Stats.Lag += s.Lag
	}
	if err := cmp.Or(condition.Problem(), kafkaErr); err != nil {
		r.problem("kafka", "%v", err)
	}
	if redisErr != nil {
		r.problem("redis", "%v; start Redis, or check its settings with `freshet doctor`", redisErr)
	}
	if !r.Backends.Index {
		r.problem("index", "%v; start the index, or check its settings with `freshet doctor`", targets)
	}
	for _, err := range condition.Warnings {
		r.warn("kafka", "%v", err)
	}
	return r
}

func (o *Observer) readProcesses(ctx context.Context, r *reading) (err error) {
	r.Processes, r.handingOver, err = o.Fleet.list(ctx)
	return err
}

func (o *Observer) readCheckpoints(ctx context.Context, r *reading) (err error) {
	r.checkpoints, err = checkpoints.Committed(ctx, o.Log)
	return err
}

func (o *Observer) readSent(ctx context.Context, r *reading) error {
	sent, err := delivery.From(ctx, o.Log, r.checkpoints)
	if err == nil {
		r.sent = sent
	}
	return err
}

// readEvents leaves out the behaviour topics that do not exist.
func (o *Observer) readEvents(ctx context.Context, r *reading) error {
	topics, err := o.Log.Describe(ctx, o.EventTopics...)
	if err == nil && len(topics) > 0 {
		r.eventEnds, err = o.Log.Ends(ctx, slices.Collect(maps.Keys(topics))...)
	}
	if err != nil {
		return err
	}
	e := &r.Events
	r.counted = kafka.Positions{}
	for p, end := range r.eventEnds {
		c := r.checkpoints[p]
		if c.TopicID != topics[p.Topic].ID.String() { // the topic was deleted and created again
			c = checkpoints.Checkpoint{}
		}
		r.counted[p] = c.Offset
		e.addPartition(c, end)
		r.readsCanonical = r.readsCanonical || p.Topic == o.Log.Topics.Events && c.Tally.Read > 0 && !c.Receives
	}
	slices.Sort(e.LastGaps)
	return nil
}

func (o *Observer) readGroups(ctx context.Context, r *reading) error {
	// Each worker has its own format for a commit's metadata, so only the offset is used.
	offset := func(c kafka.Commit, _ kafka.TopicID) (kafka.Checkpoint, error) {
		return kafka.Checkpoint{Offset: c.Offset}, nil
	}
	r.Groups = map[string]Group{}
	for _, w := range o.Workers {
		if w.Input != Topics || w.Off {
			continue
		}
		lag, err := o.Log.Goal(w.Name, offset, w.Topics...).Lag(ctx)
		if err != nil {
			return err
		}
		r.Groups[w.Name] = Group{Done: lag.Done, Lag: lag.Left, begun: lag.Begun, partitions: lag.Partitions}
	}
	return nil
}

func (o *Observer) readDeadLetters(ctx context.Context, r *reading) error {
	start, end, err := o.Log.Bounds(ctx, kafka.Partition{Topic: o.Log.Topics.DeadLetters})
	if err == nil {
		r.DeadLetters, r.DeadLettersWritten = end-start, end
	}
	return err
}
