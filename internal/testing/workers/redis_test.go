package workers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kmsg"

	"freshet/internal/kafka"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sinks/shard"
	"freshet/sinks/topics/catalog"
)

// image is a copy of Redis as Lua sees it, to which it can be rolled back as a failover would.
type image []any

var (
	copyAll = redis.NewScript(`
		local out = {}
		for _, key in ipairs(redis.call('KEYS', '*')) do
			local kind = redis.call('TYPE', key)['ok']
			if kind == 'hash' then
				local all = redis.call('HGETALL', key)
				for i = 1, #all, 2 do out[#out + 1] = {'HSET', key, all[i], all[i + 1]} end
			elseif kind == 'set' then
				for _, m in ipairs(redis.call('SMEMBERS', key)) do out[#out + 1] = {'SADD', key, m, m} end
			else
				local all = redis.call('ZRANGE', key, 0, -1, 'WITHSCORES')
				for i = 1, #all, 2 do out[#out + 1] = {'ZADD', key, all[i + 1], all[i]} end
			end
		end
		return out`)
	putAll = redis.NewScript(`
		for _, key in ipairs(redis.call('KEYS', '*')) do redis.call('DEL', key) end
		for i = 1, #ARGV, 4 do redis.call(ARGV[i], ARGV[i + 1], ARGV[i + 2], ARGV[i + 3]) end
		return 1`)
)

func (r *rig) image() (all image) {
	commands, err := copyAll.Run(r.t.Context(), r.redis, nil).Slice()
	check(r.t, err)
	for _, command := range commands {
		all = append(all, command.([]any)...)
	}
	return all
}

func (r *rig) rollBack(to image) { check(r.t, putAll.Run(r.t.Context(), r.redis, nil, to...).Err()) }

func TestARollbackIsNoticedWhileIdle(t *testing.T) {
	r := newRig(t)
	r.startAll()
	r.put("7", "a")
	r.send(0, r.plays(10, "7")...)
	r.wait()
	before := r.image()
	r.put("7", "b")
	r.send(1, r.plays(5, "7")...)
	r.wait()
	r.rollBack(before)
	r.wait()
	r.wantPlays("7", 15)
	r.wantFound("7/b/15")
	r.wantLost(0)
}

func TestLostRepliesCountOnce(t *testing.T) {
	for name, lose := range map[string]func(cmds []redis.Cmder, send func() error) error{
		"the client resends":  func(_ []redis.Cmder, send func() error) error { return send() },
		"the client gives up": func([]redis.Cmder, func() error) error { return errBroken },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			var lost atomic.Int32
			store := r.tappedStore(func(_ context.Context, cmds []redis.Cmder, send func() error) error {
				writesVideo := slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool {
					return len(cmd.Args()) >= 17 && slices.ContainsFunc(cmd.Args(), func(arg any) bool {
						id, ok := arg.(*string)
						return ok && *id == "lost"
					})
				})
				if err := send(); err != nil || !writesVideo || lost.Add(1) > 2 {
					return err
				}
				return lose(cmds, send)
			})
			testbed.Go(t, r.statsWorker(r.log, store).Run)
			r.startAggregate()
			r.startIndex()
			r.put("lost", "a")
			r.wait()
			r.send(0, r.plays(4, "lost")...)
			r.wait()
			r.wantFound("lost/a/4")
			if lost.Load() < 2 {
				t.Errorf("only %d replies were lost", lost.Load())
			}
		})
	}
}

func TestScriptFlushBetweenBatches(t *testing.T) {
	r := newRig(t)
	var calls atomic.Int32
	store := r.tappedStore(func(ctx context.Context, cmds []redis.Cmder, send func() error) error {
		if slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return cmd.Name() == "evalsha" }) && calls.Add(1)%3 == 0 {
			r.redis.ScriptFlush(ctx)
		}
		return send()
	})
	r.startAggregate()
	testbed.Go(t, r.statsWorker(r.log, store).Run)
	testbed.Go(t, r.indexWorker(r.log, store, r.index).Run)
	var want []string
	for n := range 6 {
		r.put(fmt.Sprint(n), "a")
		r.send(0, r.plays(n, fmt.Sprint(n))...)
		want = append(want, fmt.Sprintf("%d/a/%d", n, n))
		r.wait()
	}
	r.wantFound(want...)
}

