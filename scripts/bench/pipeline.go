package main

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"freshet/sinks/topics/catalog"
)

// pipeline measures aggregate, stats and index in one process, on a catalogue that is already searchable.
func (r *rig) pipeline(ctx context.Context) error {
	d, topic, err := r.deployWithTopic(ctx)
	if err != nil {
		return err
	}
	workers := []string{"aggregate", "stats", "index"}
	x, p, err := d.startIndexing(ctx, workers...)
	if err != nil {
		return err
	}
	probes := r.newProbes("searchable", 0, 0, 1)
	if err := errors.Join(catalog.PutVideos(ctx, d.log, probes.videos()), d.publish(ctx, p, r.videos)); err != nil {
		return err
	}
	if err := x.awaitWrites(ctx, p, r.videos+len(probes.sent)); err != nil {
		return err
	}
	writes, err := d.latency(ctx, p, x, topic, 0, probes)
	if err != nil {
		return err
	}
	r.report.figure("index_writes", "writes/event", writes)
	p.signal(syscall.SIGTERM)
	return d.backlogs(ctx, "pipeline", topic, r.videos, workers...)
}

// growWithVideos measures loading and counting for catalogues of different sizes, with no index.
func (r *rig) growWithVideos(ctx context.Context) error {
	for _, videos := range r.growth {
		if err := r.grow(ctx, fmt.Sprintf("videos_%d", videos), videos); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) grow(ctx context.Context, name string, videos int) error {
	defer r.scope()()
	d, topic, err := r.deployWithTopic(ctx)
	if err != nil {
		return err
	}
	p, err := d.startStats(ctx)
	if err != nil {
		return err
	}
	began := time.Now()
	if err := d.publish(ctx, p, videos); err != nil {
		return err
	}
	r.report.figure(name+"_load", "s", time.Since(began).Seconds())
	p.signal(syscall.SIGTERM)
	rows, err := d.redisBytes(ctx)
	if err != nil {
		return err
	}
	r.report.figure(name+"_redis_rows", "bytes/video", rows/float64(videos))
	return d.backlogs(ctx, name, topic, videos, "aggregate", "stats")
}

func (r *rig) deployWithTopic(ctx context.Context) (d *deployment, topic string, err error) {
	if topic, err = r.topic(ctx, partitions); err == nil {
		d, err = r.deploy(ctx, map[string]string{"events.topics": topic})
	}
	return d, topic, err
}

// backlogs times how long the workers take, from their start, until a backlog of events is all in Redis.
func (d *deployment) backlogs(ctx context.Context, name, topic string, videos int, workers ...string) error {
	// A backlog's micro-batches close when they are full. Only the last ones wait for this interval.
	d.settings["window.flush_every"] = "1s"
	for run := range d.runs {
		if err := d.produce(ctx, topic, partitions, traffic(d.burst, videos, uint64(10+run))); err != nil {
			return err
		}
		end, err := d.written(ctx, topic)
		if err != nil {
			return err
		}
		began := time.Now()
		p, err := d.run(nil, workers...)
		if err != nil {
			return err
		}
		stop := d.startProfile(ctx, p, name)
		err = p.until(ctx, "the backlog to be counted", func() (bool, error) {
			counted, err := d.counted(ctx)
			return counted >= end, err
		})
		if err == nil {
			err = d.awaitStored(ctx, p)
		}
		stop()
		if err != nil {
			return err
		}
		u, _ := p.usage() // awaitStored has just seen it running
		d.report.figure(name+"_rate", "events/s", float64(d.burst)/time.Since(began).Seconds())
		d.report.figure(name+"_cpu", "events/CPU-s", float64(d.burst)/max(tick, u.cpu).Seconds())
		d.report.figure(name+"_memory", "MiB", u.peakMiB)
		p.signal(syscall.SIGTERM)
	}
	all, err := d.redisBytes(ctx)
	if err == nil {
		d.report.figure(name+"_redis", "bytes/video", all/float64(videos))
	}
	return err
}
