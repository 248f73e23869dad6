// Package backfill has the index written again for every video that changed in a span of time.
//
// It reads the catalog and deltas topics itself, without moving any worker's offsets, and only to learn
// which videos changed. Those are written as they are now, so nothing can count twice or move backwards.
package backfill

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"freshet/internal/kafka"
	"freshet/internal/ops/status"
	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/shard"
	"freshet/sinks/topics/catalog"
)

const (
	// readers is how many shards are replayed at once.
	readers = 4
	// maxGathered bounds the ids held per shard. Past it, a video may be queued and counted twice.
	maxGathered = 500_000
	// idsPerRecord keeps a record of the longest ids within what any broker accepts.
	idsPerRecord = 1000
)

// Job is one backfill.
type Job struct {
	Log      *kafka.Log
	Store    *shard.Store
	Observer *status.Observer

	Target index.Target
	// Features must be the index worker's.
	Features video.Features
	// Since and Until refer to when records were written to the log, not to the times of their events.
	Since, Until time.Time
	DryRun       bool

	Waiting  status.Waiting
	Progress func(step string, done, total int64)
}

// Result is what a backfill did, or would do.
type Result struct {
	Index  string    `json:"index"`
	Since  time.Time `json:"since"`
	Until  time.Time `json:"until"`
	DryRun bool      `json:"dry_run"`
	// Records counts the records that were read, and Videos the videos that were written again.
	Records int64 `json:"records"`
	Videos  int64 `json:"videos"`
	// LogStarts is set if Since is older than the log. Trimmed says that records before it were
	// deleted, so that videos which changed only then were missed.
	LogStarts time.Time `json:"log_starts,omitzero"`
	Trimmed   bool      `json:"trimmed"`
}

// Run returns once the videos are searchable in the target.
func (j *Job) Run(ctx context.Context) (Result, error) {
	result := Result{Index: j.Target.Name, Since: j.Since.UTC(), Until: j.Until.UTC(), DryRun: j.DryRun}
	if j.Target.Foreign {
		return result, fmt.Errorf("%s: run `freshet reindex`", index.ForeignReason(j.Target.Name))
	}
	plan, err := j.findOffsets(ctx)
	if err != nil {
		return result, err
	}
	result.LogStarts, result.Trimmed = plan.starts, plan.trimmed

	var mu sync.Mutex // also keeps the callbacks to one at a time
	var shards int64
	waiting := func(what error) {
		mu.Lock()
		defer mu.Unlock()
		j.Waiting(what)
	}
	g, replaying := errgroup.WithContext(ctx)
	g.SetLimit(readers)
	for n := range j.Log.Shards() {
		g.Go(func() error {
			r := &replay{Job: j, plan: plan, shard: n, waiting: waiting, ids: map[string]struct{}{}}
			if err := r.run(replaying); err != nil {
				return fmt.Errorf("replay shard %d: %w", n, err)
			}
			mu.Lock()
			defer mu.Unlock()
			result.Records, result.Videos = result.Records+r.records, result.Videos+r.videos
			shards++
			j.Progress("replaying", shards, int64(j.Log.Shards()))
			return nil
		})
	}
	if err := g.Wait(); err != nil || j.DryRun {
		return result, err
	}
	return result, j.Observer.WaitIndexed(ctx, j.Waiting, status.Exactly(j.Target))
}

// touch notes a video to rewrite.
func (r *replay) touch(ctx context.Context, id string) error {
	r.ids[id] = struct{}{}
	if len(r.ids) < maxGathered {
		return nil
	}
	return r.flush(ctx)
}

// flush writes Refill records to the shard's log, which queue the videos noted so far. They also raise the shard's
// version. That matters after a document was deleted by hand: for a while, the index refuses its old version.
func (r *replay) flush(ctx context.Context) error {
	all := slices.Collect(maps.Keys(r.ids))
	clear(r.ids)
	for ids := range slices.Chunk(all, idsPerRecord) {
		var entries []shard.Entry
		err := r.Observer.Until(ctx, r.waiting, func(ctx context.Context) (err error) {
			entries, err = r.Store.Read(ctx, ids...)
			return err
		})
		if err != nil {
			return err
		}
		refill := catalog.Change{Kind: catalog.Refill, Target: r.Target.ID}
		for _, e := range entries {
			if e.Row.Video != nil || len(e.Row.Formers) > 0 { // statistics alone make no document
				refill.IDs = append(refill.IDs, e.ID)
			}
		}
		r.videos += int64(len(refill.IDs))
		if r.DryRun || len(refill.IDs) == 0 {
			continue
		}
		if err := r.Log.Produce(ctx, refill.RecordFor(r.Log, r.shard)); err != nil {
			return err
		}
	}
	return nil
}
