// Package verify compares each copy of the data with the one it is made from: the shards with what was
// sent to them, Redis with the log, Redis with MySQL, and the index with Redis.
//
// Each comparison streams both sides while they keep changing, so a mismatch is at first only a suspect.
// Suspects are read a second time, in an order that rules out a change in flight. Only one that still
// does not match is reported as a difference.
package verify

import (
	"context"
	"fmt"
	"slices"

	"freshet/internal/kafka"
	"freshet/internal/ops/status"
	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/shard"
	"freshet/sources/mysql"
)

// batchSize is how many videos are read at a time, from any side.
const batchSize = 2000

// Index is what a check needs of a search engine.
type Index interface {
	Scan(ctx context.Context, t index.Target, visit func(index.Stored) error) error
	Fetch(ctx context.Context, t index.Target, keys []index.Key) ([]index.Stored, error)
}

// Job checks one deployment.
type Job struct {
	Log      *kafka.Log
	LogID    string
	Store    *shard.Store
	Index    Index
	Observer *status.Observer
	// Counters, Features and Priors must be the index worker's.
	Counters video.Counters
	Features video.Features
	Priors   index.Priors

	// Source is nil without MySQL. With MySQL, Captured waits until all changes made there so far are in the catalog topic.
	Source   *mysql.Source
	Captured func(context.Context, status.Waiting) error

	// Delivery adds the check for counts that never reached the shards. Reindex leaves it off, since no index can restore those.
	Delivery bool

	// SliceBytes, if set, replaces the default bound on how much of a shard's snapshot is in memory at a time.
	SliceBytes int64

	// Waiting and Progress may be nil.
	Waiting  status.Waiting
	Progress func(step string, done, total int64)
}

// Check compares all the copies, up to the given index, and reports the differences. It writes nothing.
func (j *Job) Check(ctx context.Context, target index.Target) (Report, error) {
	return j.pass(ctx, target, false)
}

// Repair is like Check, but also repairs what it finds. It then checks again, and puts that result in Report.Left.
func (j *Job) Repair(ctx context.Context, target index.Target) (Report, error) {
	found, err := j.pass(ctx, target, true)
	if err != nil || found.Differences == found.Counts[InRedis][Lost] { // only a recount brings lost counts back
		return found, err
	}
	left, err := j.pass(ctx, target, false)
	found.Left = &left
	return found, err
}

// pass is one round of the comparisons.
type pass struct {
	*Job
	judge  judge
	target index.Target
	repair bool
	report Report
	// reported has the ids that the report already names.
	reported map[string]bool
}

func (j *Job) pass(ctx context.Context, target index.Target, repair bool) (Report, error) {
	p := &pass{Job: j, judge: judge{counters: j.Counters, features: j.Features, priors: j.Priors}, target: target, repair: repair, reported: map[string]bool{}}
	p.report = Report{Index: target.Name, Counts: map[Place]map[Kind]int64{InRedis: {}, InIndex: {}}, Examples: []Difference{}}
	// The upstream copies come first, so that no copy is repaired from one that is itself wrong.
	steps := []func(context.Context) error{p.waitStored, p.checkShards, p.checkDelivery, p.checkRows, p.waitIndexed, p.checkDocuments}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return p.report, err
		}
	}
	return p.report, nil
}

func (p *pass) progress(step string, done, total int64) {
	if p.Progress != nil {
		p.Progress(step, done, max(done, total))
	}
}

// waitStored returns once Redis holds every catalogue change made before the call.
func (p *pass) waitStored(ctx context.Context) error {
	if p.Source != nil {
		if err := p.Captured(ctx, p.Waiting); err != nil {
			return err
		}
	}
	ends, err := p.catalogEnds(ctx)
	if err != nil {
		return err
	}
	return p.Observer.Until(ctx, p.Waiting, func(ctx context.Context) error {
		shards, err := p.survey(ctx)
		shards = slices.DeleteFunc(shards, func(s shard.Summary) bool {
			return s.Phase == shard.Ready && s.Offsets.Catalog >= ends[s.Shard]
		})
		if len(shards) > 0 {
			return fmt.Errorf("stats is behind on %d shards", len(shards))
		}
		return err
	})
}

func (p *pass) waitIndexed(ctx context.Context) error {
	return p.Observer.WaitIndexed(ctx, p.Waiting, status.Exactly(p.target))
}

// catalogEnds returns, by shard, the offset that the next catalog record will have.
func (p *pass) catalogEnds(ctx context.Context) ([]int64, error) {
	positions, err := p.Log.Ends(ctx, p.Log.Topics.Catalog)
	ends := make([]int64, p.Log.Shards())
	for partition, end := range positions {
		ends[partition.Number] = end
	}
	return ends, err
}

func (p *pass) survey(ctx context.Context) ([]shard.Summary, error) {
	return p.Store.Survey(ctx, p.Store.All(), nil)
}

// inspect reads videos from Redis, waiting for any shard that is being rebuilt.
func (p *pass) inspect(ctx context.Context, ids []string) (found []shard.Inspection, err error) {
	err = p.Observer.Until(ctx, p.Waiting, func(ctx context.Context) (err error) {
		found, err = p.Store.Inspect(ctx, p.target.ID, ids)
		return err
	})
	return found, err
}

// batcher collects items, and calls use whenever it has size of them.
type batcher[T any] struct {
	size  int
	use   func([]T) error
	items []T
}

func (b *batcher[T]) add(item T) error {
	b.items = append(b.items, item)
	if len(b.items) < b.size {
		return nil
	}
	return b.flush()
}

func (b *batcher[T]) flush() error {
	items := b.items
	b.items = nil
	if len(items) == 0 {
		return nil
	}
	return b.use(items)
}
