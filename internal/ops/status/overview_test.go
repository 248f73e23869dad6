package status

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/shard"
)

var epoch = time.Unix(1_800_000_000, 0)

func second(n int64) time.Time { return epoch.Add(time.Duration(n) * time.Second) }

// workersWithout returns Freshet's workers, with the named ones turned off.
func workersWithout(off ...string) Workers {
	all := Workers{
		{Name: "content", Input: Topics}, {Name: "capture", Input: Binlog, Leader: true},
		{Name: "changes", Input: Topics, Leader: true, Hidden: true}, {Name: "aggregate", Input: Uncounted},
		{Name: "stats", Input: ShardLogs}, {Name: "index", Input: DueVideos},
		{Name: "history", Input: Topics, ExtraPartitions: 1, Suggested: true}, {Name: "serve", ReportsAs: "recall"},
	}
	for i, w := range all {
		all[i].Off = w.Hidden || slices.Contains(off, w.Name)
	}
	return all
}

// pipelineAt is a reading of one partition and one shard, in which each event becomes one delta.
func pipelineAt(received, counted, stored, indexed int64) *reading {
	p := kafka.Partition{Topic: "events"}
	sum := shard.Summary{Phase: shard.Ready, Offsets: video.Offsets{Deltas: stored}, Targets: []string{"i"}, Backlogs: make([][shard.Classes]shard.Backlog, 1)}
	sum.Backlogs[0][shard.Stats] = shard.Backlog{Due: int(stored - indexed), Done: video.Offsets{Deltas: indexed}}
	return &reading{
		Status:    Status{Backends: Backends{true, true, true}},
		eventEnds: kafka.Positions{p: received}, counted: kafka.Positions{p: counted},
		shards: []shard.Summary{sum}, shardEnds: []video.Offsets{{Deltas: counted}}, serving: index.Target{ID: "i"},
	}
}

func at(t time.Time, r *reading) *reading {
	r.at = t
	return r
}

// startedAt returns a stopwatch that began when nothing was waiting.
func startedAt(n int64) *stopwatch {
	w, none := &stopwatch{}, age{known: true}
	w.start(second(n), ages{none, none, none, none})
	return w
}

func TestFreshnessIsTheSumOfTheDelays(t *testing.T) {
	for _, delays := range [][3]int64{{0, 0, 0}, {10, 0, 0}, {0, 7, 0}, {0, 0, 30}, {10, 2, 45}, {3000, 0, 0}, {5, 5, 3000}} {
		w := startedAt(0)
		counted, stored, searchable := delays[0], delays[0]+delays[1], delays[0]+delays[1]+delays[2]
		for n := range 3*searchable + 5 {
			got := w.observe(at(second(n), pipelineAt(n, max(0, n-counted), max(0, n-stored), max(0, n-searchable))))
			for step, pair := range [][2]float64{{got.Counted, float64(counted)}, {got.Stored, float64(stored)}, {got.Searchable, float64(searchable)}} {
				// It is exact while no mark has been dropped, and after that errs only on the safe side.
				least := min(pair[1], float64(n))
				if most := map[bool]float64{true: least, false: 1.1 * least}[searchable < maxMarks]; pair[0] < least || pair[0] > most {
					t.Fatalf("with delays %v, step %d is %v s old at second %d", delays, step, pair[0], n)
				}
			}
			if len(w.count.marks)+len(w.store.marks)+len(w.index.marks) > 3*maxMarks {
				t.Fatal("the marks grow without bound")
			}
		}
	}
}

func TestAnIdlePipelineIsFreshAndAnUnreachableOneIsNot(t *testing.T) {
	w := startedAt(0)
	w.observe(at(second(0), pipelineAt(5, 5, 5, 5)))
	if got := w.observe(at(second(600), pipelineAt(5, 5, 5, 5))); got.Searchable != 0 {
		t.Errorf("idle: %+v", got)
	}
	if got := w.observe(at(second(620), &reading{})); got.Counted != 20 || got.Searchable != 20 {
		t.Errorf("with the backends down: %+v", got)
	}
	w.observe(at(second(621), pipelineAt(900, 5, 5, 5)))
	if got := w.observe(at(second(622), pipelineAt(1, 1, 1, 1))); got.Counted != 0 {
		t.Errorf("after the topic was recreated: %+v", got)
	}
}

func TestARestartIsNoBurst(t *testing.T) {
	var m meter
	a, b := counter{"serve", "a"}, counter{"serve", "b"}
	for n, c := range []struct {
		totals map[counter]int64
		want   float64
	}{
		{map[counter]int64{a: 1000}, -1},
		{map[counter]int64{a: 1010}, 10},
		{map[counter]int64{a: 1020, b: 1e6}, 10},
		{nil, -1},
		{map[counter]int64{a: 1040, b: 1e6}, -1},
		{map[counter]int64{a: 1050, b: 0}, 10},
		{map[counter]int64{b: 50}, 20},
	} {
		if got, known := m.observe(second(int64(n)), c.totals)["serve"]; known != (c.want >= 0) || known && got != c.want {
			t.Errorf("reading %d gives %v, want %v", n, got, c.want)
		}
	}
	if got := m.observe(second(60), map[counter]int64{b: 50})["serve"]; got != 0 || len(m.recent) != 1 {
		t.Errorf("after a quiet minute: %v", got)
	}
}

func TestOnlyTheSlowStageIsBlamed(t *testing.T) {
	w, c := startedAt(0), overviewBuilder{workers: workersWithout("content")}
	pace := map[string]any{"index": map[string]any{"written": 40, "reason": "at the floor"}}
	var v *Overview
	for n := range int64(400) {
		r := at(second(n), pipelineAt(n, n, 0, 0))
		r.Freshness = w.observe(r)
		r.Freshness.Target = 60
		r.Processes = []Process{{Workers: []string{"aggregate", "stats", "index", "serve"}, Metrics: pace}, {Workers: []string{"index", "capture"}, Metrics: pace}}
		r.Problems = []health.Problem{{Worker: "capture", Stopped: true}, {Worker: "recall"}}
		v = c.observe(r)
	}
	want := map[string]State{"events": OK, "content": Off, "capture": Stopped, "aggregate": OK, "stats": Behind, "index": OK, "history": Absent, "serve": Troubled}
	if len(v.Stages) != len(want) {
		t.Errorf("the stages are %+v", v.Stages)
	}
	for _, s := range v.Stages {
		if s.State != want[s.Name] {
			t.Errorf("%s is %s, want %s", s.Name, s.State, want[s.Name])
		}
	}
	if l := v.Limiter; l.Written != 80 || len(l.Reasons) != 1 || len(v.Points) != 301 {
		t.Errorf("the limiter is %+v, and there are %d points", l, len(v.Points))
	}
}

func TestAWatcherStopsReadingWhenNobodyAsks(t *testing.T) {
	w, first := NewWatcher(nil), &Overview{}
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	for range 2 {
		if _, err := w.Overview(gone); !errors.Is(err, context.Canceled) {
			t.Fatalf("it answered with no reading: %v", err)
		}
		interested := w.publish(first)
		if got, err := w.Overview(gone); !interested || got != first || err != nil {
			t.Fatalf("after a reading: %v, %v, %v", interested, got, err)
		}
		w.asked = w.asked.Add(-2 * watchFor)
		if w.publish(first) {
			t.Fatal("it keeps reading although nobody asks")
		}
	}
}
