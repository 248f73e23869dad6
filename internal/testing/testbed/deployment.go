package testbed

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
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"freshet/internal/embedded"
	"freshet/internal/kafka"
	"freshet/internal/ops/status"
	"freshet/sinks/redisconn"
)

// Deployment is one installation of the real binary, used as its users use it.
type Deployment struct {
	// Settings are by key. They reach each command through its environment.
	Settings map[string]string
	// Heavy, if set before the first command, leaves the race detector out of the binary.
	Heavy bool
	// Binary, if set, is the path of another build to run.
	Binary string

	t     testing.TB
	kafka kafka.Settings
}

// Bare prepares a deployment with only a directory and an address of its own, whatever the build tag.
func Bare(t testing.TB) *Deployment {
	return &Deployment{t: t, Settings: map[string]string{"data_dir": t.TempDir(), "listen": FreeAddr(t)}}
}

// Embedded is Deploy for a deployment that is embedded, whatever the build tag.
func Embedded(t testing.TB, settings map[string]string) *Deployment {
	d := &Deployment{t: t, kafka: kafka.Defaults(), Settings: map[string]string{
		"data_dir": t.TempDir(), "listen": FreeAddr(t), "kafka.shards": "4", "kafka.event_partitions": "4",
		"kafka.session_timeout": "6s", "window.flush_every": "200ms", "index.freshness": "1s",
	}}
	maps.Copy(d.Settings, settings)
	return d
}

// Deploy prepares a small deployment that flushes often. The settings given override those.
// Without real servers it is embedded; with them it has topics, a Redis, an index and a keyspace of its own.
func Deploy(t testing.TB, settings map[string]string) *Deployment {
	d := Embedded(t, nil)
	if Real {
		d.kafka = Kafka(t)
		archive := Cassandra(t)
		maps.Copy(d.Settings, map[string]string{
			"cassandra.hosts": archive.Hosts[0], "cassandra.keyspace": archive.Keyspace,
			"kafka.brokers": d.kafka.Brokers[0], "kafka.prefix": d.kafka.Prefix,
			"elasticsearch.addresses": Env(t, "FRESHET_TEST_ELASTICSEARCH"), "elasticsearch.alias": d.kafka.Prefix,
			"elasticsearch.replicas": "0", "elasticsearch.shards": "3",
		})
		if settings["redis.addrs"] == "" {
			d.Settings["redis.addrs"] = StartRedis(t).Addr
		}
		t.Cleanup(func() { DropIndices(d.Settings["elasticsearch.addresses"], d.kafka.Prefix) })
	}
	maps.Copy(d.Settings, settings)
	return d
}

// DropIndices deletes the indices whose names start with prefix, as far as it can.
func DropIndices(address, prefix string) {
	var indices map[string]any
	if _, body, err := request(context.Background(), http.MethodGet, address+"/"+prefix+"*/_alias", ""); err == nil && json.Unmarshal(body, &indices) == nil {
		for name := range indices {
			_, _, _ = request(context.Background(), http.MethodDelete, address+"/"+name, "")
		}
	}
}

// Command prepares a freshet command with the deployment's settings.
func (d *Deployment) Command(args ...string) *exec.Cmd {
	binary := d.Binary
	if binary == "" {
		binary = Binary(d.t, Race && !d.Heavy)
	}
	cmd := exec.Command(binary, args...)
	cmd.Env = append(os.Environ(), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	for key, value := range d.Settings {
		cmd.Env = append(cmd.Env, "FRESHET_"+strings.ToUpper(strings.ReplaceAll(key, ".", "_"))+"="+value)
	}
	return cmd
}

// Try runs a command to its end. Its error includes what it wrote to standard error.
func (d *Deployment) Try(args ...string) (stdout string, err error) {
	cmd := d.Command(args...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("freshet %s: %w\n%s", strings.Join(args, " "), err, &stderr)
	}
	return string(out), err
}

// Run is Try for a command that must succeed.
func (d *Deployment) Run(args ...string) string {
	d.t.Helper()
	out, err := d.Try(args...)
	Check(d.t, err)
	return out
}

// Wait runs `status --wait`.
func (d *Deployment) Wait() (s status.Status) {
	d.t.Helper()
	Check(d.t, json.Unmarshal([]byte(d.Run("status", "--wait", "--json", "--timeout", Patience.String())), &s))
	return s
}

// Process is a running command.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error

	mu     sync.Mutex
	output bytes.Buffer
}

