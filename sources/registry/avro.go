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

// compileAvro reads records itself: a library's generic reader bounds neither their nesting nor an
// array of values that take no bytes.
func compileAvro(b bundle) (reading, error) {
	var root *avroType
	parser := avroParser{named: map[string]*avroType{}}
	for _, f := range b.Files {
		var err error
		if root, err = parser.file(f.Text); err != nil {
			return reading{}, err
		}
	}
	return reading{aliases: parser.aliases, needsFormat2: parser.unusual, write: func(out *output, payload []byte) error {
		r := avroReader{out, payload}
		if err := r.value(root); err != nil || len(r.rest) == 0 {
			return err
		}
		return fmt.Errorf("invalid Avro: %d bytes are left over", len(r.rest))
	}}, nil
}

type avroReader struct {
	out  *output
	rest []byte
}

func (r *avroReader) long() (int64, error) {
	n, size := binary.Varint(r.rest)
	if size <= 0 {
		return 0, errShort
	}
	r.rest = r.rest[size:]
	return n, nil
}

func (r *avroReader) take(n int64) (b []byte, err error) {
	if n < 0 || n > int64(len(r.rest)) {
		return nil, errShort
	}
	b, r.rest = r.rest[:n], r.rest[n:]
	return b, nil
}

func (r *avroReader) bytes() ([]byte, error) {
	n, err := r.long()
	if err != nil {
		return nil, err
	}
	return r.take(n)
}

// choice reads which of an enum's symbols or a union's branches follows.
func (r *avroReader) choice(of int) (int64, error) {
	n, err := r.long()
	if err == nil && (n < 0 || n >= int64(of)) {
		err = fmt.Errorf("invalid Avro: it picks number %d of an enum or a union of %d", n, of)
	}
	return n, err
}

func (r *avroReader) value(t *avroType) error {
	switch t.kind {
	case "record":
		return r.record(t)
	case "array":
		return r.blocks('[', ']', t.parts[0])
	case "map":
		return r.blocks('{', '}', t.parts[0])
	case "union":
		n, err := r.choice(len(t.parts))
		if err != nil {
			return err
		}
		return r.value(t.parts[n])
	case "enum":
		n, err := r.choice(len(t.symbols))
		if err == nil {
			r.out.text([]byte(t.symbols[n]))
		}
		return err
	case "fixed":
		b, err := r.take(int64(t.size))
		if len(b) == len(uuid.UUID{}) && t.logical == "uuid" {
			r.out.text([]byte(uuid.UUID(b).String()))
		} else {
			r.binary(b, t)
		}
		return err
	}
	return r.primitive(t)
}

// record writes each field under its name, and again under each of its aliases that is read.
func (r *avroReader) record(t *avroType) error {
	if err := r.out.open('{'); err != nil {
		return err
	}
	for _, f := range t.fields {
		if err := r.out.key([]byte(f.name)); err != nil {
			return err
		}
		start := len(r.out.b)
		if err := r.value(f.of); err != nil {
			return err
		}
		value := r.out.b[start:]
		for _, alias := range r.out.aliases {
			if !slices.Contains(f.aliases, alias) {
				continue
			}
			if err := r.out.key([]byte(alias)); err != nil {
				return err
			}
			r.out.b = append(r.out.b, value...)
		}
	}
	r.out.close('}')
	return nil
}

// blocks reads an array or a map: runs of items, each after its count, up to an empty one.
func (r *avroReader) blocks(open, end byte, items *avroType) error {
	err := r.out.open(open)
	for err == nil {
		var count int64
		if count, err = r.long(); err == nil && count == 0 {
			r.out.close(end)
			break
		}
		if count < 0 { // its size in bytes follows
			count = -max(count, -math.MaxInt64)
			_, err = r.long()
		}
		for ; count > 0 && err == nil; count-- {
			err = r.item(open == '{', items)
		}
	}
	return err
}

func (r *avroReader) item(keyed bool, t *avroType) (err error) {
	var key []byte
	if !keyed {
		err = r.out.next()
	} else if key, err = r.bytes(); err == nil {
		err = r.out.key(key)
	}
	if err != nil {
		return err
	}
	return r.value(t)
}

func (r *avroReader) primitive(t *avroType) (err error) {
	var b []byte
	switch t.kind {
	case "int", "long":
		return r.integer(t)
	case "string":
		b, err = r.bytes()
		r.out.text(b)
	case "bytes":
		b, err = r.bytes()
		r.binary(b, t)
	case "boolean":
		if b, err = r.take(1); err == nil && b[0] > 1 {
			err = fmt.Errorf("invalid Avro: a boolean is %d", b[0])
		} else if err == nil {
			r.out.b = strconv.AppendBool(r.out.b, b[0] == 1)
		}
	case "float":
		if b, err = r.take(4); err == nil {
			r.out.float(float64(math.Float32frombits(binary.LittleEndian.Uint32(b))), 32)
		}
	case "double":
		if b, err = r.take(8); err == nil {
			r.out.float(math.Float64frombits(binary.LittleEndian.Uint64(b)), 64)
		}
	default:
		r.out.null()
	}
	return err
}

func (r *avroReader) integer(t *avroType) error {
	n, err := r.long()
	switch {
	case t.kind == "int" && n != int64(int32(n)):
		return fmt.Errorf("invalid Avro: %d does not fit an int", n)
	case t.kind == "long" && t.logical == "timestamp-millis":
		r.out.instant(time.UnixMilli(n), n)
	case t.kind == "long" && t.logical == "timestamp-micros":
		r.out.instant(time.UnixMicro(n), n)
	case t.logical == "timestamp-nanos":
		r.out.instant(time.Unix(0, n), n)
	default:
		r.out.int(n)
	}
	return err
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
