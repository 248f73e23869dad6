package aggregate_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/testing/testbed"
	"freshet/sinks/topics/checkpoints"
	"freshet/sources/events"
)

var withIDs = events.Mapping{Fields: events.Fields{EventID: "messageId"}}

// identified returns a play of the video 7 for each id from one up to another.
func (r *rig) identified(from, to int) (lines []string) {
	for id := from; id < to; id++ {
		lines = append(lines, fmt.Sprintf(`{"ts":%d,"video_id":"7","type":"play","messageId":"m%d"}`, r.now().UnixMilli(), id))
	}
	return lines
}

// wantEvents waits until the checkpoints add up to a tally, whose Read it works out.
func (r *rig) wantEvents(want checkpoints.Tally) {
	r.t.Helper()
	want.Read = want.Counted + want.Expired + want.DeadLettered + want.Repeats + want.Ignored
	testbed.Eventually(r.t, func() error {
		committed, err := checkpoints.Committed(r.t.Context(), r.log)
		check(r.t, err)
		var got checkpoints.Tally
		for _, c := range committed {
			got.Add(c.Tally)
		}
		if got != want {
			return fmt.Errorf("the tally is %+v, want %+v", got, want)
		}
		return nil
	})
}

func (r *rig) wantPlays(want int64) {
	r.t.Helper()
	var got int64
	for _, batch := range r.sent() {
		got += batch.plays
	}
	if got != want {
		r.t.Fatalf("the shards were sent %d plays, want %d", got, want)
	}
}

func TestANewOwnerDropsRepeatsOfWhatTheLastOneCounted(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.mapping = withIDs
		stop := r.start()
		r.send(0, slices.Concat(r.identified(0, 100), r.identified(90, 100), r.plays(2, "7"))...)
		r.wantEvents(checkpoints.Tally{Counted: 102, Repeats: 10})
		check(t, stop())
		r.send(0, r.identified(50, 150)...)
		time.Sleep(3 * time.Hour) // the span is measured in the log, so a worker that was down misses nothing
		r.start()
		r.wantEvents(checkpoints.Tally{Counted: 152, Repeats: 60})
		r.wantPlays(152)
	})
}

func TestIDsAreForgottenAfterTheirSpan(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.mapping = withIDs
		r.mapping.Repeats.Within = 16 * time.Second
		r.start()
		for id := range 20 {
			r.send(0, r.identified(id, id+1)...)
			time.Sleep(time.Second)
		}
		r.send(0, slices.Concat(r.identified(0, 1), r.identified(5, 6))...)
		r.wantEvents(checkpoints.Tally{Counted: 21, Repeats: 1})
	})
}

func TestALookBackThatIsCutShortIsReported(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.mapping = withIDs
		r.mapping.Repeats.MaxIDs = 100
		r.start()
		for i := range 10 {
			r.send(0, r.identified(50*i, 50*i+50)...)
			time.Sleep(time.Minute)
		}
		if warning := r.warning("events.repeats.max_ids"); !strings.Contains(warning, "only within 2m0s, and not the 1h0m0s") {
			t.Error(warning)
		}
	})
}

func TestAnOpenBatchDropsTheSameRepeats(t *testing.T) {
	for name, c := range map[string]struct {
		trimTo int64
		isGap  bool
	}{"whole": {0, false}, "trimmed where it does not matter": {40, false}, "trimmed": {60, true}} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				r.mapping = withIDs
				r.send(0, r.identified(0, 100)...)
				stop := r.start()
				r.wantEvents(checkpoints.Tally{Counted: 100})
				r.send(0, r.identified(50, 150)...)
				r.wantEvents(checkpoints.Tally{Counted: 150, Repeats: 50})
				check(t, stop())
				written := func() []kgo.Record {
					return slices.Concat(r.records(r.log.Topics.Deltas, 0), r.records(r.log.Topics.Deltas, 1))
				}
				before := written()

				r.setCommit(r.lastOpen().Commit())
				check(t, r.log.Drop(t.Context(), r.first(), c.trimTo))
				r.mapping = events.Mapping{}
				if c.isGap {
					r.wantStop("which of them are repeats were deleted")
					return
				}
				r.start()
				r.wantEvents(checkpoints.Tally{Counted: 150, Repeats: 50})
				r.wantPlays(150)
				after := written()
				if len(after) == len(before) || slices.ContainsFunc(after, func(d kgo.Record) bool {
					return !slices.ContainsFunc(before, func(old kgo.Record) bool { return reflect.DeepEqual(old, d) })
				}) {
					t.Error("the batch's deltas were not sent again as they were")
				}
			})
		})
	}
}

