package training

import (
	"bytes"
	"encoding/binary"

	"freshet/internal/video"
	"freshet/internal/wire"
)

// eventFormat is the version of an encoded event. It never outlives the process.
const eventFormat = 1

// codec encodes events so that their bytes sort by time. Ties go by the rest of the event, so the order of the log makes no difference.
type codec struct {
	features video.Features
	// width is the number of counters.
	width   int
	scratch []byte
}

// encode returns bytes that are valid until the next call. It leaves out what neither features nor labels need.
func (c *codec) encode(e *video.Event) []byte {
	_, attrs := c.features.Needs(e)
	b := wire.AppendHeader(binary.BigEndian.AppendUint64(c.scratch[:0], uint64(e.TS)), eventFormat)
	c.scratch = wire.AppendBytes(wire.AppendCounts(wire.AppendBytes(wire.AppendBytes(b, e.UserID), e.VideoID), e.Counts), attrs)
	return c.scratch
}

// decode returns an event that shares no memory with the record.
func (c *codec) decode(record []byte) (*video.Event, error) {
	r := wire.Open("an event in a temporary file", bytes.Clone(record[8:]), eventFormat)
	e := &video.Event{TS: int64(binary.BigEndian.Uint64(record)), UserID: r.Bytes(), VideoID: r.Bytes(), Counts: make([]int64, c.width)}
	r.Counts(e.Counts)
	e.Attrs = r.Bytes()
	return e, r.Close()
}
