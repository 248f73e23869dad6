package features

import (
	"context"

	"freshet/internal/video"
	"freshet/sinks/shard"
)

// lookups collects what to ask of each shard.
type lookups struct {
	list []shard.Lookup
	// indices has each shard's place in list, plus one.
	indices []int
}

// slot is where a value comes back: the index of a lookup, and the index within its rows or statistics.
type slot struct{ lookup, at int }

func newLookups(shards int) *lookups { return &lookups{indices: make([]int, shards)} }

func (l *lookups) of(n int) (int, *shard.Lookup) {
	if l.indices[n] == 0 {
		l.list = append(l.list, shard.Lookup{Shard: n})
		l.indices[n] = len(l.list)
	}
	return l.indices[n] - 1, &l.list[l.indices[n]-1]
}

func (l *lookups) row(id string) slot {
	i, lookup := l.of(video.Shard(id, len(l.indices)))
	lookup.RowIDs = append(lookup.RowIDs, id)
	return slot{i, len(lookup.RowIDs) - 1}
}

// keys asks a shard for some keys, and returns the slot of the first. The others follow it.
func (l *lookups) keys(n int, keys ...string) slot {
	i, lookup := l.of(n)
	lookup.Keys = append(lookup.Keys, keys...)
	return slot{i, len(lookup.Keys) - len(keys)}
}

// reading is one call of Read, after its values have been fetched.
type reading struct {
	*Reader
	now     int64
	found   []shard.Values
	scratch video.Stats
}

// Read returns the features as they are at the minute now. But for Request.Profiles, it fetches once.
func (r *Reader) Read(ctx context.Context, q Request, now int64) (Answer, error) {
	shards := r.Source.Shards()
	l := newLookups(shards)
	rows, videos := make([]slot, len(q.Videos)), make([]slot, len(q.Videos))
	for i, id := range q.Videos {
		rows[i], videos[i] = l.row(id), l.keys(video.Shard(id, shards), id, video.KeyOf(video.ImportedVideoKind, id))
	}
	users := make([]slot, len(q.Users))
	for i, id := range q.Users {
		users[i] = l.keys(video.Shard(id, shards), video.KeyOf(video.UserKind, id), video.KeyOf(video.ImportedUserKind, id))
	}
	authors, keys := make([]slot, len(q.Authors)), make([]string, len(q.Authors))
	for i, id := range q.Authors {
		authors[i], keys[i] = l.keys(video.Shard(id, shards), video.KeyOf(video.ImportedAuthorKind, id)), video.KeyOf(video.AuthorKind, id)
	}
	var parts []slot // each shard has a part of each author
	for n := 0; n < shards && r.Features.Authors && len(keys) > 0; n++ {
		parts = append(parts, l.keys(n, keys...))
	}
	found, err := r.Source.Fetch(ctx, l.list)
	if err != nil {
		return Answer{}, err
	}

	read := &reading{Reader: r, now: now, found: found}
	a := Answer{Videos: make([]*Video, len(videos)), Authors: make([]Subject, len(authors)), Users: make([]User, len(users)), Since: read.since()}
	for i := 0; i < len(videos) && err == nil; i++ {
		a.Videos[i], err = read.video(q.Videos[i], rows[i], videos[i])
		err = shard.Unreadable(q.Videos[i], err)
	}
	for i := 0; i < len(authors) && err == nil; i++ {
		a.Authors[i], err = read.author(q.Authors[i], authors[i], parts, i)
		err = shard.Unreadable(keys[i], err)
	}
	for i := 0; i < len(users) && err == nil; i++ {
		a.Users[i], err = read.user(q.Users[i], users[i])
		err = shard.Unreadable(video.KeyOf(video.UserKind, q.Users[i]), err)
	}
	if err == nil && q.Profiles {
		err = r.addProfiles(ctx, &a)
	}
	return a, err
}

func (r *reading) value(s slot, offset int) []byte {
	return []byte(r.found[s.lookup].Stats[s.at+offset])
}

func (r *reading) addStats(t *video.Totals, s slot, offset int) error {
	head := r.found[s.lookup].Head
	return t.AddStored(r.value(s, offset), r.now, head.Counters, &head.Features, &r.scratch)
}

func (r *reading) video(id string, row, stats slot) (*Video, error) {
	stored, err := video.DecodeRow(id, []byte(r.found[row.lookup].Rows[row.at]))
	if err != nil || stored.Video == nil {
		return nil, err
	}
	v := &Video{Subject{ID: id, Stats: r.Features.NewTotals(r.Counters)}, stored.Video}
	if v.Imported, err = video.ImportedJSON(r.value(stats, 1)); err != nil {
		return nil, err
	}
	return v, r.addStats(&v.Stats, stats, 0)
}

func (r *reading) author(id string, imported slot, parts []slot, i int) (s Subject, err error) {
	s = Subject{ID: id, Stats: r.Features.OnlyHorizons().NewTotals(r.Counters)}
	s.Imported, err = video.ImportedJSON(r.value(imported, 0))
	for n := 0; n < len(parts) && err == nil; n++ {
		err = r.addStats(&s.Stats, parts[n], i)
	}
	return s, err
}

func (r *reading) user(id string, stats slot) (u User, err error) {
	u.Subject = Subject{ID: id, Stats: r.Features.OnlyHorizons().NewTotals(r.Counters)}
	if u.Imported, err = video.ImportedJSON(r.value(stats, 1)); err != nil || !r.Features.Users {
		return u, err
	}
	head := r.found[stats.lookup].Head
	if _, err := r.scratch.Decode(r.value(stats, 0), len(head.Counters)); err != nil {
		return u, err
	}
	r.scratch.Extend(&head.Features)
	u.Stats.Add(&r.scratch, r.now, head.Counters)
	u.Videos = r.weigh(&r.scratch.Taste, head.Counters)
	return u, nil
}

func (r *reading) since() map[string]int64 {
	heads := make([]*shard.Head, len(r.found))
	for i := range heads {
		heads[i] = r.found[i].Head
	}
	return Since(r.Features, heads, r.now)
}

// Since returns Answer.Since for the shards that have the given heads.
func Since(f video.Features, heads []*shard.Head, now int64) map[string]int64 {
	since := map[string]int64{}
	for _, id := range f.Options() {
		name := video.OptionName(id)
		for _, head := range heads {
			minute, counted := head.Features.Since[id]
			if !counted {
				minute = now
			}
			since[name] = max(since[name], minute)
		}
	}
	return since
}
