package main

import (
	"context"
	"log"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/sinks/topics/deltas"
	"freshet/window"
)

// A round is a micro-batch from each partition. A shard is sent its next round only when it has applied the last. With a whole
// backlog in sight, stats would merge dozens of a video's deltas into one write, and the video's age would hardly matter.
type round [partitions]*window.Panes

// roundsOf counts generated events into rounds as the aggregate worker would, until they hold n panes. It returns how many they do hold.
func roundsOf(n, videos int) (rounds []*round, total int64) {
	perRound, seen := 8*videos, 0 // which gives a video between two and three panes in a round
	for e := range traffic(8*n, videos, 3) {
		if seen%perRound == 0 {
			if panesIn(rounds) >= int64(n) {
				break
			}
			rounds = append(rounds, new(round))
			for i := range partitions {
				rounds[len(rounds)-1][i] = window.New(len(counters))
			}
		}
		seen++
		e.addTo(rounds[len(rounds)-1][e.user%partitions])
	}
	return rounds, panesIn(rounds)
}

func panesIn(rounds []*round) (n int64) {
	for _, round := range rounds {
		for _, batch := range round {
			n += int64(batch.Len())
		}
	}
	return n
}

func (a *aged) statsRate(ctx context.Context) (err error) {
	rounds, total := roundsOf(a.panes, a.aged)
	for i := 0; i < a.runs && err == nil; i++ {
		if err = a.timeStats(ctx, rounds, total); err == nil && a.includes("hincrby") {
			err = a.timeHincrby(ctx, rounds, total)
		}
	}
	return err
}

// timeStats times the stats worker, which also reads Kafka, queues videos for an index and takes snapshots.
func (a *aged) timeStats(ctx context.Context, rounds []*round, total int64) error {
	defer a.scope()()
	p, err := a.startStats(ctx)
	for n := 0; n < a.shards && err == nil; n++ {
		err = a.store.SetTargets(ctx, n, []string{"index"})
	}
	if err != nil {
		return err
	}
	f, err := a.newFeeder(rounds)
	if err != nil {
		return err
	}
	progress := func() (int64, error) { return f.feed(ctx) }
	s, err := a.measure(ctx, p, workload{label: "stats_rate", total: total, progress: progress, every: 20 * time.Millisecond})
	if err != nil {
		return err
	}
	log.Printf("stats_rate: the worker kept %.2f cores busy", s.perSecond()/s.perCPUSecond())
	a.record("stats_rate", freshet, s.perSecond())
	err = p.until(ctx, "the last rounds to be applied", func() (bool, error) {
		done, err := progress()
		return done == total, err
	})
	if err == nil {
		err = a.checkFreshet(ctx, p)
	}
	p.signal(syscall.SIGTERM)
	return err
}

// feeder sends each shard one round after another.
type feeder struct {
	*aged
	// waiting has each shard's parts of the rounds that it has not yet applied.
	waiting [][]part
	applied int64
}

// part is one shard's deltas of a round.
type part struct {
	records []*kgo.Record
	panes   int64
	sent    bool
}

func (a *aged) newFeeder(rounds []*round) (*feeder, error) {
	f := &feeder{aged: a, waiting: make([][]part, a.shards)}
	for _, round := range rounds {
		parts := make([]part, a.shards)
		for _, batch := range round {
			for _, record := range a.encode(batch) {
				delta, err := deltas.Decode(record.Value)
				if err != nil {
					return nil, err
				}
				p := &parts[record.Partition]
				p.records, p.panes = append(p.records, record), p.panes+int64(len(delta.Panes))
			}
		}
		for shard, p := range parts {
			if p.panes > 0 {
				f.waiting[shard] = append(f.waiting[shard], p)
			}
		}
	}
	return f, nil
}

// feed sends the next part to each shard that is ready for it, and returns how many panes have been applied.
func (f *feeder) feed(ctx context.Context) (int64, error) {
	shards, err := f.store.Survey(ctx, f.store.All(), nil)
	if err != nil {
		return 0, err
	}
	var records []*kgo.Record
	for _, s := range shards {
		parts := f.waiting[s.Shard]
		if len(parts) > 0 && parts[0].sent && s.Offsets.Deltas > parts[0].records[len(parts[0].records)-1].Offset {
			f.applied += parts[0].panes
			parts = parts[1:]
		}
		if len(parts) > 0 && !parts[0].sent {
			records, parts[0].sent = append(records, parts[0].records...), true
		}
		f.waiting[s.Shard] = parts
	}
	return f.applied, f.log.Produce(ctx, records...)
}

// timeHincrby times the hincrby peer. It has the panes in memory, trims nothing and would count a repeated delta twice.
func (a *aged) timeHincrby(ctx context.Context, rounds []*round, total int64) error {
	const writers, perPipeline = 3, 2000
	var done atomic.Int64
	w := workload{label: "stats_rate", total: total, progress: func() (int64, error) { return done.Load(), nil }}
	return a.timeInProcess(ctx, "hincrby", w, writers, len(rounds)*partitions, func(measuring context.Context, i int) error {
		batch := rounds[i/partitions][i%partitions]
		pipe, queued, left := a.theirs.Pipeline(), 0, batch.Len()
		for pane := range batch.All() {
			increment(ctx, pipe, pane)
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
