package video

// A series' closed minutes are a queue of bytes. A minute joins at the end once it is over, and leaves at the start,
// so an update decodes only the one or two that leave. They are small, and are stored with the rest of the statistics.

import (
	"slices"

	"freshet/internal/wire"
)

// openFor is for how many minutes from its start a minute stays open, since its events arrive a little late.
const openFor = 2

// closedMinutes are some of a series' minutes in their stored form, oldest first. None has a count below zero.
type closedMinutes struct {
	// block has the lowest byte of each one's minute, followed by its counts. last is the newest minute in full.
	block []byte
	last  int64
	// Those from the offset edge on are within LastHour, and sums are their totals. The others are kept only for skew.
	edge int
	sums []int64
	// memory holds the block once that has grown. Until then it aliases the stored value.
	memory []byte
}

// minuteAt returns the minute of the bucket that starts at an offset of the block.
func (c *closedMinutes) minuteAt(offset int) int64 {
	return c.last - int64(byte(c.last)-c.block[offset])
}

// read reads the counts of the bucket that starts at an offset, and returns the offset of the next.
func (c *closedMinutes) read(offset int, counts []int64) (next int, err error) {
	r := wire.NewReader(statsName, c.block[offset+1:])
	r.Counts(counts)
	return len(c.block) - len(r.Rest()), r.Close()
}

// nextChange returns the minute at which one of them next leaves LastHour, or Forever.
func (c *closedMinutes) nextChange() int64 {
	if c.edge == len(c.block) {
		return Forever
	}
	return c.minuteAt(c.edge) + horizons[LastHour].span
}

// advance moves the closed minutes on to the minute now, which is no earlier than when they were closed.
func (s *Series) advance(now int64) (err error) {
	var row [len(noCounts)]int64
	c, counts := &s.minutes, row[:s.width]
	for err == nil && c.nextChange() <= now {
		c.edge, err = c.read(c.edge, counts)
		for i, n := range counts {
			c.sums[i] -= n
		}
	}
	for oldest := Minutes.Oldest(now); err == nil && c.edge > 0 && c.minuteAt(0) < oldest; {
		var next int
		next, err = c.read(0, counts)
		c.block, c.edge = c.block[next:], max(0, c.edge-next)
	}
	return err
}

func (s *Series) openMinutes() (err error) {
	c, b := &s.minutes, &s.levels[Minutes]
	if len(c.block) == 0 {
		return nil
	}
	s.reopen(Minutes, func() {
		for offset := 0; offset < len(c.block) && err == nil; {
			b.starts, b.counts = append(b.starts, c.minuteAt(offset)), append(b.counts, noCounts[:s.width]...)
			offset, err = c.read(offset, s.row(b, len(b.starts)-1))
		}
	})
	c.reset()
	return err
}

func (c *closedMinutes) reset() { c.block, c.last, c.edge, c.sums = nil, 0, 0, c.sums[:0] }

// closeMinutes closes the minutes that are over, in a series that was trimmed at the minute now.
// The late counts of a minute that is already closed stay open, until there are many such minutes.
func (s *Series) closeMinutes(now int64) error {
	c, b := &s.minutes, &s.levels[Minutes]
	if len(c.block) == 0 && len(b.starts) < closeFrom || len(b.starts) == 0 || b.starts[0] > now-openFor || b.hasNegative() {
		return nil
	}
	if len(b.starts) >= closeFrom {
		if err := s.openMinutes(); err != nil {
			return err
		}
	}
	if len(c.block) == 0 {
		c.last, c.sums = 0, append(c.sums[:0], noCounts[:s.width]...)
	}
	first, _ := slices.BinarySearch(b.starts, c.last+1)
	end, _ := slices.BinarySearch(b.starts, now-openFor+1)
	if first >= end {
		return nil
	}
	c.block = append(c.memory[:0], c.block...)
	for i := first; i < end; i++ {
		c.last = b.starts[i]
		c.block = wire.AppendCounts(append(c.block, byte(c.last)), s.row(b, i))
		if c.last < HorizonStart(LastHour, now) {
			c.edge = len(c.block)
		} else {
			addCounts(c.sums, s.row(b, i))
		}
	}
	c.memory = c.block
	b.starts, b.counts = slices.Delete(b.starts, first, end), slices.Delete(b.counts, first*s.width, end*s.width)
	return nil
}
