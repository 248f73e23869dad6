package events

import (
	"bytes"
	"encoding/binary"
	"math"

	"freshet/internal/fastpath"
)

// decimal is a number as it was written. It never passes through a float, which would round
// a long id or a time in nanoseconds.
type decimal struct {
	negative bool // false for zero, even if written as -0
	// head followed by tail holds the significant digits, without leading or trailing zeros.
	// They are two slices because the written point may fall between them.
	head, tail []byte
	point      int // digits before the decimal point once the exponent is applied; may be negative or exceed their number
}

// maxExponent is more than any record has digits, so capping an exponent there changes no result.
const maxExponent = 1 << 20

// parseDecimal reads a number in JSON's syntax. Leading zeros and spaces around it are allowed
// too, since it may come from a string.
func parseDecimal(s []byte) (d decimal, ok bool) {
	i := skipSpace(s, 0)
	d.negative = at(s, i) == '-'
	if d.negative {
		i++
	}
	start := i
	if i = skipDigits(s, start); i < 0 {
		return d, false
	}
	d.head = bytes.TrimLeft(s[start:i], "0")
	d.point = len(d.head)
	if at(s, i) == '.' {
		start = i + 1
		if i = skipDigits(s, start); i < 0 {
			return d, false
		}
		d.tail = bytes.TrimRight(s[start:i], "0")
	}
	if len(d.tail) == 0 {
		d.head = bytes.TrimRight(d.head, "0")
	} else if len(d.head) == 0 {
		rest := bytes.TrimLeft(d.tail, "0")
		d.point, d.tail = len(rest)-len(d.tail), rest
	}
	if at(s, i)|0x20 == 'e' {
		sign := at(s, i+1)
		start = i + 1
		if sign == '+' || sign == '-' {
			start++
		}
		if i = skipDigits(s, start); i < 0 {
			return d, false
		}
		exponent := 0
		for _, c := range s[start:i] {
			exponent = min(exponent*10+int(c-'0'), maxExponent)
		}
		if sign == '-' {
			exponent = -exponent
		}
		d.point += exponent
	}
	if d.digits() == 0 {
		d = decimal{}
	}
	return d, skipSpace(s, i) == len(s)
}

func (d *decimal) digits() int { return len(d.head) + len(d.tail) }

// digit returns the i-th digit as a character; zeros follow the last.
func (d *decimal) digit(i int) byte {
	switch {
	case i < len(d.head):
		return d.head[i]
	case i < d.digits():
		return d.tail[i-len(d.head)]
	}
	return '0'
}

func (d *decimal) isInteger() bool { return d.point >= d.digits() }

// width returns the length of an integer's plain text.
func (d *decimal) width() int {
	if d.negative {
		return d.point + 1
	}
	return max(d.point, 1)
}

// appendInteger appends an integer's plain text. The caller bounds its width.
func (d *decimal) appendInteger(dst []byte) []byte {
	if d.negative {
		dst = append(dst, '-')
	}
	for i := range max(d.point, 1) {
		dst = append(dst, d.digit(i))
	}
	return dst
}

// scaled returns the whole part of d × 10^shift. It is -1 for any negative number, and
// math.MaxInt64 for one of more than maxDigits digits.
func (d *decimal) scaled(shift int) int64 {
	if d.negative {
		return -1
	}
	if d.point+shift > maxDigits {
		return math.MaxInt64
	}
	var n int64
	for i := range d.point + shift {
		n = n*10 + int64(d.digit(i)-'0')
	}
	return n
}

// maxDigits is how many digits always fit an int64.
const maxDigits = 18

// parseScaled is parseDecimal then scaled, with a shortcut for a plain integer.
func parseScaled(s []byte, shift int) (n int64, ok bool) {
	if n, ok = parseDigits(s); ok && shift == 0 {
		return n, true
	} else if ok && shift == 3 && len(s)+shift <= maxDigits {
		return n * 1000, true
	} else if ok && shift == -3 {
		return n / 1000, true
	}
	d, ok := parseDecimal(s)
	return d.scaled(shift), ok
}

// parseDigits reads from 1 to 16 digits. A loop over them would end at an unpredictable place, so it
// reads the first few and the last few, which may overlap, and fills the gap in front with zeros.
func parseDigits(s []byte) (n int64, ok bool) {
	const zeros = 0x3030303030303030
	high, low, size := uint64(zeros), uint64(0), uint(len(s))
	switch {
	case size > 16 || size == 0:
		return 0, false
	case size >= 8:
		high = binary.LittleEndian.Uint64(s)<<(8*(16-size)) | zeros>>(8*(size-8))
		low = binary.LittleEndian.Uint64(s[size-8:])
	case size >= 4:
		low = uint64(binary.LittleEndian.Uint32(s))<<(8*(8-size)) | uint64(binary.LittleEndian.Uint32(s[size-4:]))<<32 | zeros>>(8*size)
	default:
		low = (uint64(s[0])|uint64(s[size/2])<<(8*(size/2))|uint64(s[size-1])<<(8*(size-1)))<<(8*(8-size)) | zeros>>(8*size)
	}
	return eightDigits(high)*1e8 + eightDigits(low), fastpath.NonDigits(high)|fastpath.NonDigits(low) == 0
}

// eightDigits returns the value of eight ASCII digits packed in w. It combines neighbouring
// digits into groups of two, then four, then eight.
func eightDigits(w uint64) int64 {
	w &= 0x0f0f0f0f0f0f0f0f
	w = (w*10 + w>>8) & 0x00ff00ff00ff00ff
	w = (w*100 + w>>16) & 0x0000ffff0000ffff
	return int64(uint32(w*10000 + w>>32))
}
