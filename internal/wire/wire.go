// Package wire has the building blocks of Freshet's stored formats: a header, varints, length-prefixed
// bytes and JSON strings.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
)

// magic starts every binary record. No UTF-8 text starts with it, so a stray JSON record is
// seen as malformed rather than as a later format.
const magic = 0xF5

// ErrMalformed means that bytes are not what Freshet wrote.
var ErrMalformed = errors.New("malformed data")

// NewerError means that stored data was written by a later release.
type NewerError struct {
	What         string
	Found, Known int
}

func (e *NewerError) Error() string {
	return fmt.Sprintf("%s has format %d, and this binary reads up to format %d: upgrade Freshet", e.What, e.Found, e.Known)
}

// Permanent tells retry loops to give up, since only an upgrade can fix this error.
func (*NewerError) Permanent() bool { return true }

// CheckFormat accepts the formats from 1 to known.
func CheckFormat(what string, found, known int) error {
	switch {
	case found > known:
		return &NewerError{What: what, Found: found, Known: known}
	case found < 1:
		return fmt.Errorf("%s: %w", what, ErrMalformed)
	}
	return nil
}

// AppendHeader starts a record of the given format.
func AppendHeader(b []byte, format byte) []byte { return append(b, magic, format) }

// AppendUint appends a number that is not negative.
func AppendUint[T int | int32 | int64 | uint64](b []byte, n T) []byte {
	return binary.AppendUvarint(b, uint64(n))
}

// AppendBytes appends s after its length.
func AppendBytes[T ~string | ~[]byte](b []byte, s T) []byte {
	return append(AppendUint(b, len(s)), s...)
}

// AppendCounts appends a mask of the counts that are not zero, then those counts.
func AppendCounts(b []byte, counts []int64) []byte {
	var mask uint64
	for i, n := range counts {
		mask |= uint64(n|-n) >> 63 << i // the sign bit is set unless n is zero
	}
	for b = AppendUint(b, mask); mask != 0; mask &= mask - 1 {
		b = AppendUint(b, counts[bits.TrailingZeros64(mask)])
	}
	return b
}

// Reader reads the fields of a record in order. After the first error every read returns zero,
// so a decoder needs to check only the result of Close.
type Reader struct {
	what string
	// data is read up to the offset at. Moving an offset, unlike cutting a slice, is no work for the garbage collector.
	data []byte
	at   int
	err  error
}

// NewReader reads a part of a record that has no header of its own.
func NewReader(what string, b []byte) Reader { return Reader{what: what, data: b} }

// Open reads the header of a record whose format may be up to known.
func Open(what string, b []byte, known byte) Reader {
	r := Reader{what: what}
	if len(b) < 2 || b[0] != magic {
		r.Fail()
	} else if r.err = CheckFormat(what, int(b[1]), int(known)); r.err == nil {
		r.data = b[2:]
	}
	return r
}

// Fail marks the record as malformed.
func (r *Reader) Fail() {
	if r.err == nil {
		r.err = fmt.Errorf("%s: %w", r.what, ErrMalformed)
	}
	r.data, r.at = nil, 0
}

// Uint reads what AppendUint wrote.
func (r *Reader) Uint() int64 {
	if r.at < len(r.data) && r.data[r.at] < 0x80 { // most numbers are small
		r.at++
		return int64(r.data[r.at-1])
	}
	n, size := binary.Uvarint(r.data[r.at:])
	if size <= 0 {
		r.Fail()
		return 0
	}
	r.at += size
	return int64(n)
}

// Int reads what binary.AppendVarint wrote.
func (r *Reader) Int() int64 {
	n := uint64(r.Uint())
	return int64(n>>1) ^ -int64(n&1)
}

// Len reads a number of items. Each takes at least a byte, which bounds what a bad record can allocate.
func (r *Reader) Len() int {
	n := r.Uint()
	if n < 0 || n > int64(len(r.data)-r.at) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Bytes reads what AppendBytes wrote. The result aliases the record.
func (r *Reader) Bytes() []byte { return r.Next(r.Len()) }

// Next reads n bytes. The result aliases the record.
func (r *Reader) Next(n int) []byte {
	if n < 0 || n > len(r.data)-r.at {
		r.Fail()
		return nil
	}
	r.at += n
	return r.data[r.at-n : r.at : r.at]
}

// Text is Bytes, copied into a string.
func (r *Reader) Text() string { return string(r.Bytes()) }

// Counts reads what AppendCounts wrote, into counts.
func (r *Reader) Counts(counts []int64) {
	clear(counts)
	r.AddCounts(counts)
}

// AddCounts reads what AppendCounts wrote, and adds it to counts.
func (r *Reader) AddCounts(counts []int64) {
	mask := uint64(r.Uint())
	if bits.Len64(mask) > len(counts) {
		r.Fail()
		return
	}
	rest := r.data[r.at:]
	for ; mask != 0; mask &= mask - 1 {
		count := &counts[bits.TrailingZeros64(mask)]
		if len(rest) > 0 && rest[0] < 0x80 { // most counts are small
			*count, rest = *count+int64(rest[0]), rest[1:]
			continue
		}
		n, size := binary.Uvarint(rest)
		if size <= 0 {
			r.Fail()
			return
		}
		*count, rest = *count+int64(n), rest[size:]
	}
	r.at = len(r.data) - len(rest)
}

// Rest reads all that is left of the record.
func (r *Reader) Rest() []byte { return r.Next(len(r.data) - r.at) }

// More reports whether bytes remain.
func (r *Reader) More() bool { return r.at < len(r.data) }

// Close returns the first error. Unread bytes count as an error.
func (r *Reader) Close() error {
	if r.More() {
		r.Fail()
	}
	return r.err
}
