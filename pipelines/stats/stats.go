// Package stats is the worker that folds each shard's catalog and deltas partitions into Redis.
// Package shardstate has the rules of that fold; this package does the reading, writing and recovery.
package stats

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/sinks/shard"
	"freshet/sinks/topics/catalog"
	"freshet/sinks/topics/snapshot"
	"freshet/window"
)

// Name is the worker's name, and the suffix of its consumer group's name.
const Name = "stats"

const (
	// decayBatch is how many videos one batch of decay has. All shards begin theirs as a minute starts,
	// so a new record can wait behind one batch of every shard in the process.
	decayBatch = 256
	// decayPause is how long a shard waits for records between two batches of decay.
	decayPause = 5 * time.Millisecond
	// clockSlack is how many minutes two hosts' clocks can differ while both pass the check against the brokers' clock.
	clockSlack = int64(2*kafka.MaxSkew/time.Minute) + 1
)

// Settings say how often shards are saved, and what they hold.
type Settings struct {
	// SnapshotEvery is the longest that a change goes without a snapshot. A busy shard is saved sooner.
	SnapshotEvery time.Duration `koanf:"snapshot_every"`
	// MaxUnknown, unless 0, bounds the ids that have statistics and are not in the catalogue. Each shard gets an equal share.
	MaxUnknown int `koanf:"max_unknown"`

	video.FeatureSettings `koanf:",squash"`
}

// Defaults returns the settings that hold unless the user says otherwise.
func Defaults() Settings { return Settings{SnapshotEvery: time.Hour} }

// Worker folds the shards that its consumer group assigns to it, each on a goroutine of its own.
type Worker struct {
	Settings Settings
	Log      *kafka.Log
	Store    *shard.Store
	LogID    string
	Report   health.Reporter
	Now      func() time.Time
	// LargeMove is the setting index.large_move. If it is 0, all new counts are queued for the index alike.
	LargeMove float64
	// Upgraded reports whether every running process can read closed buckets. It may be nil if no earlier build can be running.
	Upgraded func(context.Context) (bool, error)
}

// Run works until ctx ends or an error needs an operator, as records that are missing from the log do.
func (w *Worker) Run(ctx context.Context) error {
	return w.Log.WhileOnTime(ctx, w.Now, w.Report, w.consume)
}

func (w *Worker) consume(ctx context.Context) error {
	slots, warnings, retention := newSlots(), newWarnings(w.Report), new(latestRetention)
	fleet, tokens := &fleet{upgraded: w.Upgraded}, &tokens{owned: map[int]bool{}}
	defer health.Background(ctx, func(ctx context.Context) { tokens.watch(ctx, w.Store) })()
	defer health.Background(ctx, func(ctx context.Context) { retention.watch(ctx, w.Log, w.Report.About(w.Log.Topics.Snapshots)) })()
	return w.Log.ConsumeGroup(ctx, Name, []string{w.Log.Topics.Deltas}, w.Report, func(ctx context.Context, claim *kafka.Claim) error {
		n := claim.Partition.Number
		o := &owner{
			Worker: *w, claim: claim, slots: slots, warnings: warnings, retention: retention, fleet: fleet, tokens: tokens,
			catalog: kafka.Partition{Topic: w.Log.Topics.Catalog, Number: n}, deltas: claim.Partition,
			writer: w.Store.Writer(int(n)), snapshots: snapshot.Of(w.Log, int(n)),
		}
		o.writer.Progress, o.snapshots.Progress = o.progress, o.progress
		defer warnings.clear(n)
		defer tokens.own(int(n))()
		return o.foldAndRestart(ctx)
	}, w.Log.Topics.Catalog)
}

// owner folds one shard for as long as this process has the claim on it. Only the claim's goroutine uses it.
type owner struct {
	Worker
	claim           *kafka.Claim
	catalog, deltas kafka.Partition
	writer          *shard.Writer
	snapshots       snapshot.Topic

	// All the owners in a process share these five.
	slots     *slots
	warnings  *warnings
	retention *latestRetention
	fleet     *fleet
	tokens    *tokens

	restarts restarts
	saving   saving

	// head and sequenceIDs are what this owner last read from Redis or wrote to it.
	head        shard.Head
	sequenceIDs shard.SequenceIDs
	// readyAt is where the shard's partitions ended when this owner started. The shard is ready once it gets there.
	readyAt   video.Offsets
	committed video.Offsets
	// sized is when the sizes of the shard's keys were last checked, and written when the latest successful write began.
	sized, written time.Time
	// damaged is set from when part of the shard is found missing or unreadable until the shard is restored.
	damaged bool
	// unknownIDs had statistics but no row when they were last seen. The newest is last.
	unknownIDs []string
	// ticked is the latest minute sent to the log as a tick, and decayed the latest for which decay has finished.
	ticked, decayed int64
}

