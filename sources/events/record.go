package events

import (
	"errors"
	"fmt"

	"freshet/internal/video"
)

var (
	errTooMany    = fmt.Errorf("the record holds more than the limit of %d events", MaxEvents)
	errBadElement = errors.New("the element is not a JSON object")
)

// envelope is the object around the elements that are being read. It is scanned once for all of them.
type envelope struct {
	values []value // by slot; empty outside such an array
	// list is the envelope's list of videos, and videos its entries. They are split once, since every element may use them.
	list   *value
	videos []value
	// own is the buffer for the entries of an event's own list.
	own []value
}

// Events decodes a record into at least one Item. The items are valid until the next call, and may share slices.
// The outcome depends only on the arguments, and the clock decides only whether Err matches ErrFuture.
// Unless the mapping has a drop_if, a good record allocates nothing once the Decoder's buffers have grown.
//
// The whole record must be valid JSON; of repeated keys the last wins. Null and the empty string are
// absent. Numbers and booleans may come as strings, and a fraction of a millisecond is dropped.
func (d *Decoder) Events(record []byte, nowMilli int64) []Item {
	d.begin(nowMilli)
	if err := d.record(record); err != nil {
		d.items = append(d.items[:0], Item{Err: err})
	}
	return d.items
}

// begin forgets the previous record.
func (d *Decoder) begin(nowMilli int64) {
	d.now, d.items, d.counts, d.scratch = nowMilli, d.items[:0], d.counts[:0], d.scratch[:0]
	d.lastAttrs = nil
}

// record adds a record's items, or says why the whole record is refused.
func (d *Decoder) record(record []byte) error {
	if d.sieve != nil && !d.sieve.passes(record) {
		return ErrIgnored
	}
	if d.released && len(record) > video.MaxRecordBytes {
		return sizeError(record)
	} else if len(record) > MaxBatchBytes {
		return fmt.Errorf("%w, or %d if it holds many events", sizeError(record), MaxBatchBytes)
	}
	isArray, err := d.scanner.scan(record, !d.released)
	if err != nil {
		return err
	}
	if isArray {
		d.elements(value{Start: uint32(skipSpace(record, 0)), End: uint32(len(record))}, 0, true)
	} else {
		d.object(0)
	}
	switch {
	case len(d.items) > MaxEvents:
		return errTooMany
	case len(record) > video.MaxRecordBytes && d.items[0].Place == Place{}:
		return sizeError(record)
	}
	return nil
}

func sizeError(record []byte) error {
	return fmt.Errorf("the record has %d bytes; the limit is %d", len(record), video.MaxRecordBytes)
}

// object adds the items of the object that was last scanned, which is an envelope or an event.
// Its element is 0 if it is the whole record.
func (d *Decoder) object(element int) {
	if d.each.slots == nil {
		d.event(element)
		return
	}
	v := d.find(&d.each)
	d.scanner.open(v, nil)
	switch {
	case v.Kind == broken:
		d.refuse(element, fmt.Errorf("the string %s holds invalid JSON", d.each.name))
	case v.Kind == absent && d.damaged(&d.each) != nil:
		d.refuse(element, d.missing(&d.each))
	case d.scanner.isArray(v):
		d.envelope.values, d.envelope.list = append(d.envelope.values, d.scanner.values...), nil
		d.elements(*v, element, false)
		d.envelope.values = d.envelope.values[:0]
	default:
		d.event(element)
	}
}

// elements adds the items of a valid array, whose own place is element. The outer array is the
// record itself, and may hold envelopes.
func (d *Decoder) elements(array value, element int, outer bool) {
	s, before := &d.scanner, len(d.items)
	if rows, ok := d.built(&array, d.builder.elements); ok {
		for ; len(rows) > 0 && len(d.items) <= MaxEvents; rows = rows[len(s.values):] {
			copy(s.values, rows)
			d.element(s.openElement(), outer)
		}
	} else {
		for i := s.nextEntry(int(array.Start)); i >= 0 && len(d.items) <= MaxEvents; i = s.nextEntry(i) {
			var isObject bool
			i, isObject = s.element(i)
			d.element(isObject, outer)
		}
	}
	if len(d.items) == before {
		d.refuse(element, ErrIgnored)
	}
}

// element adds at least one item, for the element that was last scanned. Events are numbered through the whole record.
func (d *Decoder) element(isObject, outer bool) {
	element := 1
	if len(d.items) > 0 {
		element += d.items[len(d.items)-1].Place.Element
	}
	switch {
	case !isObject:
		d.refuse(element, errBadElement)
	case outer:
		d.object(element)
	default:
		d.event(element)
	}
}

func (d *Decoder) refuse(element int, why error) {
	d.items = append(d.items, Item{Place: Place{Element: element}, Err: why})
}

// list reports whether v, the value of the video's field, is a list. If so, it leaves the entries in d.videos.
func (d *Decoder) list(v *value) bool {
	s, env := &d.scanner, &d.envelope
	if at(s.text(v), 0) != '[' {
		return false
	}
	if d.listsInStrings {
		s.open(v, nil)
	}
	if !s.isArray(v) {
		return false
	}
	for _, slot := range d.videoID.slots {
		if v == &s.values[slot] { // the list is the event's own, and not the envelope's
			env.own = d.entries(env.own[:0], v)
			d.videos = env.own
			return true
		}
	}
	if env.list != v {
		env.list, env.videos = v, d.entries(env.videos[:0], v)
	}
	d.videos = env.videos
	return true
}

// entries appends the entries of a list of videos.
func (d *Decoder) entries(dst []value, array *value) []value {
	if videos, ok := d.built(array, d.builder.videos); ok {
		return append(dst, videos...)
	}
	return d.scanner.entries(dst, array)
}
