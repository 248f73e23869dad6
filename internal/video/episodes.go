package video

import (
	"cmp"
	"math"
	"strings"
	"time"
)

// Episode is what watch history needs to know of a video that belongs to a show.
type Episode struct {
	ID             string
	Season, Number int64
	// Published is in epoch seconds.
	Published    int64
	DurationMS   int64
	Enabled      bool
	Availability Availability
}

// Playable reports whether the episode may be offered at a time.
func (e Episode) Playable(at time.Time) bool { return e.Enabled && e.Availability.Includes(at) }

// EpisodeOf returns a video's position in its show. A video with no season is in season 1, and one
// with no episode number comes after the numbered episodes of its season.
func EpisodeOf(v *Video) Episode {
	e := Episode{
		ID: v.ID, Season: 1, Number: math.MaxInt32 + 1, Published: v.PublishedAt.Unix(), DurationMS: v.DurationMS,
		Enabled: v.Enabled, Availability: v.Availability(),
	}
	if v.Season != nil {
		e.Season = int64(*v.Season)
	}
	if v.Episode != nil {
		e.Number = int64(*v.Episode)
	}
	return e
}

// CompareEpisodes gives the order in which a show is watched.
func CompareEpisodes(a, b Episode) int {
	return cmp.Or(cmp.Compare(a.Season, b.Season), cmp.Compare(a.Number, b.Number),
		cmp.Compare(a.Published, b.Published), strings.Compare(a.ID, b.ID))
}

// Finished reports whether a position is 95% or more of the way through. A video of unknown length never is.
func Finished(positionMS, durationMS int64) bool {
	return durationMS > 0 && 100*positionMS >= 95*durationMS
}
