package workers

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/pipelines/aggregate"
	"freshet/sources/events"
	"freshet/window"
)

func TestSilenceDoesNotHoldACountBack(t *testing.T) {
	redis := testbed.Redis(t)
	synctest.Test(t, func(t *testing.T) {
		r, _ := newVirtualRig(t, redis, 2)
		r.window = aggregate.Defaults()
		r.startAll()
		r.wait()
		for range 3 {
			r.send(2, r.plays(1, "7")...)
			time.Sleep(time.Second)
		}
		time.Sleep(r.window.FlushEvery - 2*time.Second) // the interval since the second event, which waits longest
		r.wantPlays("7", 3)
	})
}

func TestWrongClocksAreDeadLettered(t *testing.T) {
	r := newRig(t)
	r.startAll()
	old := r.now().Add(-6 * 24 * time.Hour)
	r.send(0, event(old, "7", "play"), event(r.now().Add(-50*time.Minute), "7", "play"))
	r.wait()
	micro := fmt.Sprintf(`{"ts":%d,"video_id":"7","type":"play"}`, r.now().UnixMicro())
	r.send(0, slices.Concat([]string{event(r.now().Add(24*time.Hour), "7", "play"), micro}, r.plays(10, "7"))...)
	r.wait()

	if got := r.totals("7").Counts; got[video.LastHour][video.Play] != 11 || got[video.LastWeek][video.Play] != 12 {
		t.Errorf("totals %v, want 11 plays in the hour and 12 in the week", got)
	}
	r.tally(12, 0, 2, 0)
	letters := r.letters()
	if len(letters) != 2 || !strings.Contains(letters["0/2"].Reason, "ahead") ||
		!strings.Contains(letters["0/3"].Reason, "microseconds") || string(letters["0/3"].Value) != micro {
		t.Errorf("dead letters: %+v", letters)
	}
}

func TestBadRecordsLeaveTheirNeighboursCounted(t *testing.T) {
	r := newRig(t)
	r.startAll()
	bad := []string{
		"", "not json", "\xff\xfe", `{"ts":1}`, event(r.now(), "7", "sneeze"), event(r.now(), strings.Repeat("9", video.MaxIDBytes+1), "play"),
		`{"a":` + strings.Repeat("[", 10_000), `{"pad":"` + strings.Repeat("x", 900<<10) + `"}`,
	}
	for _, line := range bad {
		r.send(1, line, event(r.now(), "7", "play"))
	}
	r.send(1, event(r.now().Add(-8*24*time.Hour), "7", "play"), event(r.now(), "7", "progress"))
	for _, topic := range []string{r.log.Topics.Catalog, r.log.Topics.Deltas} {
		check(t, r.log.Produce(t.Context(), &kgo.Record{Topic: topic, Partition: int32(video.Shard("7", r.kafka.Shards)), Value: []byte(`{"id":7}`)}))
	}
	r.wait()
	r.wantPlays("7", int64(len(bad)))
	r.tally(int64(len(bad))+1, 1, int64(len(bad)), 0)
	if letters := r.letters(); len(letters) != len(bad)+2 || letters["1/14"].Size != len(bad[7]) {
		t.Errorf("dead letters from %v", slices.Collect(maps.Keys(letters)))
	}
}

func TestEventsCountInTheirOwnMinute(t *testing.T) {
	r := newRig(t)
	ten := r.setClock(10, 5).Add(-5 * time.Minute)
	r.startAll()
	late := ten.Add(-72 * time.Hour)
	r.send(0, event(late, "7", "play"), event(ten.Add(time.Minute-time.Millisecond), "7", "play"), event(ten.Add(time.Minute), "7", "play"))
	r.wait()
	r.send(3, event(late.Add(time.Minute), "7", "play"))
	r.wait()

	buckets := func(horizon int) map[time.Duration]int64 {
		all := map[time.Duration]int64{}
		r.entry("7").Stats.Walk(horizon, window.Minute(r.now().UnixMilli()), func(minute int64, counts []int64) {
			all[time.Unix(minute*60, 0).Sub(ten)] = counts[video.Play]
		})
		return all
	}
	if got := buckets(video.LastHour); !maps.Equal(got, map[time.Duration]int64{0: 1, time.Minute: 1}) {
		t.Errorf("minutes since 10:00: %v", got)
	}
	if got := buckets(video.LastWeek); !maps.Equal(got, map[time.Duration]int64{-72 * time.Hour: 2, 0: 2}) {
		t.Errorf("hours since 10:00: %v", got)
	}
}

