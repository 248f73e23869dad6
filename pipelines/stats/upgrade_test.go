package stats_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sinks/shard"
	"freshet/sinks/topics/deltas"
	"freshet/sinks/topics/snapshot"
	"freshet/window"
)

// play sends the video 7 a play in each of some hours up to now, as the batch of the given number.
func (r *rig) play(batch int64, hours int) {
	now, panes := r.worker.Now(), window.New(video.Builtin)
	for h := range hours {
		panes.Add([]byte("7"), now.Add(-time.Duration(h)*time.Hour).UnixMilli(), []int64{video.Play: 1, video.PlayMS: 0})
	}
	records, _ := deltas.Sent{}.Encode(r.log.Topics.Deltas, 1, deltas.Header{
		Source: "app", SequenceID: video.SequenceID{Start: batch, End: batch + 1}, Clock: window.Minute(now.UnixMilli()), Counters: video.BuiltinCounters(),
	}, panes)
	check(r.t, r.log.Produce(r.t.Context(), records...))
}

// wantPlays gives the worker a few seconds of virtual time, and then checks the video 7 and the form that it is stored in.
func (r *rig) wantPlays(when string, plays int64, closed bool) {
	r.t.Helper()
	time.Sleep(5 * time.Second)
	entries, err := r.store.Read(r.t.Context(), "7")
	check(r.t, err)
	stored := r.redis.HGet(r.t.Context(), "freshet:{s0}:closed", "7").Val() != ""
	if e := entries[0]; e.Stats.Events() != plays || e.Head.Closes != closed || stored != closed {
		r.t.Fatalf("%s, the video has %d plays, want %d; closed hours: %v; the head is %+v", when, e.Stats.Events(), plays, stored, e.Head)
	}
}

func TestBucketsAreClosedOnlyOnceNoOldProcessRuns(t *testing.T) {
	redis := testbed.Redis(t)
	synctest.Test(t, func(t *testing.T) {
		r := rigOn(t, testbed.StartVirtualKafka(t, 1).Settings, redis)
		var upgraded atomic.Bool
		r.worker.Settings.SnapshotEvery = 0
		r.worker.Upgraded = func(context.Context) (bool, error) { return upgraded.Load(), nil }
		stop := r.start()
		r.play(0, 100)
		r.wantPlays("while an old process runs", 100, false)
		upgraded.Store(true)
		time.Sleep(5 * time.Second)
		r.play(1, 1)
		r.wantPlays("once it has gone", 101, true)

		check(t, r.redis.Del(t.Context(), "freshet:{s0}:closed").Err())
		time.Sleep(5 * time.Second)
		r.play(2, 1)
		r.wantPlays("after the closed hours were lost", 102, true)
		check(t, stop())

		// An earlier build must be able to rebuild Redis from the snapshot.
		saved := snapshot.Of(r.log, 0)
		manifest, err := saved.Latest(t.Context(), r.logID)
		check(t, err)
		check(t, saved.Load(t.Context(), manifest, func(_ shard.Part, values []snapshot.Value) error {
			var stats video.Stats
			if _, err := stats.Decode(values[0].Data, video.Builtin); err != nil || stats.Events() != 102 || values[0].Data[1] != 1 || manifest.Head.Closes {
				t.Errorf("the snapshot has %+v and %x (%v)", manifest.Head, values[0].Data, err)
			}
			return nil
		}))
	})
}

func TestAnEarlierBuildsShardStaysReadableByItForADay(t *testing.T) {
	redis := testbed.Redis(t)
	synctest.Test(t, func(t *testing.T) {
		r := rigOn(t, testbed.StartVirtualKafka(t, 1).Settings, redis)
		earlier := shard.Head{LogID: r.logID, Phase: shard.Ready, Counters: video.BuiltinCounters()}
		check(t, r.store.Writer(0).Write(t.Context(), earlier, shard.SequenceIDs{}, &shard.Batch{}))
		for day, pause := range []time.Duration{23 * time.Hour, time.Hour, 0} {
			stop := r.start()
			r.play(int64(day), 100)
			r.wantPlays("after "+time.Now().Format(time.Stamp), 100*int64(day+1), day == 2)
			check(t, stop())
			time.Sleep(pause)
		}
	})
}
