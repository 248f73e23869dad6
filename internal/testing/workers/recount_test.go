package workers

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/ops/delivery"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/pipelines/jobs/deadletters"
	"freshet/pipelines/jobs/recount"
	"freshet/sinks/topics/replays"
	"freshet/sources/events"
	"freshet/window"
)

// bothTopics returns the mappings of the behaviour topic and of Freshet's own.
func (r *rig) bothTopics() map[string]events.Mapping {
	return map[string]events.Mapping{r.topic: r.mapping, r.log.Topics.Events: {Canonical: true}}
}

// startCounting starts aggregate on both topics, under a mapping.
func (r *rig) startCounting(m events.Mapping) (stop func() error) {
	r.mapping = m
	w := r.aggregator(r.log)
	w.Topics = r.bothTopics()
	return testbed.Go(r.t, w.Run)
}

func (r *rig) recountJob(since time.Duration) recount.Job {
	return recount.Job{Log: r.log, LogID: r.logID, Store: r.store, Topics: r.bothTopics(), Counters: r.counters, Since: r.now().Add(-since), Now: r.now}
}

func (r *rig) recount(j recount.Job) recount.Report {
	r.t.Helper()
	report, err := j.Run(r.patient())
	check(r.t, err)
	return report
}

func (r *rig) replayLetters() deadletters.Outcome {
	r.t.Helper()
	outcome, err := deadletters.Replay{Letters: deadletters.Letters{Log: r.log, Topics: r.bothTopics(), Counters: r.counters}, Now: r.now}.Run(r.patient())
	check(r.t, err)
	r.wait()
	return outcome
}

// act returns an event that is so old, with an id unless that is empty.
func (r *rig) act(age time.Duration, user, videoID, kind, id string) string {
	return fmt.Sprintf(`{"ts":%d,"user_id":%q,"video_id":%q,"type":%q,"mid":%q}`, r.now().Add(-age).UnixMilli(), user, videoID, kind, id)
}

// buckets lists the plays in a video's buckets of one horizon.
func (r *rig) buckets(id string, horizon int) (plays []int64) {
	r.entry(id).Stats.Walk(horizon, window.Minute(r.now().UnixMilli()), func(_ int64, counts []int64) { plays = append(plays, counts[video.Play]) })
	return plays
}

func TestARecountReplacesOnlyItsSpan(t *testing.T) {
	onRealOrVirtual(t, "", func(t *testing.T, r *rig) {
		r.startStats()
		r.startIndex()
		stop := r.startCounting(events.Mapping{})
		for _, age := range []time.Duration{30 * time.Hour, 5 * time.Hour, 40 * time.Minute, 20 * time.Minute, 2 * time.Minute} {
			r.send(0, r.act(age, "u", "7", "play", ""), r.act(age, "bot", "7", "play", ""), r.act(age, "bot", "8", "play", ""))
		}
		r.wait()
		check(t, stop())
		r.startCounting(events.Mapping{DropIf: `user_id == "bot"`})
		want := func(id string, hour []int64, week int64) {
			t.Helper()
			if got := r.buckets(id, video.LastHour); !slices.Equal(got, hour) {
				t.Fatalf("video %s has the minutes %v, want %v", id, got, hour)
			}
			r.wantPlays(id, week)
		}

		dry := r.recountJob(6 * time.Hour)
		dry.DryRun = true
		report := r.recount(dry)
		if text := report.String(); report.Videos != 2 || !strings.Contains(text, `"7": play 8 -> 4`) || report.Since.Minute() != 0 {
			t.Errorf("the dry run says: %s", text)
		}
		want("7", []int64{2, 2, 2}, 10)

		narrow := r.recountJob(30 * time.Minute)
		narrow.Until, narrow.Video = r.now().Add(-10*time.Minute), "7"
		r.recount(narrow)
		want("7", []int64{2, 1, 2}, 9)
		want("8", []int64{1, 1, 1}, 5)

		r.recount(r.recountJob(6 * time.Hour))
		want("7", []int64{1, 1, 1}, 6)
		want("8", nil, 1)
		if again := r.recount(r.recountJob(6 * time.Hour)); again.Videos != 0 {
			t.Errorf("a second recount says: %s", again)
		}

		check(t, r.redis.Del(t.Context(), r.redis.Keys(t.Context(), r.redisSettings.Prefix+":*").Val()...).Err())
		r.wait()
		want("7", []int64{1, 1, 1}, 6)
		goal, err := delivery.Now(t.Context(), r.log)
		check(t, err)
		found, err := goal.Check(t.Context(), r.store, r.now())
		if err != nil || found.Lost > 0 || !found.Since.IsZero() {
			t.Errorf("the check for lost counts gives %+v (%v)", found, err)
		}
	})
}

