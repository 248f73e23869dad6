package features_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"freshet/internal/features"
	"freshet/internal/shardstate"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sinks/shard"
	"freshet/sinks/topics/deltas"
	"freshet/window"
)

// now is a minute in the middle of an hour and of a day.
const now = 20_000*24*60 + 13*60 + 27

var (
	counters   = video.BuiltinCounters()
	allOptions = video.FeatureSettings{
		Horizons: []string{"30d", "all"}, Dimensions: map[string][]string{"surface": {"home", "search"}}, Of: []string{"author", "user"}, Viewers: true,
	}
	surfaces = []string{"home", "search", "other"}
)

type event struct {
	minute        int64
	user, video   string
	kind, surface int
}

// world is a catalogue with 40 days of random events, and the shards that have counted them.
type world struct {
	settings video.FeatureSettings
	videos   map[string]*video.Video
	events   []event
	shards   []*shardstate.Memory
}

const worldVideos, worldAuthors, worldUsers = 40, 7, 12

// named returns a prefix followed by each number below n.
func named(prefix string, n int) (ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprint(prefix, i))
	}
	return ids
}

// newWorld gives each user fewer events than a taste keeps. Some are about a video that the catalogue lacks.
func newWorld(t *testing.T, settings video.FeatureSettings, shards int) *world {
	w, random := &world{settings: settings, videos: map[string]*video.Video{}}, rand.New(rand.NewPCG(1, uint64(shards)))
	for range shards {
		w.shards = append(w.shards, shardstate.NewMemory(func(string) bool { return true }))
	}
	for i, id := range named("v", worldVideos) {
		w.videos[id] = &video.Video{ID: id, AuthorID: fmt.Sprint("a", i%worldAuthors), Enabled: i%5 > 0, Tags: []string{fmt.Sprint("t", i%3), fmt.Sprint("t", i%4)}}
		w.shards[video.Shard(id, shards)].Put(shard.RowsPart, id, (&video.Row{Video: w.videos[id]}).Append(nil))
	}
	all, splitter := window.New(len(counters)), video.NewSplitter(settings.Features())
	for range 150 * worldUsers {
		age := random.Int64N([]int64{90, 2 * 24 * 60, 40 * 24 * 60}[random.IntN(3)])
		e := event{now - age, fmt.Sprint("u", random.IntN(worldUsers)), fmt.Sprint("v", random.IntN(1+random.IntN(worldVideos+5))), random.IntN(video.PlayMS), random.IntN(3)}
		counts := make([]int64, len(counters))
		counts[e.kind], w.events = 1, append(w.events, e)
		splitter.Add(all, &video.Event{
			TS: e.minute * 60_000, VideoID: []byte(e.video), UserID: []byte(e.user), Counts: counts, Attrs: fmt.Appendf(nil, `{"surface":%q}`, surfaces[e.surface]),
		})
	}
	for n, m := range w.shards {
		own := window.New(len(counters))
		for pane := range all.All() {
			if deltas.ShardOf(pane.Key, shards) == n {
				own.Add(pane.Key, pane.Minute*60_000, pane.Counts)
			}
		}
		testbed.Check(t, m.Count(now-50*24*60, settings.Features().Options(), window.New(len(counters))))
		testbed.Check(t, m.Count(now, settings.Features().Options(), own))
	}
	return w
}

// put sets the imported features of an id.
func (w *world) put(t *testing.T, kind video.KeyKind, id, object string) {
	value, err := video.SetImported(nil, []byte(object))
	testbed.Check(t, err)
	w.shards[video.Shard(id, len(w.shards))].Put(shard.StatsPart, video.KeyOf(kind, id), value)
}

// save writes the shards to an empty store, and returns its reader.
func (w *world) save(t *testing.T, store *shard.Store) *features.Reader {
	for n, m := range w.shards {
		var batch shard.Batch
		for key := range m.Keys() {
			rows, values, _ := m.Read([]string{key}, []string{key})
			if rows[0] != "" {
				batch.PutRow(key, []byte(rows[0]))
			}
			var hours []byte
			if video.KindOf(key).HoldsStats() {
				var stats video.Stats
				_, err := stats.DecodeAt([]byte(values[0]), len(counters), now, &m.Head.Features)
				testbed.Check(t, err)
				if stats.HasClosedHours() {
					stats.Trim(now)
					hours, err = stats.Close()
					testbed.Check(t, err)
					batch.PutClosedHours(key, hours)
				}
			}
			if values[0] != "" {
				batch.PutStats(key, []byte(values[0][:len(values[0])-len(hours)]))
			}
		}
		head := m.Head
		head.Phase = shard.Ready
		testbed.Check(t, store.Writer(n).Write(t.Context(), head, shard.SequenceIDs{}, &batch))
	}
	return w.reader(store)
}

func (w *world) reader(source features.Source) *features.Reader {
	return &features.Reader{Source: source, Counters: counters, Features: w.settings.Features(), Weights: w.settings.WeightsOf(counters)}
}

// count is the plain recount of the events that pass a test, in each horizon that is on at a minute.
func (w *world) count(minute int64, passes func(event) bool) (counts video.Counts) {
	for _, h := range w.settings.Features().Horizons() {
		counts[h] = make([]int64, len(counters))
		for _, e := range w.events {
			if passes(e) && e.minute >= video.HorizonStart(h, minute) {
				counts[h][e.kind]++
			}
		}
	}
	return counts
}

// everything asks for all of the world, and for an unknown id of each kind.
var everything = features.Request{
	Videos: named("v", worldVideos+1), Authors: named("a", worldAuthors+1), Users: named("u", worldUsers+1),
}
