package takedown_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/serve/takedown"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/pipelines/stats"
	"freshet/sinks/index"
	"freshet/sinks/shard"
	"freshet/sinks/topics/catalog"
)

const maxAge = time.Hour

// rig is a deployment with one shard. Its stats worker runs, and its index catches up, only when the test says so.
type rig struct {
	t     *testing.T
	log   *kafka.Log
	logID string
	store *shard.Store
	ahead atomic.Int64
	// clockReads counts how often a List has read the clock.
	clockReads atomic.Int64
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r, settings := &rig{t: t}, testbed.Kafka(t)
	settings.Shards = 1
	r.log, r.logID = testbed.Log(t, settings)
	r.store = shard.NewStore(testbed.Connect(t, testbed.Redis(t)), "freshet", 1)
	return r
}

func (r *rig) now() time.Time { return time.Now().Add(time.Duration(r.ahead.Load())) }

func (r *rig) advanceClock(d time.Duration) { r.ahead.Add(int64(d)) }

func (*rig) Targets(context.Context) ([]index.Target, error) {
	return []index.Target{{Name: "videos", ID: "videos", Serving: true}}, nil
}

func (r *rig) start(most int) *takedown.List {
	l := &takedown.List{
		Settings: takedown.Settings{Max: most, MaxAge: maxAge}, Log: r.log, Store: r.store, Index: r,
		Report: testbed.Board(r.t).For("recall"), Now: func() time.Time { r.clockReads.Add(1); return r.now() },
	}
	testbed.Check(r.t, l.Start(r.t.Context()))
	testbed.Go(r.t, l.Run)
	return l
}

func row(kind catalog.Kind, id string, enabled bool, at int64) catalog.Change {
	return catalog.Change{Kind: kind, ID: id, At: at, Video: &video.Video{ID: id, AuthorID: "1", Enabled: enabled}}
}

func put(id string) catalog.Change    { return row(catalog.Put, id, true, 0) }
func remove(id string) catalog.Change { return catalog.Change{Kind: catalog.Delete, ID: id} }

func withToken(c catalog.Change, epoch, seq int64) catalog.Change {
	c.Token = video.FencingToken{Epoch: epoch, Seq: seq}
	return c
}

// send returns the offset of the last change.
func (r *rig) send(changes ...catalog.Change) int64 {
	var records []*kgo.Record
	for _, c := range changes {
		records = append(records, c.Record(r.log))
	}
	testbed.Check(r.t, r.log.Produce(r.t.Context(), records...))
	return records[len(records)-1].Offset
}

// apply runs the stats worker until Redis has all that was sent.
func (r *rig) apply() {
	last := r.send(catalog.Change{Kind: catalog.Mark})
	stop := testbed.Go(r.t, (&stats.Worker{
		Settings: stats.Defaults(), Log: r.log, Store: r.store, LogID: r.logID, Report: testbed.Board(r.t).For(stats.Name), Now: time.Now,
	}).Run)
	testbed.Eventually(r.t, func() error {
		s, err := r.store.Survey(r.t.Context(), []int{0}, nil)
		if err == nil && (s[0].Phase != shard.Ready || s[0].Offsets.Catalog <= last) {
			err = fmt.Errorf("the shard is at %+v", s[0])
		}
		return err
	})
	testbed.Check(r.t, stop())
}

// index empties the index's queues.
func (r *rig) index() {
	ctx := r.t.Context()
	testbed.Check(r.t, r.store.SetTargets(ctx, 0, []string{"videos"}))
	for class := range shard.Classes {
		taken, err := r.store.Take(ctx, []shard.Want{{Queue: shard.Queue{Target: "videos", Class: class}, Count: 1000}})
		testbed.Check(r.t, err)
		testbed.Check(r.t, r.store.Ack(ctx, taken))
	}
}

func (r *rig) found(ids string) takedown.Answer {
	a := takedown.Answer{Searched: r.now()}
	for id := range strings.FieldsSeq(ids) {
		a.Hits = append(a.Hits, index.Hit{ID: id})
	}
	return a
}

func (r *rig) gone(l *takedown.List, a takedown.Answer, offline bool) string {
	gone, err := l.Check(r.t.Context(), a, offline)
	if err != nil {
		return "unknown"
	}
	maps.DeleteFunc(gone, func(_ string, span video.Availability) bool { return span.Includes(r.now()) })
	return strings.Join(slices.Sorted(maps.Keys(gone)), " ")
}

