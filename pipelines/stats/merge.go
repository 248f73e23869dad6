package stats

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/shardstate"
	"freshet/internal/video"
	"freshet/sinks/shard"
)

// apply folds one batch of the records into Redis, and returns the records that did not fit in it.
func (o *owner) apply(ctx context.Context, records []*kgo.Record) (rest []*kgo.Record, err error) {
	if len(records) == 0 {
		return nil, nil
	}
	f := shardstate.NewFold(o.head, o.sequenceIDs)
	if rest, err = f.Add(o.catalog.Topic, records); err != nil {
		return nil, err
	}
	if err := o.merge(ctx, f, f.StatsKeys(), shard.Stats); err != nil {
		return nil, err
	}
	o.progress()
	return rest, nil
}

// mustDecay reports whether the shard is ready and has not finished the decay of its present minute.
func (o *owner) mustDecay() bool { return o.head.Phase == shard.Ready && o.decayed != o.head.Clock }

// decay updates the videos whose totals have changed only because time passed, and queues them for the
// index. It does one batch per call, so that new records do not wait behind all the videos of an hour.
func (o *owner) decay(ctx context.Context) error {
	if !o.mustDecay() {
		return nil
	}
	ids, err := o.writer.Expiring(ctx, o.head.Clock, decayBatch)
	if err != nil {
		return err
	}
	if len(ids) < decayBatch {
		o.decayed = o.head.Clock
	}
	if len(ids) == 0 {
		return nil
	}
	return o.merge(ctx, shardstate.NewFold(o.head, o.sequenceIDs), ids, shard.Decay)
}

var buffers = sync.Pool{New: func() any { return new(shard.Buffer) }}

// merge reads the fold's rows and the given keys' statistics from Redis, applies the fold to them, and
// writes them back together with the new head. The statistics are queued for the index in the given class. It releases the fold.
func (o *owner) merge(ctx context.Context, f *shardstate.Fold, keys []string, class shard.Class) error {
	defer f.Release()
	buffer := buffers.Get().(*shard.Buffer)
	defer buffers.Put(buffer)
	rowIDs := f.RowIDs()
	rows, stats, err := o.writer.ReadInto(ctx, buffer, rowIDs, keys)
	if err != nil {
		return err
	}
	m := &merger{fold: f, class: class, weighs: o.LargeMove > 0}
	m.batch.Grow(len(keys), class)
	for i, id := range rowIDs {
		if err := m.mergeRow(id, rows[i]); err != nil {
			return shard.Unreadable(id, err)
		}
	}
	read := func(rowIDs, keys []string) (rows, values []string, err error) {
		return o.writer.Read(ctx, rowIDs, keys)
	}
	readClosed := func(keys []string) ([]string, error) { return o.writer.ReadClosedHours(ctx, keys) }
	put := func(u shardstate.Update) {
		if u.ClosedHours != nil {
			m.batch.PutClosedHours(u.Key, u.ClosedHours)
		} else if u.Reopened {
			m.batch.DropClosedHours(u.Key)
		}
		m.put(u)
	}
	if err := f.MergeStats(keys, stats, read, readClosed, put); err != nil {
		return err
	}
	if err := o.writer.QueueMoves(ctx, &m.batch, &m.moves, o.LargeMove); err != nil {
		return err
	}
	for _, c := range f.Refills {
		m.batch.Refill(c.Target, c.IDs)
	}
	if f.Prunes() {
		if err := o.prune(ctx, m); err != nil {
			return err
		}
	}
	if err := o.recountUnknown(ctx, m); err != nil {
		return err
	}
	letters := make([]*kgo.Record, len(f.Letters))
	for i, letter := range f.Letters {
		letter.Worker = Name
		letters[i] = letter.Record(o.Log.Topics.DeadLetters)
	}
	if err := o.Log.Produce(ctx, letters...); err != nil {
		return err
	}
	return o.write(ctx, f.Head, f.SequenceIDs, &m.batch)
}

// prune merges a Prune record into every row of the shard. It writes each batch that fills up, and leaves the last in m.
//
// Those early batches are written under the old offsets, so an owner that takes over halfway reads the
// record again and finishes the job. The shard is not indexed meanwhile: documents take their version
// from the offsets, and one version must never stand for two different documents.
func (o *owner) prune(ctx context.Context, m *merger) error {
	head := o.head
	if head.Phase == shard.Ready {
		head.Phase = shard.Resuming
	}
	return o.writer.Scan(ctx, shard.RowsPart, func(id, stored string) error {
		if err := m.mergeRow(id, stored); err != nil || m.batch.Rows() < shardstate.BatchVideos {
			return shard.Unreadable(id, err)
		}
		full := m.batch
		m.batch = shard.Batch{}
		return o.writer.Write(ctx, head, nil, &full)
	})
}

// scanCounted calls visit with the ids of the videos that have statistics, a batch at a time. An id may be in two batches, but never twice in one.
func (o *owner) scanCounted(ctx context.Context, visit func(ids []string) error) error {
	ids := map[string]bool{}
	flush := func() error {
		defer clear(ids)
		return visit(slices.Sorted(maps.Keys(ids)))
	}
	err := o.writer.Scan(ctx, shard.StatsPart, func(key, _ string) error {
		if video.KindOf(key) == video.VideoKind {
			ids[key] = true
		}
		if len(ids) < shardstate.BatchSize(&o.head) {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}

// write stores a batch with a new head, and marks the shard as ready once it has caught up. If ids is nil, the sequence ids do not change.
func (o *owner) write(ctx context.Context, head shard.Head, ids shard.SequenceIDs, batch *shard.Batch) error {
	if head.Offsets.Covers(o.readyAt) || head.Phase == shard.Ready {
		head.Phase = shard.Ready
		if !head.Settled() {
			head.Phase = shard.Resuming
		}
	}
	began := time.Now()
	if err := o.writer.Write(ctx, head, ids, batch); err != nil {
		return err
	}
	o.head, o.written = head, began
	if ids != nil {
		o.sequenceIDs = ids
	}
	return nil
}
