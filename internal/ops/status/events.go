package status

import (
	"time"

	"freshet/sinks/topics/checkpoints"
)

// Events accounts for the behaviour topics. The Tally counts events, of which a record may hold many.
type Events struct {
	checkpoints.Tally
	// Received is the sum of the topics' end offsets.
	Received int64 `json:"received"`
	// Lag is how many offsets are not yet counted.
	Lag      int64    `json:"lag"`
	LastGaps []string `json:"last_gaps,omitempty"`
	// LookBack is the shortest of any partition that has event ids. It is zero if none has.
	LookBack LookBack `json:"look_back,omitzero"`
}

// LookBack is the span in which a second copy of an event is dropped, beside the setting repeats.within.
type LookBack struct {
	Covered float64 `json:"covered_seconds"`
	Within  float64 `json:"within_seconds"`
}

// Outcomes returns the events by what became of them. They add up to Read.
func (e Events) Outcomes() map[string]int64 {
	return map[string]int64{"counted": e.Counted, "expired": e.Expired, "dead_lettered": e.DeadLettered, "repeats": e.Repeats, "ignored": e.Ignored}
}

// addPartition adds a partition that ends at the given offset.
func (e *Events) addPartition(c checkpoints.Checkpoint, end int64) {
	e.Add(c.Tally)
	e.Received += end
	e.Lag += max(0, end-c.Offset)
	if c.LastGap != "" {
		e.LastGaps = append(e.LastGaps, c.LastGap)
	}
	next, least := LookBack{float64(c.LookBack.CoveredMS) / 1000, float64(c.LookBack.WithinMS) / 1000}, e.LookBack
	if next.Within > 0 && (least.Within == 0 || next.Covered < least.Covered || next.Covered == least.Covered && next.Within > least.Within) {
		e.LookBack = next
	}
}

// A topic that a whole app shares has many events to ignore, so only a deployment that counts next to nothing gets a warning.
const (
	manyIgnored, ignoredShare = 100, 0.99
	// uncountedFor is how long events may be read without adding a count. The warning ends idleFor after the last event.
	uncountedFor, idleFor = 10 * time.Minute, time.Hour
)

// findIgnored warns if nearly all events were ignored, or if the counting has stopped while events are being ignored.
// It takes all topics together, because with repeats.rekey a topic's counted events are tallied in another.
func (r *reading) findIgnored() {
	const remedy = "Check type_values, ignore_types and drop_if with `freshet doctor`; " +
		"after a fix, `freshet backfill --recount` counts what was passed over"
	e := r.Events
	if e.Ignored < manyIgnored {
		return
	}
	if float64(e.Ignored) > ignoredShare*float64(e.Read) {
		r.warn("ignored events", "%d of the %d events read were ignored. %s", e.Ignored, e.Read, remedy)
		return
	}
	// The totals of a deployment that has counted for months hide a recent change, such as an app that renames its events.
	var minute int64
	for p := range r.eventEnds {
		minute = max(minute, r.checkpoints[p].Sent.Clock)
	}
	lastCount, since := time.Unix(60*(minute+1), 0), float32(0)
	for p := range r.eventEnds {
		c := r.checkpoints[p]
		if at := time.UnixMilli(c.Recent.At); c.Tally.Ignored > 0 && at.Sub(lastCount) >= uncountedFor && r.at.Sub(at) < idleFor {
			since += c.Recent.Read - c.Recent.Dead
		}
	}
	if minute > 0 && since >= manyIgnored {
		r.warn("ignored events", "events are still being read, but none has added a count since %s, so they may all be ignored. %s",
			lastCount.UTC().Format(time.RFC3339), remedy)
	}
}
