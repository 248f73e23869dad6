package registry

import (
	"encoding/binary"
	"math/bits"
)

// topBits are those by which a varint goes on, and a byte is not ASCII.
const topBits = 0x8080808080808080

// uvarint reads the varint at b[i], as both Avro and Protobuf write it, and returns the offset after it, or -1 if it is malformed.
func uvarint(b []byte, i int) (n uint64, end int) {
	if uint(i) < uint(len(b)) && b[i] < 0x80 {
		return uint64(b[i]), i + 1
	}
	n, size := binary.Uvarint(b[i:])
	if size <= 0 {
		return 0, -1
	}
	return n, i + size
}

// wordAt returns the eight bytes at b[i]. If there are fewer, it returns a word in which no varint ends.
func wordAt(b []byte, i int) uint64 {
	if len(b)-i < 8 {
		return topBits
	}
	return binary.LittleEndian.Uint64(b[i : i+8])
}

// varintIn returns the varint that a word starts with, and its size, which is 9 if it does not end there.
// It has no branch on the size, which varies too much to be predicted.
func varintIn(w uint64) (n uint64, size int) {
	last := ^w & topBits
	w &= last ^ (last - 1)
	// This closes the gaps between groups of 7 bits, then of 14, then of 28.
	w = w&0x007f007f007f007f | w&0x7f007f007f007f00>>1
	w = w&0x00003fff00003fff | w&0x3fff00003fff0000>>2
	return w&0x0fffffff | w>>32<<28, bits.TrailingZeros64(last)/8 + 1
}
