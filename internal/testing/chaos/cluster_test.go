//go:build servers && chaos

package chaos

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	mysqldriver "github.com/go-sql-driver/mysql"
	"github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/ops/status"
	"freshet/internal/testing/normalised"
	"freshet/internal/testing/testbed"
)

// fleetSize is how many processes always run, or are about to again. One more comes and goes.
const fleetSize = 3

const shards = 8

// patience is how long anything may take to recover.
const patience = 10 * time.Minute

var check = testbed.Check

// cluster is the servers and the fleet of freshet processes on them.
type cluster struct {
	t      *testing.T
	d      *testbed.Deployment
	mysql  *testbed.Database
	tables *normalised.Catalogue
	search string
	// prefix starts the names of the topics, the groups, the keys and the indices.
	prefix string
	topic  string
	admin  *kadm.Client
	redis  *redis.Client
	// links carry Freshet's connections, and not the test's own.
	links map[string]link

	listen    [fleetSize + 1]string
	processes [fleetSize + 1]*testbed.Process
	turn      atomic.Uint32
	// began is when the faults began.
	began time.Time

	mu sync.Mutex
	// spawned has every process that has run, by the name of its log file.
	spawned map[string]*testbed.Process
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{t: t, mysql: testbed.MySQL(t), search: testbed.Env(t, "FRESHET_TEST_ELASTICSEARCH"), links: map[string]link{}}
	dsn, err := mysqldriver.ParseDSN(c.mysql.Settings.DSN)
	check(t, err)
	dsn.Addr = c.link("mysql", dsn.Addr)
	sentinels := testbed.Env(t, "FRESHET_TEST_SENTINEL")
	seeds := testbed.Env(t, "FRESHET_TEST_BROKERS")
	t.Setenv("FRESHET_TEST_KAFKA", strings.Split(seeds, ",")[0]) // where Deploy cleans up
	c.d = testbed.Deploy(t, map[string]string{
		"kafka.brokers": seeds,
		"mysql.dsn":     dsn.FormatDSN(), "redis.addrs": sentinels, "redis.master_name": "freshet",
		"elasticsearch.addresses": c.link("elasticsearch", strings.TrimPrefix(c.search, "http://")),
		"cassandra.hosts":         testbed.Env(t, "FRESHET_TEST_CASSANDRA"), "cassandra.keyspace": testbed.Name(),
		"kafka.shards": strconv.Itoa(shards), "window.flush_every": "2s", "index.freshness": "10s", "index.min_rate": "100",
		"events.fields.event_id": "event_id", "events.repeats.rekey": "true",
		// A partition gets about 900 ids a second. The default would cut the span short, and so end the run with a warning.
		"events.repeats.max_ids": "4000000",
	})
	c.d.Heavy = true
	c.tables = normalised.Create(t, c.mysql, normalised.Form(*form), normalised.Size{Videos: videos, Prolific: 3000}, *seed)
	maps.Copy(c.d.Settings, c.tables.Settings)
	maps.Copy(c.d.Settings, everyFeature)
	c.prefix = c.d.Settings["kafka.prefix"]
	c.topic, c.spawned = c.prefix+".behaviour", map[string]*testbed.Process{}
	c.d.Settings["redis.prefix"], c.d.Settings["events.topics"] = c.prefix, c.topic
	c.admin = kadm.NewClient(c.kafkaClient())
	_, err = c.admin.CreateTopic(t.Context(), 4, brokers, nil, c.topic)
	check(t, err)
	c.redis = redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "freshet", SentinelAddrs: strings.Split(sentinels, ",")})
	t.Cleanup(func() { check(t, c.redis.Close()) })
	for slot := range c.listen {
		c.listen[slot] = testbed.FreeAddr(t)
	}
	return c
}

// kafkaClient returns a plain client, with none of Freshet's own options.
func (c *cluster) kafkaClient(options ...kgo.Opt) *kgo.Client {
	seeds := strings.Split(c.d.Settings["kafka.brokers"], ",")
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(seeds...), kgo.MetadataMinAge(250*time.Millisecond))...)
	check(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}

func (c *cluster) elapsed() time.Duration { return time.Since(c.began) }

func (c *cluster) start(slot int) {
	c.processes[slot] = c.d.Spawn("run", "--listen", c.listen[slot])
	c.mu.Lock()
	defer c.mu.Unlock()
	c.spawned[fmt.Sprintf("process%d-from-%s.log", slot, time.Now().Format("150405.000"))] = c.processes[slot]
}

