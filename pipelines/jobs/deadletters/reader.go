package deadletters

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"freshet/sinks/topics/deadletter"
	"freshet/sources/events"
	"freshet/sources/registry"
)

// topicReader decodes the records of one behaviour topic.
type topicReader struct {
	decoder *events.Decoder
	schemas registry.Reader
	// record is the origin of the record that items came from. Its next letter need not decode it again.
	record deadletter.Origin
	items  []events.Item
}

// readers has a reader for each behaviour topic, and one for the records of any other.
type readers struct {
	Letters
	byTopic   map[string]*topicReader
	canonical *topicReader
}

func (d Letters) newReaders() (r *readers, err error) {
	r = &readers{Letters: d, byTopic: map[string]*topicReader{}}
	for topic, mapping := range d.Topics {
		if r.byTopic[topic], err = d.newReader(topic, mapping); err != nil {
			return nil, err
		}
	}
	r.canonical, err = d.newReader("", events.Mapping{})
	return r, err
}

func (d Letters) newReader(topic string, mapping events.Mapping) (*topicReader, error) {
	decoder, err := events.NewOwnersDecoder(mapping, d.Counters)
	if err != nil {
		return nil, fmt.Errorf("the mapping of %s: %w", topic, err)
	}
	return &topicReader{decoder: decoder, schemas: registry.Reader{Client: d.Registry, Topic: topic, Mapping: mapping}}, nil
}

// decode returns the items of the record that an origin is in.
func (t *topicReader) decode(ctx context.Context, record deadletter.Origin, value []byte, now int64) ([]events.Item, error) {
	record.Place = ""
	if t.items != nil && record == t.record {
		return t.items, nil
	}
	t.items = nil
	items, err := t.schemas.Events(ctx, t.decoder, value, now)
	if err != nil {
		return nil, err
	}
	t.record, t.items = record, items
	return t.items, nil
}

// letter returns the events of a letter's record that are at its place.
func (t *topicReader) letter(ctx context.Context, l deadletter.Letter, origin deadletter.Origin, now int64) ([]events.Item, error) {
	if l.Size > len(l.Value) {
		return nil, fmt.Errorf("the record has %d bytes, of which the letter holds only %d", l.Size, len(l.Value))
	}
	at := placeOf(origin)
	items, err := t.decode(ctx, origin, l.Value, now)
	if err != nil {
		return nil, err
	}
	if found := itemsAt(items, at); found != nil {
		return found, nil
	}
	return nil, fmt.Errorf("under the present mapping, the record has no event at %s", origin.Place)
}

// itemsAt returns those of a record's items that are at a place, or nil.
func itemsAt(items []events.Item, at events.Place) []events.Item {
	first, _ := slices.BinarySearchFunc(items, at, func(item events.Item, at events.Place) int { return comparePlaces(item.Place, at) })
	end := first
	for end < len(items) && holds(at, items[end].Place) {
		end++
	}
	switch {
	case end > first:
		return items[first:end]
	case first > 0 && holds(items[first-1].Place, at) && items[first-1].Err != nil: // all that surrounds the place is bad or ignored
		return items[first-1 : first]
	}
	return nil
}

func placeOf(origin deadletter.Origin) (at events.Place) {
	_, _ = fmt.Sscanf(origin.Place, "#%d.%d", &at.Element, &at.Video) // either number may be missing
	return at
}

// holds reports whether a place is the same as another, or surrounds it.
func holds(outer, inner events.Place) bool {
	return outer == inner || outer.Video == 0 && (outer.Element == 0 || outer.Element == inner.Element)
}

func comparePlaces(a, b events.Place) int {
	return cmp.Or(cmp.Compare(a.Element, b.Element), cmp.Compare(a.Video, b.Video))
}
