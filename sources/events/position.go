package events

import (
	"sync"

	"freshet/internal/video"
)

// positionDecoders holds Decoders of canonical fields, so that a position has the same checks as an event.
var positionDecoders = sync.Pool{New: func() any {
	d, _ := NewDecoder(Mapping{}, video.BuiltinCounters()) // the zero Mapping is valid
	return d
}}

// DecodePosition reads a watch position sent by a video player: a JSON object with position_ms and
// an optional ts, which defaults to now. Of the mapping, only the time zone and the date order apply.
func (m Mapping) DecodePosition(record []byte, nowMilli int64) (positionMS, ts int64, err error) {
	if len(record) > video.MaxRecordBytes {
		return 0, 0, sizeError(record)
	}
	d := positionDecoders.Get().(*Decoder)
	defer positionDecoders.Put(d)
	if d.dates, err = m.dates(); err != nil {
		return 0, 0, err
	}
	if _, err := d.scanner.scan(record, false); err != nil {
		return 0, 0, err
	}
	positionMS, has, err := d.millis(&d.positionMS, 0, false)
	if err != nil {
		return 0, 0, err
	} else if !has {
		return 0, 0, d.missing(&d.positionMS)
	}
	text, k := d.text(&d.ts)
	if k == absent {
		return positionMS, nowMilli, nil
	}
	if ts, err = d.time(text, k); err == nil && ts-maxAhead > nowMilli {
		err = rangeError("ts", text, d.unit, ErrFuture)
	}
	return positionMS, ts, err
}
