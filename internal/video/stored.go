package video

// This file is the stored form of Stats. Format 1 has the minutes and hours of one series. Format 2 is
// for statistics that have anything more, and also holds their totals, so that most readers decode no bucket.
// Format 3 is for statistics that have closed buckets. It is format 2 with a place for closed minutes, and with the closed hours at the
// end, where they can be cut off. Format 2 has them among the series; that is still read, but is not written.

import (
	"encoding/binary"

	"freshet/internal/wire"
)

const (
	plainFormat, statsFormat, closedFormat = 1, 2, 3

	statsName = "a video's statistics"
	// summaryFrom is the number of buckets from which the totals are stored too. Fewer are about as quick to add up.
	summaryFrom = 16
)

// format returns the earliest format that can hold the statistics.
func (s *Stats) format() byte {
	switch {
	case s.HasClosedHours() || s.any(func(series *Series) bool { return len(series.minutes.block) > 0 }):
		return closedFormat
	case s.reach == Week && len(s.Segments) == 0 && s.Viewers.Until == 0 && s.Author == "" && s.Taste.isZero() && s.Erased == 0:
		return plainFormat
	}
	return statsFormat
}

// MayHaveClosedHours reports whether statistics in their stored form have the format that allows a second part.
func MayHaveClosedHours(data string) bool { return len(data) > 1 && data[1] == closedFormat }

// Append encodes the statistics without their closed hours, and the minute at which the shard must next look at them, which is their NextChange or 0.
func (s *Stats) Append(out []byte, nextExpiry int64) []byte {
	format := s.format()
	out = wire.AppendUint(wire.AppendHeader(out, format), nextExpiry)
	if format == plainFormat {
		return s.append(out, Minutes, Hours)
	}
	out = wire.AppendUint(wire.AppendUint(out, int(s.reach)), s.Viewers.Until)
	if s.Viewers.Until != 0 {
		out = wire.AppendCounts(out, s.Viewers.Estimates[:])
	}
	var summary [512]byte
	out = wire.AppendBytes(out, s.appendSummary(summary[:0]))
	if format == closedFormat {
		out = wire.AppendUint(out, s.trimmed)
	}
	out = wire.AppendUint(s.appendSeries(out, &s.Series, format), len(s.Segments))
	for i := range s.Segments {
		out = s.appendSeries(wire.AppendBytes(out, s.Segments[i].Name), &s.Segments[i].Series, format)
	}
	out = wire.AppendUint(wire.AppendUint(out, s.valid.from), s.valid.until)
	return s.Taste.append(wire.AppendUint(wire.AppendBytes(out, s.Author), s.Erased))
}

// appendSeries encodes a series: its closed minutes, the size and the totals of its closed hours, and then its open buckets.
func (s *Stats) appendSeries(out []byte, series *Series, format byte) []byte {
	if c := &series.minutes; format == closedFormat {
		out = wire.AppendBytes(out, c.block)
		if len(c.block) > 0 {
			out = wire.AppendCounts(wire.AppendUint(wire.AppendUint(out, s.trimmed-c.last), c.edge), c.sums)
		}
	}
	out = wire.AppendUint(out, series.hours.size)
	for sums := series.hours.sums; len(sums) > 0; sums = sums[s.width:] {
		out = wire.AppendCounts(out, sums[:s.width])
	}
	return series.append(out, Minutes, s.reach.Level())
}

// readSeries reads what appendSeries wrote into a series that was just reset. The series then aliases the data.
func (s *Stats) readSeries(r *wire.Reader, series *Series, p *preamble) {
	minutes, hours := &series.minutes, &series.hours
	if p.format == closedFormat {
		minutes.block = r.Bytes()
	}
	if len(minutes.block) > 0 {
		minutes.last, minutes.edge, minutes.sums = p.closedAt-r.Uint(), int(r.Uint()), append(minutes.sums, noCounts[:s.width]...)
		r.AddCounts(minutes.sums)
	}
	hours.size = int(r.Uint())
	if hours.size < 0 || minutes.edge < 0 || minutes.edge > len(minutes.block) {
		r.Fail()
	} else if p.format != closedFormat {
		hours.block = r.Next(hours.size)
	}
	for h := LastDay; hours.size > 0 && h <= LastWeek+int(s.reach); h++ {
		hours.sums = append(hours.sums, noCounts[:s.width]...)
		r.AddCounts(hours.sums[(h-LastDay)*s.width:])
	}
	series.read(r, Minutes, s.reach.Level())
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
	out = s.appendSums(wire.AppendUint(wire.AppendHeader(out, statsFormat), s.trimmed), &s.Series)
	for i := range s.Segments {
		out = s.appendSums(wire.AppendBytes(out, s.Segments[i].Name), &s.Segments[i].Series)
	}
	return out
}

