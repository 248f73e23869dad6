package index

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"freshet/internal/video"
	"freshet/internal/wire"
)

// A cursor holds the order and the Position of a page's last video, and then a checksum. It refers to nothing
// in an index, so it never expires, and is still good after a reindex.
const (
	cursorFormat   = 1
	maxCursorBytes = 1024
)

var (
	cursorEncoding   = base64.RawURLEncoding.Strict()
	errDamagedCursor = errors.New("cursor is damaged; use " + StartCursor + ", or a next_cursor exactly as it was given")
)

// order names the order of a query, as its parameters would after "sort=".
func (q *Query) order() string {
	if q.By == "" {
		return q.Sort
	}
	return q.Sort + "&by=" + q.By
}

func (q *Query) encodeCursor(last Position) string {
	b := wire.AppendBytes(wire.AppendHeader(nil, cursorFormat), q.order())
	b = wire.AppendBytes(binary.AppendVarint(b, last.Key), last.ID)
	return cursorEncoding.EncodeToString(binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b)))
}

// decodeCursor returns the position after which a page starts, or nil for the first page.
func (q *Query) decodeCursor() (*Position, error) {
	cursor, sort := q.Cursor, q.order()
	if cursor == "" || cursor == StartCursor {
		return nil, nil
	} else if len(cursor) > maxCursorBytes {
		return nil, errDamagedCursor
	}
	b, err := cursorEncoding.DecodeString(cursor)
	if err != nil || len(b) < crc32.Size {
		return nil, errDamagedCursor
	}
	b, sum := b[:len(b)-crc32.Size], binary.BigEndian.Uint32(b[len(b)-crc32.Size:])
	r := wire.Open("the cursor", b, cursorFormat)
	sorted, last := r.Text(), Position{Key: r.Int(), ID: r.Text()}
	err = r.Close()
	_, newer := errors.AsType[*wire.NewerError](err)
	switch {
	case newer:
		return nil, err
	case err != nil || sum != crc32.ChecksumIEEE(b) || video.CheckID("id", last.ID) != nil:
		return nil, errDamagedCursor
	case sorted != sort:
		return nil, fmt.Errorf("cursor is from a page with sort=%.200s, and this query has sort=%s; keep the sort, or use cursor=%s", sorted, sort, StartCursor)
	case last.Key != NoKey && !sortField(q.Sort, q.By).keys().Has(last.Key):
		return nil, errDamagedCursor
	}
	return &last, nil
}
