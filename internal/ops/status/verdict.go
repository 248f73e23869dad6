package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"freshet/internal/health"
	"freshet/sinks/index"
)

// Verdict is a deployment's health in one word. The status, the metrics and the dashboard all show this one.
type Verdict string

// The verdicts.
const (
	// Fine: every stage keeps up with its input.
	Fine Verdict = "ok"
	// Warning: the stages work, but an operator should look.
	Warning Verdict = "warning"
	// Failing: some input is not being processed, or something that was acknowledged is missing.
	Failing Verdict = "problem"
)

// finding makes a problem or warning that the status found itself, since no single worker could report it.
func (r *reading) finding(subject, reason string) health.Problem {
	return health.Problem{Worker: "status", Subject: subject, Reason: reason, Since: r.at.UTC()}
}

func (r *reading) problem(subject, format string, args ...any) {
	r.Problems = append(r.Problems, r.finding(subject, fmt.Sprintf(format, args...)))
}

func (r *reading) warn(subject, format string, args ...any) {
	r.Warnings = append(r.Warnings, r.finding(subject, fmt.Sprintf(format, args...)))
}

// judge adds the workers' problems and warnings to those of the backends, causes first, and gives the verdict.
func (r *reading) judge(workers Workers, target time.Duration) {
	r.Freshness.Target = target.Seconds()
	// The list of processes is in Redis, so without Redis it is not known which workers run.
	if r.Backends.Redis {
		r.findAbsent(workers)
		r.addReports()
		r.findUnowned(workers)
	}
	if r.lacksIndex() {
		r.problem("index", "%v: the index worker creates the first one, and `freshet reindex` replaces one that was deleted", index.ErrNoIndex)
	}
	if n, loader := r.Stats.Rebuilding, workers.readerOf(ShardLogs); n > 0 && r.Running(loader) > 0 {
		r.problem("shards", "%s is loading %d of %d shards from Kafka into Redis; their videos cannot be read until it is done", loader, n, r.Stats.Shards)
	}
	if f := r.Freshness; f.Target > 0 && f.Searchable > f.Target && len(r.Problems) == 0 {
		r.warn("freshness", "input takes %v to become searchable, and the target is %v; most of the delay is in %s, "+
			"which may need more processes", time.Duration(f.Searchable)*time.Second, target, workers.readerOf(f.slowest()))
	}
	if err := r.delivery.Err(); err != nil {
		r.problem("lost counts", "%v", err)
	}
	r.findUnknown()
	r.findIgnored()

	r.Verdict = Fine
	if len(r.Problems) > 0 {
		r.Verdict = Failing
	} else if len(r.Warnings) > 0 {
		r.Verdict = Warning
	}
	r.Healthy = r.Verdict != Failing
	// In JSON an empty list must not be null.
	r.Problems, r.Warnings = append([]health.Problem{}, r.Problems...), append([]health.Problem{}, r.Warnings...)
}

// slowest returns the input of the step that adds the most delay.
func (f Freshness) slowest() Input {
	switch counting, storing, indexing := f.Counted, f.Stored-f.Counted, f.Searchable-f.Stored; max(counting, storing, indexing) {
	case counting:
		return Uncounted
	case storing:
		return ShardLogs
	}
	return DueVideos
}

// A few ids that the catalogue lacks are usual, since a video's first events can overtake its row.
// They get a warning once there are manyUnknown of them and they exceed unknownShare of the catalogue.
const manyUnknown, unknownShare = 1000, 0.1

func (r *reading) findUnknown() {
	const remedy = "load the catalogue, or check the mapping of video_id"
	switch u := r.Stats.Unknown; {
	case u.Dropped > 0 && r.at.Sub(time.Unix(60*u.DroppedAt, 0)) < time.Hour:
		r.warn("unknown ids", "stats.max_unknown has dropped %d counts of ids that are not in the catalogue: %s", u.Dropped, remedy)
	case u.Videos >= manyUnknown && float64(u.Videos) > unknownShare*float64(r.Stats.Rows):
		r.warn("unknown ids", "%d ids have events and are not in the catalogue, and each takes room in Redis: %s, "+
			"or bound them with stats.max_unknown", u.Videos, remedy)
	}
}

// addReports adds the problems and warnings that the processes have announced. A worker that has stopped comes first, since
// the others often only wait for it.
func (r *reading) addReports() {
	var problems []health.Problem
	for _, p := range r.Processes {
		problems, r.Warnings = append(problems, p.Problems...), append(r.Warnings, p.Warnings...)
	}
	rank := func(p health.Problem) int {
		switch {
		case p.Stopped:
			return 0
		case p.Stalled:
			return 2
		}
		return 1
	}
	slices.SortStableFunc(problems, func(a, b health.Problem) int { return cmp.Compare(rank(a), rank(b)) })
	// Every process makes the same check of Kafka as the status, so their reports would repeat the status's own.
	if slices.ContainsFunc(r.Problems, func(p health.Problem) bool { return p.Subject == "kafka" }) {
		problems = slices.DeleteFunc(problems, func(p health.Problem) bool { return p.Worker == "kafka" })
	}
	r.Problems = append(r.Problems, problems...)
}

// findAbsent reports the workers that no process runs. It is a warning until one of them has input waiting.
func (r *reading) findAbsent(workers Workers) {
	if len(r.Processes) == 0 {
		r.problem("workers", "no process is running: start one with `freshet run`")
		return
	}
	var absent []string
	var missed, waiting bool
	for _, w := range workers {
		if b := r.backlog(w); r.Running(w.Name) == 0 && (b.expected || w.Suggested) {
			absent = append(absent, w.Name)
			missed, waiting = missed || b.expected, waiting || b.expected && b.waiting
		}
	}
	names, command := strings.Join(absent, ", "), "`freshet run "+strings.Join(absent, " ")+"`"
	if waiting {
		r.problem("workers", "no process runs %s, and input is waiting: start %s", names, command)
	} else if missed {
		r.warn("workers", "no process runs %s: start %s", names, command)
	}
}

// findUnowned finds partitions that are assigned to a process that is frozen or dead. Such a
// process cannot report its own stall, and its group waits for kafka.session_timeout.
func (r *reading) findUnowned(workers Workers) {
	for _, w := range workers {
		b := r.backlog(w)
		unowned, settled := b.partitions, r.Running(w.Name) > 0 && !r.handingOver
		for _, p := range r.Processes {
			// A process that is still joining the group lists no partitions. It reports a slow join itself.
			n, joined := p.Partitions[w.Name]
			unowned, settled = unowned-n, settled && (joined || !slices.Contains(p.Workers, w.Name))
		}
		if unowned > 0 && settled && b.expected && b.waiting {
			r.Problems = append(r.Problems, health.Problem{Worker: w.Name, Since: r.at.UTC(), Stalled: true, Reason: fmt.Sprintf(
				"%d of its %d partitions belong to no running process. The others take them over within kafka.session_timeout; "+
					"if they do not, restart the process that has gone silent", unowned, b.partitions)})
		}
	}
}
