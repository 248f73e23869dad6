package registry

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"freshet/internal/video"
	"freshet/sources/decimals"
	"freshet/sources/events"
)

var errShort = errors.New("invalid Avro: the record ends early, or has a malformed number")

// compileAvro returns a converter for an Avro schema. It uses no Avro library, because their generic
// readers limit neither a record's nesting nor the length of an array whose items take no bytes.
func compileAvro(b bundle) (converter, error) {
	var root *avroType
	parser := avroParser{named: map[string]*avroType{}}
	for _, f := range b.Files {
		var err error
		if root, err = parser.file(f.Text); err != nil {
			return converter{}, err
		}
	}
	return converter{aliases: parser.aliases, needsFormat2: parser.needsFormat2, bind: func(m *events.Mapping, aliases []string, to *events.Node) walker {
		return &avroReader{root: avroBinder{}.bind(root, to), aliases: aliases, hasZone: m.TimeZone != ""}
	}}, nil
}

// avroBinder makes copies of types that know the Nodes of their values, so that no name is looked up while a
// record is read. It remembers each copy, since types may be recursive.
type avroBinder map[avroBinding]*avroType

type avroBinding struct {
	*avroType
	to *events.Node
}

func (b avroBinder) bind(t *avroType, to *events.Node) *avroType {
	if to == nil {
		return t
	}
	if bound := b[avroBinding{t, to}]; bound != nil {
		return bound
	}
	bound := new(*t)
	b[avroBinding{t, to}] = bound
	bound.to, bound.parts, bound.fields = to, slices.Clone(t.parts), slices.Clone(t.fields)
	bound.symbols = slices.Clone(t.symbols) // a Builder writes to them
	children := to.Children()
	switch t.kind {
	case avroRecord:
		for i := range bound.fields {
			f := &bound.fields[i]
			f.as = map[string]*avroType{}
			for _, alias := range f.aliases {
				f.as[alias] = b.bind(f.of, children[alias])
			}
			f.of = b.bind(f.of, children[f.name])
		}
	case avroUnion:
		for i, branch := range t.parts {
			bound.parts[i] = b.bind(branch, to)
		}
	case avroMap:
		for key, child := range children {
			bound.keyed = append(bound.keyed, avroField{name: key, of: b.bind(t.parts[0], child)})
		}
	case avroArray:
		indexed, others := to.Entries()
		bound.parts[0], bound.indexed = b.bind(t.parts[0], others), map[int]*avroType{}
		for index, entry := range indexed {
			bound.indexed[index] = b.bind(t.parts[0], entry)
		}
	}
	return bound
}

// avroReader is the walker of Avro. A read that fails sets out.err and returns zero or nil.
type avroReader struct {
	root *avroType
	// aliases are the aliases of fields that the mapping reads, and hasZone is set if it has a time_zone.
	aliases []string
	hasZone bool

	out     *output
	payload []byte
	at      int
}

func (r *avroReader) walk(out *output, payload []byte) {
	r.out, r.payload, r.at = out, payload, 0
	r.value(r.root)
	if left := len(payload) - r.at; left > 0 {
		out.fail(fmt.Errorf("invalid Avro: %d bytes are left over", left))
	}
}

func (r *avroReader) long() int64 {
	n, end := uvarint(r.payload, r.at)
	if end < 0 {
		r.out.fail(errShort)
		return 0
	}
	r.at = end
	return unzigzag(n)
}

func (r *avroReader) take(n int64) []byte {
	if uint64(n) > uint64(len(r.payload)-r.at) {
		r.out.fail(errShort)
		return nil
	}
	r.at += int(n)
	return r.payload[r.at-int(n) : r.at]
}

// choice reads the index of an enum's symbol or a union's branch, which must be below count.
func (r *avroReader) choice(count int) (n int64, ok bool) {
	n = r.long()
	if n < 0 || n >= int64(count) {
		r.out.fail(fmt.Errorf("invalid Avro: it picks number %d of an enum or a union of %d", n, count))
	}
	return n, r.out.err == nil
}

