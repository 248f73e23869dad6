package workers

import (
	"fmt"
	"regexp"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"freshet/internal/kafka"
	"freshet/internal/ops/delivery"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/pipelines/aggregate"
	"freshet/pipelines/jobs/deadletters"
	"freshet/sinks/shard"
	"freshet/sinks/topics/checkpoints"
	"freshet/sinks/topics/deltas"
)

// delivered checks what was sent against what was received, once the shards have caught up.
func (r *rig) delivered() (report delivery.Report) {
	r.t.Helper()
	replays, err := deadletters.Sent(r.t.Context(), r.log)
	check(r.t, err)
	goal, err := delivery.Now(r.t.Context(), r.log, replays...)
	check(r.t, err)
	testbed.Eventually(r.t, func() error {
		report, err = goal.Check(r.t.Context(), r.store, r.now())
		if err == nil && report.Behind > 0 {
			err = fmt.Errorf("%d shards are behind", report.Behind)
		}
		return err
	})
	return report
}

func (r *rig) wantLost(want int64) delivery.Report {
	r.t.Helper()
	report := r.delivered()
	if report.Lost != want || (report.Err() != nil) != (want > 0) {
		r.t.Fatalf("want %d counts lost, and got %+v", want, report)
	}
	return report
}

// skipDeltas loses the deltas that a video's shard has yet to apply, as a log does that uses its offsets again.
// The stats worker must not be running.
func (r *rig) skipDeltas(id string) {
	r.t.Helper()
	home := r.home(r.log.Topics.Deltas, id)
	writer := r.store.Writer(int(home.Number))
	head, _, err := writer.Load(r.t.Context())
	check(r.t, err)
	_, head.Offsets.Deltas, err = r.log.Bounds(r.t.Context(), home)
	check(r.t, err)
	check(r.t, writer.Write(r.t.Context(), head, nil, &shard.Batch{}))
}

func TestLostDeltasAreSeen(t *testing.T) {
	r := newRig(t)
	r.stats.SnapshotEvery = 0 // so that the loss outlives a rebuild
	r.startIndex()
	stopAggregate, stop := r.startAggregate(), r.startStats()
	r.send(0, r.plays(10, "7")...)
	r.wait()
	if report := r.wantLost(0); !report.Since.IsZero() || len(report.Unchecked) > 0 {
		t.Errorf("a new deployment is not checked from its start: %+v", report)
	}
	check(t, stop())
	r.send(0, r.plays(9, "7")...)
	check(t, r.observer().WaitCounted(r.patient(), nil))
	check(t, stopAggregate())
	r.skipDeltas("7")
	r.startAggregate()
	r.startStats()
	last := r.wantLost(9)

	r.send(0, r.plays(6, "7")...)
	r.wait()
	r.wantPlays("7", 16)
	for _, l := range slices.Concat(last.Losses, r.wantLost(9).Losses) {
		if l.Shard != video.Shard("7", r.kafka.Shards) || l.Source != r.topic+"/0" || l.Start != 10 || l.End != 19 {
			t.Errorf("the loss is %+v", l)
		}
	}
	r.saved("7")
	check(t, r.redis.FlushAll(t.Context()).Err())
	r.wantLost(9)
	r.ahead.Store(int64(7*24*time.Hour + time.Hour))
	r.wantLost(0)
}

func TestALossIsRememberedWhileALongerHorizonLacksIt(t *testing.T) {
	onRealOrVirtual(t, "", func(t *testing.T, base *rig) {
		r, month := newFeatureRig(base), video.FeatureSettings{Horizons: []string{"30d"}}
		r.restart(month, false)
		r.stop()
		w := r.aggregator(r.log)
		w.Features = month.Features()
		testbed.Go(t, w.Run)
		r.send(0, r.plays(9, "7")...)
		check(t, r.observer().WaitCounted(r.patient(), nil))
		r.skipDeltas("7")
		r.startStats()
		for _, step := range []struct {
			after       time.Duration
			lost, older int
		}{{0, 9, 0}, {8 * day, 0, 1}, {23 * day, 0, 0}} {
			r.ahead.Add(int64(step.after))
			r.send(0, r.plays(1, "7")...)
			r.wait()
			if report := r.wantLost(int64(step.lost)); len(report.Older) != step.older {
				t.Errorf("after %s more the report is %+v", step.after, report)
			}
		}
	})
}

