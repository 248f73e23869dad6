package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"freshet/configs"
	"freshet/internal/ops/status"
	"freshet/internal/serve"
	"freshet/internal/serve/cache"
	"freshet/pipelines/aggregate"
	"freshet/pipelines/capture"
	"freshet/pipelines/changes"
	"freshet/pipelines/content"
	historyworker "freshet/pipelines/history"
	indexworker "freshet/pipelines/index"
	"freshet/pipelines/stats"
	"freshet/sources/mysql"
	"freshet/sources/registry"
)

// worker is one long-lived loop that `freshet run` can run. The command line, the status, the probes,
// the dashboard's stages and `freshet doctor` all learn of the workers from allWorkers.
type worker struct {
	status.Worker
	// run works until ctx ends. It is nil for a worker that only has routes.
	run func(*backends, context.Context) error
	// wait, if set, returns once the worker has processed the input that it had at the call.
	wait func(*backends, context.Context, status.Waiting) error
	// routes, if set, returns the HTTP routes that the worker adds to its process.
	routes func(*backends, context.Context, spawn) ([]serve.Routes, error)
	// usesHistory makes the process open backends.history.
	usesHistory bool
	// feedsCatalogue is set if the worker copies the catalogue from a database, so that nothing else may write it.
	feedsCatalogue bool
	// topicsKey is the setting that names Topics, unless those are the behaviour topics.
	topicsKey string
}

// allWorkers lists the workers in the order in which data passes through them.
func allWorkers(c *configs.Config) []worker {
	own, usesChanges := c.Kafka.Topics(), len(c.Changes.Topics) > 0
	return []worker{{
		Worker: status.Worker{Name: content.Name, Off: c.Content.Topic == "", Input: status.Topics, Topics: []string{c.Content.Topic}},
		run:    (*backends).runContent, wait: (*backends).waitContent, topicsKey: "content.topic",
	}, {
		Worker: status.Worker{
			Name: capture.Name, Off: c.MySQL.DSN == "", Hidden: usesChanges, Input: status.Binlog, Leader: true,
			Needs: status.Needs{Topics: []string{own.Catalog, own.Meta}},
		},
		run: (*backends).runCapture, wait: (*backends).waitCaptured, feedsCatalogue: true,
	}, {
		Worker: status.Worker{
			Name: changes.Name, Off: !usesChanges, Hidden: !usesChanges, Input: status.Topics, Topics: c.Changes.Topics, Leader: true,
			Needs: status.Needs{Topics: []string{own.Catalog, own.Meta}},
		},
		run: (*backends).runChanges, wait: (*backends).waitChanges, feedsCatalogue: true, topicsKey: "changes.topics",
	}, {
		Worker: status.Worker{
			Name: aggregate.Name, Input: status.Uncounted,
			Needs: status.Needs{Topics: []string{own.Events, own.Deltas, own.Checkpoints}},
		},
		run: (*backends).runAggregate, wait: (*backends).waitCounted,
	}, {
		Worker: status.Worker{
			Name: stats.Name, Input: status.ShardLogs,
			Needs: status.Needs{Topics: []string{own.Catalog, own.Deltas}, Shards: true},
		},
		run: (*backends).runStats, // the index worker's wait covers this one
	}, {
		Worker: status.Worker{Name: indexworker.Name, Input: status.DueVideos, Needs: status.Needs{Redis: true, Index: true}},
		run:    (*backends).runIndex, wait: (*backends).waitRecalled,
	}, {
		Worker: status.Worker{
			Name: historyworker.Name, Input: status.Topics, Topics: eventTopics(c), Suggested: true,
			ExtraPartitions: 1, // the topic of users whose history in Redis is stale
			Needs:           status.Needs{Topics: []string{own.Events, own.Stale}},
		},
		run: (*backends).runHistory, wait: (*backends).waitHistory, usesHistory: true,
	}, {
		Worker: status.Worker{
			Name: "serve", Input: status.Requests, ReportsAs: cache.Name,
			Needs: status.Needs{Topics: []string{own.Events, own.Catalog}, Shards: true, Index: true},
		},
		routes: (*backends).apiRoutes, usesHistory: true,
	}}
}

