package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"freshet/internal/health"
)

// ReadClock returns a reading of this host's clock that agrees with the brokers' clock.
func (l *Log) ReadClock(ctx context.Context, now func() time.Time) (time.Time, error) {
	at := now()
	err := l.CheckClock(ctx, at)
	if errors.Is(err, ErrClock) { // the process may only have been paused just after the reading
		at = now()
		err = l.CheckClock(ctx, at)
	}
	return at, err
}

// WhileOnTime calls run, but only while this host's clock is right. When the clock goes wrong, it ends
// run's context and reports a problem, and it calls run again once the clock has been set.
//
// A worker that joins its group in run thus leaves its partitions to hosts whose clocks are right. It
// must still take every reading that it stores from ReadClock, since the clock can jump at any moment.
func (l *Log) WhileOnTime(ctx context.Context, now func() time.Time, report health.Reporter, run func(context.Context) error) error {
	report = report.About("clock")
	wrong := func(ctx context.Context) error {
		// If the brokers cannot be asked, run fails for the same reason and reports it.
		if _, err := l.ReadClock(ctx, now); errors.Is(err, ErrClock) {
			return fmt.Errorf("%w. Until then this worker leaves its partitions to other processes", err)
		}
		return nil
	}
	var result error
	err := report.Retry(ctx, func(ctx context.Context) (err error) {
		if err := wrong(ctx); err != nil {
			return err
		}
		report.Report(nil)
		running, stop := context.WithCancel(ctx)
		var watching sync.WaitGroup
		watching.Go(func() {
			defer stop()
			for err == nil && health.Tick(running, time.Second) {
				err = wrong(running)
			}
		})
		result = run(running)
		stop()
		watching.Wait()
		if result != nil {
			return nil // run has reported its own error
		}
		return err
	})
	return errors.Join(result, err)
}
