package status

import (
	"context"
	"fmt"
	"slices"
	"time"

	"freshet/internal/video"
	"freshet/sinks/shard"
)

// exactGoal is a goal for an index that also covers the small moves, which index.large_move leaves in the decay queue.
type exactGoal struct {
	indexGoal
	// drained has the shards whose decay queues have been seen without small moves from before the goal.
	drained map[int]bool
}

func newExactGoal(ends []video.Offsets) exactGoal {
	return exactGoal{indexGoal{slices.Clone(ends), map[shard.Queue]bool{}}, map[int]bool{}}
}

// behind says why the shards have not indexed all that came before the goal.
func (g exactGoal) behind(shards []shard.Summary, target string) error {
	due := 0
	for _, s := range shards {
		end := &g.ends[s.Shard]
		if g.drained[s.Shard] || s.Deferred == (video.Offsets{}) || !isIndexed(s, target) || !s.Offsets.Covers(*end) {
			continue
		}
		if s.HasSmallMoves(0, *end) {
			due += s.Backlogs[0][shard.Decay].Due
			continue
		}
		// A later large move takes a video out of the decay queue before it is written. So the other queues must catch up with this moment.
		g.drained[s.Shard], *end = true, s.Offsets
		delete(g.done, shard.Queue{Shard: s.Shard, Target: target})
	}
	if err := behind(shards, g.ends, target, g.done); err != nil || due == 0 {
		return err
	}
	return fmt.Errorf("index has %d videos to write", due)
}

func isIndexed(s shard.Summary, target string) bool {
	return s.Phase == shard.Ready && slices.Contains(s.Targets, target)
}

// hurry asks the index worker not to spread out the small moves that the goal waits for.
func (o *Observer) hurry(ctx context.Context, g exactGoal, shards []shard.Summary, target string) error {
	for _, s := range shards {
		end := g.ends[s.Shard]
		if g.drained[s.Shard] || !s.HasSmallMoves(0, end) || s.Backlogs[0][shard.Decay].Hurry.Covers(end) {
			continue
		}
		if err := o.Store.Hurry(ctx, s.Shard, target, end); err != nil {
			return err
		}
	}
	return nil
}

// findOverdue warns if only the small moves are late. One may just miss a round of its queue and come last in the next, so it has the time of two.
func (r *reading) findOverdue(workers Workers, target, round time.Duration) {
	if f, limit := r.Freshness, target+2*round; round > 0 && f.Exact > limit.Seconds() && f.Searchable <= target.Seconds() {
		r.warn("small moves", "small changes of statistics take %v to become searchable, and index.decay_within allows %v; "+
			"%s may need a higher index.max_rate or more processes", time.Duration(f.Exact)*time.Second, limit, workers.readerOf(DueVideos))
	}
}
