//go:build upgrade

package upgrade

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"freshet/internal/testing/testbed"
)

var patience = flag.Duration("patience", testbed.Patience, "how long to wait for anything")

var check = testbed.Check

const shards = 4

// source is where a deployment's catalogue comes from.
type source int

const (
	fromHTTP source = iota
	fromDebezium
	// fromMySQL also puts every other backend on a real server. The other sources go with embedded backends.
	fromMySQL
)

// rig is one deployment, and a model of all that was sent to it.
type rig struct {
	t       *testing.T
	release release
	// present is the binary of this checkout.
	present string
	source  source
	// shared has the settings that every process and command starts from.
	shared *testbed.Deployment
	prefix string
	mysql  *testbed.Database

	kafka *kgo.Client
	admin *kadm.Client
	redis *redis.Client
	// brokers are the options by which a Kafka client connects.
	brokers []kgo.Opt

	random *rand.Rand
	model  *model
}

func newRig(t *testing.T, release release, source source) *rig {
	r := &rig{
		t: t, release: release, present: testbed.Binary(t, false), source: source, prefix: "freshet",
		random: rand.New(rand.NewPCG(11, uint64(source))), model: newModel(),
	}
	switch r.shared = testbed.Bare(t); source {
	case fromDebezium:
		r.shared.Settings["changes.topics"] = r.topic("rows")
	case fromMySQL:
		r.shared, r.mysql = testbed.Deploy(t, nil), testbed.MySQL(t)
		r.prefix = r.shared.Settings["kafka.prefix"]
		r.shared.Settings["mysql.dsn"], r.shared.Settings["content.topic"] = r.mysql.Settings.DSN, r.topic("messages")
	}
	maps.Copy(r.shared.Settings, map[string]string{
		"kafka.shards": fmt.Sprint(shards), "kafka.event_partitions": fmt.Sprint(ownPartitions), "kafka.session_timeout": "4s",
		"window.flush_every": "200ms", "history.flush_every": "100ms", "index.freshness": "1s", "events.types": "share",
		"recall.ttl": "1h", "recall.max_stale": "1h", "recall.save_every": "100ms",
		"schema_registry.url": startRegistry(t), "schema_registry.username": testbed.RegistryUser, "schema_registry.password": testbed.RegistryPassword,
	})
	r.mapTypes(nil)
	if r.real() {
		r.connect()
	}
	return r
}

func (r *rig) real() bool { return r.source == fromMySQL }

func (r *rig) topic(name string) string { return r.prefix + "." + name }

// file writes a temporary file and returns its path.
func (r *rig) file(name, text string) string {
	path := filepath.Join(r.t.TempDir(), name)
	check(r.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// mapTypes sets the mapping of the platform's topic "app", for the nodes that are made from now on.
func (r *rig) mapTypes(aliases map[string]string) {
	values := map[string]string{"view": "exposure"}
	maps.Copy(values, aliases)
	r.model.aliases = values
	topic := object{"name": r.topic("app"), "fields": object{"video_id": "item", "type": "action"}, "type_values": values}
	r.shared.Settings["config"] = r.file("freshet.yaml", asJSON(object{"events": object{"topics": []any{topic}}}))
}

// connect opens the test's own connections, and creates the platform's topics. Embedded backends must have a host.
func (r *rig) connect() {
	settings := r.shared.Settings
	options := &redis.Options{Addr: settings["redis.addrs"], Protocol: 2}
	r.brokers = []kgo.Opt{kgo.SeedBrokers(settings["kafka.brokers"])}
	if !r.real() {
		// A released process finds the host through this file.
		var host struct {
			Secret string
			Addrs  struct{ Kafka, Redis string }
		}
		data, err := os.ReadFile(filepath.Join(settings["data_dir"], "embedded.json"))
		check(r.t, err)
		check(r.t, json.Unmarshal(data, &host))
		options.Addr, options.Password = host.Addrs.Redis, host.Secret
		r.brokers = []kgo.Opt{kgo.SeedBrokers(host.Addrs.Kafka), kgo.SASL(plain.Auth{User: "freshet", Pass: host.Secret}.AsMechanism())}
	}
	first := r.kafka == nil
	// With manual flushing, the records of one call go into one record batch.
	r.kafka = r.client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ManualFlushing(), kgo.MetadataMinAge(100*time.Millisecond))
	client := redis.NewClient(options)
	r.admin, r.redis = kadm.NewClient(r.kafka), client
	r.t.Cleanup(r.kafka.Close)
	r.t.Cleanup(func() { _ = client.Close() })
	if first {
		for name, partitions := range map[string]int32{"app": appPartitions, "messages": 2, "rows": 1} {
			_, err := r.admin.CreateTopic(r.t.Context(), partitions, 1, nil, r.topic(name))
			check(r.t, err)
		}
	}
}

// eventually is testbed.Eventually with the patience of the flag.
func (r *rig) eventually(what string, try func() error) {
	r.t.Helper()
	for deadline := time.Now().Add(*patience); ; time.Sleep(100 * time.Millisecond) {
		err := try()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("%s: %v", what, err)
		}
	}
}

// reached logs a step that has passed.
func (r *rig) reached(step string) {
	r.t.Helper()
	r.t.Logf("%5.1f s  %s", time.Since(r.model.began).Seconds(), step)
}

// node is one build with an address of its own. It runs commands, and at most one process at a time.
type node struct {
	*testbed.Deployment
	*testbed.Process
	rig *rig
}

// node takes settings of its own as pairs of a key and a value.
func (r *rig) node(binary string, settings ...string) *node {
	d := *r.shared
	d.Binary, d.Settings = binary, maps.Clone(d.Settings)
	d.Settings["listen"] = testbed.FreeAddr(r.t)
	for i := 0; i < len(settings); i += 2 {
		d.Settings[settings[i]] = settings[i+1]
	}
	return &node{Deployment: &d, rig: r}
}

func (r *rig) released(settings ...string) *node { return r.node(r.release.binary, settings...) }
func (r *rig) upgraded(settings ...string) *node { return r.node(r.present, settings...) }

// run starts `freshet run`, and waits until it has opened its backends.
func (n *node) run(args ...string) *node {
	n.rig.t.Helper()
	n.Process = n.Spawn(append([]string{"run"}, args...)...)
	n.rig.eventually("starting", func() error {
		check(n.rig.t, n.Alive())
		_, err := n.get("/openapi.yaml").ok()
		return err
	})
	return n
}

// host is run for the first process of a deployment that had none.
func (n *node) host(args ...string) *node {
	n.rig.t.Helper()
	if n.run(args...); !n.rig.real() {
		n.rig.connect()
	}
	return n
}

// settle waits until all that was sent is served, and compares it with the model.
func (n *node) settle(what string) {
	n.rig.t.Helper()
	if _, err := n.Try("status", "--wait", "--timeout", patience.String()); err != nil {
		lines := strings.Split(strings.TrimSpace(err.Error()), "\n")
		n.rig.t.Fatalf("%s: %s", what, lines[len(lines)-1])
	}
	n.expect(what, n.rig.model.answers())
}

// command runs a command that must succeed, and returns its result.
func (n *node) command(args ...string) (result object) {
	n.rig.t.Helper()
	check(n.rig.t, json.Unmarshal([]byte(n.Run(append(args, "--json")...)), &result))
	return result
}

// expectResult runs a command whose result must include want.
func (n *node) expectResult(want object, args ...string) {
	n.rig.t.Helper()
	if err := includes(n.command(args...), plainJSON(want)); err != nil {
		n.rig.t.Fatalf("freshet %s: %v", strings.Join(args, " "), err)
	}
}