// appendSums encodes a series' totals at the latest Trim.
func (s *Stats) appendSums(out []byte, series *Series) []byte {
	var sums [len(noCounts)]int64
	for h := range BuiltinHorizons + int(s.reach) {
		clear(sums[:s.width])
		series.sum(h, s.trimmed, sums[:s.width])
		out = wire.AppendCounts(out, sums[:s.width])
	}
	return out
}

// preamble is what comes before the buckets.
type preamble struct {
	format     byte
	nextExpiry int64
	reach      Reach
	viewers    Viewers
	summary    []byte
	// closedAt is the minute at which statistics of format 3 were trimmed.
	closedAt int64
}

func readPreamble(data []byte) (wire.Reader, preamble) {
	r := wire.Open(statsName, data, closedFormat)
	p := preamble{format: plainFormat, nextExpiry: r.Uint()}
	if len(data) < 2 || data[1] == plainFormat {
		return r, p
	}
	p.format = data[1]
	p.reach, p.viewers.Until = Reach(r.Uint()), r.Uint()
	if p.reach < Week || p.reach > Always {
		p.reach = Week
		r.Fail()
	}
	if p.viewers.Until != 0 {
		r.Counts(p.viewers.Estimates[:])
	}
	p.summary = r.Bytes()
	if p.format == closedFormat {
		p.closedAt = r.Uint()
	}
	return r, p
}

// StoredViewers returns the Viewers of statistics in their stored form, without decoding the rest.
func StoredViewers(data string) Viewers {
	const longest = 2 + (4+Horizons)*binary.MaxVarintLen64 // of all that comes before the summary
	_, p := readPreamble([]byte(data[:min(len(data), longest)]))
	return p.viewers
}

// Decode replaces s with what Append wrote, followed by any closed hours, as rows of width counters, and reuses its memory.
// Empty data gives empty statistics and a next expiry of 0.
func (s *Stats) Decode(data []byte, width int) (nextExpiry int64, err error) {
	p, err := s.decodeClosed(data, width)
	if err == nil {
		err = s.Open()
	}
	return p.nextExpiry, err
}

// decodeClosed is Decode, but leaves the closed buckets as they are. It then aliases the data.
func (s *Stats) decodeClosed(data []byte, width int) (preamble, error) {
	// Assigning a whole Stats would copy the Series twice.
	s.reach, s.trimmed, s.closedHours, s.valid, s.hadClosedHours = Week, 0, nil, validity{}, false
	s.Segments, s.Viewers, s.Author, s.Taste, s.Erased = s.Segments[:0], Viewers{}, "", Taste{memory: s.Taste.memory}, 0
	s.reset(width)
	if len(data) == 0 {
		return preamble{}, nil
	}
	r, p := readPreamble(data)
	s.reach, s.Viewers = p.reach, p.viewers
	if p.format == plainFormat {
		s.read(&r, Minutes, Hours)
		return p, r.Close()
	}
	s.readSeries(&r, &s.Series, &p)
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
		s.readSeries(&r, &segment.Series, &p)
	}
	s.valid = validity{r.Uint(), r.Uint()}
	s.hadClosedHours = p.format == closedFormat && s.HasClosedHours()
	s.Author, s.Erased = r.Text(), r.Uint()
	s.Taste.read(&r, width)
	if p.format == closedFormat && r.More() {
		return p, s.SetClosedHours(r.Rest())
	}
	return p, r.Close()
}
