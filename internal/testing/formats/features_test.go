package formats_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/features"
	"freshet/internal/shardstate"
	. "freshet/internal/testing/formats" //nolint:staticcheck // these are its own tests
	"freshet/internal/video"
	"freshet/sinks/shard"
	"freshet/sinks/topics/deltas"
	"freshet/sinks/topics/rekeyed"
	"freshet/sinks/topics/replays"
	"freshet/sinks/topics/snapshot"
	"freshet/window"
)

var (
	everyFeature = video.FeatureSettings{
		Horizons: []string{"30d", "all"}, Dimensions: map[string][]string{"surface": {"home"}}, Of: []string{"author", "user"}, Viewers: true,
	}.Features()
	forwardedWithFeatures = rekeyed.Record{Header: forwarded.Header, Events: []rekeyed.Event{{Key: 5, Event: video.Event{
		TS: millis, VideoID: []byte("5239"), UserID: []byte("712"), Attrs: []byte(`{"surface":"home"}`), Counts: counts,
	}}}}
	replayWithFeatures = replays.Batch{
		Clock: minute, Counters: counters, Features: everyFeature,
		Entries: []replays.Entry{{Origin: letter.Origin, Event: forwardedWithFeatures.Events[0].Event}},
	}
	// featuresWanted are what readFeatures gives after featureDeltas: plays and viewers, plays on home, the author's plays and the user's.
	featuresWanted = []string{
		"[40 80 120 160 200] [40 50 60 70 80] [1 2 3 4 5]", `{"quality":0.5}`, "[40 80 120 160 200]", `{"tier":"gold"}`,
		"[1 2 3 4 4] [{food 4} {travel 4}]", `{"age":30}`, "[0 0 0 0 0] []", "",
	}
)

func featuresLater(called string) Later {
	return Later{Old: "\xf5\x02", New: "\xf5\x63", Called: called}
}

// featureDeltas has plays in each horizon, enough viewers for sketches with keys of their own, imports and an erasure.
func featureDeltas() []*kgo.Record {
	panes, splitter := window.New(len(counters)), video.NewSplitter(everyFeature)
	for i, age := range []int64{0, 90, 3000, 20_000, 60_000} {
		for n := range 40 {
			e := video.Event{TS: (minute - age) * 60_000, VideoID: []byte("5239"), UserID: fmt.Append(nil, 10*i+n), Counts: []int64{video.Play: 1, 6: 0}}
			if n == 0 {
				e.Attrs = []byte(`{"surface":"home"}`)
			}
			splitter.Add(panes, &e)
		}
	}
	header := deltas.Header{Source: "events/0@0102", SequenceID: sequenceID, Clock: minute, Counters: counters, Options: everyFeature.Options()}
	records, _ := deltas.Sent{}.Encode("deltas", 1, header, panes)
	return append(records, deltas.Erasure("deltas", 1, "31", millis), deltas.Command("deltas", 0, 0, nil,
		deltas.ImportKey(video.ImportedVideoKind, "5239", millis, []byte(`{"quality":0.5}`)),
		deltas.ImportKey(video.ImportedAuthorKind, "88", millis, []byte(`{"tier":"gold"}`)),
		deltas.ImportKey(video.ImportedUserKind, "30", millis, []byte(`{"age":30}`)),
	))
}

func newMemory() *shardstate.Memory { return shardstate.NewMemory(func(string) bool { return true }) }

func foldFeatures(records []*kgo.Record) (*shardstate.Memory, error) {
	m := newMemory()
	m.Head.LogID, m.Head.Phase = head.LogID, shard.Ready
	m.Put(shard.RowsPart, market.ID, row.Append(nil))
	for i, r := range records {
		r.Offset = int64(i)
	}
	return m, m.Apply("catalog", records)
}

// eachValue visits what featureDeltas leave in one part of a shard.
func eachValue(m *shardstate.Memory, part shard.Part, visit func(key, value string) error) (err error) {
	for _, key := range slices.Sorted(m.Keys()) {
		rows, values, _ := m.Read([]string{key}, []string{key})
		if value := map[shard.Part]string{shard.RowsPart: rows[0], shard.StatsPart: values[0]}[part]; value != "" {
			err = errors.Join(err, visit(key, value))
		}
	}
	return err
}

func readFeatures(ctx context.Context, source features.Source) (any, error) {
	reader := features.Reader{Source: source, Counters: counters, Features: everyFeature, Weights: video.FeatureSettings{}.WeightsOf(counters)}
	a, err := reader.Read(ctx, features.Request{Videos: []string{"5239"}, Authors: []string{"88"}, Users: []string{"30", "31"}, Profiles: true}, minute)
	if err != nil || a.Videos[0] == nil {
		return nil, err
	}
	plays := func(counts video.Counts) (n []int64) {
		for _, row := range counts {
			n = append(n, row[video.Play])
		}
		return n
	}
	v := a.Videos[0]
	got := []string{
		fmt.Sprint(plays(v.Stats.Counts), v.Stats.Viewers, plays(v.Stats.Segments[0])), string(v.Imported),
		fmt.Sprint(plays(a.Authors[0].Stats.Counts)), string(a.Authors[0].Imported),
	}
	for _, u := range a.Users {
		got = append(got, fmt.Sprint(plays(u.Stats.Counts), u.Tags), string(u.Imported))
	}
	return got, nil
}

