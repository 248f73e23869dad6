package capture

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"freshet/internal/health"
	"freshet/sources/mysql"
)

const (
	// serverEvery is how often the leader checks whether the server has become a replica that does not log what it applies.
	serverEvery = 2 * time.Second
	// tablesEvery is how often the leader checks the tables, in case a definition changed without a binlog event.
	tablesEvery = time.Minute
	// shownWarnings is how many warnings the status shows in full. Sharded tables tend to repeat the same one.
	shownWarnings = 3

	unloggedCause = "a time in which the replica did not log its changes"
)

// check fails if the binlog cannot be followed, and publishes any warnings about the tables in the status.
func (w *Worker) check(ctx context.Context) error {
	warnings, err := w.Source.Check(ctx)
	if err != nil {
		return err
	}
	// A status that always warns is ignored. doctor lists the ordinary warnings, and a running reload shows its cause.
	warnings = slices.DeleteFunc(warnings, mysql.Warning.Ordinary)
	var shown []error
	for _, warning := range warnings[:min(len(warnings), shownWarnings)] {
		shown = append(shown, warning)
	}
	if more := len(warnings) - len(shown); more > 0 {
		shown = append(shown, fmt.Errorf("and %d more, which freshet doctor lists", more))
	}
	w.warn(errors.Join(shown...))
	return nil
}

func (w *Worker) warn(err error) { w.Report.About("tables").Warn(err) }

// audit runs throughout a term, and looks for conditions under which changes would never reach the binlog.
func (t *term) audit(ctx context.Context) error {
	checked, due, duplicates := time.Now(), false, t.Report.About("query")
	defer duplicates.Warn(nil)
	for health.Sleep(ctx, serverEvery) {
		var err error
		if due || time.Since(checked) >= tablesEvery {
			checked, err = time.Now(), t.check(ctx)
			if err != nil && ctx.Err() == nil {
				t.warn(err)
			}
		} else {
			_, err = t.Source.Current(ctx) // only ErrUnlogged matters here: the stream notices a lost server by itself
		}
		duplicates.Warn(t.Source.Duplicate())
		if errors.Is(err, mysql.ErrUnlogged) {
			t.warn(nil)
			return err
		}
		// Check redefined tables only in the next round, because a statement reaches the binlog just before it takes effect.
		due = t.redefined.Swap(false)
	}
	return ctx.Err()
}

// scheduleReload saves a checkpoint that asks for a reload of the tables, because the server is a replica that has left
// changes out of its binlog. It does nothing if such a reload is already due, or if capture has never run.
func (s *checkpointStore) scheduleReload(ctx context.Context) error {
	if err := s.catchUp(ctx); err != nil {
		return err
	}
	from := s.latest.Position
	if due := from.Cause == unloggedCause && s.latest.ReloadsDone < from.Reloads; due || s.latest.Epoch == 0 {
		return nil
	}
	from.Reload(unloggedCause)
	_, err := s.override(ctx, s.latest, from)
	return err
}
