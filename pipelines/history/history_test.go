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

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/health"
	"freshet/internal/history"
	"freshet/internal/kafka"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	historyworker "freshet/pipelines/history"
	"freshet/sinks/archive"
	historystore "freshet/sinks/history"
	"freshet/sources/events"
)

var check = testbed.Check

// t0 is a time in the past, to which tests add.
var t0 = time.Now().Add(-time.Hour).UnixMilli()

func watch(id string, position, after int64) video.Watch {
	return video.Watch{VideoID: id, PositionMS: position, TS: t0 + after}
}

// spyArchive passes calls to a real archive, and records the size of each write.
type spyArchive struct {
	archive.Archive
	sizes []int
	// down fails every write after it has been applied, as a timeout can.
	down atomic.Bool
}

func (a *spyArchive) Put(ctx context.Context, entries []archive.Entry) error {
	a.sizes = append(a.sizes, len(entries))
	if err := a.Archive.Put(ctx, entries); err != nil || !a.down.Load() {
		return err
	}
	return errors.New("the archive timed out")
}

// rig is a running history service, with one user and a behaviour topic of one partition.
type rig struct {
	t       *testing.T
	user    string
	archive *spyArchive
	log     *kafka.Log
	service *history.Service
}

func newRig(t *testing.T, a archive.Archive) *rig {
	r := &rig{t: t, user: testbed.Name(), archive: &spyArchive{Archive: a}}
	brokers := testbed.Kafka(t)
	brokers.Shards, brokers.EventPartitions = 1, 1
	r.log, _ = testbed.Log(t, brokers)
	settings, where := history.Defaults(), testbed.Redis(t)
	settings.Timeout = time.Minute
	client := testbed.Connect(t, where)
	store := historystore.NewStore(settings.Settings, client, client, where.Prefix)
	check(t, store.Confirm(t.Context()))
	r.service = history.NewService(settings, r.archive, store, r.log)
	report := testbed.Board(t).For(historyworker.Name)
	testbed.Go(t, func(ctx context.Context) error { r.service.Run(ctx, report); return nil })
	return r
}

func (r *rig) worker() *historyworker.Worker {
	return &historyworker.Worker{
		Service: r.service, Log: r.log, Topics: map[string]events.Mapping{r.log.Topics.Events: {}}, Counters: video.BuiltinCounters(),
		Report: testbed.Board(r.t).For(historyworker.Name), Now: time.Now, Settings: historyworker.Settings{FlushEvery: 20 * time.Millisecond, Batch: 1},
	}
}

func (r *rig) lag() (int64, error) {
	lag, err := historyworker.Goal(r.log, r.log.Topics.Events).Lag(r.t.Context())
	return lag.Left, err
}

// caughtUp waits until the worker has stored all that the log holds.
func (r *rig) caughtUp() {
	r.t.Helper()
	testbed.Eventually(r.t, func() error {
		lag, err := r.lag()
		if err == nil && lag > 0 {
			err = fmt.Errorf("the lag is %d", lag)
		}
		return err
	})
}

// work runs a worker until it has caught up.
func (r *rig) work(worker *historyworker.Worker) {
	stop := testbed.Go(r.t, worker.Run)
	r.caughtUp()
	check(r.t, stop())
}

// send produces positions as players' heartbeats.
func (r *rig) send(list ...video.Watch) {
	r.t.Helper()
	lines := make([][]byte, len(list))
	for i, w := range list {
		lines[i] = fmt.Appendf(nil, `{"ts":%d,"user_id":%q,"video_id":%q,"type":"progress","position_ms":%d}`, w.TS, r.user, w.VideoID, w.PositionMS)
	}
	check(r.t, r.log.PutEvents(context.Background(), lines))
}

func (r *rig) expect(want ...video.Watch) {
	r.t.Helper()
	got, err := r.service.Read(r.t.Context(), r.user, historystore.Query{Limit: 1000})
	if err != nil || !slices.Equal(got, want) {
		r.t.Fatalf("the history is %v (%v), want %v", got, err, want)
	}
}

func TestWorker(t *testing.T) {
	t.Parallel()
	shared := testbed.Archive(t)
	testbed.Eventually(t, func() error { _, err := shared.Get(t.Context(), "ping", "any"); return err })
	for name, test := range map[string]func(*testing.T, *rig){
		"it keeps the last position, in bounded batches": foldsInBatches,
		"it reads each event of a record":                readsEachEvent,
		"it waits for the archive":                       waitsForArchive,
		"it stops at a gap":                              stopsAtGap,
		"it starts a recreated topic over":               recreatedTopic,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newRig(t, shared))
		})
	}
}

