package video

// The latest position is not all that is known of a user and a video. Each further fact is only a time, of which the latest
// wins, and is stored as a mark: a delete marker whose id is the video's followed by two bytes. So every store of history
// keeps, merges and erases marks as it does entries, and a release that knows nothing of them shows none.

import (
	"cmp"
	"slices"
	"strings"
)

// Mark is a kind of mark. The numbers are stored.
type Mark byte

// The kinds.
const (
	// Unmarked is an entry of history, or the marker of its delete.
	Unmarked Mark = iota
	// Restarted says that the player reported the position 0. That is not stored as the entry, which would forget how far the user had come.
	Restarted
	// Completed says that the player or an event called the video finished.
	Completed
	// Seen says that the user clicked or played the video, in an event without a position.
	Seen
	// Hidden says that the user is not interested in the video, and Unhidden that they have taken this back.
	Hidden
	Unhidden
	marks
)

// Key returns the id under which a video's mark of this kind is stored.
func (m Mark) Key(videoID string) string {
	if m == Unmarked {
		return videoID
	}
	return videoID + string([]byte{0, byte(m)})
}

// At returns a video's mark of this kind, at a time in epoch milliseconds.
func (m Mark) At(videoID string, ts int64) Watch {
	return Watch{VideoID: m.Key(videoID), TS: ts, Deleted: true}
}

// Keys returns the ids under which anything of a video may be stored.
func Keys(videoID string) (keys []string) {
	for m := range marks {
		keys = append(keys, m.Key(videoID))
	}
	return keys
}

// Mark returns what kind of mark w is, and its video.
func (w Watch) Mark() (_ Mark, videoID string) {
	id, n := w.VideoID, len(w.VideoID)
	if !w.Deleted || n < 3 || id[n-2] != 0 || id[n-1] == 0 || Mark(id[n-1]) >= marks {
		return Unmarked, id
	}
	return Mark(id[n-1]), id[:n-2]
}

// Reported returns what to store for a position that a player has reported.
func Reported(videoID string, positionMS, ts int64) Watch {
	if positionMS == 0 {
		return Restarted.At(videoID, ts)
	}
	return Watch{VideoID: videoID, PositionMS: positionMS, TS: ts}
}

// List is a part of what is stored of a user. Each is loaded into Redis by itself, so that clicks do not crowd out positions.
type List uint8

// The lists.
const (
	// Positions has the entries of history, with the marks Restarted and Completed.
	Positions List = iota
	// SeenVideos has an entry for each video with the mark Seen, and HiddenVideos one for each that is hidden.
	SeenVideos
	HiddenVideos
	// Everything is no list of its own. It stands for all of them, in their stored form.
	Everything
)

// Has reports whether something that is stored belongs in the list. The delete of an entry also ends that the video was seen.
func (l List) Has(w Watch) bool {
	switch m, _ := w.Mark(); l {
	case Positions:
		return m <= Completed
	case SeenVideos:
		return m == Seen || m == Unmarked && w.Deleted
	case HiddenVideos:
		return m == Hidden || m == Unhidden
	}
	return true
}

// Of returns the list's part of what is stored, with one entry for each id, in NewestFirst order.
func (l List) Of(stored []Watch) []Watch {
	var all []Watch
	index := map[string]int{}
	for _, w := range stored {
		if !l.Has(w) {
			continue
		}
		if m, id := w.Mark(); l != Positions {
			w = Watch{VideoID: id, TS: w.TS, Deleted: m == Unmarked || m == Unhidden}
		}
		if i, found := index[w.VideoID]; !found {
			index[w.VideoID], all = len(all), append(all, w)
		} else if w.Beats(all[i]) {
			all[i] = w
		}
	}
	slices.SortFunc(all, NewestFirst)
	return all
}

// Viewing is all that a user's Positions say of one video.
type Viewing struct {
	// Watch is the stored entry or its delete marker. Its TS is 0 if there is neither.
	Watch
	// Restarted and Completed are the times of those marks, or 0.
	Restarted, Completed int64
}

// Add takes the video's entry or one of its marks.
func (v *Viewing) Add(w Watch) {
	m, id := w.Mark()
	v.VideoID = id
	switch m {
	case Unmarked:
		v.Watch = w
	case Restarted:
		v.Restarted = w.TS
	case Completed:
		v.Completed = w.TS
	}
}

// Viewings groups a list's entries and marks by video.
func Viewings(list []Watch) (all []Viewing) {
	index := map[string]int{}
	for _, w := range list {
		_, id := w.Mark()
		if _, found := index[id]; !found {
			index[id], all = len(all), append(all, Viewing{})
		}
		all[index[id]].Add(w)
	}
	return all
}

// Latest returns the position that was reported last, which is what a history shows. It reports false if there is none, or it was deleted.
func (v Viewing) Latest() (Watch, bool) {
	if v.Restarted > v.TS {
		return Watch{VideoID: v.VideoID, TS: v.Restarted}, true
	}
	return v.Watch, v.TS > 0 && !v.Deleted
}

// Last returns when the user last did anything with the video, or 0 if that was deleted.
func (v Viewing) Last() int64 {
	last := max(v.TS, v.Restarted, v.Completed)
	if v.Deleted && last == v.TS {
		return 0
	}
	return last
}

// Finished returns when the user finished a video of the given length, or 0 if they have not, or have played it since.
// A position finishes it at 95% of its length, if that is known. The position 0 changes nothing.
func (v Viewing) Finished(durationMS int64) int64 {
	switch {
	case v.Completed > v.TS, v.Completed == v.TS && !v.Deleted:
		return v.Completed
	case durationMS > 0 && 100*v.PositionMS >= 95*durationMS:
		return v.TS
	}
	return 0
}

// LastFirst orders viewings as NewestFirst orders entries.
func LastFirst(a, b Viewing) int {
	return cmp.Or(cmp.Compare(b.Last(), a.Last()), strings.Compare(b.VideoID, a.VideoID))
}
