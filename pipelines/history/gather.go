package history

import (
	"context"
	"encoding/binary"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/video"
	"freshet/sinks/archive"
	"freshet/sources/events"
	"freshet/sources/registry"
)

// minBatch is the least share of Settings.Batch that a partition gets. Without it, a process
// with very many partitions would commit after every few entries.
const minBatch = 256

// gatherer turns a partition's records into one micro-batch after another.
type gatherer struct {
	*partition
	schemas registry.Reader
	decoder *events.Decoder
	// seen and finished are the counters of the settings' types.
	seen, finished []int
	// pending are the records that were fetched but are not yet in a batch.
	pending []*kgo.Record
	// closed is when the previous batch closed.
	closed time.Time
	// batch is the previous batch, whose memory the next one takes over.
	batch batch
}

func (p *partition) newGatherer() (*gatherer, error) {
	topic := p.claim.Partition.Topic
	decoder, err := events.NewPositionsDecoder(p.Topics[topic], p.Counters, p.Settings.TypesWithoutPosition()...)
	return &gatherer{
		partition: p, decoder: decoder, schemas: registry.Reader{Client: p.Registry, Topic: topic, Mapping: p.Topics[topic]},
		seen: p.Counters.Indexes(p.Settings.SeenTypes), finished: p.Counters.Indexes(p.Settings.FinishedTypes),
	}, err
}

// gather reads at least one record, and goes on until the batch is full or the flush interval has
// passed since the previous batch closed. It returns the batch, which is valid until the next call, and the offset after it.
func (g *gatherer) gather(ctx context.Context) (b *batch, end int64, err error) {
	b = g.newBatch()
	deadline, full := g.closed.Add(g.Settings.FlushEvery), max(minBatch, g.Settings.Batch/g.claim.Owned)
	for len(b.entries) < full && (end == 0 || time.Now().Before(deadline)) {
		if len(g.pending) == 0 {
			wait := time.Minute
			if end > 0 {
				wait = time.Until(deadline)
			}
			if g.pending, err = g.reader.Next(ctx, wait); err != nil {
				return nil, 0, err
			}
		}
		if len(g.pending) == 0 {
			continue
		}
		// If this host's clock were behind, every event would seem to be from the future and be skipped for good.
		now := g.Now()
		if err := g.Log.CheckClock(ctx, now); err != nil {
			return nil, 0, err
		}
		for nowMilli := now.UnixMilli(); len(g.pending) > 0 && len(b.entries) < full; g.pending = g.pending[1:] {
			if err := g.add(ctx, b, g.pending[0], nowMilli); err != nil && end > 0 {
				return b, end, nil // the earlier records need not wait until the schema registry is back
			} else if err != nil {
				return nil, 0, err
			}
			end = g.pending[0].Offset + 1
		}
	}
	g.closed = time.Now()
	return b, end, nil
}

// add puts a record's playback positions and marks in the batch. It fails only if the schema registry is
// unavailable. It skips ignored events, and also those that do not decode, which the aggregate worker dead-letters.
func (g *gatherer) add(ctx context.Context, b *batch, record *kgo.Record, now int64) error {
	if record.Attrs.IsControl() {
		return nil
	}
	items, err := g.schemas.Events(ctx, g.decoder, record.Value, now)
	if errors.Is(err, registry.ErrUnavailable) {
		return err
	}
	for i := range items {
		e := &items[i].Event
		if items[i].Err != nil || len(e.UserID) == 0 {
			continue
		}
		switch {
		case e.HasPosition && e.PositionMS > 0:
			b.add(e, video.Unmarked)
		case e.HasPosition:
			b.add(e, video.Restarted)
		case e.CountsAsAny(g.seen):
			b.add(e, video.Seen)
		}
		if e.CountsAsAny(g.finished) {
			b.add(e, video.Completed)
		}
	}
	return nil
}

// batch holds one entry, and one mark of each kind, per user and video: the latest of those added.
type batch struct {
	entries []archive.Entry
	// index gives the position in entries. Its key is the user's id, the video's id, the length of the former in two bytes, and the mark.
	index map[string]int
	key   []byte // a buffer
}

func (g *gatherer) newBatch() *batch {
	b := &g.batch
	if len(b.entries) <= cap(b.entries)/4 { // so that a partition does not hold for ever what a backlog needed
		b.entries, b.index = nil, map[string]int{}
	}
	clear(b.index)
	b.entries = b.entries[:0]
	return b
}

// add adds an event's position, or a mark at its time. It allocates only for a new one.
func (b *batch) add(e *events.Event, mark video.Mark) {
	b.key = append(binary.LittleEndian.AppendUint16(append(append(b.key[:0], e.UserID...), e.VideoID...), uint16(len(e.UserID))), byte(mark))
	w := video.Watch{PositionMS: e.PositionMS, TS: e.TS}
	if mark != video.Unmarked {
		w.PositionMS, w.Deleted = 0, true
	}
	if i, ok := b.index[string(b.key)]; !ok {
		key := string(b.key)
		w.VideoID = mark.Key(key[len(e.UserID):][:len(e.VideoID)])
		b.index[key] = len(b.entries)
		b.entries = append(b.entries, archive.Entry{User: key[:len(e.UserID)], Watch: w})
	} else if old := &b.entries[i].Watch; w.Beats(*old) {
		old.PositionMS, old.TS = w.PositionMS, w.TS
	}
}

// parts yields at most n entries at a time, and nothing may be added after it. It keeps a user's entries
// together where it can, because the archive writes the entries of one user in one request.
func (b *batch) parts(n int) iter.Seq[[]archive.Entry] {
	if len(b.entries) > n {
		slices.SortFunc(b.entries, func(x, y archive.Entry) int { return strings.Compare(x.User, y.User) })
	}
	return slices.Chunk(b.entries, n)
}
