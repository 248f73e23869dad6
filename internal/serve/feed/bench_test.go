package feed_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"freshet/internal/features"
	"freshet/internal/serve/feed"
	"freshet/internal/shardstate"
	"freshet/sinks/index"
	"freshet/sinks/index/filter"
	"freshet/sinks/shard"
)

// BenchmarkFeed runs the default funnel for a user with a history, when every search is a cache hit. In the "undecoded" case
// no hit has been decoded before. The "filtered" case has a filter that every video passes, so that the candidates are the same.
// The "features" case also scores each candidate by an attr, an imported feature and its author's clicks, all of them cached.
func BenchmarkFeed(b *testing.B) {
	w := newWorld()
	for i := range 20_000 {
		w.add(fmt.Sprint(i), fmt.Sprint("a", i%997), int64(i*7919%5003), tagged(fmt.Sprint("t", i%41), fmt.Sprint("t", i%59)), aged(time.Duration(i)*time.Minute), rated(12))
		if i%100 == 0 {
			w.history["u"] = append(w.history["u"], fmt.Sprint(i))
		}
	}
	var cache sync.Map
	backends := w.backends()
	backends.Search = func(ctx context.Context, q index.Query) (index.Result, error) {
		key := fmt.Sprint(q.Tags, q.Authors, q.Sort, q.Limit, q.Filter.String())
		if result, ok := cache.Load(key); ok {
			return result.(index.Result), nil
		}
		result, err := w.search(ctx, q)
		cache.Store(key, result)
		return result, err
	}
	run := func(funnel *feed.Funnel, only *filter.Node) int {
		made, err := funnel.Feed(b.Context(), feed.Request{User: "u", Now: now, Limit: 20, Filter: only})
		if err != nil || len(made.Degraded) > 0 {
			b.Fatal(err, made)
		}
		made.AppendJSON(nil, false)
		return made.Trace.Recalled
	}
	fresh := func() *feed.Funnel {
		funnel, err := feed.New(w.settings, w.schema, priors, feed.Live(backends))
		if err != nil {
			b.Fatal(err)
		}
		return funnel
	}
	warm := fresh()
	candidates := run(warm, nil)
	everything := w.parse(b, `attrs.age < 18 && !("spoilers" in tags) && exposure_7d < 1000000`)
	run(warm, everything)
	stored := shardstate.NewMemory(func(string) bool { return true })
	for id, e := range w.entries {
		stored.Put(shard.RowsPart, id, e.Row.Append(nil))
	}
	settings, schema, withFeatures := w.settings, w.schema, backends
	settings.Score = "(1 + 6*click_1h + click_24h) * sqrt(ctr_24h) * (1 + 4*tag_affinity + attrs.age + features.quality) + author_click_24h"
	schema.Features.Authors = true
	withFeatures.Features = &features.Reader{Source: stored, Counters: counters, Features: schema.Features}
	featured, err := feed.New(settings, schema, priors, feed.Live(withFeatures))
	if err != nil {
		b.Fatal(err)
	}
	run(featured, nil)
	for _, c := range []struct {
		name   string
		funnel func() *feed.Funnel
		filter *filter.Node
	}{
		{"decoded", func() *feed.Funnel { return warm }, nil}, {"filtered", func() *feed.Funnel { return warm }, everything},
		{"features", func() *feed.Funnel { return featured }, nil}, {"undecoded", fresh, nil},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				run(c.funnel(), c.filter)
			}
			b.ReportMetric(float64(candidates), "candidates")
		})
	}
}
