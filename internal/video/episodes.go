package video

import (
	"cmp"
	"math"
	"strings"
	"time"
)

// unnumbered is the Number of an episode that has none. It is above every other.
const unnumbered = math.MaxInt32 + 1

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
		ID: v.ID, Season: 1, Number: unnumbered, Published: v.PublishedAt.Unix(), DurationMS: v.DurationMS,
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

// IsCopyOf reports whether two videos of a show are the same episode. Those without a number never are, and nor are those
// whose number is 0, which a column may have by default.
func (e Episode) IsCopyOf(other Episode) bool {
	return e.Season == other.Season && e.Number == other.Number && e.Number != unnumbered && e.Number != 0
}
