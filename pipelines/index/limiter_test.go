package index

import (
	"testing"
	"time"

	"freshet/internal/health"
	"freshet/sinks/shard"
)

// flow drives a limiter as the planner does, against an index that takes all that it is sent.
type flow struct {
	*limiter
	now time.Time
	due [shard.Classes]int
	// used is what other indices take of MaxRate.
	used float64
}

func newFlow(change func(*Settings)) *flow {
	s := Defaults()
	change(&s)
	return &flow{limiter: newLimiter(s), now: time.Unix(1_800_000_000, 0)}
}

func (f *flow) run(d time.Duration) (written [shard.Classes]int, pace Pace) {
	for end := f.now.Add(d); f.now.Before(end); f.now = f.now.Add(surveyEvery) {
		pace = f.plan(f.now, f.due, f.used)
		for class := range shard.Classes {
			if n := f.allow(f.now, class, f.due[class]); n > 0 {
				f.due[class] -= n
				written[class] += n
				f.wrote(f.now, class, n)
				f.succeeded(f.now, 20*time.Millisecond)
			}
		}
	}
	return written, pace
}

func TestTheLimiterNeverSticksAtZero(t *testing.T) {
	f := newFlow(func(s *Settings) { s.MinRate = 1 })
	f.run(time.Minute)
	f.due[shard.Stats] = 1
	if f.run(surveyEvery); f.due[shard.Stats] != 0 {
		t.Fatal("one message after a silent minute had to wait")
	}
	f.due[shard.Stats] = 50_000
	if written, pace := f.run(time.Second); written[shard.Stats] > 2*50_000/60 || pace.Reason != "draining a backlog" {
		t.Errorf("the first second took %d: %+v", written[shard.Stats], pace)
	}
	if f.run(f.settings.Freshness); f.due[shard.Stats] != 0 {
		t.Errorf("%d are left after the freshness target", f.due[shard.Stats])
	}
}

func TestABacklogOfLargeMovesLeavesATenthToTheSmallOnes(t *testing.T) {
	f := newFlow(func(s *Settings) { s.MaxRate, s.LargeMove = 1000, 0.1 })
	f.due = [shard.Classes]int{shard.Stats: 1_000_000, shard.Decay: 100_000}
	if written, _ := f.run(10 * time.Second); written[shard.Decay] < 900 || written[shard.Stats] < 8000 {
		t.Errorf("wrote %v", written)
	}
}

func TestLiveWritesOutrankAFill(t *testing.T) {
	f := newFlow(func(s *Settings) { s.MinRate, s.MaxRate = 100, 1000 })
	f.due = [shard.Classes]int{shard.Stats: 36_000, shard.Fill: 1_000_000}
	written, _ := f.run(10 * time.Second)
	if stats, fill := written[shard.Stats], written[shard.Fill]; stats < 7800 || fill < 1800 || stats+fill > 10_100 {
		t.Errorf("in 10 s at a ceiling of 1,000: %d with new statistics, want 8,000, and %d filled, want 2,000", stats, fill)
	}
}

func TestABacklogOfStatisticsDoesNotStopAFill(t *testing.T) {
	f := newFlow(func(s *Settings) { s.MinRate, s.MaxRate = 100, 1000 })
	f.due = [shard.Classes]int{shard.Stats: 1_000_000, shard.Decay: 1_000_000, shard.Fill: 100_000}
	written, _ := f.run(10 * time.Second)
	if stats, fill := written[shard.Stats], written[shard.Fill]; stats < 8800 || fill < 950 || stats+fill > 10_100 {
		t.Errorf("in 10 s at a ceiling of 1,000: %d with new statistics, want 9,000, and %d filled, want 1,000", stats, fill)
	}
}

