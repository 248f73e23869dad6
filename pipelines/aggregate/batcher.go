package aggregate

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/health"
	"freshet/internal/repeats"
	"freshet/internal/video"
	"freshet/sinks/topics/checkpoints"
	"freshet/sinks/topics/deadletter"
	"freshet/sinks/topics/deltas"
	"freshet/sinks/topics/rekeyed"
	"freshet/sources/events"
	"freshet/sources/registry"
	"freshet/window"
)

const (
	// minPanes is the least share of MaxPanes that a partition gets. Without it, a process with very many partitions would commit tiny batches.
	minPanes = 1024
	// measureEvery is how many records pass between two counts of the panes. A batch can exceed its limit by that many panes.
	measureEvery = 128
	// maxLetterBytes closes a batch that is full of bad records. Dead letters wait in memory until their batch is
	// committed, because whether a record is too new depends on the batch's clock reading, which is final only then.
	maxLetterBytes = 2 << 20
	// letterOverhead is about what a dead letter takes in memory besides its value.
	letterOverhead = 512
	// maxCopyBytes bounds the copies of one record that the letters of its bad events hold. The first letter always has it.
	maxCopyBytes = 64 << 10
	// maxForwardBytes closes a batch of a re-keyed topic, whose events also wait in memory until it is committed.
	maxForwardBytes = 2 << 20
)

// batcher counts a partition's records into one micro-batch after another.
type batcher struct {
	*partition
	rules   rules
	decoder *events.Decoder
	// splitter and options follow from the rules' features.
	splitter *video.Splitter
	options  []string
	maxPanes int
	schemas  registry.Reader
	// saved has the hashes of the schemas that are known to be in the checkpoint store.
	saved map[schemaHash]bool
	// closed is when the previous batch closed.
	closed time.Time
	// backlog is set if the previous batch closed with records waiting.
	backlog bool
	// waited is set once the present batch has waited for a turn.
	waited bool
	// own holds the batcher's own panes during a turn.
	own *window.Panes

	// The remaining fields describe the present batch.
	batch checkpoints.Batch
	// oldest is the time of the oldest event that is within a horizon.
	oldest      int64
	pinned      map[uint32]*registry.Schema
	queue       queue
	panes       *window.Panes
	forward     *rekeyed.Batch
	tally       checkpoints.Tally
	letters     []*kgo.Record
	letterBytes int
	reasons     reasons
	// bare is set if the batch has events that were forwarded without their user and attrs.
	bare bool
	// receivedBefore says which forwarded records the partition had taken when the batch began.
	receivedBefore checkpoints.Received
	// Once the batch is sealed, deltas has its panes, and sent the running totals after them.
	deltas []*kgo.Record
	sent   deltas.Sent
}

func (p *partition) newBatcher(r rules) (*batcher, error) {
	decoder, err := r.decoder()
	return &batcher{
		partition: p, rules: r, decoder: decoder, batch: checkpoints.Batch{Rules: r.key()}, reasons: reasons{},
		splitter: video.NewSplitter(r.Features), options: r.Features.Options(),
		panes: window.New(len(r.Counters)), maxPanes: max(minPanes, p.Settings.MaxPanes/p.claim.Owned),
		schemas: registry.Reader{Client: p.Registry, Topic: p.claim.Partition.Topic, Mapping: r.Mapping},
		saved:   map[schemaHash]bool{}, pinned: map[uint32]*registry.Schema{},
	}, err
}

// prepare gets what is needed to drop the repeats among new batches: the look-back, or the topic to forward events to.
func (b *batcher) prepare(ctx context.Context) (err error) {
	if b.rules.Mapping.Repeats.Rekey {
		if b.batch.Rekey, err = b.ownPartitions(ctx); err != nil {
			return err
		}
	}
	return b.loadLookBack(ctx)
}

// gather counts records until the batch is full, or the clock has passed a multiple of the flush interval since the previous batch closed.
// So the first records after a silence are sent at once, and no record waits longer than the interval. All partitions
// also send their deltas together, which lets a shard merge those of one video into one update.
func (b *batcher) gather(ctx context.Context) error {
	clear(b.reasons)
	clear(b.pinned)
	b.batch, b.forward = checkpoints.Batch{Rules: b.batch.Rules, Rekey: b.batch.Rekey}, rekeyed.NewBatch(b.batch.Rekey, b.rules.Features)
	b.tally, b.letters, b.letterBytes, b.bare, b.waited = checkpoints.Tally{}, nil, 0, false, false
	b.receivedBefore = b.received.Clone()
	deadline := health.NextMultiple(b.closed, b.Settings.FlushEvery)
	defer func() { b.closed, b.backlog = time.Now(), b.behind() }()
	defer b.drain()
	b.awaitTurn(ctx)
	for {
		wait := time.Minute
		if b.batch.Records > 0 {
			wait = time.Until(deadline)
		}
		if wait <= 0 {
			return nil
		}
		if err := b.fetch(ctx, wait); err != nil {
			return err
		}
		b.awaitTurn(ctx)
		now, err := b.now(ctx)
		if err != nil {
			return err
		}
		if b.batch.Records == 0 {
			b.begin(now)
		}
		before := b.panes.Len()
		for i, record := range b.pending {
			if ok, err := b.admit(ctx, record, now); !ok {
				b.pending = b.pending[i:]
				return err
			}
		}
		b.pending = nil
		if b.closesTurn(b.panes.Len() - before) {
			return nil
		}
	}
}

