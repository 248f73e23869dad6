//go:build !purego

package fastpath

import (
	"encoding/binary"
	"slices"

	"golang.org/x/sys/cpu"
)

var hasAVX2 = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2

// lz4Sequences decompresses block[from:] to dst[to:], and stops before a sequence that is long, repeats its own output,
// is damaged or lies near either end. It returns where it has got to in each.
//
//go:noescape
func lz4Sequences(dst, block []byte, to, from int) (nextTo, nextFrom int)

// classifyAVX2 writes two bitmaps of the text's first blocks of 32 bytes: where strings stop, and where digits do.
//
//go:noescape
func classifyAVX2(text *byte, blocks int, stringStops, digitStops *byte)

// followAVX2 is portableFollow. It finds the ends of values in the bitmaps, since a load and a shift take half as long as a comparison of vectors.
//
//go:noescape
func followAVX2(s *Shapes, index uint32, i int, values *Value) (stopped uint32, at int)

func lz4Block(dst, block []byte) int {
	if !hasAVX2 {
		return portableLZ4(dst, block)
	}
	// A sequence is a token with two lengths, some literal bytes, and the distance back to a match. The last has no match.
	for to, from := 0, 0; ; {
		if to, from = lz4Sequences(dst, block, to, from); from >= len(block) {
			return -1
		}
		token := block[from]
		n, at := lz4Length(block, from+1, token>>4)
		if n > len(block)-at || n > len(dst)-to {
			return -1
		}
		to, at = to+copy(dst[to:], block[at:at+n]), at+n
		if at == len(block) && token&15 == 0 {
			return to
		} else if at+2 > len(block) {
			return -1
		}
		const minMatch = 4
		match := to - int(binary.LittleEndian.Uint16(block[at:]))
		n, from = lz4Length(block, at+2, token&15)
		end := to + n + minMatch
		if match < 0 || match == to || end > len(dst) {
			return -1
		}
		for to < end {
			to += copy(dst[to:end], dst[match:to])
		}
	}
}

// lz4Length returns a length that starts in a token and may go on at block[at], and the place after it. That is past the block's end if it is cut short.
func lz4Length(block []byte, at int, start byte) (n, next int) {
	n = int(start)
	for more := start == 15; more; at++ {
		if more = at < len(block); more {
			n, more = n+int(block[at]), block[at] == 255
		}
	}
	return n, at
}

func (s *Shapes) classify() {
	if hasAVX2 {
		// The last block holds some of the padding, which stops everything. A bitmap is read eight bytes at a time.
		blocks := (len(s.text)-Padding)/32 + 1
		if size := 4*blocks + 8; size > len(s.stringStops) {
			s.stringStops = slices.Grow(s.stringStops[:0], size)
			s.stringStops, s.digitStops = s.stringStops[:cap(s.stringStops)], make([]byte, cap(s.stringStops))
		}
		classifyAVX2(&s.text[0], blocks, &s.stringStops[0], &s.digitStops[0])
	}
}

func (s *Shapes) follow(index uint32, i int, values []Value) (uint32, int) {
	if hasAVX2 {
		return followAVX2(s, index, i, &values[0])
	}
	return s.portableFollow(index, i, values)
}
