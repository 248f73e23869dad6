package aggregate_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sinks/topics/checkpoints"
	"freshet/sinks/topics/deltas"
	"freshet/sinks/topics/rekeyed"
	"freshet/sources/events"
)

// startRekeying starts a worker that re-keys the behaviour topic, and reads Freshet's own with the given limits.
func (r *rig) startRekeying(own events.Repeats, added ...string) (stop func() error) {
	r.mapping = withIDs
	r.mapping.Repeats.Rekey = true
	w := r.worker()
	w.Topics[r.log.Topics.Events], w.Counters = events.Mapping{Canonical: true, Repeats: own}, append(video.BuiltinCounters(), added...)
	return testbed.Go(r.t, w.Run)
}

func TestCopiesInDifferentPartitionsCountOnce(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		stop := r.startRekeying(events.Repeats{})
		r.send(0, r.identified(0, 5000)...)
		r.send(1, slices.Concat(r.identified(4000, 6000), r.plays(3, "7"))...)
		r.wantEvents(checkpoints.Tally{Counted: 6003, Repeats: 1000})
		check(t, stop())
		r.startRekeying(events.Repeats{})
		r.send(2, r.identified(0, 10)...)
		r.wantEvents(checkpoints.Tally{Counted: 6003, Repeats: 1010})
	})
}

func TestARepeatedBatchForwardsNothingTwice(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		// The look-back is too short to know the copies by their ids, so only their origin can tell.
		forgetful := events.Repeats{MaxIDs: 1}
		r.send(0, r.identified(0, 8000)...)
		stop := r.startRekeying(forgetful)
		r.wantEvents(checkpoints.Tally{Counted: 8000})
		check(t, stop())
		var open checkpoints.Checkpoint
		for _, record := range r.records(r.log.Topics.Checkpoints, 0) {
			if c, ours, _ := checkpoints.Parse(string(record.Value)); ours && c.Open != nil && c.Open.Rekey > 0 {
				open = c
			}
		}
		forwarded := len(r.records(r.log.Topics.Events, 0))

		r.setCommit(open.Commit())
		r.send(0, r.identified(8000, 8001)...)
		r.startRekeying(forgetful)
		time.Sleep(time.Minute)
		r.wantEvents(checkpoints.Tally{Counted: 8001})
		if n := len(r.records(r.log.Topics.Events, 0)); n <= forwarded+1 {
			t.Errorf("the own topic had %d records and has %d, so the batch was not repeated", forwarded, n)
		}
	})
}

func TestAForwardedTypeThatTheReceiverLacksIsCounted(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.mapping = withIDs
		r.mapping.Repeats.Rekey = true
		sender := r.worker()
		sender.Counters = append(video.BuiltinCounters(), "share")
		stop := testbed.Go(t, sender.Run)
		r.send(0, fmt.Sprintf(`{"ts":%d,"video_id":"7","type":"share","messageId":"m"}`, r.now().UnixMilli()))
		time.Sleep(time.Minute)
		const backlog = 20_000 // so that the receiver has a turn when it meets the type
		for from := 0; from < backlog; from += 5000 {
			r.send(0, r.identified(from, from+5000)...)
			time.Sleep(time.Minute)
		}
		check(t, stop())

		r.startRekeying(events.Repeats{})
		r.wantEvents(checkpoints.Tally{Counted: 1 + backlog})
		d, err := deltas.Decode(r.records(r.log.Topics.Deltas, int32(video.Shard("7", 2)))[0].Value)
		check(t, err)
		if i := slices.Index(d.Counters, "share"); i < 0 || d.Panes[0].Counts[i] != 1 {
			t.Errorf("the delta is %+v", d)
		}
	})
}

func TestAForwardedRecordThatArrivesBeforeItsTurnCountsOnce(t *testing.T) {
	for name, limits := range map[string]events.Repeats{"remembered": {}, "forgotten": {MaxIDs: 1}} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				const n = 9000
				batch, counts := rekeyed.NewBatch(1, video.Features{}), make([]int64, video.Builtin)
				counts[video.Play] = 1
				for key := range uint64(n) {
					batch.Add(rekeyed.Event{Key: (key + 1) * 0x9e3779b97f4a7c15, Event: video.Event{TS: r.now().UnixMilli(), VideoID: []byte("7"), Counts: counts}})
				}
				records := func() []*kgo.Record {
					return batch.Records(r.log.Topics.Events, rekeyed.Header{
						Source: "app/0@01", SequenceID: video.SequenceID{End: n}, Counters: video.BuiltinCounters(),
					})
				}
				// The write of the batch's first record failed, and the others arrived. Then the batch is repeated, twice.
				check(t, r.log.Produce(t.Context(), records()[1:]...))
				stop := r.startRekeying(limits)
				time.Sleep(time.Minute)
				check(t, r.log.Produce(t.Context(), records()[2]))
				time.Sleep(time.Minute)
				check(t, stop())
				check(t, r.log.Produce(t.Context(), slices.Concat(records(), records())...))
				r.startRekeying(limits)
				time.Sleep(time.Minute)
				r.wantEvents(checkpoints.Tally{Counted: n})
			})
		})
	}
}
