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

// BenchmarkMerge measures the work on one batch of 1,000 videos between reading Redis and writing it: for their rows,
// and for two deltas each, when their statistics are some minutes old.
func BenchmarkMerge(b *testing.B) {
	const now, videos = 29_000_000, 1000
	counters, counts := video.BuiltinCounters(), []int64{3, 1, 1, 0, 0, 9000}
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	var rows, panes []*kgo.Record
	batch := window.New(len(counters))
	for n := range int64(videos) {
		id := fmt.Sprint("video", n)
		batch.Add([]byte(id), now*60_000, counts)
		put := catalog.Change{Kind: catalog.Put, Video: &video.Video{ID: id, AuthorID: "a"}}
		rows = append(rows, &kgo.Record{Topic: "catalog", Offset: n, Key: []byte(id), Value: put.Append(nil)})
	}
	for n := range int64(2) {
		header := deltas.Header{Source: fmt.Sprint(n), SequenceID: video.SequenceID{End: 1}, Clock: now, Counters: counters}
		records, _ := deltas.Sent{}.Encode("deltas", 1, header, batch)
		records[0].Offset, panes = n, append(panes, records[0])
	}
	for _, c := range []struct {
		name    string
		records []*kgo.Record
		age     int64
	}{{"rows", rows, 0}, {"5 minutes", panes, 5}, {"a day", panes, 24 * 60}, {"a week", panes, 7 * 24 * 60}} {
		var stats video.Stats
		_, err := stats.Decode(nil, len(counters))
		check(err)
		for age := range c.age {
			stats.Add(now-age, counts)
		}
		stats.Trim(now - 1)
		_, err = stats.Close()
		check(err)
		stored := slices.Repeat([]string{string(stats.Append(nil, stats.NextChange(now-1)))}, videos)
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				m := merger{fold: shardstate.NewFold(shard.Head{Counters: counters, Closes: true}, shard.SequenceIDs{}), class: shard.Stats}
				_, err := m.fold.Add("catalog", c.records)
				check(err)
				for _, id := range m.fold.RowIDs() {
					check(m.mergeRow(id, ""))
				}
				check(m.fold.MergeStats(m.fold.StatsKeys(), stored, nil, nil, m.put))
				m.fold.Release()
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
