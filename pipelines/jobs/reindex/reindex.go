// Package reindex builds a new index beside the serving one, and moves the alias to it.
//
// The job writes no document. It dumps MySQL into the shards and creates the index; the index
// worker, which keeps every index current, fills it from Redis. Each step can be repeated, and the
// alias moves only to an index that the same run has just verified, in one call that fails if the
// alias has moved meanwhile. So a run may be killed, paused or raced at any point.
package reindex

import (
	"context"
	"fmt"
	"slices"
	"time"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/ops/status"
	"freshet/pipelines/capture/dump"
	"freshet/pipelines/jobs/verify"
	"freshet/sinks/index"
	"freshet/sinks/shard"
)

// dumpAttempts is how often a dump is tried without reading a new row. A dropped connection or an altered table fails an attempt.
const dumpAttempts = 4

// Index is what a rebuild needs of a search engine.
type Index interface {
	Targets(ctx context.Context) ([]index.Target, error)
	Create(ctx context.Context, name string) (index.Target, error)
	Swap(ctx context.Context, from, to index.Target) error
	Drop(ctx context.Context, t index.Target) error
}

// Job rebuilds one deployment's index.
type Job struct {
	Log      *kafka.Log
	Store    *shard.Store
	Index    Index
	Observer *status.Observer
	Verify   *verify.Job
	// Identity is a hash of the settings that shape the new index. A rebuild that began under another identity starts again.
	Identity string
	// SharedFormat is set if every process has to know the format of an index. Only its host opens the embedded one.
	SharedFormat bool

	// Dump is nil without MySQL. The job sets its Key, Identity and Progress.
	Dump *dump.Job
	// MendGap restarts capture if its binlog position has been purged, and waits for it. It returns
	// the reload generation, which names the unbroken stretch of binlog that capture now follows.
	MendGap func(context.Context) (generation string, err error)

	// NoSwap stops before the alias moves. Force moves it even if differences remain or, in a
	// rollback, even if the old index is behind.
	NoSwap, Force bool

	Waiting  status.Waiting
	Progress func(step string, done, total int64)
}

// Result is what a command did.
type Result struct {
	// Serving is the index that searches now read, and Previous the one that a rollback would bring back.
	Serving  string `json:"serving"`
	Previous string `json:"previous,omitempty"`
	// Built is the new index, and Resumed is set if an earlier run began it.
	Built   string         `json:"built,omitempty"`
	Resumed bool           `json:"resumed,omitempty"`
	Dumped  *dump.Progress `json:"dumped,omitempty"`
	Checked *verify.Report `json:"verified,omitempty"`
	Dropped []string       `json:"dropped,omitempty"`
}

// Run rebuilds the index, going on from where an unfinished run left off.
func (j *Job) Run(ctx context.Context) (Result, error) {
	command, success := "reindex", Finished
	if j.NoSwap {
		command, success = "reindex --no-swap", Ready
	}
	return j.exclusively(ctx, command, success, func(ctx context.Context, r *run) error {
		if err := r.awaitUpgrade(ctx); err != nil {
			return err
		}
		if done, err := r.begin(ctx); done || err != nil {
			return err
		}
		if err := r.dump(ctx); err != nil {
			return fmt.Errorf("dump MySQL: %w", err)
		}
		target, err := r.Index.Create(ctx, r.state.Building)
		if err != nil {
			return err
		}
		r.result.Built = target.Name
		for _, step := range []func(context.Context, index.Target) error{r.fill, r.verify, r.fill, r.swap} {
			if err := step(ctx, target); err != nil {
				return err
			}
		}
		return nil
	})
}

// begin decides between going on with a build and starting one. It reports whether nothing is left to do.
func (r *run) begin(ctx context.Context) (done bool, err error) {
	built, exists := r.state.built(r.targets)
	r.result.Resumed = r.state.Building != "" && r.state.Identity == r.Identity
	switch {
	case built.Serving && r.result.Resumed:
		r.result.Built = built.Name
		return true, r.finish(ctx, built)
	case r.result.Resumed:
		return false, nil
	case exists && !built.Serving:
		if err := r.drop(ctx, built); err != nil {
			return false, err
		}
	}
	r.state = state{Identity: r.Identity, Building: newName(), Previous: r.state.Previous}
	return false, r.save(ctx)
}

