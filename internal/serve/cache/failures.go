package cache

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"freshet/sinks/index"
)

// A warning lasts at least warnAtLeast, so that occasional failures show as one warning. After that it ends with the
// first search that succeeds, or at warnAtMost if no search is tried.
const warnAtLeast, warnAtMost = 5 * time.Second, time.Minute

// failure is an error and when it happened, by the cache's clock.
type failure struct {
	err error
	at  int64
}

// failures remembers the latest errors, for the cache's health warning.
type failures struct {
	// query is the last query that got no answer. search is the last failed search, even if a stale answer was served.
	query, search atomic.Pointer[failure]
	// succeeded is when a search last succeeded.
	succeeded atomic.Int64
}

// recordFailure stores an error, with two exceptions. A cancelled request is not a failure. A missing index alias is already
// a problem in the status, and is normal for a moment on a first run.
func recordFailure(latest *atomic.Pointer[failure], err error, now int64) {
	if !errors.Is(err, context.Canceled) && !errors.Is(err, index.ErrNoIndex) {
		latest.Store(&failure{err, now})
	}
}

// warning returns what an operator should know now, or nil.
func (f *failures) warning(now int64) error {
	current := func(last *failure) bool {
		if last == nil {
			return false
		}
		age := time.Duration(now - last.at)
		return age < warnAtLeast || age < warnAtMost && f.succeeded.Load() <= last.at
	}
	const remedy = "Check the index's health and load, and `recall.timeout`"
	if last := f.query.Load(); current(last) && errors.Is(last.err, index.ErrNeedsReindex) {
		return fmt.Errorf("some recalls are refused: %w", last.err)
	} else if current(last) {
		return fmt.Errorf("recalls are failing: %w. %s", last.err, remedy)
	}
	if last := f.search.Load(); current(last) {
		return fmt.Errorf("searches are failing, so recalls may get stale answers: %w. %s", last.err, remedy)
	}
	return nil
}
