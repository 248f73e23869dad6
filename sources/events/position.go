package events

import (
	"cmp"
	"sync"

	"freshet/internal/video"
)

// positionDecoders holds Decoders of canonical fields, so that a position has the same checks as an event. The member finished is read as a flag.
var positionDecoders = sync.Pool{New: func() any {
	counters := video.BuiltinCounters()
	d, _ := NewDecoder(Mapping{Flags: map[string]string{counters[video.Play]: "finished"}}, counters) // the Mapping is valid
	return d
}}

// Position is what a video player reports.
type Position struct {
	PositionMS, TS        int64
	HasPosition, Finished bool
}

// DecodePosition reads a JSON object with position_ms, finished or both, and an optional ts, which
// defaults to now. Of the mapping, only the time zone and the date order apply.
func (m Mapping) DecodePosition(record []byte, nowMilli int64) (p Position, err error) {
	if len(record) > video.MaxRecordBytes {
		return p, sizeError(record)
	}
	d := positionDecoders.Get().(*Decoder)
	defer positionDecoders.Put(d)
	if d.dates, err = m.dates(); err != nil {
		return p, err
	}
	if _, err := d.scanner.scan(record, false); err != nil {
		return p, err
	}
	if p.PositionMS, p.HasPosition, err = d.millis(&d.positionMS, 0, false); err != nil {
		return p, err
	}
	// A released player may send a member of this name that means something else, so beside a position a bad one is passed over.
	p.Finished, err = d.isSet(&d.flags[0].field)
	if !p.HasPosition && !p.Finished {
		return p, cmp.Or(err, d.missing(&d.positionMS))
	}
	text, k := d.text(&d.ts)
	if k == absent {
		p.TS = nowMilli
		return p, nil
	}
	if p.TS, err = d.time(text, k); err == nil && p.TS-maxAhead > nowMilli {
		err = rangeError("ts", text, d.unit, ErrFuture)
	}
	return p, err
}
