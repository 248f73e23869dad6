package importer

import (
	"maps"
	"slices"
	"time"
)

const hourMillis = 3600 * 1000

// timelineHours is how far from now a time may be to affect the shift: about 200 years. It
// bounds a timeline's memory.
const timelineHours = 200 * 365 * 24

// timeline counts a file's rows by the hour, to find its latest time that is not an outlier.
type timeline struct {
	now  int64 // in hours, as are the keys of rows
	rows map[int64]int64
}

func newTimeline(now time.Time) *timeline {
	return &timeline{now: hourOf(now.UnixMilli()), rows: map[int64]int64{}}
}

func (t *timeline) add(milli int64) {
	if hour := hourOf(milli); t.now-timelineHours < hour && hour < t.now+timelineHours {
		t.rows[hour]++
	}
}

// shift returns the hours that move the last time into the hour before this one, and the number of
// later rows that it ignored as outliers (strays). One device with a wrong clock would otherwise push all the
// real rows out of the last week.
func (t *timeline) shift() (hours, strays int64) {
	sorted := slices.Sorted(maps.Keys(t.rows))
	if len(sorted) == 0 {
		return 0, 0
	}
	var total, tail int64
	for _, n := range t.rows {
		total += n
	}
	last := sorted[len(sorted)-1]
	for i := len(sorted) - 1; i > 0; i-- {
		tail += t.rows[sorted[i]]
		if t.areOutliers(sorted[i-1], sorted[i], tail, total) {
			last, strays = sorted[i-1], tail
		}
	}
	return t.now - 1 - last, strays
}

// areOutliers reports whether the file's last tail rows, which start at the hour first, are far from the other
// rows, which end at the hour before. The less plausible their times, the larger their share of total may be.
func (t *timeline) areOutliers(before, first, tail, total int64) bool {
	gap, future := first-before, first > t.now
	switch {
	case future && gap > 24:
		return 2*tail <= total
	case gap > 365*24:
		return 4*tail <= total
	case gap > 7*24, future && before <= t.now:
		return 100*tail <= total
	}
	return false
}

// hourOf rounds down, before 1970 too.
func hourOf(milli int64) int64 {
	return time.UnixMilli(milli).Truncate(time.Hour).Unix() / 3600
}
