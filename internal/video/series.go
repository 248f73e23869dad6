package video

import (
	"slices"

	"freshet/internal/wire"
)

// buckets are the counts of one level, oldest first, with no entry for an empty bucket.
type buckets struct {
	starts []int64 // in units of the level's length
	counts []int64 // one row of Series.width per start
}

func (b buckets) hasNegative() bool { return len(b.counts) > 0 && slices.Min(b.counts) < 0 }

// Series is counts over time. A count is added to its minute and to its hour. When the hour is too old to keep, its
// counts move on to their day, and from there to the one bucket of all that is earlier, as far as the reach goes.
// So the levels from Hours on hold each count exactly once.
type Series struct {
	width  int
	levels [Levels]buckets
	// These have the buckets that are closed, which levels lacks. A bucket's counts may be partly open and partly closed.
	minutes closedMinutes
	hours   closedHours
}

var noCounts [64]int64

func isCount(n int64) bool { return n != 0 }

func addCounts(sums, counts []int64) {
	for c, n := range counts {
		sums[c] += n
	}
}

func (s *Series) reset(width int) {
	s.width, s.hours = width, closedHours{sums: s.hours.sums[:0]}
	s.minutes.reset()
	for l := range s.levels {
		b := &s.levels[l]
		b.starts, b.counts = b.starts[:0], b.counts[:0]
	}
}

func (s *Series) row(b *buckets, i int) []int64 { return b.counts[i*s.width : (i+1)*s.width] }

// Add adds counts, which may be negative, at the given minute.
func (s *Series) Add(minute int64, counts []int64) {
	s.add(Minutes, minute, counts, 1)
	s.add(Hours, minute/hourMinutes, counts, 1)
}

func (s *Series) add(l Level, start int64, counts []int64, sign int64) {
	b := &s.levels[l]
	i, found := slices.BinarySearch(b.starts, start)
	if !found {
		b.starts = slices.Insert(b.starts, i, start)
		b.counts = slices.Insert(b.counts, i*s.width, noCounts[:s.width]...)
	}
	row := s.row(b, i)
	for c, n := range counts {
		row[c] += sign * n
	}
	if !slices.ContainsFunc(row, isCount) {
		b.starts = slices.Delete(b.starts, i, i+1)
		b.counts = slices.Delete(b.counts, i*s.width, (i+1)*s.width)
	}
}

// AddSeries adds other's counts if sign is 1, and takes them away if it is -1. A count may fall below
// zero. Other must not have more counters than s.
func (s *Series) AddSeries(other *Series, sign int64) {
	for l := range Levels {
		for i, start := range other.levels[l].starts {
			s.add(l, start, other.row(&other.levels[l], i), sign)
		}
	}
}

// HasCounts reports whether any bucket is left.
func (s *Series) HasCounts() bool {
	return len(s.levels[Hours].starts)+len(s.levels[Days].starts)+len(s.levels[Earlier].starts)+s.hours.size > 0
}

// Events returns how many events the series holds.
func (s *Series) Events() (n int64) {
	s.Walk(AllTime, Forever-1, func(_ int64, counts []int64) { n += Events(counts) })
	return n
}

// size returns the number of buckets, or about that if some are closed.
func (s *Series) size() int {
	n := (s.hours.size + len(s.minutes.block) + 2) / 3
	for l := range s.levels {
		n += len(s.levels[l].starts)
	}
	return n
}

// trim moves on, or drops, the buckets that are too old for their level at the minute now.
func (s *Series) trim(now int64, reach Reach) {
	for l := range Earlier {
		b := &s.levels[l]
		if len(b.starts) == 0 || b.starts[0]*l.Length() >= l.Oldest(now) {
			continue
		}
		old, _ := slices.BinarySearch(b.starts, l.Oldest(now)/l.Length())
		for i := 0; i < old && l >= Hours && l < reach.Level(); i++ {
			s.add(l+1, b.starts[i]*l.Length()/(l+1).Length(), s.row(b, i), 1)
		}
		b.starts, b.counts = slices.Delete(b.starts, 0, old), slices.Delete(b.counts, 0, old*s.width)
	}
}

// keep drops the buckets that have no minute from one minute up to another.
func (s *Series) keep(from, to int64) {
	for l := range Levels {
		b := &s.levels[l]
		first, _ := slices.BinarySearch(b.starts, from/l.Length())
		end, _ := slices.BinarySearch(b.starts, (to-1)/l.Length()+1)
		b.starts, b.counts = slices.Delete(b.starts[:end], 0, first), slices.Delete(b.counts[:end*s.width], 0, first*s.width)
	}
}

