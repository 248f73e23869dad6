package registry

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"

	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/sources/events"
)

var (
	errTooDeep  = fmt.Errorf("the record is nested deeper than the limit of %d", video.MaxDepth)
	errTooLarge = fmt.Errorf("as JSON the record is over the limit of %d bytes", video.MaxRecordBytes)
)

// output builds the JSON of one record. Every value adds to it, even one that takes no bytes in the
// record, so the limit on its size also limits the work.
type output struct {
	b     []byte
	depth int
	// err is the first error. Once it is set, b means nothing and every loop over the record must stop.
	err error
	// mapping is the one that will read the JSON.
	mapping *events.Mapping
	// aliases are the aliases of Avro fields that the mapping reads.
	aliases []string

	// The rest is for Protobuf.
	readings *readings
	record   protoreflect.Message
	maps     int // how many maps enclose the current value
}

func (o *output) fail(err error) { o.err = cmp.Or(o.err, err) }

func (o *output) checkSize() {
	if len(o.b) > video.MaxRecordBytes {
		o.fail(errTooLarge)
	}
}

// open begins an object or an array.
func (o *output) open(bracket byte) {
	o.depth++
	if o.depth > video.MaxDepth {
		o.fail(errTooDeep)
	}
	o.b = append(o.b, bracket)
}

func (o *output) close(bracket byte) {
	o.depth--
	o.b = append(o.b, bracket)
}

// next begins an item of an array or a member of an object.
func (o *output) next() {
	if last := o.b[len(o.b)-1]; last != '{' && last != '[' {
		o.b = append(o.b, ',')
	}
	o.checkSize()
}

func (o *output) key(name []byte) {
	o.next()
	o.b = append(wire.AppendJSONBytes(o.b, name), ':')
}

func (o *output) null()         { o.b = append(o.b, "null"...) }
func (o *output) int(n int64)   { o.b = strconv.AppendInt(o.b, n, 10) }
func (o *output) text(s []byte) { o.b = wire.AppendJSONBytes(o.b, s) }

// hex writes bytes as the MySQL source writes a BINARY column, so that binary ids match the catalogue's.
func (o *output) hex(s []byte) { o.b = append(hex.AppendEncode(append(o.b, '"'), s), '"') }

// float writes NaN and infinity as strings, so that they reject a record only if the mapping reads them.
func (o *output) float(f float64, bits int) {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		o.text(strconv.AppendFloat(nil, f, 'g', -1, bits))
		return
	}
	o.b = strconv.AppendFloat(o.b, f, 'g', -1, bits)
	// The decoder takes 1.2e+06 for an id that a spreadsheet has rounded. Where a float is exact, it is written as
	// 1.2e006. That has the same length, so no record moves across the size limit when a batch is repeated.
	exactBelow := 1e15
	if bits == 32 {
		exactBelow = 1 << 24
	}
	if size := math.Abs(f); size >= 1e6 && size < exactBelow && math.Mod(f, 10) == 0 {
		o.b[len(o.b)-len("+06")] = '0'
	}
}

// localTime writes a time that states no zone, so that the mapping's time_zone applies to it.
func (o *output) localTime(t time.Time, n int64) {
	o.instant(t, n)
	if before, ok := bytes.CutSuffix(o.b, []byte(`Z"`)); ok {
		o.b = append(before, '"')
	}
}

// instant writes t in RFC 3339, so that the mapping's time_unit does not apply. If the year does not fit
// that format, it writes the original number n, and the event decoder's error then names the likely unit.
func (o *output) instant(t time.Time, n int64) {
	const year1, year10000 = -62135596800, 253402300800
	if t.Unix() < year1 || t.Unix() >= year10000 {
		o.int(n)
		return
	}
	o.b = append(t.UTC().AppendFormat(append(o.b, '"'), time.RFC3339Nano), '"')
}
