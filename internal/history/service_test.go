package history_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"freshet/internal/history"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	historystore "freshet/sinks/history"
)

func TestService(t *testing.T) {
	b := newBase(t)
	for name, test := range map[string]func(*testing.T, *rig){
		"writes and deletes during a load stay":      writesDuringLoad,
		"a flush during a load loses no write":       flushDuringLoad,
		"an erasure during a load holds":             erasureDuringLoad,
		"a late begin revives no load":               lateBegin,
		"a write does not stand for a whole history": writeBeforeLoad,
		"ties and replays have one winner":           tiesAndReplays,
		"removals outdo a clock that is ahead":       clockAhead,
		"a history is loaded once":                   loadedOnce,
		"a loaded user takes one round trip":         oneRoundTrip,
		"a lost or damaged key is reloaded":          damagedKeys,
		"a newer format is refused":                  newerFormat,
		"a dead loader holds up no one for good":     deadLoader,
		"a read extends a user's life":               readsExtendLife,
		"retention hides old entries":                retention,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, b.rig(t, testbed.Redis(t)))
		})
	}
}

func writesDuringLoad(t *testing.T, r *rig) {
	r.put(watch("a", 100, 1), watch("b", 5, 2))
	r.archive.during(func() {
		r.put(watch("a", 900, 3))
		check(t, r.service.Delete(t.Context(), r.user, "b", time.Now()))
	})
	r.expect(watch("a", 900, 3))
	r.expectLoads(1)
	r.expectAlways(watch("a", 900, 3))
}

func flushDuringLoad(t *testing.T, r *rig) {
	r.put(watch("a", 100, 1))
	r.archive.during(func() {
		r.put(watch("a", 900, 2))
		r.flush()
	})
	r.expect(watch("a", 900, 2))
	r.expectLoads(2)

	// The same, with another process having loaded the user in the meantime.
	other := r.process(r.where)
	r.flush()
	r.archive.during(func() {
		r.put(watch("a", 50, 3))
		r.flush()
		check(t, r.holds(other, watch("a", 50, 3)))
	})
	r.expectAlways(watch("a", 50, 3))
}

func erasureDuringLoad(t *testing.T, r *rig) {
	r.put(watch("a", 100, 1))
	r.archive.during(func() { check(t, r.service.Erase(t.Context(), r.user, time.Now())) })
	r.expect()
	// A replay reaches Redis before the load has told it of the erasure.
	r.flush()
	r.archive.during(func() { r.put(watch("a", 100, 1)) })
	r.expectAlways()
}

// firstScript records the first writing script that a client has sent, so that a test can wait for it or send it again.
type firstScript struct{ args atomic.Pointer[[]any] }

func (*firstScript) DialHook(next redis.DialHook) redis.DialHook { return next }

func (*firstScript) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (f *firstScript) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		err := next(ctx, cmd)
		if cmd.Name() == "evalsha" {
			f.args.CompareAndSwap(nil, new(cmd.Args()))
		}
		return err
	}
}

func lateBegin(t *testing.T, r *rig) {
	var begin firstScript
	client := testbed.Connect(t, r.where)
	client.AddHook(&begin)
	store := historystore.NewStore(r.settings.Settings, client, client, r.where.Prefix)
	_, err := store.Load(t.Context(), r.user, video.Positions, func() (int64, []video.Watch, error) {
		check(t, r.service.Erase(t.Context(), r.user, time.Now()))
		check(t, r.redis.Do(t.Context(), *begin.args.Load()...).Err())
		return 0, []video.Watch{watch("erased", 1, 1)}, nil
	})
	if !errors.Is(err, historystore.ErrNotLoaded) {
		t.Errorf("storing what was read before the erasure gave %v", err)
	}
}

func writeBeforeLoad(t *testing.T, r *rig) {
	r.put(watch("a", 1, 1), watch("b", 2, 2))
	r.put(watch("c", 3, 3))
	if n := r.redis.DBSize(t.Context()).Val(); n != 0 {
		t.Errorf("Redis has %d keys for a user whom no one has read", n)
	}
	r.expect(watch("c", 3, 3), watch("b", 2, 2), watch("a", 1, 1))
}

