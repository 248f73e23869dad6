package shardstate

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"freshet/internal/video"
	"freshet/sinks/shard"
	"freshet/window"
)

// BenchmarkFeatures merges small batches of live events into a shard that has 35 days of them, with each option on.
func BenchmarkFeatures(b *testing.B) {
	const videos, users, days, daily, batch = 500, 1500, 35, 15_000, 75
	surfaces := video.FeatureSettings{Dimensions: map[string][]string{"surface": {"home", "search"}}}.Features().Dimensions
	for name, f := range map[string]video.Features{
		"none": {}, "horizons": {AllTime: true}, "dimension": {Dimensions: surfaces}, "authors": {Authors: true}, "users": {Users: true},
		"viewers": {Viewers: true}, "all": {AllTime: true, Dimensions: surfaces, Authors: true, Users: true, Viewers: true},
	} {
		b.Run(name, func(b *testing.B) {
			m, r := NewMemory(everyID), rand.New(rand.NewPCG(1, 0))
			for n := range videos {
				m.Put(shard.RowsPart, fmt.Sprint(n), (&video.Row{Video: &video.Video{AuthorID: fmt.Sprint(n)}}).Append(nil))
			}
			panes, splitter, ms := window.New(video.Builtin), video.NewSplitter(f), int64(29_000_000*60_000)
			count := func(events int, apart int64) {
				panes.Reset()
				for range events {
					ms += apart
					e := video.Event{
						TS: ms, VideoID: fmt.Append(nil, int(math.Pow(videos+1, r.Float64()))-1), UserID: fmt.Append(nil, r.IntN(users)),
						Counts: make([]int64, video.Builtin), Attrs: fmt.Appendf(nil, `{"surface":%q}`, []string{"home", "home", "search", "follow"}[r.IntN(4)]),
					}
					e.Counts[[]int{video.Exposure, video.Exposure, video.Exposure, video.Click, video.Play}[r.IntN(5)]] = 1
					splitter.Add(panes, &e)
				}
				if err := m.Count(window.Minute(ms), f.Options(), panes); err != nil {
					b.Fatal(err)
				}
			}
			for range days {
				count(daily, 86_400_000/daily)
			}
			b.ReportAllocs()
			for b.Loop() {
				count(batch, 10_000/batch)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*batch), "ns/event")
		})
	}
}