// dump copies MySQL's tables into the shards, unless this build has done so and the binlog has had no gap since.
func (r *run) dump(ctx context.Context) error {
	if r.Dump == nil {
		return nil
	}
	generation, err := r.MendGap(ctx)
	if err != nil {
		return err
	}
	job, rows, failures := *r.Dump, int64(0), 0
	job.Key, job.Identity = dumpKey, r.state.Building+" "+generation
	job.Progress = func(p dump.Progress) {
		r.Progress("dumping MySQL", p.Rows, p.Estimate)
		if p.Lag > 0 {
			r.Waiting(fmt.Errorf("stats has %d dumped rows to store", p.Lag))
		}
	}
	for r.state.DumpedAs != job.Identity {
		p, err := job.Run(ctx)
		if err == nil {
			r.state.Dumped, r.state.DumpedAs = p, job.Identity
			r.result.Dumped = &p
			return r.save(ctx)
		}
		if p.Rows > rows {
			rows, failures = p.Rows, 0
		}
		failures++
		if failures == dumpAttempts || health.IsPermanent(err) || !health.Sleep(ctx, time.Duration(failures)*time.Second) {
			return err
		}
	}
	r.result.Dumped = new(r.state.Dumped)
	return nil
}

// fill returns once the index has every video, and every change made before the call.
func (r *run) fill(ctx context.Context, target index.Target) error {
	var shown int64
	waiting := func(what error) {
		shards, _ := r.Store.Survey(ctx, r.Store.All(), []string{target.ID}) // if Redis is down, WaitIndexed says so
		var done, total int64
		for _, s := range shards {
			total += int64(s.Rows)
			if slices.Contains(s.Targets, target.ID) {
				done += int64(max(0, s.Rows-s.Backlogs[0][shard.Fill].Due))
			}
		}
		if done != shown && done < total {
			shown = done
			r.Progress("filling "+target.Name, done, total)
		} else {
			r.Waiting(what)
		}
	}
	return r.Observer.WaitIndexed(ctx, waiting, status.Exactly(target))
}

func (r *run) verify(ctx context.Context, target index.Target) error {
	report, err := r.Verify.Repair(ctx, target)
	if err != nil {
		return fmt.Errorf("verify %s: %w", target.Name, err)
	}
	r.result.Checked = &report
	if report.Remaining() > 0 && !r.Force {
		return fmt.Errorf("%s does not match its sources, so the alias stays where it is. The dead letters name any document that the "+
			"index refused; `freshet reindex --force` moves the alias regardless, and --abort drops the new index.\n%s", target.Name, report.Left)
	}
	return nil
}

func (r *run) swap(ctx context.Context, target index.Target) error {
	if r.NoSwap {
		return nil
	}
	targets, err := r.Index.Targets(ctx)
	if err != nil {
		return err
	}
	serving, _ := index.Serving(targets) // the zero Target if the alias is missing, which Swap accepts
	if serving.ID != target.ID {         // a run that this one took over from may have moved the alias already
		r.state.Previous = serving
		if err := r.save(ctx); err != nil {
			return err
		}
		if err := r.Index.Swap(ctx, serving, target); err != nil {
			return err
		}
	}
	return r.finish(ctx, target)
}

// finish drops all but the new index and the one before it, and clears the saved state of the build.
func (r *run) finish(ctx context.Context, target index.Target) error {
	if err := r.dropAllBut(ctx, func(t index.Target) bool { return t.ID == target.ID || t.ID == r.state.Previous.ID }); err != nil {
		return err
	}
	r.state = state{Previous: r.state.Previous}
	return r.save(ctx)
}
