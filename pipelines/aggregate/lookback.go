package aggregate

// An event is a repeat if a copy of it is in the look-back: a range of records, just before it in the same partition.
// The range's start is in the checkpoint. So a new owner gets the same ids by reading those records under the same
// rules, and a repeated batch drops the same events.

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/repeats"
	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/sinks/topics/checkpoints"
	"freshet/sinks/topics/rekeyed"
	"freshet/sources/registry"
)

const (
	// keepFor is how long a process keeps the look-back of a partition that it has lost, in case it gets it back.
	keepFor = time.Minute
	// leastPatience is how long a new owner may read earlier records before that can show as a stall.
	leastPatience = time.Second
	// lastOffsets is how many offsets are searched for a partition's last record, since some may be transaction markers.
	lastOffsets = 16
)

// lookBack has the ids of a partition's recent events. It is nil if the partition's rules need none.
type lookBack struct {
	*repeats.Set
	rules  string
	within time.Duration
	// refused has the schema ids that were unknown or unusable, so that the set lacks the ids in their records.
	refused map[uint32]bool
	// noted is where the set stood when it was last described in a checkpoint. If the committed one differs, the set is out of date.
	noted lookBackAt
	// advanced is set if the set has had records since then.
	advanced bool
	// reading is set until the set has had all the records before the checkpoint.
	reading *reading
}

// reading says how far a look-back has been read, so that the work can go on after an error or a rebalance.
type reading struct {
	// The checkpoint was upTo when the reading began, and hadOpen is set if it had an open batch.
	upTo    lookBackAt
	hadOpen bool
	next    int64
	schemas map[uint32]*registry.Schema
}

type lookBackAt struct {
	topicID string
	offset  int64
	checkpoints.LookBack
}

func lookBackOf(c *checkpoints.Checkpoint) lookBackAt {
	return lookBackAt{c.TopicID, c.Offset, c.LookBack}
}

// Next is the set's Next, and also notes that the set has left the checkpoint behind.
func (l *lookBack) Next(offset, millis int64, n int) {
	l.advanced = true
	l.Set.Next(offset, millis, n)
}

// next moves on to a record that has n events.
func (l *lookBack) next(record *kgo.Record, n int) {
	if l != nil {
		l.Next(record.Offset, record.Timestamp.UnixMilli(), n)
	}
}

func usable(schema *registry.Schema) bool { return schema != nil && schema.Source() != nil }

// noteUnreadable notes if the present record's schema is unknown or unusable. The record may have ids, so it stays in the
// look-back as if it had one. A later owner then reads it too, and either has the schema or knows to wait for it.
func (l *lookBack) noteUnreadable(record *kgo.Record, schemas map[uint32]*registry.Schema) {
	id, framed := registry.SchemaID(record.Value)
	if l == nil || !framed || usable(schemas[id]) {
		return
	}
	l.Repeat(0)
	if len(l.refused) < maxSaved {
		l.refused[id] = true
	}
}

// lacks reports whether the look-back passed over records for want of a schema that can now be used.
func (l *lookBack) lacks(id uint32, schema *registry.Schema) bool {
	return l != nil && l.refused[id] && usable(schema)
}

// noteIn describes the look-back in a checkpoint. The set must have had exactly the records before that checkpoint's offset.
func (l *lookBack) noteIn(c *checkpoints.Checkpoint) {
	c.LookBack = checkpoints.LookBack{}
	if l == nil {
		return
	}
	c.LookBack.Rules = l.rules
	if start, ok := l.Start(); ok {
		c.LookBack.Offsets, c.LookBack.WithinMS, c.LookBack.CoveredMS = c.Offset-start, l.within.Milliseconds(), l.Covered().Milliseconds()
	}
	l.noted, l.advanced = lookBackOf(c), false
}

// isPartOf reports whether this is the beginning of the look-back that a checkpoint needs under the given rules.
func (l *lookBack) isPartOf(c *checkpoints.Checkpoint, rules string) bool {
	return l != nil && l.reading != nil && l.rules == rules && l.reading.upTo == lookBackOf(c) && l.reading.hadOpen == (c.Open != nil)
}

// loadLookBack gives the partition the look-back that its checkpoint describes. If that was made under other rules, it chooses a new one.
func (b *batcher) loadLookBack(ctx context.Context) error {
	c, key := &b.checkpoint, b.rules.lookBackKey()
	switch m := b.rules.Mapping; {
	case !m.HasIDs() || m.Repeats.Rekey:
		b.lookBack = nil
		return nil
	case b.lookBack.isPartOf(c, key):
		return b.finishLookBack(ctx)
	case c.LookBack.Rules != key && c.Open == nil: // an open batch keeps its look-back, even an empty one
		return b.chooseLookBack(ctx)
	case b.lookBack != nil && !b.lookBack.advanced && b.lookBack.noted == lookBackOf(c):
		return nil
	}
	return b.readLookBack(ctx, c.Offset-c.LookBack.Offsets, c.LookBack.Offsets > 0)
}

// chooseLookBack reads the latest records that were counted, as far back as the settings reach. Those that
// could not be read then may have ids now, and their dead letters count as the first copies when they are replayed.
func (b *batcher) chooseLookBack(ctx context.Context) error {
	c, limits := &b.checkpoint, b.rules.Mapping.Repeats
	from := c.Offset
	if c.Tally.Read > 0 || c.Forwards || c.LookBack.Offsets > 0 {
		latest, err := b.lastWritten(ctx)
		if err != nil {
			return err
		}
		first, err := b.Log.OffsetAt(ctx, b.claim.Partition, time.UnixMilli(max(0, latest.Add(-limits.Within).UnixMilli())))
		if err != nil {
			return err
		}
		if first >= 0 {
			from = max(first, c.Offset-int64(limits.MaxIDs))
		}
	}
	return b.readLookBack(ctx, from, false)
}

