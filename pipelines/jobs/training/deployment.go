package training

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/pipelines/jobs/behaviour"
	"freshet/sinks/shard"
	"freshet/sinks/topics/rekeyed"
	"freshet/sources/events"
	"freshet/sources/registry"
)

// progressEvery is how many records or events pass between two reports of progress.
const progressEvery = 1 << 12

// Deployment is where a running deployment keeps its events, its catalogue and its erasures. The job only reads it.
type Deployment struct {
	Log   *kafka.Log
	Store *shard.Store
	// Topics are the behaviour topics, Freshet's own included, each with the mapping to read it by.
	Topics   map[string]events.Mapping
	Registry *registry.Client // may be nil
	Now      func() time.Time
}

// topicReading is one pass over all that the behaviour topics hold.
type topicReading struct {
	*run
	now          int64
	ends         kafka.Positions
	read, toRead int64
}

func (r *run) readTopics(ctx context.Context) (err error) {
	d := r.Deployment
	t, names := &topicReading{run: r, now: d.Now().UnixMilli()}, slices.Sorted(maps.Keys(d.Topics))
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
	return nil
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

// readCatalogue gives the state the videos that the deployment has now.
func (r *run) readCatalogue(ctx context.Context) error {
	return r.scanShards(ctx, "reading the catalogue", shard.RowsPart, func(id, value string) error {
		row, err := video.DecodeRow(id, []byte(value))
		if err != nil || row.Video == nil {
			return shard.Unreadable(id, err)
		}
		return r.state.PutVideos(ctx, []video.Video{*row.Video})
	})
}

// readErasures tells the state which users the deployment has erased.
func (r *run) readErasures(ctx context.Context) error {
	var stats video.Stats
	return r.scanShards(ctx, "finding the erased users", shard.StatsPart, func(key, value string) error {
		if video.KindOf(key) != video.UserKind {
			return nil
		}
		// The counts are not needed, and the largest width can read those of any shard.
		_, err := stats.Decode([]byte(value), shard.MaxCounters)
		if stats.Erased != 0 {
			r.state.erase(string(video.ParseKey([]byte(key)).ID), stats.Erased)
		}
		return shard.Unreadable(key, err)
	})
}

// scanShards visits one part of every shard. It fails rather than take a shard that is being rebuilt for a whole one.
func (r *run) scanShards(ctx context.Context, step string, part shard.Part, visit func(key, value string) error) error {
	store := r.Deployment.Store
	for n := range store.Shards() {
		r.Progress(step, int64(n), int64(store.Shards()))
		// Fetch refuses a shard that is not whole.
		check := func() error {
			_, err := store.Fetch(ctx, []shard.Lookup{{Shard: n}})
			return err
		}
		err := check()
		if err == nil {
			err = store.Scan(ctx, n, part, visit)
		}
		if err == nil {
			err = check()
		}
		if errors.Is(err, shard.ErrNotReady) || errors.Is(err, shard.ErrMoved) {
			return fmt.Errorf("%s: shard %d: %w: run the export again once `freshet status --wait` returns", step, n, err)
		} else if err != nil {
			return fmt.Errorf("%s: shard %d: %w", step, n, err)
		}
	}
	return nil
}
