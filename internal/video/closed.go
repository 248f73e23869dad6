package video

// Nearly all of a busy video's buckets get no more counts. Such buckets are closed: they are kept as a block of bytes beside
// their totals, and an update keeps its new counts beside that block. It then takes the same work however old the video is.
//
// This file closes hours and days, whose totals change at most once an hour. They are stored apart from the rest of the
// statistics, so that an update need not even read them. minutes.go closes minutes.

import (
	"fmt"
	"slices"

	"freshet/internal/wire"
)

// closeFrom is the number of buckets from which they are worth closing.
const closeFrom = 8

// ErrNeedsClosed means that statistics were read without their closed hours, and cannot do without them.
// If those were read too, it is damage like any other.
var ErrNeedsClosed = fmt.Errorf("%s lack their closed hours: %w", statsName, wire.ErrMalformed)

// closedHours are some of a series' buckets, from Hours on, in their stored form. None has a count below zero.
type closedHours struct {
	// size is the length of the block, or 0 if no hours are closed. block is nil if it was not read.
	size  int
	block []byte
	// sums has a row for each horizon from LastDay on.
	sums []int64
}

// validity is the minutes, from one up to another, in which the totals of all closed hours hold. It is zero if none are closed.
type validity struct{ from, until int64 }

// HasClosedHours reports whether the statistics have a second part, which Close returned.
func (s *Stats) HasClosedHours() bool { return s.valid.until != 0 }

// Reopened reports whether the statistics had closed hours when they were decoded, and have none now.
func (s *Stats) Reopened() bool { return s.hadClosedHours && !s.HasClosedHours() }

// DecodeAt is Decode and Extend for a caller that wants only the totals at the minute now, or that goes on to add counts,
// Trim at that minute, and Append. It may leave buckets closed, and then aliases the data, which need not have the closed hours.
// Before anything else, such as taking counts away or reading buckets, call Open.
func (s *Stats) DecodeAt(data []byte, width int, now int64, kept *Kept) (nextExpiry int64, err error) {
	p, err := s.decodeClosed(data, width)
	switch {
	case err != nil:
	case p.format != closedFormat || s.reach != kept.Reach() || s.HasClosedHours() && (now < s.valid.from || now >= s.valid.until):
		err = s.Open()
	case now < p.closedAt:
		err = s.try((*Series).openMinutes)
	default:
		err = s.try(func(series *Series) error { return series.advance(now) })
	}
	s.Extend(kept)
	return p.nextExpiry, err
}

// try calls visit with the main series and then with each segment's, until it fails.
func (s *Stats) try(visit func(*Series) error) error {
	err := visit(&s.Series)
	for i := 0; i < len(s.Segments) && err == nil; i++ {
		err = visit(&s.Segments[i].Series)
	}
	return err
}

// any reports whether the main series or a segment's passes a test.
func (s *Stats) any(test func(*Series) bool) bool {
	for i := range s.Segments {
		if test(&s.Segments[i].Series) {
			return true
		}
	}
	return test(&s.Series)
}

// SetClosedHours gives statistics that were decoded without their closed hours what Close returned. They then alias the data.
func (s *Stats) SetClosedHours(data []byte) error {
	s.closedHours = data
	r := wire.NewReader(statsName, data)
	_ = s.try(func(series *Series) error {
		series.hours.block = r.Next(series.hours.size)
		return nil
	})
	return r.Close()
}

// Open decodes the buckets that DecodeAt left closed. It changes nothing if it returns ErrNeedsClosed.
func (s *Stats) Open() error {
	if s.any(func(series *Series) bool { return len(series.hours.block) < series.hours.size }) {
		return ErrNeedsClosed
	}
	s.valid, s.closedHours = validity{}, nil
	return s.try(func(series *Series) error {
		if err := series.openHours(s.reach); err != nil {
			return err
		}
		return series.openMinutes()
	})
}

// OpenIfCrowded calls Open if many hours have gathered beside the closed ones, so that Close can close them all together.
func (s *Stats) OpenIfCrowded() error {
	if s.HasClosedHours() && s.any((*Series).hasHoursToClose) {
		return s.Open()
	}
	return nil
}

func (s *Series) openHours(reach Reach) error {
	if s.hours.size == 0 {
		return nil
	}
	r := wire.Open(statsName, s.hours.block, statsFormat)
	s.hours = closedHours{sums: s.hours.sums[:0]}
	for l := Hours; l <= reach.Level(); l++ {
		s.reopen(l, func() { s.read(&r, l, l) })
	}
	return r.Close()
}

// reopen empties a level, has fill put the closed buckets there, and then adds those that were open.
func (s *Series) reopen(l Level, fill func()) {
	var starts [closeFrom]int64
	var counts [closeFrom * Builtin]int64
	b := &s.levels[l]
	open := buckets{append(starts[:0], b.starts...), append(counts[:0], b.counts...)}
	b.starts, b.counts = b.starts[:0], b.counts[:0]
	fill()
	for i, start := range open.starts {
		s.add(l, start, s.row(&open, i), 1)
	}
}

// hasHoursToClose reports whether a series has many open hours and days. A count below zero must stay open, for a later count to cancel.
func (s *Series) hasHoursToClose() bool {
	return len(s.levels[Hours].starts)+len(s.levels[Days].starts) >= closeFrom && !slices.ContainsFunc(s.levels[Hours:], buckets.hasNegative)
}

// Close closes the buckets that are worth it, in statistics that were just trimmed. Append then writes format 3.
// It returns the closed hours in their stored form, which is to follow what Append writes, or nil if there are none or they were not read.
func (s *Stats) Close() (hours []byte, err error) {
	if !s.HasClosedHours() {
		_ = s.try(func(series *Series) error {
			if series.hasHoursToClose() {
				s.closeHours(series)
			}
			return nil
		})
	}
	return s.closedHours, s.try(func(series *Series) error { return series.closeMinutes(s.trimmed) })
}

// closeHours moves a series' buckets from Hours on to the end of closedHours, and narrows the validity to suit.
func (s *Stats) closeHours(series *Series) {
	if until := series.nextChange(s.trimmed, s.reach, LastDay); s.valid.until == 0 || until < s.valid.until {
		s.valid = validity{Hours.Start(s.trimmed), until}
	}
	sums := series.hours.sums[:0]
	for h := LastDay; h <= LastWeek+int(s.reach); h++ {
		sums = append(sums, noCounts[:s.width]...)
		series.sum(h, s.trimmed, sums[len(sums)-s.width:])
	}
	start, out := len(s.closedHours), slices.Grow(s.closedHours, 12*series.size())
	s.closedHours = series.append(wire.AppendHeader(out, statsFormat), Hours, s.reach.Level())
	series.hours = closedHours{len(s.closedHours) - start, s.closedHours[start:], sums}
	for l := Hours; l < Levels; l++ {
		b := &series.levels[l]
		b.starts, b.counts = b.starts[:0], b.counts[:0]
	}
}
