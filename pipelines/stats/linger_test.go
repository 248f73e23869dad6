package stats_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sinks/topics/deltas"
	"freshet/window"
)

func TestTheDeltasOfOneFlushAreWrittenTogether(t *testing.T) {
	where := testbed.Redis(t)
	synctest.Test(t, func(t *testing.T) {
		r := rigOn(t, testbed.StartVirtualKafka(t, 1).Settings, where)
		var writes atomic.Int32
		r.redis.AddHook(testbed.RedisTap(func(_ context.Context, cmds []redis.Cmder, send func() error) error {
			if slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return cmd.Name() == "hset" }) {
				writes.Add(1)
			}
			return send()
		}))
		r.start()
		panes := window.New(video.Builtin)
		for n := range 100 {
			panes.Add(fmt.Append(nil, n), time.Now().UnixMilli(), []int64{video.Play: 1, video.PlayMS: 0})
		}
		var plays int64
		// The first flush tells the shard of its four sources. In the last, two of them send nothing.
		for batch, sources := range []int{4, 4, 2} {
			time.Sleep(time.Second)
			writes.Store(0)
			for source := range sources {
				records, _ := deltas.Sent{}.Encode(r.log.Topics.Deltas, 1, deltas.Header{
					Source: fmt.Sprint("app/", source), SequenceID: video.SequenceID{Start: int64(batch), End: int64(batch) + 1},
					Clock: window.Minute(time.Now().UnixMilli()), Counters: video.BuiltinCounters(),
				}, panes)
				check(t, r.log.Produce(t.Context(), records...))
				time.Sleep(5 * time.Millisecond)
				plays++
			}
			time.Sleep(200 * time.Millisecond)
			entries, err := r.store.Read(t.Context(), "7")
			check(t, err)
			if got := entries[0].Stats.Events(); got != plays || batch > 0 && writes.Load() != 1 {
				t.Errorf("after flush %d the video has %d plays, want %d; it took %d writes", batch, got, plays, writes.Load())
			}
		}
	})
}
