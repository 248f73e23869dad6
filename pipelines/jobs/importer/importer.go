// Package importer loads a file of videos, events or features into the log, or one of watch history into the archive.
//
// It reads a file for the log twice. The first pass writes nothing: it finds faults of the whole file, the time
// to shift by and the events' fingerprint. The second writes in batches and reports the bad rows.
package importer

import (
	"context"
	"time"

	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/sinks/archive"
	"freshet/sources/events"
	"freshet/sources/videos"
)

// Catalog is where an import of videos goes. It may keep the slices that it is given.
type Catalog interface {
	// PutVideos appends videos in order. They are durable on return.
	PutVideos(ctx context.Context, videos []video.Video) error
}

// Log is where an import of events goes. It may keep the slices that it is given.
type Log interface {
	// PutEvents appends to the events topic. The events are durable on return.
	PutEvents(ctx context.Context, events []kafka.Event) error
	// Extent says what the events topic holds now.
	Extent(ctx context.Context) (Extent, error)
	// ScanEvents visits the records of a partition from start up to end. It fails if they are no longer there.
	ScanEvents(ctx context.Context, partition int32, start, end int64, visit func(line []byte)) error
	// Recall returns the values last remembered under the keys that start with prefix.
	Recall(ctx context.Context, prefix string) (map[string][]byte, error)
	// Remember stores value under key, durably.
	Remember(ctx context.Context, key string, value []byte) error
}

// Extent is a topic's id, and the first and the next offset of each of its partitions.
type Extent struct {
	ID           string
	Starts, Ends []int64
}

// Options describe one import. Only Path is required.
type Options struct {
	// Path names a file or a pipe; "-" is standard input.
	Path     string
	Videos   videos.Mapping
	Events   events.Mapping
	Counters video.Counters
	// Reach is the deployment's longest horizon. The summary counts the events that are older.
	Reach video.Reach
	// Retention, unless zero, is the age past which the archive drops an entry of history.
	Retention time.Duration
	// Archive, if set, says which users are erased. Their events and features from before that are not imported as theirs.
	Archive archive.Archive
	// IDColumn, in a file of features, has the ids. It is "id" by default.
	IDColumn string
	// TextColumns, in a CSV file of features, are text whatever their cells look like.
	TextColumns []string
	// ShiftToNow moves all times by whole hours, so that the last falls in the hour before this one.
	ShiftToNow bool
	// Again imports events that were imported before.
	Again bool
	// TimeZone and DateOrder say how the file spells times. They override the mapping's.
	TimeZone, DateOrder string
	// TagSeparator overrides the mapping's.
	TagSeparator string
	// DecimalMark, "." or ",", settles what a CSV cell such as 1.234 means.
	DecimalMark string
	// Now is the clock; nil means time.Now.
	Now func() time.Time
	// Progress is called as the file is read. doneBytes reaches the file's size at the end of the second pass.
	Progress func(doneBytes, totalBytes int64)
	// Searching is called while a run that resumes looks for the events that were written.
	Searching func(doneRecords, totalRecords int64)
}

func (o Options) now() time.Time {
	if o.Now == nil {
		return time.Now().UTC()
	}
	return o.Now().UTC()
}

// A batch is written when it reaches either size.
const (
	batchItems = 4000
	batchBytes = 4 << 20
)

// batch collects items for one write.
type batch[T any] struct {
	write func([]T) error
	items []T
	bytes int
}

func (b *batch[T]) add(size int, item T) error {
	b.items = append(b.items, item)
	b.bytes += size
	if len(b.items) < batchItems && b.bytes < batchBytes {
		return nil
	}
	return b.flush()
}

func (b *batch[T]) flush() error {
	if len(b.items) == 0 {
		return nil
	}
	items := b.items
	b.items, b.bytes = nil, 0
	return b.write(items)
}
