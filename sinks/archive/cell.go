package archive

import (
	"encoding/binary"
	"fmt"
	"slices"

	"freshet/internal/video"
	"freshet/internal/wire"
)

// A cell is the stored value of one entry: a header, 8 bytes of time and 4 of position, both big-endian. A delete marker has
// the greatest possible position. So comparing two cells as unsigned bytes agrees with video.Watch.Beats, and that
// comparison is how Cassandra chooses between writes with equal timestamps.
const (
	cellFormat = 1
	cellBytes  = 2 + 8 + 4
	marker     = 1<<32 - 1
)

// ErasureKey is used in place of a video id for the cell that holds the time of a user's erasure. No video id is empty, and
// this key sorts before the entries that the erasure hides.
const ErasureKey = ""

// Cell encodes an entry that CheckEntries accepts.
func Cell(w video.Watch) []byte {
	position := uint32(w.PositionMS)
	if w.Deleted {
		position = marker
	}
	b := wire.AppendHeader(make([]byte, 0, cellBytes), cellFormat)
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(b, uint64(w.TS)), position)
}

// ErasureCell encodes an erasure.
func ErasureCell(at int64) []byte { return Cell(video.Watch{TS: at, Deleted: true}) }

// ParseCell decodes the cell stored under a video's id.
func ParseCell(videoID string, cell []byte) (video.Watch, error) {
	const what = "an entry of the archive"
	if header := wire.Open(what, cell[:min(2, len(cell))], cellFormat); header.Close() != nil {
		return video.Watch{}, header.Close()
	}
	if len(cell) != cellBytes {
		return video.Watch{}, fmt.Errorf("%s: %w", what, wire.ErrMalformed)
	}
	w := video.Watch{VideoID: videoID, TS: int64(binary.BigEndian.Uint64(cell[2:]))}
	if position := binary.BigEndian.Uint32(cell[10:]); position == marker {
		w.Deleted = true
	} else {
		w.PositionMS = int64(position)
	}
	return w, nil
}

// Collector builds a History from one user's cells, given in order of their keys.
type Collector struct {
	List video.List
	// Limit, if above zero, is how many of the newest entries to keep. At most twice as many are held at a time.
	Limit   int
	history History
}

// Add takes the next cell.
func (c *Collector) Add(key string, cell []byte) error {
	switch w, err := ParseCell(key, cell); {
	case err != nil:
		return err
	case key == ErasureKey:
		c.history.ErasedAt = w.TS
	case w.TS > c.history.ErasedAt && c.List.Has(w):
		c.history.Watches = append(c.history.Watches, w)
		if c.Limit > 0 && len(c.history.Watches)/2 >= c.Limit {
			c.trim()
		}
	}
	return nil
}

// History returns the result.
func (c *Collector) History() History {
	c.trim()
	return c.history
}

func (c *Collector) trim() {
	slices.SortFunc(c.history.Watches, video.NewestFirst)
	if c.Limit > 0 && len(c.history.Watches) > c.Limit {
		c.history.Watches = c.history.Watches[:c.Limit]
	}
}

// Sieve filters out erased entries for Scan. It must be given each user's cells together, in order of their
// keys.
type Sieve struct {
	user     string
	erasedAt int64
}

// Pass takes the next cell, and reports whether it is an entry to visit.
func (s *Sieve) Pass(user, key string, cell []byte) (Entry, bool, error) {
	w, err := ParseCell(key, cell)
	if err != nil {
		return Entry{}, false, fmt.Errorf("user %q, video %q: %w", user, key, err)
	}
	if key == ErasureKey {
		s.user, s.erasedAt = user, w.TS
	}
	return Entry{User: user, Watch: w}, key == ErasureKey || user != s.user || w.TS > s.erasedAt, nil
}
