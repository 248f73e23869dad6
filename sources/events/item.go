package events

import (
	"errors"
	"strconv"
)

// MaxEvents is the most events that one record may give.
const MaxEvents = 10_000

// MaxBatchBytes is the size of the largest JSON record of many events. Any other has at most video.MaxRecordBytes.
const MaxBatchBytes = 768 << 10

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
