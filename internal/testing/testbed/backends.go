package testbed

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kfake"

	"freshet/internal/embedded/broker"
	"freshet/internal/embedded/logstore"
	"freshet/internal/embedded/memredis"
	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/sinks/redisconn"
)

// Kafka returns the settings of a small log of the test's own, whose topics are deleted when the test ends.
// Without real servers it is the product's embedded log.
func Kafka(t testing.TB) kafka.Settings {
	s := smallKafka()
	if !Real {
		s.Brokers = []string{StartBroker(t, t.TempDir(), "127.0.0.1:0", time.Now).Addr}
		return s
	}
	s.Brokers = []string{Env(t, "FRESHET_TEST_KAFKA")}
	admin := open(t, s).Admin()
	t.Cleanup(func() {
		topics, _ := admin.ListTopics(context.Background())
		var ours []string
		for name := range topics {
			if strings.HasPrefix(name, s.Prefix) {
				ours = append(ours, name)
			}
		}
		_, _ = admin.DeleteTopics(context.Background(), ours...)
	})
	return s
}

// TransactionalKafka is Kafka for a test that writes in transactions, as a user's producer may.
// The embedded log has none, so without real servers this is franz-go's fake.
func TransactionalKafka(t testing.TB) kafka.Settings {
	if Real {
		return Kafka(t)
	}
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(time.Second))
	Check(t, err)
	t.Cleanup(cluster.Close)
	s := smallKafka()
	s.Brokers = cluster.ListenAddrs()
	return s
}

func smallKafka() kafka.Settings {
	s := kafka.Defaults()
	s.Prefix, s.Shards, s.EventPartitions, s.SessionTimeout = Name(), 4, 4, 6*time.Second
	return s
}

// Broker is an embedded log that one test started. It asks for no password.
type Broker struct {
	Addr string
	// Stop ends it before the test does.
	Stop func() error
}

// StartBroker serves the log in a directory, using the given clock.
func StartBroker(t testing.TB, dir, addr string, now func() time.Time) Broker {
	store, err := logstore.Open(dir, now)
	Check(t, err)
	l, err := net.Listen("tcp", addr)
	Check(t, err)
	return Broker{l.Addr().String(), Go(t, func(ctx context.Context) error {
		err := errors.Join(broker.Serve(ctx, l, store, broker.Settings{Log: slog.New(slog.NewTextHandler(t.Output(), nil))}), store.Close())
		if err != nil {
			t.Errorf("the embedded log failed: %v", err)
		}
		return err
	})}
}

func open(t testing.TB, s kafka.Settings) *kafka.Log {
	log, err := kafka.Open(s)
	Check(t, err)
	t.Cleanup(log.Close)
	return log
}

// Log connects to a log and creates its topics.
func Log(t testing.TB, s kafka.Settings) (log *kafka.Log, logID string) {
	log = open(t, s)
	logID, err := log.Prepare(t.Context())
	Check(t, err)
	return log, logID
}

// DeleteTopic waits until the topic has gone. A real broker still accepts writes for a moment after it has confirmed the deletion.
func DeleteTopic(t testing.TB, log *kafka.Log, name string) {
	_, err := log.Admin().DeleteTopic(t.Context(), name)
	Check(t, err)
	Eventually(t, func() error {
		topics, err := log.Describe(t.Context(), name)
		if len(topics) > 0 {
			return errors.New(name + " still exists")
		}
		return err
	})
}

// Redis returns the settings of a Redis of the test's own, which it may flush. Without real servers it is the product's embedded Redis.
func Redis(t testing.TB) redisconn.Settings {
	s := redisconn.Defaults()
	if Real {
		s.Addrs = []string{StartRedis(t).Addr}
	} else {
		s.Addrs = []string{StartEmbeddedRedis(t, memredis.New(), "")}
	}
	return s
}

// StartEmbeddedRedis serves a database until the test ends, and returns its address.
func StartEmbeddedRedis(t testing.TB, db *memredis.DB, password string) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	Check(t, err)
	t.Cleanup(health.Background(context.Background(), func(ctx context.Context) { db.Serve(ctx, l, password) }))
	return l.Addr().String()
}

// Connect returns a client that closes when the test ends.
func Connect(t testing.TB, s redisconn.Settings) redis.UniversalClient {
	client := redisconn.Connect(s)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// RedisServer is a real redis-server that one test started.
type RedisServer struct {
	Addr   string
	Client *redis.Client
	cmd    *exec.Cmd
}

// StartRedis starts a real server with no persistence, and further arguments of the test's choosing.
func StartRedis(t testing.TB, args ...string) *RedisServer {
	s := &RedisServer{Addr: FreeAddr(t)}
	_, port, _ := net.SplitHostPort(s.Addr)
	args = append(args, "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", t.TempDir())
	s.cmd = exec.Command(Env(t, "FRESHET_TEST_REDIS_SERVER"), args...)
	Check(t, s.cmd.Start())
	s.Client = redis.NewClient(&redis.Options{Addr: s.Addr, Protocol: 2, DialerRetries: 1})
	t.Cleanup(s.Kill)
	Eventually(t, func() error {
		conn, err := net.Dial("tcp", s.Addr)
		if err == nil {
			err = conn.Close()
		}
		return err
	})
	return s
}

// Kill ends the server as a crash would.
func (s *RedisServer) Kill() {
	_, _, _ = s.Client.Close(), s.cmd.Process.Kill(), s.cmd.Wait()
}
