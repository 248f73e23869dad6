package main

import (
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestAStretchLeavesOutTheWarmUpAndTheEnd(t *testing.T) {
	for name, c := range map[string]struct{ step, from, to int64 }{
		"fast, by shares": {step: 100, from: 400, to: 1000},
		"slow, by time":   {step: 10, from: 130, to: 230},
	} {
		m := stretchFinder{total: 1000, warmUp: jvmWarmUp, warmFor: 12 * time.Second, maxLength: 10 * time.Second}
		for i := int64(1); ; i++ {
			if m.add(sample{time.Unix(i, 0), i * c.step, usage{cpu: time.Minute + time.Duration(2*i)*time.Second}}) {
				break
			}
		}
		if m.from.done != c.from || m.to.done != c.to || m.perSecond() != float64(c.step) || m.perCPUSecond() != float64(c.step)/2 {
			t.Errorf("%s: %+v", name, m.stretch)
		}
	}
}

func TestAWholeStretchGoesFromTheStartToTheLastEvent(t *testing.T) {
	f := stretchFinder{total: 1000, whole: true, warmUp: nativeWarmUp}
	for i, done := range []int64{300, 600, 990, 1000} {
		if complete := f.add(sample{time.Unix(int64(i), 0), done, usage{cpu: time.Duration(i+1) * time.Second}}); complete != (done == 1000) {
			t.Fatalf("at %d, complete is %v", done, complete)
		}
	}
	if f.perCPUSecond() != 250 {
		t.Errorf("%+v", f.stretch)
	}
}

func TestASubsetMergesIntoSavedResults(t *testing.T) {
	dir := t.TempDir()
	open := func() *report {
		r, err := openReport(dir)
		if err != nil {
			t.Fatal(err)
		}
		return r
	}
	first := open()
	for _, v := range []float64{90, 10, 20} {
		first.add("window_cpu", freshet, v)
	}
	first.add("window_cpu", "flink-sql", 2)
	first.add("window_cpu", "streams", 4)
	first.add("window_memory", freshet, 50)
	first.add("window_memory", "flink-sql", 900)
	first.add("window_memory", "streams", 300)
	if got := find(first.compared, "window_cpu"); got.Freshet != 20 || got.Ratio != 5 {
		t.Errorf("at first: %+v", got)
	}
	open().add("window_cpu", freshet, 40)

	for name, ratio := range map[string]float64{"window_cpu": 10, "window_memory": 6} {
		if got := find(open().compared, name); got.Ratio != ratio || got.BestPeer != "streams" {
			t.Errorf("after merging: %+v", got)
		}
	}
	svg, err := os.ReadFile(filepath.Join(dir, "docs/bench.svg"))
	if err != nil || xml.Unmarshal(svg, new(struct{})) != nil || !strings.Contains(string(svg), ">10×<") {
		t.Errorf("the chart: %v\n%s", err, svg)
	}
}

func TestTotalsDifferOnAnyMissingOrExtraCount(t *testing.T) {
	of := func(lines string) *totals {
		all := newTotals()
		for line := range strings.FieldsSeq(lines) {
			var p pane
			var c counts
			if _, err := fmt.Sscanf(line, "%1s,%d,%d,%d,%d,%d,%d,%d", &p.video, &p.minute, &c[0], &c[1], &c[2], &c[3], &c[4], &c[5]); err != nil {
				t.Fatal(err)
			}
			all.add(p, c)
		}
		return all
	}
	want := of("7,100,2,0,1,0,0,500")
	for lines, same := range map[string]bool{
		"7,100,1,0,0,0,0,0 7,100,1,0,1,0,0,500": true,
		"7,101,2,0,1,0,0,500":                   false,
		"7,100,2,0,1,0,0,501":                   false,
		"7,100,2,0,1,0,0,500 8,100,1,0,0,0,0,0": false,
		"":                                      false,
	} {
		if err := of(lines).differ(want); (err == nil) != same {
			t.Errorf("%q: %v", lines, err)
		}
	}
}

func TestATenthOfTheEventsAreSentAgainUnchanged(t *testing.T) {
	const n = 5000
	first, copies := map[[16]byte]string{}, 0
	for e := range withRetries(n, traffic(n, 1000, 1)) {
		record := e.record("events", repeatPartitions)
		var read struct {
			ID string `json:"message_id"`
		}
		if err := json.Unmarshal(record.Value, &read); err != nil || len(read.ID) != 36 {
			t.Fatalf("%s: %v", record.Value, err)
		}
		switch earlier, seen := first[e.id]; {
		case !seen:
			first[e.id] = string(record.Value)
		case earlier == string(record.Value):
			copies++
		}
	}
	if len(first) != n || copies != n/10 {
		t.Errorf("%d events and %d copies", len(first), copies)
	}
}

func TestProgressIsTheLastCompleteLine(t *testing.T) {
	for output, want := range map[string]int64{"": 0, "read 5\na warning\nread 70\nread the manual\n": 70, "read 5\nread 70": 5} {
		if got, _ := (&process{output: []byte(output)}).read(); got != want {
			t.Errorf("%q gives %d", output, got)
		}
	}
}

func TestAScopeCleansUpOnlyItsOwnAndInReverse(t *testing.T) {
	r, order := &rig{}, ""
	add := func(name string) { r.cleanup(func(context.Context) error { order += name; return nil }) }
	endOuter := r.scope()
	add("a")
	endInner := r.scope()
	add("b")
	add("c")
	endInner()
	add("d")
	endOuter()
	if order != "cbda" {
		t.Errorf("the order was %s", order)
	}
}

func TestAnInProcessPeerDoesEachItemOnceAndItsFailureRecordsNothing(t *testing.T) {
	for _, failure := range []error{nil, errors.New("refused")} {
		report, err := openReport(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		r := &rig{options: &options{tiny: true, only: []string{"stats_rate"}}, report: report}
		var sum atomic.Int64
		w := workload{label: "stats_rate", total: 1 + 2 + 3 + 4 + 5, progress: func() (int64, error) { return sum.Load(), nil }}
		err = r.timeInProcess(t.Context(), "hincrby", w, 3, 5, func(_ context.Context, i int) error {
			sum.Add(int64(i + 1))
			return failure
		})
		recorded := find(report.compared, "stats_rate") != nil
		if !errors.Is(err, failure) || recorded != (failure == nil) || recorded && sum.Load() != w.total {
			t.Errorf("with the failure %v: the sum is %d, recorded is %v, and the error is %v", failure, sum.Load(), recorded, err)
		}
	}
}
