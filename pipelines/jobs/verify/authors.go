package verify

import (
	"context"
	"maps"
	"slices"

	"freshet/internal/video"
	"freshet/sinks/shard"
)

// authorsCheck compares the authors' statistics in a shard. An author's videos lie in all of its slices, so Redis is read
// first. Each slice is then taken through the versions that were read, and its share subtracted. Nothing must be left.
type authorsCheck struct {
	*shardCheck
	// snapshot is the version of the first slice's snapshot, and mixed is set if a later slice has another.
	snapshot video.Offsets
	mixed    bool
	reads    []authorsRead
}

// authorsRead is some authors at one version of the shard. It has what is left of their statistics, by key.
type authorsRead struct {
	head *shard.Head
	left map[string]*video.Stats
}

// readAuthors reads the authors that Redis has statistics for, and those that it should have them for.
func (c *shardCheck) readAuthors(ctx context.Context) (*authorsCheck, error) {
	a := &authorsCheck{shardCheck: c, snapshot: c.replica.Head.Offsets}
	now, err := c.fetch(ctx, nil, nil)
	if err != nil || !now.Head.Features.Used {
		return a, err
	}
	keys := map[string]bool{}
	err = c.Store.Scan(ctx, c.shard, shard.StatsPart, func(key, _ string) error {
		if video.KindOf(key) == video.AuthorKind {
			keys[key] = true
		}
		return nil
	})
	if err == nil && now.Head.Features.Authors {
		err = c.Store.Scan(ctx, c.shard, shard.RowsPart, func(id, stored string) error {
			if row, err := video.DecodeRow(id, []byte(stored)); err == nil && row.Video != nil {
				keys[video.KeyOf(video.AuthorKind, row.Video.AuthorID)] = true
			}
			return nil
		})
	}
	for some := range slices.Chunk(slices.Sorted(maps.Keys(keys)), batchSize) {
		if err == nil {
			err = a.read(ctx, some)
		}
	}
	return a, err
}

func (a *authorsCheck) read(ctx context.Context, keys []string) error {
	found, err := a.fetch(ctx, nil, keys)
	if err != nil {
		return err
	}
	read := authorsRead{found.Head, map[string]*video.Stats{}}
	for i, key := range keys {
		stored := value{head: found.Head, stats: found.Stats[i]}
		switch e, err := stored.entry(key); {
		case err != nil:
			kind, detail, err := unreadable(err, "its statistics do not decode")
			if err != nil {
				return err
			}
			a.differs(key, kind, detail)
		case !rightTotals(stored, &e.Stats):
			a.differs(key, Stale, wrongTotals)
		default:
			read.left[key] = &e.Stats
		}
	}
	a.reads = append(a.reads, read)
	return nil
}

// subtractSlice takes away the present replica's share of each author. The replica must still be at its snapshot.
func (a *authorsCheck) subtractSlice(ctx context.Context) error {
	a.mixed = a.mixed || a.replica.Head.Offsets != a.snapshot
	if a.mixed {
		return nil
	}
	for _, read := range a.reads {
		if err := a.advance(ctx, read.head); err != nil {
			return err
		}
		for key, left := range read.left {
			share, err := a.replica.Entry(key)
			if err != nil {
				return err
			}
			left.Subtract(&share.Stats)
		}
	}
	return nil
}

// judge notes the authors of whom anything is left after the last slice.
func (a *authorsCheck) judge() {
	if a.mixed && len(a.reads) > 0 {
		a.report.AuthorsUnchecked = append(a.report.AuthorsUnchecked, a.shard)
		return
	}
	for _, read := range a.reads {
		for _, key := range slices.Sorted(maps.Keys(read.left)) {
			left := read.left[key]
			left.Trim(read.head.Clock)
			inMinutes := false
			left.Walk(video.LastHour, read.head.Clock, func(int64, []int64) { inMinutes = true })
			if inMinutes || !left.Empty() {
				a.differs(key, Stale, "its statistics differ from the log's")
			}
		}
	}
}
