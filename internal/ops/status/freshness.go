package status

import (
	"slices"
	"time"

	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/sinks/shard"
)

// maxMarks is the most marks that one step keeps.
const maxMarks = 128

// Freshness has an age for each of the three steps from an event to the index. All input that is
// older than a step's age has passed that step.
type Freshness struct {
	Counted    float64 `json:"counted_seconds"`
	Stored     float64 `json:"stored_seconds"`
	Searchable float64 `json:"searchable_seconds"`
	// Exact is Searchable for the small moves too, which index.large_move lets wait. Without that setting the two are equal.
	Exact float64 `json:"exact_seconds"`
	// Target is the greatest value that Searchable should have under the settings.
	Target float64 `json:"target_seconds"`
	// Known is false if input may have waited longer than these ages say.
	Known bool `json:"known"`
}

// mark pairs offsets with a time: once a step has reached goal, it has processed all input from before origin.
type mark[Goal any] struct {
	origin time.Time
	goal   Goal
}

// step tracks one worker's progress. Its marks are those that it has yet to reach, oldest first.
type step[Goal any] struct {
	marks []mark[Goal]
	// passed is the origin of the last mark reached.
	passed time.Time
	// guessed is set while passed is only the time at which watching began.
	guessed bool
}

func (s *step[Goal]) add(origin time.Time, goal Goal) {
	if n := len(s.marks); !s.guessed && !origin.After(s.passed) || n > 0 && !origin.After(s.marks[n-1].origin) {
		return // an earlier mark covers this origin, and will be reached sooner
	}
	// To make room, drop the mark whose neighbours are closest in time. A long backlog is then overstated a little.
	if len(s.marks) == maxMarks {
		gap := func(i int) time.Duration { return s.marks[i+1].origin.Sub(s.marks[i-1].origin) }
		least := 1
		for i := 2; i < maxMarks-1; i++ {
			if gap(i) < gap(least) {
				least = i
			}
		}
		s.marks = slices.Delete(s.marks, least, least+1)
	}
	s.marks = append(s.marks, mark[Goal]{origin, goal})
}

func (s *step[Goal]) advance(reached func(Goal) bool) {
	for len(s.marks) > 0 && reached(s.marks[0].goal) {
		s.passed, s.guessed, s.marks = s.marks[0].origin, false, s.marks[1:]
	}
}

// indexGoal is the shards' end offsets, with the set of shards that are known to have indexed up to them.
type indexGoal struct {
	ends []video.Offsets
	done map[shard.Queue]bool
}

// stopwatch measures freshness from a series of readings. It starts from the ages of the
// records that wait. From then on it compares offsets and uses only its own clock.
type stopwatch struct {
	started bool
	count   step[kafka.Positions]
	store   step[[]video.Offsets]
	index   step[indexGoal]
	exact   step[[]video.Offsets]
}

func (w *stopwatch) start(at time.Time, a ages) {
	w.started = true
	w.count.passed, w.count.guessed = at.Add(-a.count.longest), !a.count.known
	w.store.passed, w.store.guessed = at.Add(-max(a.count.longest, a.store.longest)), !a.store.known
	w.index.passed, w.index.guessed = at.Add(-max(a.count.longest, a.store.longest, a.index.longest)), !a.index.known
	w.exact.passed, w.exact.guessed = at.Add(-max(at.Sub(w.index.passed), a.exact.longest)), w.index.guessed
}

// observe advances the steps by one reading. A step whose offsets could not be read does not advance.
func (w *stopwatch) observe(r *reading) Freshness {
	at := r.at
	if r.counted != nil {
		w.count.add(at, r.eventEnds)
		w.count.advance(func(goal kafka.Positions) bool {
			for p, end := range goal {
				if r.counted[p] < min(end, r.eventEnds[p]) { // a recreated topic ends sooner
					return false
				}
			}
			return true
		})
	}
	if r.shardEnds != nil {
		w.store.add(w.count.passed, r.shardEnds)
		w.store.advance(func(goal []video.Offsets) bool {
			return !slices.ContainsFunc(r.shards, func(s shard.Summary) bool { return !s.Phase.Servable() || !s.Offsets.Covers(goal[s.Shard]) })
		})
		w.index.add(w.count.passed, indexGoal{r.shardEnds, map[shard.Queue]bool{}})
		w.index.advance(func(goal indexGoal) bool { return behind(r.shards, goal.ends, r.serving.ID, goal.done) == nil })
		w.exact.add(w.count.passed, r.shardEnds)
		w.exact.advance(func(goal []video.Offsets) bool {
			return !slices.ContainsFunc(r.shards, func(s shard.Summary) bool {
				return !s.Offsets.Covers(goal[s.Shard]) || s.HasSmallMoves(0, goal[s.Shard])
			})
		})
	}
	age := func(t time.Time) float64 { return round(at.Sub(t).Seconds()) }
	return Freshness{
		Counted: age(w.count.passed), Stored: age(w.store.passed), Searchable: age(w.index.passed), Exact: max(age(w.index.passed), age(w.exact.passed)),
		Known: r.Backends == Backends{true, true, true} && !w.count.guessed && !w.store.guessed && !w.index.guessed,
	}
}
