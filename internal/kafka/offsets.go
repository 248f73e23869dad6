package kafka

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"freshet/internal/health"
)

// Partition names one partition of a topic.
type Partition struct {
	Topic  string
	Number int32
}

func (p Partition) String() string { return p.Topic + "/" + strconv.Itoa(int(p.Number)) }

func byTopic(partitions []Partition) map[string][]int32 {
	numbers := map[string][]int32{}
	for _, p := range partitions {
		numbers[p.Topic] = append(numbers[p.Topic], p.Number)
	}
	return numbers
}

// Positions are offsets by partition.
type Positions map[Partition]int64

// Starts returns the first retained offset of every partition of the topics.
func (l *Log) Starts(ctx context.Context, topics ...string) (Positions, error) {
	ctx, cancel := context.WithTimeout(ctx, callFor)
	defer cancel()
	return positions(l.admin.ListStartOffsets(ctx, topics...))
}

// Ends returns the offset after the last record of every partition of the topics.
func (l *Log) Ends(ctx context.Context, topics ...string) (Positions, error) {
	ctx, cancel := context.WithTimeout(ctx, callFor)
	defer cancel()
	return positions(l.admin.ListEndOffsets(ctx, topics...))
}

// CommittedEnds is Ends for a reader of committed records: each partition ends where its first open transaction begins.
func (l *Log) CommittedEnds(ctx context.Context, topics ...string) (Positions, error) {
	ctx, cancel := context.WithTimeout(ctx, callFor)
	defer cancel()
	return positions(l.admin.ListCommittedOffsets(ctx, topics...))
}

func positions(listed kadm.ListedOffsets, err error) (Positions, error) {
	if err == nil {
		err = listed.Error()
	}
	if err != nil {
		return nil, fmt.Errorf("kafka: list offsets: %w", err)
	}
	all := Positions{}
	listed.Each(func(o kadm.ListedOffset) { all[Partition{o.Topic, o.Partition}] = o.Offset })
	return all, nil
}

// In a request for offsets, these times ask for a partition's start and its end.
const earliest, latest = -2, -1

// Bounds returns a partition's first retained offset, and the one after its last record.
func (l *Log) Bounds(ctx context.Context, p Partition) (start, end int64, err error) {
	starts, ends, err := l.bounds(ctx, p)
	return starts[p], ends[p], err
}

func (l *Log) bounds(ctx context.Context, partitions ...Partition) (starts, ends Positions, err error) {
	if starts, err = l.offsetsAt(ctx, partitions, earliest); err == nil {
		ends, err = l.offsetsAt(ctx, partitions, latest)
	}
	return starts, ends, err
}

// OffsetAt returns the offset of the first record that was written at or after a time, or -1 if there is none.
func (l *Log) OffsetAt(ctx context.Context, p Partition, at time.Time) (int64, error) {
	offsets, err := l.offsetsAt(ctx, []Partition{p}, at.UnixMilli())
	return offsets[p], err
}

// offsetsAt is OffsetAt for several partitions. The time is in epoch milliseconds, or is earliest or latest.
func (l *Log) offsetsAt(ctx context.Context, partitions []Partition, at int64) (Positions, error) {
	ctx, cancel := context.WithTimeout(ctx, callFor)
	defer cancel()
	req := kmsg.NewPtrListOffsetsRequest()
	for name, numbers := range byTopic(partitions) {
		topic, partition := kmsg.ListOffsetsRequestTopic{Topic: name}, kmsg.NewListOffsetsRequestTopicPartition()
		for _, n := range numbers {
			partition.Partition, partition.Timestamp = n, at
			topic.Partitions = append(topic.Partitions, partition)
		}
		req.Topics = append(req.Topics, topic)
	}
	// A partition that is new, or whose leader is moving, fails for only a moment, so the request is tried again.
	for attempt := 1; ; attempt++ {
		offsets := Positions{}
		resp, err := req.RequestWith(ctx, l.client)
		if err == nil {
			for _, t := range resp.Topics {
				for _, found := range t.Partitions {
					offsets[Partition{t.Topic, found.Partition}] = found.Offset
					err = cmp.Or(err, kerr.ErrorForCode(found.ErrorCode))
				}
			}
		}
		if err == nil && len(offsets) < len(partitions) {
			err = kerr.UnknownTopicOrPartition
		}
		if err == nil {
			return offsets, nil
		}
		if !kerr.IsRetriable(err) || attempt == 10 || !health.Sleep(ctx, 200*time.Millisecond) {
			return nil, fmt.Errorf("kafka: list the offsets of %s: %w", partitions[0].Topic, err)
		}
	}
}

// Age returns how long before now the oldest record from the given offsets on was written, rounded
// up by at most 5%. It is 0 if the partitions hold no such record.
//
// It asks the brokers for offsets by time, in a binary search, instead of reading the records. Such a search
// treats a record as no older than any before it, so an event that was sent late does not seem to have waited long.
func (l *Log) Age(ctx context.Context, now time.Time, from Positions) (time.Duration, error) {
	if len(from) == 0 {
		return 0, nil
	}
	waiting := slices.Collect(maps.Keys(from))
	starts, ends, err := l.bounds(ctx, waiting...)
	if err != nil {
		return 0, err
	}
	first := func(p Partition) int64 { return max(from[p], starts[p]) }
	waiting = slices.DeleteFunc(waiting, func(p Partition) bool { return first(p) >= ends[p] })
	if len(waiting) == 0 {
		return 0, nil
	}
	least, most := 100*time.Millisecond, 10*365*24*time.Hour
	for float64(most) > 1.05*float64(least) {
		guess := time.Duration(math.Sqrt(float64(least) * float64(most)))
		newer, err := l.offsetsAt(ctx, waiting, max(0, now.Add(-guess).UnixMilli()))
		if err != nil {
			return 0, err
		}
		older := slices.DeleteFunc(slices.Clone(waiting), func(p Partition) bool { return 0 <= newer[p] && newer[p] <= first(p) })
		if len(older) > 0 {
			least, waiting = guess, older
		} else {
			most = guess
		}
	}
	return most, nil
}

// Drop deletes a partition's records before an offset.
func (l *Log) Drop(ctx context.Context, p Partition, before int64) error {
	start, _, err := l.Bounds(ctx, p)
	if err != nil || before <= start {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callFor)
	defer cancel()
	var offsets kadm.Offsets
	offsets.AddOffset(p.Topic, p.Number, before, -1)
	resp, err := l.admin.DeleteRecords(ctx, offsets)
	if err == nil {
		err = resp.Error()
	}
	if err != nil {
		return fmt.Errorf("kafka: trim %s: %w", p.Topic, err)
	}
	return nil
}

// Trim is Drop, except that it keeps the records that are younger than the retention.
func (l *Log) Trim(ctx context.Context, p Partition, before int64) error {
	young, err := l.OffsetAt(ctx, p, time.Now().Add(-l.settings.Retention))
	if err != nil {
		return err
	}
	if young >= 0 {
		before = min(before, young)
	}
	return l.Drop(ctx, p, before)
}
