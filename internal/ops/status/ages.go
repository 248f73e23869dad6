package status

import (
	"context"
	"maps"
	"sync"
	"time"

	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/sinks/shard"
)

// age is how long the oldest input of one step has waited.
type age struct {
	longest time.Duration
	known   bool
}

// ages are those of the three steps of freshness, and that of the small moves.
type ages struct{ count, store, index, exact age }

// ages finds how long input has waited from its records' timestamps, so that freshness is known from the first reading.
func (o *Observer) ages(ctx context.Context, r *reading) (a ages) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var wg sync.WaitGroup
	measure := func(into *age, waiting kafka.Positions, complete bool) {
		wg.Go(func() {
			longest, err := o.Log.Age(ctx, r.at, waiting)
			*into = age{longest, complete && err == nil}
		})
	}
	if r.counted != nil {
		uncounted := maps.Clone(r.counted)
		maps.DeleteFunc(uncounted, func(p kafka.Partition, at int64) bool { return at >= r.eventEnds[p] })
		measure(&a.count, uncounted, true)
	}
	if r.shardEnds != nil {
		unstored, unindexed, deferred, filling := kafka.Positions{}, kafka.Positions{}, kafka.Positions{}, false
		for _, s := range r.shards {
			if !s.Phase.Servable() {
				continue // the shard is replaying old records, so its offsets do not show how long new input has waited
			}
			o.addWaiting(unstored, s.Shard, s.Offsets, r.shardEnds[s.Shard])
			queues, indexed := s.Backlogs[0], s.Offsets
			if queues[shard.Catalog].Due > 0 {
				indexed.Catalog = queues[shard.Catalog].Done.Catalog
			}
			if queues[shard.Stats].Due > 0 {
				indexed.Deltas = queues[shard.Stats].Done.Deltas
			}
			o.addWaiting(unindexed, s.Shard, indexed, s.Offsets)
			if s.HasSmallMoves(0, s.Offsets) {
				o.addWaiting(deferred, s.Shard, video.Offsets{Catalog: s.Offsets.Catalog, Deltas: queues[shard.Decay].Done.Deltas}, s.Offsets)
			}
			filling = filling || queues[shard.Fill].Due > 0 || len(s.Targets) == 0
		}
		measure(&a.store, unstored, r.Stats.Rebuilding == 0)
		measure(&a.index, unindexed, r.Stats.Rebuilding == 0 && !filling)
		measure(&a.exact, deferred, true)
	}
	wg.Wait()
	return a
}

// addWaiting adds the offset of the first waiting record in each of shard n's partitions where from is behind to.
func (o *Observer) addWaiting(waiting kafka.Positions, n int, from, to video.Offsets) {
	if from.Catalog < to.Catalog {
		waiting[kafka.Partition{Topic: o.Log.Topics.Catalog, Number: int32(n)}] = from.Catalog
	}
	if from.Deltas < to.Deltas {
		waiting[kafka.Partition{Topic: o.Log.Topics.Deltas, Number: int32(n)}] = from.Deltas
	}
}
