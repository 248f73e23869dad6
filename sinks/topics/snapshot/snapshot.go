// Package snapshot is the format of the snapshots topic: each shard's state, in pieces, for
// rebuilding Redis without replaying the whole log.
//
// A snapshot is a run of pieces and then a manifest, all keyed by one random id. Once it is
// complete, its writer deletes all that precedes it in the partition. Compaction is not used: it would
// delete only eventually, and a paused former owner of the shard could overwrite pieces of a newer snapshot.
package snapshot

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/wire"
	"freshet/sinks/shard"
)

const (
	// Format 2 is for a shard that has had any feature, which Freshet's first release would drop.
	format, featuresFormat = 1, 2
	// manifestKind marks a manifest. A piece has its shard.Part in the same position.
	manifestKind = 0
)

// Manifest is the part of a shard's state that is not its videos.
type Manifest struct {
	Head        shard.Head        `json:"head"`
	SequenceIDs shard.SequenceIDs `json:"labels"`
	Pieces      int64             `json:"pieces"`
	Bytes       int64             `json:"bytes"`

	// Start is the offset of the snapshot's first record, and End the one after its manifest.
	Start int64 `json:"-"`
	End   int64 `json:"-"`

	id string
}

// Topic holds the snapshots of one shard.
type Topic struct {
	log       *kafka.Log
	Partition kafka.Partition
	// Progress is called for each piece that is read or written.
	Progress func()
}

// Of returns a shard's snapshots.
func Of(log *kafka.Log, shard int) Topic {
	return Topic{log, kafka.Partition{Topic: log.Topics.Snapshots, Number: int32(shard)}, func() {}}
}

// Latest returns the manifest of the complete snapshot of the given log that has the highest offsets, or nil.
func (t Topic) Latest(ctx context.Context, logID string) (*Manifest, error) {
	type run struct{ start, pieces int64 }
	runs := map[string]run{}
	var latest *Manifest
	err := t.log.Scan(ctx, t.Partition, func(record *kgo.Record) error {
		t.Progress()
		id := string(record.Key)
		r := wire.Open("a snapshot", record.Value, featuresFormat)
		kind, number := r.Uint(), r.Uint()
		seen, ok := runs[id]
		if !ok {
			seen.start = record.Offset
		}
		if kind != manifestKind {
			if number == seen.pieces {
				runs[id] = run{seen.start, number + 1}
			}
			return nil
		}
		text := r.Bytes()
		if err := r.Close(); err != nil && !errors.Is(err, wire.ErrMalformed) {
			return err
		}
		m := &Manifest{id: id, Start: seen.start, End: record.Offset + 1}
		if json.Unmarshal(text, m) == nil && m.Pieces == seen.pieces && m.Head.LogID == logID &&
			(latest == nil || m.Head.Offsets.Sum() >= latest.Head.Offsets.Sum()) {
			latest = m
		}
		return nil
	})
	return latest, err
}

// Value is one encoded row or one value among the statistics.
type Value struct {
	ID   string
	Data []byte
}

// Load calls visit with each piece of a snapshot. The values are valid during the call.
func (t Topic) Load(ctx context.Context, m *Manifest, visit func(shard.Part, []Value) error) error {
	return t.log.ScanRange(ctx, t.Partition, m.Start, m.End, func(record *kgo.Record) error {
		t.Progress()
		if string(record.Key) != m.id {
			return nil
		}
		r := wire.Open("a snapshot", record.Value, featuresFormat)
		part, _ := shard.Part(r.Uint()), r.Uint() // the second number is the piece's, which Latest has checked
		if part == manifestKind {
			return nil
		}
		var values []Value
		for r.More() {
			values = append(values, Value{r.Text(), r.Bytes()})
		}
		if err := r.Close(); err != nil {
			return fmt.Errorf("%s at offset %d: %w", t.Partition, record.Offset, err)
		}
		return visit(part, values)
	})
}
