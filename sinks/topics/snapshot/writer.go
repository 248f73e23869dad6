package snapshot

import (
	"context"
	"crypto/rand"
	"encoding/json"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/wire"
	"freshet/sinks/shard"
)

// MaxPieceBytes ends a piece, so that any broker accepts it even with the largest row added.
const MaxPieceBytes = 256 << 10

// Save writes a snapshot of the values that scan yields, and returns its manifest. It deletes nothing.
func (t Topic) Save(ctx context.Context, head shard.Head, ids shard.SequenceIDs,
	scan func(context.Context, shard.Part, func(id, value string) error) error,
) (*Manifest, error) {
	w := t.NewWriter(head, ids, MaxPieceBytes)
	for _, part := range []shard.Part{shard.RowsPart, shard.StatsPart} {
		if err := scan(ctx, part, func(id, value string) error { return w.Add(ctx, part, id, value) }); err != nil {
			return nil, err
		}
	}
	return w.Finish(ctx)
}

// Writer writes one snapshot. Readers ignore its pieces until Finish has succeeded.
type Writer struct {
	topic      Topic
	manifest   *Manifest
	pieceBytes int
	// piece is the one being filled, if any, and part is what it holds.
	piece []byte
	part  shard.Part
}

// NewWriter starts a snapshot whose pieces end at the given size.
func (t Topic) NewWriter(head shard.Head, ids shard.SequenceIDs, pieceBytes int) *Writer {
	return &Writer{topic: t, manifest: &Manifest{Head: head, SequenceIDs: ids, id: rand.Text()}, pieceBytes: min(pieceBytes, MaxPieceBytes)}
}

// Add adds one encoded row or one value of the statistics. Each change of part starts a new piece.
func (w *Writer) Add(ctx context.Context, part shard.Part, id, value string) error {
	if part != w.part || len(w.piece) >= w.pieceBytes {
		if err := w.flush(ctx); err != nil {
			return err
		}
	}
	if w.piece == nil {
		w.piece, w.part = w.begin(part), part
	}
	w.piece = wire.AppendBytes(wire.AppendBytes(w.piece, id), value)
	return nil
}

// Finish writes the manifest, and returns it.
func (w *Writer) Finish(ctx context.Context) (*Manifest, error) {
	if err := w.flush(ctx); err != nil {
		return nil, err
	}
	manifest, err := json.Marshal(w.manifest)
	if err != nil {
		return nil, err
	}
	return w.manifest, w.send(ctx, wire.AppendBytes(w.begin(manifestKind), manifest))
}

// begin returns the start of the next record.
func (w *Writer) begin(kind shard.Part) []byte {
	version := byte(format)
	if w.manifest.Head.Features.Used {
		version = featuresFormat
	}
	return wire.AppendUint(append(wire.AppendHeader(nil, version), byte(kind)), w.manifest.Pieces)
}

func (w *Writer) flush(ctx context.Context) error {
	piece := w.piece
	if piece == nil {
		return nil
	}
	w.manifest.Pieces, w.manifest.Bytes, w.piece = w.manifest.Pieces+1, w.manifest.Bytes+int64(len(piece)), nil
	return w.send(ctx, piece)
}

func (w *Writer) send(ctx context.Context, value []byte) error {
	t, m := w.topic, w.manifest
	record := &kgo.Record{Topic: t.Partition.Topic, Partition: t.Partition.Number, Key: []byte(m.id), Value: value}
	if err := t.log.Produce(ctx, record); err != nil {
		return err
	}
	if m.End == 0 {
		m.Start = record.Offset
	}
	m.End = record.Offset + 1
	t.Progress()
	return nil
}
