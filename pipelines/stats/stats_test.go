package stats_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/pipelines/stats"
	"freshet/sinks/shard"
	"freshet/sinks/topics/snapshot"
)

// wantStop runs the worker, and expects it to stop for good with an error that mentions text.
func (r *rig) wantStop(text string) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), testbed.Patience)
	defer cancel()
	if err := r.worker.Run(ctx); !health.IsPermanent(err) || !strings.Contains(err.Error(), text) {
		r.t.Errorf("the worker ended with %v", err)
	}
}

func TestALostLogAndALostRedisStopTheWorker(t *testing.T) {
	r := newRig(t, 4)
	r.send(put("7", "a"))
	check(t, r.log.Drop(t.Context(), kafka.Partition{Topic: r.log.Topics.Catalog, Number: int32(video.Shard("7", 4))}, 1))
	r.wantStop("gap in shard")
}

func TestAnotherDeploymentsRedisIsLeftAlone(t *testing.T) {
	r := newRig(t, 4)
	head := shard.Head{LogID: "other", Phase: shard.Ready, Counters: video.BuiltinCounters()}
	check(t, r.store.Writer(0).Write(t.Context(), head, shard.SequenceIDs{}, &shard.Batch{}))
	r.wantStop("redis.prefix")
}

func TestAMalformedRecordIsDeadLettered(t *testing.T) {
	r := newRig(t, 1)
	check(t, r.log.Produce(t.Context(), &kgo.Record{Topic: r.log.Topics.Catalog, Value: []byte("junk")}))
	r.send(put("7", "a"))
	r.start()
	r.expect(map[string]string{"7": "a"})
	letters := testbed.Letters(t, r.log)
	if letter := letters[r.log.Topics.Catalog+"/0/0"]; len(letters) != 1 || letter.Worker != stats.Name || string(letter.Value) != "junk" {
		t.Errorf("the dead letters are %+v", letters)
	}
}

func TestWatchingIdleShardsCostsAFewRequests(t *testing.T) {
	redis := testbed.Redis(t)
	synctest.Test(t, func(t *testing.T) {
		broker := testbed.StartVirtualKafka(t, 64)
		r := rigOn(t, broker.Settings, redis)
		var lists atomic.Int32
		broker.ControlKey(int16(kmsg.ListOffsets), func(req kmsg.Request) (kmsg.Response, error, bool) {
			for _, topic := range req.(*kmsg.ListOffsetsRequest).Topics {
				if topic.Topic == r.log.Topics.Snapshots {
					lists.Add(1)
				}
			}
			return nil, nil, false
		})
		r.worker.Settings.SnapshotEvery = 0
		r.start()
		r.send(put("7", "a"))
		testbed.Eventually(t, func() error {
			m, err := snapshot.Of(r.log, video.Shard("7", 64)).Latest(t.Context(), r.logID)
			if err == nil && m == nil {
				err = errors.New("the shard has no snapshot")
			}
			return err
		})
		time.Sleep(3 * time.Second)
		lists.Store(0)
		time.Sleep(10 * time.Second)
		if n, warnings := lists.Load(), r.board.Warnings(); n == 0 || n > 12 || len(warnings) > 0 {
			t.Errorf("64 idle shards asked about their snapshots %d times in 10 s; the warnings are %+v", n, warnings)
		}
	})
}

func TestIdleShardsShareOneCheckOfRedis(t *testing.T) {
	where := testbed.Redis(t)
	synctest.Test(t, func(t *testing.T) {
		r := rigOn(t, testbed.StartVirtualKafka(t, 64).Settings, where)
		var trips atomic.Int32
		r.redis.AddHook(testbed.RedisTap(func(_ context.Context, _ []redis.Cmder, send func() error) error {
			trips.Add(1)
			return send()
		}))
		r.start()
		time.Sleep(time.Until(time.Now().Truncate(time.Minute).Add(65 * time.Second)))
		trips.Store(0)
		time.Sleep(15 * time.Second)
		if n := trips.Load(); n < 15 || n > 15+64+5 {
			t.Errorf("64 idle shards made %d round trips in 15 s", n)
		}
		before, err := r.store.Tokens(t.Context(), []int{3})
		check(t, errors.Join(err, r.redis.Del(t.Context(), "freshet:{s3}:meta").Err()))
		time.Sleep(2 * time.Second)
		if after, err := r.store.Tokens(t.Context(), []int{3}); err != nil || after[3] == "" || after[3] == before[3] {
			t.Errorf("2 s after it was lost, the shard has the token %q (%v)", after[3], err)
		}
	})
}

