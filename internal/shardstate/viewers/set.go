// Package viewers estimates how many distinct users have played a video in each horizon. It does no I/O and reads no clock.
//
// A video has a HyperLogLog sketch for each minute, hour and day with a play. Sketches can be merged but not subtracted,
// so each horizon also has a running total: a new viewer is added to it, and when a bucket leaves the horizon the total is
// merged anew from those that remain. The sketches depend only on the plays, not on their order or their batches.
package viewers

import (
	"cmp"
	"slices"

	"freshet/internal/video"
	"freshet/internal/wire"
)

const (
	format = 1
	// inlineBytes is the largest sketch of a bucket that is stored within its Set. A larger one has a key of its own,
	// so that a new viewer of a popular video does not cost the bytes of its whole week.
	inlineBytes = 96
)

// Set is the sketches of one video.
type Set struct {
	id string
	// at is the minute that the totals are of, and reach says which horizons have one.
	at     int64
	reach  video.Reach
	totals [video.Horizons]total
	// buckets are sorted by level and then by start.
	buckets []bucket
}

type place struct {
	level video.Level
	start int64
}

type bucket struct {
	place
	// sketch is nil while a bucket that is stored apart has not been loaded.
	sketch         sketch
	apart, changed bool
}

func (p place) compare(other place) int {
	return cmp.Or(cmp.Compare(p.level, other.level), cmp.Compare(p.start, other.start))
}

// kept reports whether there is a bucket for the place at the minute now. Days are kept for a week
// even without the longer horizons, so that those start with that week's viewers, as they do with its counts.
func (p place) kept(now int64, reach video.Reach) bool {
	switch {
	case p.level == video.Earlier:
		return reach == video.Always
	case p.level == video.Days && reach == video.Week:
		return p.start >= video.Days.Start(video.Hours.Oldest(now))
	}
	return p.start >= p.level.Oldest(now)
}

// in reports whether a horizon's total at the minute now includes the place.
func (p place) in(horizon int, now int64) bool {
	level := video.HorizonLevel(horizon)
	return (p.level == level || level == video.Earlier && p.level == video.Days) && video.HorizonStart(horizon, now) <= p.start && p.start <= now
}

func (s *Set) keyOf(p place) string {
	return string(wire.AppendUint(append([]byte(video.KeyOf(video.SketchKind, s.id)), byte(p.level)), p.start))
}

func (s *Set) find(p place) (int, bool) {
	return slices.BinarySearchFunc(s.buckets, p, func(b bucket, p place) int { return b.compare(p) })
}

// Decode reads a video's stored value of video.ViewersKind, which the result aliases. No data gives an empty set.
func Decode(videoID string, data []byte) (*Set, error) {
	s := &Set{id: videoID}
	if len(data) == 0 {
		return s, nil
	}
	r := wire.Open("a video's viewers", data, format)
	s.at, s.reach = r.Uint(), video.Reach(r.Uint())
	for h := range s.totals {
		s.totals[h] = total{r.Bytes(), r.Uint()}
	}
	s.buckets = make([]bucket, r.Len())
	for i := range s.buckets {
		b := bucket{place: place{video.Level(r.Uint()), r.Uint()}, sketch: r.Bytes()}
		if len(b.sketch) == 0 {
			b.sketch, b.apart = nil, true
		}
		if b.level < 0 || b.level >= video.Levels {
			r.Fail()
		}
		s.buckets[i] = b
	}
	return s, r.Close()
}

// Check reports whether a stored value of video.SketchKind is readable.
func Check(data []byte) error {
	var u union
	u.merge(data)
	return u.err
}

// Store calls put with each value that Update has changed. No data means that the key is to be deleted.
func (s *Set) Store(put func(key string, data []byte)) {
	for i := range s.buckets {
		b := &s.buckets[i]
		if !b.changed {
			continue
		}
		wasApart := b.apart
		b.apart, b.changed = len(b.sketch) > inlineBytes, false
		if b.apart {
			put(s.keyOf(b.place), b.sketch)
		} else if wasApart {
			put(s.keyOf(b.place), nil)
		}
	}
	s.buckets = slices.DeleteFunc(s.buckets, func(b bucket) bool { return !b.apart && len(b.sketch) == 0 })
	put(video.KeyOf(video.ViewersKind, s.id), s.encode())
}

func (s *Set) encode() []byte {
	if len(s.buckets) == 0 {
		return nil
	}
	out := wire.AppendUint(wire.AppendUint(wire.AppendHeader(nil, format), s.at), int(s.reach))
	for _, t := range s.totals {
		out = wire.AppendUint(wire.AppendBytes(out, t.sketch), t.estimate)
	}
	out = wire.AppendUint(out, len(s.buckets))
	for _, b := range s.buckets {
		if b.apart {
			b.sketch = nil
		}
		out = wire.AppendBytes(wire.AppendUint(wire.AppendUint(out, int(b.level)), b.start), b.sketch)
	}
	return out
}

// Clear removes every bucket.
func (s *Set) Clear() {
	for i := range s.buckets {
		s.buckets[i].sketch, s.buckets[i].changed = nil, true
	}
}

// Viewers returns the estimates, after Store. A horizon that has no total has the estimate of the longest that has.
func (s *Set) Viewers() (v video.Viewers) {
	if len(s.buckets) == 0 {
		return v
	}
	longest := video.LastWeek + int(s.reach)
	for h := range v.Estimates {
		v.Estimates[h] = s.totals[min(h, longest)].estimate
	}
	v.Until = video.Forever
	for _, b := range s.buckets {
		if b.start > s.at {
			v.Until = min(v.Until, b.start)
		}
		for h := range min(longest, video.LastMonth) + 1 {
			if _, length := video.HorizonMinutes(h); b.in(h, s.at) {
				v.Until = min(v.Until, b.start+length)
			}
		}
	}
	// Once all are past every horizon but the last, one more visit leaves a single bucket.
	if last := s.buckets[0]; v.Until == video.Forever && last.level != video.Earlier {
		v.Until = s.at + video.Days.Length()
	}
	return v
}
