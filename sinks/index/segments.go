package index

import (
	"errors"
	"fmt"
	"strings"

	"freshet/internal/video"
)

// CheckBy reports why by, unless it is empty, is not the name of a segment. The error is written for the user who sent it.
func (s Schema) CheckBy(by string) error {
	switch dimensions := s.Features.Dimensions; {
	case by == "" || dimensions.Index(by) >= 0:
		return nil
	case len(dimensions) == 0:
		return errors.New("by needs a dimension, and stats.dimensions lists none")
	default:
		return fmt.Errorf("unknown by %.140q; stats.dimensions has %s", by, strings.Join(dimensions.Names(), ", "))
	}
}

// PerSegment reports whether each segment has a value of its own for a sort key, as it has for a counter or a rate.
func (s Schema) PerSegment(key string) bool {
	name, h := splitKey(key)
	return h >= 0 && s.isCounterOrRate(name)
}

// normalizeBy drops By from a sort by one of the video's own fields, which is the same in every segment.
// Viewers would differ between segments and are not counted apart, so that sort is refused.
func (q *Query) normalizeBy(s Schema) error {
	if err := s.CheckBy(q.By); err != nil || q.By == "" || s.PerSegment(q.Sort) {
		return err
	}
	if _, h := splitKey(q.Sort); h >= 0 {
		return fmt.Errorf("sort=%s cannot be used with by: viewers are counted only for the whole video", q.Sort)
	}
	q.By = ""
	return nil
}

// InSegment returns a video's totals with the counts of one segment in place of the whole video's. The viewers stay
// those of the whole video. If t has no such segment, as when by is empty, it is returned as it is.
func InSegment(t video.Totals, by string) video.Totals {
	if i := t.Dimensions.Index(by); i >= 0 {
		t.Counts = t.Segments[i]
	}
	return t
}
