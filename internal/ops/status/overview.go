package status

import (
	"cmp"
	"slices"
	"time"

	"freshet/internal/health"
)

// Overview is a Status with what takes a series of readings to know: rates, and the recent past.
// A number that is not known is nil.
type Overview struct {
	At        time.Time `json:"at"`
	Status    Status    `json:"status"`
	Freshness Freshness `json:"freshness"`
	Stages    []Stage   `json:"stages"`
	Limiter   *Limiter  `json:"limiter"`
	// Outcomes has the events read per second, by what became of them. It is empty while that is not known.
	Outcomes map[string]float64 `json:"outcomes"`
	// Recall has the answers per second from each cache level, and the failures per second.
	Recall map[string]float64 `json:"recall"`
	Points []Point            `json:"points"`
	Shards []Shard            `json:"-"`
}

// Stage is one worker, summed over all processes. The stage "events" stands for the behaviour topics.
type Stage struct {
	Name      string `json:"name"`
	State     State  `json:"state"`
	Processes int    `json:"processes"`
	// Rate, which is per second, and Lag count the stage's input records. For the index worker they count videos.
	// The aggregate worker's Rate counts events, of which a record may hold many.
	Rate *float64 `json:"rate"`
	Lag  *int64   `json:"lag"`
	// Delay is the stage's own share of the freshness.
	Delay *float64 `json:"delay_seconds"`
}

// State is a stage's health.
type State string

// The states.
const (
	OK       State = "ok"
	Behind   State = "behind"  // it alone takes longer than the freshness target
	Warned   State = "warning" // it works, and has something to tell an operator
	Troubled State = "problem" // it is trying again
	Stalled  State = "stalled" // it has input, and makes no progress
	Stopped  State = "stopped" // it needs an operator
	Absent   State = "absent"  // no process runs it
	Off      State = "off"     // the settings give it nothing to do
	Unknown  State = "unknown" // a backend does not answer
)

// Limiter is the sum of the index workers' limiters, in documents per second.
type Limiter struct {
	Arrivals float64  `json:"arrivals"`
	Written  float64  `json:"written"`
	Rate     float64  `json:"rate"`
	Cap      float64  `json:"cap"`
	Reasons  []string `json:"reasons"`
}

// Point is one moment of the charts.
type Point struct {
	TS        int64    `json:"ts"`
	Events    *float64 `json:"events"`
	Arrivals  *float64 `json:"arrivals"`
	Written   *float64 `json:"written"`
	Limit     *float64 `json:"limit"`
	Freshness float64  `json:"freshness"`
}

// chartFor is how far back the points reach.
const chartFor = 5 * time.Minute

var recallOutcomes = []string{"local", "redis", "stale", "miss", "failed"}

// overviewBuilder makes overviews of a series of readings.
type overviewBuilder struct {
	workers Workers
	meter   meter
	points  []Point
}

func (o *overviewBuilder) observe(r *reading) *Overview {
	v := &Overview{At: r.at.UTC(), Status: r.Status, Freshness: r.Freshness, Shards: r.eachShard(), Recall: map[string]float64{}}
	totals, events := map[counter]int64{}, Stage{Name: "events", State: Unknown}
	if r.Backends.Kafka {
		totals[counter{name: events.Name}], events.State = r.Events.Received, OK
		for outcome, n := range r.Events.Outcomes() {
			totals[counter{name: "events " + outcome}] = n
		}
	}
	for _, w := range o.workers {
		if done := r.backlog(w).done; done != nil {
			totals[counter{name: w.Name}] = *done
		}
	}
	for _, p := range r.Processes {
		m := ReadMetrics(p.Metrics)
		v.addLimiter(m)
		addTotals(totals, p.ID+p.Started.String(), m)
	}
	rates := o.meter.observe(r.at, totals)
	for _, outcome := range recallOutcomes {
		v.Recall[outcome] = rates["recall "+outcome]
	}
	v.Outcomes = map[string]float64{}
	for outcome := range r.Events.Outcomes() {
		if rate, known := rates["events "+outcome]; known {
			v.Outcomes[outcome] = rate
		}
	}
	events.Rate = lookUp(rates, events.Name)
	point := Point{TS: r.at.UnixMilli(), Freshness: v.Freshness.Searchable, Events: events.Rate}
	if l := v.Limiter; l != nil {
		rates["index"], point.Arrivals, point.Written, point.Limit = l.Written, &l.Arrivals, &l.Written, &l.Rate
	}
	o.points = slices.DeleteFunc(append(o.points, point), func(p Point) bool { return p.TS < point.TS-chartFor.Milliseconds() })
	v.Points, v.Stages = slices.Clone(o.points), []Stage{events}
	for _, w := range o.workers {
		if !w.Hidden {
			v.Stages = append(v.Stages, r.stage(w, lookUp(rates, cmp.Or(w.ReportsAs, w.Name))))
		}
	}
	return v
}

// addTotals adds the totals that one process has published, under the names that they were published with.
func addTotals(totals map[counter]int64, source string, m Metrics) {
	if m.Capture != nil {
		totals[counter{"capture", source}] = m.Capture.Changes
	}
	if m.Recall != nil {
		all := m.Recall.Failed
		for level, n := range m.Recall.Answers {
			totals[counter{"recall " + level, source}], all = n, all+n
		}
		totals[counter{"recall failed", source}], totals[counter{"recall", source}] = m.Recall.Failed, all
	}
}

func (v *Overview) addLimiter(m Metrics) {
	if m.Index == nil {
		return
	}
	if v.Limiter == nil {
		v.Limiter = &Limiter{}
	}
	l, one := v.Limiter, m.Index
	l.Arrivals, l.Written = round(l.Arrivals+one.Arrivals), round(l.Written+one.Written)
	l.Rate, l.Cap = round(l.Rate+one.Rate), round(l.Cap+one.Cap)
	if !slices.Contains(l.Reasons, one.Reason) {
		l.Reasons = append(l.Reasons, one.Reason)
	}
}

func (r *reading) stage(w Worker, rate *float64) Stage {
	b := r.backlog(w)
	s := Stage{Name: w.Name, State: OK, Processes: r.Running(w.Name), Rate: rate, Lag: b.lag, Delay: b.delay}
	own := func(p health.Problem) bool { return p.Worker == w.Name || p.Worker == cmp.Or(w.ReportsAs, w.Name) }
	var troubled, stalled, stopped bool
	for _, p := range r.Problems {
		if own(p) {
			troubled, stalled, stopped = troubled || !p.Stalled, stalled || p.Stalled, stopped || p.Stopped
		}
	}
	switch {
	case stopped:
		s.State = Stopped
	case troubled:
		s.State = Troubled
	case stalled:
		s.State = Stalled
	case w.Off:
		s.State = Off
	case !r.Backends.Redis:
		s.State = Unknown
	case s.Processes == 0:
		s.State = Absent
	case !r.Backends.Kafka && w.Input != Requests:
		s.State = Unknown
	case s.Delay != nil && *s.Delay > r.Freshness.Target, w.Input == ShardLogs && r.Stats.Rebuilding > 0:
		s.State = Behind
	case slices.ContainsFunc(r.Warnings, own):
		s.State = Warned
	}
	return s
}

func lookUp(rates map[string]float64, name string) *float64 {
	rate, ok := rates[name]
	return when(ok, rate)
}
