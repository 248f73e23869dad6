package aggregate

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/video"
	"freshet/sources/events"
)

// queueLength is how many events wait before their ids are looked up.
const queueLength = 32

// queue holds good events that have ids, on their way to the look-back. That is too large for the CPU's caches, so a
// single look-up mostly waits for memory, while those of a whole queue wait together. It changes the speed and never the result.
type queue struct {
	events []queued
	keys   []uint64
	// texts and counts hold those of all the events, end to end. An event's texts are its video, and its user and attrs if features need them.
	texts  []byte
	counts []int64
}

type queued struct {
	ts                          int64
	videoLen, userLen, attrsLen int
	// These describe the event's record. items is 0 unless it is the first event to be queued from that record.
	offset, millis int64
	items          int
}

// enqueue takes a record's events, if each of them is either ignored or good with an id, and one is not ignored.
// Before anything else is counted, the caller must drain the queue, so that the order is kept.
func (b *batcher) enqueue(record *kgo.Record, items []events.Item) bool {
	ignored := 0
	for i := range items {
		if item := &items[i]; item.Err != nil && errors.Is(item.Err, events.ErrIgnored) {
			ignored++
		} else if item.Err != nil || len(item.ID) == 0 {
			return false
		}
	}
	if b.lookBack == nil || ignored == len(items) {
		return false
	}
	b.tally.Read, b.tally.Ignored = b.tally.Read+int64(len(items)), b.tally.Ignored+int64(ignored)
	q, n := &b.queue, len(items)
	for i := range items {
		if key, ok := b.keyOf(&items[i]); ok {
			e := &items[i].Event
			user, attrs := b.rules.Features.Needs(e)
			q.events = append(q.events, queued{e.TS, len(e.VideoID), len(user), len(attrs), record.Offset, record.Timestamp.UnixMilli(), n})
			q.texts = append(append(append(q.texts, e.VideoID...), user...), attrs...)
			q.keys, q.counts, n = append(q.keys, key), append(q.counts, e.Counts...), 0
		}
		if len(q.events) == queueLength {
			b.drain()
		}
	}
	return true
}

// drain counts the queued events that are not repeats.
func (b *batcher) drain() {
	q := &b.queue
	if len(q.events) == 0 {
		return
	}
	b.lookBack.Prefetch(q.keys)
	texts, width := q.texts, len(b.rules.Counters)
	for i, e := range q.events {
		if e.items > 0 {
			b.lookBack.Next(e.offset, e.millis, e.items)
		}
		user, attrs, end := e.videoLen, e.videoLen+e.userLen, e.videoLen+e.userLen+e.attrsLen
		if b.lookBack.Repeat(q.keys[i]) {
			b.tally.Repeats++
		} else {
			b.add(&video.Event{TS: e.ts, VideoID: texts[:user], UserID: texts[user:attrs], Attrs: texts[attrs:end], Counts: q.counts[i*width : (i+1)*width]})
		}
		texts = texts[end:]
	}
	*q = queue{q.events[:0], q.keys[:0], q.texts[:0], q.counts[:0]}
}