// lastWritten returns when the last record before the checkpoint was written. In a backlog that is long before it was read.
func (p *partition) lastWritten(ctx context.Context) (time.Time, error) {
	read := p.Now()
	if at := p.checkpoint.Recent.At; at > 0 {
		read = time.UnixMilli(at)
	}
	written := read
	err := p.readBack(ctx, p.checkpoint.Offset-lastOffsets, func(record *kgo.Record) error {
		// Senders set the timestamps. One that is ahead of the reading is wrong, and Kafka takes a negative one to mean none.
		if at := record.Timestamp; at.Before(read) && at.Unix() > 0 {
			written = at
		}
		return nil
	})
	return written, err
}

// readLookBack makes a look-back of the records from an offset up to the checkpoint, as far as the partition
// still has them. If restore is set, an earlier owner's look-back began at that offset.
func (b *batcher) readLookBack(ctx context.Context, from int64, restore bool) error {
	c, limits := &b.checkpoint, b.rules.Mapping.Repeats
	b.lookBack = &lookBack{
		Set: repeats.New(limits), rules: b.rules.lookBackKey(), within: limits.Within, refused: map[uint32]bool{},
		// An open batch's schemas hold for its look-back too, since the registry's answers may have changed.
		reading: &reading{upTo: lookBackOf(c), hadOpen: c.Open != nil, next: from, schemas: maps.Clone(b.pinned)},
	}
	if restore {
		b.lookBack.BeginRestore()
	}
	return b.finishLookBack(ctx)
}

// finishLookBack reads the records that the look-back still lacks.
func (b *batcher) finishLookBack(ctx context.Context) error {
	defer b.awaitEarlierRecords()()
	l := b.lookBack
	err := b.readBack(ctx, l.reading.next, func(record *kgo.Record) error {
		err := b.remember(ctx, l, record, l.reading.schemas)
		if err == nil {
			l.reading.next = record.Offset + 1
		}
		return err
	})
	if err == nil {
		l.EndRestore()
		l.reading = nil
		l.noteIn(&b.checkpoint)
	}
	return err
}

// awaitEarlierRecords tells the health board that nothing is counted until done is called.
// If input was waiting at the takeover, the time to a stall runs from the partition's last batch, whoever counted that.
func (p *partition) awaitEarlierRecords() (done func()) {
	patience := health.StallAfter
	if at := p.checkpoint.Recent.At; at > 0 && p.checkpoint.Offset < p.endAtTakeover {
		patience = max(leastPatience, patience-p.Now().Sub(time.UnixMilli(at)))
	}
	return p.claim.Report.Await(patience, "counting waits while earlier records are read again, to recognise repeats. "+
		"If that takes too long, lower events.repeats.max_ids or add processes")
}

// readBack visits the records from an offset up to the checkpoint, leaving out those that have been deleted.
func (p *partition) readBack(ctx context.Context, from int64, visit func(*kgo.Record) error) error {
	if from >= p.checkpoint.Offset {
		return nil
	}
	start, _, err := p.Log.Bounds(ctx, p.claim.Partition)
	if err != nil {
		return err
	}
	return p.Log.ScanRange(ctx, p.claim.Partition, max(start, from), p.checkpoint.Offset, visit)
}

// remember gives a look-back the ids in a record that was counted before, exactly as counting it did.
func (b *batcher) remember(ctx context.Context, l *lookBack, record *kgo.Record, schemas map[uint32]*registry.Schema) error {
	if b.isRekeyed(record) {
		forwarded, err := rekeyed.Decode(record.Value)
		if errors.Is(err, wire.ErrMalformed) {
			return nil
		}
		l.next(record, len(forwarded.Events))
		for _, e := range forwarded.Events {
			l.Repeat(e.Key)
		}
		return err
	}
	if id, framed := registry.SchemaID(record.Value); framed {
		if _, known := schemas[id]; !known {
			if len(schemas) >= maxSaved {
				maps.DeleteFunc(schemas, func(id uint32, _ *registry.Schema) bool { _, pinned := b.pinned[id]; return !pinned })
			}
			schema, err := b.schemas.Schema(ctx, id)
			if err != nil {
				return err
			}
			schemas[id] = schema
		}
	}
	items := b.decode(record, schemas, video.MaxEpochMS)
	l.next(record, len(items))
	l.noteUnreadable(record, schemas)
	for i := range items {
		if key, ok := b.keyOf(&items[i]); ok {
			l.Repeat(key)
		}
	}
	return nil
}

// keptLookBacks carries look-backs, whole or partly read, from one claim to the next. Every rebalance ends all claims,
// though most partitions return to the same process, which then need not read their look-backs again.
type keptLookBacks struct{ byPartition sync.Map }

func (k *keptLookBacks) put(p kafka.Partition, l *lookBack) {
	if l != nil {
		slot := &l // a later claim may put the same look-back again, and this timer must leave that alone
		k.byPartition.Store(p, slot)
		time.AfterFunc(keepFor, func() { k.byPartition.CompareAndDelete(p, slot) })
	}
}

// take returns a partition's look-back, or nil. Another process may have counted more of the partition since.
func (k *keptLookBacks) take(p kafka.Partition) *lookBack {
	if slot, ok := k.byPartition.LoadAndDelete(p); ok {
		return *slot.(**lookBack)
	}
	return nil
}
