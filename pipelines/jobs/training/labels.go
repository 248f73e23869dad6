package training

import "freshet/internal/video"

// labelMillis is how long after an exposure the user's events count in its labels.
const labelMillis = 30 * 60_000

// labeller sums, for each user and video, the events of a span that only moves forward. Each event
// enters and leaves once, so the work does not depend on how many exposures share it.
type labeller struct {
	// events are in time order. The first summed of them are in the span.
	events []*video.Event
	summed int
	sums   map[pair]*sum
}

type pair struct{ user, video string }

type sum struct {
	counts []int64
	events int
}

func pairOf(e *video.Event) pair { return pair{string(e.UserID), string(e.VideoID)} }

// add takes the next event in time order.
func (l *labeller) add(e *video.Event) {
	if len(e.UserID) > 0 && (e.Counts[video.PlayMS] > 0 || video.Events(e.Counts) > e.Counts[video.Exposure]) {
		l.events = append(l.events, e)
	}
}

// moveTo makes the span start at a time. The labeller must have been given all the events of that span.
func (l *labeller) moveTo(ts int64) {
	for ; l.summed < len(l.events) && l.events[l.summed].TS < ts+labelMillis; l.summed++ {
		l.apply(l.events[l.summed], 1)
	}
	for ; l.summed > 0 && l.events[0].TS < ts; l.summed-- {
		l.apply(l.events[0], -1)
		l.events[0], l.events = nil, l.events[1:]
	}
}

func (l *labeller) apply(e *video.Event, sign int) {
	key := pairOf(e)
	s := l.sums[key]
	if s == nil {
		s = &sum{counts: make([]int64, len(e.Counts))}
		l.sums[key] = s
	}
	for c, n := range e.Counts {
		s.counts[c] += int64(sign) * n
	}
	s.events += sign
	if s.events == 0 {
		delete(l.sums, key)
	}
}

// labels returns the counts that follow an exposure, which must be no earlier than the one before. Without a user there are none.
func (l *labeller) labels(exposure *video.Event) []int64 {
	if len(exposure.UserID) == 0 {
		return nil
	}
	l.moveTo(exposure.TS)
	counts := make([]int64, len(exposure.Counts))
	if s := l.sums[pairOf(exposure)]; s != nil {
		copy(counts, s.counts)
	}
	return counts
}
