// Package snapshot is the format of the snapshots topic: each shard's state, in pieces, for
// rebuilding Redis without replaying the whole log.
//
// A snapshot is a run of pieces and then a manifest, all keyed by one random id. Once it is
// whole, all that precedes it in the partition is deleted. Compaction would do that only
// eventually, and would let an old owner that wakes replace pieces of its successor's snapshot.
package snapshot

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/wire"
	"freshet/sinks/shard"
	"freshet/sources/kafka"
)

const (
	format = 1
	// pieceBytes, plus the largest row, stays within what any broker accepts.
	pieceBytes = 256 << 10
	// manifestKind stands where a piece has its shard.Part.
	manifestKind = 0
)

// Manifest is the part of a shard's state that is not its videos.
type Manifest struct {
	Head   shard.Head   `json:"head"`
	Labels shard.Labels `json:"labels"`
	Pieces int64        `json:"pieces"`
	Bytes  int64        `json:"bytes"`

	id         string
	start, end int64
}

// Topic holds the snapshots of one shard.
type Topic struct {
	log       *kafka.Log
	partition kafka.Partition
	// Progress is called for each piece that is read or written.
	Progress func()
}

// Of returns a shard's snapshots.
func Of(log *kafka.Log, shard int) Topic {
	return Topic{log, kafka.Partition{Topic: log.Topics.Snapshots, Number: int32(shard)}, func() {}}
}

// Save writes a snapshot of the values that scan yields, and returns its size.
func (t Topic) Save(ctx context.Context, head shard.Head, labels shard.Labels,
	scan func(context.Context, shard.Part, func(id, value string) error) error,
) (size int64, err error) {
	id, start, pieces := []byte(rand.Text()), int64(-1), int64(0)
	begin := func(kind shard.Part) []byte {
		return wire.AppendUint(append(wire.AppendHeader(nil, format), byte(kind)), pieces)
	}
	send := func(value []byte) error {
		record := &kgo.Record{Topic: t.partition.Topic, Partition: t.partition.Number, Key: id, Value: value}
		if err := t.log.Produce(ctx, record); err != nil {
			return err
		}
		if start < 0 {
			start = record.Offset
		}
		t.Progress()
		pieces++
		size += int64(len(value))
		return nil
	}
	for _, part := range []shard.Part{shard.RowsPart, shard.StatsPart} {
		var piece []byte
		err := scan(ctx, part, func(id, value string) error {
			if piece == nil {
				piece = begin(part)
			}
			if piece = wire.AppendBytes(wire.AppendBytes(piece, id), value); len(piece) < pieceBytes {
				return nil
			}
			full := piece
			piece = nil
			return send(full)
		})
		if err == nil && piece != nil {
			err = send(piece)
		}
		if err != nil {
			return 0, err
		}
	}
	manifest, err := json.Marshal(Manifest{Head: head, Labels: labels, Pieces: pieces, Bytes: size})
	if err != nil {
		return 0, err
	}
	if err := send(wire.AppendBytes(begin(manifestKind), manifest)); err != nil {
		return 0, err
	}
	return size, t.log.Drop(ctx, t.partition, start)
}

// Latest returns the manifest of the furthest whole snapshot of a lineage, or nil.
func (t Topic) Latest(ctx context.Context, lineage string) (*Manifest, error) {
	type run struct{ start, pieces int64 }
	runs := map[string]run{}
	var latest *Manifest
	err := t.log.Scan(ctx, t.partition, func(record *kgo.Record) error {
		t.Progress()
		id := string(record.Key)
		r := wire.Open("a snapshot", record.Value, format)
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
		m := &Manifest{id: id, start: seen.start, end: record.Offset}
		if json.Unmarshal(text, m) == nil && m.Pieces == seen.pieces && m.Head.Lineage == lineage &&
			(latest == nil || m.Head.Offsets.Sum() >= latest.Head.Offsets.Sum()) {
			latest = m
		}
		return nil
	})
	return latest, err
}

// Value is one encoded row or one video's statistics.
type Value struct {
	ID   string
	Data []byte
}

// Load calls visit with each piece of a snapshot. The values are valid during the call.
func (t Topic) Load(ctx context.Context, m *Manifest, visit func(shard.Part, []Value) error) error {
	return t.log.ScanRange(ctx, t.partition, m.start, m.end, func(record *kgo.Record) error {
		t.Progress()
		if string(record.Key) != m.id {
			return nil
		}
		r := wire.Open("a snapshot", record.Value, format)
		part, _ := shard.Part(r.Uint()), r.Uint()
		if part == manifestKind {
			return nil
		}
		var values []Value
		for r.More() {
			values = append(values, Value{r.Text(), r.Bytes()})
		}
		if err := r.Close(); err != nil {
			return fmt.Errorf("%s at offset %d: %w", t.partition, record.Offset, err)
		}
		return visit(part, values)
	})
}
