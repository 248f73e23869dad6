// Package replays is the format of the replays topic: the record of which dead letters have been
// read again and counted. It has one partition, so all who read it agree on its order.
//
// That order is also the lease that replays and recounts share. A batch takes effect only if its writer
// had read all that came before it, and its offset is the fencing token of what that writer then sends.
package replays

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/sinks/topics/deltas"
)

// Format 2 is for a batch that was counted with features. It has those, and the attrs that they need of each event.
const format, featuresFormat = 1, 2

const (
	kindBatch = iota + 1
	kindDone
)

// keysHeader is the Kafka header that holds the Key of each of a batch's entries. Freshet's first release ignores it.
const keysHeader = "keys"

// Entry is the origin of a dead letter or of one of its events, and the event that is now decoded there.
// The event has no video if there is nothing to count, so that the entry only marks the origin as replayed.
type Entry struct {
	Origin string
	Event  video.Event
	// Key identifies the event among its repeats, or is 0 if it has no id.
	Key uint64
}

// Batch is some letters with all that their deltas depend on, so that a later replay can send the same deltas again.
type Batch struct {
	// Offset is where the writer expected the batch to land in the topic. A batch that lands elsewhere is ignored:
	// its writer had not read all the batches before it, and may have taken a letter that one of them has.
	Offset int64
	// Clock is the minute by which an event is too old to count.
	Clock    int64
	Counters video.Counters
	Features video.Features
	Entries  []Entry
}

// ErrOvertaken means that something else was appended since the topic was read.
var ErrOvertaken = errors.New("another replay or recount is running; nothing was counted twice, and this one can be run again afterwards")

// Replays is the topic as one reader knows it.
type Replays struct {
	log *kafka.Log
	end int64
	// Source is the name under which the shards know the replays as a source of deltas.
	Source string
	// Open is the last batch, unless it is known to have been sent. Only the last can be unsent.
	Open *Batch
}

// Read calls visit with each batch, in order, and returns the topic's state after the last.
func Read(ctx context.Context, log *kafka.Log, visit func(*Batch)) (*Replays, error) {
	p := kafka.Partition{Topic: log.Topics.Replays}
	topics, err := log.Describe(ctx, p.Topic)
	if err != nil {
		return nil, err
	}
	t := &Replays{log: log, Source: p.String() + "@" + topics[p.Topic].ID.String()}
	t.end, err = log.ScanFrom(ctx, p, 0, func(record *kgo.Record) error {
		switch batch, done, err := Decode(record.Value); {
		case err != nil:
			return fmt.Errorf("read %s at offset %d: %w", p, record.Offset, err)
		case done && t.Open != nil && t.Open.Offset == batch.Offset:
			t.Open = nil
		case !done && batch.Offset == record.Offset:
			batch.readKeys(record.Headers)
			t.Open = batch
			visit(batch)
		}
		return nil
	})
	return t, err
}

// Finished returns the offset before which every batch has been sent.
func (t *Replays) Finished() int64 {
	if t.Open != nil {
		return t.Open.Offset
	}
	return t.end
}

// Decode reads a record's value: a batch or, if done is set, the note that the one at its Offset was sent.
func Decode(value []byte) (batch *Batch, done bool, err error) {
	r := wire.Open("a replay of dead letters", value, featuresFormat)
	kind, batch := r.Uint(), &Batch{Offset: r.Uint()}
	if kind == kindBatch {
		batch.read(&r, value[1])
	} else if kind != kindDone {
		r.Fail()
	}
	return batch, kind == kindDone, r.Close()
}

// Begin appends a batch, which becomes the open one, or returns ErrOvertaken. None may be open before.
func (t *Replays) Begin(ctx context.Context, b *Batch) error {
	b.Offset = t.end
	landed, err := t.append(ctx, b.encode(), b.keys()...)
	if err != nil {
		return err
	}
	if landed != b.Offset {
		return ErrOvertaken
	}
	t.Open = b
	return nil
}

// Finish notes that all of the open batch has been sent.
func (t *Replays) Finish(ctx context.Context) error {
	_, err := t.append(ctx, header(format, kindDone, t.Open.Offset))
	t.Open = nil
	return err
}

// append advances end only if the record lands there. So once another writer has appended, every Begin fails.
func (t *Replays) append(ctx context.Context, value []byte, headers ...kgo.RecordHeader) (offset int64, err error) {
	record := &kgo.Record{Topic: t.log.Topics.Replays, Value: value, Headers: headers}
	if err := t.log.Produce(ctx, record); err != nil {
		return 0, err
	}
	if record.Offset == t.end {
		t.end++
	}
	return record.Offset, nil
}

func header(version byte, kind int, offset int64) []byte {
	return wire.AppendUint(wire.AppendUint(wire.AppendHeader(nil, version), kind), offset)
}

func (b *Batch) encode() []byte {
	version := byte(format)
	if !b.Features.IsZero() {
		version = featuresFormat
	}
	out := deltas.AppendCounters(wire.AppendUint(header(version, kindBatch, b.Offset), b.Clock), b.Counters)
	if version == featuresFormat {
		features, _ := json.Marshal(b.Features) // strings and booleans always marshal
		out = wire.AppendBytes(out, features)
	}
	for _, entry := range b.Entries {
		e := &entry.Event
		out = wire.AppendBytes(wire.AppendBytes(wire.AppendBytes(out, entry.Origin), e.VideoID), e.UserID)
		var position int64 // 0 is none
		if e.HasPosition {
			position = e.PositionMS + 1
		}
		out = wire.AppendCounts(wire.AppendUint(wire.AppendUint(out, e.TS), position), e.Counts)
		if version == featuresFormat {
			out = wire.AppendBytes(out, e.Attrs)
		}
	}
	return out
}

func (b *Batch) read(r *wire.Reader, version byte) {
	b.Clock, b.Counters = r.Uint(), deltas.ReadCounters(r)
	hasEmptyValue := func(d video.Dimension) bool { return slices.Contains(d.Values, "") }
	if version == featuresFormat && (json.Unmarshal(r.Bytes(), &b.Features) != nil || slices.ContainsFunc(b.Features.Dimensions, hasEmptyValue)) {
		r.Fail()
	}
	for r.More() {
		origin := r.Text()
		e := video.Event{VideoID: []byte(r.Text()), UserID: []byte(r.Text()), TS: r.Uint(), Counts: make([]int64, len(b.Counters))}
		if position := r.Uint(); position > 0 {
			e.PositionMS, e.HasPosition = position-1, true
		}
		r.Counts(e.Counts)
		if version == featuresFormat {
			e.Attrs = append(e.Attrs, r.Bytes()...)
		}
		b.Entries = append(b.Entries, Entry{Origin: origin, Event: e})
	}
}

// keys returns the header with the entries' keys, if any has one.
func (b *Batch) keys() []kgo.RecordHeader {
	if !slices.ContainsFunc(b.Entries, func(e Entry) bool { return e.Key != 0 }) {
		return nil
	}
	var keys []byte
	for _, entry := range b.Entries {
		keys = binary.BigEndian.AppendUint64(keys, entry.Key)
	}
	return []kgo.RecordHeader{{Key: keysHeader, Value: keys}}
}

func (b *Batch) readKeys(headers []kgo.RecordHeader) {
	for _, h := range headers {
		if h.Key == keysHeader && len(h.Value) == 8*len(b.Entries) {
			for i := range b.Entries {
				b.Entries[i].Key = binary.BigEndian.Uint64(h.Value[8*i:])
			}
		}
	}
}
