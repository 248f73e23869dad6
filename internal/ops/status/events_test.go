package status

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"freshet/internal/kafka"
	"freshet/sinks/topics/checkpoints"
	"freshet/sinks/topics/deltas"
)

// readingOf is a reading, at epoch, of partitions that have no lag.
func readingOf(partitions ...checkpoints.Checkpoint) *reading {
	r := at(epoch, pipelineAt(0, 0, 0, 0))
	r.checkpoints, r.Processes = map[kafka.Partition]checkpoints.Checkpoint{}, []Process{{}}
	for n, c := range partitions {
		p := kafka.Partition{Topic: "events", Number: int32(n)}
		r.checkpoints[p], r.eventEnds[p] = c, c.Offset
		r.Events.addPartition(c, c.Offset)
	}
	return r
}

func TestTheLookBackIsTheShortestOfThePartitionsWithIDs(t *testing.T) {
	covering := func(covered, within int64) checkpoints.Checkpoint {
		return checkpoints.Checkpoint{LookBack: checkpoints.LookBack{Offsets: 1, CoveredMS: covered, WithinMS: within}}
	}
	for want, partitions := range map[string][]checkpoints.Checkpoint{
		``: {{}, {}},
		`{"covered_seconds":1.5,"within_seconds":3600}`: {{}, covering(3_600_000, 3_600_000), covering(1500, 3_600_000), covering(60_000, 60_000)},
		`{"covered_seconds":0,"within_seconds":60}`:     {covering(0, 60_000), covering(60_000, 60_000), {}},
		`{"covered_seconds":60,"within_seconds":120}`:   {covering(60_000, 60_000), covering(60_000, 120_000)},
	} {
		for range 2 {
			var got map[string]json.RawMessage
			data, _ := json.Marshal(readingOf(partitions...).Events)
			if err := json.Unmarshal(data, &got); err != nil || string(got["look_back"]) != want {
				t.Errorf("got %s, want the look-back %s", data, want)
			}
			slices.Reverse(partitions)
		}
	}
}

func TestIgnoringNearlyEverythingIsAWarning(t *testing.T) {
	// partition last sent a count, and last read events, so long ago.
	partition := func(counted, ignored int64, sent, read time.Duration) checkpoints.Checkpoint {
		return checkpoints.Checkpoint{
			Tally:  checkpoints.Tally{Read: counted + ignored, Counted: counted, Ignored: ignored},
			Sent:   deltas.Sent{Clock: epoch.Add(-sent).Unix() / 60},
			Recent: checkpoints.Recent{At: epoch.Add(-read).UnixMilli(), Read: 500},
		}
	}
	dead, unknown := partition(1e6, 1000, time.Hour, 0), partition(1e6, 1000, 0, 0)
	dead.Recent.Dead, unknown.Sent = dead.Recent.Read, deltas.Sent{}
	type all = []checkpoints.Checkpoint
	for name, c := range map[string]struct {
		partitions all
		want       string
	}{
		"the first few":                       {all{partition(0, 99, 0, 0)}, ""},
		"most of a shared topic":              {all{partition(20, 980, 0, 0)}, ""},
		"nearly all":                          {all{partition(5, 995, 0, 0)}, "995 of the 1000 events read were ignored"},
		"all of one partition":                {all{partition(0, 1000, time.Hour, 0), partition(100, 0, 0, 0)}, ""},
		"all for the last five minutes":       {all{partition(1e6, 1000, 5*time.Minute, 0)}, ""},
		"all for the last hour":               {all{partition(1e6, 1000, time.Hour, 0)}, "none has added a count since 2027-01-15T07:01:00Z"},
		"the traffic has stopped":             {all{partition(1e6, 1000, 30*time.Minute, 30*time.Minute)}, ""},
		"all, but hours ago":                  {all{partition(1e6, 1000, 5*time.Hour, 2*time.Hour)}, ""},
		"the recent events were dead letters": {all{dead}, ""},
		"the last count's time is not known":  {all{unknown}, ""},
	} {
		r := readingOf(c.partitions...)
		r.judge(nil, time.Minute)
		if said := fmt.Sprint(r.Warnings); (r.Verdict == Fine) != (c.want == "") || !r.Healthy || !strings.Contains(said, c.want) {
			t.Errorf("%s: %s, with %s", name, r.Verdict, said)
		}
	}
}

func TestRatesTellEventsFromRecords(t *testing.T) {
	o := overviewBuilder{workers: Workers{{Name: "aggregate", Input: Uncounted}}}
	var v *Overview
	for n := range int64(3) {
		tally := checkpoints.Tally{Read: 31 * n, Counted: 16 * n, Expired: n, DeadLettered: 2 * n, Repeats: 4 * n, Ignored: 8 * n}
		v = o.observe(at(second(n), readingOf(checkpoints.Checkpoint{Offset: 3 * n, Tally: tally})))
	}
	want := map[string]float64{"counted": 16, "expired": 1, "dead_lettered": 2, "repeats": 4, "ignored": 8}
	if records, events := *v.Stages[0].Rate, *v.Stages[1].Rate; records != 3 || events != 31 || !maps.Equal(v.Outcomes, want) {
		t.Errorf("%v records and %v events a second, which were %v", records, events, v.Outcomes)
	}
	if v = o.observe(at(second(3), &reading{})); len(v.Outcomes) > 0 {
		t.Errorf("without Kafka the rates are %v", v.Outcomes)
	}
}
