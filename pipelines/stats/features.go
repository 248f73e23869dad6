package stats

import (
	"context"

	"freshet/internal/shardstate"
	"freshet/sinks/shard"
	"freshet/sinks/topics/deltas"
)

// turnOn writes the features that the settings ask for to the shard's log, unless the shard has them. The next
// events would turn them on too, but a quiet shard must not let its counts expire meanwhile, or lack its authors.
func (o *owner) turnOn(ctx context.Context) error {
	options := o.Settings.Features().Options()
	if o.head.Features.Counts(options) {
		return nil
	}
	minute, err := o.minute(ctx)
	if err != nil {
		return err
	}
	return o.Log.Produce(ctx, deltas.Command(o.deltas.Topic, int(o.deltas.Number), minute, options))
}

// sumAuthors puts every video's counts under its present author, if the head says that some may not be.
// A video that is in order is left alone, so an owner that takes over halfway simply starts again.
func (o *owner) sumAuthors(ctx context.Context) error {
	if o.head.Settled() {
		return nil
	}
	err := o.scanCounted(ctx, func(ids []string) error {
		return o.merge(ctx, shardstate.NewFold(o.head, o.sequenceIDs), ids, shard.Decay)
	})
	if err != nil {
		return err
	}
	head := o.head
	head.Features.Summed = true
	return o.write(ctx, head, nil, &shard.Batch{})
}
