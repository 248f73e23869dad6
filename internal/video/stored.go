package video

// This file is the stored form of Stats. Format 1 has the minutes and hours of one series. Format 2 is
// for statistics that have anything more, and also holds their totals, so that most readers decode no bucket.

import (
	"encoding/binary"

	"freshet/internal/wire"
)

const (
	plainFormat, statsFormat = 1, 2
	statsName                = "a video's statistics"
	// summaryFrom is the number of buckets from which the totals are stored too. Fewer are about as quick to add up.
	summaryFrom = 16
)

func (s *Stats) isPlain() bool {
	return s.reach == Week && len(s.Segments) == 0 && s.Viewers.Until == 0 && s.Author == "" && s.Taste.isZero() && s.Erased == 0 &&
		len(s.closed.block) == 0
}

// Append encodes the statistics, and the minute at which the shard must next look at them, which is their NextChange or 0.
func (s *Stats) Append(out []byte, nextExpiry int64) []byte {
	if s.isPlain() {
		return s.append(wire.AppendUint(wire.AppendHeader(out, plainFormat), nextExpiry), Minutes, Hours)
	}
	out = wire.AppendUint(wire.AppendUint(wire.AppendHeader(out, statsFormat), nextExpiry), int(s.reach))
	out = wire.AppendUint(out, s.Viewers.Until)
	if s.Viewers.Until != 0 {
		out = wire.AppendCounts(out, s.Viewers.Estimates[:])
	}
	var summary [512]byte
	out = wire.AppendBytes(out, s.appendSummary(summary[:0]))
	valid := s.valid
	out = wire.AppendUint(s.appendSeries(out, &s.Series, &valid), len(s.Segments))
	for i := range s.Segments {
		out = s.appendSeries(wire.AppendBytes(out, s.Segments[i].Name), &s.Segments[i].Series, &valid)
	}
	out = wire.AppendUint(wire.AppendUint(out, valid.from), valid.until)
	return s.Taste.append(wire.AppendUint(wire.AppendBytes(out, s.Author), s.Erased))
}

// appendSummary encodes the minute of the latest Trim and each series' totals then. They hold until the next expiry.
func (s *Stats) appendSummary(out []byte) []byte {
	buckets := s.size()
	for i := range s.Segments {
		buckets += s.Segments[i].size()
	}
	if s.trimmed == 0 || buckets < summaryFrom {
		return out
	}
	out = s.appendSums(wire.AppendUint(wire.AppendHeader(out, statsFormat), s.trimmed), &s.Series, LastHour)
	for i := range s.Segments {
		out = s.appendSums(wire.AppendBytes(out, s.Segments[i].Name), &s.Segments[i].Series, LastHour)
	}
	return out
}

// appendSums encodes a series' totals at the latest Trim, from the shortest horizon given.
func (s *Stats) appendSums(out []byte, series *Series, shortest int) []byte {
	var sums [len(noCounts)]int64
	for h := shortest; h <= LastWeek+int(s.reach); h++ {
		clear(sums[:s.width])
		series.sum(h, s.trimmed, sums[:s.width])
		out = wire.AppendCounts(out, sums[:s.width])
	}
	return out
}

// preamble is what comes before the buckets.
type preamble struct {
	plain      bool
	nextExpiry int64
	reach      Reach
	viewers    Viewers
	summary    []byte
}

func readPreamble(data []byte) (wire.Reader, preamble) {
	r := wire.Open(statsName, data, statsFormat)
	p := preamble{plain: len(data) < 2 || data[1] == plainFormat, nextExpiry: r.Uint()}
	if p.plain {
		return r, p
	}
	p.reach, p.viewers.Until = Reach(r.Uint()), r.Uint()
	if p.reach < Week || p.reach > Always {
		p.reach = Week
		r.Fail()
	}
	if p.viewers.Until != 0 {
		r.Counts(p.viewers.Estimates[:])
	}
	p.summary = r.Bytes()
	return r, p
}

// StoredViewers returns the Viewers of statistics in their stored form, without decoding the rest.
func StoredViewers(data string) Viewers {
	const longest = 2 + (4+Horizons)*binary.MaxVarintLen64 // of all that comes before the summary
	_, p := readPreamble([]byte(data[:min(len(data), longest)]))
	return p.viewers
}

// Decode replaces s with what Append wrote, as rows of width counters, and reuses its memory.
// Empty data gives empty statistics and a next expiry of 0.
func (s *Stats) Decode(data []byte, width int) (nextExpiry int64, err error) {
	if nextExpiry, err = s.decodeClosed(data, width); err == nil {
		err = s.Open()
	}
	return nextExpiry, err
}

// decodeClosed is Decode, but leaves the closed buckets as they are. It then aliases the data.
func (s *Stats) decodeClosed(data []byte, width int) (nextExpiry int64, err error) {
	*s = Stats{Series: s.Series, Segments: s.Segments[:0], Taste: Taste{memory: s.Taste.memory}}
	s.reset(width)
	if len(data) == 0 {
		return 0, nil
	}
	r, p := readPreamble(data)
	s.reach, s.Viewers = p.reach, p.viewers
	if p.plain {
		s.read(&r, Minutes, Hours)
		return p.nextExpiry, r.Close()
	}
	s.readSeries(&r, &s.Series)
	n := r.Len()
	if n > maxStoredSegments {
		n = 0
		r.Fail()
	}
	for i := range n {
		if i == cap(s.Segments) {
			s.Segments = append(s.Segments, Segment{})
		}
		s.Segments = s.Segments[:i+1] // the segment that was there before lends its memory
		segment := &s.Segments[i]
		if name := r.Bytes(); segment.Name != string(name) {
			segment.Name = string(name)
		}
		segment.reset(width)
		s.readSeries(&r, &segment.Series)
	}
	s.valid = validity{r.Uint(), r.Uint()}
	s.Author, s.Erased = r.Text(), r.Uint()
	s.Taste.read(&r, width)
	return p.nextExpiry, r.Close()
}
