package aggregate

// With repeats.rekey, a topic's events that have ids are not counted where they are read. The batch forwards them to
// Freshet's own topic, where all copies of an event meet in one partition. This file is the receiving side.

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/health"
	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/sinks/topics/checkpoints"
	"freshet/sinks/topics/rekeyed"
	"freshet/sources/events"
)

// ownPartitions returns how many partitions Freshet's own topic has. A change of that number ends every claim.
func (p *partition) ownPartitions(ctx context.Context) (int, error) {
	own := p.Log.Topics.Events
	topics, err := p.Log.Describe(ctx, own)
	if err == nil && topics[own].Partitions == 0 {
		err = fmt.Errorf("events cannot be re-keyed, since the topic %s does not exist: create it, or restart Freshet", own)
	}
	return topics[own].Partitions, err
}

func (p *partition) isRekeyed(record *kgo.Record) bool {
	return rekeyed.Is(record) && record.Topic == p.Log.Topics.Events
}

// receive counts a record of forwarded events, unless it is a copy that a repeated batch sent.
// It reports false if the batch must close first.
func (b *batcher) receive(ctx context.Context, record *kgo.Record) (bool, error) {
	forwarded, err := rekeyed.Decode(record.Value)
	if errors.Is(err, wire.ErrMalformed) {
		b.deadLetter(record, events.Place{}, err, true)
		b.tally.Read++
		return true, nil
	} else if err != nil {
		return false, err
	}
	unknown := slices.DeleteFunc(slices.Clone(forwarded.Counters), func(name string) bool { return slices.Contains(b.rules.Counters, name) })
	if len(unknown) > 0 || b.lookBack == nil {
		return false, b.widen(ctx, unknown)
	}
	isNew := b.received.Take(forwarded.Source, forwarded.SequenceID)
	b.lookBack.next(record, len(forwarded.Events))
	bare := rekeyed.IsBare(record.Value)
	if bare { // the process that forwarded them had no use for their attrs, so they must not count as "other"
		defer func(s *video.Splitter) { b.splitter = s }(b.splitter)
		b.splitter = video.NewSplitter(video.Features{})
	}
	counts := make([]int64, len(b.rules.Counters))
	for _, e := range forwarded.Events {
		// A copy's keys are remembered too, so that the look-back can be read again without the sequence ids.
		repeat := b.lookBack.Repeat(e.Key)
		if !isNew || len(e.VideoID) == 0 {
			continue
		}
		b.tally.Read++
		if repeat {
			b.tally.Repeats++
			continue
		}
		clear(counts)
		video.AddNamed(counts, b.rules.Counters, e.Counts, forwarded.Counters)
		e.Counts, b.bare = counts, b.bare || bare
		b.add(&e.Event)
	}
	return true, nil
}

// widen switches to rules that can count a forwarded record: the latest version, plus the given event types. During a rolling
// restart, the process that forwarded it may have types that this one lacks. A batch has one set of rules, so
// widen does nothing unless the batch is empty. The record then starts the next batch, and widen is called again.
func (b *batcher) widen(ctx context.Context, types []string) error {
	if b.batch.Records > 0 {
		return nil
	}
	r := b.rulesFor(b.claim.Partition.Topic, rulesFormat)
	r.Counters, r.Mapping.Canonical = slices.Concat(b.rules.Counters, types), true
	if len(r.Counters) > video.MaxCounters {
		return health.Stop("re-keyed events have the types %v, which events.types lacks and has no room for: run aggregate once with them", types)
	}
	if err := b.store.SaveRules(ctx, r.key(), r.encode()); err != nil {
		return err
	}
	wider, err := b.newBatcher(r)
	if err != nil {
		return err
	}
	b.endTurn()
	*b = *wider
	return b.prepare(ctx)
}

// saveReceived stores the sequence ids as they were before a batch that is about to be committed.
// The next owner then reads at most that one batch to bring them up to date.
func (b *batcher) saveReceived(ctx context.Context) error {
	if len(b.received.Last) == 0 {
		return nil
	}
	b.receivedBefore.Offset, b.checkpoint.Receives = b.checkpoint.Offset, true
	return b.store.SaveReceived(ctx, b.claim, b.receivedBefore)
}

// loadReceived finds the last record that the partition took from each source before its checkpoint.
func (p *partition) loadReceived(ctx context.Context) (err error) {
	p.received.TopicID = p.checkpoint.TopicID
	if !p.checkpoint.Receives {
		return nil
	}
	defer p.awaitEarlierRecords()()
	if p.received, err = p.store.Received(ctx, p.claim); err != nil {
		return err
	}
	if p.received.Offset > p.checkpoint.Offset { // the group's commit was lost, and the checkpoint is an earlier one
		p.received = checkpoints.Received{TopicID: p.checkpoint.TopicID}
	}
	return p.readBack(ctx, p.received.Offset, func(record *kgo.Record) error {
		if !p.isRekeyed(record) {
			return nil
		}
		if forwarded, err := rekeyed.Decode(record.Value); err == nil {
			p.received.Take(forwarded.Source, forwarded.SequenceID)
		}
		return nil
	})
}
