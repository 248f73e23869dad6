package events

import (
	"bytes"
	"slices"
	"unicode/utf8"

	"freshet/internal/wire"
)

// Limits on an event's attrs. An attr that would pass one is left out, as is one whose value is over maxValueBytes.
const (
	maxAttrs         = 32
	maxAttrNameBytes = 64
	maxAttrsBytes    = 4 << 10
	// maxAttrsObjectBytes bounds a canonical event's attrs as they were sent. A larger object is ignored.
	maxAttrsObjectBytes = 32 << 10
)

// attrField is the field of a mapped attr.
type attrField struct {
	field
	key []byte
}

// attr is one attr of an event. Its text is unescaped.
type attr struct {
	key, text []byte
	kind      kind
}

// readAttrs returns the current event's attrs as a JSON object, or nil. It leaves the same attrs in d.attrs.
func (d *Decoder) readAttrs() []byte {
	d.attrs = d.attrs[:0]
	for i := range d.attrFields {
		text, k := d.text(&d.attrFields[i].field)
		d.attrs = append(d.attrs, attr{d.attrFields[i].key, text, k})
	}
	if v := d.find(&d.attrsObject); v.Kind != absent && v.End-v.Start <= maxAttrsObjectBytes {
		d.readMembers(v)
	}

	start, kept := len(d.scratch), d.attrs[:0]
	for i, a := range d.attrs {
		replaced := i+1 < len(d.attrs) && bytes.Equal(a.key, d.attrs[i+1].key)
		if replaced || len(kept) == maxAttrs || !a.valid() {
			continue
		}
		if longer := a.appendMember(d.scratch); len(longer)-start < maxAttrsBytes {
			d.scratch, kept = longer, append(kept, a)
		}
	}
	d.attrs = kept
	if len(kept) == 0 {
		return nil
	}
	d.scratch[start] = '{'
	d.scratch = append(d.scratch, '}')
	if bytes.Equal(d.scratch[start:], d.lastAttrs) { // thousands of elements may take the same attrs from their envelope
		d.scratch = d.scratch[:start]
	} else {
		d.lastAttrs = slices.Clip(d.scratch[start:])
	}
	return d.lastAttrs
}

// readMembers puts the members of v in d.attrs, sorted by key, if v is an object.
func (d *Decoder) readMembers(v *value) {
	s := &d.scanner
	s.open(v, nil)
	if !s.isObject(v) {
		return
	}
	for i := s.nextEntry(int(v.Start)); i >= 0; {
		key, member, end := s.member(i)
		text := s.text(&member)
		d.attrs = append(d.attrs, attr{key, text, member.Kind})
		i = s.nextEntry(end)
	}
	slices.SortStableFunc(d.attrs, func(a, b attr) int { return bytes.Compare(a.key, b.key) })
}

func (a attr) valid() bool {
	return a.kind != absent && a.kind != nested && len(a.text) <= maxValueBytes && utf8.Valid(a.text) && validAttrName(a.key)
}

func validAttrName(name []byte) bool {
	return len(name) > 0 && len(name) <= maxAttrNameBytes && utf8.Valid(name)
}

// appendMember appends a comma, the key and the value. A whole number is written as its plain digits.
func (a attr) appendMember(dst []byte) []byte {
	dst = append(wire.AppendJSONBytes(append(dst, ','), a.key), ':')
	if a.kind == number {
		if n, _ := parseDecimal(a.text); n.isInteger() && n.point <= maxDigits {
			return n.appendInteger(dst)
		}
	} else if a.kind != boolean {
		return wire.AppendJSONBytes(dst, a.text)
	}
	return append(dst, a.text...)
}
