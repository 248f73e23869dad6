package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/pipelines/jobs/importer"
	"freshet/sources/events"
)

// A log is sorted in memory, so its size is limited.
const (
	maxEvents = 50_000_000
	maxVideos = 5_000_000
)

// event is one canonical event, in 24 bytes.
type event struct {
	ts          int64
	user, video int32 // indices into Log.users and Log.videos
	playMS      uint32
	counter     int8 // or -1 for a heartbeat
	// watched is set if the event enters the user's watch history.
	watched bool
}

// Log is a catalogue and its events, in time order.
type Log struct {
	counters video.Counters
	events   []event
	// users starts with "", the user of events that name none.
	users []string
	// videos starts with the catalogue's videos, of which there are catalogued. Ids that only events name follow.
	videos     []*video.Video
	catalogued int
	userOf     map[string]int32
	videoOf    map[string]int32
	// notes are what the report should say about the files.
	notes []string
}

// Load reads the events that files.Path names and, if one is named, a catalogue, just as an import would.
// It leaves out the events for which dropIf, the deployment's rule, is true.
func Load(ctx context.Context, files importer.Options, catalogue, dropIf string) (*Log, error) {
	decoder, err := events.NewDecoder(events.Mapping{Canonical: true, DropIf: dropIf}, files.Counters)
	if err != nil {
		return nil, err
	}
	l := &Log{counters: files.Counters, users: []string{""}, userOf: map[string]int32{"": 0}, videoOf: map[string]int32{}}
	in := &intake{log: l, decoder: decoder}
	if catalogue != "" {
		videos := files
		videos.Path, videos.Progress = catalogue, nil
		summary, err := importer.Videos(ctx, in, videos)
		if err != nil {
			return nil, err
		}
		l.catalogued = len(l.videos)
		l.noteRejected(catalogue, summary)
	}
	summary, err := importer.ReadEvents(ctx, files, in.putEvents)
	if err != nil {
		return nil, err
	}
	l.noteRejected(files.Path, summary)
	// Ties go by id, so that the order of the file makes no difference.
	slices.SortFunc(l.events, func(a, b event) int {
		if a.ts != b.ts {
			return cmp.Compare(a.ts, b.ts)
		}
		return cmp.Or(strings.Compare(l.users[a.user], l.users[b.user]), strings.Compare(l.videos[a.video].ID, l.videos[b.video].ID))
	})
	return l, nil
}

func (l *Log) noteRejected(name string, s importer.Summary) {
	if s.Rejected > 0 {
		l.notes = append(l.notes, fmt.Sprintf("%s: %d rejected in %d rows, first %s", name, s.Rejected, s.Rows, s.Rejections[0]))
	}
}

// intake receives the rows that the importer reads, and adds them to a Log.
type intake struct {
	log     *Log
	decoder *events.Decoder
}

func (in *intake) PutVideos(_ context.Context, videos []video.Video) error {
	for _, v := range videos {
		in.log.videos[in.log.video(v.ID)] = &v
	}
	return in.checkSize()
}

func (in *intake) putEvents(batch []kafka.Event) error {
	for _, record := range batch {
		// The importer has already refused times in the future, so no limit is needed here.
		e := &in.decoder.Events(record.Line, math.MaxInt64/2)[0]
		if errors.Is(e.Err, events.ErrIgnored) {
			continue
		} else if e.Err != nil {
			return e.Err
		}
		in.log.events = append(in.log.events, event{
			ts: e.TS, user: in.log.user(string(e.UserID)), video: in.log.video(string(e.VideoID)),
			playMS: uint32(e.Counts[video.PlayMS]), counter: int8(e.Type), watched: e.HasPosition && len(e.UserID) > 0,
		})
	}
	return in.checkSize()
}

func (in *intake) checkSize() error {
	if len(in.log.events) > maxEvents || len(in.log.videos) > maxVideos {
		return fmt.Errorf("a replay holds at most %d events and %d videos: take fewer days, or a sample of the users", maxEvents, maxVideos)
	}
	return nil
}

func (l *Log) user(id string) int32 {
	n, ok := l.userOf[id]
	if !ok {
		n = int32(len(l.users))
		l.userOf[id], l.users = n, append(l.users, id)
	}
	return n
}

// video returns a video's index in l.videos, and adds it if it is new. Until a catalogue says more, the video is its own author.
func (l *Log) video(id string) int32 {
	n, ok := l.videoOf[id]
	if !ok {
		n = int32(len(l.videos))
		l.videoOf[id], l.videos = n, append(l.videos, &video.Video{ID: id, AuthorID: id})
	}
	return n
}
