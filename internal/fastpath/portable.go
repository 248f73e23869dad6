package fastpath

import (
	"encoding/binary"
	"math/bits"

	"github.com/pierrec/lz4/v4"
)

// This file has the portable versions of the inner loops. They read eight bytes at a time.

// portableLZ4 decompresses a block, and returns the length of its text. That is -1 if the block is damaged or dst is too short.
func portableLZ4(dst, block []byte) int {
	n, err := lz4.UncompressBlock(block, dst)
	if err != nil {
		return -1
	}
	return n
}

// portableFollow follows the steps from the given one through the text at i, and notes the values that it passes.
// It returns the step at which it stopped and the place after that step's text. The step is 0 if none matched.
func (s *Shapes) portableFollow(index uint32, i int, values []Value) (uint32, int) {
	text := s.text
	for index != 0 {
		st := &s.steps[index]
		if !st.matches((*[stepBytes]byte)(text[i:])) {
			index = st.other
			continue
		}
		at := i + int(st.size)
		v := &values[st.slot]
		switch st.then {
		case scalar:
			end, kind := at, Boolean
			switch c := text[at]; {
			case c == '"':
				if end = StringStop(text, at+1); text[end] != '"' {
					return index, at
				}
				*v = Value{uint32(at + 1), uint32(end), Plain}
				if end == at+1 {
					v.Kind = Absent
				}
				index, i = st.next, end+1
				continue
			case c-'0' <= 9 || c == '-':
				if end, kind = numberEnd(text, at), Number; end < 0 {
					return index, at
				}
			case string(text[at:at+4]) == "true":
				end += 4
			case string(text[at:at+5]) == "false":
				end += 5
			case string(text[at:at+4]) == "null":
				end, kind = end+4, Absent
			default:
				index = st.other
				continue
			}
			*v, at = Value{uint32(at), uint32(end), kind}, end
		case opening:
			if v.Kind != Absent {
				return 0, at
			}
			*v = Value{uint32(at), uint32(at), Nested}
		case closing:
			v.End = uint32(at)
		case anything, finish:
			return index, at
		case moreText:
		}
		index, i = st.next, at
	}
	return 0, i
}

// matches reports whether text starts with the step's.
func (st *step) matches(text *[stepBytes]byte) bool {
	if (word(text[:], 0)^word(st.text[:], 0))&st.headMask != 0 {
		return false
	}
	// The last eight bytes may overlap the others.
	for at := int(st.size) - 8; at > 0; at -= 8 {
		if word(text[:], at) != word(st.text[:], at) {
			return false
		}
	}
	return true
}

// numberEnd returns the place after the number at i, short of any exponent, or -1 if it is malformed.
func numberEnd(text []byte, i int) int {
	if text[i] == '-' {
		i++
	}
	end := digitsStop(text, i)
	if end == i || text[i] == '0' && end > i+1 {
		return -1
	}
	if text[end] != '.' {
		return end
	}
	if i, end = end+1, digitsStop(text, end+1); end == i {
		return -1
	}
	return end
}

// Multiplying a byte by ones repeats it in all eight bytes of a word.
const ones = 0x0101010101010101

func word(b []byte, i int) uint64 { return binary.LittleEndian.Uint64(b[i : i+8 : i+8]) }

// StringStop returns the place of the next quote, backslash or control character in a text that ends with Padding.
// Subtracting sets the top bit of each such byte. A borrow can also mark later bytes, so only the first mark is used.
func StringStop(text []byte, i int) int {
	for ; ; i += 8 {
		w := word(text, i)
		if marks := (((w ^ ones*'"') - ones) | ((w ^ ones*'\\') - ones) | (w - ones*' ')) &^ w & (ones * 0x80); marks != 0 {
			return i + bits.TrailingZeros64(marks)>>3
		}
	}
}

// digitsStop is like StringStop, for the next byte that is not a digit.
func digitsStop(text []byte, i int) int {
	for ; ; i += 8 {
		if marks := NonDigits(word(text, i)); marks != 0 {
			return i + bits.TrailingZeros64(marks)>>3
		}
	}
}

// NonDigits sets the top bit of the first byte of w that is not a digit, and of none before it.
func NonDigits(w uint64) uint64 {
	w ^= ones * '0'
	return (w + ones*(0x80-10) | w) & (ones * 0x80)
}
