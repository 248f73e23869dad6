// Package events reads behaviour events from JSON records, in the canonical shape or through a
// Mapping of the user's own field names, type values and time unit.
//
// Every event passes through here, so the package has its own one-pass JSON scanner, which
// allocates nothing. FuzzDecode compares it with a simple version built on encoding/json.
package events

import (
	"strconv"

	"freshet/internal/video"
	"freshet/internal/wire"
)

// Event is one decoded event. Its slices belong to the Decoder and are valid until its next call.
type Event = video.Event

// These members are read only by a Canonical mapping.
const (
	attrsName = "attrs"
	// extraPlayName holds the play time of an event that is no play. It cannot be play_ms, which
	// senders put on progress events too, where it does not count.
	extraPlayName = "freshet_play_ms"
)

// part is one of the canonical events that an Event stands for.
type part struct {
	counter     int
	playMS      int64
	hasPosition bool
}

func (p part) typeName(counters video.Counters) string {
	if p.counter == noCounter {
		return video.Progress
	}
	return counters[p.counter]
}

// appendParts appends to an empty dst one part per counted type, or one progress part. The first has
// the position. The play part has the play time, or else the first has that too.
func appendParts(dst []part, e *Event) []part {
	timed := 0
	for c, n := range e.Counts {
		if n > 0 && c != video.PlayMS {
			if c == video.Play {
				timed = len(dst)
			}
			dst = append(dst, part{counter: c})
		}
	}
	if len(dst) == 0 {
		dst = append(dst, part{counter: noCounter})
	}
	if len(e.Counts) > video.PlayMS {
		dst[timed].playMS = e.Counts[video.PlayMS]
	}
	dst[0].hasPosition = e.HasPosition
	return dst
}

// AppendCanonical appends e as canonical JSON Lines, each ending in a newline: one line per counted
// type, or one progress line. Each has e's id and attrs, if it has any. Decoding the lines with
// a Canonical mapping gives e's counts, play time and position once.
func AppendCanonical(dst []byte, e *Event, counters video.Counters) []byte {
	var buffer [video.MaxCounters]part
	for _, p := range appendParts(buffer[:0], e) {
		dst = strconv.AppendInt(append(dst, `{"ts":`...), e.TS, 10)
		if len(e.UserID) > 0 {
			dst = wire.AppendJSONBytes(append(dst, `,"user_id":`...), e.UserID)
		}
		dst = wire.AppendJSONBytes(append(dst, `,"video_id":`...), e.VideoID)
		dst = append(append(append(dst, `,"type":"`...), p.typeName(counters)...), '"')
		if p.playMS > 0 && p.counter == video.Play {
			dst = strconv.AppendInt(append(dst, `,"play_ms":`...), p.playMS, 10)
		} else if p.playMS > 0 {
			dst = strconv.AppendInt(append(dst, `,"`+extraPlayName+`":`...), p.playMS, 10)
		}
		if p.hasPosition {
			dst = strconv.AppendInt(append(dst, `,"position_ms":`...), e.PositionMS, 10)
		}
		if len(e.ID) > 0 {
			dst = wire.AppendJSONBytes(append(dst, `,"event_id":`...), e.ID)
		}
		if len(e.Attrs) > 0 {
			dst = append(append(dst, `,"`+attrsName+`":`...), e.Attrs...)
		}
		dst = append(dst, '}', '\n')
	}
	return dst
}
