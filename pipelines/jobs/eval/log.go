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
	// maxCombinations bounds the combinations of one value from each dimension.
	maxCombinations = math.MaxUint16
)

// event is one canonical event, in 24 bytes.
type event struct {
	ts          int64
	user, video int32 // indices into Log.users and Log.videos
	playMS      uint32
	counter     int8 // or -1 for a heartbeat
	// hasPosition is set if the event has a user and a position.
	hasPosition bool
	// attrs is an index into Log.attrs.
	attrs uint16
}

// entersHistory reports whether the event's video counts as watched by its user, given the counters of the seen types.
func (e event) entersHistory(seenTypes []int) bool {
	return e.hasPosition || e.user != 0 && slices.Contains(seenTypes, int(e.counter))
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
	// attrs has, for each combination of segments, the attrs of the first event that had it. Those
	// stand for the others', which may all differ in what no dimension reads.
	attrs [][]byte
	// notes are what the report should say about the files.
	notes []string
}

// Load reads the events that files.Path names and, if one is named, a catalogue, just as an import would.
// It leaves out the events for which dropIf, the deployment's rule, is true. Of their attrs it keeps what the dimensions need.
func Load(ctx context.Context, files importer.Options, catalogue, dropIf string, dimensions video.Dimensions) (*Log, error) {
	decoder, err := events.NewDecoder(events.Mapping{Canonical: true, DropIf: dropIf}, files.Counters)
	if err != nil {
		return nil, err
	}
	l := &Log{counters: files.Counters, users: []string{""}, userOf: map[string]int32{"": 0}, videoOf: map[string]int32{}}
	in := &intake{
		log: l, decoder: decoder, dimensions: len(dimensions),
		splitter: video.NewSplitter(video.Features{Dimensions: dimensions}), attrsOf: map[string]uint16{},
	}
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
	if len(l.events) == 0 {
		return nil, fmt.Errorf("%s: events.drop_if leaves out every event", files.Path)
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

	dimensions int
	splitter   *video.Splitter
	// attrsOf has the indices of Log.attrs, by the names of their segments end to end.
	attrsOf  map[string]uint16
	segments []byte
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
		attrs, err := in.attrs(e.Attrs)
		if err != nil {
			return err
		}
		in.log.events = append(in.log.events, event{
			ts: e.TS, user: in.log.user(string(e.UserID)), video: in.log.video(string(e.VideoID)),
			playMS: uint32(e.Counts[video.PlayMS]), counter: int8(e.Type), hasPosition: e.HasPosition && len(e.UserID) > 0, attrs: attrs,
		})
	}
	return in.checkSize()
}

// attrs returns the index in Log.attrs of those that have the same segments as the given ones.
func (in *intake) attrs(attrs []byte) (uint16, error) {
	in.segments = in.segments[:0]
	for d := range in.dimensions {
		in.segments = append(append(in.segments, in.splitter.Segment(d, attrs)...), 0xFF)
	}
	n, ok := in.attrsOf[string(in.segments)]
	if ok {
		return n, nil
	} else if len(in.log.attrs) == maxCombinations {
		return 0, fmt.Errorf("a replay holds at most %d combinations of the values in stats.dimensions: list fewer dimensions", maxCombinations)
	}
	n = uint16(len(in.log.attrs))
	in.attrsOf[string(in.segments)], in.log.attrs = n, append(in.log.attrs, slices.Clone(attrs))
	return n, nil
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
