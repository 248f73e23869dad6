package status

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/sinks/shard"
	"freshet/sinks/topics/checkpoints"
	"freshet/sinks/topics/deltas"
)

// counting returns a settled deployment of two shards and two processes, which turned its features on an hour ago.
func counting(f video.Features) *reading {
	r := pipelineAt(1, 1, 1, 1)
	r.at = time.Date(2026, 12, 25, 12, 30, 0, 0, time.UTC)
	started := r.at.Add(-time.Hour)
	r.Stats.Shards, r.states = 2, make(shard.States, 2)
	for n := range r.states {
		head, minute := &r.states[n].Head, started.Unix()/60+int64(n)
		head.Phase, head.Features = shard.Ready, head.Features.With(f.Options(), minute, minute)
		head.Features.Summed = true
		r.Processes = append(r.Processes, Process{PID: n, Workers: []string{"aggregate", "stats"}, Started: started, Features: f})
	}
	return r
}

func TestFeaturesSaySinceWhenTheyAreCounted(t *testing.T) {
	list := func(r *reading) string {
		r.judgeFeatures(workersWithout(), video.Features{}, nil) // as `freshet status` with no settings
		text, _ := json.Marshal(r.Status)
		_, features, _ := strings.Cut(string(text), `"features":{"on":`)
		features, _, _ = strings.Cut(features, `},"index"`)
		return features
	}
	old, lacking := counting(video.Features{Month: true, Viewers: true}), counting(video.Features{Users: true})
	old.at = old.at.AddDate(0, 0, 31)
	lacking.states[1].Head.Features = video.Kept{}
	for want, r := range map[string]*reading{
		"": counting(video.Features{}),
		`[{"name":"30d","counted":true,"since":"2026-12-18T12:00:00Z"},{"name":"authors","counted":true,"since":null},` +
			`{"name":"viewers","counted":true,"since":"2026-12-25T11:31:00Z"}],"fill_in":"freshet backfill --recount --since 30d"`: counting(video.Features{Month: true, Authors: true, Viewers: true}),
		`[{"name":"30d","counted":true,"since":null},{"name":"viewers","counted":true,"since":null}]`: old,
		`[{"name":"users","counted":false,"since":null}]`:                                             lacking,
	} {
		if got := list(r); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestALastingDisagreementAboutFeaturesIsAWarning(t *testing.T) {
	on, off := video.Features{Viewers: true}, video.Features{}
	turnOff := func(r *reading) { r.Processes[0].Features, r.Processes[1].Features = off, off }
	for name, c := range map[string]struct {
		change   func(*reading)
		own      video.Features
		unmapped []string
		want     string
	}{
		"all agree":                   {own: on},
		"the command has no settings": {},
		"the command has others":      {own: video.Features{Users: true}, want: "this command's settings and the running processes differ in users, viewers"},
		"a process differs":           {change: func(r *reading) { r.Processes[0].Features = off }, want: "differ in viewers"},
		"a rolling restart":           {change: func(r *reading) { r.Processes[0].Features, r.Processes[1].Started = off, r.at }},
		"history has no use for them": {change: func(r *reading) { r.Processes[1].Features, r.Processes[1].Workers = off, []string{"history"} }},
		"a shard lacks one":           {change: func(r *reading) { r.states[1].Head.Features = video.Kept{} }, want: "viewers, which some shards do not count"},
		"a shard is being rebuilt":    {change: func(r *reading) { r.states[1] = shard.State{} }},
		"turned off, with no events":  {change: turnOff},
		"turned off, and still sent": {change: func(r *reading) {
			turnOff(r)
			r.checkpoints = map[kafka.Partition]checkpoints.Checkpoint{{}: {Sent: deltas.Sent{Clock: r.at.Unix() / 60}}}
		}, want: "the shards count viewers, which the settings lack"},
		"a dimension is not mapped": {unmapped: []string{"surface"}, want: "no topic's attrs have surface"},
		"and events are posted":     {unmapped: []string{"surface"}, change: func(r *reading) { r.readsCanonical = true }},
	} {
		r := counting(on)
		if c.change != nil {
			c.change(r)
		}
		r.judgeFeatures(workersWithout(), c.own, c.unmapped)
		if said := fmt.Sprint(r.Warnings); (len(r.Warnings) == 0) != (c.want == "") || !strings.Contains(said, c.want) {
			t.Errorf("%s: %s", name, said)
		}
	}
}
