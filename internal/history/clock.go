package history

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"freshet/internal/health"
	"freshet/internal/kafka"
)

// firstCheckWait is how long after its start a process holds writes back for the first check of its clock.
const firstCheckWait = 2 * time.Second

var errNoWrites = errors.New("this process takes no writes to histories")

// clockGuard refuses writes on a host whose clock is wrong. The entry with the later timestamp wins, so a delete from a fast
// clock would hide days of later positions, and a position from a slow clock would lose to older ones.
//
// The brokers' clock is read in the background, because writes must go on while Kafka is down.
type clockGuard struct {
	// starting is done once the first check has ended or firstCheckWait has passed. started ends it.
	starting context.Context
	started  context.CancelFunc
	latest   atomic.Pointer[clockCheck]
}

// clockCheck is the outcome of a comparison with the brokers' clock.
type clockCheck struct {
	// reading is what the wall clock said. at is the same moment on the monotonic clock, which cannot jump.
	reading, at time.Time
	err         error
}

// watchClock checks the host's clock every second until ctx ends.
func (s *Service) watchClock(ctx context.Context, report health.Reporter) {
	defer report.Warn(nil)
	for {
		check := clockCheck{reading: s.Now().Round(0), at: time.Now()}
		err := s.log.CheckClock(ctx, check.reading)
		if errors.Is(err, kafka.ErrClock) {
			check.err = fmt.Errorf("%w: %w", errNoWrites, err)
		}
		if err == nil || check.err != nil { // while Kafka is down, the last check stands
			s.clock.latest.Store(&check)
			report.Warn(check.err)
		}
		s.clock.started()
		if !health.Tick(ctx, time.Second) {
			return
		}
	}
}

// checkClock returns an error if the host's clock was wrong at the last check, or has jumped since.
func (s *Service) checkClock() error {
	<-s.clock.starting.Done()
	check := s.clock.latest.Load()
	if check == nil {
		return nil
	}
	if jump := s.Now().Sub(check.reading) - time.Since(check.at); check.err == nil && jump.Abs() > kafka.MaxSkew {
		return fmt.Errorf("%w: %w: it has just jumped by %v", errNoWrites, kafka.ErrClock, jump.Round(time.Second))
	}
	return check.err
}