func (r *avroReader) value(t *avroType) {
	switch t.kind {
	case avroRecord:
		r.record(t)
	case avroArray:
		r.array(t)
	case avroMap:
		r.entries(t)
	case avroUnion:
		if n, ok := r.choice(len(t.parts)); ok {
			r.value(t.parts[n])
		}
	case avroEnum:
		if n, ok := r.choice(len(t.symbols)); ok {
			r.out.size += bytesPerByte * len(t.symbols[n].Name)
			r.out.symbol(t.to, &t.symbols[n])
		}
	case avroFixed:
		if b := r.take(int64(t.size)); len(b) == 16 && t.logical == "uuid" {
			r.out.uuid(t.to, b)
		} else {
			r.binary(b, t)
		}
	case avroInt, avroLong:
		r.integer(t, r.long())
	case avroString:
		r.out.text(t.to, r.take(r.long()))
	case avroBytes:
		r.binary(r.take(r.long()), t)
	case avroBoolean:
		if b := r.take(1); b != nil && b[0] > 1 {
			r.out.fail(fmt.Errorf("invalid Avro: a boolean is %d", b[0]))
		} else if b != nil {
			r.out.bool(t.to, b[0] == 1)
		}
	case avroFloat:
		if b := r.take(4); b != nil {
			r.out.float(t.to, float64(math.Float32frombits(binary.LittleEndian.Uint32(b))), 32)
		}
	case avroDouble:
		if b := r.take(8); b != nil {
			r.out.float(t.to, math.Float64frombits(binary.LittleEndian.Uint64(b)), 64)
		}
	default:
		r.out.null()
	}
}

func (r *avroReader) record(t *avroType) {
	out := r.out
	out.openObject(t.to)
	if out.isJSON() {
		for i := 0; i < len(t.fields) && out.err == nil; i++ {
			out.key(t.fields[i].name)
			r.field(&t.fields[i])
		}
	} else if out.grow(t.keyBytes); out.err == nil {
		r.buildFields(t.fields)
	}
	out.close('}')
}

// buildFields is the loop in which a Builder's records spend their time. It reads the most common values
// itself, without a call unless the mapping needs them, and leaves all others and all errors to value.
func (r *avroReader) buildFields(fields []avroField) {
	b, at, out := r.payload, r.at, r.out
	for i := range fields {
		f := &fields[i]
		t := f.of
		if len(f.aliases) > 0 {
			r.at = at
			if r.field(f); out.err != nil {
				return
			}
			at = r.at
			continue
		}
		if t.kind == avroUnion {
			if n := smallCount(b, at); n < uint(len(t.parts)) {
				t, at = t.parts[n], at+1
			}
		}
		switch t.kind {
		case avroNull:
			continue
		case avroString:
			if n := smallCount(b, at); n < uint(len(b)-at) {
				if at += 1 + int(n); t.to != nil {
					out.builder.Text(t.to, b[at-int(n):at])
				}
				continue
			}
		case avroInt, avroLong:
			u, size := varintIn(wordAt(b, at))
			end := at + size
			if size > 8 {
				u, end = uvarint(b, at)
			}
			if end < 0 || u > math.MaxUint32 && t.kind == avroInt {
				break
			}
			if at = end; t.logical != "" {
				r.integer(t, unzigzag(u))
			} else if t.to != nil {
				out.builder.Int(t.to, unzigzag(u))
			}
			continue
		case avroEnum:
			if n := smallCount(b, at); n < uint(len(t.symbols)) {
				at, out.size = at+1, out.size+bytesPerByte*len(t.symbols[n].Name)
				if t.to != nil {
					out.builder.Symbol(t.to, &t.symbols[n])
				}
				continue
			}
		case avroDouble:
			if t.to == nil && len(b)-at >= 8 {
				at += 8
				continue
			}
		case avroBoolean:
			if t.to == nil && at < len(b) && b[at] <= 1 {
				at++
				continue
			}
		}
		r.at = at
		if r.value(t); out.err != nil {
			return
		}
		at = r.at
	}
	r.at = at
}