func tiesAndReplays(t *testing.T, r *rig) {
	r.expect()
	// 255 and 256 differ in two bytes, and 128 is negative as a signed one.
	for _, w := range []video.Watch{watch("up", 255, 1), watch("up", 256, 1), watch("down", 128, 1), watch("down", 127, 1), watch("gone", 7, 1)} {
		r.put(w)
	}
	check(t, r.service.Delete(t.Context(), r.user, "gone", time.UnixMilli(t0+1)))
	for range 2 {
		r.put(watch("gone", video.MaxMillis, 1), watch("up", 999, 0))
		r.expectAlways(watch("up", 256, 1), watch("down", 128, 1))
	}
	check(t, r.service.Erase(t.Context(), r.user, time.UnixMilli(t0+5)))
	for range 2 {
		r.put(watch("up", 256, 1), watch("unseen", 1, 5), watch("later", 1, 6))
		r.expectAlways(watch("later", 1, 6))
	}
}

func clockAhead(t *testing.T, r *rig) {
	ahead := time.Now().Add(9*time.Minute).UnixMilli() - t0
	r.put(watch("a", 1, ahead), watch("b", 1, ahead+1))
	r.expect(watch("b", 1, ahead+1), watch("a", 1, ahead))
	check(t, r.service.Delete(t.Context(), r.user, "a", time.Now()))
	r.expectAlways(watch("b", 1, ahead+1))
	check(t, r.service.Erase(t.Context(), r.user, time.Now()))
	r.expectAlways()
}

func loadedOnce(t *testing.T, r *rig) {
	for i, want := range [][]video.Watch{nil, many(30)} {
		r.user = testbed.Name()
		r.put(want...)
		var services [3]*history.Service
		var begins [3]firstScript
		for n := range services {
			client := testbed.Connect(t, r.where)
			client.AddHook(&begins[n])
			services[n] = r.processOn(client, client)
		}
		// The load lasts until every process has tried to begin one of its own.
		r.archive.during(func() {
			for n := range begins {
				for began := time.Now(); begins[n].args.Load() == nil && time.Since(began) < testbed.Patience; {
					time.Sleep(time.Millisecond)
				}
			}
		})
		errs := make([]error, 30)
		var readers sync.WaitGroup
		for n := range errs {
			readers.Go(func() { errs[n] = r.holds(services[n%3], want...) })
		}
		readers.Wait()
		check(t, errors.Join(errs...))
		r.expect(want...)
		r.expectLoads(int64(i + 1))
	}
}

// trips counts the round trips of calls whose context carries it.
type trips struct{ atomic.Int64 }

func (c *trips) DialHook(next redis.DialHook) redis.DialHook { return next }

func (c *trips) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if ctx.Value(c) != nil && cmd.Name() != "hello" {
			c.Add(1)
		}
		return next(ctx, cmd)
	}
}

func (c *trips) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func oneRoundTrip(t *testing.T, r *rig) {
	list := many(300)
	r.put(list...)
	r.expect(list...)
	client, count := testbed.Connect(t, r.where), &trips{}
	client.AddHook(count)
	service := r.processOn(client, client)
	for _, q := range []historystore.Query{
		{Videos: []string{list[7].VideoID}, Limit: 1},
		{Videos: []string{list[9].VideoID, "unwatched", list[3].VideoID}, Limit: 10},
		{Limit: 100},
		{Limit: 100, After: &list[149]},
	} {
		count.Store(0)
		got, err := service.Read(context.WithValue(t.Context(), count, true), r.user, q)
		var want []video.Watch
		for _, v := range q.Pick(list) {
			want = append(want, v.Watch)
		}
		check(t, errors.Join(err, differ(got, want)))
		if n := count.Load(); n != 1 {
			t.Errorf("%+v took %d round trips", q, n)
		}
	}
}

func damagedKeys(t *testing.T, r *rig) {
	ctx, list := t.Context(), many(5)
	r.put(list...)
	for _, damage := range [][]any{
		{"del", r.key("h")}, {"del", r.key("t")}, {"set", r.key("h"), "x"}, {"set", r.key("t"), "x"},
		{"hdel", r.key("h"), list[2].VideoID}, {"zrem", r.key("t"), list[2].VideoID},
		{"hset", r.key("h"), list[2].VideoID, "x"}, {"hset", r.key("h"), "\xffs", "x"},
	} {
		for _, write := range []bool{false, true} {
			r.expect(list...)
			check(t, r.redis.Do(ctx, damage...).Err())
			if write {
				list[0].TS++
				r.put(list[0])
			}
			r.expect(list...)
			loads := r.archive.loads.Load()
			r.expect(list...)
			r.expectLoads(loads)
		}
	}
	check(t, r.redis.ScriptFlush(ctx).Err())
	list[0].TS++
	r.put(list[0])
	r.expect(list...)
}

