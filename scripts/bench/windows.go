package main

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"freshet/pipelines/aggregate"
)

// The variants of Freshet.
const (
	// portable is built with the tag purego, which turns its assembly off.
	portable = "portable"
	// withFeatures drops repeats, and has every option of the features on.
	withFeatures = "features"
)

// windowPeers are ordered by the memory that they are likely to need, least first.
var windowPeers = []string{"flink-local", "streams", "flink-keyed", "flink-sql"}

// input is a topic of events.
type input struct {
	topic  string
	events int64
	// repeats is how many of the events are copies.
	repeats int64
}

func (r *rig) newInput(ctx context.Context, partitions, n int, events iter.Seq[event]) (input, error) {
	topic, err := r.topic(ctx, partitions)
	if err == nil {
		err = r.produce(ctx, topic, partitions, events)
	}
	return input{topic: topic, events: int64(n)}, err
}

// job is a contender that turns a topic of events into a topic of panes.
type job struct {
	*process
	output, group string
	// start starts a new process, which resumes from the state that the last one left.
	start    func() (*process, error)
	progress func() (int64, error)
	// deployment is nil for a peer.
	deployment *deployment
}

// jobOptions are the optional settings of a job.
type jobOptions struct {
	// interval is the time between flushes, checkpoints or commits. 0 means Freshet's default.
	interval time.Duration
	heap     int
	env      []string
	endless  bool
	// redis is the address that flink-redis writes to.
	redis string
	// whole measures from the start of the process until the last commit. Freshet's progress is what it has
	// committed, which trails its work by up to a batch in each partition, so no shorter stretch is exact.
	whole bool
}

// flushEvery is the usual time between flushes, checkpoints or commits.
func (r *rig) flushEvery() time.Duration {
	if r.tiny {
		return time.Second
	}
	return aggregate.Defaults().FlushEvery
}

func (r *rig) startJob(ctx context.Context, name, topic string, t jobOptions) (j *job, err error) {
	t.interval = cmp.Or(t.interval, r.flushEvery())
	j = &job{progress: func() (int64, error) { return j.read() }}
	switch name {
	case freshet, portable, withFeatures:
		d, err := r.deployVariant(ctx, name, map[string]string{"events.topics": topic, "window.flush_every": t.interval.String()})
		if err != nil {
			return nil, err
		}
		j.deployment, j.output, j.group = d, d.log.Topics.Deltas, d.log.Group(aggregate.Name)
		j.progress = func() (int64, error) { return d.counted(ctx) }
		j.start = func() (*process, error) { return d.run(t.env, "aggregate") }
	case "fetcher":
		self, err := os.Executable()
		if err != nil {
			return nil, err
		}
		j.start = func() (*process, error) {
			return r.start(&process{name: name}, nil, self, fetchCommand, r.brokers, topic)
		}
	default:
		if j.output, err = r.topic(ctx, r.shards); err != nil {
			return nil, err
		}
		j.group = j.output
		project, style, _ := strings.Cut(name, "-")
		args := []string{
			map[string]string{"flink": "FlinkPeer", "streams": "StreamsPeer"}[project], style, r.brokers, topic, j.output, itoa(r.shards),
			r.path(j.output), itoa(t.interval.Milliseconds()), map[bool]string{true: "endless", false: "bounded"}[t.endless], t.redis,
		}
		j.start = func() (*process, error) { return r.java(ctx, name, project, t.heap, args...) }
	}
	j.process, err = j.start()
	return j, err
}

func (r *rig) deployVariant(ctx context.Context, name string, settings map[string]string) (*deployment, error) {
	if name == withFeatures {
		maps.Copy(settings, featureOptions[len(featureOptions)-1].settings)
		settings["events.attrs"], settings["events.fields.event_id"] = "{surface: page}", "message_id"
	}
	d, err := r.deploy(ctx, settings)
	if err == nil && name == portable {
		d.binary = binary + "-" + portable
		err = buildFreshet(ctx, d.binary, "purego")
	}
	return d, err
}

// runJob measures a contender on an input. If want is set, it also waits for all the output and compares its totals with want.
func (r *rig) runJob(ctx context.Context, name, label string, in input, t jobOptions, want *totals) (stretch, error) {
	defer r.scope()()
	j, err := r.startJob(ctx, name, in.topic, t)
	if err != nil {
		return stretch{}, err
	}
	s, err := r.measure(ctx, j.process, workload{label: label, total: in.events, progress: j.progress, checkOnly: want != nil, whole: t.whole})
	if err == nil && t.whole {
		err = j.deployment.checkTally(ctx, in.events, in.repeats)
	}
	if err == nil && want != nil {
		err = r.compare(ctx, j, want)
	}
	return s, err
}

