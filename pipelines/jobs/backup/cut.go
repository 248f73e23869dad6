package backup

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/pipelines/jobs/behaviour"
	"freshet/sinks/topics/checkpoints"
	"freshet/sinks/topics/deltas"
)

// cut is the point at which the statistics are saved.
type cut struct {
	behaviour.Cut
	// before is where the deltas topic ended just before the checkpoints were read.
	before kafka.Positions
}

// skips reports whether a record of a shard's log lies beyond the cut. A command never does, so that the latest erasures are saved.
// A source that the cut lacks, such as a recount, is cut by the offset of its deltas: those that it sent before the
// checkpoints were read have to do only with events before them.
func (c cut) skips(deltasTopic string, record *kgo.Record) bool {
	if record.Topic != deltasTopic {
		return false
	}
	h, counts := deltas.DecodeHeader(record.Value)
	if _, known := c.Offsets[h.Source]; known || !counts {
		return known && c.Excludes(h.Source, h.SequenceID)
	}
	return record.Offset >= c.before[kafka.Partition{Topic: record.Topic, Number: record.Partition}]
}

// takeCut cuts Freshet's own topic first. Every re-keyed event before that cut is then from before its source's cut too.
func (s *saving) takeCut(ctx context.Context) (err error) {
	s.cut.Cut = behaviour.NewCut()
	if s.cut.before, err = s.Log.Ends(ctx, s.Log.Topics.Deltas); err != nil {
		return err
	}
	others, err := s.countedTopics(ctx)
	if err != nil {
		return err
	}
	cutter := behaviour.Cutter{Log: s.Log, Waiting: func(what string) { s.Progress(what, 0, 0) }}
	if err := cutter.Add(ctx, s.cut.Cut, []string{s.Log.Topics.Events}, kafka.Positions{}); err != nil {
		return err
	}
	return cutter.Add(ctx, s.cut.Cut, others, kafka.Positions{})
}

// countedTopics returns the user's topics that the job was given, and any other in which aggregate has a checkpoint for
// every partition. So the backup is whole even if its configuration lacks a topic that the workers have.
func (s *saving) countedTopics(ctx context.Context) ([]string, error) {
	committed, err := checkpoints.Committed(ctx, s.Log)
	if err != nil {
		return nil, err
	}
	topics, err := describeTopicsOf(ctx, s.Log, committed)
	if err != nil {
		return nil, err
	}
	current := map[string]int{}
	for p, at := range committed {
		if at.TopicID == topics[p.Topic].ID.String() {
			current[p.Topic]++
		}
	}
	maps.DeleteFunc(current, func(name string, partitions int) bool { return partitions < topics[name].Partitions })
	names := slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(s.Topics), maps.Keys(current)))))
	return slices.DeleteFunc(names, func(name string) bool { return name == s.Log.Topics.Events }), nil
}

// describeTopicsOf describes the topics of some partitions.
func describeTopicsOf[V any](ctx context.Context, log *kafka.Log, partitions map[kafka.Partition]V) (map[string]kafka.Topic, error) {
	names := map[string]bool{}
	for p := range partitions {
		names[p.Topic] = true
	}
	if len(names) == 0 {
		return nil, nil
	}
	return log.Describe(ctx, slices.Collect(maps.Keys(names))...)
}
