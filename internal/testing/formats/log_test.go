package formats_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/health"
	"freshet/internal/kafka"
	. "freshet/internal/testing/formats" //nolint:staticcheck // these are its own tests
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/pipelines/aggregate"
	"freshet/sinks/shard"
	"freshet/sinks/topics/checkpoints"
	"freshet/sinks/topics/deltas"
	"freshet/sinks/topics/rekeyed"
	"freshet/sinks/topics/replays"
	"freshet/sinks/topics/snapshot"
	"freshet/sources/events"
)

var (
	head = shard.Head{
		Format: 1, LogID: "sample", Phase: shard.Ready, Offsets: video.Offsets{Catalog: 1<<53 + 1, Deltas: 9}, Clock: minute, Counters: counters,
		Fence: video.FencingToken{Epoch: 3, Seq: 200}, Saved: shard.Saved{Clock: minute - 5, Bytes: 100, Tail: 20, Changed: true},
	}
	sequenceIDs = shard.SequenceIDs{"events/0@0102": {SequenceID: sequenceID}}
	replay      = replays.Batch{Clock: minute, Counters: counters, Entries: []replays.Entry{{Origin: letter.Origin, Event: events.Event{
		TS: millis, UserID: []byte("712"), VideoID: []byte("5239"), Counts: counts, PositionMS: 49866, HasPosition: true,
	}}}}
	forwarded = rekeyed.Record{
		Header: rekeyed.Header{Source: "app/0@0102", SequenceID: video.SequenceID{Start: 300, End: 1 << 40}, Counters: counters},
		Events: []rekeyed.Event{{Key: 1<<63 + 5, Event: video.Event{TS: millis, VideoID: []byte("5239"), Counts: counts}}},
	}
	received = checkpoints.Received{Format: 1, TopicID: "0304", Offset: 77, Last: map[string]video.SequenceID{"app/0@0102": sequenceID}}
	mapping  = events.Mapping{
		Fields: events.Fields{TS: "at", UserID: "who", VideoID: "item.id", Type: "action", PlayMS: "ms", PositionMS: "pos"}, TimeUnit: "s",
		TypeValues: map[string]string{"watch": "play"}, Flags: map[string]string{"share": "shared"},
	}
)

func topicSample(t *testing.T, log *kafka.Log, topic string) (s Sample) {
	check(t, log.Scan(t.Context(), kafka.Partition{Topic: topic}, func(r *kgo.Record) error {
		s = append(s, sampleOf(r)...)
		return nil
	}))
	return s
}

// work runs a worker until done says so, or returns the error that stopped it.
func work(t *testing.T, run func(context.Context) error, done func() bool) error {
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	result := make(chan error, 1)
	go func() { result <- run(ctx); cancel() }()
	for !done() && health.Sleep(ctx, 20*time.Millisecond) {
	}
	cancel()
	return <-result
}

func aggregator(t *testing.T, log *kafka.Log, m events.Mapping, c video.Counters) func(context.Context) error {
	return (&aggregate.Worker{
		Settings: aggregate.Defaults(), Log: log, Topics: map[string]events.Mapping{log.Topics.Events: m}, Counters: c,
		Report: testbed.Board(t).For(aggregate.Name), Now: time.Now,
	}).Run
}

func readSnapshot(ctx context.Context, log *kafka.Log) (got []any, err error) {
	m, err := snapshot.Of(log, 0).Latest(ctx, head.LogID)
	if m == nil || err != nil {
		return nil, err
	}
	got = []any{m.Head, m.SequenceIDs}
	err = snapshot.Of(log, 0).Load(ctx, m, func(part shard.Part, values []snapshot.Value) (err error) {
		for _, v := range values {
			var r video.Row
			var stats video.Stats
			if part == shard.RowsPart {
				r, err = video.DecodeRow(v.ID, v.Data)
				got = append(got, r)
			} else {
				_, err = stats.Decode(v.Data, len(counters))
				got = append(got, v.ID, totalsOf(&stats))
			}
			if err != nil {
				break
			}
		}
		return err
	})
	return got, err
}

