package index

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"freshet/internal/health"
	"freshet/sinks/index"
	"freshet/sinks/shard"
)

const (
	// reportTransientAfter is how long a queue's writes may keep failing for a transient reason before that is reported.
	reportTransientAfter = 10 * time.Second
	// For yieldFor after a catalogue change, the serving index's fill queue gets one request of at most yieldingBatch videos
	// at a time. The engine has only a thread for each core, so several large requests would make the next change wait there.
	yieldFor      = 2 * time.Second
	yieldingBatch = 250
)

// destination is the worker's state for one index. Each index has its own rate limiter, requests in flight
// and errors, so that a failure in one index never slows the writes to another.
type destination struct {
	index.Target
	limiter *limiter
	report  health.Reporter

	// inFlight counts the batches that are being written, by class.
	inFlight [shard.Classes]int
	// busy are the queues that have a batch in flight. A queue can have only one, because Redis
	// accepts an acknowledgement only for the videos that it handed out last.
	busy map[shard.Queue]bool
	// resting has the time until which a queue is left alone, because it handed out none of the videos that it has due.
	// That happens until a damaged shard is rebuilt, and until the stats worker has estimated those videos' viewers again.
	resting map[shard.Queue]time.Time
	// failing are the queues whose latest batch failed.
	failing map[shard.Queue]failure
	// next is, for each class, the position in the list of shards at which the next batch starts, so that no shard starves.
	next [shard.Classes]int
	// spent is, for each class, when a batch last used up its tokens.
	spent [shard.Classes]time.Time
	// changed is when a batch of catalogue changes was last made.
	changed time.Time
	// hurried is set while somebody waits for the small moves of any shard. The other shards' decay waits meanwhile.
	hurried bool
}

func newDestination(s Settings, report health.Reporter) *destination {
	return &destination{
		limiter: newLimiter(s), report: report,
		busy: map[shard.Queue]bool{}, resting: map[shard.Queue]time.Time{}, failing: map[shard.Queue]failure{},
	}
}

// batches returns the batches that may be sent to this index now. Its queues are Backlogs[target] in each summary.
func (d *destination) batches(now time.Time, shards []shard.Summary, target int) (all []*batch) {
	settings, out := d.limiter.settings, 0
	for _, n := range d.inFlight {
		out += n
	}
	for class := range shard.Classes {
		// Catalogue changes may use one extra request, so that they never wait behind slow batches of other classes.
		limit := settings.Concurrency
		if class == shard.Catalog {
			limit++
		}
		// Tokens come back one by one. Using them at once would make a stream of tiny requests, each of which the engine syncs to disk.
		if class != shard.Catalog && now.Sub(d.spent[class]) < surveyEvery {
			continue
		}
		size := settings.Batch
		if class == shard.Fill && d.Serving && now.Sub(d.changed) < yieldFor {
			limit, size = 0, min(size, yieldingBatch)
		}
		// Each class may always have one request in flight. Otherwise a steady trickle in an early class
		// would take every request as it came free, and the later classes would never be written.
		for ; out < limit || d.inFlight[class] == 0; d.inFlight[class]++ {
			b := d.nextBatch(now, shards, target, class, size)
			if b == nil {
				break
			} else if class == shard.Catalog {
				d.changed = now
			}
			out++
			all = append(all, b)
		}
	}
	return all
}

// nextBatch makes a batch of up to room videos from the shards' queues of one class. It returns nil if they are empty or the rate limiter allows no write.
func (d *destination) nextBatch(now time.Time, shards []shard.Summary, target int, class shard.Class, room int) *batch {
	b := &batch{to: d, target: d.Target, class: class}
	start := d.next[class]
	for i := 0; i < len(shards) && room > 0; i++ {
		s := &shards[(start+i)%len(shards)]
		queue := shard.Queue{Shard: s.Shard, Target: d.ID, Class: class}
		due := s.Backlogs[target][class].Due
		if due == 0 || d.busy[queue] || now.Before(d.resting[queue]) || class == shard.Decay && d.hurried && !s.IsHurried(target) {
			continue
		}
		n := d.limiter.allow(now, class, min(due, room))
		if n < min(due, room) && (n > 0 || len(b.wants) > 0) {
			d.spent[class] = now
		}
		if n > 0 {
			d.next[class] = (start + i + 1) % len(shards)
		} else if last, failedBefore := d.failing[queue]; failedBefore && now.Sub(last.at) >= longestPause && !d.limiter.paused(now) {
			n = 1 // Retry one video above the rate limit, which may be tiny: only a success clears the reported failure.
		} else {
			continue
		}
		d.busy[queue], room = true, room-n
		b.wants = append(b.wants, shard.Want{Queue: queue, Count: n})
	}
	if len(b.wants) == 0 {
		return nil
	}
	return b
}

// release frees a finished batch's queues for the next batch, and records which of them failed.
func (d *destination) release(b *batch) {
	d.inFlight[b.class]--
	for _, want := range b.wants {
		delete(d.busy, want.Queue)
		last, failedBefore := d.failing[want.Queue]
		f, failed := b.failures[want.Shard]
		if !failed && b.done[want.Shard] == 0 {
			d.resting[want.Queue] = time.Now().Add(surveyEvery)
		}
		if !failed {
			delete(d.failing, want.Queue)
			continue
		}
		f.since = f.at
		if failedBefore && b.done[want.Shard] == 0 {
			f.since = last.since
		}
		d.failing[want.Queue] = f
	}
}

// survey returns how many videos are due in each class, and forgets the failures of queues that are empty or no longer owned.
func (d *destination) survey(shards []shard.Summary, target int) (due [shard.Classes]int) {
	waiting := map[shard.Queue]bool{}
	for _, s := range shards {
		for class, b := range s.Backlogs[target] {
			due[class] += b.Due
			if b.Due > 0 && len(d.failing) > 0 {
				waiting[shard.Queue{Shard: s.Shard, Target: d.ID, Class: shard.Class(class)}] = true
			}
		}
	}
	d.hurried = slices.ContainsFunc(shards, func(s shard.Summary) bool { return s.IsHurried(target) })
	d.limiter.hurry(d.hurried)
	maps.DeleteFunc(d.failing, func(q shard.Queue, _ failure) bool { return !waiting[q] })
	return due
}

// holdsUp reports whether any of shard n's videos are waiting for this index, in a request that is in flight or has failed.
func (d *destination) holdsUp(n int) bool {
	for class := range shard.Classes {
		queue := shard.Queue{Shard: n, Target: d.ID, Class: class}
		if _, failedBefore := d.failing[queue]; failedBefore || d.busy[queue] {
			return true
		}
	}
	return false
}

// lastingFailure returns the latest failure that is not transient or has gone on for too long, or nil.
func (d *destination) lastingFailure(now time.Time) error {
	var latest failure
	for _, last := range d.failing {
		if (!last.transient || now.Sub(last.since) >= reportTransientAfter) && last.at.After(latest.at) {
			latest = last
		}
	}
	return latest.err
}

// reportFailure shows an error in the process's health, or clears it if err is nil. For the serving
// index it is a problem. No search reads any other index, so for those it is only a warning.
func (d *destination) reportFailure(err error) {
	var problem, warning error
	if err != nil && d.Serving {
		problem = fmt.Errorf("the index %s is falling behind: %w", d.Name, err)
	} else if err != nil {
		warning = fmt.Errorf("the index %s, which is not serving, is falling behind: %w. Mend it, or drop it with "+
			"`freshet reindex --drop-old` (--abort if it is being built)", d.Name, err)
	}
	d.report.Report(problem)
	d.report.Warn(warning)
}
