package aggregate

// A shard says since when it has every event in each feature. It cannot tell that from its own deltas: a user's shard hears
// nothing from a process that does not count users. So the process that ends such a time tells every shard.

import (
	"context"
	"encoding/json"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/video"
	"freshet/sinks/topics/deltas"
	"freshet/window"
)

// noteFeatures tells the shards if the partition was counted with fewer features until now, and notes the present ones in the checkpoint.
func (p *partition) noteFeatures(ctx context.Context, present rules) error {
	c, key := &p.checkpoint, ""
	if !present.Features.IsZero() {
		key = present.key()
	}
	if key == c.Features {
		return nil
	}
	var before rules
	if c.Features != "" {
		data, err := p.store.Rules(ctx, c.Features)
		if err != nil {
			return err
		}
		_ = json.Unmarshal(data, &before) // if the rules are lost, every feature may have missed events
	}
	if c.Tally.Read > 0 {
		now, err := p.now(ctx)
		if err != nil {
			return err
		}
		if err := p.Log.Produce(ctx, p.missed(present.Features, before.Features, now)...); err != nil {
			return err
		}
	}
	c.Features = key
	return p.save(ctx)
}

// missed returns the commands which say that events were counted with other features than the wanted ones until a time in epoch milliseconds.
func (p *partition) missed(wanted, used video.Features, until int64) []*kgo.Record {
	minute := window.Minute(until)
	return deltas.Missed(p.Log.Topics.Deltas, p.Log.Shards(), minute, wanted.Options(), wanted.MissedBy(used, minute))
}
