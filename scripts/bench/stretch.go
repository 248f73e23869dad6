package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"freshet/internal/health"
)

const (
	sampleEvery = 50 * time.Millisecond
	// These are the fractions of its input on which a contender warms up, unless that takes longer than -warm.
	jvmWarmUp, nativeWarmUp = 0.4, 0.1
	// lastShare is the fraction of the input at which measuring stops, before the contender starts to idle.
	lastShare = 0.95
)

// sample is a contender's progress and resource use, taken just after its progress has advanced.
type sample struct {
	at   time.Time
	done int64
	usage
}

// stretch is the part of a run that is measured.
type stretch struct {
	from, to sample
	// warm is false if no warm-up was left out. Then from is the start of the run.
	warm bool
}

func (s stretch) perCPUSecond() float64 {
	return float64(s.to.done-s.from.done) / max(tick, s.to.cpu-s.from.cpu).Seconds()
}

func (s stretch) perSecond() float64 {
	return float64(s.to.done-s.from.done) / s.to.at.Sub(s.from.at).Seconds()
}

// stretchFinder picks a stretch out of a run's samples.
type stretchFinder struct {
	stretch
	total              int64
	warmUp             float64
	warmFor, maxLength time.Duration
	firstProgress      time.Time
	whole              bool
}

// add takes the next sample, and reports whether the stretch is complete.
func (f *stretchFinder) add(next sample) bool {
	f.to = next
	if f.firstProgress.IsZero() {
		f.firstProgress = next.at
	}
	share := float64(next.done) / float64(f.total)
	switch {
	case f.whole:
		return next.done >= f.total
	case share >= lastShare:
		return true
	case f.warm:
		return next.at.Sub(f.from.at) >= f.maxLength
	case share >= f.warmUp || next.at.Sub(f.firstProgress) >= f.warmFor:
		f.from, f.warm = next, true
	}
	return false
}

// workload is work that a contender is measured on.
type workload struct {
	// label names Freshet's CPU profiles. If it is empty, none are taken.
	label    string
	total    int64
	progress func() (int64, error)
	// checkOnly is set if the run only checks the results, and so need not be long enough for a warm-up.
	checkOnly bool
	// whole is set if the stretch is the whole run, from the start of the process until all is done.
	whole bool
	// every is the time between samples, if that is not sampleEvery.
	every time.Duration
}

// measure samples a run until it has a complete stretch. p is nil for a contender that runs inside this program.
func (r *rig) measure(ctx context.Context, p *process, w workload) (stretch, error) {
	f := stretchFinder{total: w.total, warmUp: nativeWarmUp, warmFor: r.warm, maxLength: r.stretch}
	f.whole = w.whole
	f.from.at, f.to.at = time.Now(), time.Now()
	if p != nil && p.jvm {
		f.warmUp = jvmWarmUp
	}
	defer r.startProfile(ctx, p, w.label)()
	for complete := false; !complete; {
		if !health.Sleep(ctx, cmp.Or(w.every, sampleEvery)) {
			return f.stretch, ctx.Err()
		}
		done, err := w.progress()
		if err != nil {
			return f.stretch, err
		}
		next := sample{at: time.Now(), done: done, usage: f.to.usage}
		if p != nil {
			if ended, err := p.check(); err != nil {
				return f.stretch, err
			} else if ended && f.warm {
				break // keep the last sample, because the time since then was spent shutting down
			} else if ended {
				next.done = w.total
			} else if u, ok := p.usage(); ok {
				next.usage = u
			} else {
				continue
			}
		}
		if next.done > f.to.done {
			complete = f.add(next)
		} else if time.Since(f.to.at) > patience {
			return f.stretch, p.withOutput(fmt.Errorf("no progress past %d of %d", done, w.total))
		}
	}
	if f.to.done == f.from.done || !f.warm && !r.tiny && !w.checkOnly && !w.whole {
		return f.stretch, errors.New("the input is too small to leave out the warm-up")
	}
	return f.stretch, nil
}

// timeInProcess measures a peer that runs inside this program, and records its rate for the target named w.label. The peer is
// a pool of goroutines that call do with each index below items. The context given to do ends once the measurement is complete.
func (r *rig) timeInProcess(ctx context.Context, peer string, w workload, goroutines, items int, do func(context.Context, int) error) error {
	ctx, stop := context.WithCancel(ctx)
	g, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range goroutines {
		g.Go(func() (err error) {
			for i := int(next.Add(1) - 1); i < items && err == nil && ctx.Err() == nil; i = int(next.Add(1) - 1) {
				err = do(ctx, i)
			}
			return err
		})
	}
	s, err := r.measure(ctx, nil, w)
	stop()
	if err = errors.Join(err, g.Wait()); err == nil {
		r.record(w.label, peer, s.perSecond())
	}
	return err
}

// startProfile saves one CPU profile a second, since a run's length is not known ahead. pprof merges them.
func (r *rig) startProfile(ctx context.Context, p *process, label string) (stop func()) {
	if r.profile == "" || label == "" || p == nil || p.listen == "" {
		return func() {}
	}
	return health.Background(ctx, func(ctx context.Context) {
		saved, err := 0, os.MkdirAll(r.profile, 0o755)
		for ctx.Err() == nil {
			profile, failure := request(ctx, http.MethodGet, "http://"+p.listen+"/debug/pprof/profile?seconds=1", nil)
			if failure == nil {
				failure = os.WriteFile(filepath.Join(r.profile, fmt.Sprintf("%s.%d.%d.pprof", label, p.cmd.Process.Pid, saved)), profile, 0o644)
			}
			if failure == nil {
				saved++
			} else if health.Sleep(ctx, sampleEvery) {
				err = failure
			}
		}
		if saved == 0 {
			log.Printf("no profile of %s: the run was under a second, or %v", label, err)
		}
	})
}
