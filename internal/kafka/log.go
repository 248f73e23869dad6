// Package kafka is Freshet's access to Kafka, which it calls the log. It creates the topics, produces,
// and has the one consumer that all workers use: ConsumeGroup hands out a Claim for each partition,
// Claim.Resume finds where to start, a Reader gives the records, and Claim.Commit saves the checkpoint.
package kafka

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"freshet/internal/certs"
)

// callFor is the deadline of every request to the brokers. It is shorter than health.StallAfter,
// so that a worker reports the error, which names a cause, before it is found to be stalled.
const callFor = 15 * time.Second

// Settings say where the log is and how Freshet's own topics are made.
type Settings struct {
	Brokers []string       `koanf:"brokers"`
	TLS     certs.Settings `koanf:"tls"`
	SASL    SASL           `koanf:"sasl"`
	// Prefix starts the name of every topic and consumer group of one deployment.
	Prefix string `koanf:"prefix"`
	// Shards is fixed when the topics are created.
	Shards          int `koanf:"shards"`
	EventPartitions int `koanf:"event_partitions"`
	// Replicas is the replication factor; 0 means 3, or the number of brokers if that is less.
	Replicas       int           `koanf:"replicas"`
	Retention      time.Duration `koanf:"retention"`
	SessionTimeout time.Duration `koanf:"session_timeout"`

	// Instance, if set, names this process across restarts, so that it takes its partitions back
	// at once. No two running processes may share it.
	Instance string `koanf:"-"`
	// Options are added to every client.
	Options []kgo.Opt `koanf:"-"`
}

// Defaults returns the settings that hold unless the user says otherwise.
func Defaults() Settings {
	return Settings{Prefix: "freshet", Shards: 64, EventPartitions: 8, Retention: 8 * 24 * time.Hour, SessionTimeout: 10 * time.Second}
}

// Topics are the names of Freshet's own topics.
type Topics struct {
	Events, Catalog, Deltas, Snapshots, DeadLetters, Checkpoints, Meta, Stale, Replays, Clock string
}

// Topics returns the names that the prefix gives.
func (s Settings) Topics() Topics {
	p := s.Prefix + "."
	return Topics{
		Events: p + "events", Catalog: p + "catalog", Deltas: p + "deltas", Snapshots: p + "snapshots",
		DeadLetters: p + "deadletters", Checkpoints: p + "cuts", Meta: p + "meta", Stale: p + "stale",
		Replays: p + "replays", Clock: p + "clock",
	}
}

// Log is a connection to the brokers. It is safe for concurrent use.
type Log struct {
	Topics Topics

	settings Settings
	// connection holds the addresses, TLS and SASL options that every client starts from.
	connection []kgo.Opt
	client     *kgo.Client
	admin      *kadm.Client

	fetcher   fetcher
	producers producers
	checked   checked
	clock     clock
	// owned has, by worker, the number of partitions that this process holds.
	owned sync.Map
}

// Open prepares a connection without reaching for a broker.
func Open(s Settings) (*Log, error) {
	connection, err := s.connection()
	if err != nil {
		return nil, err
	}
	l := &Log{settings: s, connection: connection, Topics: s.Topics()}
	l.checked.lock, l.clock.lock = semaphore.NewWeighted(1), semaphore.NewWeighted(1)
	client, err := l.newProducer()
	if err != nil {
		return nil, err
	}
	l.client, l.admin = client, kadm.NewClient(client)
	l.fetcher.log, l.fetcher.brokers = l, map[string]*broker{}
	l.fetcher.ctx, l.fetcher.stop = context.WithCancel(context.Background())
	return l, nil
}

// NewClient returns a further client of the same brokers. The caller closes it.
func (l *Log) NewClient(options ...kgo.Opt) (*kgo.Client, error) {
	client, err := kgo.NewClient(slices.Concat(l.connection, []kgo.Opt{
		kgo.ClientID(clientID),
		kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(250 * time.Millisecond),
		kgo.RetryTimeout(callFor),
	}, l.settings.Options, options)...)
	if err != nil {
		return nil, fmt.Errorf("kafka: %w", err)
	}
	return client, nil
}

// Close ends the connection.
func (l *Log) Close() {
	l.fetcher.close()
	l.producers.close()
	l.client.Close()
}

// Admin gives access to the brokers' administration.
func (l *Log) Admin() *kadm.Client { return l.admin }

// Shards returns the number of shards.
func (l *Log) Shards() int { return l.settings.Shards }

// Group returns the name of a worker's consumer group.
func (l *Log) Group(worker string) string { return l.settings.Prefix + "." + worker }

// Ping checks that a broker answers.
func (l *Log) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callFor)
	defer cancel()
	if err := l.client.Ping(ctx); err != nil {
		return l.unreachable(err)
	}
	return nil
}

func (l *Log) unreachable(err error) error {
	return fmt.Errorf("kafka: no broker answers at %s (%w): start Kafka, or correct kafka.brokers and its TLS and SASL settings",
		strings.Join(l.settings.Brokers, ", "), err)
}
