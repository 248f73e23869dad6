package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"freshet/configs"
	"freshet/internal/embedded"
	"freshet/internal/health"
	"freshet/internal/history"
	"freshet/internal/kafka"
	"freshet/internal/ops/status"
	"freshet/pipelines/capture"
	historyworker "freshet/pipelines/history"
	"freshet/pipelines/jobs/backup"
	"freshet/sinks/archive"
	"freshet/sinks/cassandra"
	"freshet/sinks/elastic"
	historystore "freshet/sinks/history"
	"freshet/sinks/index"
	"freshet/sinks/redisconn"
	"freshet/sinks/shard"
	"freshet/sources/mysql"
)

// connectTimeout bounds one attempt to reach Kafka. A worker tries again, and any other command gives up.
const connectTimeout = 15 * time.Second

// backends are the open connections of a process. This file is the only place that chooses
// between a real backend and an embedded one.
type backends struct {
	config *configs.Config
	board  *health.Board
	mode   embedded.Mode
	// hostTimeout is how long a command waits for a process to start hosting the data directory.
	hostTimeout time.Duration

	log   *kafka.Log
	logID string
	redis redis.UniversalClient
	store *shard.Store
	index index.Engine
	// archive is set by the first call of openArchive.
	archive archive.Archive
	// history is opened only if usesHistory was set before open.
	history     *history.Service
	usesHistory bool
	// captured is set by the first call of captureProgress.
	captured *capture.Progress

	dir *embedded.Dir
	// embeddedRedis is the address of the embedded Redis, if that is in use.
	embeddedRedis string
	// disk is a copy of dir for the HTTP server, which runs while the backends are still being opened.
	disk    atomic.Pointer[embedded.Dir]
	closers []func() error
}

func newBackends(config *configs.Config, mode embedded.Mode) *backends {
	return &backends{config: config, mode: mode, board: health.NewBoard(slog.Default())}
}

// embedded opens the data directory when a backend first needs it.
func (b *backends) embedded(ctx context.Context) (*embedded.Dir, error) {
	for began := time.Now(); b.dir == nil; {
		dir, err := embedded.Open(ctx, b.config.DataDir, b.mode)
		if err == nil {
			b.dir = dir
			b.disk.Store(dir)
		} else if !errors.Is(err, embedded.ErrNotRunning) || time.Since(began) >= b.hostTimeout || !health.Sleep(ctx, 100*time.Millisecond) {
			return nil, err
		}
	}
	return b.dir, nil
}

// writable reports why the embedded backends, if there are any, should take no new input.
func (b *backends) writable() error {
	if dir := b.disk.Load(); dir != nil {
		return dir.Room(b.config.MinFreeMiB)
	}
	return nil
}

// open connects to every backend. It waits only for Kafka, since the index must be given the log id.
func (b *backends) open(ctx context.Context) error {
	for _, step := range []func(context.Context) error{b.openLog, b.openRedis, b.openIndex, b.openHistory} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if b.dir != nil && b.mode == embedded.Stay {
		return b.dir.Publish()
	}
	return nil
}

// connectLog is openLog without the creation of Freshet's topics.
func (b *backends) connectLog(ctx context.Context) (err error) {
	settings := b.config.Kafka
	if len(settings.Brokers) == 0 {
		dir, err := b.embedded(ctx)
		if err != nil {
			return err
		}
		if err := dir.Kafka(&settings); err != nil {
			return err
		}
	}
	b.log, err = kafka.Open(settings)
	if err != nil {
		return err
	}
	b.closers = append(b.closers, func() error { b.log.Close(); return nil })
	return nil
}

func (b *backends) openLog(ctx context.Context) error {
	if err := b.connectLog(ctx); err != nil {
		return err
	}
	prepare := func(ctx context.Context) (err error) {
		ctx, cancel := context.WithTimeout(ctx, connectTimeout)
		defer cancel()
		// A ping is not retried, so a wrong address shows at once.
		if err = b.log.Ping(ctx); err == nil {
			b.logID, err = b.log.Prepare(ctx)
		}
		if err == nil {
			err = backup.CheckNotRestoring(ctx, b.log)
		}
		return err
	}
	if b.mode != embedded.Stay {
		return prepare(ctx)
	}
	return errors.Join(b.board.For("kafka").Retry(ctx, prepare), ctx.Err())
}

func (b *backends) openRedis(ctx context.Context) error {
	settings := b.config.Redis
	if len(settings.Addrs) == 0 {
		dir, err := b.embedded(ctx)
		if err != nil {
			return err
		}
		if err := dir.Redis(&settings); err != nil {
			return err
		}
		b.embeddedRedis = settings.Addrs[0]
	}
	b.redis = redisconn.Connect(settings)
	b.store = shard.NewStore(b.redis, settings.Prefix, b.config.Kafka.Shards)
	b.closers = append(b.closers, b.redis.Close)
	if b.embeddedRedis == "" || b.mode != embedded.Stay {
		return nil
	}
	// The label has the settings that shape documents, so that a start with other settings writes every document again.
	label := fmt.Sprint(b.logID, b.config.Schema(), b.config.Index.Priors)
	return b.dir.KeepShards(ctx, b.store, settings.Prefix, label, b.config.MinFreeMiB)
}

