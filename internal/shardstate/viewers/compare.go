package viewers

import (
	"bytes"
	"slices"

	"freshet/internal/video"
)

// Keys returns the keys of the sketches that are stored apart from the set.
func (s *Set) Keys() (keys []string) {
	for _, b := range s.buckets {
		if b.apart {
			keys = append(keys, s.keyOf(b.place))
		}
	}
	return keys
}

// Equal reports whether two sets have the same sketches and estimates. Both must have been through
// an Update to the same minute and reach, which was given the values of all their Keys.
func (s *Set) Equal(other *Set) bool {
	sameTotal := func(a, b total) bool { return a.estimate == b.estimate && bytes.Equal(a.sketch, b.sketch) }
	sameBucket := func(a, b bucket) bool { return a.place == b.place && bytes.Equal(a.sketch, b.sketch) }
	return slices.EqualFunc(s.totals[:], other.totals[:], sameTotal) && slices.EqualFunc(s.settled(), other.settled(), sameBucket)
}

// settled returns the buckets that do not depend on when the set was updated. Without the longer horizons, the oldest day
// outlasts its first hours, and is still there only if the video has had some count ever since.
func (s *Set) settled() []bucket {
	return slices.DeleteFunc(slices.Clone(s.buckets), func(b bucket) bool {
		return len(b.sketch) == 0 || s.reach == video.Week && b.level == video.Days && b.start < video.Hours.Oldest(s.at)
	})
}
