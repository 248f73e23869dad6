package index_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sinks/shard"
	"freshet/sinks/topics/catalog"
)

func TestAnIdleWorkerRarelyAsksRedisAndARecordWakesIt(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *rig) {
		var commands atomic.Int64
		r.redis.AddHook(testbed.RedisTap(func(_ context.Context, cmds []redis.Cmder, send func() error) error {
			commands.Add(int64(len(cmds)))
			return send()
		}))
		check(t, r.writer.Write(t.Context(), r.head, shard.SequenceIDs{}, &shard.Batch{}))
		r.start(r.model.Bulk)
		r.wait()

		var want []string
		for i, id := range []string{"1", "2", "3"} {
			time.Sleep(time.Second)
			commands.Store(0)
			time.Sleep(20*time.Second + time.Duration(i)*time.Second)
			if n := commands.Load(); n > 6 {
				t.Errorf("an idle worker sent %d commands", n)
			}
			// The stats worker takes longer over each record than over the one before.
			check(t, catalog.PutVideos(t.Context(), r.log, []video.Video{{ID: id, AuthorID: "a", Enabled: true}}))
			time.Sleep(time.Duration(i) * time.Second)
			r.put(id)
			time.Sleep(150 * time.Millisecond)
			want = append(want, id)
			r.wantFound(want...)
		}

		// A change that no record announces is found too.
		time.Sleep(2 * time.Second)
		r.put("4")
		time.Sleep(5 * time.Second)
		r.wantFound(append(want, "4")...)
	})
}
