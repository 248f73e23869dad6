package history_test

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

	"freshet/internal/history"
	"freshet/internal/kafka"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	historyworker "freshet/pipelines/history"
	"freshet/sinks/archive"
	"freshet/sinks/archive/archivetest"
	historystore "freshet/sinks/history"
	"freshet/sinks/redisconn"
)

var check = testbed.Check

// quiet drops the Redis client's line for each refused connection.
type quiet struct{}

func (quiet) Printf(context.Context, string, ...any) {}

func TestMain(m *testing.M) {
	redis.SetLogger(quiet{})
	m.Run()
}

// t0 is a time in the past, to which tests add.
var t0 = time.Now().Add(-time.Hour).UnixMilli()

func watch(id string, position, after int64) video.Watch {
	return video.Watch{VideoID: id, PositionMS: position, TS: t0 + after}
}

// spyArchive passes calls to a real archive. It counts reads, and lets a test act in the middle of a load.
type spyArchive struct {
	archive.Archive
	loads, gets atomic.Int64
	afterLoad   atomic.Pointer[func()]
	// down fails every call, though only after it has been passed on, as a timeout can.
	down atomic.Bool
}

func (a *spyArchive) outcome(err error) error {
	if a.down.Load() {
		return errors.New("the archive timed out")
	}
	return err
}

func (a *spyArchive) Put(ctx context.Context, entries []archive.Entry) error {
	return a.outcome(a.Archive.Put(ctx, entries))
}

func (a *spyArchive) Get(ctx context.Context, user, videoID string) (archive.History, error) {
	h, err := a.Archive.Get(ctx, user, videoID)
	a.gets.Add(1)
	return h, a.outcome(err)
}

func (a *spyArchive) Load(ctx context.Context, user string, list video.List, limit int) (archive.History, error) {
	h, err := a.Archive.Load(ctx, user, list, limit)
	a.loads.Add(1)
	if act := a.afterLoad.Load(); act != nil {
		(*act)()
	}
	return h, a.outcome(err)
}

// during has act run once, when the next load has read the archive and not yet gone on to Redis.
func (a *spyArchive) during(act func()) {
	a.afterLoad.Store(new(func() {
		a.afterLoad.Store(nil)
		act()
	}))
}

// rig is one user's history, on backends that several services share as processes would.
type rig struct {
	t        testing.TB
	user     string
	settings history.Settings
	archive  *spyArchive
	log      *kafka.Log
	where    redisconn.Settings
	redis    redis.UniversalClient
	service  *history.Service
	// skew is how far the services' clock is ahead.
	skew atomic.Int64
}

func (r *rig) now() time.Time { return time.Now().Add(time.Duration(r.skew.Load())) }

// base holds the backends that are slow to set up, for several rigs.
type base struct {
	archive archive.Archive
	log     *kafka.Log
}

func newBase(t testing.TB) base {
	log, _ := testbed.Log(t, testbed.Kafka(t))
	a := testbed.Archive(t)
	testbed.Eventually(t, func() error { return archivetest.Ping(t.Context(), a) })
	return base{a, log}
}

func (b base) rig(t testing.TB, where redisconn.Settings, adjust ...func(*history.Settings)) *rig {
	r := &rig{t: t, user: testbed.Name(), settings: history.Defaults(), archive: &spyArchive{Archive: b.archive}, log: b.log, where: where}
	r.settings.Timeout = time.Minute
	for _, f := range adjust {
		f(&r.settings)
	}
	r.redis = testbed.Connect(t, where)
	r.service = r.process(where)
	return r
}

// process starts another service, with connections of its own.
func (r *rig) process(where redisconn.Settings) *history.Service {
	master := testbed.Connect(r.t, where)
	reader := master
	if where.ReadsReplicas() {
		reader = redisconn.ConnectReader(where)
		r.t.Cleanup(func() { _ = reader.Close() })
	}
	return r.processOn(master, reader)
}

func (r *rig) processOn(master, reader redis.UniversalClient) *history.Service {
	store := historystore.NewStore(r.settings.Settings, master, reader, r.where.Prefix)
	check(r.t, store.Confirm(r.t.Context()))
	service := history.NewService(r.settings, r.archive, store, r.log)
	service.Now = r.now
	board := testbed.Board(r.t)
	testbed.Go(r.t, func(ctx context.Context) error { service.Run(ctx, board.For(historyworker.Name)); return nil })
	return service
}

func (r *rig) key(kind string) string { return r.where.Prefix + ":{u" + r.user + "}:" + kind }

func (r *rig) flush() { check(r.t, r.redis.FlushAll(context.Background()).Err()) }

func (r *rig) put(list ...video.Watch) {
	r.t.Helper()
	check(r.t, r.service.Merge(context.Background(), entriesOf(r.user, list)))
}

// entriesOf keeps the winning watch of each video, as the worker does before it calls Merge.
func entriesOf(user string, list []video.Watch) (entries []archive.Entry) {
	index := map[string]int{}
	for _, w := range list {
		if i, ok := index[w.VideoID]; !ok {
			index[w.VideoID] = len(entries)
			entries = append(entries, archive.Entry{User: user, Watch: w})
		} else if w.Beats(entries[i].Watch) {
			entries[i].Watch = w
		}
	}
	return entries
}

// readAll pages through a history.
func readAll(service *history.Service, user string, limit int) (all []video.Watch, err error) {
	for q := (historystore.Query{Limit: limit}); ; q.After = &all[len(all)-1] {
		page, err := service.Read(context.Background(), user, q)
		all = append(all, page...)
		if err != nil || len(page) < limit {
			return all, err
		}
	}
}

func differ(got, want []video.Watch) error {
	if slices.Equal(got, want) {
		return nil
	}
	show := func(list []video.Watch) string {
		var b strings.Builder
		for _, w := range list[:min(len(list), 12)] {
			fmt.Fprintf(&b, " %q=%d@%d", w.VideoID, w.PositionMS, w.TS-t0)
		}
		return fmt.Sprintf("%d entries:%s", len(list), &b)
	}
	return fmt.Errorf("got %s; want %s", show(got), show(want))
}

func (r *rig) holds(service *history.Service, want ...video.Watch) error {
	got, err := readAll(service, r.user, 1000)
	if err != nil {
		return err
	}
	return differ(got, want)
}

func (r *rig) expect(want ...video.Watch) {
	r.t.Helper()
	check(r.t, r.holds(r.service, want...))
}

// expectNoBypass checks that right answers came from Redis, and not from the archive in its place.
func (r *rig) expectNoBypass(services ...*history.Service) {
	r.t.Helper()
	for _, service := range services {
		if f := service.Metrics(); f.Fallbacks+f.Missed > 0 {
			r.t.Fatalf("Redis was bypassed: %+v", f)
		}
	}
}

// expectAlways is expect, both before and after the user is loaded again.
func (r *rig) expectAlways(want ...video.Watch) {
	r.t.Helper()
	r.expect(want...)
	r.flush()
	r.expect(want...)
	r.expectNoBypass(r.service)
}

func (r *rig) expectLoads(want int64) {
	r.t.Helper()
	if got := r.archive.loads.Load(); got != want {
		r.t.Fatalf("the archive was read %d times, want %d", got, want)
	}
}

// many returns n entries, newest first.
func many(n int) []video.Watch {
	list := make([]video.Watch, n)
	for i := range list {
		list[i] = watch(fmt.Sprint(1_000_000+i), int64(i), int64(n-i))
	}
	return list
}
