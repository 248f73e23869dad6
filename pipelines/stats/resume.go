package stats

import (
	"context"
	"errors"
	"time"

	"freshet/internal/health"
	"freshet/internal/shardstate"
	"freshet/internal/video"
	"freshet/sinks/shard"
	"freshet/sinks/topics/snapshot"
)

// resume loads the shard's head from Redis, and restores the shard from its snapshot if it is missing,
// damaged or older than the start of its log. It then sets the phase, which says whether the shard may
// be served and indexed while it catches up.
func (o *owner) resume(ctx context.Context) error {
	written := o.head.Offsets // what this owner had stored before it restarted, if it did
	o.decayed, o.saving.checked = 0, time.Now()
	head, ids, err := o.writer.Load(ctx)
	if err != nil && !errors.Is(err, shard.ErrDamaged) {
		return err
	} else if err != nil && !o.damaged {
		o.noteDamage(err)
	}
	if head.LogID != "" && head.LogID != o.LogID {
		return health.Stop("Redis holds shards of another log than %s: the topics were recreated, or two deployments share a "+
			"redis.prefix. Set another redis.prefix, or delete this one's keys", o.deltas.Topic)
	}
	first, _, err := o.bounds(ctx)
	if err != nil {
		return err
	}
	o.head, o.sequenceIDs = head, ids
	if o.damaged || head.Phase == "" || !head.Offsets.Covers(first) {
		if err := o.slots.run(ctx, o.claim.Report, func() error { return o.restore(ctx, first) }); err != nil {
			o.head = shard.Head{}
			return err
		}
		o.damaged = false
	}
	if err := o.tick(ctx); err != nil {
		return err
	}
	if err := o.turnOn(ctx); err != nil {
		return err
	}
	if o.head.CloseFrom == 0 {
		minute, err := o.minute(ctx)
		if err != nil {
			return err
		}
		o.head.CloseFrom = minute + rollbackMinutes
	}
	if _, o.readyAt, err = o.bounds(ctx); err != nil {
		return err
	}
	if !o.readyAt.Covers(o.head.Offsets) {
		return health.Stop("shard %d is ahead of its partitions: Kafka has lost records that it acknowledged. "+
			"Load the latest backup with `freshet restore`, under another kafka.prefix and redis.prefix", o.deltas.Number)
	}
	commits, err := o.claim.Committed(ctx, o.catalog, o.deltas)
	if err != nil {
		return err
	}
	o.committed = video.Offsets{Catalog: commits[o.catalog].Offset, Deltas: commits[o.deltas].Offset}
	if !o.head.Offsets.Covers(written.Max(o.committed)) {
		if o.head.Phase.Servable() {
			o.claim.Report.Log().Warn("Redis went back; replaying the log")
		}
		o.head.Phase = shard.Rebuilding
	} else if o.head.Phase == shard.Ready {
		o.head.Phase = shard.Resuming
	}
	return o.write(ctx, o.head, o.sequenceIDs, &shard.Batch{})
}

// bounds returns where the shard's partitions start and end.
func (o *owner) bounds(ctx context.Context) (first, end video.Offsets, err error) {
	if first.Catalog, end.Catalog, err = o.Log.Bounds(ctx, o.catalog); err == nil {
		first.Deltas, end.Deltas, err = o.Log.Bounds(ctx, o.deltas)
	}
	return first, end, err
}

// restore replaces the shard in Redis with its latest snapshot, or empties it if there is none.
// The shard's partitions start at the offsets first.
func (o *owner) restore(ctx context.Context, first video.Offsets) error {
	retention := o.retention.Load()
	m, err := o.snapshots.Latest(ctx, o.LogID)
	if err != nil {
		return err
	}
	head, ids := shard.Head{LogID: o.LogID, Counters: video.BuiltinCounters(), Unknown: shard.Unknown{Counted: true}}, shard.SequenceIDs{}
	if head.Saved.Clock, err = o.minute(ctx); err != nil {
		return err
	}
	head.CloseFrom = head.Saved.Clock
	if m != nil {
		head, ids = m.Head, m.SequenceIDs
		head.Saved.Bytes, head.Saved.Location = m.Bytes, retention.locate(m)
	}
	if !head.Offsets.Covers(first) {
		return health.Stop("gap in shard %d: records that neither Redis nor a snapshot holds were deleted from %s or %s. "+
			"Keep their retention unlimited, and load the latest backup with `freshet restore`, under another kafka.prefix and redis.prefix",
			o.deltas.Number, o.catalog.Topic, o.deltas.Topic)
	}
	head.Phase = shard.Rebuilding
	o.head, o.sequenceIDs = head, ids
	if err := o.writer.Reset(ctx); err != nil || m == nil {
		return err
	}
	return o.snapshots.Load(ctx, m, func(part shard.Part, values []snapshot.Value) error {
		var batch shard.Batch
		var e shard.Entry
		for _, v := range values {
			expiry, err := shardstate.Decode(&e, &head, part, v.ID, v.Data)
			if err != nil {
				return err
			}
			if part == shard.RowsPart {
				batch.PutRow(v.ID, v.Data)
				batch.Relist(nil, e.Row.Video)
				continue
			}
			batch.PutStats(v.ID, v.Data)
			if video.KindOf(v.ID).HoldsStats() {
				batch.SetNextExpiry(v.ID, expiry)
			}
		}
		// The zero head marks the shard as half loaded, until resume writes the real one.
		return o.writer.Write(ctx, shard.Head{}, nil, &batch)
	})
}