func TestAFillOfTheServingIndexGivesWayToChanges(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	filling := func(serving bool, changes int) (requests, videos int) {
		d := newDestination(Defaults(), health.Reporter{})
		d.Serving = serving
		var shards []shard.Summary
		for n := range 8 {
			shards = append(shards, shard.Summary{Shard: n, Backlogs: [][shard.Classes]shard.Backlog{{shard.Catalog: {Due: changes}, shard.Fill: {Due: 5000}}}})
		}
		d.limiter.plan(now.Add(-time.Second), d.survey(shards, 0), 0)
		for _, b := range d.batches(now, shards, 0) {
			if b.class == shard.Fill {
				requests, videos = requests+1, videos+b.wants[0].Count
			}
		}
		return requests, videos
	}
	if requests, videos := filling(true, 1); requests != 1 || videos != yieldingBatch {
		t.Errorf("beside changes, it sent %d requests of %d videos", requests, videos)
	}
	if requests, _ := filling(true, 0); requests != Defaults().Concurrency {
		t.Errorf("with no changes, it sent %d requests", requests)
	}
	if _, videos := filling(false, 1); videos <= yieldingBatch {
		t.Errorf("an index that does not serve got %d videos", videos)
	}
}

func TestAPacedQueueIsWrittenInFewRequestsAtItsFullRate(t *testing.T) {
	d, began := newDestination(Defaults(), health.Reporter{}), time.Unix(1_800_000_000, 0)
	shards := []shard.Summary{{Backlogs: [][shard.Classes]shard.Backlog{{shard.Decay: {Due: 100_000}}}}}
	requests, videos := 0, 0
	for now := began; now.Sub(began) < 10*time.Second; now = now.Add(5 * time.Millisecond) {
		d.limiter.plan(now, d.survey(shards, 0), 0)
		for _, b := range d.batches(now, shards, 0) {
			requests, videos = requests+1, videos+b.wants[0].Count
			b.done = map[int]int{0: b.wants[0].Count}
			d.release(b)
		}
	}
	if requests > 101 || videos < 9800 {
		t.Errorf("%d videos took %d requests in 10 s", videos, requests)
	}
}

func TestASecondIndexGetsWhatTheServingOneLeaves(t *testing.T) {
	for used, want := range map[float64]int{0: 10_000, 700: 3000, 1000: 1000} {
		f := newFlow(func(s *Settings) { s.MinRate, s.MaxRate = 100, 1000 })
		f.due[shard.Fill], f.used = 1_000_000, used
		if written, _ := f.run(10 * time.Second); written[shard.Fill] < want*95/100 || written[shard.Fill] > want*105/100 {
			t.Errorf("with %v of 1,000 a second in use, 10 s filled %d, want %d", used, written[shard.Fill], want)
		}
	}
}

func TestDecayIsSpreadOutAndNotStarved(t *testing.T) {
	f := newFlow(func(*Settings) {})
	f.due[shard.Decay] = 3_600_000
	var decayed int
	for range 60 {
		f.due[shard.Stats] = 200_000
		written, _ := f.run(time.Second)
		decayed += written[shard.Decay]
	}
	if decayed < 118_000 || decayed > 122_000 {
		t.Errorf("%d decayed in a minute, want a thirtieth of the backlog", decayed)
	}
}

func TestBackOffAndRecovery(t *testing.T) {
	for name, trouble := range map[string]func(*flow){
		"429":     func(f *flow) { f.pushedBack(f.now, "429") },
		"latency": func(f *flow) { f.succeeded(f.now, 3*time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFlow(func(s *Settings) { s.MinRate = 10 })
			f.due[shard.Stats] = 450_000
			before, _ := f.run(5 * time.Second)
			trouble(f)
			if after, _ := f.run(time.Second); after[shard.Stats] > before[shard.Stats]/5*8/10 {
				t.Errorf("%d a second before, %d after", before[shard.Stats]/5, after[shard.Stats])
			}
			for range 50 {
				f.pushedBack(f.now, "429")
			}
			if f.cap != f.settings.MinRate {
				t.Errorf("the cap fell to %v, want the floor", f.cap)
			}
			if f.run(2 * time.Minute); f.due[shard.Stats] != 0 {
				t.Errorf("%d are left two minutes after the trouble", f.due[shard.Stats])
			}
		})
	}
}
