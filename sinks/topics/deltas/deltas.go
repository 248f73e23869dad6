// Package deltas is the format of the deltas topic: the panes of a micro-batch, split by shard.
package deltas

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/window"
)

const (
	format = 1
	// panesPerDelta is part of the format: a repeated batch must be split as it was the first time.
	panesPerDelta = 1024
)

// Header is what all the panes of a delta share.
type Header struct {
	// Source identifies the behaviour partition, and differs once its topic is recreated.
	Source     string
	SequenceID video.SequenceID
	// Clock is the minute in which the batch was closed.
	Clock    int64
	Counters video.Counters
}

// encode turns a batch's panes into records, and also returns what each record adds to its source's running total.
func encode(topic string, shards int, h Header, panes *window.Panes) (records []*kgo.Record, weights []int64) {
	type draft struct {
		record       *kgo.Record
		index, panes int
	}
	drafts := make([]draft, shards)
	size := 128 + 24*min(panesPerDelta, panes.Len()/shards)
	for pane := range panes.All() {
		shard := video.ShardOf(pane.Key, shards)
		d := &drafts[shard]
		if d.panes%panesPerDelta == 0 {
			h.SequenceID.Seq = int64(d.panes / panesPerDelta)
			d.record = &kgo.Record{Topic: topic, Partition: int32(shard), Value: h.append(make([]byte, 0, size))}
			d.index = len(records)
			records, weights = append(records, d.record), append(weights, 0)
		}
		d.panes++
		weights[d.index] += max(1, video.Events(pane.Counts))
		d.record.Value = h.appendPane(d.record.Value, pane)
	}
	return records, weights
}

// Correction returns one delta for a shard, whose counts may be negative. A shard applies a delta all at once.
// Its running total counts deltas and not events, and begins anew with each SequenceID.Start.
func Correction(topic string, shard int, h Header, panes []window.Pane) *kgo.Record {
	value := h.append(nil)
	for _, pane := range panes {
		value = h.appendPane(value, pane)
	}
	span := video.Span{From: h.SequenceID.Start, Before: h.SequenceID.Seq, After: h.SequenceID.Seq + 1}
	return &kgo.Record{Topic: topic, Partition: int32(shard), Value: value, Headers: headersOf(span)}
}

func (h *Header) appendPane(b []byte, pane window.Pane) []byte {
	return wire.AppendCounts(binary.AppendVarint(wire.AppendBytes(b, pane.Key), h.Clock-pane.Minute), pane.Counts)
}

func (h *Header) append(b []byte) []byte {
	b = wire.AppendBytes(wire.AppendHeader(b, format), h.Source)
	for _, n := range [...]int64{h.SequenceID.Start, h.SequenceID.End, h.SequenceID.Seq, h.Clock} {
		b = wire.AppendUint(b, n)
	}
	return AppendCounters(b, h.Counters)
}

// AppendCounters appends the names of the counters that the user has added to the built-in ones.
func AppendCounters(b []byte, counters video.Counters) []byte {
	b = wire.AppendUint(b, len(counters)-video.Builtin)
	for _, name := range counters[video.Builtin:] {
		b = wire.AppendBytes(b, name)
	}
	return b
}

// ReadCounters reads what AppendCounters wrote.
func ReadCounters(r *wire.Reader) video.Counters {
	counters := video.BuiltinCounters()
	for range r.Len() {
		counters = append(counters, r.Text())
	}
	if len(counters) > video.MaxCounters {
		r.Fail()
	}
	return counters
}

// Delta is one record of the topic.
type Delta struct {
	Header
	// Panes alias the record that they were decoded from.
	Panes []window.Pane
}

// DecodeHeader reads the start of a record's value.
func DecodeHeader(value []byte) (Header, bool) {
	r := wire.Open("a delta", value, format)
	h := readHeader(&r)
	return h, h.Source != ""
}

func readHeader(r *wire.Reader) Header {
	return Header{
		Source: r.Text(), SequenceID: video.SequenceID{Start: r.Uint(), End: r.Uint(), Seq: r.Uint()},
		Clock: r.Uint(), Counters: ReadCounters(r),
	}
}

// Decode reads a record's value.
func Decode(value []byte) (Delta, error) {
	r := wire.Open("a delta", value, format)
	d := Delta{Header: readHeader(&r)}
	width := len(d.Counters)
	var spare []int64
	for r.More() {
		if len(spare) == 0 {
			spare = make([]int64, width*min(128, len(value)/8))
		}
		pane := window.Pane{Key: r.Bytes(), Minute: d.Clock - r.Int(), Counts: spare[:width:width]}
		spare = spare[width:]
		r.Counts(pane.Counts)
		d.Panes = append(d.Panes, pane)
	}
	return d, r.Close()
}
