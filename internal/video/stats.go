package video

import (
	"slices"

	"freshet/internal/wire"
)

// Times in this file are minutes or hours since the epoch.
const (
	hourMinutes = 60
	// keptMinutes and keptHours are how many buckets of each length Stats keeps.
	keptMinutes = 60
	keptHours   = 7 * 24
	// skew is how many minutes longer a bucket is kept, so that a worker whose clock is ahead
	// cannot trim what a reader with the right time still needs.
	skew = 10

	statsFormat = 1
)

// Expired reports whether an event of the given minute is older than every horizon at minute now.
func Expired(minute, now int64) bool { return minute/hourMinutes <= now/hourMinutes-keptHours }

// buckets are counts per unit of time, oldest first, with no entry for an empty unit.
type buckets struct {
	starts []int64
	counts []int64 // one row of Stats.width per start
}

// Stats are one video's counts: by minute for the last hour and by hour for 7 days.
type Stats struct {
	width          int
	minutes, hours buckets
}

func (s *Stats) row(b *buckets, i int) []int64 { return b.counts[i*s.width : (i+1)*s.width] }

// Add adds counts to the minute bucket and the hour bucket that hold the given minute.
func (s *Stats) Add(minute int64, counts []int64) {
	s.add(&s.minutes, minute, counts)
	s.add(&s.hours, minute/hourMinutes, counts)
}

var noCounts [64]int64

func (s *Stats) add(b *buckets, start int64, counts []int64) {
	i, found := slices.BinarySearch(b.starts, start)
	if !found {
		b.starts = slices.Insert(b.starts, i, start)
		b.counts = slices.Insert(b.counts, i*s.width, noCounts[:s.width]...)
	}
	row := s.row(b, i)
	for c, n := range counts {
		row[c] += n
	}
	if !slices.ContainsFunc(row, func(n int64) bool { return n != 0 }) {
		b.starts = slices.Delete(b.starts, i, i+1)
		b.counts = slices.Delete(b.counts, i*s.width, (i+1)*s.width)
	}
}

// Subtract takes away other's counts, which must not have more counters than s. A count may fall below zero.
func (s *Stats) Subtract(other *Stats) {
	negated := make([]int64, other.width)
	for _, pair := range [...][2]*buckets{{&s.minutes, &other.minutes}, {&s.hours, &other.hours}} {
		for i, start := range pair[1].starts {
			for c, n := range other.row(pair[1], i) {
				negated[c] = -n
			}
			s.add(pair[0], start, negated)
		}
	}
}

// Events returns how many events the stats hold.
func (s *Stats) Events() (n int64) {
	for i := range s.hours.starts {
		n += Events(s.row(&s.hours, i))
	}
	return n
}

// Trim drops the buckets that no horizon needs at minute now.
func (s *Stats) Trim(now int64) {
	s.trim(&s.minutes, oldestMinute(now))
	s.trim(&s.hours, (now-skew)/hourMinutes-keptHours+1)
}

func (s *Stats) trim(b *buckets, oldest int64) {
	i, _ := slices.BinarySearch(b.starts, oldest)
	b.starts = slices.Delete(b.starts, 0, i)
	b.counts = slices.Delete(b.counts, 0, i*s.width)
}

// KeepHours drops the buckets of the hours that have no minute from one minute up to another, and returns how many buckets are left.
func (s *Stats) KeepHours(from, to int64) int {
	first, end := from/hourMinutes, (to-1)/hourMinutes+1
	s.keep(&s.hours, first, end)
	s.keep(&s.minutes, first*hourMinutes, end*hourMinutes)
	return len(s.hours.starts) + len(s.minutes.starts)
}

func (s *Stats) keep(b *buckets, first, end int64) {
	i, _ := slices.BinarySearch(b.starts, end)
	b.starts, b.counts = b.starts[:i], b.counts[:i*s.width]
	s.trim(b, first)
}

// Bucket returns the first minute of the shortest bucket that holds a minute, in stats that were trimmed no later than the minute now.
func Bucket(minute, now int64) int64 {
	if minute >= oldestMinute(now) {
		return minute
	}
	return minute / hourMinutes * hourMinutes
}

// BucketEnd rounds a minute up to the edge of a bucket, as Bucket rounds it down.
func BucketEnd(minute, now int64) int64 {
	if Bucket(minute, now) == minute {
		return minute
	}
	return (minute/hourMinutes + 1) * hourMinutes
}

// Oldest returns the first minute that has not Expired at the minute now.
func Oldest(now int64) int64 { return (now/hourMinutes - keptHours + 1) * hourMinutes }

func oldestMinute(now int64) int64 { return now - skew - keptMinutes + 1 }

