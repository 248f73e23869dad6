//go:build servers && chaos

package chaos

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/health"
	"freshet/sinks/topics/catalog"
)

// The stages are measured on Kafka and Redis directly, with none of the status's code. A measurement
// that fails is left out, so a stall is only ever counted between two that succeeded.

const (
	// measureFor is how long a server or /readyz has to answer. The status has longer, since it asks backends that may hang.
	measureFor = 5 * time.Second
	statusFor  = 20 * time.Second
)

// watcher fills a timeline.
type watcher struct {
	*load
	*timeline
}

// watch measures every stage, and samples the health routes, until ctx ends.
func (w watcher) watch(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	every := func(pause time.Duration, measure func(context.Context)) {
		running.Go(func() {
			for health.Sleep(ctx, pause) {
				measuring, cancel := context.WithTimeout(ctx, measureFor)
				measure(measuring)
				cancel()
			}
		})
	}
	every(time.Second, func(ctx context.Context) { w.group(ctx, "aggregate", w.topic, w.prefix+".events") })
	every(time.Second, func(ctx context.Context) { w.group(ctx, "history", w.topic, w.prefix+".events") })
	every(time.Second, func(ctx context.Context) { w.group(ctx, "stats", w.prefix+".catalog", w.prefix+".deltas") })
	every(time.Second, w.queues)
	tail := &catalogTail{next: map[int32]int64{}}
	client := w.kafkaClient(kgo.ConsumeTopics(w.prefix + ".catalog"))
	running.Go(func() { tail.follow(ctx, client) })
	every(time.Second, func(ctx context.Context) { w.capture(ctx, tail) })

	every(time.Second, func(context.Context) { w.askReady() })
	for slot := range fleetSize {
		every(2*time.Second, func(context.Context) { w.askStatus(slot) })
	}
}

// group measures a worker by its consumer group's offset in each partition.
func (w watcher) group(ctx context.Context, stage string, topics ...string) {
	asked := w.elapsed()
	ends, _ := w.admin.ListEndOffsets(ctx, topics...) // those of the brokers that answered
	commits, err := w.admin.FetchOffsets(ctx, w.prefix+"."+stage)
	if err != nil {
		return
	}
	ends.Each(func(end kadm.ListedOffset) {
		if commit, _ := commits.Lookup(end.Topic, end.Partition); end.Err == nil && commit.Err == nil {
			part := fmt.Sprint(strings.TrimPrefix(end.Topic, w.prefix+"."), "/", end.Partition)
			w.progress(stage, part, fmt.Sprint(commit.At), end.Offset > max(0, commit.At), asked, w.elapsed())
		}
	})
}

// queueField matches the fields of a shard's meta hash about the queues of changes and of new statistics.
var queueField = regexp.MustCompile(`^(n:due|n:work|done):.*:(catalog|stats)$`)

// queues measures the index worker by each shard's queues. It has made progress if a round has shrunk or ended.
func (w watcher) queues(ctx context.Context) {
	for n := range shards {
		asked := w.elapsed()
		meta, err := w.redis.HGetAll(ctx, fmt.Sprintf("%s:{s%d}:meta", w.prefix, n)).Result()
		if err != nil {
			return
		}
		var position string
		var due bool
		for _, field := range slices.Sorted(maps.Keys(meta)) {
			if match := queueField.FindStringSubmatch(field); match != nil {
				due = due || match[1] != "done" && meta[field] != "0"
				if match[1] != "n:due" {
					position += meta[field] + ","
				}
			}
		}
		w.progress("index", fmt.Sprint("shard ", n), position, due && meta["phase"] == "whole", asked, w.elapsed())
	}
}

// catalogTail notes when the latest row change came through the catalog topic.
type catalogTail struct {
	mu     sync.Mutex
	next   map[int32]int64
	latest time.Time
}

func (t *catalogTail) follow(ctx context.Context, client *kgo.Client) {
	for ctx.Err() == nil {
		client.PollFetches(ctx).EachRecord(func(record *kgo.Record) {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.next[record.Partition] = record.Offset + 1
			if kind := catalog.KindOf(record); kind == catalog.Put || kind == catalog.Delete {
				t.latest = time.Now()
			}
		})
	}
}

// capture has input if the load has changed a row since the latest change came through.
func (w watcher) capture(ctx context.Context, tail *catalogTail) {
	asked := w.elapsed()
	ends, err := w.admin.ListEndOffsets(ctx, w.prefix+".catalog")
	current := err == nil
	tail.mu.Lock()
	defer tail.mu.Unlock()
	ends.Each(func(end kadm.ListedOffset) {
		current = current && end.Err == nil && tail.next[end.Partition] >= end.Offset
	})
	if current {
		w.progress("capture", "the binlog", tail.latest.String(), w.changed.Load() > tail.latest.UnixNano(), asked, w.elapsed())
	}
}

// healthReply is what the checker reads of /v1/status.
type healthReply struct {
	Healthy            bool
	Verdict            string
	Problems, Warnings []struct{ Worker, Subject, Reason string }
}

func (w watcher) askStatus(slot int) {
	l := look{asked: w.elapsed()}
	code, body, err := w.exchange(statusFor, w.listen[slot], http.MethodGet, "/v1/status", "")
	if err != nil {
		return
	}
	l.answered = w.elapsed()
	var reply healthReply
	if code != http.StatusOK || json.Unmarshal(body, &reply) != nil {
		l.trouble = fmt.Sprintf("%d %s", code, body)
	} else if !reply.Healthy {
		l.trouble = fmt.Sprint(reply.Problems)
	}
	w.status(fmt.Sprint("process ", slot), l)
}

// askReady asks every process, since any one of them may be the one that has the stalled partition.
func (w watcher) askReady() {
	l := look{asked: w.elapsed()}
	var troubles [fleetSize + 1]string
	var asking sync.WaitGroup
	for slot, addr := range w.listen {
		asking.Go(func() {
			code, body, err := w.exchange(measureFor, addr, http.MethodGet, "/readyz", "")
			if absent := slot == fleetSize && errors.Is(err, syscall.ECONNREFUSED); code != http.StatusOK && !absent {
				troubles[slot] = fmt.Sprintf("process %d: %s %v", slot, body, err)
			}
		})
	}
	asking.Wait()
	l.answered, l.trouble = w.elapsed(), cmp.Or(troubles[:]...)
	w.ready(l)
}

// answers lists each change in what the health routes said.
func (tl *timeline) answers() string {
	tl.mu.Lock()
	defer tl.mu.Unlock()
	var lines []look
	add := func(route string, looks []look) {
		for i, l := range looks {
			if i == 0 || l.trouble != looks[i-1].trouble {
				l.trouble = route + ": " + cmp.Or(strings.ReplaceAll(l.trouble, "\n", " "), "green")
				lines = append(lines, l)
			}
		}
	}
	add("/readyz", tl.readiness)
	for process, looks := range tl.statuses {
		add("/v1/status of "+process, looks)
	}
	slices.SortFunc(lines, func(a, b look) int { return cmp.Compare(a.answered, b.answered) })
	var text strings.Builder
	for _, l := range lines {
		fmt.Fprintf(&text, "%7v  %.600s\n", seconds(l.answered), l.trouble)
	}
	return text.String()
}
