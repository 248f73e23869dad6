package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"freshet/internal/video"
	"freshet/pipelines/aggregate"
	"freshet/sinks/topics/deltas"
	"freshet/window"
)

// batchesOf counts generated events into micro-batches as the aggregate worker would, until they hold n panes in all.
func batchesOf(n, videos int) (batches []*window.Panes) {
	size := min(aggregate.Defaults().MaxPanes, n) / partitions
	open := make([]*window.Panes, partitions)
	for e := range traffic(8*n, videos, 3) {
		batch := &open[e.user%partitions]
		if *batch == nil {
			*batch = window.New(len(counters))
		}
		if c := e.counts(); e.kind != heartbeat {
			(*batch).Add(appendID(nil, e.video), e.ts, c[:])
		}
		if (*batch).Len() == size {
			batches, *batch = append(batches, *batch), nil
			if len(batches)*size >= n {
				return batches
			}
		}
	}
	return append(batches, slices.DeleteFunc(open, func(batch *window.Panes) bool { return batch == nil })...)
}

func (r *rig) statsRate(ctx context.Context) (err error) {
	batches := batchesOf(r.panes, r.videos)
	var total int64
	for _, batch := range batches {
		total += int64(batch.Len())
	}
	for i := 0; i < r.runs && err == nil; i++ {
		if err = r.timeStats(ctx, batches, total); err == nil && r.includes("hincrby") {
			err = r.timeHincrby(ctx, batches, total)
		}
	}
	return err
}

// timeStats times the stats worker, which also reads Kafka, queues videos for an index and takes snapshots.
func (r *rig) timeStats(ctx context.Context, batches []*window.Panes, total int64) error {
	defer r.scope()()
	d, err := r.deploy(ctx, nil)
	if err != nil {
		return err
	}
	p, err := d.startStats(ctx)
	for n := 0; n < r.shards && err == nil; n++ {
		err = d.store.SetTargets(ctx, n, []string{"index"})
	}
	if err != nil {
		return err
	}
	records, before, err := d.encode(batches)
	if err != nil {
		return err
	}
	var g errgroup.Group
	g.Go(func() error { return d.log.Produce(ctx, records...) })
	s, err := r.measure(ctx, p, workload{label: "stats_rate", total: total, progress: func() (sum int64, err error) {
		shards, err := d.store.Survey(ctx, d.store.All(), nil)
		for _, s := range shards {
			sum += before[s.Shard][s.Offsets.Deltas]
		}
		return sum, err
	}})
	if err = errors.Join(err, g.Wait()); err != nil {
		return err
	}
	r.record("stats_rate", freshet, s.perSecond())
	return d.checkTopVideo(ctx, p, batches)
}

// encode returns the batches as records of the deltas topic. before[shard][offset] is how many panes precede that offset.
func (d *deployment) encode(batches []*window.Panes) (records []*kgo.Record, before [][]int64, err error) {
	for i, batch := range batches {
		encoded, _ := deltas.Sent{}.Encode(d.log.Topics.Deltas, d.shards, deltas.Header{
			Source: "bench", SequenceID: video.SequenceID{Start: int64(i), End: int64(i + 1)}, Clock: window.Minute(time.Now().UnixMilli()), Counters: counters,
		}, batch)
		records = append(records, encoded...)
	}
	for range d.shards {
		before = append(before, []int64{0})
	}
	for _, record := range records {
		delta, err := deltas.Decode(record.Value)
		if err != nil {
			return nil, nil, err
		}
		sums := before[record.Partition]
		before[record.Partition] = append(sums, sums[len(sums)-1]+int64(len(delta.Panes)))
	}
	return records, before, nil
}

// checkTopVideo checks the most popular video's totals, to prove that the worker applied the deltas and did not skip them.
func (d *deployment) checkTopVideo(ctx context.Context, p *process, batches []*window.Panes) error {
	id := videoID(0)
	var want counts
	for _, batch := range batches {
		for pane := range batch.All() {
			if string(pane.Key) == id {
				video.AddNamed(want[:], counters, pane.Counts, counters)
			}
		}
	}
	if err := d.awaitStored(ctx, p); err != nil {
		return err
	}
	entries, err := d.store.Read(ctx, id)
	if err != nil {
		return err
	}
	if got := counts(entries[0].Stats.Totals(entries[0].Head.Clock, counters, counters, video.Features{}).Counts[video.LastWeek]); got != want {
		return fmt.Errorf("video %s has %v in Redis, and should have %v", id, got, want)
	}
	return nil
}

// timeHincrby times the hincrby peer, which keeps a hash for each video, with a field for each time bucket and nonzero counter.
// It has the panes in memory, trims nothing and would count a repeated delta twice.
func (r *rig) timeHincrby(ctx context.Context, batches []*window.Panes, total int64) error {
	const writers, perPipeline = 3, 2000
	defer r.scope()()
	prefix := r.name() + ":"
	var done atomic.Int64
	w := workload{label: "stats_rate", total: total, progress: func() (int64, error) { return done.Load(), nil }}
	return r.timeInProcess(ctx, "hincrby", w, writers, len(batches), func(measuring context.Context, i int) error {
		pipe, queued, left := r.redis.Pipeline(), 0, batches[i].Len()
		for pane := range batches[i].All() {
			increment(ctx, pipe, prefix, pane)
			queued, left = queued+1, left-1
			if queued < perPipeline && left > 0 {
				continue
			}
			if _, err := pipe.Exec(ctx); err != nil || measuring.Err() != nil {
				return err
			}
			done.Add(int64(queued))
			queued = 0
		}
		return nil
	})
}

func increment(ctx context.Context, pipe redis.Pipeliner, prefix string, pane window.Pane) {
	key := prefix + string(pane.Key)
	for counter, n := range pane.Counts {
		if n != 0 {
			pipe.HIncrBy(ctx, key, "m"+itoa(pane.Minute*10+int64(counter)), n)
			pipe.HIncrBy(ctx, key, "h"+itoa(pane.Minute/60*10+int64(counter)), n)
		}
	}
}