func TestTheLostDeltasOfAReplayAreSeen(t *testing.T) {
	r := newRig(t)
	r.startAggregate()
	r.startIndex()
	replay := func(n int) {
		r.send(0, slices.Repeat([]string{event(r.now(), "7", "view")}, n)...)
		check(t, r.observer().WaitCounted(r.patient(), nil))
		_, err := r.viewsReplay().Run(t.Context())
		check(t, err)
	}
	stop := r.startStats()
	replay(2)
	r.wait()
	r.wantLost(0)
	check(t, stop())
	replay(3)
	r.skipDeltas("7")
	r.startStats()
	r.wantLost(3)
	replay(4)
	r.wantLost(3)
	r.wantPlays("7", 6)
}

func TestAGapInAnOpenBatchIsNoLostDelta(t *testing.T) {
	r := newRig(t)
	r.startStats()
	r.startIndex()
	r.send(0, r.plays(5, "zombie")...)
	r.pauseAggregateAt(func(q request) bool { return q.is(kmsg.Produce) && q.has("zombie") })
	r.dropAll(kafka.Partition{Topic: r.topic})
	r.window.AcceptGaps = true
	r.startAggregate()
	r.tally(0, 0, 0, 1)
	r.send(0, r.plays(2, "zombie")...)
	r.wait()
	r.wantPlays("zombie", 2)
	r.wantLost(0)
}

func TestShardsThatShareTotalsSeeALossToo(t *testing.T) {
	redis := testbed.Redis(t)
	synctest.Test(t, func(t *testing.T) {
		r, _ := newVirtualRig(t, redis, 66)
		first, second := idOfShard(1, 66), idOfShard(65, 66)
		r.startAggregate()
		stop := r.startStats()
		for _, id := range []string{first, second, first} {
			r.send(0, r.plays(3, id)...)
			check(t, r.observer().WaitCounted(r.patient(), nil))
			r.wantLost(0)
		}
		check(t, stop())
		r.send(0, r.plays(4, second)...)
		check(t, r.observer().WaitCounted(r.patient(), nil))
		r.skipDeltas(second)
		r.startStats()
		if l := r.wantLost(4).Losses[0]; l.Shard != 65 {
			t.Errorf("the loss is %+v", l)
		}
	})
}

func idOfShard(n, shards int) string {
	for i := 0; ; i++ {
		if id := fmt.Sprint(i); video.Shard(id, shards) == n {
			return id
		}
	}
}

// The first release drops the totals from aggregate's commits, and the accounts from a shard's sequence ids.
func TestWhatAnEarlierReleaseTouchedIsUncheckedAndNotLost(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	r.startIndex()
	source := []string{r.topic + "/0"}
	stopAggregate, stop := r.startAggregate(), r.startStats()
	r.send(0, r.plays(3, "7")...)
	r.wait()

	check(t, stop())
	meta := fmt.Sprintf("freshet:{s%d}:meta", video.Shard("7", r.kafka.Shards))
	labels := regexp.MustCompile(`,"account":{[^}]*}`).ReplaceAllString(r.redis.HGet(ctx, meta, "labels").Val(), "")
	check(t, r.redis.HSet(ctx, meta, "labels", labels).Err())
	if report := r.wantLost(0); !slices.Equal(report.Unchecked, source) {
		t.Errorf("after an earlier stats: %+v", report)
	}
	stop = r.startStats()
	r.send(0, r.plays(3, "7")...)
	r.wait()
	if report := r.wantLost(0); len(report.Unchecked) > 0 || time.Since(report.Since).Abs() > 5*time.Minute {
		t.Errorf("after the next delta: %+v", report)
	}

	check(t, stopAggregate())
	commits, err := r.log.Committed(ctx, aggregate.Name)
	check(t, err)
	var offsets kadm.Offsets
	for p, commit := range commits {
		checkpoint, _, err := checkpoints.Parse(commit.Metadata)
		check(t, err)
		checkpoint.Sent = deltas.Sent{}
		offsets.Add(kadm.Offset{Topic: p.Topic, Partition: p.Number, At: commit.Offset, LeaderEpoch: -1, Metadata: checkpoint.Commit().Metadata})
	}
	testbed.Eventually(t, func() error { return r.log.Admin().CommitAllOffsets(ctx, r.log.Group(aggregate.Name), offsets) })
	if report := r.wantLost(0); !slices.Equal(report.Unchecked, source) {
		t.Errorf("after an earlier aggregate: %+v", report)
	}

	// The very first delta under the new totals is checked.
	check(t, stop())
	r.startAggregate()
	r.send(0, r.plays(4, "7")...)
	check(t, r.observer().WaitCounted(r.patient(), nil))
	r.skipDeltas("7")
	r.startStats()
	r.wantLost(4)
}
