package recount

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/sinks/topics/checkpoints"
)

// cut is an offset in each behaviour partition, at the end of a micro-batch whose deltas have all been sent.
type cut struct {
	checkpoints map[kafka.Partition]checkpoints.Checkpoint
	// offsets has each partition's offset under the Source that its deltas carry. It also has one for the replays of dead letters.
	offsets map[string]int64
}

// excludes reports whether a source's batch lies beyond the cut. So does every batch of a partition that was added since.
func (c cut) excludes(source string, id video.SequenceID) bool {
	if offset, ok := c.offsets[source]; ok {
		return id.End > offset
	}
	topic, rest, _ := strings.Cut(source, "/")
	_, topicID, _ := strings.Cut(rest, "@")
	first, ok := c.checkpoints[kafka.Partition{Topic: topic}]
	return ok && first.TopicID == topicID
}

// takeCut returns a cut that includes all that the aggregate worker has sent so far.
//
// Freshet's own topic is cut last. If events are re-keyed, that cut waits for those that were forwarded from before the other topics' cuts.
func (j Job) takeCut(ctx context.Context) (cut, error) {
	c := cut{map[kafka.Partition]checkpoints.Checkpoint{}, map[string]int64{}}
	own := j.Log.Topics.Events
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(j.Topics)), func(topic string) bool { return topic == own })
	if err := j.cutTopics(ctx, c, others, kafka.Positions{}); err != nil {
		return c, err
	}
	var err error
	least := kafka.Positions{}
	if slices.ContainsFunc(slices.Collect(maps.Values(c.checkpoints)), func(at checkpoints.Checkpoint) bool { return at.Forwards }) {
		if least, err = j.Log.Ends(ctx, own); err != nil {
			return c, err
		}
	}
	return c, j.cutTopics(ctx, c, []string{own}, least)
}

// cutTopics adds the partitions of some topics to a cut. It waits until the worker has reached
// the given offsets, has finished the batches that are open now, and counts with the job's features.
func (j Job) cutTopics(ctx context.Context, c cut, names []string, least kafka.Positions) error {
	if len(names) == 0 {
		return nil
	}
	seen, lacking := map[kafka.Partition]bool{}, map[string]string{}
	return j.until(ctx, func() (waiting string, err error) {
		topics, err := j.Log.Describe(ctx, names...)
		if err != nil {
			return "", err
		}
		committed, err := checkpoints.Committed(ctx, j.Log)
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
				if _, known := lacking[at.Features]; !known {
					if lacking[at.Features], err = j.lackedBy(ctx, at.Features); err != nil {
						return "", err
					}
				}
				if name := lacking[at.Features]; name != "" {
					waiting = fmt.Sprintf("waiting for aggregate to be restarted with the same stats settings: it counts %s without %s", p, name)
				}
				c.checkpoints[p], c.offsets[at.Source(p)] = at, at.Offset
			}
		}
		return waiting, nil
	})
}

// lackedBy names one of the job's options that the aggregate worker's rules with the given key lack, if any. The events
// after the cut would be missing from that. A dry run may come before the workers are restarted, so it asks for nothing.
func (j Job) lackedBy(ctx context.Context, key string) (string, error) {
	if j.DryRun || j.Features.IsZero() {
		return "", nil
	}
	var rules struct {
		Features video.Features `json:"features"`
	}
	if key != "" {
		data, err := checkpoints.NewStore(j.Log).Rules(ctx, key)
		if err != nil || data == nil { // rules that are lost cannot be compared
			return "", err
		}
		if err := json.Unmarshal(data, &rules); err != nil {
			return "", fmt.Errorf("read the rules of aggregate: %w", err)
		}
	}
	for _, id := range j.Features.Options() {
		if !slices.Contains(rules.Features.Options(), id) {
			return video.OptionName(id), nil
		}
	}
	return "", nil
}
