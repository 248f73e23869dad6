package workers

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/repeats"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/pipelines/jobs/recount"
	"freshet/sinks/topics/checkpoints"
	"freshet/sinks/topics/rekeyed"
	"freshet/sources/events"
)

// atStep makes a recount call do whenever it begins the step that starts with the given words. The first call has 1.
func atStep(j *recount.Job, step string, do func(nth int)) {
	nth := 0
	j.Progress = func(now string, done, _ int64) {
		if strings.HasPrefix(now, step) && done == 0 {
			nth++
			do(nth)
		}
	}
}

func TestARecountInSeveralPassesCorrectsEachVideoOnce(t *testing.T) {
	onRealOrVirtual(t, "", func(t *testing.T, r *rig) {
		const videos = 20
		r.startStats()
		r.startIndex()
		stop := r.startCounting(events.Mapping{})
		sendEach := func(user, kind string) {
			var lines []string
			for id := range videos {
				lines = append(lines, r.act(0, user, fmt.Sprint(id), kind, ""))
			}
			r.send(0, lines...)
			r.wait()
		}
		sendEach("bot", "play")
		sendEach("u", "view")
		check(t, stop())
		r.startCounting(events.Mapping{DropIf: `user_id == "bot"`, TypeValues: map[string]string{"view": "play"}})

		j, passes := r.recountJob(time.Hour), 0
		j.PassBuckets = 1
		atStep(&j, "replaying", func(nth int) {
			passes = nth
			sendEach("u", "view")
		})
		if report := r.recount(j); passes != r.log.Shards() || report.Videos != videos || report.Replayed != videos {
			t.Errorf("after %d passes the recount says: %s", passes, report)
		}
		for id := range videos {
			r.wantPlays(fmt.Sprint(id), int64(1+passes))
		}
	})
}

func TestASpanIsWidenedWhenItsFirstMinuteIsMergedIntoItsHour(t *testing.T) {
	onRealOrVirtual(t, "", func(t *testing.T, r *rig) {
		began := r.setClock(10, 30)
		r.startStats()
		r.startIndex()
		stop := r.startCounting(events.Mapping{})
		for _, age := range []time.Duration{95 * time.Minute, 85 * time.Minute, 65 * time.Minute} {
			r.send(0, r.act(age, "bot", "7", "play", ""), r.act(age, "u", "8", "view", ""))
		}
		r.wait()
		check(t, stop())
		r.startCounting(events.Mapping{DropIf: `user_id == "bot"`, TypeValues: map[string]string{"view": "play"}})

		j := r.recountJob(66 * time.Minute)
		j.Now = func() time.Time { return began } // only the workers' clock moves on
		atStep(&j, "loading", func(nth int) {
			if nth > 2 {
				t.Fatal("the recount starts again and again")
			} else if nth == 1 {
				r.ahead.Add(int64(10 * time.Minute))
				r.send(0, r.act(0, "u", "7", "play", ""))
				r.wait()
			}
		})
		if report := r.recount(j); !report.Since.Equal(began.Add(-90*time.Minute)) || report.Replayed != 2 {
			t.Errorf("the recount says: %s", report)
		}
		r.wantPlays("7", 2)
		r.wantPlays("8", 2)
		r.replayLetters()
		r.wantPlays("8", 3)
	})
}

func TestARecountLeavesAPartitionThatIsAddedMeanwhile(t *testing.T) {
	onRealOrVirtual(t, "", func(t *testing.T, r *rig) {
		r.startStats()
		r.startIndex()
		r.startCounting(events.Mapping{})
		r.send(0, r.plays(1, "7")...)
		r.wait()
		j := r.recountJob(time.Hour)
		atStep(&j, "replaying", func(int) {
			_, err := r.log.Admin().CreatePartitions(t.Context(), 1, r.topic)
			check(t, err)
			testbed.Eventually(t, func() error {
				return r.client().ProduceSync(r.patient(), r.records(4, r.plays(1, "7")...)...).FirstErr()
			})
			r.tally(2, 0, 0, 0)
		})
		r.recount(j)
		r.wantPlays("7", 2)
	})
}

func TestARecountKeepsEventsThatWereForwardedFromBeyondItsCut(t *testing.T) {
	onRealOrVirtual(t, "", func(t *testing.T, r *rig) {
		r.startStats()
		r.startIndex()
		// The recount forgets an id at once, as it does when the partitions' cuts are hours apart. The own topic remembers it.
		r.startCounting(events.Mapping{Fields: events.Fields{EventID: "mid"}, Repeats: events.Repeats{Rekey: true, MaxIDs: 1}})
		for id := range 20 {
			r.send(0, r.act(0, "u", "7", "play", fmt.Sprint(id)))
		}
		r.wait()

		// The records of a batch that partition 1 has forwarded, but whose end it has not yet committed. One event is a copy.
		committed, err := checkpoints.Committed(t.Context(), r.log)
		check(t, err)
		ends, err := r.log.Ends(t.Context(), r.log.Topics.Events)
		check(t, err)
		decoder, err := events.NewDecoder(r.mapping, r.counters)
		check(t, err)
		batch := rekeyed.NewBatch(len(ends), video.Features{})
		for _, id := range []string{"0", "late"} {
			item := &decoder.Events([]byte(r.act(0, "u", "7", "play", id)), r.now().UnixMilli())[0]
			key, _ := repeats.KeyOf(r.topic, item, r.counters)
			batch.Add(rekeyed.Event{Key: key, Event: video.Event{TS: item.TS, VideoID: item.VideoID, Counts: item.Counts}})
		}
		source := kafka.Partition{Topic: r.topic, Number: 1}
		forward := func() []*kgo.Record {
			return batch.Records(r.log.Topics.Events, rekeyed.Header{
				Source: committed[source].Source(source), SequenceID: video.SequenceID{End: 2}, Counters: r.counters,
			})
		}
		check(t, r.log.Produce(t.Context(), slices.Concat(forward(), forward())...))
		if report := r.recount(r.recountJob(time.Hour)); report.Videos != 0 {
			t.Errorf("the recount says: %s", report)
		}
		r.wantPlays("7", 21)
	})
}