func (r *rig) windows(ctx context.Context) error {
	contenders := []string{freshet}
	if r.wants("window_cpu") {
		contenders = slices.DeleteFunc(append([]string{freshet, portable}, windowPeers...), func(name string) bool { return !r.includes(name) })
		if err := errors.Join(r.checkTotals(ctx, contenders), r.windowsWithFeatures(ctx)); err != nil {
			return err
		}
	} else if !r.wants("window_limit") && !r.wants("window_memory") {
		contenders = nil
	}
	if r.tiny { // checkTotals has already recorded the peers' rates
		contenders = slices.DeleteFunc(contenders, func(name string) bool { return slices.Contains(windowPeers, name) })
	}
	if r.wants("window_limit") && r.includes("fetcher") {
		contenders = slices.Insert(contenders, 1, "fetcher")
	}
	in, err := r.newInput(ctx, partitions, r.events, traffic(r.events, r.videos, 1))
	for run := 0; run < r.runs && err == nil; run++ {
		contenders, err = r.windowsOnce(ctx, contenders, in)
	}
	if err != nil {
		return err
	}
	return errors.Join(r.cores(ctx, in), r.leanestPeer(ctx, in))
}

// windowsOnce runs each contender, and returns those that are worth running again: all but the peers with under half the best peer's rate.
func (r *rig) windowsOnce(ctx context.Context, contenders []string, in input) ([]string, error) {
	rates, best := map[string]float64{}, 0.0
	for _, name := range contenders {
		label := map[string]string{freshet: "window", portable: "window_portable"}[name]
		s, err := r.runJob(ctx, name, label, in, jobOptions{whole: label != ""}, nil)
		if err != nil {
			return nil, err
		}
		rate := s.perCPUSecond()
		if name != "fetcher" {
			r.record("window_cpu", name, rate)
		}
		if name == "fetcher" || name == freshet {
			r.record("window_limit", name, rate)
		}
		if name == freshet {
			r.record("window_memory", name, s.to.peakMiB)
		}
		if slices.Contains(windowPeers, name) {
			rates[name], best = rate, max(best, rate)
		}
	}
	return slices.DeleteFunc(contenders, func(name string) bool { return rates[name] > 0 && rates[name] < best/2 }), nil
}

// windowsWithFeatures measures that variant. Its input is a third as long, its events have ids, and a tenth of them are sent again.
func (r *rig) windowsWithFeatures(ctx context.Context) error {
	if !r.includes(withFeatures) {
		return nil
	}
	defer r.scope()()
	n := r.events / 3
	in, err := r.newInput(ctx, partitions, n+n/retryEvery, withRetries(n, traffic(n, r.videos, 1)))
	in.repeats = int64(n / retryEvery)
	for run := 0; run < r.runs && err == nil; run++ {
		var s stretch
		if s, err = r.runJob(ctx, withFeatures, "window_features", in, jobOptions{whole: true}, nil); err == nil {
			r.record("window_cpu", withFeatures, s.perCPUSecond())
		}
	}
	return err
}

func (r *rig) checkTotals(ctx context.Context, contenders []string) error {
	defer r.scope()()
	in, want, err := r.checkInput(ctx)
	if err != nil {
		return err
	}
	for _, name := range contenders {
		// The interval is short so that checkpoints happen before the input ends.
		s, err := r.runJob(ctx, name, "", in, jobOptions{interval: 2 * time.Second}, want)
		if err != nil {
			return err
		}
		if r.tiny && slices.Contains(windowPeers, name) {
			r.record("window_cpu", name, s.perCPUSecond())
		}
	}
	return nil
}

// cores measures how the aggregate worker's speed and memory grow with the cores that it may use.
func (r *rig) cores(ctx context.Context, in input) error {
	if !r.wants("cores") {
		return nil
	}
	for range r.runs {
		for _, n := range []string{"1", "2"} {
			s, err := r.runJob(ctx, freshet, "", in, jobOptions{env: []string{"GOMAXPROCS=" + n}}, nil)
			if err != nil {
				return err
			}
			r.report.figure("cores_"+n+"_rate", "events/s", s.perSecond())
			r.report.figure("cores_"+n+"_memory", "MiB", s.to.peakMiB)
		}
	}
	return nil
}

// record adds to the report one run for a target, if -only includes that target.
func (r *rig) record(target, contender string, value float64) {
	if r.wants(target) {
		r.report.add(target, contender, value)
	}
}