func foldsInBatches(t *testing.T, r *rig) {
	list := make([]video.Watch, 600) // newest first
	for i := range list {
		list[i] = watch(fmt.Sprint(1_000_000+i), int64(i), int64(len(list)-i))
	}
	for _, w := range slices.Backward(list) {
		earlier := video.Watch{VideoID: w.VideoID, PositionMS: 999, TS: w.TS - 1}
		list = append(list, earlier, w, earlier)
	}
	r.send(list[600:]...)
	r.work(r.worker())
	r.expect(list[:600]...)
	written := 0
	for _, n := range r.archive.sizes {
		written += n
	}
	if slices.Max(r.archive.sizes) > 256 || written > 600+len(r.archive.sizes) {
		t.Errorf("1,800 positions of 600 videos were written in batches of %v", r.archive.sizes)
	}
}

func readsEachEvent(t *testing.T, r *rig) {
	worker := r.worker()
	worker.Topics[r.log.Topics.Events] = events.Mapping{
		Each: "batch", PositionUnit: "s", PositionTypes: []string{"progress"}, IgnoreTypes: []string{"*"}, DropIf: `video_id == "dropped"`,
	}
	check(t, r.log.Produce(t.Context(), &kgo.Record{Topic: r.log.Topics.Events, Value: fmt.Appendf(nil, `{"ts":%d,"user_id":%q,"type":"progress","batch":[
		{"video_id":"a","position_ms":1710.5}, {"position_ms":1}, {"video_id":["dropped","b"],"position_ms":2,"ts":%d},
		{"video_id":"a","position_ms":3,"type":"exposure","ts":%[3]d}, {"video_id":"c","position_ms":4,"type":"Ad Playing"}]}`, t0, r.user, t0+1)}))
	r.work(worker)
	r.expect(watch("b", 2000, 1), watch("a", 1_710_500, 0))
}

func waitsForArchive(t *testing.T, r *rig) {
	r.expect()
	r.archive.down.Store(true)
	r.send(watch("a", 1, 1))
	worker, board := r.worker(), testbed.Board(t)
	worker.Report = board.For(historyworker.Name)
	testbed.Go(t, worker.Run)
	problems := func(n int) {
		testbed.Eventually(t, func() error {
			if p := board.Problems(); len(p) != n || n > 0 && !strings.Contains(p[0].Reason, "archive") {
				return fmt.Errorf("the problems are %v", p)
			}
			return nil
		})
	}
	problems(1)
	if lag, err := r.lag(); lag != 1 {
		t.Errorf("the lag is %d (%v)", lag, err)
	}
	r.expect()
	r.archive.down.Store(false)
	r.caughtUp()
	r.expect(watch("a", 1, 1))
	problems(0)
}

func stopsAtGap(t *testing.T, r *rig) {
	r.send(watch("a", 1, 1))
	r.work(r.worker())
	r.send(watch("lost", 1, 2), watch("b", 1, 3))
	check(t, r.log.Drop(t.Context(), kafka.Partition{Topic: r.log.Topics.Events}, 2))
	worker := r.worker()
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	if err := worker.Run(ctx); !health.IsPermanent(err) || !strings.Contains(err.Error(), "--accept-gaps") {
		t.Fatal(err)
	}
	worker.AcceptGaps = true
	r.work(worker)
	r.expect(watch("b", 1, 3), watch("a", 1, 1))
}

func recreatedTopic(t *testing.T, r *rig) {
	name, admin := testbed.Name(), r.log.Admin()
	t.Cleanup(func() { _, _ = admin.DeleteTopic(context.Background(), name) })
	r.log.Topics.Events = name
	create := func() {
		testbed.Eventually(t, func() error { _, err := admin.CreateTopic(t.Context(), 1, 1, nil, name); return err })
	}
	create()
	r.send(watch("a", 1, 1))
	r.work(r.worker())
	testbed.DeleteTopic(t, r.log, name)
	create()
	// A producer holds on to a topic's id, so the new topic needs a new one.
	producer, err := r.log.NewClient()
	check(t, err)
	defer producer.Close()
	for i, id := range []string{"b", "c"} {
		line := fmt.Appendf(nil, `{"ts":%d,"user_id":%q,"video_id":%q,"type":"play","position_ms":1}`, t0+2+int64(i), r.user, id)
		err = errors.Join(err, producer.ProduceSync(t.Context(), &kgo.Record{Topic: name, Value: line}).FirstErr())
	}
	check(t, err)
	r.work(r.worker())
	r.expect(watch("c", 1, 3), watch("b", 1, 2), watch("a", 1, 1))
}