// stop ends a process in good order. One that has only just been started cannot handle the signal yet,
// so stop first waits for it to log something.
func (c *cluster) stop(slot int) error {
	p := c.processes[slot]
	for deadline := time.Now().Add(testbed.Patience); p.Output() == "" && p.Alive() == nil && time.Now().Before(deadline); {
		time.Sleep(50 * time.Millisecond)
	}
	return p.Stop()
}

// keepEvidence writes all that the processes and the health routes said to a folder that outlives the test.
func (c *cluster) keepEvidence(tl *timeline) {
	dir, err := os.MkdirTemp("", "freshet-chaos-")
	check(c.t, err)
	answers := fmt.Sprintf("Times count from %s.\n%s", c.began.Format(time.RFC3339), tl.answers())
	check(c.t, os.WriteFile(filepath.Join(dir, "health.log"), []byte(answers), 0o600))
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, p := range c.spawned {
		check(c.t, os.WriteFile(filepath.Join(dir, name), []byte(p.Output()), 0o600))
	}
	fmt.Printf("logs             %s\n", dir)
}

// wait is `status --wait`, with time for a backlog. It logs what it waits for.
func (c *cluster) wait() (s status.Status) {
	cmd := c.d.Command("status", "--wait", "--json", "--timeout", patience.String())
	cmd.Stderr = c.t.Output()
	out, err := cmd.Output()
	check(c.t, err)
	check(c.t, json.Unmarshal(out, &s))
	return s
}

// servers runs scripts/servers, which signals only the processes that it started.
func (c *cluster) servers(args ...string) (string, error) {
	cmd := exec.Command(filepath.Join(testbed.Root(), "scripts/servers"), args...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("servers %v: %w\n%s", args, err, &stderr)
	}
	return string(out), err
}

// pid returns a server's process id; for Redis, the present master's.
func (c *cluster) pid(server string) (int, error) {
	if server == "sentinel" {
		info, err := c.redis.InfoMap(c.t.Context(), "server").Result()
		if err != nil {
			return 0, err
		}
		return strconv.Atoi(info["Server"]["process_id"])
	}
	out, err := c.servers("pid", server)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(out))
}

func (c *cluster) next() string { return c.listen[c.turn.Add(1)%fleetSize] }

// call sends a request to the next process in turn, as a load balancer would.
func (c *cluster) call(method, path, body string, result any) (code int, err error) {
	return c.send(c.next(), method, path, body, result)
}

// send sends a request to one address. It decodes a 200 into result.
func (c *cluster) send(addr, method, path, body string, result any) (code int, err error) {
	code, data, err := c.exchange(3*time.Second, addr, method, path, body)
	switch {
	case err != nil:
	case code >= http.StatusInternalServerError:
		err = fmt.Errorf("%s %s%s: %s", method, addr, path, data)
	case code == http.StatusOK && result != nil:
		err = json.Unmarshal(data, result)
	}
	return code, err
}

func (c *cluster) exchange(within time.Duration, addr, method, path, body string) (code int, data []byte, err error) {
	ctx, cancel := context.WithTimeout(c.t.Context(), within)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, "http://"+addr+path, strings.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	req.Header.Set("Cache-Control", "no-cache")
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close() //nolint:errcheck // it is only read
	data, err = io.ReadAll(resp.Body)
	return resp.StatusCode, data, err
}

// insist repeats what can safely be repeated until it succeeds, and reports whether it did.
func (c *cluster) insist(try func() error) bool {
	began, told := time.Now(), time.Now()
	for err := try(); err != nil; err = try() {
		if time.Since(began) > patience || c.t.Context().Err() != nil {
			c.t.Errorf("gave up: %v", err)
			return false
		}
		if time.Since(told) > 30*time.Second {
			c.t.Logf("still failing after %v: %.300v", time.Since(began).Round(time.Second), err)
			told = time.Now()
		}
		time.Sleep(300 * time.Millisecond)
	}
	return true
}

// request is call, repeated until a process answers it.
func (c *cluster) request(method, path, body string, result any) (code int) {
	c.insist(func() (err error) {
		code, err = c.call(method, path, body, result)
		return err
	})
	return code
}

func (c *cluster) ask(path string, result any) (code int) {
	return c.askWith(http.MethodGet, path, "", result)
}

// askWith makes a request after the faults. It keeps to one process, so that the others cannot cover for one that has not recovered.
func (c *cluster) askWith(method, path, body string, result any) (code int) {
	addr := c.next()
	if !c.insist(func() (err error) {
		code, err = c.send(addr, method, path, body, result)
		return err
	}) {
		c.t.FailNow()
	}
	return code
}