// Panes yields counts that give s again when they are passed to Add and trimmed at the minute now.
// An hour's first minute has the counts of all its minutes that are no longer kept.
func (s *Series) Panes(now int64, visit func(minute int64, counts []int64)) {
	for l := Earlier; l > Hours; l-- {
		for i, start := range s.levels[l].starts {
			visit(start*l.Length(), s.row(&s.levels[l], i))
		}
	}
	minutes, hours, rest := &s.levels[Minutes], &s.levels[Hours], make([]int64, s.width)
	m, _ := slices.BinarySearch(minutes.starts, Minutes.Oldest(now))
	for h, hour := range hours.starts {
		copy(rest, s.row(hours, h))
		for ; m < len(minutes.starts) && minutes.starts[m]/hourMinutes <= hour; m++ {
			visit(minutes.starts[m], s.row(minutes, m))
			for c, n := range s.row(minutes, m) {
				rest[c] -= n
			}
		}
		if slices.ContainsFunc(rest, isCount) {
			visit(hour*hourMinutes, rest)
		}
	}
}

// Walk calls visit for each bucket of a horizon at the minute now, oldest first, with its first minute.
func (s *Series) Walk(horizon int, now int64, visit func(minute int64, counts []int64)) {
	first, top := HorizonStart(horizon, now), horizons[horizon].level
	for l := top; l >= min(top, Hours); l-- {
		b, length := &s.levels[l], l.Length()
		i, _ := slices.BinarySearch(b.starts, first/length)
		for ; i < len(b.starts) && b.starts[i] <= now/length; i++ {
			visit(b.starts[i]*length, s.row(b, i))
		}
	}
}

// sum adds a horizon's counts at the minute now to sums, which is as wide as s.
func (s *Series) sum(horizon int, now int64, sums []int64) {
	if horizon == LastHour {
		addCounts(sums, s.minutes.sums)
	} else if s.hours.size > 0 {
		addCounts(sums, s.hours.sums[(horizon-LastDay)*s.width:][:s.width])
	}
	s.Walk(horizon, now, func(_ int64, counts []int64) { addCounts(sums, counts) })
}

// nextChange returns the first minute after now at which a bucket enters or leaves a horizon, from the shortest one given. If none will, it
// returns the minute at which trim drops the last bucket or moves it to the last level, or else Forever.
func (s *Series) nextChange(now int64, reach Reach, shortest int) int64 {
	next := int64(Forever)
	for l := Hours; l < Earlier; l++ {
		if starts := s.levels[l].starts; len(starts) > 0 {
			next = min(reach.Level(), Days).leaves(starts[len(starts)-1] * l.Length())
			break
		}
	}
	if shortest == LastHour {
		next = min(next, s.minutes.nextChange())
	}
	for h := shortest; h <= min(LastWeek+int(reach), LastMonth); h++ {
		top := horizons[h].level
		_, span := HorizonMinutes(h)
		for l := top; l >= min(top, Hours); l-- {
			starts, length := s.levels[l].starts, l.Length()
			if i, _ := slices.BinarySearch(starts, HorizonStart(h, now)/length); i < len(starts) {
				next = min(next, top.Start(starts[i]*length)+span)
			}
			if i, _ := slices.BinarySearch(starts, now/length+1); i < len(starts) {
				next = min(next, starts[i]*length)
			}
		}
	}
	return next
}

// append encodes the buckets of some levels, other than the closed ones.
func (s *Series) append(out []byte, first, last Level) []byte {
	for l := first; l <= last; l++ {
		b := &s.levels[l]
		out = wire.AppendUint(out, len(b.starts))
		var before int64
		for i, start := range b.starts {
			out = wire.AppendCounts(wire.AppendUint(out, start-before), s.row(b, i))
			before = start
		}
	}
	return out
}

// read reads what append wrote into levels that are empty.
func (s *Series) read(r *wire.Reader, first, last Level) {
	for l := first; l <= last; l++ {
		b, n := &s.levels[l], r.Len()
		b.starts, b.counts = slices.Grow(b.starts, n+1)[:n], slices.Grow(b.counts, (n+1)*s.width)[:n*s.width]
		var start int64
		for i := range n {
			start += r.Uint()
			b.starts[i] = start
			r.Counts(s.row(b, i))
		}
	}
}
