package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// ErrSilent means that a partition gave no record in time. Its leader may be down, or compaction may have removed its last records.
var ErrSilent = errors.New("no record arrived in time")

// Until calls visit for each record, control records included, until each of the reader's partitions has reached its offset in ends.
// A record is valid during the call. If none arrives for as long as wait, the error wraps ErrSilent.
func (r *Reader) Until(ctx context.Context, ends Positions, wait time.Duration, visit func(*kgo.Record) error) error {
	for unread := maps.Clone(ends); len(unread) > 0; {
		records, err := r.Next(ctx, wait)
		if len(records) == 0 {
			return cmp.Or(err, fmt.Errorf("kafka: read %s: %w", slices.Collect(maps.Keys(unread))[0].Topic, ErrSilent))
		}
		for _, record := range records {
			p := Partition{record.Topic, record.Partition}
			end := unread[p]
			if record.Offset+1 >= end {
				delete(unread, p)
			}
			if record.Offset >= end {
				continue
			}
			if err := visit(record); err != nil {
				return err
			}
		}
	}
	return nil
}

// Scan calls visit for each record that a partition holds now, other than control records. A record is valid during the call.
func (l *Log) Scan(ctx context.Context, p Partition, visit func(*kgo.Record) error) error {
	_, err := l.ScanFrom(ctx, p, 0, visit)
	return err
}

// ScanFrom is Scan for the records from an offset on. It returns the partition's end.
func (l *Log) ScanFrom(ctx context.Context, p Partition, from int64, visit func(*kgo.Record) error) (end int64, err error) {
	start, end, err := l.Bounds(ctx, p)
	if err != nil {
		return 0, err
	}
	return end, l.ScanRange(ctx, p, max(start, from), end, visit)
}

// ScanRange is Scan for the offsets from start up to end. It fails if the partition no longer holds them.
func (l *Log) ScanRange(ctx context.Context, p Partition, start, end int64, visit func(*kgo.Record) error) error {
	if start >= end {
		return nil
	}
	reader := l.Read(Positions{p: start})
	reader.portion = smallPortion
	defer reader.Close()
	return reader.Until(ctx, Positions{p: end}, callFor, func(record *kgo.Record) error {
		if record.Attrs.IsControl() {
			return nil
		}
		return visit(record)
	})
}

// A Tail reads at most tailPartitions and tailBytes, and waits for tailWait at most.
const tailPartitions, tailBytes, tailWait = 16, 16 << 20, 10 * time.Second

var errEnough = errors.New("the tail is long enough")

// Tail returns about limit of a topic's newest committed records, from its fullest partitions. It joins no group.
func (l *Log) Tail(ctx context.Context, topic string, limit int) (all []*kgo.Record, err error) {
	starts, err := l.Starts(ctx, topic)
	if err != nil {
		return nil, err
	}
	ends, err := l.CommittedEnds(ctx, topic)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(ends, func(p Partition, end int64) bool { return end <= starts[p] })
	fullest := slices.SortedFunc(maps.Keys(ends), func(a, b Partition) int {
		return cmp.Or(cmp.Compare(ends[b]-starts[b], ends[a]-starts[a]), cmp.Compare(a.Number, b.Number))
	})
	fullest = fullest[:min(len(fullest), tailPartitions)]
	from, to := Positions{}, Positions{}
	for _, p := range fullest {
		from[p], to[p] = max(starts[p], ends[p]-int64(limit/len(fullest))-1), ends[p]
	}
	reader := l.Read(from)
	defer reader.Close()
	kept, size := map[int32][]*kgo.Record{}, 0
	err = reader.Until(ctx, to, tailWait, func(r *kgo.Record) error {
		if size >= tailBytes {
			return errEnough
		}
		if !r.Attrs.IsControl() {
			kept[r.Partition], size = append(kept[r.Partition], Clone(r)), size+len(r.Value)
		}
		return nil
	})
	for _, p := range fullest {
		all = append(all, kept[p.Number]...)
	}
	if errors.Is(err, errEnough) || errors.Is(err, ErrSilent) && len(all) > 0 {
		return all, nil
	}
	return all, err
}

// Clone returns a copy of a record that stays valid after its reader has used the memory again.
func Clone(record *kgo.Record) *kgo.Record {
	clone := *record
	clone.Key, clone.Value, clone.Headers = slices.Clone(record.Key), slices.Clone(record.Value), slices.Clone(record.Headers)
	for i, h := range clone.Headers {
		clone.Headers[i] = kgo.RecordHeader{Key: strings.Clone(h.Key), Value: slices.Clone(h.Value)}
	}
	return &clone
}
