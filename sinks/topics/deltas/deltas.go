// Package deltas is the format of the deltas topic: the panes of a micro-batch, split by shard.
package deltas

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/window"
)

const (
	// Format 2 is for a delta that has anything to do with features. It names them, and its panes' keys are a video.Key.
	format, featuresFormat = 1, 2
	// panesPerDelta is part of the format: a repeated batch must be split as it was the first time.
	panesPerDelta = 1024
)

// Header is what all the panes of a delta share.
type Header struct {
	// Source identifies the behaviour partition, and differs once its topic is recreated. It is empty in a Command.
	Source     string
	SequenceID video.SequenceID
	// Clock is the minute in which the batch was closed.
	Clock    int64
	Counters video.Counters
	// Options are those of the video.Features that the events were counted with.
	Options []string
	// Filled, unless 0, is the minute from which a recount has now given the shard every event under those options.
	Filled int64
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
		shard := ShardOf(pane.Key, shards)
		d := &drafts[shard]
		if d.panes%panesPerDelta == 0 {
			h.SequenceID.Seq = int64(d.panes / panesPerDelta)
			d.record = &kgo.Record{Topic: topic, Partition: int32(shard), Value: h.append(make([]byte, 0, size))}
			d.index = len(records)
			records, weights = append(records, d.record), append(weights, 0)
		}
		d.panes++
		if video.KindOf(pane.Key) == video.VideoKind { // the other panes count the same events again
			weights[d.index] += max(1, video.Events(pane.Counts))
		}
		d.record.Value = h.appendPane(d.record.Value, pane)
	}
	for i := range weights {
		weights[i] = max(1, weights[i])
	}
	return records, weights
}

// ShardOf returns the shard that a pane's key belongs to.
func ShardOf(key []byte, shards int) int { return video.ShardOf(video.ParseKey(key).ID, shards) }

// Command returns a delta that counts nothing. It turns on some options, or its panes erase users or set imported
// features. Applying it again straight away changes nothing, so it needs no sequence id. Its clock may be 0 if it has no options.
func Command(topic string, shard int, clock int64, options []string, keys ...[]byte) *kgo.Record {
	h := Header{Clock: clock, Counters: video.BuiltinCounters(), Options: options}
	value := h.append(nil)
	for _, key := range keys {
		value = h.appendPane(value, window.Pane{Key: key, Minute: clock})
	}
	return &kgo.Record{Topic: topic, Partition: int32(shard), Value: value}
}

// Erasure returns the command that removes a user's statistics and imported features. The shard
// then ignores all that it is sent of the user with a time up to at, in epoch milliseconds.
func Erasure(topic string, shards int, user string, at int64) *kgo.Record {
	return Command(topic, video.Shard(user, shards), 0, nil, video.AppendStamp([]byte(video.KeyOf(video.EraseKind, user)), at))
}

// Missed returns a command for each shard that turns on some options, and says for the ids of some of them
// from which minute they lack no event. It returns none if there are no such ids.
func Missed(topic string, shards int, clock int64, options []string, before map[string]int64) (records []*kgo.Record) {
	var keys [][]byte
	for _, id := range slices.Sorted(maps.Keys(before)) {
		keys = append(keys, video.AppendStamp([]byte(video.KeyOf(video.MissedKind, id)), before[id]))
	}
	for shard := 0; shard < shards && keys != nil; shard++ {
		records = append(records, Command(topic, shard, clock, options, keys...))
	}
	return records
}

// ImportKey returns the key, for a Command, that sets the members of a JSON object among an id's imported features.
// The kind is one of the three imported ones, and at is the time of the import in epoch milliseconds.
func ImportKey(kind video.KeyKind, id string, at int64, members []byte) []byte {
	return append(video.AppendStamp([]byte(video.KeyOf(kind, id)), at), members...)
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
	version := byte(format)
	if h.HasFeatures() {
		version = featuresFormat
	}
	b = wire.AppendBytes(wire.AppendHeader(b, version), h.Source)
	for _, n := range [...]int64{h.SequenceID.Start, h.SequenceID.End, h.SequenceID.Seq, h.Clock} {
		b = wire.AppendUint(b, n)
	}
	b = AppendCounters(b, h.Counters)
	if version == format {
		return b
	}
	b = wire.AppendUint(wire.AppendUint(b, h.Filled), len(h.Options))
	for _, id := range h.Options {
		b = wire.AppendBytes(b, id)
	}
	return b
}

// IsCommand reports whether the delta was made by Command.
func (h *Header) IsCommand() bool { return h.Source == "" }

// HasFeatures reports whether the delta has anything that Freshet's first release does not know.
func (h *Header) HasFeatures() bool { return h.IsCommand() || len(h.Options) > 0 }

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

// DecodeHeader reads the start of a record's value. It reports whether that is a delta with a sequence id.
func DecodeHeader(value []byte) (Header, bool) {
	_, h := readHeader(value)
	return h, !h.IsCommand()
}

// HasFeatures is Header.HasFeatures for a record's value.
func HasFeatures(value []byte) bool { return len(value) > 1 && value[1] == featuresFormat }

func readHeader(value []byte) (wire.Reader, Header) {
	r := wire.Open("a delta", value, featuresFormat)
	h := Header{
		Source: r.Text(), SequenceID: video.SequenceID{Start: r.Uint(), End: r.Uint(), Seq: r.Uint()},
		Clock: r.Uint(), Counters: ReadCounters(&r),
	}
	if HasFeatures(value) {
		h.Filled = r.Uint()
		for range r.Len() {
			h.Options = append(h.Options, r.Text())
		}
	} else if h.IsCommand() {
		r.Fail()
	}
	return r, h
}

// Decode reads a record's value.
func Decode(value []byte) (Delta, error) {
	d, _, err := DecodeInto(value, nil, nil)
	return d, err
}

// DecodeInto is Decode, but overwrites panes, and appends their counts to counts. It returns what to pass as counts next time.
func DecodeInto(value []byte, panes []window.Pane, counts []int64) (Delta, []int64, error) {
	r, h := readHeader(value)
	d, width := Delta{Header: h, Panes: panes[:0]}, len(h.Counters)
	for r.More() {
		if cap(counts)-len(counts) < width { // growing it would copy counts that the earlier panes do not point to
			counts = make([]int64, 0, max(2*cap(counts), width*min(128, len(value)/8)))
		}
		counts = counts[:len(counts)+width]
		pane := window.Pane{Key: r.Bytes(), Minute: d.Clock - r.Int(), Counts: slices.Clip(counts[len(counts)-width:])}
		r.Counts(pane.Counts)
		d.Panes = append(d.Panes, pane)
	}
	return d, counts, r.Close()
}
