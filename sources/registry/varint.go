package registry

import (
	"encoding/binary"
	"math/bits"
)

// uvarint reads the varint at b[i], as both Avro and Protobuf write it, and returns the offset after it, or -1 if it is malformed.
func uvarint(b []byte, i int) (n uint64, end int) {
	if uint(i) < uint(len(b)) && b[i] < 0x80 {
		return uint64(b[i]), i + 1
	}
	return longUvarint(b, i)
}

// longUvarint reads up to eight bytes without a branch on their number, which varies too much to be predicted.
func longUvarint(b []byte, i int) (n uint64, end int) {
	const topBits = 0x8080808080808080
	if len(b)-i >= 8 {
		w := binary.LittleEndian.Uint64(b[i:])
		if last := ^w & topBits; last != 0 {
			w &= (last ^ (last - 1)) &^ topBits
			// This closes the gaps between groups of 7 bits, then of 14, then of 28.
			w = w&0x007f007f007f007f | w&0x7f007f007f007f00>>1
			w = w&0x00003fff00003fff | w&0x3fff00003fff0000>>2
			return w&0x0fffffff | w>>32<<28, i + bits.TrailingZeros64(last)/8 + 1
		}
	}
	n, size := binary.Uvarint(b[i:])
	if size <= 0 {
		return 0, -1
	}
	return n, i + size
}