func (b *backends) runContent(ctx context.Context) error {
	c := b.config
	source, err := mysql.Open(c.ContentMySQL(), c.Videos)
	if err != nil {
		return err
	}
	defer source.Close()
	return (&content.Worker{Settings: c.Content, Log: b.log, Source: source, Mapping: c.Videos, Report: b.board.For(content.Name)}).Run(ctx)
}

func (b *backends) runCapture(ctx context.Context) error {
	source, err := mysql.Open(b.config.MySQL, b.config.Videos)
	if err != nil {
		return err
	}
	defer source.Close()
	return (&capture.Worker{
		Source: source, Log: b.log, LogID: b.logID, Dump: b.config.Dump, Store: b.store, Report: b.board.For(capture.Name),
	}).Run(ctx)
}

func (b *backends) changesWorker() *changes.Worker {
	return &changes.Worker{
		Settings: b.config.Changes, Mapping: b.config.Videos, Log: b.log, LogID: b.logID, Report: b.board.For(changes.Name),
	}
}

func (b *backends) runChanges(ctx context.Context) error { return b.changesWorker().Run(ctx) }

func (b *backends) runAggregate(ctx context.Context) error {
	schemas, err := registry.Open(b.config.Registry)
	if err != nil {
		return err
	}
	return (&aggregate.Worker{
		Settings: b.config.Window, Log: b.log, Topics: b.config.EventTopics(), Counters: b.config.Counters(),
		Features: b.config.Stats.Features(), Registry: schemas, Report: b.board.For(aggregate.Name), Now: time.Now,
	}).Run(ctx)
}

func (b *backends) runStats(ctx context.Context) error {
	return (&stats.Worker{
		Settings: b.config.Stats, Log: b.log, Store: b.store, LogID: b.logID, Report: b.board.For(stats.Name), Now: time.Now,
		LargeMove: b.config.Index.LargeMove,
		Upgraded:  status.NewFleet(b.redis, b.config.Redis.Prefix).Upgraded,
	}).Run(ctx)
}

func (b *backends) runIndex(ctx context.Context) error {
	return (&indexworker.Worker{
		Settings: b.config.Index, Log: b.log, Store: b.store, Index: b.index, Counters: b.config.Counters(), Features: b.config.Stats.Features(),
		Report: b.board.For(indexworker.Name),
	}).Run(ctx)
}

func (b *backends) runHistory(ctx context.Context) error {
	schemas, err := registry.Open(b.config.Registry)
	if err != nil {
		return err
	}
	return (&historyworker.Worker{
		Settings: b.config.History.Worker, Service: b.history, Log: b.log, Topics: b.config.EventTopics(), Counters: b.config.Counters(),
		Registry: schemas, AcceptGaps: b.config.Window.AcceptGaps, Report: b.board.For(historyworker.Name), Now: time.Now,
	}).Run(ctx)
}

func eventTopics(c *configs.Config) []string { return slices.Sorted(maps.Keys(c.EventTopics())) }

// catalogueIsFed reports whether a worker copies the catalogue from a database.
func catalogueIsFed(c *configs.Config) bool {
	return slices.ContainsFunc(allWorkers(c), func(w worker) bool { return w.feedsCatalogue && !w.Off })
}

func namesOf(list []worker) []string {
	names := make([]string, len(list))
	for i, w := range list {
		names[i] = w.Name
	}
	return names
}

// pickWorkers returns the named workers, or all if none is named.
func pickWorkers(c *configs.Config, names []string) ([]worker, error) {
	all := allWorkers(c)
	known := namesOf(all)
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("unknown worker %q; the workers are %s", name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(all, func(w worker) bool { return len(names) > 0 && !slices.Contains(names, w.Name) }), nil
}
