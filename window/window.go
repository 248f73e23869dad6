// Package window sums counts into tumbling one-minute panes, by event time.
//
// A pane is one key in one minute. Counts add up, so there are no watermarks: a late event
// amends its own minute, and panes gathered in different places merge by addition.
// The package does no I/O, starts no goroutine and reads no clock.
package window

import (
	"encoding/binary"
	"hash/maphash"
	"iter"
	"math"
	"math/bits"
	"slices"
	"unsafe"
)

// Pane is the sum of one key's counts in one minute.
// Its slices belong to the Panes and are valid until the next Add or Reset.
type Pane struct {
	Key    []byte
	Minute int64 // since the epoch
	Counts []int64
}

// Panes is a set of panes, made by New. It is not safe for concurrent use.
type Panes struct {
	// words holds the panes end to end, in the order first seen: minute, key length, the key
	// padded to whole words, counts. An Add therefore touches one slot and one run of words,
	// and the garbage collector has no pointers to follow.
	words []int64
	// slots is a linear-probing table, at most half full. A slot is 32 bits of hash above the
	// pane's offset in words plus one, or 0 if free. The hash's low bits choose the slot, so
	// growing reads no key.
	slots []uint64
	// The seeds are random, so that input cannot be chosen to collide. seed is for long keys.
	seed     maphash.Seed
	seeds    [4]uint64
	counters int
	n        int

	// queue holds, laid out like words, the Adds that are yet to be applied, and queued says where.
	// A large table misses the cache on most of them, and in a group the misses overlap.
	queue   []int64
	queued  [queueLength]queued
	waiting uint
	// touched keeps the compiler from dropping the loads that warm the cache.
	touched int64
}

type queued struct {
	hash    uint64
	at, end int
}

const (
	headerWords = 2
	// leastKeyWords gives all short keys one size, so that no branch depends on their lengths.
	leastKeyWords = 2
	firstSlots    = 16
	queueLength   = 64
)

// New returns an empty set whose panes each hold the given number of counts.
func New(counters int) *Panes {
	if counters < 0 {
		panic("window: negative number of counters")
	}
	p := &Panes{slots: make([]uint64, firstSlots), seed: maphash.MakeSeed(), counters: counters}
	for i := range p.seeds {
		p.seeds[i] = maphash.Comparable(p.seed, i)
	}
	return p
}

// Minute returns the minutes since the epoch, rounded down.
func Minute(unixMilli int64) int64 {
	minute := unixMilli / 60_000
	if unixMilli%60_000 < 0 {
		minute--
	}
	return minute
}

// Add adds counts into the pane of key and the minute of unixMilli. It copies key, and
// allocates only when the set outgrows its largest size so far.
// It panics if len(counts) is not the number given to New, or if the panes pass 32 GiB.
func (p *Panes) Add(key []byte, unixMilli int64, counts []int64) {
	if len(counts) != p.counters {
		panic("window: len(counts) differs from the number given to New")
	}
	minute, at, countsAt := Minute(unixMilli), len(p.queue), headerWords+wordsFor(len(key))
	end := at + countsAt + len(counts)
	if end > cap(p.queue) {
		p.queue = slices.Grow(p.queue, end-at)
	}
	p.queue = p.queue[:end]
	pane := p.queue[at:]
	first, second := firstWords(key)
	pane[0], pane[1], pane[2], pane[3] = minute, int64(len(key)), first, second
	hash := mix(uint64(first)^p.seeds[0], uint64(second)^p.seeds[1])
	if len(key) > 8*leastKeyWords {
		pane[countsAt-1] = 0 // keys are compared by whole words
		copy(keyOf(pane), key)
		hash = maphash.Bytes(p.seed, key)
	}
	copy(pane[countsAt:], counts)
	p.queued[p.waiting%queueLength] = queued{mix(hash^p.seeds[2], uint64(minute<<8^int64(len(key)))^p.seeds[3]) >> 32, at, end}
	if p.waiting++; p.waiting == queueLength {
		p.flush()
	}
}

// firstWords returns the first 16 bytes of a key, padded with zeros, as they lie in memory.
func firstWords(key []byte) (first, second int64) {
	var text [16]byte
	if n := min(len(key), 16); n >= 8 {
		binary.LittleEndian.PutUint64(text[8:], binary.LittleEndian.Uint64(key[n-8:])>>(8*(16-n)))
		binary.LittleEndian.PutUint64(text[:], binary.LittleEndian.Uint64(key))
	} else if n >= 4 {
		binary.LittleEndian.PutUint64(text[:], uint64(binary.LittleEndian.Uint32(key))|uint64(binary.LittleEndian.Uint32(key[n-4:]))<<(8*(n-4)))
	} else {
		copy(text[:], key)
	}
	return int64(binary.NativeEndian.Uint64(text[:])), int64(binary.NativeEndian.Uint64(text[8:]))
}

func mix(a, b uint64) uint64 {
	high, low := bits.Mul64(a, b)
	return high ^ low
}

