package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"freshet/internal/health"
	"freshet/pipelines/aggregate"
	"freshet/window"
)

// liveJob is a contender that counts live events into a Redis of its own.
type liveJob struct {
	worker *process
	redis  *redisServer
	group  string
	check  func(context.Context) error
	// The CPU time of the worker and of Redis when the present run began.
	workerCPU, redisCPU time.Duration
}

// liveCPU measures the CPU that live traffic costs. Both contenders run at once, on the same events.
func (a *aged) liveCPU(ctx context.Context) error {
	defer a.scope()()
	jobs, err := a.startLiveJobs(ctx)
	if err != nil {
		return err
	}
	var sent atomic.Int64
	send := func(events iter.Seq[event]) error {
		return a.produce(ctx, a.topic, partitions, func(yield func(event) bool) {
			for e := range events {
				a.note(appendID(nil, e.video), window.Minute(e.ts), e.counts())
				sent.Add(1)
				if !yield(e) {
					return
				}
			}
		})
	}
	// Live traffic begins only once both have counted something, so that neither starts with a backlog.
	err = send(traffic(partitions, a.aged, 1))
	for _, j := range jobs {
		if err == nil {
			err = a.awaitLive(ctx, j, sent.Load())
		}
	}
	if err != nil {
		return err
	}
	var producer errgroup.Group
	producing, stop := context.WithCancel(ctx)
	producer.Go(func() error { return send(liveTraffic(producing, a.live, a.aged, nil)) })
	err = a.timeLive(ctx, jobs, &sent)
	stop()
	if err = errors.Join(err, producer.Wait()); err != nil {
		return err
	}
	for _, j := range jobs {
		if err := a.awaitLive(ctx, j, sent.Load()); err != nil {
			return err
		}
		if err := j.check(ctx); err != nil {
			return err
		}
		j.worker.signal(syscall.SIGTERM)
	}
	return nil
}

func (a *aged) startLiveJobs(ctx context.Context) ([]*liveJob, error) {
	a.settings["window.flush_every"] = a.flushEvery().String()
	p, err := a.run(nil, "aggregate", "stats")
	if err != nil {
		return nil, err
	}
	jobs := []*liveJob{{worker: p, redis: a.ours, group: a.log.Group(aggregate.Name), check: func(ctx context.Context) error { return a.checkFreshet(ctx, p) }}}
	if !a.includes("flink-redis") {
		return jobs, nil
	}
	j, err := a.startJob(ctx, "flink-redis", a.topic, jobOptions{endless: true, redis: a.theirs.Options().Addr})
	if err != nil {
		return nil, err
	}
	return append(jobs, &liveJob{worker: j.process, redis: a.theirs, group: j.group, check: a.checkHashes}), nil
}

// timeLive records each run. The first is a warm-up. Runs of whole minutes hold their fair share of flushes and expiries.
func (a *aged) timeLive(ctx context.Context, jobs []*liveJob, sent *atomic.Int64) error {
	var before int64
	for run := range 1 + a.runs {
		stopProfile := a.startProfile(ctx, jobs[0].worker, map[bool]string{true: "live_cpu"}[run > 0])
		health.Sleep(ctx, a.steady)
		stopProfile()
		events := sent.Load() - before
		before += events
		for _, j := range jobs {
			worker, _ := j.worker.usage() // if either has gone, the job does not keep up
			redis, _ := j.redis.process.usage()
			if err := a.keepsUp(ctx, j, before); err != nil {
				return err
			}
			inWorker, inRedis := worker.cpu-j.workerCPU, redis.cpu-j.redisCPU
			j.workerCPU, j.redisCPU = worker.cpu, redis.cpu
			if run > 0 {
				log.Printf("live_cpu: %s took %v, and its Redis %v, for %d events", j.worker.name, inWorker, inRedis, events)
				a.record("live_cpu", j.worker.name, float64(events)/max(tick, inWorker+inRedis).Seconds())
			}
		}
	}
	return nil
}

// keepsUp returns an error if a job is so far behind the events sent that it cannot have paid for them.
func (a *aged) keepsUp(ctx context.Context, j *liveJob, sent int64) error {
	done, err := a.committed(ctx, j.group)
	if _, failure := j.worker.check(); err != nil || failure != nil {
		return errors.Join(err, failure)
	}
	if behind := time.Duration(sent-done) * time.Second / time.Duration(a.live); !a.tiny && behind > a.flushEvery()+5*time.Second {
		return fmt.Errorf("%s is %v behind the live events: are the cores idle?", j.worker.name, behind)
	}
	return nil
}

// awaitLive waits until a job has committed some number of events.
func (a *aged) awaitLive(ctx context.Context, j *liveJob, events int64) error {
	return j.worker.until(ctx, "live events to be counted", func() (bool, error) {
		done, err := a.committed(ctx, j.group)
		return done >= events, err
	})
}
