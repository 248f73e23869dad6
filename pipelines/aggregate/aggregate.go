// Package aggregate is the worker that counts behaviour events into one-minute panes and sends them
// to the shards as deltas, exactly once and without Kafka transactions.
//
// It works in micro-batches, each a range of one partition's offsets. It commits a batch's range before
// it sends the deltas, so that after a crash the next owner can send the very same ones. The shards drop
// those that they already have.
//
// An event that its sender sent twice is dropped by its id: see lookback.go, and rekey.go for a topic
// in which the two copies can be in different partitions.
package aggregate

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/sinks/topics/checkpoints"
	"freshet/sinks/topics/deltas"
	"freshet/sinks/topics/rekeyed"
	"freshet/sources/events"
	"freshet/sources/registry"
	"freshet/window"
)

// Name is the worker's name, and the last part of its consumer group's name.
const Name = checkpoints.Worker

const (
	// drainFor is how long the worker may go on sending its batch after it has lost the partition.
	drainFor = 5 * time.Second
	// A checkpoint has a running total of the counts sent to each shard, by which a lost delta is noticed.
	// maxTotals is how many totals fit in a commit's metadata. If there are more shards, several share a total.
	maxTotals = 64
)

// Settings say when a micro-batch closes.
type Settings struct {
	FlushEvery time.Duration `koanf:"flush_every"`
	// MaxPanes bounds the panes that a process holds, over all its partitions.
	MaxPanes int `koanf:"max_panes"`
	// AcceptGaps lets the worker go on past records that were deleted before it counted them.
	AcceptGaps bool `koanf:"accept_gaps"`
}

// Defaults returns the settings that hold unless the user says otherwise.
func Defaults() Settings { return Settings{FlushEvery: 10 * time.Second, MaxPanes: 500_000} }

// Worker counts the partitions that its group gives it, each on a goroutine of its own.
type Worker struct {
	Settings Settings
	Log      *kafka.Log
	// Topics are the behaviour topics, each with the mapping to read it by.
	Topics   map[string]events.Mapping
	Registry *registry.Client // may be nil
	Counters video.Counters
	Features video.Features
	Report   health.Reporter
	Now      func() time.Time
}

// Run works until ctx ends, or until it finds that uncounted records were deleted and AcceptGaps is not set.
func (w *Worker) Run(ctx context.Context) error {
	store, topics := checkpoints.NewStore(w.Log), slices.Sorted(maps.Keys(w.Topics))
	for _, topic := range topics {
		for _, r := range []rules{w.rulesFor(topic, firstRules), w.rulesFor(topic, rulesFormat)} {
			if err := w.Report.Retry(ctx, func(ctx context.Context) error { return store.SaveRules(ctx, r.key(), r.encode()) }); err != nil {
				return err
			}
		}
	}
	upgrade, kept, turns := &upgrade{log: w.Log}, &keptLookBacks{}, newTurns(len(w.Counters))
	defer health.Background(ctx, w.warn)()
	return w.Log.WhileOnTime(ctx, w.Now, w.Report, func(ctx context.Context) error {
		return w.Log.ConsumeGroup(ctx, Name, topics, w.Report, func(ctx context.Context, claim *kafka.Claim) error {
			return (&partition{Worker: w, claim: claim, store: store, upgrade: upgrade, kept: kept, turns: turns}).run(ctx)
		})
	})
}

// partition is the worker's state for one partition that it owns.
type partition struct {
	*Worker
	claim      *kafka.Claim
	store      checkpoints.Store
	upgrade    *upgrade
	kept       *keptLookBacks
	turns      turns
	checkpoint checkpoints.Checkpoint
	reader     *kafka.Reader
	// endAtTakeover is where the partition ended when the checkpoint was loaded.
	endAtTakeover int64
	// lookBack and received cover the records up to the last one counted, which may be in a batch that is not committed yet.
	lookBack *lookBack
	received checkpoints.Received
	// pending are the records that were fetched but are not yet in a batch.
	pending []*kgo.Record
}

