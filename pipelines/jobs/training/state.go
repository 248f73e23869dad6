package training

import (
	"context"

	"freshet/internal/features"
	"freshet/internal/shardstate"
	"freshet/internal/video"
	"freshet/sinks/shard"
	"freshet/window"
)

// maxPanes bounds the panes that wait to be folded, and so the memory of one fold.
const maxPanes = 1 << 12

// state is the deployment as it would be had it been given the events so far. It counts
// them as the aggregate and stats workers do, and is read as the API reads Redis.
type state struct {
	memory   *shardstate.Memory
	splitter *video.Splitter
	options  []string
	// panes are the events that the memory does not have yet.
	panes *window.Panes
	// served reads as the API does. anyVideo also gives the counts of a video that the catalogue lacks.
	served, anyVideo features.Reader
	// erased has when each erased user was erased, in epoch milliseconds.
	erased map[string]int64
}

func newState(reader features.Reader) *state {
	s := &state{
		memory: shardstate.NewMemory(func(string) bool { return true }), splitter: video.NewSplitter(reader.Features),
		options: reader.Features.Options(), panes: window.New(len(reader.Counters)), served: reader, anyVideo: reader, erased: map[string]int64{},
	}
	s.memory.Head.Counters = reader.Counters
	s.served.Source, s.anyVideo.Source = s.memory, withBlankRows{s.memory}
	return s
}

// PutVideos implements importer.Catalog.
func (s *state) PutVideos(_ context.Context, videos []video.Video) error {
	for i := range videos {
		s.memory.Put(shard.RowsPart, videos[i].ID, (&video.Row{Video: &videos[i]}).Append(nil))
	}
	return nil
}

// erase keeps a user's events up to a time out of their own features. It must be called before the first event.
func (s *state) erase(user string, at int64) {
	s.erased[user] = at
	s.panes.Add(video.AppendStamp([]byte(video.KeyOf(video.EraseKind, user)), at), 0, make([]int64, len(s.served.Counters)))
}

// isErased reports whether an erasure covers an event.
func (s *state) isErased(e *video.Event) bool { return e.TS <= s.erased[string(e.UserID)] }

// count adds an event, which must be no earlier than those before it.
func (s *state) count(e *video.Event) error {
	s.splitter.Add(s.panes, e)
	if s.panes.Len() < maxPanes {
		return nil
	}
	return s.advance(window.Minute(e.TS))
}

// advance folds the waiting panes, and moves the clock on to a minute.
func (s *state) advance(minute int64) error {
	defer s.panes.Reset()
	return s.memory.Count(minute, s.options, s.panes)
}

// describe fills in the features of some examples, as they are at a minute.
func (s *state) describe(ctx context.Context, minute int64, examples []example) error {
	if err := s.advance(minute); err != nil {
		return err
	}
	var videos, authors, users idList
	for i := range examples {
		videos.add(string(examples[i].VideoID))
	}
	found, err := s.anyVideo.Read(ctx, features.Request{Videos: videos.ids}, minute)
	if err != nil {
		return err
	}
	on := s.served.Features
	for i := range examples {
		x := &examples[i]
		x.video = found.Videos[videos.places[string(x.VideoID)]]
		if on.Authors {
			authors.add(x.video.Row.AuthorID)
		}
		if on.Users {
			users.add(string(x.UserID))
		}
		for d := range on.Dimensions {
			x.segments = append(x.segments, on.Dimensions.Index(s.splitter.Segment(d, x.Attrs)))
		}
	}
	if found, err = s.served.Read(ctx, features.Request{Authors: authors.ids, Users: users.ids, Profiles: on.Users}, minute); err != nil {
		return err
	}
	for i := range examples {
		x := &examples[i]
		if place, ok := authors.places[x.video.Row.AuthorID]; ok {
			x.author = &found.Authors[place]
		}
		if place, ok := users.places[string(x.UserID)]; ok {
			x.user = &found.Users[place]
		}
	}
	return nil
}

// idList holds each id once, so that a popular one is read once.
type idList struct {
	ids    []string
	places map[string]int
}

// add passes over "", which is no id.
func (l *idList) add(id string) {
	if _, listed := l.places[id]; listed || id == "" {
		return
	}
	if l.places == nil {
		l.places = map[string]int{}
	}
	l.places[id], l.ids = len(l.ids), append(l.ids, id)
}

// blankRow is the row of a video that has no author, tags or duration.
var blankRow = string((&video.Row{Video: &video.Video{}}).Append(nil))

// withBlankRows is a shard in which a video that is missing or deleted has the blankRow. Such a video existed when it was
// shown. If its counts were left out, a model could tell from their absence that it would be deleted later.
type withBlankRows struct{ *shardstate.Memory }

func (m withBlankRows) Fetch(ctx context.Context, lookups []shard.Lookup) ([]shard.Values, error) {
	found, err := m.Memory.Fetch(ctx, lookups)
	for _, values := range found {
		for i, row := range values.Rows {
			if row == "" {
				values.Rows[i] = blankRow
			}
		}
	}
	return found, err
}
