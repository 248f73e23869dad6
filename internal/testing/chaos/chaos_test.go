//go:build servers && chaos

package chaos

import (
	"context"
	"flag"
	"fmt"
	"runtime/debug"
	"sync"
	"testing"
	"time"

	"freshet/internal/testing/normalised"
	"freshet/internal/testing/testbed"
)

var (
	lasting = flag.Duration("for", 20*time.Minute, "how long the load and the faults go on")
	seed    = flag.Uint64("seed", 1, "what the schedule and the load are made from")
	rate    = flag.Int("rate", 18_000, "events a second")
	form    = flag.String("catalogue", string(normalised.Query), "how Freshet reads the six tables: query, view, or table for the videos' table alone")
	keep    = flag.Bool("keep", false, "keep the logs of a run that passes too")
)

// overtime is how long a run may outlast its faults.
const overtime = 15 * time.Minute

func TestChaos(t *testing.T) {
	// The limit depends on -for, so -timeout cannot state it.
	overdue := time.AfterFunc(*lasting+overtime, func() {
		debug.SetTraceback("all")
		panic(fmt.Sprintf("the run outlasted its faults by %v", overtime))
	})
	defer overdue.Stop()

	c := newCluster(t)
	truth := newAcknowledged()
	l := newLoad(c, truth)
	l.reserveVideos()
	for slot := range fleetSize {
		c.start(slot)
	}
	l.spam()
	c.wait()

	c.began = time.Now()
	tl := newTimeline()
	// The stalls are judged last, and also if the run gives up: that is when they explain the most.
	defer func() {
		reportStalls(t, tl.episodes())
		if t.Failed() || *keep {
			c.keepEvidence(tl)
		}
	}()
	stopWatching := testbed.Go(t, func(ctx context.Context) error {
		watcher{l, tl}.watch(ctx)
		return nil
	})

	storm, cancel := context.WithTimeout(t.Context(), *lasting)
	defer cancel()
	loading, stopLoading := context.WithCancel(t.Context())
	defer stopLoading()
	var running sync.WaitGroup
	for _, loop := range []func(context.Context){l.events, l.catalogue, l.pulse, l.history, l.reader} {
		running.Go(func() { loop(loading) })
	}
	probing, stopProbing := context.WithCancel(t.Context())
	var probes []probe
	running.Go(func() { probes = l.probe(probing) })
	healed := c.unleash(storm, newSchedule(*seed, *lasting), stopLoading)
	stopProbing()
	running.Wait()
	for _, p := range c.processes[:fleetSize] {
		check(t, p.Alive())
	}

	c.wait()
	check(t, stopWatching())
	result := compare(c, truth)
	longest, after := longestRecovery(healed, probes)
	fmt.Printf("\nseed             %d\nfaults survived  %d (%s)\nevents           %d, and %d repeats\ntransactions     %d\nrecords checked  %s\ndifferences      %d\n"+
		"health           %s\nlongest recovery %v, after %s\n",
		*seed, len(healed), kinds(healed), truth.records, truth.repeats, l.transactions, result.checked(), result.differences, result.health, longest.Round(100*time.Millisecond), after)
	if result.differences > 0 || len(healed) == 0 {
		t.Fail()
	}
}

func reportStalls(t *testing.T, episodes []episode) {
	var lines string
	var unreported int
	for _, e := range episodes {
		lines += fmt.Sprintf("  %v\n", e)
		if e.silence != "" {
			unreported++
			t.Error(e)
		}
	}
	fmt.Printf("stalls over %v  %d, of which health did not report %d\n%s", reportWithin, len(episodes), unreported, lines)
	if len(episodes) == 0 && *lasting >= fullFrom {
		t.Errorf("faults were held for %v, and yet no stall was seen: the measurement is broken", holdFor)
	}
}

// longestRecovery is the longest time from the end of a fault until changes made after it were
// searchable. Faults that began meanwhile count against it.
func longestRecovery(healed []healing, probes []probe) (longest time.Duration, after string) {
	for _, h := range healed {
		for _, p := range probes {
			if p.began.After(h.at) {
				if d := p.seen.Sub(h.at); d > longest {
					longest, after = d, h.name
				}
				break
			}
		}
	}
	return longest, after
}
