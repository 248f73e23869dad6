package video

import "math"

// The horizons, shortest first, as indices of Totals.Counts. A horizon is a span that ends now, over
// which counts are summed. Every deployment has the first BuiltinHorizons, and Features turn on the others.
const (
	LastHour = iota
	LastDay
	LastWeek
	LastMonth
	AllTime
	Horizons // how many there are

	BuiltinHorizons = LastWeek + 1
)

// The lengths of buckets. Times in this package are minutes since the epoch, unless they say otherwise.
const (
	hourMinutes = 60
	dayMinutes  = 24 * hourMinutes
	// Forever is later than any minute. It is also the length of the one bucket that holds the oldest counts.
	Forever = math.MaxInt64 / 4
)

// horizons is the table of horizons. Totals, documents, sort keys and the API's description are derived from it.
var horizons = [Horizons]struct {
	name string
	// level is that of the buckets by which it moves. span counts those buckets, the current one included.
	level Level
	span  int64
}{
	LastHour:  {"1h", Minutes, 60},
	LastDay:   {"24h", Hours, 24},
	LastWeek:  {"7d", Hours, 7 * 24},
	LastMonth: {"30d", Days, 30},
	AllTime:   {"all", Earlier, 1},
}

// HorizonNames are the horizons as users write them.
var HorizonNames = func() (names [Horizons]string) {
	for h := range horizons {
		names[h] = horizons[h].name
	}
	return names
}()

// HorizonLevel returns the level of the buckets by which a horizon moves.
func HorizonLevel(h int) Level { return horizons[h].level }

// HorizonMinutes returns by how many minutes at a time a horizon moves, and how many it spans.
func HorizonMinutes(h int) (step, length int64) {
	step = horizons[h].level.Length()
	return step, step * horizons[h].span
}

// HorizonStart returns the first minute of a horizon at the minute now.
func HorizonStart(h int, now int64) int64 {
	step, length := HorizonMinutes(h)
	return (now/step+1)*step - length
}

// Level is a length of bucket.
type Level int

// The levels, shortest first. Earlier is one bucket, which starts at minute 0.
const (
	Minutes Level = iota
	Hours
	Days
	Earlier
	Levels // how many there are
)

// levels has the length of each level's buckets, and the longest horizon that moves by them.
var levels = [Levels]struct {
	length  int64
	horizon int
}{{1, LastHour}, {hourMinutes, LastWeek}, {dayMinutes, LastMonth}, {Forever, AllTime}}

// skew is how many minutes longer a bucket is kept, so that a worker whose clock is ahead
// cannot trim what a reader with the right time still needs.
const skew = 10

// Length returns how many minutes a bucket spans.
func (l Level) Length() int64 { return levels[l].length }

// Start returns the first minute of the bucket that holds a minute.
func (l Level) Start(minute int64) int64 { return minute / l.Length() * l.Length() }

// Oldest returns the first minute of the oldest bucket that is still kept at the minute now.
func (l Level) Oldest(now int64) int64 { return HorizonStart(levels[l].horizon, now-skew) }

// leaves returns the minute from which the bucket that holds a minute is no longer kept.
func (l Level) leaves(minute int64) int64 {
	_, length := HorizonMinutes(levels[l].horizon)
	return l.Start(minute) + length + skew
}

// Reach is the longest horizon that counts are kept for. The numbers are stored.
type Reach int

// The reaches.
const (
	Week Reach = iota
	Month
	Always
)

// Level returns the level of the longest buckets that are kept.
func (r Reach) Level() Level { return Hours + Level(r) }

// Oldest returns the first minute that is in some horizon at the minute now.
func (r Reach) Oldest(now int64) int64 { return HorizonStart(LastWeek+int(r), now) }

// Expired reports whether an event of the given minute is older than every horizon at the minute now.
func (r Reach) Expired(minute, now int64) bool { return minute < r.Oldest(now) }

// Bucket returns the first minute and the level of the shortest bucket that holds a minute, in
// statistics that were trimmed no later than the minute now.
func (r Reach) Bucket(minute, now int64) (start int64, level Level) {
	for level < r.Level() && minute < level.Oldest(now) {
		level++
	}
	return level.Start(minute), level
}

// BucketEnd rounds a minute up to the edge of a bucket, as Bucket rounds it down.
func (r Reach) BucketEnd(minute, now int64) int64 {
	start, level := r.Bucket(minute, now)
	if start == minute {
		return minute
	}
	// The newest bucket of a level ends where the shorter ones begin.
	if level > Hours {
		return min(start+level.Length(), (level - 1).Oldest(now))
	}
	return start + level.Length()
}
