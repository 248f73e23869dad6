// Package fallback limits the rate of searches while the index is slow or failing, so that it can recover. A limiter is
// "engaged" while it applies that limit.
package fallback

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"freshet/sinks/index"
)

const (
	// The limiter engages once at least minBad searches, and at least one in badShare, were slow or failed.
	minBad   = 5
	badShare = 4
	// While the limiter is not engaged, its tally is reset after this many searches or this much time.
	tallySearches = 50
	tallyFor      = 10 * time.Second
	// period is how often an engaged limiter changes its rate.
	period = time.Second
	// The limiter disengages after minPeriods good periods if it refused nothing in the last, and always after maxPeriods.
	minPeriods = 3
	maxPeriods = 10
	// queuePerSlot times Settings.Concurrency is the most searches that may wait for a free slot.
	queuePerSlot = 8
)

// ErrRefused means that a search was not sent.
var ErrRefused = errors.New("the index is slow or failing, and searches are limited until it recovers")

// Settings say when one process limits its searches, and to what.
type Settings struct {
	// Slow is the latency from which a search counts as bad.
	Slow time.Duration `koanf:"slow"`
	// Rate is the searches a second that an engaged limiter starts from, and never goes below.
	Rate float64 `koanf:"rate"`
	// Concurrency bounds the searches in flight, whether or not the limiter is engaged.
	Concurrency int `koanf:"concurrency"`
}

func Defaults() Settings { return Settings{Slow: time.Second, Rate: 20, Concurrency: 64} }

// Metrics are a limiter's state, and its counts since the process began.
type Metrics struct {
	Engaged bool `json:"engaged"`
	// Rate is the cap in searches a second, while engaged.
	Rate        float64 `json:"rate,omitempty"`
	Engagements int64   `json:"engagements"`
	Refused     int64   `json:"refused"`
}

type tally struct {
	began               time.Time
	total, bad, refused int
}

func (t tally) unhealthy() bool { return t.bad > 0 && t.bad*badShare >= t.total }

// Limiter admits searches. It is safe for concurrent use.
type Limiter struct {
	settings Settings
	log      *slog.Logger
	now      func() time.Time
	slots    *semaphore.Weighted
	queued   atomic.Int64
	engaged  atomic.Bool

	mu          sync.Mutex
	bucket      *rate.Limiter
	tally       tally
	goodPeriods int
	// overdue counts the searches in flight that are already slow.
	overdue              int
	engagements, refused int64
}

// New returns a limiter that is not engaged.
func New(s Settings, log *slog.Logger, now func() time.Time) *Limiter {
	return &Limiter{settings: s, log: log, now: now, slots: semaphore.NewWeighted(int64(s.Concurrency)), tally: tally{began: now()}}
}

// Engaged reports whether searches are being limited.
func (l *Limiter) Engaged() bool { return l.engaged.Load() }

// Slow returns the latency from which a search counts as bad.
func (l *Limiter) Slow() time.Duration { return l.settings.Slow }

func (l *Limiter) Metrics() Metrics {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.advance()
	m := Metrics{Engaged: l.Engaged(), Engagements: l.engagements, Refused: l.refused}
	if m.Engaged {
		m.Rate = float64(l.bucket.Limit())
	}
	return m
}

// Do runs search and records whether it was slow or failed. It returns ErrRefused if the search is not admitted.
// A search that needs a reindex says nothing of the index's health, so it is recorded only if it was slow.
func (l *Limiter) Do(ctx context.Context, search func() error) error {
	if !l.admit(ctx) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.tally.refused++
		l.refused++
		return ErrRefused
	}
	defer l.slots.Release(1)
	// A search is recorded as slow as soon as it passes Settings.Slow. An index that hangs would otherwise look healthy
	// until the first timeouts.
	late := time.AfterFunc(l.settings.Slow, func() { l.record(true, 1) })
	err := search()
	if !late.Stop() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.overdue--
	} else if !errors.Is(ctx.Err(), context.Canceled) && !errors.Is(err, index.ErrNeedsReindex) {
		l.record(err != nil, 0)
	}
	return err
}

func (l *Limiter) admit(ctx context.Context) bool {
	l.mu.Lock()
	l.advance()
	engaged := l.Engaged()
	allowed := !engaged || l.bucket.AllowN(l.now(), 1)
	l.mu.Unlock()
	if !allowed {
		return false
	}
	if l.slots.TryAcquire(1) {
		return true
	}
	defer l.queued.Add(-1)
	if l.queued.Add(1) > int64(queuePerSlot*l.settings.Concurrency) || engaged {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, l.settings.Slow)
	defer cancel()
	return l.slots.Acquire(ctx, 1) == nil
}

func (l *Limiter) record(bad bool, overdue int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.advance()
	l.overdue += overdue
	l.tally.total++
	if bad {
		l.tally.bad++
	}
	if l.Engaged() || l.tally.bad < minBad || !l.tally.unhealthy() {
		return
	}
	l.log.Warn("limiting searches: the index is slow or failing", "bad", l.tally.bad, "of", l.tally.total, "rate", l.settings.Rate)
	l.bucket, l.goodPeriods = rate.NewLimiter(rate.Limit(l.settings.Rate), burst(l.settings.Rate)), 0
	l.tally = tally{began: l.now(), total: 1, bad: 1}
	l.engagements++
	l.engaged.Store(true)
}

func burst(perSecond float64) int { return max(1, int(perSecond)) }

// advance starts a new tally when one is due. While engaged, it also adjusts the rate by the tally that has ended.
func (l *Limiter) advance() {
	now, t := l.now(), l.tally
	if !l.Engaged() {
		if t.total >= tallySearches || now.Sub(t.began) >= tallyFor {
			l.tally = tally{began: now}
		}
		return
	}
	if now.Sub(t.began) < period {
		return
	}
	l.tally = tally{began: now}
	next := float64(l.bucket.Limit())
	l.goodPeriods++
	switch {
	case t.unhealthy() || t.total == 0 && l.overdue > 0:
		l.goodPeriods, next = 0, max(l.settings.Rate, next/2)
	case l.goodPeriods >= maxPeriods || l.goodPeriods >= minPeriods && t.refused == 0:
		l.log.Info("no longer limiting searches")
		l.engaged.Store(false)
	case t.refused > 0 && t.total > 0:
		next *= 2
	}
	l.bucket.SetLimitAt(now, rate.Limit(next))
	l.bucket.SetBurstAt(now, burst(next))
}