// fold is the worker's loop. It continues from the offsets that Redis holds, and runs until an error.
func (o *owner) fold(ctx context.Context) error {
	if err := o.resume(ctx); err != nil {
		return err
	}
	from := o.head.Offsets
	reader := o.claim.Read(kafka.Positions{o.catalog: from.Catalog, o.deltas: from.Deltas})
	defer reader.Close()
	for nextCheck := time.Now(); ; {
		records, err := o.next(ctx, reader, o.patience(time.Until(nextCheck)))
		if err != nil {
			return err
		}
		if err := o.slots.run(ctx, o.claim.Report, func() error { return o.step(ctx, records) }); err != nil {
			return err
		}
		if now := time.Now(); !now.Before(nextCheck) {
			nextCheck = health.NextMultiple(now, checkEvery) // the same for all shards, so that an idle process wakes seldom
			if err := o.checkAndCommit(ctx); err != nil {
				return err
			}
			// A successful resume does not prove that the shard works: its first record may fail again.
			if o.head.Offsets != from || o.head.Phase == shard.Ready {
				o.reportWorking()
			}
		}
	}
}

// patience returns how long to wait for records. Each step does one batch of decay, so a quiet shard must not wait long while more is due.
func (o *owner) patience(untilCheck time.Duration) time.Duration {
	if o.mustDecay() {
		return min(untilCheck, decayPause)
	}
	return untilCheck
}

// step applies fetched records, if there are any. It then expires old counts and saves a snapshot, if those are due.
func (o *owner) step(ctx context.Context, records []*kgo.Record) (err error) {
	if err := o.startClosing(ctx); err != nil {
		return err
	}
	for more := true; more; more = len(records) > 0 {
		if records, err = o.apply(ctx, records); err != nil {
			return err
		}
		if err := o.sumAuthors(ctx); err != nil {
			return err
		}
		// The limit is checked after each batch, because one fetch can hold a great many unknown ids.
		if err := o.limitUnknown(ctx); err != nil {
			return err
		}
	}
	if !o.head.Phase.Servable() {
		return nil
	}
	if err := o.decay(ctx); err != nil {
		return err
	}
	return o.saveAndTrim(ctx)
}

// checkAndCommit checks that Redis still holds what this owner wrote, and only then commits those offsets
// to Kafka. It also sends the tick for a new minute.
func (o *owner) checkAndCommit(ctx context.Context) error {
	if err := o.confirm(ctx); err != nil {
		return err
	}
	if at := o.head.Offsets; at != o.committed && o.head.Phase.Servable() {
		commits := map[kafka.Partition]kafka.Commit{o.catalog: {Offset: at.Catalog}, o.deltas: {Offset: at.Deltas}}
		if err := o.claim.Commit(ctx, commits); err != nil {
			return err
		}
		o.committed = at
	}
	return o.tick(ctx)
}

// tick writes the present minute to the shard's catalog partition, unless the shard already has it. A shard
// learns the time only from its log, so that the same offsets always give the same documents.
func (o *owner) tick(ctx context.Context) error {
	minute, err := o.minute(ctx)
	if err != nil {
		return err
	}
	var ahead error
	if o.head.Clock > minute+clockSlack {
		ahead = fmt.Errorf("a host with a wrong clock has set its time to %s, so its totals are too low until then. "+
			"Set that host's clock right and upgrade Freshet there", time.Unix(60*o.head.Clock, 0).UTC().Format(time.RFC3339))
	}
	o.warn("time", ahead)
	if minute <= max(o.head.Clock, o.ticked) {
		return nil
	}
	tick := catalog.Change{Kind: catalog.Tick, At: minute}
	err = o.Log.Produce(ctx, tick.RecordFor(o.Log, int(o.catalog.Number)))
	if err == nil {
		o.ticked = minute
	}
	return err
}

// minute returns the present minute, or an error if this host's clock is wrong.
func (o *owner) minute(ctx context.Context) (int64, error) {
	now, err := o.Log.ReadClock(ctx, o.Now)
	return window.Minute(now.UnixMilli()), err
}

// progress keeps the shard from being reported as stalled during work that reads no new record,
// such as saving a snapshot or replaying records that Redis has lost.
func (o *owner) progress() { o.slots.progress(o.claim.Report) }

// warn sets the shard's warning on a subject, or clears it if err is nil.
func (o *owner) warn(subject string, err error) { o.warnings.set(subject, o.deltas.Number, err) }
