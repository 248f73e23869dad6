package shardstate

import (
	"maps"
	"math"
	"slices"

	"freshet/internal/video"
	"freshet/sinks/topics/catalog"
)

// Never is the next expiry of statistics that are empty.
const Never = math.MaxInt64

// RowIDs returns the videos whose rows the batch changes, unless it Prunes.
func (f *Fold) RowIDs() []string { return slices.Collect(maps.Keys(f.changes)) }

// StatsIDs returns the videos whose statistics the batch changes.
func (f *Fold) StatsIDs() []string { return slices.Collect(maps.Keys(f.panes)) }

// Prunes reports whether the batch ends a dump of the catalogue. Every stored row must then go through
// MergeRow, which deletes the videos that the dump did not find.
func (f *Fold) Prunes() bool { return f.prune != nil }

// MergeRow applies the batch to a video's row, and reports whether the video must be written to the index again.
func (f *Fold) MergeRow(id string, row *video.Row) (due bool) {
	for _, c := range f.changes[id] {
		due = c.apply(row) || due
	}
	return f.prune != nil && f.prune.apply(row) || due
}

// OnlyDumped reports whether all that the batch has for a video comes from a dump or from the reread of a large change.
func (f *Fold) OnlyDumped(id string) bool {
	return !slices.ContainsFunc(f.changes[id], func(c change) bool { return c.Kind != catalog.Dumped && c.Kind != catalog.Absent })
}

// MergeStats applies the batch to a video's statistics, and returns their next expiry as Expire does.
func (f *Fold) MergeStats(id string, stats *video.Stats) (nextExpiry int64) {
	for _, pane := range f.panes[id] {
		stats.Add(pane.Minute, pane.Counts)
	}
	for i := range f.drops[id] {
		stats.Subtract(&f.drops[id][i])
	}
	return Expire(stats, f.Head.Clock)
}

// Expire removes the buckets that are too old for every horizon at the minute now. It returns the next
// minute at which the passing of time alone changes the statistics.
func Expire(stats *video.Stats, now int64) (nextExpiry int64) {
	stats.Trim(now)
	if stats.Empty() {
		return Never
	}
	return stats.NextChange(now)
}

// change is a catalog record with its offset.
type change struct {
	catalog.Change
	offset int64
}

// apply changes a row, and reports whether its video must be written to the index again. A dump reads MySQL while changes
// keep arriving. So its records carry in At a catalog offset from before that read, and leave a row that is newer alone.
func (c *change) apply(row *video.Row) (due bool) {
	switch c.Kind {
	case catalog.Touch:
		row.Touch(c.Routing, c.offset)
		return true
	case catalog.Dumped, catalog.Absent:
		if row.AsOf > c.At {
			return false
		}
		row.AsOf = c.At
		if video.Same(row.Video, c.Video) {
			return false
		}
	case catalog.Prune:
		if row.AsOf >= c.At || row.Video == nil {
			return false
		}
		row.AsOf = c.At
	default:
		row.AsOf = c.offset
	}
	row.Set(c.Video, c.offset)
	return true
}