func (b *backends) openIndex(ctx context.Context) (err error) {
	schema := b.config.Schema()
	schema.LogID = b.logID
	if len(b.config.Elasticsearch.Addresses) > 0 {
		b.index, err = elastic.New(b.config.Elasticsearch, schema)
	} else if _, err = b.embedded(ctx); err == nil {
		b.index, err = b.dir.Search(schema)
	}
	if err != nil {
		return fmt.Errorf("index: %w", err)
	}
	b.closers = append(b.closers, b.index.Close)
	return nil
}

// openArchive returns Cassandra, without waiting for it to answer, or else the embedded archive.
// Call it before the data directory is published.
func (b *backends) openArchive(ctx context.Context) (a archive.Archive, err error) {
	if b.archive != nil {
		return b.archive, nil
	}
	if len(b.config.Cassandra.Hosts) > 0 {
		a, err = cassandra.New(b.config.Cassandra)
	} else if _, err = b.embedded(ctx); err == nil {
		a, err = b.dir.Archive()
	}
	if err != nil {
		return nil, err
	}
	b.archive, b.closers = a, append(b.closers, a.Close)
	return a, nil
}

// openErasures is openArchive for a command that needs only to know who was erased. It returns nil if there has never been an archive.
func (b *backends) openErasures(ctx context.Context) (archive.Archive, error) {
	if len(b.config.Cassandra.Hosts) == 0 && !embedded.HasArchive(b.config.DataDir) {
		return nil, nil
	}
	return b.openArchive(ctx)
}

func (b *backends) openHistory(ctx context.Context) error {
	// The process that hosts the data directory opens the archive in any case, for processes that join later.
	// Any process that can reach it does too, to keep erased users out of its list of dead letters.
	if !b.usesHistory && (b.mode != embedded.Stay || b.dir == nil && len(b.config.Cassandra.Hosts) == 0) {
		return nil
	}
	a, err := b.openArchive(ctx)
	if err == nil && b.usesHistory {
		b.startHistory(ctx, a)
	}
	return err
}

func (b *backends) startHistory(ctx context.Context, a archive.Archive) {
	config := b.config.History
	config.Retention = b.config.Cassandra.Retention
	where, master := b.config.Redis, b.redis
	if len(config.Redis.Addrs) > 0 {
		where, master = config.Redis, redisconn.Connect(config.Redis)
		b.closers = append(b.closers, master.Close)
	}
	reader := master
	if where.ReadsReplicas() {
		reader = redisconn.ConnectReader(where)
		b.closers = append(b.closers, reader.Close)
	}
	store := historystore.NewStore(config.Settings.Settings, master, reader, cmp.Or(where.Prefix, b.config.Redis.Prefix))
	b.history = history.NewService(config.Settings, a, store, b.log)
	stop := health.Background(ctx, func(ctx context.Context) { b.history.Run(ctx, b.board.For(historyworker.Name)) })
	b.closers = append(b.closers, func() error { stop(); return nil })
}

// captureProgress opens capture's progress when a command first needs it.
func (b *backends) captureProgress() (*capture.Progress, error) {
	if b.captured == nil {
		source, err := mysql.Open(b.config.MySQL, b.config.Videos)
		if err != nil {
			return nil, err
		}
		b.captured = capture.NewProgress(source, b.log, b.logID)
		b.closers = append(b.closers, source.Close, func() error { b.captured.Close(); return nil })
	}
	return b.captured, nil
}

// close closes the connections, and then the embedded backends.
func (b *backends) close() {
	var err error
	for _, closer := range slices.Backward(b.closers) {
		err = errors.Join(err, closer())
	}
	if b.dir != nil {
		err = errors.Join(err, b.dir.Close())
	}
	if err != nil {
		slog.Warn("closing the backends", "error", err)
	}
}

func (b *backends) observer() *status.Observer {
	o := &status.Observer{
		Log: b.log, Store: b.store, Index: b.index, Fleet: status.NewFleet(b.redis, b.config.Redis.Prefix),
		EventTopics: eventTopics(b.config), Target: b.config.Window.FlushEvery + b.config.Index.Freshness, DecayWithin: b.config.Index.DecayWithin,
		Features: b.config.Stats.Features(), Unmapped: b.config.UnmappedDimensions(),
	}
	for _, w := range allWorkers(b.config) {
		o.Workers = append(o.Workers, w.Worker)
	}
	return o
}