func (p *partition) run(ctx context.Context) (err error) {
	if err := p.resume(ctx); err != nil {
		return err
	}
	if err := p.loadReceived(ctx); err != nil {
		return err
	}
	p.lookBack = p.kept.take(p.claim.Partition)
	defer func() { p.kept.put(p.claim.Partition, p.lookBack) }()
	p.reader = p.claim.Stream(p.checkpoint.Offset, p.Settings.FlushEvery)
	defer p.reader.Close()
	p.claim.Report.Report(nil)
	if p.checkpoint.Open != nil {
		if err := p.repeat(ctx); err != nil {
			return err
		}
	}
	version, err := p.upgrade.version(ctx)
	if err != nil {
		return err
	}
	b, err := p.newBatcher(p.rulesFor(p.claim.Partition.Topic, version))
	if err == nil {
		err = p.noteFeatures(ctx, b.rules)
	}
	if err == nil {
		err = b.prepare(ctx)
	}
	if err != nil {
		return err
	}
	drain, cancel := health.Grace(ctx, drainFor)
	defer cancel()
	defer b.endTurn()
	for ctx.Err() == nil {
		if err := b.gather(ctx); err != nil && ctx.Err() == nil {
			return err
		}
		if b.batch.Records == 0 {
			continue
		}
		if err := p.open(drain, b); err != nil {
			return err
		}
		if err := p.emit(drain, b); err != nil {
			return err
		}
	}
	return nil
}

// open commits a batch as open. That comes before any delta is sent, so that a later owner repeats exactly this range.
func (p *partition) open(ctx context.Context, b *batcher) (err error) {
	if b.batch.Closed, err = p.now(ctx); err != nil {
		return err
	}
	b.seal(b.batch)
	if err := p.claim.Current(ctx); err != nil {
		return err
	}
	if err := b.saveReceived(ctx); err != nil {
		return err
	}
	b.batch.Repeats = b.tally.Repeats
	p.checkpoint.Open = new(b.batch)
	return p.save(ctx)
}

// fetch waits for records, unless some are pending.
func (p *partition) fetch(ctx context.Context, wait time.Duration) (err error) {
	if len(p.pending) == 0 {
		p.pending, err = p.reader.Next(ctx, wait)
	}
	return err
}

// now returns the time in epoch milliseconds, or an error if this host's clock disagrees with the brokers'.
func (p *partition) now(ctx context.Context) (int64, error) {
	at, err := p.Log.ReadClock(ctx, p.Now)
	return at.UnixMilli(), err
}

// seal turns the panes of a batch that has closed into deltas, and so frees them for the next.
func (b *batcher) seal(closed checkpoints.Batch) {
	c := &b.checkpoint
	b.deltas, b.sent = c.Sent.Encode(b.Log.Topics.Deltas, b.Log.Shards(), deltas.Header{
		Source: c.Source(b.claim.Partition), SequenceID: video.SequenceID{Start: c.Offset, End: closed.End},
		Clock: window.Minute(closed.Closed), Counters: b.rules.Counters, Options: b.options,
	}, b.panes)
	b.panes.Reset()
	b.endTurn()
}

// emit sends the deltas, dead letters and re-keyed events of the checkpoint's open batch, and then commits the offset after that batch.
func (p *partition) emit(ctx context.Context, b *batcher) error {
	c, open := &p.checkpoint, p.checkpoint.Open
	source, id := c.Source(p.claim.Partition), video.SequenceID{Start: c.Offset, End: open.End}
	records := b.deltas
	b.deltas = nil
	if b.bare {
		records = append(records, p.missed(b.rules.Features, b.rules.Features.OnlyHorizons(), open.Closed)...)
	}
	forwarded := b.forward.Records(p.Log.Topics.Events, rekeyed.Header{Source: source, SequenceID: id, Counters: b.rules.Counters})
	if err := p.Log.Produce(ctx, slices.Concat(records, b.letters, forwarded)...); err != nil {
		return err
	}
	c.Tally.Add(b.tally)
	c.Recent = b.recentAfter(c.Recent, open.Closed)
	c.Offset, c.Open, c.Sent = open.End, nil, b.sent
	c.Forwards = c.Forwards || len(forwarded) > 0
	p.lookBack.noteIn(c)
	return p.save(ctx)
}

// save commits the checkpoint to the group and then copies it to the checkpoint store.
// The commit comes first because it fails if this process no longer owns the partition.
func (p *partition) save(ctx context.Context) error {
	c := &p.checkpoint
	// If the checkpoint has no running totals of sent counts, start them. That must wait until no batch is open:
	// its deltas may already have been sent without totals, and a repeat has to be identical.
	if !c.Sent.Kept() && c.Open == nil {
		c.Sent = deltas.Sent{From: c.Offset, Totals: make(deltas.Totals, min(p.Log.Shards(), maxTotals))}
		if c.Tally.Counted > 0 {
			c.Sent.Since = p.Now().UnixMilli()
		}
	}
	if err := p.claim.Commit(ctx, map[kafka.Partition]kafka.Commit{p.claim.Partition: c.Commit()}); err != nil {
		return err
	}
	return p.store.Save(ctx, p.claim, *c)
}
