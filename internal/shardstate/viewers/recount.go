package viewers

// A sketch cannot be corrected by a difference, so a recount sends new sketches. The shard replaces a bucket's sketch if it
// is still the one that the recount saw. If a late event has changed it since, the two are merged, so that no viewer is lost.

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"freshet/internal/video"
)

// correction is a recount's sketch of one bucket.
type correction struct {
	place
	// replaces is the hash of the sketch that it replaces, or 0 if it may only be merged.
	replaces uint64
	sketch   sketch
	// plays is how many of its Update's plays come before it.
	plays int
}

func readCorrection(detail []byte, minute int64) (c correction, ok bool) {
	if len(detail) < 9 || video.Level(detail[0]) >= video.Levels {
		return c, false
	}
	level := video.Level(detail[0])
	return correction{place: place{level, level.Start(minute)}, replaces: binary.LittleEndian.Uint64(detail[1:]), sketch: detail[9:]}, true
}

func (u *Update) correct(c correction) error {
	home, ok := homeOf(c.place, u.now, u.reach)
	if !ok {
		return nil
	}
	if b := u.set.bucket(home); home == c.place && xxhash.Sum64(b.sketch) == c.replaces {
		b.sketch, b.changed = c.sketch, true
		return nil
	}
	var sum union
	sum.merge(c.sketch)
	return u.set.grow(home, &sum)
}

// Recount gathers one video's viewers in a span, as its shard would at the minute Now.
type Recount struct {
	Now   int64
	Reach video.Reach

	counted map[place]*union
}

// Add takes a pane of video.ViewersKind.
func (r *Recount) Add(key video.Key, minute int64) {
	if r.counted == nil {
		r.counted = map[place]*union{}
	}
	for level := range video.Earlier {
		if home, ok := homeOf(place{level, level.Start(minute)}, r.Now, r.Reach); ok {
			if r.counted[home] == nil {
				r.counted[home] = &union{}
			}
			r.counted[home].add(binary.LittleEndian.Uint64(key.Detail))
		}
	}
}

// Corrections calls visit with the key and the minute of each pane that takes old to the recounted viewers of the
// minutes from one up to another. A bucket that reaches outside those minutes can only gain viewers.
// Read returns the stored values of some keys, from where old came.
func (r *Recount) Corrections(old *Set, read func(keys []string) map[string]string, from, to int64, visit func(key []byte, minute int64)) error {
	var keys []string
	for _, b := range old.buckets {
		if b.apart {
			keys = append(keys, old.keyOf(b.place))
		}
	}
	if err := old.Update(r.Now, r.Reach).Apply(read(keys)); err != nil {
		return err
	}
	places := slices.Collect(maps.Keys(r.counted))
	for _, b := range old.buckets {
		if r.counted[b.place] == nil && len(b.sketch) > 0 {
			places = append(places, b.place)
		}
	}
	slices.SortFunc(places, place.compare)
	for _, p := range places {
		sum, before := r.counted[p], old.bucket(p).sketch
		if sum == nil {
			sum = &union{}
		}
		end, replaces := p.start+p.level.Length(), xxhash.Sum64(before)
		if p.level == video.Earlier {
			end = video.Days.Oldest(r.Now)
		}
		if p.start < from || end > to {
			sum.merge(before)
			replaces = 0
		}
		if after := sum.sketch(); sum.err != nil {
			return sum.err
		} else if !bytes.Equal(after, before) {
			key := append(video.Key{Kind: video.SketchKind, ID: []byte(old.id)}.Append(nil), byte(p.level))
			visit(append(binary.LittleEndian.AppendUint64(key, replaces), after...), p.start)
		}
	}
	return nil
}
