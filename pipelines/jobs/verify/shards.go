package verify

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"freshet/internal/ops/delivery"
	"freshet/internal/video"
	"freshet/pipelines/jobs/deadletters"
	"freshet/sinks/shard"
)

// shardAttempts is how often a shard's comparison is tried. It fails if the snapshot is replaced or Redis loses writes meanwhile.
const shardAttempts = 3

// checkShards compares each shard with a fold of its snapshot and log. To repair a damaged
// shard, it has the stats worker rebuild it from that snapshot and log.
func (p *pass) checkShards(ctx context.Context) error {
	for n := range p.Store.Shards() {
		p.progress("checking Redis against the log", int64(n), int64(p.Store.Shards()))
		var damaged bool
		var err error
		for range shardAttempts {
			err = Replicate(ctx, p.Log, p.LogID, n, func(r *Replica) error {
				return p.checkSlice(ctx, n, r, &damaged)
			})
			if err == nil || ctx.Err() != nil {
				break
			}
		}
		if err == nil && damaged && p.repair {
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

// checkSlice compares the videos in Redis with those of a replica. For each batch, it advances the replica to
// exactly the version at which Redis was read, so live traffic causes no false differences.
func (p *pass) checkSlice(ctx context.Context, n int, r *Replica, damaged *bool) error {
	ids := batcher[string]{size: batchSize, use: func(ids []string) error {
		stored, err := p.inspect(ctx, ids)
		if err == nil {
			err = r.Advance(ctx, stored[0].Head.Offsets)
		}
		for i := 0; i < len(stored) && err == nil; i++ {
			var want shard.Entry
			if want, err = r.Entry(ids[i]); err == nil {
				if kind, detail := compareEntries(&stored[i], &want); kind != "" {
					*damaged = true
					p.note(Difference{InRedis, kind, ids[i], detail})
				}
			}
		}
		return err
	}}
	now, err := p.Store.Survey(ctx, []int{n}, nil)
	if err == nil {
		err = r.Advance(ctx, now[0].Offsets)
	}
	if err != nil {
		return err
	}
	for id := range r.IDs() {
		if err := ids.add(id); err != nil {
			return err
		}
	}
	for _, part := range []shard.Part{shard.RowsPart, shard.StatsPart} {
		err := p.Store.Scan(ctx, n, part, func(id, _ string) error {
			if video.KindOf(id) != video.VideoKind {
				return nil
			}
			if video.Shard(id, p.Store.Shards()) != n {
				*damaged = true
				p.note(Difference{InRedis, Extra, id, fmt.Sprintf("it is in shard %d, which is not its own", n)})
			} else if r.Covers(id) && !r.Has(id) {
				return ids.add(id)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return ids.flush()
}

func compareEntries(stored *shard.Inspection, want *shard.Entry) (Kind, string) {
	switch {
	case stored.Unreadable:
		return Unreadable, "its row or its statistics do not decode"
	case stored.Row.Video == nil && want.Row.Video != nil:
		return Missing, "the log has its row"
	case stored.Row.Video != nil && want.Row.Video == nil:
		return Extra, "the log has no such row"
	case !bytes.Equal(stored.Row.Append(nil), want.Row.Append(nil)):
		return Stale, "its row differs from the log's"
	case !slices.Equal(series(&stored.Stats, want.Head.Clock), series(&want.Stats, want.Head.Clock)):
		return Stale, "its statistics differ from the log's"
	}
	return "", ""
}

// series flattens the buckets that a reader can see at the given minute.
func series(s *video.Stats, now int64) (flat []int64) {
	for horizon := range video.BuiltinHorizons {
		s.Walk(horizon, now, func(minute int64, counts []int64) { flat = append(append(flat, minute), counts...) })
	}
	return flat
}

// checkDelivery compares what aggregate and the replays of dead letters have sent with what the shards
// received. The other comparisons cannot see such a loss, since they all start from the log.
func (p *pass) checkDelivery(ctx context.Context) error {
	if !p.Delivery {
		return nil
	}
	replays, err := deadletters.Sent(ctx, p.Log)
	if err != nil {
		return err
	}
	goal, err := delivery.Now(ctx, p.Log, replays...)
	if err != nil {
		return err
	}
	var found delivery.Report
	err = p.Observer.Until(ctx, p.Waiting, func(ctx context.Context) (err error) {
		found, err = goal.Check(ctx, p.Store, time.Now())
		if err == nil && found.Behind > 0 {
			err = fmt.Errorf("stats is behind on %d shards", found.Behind)
		}
		return err
	})
	if err != nil {
		return err
	}
	p.report.Delivery = &found
	for _, loss := range found.Losses {
		p.report.add(Difference{InRedis, Lost, fmt.Sprint("shard ", loss.Shard), loss.String()})
	}
	return nil
}
