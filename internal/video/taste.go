package video

import (
	"cmp"
	"slices"
	"strings"

	"freshet/internal/wire"
)

// MaxTaste is how many entries a user's taste keeps. It is part of the stored format.
const MaxTaste = 200

// Taste is what a user has done with videos: their counts for each minute and video, for the latest MaxTaste such pairs.
// An entry that was pushed out never comes back, so the order in which events arrive does not matter.
type Taste struct {
	// Entries are sorted by minute and then by video.
	Entries []TasteEntry
	// Forgotten is the latest entry that was pushed out, without its counts.
	Forgotten TasteEntry

	// memory is what read used, for the next read to use again.
	memory tasteMemory
}

type tasteMemory struct {
	entries []TasteEntry
	counts  []int64
}

// TasteEntry is a user's counts for one video in one minute. Exposures and play time are left out.
type TasteEntry struct {
	Minute  int64
	VideoID string
	Counts  []int64
}

func compareEntries(a, b TasteEntry) int {
	return cmp.Or(cmp.Compare(a.Minute, b.Minute), strings.Compare(a.VideoID, b.VideoID))
}

// Add adds counts, which may be negative.
func (t *Taste) Add(minute int64, videoID string, counts []int64) {
	e := TasteEntry{Minute: minute, VideoID: videoID}
	if compareEntries(e, t.Forgotten) <= 0 {
		return
	}
	i, found := slices.BinarySearchFunc(t.Entries, e, compareEntries)
	if !found {
		t.Entries = slices.Insert(t.Entries, i, e)
	}
	held := &t.Entries[i].Counts
	*held = append(*held, noCounts[:max(0, len(counts)-len(*held))]...)
	for c, n := range counts {
		(*held)[c] += n
	}
	if !slices.ContainsFunc(*held, isCount) {
		t.Entries = slices.Delete(t.Entries, i, i+1)
	} else if len(t.Entries) > MaxTaste {
		t.Forgotten = TasteEntry{Minute: t.Entries[0].Minute, VideoID: t.Entries[0].VideoID}
		t.Entries = t.Entries[1:]
	}
}

func (t *Taste) dropBefore(minute int64) {
	if t.isZero() {
		return
	}
	i, _ := slices.BinarySearchFunc(t.Entries, TasteEntry{Minute: minute}, compareEntries)
	t.Entries = t.Entries[i:]
	if t.Forgotten.Minute < minute {
		t.Forgotten = TasteEntry{}
	}
}

func (t *Taste) isZero() bool { return len(t.Entries) == 0 && t.Forgotten.VideoID == "" }

func (t *Taste) append(out []byte) []byte {
	out = wire.AppendBytes(wire.AppendUint(out, t.Forgotten.Minute), t.Forgotten.VideoID)
	// The ids come first, end to end, so that one string can hold them all when they are read.
	size := 0
	for i := range t.Entries {
		size += len(t.Entries[i].VideoID)
	}
	out = wire.AppendUint(out, size)
	for i := range t.Entries {
		out = append(out, t.Entries[i].VideoID...)
	}
	out = wire.AppendUint(out, len(t.Entries))
	var before int64
	for i := range t.Entries {
		e := &t.Entries[i]
		out = wire.AppendCounts(wire.AppendUint(wire.AppendUint(out, e.Minute-before), len(e.VideoID)), e.Counts)
		before = e.Minute
	}
	return out
}

// read reads what append wrote into a Taste that has no entries.
func (t *Taste) read(r *wire.Reader, width int) {
	t.Forgotten = TasteEntry{Minute: r.Uint(), VideoID: r.Text()}
	ids, n := r.Text(), r.Len()
	if n > MaxTaste {
		r.Fail()
	}
	if n == 0 || n > MaxTaste {
		return
	}
	t.memory.entries, t.memory.counts = slices.Grow(t.memory.entries[:0], n+1), slices.Grow(t.memory.counts[:0], n*width)
	t.Entries = t.memory.entries[:n]
	var minute int64
	for i := range t.Entries {
		minute += r.Uint()
		size := r.Uint()
		if size < 0 || size > int64(len(ids)) {
			size = 0
			r.Fail()
		}
		t.Entries[i], ids = TasteEntry{minute, ids[:size], t.memory.counts[i*width : (i+1)*width : (i+1)*width]}, ids[size:]
		r.Counts(t.Entries[i].Counts)
	}
}
