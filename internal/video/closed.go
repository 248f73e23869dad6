package video

// Most of a busy video's buckets are hours and days, whose totals change at most once an hour. So format 2 stores them closed:
// as a block of bytes, beside their totals and the minutes for which those hold. An update within those minutes copies
// the block without decoding it, and keeps its new counts beside it. It then takes the same work however old the video is.

import (
	"slices"

	"freshet/internal/wire"
)

// closeFrom is the number of buckets from which they are worth closing.
const closeFrom = 8

// closedBuckets are some of a series' buckets, from Hours on, in their stored form. None has a count below zero.
type closedBuckets struct {
	block []byte
	// sums has a row for each horizon from LastDay on.
	sums []int64
}

// validity is the minutes, from one up to another, in which the totals of all closed buckets hold. It is zero if none are closed.
type validity struct{ from, until int64 }

// DecodeForUpdate is Decode and Extend for a caller that goes on to add counts, Trim at the minute now, and Append.
// It may leave old buckets closed. Before anything else, such as taking counts away or reading buckets, call Open.
func (s *Stats) DecodeForUpdate(data []byte, width int, now int64, kept *Kept) (nextExpiry int64, err error) {
	nextExpiry, err = s.decodeClosed(data, width)
	if err == nil && (now < s.valid.from || now >= s.valid.until || s.reach != kept.Reach()) {
		err = s.Open()
	}
	s.Extend(kept)
	return nextExpiry, err
}

// Open decodes the buckets that DecodeForUpdate left closed.
func (s *Stats) Open() error {
	s.valid = validity{}
	err := s.open(s.reach)
	for i := 0; i < len(s.Segments) && err == nil; i++ {
		err = s.Segments[i].open(s.reach)
	}
	return err
}

func (s *Series) open(reach Reach) error {
	if len(s.closed.block) == 0 {
		return nil
	}
	r, recent := wire.Open(statsName, s.closed.block, statsFormat), Series{width: s.width}
	for l := Hours; l < Levels; l++ {
		b := &s.levels[l]
		recent.levels[l] = buckets{slices.Clone(b.starts), slices.Clone(b.counts)}
		b.starts, b.counts = b.starts[:0], b.counts[:0]
	}
	s.read(&r, Hours, reach.Level())
	s.AddSeries(&recent, 1)
	s.closed = closedBuckets{sums: s.closed.sums[:0]}
	return r.Close()
}

// worthClosing reports whether a series has many buckets to close. A count below zero must stay open, for a later count to cancel.
func (s *Series) worthClosing() bool {
	return len(s.closed.block) == 0 && len(s.levels[Hours].starts)+len(s.levels[Days].starts) >= closeFrom &&
		!slices.ContainsFunc(s.levels[Hours:], func(b buckets) bool { return len(b.counts) > 0 && slices.Min(b.counts) < 0 })
}

// appendSeries encodes a series in format 2: its closed block and that block's totals, and then its other buckets.
// It closes the buckets if they were just trimmed and are many, and narrows valid to suit.
func (s *Stats) appendSeries(out []byte, series *Series, valid *validity) []byte {
	last := s.reach.Level()
	if s.trimmed == 0 || !series.worthClosing() {
		out = wire.AppendBytes(out, series.closed.block)
		for sums := range slices.Chunk(series.closed.sums, s.width) {
			out = wire.AppendCounts(out, sums)
		}
		return series.append(out, Minutes, last)
	}
	var block [4 << 10]byte
	out = wire.AppendBytes(out, series.append(wire.AppendHeader(block[:0], statsFormat), Hours, last))
	out = series.append(s.appendSums(out, series, LastDay), Minutes, Minutes)
	for range last {
		out = append(out, 0) // no bucket of this level is open
	}
	if until := series.nextChange(s.trimmed, s.reach, LastDay); valid.until == 0 || until < valid.until {
		valid.until = until
	}
	valid.from = s.trimmed
	return out
}

// readSeries reads what appendSeries wrote into a series that was just reset. The series then aliases the data.
func (s *Stats) readSeries(r *wire.Reader, series *Series) {
	series.closed.block = r.Bytes()
	for h := LastDay; len(series.closed.block) > 0 && h <= LastWeek+int(s.reach); h++ {
		series.closed.sums = append(series.closed.sums, noCounts[:s.width]...)
		r.Counts(series.closed.sums[(h-LastDay)*s.width:])
	}
	series.read(r, Minutes, s.reach.Level())
}
