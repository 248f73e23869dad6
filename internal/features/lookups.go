package features

import (
	"slices"

	"freshet/internal/video"
	"freshet/sinks/shard"
)

// lookups collects what to ask of each shard in one round trip.
type lookups struct {
	list []shard.Lookup
	// indices has each shard's place in list, plus one.
	indices []int
	// whole is set if the statistics are to come with their closed hours.
	whole bool
}

// slot is where a value comes back: the index of a lookup, and the index within its rows or statistics.
type slot struct{ lookup, at int }

// reset empties the lookups, and keeps their memory.
func (l *lookups) reset(shards int) {
	l.list, l.indices = l.list[:0], append(l.indices[:0], make([]int, shards)...)
}

func (l *lookups) shardOf(id string) int { return video.Shard(id, len(l.indices)) }

func (l *lookups) of(n int) (int, *shard.Lookup) {
	if l.indices[n] == 0 {
		l.list = slices.Grow(l.list, 1)[:len(l.list)+1]
		next := &l.list[len(l.list)-1]
		*next = shard.Lookup{Shard: n, RowIDs: next.RowIDs[:0], Keys: next.Keys[:0], WithoutClosedHours: !l.whole}
		l.indices[n] = len(l.list)
	}
	return l.indices[n] - 1, &l.list[l.indices[n]-1]
}

func (l *lookups) row(id string) slot {
	i, lookup := l.of(l.shardOf(id))
	lookup.RowIDs = append(lookup.RowIDs, id)
	return slot{i, len(lookup.RowIDs) - 1}
}

// keys asks a shard for some keys, and returns the slot of the first. The others follow it.
func (l *lookups) keys(n int, keys ...string) slot {
	i, lookup := l.of(n)
	lookup.Keys = append(lookup.Keys, keys...)
	return slot{i, len(lookup.Keys) - len(keys)}
}

// authorSlots is where the values of some authors come back.
type authorSlots struct {
	ids      []string
	imported []slot
	// parts has, for each shard, the slot of the first author's sum over that shard's videos.
	parts []slot
}

// authors asks for some authors' imported features and, if they are counted, for every shard's part of their statistics.
func (l *lookups) authors(ids []string, counted bool) authorSlots {
	s, keys := authorSlots{ids: ids, imported: make([]slot, len(ids))}, make([]string, len(ids))
	for i, id := range ids {
		s.imported[i], keys[i] = l.keys(l.shardOf(id), video.KeyOf(video.ImportedAuthorKind, id)), video.KeyOf(video.AuthorKind, id)
	}
	for n := 0; n < len(l.indices) && counted && len(ids) > 0; n++ {
		s.parts = append(s.parts, l.keys(n, keys...))
	}
	return s
}