func (r *rig) await(want string, get func() string) {
	r.t.Helper()
	testbed.Eventually(r.t, func() error {
		if got := get(); got != want {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return nil
	})
}

// awaitExpiryPass waits until the only running List has made one whole pass over what it could forget. A pass reads the
// clock once or twice, so four more readings span a whole pass even if another was under way.
func (r *rig) awaitExpiryPass() {
	r.t.Helper()
	want := r.clockReads.Load() + 4
	r.await("true", func() string { return strconv.FormatBool(r.clockReads.Load() >= want) })
}

func (r *rig) awaitGone(l *takedown.List, a takedown.Answer, want string) {
	r.t.Helper()
	r.await(want, func() string { return r.gone(l, a, false) })
}

func TestEveryKindOfTakeDownHoldsBeforeRedisHasIt(t *testing.T) {
	r := newRig(t)
	r.send(put("deleted"), put("disabled"), put("dumped"), put("absent"), put("live"))
	r.apply()
	l := r.start(1000)
	before, mark := l.Version(), r.send(catalog.Change{Kind: catalog.Mark})
	testbed.Check(t, r.log.Produce(t.Context(), &kgo.Record{Topic: r.log.Topics.Catalog, Value: []byte("junk")}))
	r.send(row(catalog.Dumped, "live", true, mark), catalog.Change{Kind: catalog.Touch, ID: "live"}, remove("deleted"),
		row(catalog.Put, "disabled", false, 0), row(catalog.Dumped, "dumped", false, mark), catalog.Change{Kind: catalog.Absent, ID: "absent", At: mark})
	const want = "absent deleted disabled dumped"
	a := r.found(want + " live")
	r.awaitGone(l, a, want)
	if l.Version() == before {
		t.Error("the version stood still")
	}
	if got := r.gone(r.start(1000), a, true); got != want {
		t.Errorf("a process that starts later, without Redis, hides %q", got)
	}
}

func TestTheShardDecidesOnIgnoredAndUndoneTakeDowns(t *testing.T) {
	r := newRig(t)
	l := r.start(1000)
	mark := r.send(put("back"), put("changed"), put("gone"), catalog.Change{Kind: catalog.Mark})
	r.send(
		remove("back"), put("back"),
		put("changed"), row(catalog.Dumped, "changed", false, mark),
		remove("gone"), row(catalog.Dumped, "gone", true, mark),
		withToken(put("spared"), 2, 1), withToken(remove("spared"), 1, 8),
		withToken(remove("undead"), 2, 2), withToken(put("undead"), 1, 9),
	)
	a := r.found("back changed gone spared undead")
	r.awaitGone(l, a, "back changed gone spared undead")
	r.apply()
	r.awaitGone(l, a, "gone undead")
	if l.Len() != 2 {
		t.Errorf("%d videos are listed", l.Len())
	}
}

func TestPrunedVideosAreHiddenUntilTheIndexHasThePrune(t *testing.T) {
	r := newRig(t)
	r.send(put("kept"), put("pruned"))
	r.apply()
	l := r.start(1000)
	old := r.found("kept pruned")
	old.Checked = l.Version()
	mark := r.send(catalog.Change{Kind: catalog.Mark})
	r.send(row(catalog.Dumped, "kept", true, mark), catalog.Change{Kind: catalog.Prune, At: mark})
	r.await("unknown", func() string { return r.gone(l, old, true) })
	old.Checked = l.Version()
	if r.gone(l, r.found("kept"), false) != "" {
		t.Error("a video whose dumped row Redis lacks so far was hidden")
	}
	shared := r.found("kept pruned")
	shared.Shared = true

	r.apply()
	for _, a := range []takedown.Answer{old, shared, r.found("kept pruned")} {
		r.awaitGone(l, a, "pruned")
	}
	r.index()
	r.await("", func() string { return r.gone(l, r.found("kept"), true) })
	r.awaitGone(l, shared, "pruned")
}

func TestAPruneOfEverythingHoldsBeforeRedisHasIt(t *testing.T) {
	r := newRig(t)
	r.send(put("a"), put("b"))
	r.apply()
	l := r.start(1000)
	r.send(catalog.Change{Kind: catalog.Prune})
	r.awaitGone(l, r.found("a b"), "a b")
	r.send(put("b"))
	r.apply()
	r.awaitGone(l, r.found("a b"), "a")
}

func TestAFullListForgetsNoTakeDown(t *testing.T) {
	r := newRig(t)
	r.send(put("live"))
	r.apply()
	l := r.start(10)
	var ids []string
	for i := 100; i < 200; i++ {
		ids = append(ids, strconv.Itoa(i))
		r.send(remove(ids[len(ids)-1]))
	}
	all := strings.Join(ids, " ")
	a := r.found(all + " live")
	r.awaitGone(l, a, "unknown")
	r.apply()
	r.awaitGone(l, a, all)
	if l.Len() > 10 {
		t.Errorf("%d videos are listed", l.Len())
	}
}

func TestATakeDownIsListedForAsLongAsTheIndexLags(t *testing.T) {
	r := newRig(t)
	r.send(put("a"), put("b"))
	r.apply()
	r.index()
	l := r.start(1000)
	r.send(remove("a"))
	r.apply()
	r.awaitGone(l, r.found("a b"), "a")
	for range 3 {
		r.advanceClock(2 * maxAge)
		r.awaitExpiryPass()
	}
	if got := r.gone(l, r.found("a b"), true); got != "a" {
		t.Errorf("hours later it hides %q", got)
	}
	if got := r.gone(r.start(1000), r.found("a b"), false); got != "a" {
		t.Errorf("a process that starts hours later hides %q", got)
	}
	r.index()
	r.await("0", func() string { r.advanceClock(maxAge); return strconv.Itoa(l.Len()) })
}
