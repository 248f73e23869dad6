package backup

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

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
	// taken is a time at which all the checkpoints had been made.
	taken time.Time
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
	unlisted, err := s.unlistedTopics(ctx)
	if err != nil {
		return err
	}
	own := s.Log.Topics.Events
	cutter := behaviour.Cutter{Log: s.Log, Waiting: func(what string) { s.Progress(what, 0, 0) }}
	for _, topics := range [][]string{{own}, slices.DeleteFunc(slices.Clone(s.Topics), func(name string) bool { return name == own })} {
		if err := cutter.Add(ctx, s.cut.Cut, topics, kafka.Positions{}); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, unlistedPatience, errUnlisted)
	defer cancel()
	err = cutter.Add(ctx, s.cut.Cut, unlisted, kafka.Positions{})
	s.cut.taken = s.Now()
	return err
}

// unlistedPatience is how long a backup waits for a batch that is open in a topic which, as far as it knows, no worker reads.
const unlistedPatience = time.Minute

var errUnlisted = errors.New("a batch is open in that topic, which events.topics does not list. Run aggregate once with it, so that the batch is finished")

// unlistedTopics returns the topics that the job was not given, and in which aggregate has a checkpoint for
// every partition. So the backup is whole even if its configuration lacks a topic that the workers have.
func (s *saving) unlistedTopics(ctx context.Context) ([]string, error) {
	committed, err := checkpoints.Committed(ctx, s.Log)
	if err != nil {
		return nil, err
	}
	topics, err := kafka.DescribeTopicsOf(ctx, s.Log, committed)
	if err != nil {
		return nil, err
	}
	current := map[string]int{}
	for p, at := range committed {
		if at.TopicID == topics[p.Topic].ID.String() {
			current[p.Topic]++
		}
	}
	maps.DeleteFunc(current, func(name string, partitions int) bool {
		return partitions < topics[name].Partitions || slices.Contains(s.Topics, name) || name == s.Log.Topics.Events
	})
	return slices.Collect(maps.Keys(current)), nil
}