func newerFormat(t *testing.T, r *rig) {
	r.expect()
	check(t, r.redis.HSet(t.Context(), r.key("h"), "\xffs", "2 of another shape").Err())
	if err := r.holds(r.service); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Fatal(err)
	}
}

func deadLoader(t *testing.T, r *rig) {
	r.put(watch("a", 1, 1))
	store, died := historystore.NewStore(r.settings.Settings, r.redis, r.redis, r.where.Prefix), errors.New("the loader died")
	// To the service, a load that does not return from the archive looks like that of a dead process.
	_, err := store.Load(t.Context(), r.user, video.Positions, func() (int64, []video.Watch, error) {
		if life := r.redis.PTTL(t.Context(), r.key("h")).Val(); life <= 0 || life > historystore.LoadFor {
			t.Errorf("the token lasts for %v", life)
		}
		r.expect(watch("a", 1, 1))
		return 0, nil, died
	})
	if !errors.Is(err, died) {
		t.Errorf("the load gave %v", err)
	}
}

func readsExtendLife(t *testing.T, r *rig) {
	ctx := t.Context()
	lives := func(least, most time.Duration) error {
		for _, kind := range []string{"h", "t"} {
			if life := r.redis.PTTL(ctx, r.key(kind)).Val(); life < least || life > most {
				return fmt.Errorf("%s expires in %v", r.key(kind), life)
			}
		}
		return nil
	}
	idle := r.settings.Idle
	r.expect()
	r.put(watch("a", 1, 1)) // makes the sorted set
	check(t, lives(idle, idle*5/4))

	// Put the user where most of a day without a read would.
	state := strings.Fields(r.redis.HGet(ctx, r.key("h"), "\xffs").Val())
	age := func(until time.Duration) {
		aged := fmt.Sprint(state[0], " ", state[1], " ", t0, " ", time.Now().Add(until).UnixMilli())
		check(t, errors.Join(r.redis.HSet(ctx, r.key("h"), "\xffs", aged).Err(),
			r.redis.Expire(ctx, r.key("h"), time.Hour).Err(), r.redis.Expire(ctx, r.key("t"), time.Hour).Err()))
		r.expect(watch("a", 1, 1))
	}
	age(3 * idle)
	testbed.Eventually(t, func() error { return lives(idle, idle*5/4) })
	age(3 * time.Hour)
	testbed.Eventually(t, func() error { return lives(2*time.Hour, 3*time.Hour) })
	r.expectLoads(1)
}

func retention(_ *testing.T, r *rig) {
	r.settings.Retention = 2 * time.Hour
	r.service = r.process(r.where)
	r.expect()
	r.put(watch("new", 1, 1), watch("old", 1, -90*60_000))
	r.expectAlways(watch("new", 1, 1))
}

func TestLongHistories(t *testing.T) {
	b := newBase(t)
	t.Run("20,000 entries are complete", func(t *testing.T) {
		r, list := b.rig(t, testbed.Redis(t)), many(20_000)
		r.put(list...)
		got, err := readAll(r.service, r.user, historystore.MaxLimit)
		check(t, errors.Join(err, differ(got, list)))
		r.expectLoads(1)
	})
	t.Run("a bot keeps its newest", func(t *testing.T) {
		entries, kept := 200_000, history.Defaults().MaxEntries
		if !testbed.Real { // the embedded Redis sorts a whole set for each read
			entries, kept = 12_000, 3000
		}
		r, list := b.rig(t, testbed.Redis(t), func(s *history.Settings) { s.MaxEntries = kept }), many(entries)
		r.put(list[1500:]...)
		testbed.Eventually(t, func() error { return r.holds(r.service, list[1500:1500+kept]...) }) // a load has a deadline
		r.put(list[:1500]...)
		r.expect(list[:kept]...)
		if n := r.redis.HLen(t.Context(), r.key("h")).Val(); n != int64(kept+2) {
			t.Errorf("the hash has %d fields", n)
		}
	})
}
