package events

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"freshet/internal/video"
)

// Decoder turns records into events by one Mapping. Each goroutine needs its own.
type Decoder struct {
	ts, userID, videoID, typ, playMS, positionMS field

	unit      *unit
	flags     []flag
	types     map[string]int // value of the type field → counter, or noCounter
	fixedType int            // every record's counter, if there is no type field

	counts  []int64
	scratch []byte // the current record's unescaped strings and rewritten numbers

	items   []Item
	scanner scanner
}

// flag is a field that makes a record count as one more type.
type flag struct {
	field
	counter int
}

// noCounter stands for a progress event, which has no counter. It equals slices.Index's "not found".
const noCounter = -1

// NewDecoder returns a Decoder for m, or an error that names the setting at fault.
func NewDecoder(m Mapping, counters video.Counters) (*Decoder, error) {
	if len(counters) < video.Builtin {
		return nil, errors.New("the counters lack the built-in ones")
	}
	if err := m.check(counters); err != nil {
		return nil, err
	}
	names := m.Names()
	d := &Decoder{
		ts:         field{name: names.TS},
		userID:     field{name: names.UserID},
		videoID:    field{name: names.VideoID},
		typ:        field{name: names.Type},
		playMS:     field{name: names.PlayMS},
		positionMS: field{name: names.PositionMS},
		unit:       m.unit(),
		types:      map[string]int{},
		fixedType:  slices.Index(counters, m.Type),
		counts:     make([]int64, len(counters)),
	}
	for _, name := range typeNames(counters) {
		d.types[name] = slices.Index(counters, name)
	}
	for source, name := range m.TypeValues {
		d.types[source] = slices.Index(counters, name)
	}
	for counter, name := range counters {
		if source, ok := m.Flags[name]; ok {
			d.flags = append(d.flags, flag{field{name: source}, counter})
		}
	}
	fields := []*field{&d.ts, &d.userID, &d.videoID, &d.typ, &d.playMS, &d.positionMS}
	for i := range d.flags {
		fields = append(fields, &d.flags[i].field)
	}
	d.scanner.compile(fields...)
	return d, nil
}

// Decode reads one record into e, or says why it is refused. The outcome depends only on the
// arguments, and a good record allocates nothing once the Decoder's buffers have grown. After any error but
// ErrFuture, e means nothing.
//
// The whole record must be a valid JSON object; of repeated keys the last wins. Null and the
// empty string are absent. Numbers and booleans may come as strings, and a fraction of a
// millisecond is dropped.
func (d *Decoder) Decode(record []byte, nowMilli int64, e *Event) error {
	err := d.scanner.scan(record)
	if err != nil {
		return err
	}
	d.scratch = d.scratch[:0]

	ts, k := d.text(&d.ts)
	if k == absent {
		return missing(&d.ts)
	}
	if e.TS, err = parseTime(ts, d.unit); err != nil {
		return fmt.Errorf("%s %s is %w", d.ts.name, excerpt(ts), err)
	}
	if e.TS < year2000 {
		return rangeError(d.ts.name, ts, d.unit, errTooOld)
	}
	if e.VideoID, err = d.id(&d.videoID); err != nil {
		return err
	}
	if e.VideoID == nil {
		return missing(&d.videoID)
	}
	if e.UserID, err = d.id(&d.userID); err != nil {
		return err
	}
	if err = d.count(); err != nil {
		return err
	}
	e.Counts = d.counts
	if e.PositionMS, e.HasPosition, err = d.millis(&d.positionMS); err != nil {
		return err
	}
	if e.TS-maxAhead > nowMilli {
		return rangeError(d.ts.name, ts, d.unit, ErrFuture)
	}
	return nil
}

// count sets d.counts from the record's type, flags and play time.
func (d *Decoder) count() error {
	clear(d.counts)
	counter, err := d.counter()
	if err != nil {
		return err
	}
	if counter != noCounter {
		d.counts[counter] = 1
	}
	for i := range d.flags {
		f := &d.flags[i]
		set, err := d.isSet(&f.field)
		if err != nil {
			return err
		}
		if set {
			d.counts[f.counter] = 1
		}
	}
	playMS, _, err := d.millis(&d.playMS)
	d.counts[video.PlayMS] = playMS * d.counts[video.Play]
	return err
}