// smallCount returns the number at b[i] if it takes one byte and is not negative, and otherwise the greatest uint.
func smallCount(b []byte, i int) uint {
	if uint(i) < uint(len(b)) && b[i]&0x81 == 0 {
		return uint(b[i] >> 1)
	}
	return math.MaxUint
}

func unzigzag(n uint64) int64 { return int64(n>>1) ^ -int64(n&1) }

// field writes a field, and writes it again under each of its aliases that the mapping reads.
func (r *avroReader) field(f *avroField) {
	out, from, start := r.out, r.at, len(r.out.b)
	r.value(f.of)
	written := out.b[start:]
	for _, alias := range r.aliases {
		switch {
		case out.err != nil || !slices.Contains(f.aliases, alias):
		case out.isJSON():
			out.key(alias)
			out.b = append(out.b, written...)
		default:
			out.grow(bytesPerByte*(len(alias)+r.at-from) + len(`"":`) + entryBytes)
			r.at = from
			r.value(cmp.Or(f.as[alias], f.of))
		}
	}
}

// block returns the number of items in the next block of an array or a map, or 0 at its end.
func (r *avroReader) block() int64 {
	count := r.long()
	if r.out.err != nil {
		return 0
	}
	if count < 0 { // a negative count is followed by the block's size in bytes
		count = -max(count, -math.MaxInt64)
		r.long()
	}
	return count
}

func (r *avroReader) array(t *avroType) {
	l, index := r.out.openList(t.to), 0
	for count := r.block(); count > 0; count = r.block() {
		for ; count > 0 && r.out.next(&l); count-- {
			item := t.parts[0]
			if len(t.indexed) > 0 {
				item = cmp.Or(t.indexed[index], item)
			}
			r.value(item)
			index++
		}
	}
	r.out.closeList(&l)
}

func (r *avroReader) entries(t *avroType) {
	r.out.openObject(t.to)
	for count := r.block(); count > 0; count = r.block() {
		for ; count > 0 && r.out.err == nil; count-- {
			key, item := r.take(r.long()), t.parts[0]
			for i := range t.keyed {
				if t.keyed[i].name == string(key) {
					item = t.keyed[i].of
				}
			}
			r.out.mapKey(item.to, key)
			r.value(item)
		}
	}
	r.out.close('}')
}

func (r *avroReader) integer(t *avroType, n int64) {
	switch {
	case t.kind == avroInt && n != int64(int32(n)):
		r.out.fail(fmt.Errorf("invalid Avro: %d does not fit an int", n))
	case t.kind == avroLong && t.logical == "timestamp-millis":
		r.out.instantMillis(t.to, n)
	case t.kind == avroLong && t.logical == "timestamp-micros":
		r.out.instant(t.to, time.UnixMicro(n), n, false)
	case t.logical == "timestamp-nanos":
		r.out.instant(t.to, time.Unix(0, n), n, false)
	case t.logical == "local-timestamp-millis" && r.hasZone:
		r.out.instant(t.to, time.UnixMilli(n), n, true)
	case t.logical == "local-timestamp-micros" && r.hasZone:
		r.out.instant(t.to, time.UnixMicro(n), n, true)
	case t.logical == "local-timestamp-nanos" && r.hasZone:
		r.out.instant(t.to, time.Unix(0, n), n, true)
	default:
		r.out.int(t.to, n)
	}
}

func (r *avroReader) binary(b []byte, t *avroType) {
	if t.logical == "decimal" {
		r.out.size += len("-0.") + min(t.scale, video.MaxRecordBytes)
		if !r.out.wants(t.to) {
			return
		}
		if text, ok := decimals.Text(b, t.scale); ok {
			r.out.number(t.to, text)
			return
		}
	}
	r.out.hex(t.to, b)
}
