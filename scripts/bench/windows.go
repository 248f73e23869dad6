package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"slices"
	"strings"
	"time"

	"freshet/internal/kafka"
	"freshet/pipelines/aggregate"
)

// countCommand, as the first argument, makes this program run as the counter peer, which only counts records.
const countCommand = "count"

// windowPeers are ordered by the memory that they are likely to need, least first.
var windowPeers = []string{"flink-local", "streams", "flink-keyed", "flink-sql"}

// input is a topic of events.
type input struct {
	topic  string
	events int64
}

func (r *rig) newInput(ctx context.Context, partitions, n int, events iter.Seq[event]) (input, error) {
	topic, err := r.topic(ctx, partitions)
	if err == nil {
		err = r.produce(ctx, topic, partitions, events)
	}
	return input{topic, int64(n)}, err
}

// job is a contender that turns a topic of events into a topic of panes.
type job struct {
	*process
	output, group string
	// start starts a new process, which resumes from the state that the last one left.
	start    func() (*process, error)
	progress func() (int64, error)
}

// jobOptions are the optional settings of a job.
type jobOptions struct {
	// interval is the time between flushes, checkpoints or commits. 0 means Freshet's default.
	interval time.Duration
	heap     int
	env      []string
	endless  bool
}

func (r *rig) startJob(ctx context.Context, name, topic string, t jobOptions) (j *job, err error) {
	if t.interval == 0 && r.tiny {
		t.interval = time.Second
	} else if t.interval == 0 {
		t.interval = aggregate.Defaults().FlushEvery
	}
	j = &job{progress: func() (int64, error) { return j.read() }}
	switch name {
	case freshet:
		d, err := r.deploy(ctx, map[string]string{"events.topics": topic, "window.flush_every": t.interval.String()})
		if err != nil {
			return nil, err
		}
		j.output, j.group = d.log.Topics.Deltas, d.log.Group(aggregate.Name)
		j.progress = func() (int64, error) { return d.counted(ctx) }
		j.start = func() (*process, error) { return d.run(t.env, "aggregate") }
	case "counter":
		self, err := os.Executable()
		if err != nil {
			return nil, err
		}
		j.start = func() (*process, error) {
			return r.start(&process{name: name}, nil, self, countCommand, r.brokers, topic)
		}
	default:
		if j.output, err = r.topic(ctx, 1); err != nil {
			return nil, err
		}
		j.group = j.output
		project, style, _ := strings.Cut(name, "-")
		args := []string{
			map[string]string{"flink": "FlinkPeer", "streams": "StreamsPeer"}[project], style, r.brokers, topic, j.output, r.path(j.output),
			itoa(t.interval.Milliseconds()), map[bool]string{true: "endless", false: "bounded"}[t.endless],
		}
		j.start = func() (*process, error) { return r.java(ctx, name, project, t.heap, args...) }
	}
	j.process, err = j.start()
	return j, err
}

// countRecords is the counter peer. It reads a topic and looks at no record, so its speed is an upper bound for a Go consumer.
func countRecords(ctx context.Context, brokers, topic string) error {
	log, err := kafka.Open(kafka.Settings{Brokers: strings.Split(brokers, ",")})
	if err != nil {
		return err
	}
	defer log.Close()
	reader, err := readAll(ctx, log, topic)
	if err != nil {
		return err
	}
	defer reader.Close()
	for read := 0; ; {
		records, err := reader.Next(ctx, time.Minute)
		if err != nil {
			return err
		}
		read += len(records)
		fmt.Println("read", read)
	}
}

// runJob measures a contender on an input. If want is set, it also waits for all the output and compares its totals with want.
func (r *rig) runJob(ctx context.Context, name, label string, in input, t jobOptions, want *totals) (stretch, error) {
	defer r.scope()()
	j, err := r.startJob(ctx, name, in.topic, t)
	if err != nil {
		return stretch{}, err
	}
	s, err := r.measure(ctx, j.process, workload{label: label, total: in.events, progress: j.progress, checkOnly: want != nil})
	if err == nil && want != nil {
		err = r.compare(ctx, j, want)
	}
	return s, err
}

func (r *rig) windows(ctx context.Context) error {
	contenders := slices.DeleteFunc(append([]string{freshet}, windowPeers...), func(name string) bool { return !r.includes(name) })
	if r.wants("window_cpu") {
		if err := r.checkTotals(ctx, contenders); err != nil {
			return err
		}
	}
	in, err := r.newInput(ctx, partitions, r.events, traffic(r.events, r.videos, 1))
	if err != nil {
		return err
	}
	if r.tiny || !r.wants("window_cpu") {
		contenders = []string{freshet} // with -tiny, checkTotals has already recorded the peers' rates
	}
	if r.wants("window_limit") && r.includes("counter") {
		contenders = append(contenders, "counter")
	}
	for range r.runs {
		for _, name := range contenders {
			if name == freshet && !slices.ContainsFunc([]string{"window_cpu", "window_limit", "window_memory"}, r.wants) {
				continue
			}
			s, err := r.runJob(ctx, name, "window", in, jobOptions{}, nil)
			if err != nil {
				return err
			}
			if name != "counter" {
				r.record("window_cpu", name, s.perCPUSecond())
			}
			if name == "counter" || name == freshet {
				r.record("window_limit", name, s.perCPUSecond())
			}
			if name == freshet {
				r.record("window_memory", name, s.to.peakMiB)
			}
		}
	}
	return errors.Join(r.cores(ctx, in), r.leanestPeer(ctx, in))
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
		if r.tiny && name != freshet {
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