// waitFor waits until one of the board's problems or warnings mentions text.
func (r *rig) waitFor(list func() []health.Problem, text string) {
	r.t.Helper()
	testbed.Eventually(r.t, func() error {
		if all := list(); !slices.ContainsFunc(all, func(p health.Problem) bool { return strings.Contains(p.Reason, text) }) {
			return fmt.Errorf("nothing mentions %q: %+v", text, all)
		}
		return nil
	})
}

func TestAShardThatKeepsFailingIsReportedAndRetriedSlowly(t *testing.T) {
	for reason, harm := range map[string]func(*rig) error{
		"damaged": func(r *rig) error { return r.store.MarkCorrupt(context.Background(), 0) },
		"another writer": func(r *rig) error {
			return r.redis.HSet(context.Background(), "freshet:{s0}:meta", "token", time.Now().String()).Err()
		},
	} {
		settings := testbed.Redis(t)
		synctest.Test(t, func(t *testing.T) {
			r := rigOn(t, testbed.StartVirtualKafka(t, 1).Settings, settings)
			var harming atomic.Bool
			var commands atomic.Int32
			harming.Store(true)
			tapped := testbed.Connect(t, settings)
			tapped.AddHook(testbed.RedisTap(func(_ context.Context, _ []redis.Cmder, send func() error) error {
				err := send()
				if commands.Add(1); harming.Load() {
					check(t, harm(r))
				}
				return err
			}))
			r.worker.Store = shard.NewStore(tapped, "freshet", 1)
			r.start()
			r.send(put("7", "a"))
			time.Sleep(time.Minute)
			if n := commands.Load(); n > 100 {
				t.Errorf("%s: %d commands were sent in a minute", reason, n)
			}
			r.waitFor(r.board.Problems, reason)

			harming.Store(false)
			testbed.Eventually(t, func() error {
				all, err := r.store.Survey(t.Context(), []int{0}, nil)
				if problems := r.board.Problems(); err == nil && (len(problems) > 0 || all[0].Phase != shard.Ready || all[0].Rows != 1) {
					err = fmt.Errorf("the shard is %+v, with the problems %+v", all[0], problems)
				}
				return err
			})
			r.waitFor(r.board.Warnings, reason)
		})
	}
}

func TestAnEmptyQueueIsDoneUpToItsFirstNewChange(t *testing.T) {
	r := newRig(t, 4)
	r.start()
	home := []int{video.Shard("7", 4)}
	var before, after shard.Summary
	survey := func(into *shard.Summary, ready func() bool) {
		testbed.Eventually(t, func() error {
			check(t, r.store.SetTargets(t.Context(), home[0], []string{"x"}))
			all, err := r.store.Survey(t.Context(), home, []string{"x"})
			check(t, err)
			if *into = all[0]; !ready() {
				return fmt.Errorf("the shard is %+v", all[0])
			}
			return nil
		})
	}
	survey(&before, func() bool { return len(before.Targets) == 1 })
	r.send(put("7", "a"))
	survey(&after, func() bool { return after.Rows == 1 })
	done := after.Backlogs[0][shard.Catalog].Done
	if !done.Covers(before.Offsets) || done.Covers(after.Offsets) {
		t.Errorf("the queue is done up to %v; the shard was at %v before the change and at %v after", done, before.Offsets, after.Offsets)
	}
	r.send(put("7", "b"))
	survey(&before, func() bool { return before.Offsets != after.Offsets })
	if now := before.Backlogs[0][shard.Catalog].Done; now != done {
		t.Errorf("done moved from %v to %v while a video was waiting", done, now)
	}
}
