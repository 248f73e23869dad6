package registry

import (
	"encoding/binary"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// token is one value of a payload: a number as it is on the wire, or the bytes of a string or a message.
type token struct {
	n     uint64
	bytes []byte
}

// message is a Protobuf message that has been scanned.
type message struct {
	plan    *protoPlan
	payload []byte
	cells   []cell // by the index of their fields
}

// cell says where a field is in its message's payload. For a repeated field, the range holds all its entries with their tags.
type cell struct {
	// n is a number, or else the length of the range.
	n uint64
	// end is the offset after the value. It is 0 if the field does not occur.
	end int
}

// has reports whether a field has a value, by the rules of protoreflect.Message.Has.
func (m *message) has(f *protoField) bool {
	c := &m.cells[f.index]
	return c.n&f.significant != 0 || c.end > 0 && f.explicit
}

// token returns a field's value, or else its default.
func (m *message) token(f *protoField) token {
	switch c := &m.cells[f.index]; {
	case c.end == 0:
		return f.unset
	case f.ranged:
		return token{bytes: m.payload[c.end-int(c.n) : c.end]}
	default:
		return token{n: c.n}
	}
}

// scan finds the fields of a message, and reports whether its payload is regular. It does not look inside other messages.
func (r *protoReader) scan(m *message, p *protoPlan, b []byte) bool {
	first := len(r.cells)
	r.cells = append(r.cells, make([]cell, len(p.fields))...)
	cells := r.cells[first:]
	m.plan, m.payload, m.cells = p, b, cells
	r.oneofs = 0
	// This loop takes the most common fields itself, and leaves all others and all errors to scanField.
	for i := 0; i < len(b); {
		var f taggedField
		tag, at := uint(b[i]), i+1
		if tag >= 0x80 && at < len(b) { // a longer tag comes out too large for byTag
			tag, at = tag-0x80+uint(b[at])<<7, at+1
		}
		if tag < uint(len(p.byTag)) && at < len(b) {
			f = p.byTag[tag]
		}
		switch f.step {
		case asVarint:
			n, size := uint64(b[at]), 1
			if n >= 0x80 {
				n, size = varintIn(wordAt(b, at))
			}
			if size <= 8 {
				cells[f.index], i = cell{n, at + size}, at+size
				continue
			}
		case asFixed64:
			if len(b)-at >= 8 {
				cells[f.index], i = cell{binary.LittleEndian.Uint64(b[at:]), at + 8}, at+8
				continue
			}
		case asString, asRange:
			n := int(b[at])
			end := at + 1 + n
			if n < 0x80 && end <= len(b) && cells[f.index].end == 0 && (f.step == asRange || isShortASCII(b[at+1:end])) {
				cells[f.index], i = cell{uint64(n), end}, end
				continue
			}
		}
		if i = r.scanField(m, i); i < 0 {
			r.out.fail(errIrregular)
			return false
		}
	}
	if r.out.isJSON() {
		return true
	}
	if r.out.grow(p.keyBytes); p.irregular {
		r.out.irregular()
	}
	for _, index := range p.required {
		if cells[index].end == 0 {
			r.out.irregular()
		}
	}
	return r.out.err == nil
}

// isShortASCII reports whether s is ASCII, if that is quick to see. It may look at the bytes after s, within its capacity.
func isShortASCII(s []byte) bool {
	if len(s) <= 8 {
		return cap(s) >= 8 && binary.LittleEndian.Uint64(s[:8])&(topBits>>(64-8*uint(len(s)))) == 0
	}
	return len(s) <= 16 && (binary.LittleEndian.Uint64(s)|binary.LittleEndian.Uint64(s[len(s)-8:]))&topBits == 0
}

// scanField notes the field whose tag is at start, and returns the offset after it, which is negative if it is malformed.
func (r *protoReader) scanField(m *message, start int) int {
	b := m.payload
	tag, at := uvarint(b, start)
	if at < 0 {
		return -1
	}
	wireType := protowire.Type(tag & 7)
	n, end := consume(b, at, protowire.Number(tag>>3), wireType)
	f := m.plan.field(tag)
	if f == nil && !m.plan.isUnknown(tag>>3) {
		r.out.irregular()
	}
	if f == nil || end < 0 {
		return end
	}
	c := &m.cells[f.index]
	odd := f.kind == protoreflect.StringKind && wireType == protowire.BytesType && !utf8.Valid(b[end-int(n):end])
	switch {
	case f.repeated: // entries checks the wire types
		odd = odd || c.end > 0 && c.end != start || wireType != f.wireType && n == 0
		*c = cell{c.n + uint64(end-start), end}
	case wireType != f.wireType:
		return -1
	default:
		odd = odd || c.end > 0 || r.oneofs&f.oneof != 0
		r.oneofs |= f.oneof
		if *c = (cell{n, end}); wireType == protowire.StartGroupType {
			c.end = at + int(n)
		}
	}
	if odd {
		r.out.irregular()
	}
	return end
}

// release frees the cells of the message that was scanned last.
func (r *protoReader) release(m *message) { r.cells = r.cells[:len(r.cells)-len(m.cells)] }

// isUnknown reports whether a field that the message does not declare is simply skipped.
func (p *protoPlan) isUnknown(number uint64) bool {
	return number >= 1 && number <= uint64(protowire.MaxValidNumber) && !p.descriptor.ExtensionRanges().Has(protowire.Number(number))
}

// consume reads the value at b[i]. It returns a number, or the length of a string, a message or a
// group's content, and the offset after the value, which is negative if the value is malformed.
func consume(b []byte, i int, number protowire.Number, wireType protowire.Type) (n uint64, end int) {
	switch {
	case wireType == protowire.BytesType:
		if n, i = uvarint(b, i); i >= 0 && n <= uint64(len(b)-i) {
			return n, i + int(n)
		}
	case wireType == protowire.VarintType:
		return uvarint(b, i)
	case wireType == protowire.Fixed64Type && len(b)-i >= 8:
		return binary.LittleEndian.Uint64(b[i:]), i + 8
	case wireType == protowire.Fixed32Type && len(b)-i >= 4:
		return uint64(binary.LittleEndian.Uint32(b[i:])), i + 4
	case wireType == protowire.StartGroupType:
		if content, size := protowire.ConsumeGroup(number, b[i:]); size >= 0 {
			return uint64(len(content)), i + size
		}
	}
	return 0, -1
}

// entries goes through the entries of a repeated field, whose tags and lengths scan has checked.
type entries struct {
	field *protoField
	run   []byte
	// at is the offset of the next tag or, if it is below packedEnd, that of the next packed number.
	at, packedEnd int
	token
}

// next moves to the next entry and reports whether there is one.
func (e *entries) next(out *output) bool {
	f, b := e.field, e.run
	if e.at >= len(b) {
		return false
	}
	if e.at >= e.packedEnd {
		var tag uint64
		tag, e.at = uvarint(b, e.at)
		switch wireType := protowire.Type(tag & 7); {
		case wireType == f.wireType:
		case wireType == protowire.BytesType && f.wireType != protowire.StartGroupType:
			e.n, e.at = uvarint(b, e.at)
			e.packedEnd = e.at + int(e.n)
		default:
			out.fail(errIrregular)
			return false
		}
	}
	start := e.at
	if start < e.packedEnd {
		b = b[:e.packedEnd]
	}
	if e.n, e.at = consume(b, start, f.number, f.wireType); e.at < 0 {
		out.fail(errIrregular)
		return false
	}
	switch f.wireType {
	case protowire.BytesType:
		e.bytes = b[e.at-int(e.n) : e.at]
	case protowire.StartGroupType:
		e.bytes = b[start : start+int(e.n)]
	}
	return true
}