func TestOddIDsAreExact(t *testing.T) {
	r := newRig(t)
	r.startAll()
	var want []string
	for _, id := range []string{"9007199254740993123", "a{b}", "}x", "with space,\"and\" ☂"} {
		r.put(id, id)
		r.send(0, r.plays(2, id)...)
		want = append(want, id+"/"+id+"/2")
	}
	r.send(0, fmt.Sprintf(`{"ts":%d,"video_id":9007199254740993123,"type":"play"}`, r.now().UnixMilli()))
	want[0] = "9007199254740993123/9007199254740993123/3"
	slices.Sort(want)
	r.wait()
	r.wantFound(want...)
}

func TestAnyDeletedKeyIsReloaded(t *testing.T) {
	for _, key := range []string{"meta", "rows", "stats", "wake", "due:*:catalog"} {
		t.Run(key, func(t *testing.T) {
			r := newRig(t)
			r.startAggregate()
			r.startStats()
			stop := r.startIndex()
			r.put("7", "a")
			r.send(0, r.plays(3, "7")...)
			r.wait()
			check(t, stop())
			r.put("7", "b")
			pattern := fmt.Sprintf("freshet:{s%d}:%s", video.Shard("7", r.kafka.Shards), key)
			testbed.Eventually(t, func() error {
				if keys := r.redis.Keys(t.Context(), pattern).Val(); len(keys) == 1 && r.entry("7").Row.Video.AuthorID == "b" {
					return r.redis.Del(t.Context(), keys[0]).Err()
				}
				return errors.New("no such key yet")
			})
			r.wantPlays("7", 3) // never 0: the read waits while the shard is not ready
			r.startIndex()
			r.wait()
			r.wantFound("7/b/3")
			r.ahead.Store(int64(9 * 24 * time.Hour)) // decay needs the wake key
			testbed.Eventually(t, func() error { return r.decayedTo("7/b/0") })
		})
	}
}

func (r *rig) decayedTo(want ...string) error {
	r.wait()
	if got := r.found(); !slices.Equal(got, want) {
		return fmt.Errorf("a search finds %q, want %q", got, want)
	}
	return nil
}

func TestAFlushIsRebuiltFromTheSnapshot(t *testing.T) {
	r := newRig(t)
	r.stats.SnapshotEvery = 0
	r.kafka.Retention = -time.Hour // trim all that a snapshot covers
	r.startAggregate()
	stop := testbed.Go(t, r.statsWorker(r.tapped(func(request) error { return nil }), r.store).Run)
	r.startIndex()
	title := strings.Repeat("t", video.MaxTitleBytes)
	var all []video.Video
	for n := range 200 { // more than one piece per shard
		all = append(all, video.Video{ID: fmt.Sprint("big", n), AuthorID: "a", Title: title})
	}
	check(t, catalog.PutVideos(t.Context(), r.log, all))
	r.put("7", "a")
	r.send(0, r.plays(3, "7")...)
	r.wait()
	home := kafka.Partition{Topic: r.log.Topics.Deltas, Number: int32(video.Shard("7", r.kafka.Shards))}
	testbed.Eventually(t, func() error {
		if start, end, err := r.log.Bounds(t.Context(), home); err != nil || start < end {
			return fmt.Errorf("the deltas from %d to %d are not trimmed: %v", start, end, err)
		}
		return nil
	})
	check(t, stop())
	r.send(0, r.plays(2, "7")...)
	check(t, r.observer().WaitCounted(r.patient(), nil))
	check(t, r.redis.FlushAll(t.Context()).Err())

	// With its tail held up, the shard has the snapshot's 3 plays, and must not show them.
	release := make(chan struct{})
	testbed.Go(t, r.statsWorker(r.tapped(func(q request) error {
		summaries, _ := r.store.Survey(t.Context(), []int{int(home.Number)}, nil)
		if q.is(kmsg.Fetch) && len(summaries) == 1 && summaries[0].Phase == shard.Rebuilding {
			select {
			case <-release:
			case <-t.Context().Done():
			}
		}
		return nil
	}), r.store).Run)
	testbed.Eventually(t, func() error {
		if summaries, err := r.store.Survey(t.Context(), []int{int(home.Number)}, nil); err != nil || summaries[0].Phase != shard.Rebuilding {
			return fmt.Errorf("not rebuilding yet: %v", err)
		}
		return nil
	})
	if _, err := r.store.Read(t.Context(), "7"); !errors.Is(err, shard.ErrNotReady) {
		t.Errorf("reading a half-rebuilt shard gave %v", err)
	}
	r.wantFound("7/a/3")
	close(release)
	r.wait()
	r.wantFound("7/a/5")
	for _, v := range all {
		if got := r.entry(v.ID).Row.Video; got == nil || got.Title != title {
			t.Fatalf("%s did not come back", v.ID)
		}
	}
}
