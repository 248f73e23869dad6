package workers

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"freshet/internal/kafka"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/pipelines/aggregate"
	"freshet/pipelines/jobs/deadletters"
	"freshet/pipelines/stats"
	"freshet/sinks/topics/catalog"
	"freshet/sources/events"
	"freshet/window"
)

// members waits until a worker's group is settled with that many members.
func (r *rig) members(worker string, want int) {
	r.t.Helper()
	testbed.Eventually(r.t, func() error {
		groups, err := r.log.Admin().DescribeGroups(r.t.Context(), r.log.Group(worker))
		if g := groups[r.log.Group(worker)]; err == nil && (len(g.Members) != want || want > 0 && g.State != "Stable") {
			err = fmt.Errorf("the group is %s with %d members, want %d", g.State, len(g.Members), want)
		}
		return err
	})
}

// giveBrokersAClock makes the fake broker tell its time, as a real one does.
func (r *rig) giveBrokersAClock() {
	if r.cluster == nil {
		return
	}
	topics, err := r.log.Describe(r.t.Context(), r.log.Topics.Clock)
	check(r.t, err)
	r.cluster.ControlKey(int16(kmsg.Produce), func(req kmsg.Request) (kmsg.Response, error, bool) {
		r.cluster.KeepControl()
		topic, resp := req.(*kmsg.ProduceRequest).Topics[0], req.ResponseKind().(*kmsg.ProduceResponse)
		resp.Topics = []kmsg.ProduceResponseTopic{{
			Topic: topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.ProduceResponseTopicPartition{{LogAppendTime: time.Now().UnixMilli()}},
		}}
		return resp, nil, topic.Topic == r.log.Topics.Clock || topic.TopicID == topics[r.log.Topics.Clock].ID
	})
}

func TestAReplayWithAWrongClockIsRefused(t *testing.T) {
	onRealOrVirtual(t, "8 days", func(t *testing.T, r *rig) {
		r.giveBrokersAClock()
		r.startAll()
		r.send(0, event(r.now(), "7", "view"))
		r.wait()
		replay := r.viewsReplay()
		replay.Now = func() time.Time { return time.Now().Add(8 * 24 * time.Hour) }
		if outcome, err := replay.Run(t.Context()); !errors.Is(err, kafka.ErrClock) {
			t.Errorf("the replay gave %+v and %v", outcome, err)
		}
		_, err := r.viewsReplay().Run(t.Context())
		check(t, err)
		r.wait()
		r.wantPlays("7", 1)
	})
}

// viewsReplay returns a replay of dead letters that takes the type "view" for a play.
func (r *rig) viewsReplay() deadletters.Replay {
	return deadletters.Replay{
		Letters: deadletters.Letters{Log: r.log, Counters: r.counters, Topics: map[string]events.Mapping{r.topic: {TypeValues: map[string]string{"view": "play"}}}},
		Now:     r.now,
	}
}

func TestAHostWithAWrongClockGivesWay(t *testing.T) {
	for _, c := range []struct {
		wrong time.Duration
		// jumps is set if the clock goes wrong only once the workers own their partitions.
		jumps bool
	}{{8 * time.Hour, false}, {8 * 24 * time.Hour, true}, {-8 * time.Hour, true}} {
		onRealOrVirtual(t, fmt.Sprint(c.wrong), func(t *testing.T, r *rig) {
			r.giveBrokersAClock()
			var wrong atomic.Int64
			aggregator, folder := r.aggregator(r.log), r.statsWorker(r.log, r.store)
			aggregator.Now = func() time.Time { return time.Now().Add(time.Duration(wrong.Load())) }
			folder.Now = aggregator.Now
			r.startIndex()
			r.put("7", "a")
			if !c.jumps {
				wrong.Store(int64(c.wrong))
			}
			testbed.Go(t, aggregator.Run)
			testbed.Go(t, folder.Run)
			r.send(0, r.plays(2, "7")...)
			if c.jumps {
				r.wait()
				wrong.Store(int64(c.wrong))
			}
			for partition := range int32(4) {
				r.send(partition, r.plays(2, "7")...)
			}
			r.problem("clock")
			r.members(aggregate.Name, 0)
			r.members(stats.Name, 0)

			stopAggregate, stopStats := r.startAggregate(), r.startStats()
			r.wait()
			r.tally(10, 0, 0, 0)
			if clock, got := r.entry("7").Head.Clock, r.totals("7").Counts[video.LastHour][video.Play]; got != 10 || clock > window.Minute(time.Now().UnixMilli()) {
				t.Errorf("%d plays in the last hour, want 10; the shard's clock is %v", got, time.Unix(60*clock, 0))
			}

			check(t, stopAggregate())
			check(t, stopStats())
			wrong.Store(0)
			r.send(1, r.plays(1, "7")...)
			r.wait()
			r.wantFound("7/a/11")
		})
	}
}

func TestAShardWhoseTimeWasSetAheadIsAWarning(t *testing.T) {
	r := newRig(t)
	r.startStats()
	// The first release's workers do not check their clocks.
	tick := catalog.Change{Kind: catalog.Tick, At: window.Minute(time.Now().Add(8 * time.Hour).UnixMilli())}
	check(t, r.log.Produce(t.Context(), tick.RecordFor(r.log, 1), tick.RecordFor(r.log, 2)))
	r.warning("shard 1 and 1 more: a host with a wrong clock")
}
