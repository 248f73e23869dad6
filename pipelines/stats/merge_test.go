package stats

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/shardstate"
	"freshet/internal/video"
	"freshet/sinks/shard"
	"freshet/sinks/topics/catalog"
	"freshet/sinks/topics/deltas"
	"freshet/window"
)

// BenchmarkMerge measures the work on one batch of 4,000 videos between reading Redis and writing it.
func BenchmarkMerge(b *testing.B) {
	const now = 29_000_000
	counters, counts := video.BuiltinCounters(), []int64{3, 1, 1, 0, 0, 9000}
	var stats video.Stats
	_, err := stats.Decode(nil, len(counters))
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	check(err)
	for age := range int64(30) {
		stats.Add(now-age, counts)
	}
	stored, panes := string(stats.Append(nil, stats.NextChange(now))), window.New(len(counters))
	records := map[string][]*kgo.Record{}
	for n := range int64(4000) {
		id := fmt.Sprint("video", n)
		panes.Add([]byte(id), now*60_000, counts)
		put := catalog.Change{Kind: catalog.Put, Video: &video.Video{ID: id, AuthorID: "a"}}
		records["catalog"] = append(records["catalog"], &kgo.Record{Topic: "catalog", Offset: n, Key: []byte(id), Value: put.Append(nil)})
	}
	records["deltas"], _ = deltas.Sent{}.Encode("deltas", 1, deltas.Header{Source: "s", SequenceID: video.SequenceID{End: 1}, Clock: now, Counters: counters}, panes)
	for n, record := range records["deltas"] {
		record.Offset = int64(n)
	}
	for _, topic := range []string{"deltas", "catalog"} {
		b.Run(topic, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				m := merger{fold: shardstate.NewFold(shard.Head{Counters: counters}, shard.SequenceIDs{}), class: shard.Stats}
				_, err := m.fold.Add("catalog", records[topic])
				check(err)
				for _, id := range m.fold.RowIDs() {
					check(m.mergeRow(id, ""))
				}
				keys := m.fold.StatsKeys()
				check(m.fold.MergeStats(keys, slices.Repeat([]string{stored}, len(keys)), nil, nil, m.put))
			}
		})
	}
}

func TestAQuietShardGoesOnAtOnceWhileDecayIsDue(t *testing.T) {
	for _, c := range []struct {
		phase   shard.Phase
		decayed int64
		want    time.Duration
	}{
		{shard.Ready, 99, decayPause},
		{shard.Ready, 100, checkEvery},
		{shard.Resuming, 99, checkEvery}, // it does no decay, so a short wait would only spin
		{shard.Rebuilding, 0, checkEvery},
	} {
		o := &owner{head: shard.Head{Phase: c.phase, Clock: 100}, decayed: c.decayed}
		if got := o.patience(checkEvery); got != c.want {
			t.Errorf("a shard that is %s at minute 100 and has decayed up to %d waits %v, want %v", c.phase, c.decayed, got, c.want)
		}
	}
}
