// Package index is the worker that copies changed videos from Redis to the search index, as whole documents.
// Nothing else writes documents. The stats worker queues the videos in Redis, per shard, index and class of change.
package index

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/shard"
)

// Name is the worker's name, and the suffix of its consumer group's name.
const Name = "index"

const (
	// surveyEvery is how often the worker looks at the queues in Redis, unless its lookout sleeps.
	surveyEvery = 100 * time.Millisecond
	// targetsEvery is how often the worker asks the search engine which indices exist.
	targetsEvery = time.Second
)

// Settings say how fast a process writes. Rates are in documents a second. MaxRate is for all
// indices together, and the other settings are for each.
type Settings struct {
	MinRate float64 `koanf:"min_rate"`
	MaxRate float64 `koanf:"max_rate"`
	// Freshness is the time in which a backlog of new statistics should drain.
	Freshness time.Duration `koanf:"freshness"`
	// DecayWithin is the time in which to write the videos whose totals changed only because time passed.
	DecayWithin time.Duration `koanf:"decay_within"`
	// LargeMove, unless 0, is the share by which a counter must move for its video to be written at once. Smaller moves go with decay.
	LargeMove   float64      `koanf:"large_move"`
	Batch       int          `koanf:"batch"`
	Concurrency int          `koanf:"concurrency"`
	Priors      index.Priors `koanf:"priors"`
}

// Defaults returns the settings that hold unless the user says otherwise.
func Defaults() Settings {
	return Settings{
		MinRate: 1000, MaxRate: 50_000, Freshness: 45 * time.Second, DecayWithin: 30 * time.Minute,
		Batch: 2000, Concurrency: 3, Priors: index.DefaultPriors(),
	}
}

// Index is what the worker needs of a search engine.
type Index interface {
	Install(ctx context.Context) error
	Targets(ctx context.Context) ([]index.Target, error)
	// Bulk must not use the writes after it returns, because the worker reuses their memory.
	Bulk(ctx context.Context, target index.Target, writes []index.Write) ([]index.Outcome, error)
	Outdated(ctx context.Context, target index.Target, visit func(id string) error) error
}

// Worker writes the queued videos of the shards that its consumer group assigns to it.
type Worker struct {
	Settings Settings
	Log      *kafka.Log
	Store    *shard.Store
	Index    Index
	// Counters and Features must be those of the Index's schema.
	Counters video.Counters
	Features video.Features
	Report   health.Reporter
}

// Run works until ctx ends.
func (w *Worker) Run(ctx context.Context) error {
	if err := w.Report.Retry(ctx, w.Index.Install); err != nil {
		return err
	}
	p := &planner{Worker: *w, lookout: lookout{log: w.Log, store: w.Store}, views: make(chan view, 1)}
	rewrites := &rewriter{Worker: w, views: p.views, searches: map[string]*search{}}
	defer p.setTargets(nil)
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return w.Log.ConsumeGroup(ctx, Name, []string{w.Log.Topics.Deltas}, w.Report, p.hold) })
	g.Go(func() error { return w.Report.About("queues").Retry(ctx, p.drain) })
	g.Go(func() error { return rewrites.run(ctx) })
	return g.Wait()
}

// drain is the worker's loop. It looks at the queues, sends as many batches as the rate limiters allow, each on
// a goroutine of its own, and then waits until a batch finishes or it is time to look again.
func (p *planner) drain(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	finished, inFlight := make(chan *batch), 0
	defer func() {
		cancel()
		p.lookout.wake()
		for range inFlight {
			p.release(<-finished)
		}
	}()
	for {
		batches, err := p.plan(ctx)
		if err != nil {
			return err
		}
		p.Report.About("queues").Report(nil)
		for _, b := range batches {
			inFlight++
			go func() {
				p.send(ctx, b)
				finished <- b
			}()
		}
		wait := surveyEvery
		if p.queueing {
			wait = time.Millisecond
		} else if p.lookout.asleep() {
			wait = targetsEvery
		}
		select {
		case b := <-finished:
			inFlight--
			p.release(b)
			if health.IsPermanent(b.err) {
				return b.err
			}
		case <-time.After(wait):
		case <-p.lookout.alarm:
		case <-ctx.Done():
			return nil
		}
	}
}
