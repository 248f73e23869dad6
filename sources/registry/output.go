package registry

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/sources/events"
)

var (
	errTooDeep  = fmt.Errorf("the record is nested deeper than the limit of %d", video.MaxDepth)
	errTooLarge = fmt.Errorf("as JSON the record is over the limit of %d bytes", video.MaxRecordBytes)
	// errIrregular ends the building of a record that only its JSON can settle. No user sees it.
	errIrregular = errors.New("the record must be read as JSON")
)

// output receives the values of one record from the walker of its format. It either writes them all as JSON, or gives
// those that the mapping reads to a Builder. So each method takes the value's Node, which is nil unless the Builder wants it.
//
// A record whose JSON is over the size limit is refused. Every value adds to the JSON, even one that takes no bytes in the
// record, so the limit also bounds the work. With a Builder there is no JSON to measure, and size is an upper bound instead.
type output struct {
	// builder is nil while JSON is written to b. Otherwise b is only a buffer for spelling one value.
	builder *events.Builder
	b       []byte
	size    int
	depth   int
	// err is the first error. Once it is set, the output means nothing and every loop over the record must stop.
	err error
}

// These make up output.size.
const (
	// bytesPerByte is the most JSON that one byte of a payload gives, as when a control character becomes \u0000.
	// It covers all strings and numbers. The walkers add names, punctuation and whatever else comes from the schema.
	bytesPerByte = 6
	// entryBytes covers a comma, and a value that takes no bytes in the payload: null, false, or a pair of brackets or quotes.
	entryBytes = len(`,false`)
	timeBytes  = len(`"2006-01-02T15:04:05.999999999Z"`)
)

// memberBytes is like entryBytes, for a member of an object.
func memberBytes(name string) int {
	return len(wire.AppendJSONBytes(nil, []byte(name))) + len(":") + entryBytes
}

func (o *output) isJSON() bool { return o.builder == nil }

// wants reports whether a value is needed.
func (o *output) wants(to *events.Node) bool { return to != nil || o.isJSON() }

func (o *output) fail(err error) {
	if o.err == nil {
		o.err = err
	}
}

// irregular gives up building the record. It does nothing while JSON is written.
func (o *output) irregular() {
	if !o.isJSON() {
		o.fail(errIrregular)
	}
}

// grow adds to the bound on the JSON's size, and checks the size.
func (o *output) grow(n int) {
	o.size += n
	if len(o.b) > video.MaxRecordBytes || o.size > video.MaxRecordBytes && !o.isJSON() {
		o.fail(errTooLarge)
	}
}

func (o *output) open(bracket byte) {
	o.depth++
	if o.depth > video.MaxDepth {
		o.fail(errTooDeep)
	}
	if o.isJSON() {
		o.b = append(o.b, bracket)
	}
}

func (o *output) close(bracket byte) {
	o.depth--
	if o.isJSON() {
		o.b = append(o.b, bracket)
	}
}

func (o *output) openObject(to *events.Node) {
	o.open('{')
	if to != nil {
		o.builder.Object(to)
	}
}

// key begins a member of an object.
func (o *output) key(name string) {
	if o.isJSON() {
		o.writeKey([]byte(name))
	}
}

// mapKey begins a member whose name comes from the payload, and so may replace an earlier one.
func (o *output) mapKey(to *events.Node, name []byte) {
	if o.isJSON() {
		o.writeKey(name)
		return
	}
	o.grow(len(`"":`) + entryBytes)
	if to != nil {
		o.builder.Clear(to)
	}
}

func (o *output) writeKey(name []byte) {
	o.comma()
	o.b = append(wire.AppendJSONBytes(o.b, name), ':')
}

func (o *output) comma() {
	if last := o.b[len(o.b)-1]; last != '{' && last != '[' {
		o.b = append(o.b, ',')
	}
	o.grow(0)
}

// list is an array that is being written.
type list struct {
	events.List
	built bool
}

func (o *output) openList(to *events.Node) list {
	o.open('[')
	if to == nil {
		return list{}
	}
	return list{o.builder.OpenList(to), true}
}

// next begins an entry of an array, and reports whether to go on.
func (o *output) next(l *list) bool {
	if o.isJSON() {
		o.comma()
	} else if o.grow(entryBytes); l.built && !o.builder.Next(&l.List) {
		o.irregular()
	}
	return o.err == nil
}

func (o *output) closeList(l *list) {
	o.close(']')
	if l.built {
		o.builder.CloseList(&l.List)
	}
}

func (o *output) null() {
	if o.isJSON() {
		o.b = append(o.b, "null"...)
	}
}

