package deadletters

import (
	"bytes"
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/ops/delivery"
	"freshet/internal/video"
	"freshet/sinks/topics/deltas"
	"freshet/sinks/topics/replays"
	"freshet/sources/events"
	"freshet/window"
)

// write appends a batch to the replays topic, sends it and marks it as done. Given nil, it does the last two for the open batch.
func (r *Lease) write(ctx context.Context, batch *replays.Batch) error {
	if r.DryRun {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeFor)
	defer cancel()
	if batch != nil {
		if err := r.replayed.Begin(ctx, batch); err != nil {
			return err
		}
	}
	records, sent := deltasOf(r.Log, r.replayed.Source, r.replayed.Open, r.sent)
	if err := r.Log.Produce(ctx, append(heartbeats(r.Log, r.replayed.Open), records...)...); err != nil {
		return err
	}
	r.sent = sent
	return r.replayed.Finish(ctx)
}

// heartbeats returns a progress event for each playback position in a batch, for the history worker to store.
// They are safe to send twice: a progress event adds to no counter, and storing a position again changes nothing.
func heartbeats(log *kafka.Log, b *replays.Batch) (records []*kgo.Record) {
	for _, entry := range b.Entries {
		if e := entry.Event; e.HasPosition && len(e.UserID) > 0 {
			e.Counts, e.Attrs = nil, nil
			line := bytes.TrimSpace(events.AppendCanonical(nil, &e, b.Counters))
			records = append(records, &kgo.Record{Topic: log.Topics.Events, Value: line})
		}
	}
	return records
}

// deltasOf returns a batch's deltas, whose values are a pure function of it, and the running totals after them.
func deltasOf(log *kafka.Log, source string, b *replays.Batch, sent deltas.Sent) ([]*kgo.Record, deltas.Sent) {
	panes, splitter := window.New(len(b.Counters)), video.NewSplitter(b.Features)
	for _, entry := range b.Entries {
		if e := &entry.Event; e.Counted() && !b.Features.Reach().Expired(window.Minute(e.TS), b.Clock) {
			splitter.Add(panes, e)
		}
	}
	if !sent.Kept() {
		sent = deltas.Sent{From: b.Offset, Totals: make(deltas.Totals, log.Shards())}
	}
	return sent.Encode(log.Topics.Deltas, log.Shards(), deltas.Header{
		Source: source, SequenceID: video.SequenceID{Start: b.Offset, End: b.Offset + 1}, Clock: b.Clock, Counters: b.Counters,
		Options: b.Features.Options(),
	}, panes)
}

// readTotals is readReplays that also adds up the counts that the finished batches have sent. The batches
// hold all that this depends on, so the totals are not stored, and begin at the topic's first batch.
func readTotals(ctx context.Context, log *kafka.Log) (*replays.Replays, origins, deltas.Sent, error) {
	var before, after deltas.Sent
	replayed, taken, err := readReplays(ctx, log, func(b *replays.Batch) {
		before = after
		_, after = deltasOf(log, "", b, before)
	})
	if err == nil && replayed.Open != nil {
		return replayed, taken, before, nil
	}
	return replayed, taken, after, err
}

// Sent returns what replays have sent to the shards, if anything, for checking that it arrived.
func Sent(ctx context.Context, log *kafka.Log) ([]delivery.Source, error) {
	replayed, _, sent, err := readTotals(ctx, log)
	if err != nil || !sent.Kept() {
		return nil, err
	}
	return []delivery.Source{{Name: replayed.Source, Offset: replayed.Finished(), Sent: sent}}, nil
}