var featureFormats = []Format{{
	Name: "deltas-with-features", Version: 1, Want: featuresWanted, Later: []Later{featuresLater("a delta")},
	Write: func(*testing.T) Sample { return sampleOf(featureDeltas()...) },
	Read: func(t *testing.T, s Sample) (any, error) {
		m, err := foldFeatures(recordsOf(s, "deltas"))
		if err != nil {
			return nil, err
		}
		return readFeatures(t.Context(), m)
	},
}, {
	Name: "missed-events", Version: 1, Want: map[string]int64{video.UsersOption: minute + 5}, Later: []Later{featuresLater("a delta")},
	Write: func(*testing.T) Sample {
		return sampleOf(deltas.Missed("deltas", 1, minute, []string{video.UsersOption}, map[string]int64{video.UsersOption: minute + 5})...)
	},
	Read: func(_ *testing.T, s Sample) (any, error) {
		m, err := foldFeatures(recordsOf(s, "deltas"))
		return m.Head.Features.Since, err
	},
}, {
	Name: "rekeyed-with-features", Version: 1, Want: forwardedWithFeatures, Later: []Later{featuresLater("a record of re-keyed events")},
	Write: func(*testing.T) Sample {
		batch := rekeyed.NewBatch(1, everyFeature)
		batch.Add(forwardedWithFeatures.Events[0])
		return sampleOf(batch.Records("", forwarded.Header)[0])
	},
	Read: func(_ *testing.T, s Sample) (any, error) { return rekeyed.Decode(recordsOf(s, "")[0].Value) },
}, {
	Name: "replay-with-features", Version: 1, Want: &replayWithFeatures, Later: []Later{featuresLater("a replay of dead letters")},
	Write: func(t *testing.T) Sample {
		log := Log(t)
		replayed, err := replays.Read(t.Context(), log, nil)
		check(t, err)
		check(t, replayed.Begin(t.Context(), new(replayWithFeatures)))
		return topicSample(t, log, log.Topics.Replays)
	},
	Read: func(_ *testing.T, s Sample) (any, error) {
		batch, _, err := replays.Decode(recordsOf(s, "")[0].Value)
		return batch, err
	},
}, {
	Name: "shard-with-features", Version: 1, Varies: true, Want: featuresWanted,
	Later: []Later{{Old: `"format":2`, New: `"format":99`, Called: "a shard in Redis"}, featuresLater("a video's statistics")},
	Write: func(t *testing.T) Sample {
		m, err := foldFeatures(featureDeltas())
		r, b := redisWith(t, nil), new(shard.Batch)
		b.PutRow(market.ID, row.Append(nil))
		check(t, errors.Join(err, eachValue(m, shard.StatsPart, func(key, value string) error {
			b.PutStats(key, []byte(value))
			return nil
		})))
		w := r.shards().Writer(0)
		check(t, errors.Join(w.Reset(t.Context()), w.Write(t.Context(), m.Head, m.SequenceIDs, b)))
		return r.sample(t)
	},
	Read: func(t *testing.T, s Sample) (any, error) { return readFeatures(t.Context(), redisWith(t, s).shards()) },
}, {
	Name: "snapshot-with-features", Version: 1, Varies: true, Want: featuresWanted, Later: []Later{featuresLater("a snapshot")},
	Write: func(t *testing.T) Sample {
		m, err := foldFeatures(featureDeltas())
		check(t, err)
		log := Log(t)
		_, err = snapshot.Of(log, 0).Save(t.Context(), m.Head, m.SequenceIDs, func(_ context.Context, part shard.Part, visit func(key, value string) error) error {
			return eachValue(m, part, visit)
		})
		check(t, err)
		return topicSample(t, log, log.Topics.Snapshots)
	},
	Read: func(t *testing.T, s Sample) (any, error) {
		log := Log(t)
		check(t, log.Produce(t.Context(), recordsOf(s, log.Topics.Snapshots)...))
		manifest, err := snapshot.Of(log, 0).Latest(t.Context(), head.LogID)
		if manifest == nil || err != nil {
			return nil, err
		}
		m := newMemory()
		m.Head = manifest.Head
		check(t, snapshot.Of(log, 0).Load(t.Context(), manifest, func(part shard.Part, values []snapshot.Value) error {
			for _, v := range values {
				m.Put(part, v.ID, v.Data)
			}
			return nil
		}))
		got, err := readFeatures(t.Context(), m)
		// An hour later the viewers are estimated again, which reads the sketches.
		m.Head.Clock = minute + 60
		check(t, m.Expire([]string{market.ID}))
		if e, err := m.Entry(market.ID); err != nil || e.Stats.Viewers.Estimates != [...]int64{0, 50, 60, 70, 80} {
			t.Errorf("an hour later the viewers are %v (%v)", e.Stats.Viewers, err)
		}
		return got, err
	},
}}