func TestBacklogWithOnePartitionHeldUp(t *testing.T) {
	r := newRig(t)
	now := r.setClock(12, 0)
	r.window.MaxPanes = 1 // so that batches close by size too
	// Partition 0 begins with a record whose schema is in a registry that is unavailable at first.
	mock, schema := testbed.NewRegistry(t), `{"type":"record","name":"Event","fields":[
		{"name":"ts","type":"long"}, {"name":"video_id","type":"string"}, {"name":"type","type":"string"}]}`
	mock.Put(1, testbed.Schema{Text: schema})
	mock.Status.Store(503)
	mock.Start()
	payload, err := avro.MustParse(schema).Encode(map[string]any{"ts": now.UnixMilli(), "video_id": "first", "type": "play"})
	check(t, err)
	r.send(0, string(testbed.Frame(1, payload...)))
	for partition := range int32(4) {
		var lines []string
		for minute := range 360 {
			for id := range 5 {
				lines = append(lines, event(now.Add(time.Duration(minute-360)*time.Minute), fmt.Sprint(id), "play"))
			}
		}
		r.send(partition, lines...)
	}
	r.startStats()
	r.startIndex()
	r.startWithRegistry(mock, nil)
	testbed.Eventually(t, func() error {
		if got := r.totals("0").Counts[video.LastDay][video.Play]; got != 3*360 {
			return fmt.Errorf("the other partitions have given %d plays", got)
		}
		return nil
	})
	mock.Status.Store(0)
	r.wait()
	r.wantPlays("first", 1)
	for id := range 5 {
		now := r.entry(fmt.Sprint(id)).Stats.Totals(window.Minute(now.UnixMilli()), r.counters, r.counters, video.Features{}).Counts
		if now[video.LastHour][video.Play] != 4*59 || now[video.LastDay][video.Play] != 4*360 {
			t.Errorf("video %d: %v", id, now)
		}
	}
}

// pauseAggregateAt starts an aggregate worker, and returns once that is paused at a request, as if its process had been stopped.
func (r *rig) pauseAggregateAt(at func(request) bool) (wake func()) {
	p := pauseAt(at)
	r.kafka.SessionTimeout = 2 * time.Second
	testbed.Go(r.t, r.aggregator(r.tapped(p.tap)).Run)
	r.t.Cleanup(p.wake)
	r.reach(p)
	return p.wake
}

func TestAZombieCountsNothingTwice(t *testing.T) {
	for name, at := range map[string]func(request) bool{
		"before the batch is committed": func(q request) bool { return q.is(kmsg.OffsetCommit) && q.has(`"open"`) },
		"before the deltas":             func(q request) bool { return q.is(kmsg.Produce) && q.has("zombie") },
		"between write and commit":      request.closesBatch,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.startStats()
			r.startIndex()
			r.put("zombie", "a")
			r.send(0, r.plays(600, "zombie")...)
			wake := r.pauseAggregateAt(at)
			r.send(0, r.plays(300, "zombie")...) // the new owner would batch all 900 together
			r.startAggregate()
			r.wait()
			r.wantPlays("zombie", 900)

			wake()
			r.members(aggregate.Name, 2) // once the paused worker has rejoined, it has sent all that it held
			r.send(0, r.plays(100, "zombie")...)
			r.wait()
			r.wantFound("zombie/a/1000")
			r.tally(1000, 0, 0, 0)
			r.wantLost(0)
		})
	}
}

func TestAbortedTransactionsCountAsNothing(t *testing.T) {
	r := newTransactionalRig(t)
	r.startAll()
	producer := r.client(kgo.TransactionalID(r.topic))
	for _, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		check(t, producer.BeginTransaction())
		check(t, producer.ProduceSync(r.patient(), r.records(1, r.plays(5, "7")...)...).FirstErr())
		check(t, producer.EndTransaction(r.patient(), end))
	}
	r.wait()
	r.wantPlays("7", 5)
	r.tally(5, 0, 0, 0)
}

