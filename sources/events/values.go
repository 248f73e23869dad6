package events

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"unicode/utf8"

	"freshet/internal/video"
	"freshet/sources/decimals"
)

// The methods in this file read one field of the current event.

// noValue is what find returns for an absent field. Nothing writes to it.
var noValue value

// find returns a field's value in the current object, or else in its envelope.
func (d *Decoder) find(f *field) *value {
	for _, slot := range f.slots {
		if v := &d.scanner.values[slot]; v.Kind != absent {
			return v
		}
	}
	if len(d.envelope.values) > 0 {
		for _, slot := range f.slots {
			if v := &d.envelope.values[slot]; v.Kind != absent {
				return v
			}
		}
	}
	return &noValue
}

// text returns a field's value: a string's unescaped text, or anything else as written.
func (d *Decoder) text(f *field) ([]byte, kind) {
	v := d.find(f)
	s := d.scanner.text(v)
	return s, v.Kind
}

// video returns the id of an entry in a list of videos.
func (d *Decoder) video(v *value) ([]byte, error) {
	if v.Kind == absent {
		return nil, d.missing(&d.videoID)
	}
	return d.id(&d.videoID, v)
}

// id returns the id that v holds, or nil if it is absent.
func (d *Decoder) id(f *field, v *value) ([]byte, error) {
	if v.Kind == decoded {
		return d.scanner.record[v.Start:v.End:v.End], nil
	}
	// Most ids are short and in ASCII, as is the text after them. Looking at that too spares a loop whose end is hard to predict.
	const short = 40
	if rest, n := d.scanner.record[v.Start:], v.End-v.Start; v.Kind == plain && n <= short && len(rest) >= short {
		word := func(i int) uint64 { return binary.LittleEndian.Uint64(rest[i:short]) }
		if s := rest[:n:n]; (word(0)|word(8)|word(16)|word(24)|word(32))&0x8080808080808080 == 0 && !decimals.Rounded(s) {
			return s, nil
		}
	}
	return d.anyID(f, v)
}

func (d *Decoder) anyID(f *field, v *value) ([]byte, error) {
	if v.Kind == absent {
		return nil, nil
	}
	s := d.scanner.text(v)
	if len(s) > d.maxValue {
		return nil, fmt.Errorf("%s has %d bytes; the limit is %d", f.name, len(s), video.MaxIDBytes)
	}
	switch v.Kind {
	case broken: // "[4K]" is an id, but a quote shows that a list was meant
		if c := at(s, skipSpace(s, 1)); c == '"' || c == '\'' {
			return nil, fmt.Errorf("%s %s is not a valid JSON array", f.name, excerpt(s))
		}
		fallthrough
	case plain:
		if len(s) > video.MaxIDBytes || !utf8.Valid(s) {
			return nil, video.CheckID(f.name, string(s))
		}
		if decimals.Rounded(s) && !d.released {
			return nil, roundedError(f, s)
		}
		return s, nil
	case number:
		if _, few := parseDigits(s); few || len(s) <= video.MaxIDBytes && skipDigits(s, 0) == len(s) {
			return s, nil
		}
		if n, _ := parseDecimal(s); n.isInteger() {
			if n.width() > video.MaxIDBytes {
				return nil, fmt.Errorf("%s %s is too long; the limit is %d bytes", f.name, excerpt(s), video.MaxIDBytes)
			}
			inexact := n.point > decimals.ExactDigits && bytes.ContainsAny(s, "eE")
			if (inexact || decimals.Rounded(bytes.TrimPrefix(s, []byte("-")))) && !d.released {
				return nil, roundedError(f, s)
			}
			return d.integer(&n), nil
		}
	}
	return nil, fmt.Errorf("%s %s is neither a string nor an integer", f.name, excerpt(s))
}

func roundedError(f *field, s []byte) error {
	return fmt.Errorf("%s %s has lost digits to scientific notation; send the id as a string with all its digits", f.name, excerpt(s))
}

// integer returns the plain text of an integer, so that 7, 7.0 and 0.7e1 are the same.
func (d *Decoder) integer(n *decimal) []byte {
	start := len(d.scratch)
	d.scratch = n.appendInteger(d.scratch)
	return slices.Clip(d.scratch[start:])
}

// isSet reports whether a flag is true or above 0.
func (d *Decoder) isSet(f *field) (bool, error) {
	s, k := d.text(f)
	if k == absent {
		return false, nil
	}
	if len(s) <= d.maxValue {
		if set, ok := parseFlag(s); ok {
			return set, nil
		}
	}
	return false, fmt.Errorf("%s %s is not true, false or a number", f.name, excerpt(s))
}

func parseFlag(s []byte) (set, ok bool) {
	switch {
	case len(s) == 1 && isDigit(s[0]):
		return s[0] != '0', true
	case len(s) == 4 && bytes.EqualFold(s, []byte("true")):
		return true, true
	case len(s) == 5 && bytes.EqualFold(s, []byte("false")):
		return false, true
	}
	n, ok := parseDecimal(s)
	return !n.negative && n.digits() > 0, ok
}

// millis returns a play time or a position, multiplied by 10^shift, and whether the event has it.
func (d *Decoder) millis(f *field, shift int, negativeIsAbsent bool) (ms int64, has bool, err error) {
	s, k := d.text(f)
	if k == absent {
		return 0, false, nil
	}
	if k == decoded {
		return decodedNumber(s), true, nil
	}
	if len(s) <= d.maxValue {
		ms, has = parseScaled(s, shift)
	}
	switch {
	case !has:
		return 0, false, fmt.Errorf("%s %s is not a number", f.name, excerpt(s))
	case ms < 0 && negativeIsAbsent:
		return 0, false, nil
	case ms >= 0 && ms <= video.MaxMillis:
		return ms, true, nil
	case shift > 0:
		return 0, false, fmt.Errorf("%s %s is outside 0 to %d seconds", f.name, excerpt(s), video.MaxMillis/1000)
	}
	return 0, false, fmt.Errorf("%s %s is outside 0 to %d", f.name, excerpt(s), int64(video.MaxMillis))
}

func (d *Decoder) missing(f *field) error {
	if n := d.damaged(f); n != nil {
		return fmt.Errorf("%s is missing: the string %s holds invalid JSON", f.name, n.path)
	}
	return fmt.Errorf("%s is missing", f.name)
}

// damaged returns the node of a string on the way to f that holds invalid JSON, or nil.
func (d *Decoder) damaged(f *field) *node {
	for _, n := range d.scanner.parents {
		isBroken := d.scanner.values[n.slot].Kind == broken || len(d.envelope.values) > 0 && d.envelope.values[n.slot].Kind == broken
		if isBroken && slices.ContainsFunc(f.slots, func(slot int) bool { return n.slot < slot && slot < n.end }) {
			return n
		}
	}
	return nil
}
