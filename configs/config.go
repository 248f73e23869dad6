// Package configs has Freshet's settings, their defaults and their strict loader, beside example files.
package configs

import (
	"cmp"
	"log/slog"

	"freshet/internal/features"
	"freshet/internal/history"
	"freshet/internal/kafka"
	"freshet/internal/serve/cache"
	"freshet/internal/serve/fallback"
	"freshet/internal/serve/feed"
	"freshet/internal/serve/security"
	"freshet/pipelines/aggregate"
	"freshet/pipelines/capture/dump"
	"freshet/pipelines/content"
	historyworker "freshet/pipelines/history"
	indexworker "freshet/pipelines/index"
	"freshet/pipelines/stats"
	"freshet/sinks/cassandra"
	"freshet/sinks/elastic"
	"freshet/sinks/index"
	"freshet/sinks/redisconn"
	"freshet/sources/changes"
	"freshet/sources/mysql"
	"freshet/sources/registry"
	"freshet/sources/videos"
)

// Config is every setting. docs/configuration.md describes each.
type Config struct {
	DataDir string `koanf:"data_dir"`
	Listen  string `koanf:"listen"`
	// MinFreeMiB is the free disk space that the embedded backends need to take new input.
	MinFreeMiB int `koanf:"min_free_mib"`

	Kafka         kafka.Settings     `koanf:"kafka"`
	Redis         redisconn.Settings `koanf:"redis"`
	Elasticsearch elastic.Settings   `koanf:"elasticsearch"`

	Events Events         `koanf:"events"`
	Videos videos.Mapping `koanf:"videos"`

	Window aggregate.Settings   `koanf:"window"`
	Stats  stats.Settings       `koanf:"stats"`
	Index  indexworker.Settings `koanf:"index"`

	MySQL   mysql.Settings   `koanf:"mysql"`
	Dump    dump.Settings    `koanf:"dump"`
	Content content.Settings `koanf:"content"`

	Cassandra cassandra.Settings `koanf:"cassandra"`
	History   History            `koanf:"history"`

	Recall Recall        `koanf:"recall"`
	Feed   feed.Settings `koanf:"feed"`

	Registry registry.Settings `koanf:"schema_registry"`
	Changes  changes.Settings  `koanf:"changes"`

	Auth security.Auth `koanf:"auth"`
	API  security.API  `koanf:"api"`

	Log Log `koanf:"log"`
	// Pprof adds Go's profiler to the routes.
	Pprof bool `koanf:"pprof"`
}

// History says how watch history is kept, and in which Redis.
type History struct {
	history.Settings `koanf:",squash"`
	Worker           historyworker.Settings `koanf:",squash"`
	// Redis, if it has addresses, holds the histories in place of the Redis that holds the statistics.
	Redis redisconn.Settings `koanf:"redis"`
}

// Recall says how one serving process caches answers and protects the index.
type Recall struct {
	cache.Settings `koanf:",squash"`
	// MaxTakedowns is the most deleted and disabled videos that the process remembers.
	MaxTakedowns int               `koanf:"max_takedowns"`
	Fallback     fallback.Settings `koanf:"fallback"`
}

// Log says what is written to standard error, and how.
type Log struct {
	Level  string `koanf:"level"`
	Format string `koanf:"format"`
}

var logLevels = map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}

// Least returns the lowest level that is logged.
func (l Log) Least() slog.Level { return logLevels[l.Level] }

// Defaults returns the settings that hold unless the user says otherwise.
func Defaults() Config {
	return Config{
		DataDir:    "freshet-data",
		Listen:     "127.0.0.1:8470",
		MinFreeMiB: 128,

		Kafka:         kafka.Defaults(),
		Redis:         redisconn.Defaults(),
		Elasticsearch: elastic.Defaults(),

		Window: aggregate.Defaults(),
		Stats:  stats.Defaults(),
		Index:  indexworker.Defaults(),

		MySQL:   mysql.Defaults(),
		Dump:    dump.Defaults(),
		Content: content.Defaults(),

		Cassandra: cassandra.Defaults(),
		History:   History{Settings: history.Defaults(), Worker: historyworker.Defaults(), Redis: historyRedisDefaults()},

		Recall: Recall{Settings: cache.Defaults(), MaxTakedowns: 500_000, Fallback: fallback.Defaults()},
		Feed:   feed.Defaults(),

		Registry: registry.Defaults(),
		Changes:  changes.Defaults(),

		Log: Log{Level: "info", Format: "text"},
	}
}

// historyRedisDefaults has no prefix, so that history.redis inherits redis.prefix. Deployments that
// differ only in redis.prefix then keep their histories apart too.
func historyRedisDefaults() redisconn.Settings {
	s := redisconn.Defaults()
	s.Prefix = ""
	return s
}

// ContentMySQL returns the settings of the connection through which the content worker writes.
func (c *Config) ContentMySQL() mysql.Settings {
	s := c.MySQL
	s.DSN, s.Query, s.Lookups = cmp.Or(c.Content.DSN, s.DSN), "", nil
	return s
}

// Schema describes the index that these settings ask for. It has no log id.
func (c *Config) Schema() index.Schema {
	return index.Schema{Counters: c.Counters(), Features: c.Stats.Features(), Filterable: c.Videos.Filterable, FoldTags: c.Videos.FoldTags}
}

// URL returns the address of the API, with no path.
func (c *Config) URL() string {
	if c.API.TLS.CertFile != "" {
		return "https://" + c.Listen
	}
	return "http://" + c.Listen
}

// Features returns the reader of the features that these settings ask for.
func (c *Config) Features(source features.Source) *features.Reader {
	return &features.Reader{Source: source, Counters: c.Counters(), Features: c.Stats.Features(), Weights: c.Stats.WeightsOf(c.Counters())}
}
