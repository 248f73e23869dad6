package video

// This file adds up Stats in their stored form. A request for features does that for a thousand values, so it decodes no more than it must.

import (
	"slices"

	"freshet/internal/wire"
)

// AddStored is Add for statistics in their stored form, from a shard that keeps what is given. It reads their buckets
// only if they do not have the totals of the minute now, and decodes them into scratch only if they are closed or need Extend.
// The data need not have its closed hours, unless the result is ErrNeedsClosed. t is then unchanged.
func (t *Totals) AddStored(data []byte, now int64, stored Counters, kept *Kept, scratch *Stats) error {
	if len(data) == 0 {
		return nil
	}
	r, p := readPreamble(data)
	var summary wire.Reader
	summed := len(p.summary) > 0 && now < p.nextExpiry
	if summed {
		summary = wire.Open(statsName, p.summary, statsFormat)
		summed = summary.Uint() <= now
	}
	if p.reach != kept.Reach() || p.format == closedFormat && !summed {
		if _, err := scratch.DecodeAt(data, len(stored), now, kept); err != nil {
			return err
		}
		t.Add(scratch, now, stored)
		return nil
	}
	var onStack [Horizons * 12]int64
	s := storedSums{Totals: t, stored: stored, reach: p.reach, sums: slices.Grow(onStack[:0], Horizons*len(stored))[:Horizons*len(stored)]}
	if summed {
		s.direct = t.hasOnly(stored, p.reach)
		s.addSummary(&summary, &t.Counts)
		for summary.More() {
			s.addSummary(&summary, t.segment(string(summary.Bytes())))
		}
		t.setViewers(p.viewers)
		return summary.Close()
	}
	s.addSeries(&r, &t.Counts, now, p.format == plainFormat)
	if p.format != plainFormat { // only the segments matter of what follows
		for range r.Len() {
			s.addSeries(&r, t.segment(string(r.Bytes())), now, false)
		}
		r.Rest()
	}
	t.setViewers(p.viewers)
	return r.Close()
}

// hasOnly reports whether t has the given counters, in their order, and every horizon up to a reach and no other.
func (t *Totals) hasOnly(counters Counters, reach Reach) bool {
	return (t.Counts[LastMonth] != nil) == (reach >= Month) && (t.Counts[AllTime] != nil) == (reach == Always) &&
		len(counters) == len(t.Counters) && slices.Equal(counters[Builtin:], t.Counters[Builtin:])
}

// storedSums adds one stored value to Totals, a series at a time.
type storedSums struct {
	*Totals
	stored Counters
	reach  Reach
	// direct is set if the Totals have just the stored counters and horizons, so that a summary can be added straight to them.
	direct bool
	// sums has a row of the stored counters for each horizon.
	sums []int64
}

func (s *storedSums) row(h int) []int64 { return s.sums[h*len(s.stored):][:len(s.stored)] }

// addTo adds the sums to counts, unless that is nil. A longer horizon has what the longest that is kept has.
func (s *storedSums) addTo(counts *Counts) {
	for h := 0; h < Horizons && counts != nil; h++ {
		if counts[h] != nil {
			AddNamed(counts[h], s.Counters, s.row(min(h, LastWeek+int(s.reach))), s.stored)
		}
	}
}

// addSummary reads what Stats.appendSums wrote.
func (s *storedSums) addSummary(r *wire.Reader, counts *Counts) {
	if counts != nil && s.direct {
		for h := range BuiltinHorizons + int(s.reach) {
			r.AddCounts(counts[h])
		}
		return
	}
	clear(s.sums)
	for h := range BuiltinHorizons + int(s.reach) {
		r.AddCounts(s.row(h))
	}
	s.addTo(counts)
}

// addSeries reads what Series.append wrote in the plain format, or else a series of format 2.
func (s *storedSums) addSeries(r *wire.Reader, counts *Counts, now int64, plain bool) {
	longest := LastWeek + int(s.reach)
	var block []byte
	if !plain {
		block = r.Bytes()
	}
	for h := LastDay; len(block) > 0 && h <= longest; h++ {
		r.AddCounts(s.row(h)) // the block's totals may be out of date, so they are passed over
	}
	clear(s.sums)
	if len(block) > 0 {
		closed := wire.Open(statsName, block, statsFormat)
		s.addBuckets(&closed, Hours, now)
		if closed.Close() != nil {
			r.Fail()
		}
	}
	s.addBuckets(r, Minutes, now)
	for h := LastDay; h < longest; h++ {
		longer := s.row(h + 1)
		for c, n := range s.row(h) {
			longer[c] += n
		}
	}
	s.addTo(counts)
}

// addBuckets reads the levels from the given one on. From LastDay on, each horizon contains the one before it.
// So a bucket is added only to the shortest horizon that has it, and addSeries then adds each horizon to the next.
func (s *storedSums) addBuckets(r *wire.Reader, from Level, now int64) {
	longest := LastWeek + int(s.reach)
	for l := from; l <= s.reach.Level(); l++ {
		n := r.Len()
		if n == 0 {
			continue
		}
		first, last := [Levels]int{LastHour, LastDay, LastMonth, AllTime}[l], longest
		if l == Minutes {
			last = LastHour
		}
		var starts [Horizons]int64
		for h := first; h <= last; h++ {
			starts[h] = HorizonStart(h, now)
		}
		var start int64
		for range n {
			start += r.Uint() * l.Length()
			h := first
			for h <= last && start < starts[h] {
				h++
			}
			if h <= last && start <= now {
				r.AddCounts(s.row(h))
			} else {
				var skipped [len(noCounts)]int64
				r.AddCounts(skipped[:len(s.stored)])
			}
		}
	}
}
