package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"freshet/internal/video"
	"freshet/sinks/shard"
)

const (
	// shardAttempts is how often a shard's comparison is tried. It fails if the snapshot is replaced or Redis loses writes meanwhile.
	shardAttempts = 3
	// featuresBatch takes the place of batchSize in a shard that has features, whose values are larger.
	featuresBatch = 500
)

// checkShards compares each shard with a fold of its snapshot and log. To repair a damaged
// shard, it has the stats worker rebuild it from that snapshot and log.
func (p *pass) checkShards(ctx context.Context) error {
	for n := range p.Store.Shards() {
		p.progress("checking Redis against the log", int64(n), int64(p.Store.Shards()))
		c := &shardCheck{pass: p, shard: n}
		var err error
		for range shardAttempts {
			if err = c.run(ctx); err == nil || ctx.Err() != nil {
				break
			}
		}
		if err == nil && c.damaged && p.repair {
			// Wait for each rebuild before the next, since a shard is not served while it is rebuilt.
			if err = p.Store.MarkCorrupt(ctx, n); err == nil {
				err = p.waitStored(ctx)
			}
		}
		if err != nil {
			return fmt.Errorf("check shard %d: %w", n, err)
		}
	}
	return nil
}

// shardCheck is the comparison of one shard. After each read of Redis, it advances a replica
// to exactly the version that was read, so live traffic causes no false differences.
type shardCheck struct {
	*pass
	shard   int
	damaged bool
	// replica is the slice that is being compared, and reach how long that kept counts in its snapshot.
	replica *Replica
	reach   video.Reach
}

func (c *shardCheck) run(ctx context.Context) error {
	// A fold of the log alone may keep other old counts than Redis did when a longer horizon was turned on.
	err := c.Observer.Until(ctx, c.Waiting, func(ctx context.Context) error {
		states, err := c.Store.States(ctx)
		if err == nil && states[c.shard].Head.Saved.Urgent {
			err = fmt.Errorf("stats has yet to save shard %d with its longer horizon", c.shard)
		}
		return err
	})
	if err != nil {
		return err
	}
	var authors *authorsCheck
	err = replicate(ctx, c.Log, c.LogID, c.shard, cmp.Or(c.SliceBytes, replicaBytes), func(r *Replica) (err error) {
		c.replica, c.reach = r, r.Head.Features.Reach()
		if authors == nil {
			if authors, err = c.readAuthors(ctx); err != nil {
				return err
			}
		}
		if err := authors.subtractSlice(ctx); err != nil {
			return err
		}
		return c.checkSlice(ctx)
	})
	if err == nil {
		authors.judge()
	}
	return err
}

// fetch reads some rows and values of the shard at one moment, once it is ready. Its authors then agree with its rows.
func (c *shardCheck) fetch(ctx context.Context, rowIDs, keys []string) (found shard.Values, err error) {
	err = c.Observer.Until(ctx, c.Waiting, func(ctx context.Context) error {
		all, err := c.Store.Fetch(ctx, []shard.Lookup{{Shard: c.shard, RowIDs: rowIDs, Keys: keys}})
		if err != nil || all[0].Head.Phase != shard.Ready {
			return cmp.Or(err, shard.ErrNotReady)
		}
		found = all[0]
		return nil
	})
	return found, err
}

// advance takes the replica to the version of a head.
func (c *shardCheck) advance(ctx context.Context, head *shard.Head) error {
	err := c.replica.Advance(ctx, head.Offsets)
	if err == nil && c.replica.Head.Features.Reach() != c.reach {
		err = errors.New("a longer horizon was turned on since the shard's snapshot")
	}
	return err
}

// differs notes a difference, if there is one, in the value of a key.
func (c *shardCheck) differs(key string, kind Kind, detail string) {
	if kind == "" {
		return
	}
	k := video.ParseKey([]byte(key))
	id := string(k.ID)
	switch k.Kind {
	case video.VideoKind, video.ViewersKind, video.SketchKind, video.ImportedVideoKind:
	case video.UserKind, video.ImportedUserKind:
		id = "user " + id
	case video.AuthorKind, video.ImportedAuthorKind:
		id = "author " + id
	default:
		id = fmt.Sprintf("key %x", key)
	}
	c.damaged = true
	c.note(Difference{InRedis, kind, id, detail})
}

// checkSlice compares all that the replica covers, whichever side has it, except for the authors.
func (c *shardCheck) checkSlice(ctx context.Context) error {
	r := c.replica
	now, err := c.fetch(ctx, nil, nil)
	if err == nil {
		err = c.advance(ctx, now.Head)
	}
	if err != nil {
		return err
	}
	size := batchSize
	if now.Head.Features.Used {
		size = featuresBatch
	}
	values := batcher[string]{size: size, use: func(keys []string) error { return c.checkValues(ctx, keys) }}
	sketches := batcher[string]{size: size, use: func(keys []string) error { return c.checkListed(ctx, keys) }}
	for key := range r.Keys() {
		if kind := video.KindOf(key); kind == video.AuthorKind || kind == video.SketchKind {
			continue
		}
		if err := values.add(key); err != nil {
			return err
		}
	}
	for _, part := range []shard.Part{shard.RowsPart, shard.StatsPart} {
		err := c.Store.Scan(ctx, c.shard, part, func(key, _ string) error {
			switch k := video.ParseKey([]byte(key)); {
			case part == shard.RowsPart && k.Kind != video.VideoKind:
				c.differs(key, Extra, "it is among the rows, and is no video")
			case k.Kind == video.AuthorKind || !r.CoversKey(key):
			case video.ShardOf(k.ID, c.Store.Shards()) != c.shard:
				c.differs(key, Extra, fmt.Sprintf("it is in shard %d, which is not its own", c.shard))
			case k.Kind == video.SketchKind:
				return sketches.add(key)
			case !r.Has(key):
				return values.add(key)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if err := values.flush(); err != nil {
		return err
	}
	return sketches.flush()
}

// checkValues compares the rows and the values of some keys.
func (c *shardCheck) checkValues(ctx context.Context, keys []string) error {
	stored, err := c.fetch(ctx, keys, keys)
	if err == nil {
		err = c.advance(ctx, stored.Head)
	}
	if err != nil {
		return err
	}
	rows, values, _ := c.replica.Read(keys, keys)
	viewed := map[string]bool{}
	for i, key := range keys {
		k := video.ParseKey([]byte(key))
		if k.Kind == video.ViewersKind {
			viewed[string(k.ID)] = true
			continue
		}
		// Estimates are compared with the sketches. If the replica has those, their own key comes in its turn.
		if k.Kind == video.VideoKind && video.StoredViewers(stored.Stats[i]).Until != 0 && !c.replica.Has(video.KeyOf(video.ViewersKind, key)) {
			viewed[key] = true
		}
		kind, detail, err := compareValues(key, value{stored.Head, stored.Rows[i], stored.Stats[i]}, value{&c.replica.Head, rows[i], values[i]})
		if err != nil {
			return err
		}
		c.differs(key, kind, detail)
	}
	return c.checkViewers(ctx, slices.Sorted(maps.Keys(viewed)))
}
