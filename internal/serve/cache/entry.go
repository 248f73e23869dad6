package cache

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"strconv"
	"strings"
	"sync/atomic"

	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/sinks/index"
)

// The first format of an entry has no availability and no cursor. It is still written for an entry that needs neither,
// so that processes of the first release can share it.
const firstFormat, entryFormat = 1, 2

const (
	head      = `{"items":[`
	cursorKey = `,"next_cursor":`
	freshTail = ",\"stale\":false}\n"
	staleTail = ",\"stale\":true}\n"
)

// validity says when an entry may be served. Its times are Unix nanoseconds.
type validity struct {
	// generation is the cache generation that was current before the search began.
	generation int64
	// searched is when the search began. A cache hit at or after refresh repeats the search in the background.
	searched, refresh, expires int64
}

func (v validity) fresh(generation, now int64) bool {
	return v.generation >= generation && now < v.expires
}

func (v validity) newerThan(other validity) bool {
	return v.generation > other.generation || v.generation == other.generation && v.searched > other.searched
}

// entry is the cached answer to one query. Only its atomic fields ever change.
type entry struct {
	validity
	// body is the reply, ready to write. The hits' sources are slices of it.
	body []byte
	// length is the Content-Length header of body.
	length []string
	hits   []index.Hit
	// nextCursor is that of the search, however many hits were removed since.
	nextCursor string
	// ends is when the first of the hits stops being available, in epoch milliseconds.
	ends int64
	// format is the one in which the entry is stored.
	format byte
	weight uint32

	// checked is the version of the take-down list that the hits were last checked against, or 0.
	checked atomic.Uint64
	// nextRefresh is the earliest time at which another refresh may begin.
	nextRefresh atomic.Int64
	// While staleWindow is fresh, the expired entry is served as stale without waiting for a load.
	staleWindow atomic.Pointer[validity]
}

// newEntry copies a search's result. It makes one allocation each for the body, the ids and the hits.
func newEntry(v validity, hits []index.Hit, nextCursor string) *entry {
	// These are the bytes that an entry and a hit take besides their text.
	const entryBytes, hitBytes = 352, 56
	e := &entry{validity: v, hits: make([]index.Hit, 0, len(hits)), nextCursor: nextCursor, ends: math.MaxInt64, format: firstFormat}
	tail := []byte{']'}
	if nextCursor != "" {
		tail, e.format = wire.AppendJSONString(append(tail, cursorKey...), nextCursor), entryFormat
	}
	size, idSize := len(head)+len(tail)+len(freshTail), 0
	for _, hit := range hits {
		size, idSize = size+len(hit.Source)+1, idSize+len(hit.ID)
	}
	e.body = append(make([]byte, 0, size), head...)
	var ids strings.Builder
	ids.Grow(idSize)
	for i, hit := range hits {
		if i > 0 {
			e.body = append(e.body, ',')
		}
		start := len(e.body)
		e.body = append(e.body, hit.Source...)
		ids.WriteString(hit.ID)
		hit.ID, hit.Source = ids.String()[ids.Len()-len(hit.ID):], e.body[start:len(e.body):len(e.body)]
		e.hits = append(e.hits, hit)
		if hit.Availability != (video.Availability{}) {
			e.format, e.ends = entryFormat, min(e.ends, cmp.Or(hit.Availability.Until, math.MaxInt64))
		}
	}
	e.body = append(append(e.body, tail...), freshTail...)
	e.length = []string{strconv.Itoa(len(e.body))}
	e.weight = uint32(min(int64(entryBytes+size+idSize+len(nextCursor)+hitBytes*len(hits)), math.MaxInt32))
	return e
}

func (e *entry) append(b []byte) []byte {
	b = wire.AppendHeader(b, e.format)
	for _, n := range []int64{e.generation, e.searched, e.refresh, e.expires} {
		b = binary.AppendVarint(b, n)
	}
	b = wire.AppendUint(b, len(e.hits))
	for _, hit := range e.hits {
		b = wire.AppendBytes(wire.AppendBytes(b, hit.ID), hit.Source)
	}
	if e.format == firstFormat {
		return b
	}
	for _, hit := range e.hits {
		b = binary.AppendVarint(binary.AppendVarint(b, hit.Availability.From), hit.Availability.Until)
	}
	return wire.AppendBytes(b, e.nextCursor)
}

func decodeEntry(data []byte) (*entry, error) {
	r := wire.Open("a cached answer", data, entryFormat)
	v := validity{generation: r.Int(), searched: r.Int(), refresh: r.Int(), expires: r.Int()}
	hits := make([]index.Hit, min(r.Len(), index.MaxLimit))
	for i := range hits {
		hits[i] = index.Hit{ID: r.Text(), Source: r.Bytes()}
	}
	format, nextCursor := byte(firstFormat), ""
	if bytes.HasPrefix(data, wire.AppendHeader(nil, entryFormat)) {
		for i := range hits {
			hits[i].Availability = video.Availability{From: r.Int(), Until: r.Int()}
		}
		format, nextCursor = entryFormat, r.Text()
	}
	if err := r.Close(); err != nil {
		return nil, err
	}
	e := newEntry(v, hits, nextCursor)
	e.format = format
	return e, nil
}
