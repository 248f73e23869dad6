//go:build servers

package e2e

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"freshet/internal/testing/testbed"
)

// backlog sends events for 20,000 videos over ten minutes, so that more of them make no more state.
func backlog(b *testing.B, d *testbed.Deployment, n int) {
	log, r, now := d.Log(), rand.New(rand.NewPCG(uint64(n), 0)), time.Now()
	_, err := log.Prepare(b.Context())
	check(b, err)
	for lines := make([][]byte, 50_000); n > 0; n -= len(lines) {
		for i := range lines {
			lines[i] = []byte(event(now.Add(-time.Duration(r.IntN(10))*time.Minute), strconv.Itoa(r.IntN(20_000)), "play"))
		}
		check(b, log.PutEvents(b.Context(), lines))
	}
}

// BenchmarkTenTimesTheLog compares the workers' peak memory on a backlog, and the time to rebuild a
// flushed Redis (the median of 5), with the same after ten times as many events.
func BenchmarkTenTimesTheLog(b *testing.B) {
	var memory, recovery [2]float64
	for i, events := range []int{2_000_000, 20_000_000} {
		d := testbed.Deploy(b, map[string]string{"kafka.shards": "16", "window.flush_every": "10s", "window.max_panes": "100000"})
		backlog(b, d, events)
		p := d.Start("aggregate", "stats", "index")
		if counted := d.Wait().Events.Counted; counted != int64(events) {
			b.Fatalf("%d of %d events were counted", counted, events)
		}
		memory[i] = peakOf(p)
		var seconds []float64
		for range 5 {
			began := time.Now()
			check(b, d.Redis().FlushAll(b.Context()).Err())
			testbed.Eventually(b, func() error { return d.TryGet("/readyz", new(any)) })
			seconds = append(seconds, time.Since(began).Seconds())
		}
		slices.Sort(seconds)
		recovery[i] = seconds[len(seconds)/2]
		check(b, p.Stop())
	}
	b.ReportMetric(memory[0], "MiB-usual")
	b.ReportMetric(memory[1]/memory[0], "memory-ratio")
	b.ReportMetric(recovery[0], "s-recovery-usual")
	b.ReportMetric(recovery[1]/recovery[0], "recovery-ratio")
}
