package cache

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"freshet/sinks/index"
)

const (
	// A failure is warned of for at least warnAtLeast, so that occasional failures show as one warning.
	// The warning then ends with the first search that succeeds, or after warnAtMost if none is tried.
	warnAtLeast, warnAtMost = 5 * time.Second, time.Minute
)

// failure is an error and when it happened, by the cache's clock.
type failure struct {
	err error
	at  int64
}

// failures remembers what last went wrong, for the cache's warning.
type failures struct {
	// query got no answer. search failed, though a stale answer may have been served in its place.
	query, search atomic.Pointer[failure]
	// succeeded is when a search last succeeded.
	succeeded atomic.Int64
}

// note records an error, unless the caller has only gone away, or the alias is missing: the status reports
// that as a problem, and on a first run it passes in a moment.
func note(latest *atomic.Pointer[failure], err error, now int64) {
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
	if last := f.query.Load(); current(last) {
		return fmt.Errorf("recalls are failing: %w. %s", last.err, remedy)
	}
	if last := f.search.Load(); current(last) {
		return fmt.Errorf("searches are failing, so recalls may get stale answers: %w. %s", last.err, remedy)
	}
	return nil
}
