package health

import (
	"fmt"
	"time"
)

// StallAfter is how long work may go without progress before it is reported as stalled. A stall
// must show everywhere within 30 s, and the rest of that time is for the report to reach Redis and the status.
const StallAfter = 20 * time.Second

// forgetAfter is how long the board remembers a subject that is no longer watched.
const forgetAfter = time.Minute

// watch tracks the progress of one subject. watchers counts the calls of Watch that have not been stopped.
type watch struct {
	watchers int
	// progressed is the time of the last progress, and left the time at which the last watcher stopped.
	progressed, left time.Time
	// lastError is the latest error since the last progress. A loop that retries clears its problem
	// each time it starts again, so this is often the only trace of why it makes no progress.
	lastError string
	logged    bool
}

// Watch makes the board expect progress from the reporter's subject until stop is called.
//
// Stopping and watching again does not count as progress: the clock only pauses in between. So a
// worker that keeps leaving and joining its group is still found to be stalled.
func (r Reporter) Watch() (stop func()) {
	b, now := r.board, time.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	w := b.watches[r.key]
	if w == nil || w.watchers == 0 && now.Sub(w.left) > forgetAfter {
		w = &watch{progressed: now}
		b.watches[r.key] = w
	} else if w.watchers == 0 {
		w.progressed = w.progressed.Add(now.Sub(w.left))
	}
	w.watchers++
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		w.watchers--
		w.left = time.Now()
	}
}

// Progress says that the subject has just finished some work, or has checked that it has no input.
func (r Reporter) Progress() {
	r.board.mu.Lock()
	defer r.board.mu.Unlock()
	if w := r.board.watches[r.key]; w != nil && w.watchers > 0 {
		w.progressed, w.lastError, w.logged = time.Now(), "", false
	}
}

// wait is a step that a subject must finish before it can begin its work.
type wait struct {
	reason     string
	began, due time.Time
	logged     bool
}

// Await shows the subject as stalled, for the given reason, if the step that it now begins lasts longer than patience.
//
// It is for a worker that is taking over. Its watch has only just begun, though the work may have stood still for long under other owners.
func (r Reporter) Await(patience time.Duration, reason string) (done func()) {
	b, now := r.board, time.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waits[r.key] = &wait{reason: reason, began: now, due: now.Add(patience)}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.waits, r.key)
	}
}

// stalls returns a problem for each subject that has waited too long, or is watched and has gone too long
// without progress, unless it has an error on the board already. The caller holds the lock.
func (b *Board) stalls() map[key]Problem {
	stalls, workerLogged := map[key]Problem{}, map[string]bool{}
	add := func(k key, reason string, since time.Time, logged *bool) {
		_, failing := b.problems[k]
		if _, stalled := stalls[k]; failing || stalled {
			return
		}
		stalls[k] = Problem{Worker: k.worker, Subject: k.subject, Reason: reason, Since: since.UTC(), Stalled: true}
		if !*logged && !workerLogged[k.worker] {
			Reporter{b, k}.Log().Warn("stalled", "error", reason)
			workerLogged[k.worker] = true
		}
		*logged = true
	}
	for k, w := range b.waits {
		if !time.Now().Before(w.due) {
			add(k, w.reason, w.began, &w.logged)
		}
	}
	for k, w := range b.watches {
		if w.watchers == 0 || time.Since(w.progressed) < StallAfter {
			continue
		}
		cause := "a backend that it needs is slow or does not answer. Run `freshet doctor`, and restart this process if that finds nothing"
		if w.lastError != "" {
			cause = "the last error was: " + w.lastError
		}
		if step := b.waits[k]; step != nil {
			cause = step.reason
		}
		add(k, fmt.Sprintf("no progress for over %v; %s", StallAfter, cause), w.progressed, &w.logged)
	}
	return stalls
}