// text returns a field's value: a string's unescaped text, or anything else as written.
func (d *Decoder) text(f *field) ([]byte, kind) {
	for _, slot := range f.slots {
		switch v := &d.scanner.values[slot]; v.kind {
		case absent:
		case escaped:
			start := len(d.scratch)
			d.scratch = appendUnescaped(d.scratch, d.scanner.record[v.start:v.end])
			return slices.Clip(d.scratch[start:]), plain
		default:
			return d.scanner.record[v.start:v.end:v.end], v.kind
		}
	}
	return nil, absent
}

// id returns an id, or nil if it is absent.
func (d *Decoder) id(f *field) ([]byte, error) {
	s, k := d.text(f)
	switch k {
	case absent:
		return nil, nil
	case plain:
		if len(s) > video.MaxIDBytes || (!isASCII(s) && !utf8.Valid(s)) {
			return nil, video.CheckID(f.name, string(s))
		}
		return s, nil
	case number:
		if len(s) <= video.MaxIDBytes && skipDigits(s, 0) == len(s) {
			return s, nil
		}
		if n, _ := parseDecimal(s); n.isInteger() {
			if n.width() > video.MaxIDBytes {
				return nil, fmt.Errorf("%s %s is too long; the limit is %d bytes", f.name, excerpt(s), video.MaxIDBytes)
			}
			return d.integer(&n), nil
		}
	}
	return nil, fmt.Errorf("%s %s is neither a string nor an integer", f.name, excerpt(s))
}

// integer returns the plain text of an integer, so that 7, 7.0 and 0.7e1 are the same.
func (d *Decoder) integer(n *decimal) []byte {
	start := len(d.scratch)
	d.scratch = n.appendInteger(d.scratch)
	return slices.Clip(d.scratch[start:])
}

// counter returns the counter of the record's type.
func (d *Decoder) counter() (int, error) {
	if d.typ.name == "" {
		return d.fixedType, nil
	}
	s, k := d.text(&d.typ)
	if k == absent {
		return 0, missing(&d.typ)
	}
	if counter, ok := d.types[string(s)]; ok && k != nested {
		return counter, nil
	}
	if n, ok := parseDecimal(s); ok && n.isInteger() && n.width() <= video.MaxIDBytes {
		if counter, ok := d.types[string(d.integer(&n))]; ok {
			return counter, nil
		}
	}
	known := slices.Sorted(maps.Keys(d.types))
	if len(known) > video.MaxCounters {
		known = append(known[:video.MaxCounters], "…")
	}
	return 0, fmt.Errorf("%s %s is unknown; the known types are %s", d.typ.name, excerpt(s), strings.Join(known, ", "))
}

// isSet reports whether a flag is true or above 0.
func (d *Decoder) isSet(f *field) (bool, error) {
	s, k := d.text(f)
	switch {
	case k == absent:
		return false, nil
	case len(s) == 1 && isDigit(s[0]):
		return s[0] != '0', nil
	case len(s) == 4 && bytes.EqualFold(s, []byte("true")):
		return true, nil
	case len(s) == 5 && bytes.EqualFold(s, []byte("false")):
		return false, nil
	}
	n, ok := parseDecimal(s)
	if !ok {
		return false, fmt.Errorf("%s %s is not true, false or a number", f.name, excerpt(s))
	}
	return !n.negative && n.digits() > 0, nil
}

// millis returns a play time or a position, and whether the record has it.
func (d *Decoder) millis(f *field) (int64, bool, error) {
	s, k := d.text(f)
	if k == absent {
		return 0, false, nil
	}
	ms, ok := parseScaled(s, 0)
	if !ok {
		return 0, false, fmt.Errorf("%s %s is not a number", f.name, excerpt(s))
	}
	if ms < 0 || ms > video.MaxMillis {
		return 0, false, fmt.Errorf("%s %s is outside 0 to %d", f.name, excerpt(s), int64(video.MaxMillis))
	}
	return ms, true, nil
}

func missing(f *field) error { return fmt.Errorf("%s is missing", f.name) }
