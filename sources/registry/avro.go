package registry

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	"freshet/sources/decimals"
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
	return converter{aliases: parser.aliases, needsFormat2: parser.needsFormat2, write: func(out *output, payload []byte) {
		r := avroReader{out, payload}
		r.value(root)
		if len(r.rest) > 0 {
			out.fail(fmt.Errorf("invalid Avro: %d bytes are left over", len(r.rest)))
		}
	}}, nil
}

// avroReader converts one Avro payload to JSON. A read that fails sets out.err and returns zero or nil.
type avroReader struct {
	out  *output
	rest []byte
}

func (r *avroReader) long() int64 {
	n, size := binary.Varint(r.rest)
	if size <= 0 {
		r.out.fail(errShort)
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

func (r *avroReader) take(n int64) (b []byte) {
	if n < 0 || n > int64(len(r.rest)) {
		r.out.fail(errShort)
		return nil
	}
	b, r.rest = r.rest[:n], r.rest[n:]
	return b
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
	case "record":
		r.record(t)
	case "array":
		r.blocks('[', ']', t.parts[0])
	case "map":
		r.blocks('{', '}', t.parts[0])
	case "union":
		if n, ok := r.choice(len(t.parts)); ok {
			r.value(t.parts[n])
		}
	case "enum":
		if n, ok := r.choice(len(t.symbols)); ok {
			r.out.text([]byte(t.symbols[n]))
		}
	case "fixed":
		if b := r.take(int64(t.size)); len(b) == len(uuid.UUID{}) && t.logical == "uuid" {
			r.out.text([]byte(uuid.UUID(b).String()))
		} else {
			r.binary(b, t)
		}
	case "int", "long":
		r.integer(t)
	case "string":
		r.out.text(r.take(r.long()))
	case "bytes":
		r.binary(r.take(r.long()), t)
	case "boolean":
		if b := r.take(1); b != nil && b[0] > 1 {
			r.out.fail(fmt.Errorf("invalid Avro: a boolean is %d", b[0]))
		} else if b != nil {
			r.out.b = strconv.AppendBool(r.out.b, b[0] == 1)
		}
	case "float":
		if b := r.take(4); b != nil {
			r.out.float(float64(math.Float32frombits(binary.LittleEndian.Uint32(b))), 32)
		}
	case "double":
		if b := r.take(8); b != nil {
			r.out.float(math.Float64frombits(binary.LittleEndian.Uint64(b)), 64)
		}
	default:
		r.out.null()
	}
}

// record writes each field under its name, and again under each of its aliases that the mapping reads.
func (r *avroReader) record(t *avroType) {
	r.out.open('{')
	for i := 0; i < len(t.fields) && r.out.err == nil; i++ {
		f := &t.fields[i]
		r.out.key([]byte(f.name))
		start := len(r.out.b)
		r.value(f.of)
		value := r.out.b[start:]
		for _, alias := range r.out.aliases {
			if r.out.err == nil && slices.Contains(f.aliases, alias) {
				r.out.key([]byte(alias))
				r.out.b = append(r.out.b, value...)
			}
		}
	}
	r.out.close('}')
}

// blocks reads an array or a map. Avro writes those as blocks of a count and that many items, and ends
// them with a count of zero.
func (r *avroReader) blocks(open, end byte, items *avroType) {
	r.out.open(open)
	for count := r.long(); count != 0 && r.out.err == nil; count = r.long() {
		if count < 0 { // a negative count is followed by the block's size in bytes
			count = -max(count, -math.MaxInt64)
			r.long()
		}
		for ; count > 0 && r.out.err == nil; count-- {
			if open == '{' {
				r.out.key(r.take(r.long()))
			} else {
				r.out.next()
			}
			r.value(items)
		}
	}
	r.out.close(end)
}

func (r *avroReader) integer(t *avroType) {
	switch n := r.long(); {
	case t.kind == "int" && n != int64(int32(n)):
		r.out.fail(fmt.Errorf("invalid Avro: %d does not fit an int", n))
	case t.kind == "long" && t.logical == "timestamp-millis":
		r.out.instant(time.UnixMilli(n), n)
	case t.kind == "long" && t.logical == "timestamp-micros":
		r.out.instant(time.UnixMicro(n), n)
	case t.logical == "timestamp-nanos":
		r.out.instant(time.Unix(0, n), n)
	case t.logical == "local-timestamp-millis" && r.out.mapping.TimeZone != "":
		r.out.localTime(time.UnixMilli(n), n)
	case t.logical == "local-timestamp-micros" && r.out.mapping.TimeZone != "":
		r.out.localTime(time.UnixMicro(n), n)
	case t.logical == "local-timestamp-nanos" && r.out.mapping.TimeZone != "":
		r.out.localTime(time.Unix(0, n), n)
	default:
		r.out.int(n)
	}
}

func (r *avroReader) binary(b []byte, t *avroType) {
	if t.logical == "decimal" {
		if number, ok := decimals.Text(b, t.scale); ok {
			r.out.b = append(r.out.b, number...)
			return
		}
	}
	r.out.hex(b)
}
