package backup

// A new deployment has a behaviour topic of its own, so no position in the old one is of use to it.
// This file saves and restores that topic's latest records instead.

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	historyworker "freshet/pipelines/history"
	"freshet/pipelines/jobs/importer"
	"freshet/sinks/backupdir"
	"freshet/sinks/topics/checkpoints"
	"freshet/sinks/topics/rekeyed"
)

// eventsBatchBytes is how many bytes of events a restore writes at a time.
const eventsBatchBytes = 1 << 20

func (s *saving) saveOwnEvents(ctx context.Context) error {
	ends, err := s.endsWithReceipts(ctx)
	if err != nil {
		return err
	}
	for n := range len(ends) {
		s.Progress("saving the latest posted events", int64(n), int64(len(ends)))
		p := kafka.Partition{Topic: s.Log.Topics.Events, Number: int32(n)}
		if err := s.savePartition(ctx, p, ends[p]); err != nil {
			return fmt.Errorf("save the latest records of %s: %w", p, err)
		}
	}
	return nil
}

// endsWithReceipts returns where the topic ends, and notes the receipts of imports as they were at that moment.
// So a file is known as imported just if its events are in the backup.
func (s *saving) endsWithReceipts(ctx context.Context) (ends kafka.Positions, _ error) {
	var before map[string][]byte
	for {
		receipts, err := s.Log.Table(s.Log.Topics.Meta).List(ctx, importer.ReceiptPrefix)
		if err != nil {
			return nil, err
		}
		if ends != nil && maps.EqualFunc(before, receipts, bytes.Equal) {
			break
		}
		before = receipts
		if ends, err = s.Log.Ends(ctx, s.Log.Topics.Events); err != nil {
			return nil, err
		}
	}
	s.manifest.Receipts = map[string]json.RawMessage{}
	for key, receipt := range before {
		s.manifest.Receipts[key] = receipt
	}
	return ends, nil
}

func (s *saving) savePartition(ctx context.Context, p kafka.Partition, end int64) error {
	start, _, err := s.Log.Bounds(ctx, p)
	if err != nil {
		return err
	}
	at := settled(s.cut.Checkpoints[p]) // it is zero if the partition was added after the cut
	if at.Offset < start {
		return fmt.Errorf("those before offset %d were deleted before they were counted", start)
	}
	stored := max(start, min(s.history[p].Offset, at.Offset))
	from := max(start, min(stored, at.Offset-at.LookBack.Offsets))
	if from > 0 {
		at.Restored = s.cut.taken.UnixMilli()
	}
	at.Offset -= from
	at.LookBack.Offsets = min(at.LookBack.Offsets, at.Offset)
	s.manifest.Events = append(s.manifest.Events, backupdir.EventsPartition{Checkpoint: at.Commit().Metadata, History: stored - from})
	return s.Log.ScanRange(ctx, p, from, end, func(record *kgo.Record) error {
		// The restored deployment forwards the events from beyond their source's cut again. None is before this topic's cut.
		if rekeyed.Is(record) {
			if forwarded, err := rekeyed.Decode(record.Value); err == nil && s.cut.Excludes(forwarded.Source, forwarded.SequenceID) {
				return nil
			}
		}
		return s.out.AddEvent(record)
	})
}

// restoreOwnEvents writes the records at the offsets that the manifest expects, passing over those that a killed run has written.
// Their timestamps move on by the backup's age. Then Kafka does not delete them as old, and an event that is sent again is still a repeat.
func (r *restoring) restoreOwnEvents(ctx context.Context) error {
	topic, age := r.Log.Topics.Events, max(0, r.Now().Sub(r.manifest.Began))
	written, err := r.Log.Ends(ctx, topic)
	if err != nil {
		return err
	}
	var batch []*kgo.Record
	var size int
	err = r.From.Events(func(record *kgo.Record) error {
		r.advance()
		if p := (kafka.Partition{Topic: topic, Number: record.Partition}); written[p] > 0 {
			written[p]--
			return nil
		}
		record.Topic = topic
		record.Timestamp = time.UnixMilli(min(record.Timestamp.Add(age).UnixMilli(), r.Now().UnixMilli()))
		if len(record.Headers) == 0 { // a header keeps a record in the partition that it names
			record.Headers = []kgo.RecordHeader{{Key: "restored"}}
		}
		batch, size = append(batch, record), size+len(record.Value)
		if size < eventsBatchBytes {
			return nil
		}
		full := batch
		batch, size = nil, 0
		return r.Log.Produce(ctx, full...)
	})
	if err != nil {
		return err
	}
	return r.Log.Produce(ctx, batch...)
}

// restoreOwnPositions gives the workers their commits in Freshet's own topic, and the importer its receipts.
func (r *restoring) restoreOwnPositions(ctx context.Context) error {
	topic := r.Log.Topics.Events
	topics, err := r.Log.Describe(ctx, topic)
	if err != nil {
		return err
	}
	counted, stored := map[kafka.Partition]kafka.Commit{}, map[kafka.Partition]kafka.Commit{}
	for n, saved := range r.manifest.Events {
		p := kafka.Partition{Topic: topic, Number: int32(n)}
		at, _, _ := checkpoints.Parse(saved.Checkpoint) // Open has parsed it
		at.TopicID = topics[topic].ID.String()
		if err := checkpoints.NewStore(r.Log).Restore(ctx, p, at); err != nil {
			return err
		}
		counted[p], stored[p] = at.Commit(), kafka.PlainCommit(topics[topic].ID, saved.History)
	}
	if err := r.Log.SetCommitted(ctx, checkpoints.Worker, counted); err != nil {
		return err
	}
	if err := r.Log.SetCommitted(ctx, historyworker.Name, stored); err != nil {
		return err
	}
	var receipts []*kgo.Record
	for key, receipt := range r.manifest.Receipts {
		receipts = append(receipts, &kgo.Record{Topic: r.Log.Topics.Meta, Key: []byte(key), Value: receipt})
	}
	return r.Log.Produce(ctx, receipts...)
}
