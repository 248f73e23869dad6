package health

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
)

const (
	firstPause   = 100 * time.Millisecond
	longestPause = 5 * time.Second
	// resetAfter is how long a run must last for its failure to count as a new fault, which resets the pause.
	resetAfter = 30 * time.Second
)

// Retry calls run until it succeeds, fails permanently or ctx ends, with growing pauses between the calls.
// Each failure is reported as a problem. A long-lived run should clear it with Report(nil) once it is working again.
// The end of ctx is not an error.
func (r Reporter) Retry(ctx context.Context, run func(context.Context) error) error {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		began := time.Now()
		err := run(ctx)
		if IsPermanent(err) {
			r.Report(err)
			return err
		}
		if err == nil || ctx.Err() != nil {
			r.Report(nil)
			return nil
		}
		r.Report(err)
		if time.Since(began) > resetAfter {
			pause = firstPause
		}
		if !Sleep(ctx, pause/2+rand.N(pause/2)) {
			r.Report(nil)
			return nil
		}
	}
}

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// Tick is Sleep until the clock's next multiple of a period. Loops that use it wake together,
// which matters to an idle process: waking a thread costs more than most of their checks.
func Tick(ctx context.Context, period time.Duration) bool {
	return Sleep(ctx, time.Until(NextMultiple(time.Now(), period)))
}

// NextMultiple returns the first time after t at which the wall clock shows a multiple of the interval.
// Waiting for it is not affected by a later step of that clock.
func NextMultiple(t time.Time, interval time.Duration) time.Time {
	return t.Add(interval - t.Sub(t.Truncate(interval)))
}

// Grace returns a context that ends d after ctx does, so that work in progress can finish.
func Grace(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		Sleep(longer, d)
		cancel()
	})
	return longer, func() {
		stop()
		cancel()
	}
}

// Background runs each function on a goroutine of its own. Stop ends their context, and waits for them to return.
func Background(ctx context.Context, loops ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	for _, loop := range loops {
		running.Go(func() { loop(ctx) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}