// begin gives the batch its clock reading.
func (b *batcher) begin(now int64) {
	b.batch.Began, b.oldest = now, b.rules.Features.Reach().Oldest(window.Minute(now))*time.Minute.Milliseconds()
}

// admit counts a record, or reports false if the batch must close before it.
func (b *batcher) admit(ctx context.Context, record *kgo.Record, now int64) (bool, error) {
	if b.batch.Records%measureEvery == 0 && b.panes.Len() >= b.maxPanes || b.letterBytes >= maxLetterBytes ||
		b.forward.Bytes >= maxForwardBytes {
		return false, nil
	}
	if id, framed := registry.SchemaID(record.Value); framed {
		if ok, err := b.pin(ctx, id, record); !ok {
			return false, err
		}
	}
	return b.count(ctx, record, now)
}

// count adds a record to the batch. It reports false, and leaves the record for the next batch, if the time
// of one of its events is too far ahead of the batch's clock reading but not of the time now.
func (b *batcher) count(ctx context.Context, record *kgo.Record, now int64) (bool, error) {
	switch {
	case record.Attrs.IsControl():
	case b.isRekeyed(record):
		b.drain()
		if ok, err := b.receive(ctx, record); !ok {
			return false, err
		}
	default:
		items := b.decode(record, b.pinned, b.batch.Began)
		for i := range items {
			if err := items[i].Err; err != nil && errors.Is(err, events.ErrFuture) && items[i].TS-events.MaxAhead <= now {
				return false, nil
			}
		}
		if b.lookBack == nil && len(items) == 1 && items[0].Err == nil && len(items[0].ID) == 0 { // the usual case, in short
			b.tally.Read++
			b.add(&items[0].Event)
		} else if !b.enqueue(record, items) {
			b.drain()
			b.countItems(record, items)
		}
	}
	b.batch.Records++
	b.batch.End = record.Offset + 1
	return true, nil
}

// countItems gives each of a record's events its one outcome.
func (b *batcher) countItems(record *kgo.Record, items []events.Item) {
	b.lookBack.next(record, len(items))
	b.lookBack.noteUnreadable(record, b.pinned)
	copied := 0
	for i := range items {
		item := &items[i]
		key, identified := b.keyOf(item)
		switch {
		case identified && b.batch.Rekey > 0 && item.Err == nil:
			b.forward.Add(rekeyed.Event{Key: key, Event: item.Event})
			continue // the partition that receives it does the tally
		case identified && b.batch.Rekey == 0 && b.lookBack.Repeat(key):
			b.tally.Repeats++
		case item.Err == nil:
			b.add(&item.Event)
		case errors.Is(item.Err, events.ErrIgnored):
			b.tally.Ignored++
		default:
			b.deadLetter(record, item.Place, item.Err, copied < maxCopyBytes)
			copied += len(record.Value)
		}
		b.tally.Read++
	}
}

// keyOf returns the key by which an event's copies are recognised, if it has an id.
func (b *batcher) keyOf(item *events.Item) (uint64, bool) {
	if len(item.ID) == 0 {
		return 0, false
	}
	return repeats.KeyOf(b.claim.Partition.Topic, item, b.rules.Counters)
}

// add counts an event into its panes, unless it is too old for every horizon.
func (b *batcher) add(e *video.Event) {
	if e.TS < b.oldest {
		b.tally.Expired++
		return
	}
	b.tally.Counted++
	if e.Counted() {
		b.splitter.Add(b.panes, e)
	}
}

func (b *batcher) deadLetter(record *kgo.Record, place events.Place, reason error, withValue bool) {
	letter := deadletter.Letter{
		Worker: Name, Origin: deadletter.OriginIn(record, place.String(), b.checkpoint.TopicID).String(),
		Reason: reason.Error(), Size: len(record.Value),
	}
	if withValue {
		letter.Value = record.Value
	}
	encoded := letter.Record(b.Log.Topics.DeadLetters)
	b.letters = append(b.letters, encoded)
	b.letterBytes += len(encoded.Value) + letterOverhead
	b.tally.DeadLettered++
	b.reasons.add(letter.Reason, 1)
}
