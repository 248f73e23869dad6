package behaviour

import (
	"context"
	"fmt"
	"strings"
	"time"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/sinks/topics/checkpoints"
)

const pollEvery = 200 * time.Millisecond

// Cut is an offset in each behaviour partition, at the end of a micro-batch whose deltas have all been sent.
type Cut struct {
	Checkpoints map[kafka.Partition]checkpoints.Checkpoint
	// Offsets has each partition's offset under the Source that its deltas carry. A caller may add other sources.
	Offsets map[string]int64
}

// NewCut returns a cut of no topic.
func NewCut() Cut { return Cut{map[kafka.Partition]checkpoints.Checkpoint{}, map[string]int64{}} }

// Excludes reports whether a source's batch lies beyond the cut. So does every batch of a partition that was added since.
func (c Cut) Excludes(source string, id video.SequenceID) bool {
	if offset, ok := c.Offsets[source]; ok {
		return id.End > offset
	}
	topic, rest, _ := strings.Cut(source, "/")
	_, topicID, _ := strings.Cut(rest, "@")
	first, ok := c.Checkpoints[kafka.Partition{Topic: topic}]
	return ok && first.TopicID == topicID
}

// Cutter adds topics to a cut.
type Cutter struct {
	Log *kafka.Log
	// Waiting is told what the cutter is waiting for.
	Waiting func(what string)
	// Unfit, if set, says why a checkpoint will not do, so that a later one must be waited for. Otherwise it returns "".
	Unfit func(context.Context, kafka.Partition, checkpoints.Checkpoint) (string, error)
}

// Add adds the partitions of some topics to a cut, which then includes all that the aggregate worker had sent of them at the call.
// It waits until the worker has reached the offsets in least, and has finished the batches that are open now.
func (r Cutter) Add(ctx context.Context, c Cut, names []string, least kafka.Positions) error {
	if len(names) == 0 {
		return nil
	}
	seen := map[kafka.Partition]bool{}
	return Until(ctx, r.Waiting, func() (waiting string, err error) {
		topics, err := r.Log.Describe(ctx, names...)
		if err != nil {
			return "", err
		}
		committed, err := checkpoints.Committed(ctx, r.Log)
		if err != nil {
			return "", err
		}
		for _, name := range names {
			for number := range int32(topics[name].Partitions) {
				p := kafka.Partition{Topic: name, Number: number}
				at := committed[p]
				current := at.TopicID == topics[name].ID.String()
				if current && !seen[p] && at.Open != nil {
					least[p] = max(least[p], at.Open.End)
				}
				seen[p] = seen[p] || current
				if !current || at.Offset < least[p] {
					waiting = fmt.Sprintf("waiting for aggregate to go on in %s", p)
					continue
				}
				c.Checkpoints[p], c.Offsets[at.Source(p)] = at, at.Offset
				if r.Unfit == nil {
					continue
				}
				if why, err := r.Unfit(ctx, p, at); err != nil {
					return "", err
				} else if why != "" {
					waiting = why
				}
			}
		}
		return waiting, nil
	})
}

// Until polls a condition, which returns what it is waiting for, or "" once it holds. It passes each such text to waiting.
func Until(ctx context.Context, waiting func(what string), condition func() (string, error)) error {
	for {
		what, err := condition()
		if err != nil || what == "" {
			return err
		}
		waiting(what)
		if !health.Sleep(ctx, pollEvery) {
			return fmt.Errorf("gave up %s: %w", what, context.Cause(ctx))
		}
	}
}
