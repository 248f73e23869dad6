package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"freshet/internal/health"
	"freshet/internal/kafka"
)

const keysPerCall = 10_000

// patience is how long anything may go without progress. A flag sets it.
var patience = 3 * time.Minute

// rig holds the connections to the servers, and tracks what the benchmark creates on them in order to remove it.
// All those names start with a random prefix, so nothing else on the servers is touched.
type rig struct {
	*options
	brokers, redisAddr, searchURL, mysqlDSN string

	kafka  *kafka.Log
	redis  *redis.Client
	report *report

	dir, prefix string
	namesMade   int
	classpaths  map[string]string
	undo        []func(context.Context) error
}

func newRig(ctx context.Context, o *options) (r *rig, err error) {
	r = &rig{options: o, prefix: "bench-" + strings.ToLower(rand.Text()[:6]), classpaths: map[string]string{}}
	for name, value := range map[string]*string{"KAFKA": &r.brokers, "REDIS": &r.redisAddr, "ELASTICSEARCH": &r.searchURL, "MYSQL": &r.mysqlDSN} {
		*value = os.Getenv("FRESHET_TEST_" + name)
		if *value == "" && !slices.Equal(o.only, []string{"embedded"}) { // that suite needs no server
			return nil, errors.New(`first run: scripts/servers start kafka redis elasticsearch mysql && eval "$(scripts/servers env)"`)
		}
	}
	if _, err := os.Stat(buildPeer); err != nil {
		return nil, fmt.Errorf("run this from the root of the checkout: %w", err)
	}
	if r.kafka, err = kafka.Open(kafka.Settings{Brokers: strings.Split(r.brokers, ",")}); err != nil {
		return nil, err
	}
	r.redis = redis.NewClient(&redis.Options{Addr: r.redisAddr, ReadTimeout: patience})
	if r.dir, err = os.MkdirTemp("", "freshet-bench"); err != nil {
		return nil, err
	}
	if o.out == "" {
		o.out = r.dir
	}
	if r.report, err = openReport(o.out); err == nil && r.brokers != "" {
		err = errors.Join(r.kafka.Ping(ctx), r.redis.Ping(ctx).Err())
	}
	if err == nil {
		err = buildFreshet(ctx, binary, "")
	}
	if err != nil {
		r.close()
	}
	return r, err
}

// buildEnv makes a static binary, as `make build` does.
func buildEnv() []string { return append(os.Environ(), "CGO_ENABLED=0") }

// buildFreshet builds this checkout with some build tags.
func buildFreshet(ctx context.Context, path, tags string) error {
	build := exec.CommandContext(ctx, "go", "build", "-tags="+tags, "-o", path, "./cmd/freshet")
	build.Env, build.Stderr = buildEnv(), os.Stderr
	return build.Run()
}

func (r *rig) close() {
	r.kafka.Close()
	if err := errors.Join(r.redis.Close(), os.RemoveAll(r.dir)); err != nil {
		log.Print(err)
	}
}

// cleanup registers a function to call when the innermost scope ends.
func (r *rig) cleanup(undo func(context.Context) error) { r.undo = append(r.undo, undo) }

// scope begins a scope. The function that it returns ends the scope: it stops and removes
// everything that was started or created since, even after an interrupt.
func (r *rig) scope() (end func()) {
	outer := r.undo
	r.undo = nil
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		for _, undo := range slices.Backward(r.undo) {
			if err := undo(ctx); err != nil {
				log.Printf("cleaning up: %v", err)
			}
		}
		r.undo = outer
	}
}

// name returns a new name. The topics, groups and Redis keys that start with it are deleted when the scope ends.
func (r *rig) name() string {
	r.namesMade++
	name := fmt.Sprintf("%s-%04d", r.prefix, r.namesMade)
	r.cleanup(func(ctx context.Context) error {
		admin := r.kafka.Admin()
		others := func(other string) bool { return !strings.HasPrefix(other, name) }
		topics, topicsErr := r.kafka.Describe(ctx) // this asks the brokers, and not the client's cache
		_, deleteErr := admin.DeleteTopics(ctx, slices.DeleteFunc(slices.Collect(maps.Keys(topics)), others)...)
		groups, groupsErr := admin.ListGroups(ctx)
		// This fails while a killed process still counts as a member. Its group expires later, since it has no topic.
		_, _ = admin.DeleteGroups(ctx, slices.DeleteFunc(groups.Groups(), others)...)
		keys, keysErr := r.keys(ctx, name)
		for some := range slices.Chunk(keys, keysPerCall) {
			keysErr = errors.Join(keysErr, r.redis.Del(ctx, some...).Err())
		}
		return errors.Join(topicsErr, deleteErr, groupsErr, keysErr)
	})
	return name
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

// topic creates a topic that lasts as long as the scope.
func (r *rig) topic(ctx context.Context, partitions int) (string, error) {
	name := r.name()
	if _, err := r.kafka.Admin().CreateTopic(ctx, int32(partitions), 1, map[string]*string{"retention.ms": new("-1")}, name); err != nil {
		return "", err
	}
	return name, r.awaitPartitions(ctx, partitions, name)
}

// awaitPartitions waits until each of the topics has n partitions that answer requests.
func (r *rig) awaitPartitions(ctx context.Context, n int, topics ...string) error {
	return until(ctx, "the partitions of "+strings.Join(topics, ", "), func() (bool, error) {
		ends, err := r.kafka.Ends(ctx, topics...)
		return err == nil && len(ends) == n*len(topics), nil
	})
}

// written returns the sum of a topic's end offsets.
func (r *rig) written(ctx context.Context, topic string) (sum int64, err error) {
	ends, err := r.kafka.Ends(ctx, topic)
	for _, end := range ends {
		sum += end
	}
	return sum, err
}

// committed returns the sum of a group's offsets.
func (r *rig) committed(ctx context.Context, group string) (sum int64, err error) {
	offsets, err := r.kafka.Admin().FetchOffsets(ctx, group)
	if errors.Is(err, kerr.GroupIDNotFound) || kerr.IsRetriable(err) { // a new broker has no coordinator yet
		return 0, nil
	}
	offsets.Each(func(o kadm.OffsetResponse) { sum += max(0, o.At) })
	return sum, err
}

// keys returns the Redis keys that start with a prefix.
func (r *rig) keys(ctx context.Context, prefix string) (keys []string, err error) {
	scan := r.redis.Scan(ctx, 0, prefix+"*", keysPerCall).Iterator()
	for scan.Next(ctx) {
		keys = append(keys, scan.Val())
	}
	slices.Sort(keys)
	return slices.Compact(keys), scan.Err() // a scan may repeat a key
}

// request returns the body of a successful reply.
func request(ctx context.Context, method, url string, body io.Reader) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	// Compressed replies would cost a server on the same machine more than they save.
	req.Header.Set("Accept-Encoding", "identity")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s: %.300s", method, url, resp.Status, reply)
	}
	return reply, err
}

// until polls for a condition.
func until(ctx context.Context, what string, holds func() (bool, error)) error {
	for deadline := time.Now().Add(patience); ; {
		switch ok, err := holds(); {
		case ok || err != nil:
			return err
		case time.Now().After(deadline):
			return fmt.Errorf("waited %v for %s", patience, what)
		case !health.Sleep(ctx, sampleEvery):
			return ctx.Err()
		}
	}
}

func itoa[N int | int64](n N) string { return strconv.FormatInt(int64(n), 10) }
