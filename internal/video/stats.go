package video

import (
	"slices"
	"strings"
)

// maxStoredSegments bounds the segments of one video, including those that the settings no longer list.
const maxStoredSegments = 128

// Stats are the statistics of one video, one user, or one author's videos in one shard. All have a Series of counts.
// The other fields are empty unless some of the Features are on. Decode sets a Stats up, even from no data.
type Stats struct {
	Series
	reach Reach
	// trimmed is the minute of the latest Trim since Decode, or 0.
	trimmed int64
	// closedHours has the blocks of all the series' closed hours, end to end, if they were read.
	closedHours    []byte
	valid          validity
	hadClosedHours bool

	// Segments are a video's counts for each value of a dimension, sorted by name.
	Segments []Segment
	// Viewers are the estimates of a video's distinct viewers.
	Viewers Viewers
	// Author is the one whose statistics in this shard include the video's, if any.
	Author string

	// Taste is what a user has done with their latest videos.
	Taste Taste
	// Erased is when a user was last erased, in epoch milliseconds. Their events up to then count for nothing.
	Erased int64
}

// Segment is the counts of the events that have one value of a dimension.
type Segment struct {
	// Name is the dimension and the value, such as "surface:home".
	Name string
	Series
}

// Viewers are estimates that were made from a video's sketches, which are too large to read with its counts.
type Viewers struct {
	Estimates [Horizons]int64
	// Until is the minute at which they must be made again. It is 0 if the video has no sketches.
	Until int64
}

// Due reports whether the estimates are out of date at the minute now.
func (v Viewers) Due(now int64) bool { return v.Until != 0 && v.Until <= now }

// AddToSegment adds counts to the segment of that name. They are left out if the video has no room for another segment.
func (s *Stats) AddToSegment(name string, minute int64, counts []int64) {
	if segment := s.segment(name); segment != nil {
		segment.Add(minute, counts)
	}
}

func (s *Stats) segment(name string) *Segment {
	i, found := slices.BinarySearchFunc(s.Segments, name, func(g Segment, name string) int { return strings.Compare(g.Name, name) })
	if !found && len(s.Segments) >= maxStoredSegments {
		return nil
	} else if !found {
		s.Segments = slices.Insert(s.Segments, i, Segment{Name: name, Series: Series{width: s.width}})
	}
	return &s.Segments[i]
}

// each calls visit with the main series and then with each segment's. It removes the segments that end up empty.
func (s *Stats) each(visit func(*Series)) {
	visit(&s.Series)
	for i := range s.Segments {
		visit(&s.Segments[i].Series)
	}
	s.Segments = slices.DeleteFunc(s.Segments, func(g Segment) bool { return g.size() == 0 })
}

// Subtract takes away other's counts, in its segments too. If other has a longer reach then s gets that,
// since s must keep counts below zero for as long as the counts that they cancel are kept.
func (s *Stats) Subtract(other *Stats) {
	s.reach = max(s.reach, other.reach)
	s.AddSeries(&other.Series, -1)
	for i := range other.Segments {
		if segment := s.segment(other.Segments[i].Name); segment != nil {
			segment.AddSeries(&other.Segments[i].Series, -1)
		}
	}
}

// Extend gives statistics that were just decoded the reach that their shard keeps now. A shard trims
// a value only when it changes it, so one may still have buckets that had expired when a longer horizon
// was turned on. Those are dropped first, or the totals would depend on when the value last changed.
func (s *Stats) Extend(kept *Kept) {
	for ; s.reach < kept.Reach(); s.reach++ {
		first := kept.Firsts[s.reach]
		s.each(func(series *Series) { series.keep(first, Forever) })
		s.Taste.dropBefore(first)
	}
}

// Reorder turns open statistics whose counts are those that from names into ones of to, which must have all those counters.
func (s *Stats) Reorder(from, to Counters) {
	if slices.Equal(from, to) {
		return
	}
	reorder := func(counts []int64) []int64 {
		out := make([]int64, len(counts)/len(from)*len(to))
		for row := range len(counts) / len(from) {
			AddNamed(out[row*len(to):][:len(to)], to, counts[row*len(from):][:len(from)], from)
		}
		return out
	}
	s.each(func(series *Series) {
		series.width = len(to)
		for l := range series.levels {
			series.levels[l].counts = reorder(series.levels[l].counts)
		}
	})
	for i := range s.Taste.Entries {
		s.Taste.Entries[i].Counts = reorder(s.Taste.Entries[i].Counts)
	}
}

// Trim moves on, or drops, the buckets that are too old at the minute now.
func (s *Stats) Trim(now int64) {
	s.trimmed = now
	s.each(func(series *Series) { series.trim(now, s.reach) })
	s.Taste.dropBefore(s.reach.Level().Oldest(now))
}

// KeepSpan drops the buckets that are wholly outside the hours from one minute up to another, and returns how many are left.
// It keeps all of a user's taste, since what that forgets depends on all of it, and all the counts of a video
// that has viewers, since those go when the counts do.
func (s *Stats) KeepSpan(from, to int64) (buckets int) {
	if s.Viewers.Until != 0 {
		from, to = 0, Forever
	}
	s.each(func(series *Series) {
		series.keep(Hours.Start(from), Hours.Start(to-1)+hourMinutes)
		buckets += series.size()
	})
	return buckets + len(s.Taste.Entries)
}

// Erase removes all that the statistics hold, and notes the time in epoch milliseconds.
func (s *Stats) Erase(at int64) {
	*s = Stats{Series: Series{width: s.width}, reach: s.reach, hadClosedHours: s.hadClosedHours, Erased: at}
}

// Empty reports whether nothing is left to store.
func (s *Stats) Empty() bool {
	return !s.HasCounts() && len(s.Segments) == 0 && len(s.Taste.Entries) == 0 && s.Erased == 0
}

// NextChange returns the first minute after now at which the passing of time alone changes the totals, or
// lets Trim drop all that is left. It returns Forever if neither will happen.
func (s *Stats) NextChange(now int64) int64 {
	next := s.nextChange(now, s.reach, LastHour)
	if s.valid.until != 0 {
		next = min(next, s.valid.until)
	}
	for i := range s.Segments {
		next = min(next, s.Segments[i].nextChange(now, s.reach, LastHour))
	}
	if s.Viewers.Until != 0 {
		next = min(next, s.Viewers.Until)
	}
	if n := len(s.Taste.Entries); n > 0 {
		next = min(next, s.reach.Level().leaves(s.Taste.Entries[n-1].Minute))
	}
	return next
}
