// Package behaviour reads the records of a behaviour topic again, and finds the same events and repeats in them as the
// aggregate worker would under the same mapping. The jobs that go back over the topics share it.
package behaviour

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/repeats"
	"freshet/internal/video"
	"freshet/sources/events"
	"freshet/sources/registry"
)

// ErrRepeat is the Err of an event that is a copy of an earlier one. It is never wrapped.
var ErrRepeat = errors.New("the event is a repeat")

// Topic is a behaviour topic, and how to read it.
type Topic struct {
	Name     string
	Mapping  events.Mapping
	Registry *registry.Client // may be nil
	Counters video.Counters
	// OwnPartitions is how many partitions Freshet's own behaviour topic has.
	OwnPartitions int
}

// Groups splits a topic's partitions into those that one Decoder must be given, in the order of kafka.Log.ScanByTime.
// Copies of an event share a partition, unless the topic is re-keyed. Then all its partitions are read as one.
func Groups(m events.Mapping, partitions []kafka.Partition) iter.Seq[[]kafka.Partition] {
	if m.Repeats.Rekey {
		return slices.Chunk(partitions, max(1, len(partitions)))
	}
	return slices.Chunk(partitions, 1)
}

// Decoder decodes the records among which repeats are dropped. It is not safe for concurrent use.
type Decoder struct {
	topic   Topic
	decoder *events.Decoder
	schemas registry.Reader
	ids     *repeats.Set
}

// NewDecoder returns a decoder for one of the topic's Groups.
func NewDecoder(t Topic) (*Decoder, error) {
	decoder, err := events.NewDecoder(t.Mapping, t.Counters)
	if err != nil {
		return nil, err
	}
	limits := t.Mapping.Repeats.OrDefaults()
	if limits.Rekey { // the aggregate worker spreads these ids over the partitions of Freshet's own topic
		limits.MaxIDs *= t.OwnPartitions
	}
	return &Decoder{t, decoder, registry.Reader{Client: t.Registry, Topic: t.Name, Mapping: t.Mapping}, repeats.New(limits)}, nil
}

// Events returns the next record's events, which are valid until the next call. The record must not be a re-keyed one.
// It fails only if the schema registry is unavailable.
func (d *Decoder) Events(ctx context.Context, record *kgo.Record, nowMilli int64) ([]events.Item, error) {
	items, err := d.schemas.Events(ctx, d.decoder, record.Value, nowMilli)
	if errors.Is(err, registry.ErrUnavailable) {
		return nil, err
	} else if err != nil {
		return []events.Item{{Err: err}}, nil
	}
	d.ids.Next(record.Offset, record.Timestamp.UnixMilli(), d.room(items))
	for i := range items {
		if key, identified := repeats.KeyOf(d.topic.Name, &items[i], d.topic.Counters); identified && d.ids.Repeat(key) {
			items[i].Err = ErrRepeat
		}
	}
	return items, nil
}

// room returns how many of a record's events count towards repeats.max_ids. Of a re-keyed topic, only those with ids are forwarded.
func (d *Decoder) room(items []events.Item) (n int) {
	if !d.topic.Mapping.Repeats.Rekey {
		return len(items)
	}
	for i := range items {
		if items[i].Err == nil && len(items[i].ID) > 0 {
			n++
		}
	}
	return n
}
