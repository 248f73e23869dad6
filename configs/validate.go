package configs

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"reflect"
	"regexp"
	"slices"
	"time"

	"freshet/internal/history"
	"freshet/internal/serve/security"
	"freshet/internal/video"
	"freshet/sources/events"
	"freshet/sources/registry"
	"freshet/sources/videos"
)

var (
	prefixName        = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,128}$`)
	topicName         = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,249}$`)
	versionsTableName = regexp.MustCompile(`^[A-Za-z0-9_]{1,64}$`)
	keyPrefix         = regexp.MustCompile(`^[A-Za-z0-9_.:-]{1,128}$`)
)

// validate reports every setting that is out of range.
func (c *Config) validate() error {
	_, _, listenErr := net.SplitHostPort(c.Listen)
	_, videosErr := videos.NewDecoder(c.Videos)
	_, registryErr := registry.Open(c.Registry)
	_, knownLevel := logLevels[c.Log.Level]
	return errors.Join(
		must(c.DataDir != "", "data_dir is empty"),
		under("listen", listenErr),
		within("min_free_mib", c.MinFreeMiB, 0, 1<<30),
		must(prefixName.MatchString(c.Kafka.Prefix), "kafka.prefix may hold only letters, digits, dots, dashes and underscores"),
		must(keyPrefix.MatchString(c.Redis.Prefix), "redis.prefix may hold only letters, digits, dots, colons, dashes and underscores"),
		within("kafka.shards", c.Kafka.Shards, 1, 4096),
		within("kafka.event_partitions", c.Kafka.EventPartitions, 1, 4096),
		within("kafka.replicas", c.Kafka.Replicas, 0, 16),
		within("kafka.retention", c.Kafka.Retention, time.Minute, 10*365*24*time.Hour),
		within("kafka.session_timeout", c.Kafka.SessionTimeout, time.Second, 30*time.Minute),
		within("window.flush_every", c.Window.FlushEvery, time.Millisecond, 5*time.Minute),
		within("window.max_panes", c.Window.MaxPanes, 1, 50_000_000),
		within("stats.snapshot_every", c.Stats.SnapshotEvery, 0, 7*24*time.Hour),
		within("stats.max_unknown", c.Stats.MaxUnknown, 0, 1<<30),
		inSection("stats", c.Stats.Validate(c.Counters())),
		within("index.min_rate", c.Index.MinRate, 1, 1e9),
		within("index.max_rate", c.Index.MaxRate, c.Index.MinRate, 1e9),
		within("index.freshness", c.Index.Freshness, 100*time.Millisecond, time.Hour),
		within("index.decay_within", c.Index.DecayWithin, time.Second, time.Hour),
		within("index.large_move", c.Index.LargeMove, 0, 10),
		within("index.batch", c.Index.Batch, 1, 20_000),
		within("index.concurrency", c.Index.Concurrency, 1, 64),
		under("index.priors", c.Index.Priors.Validate()),
		under("elasticsearch", c.Elasticsearch.Validate()),
		under("videos", videosErr),
		c.validateEvents(),
		c.Redis.Validate(),
		c.MySQL.Validate(),
		within("dump.chunk", c.Dump.Chunk, 1, 50_000),
		within("dump.max_lag", c.Dump.MaxLag, 0, 1<<30),
		c.validateContent(),
		inSection("cassandra", c.Cassandra.Validate()),
		c.validateHistory(),
		within("recall.ttl", c.Recall.TTL, 10*time.Millisecond, 24*time.Hour),
		within("recall.max_stale", c.Recall.MaxStale, c.Recall.TTL, 24*time.Hour),
		within("recall.local_bytes", c.Recall.LocalBytes, 1<<10, 1<<40),
		within("recall.redis_bytes", c.Recall.RedisBytes, 1<<20, 1<<40),
		within("recall.timeout", c.Recall.Timeout, 10*time.Millisecond, time.Minute),
		must(c.Recall.SaveEvery == 0 || c.Recall.SaveEvery >= 100*time.Millisecond, "recall.save_every is %v; use 100ms or more, or 0s to save nothing", c.Recall.SaveEvery),
		within("recall.max_takedowns", c.Recall.MaxTakedowns, 1000, 100_000_000),
		within("recall.fallback.slow", c.Recall.Fallback.Slow, time.Millisecond, time.Minute),
		within("recall.fallback.rate", c.Recall.Fallback.Rate, 1, 1e6),
		within("recall.fallback.concurrency", c.Recall.Fallback.Concurrency, 1, 10_000),
		c.validateFeed(),
		inSection("schema_registry", registryErr),
		c.validateChanges(),
		security.Settings{Auth: c.Auth, API: c.API}.Validate(),
		c.Kafka.Validate(),
		must(knownLevel, "log.level is %q; use debug, info, warn or error", c.Log.Level),
		must(c.Log.Format == "text" || c.Log.Format == "json", "log.format is %q; use text or json", c.Log.Format),
	)
}

