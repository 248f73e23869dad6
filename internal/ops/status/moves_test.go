package status

import (
	"testing"
	"time"

	"freshet/internal/video"
	"freshet/sinks/shard"
)

func TestAWaitFollowsASmallMoveIntoTheQueueOfLargeOnes(t *testing.T) {
	version := func(n int64) video.Offsets { return video.Offsets{Deltas: n} }
	goal := newExactGoal([]video.Offsets{version(10)})
	for i, check := range []struct {
		at           int64
		stats, decay shard.Backlog
		over         bool
	}{
		{10, shard.Backlog{}, shard.Backlog{Due: 1, Done: version(9)}, false},
		{20, shard.Backlog{Due: 1, Done: version(19)}, shard.Backlog{}, false}, // the video is being written
		{30, shard.Backlog{Due: 1, Done: version(20)}, shard.Backlog{Due: 5, Done: version(25)}, true},
	} {
		s := shard.Summary{
			Phase: shard.Ready, Offsets: version(check.at), Deferred: version(10), Targets: []string{"x"},
			Backlogs: [][shard.Classes]shard.Backlog{{shard.Stats: check.stats, shard.Decay: check.decay}},
		}
		if err := goal.behind([]shard.Summary{s}, "x"); (err == nil) != check.over {
			t.Errorf("check %d gave %v", i, err)
		}
	}
}

func TestSmallMovesAreLateOnlyAfterTwoRounds(t *testing.T) {
	const target, round = 5, 20
	w := startedAt(0)
	for n := range int64(60) {
		r := at(second(n), pipelineAt(n, n, n, n))
		r.shards[0].Deferred, r.shards[0].Backlogs[0][shard.Decay].Due = r.shards[0].Offsets, int(n)
		r.Freshness = w.observe(r)
		r.findOverdue(nil, target*time.Second, round*time.Second)
		if f := r.Freshness; f.Searchable != 0 || f.Exact != float64(n) || (len(r.Warnings) > 0) != (n > target+2*round) {
			t.Fatalf("at second %d: %+v, %+v", n, f, r.Warnings)
		}
	}
}
