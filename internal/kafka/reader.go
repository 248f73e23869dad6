package kafka

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/fastpath"
	"freshet/internal/health"
)

// A large portion suits a worker that makes one write for each call of Next. A small one stays in the CPU's cache while it is processed.
const largePortion, smallPortion = 8 << 20, 64 << 10

// Reader reads a few partitions from exact offsets. It is the only way to get records, and it
// belongs to one goroutine. All readers of a Log share their connections, but each decompresses
// its own record batches, and has at most one fetch per partition waiting besides those in use.
//
// It yields committed records only, and the control records that end transactions: those carry no
// data, but a reader must pass them to reach a partition's end.
type Reader struct {
	fetcher *fetcher
	// fetched has room for every cursor, so the fetcher never waits for a reader.
	fetched chan fetched
	closed  atomic.Bool
	// waiting has what is left of the latest fetch, and behind is set if its partition had more.
	waiting unread
	behind  bool
	// records are those that Next returns. They came from fetchedBytes of new fetches, and are in the unpacker's memory.
	records      []*kgo.Record
	fetchedBytes int
	unpacker     *fastpath.Unpacker
	// portion is the size, uncompressed, after which Next adds no further batch.
	portion int
	pacing
	// err is the first failure. It ends the reader, since records may have been dropped with it.
	err error
	// progress is set in a claim's reader.
	progress *progress
}

// Read starts reading. If an offset is outside its partition, Next fails: the reader never skips.
func (l *Log) Read(from Positions) *Reader {
	r := &Reader{fetcher: &l.fetcher, fetched: make(chan fetched, len(from)), portion: largePortion}
	var cursors []*cursor
	for p, offset := range from {
		cursors = append(cursors, &cursor{Partition: p, reader: r, position: position{offset: offset, checkEpoch: -1}, lastEpoch: -1})
	}
	l.fetcher.add(cursors)
	return r
}

// Next returns the next records, or none if wait passes first. They are valid until the next call.
func (r *Reader) Next(ctx context.Context, wait time.Duration) ([]*kgo.Record, error) {
	if r.progress == nil {
		return r.poll(ctx, wait)
	}
	for deadline := time.Now().Add(wait); ; {
		r.progress.note()
		r.rest(ctx, deadline)
		records, err := r.poll(ctx, min(watchEvery, time.Until(deadline)))
		r.progress.read(records)
		if err != nil || len(records) > 0 || !time.Now().Before(deadline) {
			return records, err
		}
	}
}

func (r *Reader) poll(ctx context.Context, wait time.Duration) ([]*kgo.Record, error) {
	r.Release()
	// Wait for the first records, then add those that have already arrived, up to a limit.
	for deadline := time.Now().Add(wait); r.err == nil && ctx.Err() == nil; {
		if len(r.waiting.batches) > 0 {
			if r.unpack(); r.unpacker.Size() >= r.portion && len(r.records) > 0 {
				break
			}
		} else if len(r.records) > 0 && (len(r.fetched) == 0 || r.fetchedBytes >= responseBytes) || !r.receive(ctx, deadline) {
			break
		}
	}
	if r.err != nil || len(r.records) == 0 {
		r.Release()
		return nil, cmp.Or(r.err, ctx.Err())
	}
	return r.records, nil
}

// receive waits for a fetch and takes it in. It reports false if there is none by the deadline.
func (r *Reader) receive(ctx context.Context, deadline time.Time) bool {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if ctx.Err() != nil {
		return false
	}
	select {
	case next := <-r.fetched:
		r.fetchedBytes += len(next.RecordBatches)
		r.fail(next.cursor.Topic, r.takeIn(next))
	case <-r.fetcher.ctx.Done():
		r.err = kgo.ErrClientClosed
	case <-ctx.Done():
		return false
	}
	return true
}

func (r *Reader) fail(topic string, err error) {
	if err != nil {
		r.err = fmt.Errorf("kafka: read %s: %w", topic, err)
	}
}

// takeIn leaves the batches of a fetch in r.waiting, and asks for the partition's next fetch. If the fetch
// has an aborted transaction or an old format, it appends its records to r.records instead.
func (r *Reader) takeIn(from fetched) error {
	if from.err != nil {
		return from.err
	}
	c := from.cursor
	next, epoch := c.offset, int32(-1)
	if batches, ok := fastpath.Split(from.RecordBatches); !ok || len(from.AbortedTransactions) > 0 {
		records, end, err := parse(c.Partition, c.offset, &from.FetchResponseTopicPartition)
		if err != nil {
			return err
		}
		if n := len(records); n > 0 && records[n-1].Offset+1 == end {
			epoch = records[n-1].LeaderEpoch
		}
		r.records, next = append(r.records, records...), end
	} else if n := len(batches); n > 0 {
		r.waiting, c.batchBytes = unread{c.Partition, c.offset, batches}, len(batches[n-1])
		next, epoch = max(next, batches[n-1].End()), batches[n-1].LeaderEpoch()
	}
	if next == c.offset { // the fetch held no complete batch, and asking again at once could spin
		r.fetcher.mu.Lock()
		defer r.fetcher.mu.Unlock()
		r.fetcher.retry(nil, c)
		return nil
	}
	c.offset, c.lastEpoch, r.behind = next, epoch, next < from.LastStableOffset
	if r.behind || r.pause == 0 {
		r.fetcher.fetchAgain(c, r.behind)
	} else {
		// Waking at a multiple of the pause lets the readers of many partitions share a request.
		r.resting, r.restUntil = c, health.NextMultiple(time.Now(), r.pause)
	}
	return nil
}

// Close stops the fetching for the reader.
func (r *Reader) Close() { r.closed.Store(true) }
