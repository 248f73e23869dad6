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
	out = wire.AppendUint(wire.AppendBytes(wire.AppendUint(out, t.Forgotten.Minute), t.Forgotten.VideoID), len(t.Entries))
	var before int64
	for _, e := range t.Entries {
		out = wire.AppendCounts(wire.AppendBytes(wire.AppendUint(out, e.Minute-before), e.VideoID), e.Counts)
		before = e.Minute
	}
	return out
}

func (t *Taste) read(r *wire.Reader, width int) {
	t.Forgotten = TasteEntry{Minute: r.Uint(), VideoID: r.Text()}
	n := r.Len()
	if n > MaxTaste {
		r.Fail()
	}
	if n == 0 || n > MaxTaste {
		return
	}
	t.Entries = make([]TasteEntry, n, n+1)
	minute, counts := int64(0), make([]int64, n*width)
	for i := range t.Entries {
		minute += r.Uint()
		t.Entries[i] = TasteEntry{minute, r.Text(), counts[i*width : (i+1)*width : (i+1)*width]}
		r.Counts(t.Entries[i].Counts)
	}
}
