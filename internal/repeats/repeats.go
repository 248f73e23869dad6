// Package repeats remembers the ids of a partition's recent events, so that a copy of one can be dropped.
//
// What a Set remembers depends only on the records that it was given, and not on any clock. So the next owner
// of a partition gets the same set by reading the same records, and drops the same events.
package repeats

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/cespare/xxhash/v2"

	"freshet/internal/video"
	"freshet/sources/events"
)

// KeyOf returns what identifies an event among its copies: a hash of its topic, user, id, video and type. It reports
// false if the event has no id, or is ignored or bad. An event that is refused only for being ahead of the clock
// has a key, so that the clock never decides which copy is the first.
//
// Keys are stored, in re-keyed events and in replays, so the hash can never change.
func KeyOf(topic string, e *events.Item, counters video.Counters) (uint64, bool) {
	if len(e.ID) == 0 || e.Err != nil && !errors.Is(e.Err, events.ErrFuture) {
		return 0, false
	}
	b := make([]byte, 0, 160)
	for _, part := range [...][]byte{e.UserID, e.ID, e.VideoID} {
		b = append(binary.LittleEndian.AppendUint16(b, uint16(len(part))), part...)
	}
	if e.Type >= 0 {
		b = append(b, counters[e.Type]...)
	}
	return xxhash.Sum64(append(append(b, '/'), topic...)), true
}

const (
	// steps is how many segments make up the look-back. It moves forward by one segment at a time.
	steps = 16
	// maxSegments keeps the tags of the segments distinct while a set is restored. A set in use has under 4 × steps.
	maxSegments = 8 * steps
)

// segment is a run of records whose ids are forgotten together.
type segment struct {
	// offset and millis are the first record's offset and Kafka timestamp.
	offset, millis int64
	events         int
	hasIDs         bool
	// timed is set if the segment ended because enough time had passed, and not because it was full.
	timed bool
}

// Set holds the keys of the events in a look-back: the latest records that span a given time, or that hold
// a given number of events if those are fewer. It takes no memory while none of them has an id.
type Set struct {
	withinMS  int64
	maxEvents int
	// segments are oldest first. The last one holds the present record.
	segments []segment
	latestMS int64
	// keys is nil if no segment has an id.
	keys      *table
	restoring bool
}

// New returns an empty set.
func New(limits events.Repeats) *Set {
	limits = limits.OrDefaults()
	return &Set{withinMS: limits.Within.Milliseconds(), maxEvents: limits.MaxIDs}
}

// BeginRestore starts to make a new set equal to an earlier one with the same limits. The caller gives it the
// same records and keys as that set had, from that set's Start on, and then calls EndRestore.
func (s *Set) BeginRestore() { s.keys, s.restoring = newTable(), true }

// EndRestore lets the set forget old records again.
func (s *Set) EndRestore() { s.restoring = false }

// Next moves on to a record that has n events, with or without ids.
func (s *Set) Next(offset, millis int64, n int) {
	s.latestMS = millis
	if s.keys == nil || len(s.segments) == 0 {
		s.segments = append(s.segments[:0], segment{offset: offset, millis: millis, events: n})
		return
	}
	last := &s.segments[len(s.segments)-1]
	last.timed = (millis-last.millis)*steps >= s.withinMS
	if !last.timed && last.events*steps < s.maxEvents {
		last.events += n
		return
	}
	s.segments = append(s.segments, segment{offset: offset, millis: millis})
	s.keys.nextTag()
	if !s.restoring || len(s.segments) > maxSegments {
		s.forget()
	}
	s.segments[len(s.segments)-1].events = n
}

// forget drops the oldest segments for as long as the others are enough. It counts the segments that time ended,
// instead of comparing the first timestamp with the last, so that one record with a wrong timestamp costs one segment at most.
func (s *Set) forget() {
	for len(s.segments) > 1 {
		if timed, n := measure(s.segments[1:]); s.segments[0].hasIDs && timed < steps && n < s.maxEvents {
			return
		}
		s.segments = s.segments[1:]
		s.keys.dropTag()
	}
	s.keys = nil
}

func measure(segments []segment) (timed, n int) {
	for _, g := range segments {
		n += g.events
		if g.timed {
			timed++
		}
	}
	return timed, n
}

// Repeat remembers the key of an event in the present record, and reports whether the look-back already had it.
func (s *Set) Repeat(key uint64) bool {
	if s.keys == nil {
		s.keys = newTable()
	}
	s.segments[len(s.segments)-1].hasIDs = true
	return s.keys.add(key)
}

// Prefetch makes the next calls of Repeat with these keys faster, and changes nothing else.
func (s *Set) Prefetch(keys []uint64) {
	if s.keys != nil {
		s.keys.prefetch(keys)
	}
}

// Start returns the offset at which the look-back begins. It reports false if nothing is remembered.
func (s *Set) Start() (offset int64, ok bool) {
	if s.keys == nil || len(s.segments) == 0 {
		return 0, false
	}
	return s.segments[0].offset, true
}

// Covered returns how soon after an event its copy must come, to be dropped. That is
// repeats.within, unless the limit on events has cut the look-back short.
func (s *Set) Covered() time.Duration {
	millis := s.withinMS
	if timed, n := measure(s.segments); timed < steps && n >= s.maxEvents {
		millis = min(millis, max(1, s.latestMS-s.segments[0].millis))
	}
	return time.Duration(millis) * time.Millisecond
}