func TestMappingTheIDReachesBackOverWhatWasCounted(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		stop := r.start()
		r.send(0, r.identified(0, 10)...)
		r.wantEvents(checkpoints.Tally{Counted: 10})
		check(t, stop())
		r.mapping = withIDs
		r.start()
		r.send(0, r.identified(5, 15)...)
		r.wantEvents(checkpoints.Tally{Counted: 15, Repeats: 5})
	})
}

func TestEachEventOfARecordHasOneOutcome(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.mapping = withIDs
		r.mapping.Each, r.mapping.IgnoreTypes = "batch", []string{"App Opened"}
		r.start()
		old, early := event(r.now().Add(-200*time.Hour), "7", "play"), event(r.now().Add(time.Hour), "7", "play")
		elements := slices.Concat(r.identified(0, 2), r.identified(1, 2), []string{`{"type":"App Opened"}`, `{"type":"play"}`, old, early})
		r.send(0, `{"batch":[`+strings.Join(elements, ",")+`]}`)
		r.wantEvents(checkpoints.Tally{Counted: 2, Repeats: 1, Ignored: 1, DeadLettered: 2, Expired: 1})
		for i, letter := range r.records(r.log.Topics.DeadLetters, 0) {
			if want := []string{"behaviour/0/0#5@", "behaviour/0/0#7@"}[i]; !strings.HasPrefix(string(letter.Key), want) {
				t.Errorf("a letter has the origin %s, want %s…", letter.Key, want)
			}
		}
	})
}

func TestARecordOfBadEventsIsNotCopiedForEach(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.start()
		bad := func(n int) string { return "[" + strings.Repeat(`{"type":"play"},`, n-1) + "{}]" }
		r.send(0, bad(3000), bad(events.MaxEvents+1))
		r.wantEvents(checkpoints.Tally{DeadLettered: 3001})
		size := 0
		for _, letter := range r.records(r.log.Topics.DeadLetters, 0) {
			size += len(letter.Value)
		}
		if want := 2*len(bad(3000)) + len(bad(events.MaxEvents+1)); size != want {
			t.Errorf("the letters hold %d bytes, want %d", size, want)
		}
	})
}

func TestAMappingThatChangesInABacklogKeepsTheLookBack(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.mapping = withIDs
		r.send(0, r.identified(0, 10)...)
		r.ahead.Add(int64(3 * time.Hour)) // the worker comes to these records long after they were written
		stop := r.start()
		r.wantEvents(checkpoints.Tally{Counted: 10})
		check(t, stop())
		r.mapping.IgnoreTypes = []string{"App Opened"}
		r.send(0, r.identified(5, 15)...)
		r.start()
		r.wantEvents(checkpoints.Tally{Counted: 15, Repeats: 5})
	})
}

// rebalance adds a member to the group, and returns once it has joined. It takes no partition of the behaviour topic.
func (r *rig) rebalance() {
	w := r.worker()
	w.Topics = map[string]events.Mapping{r.log.Topics.Events: {Canonical: true}}
	testbed.Go(r.t, w.Run)
	time.Sleep(20 * time.Second)
}

func TestALookBackIsKeptAcrossARebalance(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.mapping = withIDs
		r.start()
		r.send(0, r.identified(0, 10)...)
		r.wantEvents(checkpoints.Tally{Counted: 10})
		check(t, r.log.Drop(t.Context(), r.first(), 10)) // so the ids can only come from memory
		r.rebalance()
		r.send(0, r.identified(5, 15)...)
		r.wantEvents(checkpoints.Tally{Counted: 15, Repeats: 5})
	})
}

// slowLookBack counts ids 0 to 20 and stops the worker. They then take a minute to read again, and ids 10 to 30 wait.
func (r *rig) slowLookBack() {
	const records = 20
	r.mapping = withIDs
	padding := make([]byte, 125<<10) // so each record takes a fetch of its own
	_, _ = rand.NewChaCha8([32]byte{}).Read(padding)
	for _, line := range r.identified(0, records) {
		r.send(0, fmt.Sprintf(`{"padding":"%x",%s`, padding, line[1:]))
	}
	stop := r.start()
	r.wantEvents(checkpoints.Tally{Counted: records})
	check(r.t, stop())
	topics, err := r.log.Describe(r.t.Context(), r.topic)
	check(r.t, err)
	r.cluster.ControlKey(int16(kmsg.Fetch), func(req kmsg.Request) (kmsg.Response, error, bool) {
		for _, topic := range req.(*kmsg.FetchRequest).Topics {
			if topic.TopicID == topics[r.topic].ID && slices.ContainsFunc(topic.Partitions, func(p kmsg.FetchRequestTopicPartition) bool {
				return p.Partition == 0 && p.FetchOffset < records
			}) {
				r.cluster.SleepControl(func() { time.Sleep(time.Minute / records) })
			}
		}
		return nil, nil, false
	})
	r.send(0, r.identified(10, 30)...)
}

