package main

// This file gives videos a week of statistics, in Freshet and in the peers' Redis, and checks both afterwards.

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"freshet/internal/health"
	"freshet/internal/video"
	"freshet/sinks/shard"
	"freshet/window"
)

const (
	// seedChunk is how many videos are seeded at a time.
	seedChunk = 1000
	// The totals of the checkEvery most popular videos are checked, and those of one in checkEvery of the others.
	checkEvery = 50
)

// aged is two contenders that keep statistics of the same videos. Each has a Redis to itself, so that its CPU time can be told apart.
type aged struct {
	*deployment
	// topic has the live events.
	topic        string
	ours, theirs *redisServer
	// recount has all that the checked videos have been sent, by id and minute.
	recount map[string]map[int64]counts
}

// agedVideos runs the comparisons that start from a week of statistics.
func (r *rig) agedVideos(ctx context.Context) (err error) {
	a := &aged{recount: map[string]map[int64]counts{}}
	if a.deployment, a.topic, err = r.deployWithTopic(ctx); err != nil {
		return err
	}
	if a.ours, err = r.startRedis(ctx); err != nil {
		return err
	}
	a.store, a.settings["redis.addrs"] = shard.NewStore(a.ours.Client, a.id, r.shards), a.ours.Options().Addr
	if r.wants("live_cpu") && r.includes("flink-redis") || r.wants("stats_rate") && r.includes("hincrby") {
		if a.theirs, err = r.startRedis(ctx); err != nil {
			return err
		}
	}
	for rank := range r.aged {
		if rank < checkEvery || rank%checkEvery == rank/checkEvery%checkEvery { // which has ids of every form
			a.recount[videoID(rank)] = map[int64]counts{}
		}
	}
	err = a.seed(ctx)
	if err == nil && r.wants("live_cpu") {
		err = a.liveCPU(ctx)
	}
	if err == nil && r.wants("stats_rate") {
		err = a.statsRate(ctx)
	}
	return err
}

// redisServer is a Redis that saves nothing, and lasts as long as the scope.
type redisServer struct {
	*redis.Client
	process *process
}

func (r *rig) startRedis(ctx context.Context) (*redisServer, error) {
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(address) // it is well formed
	p, err := r.start(&process{name: "redis"}, nil, os.Getenv("FRESHET_TEST_REDIS_SERVER"), "--bind", host, "--port", port, "--dir", r.dir, "--save", "")
	if err != nil {
		return nil, fmt.Errorf("run FRESHET_TEST_REDIS_SERVER: %w", err)
	}
	s := &redisServer{redis.NewClient(&redis.Options{Addr: address, ReadTimeout: patience}), p}
	r.cleanup(func(context.Context) error { return s.Close() })
	return s, p.until(ctx, "Redis to listen", func() (bool, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		return err == nil && conn.Close() == nil, nil
	})
}

// seed gives every video the statistics that a week of live traffic leaves. Freshet gets them as deltas, through its stats worker.
func (a *aged) seed(ctx context.Context) error {
	defer a.scope()()
	began := time.Now()
	p, err := a.startStats(ctx)
	if err == nil {
		err = a.publish(ctx, p, a.aged)
	}
	if err != nil {
		return err
	}
	// A new deployment takes a few seconds to move to the latest stored formats.
	health.Sleep(ctx, time.Until(began.Add(6*time.Second)))
	random, now, buckets := rand.New(rand.NewPCG(6, 0)), window.Minute(time.Now().UnixMilli()), 0
	for first := 0; first < a.aged; first += seedChunk {
		panes := window.New(len(counters))
		for rank := first; rank < min(a.aged, first+seedChunk); rank++ {
			addWeek(panes, random, []byte(videoID(rank)), float64(60*a.live)*popularity(rank, a.aged), now)
		}
		buckets += panes.Len()
		var g errgroup.Group
		records := a.encode(panes)
		g.Go(func() error { return a.log.Produce(ctx, records...) })
		if a.theirs != nil {
			err = seedHashes(ctx, a.theirs, panes, now)
		}
		if err = errors.Join(err, g.Wait()); err != nil {
			return err
		}
	}
	if err := errors.Join(a.awaitStored(ctx, p), a.awaitSnapshots(ctx)); err != nil {
		return err
	}
	p.signal(syscall.SIGTERM)
	log.Printf("seeded %d videos with %d buckets each in %.0f s", a.aged, buckets/a.aged, time.Since(began).Seconds())
	return nil
}

// addWeek adds a pane for each minute that is still kept, and one for each hour before those, of a video with perMinute events a minute.
func addWeek(panes *window.Panes, random *rand.Rand, id []byte, perMinute float64, now int64) {
	firstMinute := video.Minutes.Oldest(now)
	for minute := video.Hours.Oldest(now); minute < now; {
		length := max(1, min(video.Hours.Length(), firstMinute-minute))
		var c counts
		for kind, percent := range kindPercents {
			c[kind] = poisson(random, perMinute*float64(length)*float64(percent)/100)
		}
		c[video.PlayMS] = c[video.Play] * (maxPlayMS/4 + random.Int64N(maxPlayMS/2))
		if c != (counts{}) {
			panes.Add(id, minute*60_000, c[:])
		}
		minute += length
	}
}

// poisson draws how many events happen, given their mean. For a large mean it takes the normal approximation.
func poisson(random *rand.Rand, mean float64) (n int64) {
	if mean > 5 {
		return max(0, int64(math.Round(mean+math.Sqrt(mean)*random.NormFloat64())))
	}
	for at := random.ExpFloat64(); at < mean; at += random.ExpFloat64() {
		n++
	}
	return n
}

// awaitSnapshots waits until nothing has been written to the snapshots topic for a second.
func (a *aged) awaitSnapshots(ctx context.Context) error {
	for last := int64(-1); health.Sleep(ctx, time.Second); {
		written, err := a.written(ctx, a.log.Topics.Snapshots)
		if err != nil || written == last {
			return err
		}
		last = written
	}
	return ctx.Err()
}

// encode returns panes as the deltas of a new micro-batch, and adds them to the recount.
func (a *aged) encode(panes *window.Panes) []*kgo.Record {
	for pane := range panes.All() {
		a.note(pane.Key, pane.Minute, counts(pane.Counts))
	}
	return a.deltasOf(panes)
}

// note adds counts to the recount, if the video is one of those that are checked.
func (a *aged) note(id []byte, minute int64, more counts) {
	if minutes := a.recount[string(id)]; minutes != nil {
		minutes[minute] = minutes[minute].plus(more)
	}
}

// checkFreshet waits until p has stored every delta, and compares each horizon's totals with the recount.
func (a *aged) checkFreshet(ctx context.Context, p *process) error {
	if err := a.awaitStored(ctx, p); err != nil {
		return err
	}
	for id, minutes := range a.recount {
		entries, err := a.store.Read(ctx, id)
		if err != nil {
			return err
		}
		now := entries[0].Head.Clock
		totals := entries[0].Stats.Totals(now, counters, counters, video.Features{})
		for horizon := range video.BuiltinHorizons {
			var want counts
			for minute, c := range minutes {
				if minute >= video.HorizonStart(horizon, now) {
					want = want.plus(c)
				}
			}
			if got := counts(totals.Counts[horizon]); got != want {
				return fmt.Errorf("video %s has %v in %s, and should have %v", id, got, video.HorizonNames[horizon], want)
			}
		}
	}
	log.Printf("totals: all %d of freshet's videos that are checked are right", len(a.recount))
	return nil
}
