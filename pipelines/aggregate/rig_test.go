package aggregate_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/pipelines/aggregate"
	"freshet/sinks/topics/checkpoints"
	"freshet/sinks/topics/deltas"
	"freshet/sources/events"
)

var check = testbed.Check

// rig runs the aggregate worker alone, in virtual time, on a fake broker. The log has two
// shards, and a behaviour topic of four partitions.
type rig struct {
	t        *testing.T
	cluster  *kfake.Cluster
	log      *kafka.Log
	topic    string
	settings aggregate.Settings
	mapping  events.Mapping
	board    *health.Board
	// ahead is how far the worker's clock has been moved, in nanoseconds.
	ahead atomic.Int64
}

func withRig(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2026, 3, 10, 10, 30, 0, 0, time.UTC)))
		network := &kfake.VirtualNetwork{}
		cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.ListenFn(network.Listen))
		check(t, err)
		t.Cleanup(cluster.Close)
		s := kafka.Defaults()
		s.Brokers, s.Shards, s.EventPartitions, s.Options = cluster.ListenAddrs(), 2, 1, []kgo.Opt{kgo.Dialer(network.DialContext)}
		r := &rig{t: t, cluster: cluster, topic: "behaviour", settings: aggregate.Defaults(), board: testbed.Board(t)}
		r.log, _ = testbed.Log(t, s)
		_, err = r.log.Admin().CreateTopic(t.Context(), 4, 1, nil, r.topic)
		check(t, err)
		test(t, r)
	})
}

// now is the worker's clock. The fake broker does not tell its time, so the worker believes any reading.
func (r *rig) now() time.Time { return time.Now().Add(time.Duration(r.ahead.Load())) }

func (r *rig) worker() *aggregate.Worker {
	return &aggregate.Worker{
		Settings: r.settings, Log: r.log, Topics: map[string]events.Mapping{r.topic: r.mapping}, Counters: video.BuiltinCounters(),
		Report: r.board.For(aggregate.Name), Now: r.now,
	}
}

func (r *rig) start() (stop func() error) { return testbed.Go(r.t, r.worker().Run) }

func (r *rig) first() kafka.Partition { return kafka.Partition{Topic: r.topic} }

func event(at time.Time, id, kind string) string {
	return fmt.Sprintf(`{"ts":%d,"video_id":%q,"type":%q}`, at.UnixMilli(), id, kind)
}

func (r *rig) plays(n int, id string) []string {
	return slices.Repeat([]string{event(r.now(), id, "play")}, n)
}

// distinctPlays returns one play for each of n videos.
func (r *rig) distinctPlays(n int) (lines []string) {
	for id := range n {
		lines = append(lines, event(r.now(), fmt.Sprint(id), "play"))
	}
	return lines
}

func (r *rig) send(partition int32, lines ...string) {
	r.t.Helper()
	producer, err := r.log.NewClient(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	check(r.t, err)
	defer producer.Close()
	var records []*kgo.Record
	for _, line := range lines {
		records = append(records, &kgo.Record{Topic: r.topic, Partition: partition, Value: []byte(line)})
	}
	check(r.t, producer.ProduceSync(r.t.Context(), records...).FirstErr())
}

// setCommit commits to the first partition from outside the group, as an operator does. The worker must not be running.
func (r *rig) setCommit(c kafka.Commit) {
	r.t.Helper()
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: r.topic, At: c.Offset, LeaderEpoch: -1, Metadata: c.Metadata})
	check(r.t, r.log.Admin().CommitAllOffsets(r.t.Context(), r.log.Group(aggregate.Name), offsets))
}

// wantTally waits until the worker has read all of the topic, and its checkpoints add up to the given numbers.
func (r *rig) wantTally(counted, dead, gaps int64) {
	r.t.Helper()
	want := checkpoints.Tally{Read: counted + dead, Counted: counted, DeadLettered: dead, Gaps: gaps}
	testbed.Eventually(r.t, func() error {
		lag, err := r.log.Goal(aggregate.Name, checkpoints.Decode, r.topic).Lag(r.t.Context())
		check(r.t, err)
		committed, err := checkpoints.Committed(r.t.Context(), r.log)
		check(r.t, err)
		var got checkpoints.Tally
		for _, c := range committed {
			got.Add(c.Tally)
		}
		if got != want || lag.Left > 0 {
			return fmt.Errorf("the tally is %+v with %d records left, want %+v", got, lag.Left, want)
		}
		return nil
	})
}

// records returns the keys, values and headers of one of the log's partitions.
func (r *rig) records(topic string, partition int32) (all []kgo.Record) {
	r.t.Helper()
	check(r.t, r.log.Scan(r.t.Context(), kafka.Partition{Topic: topic, Number: partition}, func(record *kgo.Record) error {
		own := kgo.Record{Key: bytes.Clone(record.Key), Value: bytes.Clone(record.Value)}
		for _, h := range record.Headers {
			own.Headers = append(own.Headers, kgo.RecordHeader{Key: strings.Clone(h.Key), Value: bytes.Clone(h.Value)})
		}
		all = append(all, own)
		return nil
	}))
	return all
}

// sentBatch is a micro-batch as the shards see it: its offsets, and its panes and plays over all its deltas.
type sentBatch struct{ start, end, panes, plays int64 }

// sent returns the batches in the deltas topic, in order of offset. Like a shard, it drops repeated deltas.
func (r *rig) sent() (batches []sentBatch) {
	r.t.Helper()
	for shard := range int32(r.log.Shards()) {
		var last video.SequenceID
		for _, record := range r.records(r.log.Topics.Deltas, shard) {
			d, err := deltas.Decode(record.Value)
			check(r.t, err)
			if !d.SequenceID.Follows(last) {
				continue
			}
			last = d.SequenceID
			i, found := slices.BinarySearchFunc(batches, last.Start, func(b sentBatch, start int64) int { return int(b.start - start) })
			if !found {
				batches = slices.Insert(batches, i, sentBatch{start: last.Start, end: last.End})
			}
			for _, pane := range d.Panes {
				batches[i].panes++
				batches[i].plays += pane.Counts[video.Play]
			}
		}
	}
	return batches
}

func (r *rig) wantSent(want ...sentBatch) {
	r.t.Helper()
	if got := r.sent(); !slices.Equal(got, want) {
		r.t.Fatalf("the batches are %+v, want %+v", got, want)
	}
}

// wantStop runs the worker, and expects it to stop for good with an error that mentions text.
func (r *rig) wantStop(text string) {
	r.t.Helper()
	stop := r.start()
	time.Sleep(time.Minute)
	if err := stop(); !health.IsPermanent(err) || !strings.Contains(err.Error(), text) {
		r.t.Fatalf("the worker ended with %v, want an error that mentions %q", err, text)
	}
}

// awaitWarning waits until a warning mentions text, or until none does, and returns that warning.
func (r *rig) awaitWarning(text string, present bool) (found string) {
	r.t.Helper()
	testbed.Eventually(r.t, func() error {
		warnings := r.board.Warnings()
		i := slices.IndexFunc(warnings, func(w health.Problem) bool { return strings.Contains(w.Reason, text) })
		if i >= 0 {
			found = warnings[i].Reason
		}
		if (i >= 0) != present {
			return fmt.Errorf("waiting for a warning about %q to be present=%v: %+v", text, present, warnings)
		}
		return nil
	})
	return found
}

func (r *rig) warning(text string) string { r.t.Helper(); return r.awaitWarning(text, true) }
func (r *rig) noWarning(text string)      { r.t.Helper(); r.awaitWarning(text, false) }