var logFormats = []Format{{
	Name: "snapshot", Version: 1, Varies: true, Want: []any{head, sequenceIDs, row, "5239", totals}, Later: []Later{Binary("a snapshot")},
	Write: func(t *testing.T) Sample {
		log := Log(t)
		_, err := snapshot.Of(log, 0).Save(t.Context(), head, sequenceIDs, func(_ context.Context, part shard.Part, visit func(id, value string) error) error {
			return visit("5239", string(map[shard.Part][]byte{shard.RowsPart: row.Append(nil), shard.StatsPart: statistics()}[part]))
		})
		check(t, err)
		return topicSample(t, log, log.Topics.Snapshots)
	},
	Read: func(t *testing.T, s Sample) (any, error) {
		log := Log(t)
		check(t, log.Produce(t.Context(), recordsOf(s, log.Topics.Snapshots)...))
		return readSnapshot(t.Context(), log)
	},
}, {
	Name: "replay", Version: 1, Want: []any{replay, "closed"}, Later: []Later{Binary("a replay of dead letters")},
	Write: func(t *testing.T) Sample {
		log := Log(t)
		replayed, err := replays.Read(t.Context(), log, nil)
		check(t, err)
		check(t, replayed.Begin(t.Context(), new(replay)))
		check(t, replayed.Finish(t.Context()))
		return topicSample(t, log, log.Topics.Replays)
	},
	Read: func(t *testing.T, s Sample) (any, error) {
		log := Log(t)
		check(t, log.Produce(t.Context(), recordsOf(s, log.Topics.Replays)...))
		var got []any
		replayed, err := replays.Read(t.Context(), log, func(b *replays.Batch) { got = append(got, *b) })
		if err == nil && replayed.Open == nil {
			got = append(got, "closed")
		}
		return got, err
	},
}, {
	// A worker with another mapping finishes a batch by the stored one.
	Name: "mapping", Version: 2, Want: fmt.Sprint("5239 ", minute, counters, []int64{0, 0, 1, 0, 0, 61802, 1}), Later: []Later{JSON("the events mapping")},
	Write: func(t *testing.T) Sample {
		log := Log(t)
		m := mapping
		m.Fields.EventID, m.Each, m.IgnoreTypes, m.Attrs, m.DropIf = "id", "batch", []string{"open"}, map[string]string{"bot": "is_bot"}, "attrs.bot == true"
		m.PositionUnit, m.PlayUnit, m.PositionTypes, m.PlayTimeTypes = "s", "ms", []string{"play"}, []string{"play"}
		m.TimeZone, m.DateOrder, m.Repeats = "Asia/Shanghai", "dmy", events.Repeats{Within: time.Minute, MaxIDs: 1000}
		check(t, work(t, aggregator(t, log, m, counters), func() bool { return len(topicSample(t, log, log.Topics.Checkpoints)) > 0 }))
		return Of(topicSample(t, log, log.Topics.Checkpoints)[0][1])
	},
	Read: func(t *testing.T, s Sample) (any, error) {
		ctx, log := t.Context(), Log(t)
		topics, err := log.Describe(ctx, log.Topics.Events)
		check(t, err)
		open := checkpoints.Checkpoint{TopicID: topics[log.Topics.Events].ID.String(), Open: &checkpoints.Batch{End: 1, Records: 1, Began: millis, Closed: millis, Rules: "old"}}
		check(t, errors.Join(
			checkpoints.NewStore(log).SaveRules(ctx, "old", s.Bytes()),
			log.Table(log.Topics.Checkpoints).Put(ctx, "place/"+log.Topics.Events+"/0/0", []byte(open.Commit().Metadata)),
			log.Produce(ctx, &kgo.Record{Topic: log.Topics.Events, Value: []byte(`{"at":1650812741,"item":{"id":5239},"action":"watch","ms":61802,"shared":true}`)}),
		))
		var sent Sample
		if err := work(t, aggregator(t, log, events.Mapping{}, video.BuiltinCounters()), func() bool {
			sent = topicSample(t, log, log.Topics.Deltas)
			return len(sent) > 0
		}); err != nil || len(sent) == 0 {
			return nil, err
		}
		d, err := deltas.Decode([]byte(sent[0][1]))
		check(t, err)
		return fmt.Sprint(string(d.Panes[0].Key)+" ", d.Panes[0].Minute, d.Counters, d.Panes[0].Counts), nil
	},
}, {
	Name: "decoding-rules", Version: 1, Want: true, Later: []Later{{`"format":2`, `"format":99`, "record of its decoding rules"}},
	Write: func(t *testing.T) Sample {
		log := Log(t)
		check(t, work(t, aggregator(t, log, mapping, counters), func() bool { return len(topicSample(t, log, log.Topics.Meta)) > 0 }))
		return Meta(t, log, "decoding-rules")
	},
	Read: func(t *testing.T, s Sample) (any, error) {
		log := LogWith(t, s)
		check(t, log.Produce(t.Context(), &kgo.Record{Topic: log.Topics.Events, Value: fmt.Appendf(nil, `[{"ts":%d,"video_id":7,"type":"play"}]`, time.Now().UnixMilli())}))
		var sent bool
		err := work(t, aggregator(t, log, events.Mapping{}, counters), func() bool {
			sent = len(topicSample(t, log, log.Topics.Deltas)) > 0
			return sent
		})
		return sent, err
	},
}, {
	Name: "rekeyed", Version: 1, Want: forwarded, Later: []Later{Binary("a record of re-keyed events")},
	Write: func(*testing.T) Sample {
		batch := rekeyed.NewBatch(1, video.Features{})
		batch.Add(forwarded.Events[0])
		return sampleOf(batch.Records("", forwarded.Header)[0])
	},
	Read: func(_ *testing.T, s Sample) (any, error) {
		if record := recordsOf(s, "")[0]; rekeyed.Is(record) {
			return rekeyed.Decode(record.Value)
		}
		return nil, nil
	},
}, {
	Name: "received", Version: 1, Want: received, Later: []Later{JSON("the sequence ids of re-keyed events")},
	Write: func(*testing.T) Sample { return Of(received.Encode()) },
	Read:  func(_ *testing.T, s Sample) (any, error) { return checkpoints.DecodeReceived(s.Bytes()) },
}}