func TestLettersCountOnceWhoeverTakesThem(t *testing.T) {
	for _, rekey := range []bool{false, true} {
		onRealOrVirtual(t, fmt.Sprint("rekey=", rekey), func(t *testing.T, r *rig) {
			m := events.Mapping{Fields: events.Fields{EventID: "mid"}, Repeats: events.Repeats{Rekey: rekey}}
			other := int32(0)
			if rekey {
				other = 1
			}
			r.startStats()
			r.startIndex()
			stop := r.startCounting(m)
			restart := func(types ...string) {
				r.wait()
				check(t, stop())
				m.TypeValues = map[string]string{}
				for _, name := range types {
					m.TypeValues[name] = "play"
				}
				stop = r.startCounting(m)
			}
			a, b, c := r.act(0, "u", "7", "view", "a"), r.act(0, "u", "7", "view", "b"), r.act(0, "u", "7", "view", "c")
			r.send(0, "["+strings.Join([]string{a, r.act(0, "u", "7", "play", "d"), r.act(0, "u", "7", "watch", "e")}, ",")+"]", b, c)
			r.send(other, a, r.act(3*time.Hour, "u", "7", "watch", "old"))

			// A copy of b comes once the mapping can read it but before the replay, and one of c after the replay.
			restart("view")
			r.send(other, b)
			r.wait()
			if outcome := r.replayLetters(); outcome.StillBad != 2 || outcome.Repeats == 0 {
				t.Errorf("the replay says: %s", outcome)
			}
			r.send(other, c)
			r.wait()
			r.wantPlays("7", 4)

			restart("view", "watch")
			if report := r.recount(r.recountJob(30 * time.Minute)); report.Replayed != 1 || report.Videos != 0 {
				t.Errorf("the recount says: %s", report)
			}
			r.wantPlays("7", 5)
			if outcome := r.replayLetters(); outcome.Counted != 1 {
				t.Errorf("the replay of the letter outside the span says: %s", outcome)
			}
			r.wantPlays("7", 6)
			list, err := deadletters.Letters{Log: r.log, Counters: r.counters}.List(t.Context(), deadletters.Filter{}, 10, false)
			if err != nil || list.Waiting != 0 {
				t.Errorf("%d letters are waiting (%v)", list.Waiting, err)
			}
		})
	}
}

func TestTheGoodEventsOfALetterAreReplayedWhileOthersWait(t *testing.T) {
	onRealOrVirtual(t, "", func(t *testing.T, r *rig) {
		r.startStats()
		r.startIndex()
		r.startCounting(events.Mapping{})
		views := slices.Repeat([]string{r.act(0, "u", "7", "view", "")}, 2000)
		r.send(0, `{"batch":[`+r.act(0, "u", "7", "play", "")+","+views[0]+`,{"type":"Opened"}]}`, "["+strings.Join(views, ",")+"]")
		r.wait()
		r.mapping = events.Mapping{Each: "batch", IgnoreTypes: []string{"Opened"}}
		if outcome := r.replayLetters(); outcome.Counted != 1 || outcome.Ignored != 1 || outcome.StillBad != 2001 {
			t.Errorf("the first replay says: %s", outcome)
		}
		r.mapping.TypeValues = map[string]string{"view": "play"}
		if outcome := r.replayLetters(); outcome.Counted != 2001 || outcome.Before != 2 {
			t.Errorf("the second replay says: %s", outcome)
		}
		if outcome := r.replayLetters(); outcome.Counted != 0 || outcome.Before != 2001 {
			t.Errorf("the third replay says: %s", outcome)
		}
		r.wantPlays("7", 2002)
	})
}