func TestRebalancesDoNotSetALookBackBack(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.slowLookBack()
		r.start()
		for range 6 {
			r.rebalance()
		}
		r.wantPlays(30)
		r.wantEvents(checkpoints.Tally{Counted: 30, Repeats: 10})
	})
}

func TestWaitingForALookBackIsAStallFromTheLastBatchOn(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.slowLookBack()
		time.Sleep(health.StallAfter)
		r.start()
		time.Sleep(health.StallAfter / 2)
		if got := r.board.Problems(); len(got) != 1 || !got[0].Stalled || !strings.Contains(got[0].Reason, "to recognise repeats") {
			t.Errorf("while the look-back is read: %+v", got)
		}
		time.Sleep(2 * time.Minute)
		r.wantPlays(30)
		if got := r.board.Problems(); len(got) > 0 {
			t.Errorf("afterwards: %+v", got)
		}
	})
}

func TestALookBackIsNotKeptPastABatchThatFailed(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.mapping = withIDs
		r.start()
		r.send(0, r.identified(0, 10)...)
		r.wantEvents(checkpoints.Tally{Counted: 10})
		r.cluster.ControlKey(int16(kmsg.OffsetCommit), func(kmsg.Request) (kmsg.Response, error, bool) {
			return nil, errors.New("the connection is closed once"), true
		})
		r.send(0, r.identified(5, 15)...)
		r.wantEvents(checkpoints.Tally{Counted: 15, Repeats: 5})
	})
}

func TestALookBackThatAnotherOwnerHasPassedIsReadAgain(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.mapping, r.settings.FlushEvery = withIDs, time.Second
		sendToAll := func(from, to int) {
			for partition := range int32(4) {
				r.send(partition, r.identified(from, to)...)
			}
		}
		r.start()
		sendToAll(0, 10)
		r.wantEvents(checkpoints.Tally{Counted: 40})
		stop := r.start()
		time.Sleep(15 * time.Second)
		sendToAll(10, 20)
		r.wantEvents(checkpoints.Tally{Counted: 80})
		check(t, stop())
		sendToAll(0, 21)
		r.wantEvents(checkpoints.Tally{Counted: 84, Repeats: 80})
	})
}

// The first release commits a checkpoint that it can read, without the members that it does not know,
// before it finds that it cannot repeat the open batch.
func TestTheFirstReleaseCannotSpoilAnOpenBatch(t *testing.T) {
	for _, rekey := range []bool{false, true} {
		t.Run(fmt.Sprint("rekey=", rekey), func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				r.mapping = withIDs
				r.mapping.Repeats.Rekey = rekey
				r.send(0, slices.Concat(r.identified(0, 10), r.identified(0, 5))...)
				stop := r.start()
				time.Sleep(time.Minute)
				check(t, stop())
				if open := r.lastOpen().Commit().Metadata; !strings.HasPrefix(open, `{"freshet":2,`) {
					t.Errorf("the first release would rewrite %s", open)
				}
				commits, err := r.log.Committed(t.Context(), checkpoints.Worker)
				check(t, err)
				if closed := commits[r.first()].Metadata; !strings.HasPrefix(closed, `{"freshet":1,`) {
					t.Errorf("the first release cannot take over from %s", closed)
				}
			})
		})
	}
}

func TestAnOpenBatchWithAnEmptyLookBackKeepsThatAfterARollback(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.mapping = withIDs
		r.send(0, r.identified(0, 10)...)
		r.send(0, r.identified(0, 10)...)
		r.setCommit(kafka.Commit{Offset: 9})
		stop := r.start()
		r.wantEvents(checkpoints.Tally{Counted: 10, Repeats: 1})
		check(t, stop())
		open := r.lastOpen()
		open.LookBack, open.Tally = checkpoints.LookBack{}, checkpoints.Tally{Read: 1, Counted: 1}
		r.setCommit(open.Commit())
		r.start()
		r.wantEvents(checkpoints.Tally{Counted: 11, Repeats: 1})
	})
}
