package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// effect is a kind of request by which a process changes or reads the world.
type effect string

const (
	commit  effect = "commit"
	produce effect = "produce"
	script  effect = "script"
	queue   effect = "script of the index worker"
	bulk    effect = "bulk"
	store   effect = "archive"
	other   effect = "other"
)

// action is what a fault does.
type action string

// Actions that wait in a process for one of its effects.
const (
	crashBefore action = "crash before"
	crashAfter  action = "crash after"
	freeze      action = "freeze the process at"
	delay       action = "delay"
	refuse      action = "lose"
	loseReply   action = "lose the reply to"
	repeat      action = "repeat"
	overtake    action = "have a retry overtake"
	abandon     action = "time out, and later deliver,"
	suspend     action = "suspend the host at"
)

// Actions that happen at once.
const (
	restart  action = "stop and start"
	scale    action = "start or stop a third process"
	cutLinks action = "cut all links to Kafka"
	mark     action = "copy Redis to its replica"
	failover action = "promote Redis's replica"
	flush    action = "flush Redis"
	evict    action = "evict a key"
	pushBack action = "have the index push back"
	skew     action = "set the clock of"
	leap     action = "let time pass"
	misset   action = "set far wrong the clock of"
	expire   action = "have the brokers trim and compact"
	outage   action = "switch everything off"
	runJob   action = "run"
	raceJobs action = "run at once"
	turnOn   action = "turn the features on, starting with"
)

// retried is an event that was sent again, for the tally.
const retried action = "an event was sent again"

// plot is the kind of traffic that a world has.
type plot struct {
	// repeats is set if events have ids, and some are sent again.
	repeats bool
	// sdk is set if there is a user's topic beside Freshet's own. It implies repeats.
	sdk bool
	// rekeyed is set if that topic has no keys, and mistaken if it is first counted under a wrong mapping.
	rekeyed, mistaken bool
	options
	// midway is set if the world starts with no features, and a rolling restart turns them on.
	midway bool
}

// fault is one line of a schedule.
type fault struct {
	at     time.Duration
	action action
	slot   int
	// effect, if set, makes the fault wait for an effect of that kind, after letting skip of them pass.
	effect effect
	skip   int
	// span is how long the fault lasts in the bubble.
	span time.Duration
	// gap is how much true time passes, or by how much a clock is wrong.
	gap time.Duration
	// slow holds up the caller of an overtaken request until its first copy has landed.
	// A host that was suspended wakes, if it is set, with its clock as it was.
	slow bool
	jobs []job
}

func (f fault) String() string {
	text := fmt.Sprintf("%6v  slot %d: %s", f.at, f.slot, f.action)
	if f.effect != "" {
		text += fmt.Sprintf(" %s number %d", f.effect, f.skip+1)
	}
	if f.jobs != nil {
		text += fmt.Sprint(" ", f.jobs)
	}
	if f.slow {
		text += ", slowly"
	}
	if f.gap != 0 {
		text += fmt.Sprintf(", by %v", f.gap)
	}
	return text + fmt.Sprintf(" (%v)", f.span)
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func upTo(r *rand.Rand, d time.Duration) time.Duration {
	return time.Duration(r.Int64N(d.Milliseconds())) * time.Millisecond
}

const day = 24 * time.Hour

// The actions that wait for an effect, and those that happen at once. One that is listed twice is twice as likely.
var (
	traps = []action{crashBefore, crashAfter, freeze, freeze, delay, refuse, loseReply, repeat, overtake, abandon, suspend}
	blows = []action{restart, scale, cutLinks, mark, failover, failover, flush, evict, pushBack, skew, leap, misset, expire, runJob}
)

// themes are the actions that some schedules dwell on. Among faults of every kind, the next
// rebuild of Redis or the next restart would usually repair what these broke before it is checked.
var themes = [][]action{
	{overtake, overtake, abandon},
	{misset, misset, skew, leap, restart},
	{suspend, suspend, expire, expire, outage, flush},
	{runJob, raceJobs, crashAfter, crashAfter, freeze, restart},
}

// newSchedule is a pure function of r's seed.
func newSchedule(r *rand.Rand) (p plot, schedule []fault) {
	var theme []action
	if n := r.IntN(2 * len(themes)); n < len(themes) {
		theme = themes[n]
	}
	// Retention deletes only events without ids, and jobs are best tried where there is something to correct.
	dwellsOnJobs := slices.Contains(theme, raceJobs)
	p.repeats = dwellsOnJobs || r.IntN(4) > 0 && (!slices.Contains(theme, expire) || r.IntN(3) == 0)
	p.sdk = dwellsOnJobs || p.repeats && r.IntN(2) == 0
	p.rekeyed, p.mistaken = p.sdk && r.IntN(3) > 0, p.sdk && (dwellsOnJobs && r.IntN(4) > 0 || r.IntN(6) == 0)
	if r.IntN(6) > 0 {
		p.options = newOptions(r)
		p.midway = !p.none() && r.IntN(4) == 0
	}
	jobs := 0
	for at := upTo(r, time.Second); at < stormFor; at += upTo(r, 900*time.Millisecond) {
		f := fault{at: at, slot: r.IntN(2), span: upTo(r, 3*sessionTimeout), action: pick(r, pick(r, traps, traps, traps, blows, blows)...)}
		if theme != nil && r.IntN(8) > 0 {
			f.action = pick(r, theme...)
		}
		if slices.Contains(traps, f.action) {
			f.effect, f.skip = pick(r, commit, commit, produce, produce, script, script, queue, bulk, store), r.IntN(4)
		}
		switch f.action {
		case overtake, abandon:
			f.effect, f.span, f.slow = pick(r, script, queue, queue), f.span/2, f.action == overtake && r.IntN(4) > 0
		case skew:
			f.gap = upTo(r, 2*maxSkew) - maxSkew
		case misset:
			f.gap = pick[time.Duration](r, -1, 1) * (time.Hour + upTo(r, pick(r, 12*time.Hour, 10*day)))
		case leap:
			f.gap = upTo(r, pick(r, 5*time.Minute, 2*time.Hour))
		case suspend:
			f.span, f.gap = sessionTimeout*3/2+f.span/2, time.Minute+upTo(r, pick(r, time.Hour, time.Hour, day, 3*day))
			if f.gap > maxSkew && f.gap < 2*maxSkew { // the model knows only clocks that are clearly right or clearly wrong
				f.gap += maxSkew
			}
			f.slow = r.IntN(2) == 0
		case runJob, raceJobs:
			// Were there many, the last would repair what the others broke.
			jobs++
			if jobs > 2 {
				continue
			}
			f.jobs = []job{newJob(r, r.IntN(5) == 0)}
			if f.action == raceJobs {
				f.jobs = newRace(r)
			}
		case outage:
			if slices.ContainsFunc(schedule, func(f fault) bool { return f.action == outage }) {
				continue
			}
			f.gap = pick(r, upTo(r, 3*day), keptFor+upTo(r, 3*day))
			if !p.repeats && f.gap < 2*day { // only in these worlds can retention overtake the workers
				f.gap += keptFor
			}
		}
		schedule = append(schedule, f)
	}
	if p.midway {
		i := r.IntN(len(schedule))
		schedule = slices.Insert(schedule, i, fault{at: schedule[i].at, action: turnOn, slot: r.IntN(2), span: upTo(r, 2*sessionTimeout)})
	}
	return p, schedule
}