func TestARecountThatIsOvertakenChangesNothing(t *testing.T) {
	for step, want := range map[string]error{"replaying": replays.ErrOvertaken, "sending": recount.ErrOvertaken} {
		onRealOrVirtual(t, step, func(t *testing.T, r *rig) {
			r.startStats()
			r.startIndex()
			r.startCounting(events.Mapping{})
			r.send(0, r.act(0, "u", "7", "play", ""), r.act(0, "bot", "7", "play", ""))
			r.wait()
			r.mapping.DropIf = `user_id == "bot"`
			slow, overtaken := r.recountJob(time.Minute), false
			slow.Progress = func(now string, _, _ int64) {
				if strings.HasPrefix(now, step) && !overtaken {
					overtaken = true
					r.send(1, r.act(0, "u", "7", "play", ""))
					r.wait()
					r.recount(r.recountJob(time.Minute))
				}
			}
			if _, err := slow.Run(r.patient()); !errors.Is(err, want) {
				t.Errorf("the first recount ended with %v", err)
			}
			r.wait()
			r.wantPlays("7", 2)
		})
	}
}

func TestASpanThatTheTopicsMayHaveLostIsRefused(t *testing.T) {
	refused := func(r *rig, j recount.Job, because string) {
		r.t.Helper()
		if _, err := j.Run(r.patient()); !errors.Is(err, recount.ErrNotWhole) || !strings.Contains(err.Error(), because) {
			r.t.Errorf("the recount ended with %v, want a refusal that mentions %q", err, because)
		}
		r.wantPlays("7", 3)
	}
	begin := func(r *rig) (stop func() error) {
		r.startStats()
		r.startIndex()
		stop = r.startCounting(events.Mapping{})
		for _, age := range []time.Duration{9 * time.Hour, 5 * time.Hour, 0} {
			record := &kgo.Record{Topic: r.topic, Timestamp: r.now().Add(-age), Value: []byte(r.act(age, "u", "7", "play", ""))}
			check(r.t, r.producer.ProduceSync(r.patient(), record).FirstErr())
		}
		r.wait()
		return stop
	}
	onRealOrVirtual(t, "trimmed", func(t *testing.T, r *rig) {
		begin(r)
		r.recount(r.recountJob(1000 * time.Hour))
		check(t, r.log.Drop(t.Context(), kafka.Partition{Topic: r.topic}, 1))
		refused(r, r.recountJob(6*time.Hour), "has lost records")
		r.recount(r.recountJob(3 * time.Hour))
		check(t, r.log.Drop(t.Context(), kafka.Partition{Topic: r.topic}, 3))
		refused(r, r.recountJob(time.Minute), "has lost records")
	})
	onRealOrVirtual(t, "no longer listed", func(t *testing.T, r *rig) {
		begin(r)
		j := r.recountJob(time.Hour)
		delete(j.Topics, r.topic)
		refused(r, j, "no longer lists")
	})
	onRealOrVirtual(t, "recreated", func(t *testing.T, r *rig) {
		check(t, begin(r)())
		testbed.DeleteTopic(t, r.log, r.topic)
		r.createTopic()
		r.send(0, r.act(0, "u", "8", "play", ""))
		r.startCounting(events.Mapping{})
		r.wait()
		refused(r, r.recountJob(time.Hour), "has lost records")
	})
	onRealOrVirtual(t, "compacted", func(t *testing.T, r *rig) {
		begin(r)
		_, err := r.log.Admin().AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "cleanup.policy", Value: new("compact")}}, r.topic)
		check(t, err)
		j := r.recountJob(time.Hour)
		j.DryRun = true
		testbed.Eventually(t, func() error { // the brokers learn of the setting a moment later
			if _, err := j.Run(r.patient()); err == nil {
				return errors.New("the recount is not refused")
			}
			return nil
		})
		refused(r, r.recountJob(time.Hour), "is compacted")
	})
}

func TestARecountThatCanReadNothingIsRefused(t *testing.T) {
	onRealOrVirtual(t, "", func(t *testing.T, r *rig) {
		r.startStats()
		r.startIndex()
		r.startCounting(events.Mapping{})
		r.send(0, r.plays(2, "7")...)
		r.wait()
		r.mapping.Fields.VideoID = "item"
		if _, err := r.recountJob(time.Hour).Run(r.patient()); err == nil || !strings.Contains(err.Error(), "item is missing") {
			t.Errorf("the recount ended with %v", err)
		}
		r.wait()
		r.wantPlays("7", 2)
	})
}
