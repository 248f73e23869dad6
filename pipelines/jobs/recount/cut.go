package recount

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/pipelines/jobs/behaviour"
	"freshet/sinks/topics/checkpoints"
)

// takeCut returns a cut that includes all that the aggregate worker has sent so far, once that worker counts with the job's features.
//
// Freshet's own topic is cut last. If events are re-keyed, that cut waits for those that were forwarded from before the other topics' cuts.
func (j Job) takeCut(ctx context.Context) (behaviour.Cut, error) {
	c, lacking := behaviour.NewCut(), map[string]string{}
	cutter := behaviour.Cutter{Log: j.Log, Waiting: j.waiting}
	cutter.Unfit = func(ctx context.Context, p kafka.Partition, at checkpoints.Checkpoint) (_ string, err error) {
		if _, known := lacking[at.Features]; !known {
			lacking[at.Features], err = j.lackedBy(ctx, at.Features)
		}
		if name := lacking[at.Features]; name != "" {
			return fmt.Sprintf("waiting for aggregate to be restarted with the same stats settings: it counts %s without %s", p, name), err
		}
		return "", err
	}
	own := j.Log.Topics.Events
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(j.Topics)), func(topic string) bool { return topic == own })
	if err := cutter.Add(ctx, c, others, kafka.Positions{}); err != nil {
		return c, err
	}
	var err error
	least := kafka.Positions{}
	if slices.ContainsFunc(slices.Collect(maps.Values(c.Checkpoints)), func(at checkpoints.Checkpoint) bool { return at.Forwards }) {
		if least, err = j.Log.Ends(ctx, own); err != nil {
			return c, err
		}
	}
	return c, cutter.Add(ctx, c, []string{own}, least)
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
