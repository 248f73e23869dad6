// Package health keeps track of what is wrong with a process, notices work that has stalled, and
// retries errors that may pass.
package health

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"
)

// Problem is one thing that is wrong now.
type Problem struct {
	Worker  string    `json:"worker"`
	Subject string    `json:"subject,omitempty"`
	Reason  string    `json:"reason"`
	Since   time.Time `json:"since"`
	// Stopped is set if the worker has given up and needs an operator.
	Stopped bool `json:"stopped,omitempty"`
	// Stalled is set if the worker has input and has made no progress since Since.
	Stalled bool `json:"stalled,omitempty"`
}

// key names a worker, or one subject of it such as a partition.
type key struct{ worker, subject string }

// Board holds the current problems, warnings and metrics of one process.
type Board struct {
	log *slog.Logger

	mu       sync.Mutex
	problems map[key]Problem
	warnings map[key]Problem
	watches  map[key]*watch
	waits    map[key]*wait
	metrics  map[string]any
}

// NewBoard returns a board that logs each problem and warning when it begins.
func NewBoard(log *slog.Logger) *Board {
	return &Board{
		log: log, problems: map[key]Problem{}, warnings: map[key]Problem{},
		watches: map[key]*watch{}, waits: map[key]*wait{}, metrics: map[string]any{},
	}
}

// Problems lists what keeps the process from working now: the errors that were reported, and then the subjects that have stalled.
func (b *Board) Problems() []Problem {
	b.mu.Lock()
	defer b.mu.Unlock()
	return append(sorted(b.problems), sorted(b.stalls())...)
}

// Warnings lists what an operator should know of, although the work goes on.
func (b *Board) Warnings() []Problem {
	b.mu.Lock()
	defer b.mu.Unlock()
	return sorted(b.warnings)
}

func sorted(problems map[key]Problem) []Problem {
	return slices.SortedFunc(maps.Values(problems), func(x, y Problem) int {
		return cmp.Or(cmp.Compare(x.Worker, y.Worker), cmp.Compare(x.Subject, y.Subject))
	})
}

// Metrics returns what each worker last published about itself.
func (b *Board) Metrics() map[string]any {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.metrics)
}

// Reporter writes to a Board on behalf of one worker, or of one subject of it such as a partition.
type Reporter struct {
	board *Board
	key
}

// For returns the reporter of a worker.
func (b *Board) For(worker string) Reporter { return Reporter{b, key{worker: worker}} }

// About returns the same worker's reporter for one subject.
func (r Reporter) About(subject string) Reporter {
	r.subject = subject
	return r
}

// Log returns a logger that names the worker and subject.
func (r Reporter) Log() *slog.Logger {
	if r.subject == "" {
		return r.board.log.With("worker", r.worker)
	}
	return r.board.log.With("worker", r.worker, "subject", r.subject)
}

// Publish replaces the worker's metrics, which must marshal as JSON and not change afterwards.
func (r Reporter) Publish(metrics any) {
	r.board.mu.Lock()
	defer r.board.mu.Unlock()
	r.board.metrics[r.worker] = metrics
}

// Report records err as the current problem, or clears the problem if err is nil.
// A problem is logged when it begins, not each time that it is reported again.
func (r Reporter) Report(err error) {
	b := r.board
	b.mu.Lock()
	defer b.mu.Unlock()
	if w := b.watches[r.key]; w != nil && err != nil {
		w.lastError = err.Error()
	}
	switch isNew := r.post(b.problems, err); {
	case isNew && IsPermanent(err):
		r.Log().Error("stopped", "error", err)
	case isNew:
		r.Log().Warn("waiting to try again", "error", err)
	}
}

// Warn records err as the current warning, or clears the warning if err is nil.
// Unlike a problem, a warning leaves the process ready.
func (r Reporter) Warn(err error) {
	r.board.mu.Lock()
	defer r.board.mu.Unlock()
	if r.post(r.board.warnings, err) {
		r.Log().Warn("needs attention", "warning", err)
	}
}

// post puts err on a list, or takes the reporter's entry off it if err is nil.
// It reports whether the entry should be logged, which it should not if the worker has already said the same.
func (r Reporter) post(list map[key]Problem, err error) (isNew bool) {
	if err == nil {
		delete(list, r.key)
		return false
	}
	old, had := list[r.key]
	now := Problem{Worker: r.worker, Subject: r.subject, Reason: err.Error(), Since: old.Since, Stopped: IsPermanent(err)}
	if !had {
		now.Since = time.Now().UTC()
	}
	// When a backend goes away, every partition of a worker reports the same error, which is logged once.
	known := had && old.Stopped == now.Stopped
	for _, other := range list {
		known = known || other.Worker == now.Worker && other.Reason == now.Reason
	}
	list[r.key] = now
	return !known
}

type permanent struct{ error }

func (permanent) Permanent() bool { return true }
func (p permanent) Unwrap() error { return p.error }

// Stop returns a permanent error: one that retrying cannot fix. Its text should name the remedy.
func Stop(format string, args ...any) error { return permanent{fmt.Errorf(format, args...)} }

// IsPermanent reports whether err, or an error it wraps, has a Permanent method that says so.
func IsPermanent(err error) bool {
	var p interface{ Permanent() bool }
	return errors.As(err, &p) && p.Permanent()
}
