package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"freshet/internal/health"
	"freshet/internal/video"
	indexworker "freshet/pipelines/index"
	"freshet/pipelines/jobs/deadletters"
	"freshet/pipelines/jobs/recount"
	"freshet/pipelines/jobs/verify"
	"freshet/sinks/shard"
	"freshet/sinks/topics/replays"
)

// What came of the jobs, for the tally.
const (
	corrected action = "a recount corrected something"
	confirmed action = "a recount changed nothing"
	killed    action = "a job was killed"
	overtaken action = "a job was overtaken"
)

// jobLimit is how long a job may take, with all the faults that it waits for.
const jobLimit = 90 * time.Second

// job is a recount or a replay of dead letters, in a process of its own.
type job struct {
	replay bool
	// since and until are ages, and limit a recount if they are set, as video does.
	since, until time.Duration
	video        string
	// after is how long the job waits before it starts.
	after time.Duration
	// trap, if it has an action, waits in the job's process.
	trap fault
}

func newJob(r *rand.Rand, replay bool) job {
	j := job{replay: replay}
	switch r.IntN(8) {
	case 0:
		j.video = pick(r, ids...)
	case 1:
		j.since = time.Second + upTo(r, pick(r, time.Hour, 3*day))
	case 2:
		j.until = upTo(r, pick(r, time.Hour, day))
	}
	if r.IntN(3) > 0 {
		j.trap = fault{action: pick(r, crashBefore, crashAfter, crashAfter, freeze, freeze, delay, loseReply), span: upTo(r, 2*sessionTimeout)}
		j.trap.effect, j.trap.skip = produce, r.IntN(8)
		if r.IntN(3) == 0 {
			j.trap.effect, j.trap.skip = other, r.IntN(60)
		}
	}
	return j
}

// newRace returns two jobs. They start together, or the second starts while the first is held up at one of its writes.
func newRace(r *rand.Rand) []job {
	first, second := newJob(r, r.IntN(6) == 0), newJob(r, r.IntN(4) == 0)
	if r.IntN(3) > 0 {
		first.trap = fault{action: pick(r, freeze, delay), effect: produce, skip: r.IntN(10), span: sessionTimeout + upTo(r, sessionTimeout)}
		second.after = upTo(r, sessionTimeout)
	}
	return []job{first, second}
}

func (j job) whole() bool { return !j.replay && j.since == 0 && j.until == 0 && j.video == "" }

func (j job) String() string {
	text := fmt.Sprintf("a recount (since %v, until %v, video %q)", j.since, j.until, j.video)
	if j.replay {
		text = "a replay"
	}
	if j.after > 0 {
		text += fmt.Sprint(" after ", j.after)
	}
	if j.trap.action != "" {
		text += fmt.Sprintf(" with %s %s number %d (%v)", j.trap.action, j.trap.effect, j.trap.skip+1, j.trap.span)
	}
	return text
}

// launch starts a job on a slot's host. It may fail, as long as it does no harm.
func (w *world) launch(j job, slot int) {
	ctx, stop := context.WithCancel(context.Background())
	p := &process{w: w, slot: slot, stop: stop, done: make(chan struct{}), traps: []fault{j.trap}}
	w.locked(func() { w.jobs = append(w.jobs, p) })
	w.running.Go(func() {
		defer close(p.done)
		health.Sleep(ctx, j.after)
		err := p.runJob(ctx, j)
		w.log.Info("a job ended", "job", j, "error", err)
		switch {
		case !p.thaw():
			w.tally.add(killed)
		case errors.Is(err, recount.ErrOvertaken), errors.Is(err, replays.ErrOvertaken):
			w.tally.add(overtaken)
		}
	})
}

func (p *process) runJob(ctx context.Context, j job) error {
	w := p.w
	ctx, cancel := context.WithTimeout(ctx, jobLimit)
	defer cancel()
	log, err := p.openLog("")
	if err != nil {
		return err
	}
	defer log.Close()
	var features video.Features
	w.locked(func() { features = w.configured().Features() })
	if j.replay {
		_, err := deadletters.Replay{Letters: deadletters.Letters{Log: log, Topics: w.mappings(false), Counters: counters}, Features: features, Now: p.now}.Run(ctx)
		return err
	}
	client := w.redis.connect(p.redis)
	defer client.Close() //nolint:errcheck // it is in memory
	run := recount.Job{
		Log: log, LogID: w.logID, Store: shard.NewStore(client, prefix, log.Shards()), Topics: w.mappings(false), Counters: counters,
		Features: features, Since: w.now().Add(-500 * day), Video: j.video, Now: p.now,
	}
	if j.since > 0 {
		run.Since = w.now().Add(-j.since)
	}
	if j.until > 0 {
		run.Until = w.now().Add(-j.until)
	}
	report, err := run.Run(ctx)
	if err != nil {
		return err
	}
	w.log.Info("recounted", "report", report)
	w.locked(func() {
		if report.Videos == 0 {
			w.tally.add(confirmed)
		} else {
			w.tally.add(corrected)
		}
		// A recount that had nothing to correct would otherwise hide what the workers got wrong.
		if report.Videos+report.Users > 0 && !w.mistaken && !w.midway {
			w.t.Errorf("%v changed counts that should have been right: %+v", j, report)
		}
		// If hours pass during a recount, its span ends on the hour before it began.
		w.mended = w.mended || j.whole() && report.Until.After(w.miscountedBy)
	})
	return nil
}

// finishJobs waits for the jobs. If a mistake is left that no recount has covered, it runs one, as the operator would.
func (w *world) finishJobs() {
	for _, p := range w.jobs {
		<-p.done
	}
	if w.mistaken && !w.mended {
		// No fault sets the clock of the third slot's host. The others may still be wrong for a moment.
		check(w.t, (&process{w: w, slot: 2}).runJob(w.t.Context(), job{}))
	}
}

// verify checks that `freshet verify` finds nothing. It folds each shard's log again, in other batches than the workers did.
func (m *model) verify(ctx context.Context) error {
	w := m.w
	j := verify.Job{
		Log: w.client, LogID: w.logID, Store: m.store, Index: w.index, Observer: w.observer(m.store),
		Counters: counters, Features: w.settings().Features(), Priors: indexworker.Defaults().Priors,
	}
	targets, _ := w.index.Targets(ctx) // the model never fails
	report, err := j.Check(ctx, targets[0])
	if err == nil && report.Differences > 0 {
		return fmt.Errorf("verify finds %+v", report.Examples)
	}
	return err
}
