// Package history is the worker that stores the playback positions, clicks and finishes of the behaviour topics as watch history.
package history

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/health"
	"freshet/internal/history"
	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/sinks/topics/deadletter"
	"freshet/sources/events"
	"freshet/sources/registry"
)

// Name is the worker's name, and the last part of its consumer group's name.
const Name = "history"

const (
	// drainFor is how long the worker may go on writing its micro-batch after it has lost the partition.
	drainFor = 5 * time.Second
	// writeAtOnce is the most history entries that the worker writes between two reports of progress.
	writeAtOnce = 5000
)

// Settings say which events the worker stores, and when it closes a micro-batch and writes it.
type Settings struct {
	// FlushEvery is the longest that the worker holds a playback position back, in case a later one replaces it.
	FlushEvery time.Duration `koanf:"flush_every"`
	// Batch bounds the entries that the worker holds in memory, over all its partitions.
	Batch int `koanf:"batch"`
	// An event of one of SeenTypes keeps its video out of the user's feed even without a position. One of FinishedTypes says that they finished it.
	SeenTypes     []string `koanf:"seen_types"`
	FinishedTypes []string `koanf:"finished_types"`
}

// Defaults returns the settings that hold unless the user says otherwise.
func Defaults() Settings {
	return Settings{FlushEvery: time.Second, Batch: 50_000, SeenTypes: []string{"click", "play"}}
}

// TypesWithoutPosition returns the types of event that enter a user's history even if they have no position.
func (s Settings) TypesWithoutPosition() []string {
	return slices.Concat(s.SeenTypes, s.FinishedTypes)
}

// Worker stores the playback positions in the partitions that its group gives it, each on a goroutine of its own.
// Writing a position twice changes nothing, so the worker simply commits its offset after it has written.
type Worker struct {
	Settings Settings
	Service  *history.Service
	Log      *kafka.Log
	// Topics are the behaviour topics, each with the mapping to read it by.
	Topics   map[string]events.Mapping
	Registry *registry.Client // may be nil
	Counters video.Counters
	// AcceptGaps lets the worker go on past records that were deleted before it read them.
	AcceptGaps bool
	Report     health.Reporter
	Now        func() time.Time
}

// Run works until ctx ends, or until it finds that unread records were deleted and AcceptGaps is not set.
func (w *Worker) Run(ctx context.Context) error {
	topics := append(slices.Sorted(maps.Keys(w.Topics)), w.Log.Topics.Stale)
	return w.Log.ConsumeGroup(ctx, Name, topics, w.Report, func(ctx context.Context, claim *kafka.Claim) error {
		return (&partition{Worker: w, claim: claim}).run(ctx)
	})
}

// Goal returns a goal that the worker reaches once it has stored all that the behaviour topics hold now.
func Goal(log *kafka.Log, topics ...string) *kafka.Goal {
	return log.Goal(Name, kafka.DecodePlain, append(slices.Clip(topics), log.Topics.Stale)...)
}

// partition is the worker's state for one partition that it owns.
type partition struct {
	*Worker
	claim  *kafka.Claim
	reader *kafka.Reader
}

func (p *partition) run(ctx context.Context) error {
	drain, cancel := health.Grace(ctx, drainFor)
	defer cancel()
	at, err := p.claim.ResumePlain(drain, p.onGap)
	if err != nil {
		return err
	}
	isStale, flushEvery := p.claim.Partition.Topic == p.Log.Topics.Stale, p.Settings.FlushEvery
	if isStale {
		flushEvery = 0
	}
	p.reader = p.claim.Stream(at.Offset(), flushEvery)
	defer p.reader.Close()
	// If records are waiting, the last attempt may have failed on them, so its error stays reported until the next commit.
	if at.Offset() == at.End {
		p.claim.Report.Report(nil)
	}
	if isStale {
		return p.followNotes(ctx, drain)
	}
	g, err := p.newGatherer()
	if err != nil {
		return err
	}
	for ctx.Err() == nil {
		b, end, err := g.gather(ctx)
		if err != nil {
			return err
		}
		for part := range b.parts(writeAtOnce) {
			if err := p.Service.Merge(drain, part); err != nil {
				return err
			}
			p.claim.Report.Progress()
		}
		if err := p.commit(drain, end); err != nil {
			return err
		}
	}
	return nil
}

// onGap stops the worker when unread events were deleted, unless the operator has accepted the loss.
func (p *partition) onGap(at kafka.Resumption) error {
	// The stale topic names users to remove from Redis. It keeps a record for longer than Redis keeps a user, so nothing is lost.
	if p.claim.Partition.Topic == p.Log.Topics.Stale {
		return nil
	}
	gap := fmt.Sprintf("gap in %s: records between offsets %d and %d were deleted before their positions were stored", p.claim.Partition, at.Saved, at.Start)
	if !p.AcceptGaps {
		return health.Stop("%s. To go on without them, start once with `freshet run --accept-gaps`", gap)
	}
	p.claim.Report.Log().Warn(gap)
	return nil
}

// commit saves the offset before which everything is written, and clears any error that an earlier attempt reported.
func (p *partition) commit(ctx context.Context, offset int64) error {
	err := p.claim.CommitOffset(ctx, offset)
	if err == nil {
		p.claim.Report.Report(nil)
	}
	return err
}

// followNotes is the worker's loop on the stale topic. Each record there, called a note,
// names users whose history in Redis missed a write that the archive has.
func (p *partition) followNotes(ctx, drain context.Context) error {
	deadLetter := func(note *kgo.Record, why error) error {
		if health.IsPermanent(why) { // a later release wrote the note, so it must not be skipped
			return why
		}
		return p.Log.Produce(ctx, deadletter.Of(Name, note, p.claim.TopicID.String(), why).Record(p.Log.Topics.DeadLetters))
	}
	for {
		notes, err := p.reader.Next(ctx, time.Minute)
		if err != nil {
			return err
		}
		if len(notes) == 0 {
			continue
		}
		if err := p.Service.UnloadNoted(ctx, notes, deadLetter); err != nil {
			return err
		}
		if err := p.commit(drain, notes[len(notes)-1].Offset+1); err != nil {
			return err
		}
	}
}