func (o *output) bool(to *events.Node, v bool) {
	if to != nil {
		o.builder.Bool(to, v)
	} else if o.isJSON() {
		o.b = strconv.AppendBool(o.b, v)
	}
}

func (o *output) int(to *events.Node, n int64) {
	if to != nil {
		o.builder.Int(to, n)
	} else if o.isJSON() {
		o.b = strconv.AppendInt(o.b, n, 10)
	}
}

func (o *output) text(to *events.Node, s []byte) {
	if to != nil {
		o.builder.Text(to, s)
	} else if o.isJSON() {
		o.b = wire.AppendJSONBytes(o.b, s)
	}
}

func (o *output) symbol(to *events.Node, s *events.Symbol) {
	if to != nil {
		o.builder.Symbol(to, s)
	} else {
		o.text(nil, s.Name)
	}
}

// The remaining values are spelt in b as JSON, even for a Builder.

// give moves the number, or the string without escapes, that b holds to the Builder, if there is one.
func (o *output) give(to *events.Node) {
	if o.isJSON() {
		return
	}
	if o.b[0] == '"' {
		o.builder.Text(to, o.b[1:len(o.b)-1])
	} else {
		o.builder.Number(to, o.b)
	}
	o.b = o.b[:0]
}

// number writes a number that is already spelt.
func (o *output) number(to *events.Node, text string) {
	if o.wants(to) {
		o.b = append(o.b, text...)
		o.give(to)
	}
}

func (o *output) uint(to *events.Node, n uint64) {
	if n <= math.MaxInt64 {
		o.int(to, int64(n))
	} else if o.wants(to) {
		o.b = strconv.AppendUint(o.b, n, 10)
		o.give(to)
	}
}

// millis writes a length of time, in seconds if those are asked for.
func (o *output) millis(to *events.Node, ms int64, inSeconds bool) {
	if !inSeconds {
		o.int(to, ms)
	} else if o.wants(to) {
		o.b = append(strconv.AppendInt(o.b, ms, 10), "e-3"...)
		o.give(to)
	}
}

// hex writes bytes as the MySQL source writes a BINARY column, so that binary ids match the catalogue's.
func (o *output) hex(to *events.Node, s []byte) {
	if o.wants(to) {
		o.b = append(hex.AppendEncode(append(o.b, '"'), s), '"')
		o.give(to)
	}
}

// uuid writes 16 bytes in hexadecimal, with the usual dashes.
func (o *output) uuid(to *events.Node, s []byte) {
	if !o.wants(to) {
		return
	}
	before := byte('"')
	for _, group := range [...][]byte{s[:4], s[4:6], s[6:8], s[8:10], s[10:]} {
		o.b, before = hex.AppendEncode(append(o.b, before), group), '-'
	}
	o.b = append(o.b, '"')
	o.give(to)
}

// float writes NaN and infinity as strings, so that they reject a record only if the mapping reads them.
func (o *output) float(to *events.Node, f float64, bits int) {
	if !o.wants(to) {
		return
	}
	if math.IsNaN(f) || math.IsInf(f, 0) {
		o.text(to, strconv.AppendFloat(nil, f, 'g', -1, bits))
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
	o.give(to)
}

// RFC 3339 can spell the times from year1 up to year10000. These are in epoch seconds.
const year1, year10000 = -62135596800, 253402300800

// instantMillis is instant for epoch milliseconds, which a Builder can take as they are.
func (o *output) instantMillis(to *events.Node, ms int64) {
	if to != nil && ms < year10000*1000 && o.builder.Instant(to, ms) {
		o.size += timeBytes
	} else {
		o.instant(to, time.UnixMilli(ms), ms, false)
	}
}

// instant writes t in RFC 3339, so that the mapping's time_unit does not apply. A local time states no zone, so that
// the mapping's time_zone does. If the year does not fit that format, it writes the original number n, and the event
// decoder's error then names the likely unit.
func (o *output) instant(to *events.Node, t time.Time, n int64, local bool) {
	o.size += timeBytes
	switch {
	case !o.wants(to):
	case t.Unix() < year1 || t.Unix() >= year10000:
		o.int(to, n)
	case to != nil && !local && o.builder.Instant(to, t.UnixMilli()):
	default:
		o.b = t.UTC().AppendFormat(append(o.b, '"'), time.RFC3339Nano)
		if local {
			o.b = bytes.TrimSuffix(o.b, []byte("Z"))
		}
		o.b = append(o.b, '"')
		o.give(to)
	}
}
