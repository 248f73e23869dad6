package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"strconv"
	"time"

	"freshet/internal/health"
)

// The options are measured on a model of a platform that has 10 million videos and 30 million users, at one 5,000th of its size.
const (
	modelVideos, modelUsers = 2000, 6000
	// Each user has ten events a day, for longer than any horizon but all time.
	modelDays, modelDaily = 35, 10 * modelUsers
	// A batch of the model has about as many events for each shard and each video as one of the platform, whose
	// batches last 10 seconds and go to 64 shards. A live event then costs the same in both.
	modelShards, modelBatchEvery, modelRate = 4, 200 * time.Millisecond, 1500
)

// featureOptions are the settings that turn on each option. The last has all of them.
var featureOptions = []struct {
	name     string
	settings map[string]string
}{
	{"none", nil},
	{"horizons", map[string]string{"stats.horizons": "30d,all"}},
	{"dimension", map[string]string{"stats.dimensions": "{surface: [home, search]}"}},
	{"authors", map[string]string{"stats.of": "author"}},
	{"users", map[string]string{"stats.of": "user"}},
	{"viewers", map[string]string{"stats.viewers": "true"}},
	{"all", map[string]string{"stats.horizons": "30d,all", "stats.dimensions": "{surface: [home, search]}", "stats.of": "author,user", "stats.viewers": "true"}},
}

func modelEvent(random *rand.Rand, arrival int64) event {
	e := randomEvent(random, arrival, modelVideos)
	e.user %= modelUsers
	return e
}

// modelHistory returns n events, spread over the days up to now.
func modelHistory(n int) iter.Seq[event] {
	const span = modelDays * 24 * 3_600_000
	return func(yield func(event) bool) {
		random, now := rand.New(rand.NewPCG(4, 0)), time.Now().UnixMilli()
		for i := range int64(n) {
			e := modelEvent(random, now-span+span*i/int64(n))
			e.arrival = now // or the broker would soon delete the record
			if !yield(e) {
				return
			}
		}
	}
}

// modelTraffic returns live events at the model's rate, for the given time.
func modelTraffic(ctx context.Context, lasts time.Duration) iter.Seq[event] {
	return func(yield func(event) bool) {
		random, began, sent := rand.New(rand.NewPCG(5, 0)), time.Now(), 0
		for time.Since(began) < lasts && health.Sleep(ctx, modelBatchEvery/4) {
			for ; float64(sent) < time.Since(began).Seconds()*modelRate; sent++ {
				if !yield(modelEvent(random, time.Now().UnixMilli())) {
					return
				}
			}
		}
	}
}

// featureCost measures the Redis memory and the CPU that each option of the features takes.
func (r *rig) featureCost(ctx context.Context) error {
	shards := r.shards
	r.shards = modelShards
	defer func() { r.shards = shards }()
	for range r.runs {
		for _, option := range featureOptions {
			if err := r.optionCost(ctx, "feature_cost_"+option.name, option.settings); err != nil {
				return fmt.Errorf("with %s: %w", option.name, err)
			}
		}
	}
	return nil
}

func (r *rig) optionCost(ctx context.Context, name string, option map[string]string) error {
	defer r.scope()()
	topic, err := r.topic(ctx, 1)
	if err != nil {
		return err
	}
	settings := map[string]string{"events.topics": topic, "events.attrs": "{surface: page}", "window.flush_every": modelBatchEvery.String()}
	maps.Copy(settings, option)
	d, err := r.deploy(ctx, settings)
	if err != nil {
		return err
	}
	p, err := d.run(nil, "aggregate", "stats")
	if err != nil {
		return err
	}
	feed := func(events iter.Seq[event]) (written int64, err error) {
		if err = r.produce(ctx, topic, 1, events); err == nil {
			written, err = r.written(ctx, topic)
		}
		if err == nil {
			err = p.until(ctx, "the events to be counted", func() (bool, error) {
				n, err := d.counted(ctx)
				return n >= written, err
			})
		}
		return written, errors.Join(err, d.awaitStored(ctx, p))
	}
	if err := d.publish(ctx, p, modelVideos); err != nil {
		return err
	}
	before, err := feed(modelHistory(min(r.events, modelDays*modelDaily)))
	if err != nil {
		return err
	}
	bytes, err := d.redisBytes(ctx)
	if err != nil {
		return err
	}
	r.report.figure(name+"_redis_bytes", "bytes/video with 3 users", bytes/modelVideos)

	ours, _ := p.usage()
	theirs, firstErr := r.redisCPU(ctx)
	stopProfile := r.startProfile(ctx, p, name)
	after, feedErr := feed(modelTraffic(ctx, r.steady))
	oursAfter, _ := p.usage() // if the process has gone, feed has failed
	theirsAfter, secondErr := r.redisCPU(ctx)
	stopProfile()
	if err := errors.Join(firstErr, feedErr, secondErr); err != nil {
		return err
	}
	r.report.figure(name+"_cpu", "µs/event", float64((oursAfter.cpu-ours.cpu).Microseconds())/float64(after-before))
	r.report.figure(name+"_redis_cpu", "µs/event", (theirsAfter-theirs)*1e6/float64(after-before))
	return nil
}

// redisCPU returns the CPU seconds that Redis has used.
func (r *rig) redisCPU(ctx context.Context) (float64, error) {
	info := r.redis.InfoMap(ctx, "cpu")
	user, userErr := strconv.ParseFloat(info.Item("CPU", "used_cpu_user"), 64)
	system, systemErr := strconv.ParseFloat(info.Item("CPU", "used_cpu_sys"), 64)
	return user + system, errors.Join(info.Err(), userErr, systemErr)
}
