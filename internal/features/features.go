// Package features reads what a ranker needs to know of videos, authors and users. The API and the feed read
// it from Redis, and the export of training data from a shard in memory, so both get the same figures.
package features

import (
	"context"
	"encoding/json"

	"freshet/internal/video"
	"freshet/sinks/shard"
)

// Source is where the values are stored: a *shard.Store or a *shardstate.Memory.
type Source interface {
	Shards() int
	Fetch(ctx context.Context, lookups []shard.Lookup) ([]shard.Values, error)
}

// Reader reads the features that a deployment's settings ask for. It is safe for concurrent use if its Source is.
type Reader struct {
	Source   Source
	Counters video.Counters
	Features video.Features
	// Weights has each counter's weight in a user's profile.
	Weights []float64
}

// Request names what to read. Ids may repeat.
type Request struct {
	Videos, Authors, Users []string
	// Profiles asks for the users' tags and authors. That takes a second round trip, for the rows of their videos.
	Profiles bool
	// AuthorsOfVideos also asks for those authors of the videos that Authors lacks. It takes the same second round trip.
	AuthorsOfVideos bool
}

// Answer has an entry for each id of a Request, in the same order.
type Answer struct {
	// Videos has nil for a video that the catalogue does not have.
	Videos []*Video
	// Authors ends with those that Request.AuthorsOfVideos added.
	Authors []Subject
	Users   []User
	// Since has, by the name of each option that is on, the latest minute from which the shards that were read have
	// counted it. An option that one of them does not count yet has the minute of the request.
	Since map[string]int64

	from *Reader
	// videos is what Videos point to.
	videos []Video
}

// Subject is what videos, authors and users all have.
type Subject struct {
	ID string
	// Stats are zero if the settings keep none for this kind of subject.
	Stats video.Totals
	// Imported is the JSON object of the features from batch jobs, or nil.
	Imported json.RawMessage
}

// Video is a video's row and its features.
type Video struct {
	Subject
	Row *video.Video
}

// User is a user's features.
type User struct {
	Subject
	// Videos are those in the user's taste, latest first. A video's weight is the sum of the user's events on it, each times its type's weight.
	Videos []Weighted
	// Tags and Authors are the user's profile, heaviest first. Each has the summed weight of its videos.
	Tags, Authors []Weighted
}

// Weighted is a video, a tag or an author, and how much a user has taken to it.
type Weighted struct {
	Name   string  `json:"name"`
	Weight float64 `json:"weight"`
}
