package repeats

import (
	"math/bits"
	"math/rand/v2"
	"slices"
)

const (
	// A part is rebuilt when maxLoad percent of its slots are in use, at a size that leaves minLoad percent in use.
	minLoad, maxLoad = 62, 85
	// tidyParts is how many parts are rebuilt whenever a tag is dropped. So each part loses its
	// forgotten keys within 64 tags, long before their tag is used again.
	tidyParts = 4
)

// table is a hash set of 64-bit keys, in 8 bytes a slot, in which each key also has the tag of its segment.
//
// A key's top byte picks one of 256 parts, so the slot need not hold that byte and has room for the tag.
// Dropping a tag forgets its keys at once. They leave their slots later, when their part is rebuilt.
type table struct {
	parts [256]part
	// The tags from oldest to newest are live. They wrap around.
	oldest, newest uint8
	// seed spreads the keys over the slots, so that no sender can choose ids that crowd together. It never changes an answer.
	seed    uint64
	scratch []uint64
	// sink keeps the compiler from removing the loads of prefetch.
	sink uint64
}

// part uses open addressing with linear probing. A free slot is 0.
type part struct {
	slots []uint64
	used  int
}

func newTable() *table { return &table{seed: rand.Uint64() | 1} }

func (t *table) live(entry uint64) bool { return uint8(entry)-t.oldest <= t.newest-t.oldest }

func (t *table) nextTag() { t.newest++ }

func (t *table) dropTag() {
	t.oldest++
	for i := range uint8(tidyParts) {
		t.rebuild(&t.parts[t.oldest*tidyParts+i])
	}
}

// add gives a key the newest tag, and reports whether it had a live one.
func (t *table) add(key uint64) bool {
	p := &t.parts[key>>56]
	if p.used*100 >= len(p.slots)*maxLoad {
		t.rebuild(p)
	}
	entry := key<<8 | uint64(t.newest)
	slot := t.find(p, entry)
	old := *slot
	*slot = entry
	if old == 0 {
		p.used++
	}
	return old != 0 && t.live(old)
}

// home returns the slot at which the search for an entry begins.
func (t *table) home(p *part, entry uint64) uint64 {
	i, _ := bits.Mul64(entry>>8*t.seed, uint64(len(p.slots)))
	return i
}

// prefetch loads the two cache lines at which each key's search begins. No load depends on another, so the CPU waits for all at once.
func (t *table) prefetch(keys []uint64) {
	var sum uint64
	for _, key := range keys {
		if p := &t.parts[key>>56]; len(p.slots) > 0 {
			i := t.home(p, key<<8)
			sum += p.slots[i] + p.slots[min(i+8, uint64(len(p.slots)-1))]
		}
	}
	t.sink = sum
}

// find returns the slot that has an entry's key, or else the free slot in which it belongs.
func (t *table) find(p *part, entry uint64) *uint64 {
	i := t.home(p, entry)
	for p.slots[i] != 0 && (p.slots[i]^entry)>>8 != 0 {
		if i++; i == uint64(len(p.slots)) {
			i = 0
		}
	}
	return &p.slots[i]
}

// rebuild frees the slots of a part's forgotten keys, and fits its size to the others.
func (t *table) rebuild(p *part) {
	kept := t.scratch[:0]
	for _, entry := range p.slots {
		if entry != 0 && t.live(entry) {
			kept = append(kept, entry)
		}
	}
	// Under steady traffic the size hardly changes, and the memory is used again.
	if size := len(kept)*100/minLoad + 8; size > cap(p.slots) || size < cap(p.slots)*3/4 {
		p.slots = slices.Grow([]uint64(nil), size)
	}
	p.slots, p.used, t.scratch = p.slots[:cap(p.slots)], len(kept), kept
	clear(p.slots)
	for _, entry := range kept {
		*t.find(p, entry) = entry
	}
}
