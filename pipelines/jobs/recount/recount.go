// Package recount counts the events of a span again under the present mapping, and corrects the shards, beside live traffic.
//
// Counts add up, so a correction is a difference. The job fixes a cut, which is an offset in each behaviour partition.
// It folds the shards in memory from exactly the events before the cut, counts those events again, and sends new minus
// old as deltas. Whatever arrives after the cut is in neither, and so stays as it is.
//
// Segments and users are corrected in the same way. Sketches of viewers cannot be subtracted, and are replaced.
//
// The job stores no progress. Corrections that an interrupted run has sent are part of the next run's old counts.
package recount

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"freshet/internal/kafka"
	"freshet/internal/shardstate/viewers"
	"freshet/internal/video"
	"freshet/sinks/archive"
	"freshet/sinks/shard"
	"freshet/sources/events"
	"freshet/sources/registry"
	"freshet/window"
)

const (
	// passBuckets is the default of Job.PassBuckets.
	passBuckets = 4_000_000
	// loadAttempts is how often a shard's snapshot is read. That fails if a newer one replaces it meanwhile.
	loadAttempts = 3
)

// Job is one recount.
type Job struct {
	Log   *kafka.Log
	LogID string
	Store *shard.Store
	// Archive, if set, says which users were erased before their shard had any feature.
	Archive archive.Archive
	// Topics are the behaviour topics, each with the mapping to read it by.
	Topics   map[string]events.Mapping
	Registry *registry.Client // may be nil
	Counters video.Counters
	// Features are those to correct. The figures of any other that the shards keep are left alone.
	Features video.Features
	// Since and Until bound the events' own times. A zero Until means as far ahead as events may be.
	Since, Until time.Time
	// Video, if set, is the only video to correct. Users are then left alone, since their counts are not kept by video.
	Video string
	// DryRun reports what would change, and writes nothing.
	DryRun bool
	// PassBuckets, if set, replaces the default bound on the memory. Once the shards that are loaded have this many
	// buckets in the span, they are corrected in a pass of their own, and the topics are read again for the next ones.
	// If the new counts take a pass to twice as many, it leaves some of its shards to the next.
	PassBuckets int
	Now         func() time.Time
	// Progress, if set, is told what the job is doing. The total is 0 if it is not known.
	Progress func(step string, done, total int64)
}

// Run returns once Redis has the corrected counts.
func (j Job) Run(ctx context.Context) (Report, error) {
	report := Report{DryRun: j.DryRun, Largest: []Change{}}
	if j.Progress == nil {
		j.Progress = func(string, int64, int64) {}
	}
	j.PassBuckets = cmp.Or(j.PassBuckets, passBuckets)
	now, err := j.Log.ReadClock(ctx, j.Now)
	if err != nil {
		return report, err
	}
	began := window.Minute(now.UnixMilli())
	if wanted := j.spanAt(began); wanted.from >= wanted.to {
		return report, fmt.Errorf("the span is empty, or ends before %s, where the statistics begin", timeOf(wanted.from).Format(time.RFC3339))
	}
	shards := []int{video.Shard(j.Video, j.Log.Shards())}
	if j.Video == "" {
		shards = make([]int, j.Log.Shards())
		for n := range shards {
			shards[n] = n
		}
	}
	// A pass starts from the clock of the one before. Otherwise a shard whose clock is ahead would have the span widened for ever.
	var clock int64
	early := earlyErasures{at: map[string]int64{}, asked: map[int]bool{}}
	for done, most := 0, len(shards); done < len(shards); {
		first, p := done, &pass{Job: j, report: &report, early: early, clock: clock, loaded: j.spanAt(max(began, clock)), targets: map[int]*target{}}
		for buckets := 0; done < min(len(shards), first+most) && buckets < j.PassBuckets; done++ {
			j.Progress("loading the shards", int64(done), int64(len(shards)))
			n, err := p.load(ctx, shards[done])
			if err != nil {
				return report, fmt.Errorf("load shard %d: %w", shards[done], err)
			}
			buckets += max(n, 1) // a shard that has no snapshot yet still takes some memory
		}
		if err := p.run(ctx); errors.Is(err, errWidened) || errors.Is(err, errErased) {
			done = first
		} else if errors.Is(err, kerr.OffsetOutOfRange) {
			return report, fmt.Errorf("records were deleted while the recount was reading them, so run it again: %w", err)
		} else if err != nil {
			return report, err
		} else if first+len(p.targets) < done {
			done, most = first+len(p.targets), len(p.targets)
		}
		clock = p.clock
	}
	return report, nil
}

// span is the minutes from one up to another.
type span struct{ from, to int64 }

func (s span) has(minute int64) bool { return s.from <= minute && minute < s.to }

func (s span) within(other span) bool { return other.from <= s.from && s.to <= other.to }

// hours widens the span to whole hours.
func (s span) hours() span {
	return span{video.Hours.Start(s.from), video.Hours.Start(s.to-1) + video.Hours.Length()}
}

// endless is the end of a span that has none.
const endless = video.MaxEpochMS / 60_000

// spanAt returns the job's span, widened to the edges of the buckets that are stored at the minute now.
func (j Job) spanAt(now int64) span {
	s := span{j.startAt(window.Minute(j.Since.UnixMilli()), now), endless}
	if !j.Until.IsZero() {
		s.to = j.Features.Reach().BucketEnd(window.Minute(j.Until.UnixMilli()-1)+1, now)
	}
	return s
}

// startAt returns where a span begins that is asked to begin at a minute.
func (j Job) startAt(minute, now int64) int64 {
	reach := j.Features.Reach()
	if j.Features.Viewers {
		minute = viewers.SpanStart(minute, now, reach)
	}
	return max(reach.Oldest(now), j.bucket(minute, now))
}

func timeOf(minute int64) time.Time { return time.Unix(60*minute, 0).UTC() }

func (j Job) waiting(what string) { j.Progress(what, 0, 0) }

// bucket returns the start of the bucket that holds a minute. A shard may keep counts for longer
// than the job's features ask, but it has the same buckets as far back as a span can reach.
func (j Job) bucket(minute, now int64) int64 {
	start, _ := j.Features.Reach().Bucket(minute, now)
	return start
}
