package kafka

import (
	"context"
	"fmt"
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

// Bounds returns a partition's first retained offset, and the one after its last record.
func (l *Log) Bounds(ctx context.Context, p Partition) (start, end int64, err error) {
	const earliest, latest = -2, -1
	if start, err = l.offsetAt(ctx, p, earliest); err != nil {
		return 0, 0, err
	}
	end, err = l.offsetAt(ctx, p, latest)
	return start, end, err
}

// offsetAt returns the first offset at or after a time in epoch milliseconds, or -1 if there is none.
func (l *Log) offsetAt(ctx context.Context, p Partition, at int64) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, callFor)
	defer cancel()
	partition := kmsg.NewListOffsetsRequestTopicPartition()
	partition.Partition, partition.Timestamp = p.Number, at
	req := kmsg.NewPtrListOffsetsRequest()
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: p.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{partition}}}
	// A partition that is new, or whose leader is moving, answers within moments.
	for attempt := 1; ; attempt++ {
		resp, err := req.RequestWith(ctx, l.client)
		if err == nil {
			err = kerr.UnknownTopicOrPartition
			for _, t := range resp.Topics {
				for _, found := range t.Partitions {
					if err = kerr.ErrorForCode(found.ErrorCode); err == nil {
						return found.Offset, nil
					}
				}
			}
		}
		if !kerr.IsRetriable(err) || attempt == 10 || !health.Sleep(ctx, 200*time.Millisecond) {
			return 0, fmt.Errorf("kafka: list the offsets of %s: %w", p.Topic, err)
		}
	}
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
	young, err := l.offsetAt(ctx, p, time.Now().Add(-l.settings.Retention).UnixMilli())
	if err != nil {
		return err
	}
	if young >= 0 {
		before = min(before, young)
	}
	return l.Drop(ctx, p, before)
}
