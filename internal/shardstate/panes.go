package shardstate

import (
	"slices"
	"sync"

	"freshet/window"
)

// paneLists has a list of panes for each of some keys. All the lists share a few slices, which one fold leaves to the next.
type paneLists struct {
	// keys are in the order in which they were first listed, and numbers has each one's place there.
	keys    []string
	numbers map[string]int32
	// added has the panes in their order, and owners the number of each one's key.
	added  []window.Pane
	owners []int32
	// After group, a key's panes are grouped[starts[n]:starts[n+1]].
	grouped []window.Pane
	starts  []int32
}

// list returns the number of a key, and lists the key if it is new.
func (l *paneLists) list(key []byte) int32 {
	n, listed := l.numbers[string(key)]
	if !listed {
		n, l.keys = int32(len(l.keys)), append(l.keys, string(key))
		l.numbers[l.keys[n]] = n
	}
	return n
}

func (l *paneLists) add(key []byte, pane window.Pane) {
	l.added, l.owners = append(l.added, pane), append(l.owners, l.list(key))
}

// group sorts the panes by key, with a counting sort, which keeps the order within each key.
func (l *paneLists) group() {
	l.grouped = slices.Grow(l.grouped[:0], len(l.added))[:len(l.added)]
	l.starts = append(l.starts[:0], make([]int32, len(l.keys)+2)...)
	for _, n := range l.owners {
		l.starts[n+2]++
	}
	for n := range l.keys {
		l.starts[n+2] += l.starts[n+1]
	}
	for i, n := range l.owners { // starts[n+1] moves from the start of the key's panes to their end
		l.grouped[l.starts[n+1]] = l.added[i]
		l.starts[n+1]++
	}
}

// of returns a key's panes, after group. A key may be listed and have none.
func (l *paneLists) of(key string) (panes []window.Pane, listed bool) {
	if n, listed := l.numbers[key]; listed {
		return l.grouped[l.starts[n]:l.starts[n+1]], true
	}
	return nil, false
}

// scratch is the memory of a fold. Without it, allocating and collecting would take a third of the time.
type scratch struct {
	panes paneLists
	// decoded has the latest delta's panes, and counts has the counts of every delta's.
	decoded []window.Pane
	counts  []int64
	// encoded holds the Data of the fold's updates, end to end.
	encoded []byte
}

var scratches = sync.Pool{New: func() any { return &scratch{panes: paneLists{numbers: map[string]int32{}}} }}

// Release lets another fold use the memory of this one, which must not be used again. Nor must the Data of its updates.
func (f *Fold) Release() {
	s, l := f.scratch, &f.panes
	clear(l.numbers)
	clear(l.added) // the panes point into records, which they would keep alive
	clear(l.grouped)
	clear(s.decoded)
	l.keys, l.added, l.owners, s.counts, s.encoded = l.keys[:0], l.added[:0], l.owners[:0], s.counts[:0], s.encoded[:0]
	f.scratch = nil
	scratches.Put(s)
}
