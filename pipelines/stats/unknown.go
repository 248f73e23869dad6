package stats

// An id is unknown if it has statistics but no row, because the catalogue has never had it.
// This file counts a shard's unknown ids, and drops their statistics when there are too many.

import (
	"context"
	"hash/maphash"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/shardstate"
	"freshet/internal/video"
	"freshet/sinks/shard"
	"freshet/sinks/topics/catalog"
)

const (
	// maxRemembered bounds the unknown ids that an owner keeps in memory. It scans Redis when it needs more.
	maxRemembered = 16 * shardstate.BatchVideos
	// dropBytes ends a record of dropped statistics, so that any broker accepts it even with one more video's.
	dropBytes = 256 << 10
	// catchUpWait is how long a shard that is over its limit waits for catalog records, before it puts off dropping ids.
	catchUpWait = 5 * time.Second
)

// recountUnknown updates the count of unknown ids in the head of a batch that is about to be written.
//
// It also queues for the index the videos that gained or lost all their statistics, if they have a row.
// An id with no row has no document, and a flood of such ids would only fill the queues.
func (o *owner) recountUnknown(ctx context.Context, m *merger) error {
	ids := append(m.gained, m.lost...)
	rows, stats, err := o.writer.Read(ctx, ids, m.newRows)
	if err != nil {
		return err
	}
	change, isNew := 0, make(map[string]bool, len(m.newRows))
	for i, id := range m.newRows {
		isNew[id] = true
		if stats[i] != "" {
			change--
		}
	}
	for i, id := range ids {
		switch {
		case rows[i] != "" || isNew[id]:
			m.batch.Due(id, m.class)
		case i < len(m.gained):
			change++
			o.rememberUnknown(id)
		default:
			change--
		}
	}
	if unknown := &m.fold.Head.Unknown; unknown.Counted {
		unknown.Videos += change
	}
	return nil
}

// rememberUnknown keeps an unknown id in memory, in case its statistics have to be dropped later.
func (o *owner) rememberUnknown(id string) {
	if o.Settings.MaxUnknown == 0 {
		return
	}
	if len(o.unknownIDs) >= maxRemembered {
		o.unknownIDs = slices.Delete(o.unknownIDs, 0, maxRemembered/2)
	}
	o.unknownIDs = append(o.unknownIDs, id)
}

// scanUnknown counts the unknown ids by scanning the whole shard in Redis, and stores the count in the head.
func (o *owner) scanUnknown(ctx context.Context) error {
	seed, seen := maphash.MakeSeed(), map[uint64]struct{}{} // a scan may return an id twice
	err := o.scanCounted(ctx, func(ids []string) error {
		rows, _, err := o.writer.Read(ctx, ids, nil)
		for i, row := range rows {
			if row == "" {
				seen[maphash.String(seed, ids[i])] = struct{}{}
				o.rememberUnknown(ids[i])
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	head := o.head
	head.Unknown.Counted, head.Unknown.Videos = true, len(seen)
	return o.write(ctx, head, nil, &shard.Batch{})
}

// excess returns by how many unknown ids the shard is over its share of the limit. It returns 0 while a
// rebuild has applied a drop but not yet the deltas that it subtracts, since the count is wrong until then.
func (o *owner) excess() int {
	if o.Settings.MaxUnknown == 0 || o.head.Offsets.Deltas < o.head.Unknown.Deltas {
		return 0
	}
	return o.head.Unknown.Videos - (o.Settings.MaxUnknown+o.Log.Shards()-1)/o.Log.Shards()
}

// limitUnknown counts the unknown ids if the head has no count, and drops the newest while there are too many.
func (o *owner) limitUnknown(ctx context.Context) error {
	if !o.head.Unknown.Counted {
		if err := o.scanUnknown(ctx); err != nil {
			return err
		}
	}
	if o.excess() <= 0 {
		return nil
	}
	// An id that seems unknown may have a row waiting in the catalog partition, so apply that partition first.
	caughtUp, err := o.catchUpOnCatalog(ctx)
	for err == nil && caughtUp && o.excess() > 0 {
		if len(o.unknownIDs) == 0 {
			err = o.scanUnknown(ctx)
		} else {
			caughtUp, err = o.dropNewest(ctx)
		}
	}
	return err
}

// catchUpOnCatalog applies all that the catalog partition holds now, and reports whether nothing more arrived
// meanwhile. It uses a reader of its own, because the main loop's reader would first deliver a whole fetch
// of deltas, which may bring many more unknown ids.
func (o *owner) catchUpOnCatalog(ctx context.Context) (bool, error) {
	_, end, err := o.Log.Bounds(ctx, o.catalog)
	if err != nil || end <= o.head.Offsets.Catalog {
		return err == nil, err
	}
	reader := o.Log.Read(kafka.Positions{o.catalog: o.head.Offsets.Catalog})
	defer reader.Close()
	for o.head.Offsets.Catalog < end {
		records, err := reader.Next(ctx, catchUpWait)
		if len(records) == 0 {
			return false, err
		}
		for len(records) > 0 {
			if records, err = o.apply(ctx, records); err != nil {
				return false, err
			}
		}
	}
	_, end, err = o.Log.Bounds(ctx, o.catalog)
	return err == nil && end == o.head.Offsets.Catalog, err
}

// dropNewest writes a record to the catalog partition that drops the statistics of the newest unknown ids,
// and applies it. It reports false if another record reached the partition first, which makes the drop void.
func (o *owner) dropNewest(ctx context.Context) (caughtUp bool, err error) {
	ids := o.unknownIDs[max(0, len(o.unknownIDs)-min(o.excess(), shardstate.BatchVideos)):]
	rows, stats, err := o.writer.Read(ctx, ids, ids)
	if err != nil {
		return false, err
	}
	closed, err := o.writer.ReadClosedHours(ctx, ids)
	if err != nil {
		return false, err
	}
	dropped, left := map[string]string{}, len(ids)
	for size := 0; left > 0 && size < dropBytes; left-- {
		if id, data := ids[left-1], stats[left-1]; rows[left-1] == "" && data != "" && dropped[id] == "" {
			var opened video.Stats
			expiry, err := opened.Decode([]byte(data+closed[left-1]), len(o.head.Counters))
			if err != nil {
				return false, shard.Unreadable(id, err)
			}
			dropped[id] = string(opened.Append(nil, expiry))
			size += len(id) + len(dropped[id])
		}
	}
	if len(dropped) > 0 {
		mark := catalog.Change{Kind: catalog.Mark, At: o.head.Offsets.Catalog}
		record := mark.RecordFor(o.Log, int(o.catalog.Number))
		record.Headers = []kgo.RecordHeader{shardstate.DropHeader(o.head, dropped)}
		if err := o.Log.Produce(ctx, record); err != nil || record.Offset != mark.At {
			return false, err
		}
		// This is the partition's next record, so apply it now. The reader may be far behind in the deltas.
		if _, err := o.apply(ctx, []*kgo.Record{record}); err != nil {
			return false, err
		}
	}
	o.unknownIDs = o.unknownIDs[:len(o.unknownIDs)-len(ids)+left]
	return true, nil
}
