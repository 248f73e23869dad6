// Package rekeyed is the format in which the aggregate worker forwards events to Freshet's own behaviour topic.
//
// Repeats are dropped within a partition. In a topic whose senders spread the copies of one event over
// several partitions, each event that has an id is therefore forwarded to the partition that its key picks,
// and counted there. A micro-batch that is repeated forwards its events again, so each record has a
// sequence id, as a delta does, by which its reader drops those copies.
package rekeyed

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/sinks/topics/deltas"
)

const (
	// Format 2 is used if some feature needs the user or the attrs. Its events have both, since the receiver may have more features.
	format, featuresFormat = 1, 2
	// header is the Kafka header that tells these records from canonical events.
	header = "rekeyed"
	// recordBytes ends a record. It is part of the format: a repeated batch must be split as it was the first time.
	recordBytes = 64 << 10
)

// Header is what all the events of a record share.
type Header struct {
	// Source identifies the behaviour partition that they came from, as in a delta.
	Source     string
	SequenceID video.SequenceID
	Counters   video.Counters
}

// Event is what is needed to count an event once: its time, video and counts, and what the features need. Its id is only in the hash Key.
// One with no video is a reservation: a replay of dead letters counts that event, so later copies are repeats.
type Event struct {
	Key uint64
	video.Event
}

// Batch collects the events that one micro-batch forwards.
type Batch struct {
	// Events and Bytes say how much has been added.
	Events, Bytes int
	// bodies has, for each partition, the encoded events of each of its records.
	bodies   [][][]byte
	features video.Features
}

// NewBatch returns an empty batch for a topic that has so many partitions.
func NewBatch(partitions int, features video.Features) *Batch {
	return &Batch{bodies: make([][][]byte, partitions), features: features}
}

func (b *Batch) version() byte {
	if f := &b.features; !f.Users && !f.Viewers && len(f.Dimensions) == 0 {
		return format
	}
	return featuresFormat
}

// Add adds a copy of an event.
func (b *Batch) Add(e Event) {
	bodies := &b.bodies[e.Key%uint64(len(b.bodies))]
	if n := len(*bodies); n == 0 || len((*bodies)[n-1]) >= recordBytes {
		*bodies = append(*bodies, nil)
	}
	body := &(*bodies)[len(*bodies)-1]
	before := len(*body)
	*body = wire.AppendCounts(wire.AppendBytes(wire.AppendUint(binary.AppendUvarint(*body, e.Key), e.TS), e.VideoID), e.Counts)
	if b.version() == featuresFormat {
		*body = wire.AppendBytes(wire.AppendBytes(*body, e.UserID), e.Attrs)
	}
	b.Events, b.Bytes = b.Events+1, b.Bytes+len(*body)-before
}

// Records encodes the batch for the topic.
func (b *Batch) Records(topic string, h Header) (records []*kgo.Record) {
	for partition, bodies := range b.bodies {
		for seq, body := range bodies {
			value := wire.AppendBytes(wire.AppendHeader(nil, b.version()), h.Source)
			value = wire.AppendUint(wire.AppendUint(wire.AppendUint(value, h.SequenceID.Start), h.SequenceID.End), seq)
			records = append(records, &kgo.Record{
				Topic: topic, Partition: int32(partition), Headers: []kgo.RecordHeader{{Key: header}},
				Value: append(deltas.AppendCounters(value, h.Counters), body...),
			})
		}
	}
	return records
}

// Is reports whether a record of Freshet's own behaviour topic holds forwarded events.
func Is(record *kgo.Record) bool { return len(record.Headers) > 0 && record.Headers[0].Key == header }

// IsBare reports whether the events in a record's value were forwarded without their user and attrs.
func IsBare(value []byte) bool { return len(value) > 1 && value[1] == format }

// Record is one record of forwarded events.
type Record struct {
	Header
	// Events alias the value that they were decoded from.
	Events []Event
}

// Decode reads a record's value.
func Decode(value []byte) (Record, error) {
	r := wire.Open("a record of re-keyed events", value, featuresFormat)
	record := Record{Header: Header{
		Source: r.Text(), SequenceID: video.SequenceID{Start: r.Uint(), End: r.Uint(), Seq: r.Uint()}, Counters: deltas.ReadCounters(&r),
	}}
	width := len(record.Counters)
	var spare []int64
	for r.More() {
		if len(spare) == 0 {
			spare = make([]int64, width*min(128, len(value)/8))
		}
		e := Event{Key: uint64(r.Uint()), Event: video.Event{TS: r.Uint(), VideoID: r.Bytes(), Counts: spare[:width:width]}}
		spare = spare[width:]
		r.Counts(e.Counts)
		if !IsBare(value) {
			e.UserID, e.Attrs = r.Bytes(), r.Bytes()
		}
		record.Events = append(record.Events, e)
	}
	return record, r.Close()
}
