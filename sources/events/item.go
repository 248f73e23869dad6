package events

import (
	"errors"
	"strconv"

	"freshet/internal/video"
)

// MaxEvents is the most events that one record may give.
const MaxEvents = 10_000

// MaxAhead is how far, in milliseconds, an event's time may be ahead of the clock.
const MaxAhead = maxAhead

// ErrIgnored is the Err of an event that the mapping passes over. It is never wrapped.
var ErrIgnored = errors.New("the mapping ignores this event")

// Place says where in its record an event is. The zero Place is the whole record.
type Place struct {
	// Element is the position in the record's array of events, and Video that in the event's list of videos.
	// Each counts from 1, and is 0 if there is no such array or list.
	Element, Video int
}

// String returns "" for the whole record, "#2" for its second element, and "#2.3" or "#0.3" for the third video of a list.
func (p Place) String() string {
	switch {
	case p.Video > 0:
		return "#" + strconv.Itoa(p.Element) + "." + strconv.Itoa(p.Video)
	case p.Element > 0:
		return "#" + strconv.Itoa(p.Element)
	}
	return ""
}

// Item is one event of a record, or the reason why a part of the record gives none.
type Item struct {
	Event
	Place Place
	// Err is nil, ErrIgnored, or why the event is refused. The Event is filled in if Err is nil or matches ErrFuture.
	Err error
}

// NewReleasedDecoder returns a Decoder that follows version 1 of the decoding rules. Each record gives it one Item.
func NewReleasedDecoder(m Mapping, counters video.Counters) (*Decoder, error) {
	return NewDecoder(m.Released(), counters)
}

// Events decodes a record into at least one Item. The items are valid until the next call.
// The outcome depends only on the arguments, and the clock decides only whether Err matches ErrFuture.
func (d *Decoder) Events(record []byte, nowMilli int64) []Item {
	d.items = append(d.items[:0], Item{})
	d.items[0].Err = d.Decode(record, nowMilli, &d.items[0].Event)
	return d.items
}