func (c *Config) validateEvents() error {
	counters, err := video.NewCounters(c.Events.Types)
	if err != nil {
		return under("events.types", err)
	}
	if err := validateMapping(c.Events.Mapping, counters); err != nil {
		return under("events", err)
	}
	mappings, seen := c.EventTopics(), map[string]bool{}
	for _, t := range c.Events.Topics {
		err = errors.Join(err,
			must(topicName.MatchString(t.Name), "events.topics: %q is not a topic's name", t.Name),
			must(!seen[t.Name], "events.topics lists %s twice", t.Name),
			must(t.Name != c.Kafka.Topics().Events, "events.topics: leave out %s, which is always read, and with no mapping", t.Name),
			under("events.topics: "+t.Name, validateMapping(mappings[t.Name], counters)),
		)
		seen[t.Name] = true
	}
	return err
}

// validateMapping checks a mapping that all workers share.
func validateMapping(m events.Mapping, counters video.Counters) error {
	if m.TimeZone == "Local" {
		return errors.New("time_zone: Local may differ from one worker to the next; use a name such as Asia/Shanghai")
	}
	_, err := events.NewDecoder(m, counters)
	return err
}

func (c *Config) validateContent() error {
	topic := c.Content.Topic
	_, isEvents := c.EventTopics()[topic]
	own := c.Kafka.Topics()
	isOurs := slices.Contains([]string{own.Catalog, own.Deltas, own.Snapshots, own.DeadLetters, own.Checkpoints, own.Meta}, topic)
	err := errors.Join(
		must(topic == "" || topicName.MatchString(topic), "content.topic: %q is not a topic's name", topic),
		must(!isEvents && !isOurs, "content.topic: %s already has another use", topic),
		must(topic == "" || c.MySQL.DSN != "", "content.topic needs mysql.dsn, since the messages are written to MySQL"),
		must(versionsTableName.MatchString(c.Content.VersionsTable), "content.versions_table may hold only 1 to 64 letters, digits and underscores"),
	)
	if c.Content.DSN != "" {
		err = errors.Join(err, under("content.dsn", c.ContentMySQL().Validate()))
	}
	return err
}

func (c *Config) validateChanges() error {
	topics := c.Changes.Topics
	err := errors.Join(
		c.Changes.Validate(),
		must(len(topics) == 0 || c.MySQL.DSN == "", "changes.topics and mysql.dsn are two sources of the catalogue; set only one"),
	)
	for i, topic := range topics {
		_, isEvents := c.EventTopics()[topic]
		err = errors.Join(err,
			must(topicName.MatchString(topic), "changes.topics: %q is not a topic's name", topic),
			must(!slices.Contains(topics[:i], topic), "changes.topics lists %s twice", topic),
			must(!isEvents, "changes.topics: %s is a behaviour topic", topic),
		)
	}
	return err
}

// validateTypes checks a setting that lists event types.
func (c *Config) validateTypes(key string, types []string) error {
	counters, err := video.NewCounters(c.Events.Types)
	for _, name := range types {
		if err == nil && counters.Indexes([]string{name}) == nil { // validateEvents reports err
			return fmt.Errorf("%s has %q, which is no event type: name a built-in one, or add it to events.types", key, name)
		}
	}
	return nil
}

func (c *Config) validateHistory() error {
	h := &c.History
	var redisErr error
	if own := h.Redis; len(own.Addrs) == 0 {
		own.Addrs = nil
		redisErr = must(reflect.DeepEqual(own, historyRedisDefaults()), "history.redis has settings but no addrs; without them history uses redis as it is")
	} else {
		redisErr = inSection("history", own.Validate())
	}
	return errors.Join(
		within("history.max_entries", h.MaxEntries, 1, 1_000_000),
		within("history.idle", h.Idle, time.Second, 30*24*time.Hour),
		within("history.reload_after", h.ReloadAfter, time.Second, history.LongestLoad),
		within("history.redis_timeout", h.Timeout, 10*time.Millisecond, 10*time.Second),
		within("history.max_loads", h.MaxLoads, 1, 10_000),
		within("history.flush_every", h.Worker.FlushEvery, time.Millisecond, 5*time.Minute),
		c.validateTypes("history.seen_types", h.Worker.SeenTypes),
		c.validateTypes("history.finished_types", h.Worker.FinishedTypes),
		within("history.batch", h.Worker.Batch, 1, 10_000_000),
		must(h.Redis.Prefix == "" || keyPrefix.MatchString(h.Redis.Prefix),
			"history.redis.prefix may hold only letters, digits, dots, colons, dashes and underscores"),
		redisErr,
	)
}

func (c *Config) validateFeed() error {
	if _, err := video.NewCounters(c.Events.Types); err != nil {
		return nil // validateEvents reports this, and the feed cannot be checked without the counters' names
	}
	return c.Feed.Validate(c.Schema())
}

func must(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func within[T cmp.Ordered](key string, value, least, most T) error {
	return must(value >= least && value <= most, "%s is %v; it must be from %v to %v", key, value, least, most)
}

// under puts the key of a setting before its error, if there is one.
func under(key string, err error) error {
	return must(err == nil, "%s: %w", key, err)
}

// inSection puts a section's name before an error that starts with one of its keys, which makes that a full key.
func inSection(section string, err error) error {
	return must(err == nil, "%s.%w", section, err)
}