// Spawn starts a command, which is killed when the test ends. A data race in it fails the test.
func (d *Deployment) Spawn(args ...string) *Process {
	p := &Process{cmd: d.Command(args...), done: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = p, p
	Check(d.t, p.cmd.Start())
	go func() {
		defer close(p.done)
		p.err = p.cmd.Wait()
	}()
	d.t.Cleanup(func() {
		p.Kill()
		if out := p.Output(); strings.Contains(out, "DATA RACE") || strings.Contains(out, "\ngoroutine ") {
			d.t.Errorf("freshet %v crashed:\n%s", args, out)
		} else if d.t.Failed() {
			d.t.Logf("freshet %v wrote:\n%s", args, out[max(0, len(out)-4000):])
		}
	})
	return p
}

// Start spawns `freshet run` with further arguments, and waits until the deployment's address is ready.
func (d *Deployment) Start(args ...string) *Process {
	d.t.Helper()
	p := d.Spawn(append([]string{"run"}, args...)...)
	Eventually(d.t, func() error {
		Check(d.t, p.Alive())
		return d.TryGet("/readyz", new(any))
	})
	return p
}

func (p *Process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(b)
}

// Output returns all that the process has written so far.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(s syscall.Signal) { _ = p.cmd.Process.Signal(s) }

// Wait returns once the process has ended.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Alive returns an error that says how the process ended, if it has.
func (p *Process) Alive() error {
	select {
	case <-p.done:
		return fmt.Errorf("freshet %v has ended: %v", p.cmd.Args[1:], p.cmd.ProcessState)
	default:
		return nil
	}
}

// Kill is kill -9.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Stop asks the process to end, and returns how it did.
func (p *Process) Stop() error {
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

func request(ctx context.Context, method, url, body string) (int, []byte, error) {
	return requestAs(ctx, http.DefaultClient, "", method, url, body)
}

func requestAs(ctx context.Context, client *http.Client, token, method, url, body string) (int, []byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := client.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close() //nolint:errcheck // it is only read
	data, err := io.ReadAll(resp.Body)
	return resp.StatusCode, data, err
}

// Request sends a request to any URL on loopback, and returns the status and the body.
func Request(t testing.TB, method, url, body string) (int, string) {
	t.Helper()
	code, data, err := request(t.Context(), method, url, body)
	Check(t, err)
	return code, string(data)
}

// URL returns the address of a path of the API.
func (d *Deployment) URL(path string) string {
	if d.Settings["api.tls.cert_file"] != "" {
		return "https://" + d.Settings["listen"] + path
	}
	return "http://" + d.Settings["listen"] + path
}

// request sends the deployment's auth.token, and trusts its certificate, if it has those.
func (d *Deployment) request(method, path, body string) (int, []byte, error) {
	client := http.DefaultClient
	if file := d.Settings["api.tls.cert_file"]; file != "" {
		client = Trusting(d.t, file)
	}
	return requestAs(d.t.Context(), client, d.Settings["auth.token"], method, d.URL(path), body)
}

// Do sends a request to the API, and returns the status and the body.
func (d *Deployment) Do(method, path, body string) (int, string) {
	d.t.Helper()
	code, data, err := d.request(method, path, body)
	Check(d.t, err)
	return code, string(data)
}

// TryGet reads a route's JSON into result. Any status but 200 is an error.
func (d *Deployment) TryGet(path string, result any) error {
	code, body, err := d.request(http.MethodGet, path, "")
	if err != nil {
		return err
	}
	if code != http.StatusOK {
		return fmt.Errorf("GET %s: %d %s", path, code, body)
	}
	return json.Unmarshal(body, result)
}

// Get is TryGet for a request that must succeed.
func (d *Deployment) Get(path string, result any) {
	d.t.Helper()
	Check(d.t, d.TryGet(path, result))
}

// Post sends lines that must all be accepted.
func (d *Deployment) Post(path string, lines ...string) {
	d.t.Helper()
	code, body := d.Do(http.MethodPost, path, strings.Join(lines, "\n"))
	if want := fmt.Sprintf(`{"accepted":%d,"rejected":[]}`, len(lines)); code != http.StatusOK || strings.TrimSpace(body) != want {
		d.t.Fatalf("POST %s: %d %s", path, code, body)
	}
}

func (d *Deployment) visit() *embedded.Dir {
	dir, err := embedded.Open(d.t.Context(), d.Settings["data_dir"], embedded.Visit)
	Check(d.t, err)
	return dir
}

// Log connects to the running deployment's log.
func (d *Deployment) Log() *kafka.Log {
	s := d.kafka
	s.Shards, _ = strconv.Atoi(d.Settings["kafka.shards"])
	if d.Settings["kafka.brokers"] == "" {
		Check(d.t, d.visit().Kafka(&s))
	} else if !Real {
		s.Brokers, s.Prefix = []string{d.Settings["kafka.brokers"]}, d.Settings["kafka.prefix"]
	}
	return open(d.t, s)
}

// Redis connects to the running deployment's Redis, if that is a single server.
func (d *Deployment) Redis() redis.UniversalClient {
	s := redisconn.Defaults()
	s.Addrs = []string{d.Settings["redis.addrs"]}
	if s.Addrs[0] == "" {
		Check(d.t, d.visit().Redis(&s))
	}
	return Connect(d.t, s)
}
