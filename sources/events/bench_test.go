package events_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"freshet/internal/video"
	"freshet/sources/events"
	"freshet/window"
)

// traffic returns canonical records of about 200 bytes, half of it in unused fields.
// They span a minute and are skewed over a million videos.
func traffic(n int) [][]byte {
	r := rand.New(rand.NewPCG(1, 2))
	videos := rand.NewZipf(r, 1.1, 1, 1_000_000)
	types := []string{"exposure", "exposure", "exposure", "exposure", "click", "click", "play", "play", "like", "comment"}
	records := make([][]byte, n)
	for i := range records {
		typ, play := types[r.IntN(len(types))], ""
		if typ == "play" {
			play = fmt.Sprintf(`"play_ms":%d,"position_ms":%d,`, r.IntN(90_000), r.IntN(60_000))
		}
		records[i] = fmt.Appendf(nil,
			`{"ts":%d,"user_id":"%d","video_id":"%d","type":%q,%s"session":"%016x","device":{"os":%q,"app":"8.%d.1"},"scene":"home_feed","rank":%d,"score":%.4f,"wifi":%t}`,
			ts+int64(i)*60_000/int64(n), r.IntN(50_000_000), 7_000_000+videos.Uint64(), typ, play,
			r.Uint64(), []string{"ios", "android"}[r.IntN(2)], r.IntN(30), r.IntN(40), r.Float64(), r.IntN(2) == 0)
	}
	return records
}

// BenchmarkDecodeAndCount counts the same records with Events and Panes.Add, and with
// encoding/json and a map. The baseline unmarshals into a struct, its faster way, and checks
// nothing. An operation is one pass of each; "speedup" is the ratio of their times.
func BenchmarkDecodeAndCount(b *testing.B) {
	records := traffic(50_000)
	counters := video.BuiltinCounters()
	d, panes := decoder(b, events.Mapping{}, counters), window.New(len(counters))
	tuned := func() {
		panes.Reset()
		for _, record := range records {
			e := &d.Events(record, now)[0]
			if e.Err != nil {
				b.Fatal(e.Err)
			}
			panes.Add(e.VideoID, e.TS, e.Counts)
		}
	}

	type pane struct {
		video  string
		minute int64
	}
	sums, places := map[pane]*[video.Builtin]int64{}, map[string]int{}
	for i, name := range counters {
		places[name] = i
	}
	plain := func() {
		clear(sums)
		for _, record := range records {
			var e struct {
				TS         int64  `json:"ts"`
				UserID     string `json:"user_id"`
				VideoID    string `json:"video_id"`
				Type       string `json:"type"`
				PlayMS     int64  `json:"play_ms"`
				PositionMS int64  `json:"position_ms"`
			}
			if err := json.Unmarshal(record, &e); err != nil {
				b.Fatal(err)
			}
			key := pane{e.VideoID, e.TS / 60_000}
			sum := sums[key]
			if sum == nil {
				sum = new([video.Builtin]int64)
				sums[key] = sum
			}
			sum[places[e.Type]]++
			sum[video.PlayMS] += e.PlayMS
		}
	}

	tuned()
	plain()
	if panes.Len() != len(sums) {
		b.Fatalf("%d panes, and %d in the map", panes.Len(), len(sums))
	}
	for p := range panes.All() {
		if want := sums[pane{string(p.Key), p.Minute}]; want == nil || [video.Builtin]int64(p.Counts) != *want {
			b.Fatalf("pane %s has %v, and the map %v", p.Key, p.Counts, want)
		}
	}

	var tunedTime, plainTime time.Duration
	for b.Loop() {
		tunedTime += timed(tuned)
		plainTime += timed(plain)
	}
	size := 0
	for _, record := range records {
		size += len(record)
	}
	n := float64(b.N * len(records))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(size)/float64(len(records)), "B/event")
	b.ReportMetric(float64(tunedTime)/n, "tuned-ns/event")
	b.ReportMetric(float64(plainTime)/n, "json-ns/event")
	b.ReportMetric(float64(plainTime)/float64(tunedTime), "speedup")
}

func timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

// BenchmarkDecode measures Events alone, one record an operation.
func BenchmarkDecode(b *testing.B) { benchmark(b, events.Mapping{}, traffic(1<<13), 1) }

// BenchmarkSettings measures what each setting adds to BenchmarkDecode.
func BenchmarkSettings(b *testing.B) {
	records := traffic(1 << 13)
	attrs := map[string]string{"surface": "scene", "os": "device.os"}
	b.Run("canonical", func(b *testing.B) { benchmark(b, own, records, 1) })
	b.Run("event_id", func(b *testing.B) {
		benchmark(b, events.Mapping{Fields: events.Fields{EventID: "session"}}, records, 1)
	})
	b.Run("attrs", func(b *testing.B) { benchmark(b, events.Mapping{Attrs: attrs}, records, 1) })
	b.Run("drop_if", func(b *testing.B) {
		benchmark(b, events.Mapping{Attrs: attrs, DropIf: `attrs.os == "bot" || user_id in ["u17"]`}, records, 1)
	})
	b.Run("each", func(b *testing.B) {
		var batches [][]byte
		for some := range slices.Chunk(records, 64) {
			batches = append(batches, fmt.Appendf(nil, `{"batch":[%s]}`, bytes.Join(some, []byte(","))))
		}
		benchmark(b, batch, batches, 64)
	})
}

// benchmark decodes records, whose number is a power of two.
func benchmark(b *testing.B, m events.Mapping, records [][]byte, perRecord int) {
	d := decoder(b, m, video.BuiltinCounters())
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if err := d.Events(records[i&(len(records)-1)], now)[0].Err; err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*perRecord), "ns/event")
}
