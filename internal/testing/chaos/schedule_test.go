//go:build servers && chaos

package chaos

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// holdFor is long enough that health must report the stall that a fault causes.
	holdFor = reportWithin + 15*time.Second
	// fullFrom is the shortest run that has every kind of long fault. It overruns its time to fit them in.
	fullFrom = time.Minute
)

// healing is the end of a fault.
type healing struct {
	name string
	at   time.Time
}

func reindexAt(lasting time.Duration) time.Duration { return lasting / 5 }

// newSchedule is a pure function of its arguments. A fault comes every 8 seconds on average, or more
// often in a short run. The long ones, and the kills of servers that are slow to start, come every 7 to 10 minutes.
func newSchedule(seed uint64, lasting time.Duration) []fault {
	r := rand.New(rand.NewPCG(seed, 0))
	upTo := func(d time.Duration) time.Duration { return time.Duration(r.Int64N(int64(d))) }
	schedule := []fault{job(reindexAt(lasting), "reindex"), job(lasting*3/5, "backfill", "--since", "1h"), recount(lasting/10, upTo(3*time.Second)), recount(lasting*2/5, upTo(lasting/40))}
	add := func(at time.Duration, certain bool, f fault) {
		f.at, f.certain = at, certain
		schedule = append(schedule, f)
	}
	for range 1 + lasting/(10*time.Minute) {
		add(upTo(lasting*4/5), false, crash("mysql", time.Second))
		add(upTo(lasting*4/5), false, crash("elasticsearch", time.Second))
		add(upTo(lasting/2), true, killBroker("kill a leader", leaderOf(r.IntN(shards)), upTo(10*time.Second)))
		if lasting >= fullFrom {
			add(upTo(lasting*4/5), false, crash("cassandra", time.Second))
		}
	}
	if lasting < fullFrom {
		// There is time for one long stall, if it comes first and the server's start is part of it.
		add(time.Second, true, crash("cassandra", reportWithin-3*time.Second))
	} else {
		// These take turns, since one would hide that health misses another.
		var long []fault
		for range max(1, lasting/(10*time.Minute)) {
			long = append(long, silence("mysql", holdFor), block(holdFor), freeze("cassandra", holdFor),
				shrink(1+r.Int32N(brokers), holdFor), freeze("elasticsearch", holdFor), rollBrokers())
		}
		turn := lasting / time.Duration(len(long))
		for i, f := range long {
			add(time.Duration(i)*turn+upTo(turn/4), true, f)
		}
	}
	for at := upTo(time.Second); at < lasting; at += upTo(min(16*time.Second, lasting/8)) {
		span := upTo(10 * time.Second)
		choices := processFaults(r.IntN(fleetSize), span)
		switch r.IntN(10) {
		case 0, 1:
			choices = []fault{crash("sentinel", 5*time.Second), freeze("sentinel", span), flush()}
		case 2:
			choices = []fault{freeze("cassandra", span), freeze("mysql", span), freeze("elasticsearch", span)}
		case 3:
			choices = append(linkFaults("mysql", span), linkFaults("elasticsearch", span)...)
		case 4:
			leader, coordinator := leaderOf(r.IntN(shards)), coordinatorOf([]string{"aggregate", "stats", "capture"}[r.IntN(3)])
			choices = []fault{stallBroker(leader, span), stallBroker(coordinator, span)}
			if lasting >= fullFrom {
				choices = append(choices, killBroker("kill a leader", leader, span), killBroker("kill a coordinator", coordinator, span),
					shrink(1+r.Int32N(brokers), span))
			}
		}
		add(at, false, choices[r.IntN(len(choices))])
	}
	slices.SortStableFunc(schedule, func(a, b fault) int { return cmp.Compare(a.at, b.at) })
	return schedule
}

// unleash strikes the faults that get their turn before ctx ends, and the certain ones in any case.
// It calls calm once only jobs are left, and returns once those have ended too.
func (c *cluster) unleash(ctx context.Context, schedule []fault, calm func()) (healed []healing) {
	lanes := map[string][]fault{}
	for _, f := range schedule {
		lanes[f.lane] = append(lanes[f.lane], f)
	}
	var mu sync.Mutex
	var striking, jobs sync.WaitGroup
	for lane, faults := range lanes {
		running := &striking
		if lane == "jobs" {
			running = &jobs
		}
		running.Go(func() {
			for _, f := range faults {
				time.Sleep(f.at - c.elapsed())
				if ctx.Err() != nil && !f.certain {
					continue
				}
				struck := c.elapsed()
				if err := f.strike(c); err != nil {
					c.t.Errorf("%s: %s: %v", lane, f.name, err)
				}
				c.t.Logf("%6v  %s: %s, for %v", seconds(struck), lane, f.name, seconds(c.elapsed()-struck))
				mu.Lock()
				healed = append(healed, healing{f.name, time.Now()})
				mu.Unlock()
			}
		})
	}
	striking.Wait()
	<-ctx.Done()
	calm()
	jobs.Wait()
	return healed
}

func kinds(healed []healing) string {
	counts := map[string]int{}
	for _, h := range healed {
		counts[h.name]++
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(name, " ×", counts[name]))
	}
	return strings.Join(parts, ", ")
}
