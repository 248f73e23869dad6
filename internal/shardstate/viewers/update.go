package viewers

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"freshet/internal/video"
	"freshet/internal/wire"
)

// Update is a batch of changes to a Set. The caller gives it the panes, reads the keys that it Needs, and passes those to Apply.
type Update struct {
	set   *Set
	now   int64
	reach video.Reach
	// plays are the new viewers of each minute, and corrections a recount's sketches.
	plays       []play
	corrections []correction
	// stale are the horizons whose totals must be merged anew.
	stale [video.Horizons]bool
}

type play struct {
	minute int64
	user   uint64
}

// Update starts a batch of changes that also moves the set on to the minute now.
func (s *Set) Update(now int64, reach video.Reach) *Update {
	u := &Update{set: s, now: now, reach: reach}
	for h := range u.horizons() {
		u.stale[h] = h > video.LastWeek+int(s.reach) ||
			slices.ContainsFunc(s.buckets, func(b bucket) bool { return b.in(h, s.at) != b.in(h, now) })
	}
	return u
}

func (u *Update) horizons() int { return video.BuiltinHorizons + int(u.reach) }

// Valid reports whether Add can read a pane's key.
func Valid(key video.Key) bool {
	if key.Kind == video.ViewersKind {
		return len(key.Detail) == 8
	}
	c, ok := readCorrection(key.Detail, 0)
	return ok && Check(c.sketch) == nil
}

// Add takes a Valid pane of video.ViewersKind or video.SketchKind.
func (u *Update) Add(key video.Key, minute int64) {
	if key.Kind == video.ViewersKind {
		u.plays = append(u.plays, play{minute, binary.LittleEndian.Uint64(key.Detail)})
		return
	}
	c, _ := readCorrection(key.Detail, minute)
	c.plays = len(u.plays)
	u.corrections = append(u.corrections, c)
	for h := range u.horizons() {
		u.stale[h] = true
	}
}

// homeOf returns the bucket that holds a place's viewers at the minute now, if any does.
func homeOf(p place, now int64, reach video.Reach) (place, bool) {
	if p.level == video.Days && !p.kept(now, reach) {
		p = place{level: video.Earlier}
	}
	return p, p.kept(now, reach)
}

// byBucket groups plays by the buckets that they go to.
func (u *Update) byBucket(plays []play) map[place][]uint64 {
	users := map[place][]uint64{}
	for _, p := range plays {
		for level := range video.Earlier {
			if home, ok := homeOf(place{level, level.Start(p.minute)}, u.now, u.reach); ok {
				users[home] = append(users[home], p.user)
			}
		}
	}
	return users
}

// Needs returns the keys of the sketches that Apply must be given.
func (u *Update) Needs() (keys []string) {
	var played map[place][]uint64
	moving := u.reach == video.Always && slices.ContainsFunc(u.set.buckets, func(b bucket) bool { return b.level == video.Days && !b.kept(u.now, u.reach) })
	for _, b := range u.set.buckets {
		if !b.apart {
			continue
		}
		if played == nil {
			played = u.byBucket(u.plays)
		}
		needed := played[b.place] != nil || len(u.corrections) > 0 || moving && (b.level == video.Earlier || b.level == video.Days && !b.kept(u.now, u.reach))
		for h, stale := range u.stale {
			needed = needed || stale && b.in(h, u.now)
		}
		if needed {
			keys = append(keys, u.set.keyOf(b.place))
		}
	}
	return keys
}

// Apply changes the set. It is given the stored values of at least the keys that Needs returned.
func (u *Update) Apply(stored map[string]string) error {
	s := u.set
	s.load(stored)
	s.at, s.reach = u.now, u.reach
	if err := u.retire(); err != nil {
		return err
	}
	// Whether a correction replaces a sketch depends on the plays before it, so their order is kept.
	done := 0
	for _, c := range u.corrections {
		if err := u.addPlays(u.plays[done:c.plays]); err != nil {
			return err
		}
		if err := u.correct(c); err != nil {
			return err
		}
		done = c.plays
	}
	if err := u.addPlays(u.plays[done:]); err != nil {
		return err
	}
	for h := range u.horizons() {
		if err := u.total(h); err != nil {
			return err
		}
	}
	return nil
}

func (s *Set) load(stored map[string]string) {
	for i := range s.buckets {
		if b := &s.buckets[i]; b.apart && len(stored) > 0 {
			if data := stored[s.keyOf(b.place)]; data != "" {
				b.sketch = sketch(data)
			}
		}
	}
}

// mergeInto adds a bucket's sketch to a union.
func (b *bucket) mergeInto(sum *union) {
	if b.apart && !b.changed && b.sketch == nil {
		sum.err = fmt.Errorf("a sketch of viewers is missing: %w", wire.ErrMalformed)
	}
	sum.merge(b.sketch)
}

// bucket returns the bucket at a place, which it adds if need be. The result is valid until the next call.
func (s *Set) bucket(p place) *bucket {
	i, found := s.find(p)
	if !found {
		s.buckets = slices.Insert(s.buckets, i, bucket{place: p})
	}
	return &s.buckets[i]
}

// grow adds a union to the bucket at a place.
func (s *Set) grow(p place, sum *union) error {
	b := s.bucket(p)
	b.mergeInto(sum)
	if grown := sum.sketch(); !bytes.Equal(grown, b.sketch) {
		b.sketch, b.changed = grown, true
	}
	return sum.err
}

// retire empties the buckets that are too old. If all time is kept, the days among them go into the earliest bucket.
func (u *Update) retire() error {
	var earlier union
	for i := range u.set.buckets {
		b := &u.set.buckets[i]
		if b.kept(u.now, u.reach) {
			continue
		}
		if b.level == video.Days && u.reach == video.Always {
			b.mergeInto(&earlier)
		}
		b.sketch, b.changed = nil, true
	}
	if earlier.hll == nil {
		return earlier.err
	}
	return u.set.grow(place{level: video.Earlier}, &earlier)
}

func (u *Update) addPlays(plays []play) error {
	for p, users := range u.byBucket(plays) {
		var sum union
		b := u.set.bucket(p)
		b.mergeInto(&sum)
		for _, user := range users {
			sum.add(user)
		}
		if grown := sum.sketch(); sum.err != nil {
			return sum.err
		} else if !bytes.Equal(grown, b.sketch) {
			b.sketch, b.changed = grown, true
		}
	}
	return nil
}

// total brings a horizon's total up to date, after the buckets.
func (u *Update) total(h int) error {
	var sum union
	t := &u.set.totals[h]
	if u.stale[h] {
		for i := range u.set.buckets {
			if b := &u.set.buckets[i]; b.in(h, u.now) {
				b.mergeInto(&sum)
			}
		}
		t.set(&sum)
		return sum.err
	}
	level := min(video.HorizonLevel(h), video.Days)
	for _, p := range u.plays {
		if !(place{level, level.Start(p.minute)}).in(h, u.now) {
			continue
		}
		if sum.hll == nil {
			sum.merge(t.sketch)
		}
		sum.add(p.user)
	}
	if sum.hll != nil {
		t.set(&sum)
	}
	return sum.err
}
