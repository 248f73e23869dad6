package main

import (
	"cmp"
	"context"
	"path/filepath"
	"time"

	"freshet/internal/history"
	"freshet/internal/ops/metrics"
	"freshet/internal/ops/status"
	"freshet/internal/serve"
	"freshet/internal/serve/cache"
	"freshet/internal/serve/dashboard"
	"freshet/internal/serve/fallback"
	"freshet/internal/serve/feed"
	"freshet/internal/serve/takedown"
	"freshet/pipelines/jobs/verify"
)

// spawn runs a background loop that a route depends on. The process waits for it before closing its backends.
type spawn func(loop func())

// operatorRoutes are the routes that every process answers, whatever its workers.
func (b *backends) operatorRoutes(ctx context.Context, observer *status.Observer, background spawn) ([]serve.Routes, error) {
	c := b.config
	letters, err := b.letters()
	watcher := status.NewWatcher(observer)
	background(func() { watcher.Run(ctx) })

	return []serve.Routes{
		&serve.Inspect{
			Log: b.log, Observer: observer, Watcher: watcher, Nodes: b.redisNodes, Letters: letters,
			Verify: &verify.Job{Store: b.store, Index: b.index, Counters: c.Counters(), Features: c.Stats.Features(), Priors: c.Index.Priors},
		},
		dashboard.Files{},
		metrics.Route{Board: b.board, Overview: watcher.Overview, Pprof: c.Pprof},
	}, err
}

// apiRoutes are the routes of the serve worker. The loops that it spawns end with ctx.
func (b *backends) apiRoutes(ctx context.Context, background spawn) ([]serve.Routes, error) {
	searcher := b.recallCache()
	if err := searcher.Start(ctx); err != nil {
		return nil, err
	}
	background(func() { _ = searcher.Run(ctx) }) // it reports its error to the board itself
	counters, priors := b.config.Counters(), b.config.Index.Priors
	schema := b.config.Schema()
	filters := serve.NewViewerFilters(schema)
	funnel, err := feed.New(b.config.Feed, schema, priors, feed.Live(feed.Backends{
		Search: searcher.Search, Read: b.store.Read, Watched: b.history.Watched, TakenDown: searcher.TakenDown,
		Features: b.config.Features(b.store), FeaturesTTL: b.config.Recall.TTL, Schema: schema, Priors: priors, Now: time.Now,
	}))
	return []serve.Routes{
		&serve.Ingest{Log: b.log, Counters: counters, Mapping: b.config.Events.Mapping, Videos: b.config.Videos, Now: time.Now, CatalogReadOnly: catalogueIsFed(b.config)},
		&serve.Features{Reader: b.config.Features(b.store), Priors: priors, Now: time.Now},
		&serve.Series{Store: b.store, Counters: counters, Features: schema.Features, Now: time.Now},
		&serve.Erasures{History: b.history, Log: b.log, Store: b.store, Features: schema.Features, Now: time.Now},
		serve.NewRecall(searcher),
		&serve.History{
			Guide: history.Guide{Service: b.history, Shards: b.store}, Mapping: b.config.Events.Mapping, Now: time.Now,
			Filters: filters, Priors: priors,
		},
		serve.NewFeeds(funnel, filters, time.Now),
	}, err
}

// recallCache returns the cache through which both recall and the feed search the index.
func (b *backends) recallCache() *cache.Cache {
	config, settings, report := b.config, b.config.Recall, b.board.For(cache.Name)
	return cache.New(cache.Parts{
		Settings: settings.Settings, Index: b.index, Schema: config.Schema(), Source: b.logID + " " + config.Elasticsearch.Alias,
		Redis: b.redis, Prefix: config.Redis.Prefix, Generation: cache.NewGeneration(b.redis, config.Redis.Prefix, b.log),
		Limiter: fallback.New(settings.Fallback, report.Log(), time.Now),
		Takedowns: &takedown.List{
			Settings: takedown.Settings{Max: settings.MaxTakedowns, MaxAge: settings.MaxStale, Refresh: config.Elasticsearch.RefreshInterval},
			Log:      b.log, Store: b.store, Index: b.index, Report: report.About("take-downs"), Now: time.Now,
		},
		File:   filepath.Join(config.DataDir, "recall", cmp.Or(config.Kafka.Instance, "default")+".cache"),
		Report: report, Now: time.Now,
	})
}
