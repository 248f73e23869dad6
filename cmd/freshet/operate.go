package main

import (
	"context"
	"log/slog"
	"maps"
	"os"
	"slices"

	"freshet/configs"
	"freshet/internal/metrics"
	"freshet/internal/serve"
	"freshet/internal/serve/dashboard"
	"freshet/pipelines/capture"
	"freshet/pipelines/changes"
	"freshet/pipelines/content"
	"freshet/pipelines/history"
	"freshet/pipelines/shards"
	"freshet/pipelines/status"
	"freshet/pipelines/verify"
)

// startLogging applies the log settings. Every command calls it once they are loaded.
func startLogging(config *configs.Config) {
	options := &slog.HandlerOptions{Level: config.Log.Least()}
	var handler slog.Handler = slog.NewTextHandler(os.Stderr, options)
	if config.Log.Format == "json" {
		handler = slog.NewJSONHandler(os.Stderr, options)
	}
	slog.SetDefault(slog.New(handler))
}

// operatorRoutes are the routes that every process answers, whatever its workers.
func operatorRoutes(ctx context.Context, b *backends, observer *status.Observer, background spawn) []serve.Routes {
	c := b.config
	watcher := status.NewWatcher(observer)
	background(func() { watcher.Run(ctx) })

	routes := []serve.Routes{
		&serve.Status{Observer: observer},
		&serve.Inspect{
			Log: b.log, Watcher: watcher, Nodes: b.redisNodes,
			Verify: &verify.Job{Store: b.store, Index: b.index, Counters: c.Counters(), Priors: c.Index.Priors},
		},
		dashboard.Files{},
		metrics.Route{Board: b.board, Overview: watcher.Overview},
	}
	if c.Pprof {
		routes = append(routes, metrics.Profiles{})
	}
	return routes
}

// expectations are what the status holds the deployment to.
func (b *backends) expectations() status.Expectations {
	c := b.config
	e := status.Expectations{Target: c.Window.FlushEvery + c.Index.Freshness, Catalogue: capture.Name}
	if c.Content.Topic == "" {
		e.Off = append(e.Off, content.Name)
	}
	if b.usesChanges() {
		e.Catalogue = changes.Name
	} else if !b.usesMySQL() {
		e.Off = append(e.Off, capture.Name)
	}
	return e
}

// followedGroups are the workers whose lag the status takes from their groups' offsets, with their topics.
func followedGroups(c *configs.Config) map[string][]string {
	groups := map[string][]string{history.Name: slices.Sorted(maps.Keys(c.EventTopics()))}
	if c.Content.Topic != "" {
		groups[content.Name] = []string{c.Content.Topic}
	}
	if len(c.Changes.Topics) > 0 {
		groups[changes.Name] = c.Changes.Topics
	}
	return groups
}

// redisNodes is `freshet shards` for a running process.
func (b *backends) redisNodes(ctx context.Context) map[string]shards.Report {
	reports := map[string]shards.Report{}
	add := func(key string, report shards.Report, err error) {
		if err != nil {
			report = shards.Report{Nodes: []shards.Node{}, Warnings: []string{err.Error()}}
		}
		reports[key] = report
	}
	if len(b.config.Redis.Addrs) == 0 {
		keys, err := b.redis.DBSize(ctx).Result()
		add("redis", shards.Report{Nodes: []shards.Node{{Addr: "embedded", Role: "embedded", Keys: keys}}, Warnings: []string{}}, err)
	}
	for _, r := range externalRedises(b.config) {
		report, err := shards.Survey(ctx, r.settings, shards.DefaultLimits())
		add(r.key, report, err)
	}
	return reports
}