func TestDeletedRecordsStopTheWorker(t *testing.T) {
	r := newRig(t)
	r.startStats()
	r.startIndex()
	stop := r.startAggregate()
	r.send(0, r.plays(3, "7")...)
	r.wait()
	check(t, stop())
	r.send(0, r.plays(6, "7")...)
	check(t, r.log.Drop(t.Context(), kafka.Partition{Topic: r.topic}, 7))

	err := r.aggregator(r.log).Run(r.patient())
	if !health.IsPermanent(err) || !strings.Contains(err.Error(), "offsets 3 and 7") || !strings.Contains(err.Error(), "--accept-gaps") {
		t.Fatalf("the worker ended with %v", err)
	}
	r.problem("offsets 3 and 7")

	r.window.AcceptGaps = true
	r.startAggregate()
	r.wait()
	r.wantPlays("7", 5)
	r.tally(5, 0, 0, 1)
}

func TestARecreatedTopicIsNotARepeat(t *testing.T) {
	r := newRig(t)
	r.startAll()
	r.send(0, r.plays(5, "7")...)
	r.wait()
	testbed.DeleteTopic(t, r.log, r.topic)
	r.createTopic()
	r.send(0, r.plays(8, "7")...)
	if e := r.tally(13, 0, 0, 4); !strings.Contains(e.LastGaps[0], "recreated") {
		t.Errorf("the gap is described as %q", e.LastGaps)
	}
	r.wait()
	r.wantPlays("7", 13)
	r.wantLost(0)
}

func TestAddedPartitionsAreReadFromTheirStart(t *testing.T) {
	r := newRig(t)
	r.startAll()
	r.send(0, r.plays(5, "7")...)
	r.wait()
	_, err := r.log.Admin().CreatePartitions(t.Context(), 2, r.topic)
	check(t, err)
	testbed.Eventually(t, func() error {
		_, _, err := r.log.Bounds(t.Context(), kafka.Partition{Topic: r.topic, Number: 5})
		return err
	})
	r.producer = r.client()
	r.send(5, r.plays(2, "7")...)
	r.tally(7, 0, 0, 0)
	r.wait()
	r.wantPlays("7", 7)
}

func TestTheCheckpointStoreOverridesAChangedCommit(t *testing.T) {
	moveTo := func(offset int64) func(*rig) error {
		return func(r *rig) error {
			var offsets kadm.Offsets
			offsets.AddOffset(r.topic, 0, offset, -1)
			return r.log.Admin().CommitAllOffsets(r.t.Context(), r.log.Group(aggregate.Name), offsets)
		}
	}
	for name, tamper := range map[string]func(*rig) error{
		"rewound": moveTo(2),
		"skipped": moveTo(8),
		"expired": func(r *rig) error {
			_, err := r.log.Admin().DeleteGroup(r.t.Context(), r.log.Group(aggregate.Name))
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.startStats()
			r.startIndex()
			stop := r.startAggregate()
			r.send(0, r.plays(5, "7")...)
			r.wait()
			check(t, stop())
			r.send(0, r.plays(4, "7")...)
			testbed.Eventually(t, func() error { return tamper(r) })
			r.startAggregate()
			r.wait()
			r.wantPlays("7", 9)
			r.tally(9, 0, 0, 0)
			r.wantLost(0)
		})
	}
}

func TestAnOpenBatchKeepsItsMapping(t *testing.T) {
	r := newRig(t)
	r.startStats()
	r.startIndex()
	line := fmt.Sprintf(`{"ts":%d,"video_id":"old","item":"new","type":"play"}`, r.now().UnixMilli())
	r.send(0, line)
	r.pauseAggregateAt(request.closesBatch)
	r.mapping = events.Mapping{Fields: events.Fields{VideoID: "item"}}
	r.send(0, line, line)
	r.startAggregate()
	r.wait()
	r.wantPlays("old", 1)
	r.wantPlays("new", 2)
}

func TestAddedEventTypesAreKeptByName(t *testing.T) {
	r := newRig(t)
	r.startStats()
	r.startIndex()
	for _, added := range [][]string{{"share"}, {"save", "share"}} {
		r.counters = append(video.BuiltinCounters(), added...)
		stop := r.startAggregate()
		for _, kind := range added {
			r.send(0, event(r.now(), "7", kind))
		}
		r.wait()
		check(t, stop())
	}
	if got := r.totals("7").Counts[video.LastWeek][video.Builtin:]; !slices.Equal(got, []int64{1, 2}) {
		t.Errorf("saves and shares: %v, want 1 and 2", got)
	}
}
