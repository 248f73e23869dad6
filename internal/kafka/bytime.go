package kafka

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// ScanByTime is ScanRange for several partitions. It keeps each partition's order, and among them takes
// the record with the earliest timestamp first, so the order depends only on the records.
func (l *Log) ScanByTime(ctx context.Context, from, to Positions, visit func(*kgo.Record) error) error {
	// queue has the partitions that have a record left, the one whose turn it is first.
	var queue []*lane
	enqueue := func(next *lane) error {
		more, err := next.fill(ctx)
		if more {
			i, _ := slices.BinarySearchFunc(queue, next, (*lane).compare)
			queue = slices.Insert(queue, i, next)
		}
		return err
	}
	for p := range from {
		if from[p] >= to[p] {
			continue
		}
		next := &lane{partition: p, reader: l.Read(Positions{p: from[p]}), at: from[p], end: to[p]}
		defer next.reader.Close()
		if err := enqueue(next); err != nil {
			return err
		}
	}
	for len(queue) > 0 {
		first := queue[0]
		record := first.records[0]
		first.records, first.at, queue = first.records[1:], record.Offset+1, slices.Delete(queue, 0, 1)
		if !record.Attrs.IsControl() {
			if err := visit(record); err != nil {
				return err
			}
		}
		if err := enqueue(first); err != nil {
			return err
		}
	}
	return nil
}

// lane is one partition of a ScanByTime.
type lane struct {
	partition Partition
	reader    *Reader
	records   []*kgo.Record
	at, end   int64
}

// fill fetches records if none are waiting, and reports whether the next one is before the end.
func (n *lane) fill(ctx context.Context) (more bool, err error) {
	if n.at >= n.end {
		return false, nil
	}
	if len(n.records) == 0 {
		if n.records, err = n.reader.Next(ctx, callFor); len(n.records) == 0 {
			return false, cmp.Or(err, fmt.Errorf("kafka: read %s: %w", n.partition, ErrSilent))
		}
	}
	return n.records[0].Offset < n.end, nil
}

func (n *lane) compare(other *lane) int {
	return cmp.Or(n.records[0].Timestamp.Compare(other.records[0].Timestamp), cmp.Compare(n.partition.Number, other.partition.Number))
}
