package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"freshet/sinks/topics/checkpoints"
	"freshet/sources/events"
)

const (
	// repeatPartitions is small so that each partition fills its look-back several times over.
	repeatPartitions = 2
	// One event in retryEvery is sent twice.
	retryEvery = 10
)

// withRetries gives each of n events an id, and sends a tenth of them again, after a hundredth of the others.
func withRetries(n int, originals iter.Seq[event]) iter.Seq[event] {
	return func(yield func(event) bool) {
		random, sent := rand.NewChaCha8([32]byte{}), 0
		var retries []event
		var arrival int64
		retry := func() bool {
			e := retries[0]
			retries, e.arrival = retries[1:], arrival
			return yield(e)
		}
		for e := range originals {
			_, _ = random.Read(e.id[:]) // it never fails
			sent, arrival = sent+1, e.arrival
			if sent%retryEvery == 0 {
				retries = append(retries, e)
			}
			if !yield(e) || len(retries) > n/100/retryEvery && !retry() {
				return
			}
		}
		for len(retries) > 0 {
			if !retry() {
				return
			}
		}
	}
}

// counting is one run of the aggregate worker over a whole input.
type counting struct {
	// repeats is how many events it must drop. If totals is set, its output must add up to them.
	repeats int64
	totals  *totals
	// The results. heap is what is in use at the end, and remembered is how many ids the look-backs then hold.
	cpu              time.Duration
	heap, remembered float64
}

// repeats measures what it costs to drop repeats, and what events without ids pay for a mapping that looks for one.
func (r *rig) repeats(ctx context.Context) error {
	originals, want := traffic(r.ids, r.videos, 1), newTotals()
	for e := range originals {
		want.add(e.pane(), e.counts())
	}
	copies := r.ids / retryEvery
	withIDs, err := r.newInput(ctx, repeatPartitions, r.ids+copies, withRetries(r.ids, originals))
	if err != nil {
		return err
	}
	withNone, err := r.newInput(ctx, repeatPartitions, r.ids/2, traffic(r.ids/2, r.videos, 1))
	if err != nil {
		return err
	}
	for run := range r.runs {
		mapped, unmapped := counting{repeats: int64(copies)}, counting{}
		if run == 0 {
			mapped.totals = want
		}
		if err := r.countBothWays(ctx, run, withIDs, &mapped, &unmapped); err != nil {
			return err
		}
		r.report.figure("repeats_cpu", "events/CPU-s", float64(withIDs.events)/mapped.cpu.Seconds())
		r.report.figure("repeats_cpu_ratio", "times", mapped.cpu.Seconds()/unmapped.cpu.Seconds())
		r.report.figure("repeats_heap", "bytes/id", (mapped.heap-unmapped.heap)/mapped.remembered)

		mapped, unmapped = counting{}, counting{}
		if err := r.countBothWays(ctx, run, withNone, &mapped, &unmapped); err != nil {
			return err
		}
		r.report.figure("no_ids_cpu_ratio", "times", mapped.cpu.Seconds()/unmapped.cpu.Seconds())
	}
	return nil
}

// countBothWays counts an input with event_id mapped and without. The two take turns to go first.
func (r *rig) countBothWays(ctx context.Context, run int, in input, mapped, unmapped *counting) error {
	order := []*counting{mapped, unmapped}
	if run%2 == 1 {
		slices.Reverse(order)
	}
	for _, c := range order {
		if err := r.countAll(ctx, in, c == mapped, c); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) countAll(ctx context.Context, in input, mapIDs bool, c *counting) error {
	defer r.scope()()
	// The interval is short because the last batch waits for it.
	settings := map[string]string{"events.topics": in.topic, "window.flush_every": "2s", "pprof": "true"}
	maxIDs, label := events.Repeats{}.OrDefaults().MaxIDs, ""
	if r.tiny {
		maxIDs, settings["window.flush_every"] = r.ids/4/repeatPartitions, "500ms"
	}
	if mapIDs {
		settings["events.fields.event_id"], settings["events.repeats.max_ids"] = "message_id", itoa(maxIDs)
	}
	if c.repeats > 0 {
		label = "repeats"
	}
	d, err := r.deploy(ctx, settings)
	if err != nil {
		return err
	}
	p, err := d.run(nil, "aggregate")
	if err != nil {
		return err
	}
	stopProfile := r.startProfile(ctx, p, label)
	err = p.until(ctx, "the input to be counted", func() (bool, error) {
		n, err := d.counted(ctx)
		return n >= in.events, err
	})
	used, _ := p.usage() // if the process has gone, liveHeap fails
	stopProfile()
	if err != nil {
		return err
	}
	c.cpu = max(tick, used.cpu)
	if c.heap, err = p.liveHeap(ctx); err != nil {
		return p.withOutput(err)
	}
	if err := c.check(ctx, d, in, maxIDs); err != nil || c.totals == nil {
		return err
	}
	return r.compare(ctx, &job{process: p, output: d.log.Topics.Deltas}, c.totals)
}

// check wants the exact tally, and look-backs that are full if there are repeats and empty if not. It sets remembered.
func (c *counting) check(ctx context.Context, d *deployment, in input, maxIDs int) error {
	committed, err := checkpoints.Committed(ctx, d.log)
	if err = errors.Join(err, d.checkTally(ctx, in.events, c.repeats)); err != nil {
		return err
	}
	var records int64
	for partition, at := range committed {
		n := at.LookBack.Offsets
		if c.repeats > 0 && partition.Topic == in.topic && n < int64(maxIDs) {
			return fmt.Errorf("the look-back of %s has %d events, and is full at %d: raise -ids", partition, n, maxIDs)
		}
		records += n
	}
	if c.repeats == 0 && records > 0 {
		return fmt.Errorf("%d events are remembered, though no id was read", records)
	}
	c.remembered = float64(records) * float64(in.events-c.repeats) / float64(in.events) // a copy takes no room of its own
	return nil
}

// liveHeap returns the bytes that Freshet's heap holds after two collections. The second empties the pools of buffers.
func (p *process) liveHeap(ctx context.Context) (bytes float64, err error) {
	var profile []byte
	for range 2 {
		if profile, err = request(ctx, http.MethodGet, "http://"+p.listen+"/debug/pprof/heap?gc=1&debug=1", nil); err != nil {
			return 0, err
		}
	}
	_, rest, _ := strings.Cut(string(profile), "# HeapAlloc =")
	if _, err := fmt.Sscan(rest, &bytes); err != nil {
		return 0, fmt.Errorf("read HeapAlloc in the heap profile: %w", err)
	}
	return bytes, nil
}
