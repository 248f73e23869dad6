package aggregate_test

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/shardstate"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sinks/topics/checkpoints"
	"freshet/sinks/topics/rekeyed"
	"freshet/sources/events"
)

// runWith runs a worker with some features, and returns the minute in which it started. Ten minutes pass in all.
func (r *rig) runWith(f video.Features) int64 {
	w, minute := r.worker(), r.now().Unix()/60
	w.Features, w.Topics[r.log.Topics.Events] = f, events.Mapping{Canonical: true}
	stop := testbed.Go(r.t, w.Run)
	time.Sleep(30 * time.Second)
	check(r.t, stop())
	r.ahead.Add(int64(9*time.Minute + 30*time.Second))
	return minute
}

// wantSince folds each shard's deltas, and checks since when it says that it has the options.
func (r *rig) wantSince(want map[string]int64) (shards []*shardstate.Memory) {
	r.t.Helper()
	for n := range int32(r.log.Shards()) {
		m := shardstate.NewMemory(func(string) bool { return true })
		check(r.t, r.log.Scan(r.t.Context(), kafka.Partition{Topic: r.log.Topics.Deltas, Number: n}, func(record *kgo.Record) error {
			return m.Apply(r.log.Topics.Catalog, []*kgo.Record{record})
		}))
		if !maps.Equal(m.Head.Features.Since, want) {
			r.t.Fatalf("shard %d counts since %v, want %v", n, m.Head.Features.Since, want)
		}
		shards = append(shards, m)
	}
	return shards
}

func TestEveryShardLearnsUntilWhenAFeatureMissedEvents(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.send(0, r.plays(1, "7")...)
		r.runWith(video.Features{})
		users := r.runWith(video.Features{Users: true, Month: true})
		want := map[string]int64{"users": users + 1, "30d": video.Week.Oldest(users)}
		r.wantSince(want)

		// A restart changes nothing, and nor does another feature.
		r.runWith(video.Features{Users: true, Month: true})
		want["viewers"] = r.runWith(video.Features{Users: true, Month: true, Viewers: true}) + 1
		r.wantSince(want)

		// Only the video's shard hears of this event, though its user's may be the other one.
		r.send(0, r.plays(1, "7")...)
		r.runWith(video.Features{Month: true, Viewers: true})
		want["users"] = r.runWith(video.Features{Users: true, Month: true, Viewers: true}) + 1
		r.wantSince(want)
	})
}

func TestAnEventForwardedWithoutItsAttrsIsMissedAndNotOther(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		batch := rekeyed.NewBatch(1, video.Features{})
		batch.Add(rekeyed.Event{Key: 1, Event: video.Event{TS: r.now().UnixMilli(), VideoID: []byte("7"), Counts: []int64{1, 0, 0, 0, 0, 0}}})
		header := rekeyed.Header{Source: "app/0@01", SequenceID: video.SequenceID{End: 1}, Counters: video.BuiltinCounters()}
		check(t, r.log.Produce(t.Context(), batch.Records(r.log.Topics.Events, header)...))

		f := video.FeatureSettings{Dimensions: map[string][]string{"surface": {"home"}}}.Features()
		shards := r.wantSince(map[string]int64{f.Options()[0]: r.runWith(f) + 1})
		e, err := shards[video.Shard("7", 2)].Entry("7")
		check(t, err)
		if got := fmt.Sprint(e.Stats.Events(), e.Stats.Segments); got != "1 []" {
			t.Errorf("the video's events and segments are %s", got)
		}
	})
}

func TestALookBackOutlastsTurningAFeatureOn(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.mapping = withIDs
		send := func(id string) {
			value := fmt.Appendf(nil, `{"ts":%d,"video_id":"7","type":"play","messageId":%q}`, r.now().UnixMilli(), id)
			check(t, r.log.Produce(t.Context(), &kgo.Record{Topic: r.topic, Value: value}))
		}
		send("first")
		send("second")
		r.runWith(video.Features{})
		before, err := checkpoints.Committed(t.Context(), r.log)
		check(t, err)
		send("first")
		r.runWith(video.Features{Users: true})
		r.wantEvents(checkpoints.Tally{Counted: 2, Repeats: 1})
		after, err := checkpoints.Committed(t.Context(), r.log)
		check(t, err)
		if was, is := before[r.first()].LookBack, after[r.first()].LookBack; was.Rules != is.Rules {
			t.Errorf("the look-back %+v was chosen anew, as %+v", was, is)
		}
	})
}