// flush applies the queue. Whether a pane is new is hard to predict, so it first sorts the queue, without
// a branch, into the Adds whose first slot has their hash and the others. The loads of a whole queue also overlap.
func (p *Panes) flush() {
	var likely, others [queueLength]uint8
	var held [queueLength]uint32
	nLikely, nOthers, mask := uint64(0), uint64(0), uint64(len(p.slots)-1)
	var first [queueLength]uint64
	for i := range p.waiting { // a loop of its own, since a load may have to wait until the address of each earlier store is known
		first[i%queueLength] = p.slots[p.queued[i%queueLength].hash&mask]
	}
	for i, slot := range first[:p.waiting] {
		hash := p.queued[i].hash
		_, same := bits.Sub64((slot^hash<<32)-1, math.MaxUint32, 0) // 1 if the slot is in use and has the hash
		likely[nLikely%queueLength], held[nLikely%queueLength], others[nOthers%queueLength] = uint8(i), uint32(slot)-1, uint8(i)
		nLikely, nOthers = nLikely+same, nOthers+1-same
	}
	touched := p.touched
	for _, at := range held[:nLikely] {
		touched += p.words[at] + p.words[int(at)+headerWords+leastKeyWords+p.counters-1]
	}
	for i, index := range likely[:nLikely] {
		if q := &p.queued[index%queueLength]; !p.addTo(held[i], p.queue[q.at:q.end]) {
			// Two panes share a hash. This one may be new, and new panes must keep their order.
			others[nOthers] = index
			nOthers++
			slices.Sort(others[:nOthers])
		}
	}
	for _, index := range others[:nOthers] {
		q := &p.queued[index%queueLength]
		p.merge(q.hash, p.queue[q.at:q.end])
	}
	p.queue, p.waiting, p.touched = p.queue[:0], 0, touched
}

// addTo adds a pane to the one at an offset in words, if that is its like.
func (p *Panes) addTo(at uint32, pane []int64) bool {
	held, countsAt := p.words[at:], len(pane)-p.counters
	const least = headerWords + leastKeyWords
	if a, b := (*[least]int64)(held), (*[least]int64)(pane); (a[0]^b[0])|(a[1]^b[1])|(a[2]^b[2])|(a[3]^b[3]) != 0 {
		return false
	} else if countsAt > least && !slices.Equal(held[least:countsAt], pane[least:countsAt]) {
		return false
	}
	counts := pane[countsAt:]
	held = held[countsAt:][:len(counts)]
	for c, n := range counts {
		held[c] += n
	}
	return true
}

// merge adds a pane to its like, or else to the end of words.
func (p *Panes) merge(hash uint64, pane []int64) {
	mask := uint64(len(p.slots) - 1)
	i := hash & mask
	for ; p.slots[i] != 0; i = (i + 1) & mask {
		if slot := p.slots[i]; slot>>32 == hash && p.addTo(uint32(slot)-1, pane) {
			return
		}
	}
	at := len(p.words)
	if uint64(at) >= math.MaxUint32 {
		panic("window: the panes exceed 32 GiB")
	}
	p.words, p.slots[i] = append(p.words, pane...), hash<<32|uint64(at+1)
	if p.n++; 2*p.n > len(p.slots) {
		p.grow()
	}
}

// Len returns the number of panes. Calling it after every Add makes a large set slower.
func (p *Panes) Len() int {
	p.flush()
	return p.n
}

// All yields the panes in the order they were first seen, which depends on the input alone.
// The loop's body must not call Add or Reset.
func (p *Panes) All() iter.Seq[Pane] {
	return func(yield func(Pane) bool) {
		p.flush()
		for rest := p.words; len(rest) > 0; {
			key := keyOf(rest)
			start := headerWords + wordsFor(len(key))
			end := start + p.counters
			if !yield(Pane{Key: key, Minute: rest[0], Counts: rest[start:end:end]}) {
				return
			}
			rest = rest[end:]
		}
	}
}

// Reset removes every pane and keeps the memory.
func (p *Panes) Reset() {
	p.queue, p.waiting = p.queue[:0], 0
	if p.n > 0 {
		clear(p.slots)
		p.words, p.n = p.words[:0], 0
	}
}

// grow doubles the table.
func (p *Panes) grow() {
	slots := make([]uint64, 2*len(p.slots))
	mask := uint64(len(slots) - 1)
	for _, slot := range p.slots {
		if slot == 0 {
			continue
		}
		i := (slot >> 32) & mask
		for slots[i] != 0 {
			i = (i + 1) & mask
		}
		slots[i] = slot
	}
	p.slots = slots
}

// keyOf views the key of the pane that starts at pane[0] as bytes.
func keyOf(pane []int64) []byte {
	if pane[1] == 0 {
		return nil
	}
	return unsafe.Slice((*byte)(unsafe.Pointer(&pane[headerWords])), pane[1])
}

func wordsFor(bytes int) int { return max(leastKeyWords, (bytes+7)>>3) }
