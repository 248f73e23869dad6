package index

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/shard"
	"freshet/sinks/topics/catalog"
)

const (
	// The pause between two searches for outdated documents doubles between these bounds.
	firstRewritePause, longestRewritePause = time.Second, 5 * time.Minute
	// warnAfterRewrites is how many searches in a row may find outdated documents before that is a warning.
	warnAfterRewrites = 7
	// idsPerRefill keeps a record of the longest ids within what any broker accepts.
	idsPerRefill = 1000
)

// rewriter has the documents written again that were written under other stats settings, such as those of quiet
// videos when a horizon is turned on. It asks the index which those are, and so keeps no state that could be lost.
// It asks whenever this process gets a shard or an index, since the shard's last owner may have had other settings,
// and then ever more rarely, for that owner's late writes.
type rewriter struct {
	*Worker
	// views has the planner's latest view, if the rewriter has not yet taken it.
	views chan view
	// searches are by the index's id.
	searches map[string]*search
}

// search is the schedule by which one index is asked for its outdated documents.
type search struct {
	// shards are those that the worker had the last time.
	shards []int
	pause  time.Duration
	next   time.Time
	// refilled has, by shard, the catalog offset after the last Refill record.
	refilled map[int]int64
	// found counts the times in a row that there were some.
	found int
	// warning is what an operator should know of the last time.
	warning error
}

// view is the indices that the worker keeps current, and its ready shards with their queues for those indices.
type view struct {
	targets []index.Target
	shards  []shard.Summary
}

// show replaces the view that is waiting. Only the planner calls it.
func show(views chan view, v view) {
	select {
	case <-views:
	default:
	}
	views <- v
}

func (r *rewriter) run(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case v := <-r.views:
			r.Report.About("documents").Warn(r.step(ctx, v))
		}
	}
}

// step searches the indices whose turn has come, and returns a warning about any of the view's.
func (r *rewriter) step(ctx context.Context, v view) (warning error) {
	maps.DeleteFunc(r.searches, func(id string, _ *search) bool {
		return !slices.ContainsFunc(v.targets, func(t index.Target) bool { return t.ID == id })
	})
	for i, t := range v.targets {
		if t.Unshaped && r.Features.IsZero() {
			continue // no feature was ever on
		}
		if r.searches[t.ID] == nil {
			r.searches[t.ID] = &search{refilled: map[int]int64{}}
		}
		s := r.searches[t.ID]
		if s.due(v, i) {
			r.rewrite(ctx, t, s)
		}
		warning = cmp.Or(warning, s.warning)
	}
	return warning
}

// due reports whether to search one of the view's indices now. Not while it is being filled: that would queue its videos a second time.
func (s *search) due(v view, target int) bool {
	var shards []int
	for _, sum := range v.shards {
		shards = append(shards, sum.Shard)
		if !slices.Contains(sum.Targets, v.targets[target].ID) || sum.Backlogs[target][shard.Fill].Due > 0 || sum.Offsets.Catalog < s.refilled[sum.Shard] {
			return false
		}
	}
	if !slices.Equal(shards, s.shards) {
		*s = search{shards: shards, pause: firstRewritePause, refilled: s.refilled}
	}
	return len(shards) > 0 && !time.Now().Before(s.next)
}

// rewrite queues the outdated documents of one index, and sets the time of the next search.
func (r *rewriter) rewrite(ctx context.Context, t index.Target, s *search) {
	n, err := r.refill(ctx, t, s)
	s.found, s.warning = s.found+1, nil
	switch {
	case err != nil:
		s.found, s.pause = 0, min(s.pause, longestPause)
		// With no features, no search depends on this.
		if !r.Features.IsZero() && ctx.Err() == nil {
			s.warning = fmt.Errorf("look for documents that were written under other stats settings: %w", err)
		}
	case n == 0:
		s.found = 0
	case s.found >= warnAfterRewrites:
		s.warning = fmt.Errorf("%d documents in the index %s are still as other stats settings made them. "+
			"Give every process the same settings, and run `freshet verify --repair`", n, t.Name)
	}
	s.next, s.pause = time.Now().Add(s.pause), min(2*s.pause, longestRewritePause)
}

// refill writes Refill records for the outdated documents that one index has of the worker's shards, and returns how many those are.
// The records also raise the shards' versions, so a new document replaces any that the last owner still has in flight.
func (r *rewriter) refill(ctx context.Context, t index.Target, s *search) (outdated int, _ error) {
	ids := make([][]string, r.Store.Shards())
	flush := func(n int) error {
		record := (&catalog.Change{Kind: catalog.Refill, Target: t.ID, IDs: ids[n]}).RecordFor(r.Log, n)
		if err := r.Log.Produce(ctx, record); err != nil {
			return err
		}
		s.refilled[n], ids[n] = record.Offset+1, ids[n][:0]
		return nil
	}
	err := r.Index.Outdated(ctx, t, func(id string) error {
		n := video.Shard(id, len(ids))
		if _, owned := slices.BinarySearch(s.shards, n); !owned {
			return nil
		}
		outdated, ids[n] = outdated+1, append(ids[n], id)
		if len(ids[n]) < idsPerRefill {
			return nil
		}
		return flush(n)
	})
	for n := 0; n < len(ids) && err == nil; n++ {
		if len(ids[n]) > 0 {
			err = flush(n)
		}
	}
	return outdated, err
}
