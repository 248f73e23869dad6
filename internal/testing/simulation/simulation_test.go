package simulation

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	lua "github.com/yuin/gopher-lua"

	"freshet/internal/health"
	"freshet/internal/testing/testbed"
)

var (
	firstSeed = flag.Uint64("seed", 0, "run only this seed, or with -seeds, start from it")
	seeds     = flag.Uint64("seeds", 0, "how many seeds to run (default 160, and 16 under the race detector)")
)

// rareSeeds reach races that thousands of other seeds do not. Each has a mutant in scripts/mutants, which shows that it still does.
var rareSeeds = []uint64{
	7369, // a viewer whom a recount takes out plays just before the correction arrives
}

func TestSimulation(t *testing.T) {
	first, n := max(1, *firstSeed), *seeds
	switch {
	case n > 0:
	case *firstSeed > 0:
		n = 1
	case testbed.Race:
		n = 16
	default:
		n = 160
	}
	// The embedded Redis makes a Lua state for every script, and most of the time goes into that garbage.
	lua.RegistrySize, lua.CallStackSize = 256, 32
	defer debug.SetGCPercent(debug.SetGCPercent(800))

	var taken atomic.Uint64
	tally := &tally{counts: map[action]int{}}
	run := func(seed uint64) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			defer time.AfterFunc(testbed.Patience, func() { hung(seed) }).Stop()
			synctest.Test(t, func(t *testing.T) { simulate(t, seed, tally) })
		})
	}
	if *firstSeed == 0 {
		for _, seed := range slices.Repeat(rareSeeds, 3) { // a seed does not fix the order of goroutines
			run(seed)
		}
	}
	var running sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		running.Go(func() {
			for i := taken.Add(1); i <= n && !t.Failed(); i = taken.Add(1) {
				run(first + i - 1)
			}
		})
	}
	running.Wait()
	t.Logf("%d seeds: %v", min(n, taken.Load()), tally.counts)
	if n >= 160 && !t.Failed() {
		for _, what := range slices.Concat(traps, blows, []action{outage, trimmedEvents, trimmedShards, forfeited, retried, raceJobs, corrected, confirmed, killed, overtaken, turnOn, pruned, erased, forgot}) {
			if tally.counts[what] == 0 {
				t.Errorf("%q never took place", what)
			}
		}
	}
}

// hung ends a run in which a seed has taken too much real time.
func hung(seed uint64) {
	debug.SetTraceback("all")
	panic(fmt.Sprintf("seed %d hangs. Virtual time stands still while a goroutine waits for a sync.Mutex or a sync.Once: "+
		"look below for one that is held across a request or a sleep", seed))
}

// tally counts what took place, so that a fault that no longer strikes is noticed.
type tally struct {
	mu     sync.Mutex
	counts map[action]int
}

func (t *tally) add(what action) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[what]++
}

func simulate(t *testing.T, seed uint64, tally *tally) {
	r := rand.New(rand.NewPCG(seed, 0))
	plot, schedule := newSchedule(r)
	var trace bytes.Buffer
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("seed %d failed; run it again with -seed %[1]d -count 20. Its plot is %+v, and its schedule:", seed, plot)
			for _, f := range schedule {
				t.Log(f)
			}
			t.Logf("what happened:\n%s", &trace)
		}
	})
	w := newWorld(t, r, plot, &trace, tally)
	m := newModel(w)
	w.index.see, w.doubt = m.see, m.doubt
	for _, id := range ids[1:] { // the first may never arrive
		m.changeVideo(r, id)
	}
	if w.mistaken {
		m.miscount(r)
	}
	w.locked(func() { w.start(0); w.start(1) })

	storm, endStorm := context.WithCancel(t.Context())
	var players sync.WaitGroup
	for _, user := range users {
		if !w.watching {
			break
		}
		writing, reading := rand.New(rand.NewPCG(seed, r.Uint64())), rand.New(rand.NewPCG(seed, r.Uint64()))
		players.Go(func() { m.player(storm, writing, user) })
		players.Go(func() {
			for health.Sleep(storm, upTo(reading, 2*time.Second)) {
				m.read(reading, user)
			}
		})
	}
	left := schedule
	for began, at := time.Now(), time.Duration(0); at < stormFor || len(left) > 0; at += upTo(r, 400*time.Millisecond) {
		for ; len(left) > 0 && left[0].at <= at; left = left[1:] {
			time.Sleep(time.Until(began.Add(left[0].at)))
			struck := time.Now()
			w.apply(left[0], r)
			began = began.Add(time.Since(struck)) // the schedule stands still during an outage
		}
		time.Sleep(time.Until(began.Add(at)))
		m.step(r)
	}
	endStorm()
	players.Wait()
	w.calm()
	w.finishJobs()

	// What `status --wait` promises holds as soon as it returns. Decay follows a moment later.
	observer := w.observer(m.store)
	ctx, cancel := context.WithTimeout(t.Context(), 55*time.Second)
	defer cancel()
	defer func() {
		if t.Failed() {
			groups, _ := w.client.Admin().DescribeGroups(t.Context())
			for _, g := range groups.Sorted() {
				for _, member := range g.Members {
					owns, _ := member.Assigned.AsConsumer()
					w.log.Info("at the end", "group", g.Group, "state", g.State, "member", member.MemberID, "owns", owns)
				}
			}
		}
	}()
	check(t, testbed.Settle(ctx, observer))
	check(t, m.compareIndex(false))
	check(t, m.compareAccount(observer))
	check(t, observer.Until(ctx, nil, func(context.Context) error { return m.compareRedis() }))
	check(t, observer.Until(ctx, nil, func(context.Context) error { return m.compareFeatures() }))
	check(t, m.compareDelivery())
	check(t, observer.Until(ctx, nil, func(context.Context) error { return m.compareIndex(true) }))
	if w.watching {
		check(t, observer.Until(ctx, nil, func(context.Context) error { return m.compareHistories(r) }))
	}

	// Counts must move on to their day and to the earliest bucket, and leave each horizon, with no new event to prompt it.
	if !w.none() && r.IntN(3) == 0 {
		w.pass(pick(r, time.Hour, day, 5*day, 8*day, 31*day))
		check(t, observer.Until(ctx, nil, func(context.Context) error { return errors.Join(m.compareFeatures(), m.compareIndex(true)) }))
	}

	if r.IntN(4) == 0 {
		check(t, m.verify(ctx))
	}

	// Nor may the workers' ending, with whatever they still held, change anything.
	w.end()
	check(t, m.compareIndex(true))
	w.noteTrimming()
}

// step makes one move of the input.
func (m *model) step(r *rand.Rand) {
	w := m.w
	switch n := r.IntN(200); {
	case n < 40:
		m.changeVideo(r, pick(r, ids...))
	case n < 43:
		m.dump(r)
	case n < 65:
		w.redis.alone(w.redis.copy)
	case w.none():
		m.sendEvents(r)
	case n < 77:
		m.importFeature(r)
	case n < 82:
		m.erase(pick(r, senders[:len(senders)-1]...))
	case n < 84 && w.viewers:
		m.sendCrowd(r)
	case n == 84 && w.users && w.repeats && !w.midway && !w.mistaken: // in other worlds the model does not know what a full profile has pushed out
		m.sendBinge(r)
	case n >= 196:
		m.sendPast(r)
	default:
		m.sendEvents(r)
	}
}
