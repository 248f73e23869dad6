package training

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/pipelines/jobs/behaviour"
	"freshet/sinks/topics/rekeyed"
	"freshet/sources/events"
)

// topicReading is one pass over all that the behaviour topics hold.
type topicReading struct {
	*run
	now          int64
	ends         kafka.Positions
	read, toRead int64
	// users are those that any event has named.
	users map[string]struct{}
}

// readTopics sorts the events of the topics, and then finds out which of their users were erased.
func (r *run) readTopics(ctx context.Context) (err error) {
	d := r.Deployment
	t, names := &topicReading{run: r, now: d.Now().UnixMilli(), users: map[string]struct{}{}}, slices.Sorted(maps.Keys(d.Topics))
	described, err := d.Log.Describe(ctx, names...)
	if err != nil {
		return err
	}
	for _, name := range names {
		if described[name].Partitions == 0 {
			return fmt.Errorf("the topic %s does not exist: check events.topics", name)
		}
	}
	starts, err := d.Log.Starts(ctx, names...)
	if err != nil {
		return err
	}
	if t.ends, err = d.Log.CommittedEnds(ctx, names...); err != nil {
		return err
	}
	for p, end := range t.ends {
		t.toRead += max(0, end-starts[p])
	}
	for _, name := range names {
		topic := behaviour.Topic{
			Name: name, Mapping: d.Topics[name], Registry: d.Registry, Counters: r.Features.Counters,
			OwnPartitions: described[d.Log.Topics.Events].Partitions,
		}
		if err := t.readTopic(ctx, topic, described[name].Partitions); errors.Is(err, kerr.OffsetOutOfRange) {
			return fmt.Errorf("records of %s were deleted while the export was reading them, so run it again: %w", name, err)
		} else if err != nil {
			return fmt.Errorf("read %s: %w", name, err)
		}
	}
	r.end = t.now // whatever had happened by then is in the topics, even if they have been quiet
	return r.readErasures(ctx, slices.Collect(maps.Keys(t.users)))
}

func (t *topicReading) readTopic(ctx context.Context, topic behaviour.Topic, size int) error {
	log, partitions := t.Deployment.Log, make([]kafka.Partition, size)
	for n := range partitions {
		partitions[n] = kafka.Partition{Topic: topic.Name, Number: int32(n)}
	}
	var firstBad error
	before, trimmed := t.report.Rejected, false
	for group := range behaviour.Groups(topic.Mapping, partitions) {
		decoder, err := behaviour.NewDecoder(topic)
		if err != nil {
			return err
		}
		from := kafka.Positions{}
		for _, p := range group {
			// Records go on being deleted while other partitions are read, so the start is looked up only now.
			if from[p], _, err = log.Bounds(ctx, p); err != nil {
				return err
			}
			trimmed = trimmed || from[p] > 0
		}
		err = log.ScanByTime(ctx, from, t.ends, func(record *kgo.Record) error {
			bad, err := t.take(ctx, decoder, record)
			firstBad = cmp.Or(firstBad, bad)
			return err
		})
		if err != nil {
			return err
		}
	}
	if firstBad != nil {
		t.report.warn("%s: %d events rejected, first %v", topic.Name, t.report.Rejected-before, firstBad)
	}
	if trimmed {
		t.report.warn("%s no longer has its oldest records, so a horizon that reaches back to them has less than was served", topic.Name)
	}
	return nil
}

// take adds a record's events. It returns why the first bad one is bad.
func (t *topicReading) take(ctx context.Context, decoder *behaviour.Decoder, record *kgo.Record) (bad, err error) {
	if t.read%progressEvery == 0 {
		t.Progress("reading the topics", t.read, t.toRead)
	}
	t.read++
	if record.Topic == t.Deployment.Log.Topics.Events && rekeyed.Is(record) {
		return nil, nil // its events are read from the topic that they came from
	}
	items, err := decoder.Events(ctx, record, t.now)
	for i := 0; i < len(items) && err == nil; i++ {
		switch item := &items[i]; {
		case item.Err == nil:
			if _, known := t.users[string(item.UserID)]; !known && len(item.UserID) > 0 {
				t.users[string(item.UserID)] = struct{}{}
			}
			err = t.add(ctx, &item.Event)
		case errors.Is(item.Err, behaviour.ErrRepeat):
			t.report.Repeats++
		case errors.Is(item.Err, events.ErrIgnored):
			t.report.Ignored++
		default:
			t.report.Rejected++
			bad = cmp.Or(bad, fmt.Errorf("partition %d, offset %d: %w", record.Partition, record.Offset, item.Err))
		}
	}
	return bad, err
}