// Panes yields counts that give s again when they are passed to Add, each under its Bucket at the minute now.
// An hour's first minute has the counts of all its minutes that are no longer kept.
func (s *Stats) Panes(now int64, visit func(minute int64, counts []int64)) {
	rest := make([]int64, s.width)
	m, _ := slices.BinarySearch(s.minutes.starts, oldestMinute(now))
	for h, hour := range s.hours.starts {
		copy(rest, s.row(&s.hours, h))
		for ; m < len(s.minutes.starts) && s.minutes.starts[m]/hourMinutes <= hour; m++ {
			visit(s.minutes.starts[m], s.row(&s.minutes, m))
			for c, n := range s.row(&s.minutes, m) {
				rest[c] -= n
			}
		}
		if slices.ContainsFunc(rest, func(n int64) bool { return n != 0 }) {
			visit(hour*hourMinutes, rest)
		}
	}
}

// Empty reports whether no bucket is left.
func (s *Stats) Empty() bool { return len(s.hours.starts) == 0 }

// horizon returns the buckets that a horizon is made of, their length in minutes, and how many it spans.
func (s *Stats) horizon(h int) (b *buckets, unit, span int64) {
	b = &s.hours
	if horizons[h].unit == 1 {
		b = &s.minutes
	}
	return b, horizons[h].unit, horizons[h].span
}

// Walk calls visit for each bucket of a horizon at minute now, oldest first, with its first minute.
func (s *Stats) Walk(horizon int, now int64, visit func(minute int64, counts []int64)) {
	b, unit, span := s.horizon(horizon)
	i, _ := slices.BinarySearch(b.starts, now/unit-span+1)
	for ; i < len(b.starts) && b.starts[i] <= now/unit; i++ {
		visit(b.starts[i]*unit, s.row(b, i))
	}
}

// Totals sums each horizon at minute now. stored names the counters that s holds, and wanted those of the result.
func (s *Stats) Totals(now int64, stored, wanted Counters) Totals {
	totals := NewTotals(wanted)
	for h := range Horizons {
		s.Walk(h, now, func(_ int64, counts []int64) { AddNamed(totals.Counts[h], wanted, counts, stored) })
	}
	return totals
}

// AddNamed adds src into dst, matching counters by name. One that dst lacks is left out.
func AddNamed(dst []int64, dstNames Counters, src []int64, srcNames Counters) {
	for i, n := range src {
		if i < Builtin {
			dst[i] += n
		} else if j := slices.Index(dstNames, srcNames[i]); j >= 0 {
			dst[j] += n
		}
	}
}

// NextChange returns the first minute after now at which a bucket enters or leaves a horizon. If
// none will, it returns the minute at which Trim drops the last bucket. The stats must not be empty.
func (s *Stats) NextChange(now int64) int64 {
	next := (s.hours.starts[len(s.hours.starts)-1]+keptHours)*hourMinutes + skew
	for h := range Horizons {
		b, unit, span := s.horizon(h)
		if i, _ := slices.BinarySearch(b.starts, now/unit-span+1); i < len(b.starts) {
			next = min(next, (b.starts[i]+span)*unit)
		}
		if i, _ := slices.BinarySearch(b.starts, now/unit+1); i < len(b.starts) {
			next = min(next, b.starts[i]*unit)
		}
	}
	return next
}

// Append encodes the stats, and the minute at which the shard must next look at them (see NextChange).
func (s *Stats) Append(out []byte, nextExpiry int64) []byte {
	out = wire.AppendUint(wire.AppendHeader(out, statsFormat), nextExpiry)
	for _, b := range [...]*buckets{&s.minutes, &s.hours} {
		out = wire.AppendUint(out, len(b.starts))
		var last int64
		for i, start := range b.starts {
			out = wire.AppendCounts(wire.AppendUint(out, start-last), s.row(b, i))
			last = start
		}
	}
	return out
}

// Decode replaces s with what Append wrote, as rows of width counters, and reuses its memory.
// Empty data gives empty stats and a next expiry of 0.
func (s *Stats) Decode(data []byte, width int) (nextExpiry int64, err error) {
	s.width = width
	s.minutes = buckets{s.minutes.starts[:0], s.minutes.counts[:0]}
	s.hours = buckets{s.hours.starts[:0], s.hours.counts[:0]}
	if len(data) == 0 {
		return 0, nil
	}
	r := wire.Open("a video's statistics", data, statsFormat)
	nextExpiry = r.Uint()
	for _, b := range [...]*buckets{&s.minutes, &s.hours} {
		var start int64
		for i := range r.Len() {
			start += r.Uint()
			b.starts = append(b.starts, start)
			b.counts = append(b.counts, noCounts[:width]...)
			r.Counts(s.row(b, i))
		}
	}
	return nextExpiry, r.Close()
}
