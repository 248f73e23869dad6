package deadletters

import (
	"fmt"

	"freshet/sinks/topics/deadletter"

	"github.com/cespare/xxhash/v2"
)

// maxBlocks bounds a set of origins at about 200 MB.
const maxBlocks = 4_000_000

// origins is a set of dead letters' origins, as a bitmap. A wrong mapping dead-letters long runs of
// consecutive offsets, so 64 neighbouring offsets share one entry of the map.
type origins map[block]uint64

type block struct {
	source uint64 // a hash of all of the origin but its offset
	number uint64
}

// locate returns an origin's entry in the map, and its bit in that entry.
func locate(origin string) (block, uint64) {
	o, ok := deadletter.ParseOrigin(origin)
	if !ok {
		return block{xxhash.Sum64String(origin), 1 << 63}, 1 // not a Kafka record
	}
	offset := uint64(o.Offset)
	o.Offset = 0
	return block{xxhash.Sum64String(o.String()), offset / 64}, 1 << (offset % 64)
}

func (s origins) has(origin string) bool {
	b, bit := locate(origin)
	return s[b]&bit != 0
}

// add reports whether the origin is new to the set.
func (s origins) add(origin string) (bool, error) {
	b, bit := locate(origin)
	bits, known := s[b]
	if !known && len(s) >= maxBlocks {
		return false, fmt.Errorf("more than %d scattered dead letters: narrow them down with --topic, --reason or --since", maxBlocks)
	}
	s[b] = bits | bit
	return bits&bit == 0, nil
}
