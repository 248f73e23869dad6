package shardstate

import (
	"maps"
	"slices"

	"freshet/internal/video"
	"freshet/sinks/topics/catalog"
)

// RowIDs returns the videos whose rows the batch changes, unless it Prunes.
func (f *Fold) RowIDs() []string { return slices.Collect(maps.Keys(f.changes)) }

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
