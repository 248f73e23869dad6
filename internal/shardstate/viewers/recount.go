package viewers

// A sketch cannot be corrected by a difference, so a recount sends new sketches. The shard replaces a bucket's sketch if it
// is still the one that the recount saw. If a late event has changed it since, the two are merged, so that no viewer is lost.
// A viewer whom the old sketch already had does not change it, so the recount sends such late viewers again afterwards.

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"freshet/internal/video"
)

// correction is a recount's sketch of one bucket.
type correction struct {
	place
	// replaces is the hash of the sketch that it replaces.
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

// SpanStart moves the start of a span back as far as is needed for all its sketches to be replaced at the minute now. A bucket
// that the span begins within is made anew from the shorter buckets before the span, so those must still be kept.
func SpanStart(minute, now int64, reach video.Reach) int64 {
	start, level := reach.Bucket(minute, now)
	if level < min(reach.Level(), video.Days) && (level+1).Start(start) < level.Oldest(now) {
		return (level + 1).Start(start)
	}
	return start
}

// Recount gathers one video's viewers in a span, as its shard would at the minute Now.
type Recount struct {
	Now   int64
	Reach video.Reach

	counted map[place]*union
	later   []play
	added   int
}

// Add takes a pane of video.ViewersKind.
func (r *Recount) Add(key video.Key, minute int64) {
	if r.counted == nil {
		r.counted = map[place]*union{}
	}
	r.added++
	for level := range video.Earlier {
		if home, ok := homeOf(place{level, level.Start(minute)}, r.Now, r.Reach); ok {
			if r.counted[home] == nil {
				r.counted[home] = &union{}
			}
			r.counted[home].add(binary.LittleEndian.Uint64(key.Detail))
		}
	}
}

// AddLater takes a pane that the shard has been sent since the old sketches were read. Its viewer is added to those too,
// so that a correction still finds the sketch that it is to replace.
func (r *Recount) AddLater(key video.Key, minute int64) {
	r.Add(key, minute)
	r.later = append(r.later, play{minute, binary.LittleEndian.Uint64(key.Detail)})
}

// Bytes returns about how much memory the recount takes.
func (r *Recount) Bytes() int {
	const perSketch, perViewer = 256, 16
	return len(r.counted)*perSketch + min(r.added*perViewer, len(r.counted)*denseBytes)
}

// Corrections calls visit with the key and the minute of each pane that takes old to the recounted viewers of the
// minutes from one up to another. Stored has the sketches that old keeps apart, by key.
func (r *Recount) Corrections(old *Set, stored map[string]string, from, to int64, visit func(key []byte, minute int64)) error {
	update := old.Update(r.Now, r.Reach)
	update.plays = r.later
	if err := update.Apply(stored); err != nil {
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
		if r.end(p) <= from || p.start >= to {
			continue
		}
		sum, before := cmp.Or(r.counted[p], &union{}), old.bucket(p).sketch
		r.keepOutside(sum, old, p, from, to)
		if after := sum.sketch(); sum.err != nil {
			return sum.err
		} else if !bytes.Equal(after, before) {
			key := append(video.Key{Kind: video.SketchKind, ID: []byte(old.id)}.Append(nil), byte(p.level))
			visit(append(binary.LittleEndian.AppendUint64(key, xxhash.Sum64(before)), after...), p.start)
		}
	}
	return nil
}

// end returns the minute after a bucket's last.
func (r *Recount) end(p place) int64 {
	if p.level == video.Earlier {
		return video.Days.Oldest(r.Now)
	}
	return p.start + p.level.Length()
}

// keepOutside adds to sum the old viewers of a bucket's minutes outside a span. If the shorter
// buckets that tell those apart are no longer kept, it adds all of the bucket's old viewers.
func (r *Recount) keepOutside(sum *union, old *Set, p place, from, to int64) {
	end, first := r.end(p), p.start // first is the bucket's first minute outside the span
	if p.start >= from {
		first = max(p.start, to)
	}
	switch shorter := p.level - 1; {
	case first >= end:
	case end <= from || p.start >= to || p.level == video.Earlier || first < shorter.Oldest(r.Now):
		if i, found := old.find(p); found {
			old.buckets[i].mergeInto(sum)
		}
	default:
		for start := p.start; start < end; start += shorter.Length() {
			r.keepOutside(sum, old, place{shorter, start}, from, to)
		}
	}
}
