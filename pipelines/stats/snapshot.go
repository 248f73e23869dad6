package stats

import (
	"context"
	"errors"
	"time"

	"freshet/internal/video"
	"freshet/sinks/shard"
	"freshet/sinks/snapshot"
)

// minTail is the least log, in bytes, that is worth a snapshot before its time.
const minTail = 1 << 20

// snapshot saves the shard if it is time, and trims the log that the snapshot makes needless.
// Saving when the tail outgrows the last snapshot bounds both a rebuild and the cost of saving.
func (o *owner) snapshot(ctx context.Context) error {
	saved := o.head.Saved
	age := time.Duration(o.head.Clock-saved.Clock) * time.Minute
	if saved.Tail < max(minTail, saved.Bytes) && (!saved.Changed || age < o.Settings.SnapshotEvery) {
		return nil
	}
	head := o.head
	head.Saved = shard.Saved{Clock: head.Clock}
	size, err := o.snapshots().Save(ctx, head, o.labels, o.scan)
	if err != nil {
		return err
	}
	head.Saved.Bytes = size
	if err := o.write(ctx, head, nil, &shard.Batch{}); err != nil {
		return err
	}
	return errors.Join(o.Log.Trim(ctx, o.catalog, head.Offsets.Catalog), o.Log.Trim(ctx, o.deltas, head.Offsets.Deltas))
}

// snapshots returns the shard's snapshots, with each piece that is read or written counting as progress.
func (o *owner) snapshots() snapshot.Topic {
	topic := snapshot.Of(o.Log, int(o.deltas.Number))
	topic.Progress = o.progress
	return topic
}

// scan yields a part of the shard, checking each value: a snapshot must not make damage last.
func (o *owner) scan(ctx context.Context, part shard.Part, visit func(id, value string) error) error {
	var stats video.Stats
	return o.writer.Scan(ctx, part, func(id, value string) (err error) {
		if part == shard.RowsPart {
			_, err = video.DecodeRow(id, []byte(value))
		} else {
			_, err = stats.Decode([]byte(value), len(o.head.Counters))
		}
		if err != nil {
			return shard.Unreadable(id, err)
		}
		return visit(id, value)
	})
}
