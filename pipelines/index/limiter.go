package index

import (
	"sync"
	"time"

	"golang.org/x/time/rate"

	"freshet/sinks/shard"
)

const (
	// headroom keeps the write rate a little above the rate at which videos are queued, so that a backlog shrinks.
	headroom = 1.1
	// burst is the size of a token bucket, as a length of time at the bucket's rate.
	burst = 250 * time.Millisecond
	// leastShare is the part of MaxRate that an index may always use, however busy the indices with higher priority are.
	// It is also the part of an index's rate that statistics leave to its fill queue.
	leastShare = 0.1
	// slowBulk is the latency of a bulk request below which the index is never judged to be slowing down.
	slowBulk = 500 * time.Millisecond

	firstPause, longestPause = 100 * time.Millisecond, 5 * time.Second
)

// Pace is the worker's metrics: what the rate limiter is doing and why. The rates are in documents a second.
type Pace struct {
	Arrivals float64 `json:"arrivals"`
	Written  float64 `json:"written"`
	// Rate is the limit for videos with new statistics, and Cap the limit for all writes together.
	Rate   float64 `json:"rate"`
	Cap    float64 `json:"cap"`
	Reason string  `json:"reason"`
}

// second counts the videos that were queued with new statistics, and all videos written, during one second.
type second struct {
	at               int64
	arrived, written int
	// peak is the greatest number of videos that were queued with new statistics at one time.
	peak int
}

// limiter paces the writes to one index with a token bucket per class.
//
// The cap estimates the rate that the index can sustain: it halves when the index refuses writes, and then
// rises gradually. The classes share it in order of priority. Catalogue changes and fills use all that is left
// for them. New statistics and decay use only the steady rate that meets Freshness and DecayWithin.
// With LargeMove, the new statistics are only first events and large moves, and those are not spread out.
type limiter struct {
	settings Settings

	mu      sync.Mutex
	buckets [shard.Classes]*rate.Limiter
	seconds [60]second
	// queued is the last seen number of videos queued with new statistics, less those written since.
	queued int
	// decayPeak is the greatest number of videos queued for decay since those queues were last empty.
	decayPeak int
	// hurried is set while somebody waits for the small moves that are queued with decay.
	hurried bool

	cap      float64
	adjusted time.Time
	latency  time.Duration
	pause    time.Duration
	resumeAt time.Time
	// cause says why the cap was last lowered or the writes were last paused.
	cause string
}

func newLimiter(s Settings) *limiter {
	l := &limiter{settings: s, cap: s.MaxRate}
	for class := range l.buckets {
		l.buckets[class] = rate.NewLimiter(0, 0)
	}
	return l
}

func (l *limiter) second(now time.Time) *second {
	s := &l.seconds[now.Unix()%int64(len(l.seconds))]
	if s.at != now.Unix() {
		*s = second{at: now.Unix()}
	}
	return s
}

// recent combines the counts of the last n seconds.
func (l *limiter) recent(now time.Time, n int64) (total second) {
	for _, s := range l.seconds {
		if s.at > now.Unix()-n {
			total.arrived += s.arrived
			total.written += s.written
			total.peak = max(total.peak, s.peak)
		}
	}
	return total
}

