// Package archive is the interface of the durable store of watch history, and the format of its cells. Cassandra and the
// embedded archive implement it, and both must pass the tests in archivetest.
package archive

import (
	"context"
	"fmt"

	"freshet/internal/video"
)

// Archive keeps, for each user and video, the entry that beats all others written, and for each
// user the latest erasure. An erasure hides every entry whose time is no later than its own,
// whenever that entry is written. So writes may be repeated and reordered freely.
//
// A write that returns nil is durable, and every later read sees it. One that fails may have been
// applied in part. All methods are safe for concurrent use.
type Archive interface {
	// Put stores entries of any users, including delete markers. If one is invalid, it stores none.
	Put(ctx context.Context, entries []Entry) error
	// Erase removes a user's entries up to and including a time in epoch milliseconds.
	Erase(ctx context.Context, user string, at int64) error
	// Load reads all that a user has in a list, or fails: it never returns a part as if it were the whole.
	// A limit above zero bounds memory, by keeping only that many of the newest entries.
	Load(ctx context.Context, user string, list video.List, limit int) (History, error)
	// Get is Load for everything of one video: its entry or delete marker, and its marks.
	Get(ctx context.Context, user, videoID string) (History, error)
	// Scan visits each erasure and each entry that is not erased, delete markers included, once. A video's marks come straight after
	// its entry, and otherwise the order is any. It reads with up to the given number of goroutines, but never calls visit concurrently.
	Scan(ctx context.Context, readers int, visit func(Entry) error) error
	Close() error
}

// Entry is a watch with its user.
type Entry struct {
	User string
	video.Watch
}

// Erasure returns the entry by which Scan tells that a user was erased at a time in epoch milliseconds.
func Erasure(user string, at int64) Entry {
	return Entry{user, video.Watch{VideoID: ErasureKey, TS: at, Deleted: true}}
}

// IsErasure reports whether the entry is one that Erasure returns.
func (e Entry) IsErasure() bool { return e.VideoID == ErasureKey }

// SameVideo reports whether two entries, or marks, are of one user and one video.
func (e Entry) SameVideo(other Entry) bool {
	_, ours := e.Mark()
	_, theirs := other.Mark()
	return ours == theirs && e.User == other.User
}

// History is what the archive holds for one user.
type History struct {
	// ErasedAt is the time of the latest erasure, or 0.
	ErasedAt int64
	// Watches are the entries later than ErasedAt, including delete markers, in video.NewestFirst order.
	Watches []video.Watch
}

// maxTime is the end of the year 9999. In microseconds it still fits a Cassandra timestamp.
const maxTime = 253402300799999

// CheckEntries reports the first entry that no archive can store.
func CheckEntries(entries []Entry) error {
	for _, e := range entries {
		if err := CheckErasure(e.User, e.TS); err != nil {
			return err
		}
		_, videoID := e.Mark()
		if err := video.CheckID("video_id", videoID); err != nil {
			return err
		}
		if e.PositionMS < 0 || e.PositionMS > video.MaxMillis {
			return fmt.Errorf("position_ms %d is outside 0 to %d", e.PositionMS, int64(video.MaxMillis))
		}
	}
	return nil
}

// CheckErasure returns an error if no archive can store an erasure with this user and time.
func CheckErasure(user string, at int64) error {
	if at < 1 || at > maxTime {
		return fmt.Errorf("ts %d is not a time in epoch milliseconds", at)
	}
	return video.CheckID("user_id", user)
}
