package status

import (
	"maps"
	"slices"
	"strings"
	"time"

	"freshet/internal/features"
	"freshet/internal/video"
	"freshet/sinks/shard"
	"freshet/window"
)

// Features says which of the optional statistics are on. It is zero if none is.
type Features struct {
	On []Feature `json:"on"`
	// FillIn is the command that counts earlier events, if a feature lacks some.
	FillIn string `json:"fill_in,omitempty"`
}

// Feature is one option of video.Features.
type Feature struct {
	Name string `json:"name"`
	// Counted is set once every shard counts it.
	Counted bool `json:"counted"`
	// Since is the time before which events are missing from it. It is nil if none is, or if it is not Counted.
	Since *time.Time `json:"since"`
}

// settleFor is how long processes and shards may differ in their features, as they do during a rolling restart.
const settleFor = 5 * time.Minute

// fillFrom is, for each reach, a --since that covers all of it.
var fillFrom = [...]string{video.Week: "7d", video.Month: "30d", video.Always: "2000-01-01"}

// judgeFeatures reports the features of the newest process that uses them, since `freshet status` may have been
// run without the workers' settings. own are the observer's, and unmapped is as in Observer.
func (r *reading) judgeFeatures(workers Workers, own video.Features, unmapped []string) {
	users := slices.DeleteFunc(slices.Clone(r.Processes), func(p Process) bool {
		return p.FirstRelease || !slices.ContainsFunc(workers, func(w Worker) bool { return w.usesFeatures() && slices.Contains(p.Workers, w.Name) })
	})
	var heads []*shard.Head
	for i := range r.states {
		if head := &r.states[i].Head; head.Phase == shard.Ready {
			heads = append(heads, head)
		}
	}
	on := own
	if len(users) > 0 {
		on = users[len(users)-1].Features
		r.findDisagreement(workers, users, heads, own)
	}
	r.Features = listFeatures(on, heads, window.Minute(r.at.UnixMilli()))
	r.findUnmapped(unmapped)
}

func (w Worker) usesFeatures() bool { return w.Input != Topics && w.Input != Binlog }

func listFeatures(on video.Features, heads []*shard.Head, now int64) (list Features) {
	since := features.Since(on, heads, now)
	for _, id := range on.Options() {
		f := Feature{Name: video.OptionName(id), Counted: len(heads) > 0 && countedBy(heads, id) == len(heads)}
		oldest := on.Reach().Oldest(now)
		if f.Name == video.HorizonNames[video.LastMonth] {
			oldest = video.Month.Oldest(now)
		}
		if minute := since[f.Name]; f.Counted && minute > max(1, oldest) {
			f.Since, list.FillIn = new(time.Unix(60*minute, 0).UTC()), "freshet backfill --recount --since "+fillFrom[on.Reach()]
		}
		list.On = append(list.On, f)
	}
	return list
}

func countedBy(heads []*shard.Head, id string) (n int) {
	for _, head := range heads {
		if head.Features.Counts([]string{id}) {
			n++
		}
	}
	return n
}

// findDisagreement compares the newest of some processes with the others, with the observer's settings and with the shards.
func (r *reading) findDisagreement(workers Workers, processes []Process, heads []*shard.Head, own video.Features) {
	const remedy = "give every process and command the same stats settings"
	newest := processes[len(processes)-1]
	options := newest.Features.Options()
	// A process that restarts must not hide the disagreement, so its age is that of the oldest process like the newest.
	like := slices.IndexFunc(processes, func(p Process) bool { return differing(p.Features.Options(), options) == "" })
	for _, p := range processes {
		names := differing(p.Features.Options(), options)
		if names != "" && min(r.at.Sub(p.Started), r.at.Sub(processes[like].Started)) > settleFor {
			r.warn("features", "process %d on %s and process %d on %s differ in %s, so what is counted is incomplete: %s",
				p.PID, p.Host, newest.PID, newest.Host, names, remedy)
			return
		}
	}
	settled := newest.Started.Add(settleFor)
	if r.at.Before(settled) {
		return
	}
	if names := differing(own.Options(), options); names != "" && !own.IsZero() {
		r.warn("features", "this command's settings and the running processes differ in %s: %s, and restart the processes", names, remedy)
	}
	if len(heads) == 0 || r.Running(workers.readerOf(ShardLogs)) == 0 {
		return
	}
	if names := namesOf(options, func(id string) bool { return countedBy(heads, id) < len(heads) }); names != "" {
		r.warn("features", "the settings have %s, which some shards do not count: their events come from a process of the "+
			"first release, or from one with other settings. Upgrade it, or %s", names, remedy)
	}
	// A shard drops an option with its next delta, so one that was turned off rightly stays in a quiet shard.
	var sent int64
	for _, c := range r.checkpoints {
		sent = max(sent, c.Sent.Clock)
	}
	names := namesOf(slices.Sorted(maps.Keys(heads[0].Features.Since)), func(id string) bool {
		return !slices.Contains(options, id) && countedBy(heads, id) == r.Stats.Shards
	})
	if names != "" && r.Stats.Lag == 0 && sent > window.Minute(settled.UnixMilli()) {
		r.warn("features", "the shards count %s, which the settings lack: %s", names, remedy)
	}
}

// differing names the options that are in only one of two lists.
func differing(a, b []string) string {
	return namesOf(slices.Concat(a, b), func(id string) bool { return slices.Contains(a, id) != slices.Contains(b, id) })
}

// namesOf joins the names of the options that pass a test.
func namesOf(ids []string, test func(id string) bool) string {
	var names []string
	for _, id := range ids {
		if name := video.OptionName(id); test(id) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}

// findUnmapped warns of dimensions that no topic's mapping fills, unless canonical events, which may have any attr, are read too.
func (r *reading) findUnmapped(unmapped []string) {
	if len(unmapped) > 0 && r.Backends.Kafka && !r.readsCanonical {
		r.warn("dimensions", "no topic's attrs have %s, so every event counts as %q: map it under events.attrs",
			strings.Join(unmapped, ", "), video.Other)
	}
}
