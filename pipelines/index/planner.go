package index

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/sinks/index"
	"freshet/sinks/shard"
)

// stepsPerPlan bounds the time that one call of plan spends on queueing videos for a new index.
const stepsPerPlan = 8

// planner decides what to write next. Only the goroutine in drain changes it, except for owned.
type planner struct {
	Worker

	// owned maps the number of each shard that is assigned to this process to the health.Reporter of its claim.
	owned   sync.Map
	lookout lookout

	// destinations are the indices to keep current, with the serving one first. ids has their ids in the same order.
	destinations []*destination
	ids          []string
	// listed is when the search engine was last asked for its indices.
	listed time.Time
	// queueing is set while a shard has more videos to queue for a new index.
	queueing bool
	// views go to the rewriter.
	views chan view
}

// hold lists a shard in owned until its claim ends. Owning shards only avoids duplicate work. If two processes
// write one shard, the documents' versions and the queues' receipts still keep the index correct.
func (p *planner) hold(ctx context.Context, claim *kafka.Claim) error {
	p.owned.Store(int(claim.Partition.Number), claim.Report)
	<-ctx.Done()
	p.owned.Delete(int(claim.Partition.Number))
	return nil
}

// progress keeps shard n from being reported as stalled.
func (p *planner) progress(n int) {
	if report, ok := p.owned.Load(n); ok {
		report.(health.Reporter).Progress()
	}
}

// plan reads the lengths of the queues, updates the rate limiters, and returns the batches that may be sent now.
func (p *planner) plan(ctx context.Context) ([]*batch, error) {
	if err := p.listTargets(ctx); err != nil {
		return nil, err
	}
	var owned []int
	for n := range p.owned.Range {
		owned = append(owned, n.(int))
	}
	slices.Sort(owned)
	shards, err := p.lookout.survey(ctx, owned, p.ids)
	if err != nil {
		return nil, err
	}
	ready := slices.DeleteFunc(slices.Clone(shards), func(s shard.Summary) bool { return s.Phase != shard.Ready })
	if err := p.syncQueues(ctx, ready); err != nil {
		return nil, err
	}
	now := time.Now()
	p.pace(now, ready)

	// Report progress for the shards that this worker is not holding up: those that the stats worker has
	// not made ready, and those whose videos are waiting only for the rate limiter.
	hasServing := len(p.destinations) > 0 && p.destinations[0].Serving
	for _, s := range shards {
		if s.Phase != shard.Ready || hasServing && !p.destinations[0].holdsUp(s.Shard) {
			p.progress(s.Shard)
		}
	}
	var batches []*batch
	seen := view{shards: ready}
	for i, d := range p.destinations {
		seen.targets = append(seen.targets, d.Target)
		d.reportFailure(d.lastingFailure(now))
		batches = append(batches, d.batches(now, ready, i)...)
	}
	show(p.views, seen)
	return batches, nil
}

// syncQueues takes the shards one step towards having queues for exactly the indices that exist.
func (p *planner) syncQueues(ctx context.Context, shards []shard.Summary) error {
	unfinished := 0
	for _, s := range shards {
		if unfinished == stepsPerPlan || slices.Equal(s.Targets, p.ids) {
			continue
		}
		more, err := p.Store.SetTargetsStep(ctx, s, p.ids)
		if err != nil {
			return err
		}
		if more {
			unfinished++
		}
	}
	p.queueing = unfinished > 0
	return nil
}

// pace sets every index's write rates, and publishes those of the first index as the worker's metrics.
// Each index gets what those before it leave of MaxRate, so filling a new index does not slow the serving one.
func (p *planner) pace(now time.Time, shards []shard.Summary) {
	var published Pace
	for i, d := range p.destinations {
		pace := d.limiter.plan(now, d.survey(shards, i), published.Written)
		if i == 0 {
			published = pace
		} else {
			published.Written += pace.Written
		}
	}
	p.Report.Publish(published)
}

// release records the result of a finished batch, and reports progress for the shards whose videos reached the serving index.
func (p *planner) release(b *batch) {
	b.to.release(b)
	for n, videos := range b.done {
		if videos > 0 && b.to.Serving {
			p.progress(n)
		}
	}
}

// listTargets asks the search engine which indices to keep current, unless it has done so recently.
func (p *planner) listTargets(ctx context.Context) error {
	if time.Since(p.listed) < targetsEvery {
		return nil
	}
	all, err := p.Index.Targets(ctx)
	if index.IgnoreOnlyServing(err) != nil {
		return err
	}
	p.Report.About("indices").Warn(err)
	// If only the serving index could be listed, assume that the other known indices still exist.
	for _, d := range p.destinations {
		if _, listed := index.Find(all, d.Target); err != nil && !listed {
			all = append(all, index.Target{Name: d.Name, ID: d.ID})
		}
	}
	var targets []index.Target
	problem := fmt.Errorf("%w: restore it, or run `freshet reindex`", index.ErrNoIndex)
	for _, t := range all {
		switch {
		case t.Foreign && t.Serving:
			problem = fmt.Errorf("the index %s was built from another log, and is not kept current: run `freshet reindex`", t.Name)
		case t.Serving:
			targets, problem = slices.Insert(targets, 0, t), nil
		case !t.Foreign:
			targets = append(targets, t)
		}
	}
	p.Report.About("alias").Report(problem)
	var due error
	if serving, _ := index.Serving(targets); serving.Lacks != "" {
		due = fmt.Errorf("%s. Run `freshet reindex` once every process runs this build", serving.ReindexDue())
	}
	p.Report.About("layout").Warn(due)
	p.setTargets(targets)
	p.listed = time.Now()
	return nil
}

// setTargets replaces the list of indices. One that stays keeps its state, and one that goes has its problems cleared.
func (p *planner) setTargets(targets []index.Target) {
	old := map[string]*destination{}
	for _, d := range p.destinations {
		old[d.ID] = d
	}
	p.destinations, p.ids = nil, nil
	for _, t := range targets {
		d := old[t.ID]
		if d == nil {
			d = newDestination(p.Settings, p.Report.About(t.Name))
		}
		delete(old, t.ID)
		d.Target = t
		p.destinations, p.ids = append(p.destinations, d), append(p.ids, t.ID)
	}
	for _, d := range old {
		d.reportFailure(nil)
	}
}
