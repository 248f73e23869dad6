package deadletters

import (
	"context"
	"errors"
	"math"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/repeats"
	"freshet/internal/video"
	"freshet/sinks/topics/deadletter"
	"freshet/sinks/topics/rekeyed"
	"freshet/sinks/topics/replays"
	"freshet/sources/events"
	"freshet/sources/registry"
)

// position orders the events of one partition.
type position struct {
	offset int64
	place  events.Place
}

func (p position) before(other position) bool {
	return p.offset < other.offset || p.offset == other.offset && comparePlaces(p.place, other.place) < 0
}

// firstCopies has the held event that comes first among those with each key. The key is removed if that is a repeat too.
type firstCopies map[uint64]*heldEntry

// dropRepeats leaves only the origin in the held entries whose events are repeats.
//
// The first copy of an event is the one that counts, as in the aggregate worker. So an event is a repeat if its partition
// has an earlier copy. A re-keyed topic has no order, and there the first copy to reach Freshet's own topic counts.
// A copy that an earlier replay took counts in either case, and is known even when the topic no longer has it.
func (r *Lease) dropRepeats(ctx context.Context) error {
	first, ranges := firstCopies{}, map[kafka.Partition][2]int64{}
	var unordered []uint64
	for i := range r.held {
		e := &r.held[i]
		if e.Key == 0 || first[e.Key] != nil {
			continue
		}
		first[e.Key] = e
		limits := r.Topics[e.partition.Topic].Repeats.OrDefaults()
		if limits.Rekey {
			unordered = append(unordered, e.Key)
			continue
		}
		span, ok := ranges[e.partition]
		if !ok {
			span[0] = math.MaxInt64
		}
		ranges[e.partition] = [2]int64{min(span[0], e.offset-int64(limits.MaxIDs)), max(span[1], e.offset+1)}
	}
	_, err := replays.Read(ctx, r.Log, func(b *replays.Batch) {
		for _, entry := range b.Entries {
			delete(first, entry.Key)
		}
	})
	if err == nil && len(unordered) > 0 {
		err = r.findForwarded(ctx, first, unordered)
	}
	for partition, span := range ranges {
		if err == nil {
			err = r.findEarlier(ctx, first, partition, span[0], span[1])
		}
	}
	if err != nil {
		return err
	}
	for i := range r.held {
		if e := &r.held[i]; e.Key != 0 && first[e.Key] != e {
			e.Event, e.Key = video.Event{}, 0
			r.outcome.Repeats++
		}
	}
	return nil
}

// findEarlier removes the keys of the events that have an earlier copy in a range of a partition's offsets.
func (r *Lease) findEarlier(ctx context.Context, first firstCopies, p kafka.Partition, from, to int64) error {
	start, end, err := r.Log.Bounds(ctx, p)
	if err != nil {
		return err
	}
	return r.Log.ScanRange(ctx, p, max(start, from), min(end, to), func(record *kgo.Record) error {
		items, err := r.readers.byTopic[p.Topic].decode(ctx, deadletter.OriginIn(record, "", ""), record.Value, video.MaxEpochMS)
		if errors.Is(err, registry.ErrUnavailable) {
			return err
		}
		for i := range items {
			key, _ := repeats.KeyOf(p.Topic, &items[i], r.Counters)
			if e := first[key]; e != nil && e.partition == p && (position{record.Offset, items[i].Place}).before(e.position) {
				delete(first, key)
			}
		}
		return nil
	})
}

// findForwarded removes those of the given keys whose events were re-keyed to Freshet's own topic.
// It first reserves the keys there, so that a copy which is forwarded from now on is dropped.
func (r *Lease) findForwarded(ctx context.Context, first firstCopies, keys []uint64) error {
	own := r.Log.Topics.Events
	partitions, err := r.Log.Ends(ctx, own)
	if err != nil || len(partitions) == 0 {
		return err
	}
	if !r.DryRun {
		reservations := rekeyed.NewBatch(len(partitions), video.Features{})
		for _, key := range keys {
			reservations.Add(rekeyed.Event{Key: key})
		}
		if err := r.Log.Produce(ctx, reservations.Records(own, rekeyed.Header{Counters: r.Counters})...); err != nil {
			return err
		}
	}
	reserved := map[uint64]bool{}
	for p := range partitions {
		err := r.Log.Scan(ctx, p, func(record *kgo.Record) error {
			if !rekeyed.Is(record) {
				return nil
			}
			forwarded, _ := rekeyed.Decode(record.Value) // the aggregate worker reports a record that cannot be read
			for _, e := range forwarded.Events {
				switch {
				case first[e.Key] == nil:
				case len(e.VideoID) == 0:
					reserved[e.Key] = true
				case !reserved[e.Key]:
					delete(first, e.Key)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
