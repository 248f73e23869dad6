package history

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sinks/archive"
	"freshet/sources/events"
)

const sentAt = 1650812741000

func gathererOf(t testing.TB, m events.Mapping) *gatherer {
	p := &partition{Worker: &Worker{Topics: map[string]events.Mapping{"": m}, Counters: video.BuiltinCounters()}, claim: new(kafka.Claim)}
	g, err := p.newGatherer()
	testbed.Check(t, err)
	return g
}

func TestABatchKeepsTheLatestPositionOfEachUserAndVideo(t *testing.T) {
	g := gathererOf(t, events.Mapping{})
	for range 2 { // the second batch owes nothing to the first
		b := g.newBatch()
		for _, e := range []struct {
			user, video string
			after       int
		}{{"1", "23", 1}, {"12", "3", 2}, {"1", "23", 4}, {"1", "23", 3}, {"", "9", 5}} {
			value := fmt.Appendf(nil, `{"ts":%d,"user_id":%q,"video_id":%q,"type":"progress","position_ms":%d}`, sentAt+e.after, e.user, e.video, e.after)
			testbed.Check(t, g.add(t.Context(), b, &kgo.Record{Value: value}, sentAt))
		}
		want := []archive.Entry{
			{User: "1", Watch: video.Watch{VideoID: "23", PositionMS: 4, TS: sentAt + 4}},
			{User: "12", Watch: video.Watch{VideoID: "3", PositionMS: 2, TS: sentAt + 2}},
		}
		if !slices.Equal(b.entries, want) {
			t.Errorf("got %+v", b.entries)
		}
	}
}

// BenchmarkGather gathers a batch from events of about 250 bytes, of which one in five has a position. It also decodes them in full,
// as aggregate does. It reports the least time that each took for an event, and the ratio of the two.
func BenchmarkGather(b *testing.B) {
	for _, c := range []struct{ name, noPosition string }{{"left-out", ""}, {"null", `"position_ms":null,`}} {
		b.Run(c.name, func(b *testing.B) {
			r, records := rand.New(rand.NewPCG(1, 2)), make([]kgo.Record, 10_000)
			for i := range records {
				typ, position := []string{"exposure", "exposure", "click", "like", "play"}[r.IntN(5)], c.noPosition
				if typ == "play" {
					position = fmt.Sprintf(`"play_ms":%d,"position_ms":%d,`, r.IntN(90_000), r.IntN(60_000))
				}
				records[i].Value = fmt.Appendf(nil, `{"ts":%d,"event_id":"%032x","user_id":"%d","video_id":"%d","type":%q,%s"session":"%016x",`+
					`"device":{"os":"ios","app":"8.%d.1"},"scene":"home_feed","rank":%d}`,
					sentAt-i, r.Uint64(), r.IntN(50_000_000), r.IntN(1_000_000), typ, position, r.Uint64(), r.IntN(30), r.IntN(40))
			}
			m := events.Mapping{Fields: events.Fields{EventID: "event_id"}}
			g, ctx := gathererOf(b, m), b.Context()
			decoder, err := events.NewDecoder(m, video.BuiltinCounters())
			testbed.Check(b, err)
			gathering, decoding := math.Inf(1), math.Inf(1)
			b.ReportAllocs()
			for b.Loop() {
				began, batch := time.Now(), g.newBatch()
				for i := range records {
					if err := g.add(ctx, batch, &records[i], sentAt); err != nil {
						b.Fatal(err)
					}
				}
				gathered := time.Now()
				for i := range records {
					decoder.Events(records[i].Value, sentAt)
				}
				gathering, decoding = min(gathering, float64(gathered.Sub(began))), min(decoding, float64(time.Since(gathered)))
				if len(batch.entries) < len(records)/6 {
					b.Fatal(len(batch.entries), "entries")
				}
			}
			b.ReportMetric(gathering/float64(len(records)), "gather-ns/event")
			b.ReportMetric(decoding/float64(len(records)), "decode-ns/event")
			b.ReportMetric(gathering/decoding, "gather/decode")
		})
	}
}
