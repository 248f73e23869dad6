package video

import "slices"

// Event is one thing that a user did with one video. If a decoder filled it in, its slices are valid only until that decoder's next call.
type Event struct {
	TS      int64 // epoch milliseconds
	VideoID []byte
	UserID  []byte // empty if absent
	// ID is the sender's event_id, by which repeats are dropped. It is empty if absent.
	ID []byte
	// Type is the index of the counter of the event's own type, or -1 for a progress event.
	Type int
	// Counts has one entry per counter: 1 for each type that the event counts as, and its play time.
	Counts      []int64
	PositionMS  int64
	HasPosition bool
	// Attrs is a JSON object of plain values, or empty if the event has none.
	Attrs []byte
}

// Counted reports whether any count is above zero.
func (e *Event) Counted() bool {
	var most int64
	for _, n := range e.Counts { // stopping at the first would be a branch that is hard to predict
		most = max(most, n)
	}
	return most > 0
}

// CountsAsAny reports whether the event counts in any of the counters with these indexes.
func (e *Event) CountsAsAny(counters []int) bool {
	return slices.ContainsFunc(counters, func(c int) bool { return e.Counts[c] > 0 })
}

// Key returns the Kafka key that sends all copies of the event to one partition: its user, or else its id.
// It is nil for an event without an id, which may go to any partition.
func (e *Event) Key() []byte {
	switch {
	case len(e.ID) == 0:
		return nil
	case len(e.UserID) > 0:
		return e.UserID
	}
	return e.ID
}
