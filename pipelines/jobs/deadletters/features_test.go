package deadletters

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/shardstate"
	"freshet/internal/video"
	"freshet/sinks/topics/deltas"
	"freshet/sinks/topics/replays"
	"freshet/sources/events"
	"freshet/window"
)

func TestAReplayCountsInEveryFeature(t *testing.T) {
	r := newRig(t)
	r.Topics["app"] = events.Mapping{TypeValues: map[string]string{"view": "play"}, Attrs: map[string]string{"surface": "page"}}
	r.Features = video.FeatureSettings{
		Horizons: []string{"30d"}, Dimensions: map[string][]string{"surface": {"home"}}, Of: []string{"user"}, Viewers: true,
	}.Features()
	for n, days := range []int{0, 0, 9, 40} {
		r.send(letter(fmt.Sprint("app/0/", n), fmt.Sprintf(`{"ts":%d,"video_id":"7","user_id":"u%d","type":"view","page":%q}`,
			time.Now().AddDate(0, 0, -days).UnixMilli(), n%2, []string{"home", "search"}[n%2])))
	}
	if got := r.replay(); got.Counted != 3 || got.Expired != 1 {
		t.Fatalf("%+v", got)
	}

	home := kafka.Partition{Topic: r.Log.Topics.Deltas, Number: int32(video.Shard("7", r.Log.Shards()))}
	var sent [][]byte
	totals := func(key string) video.Totals {
		m := shardstate.NewMemory(func(string) bool { return true })
		p := kafka.Partition{Topic: home.Topic, Number: int32(deltas.ShardOf([]byte(key), r.Log.Shards()))}
		check(t, r.Log.Scan(t.Context(), p, func(record *kgo.Record) error {
			sent = append(sent, record.Value)
			return m.Apply(r.Log.Topics.Catalog, []*kgo.Record{record})
		}))
		e, err := m.Entry(key)
		check(t, err)
		return e.Stats.Totals(window.Minute(time.Now().UnixMilli()), m.Head.Counters, r.Counters, r.Features)
	}
	of, user := totals("7"), totals(video.KeyOf(video.UserKind, "u0"))
	got := []int64{
		of.Counts[video.LastWeek][video.Play], of.Counts[video.LastMonth][video.Play], of.Viewers[video.LastMonth],
		of.Segments[0][video.LastMonth][video.Play], of.Segments[1][video.LastMonth][video.Play], user.Counts[video.LastMonth][video.Play],
	}
	if want := []int64{2, 3, 2, 2, 1, 2}; !slices.Equal(got, want) {
		t.Errorf("the plays in 7d and 30d, the viewers, and the plays at home, elsewhere and by u0 are %v, want %v", got, want)
	}

	// A later replay has only the stored batch to go by.
	var stored *replays.Batch
	replayed, err := replays.Read(t.Context(), r.Log, func(b *replays.Batch) { stored = b })
	check(t, err)
	again, _ := deltasOf(r.Log, replayed.Source, stored, deltas.Sent{})
	i := slices.IndexFunc(again, func(record *kgo.Record) bool { return record.Partition == home.Number })
	if !bytes.Equal(again[i].Value, sent[0]) {
		t.Errorf("the stored batch gives the delta %q, and the replay sent %q", again[i].Value, sent[0])
	}
}