// plan sets each class's rate from the number of videos that are due in it. The argument used is how much
// of MaxRate the indices with higher priority are using.
func (l *limiter) plan(now time.Time, due [shard.Classes]int, used float64) Pace {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.second(now)
	s.arrived += max(0, due[shard.Stats]-l.queued)
	s.peak = max(s.peak, due[shard.Stats])
	l.queued = due[shard.Stats]
	l.decayPeak = max(l.decayPeak, due[shard.Decay])
	if due[shard.Decay] == 0 {
		l.decayPeak = 0
	}

	// The rate for a backlog comes from its peak in the last minute. A rate that shrank with the backlog would never empty it.
	minute := l.recent(now, 60)
	pace := Pace{Arrivals: float64(minute.arrived) / 60, Written: float64(l.recent(now, 5).written) / 5, Cap: l.cap}
	pace.Rate, pace.Reason = l.settings.MinRate, "at the floor"
	if r := headroom * pace.Arrivals; r > pace.Rate {
		pace.Rate, pace.Reason = r, "following arrivals"
	}
	drainWithin, weighs := l.settings.Freshness, l.settings.LargeMove > 0
	if weighs {
		drainWithin = min(drainWithin, burst)
	}
	if r := float64(minute.peak) / drainWithin.Seconds(); r > pace.Rate {
		pace.Rate, pace.Reason = r, "draining a backlog"
	}
	if pace.Rate > l.cap {
		pace.Rate, pace.Reason = l.cap, "at the ceiling"
	}
	if l.cap < l.settings.MaxRate || now.Before(l.resumeAt) {
		pace.Reason = "backing off: " + l.cause
	}
	decay := float64(l.decayPeak) / l.settings.DecayWithin.Seconds()
	if l.hurried {
		decay = l.cap
	} else if due[shard.Stats] == 0 || weighs {
		decay = max(decay, l.settings.MinRate)
	}

	left := min(l.cap, max(l.settings.MaxRate-used, leastShare*l.settings.MaxRate))
	// The fill queue also holds large changes to the catalogue, such as a ban, which a backlog of statistics must not stop.
	// Nor must it stop the small moves in the decay queue, since a wait for the index includes them.
	forFill, forSmallMoves := min(leastShare*left, float64(due[shard.Fill])), 0.0
	if weighs || l.hurried {
		forSmallMoves = min(leastShare*left, float64(due[shard.Decay]), decay)
	}
	reserved := [shard.Classes]float64{shard.Stats: forFill + forSmallMoves, shard.Decay: forFill}
	for class, want := range [shard.Classes]float64{l.cap, pace.Rate, decay, l.cap} {
		r := max(0, min(want, left-reserved[class]))
		left -= min(r, float64(due[class]))
		l.buckets[class].SetLimitAt(now, rate.Limit(r))
		l.buckets[class].SetBurstAt(now, 1+int(r*burst.Seconds()))
	}
	return pace
}

// hurry says whether somebody waits for small moves. The next plan then lets decay use all that is left for it.
func (l *limiter) hurry(hurried bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hurried = hurried
}

// allow takes up to n tokens of a class, and returns how many it took.
func (l *limiter) allow(now time.Time, class shard.Class, n int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now.Before(l.resumeAt) {
		return 0
	}
	n = max(0, min(n, int(l.buckets[class].TokensAt(now))))
	l.buckets[class].AllowN(now, n)
	return n
}

// paused reports whether all writes are stopped for the moment.
func (l *limiter) paused(now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return now.Before(l.resumeAt)
}

// wrote records that n videos of a class have been written and have left their queues.
func (l *limiter) wrote(now time.Time, class shard.Class, n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.second(now).written += n
	if class == shard.Stats {
		l.queued = max(0, l.queued-n)
	}
}

// succeeded records the latency of a bulk request that the index accepted. It lowers the cap if that latency is
// far above the average, and otherwise raises the cap, at most once a second.
func (l *limiter) succeeded(now time.Time, latency time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pause = 0
	usual := l.latency
	if usual == 0 {
		usual = latency
	}
	l.latency = usual + (latency-usual)/16
	if latency > slowBulk && latency > 3*usual {
		l.lower(now, 0.7, "the index's latency is rising")
	} else if now.Sub(l.adjusted) >= time.Second {
		l.cap, l.adjusted = min(l.settings.MaxRate, l.cap*1.2), now
	}
}

// pushedBack records that the index refused writes for now. It halves the cap. Since the cap never falls below
// MinRate, it also pauses all writes, for twice as long each time until a write succeeds.
func (l *limiter) pushedBack(now time.Time, reason string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lower(now, 0.5, reason)
	l.pauseWrites(now)
}

// failed records that a batch failed, perhaps because of Redis or Kafka. It keeps the cap, and pauses the writes unless they are paused already.
func (l *limiter) failed(now time.Time, reason string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !now.Before(l.resumeAt) {
		l.cause = reason
		l.pauseWrites(now)
	}
}

func (l *limiter) pauseWrites(now time.Time) {
	l.pause = min(longestPause, max(firstPause, 2*l.pause))
	l.resumeAt = now.Add(l.pause)
}

func (l *limiter) lower(now time.Time, factor float64, reason string) {
	// Start from the actual write rate if that is lower. Halving a cap that is far above it would change nothing.
	actual := float64(l.recent(now, 2).written)
	l.cap, l.adjusted, l.cause = max(l.settings.MinRate, factor*min(l.cap, actual)), now, reason
}
