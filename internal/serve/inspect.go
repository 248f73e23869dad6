package serve

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"freshet/internal/kafka"
	"freshet/internal/ops/redisnodes"
	"freshet/internal/ops/status"
	"freshet/internal/video"
	"freshet/pipelines/jobs/deadletters"
	"freshet/pipelines/jobs/reindex"
	"freshet/pipelines/jobs/verify"
	"freshet/sinks/index"
	"freshet/sinks/shard"
)

const (
	maxLettersShown, maxLettersCounted = 20, 10_000
	// cachedTTL is how long an answer that is expensive to compute is reused.
	cachedTTL = 2 * time.Second
	// statsWorker is the name under which a process lists the stats worker in the status.
	statsWorker = "stats"
)

// Inspect has the read-only routes that show an operator the inside of a deployment.
type Inspect struct {
	Log *kafka.Log
	// Observer collects a new status for each request. Watcher shares one overview among the other routes.
	Observer *status.Observer
	Watcher  *status.Watcher
	Verify   *verify.Job
	Letters  deadletters.Letters
	// Nodes reports on the nodes of each Redis, by the key under which that Redis is configured.
	Nodes func(context.Context) map[string]redisnodes.Report

	rebuild reindex.Follower
	nodes   cached[map[string]redisnodes.Report]
	letters cached[letterListing]
}

func (in *Inspect) Register(mux *http.ServeMux) {
	in.rebuild.Log, in.Verify.Log = in.Log, in.Log
	mux.Handle("GET /v1/status", handler(func(w http.ResponseWriter, r *http.Request) error {
		return reply(w, in.Observer.Collect(r.Context()))
	}))
	mux.Handle("GET /v1/overview", in.route(func(_ *http.Request, v *status.Overview) (any, error) { return v, nil }))
	mux.Handle("GET /v1/shards", in.route(in.shards))
	mux.Handle("GET /v1/reindex", in.route(in.reindex))
	mux.Handle("GET /v1/deadletters", in.route(in.deadLetters))
	mux.Handle("GET /v1/videos/{id}/agreement", in.route(in.agreement))
}

func (in *Inspect) route(answer func(*http.Request, *status.Overview) (any, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if r.URL.RawQuery != "" {
			return refuse(http.StatusBadRequest, "this route takes no parameters")
		}
		ctx, cancel := backend(r)
		defer cancel()
		overview, err := in.Watcher.Overview(ctx)
		if err != nil {
			return err
		}
		value, err := answer(r.WithContext(ctx), overview)
		if err != nil {
			return err
		}
		w.Header().Set("Cache-Control", "no-store")
		return reply(w, value)
	}
}

var (
	errNoKafka = errors.New("kafka does not answer")
	errNoRedis = errors.New("redis does not answer")
	errNoIndex = errors.New("the index does not answer")
)

func (in *Inspect) shards(r *http.Request, v *status.Overview) (any, error) {
	nodes, err := in.nodes.get(r.Context(), func(ctx context.Context) (map[string]redisnodes.Report, error) { return in.Nodes(ctx), nil })
	return map[string]any{"shards": v.Shards, "redis": nodes, "stats_processes": v.Status.Running(statsWorker)}, err
}

func (in *Inspect) reindex(r *http.Request, v *status.Overview) (any, error) {
	switch up := v.Status.Backends; {
	case !up.Kafka:
		return nil, errNoKafka
	case !up.Redis:
		return nil, errNoRedis
	case !up.Index:
		return nil, errNoIndex
	}
	return in.rebuild.Standing(r.Context(), &v.Status)
}

type letterListing struct {
	deadletters.Listing
	// Partial is set if the topic holds older dead letters than those that were counted.
	Partial bool `json:"partial"`
}

func (in *Inspect) deadLetters(r *http.Request, v *status.Overview) (any, error) {
	if !v.Status.Backends.Kafka {
		return nil, errNoKafka
	}
	return in.letters.get(r.Context(), func(ctx context.Context) (letterListing, error) {
		list, err := in.Letters.List(ctx, deadletters.Filter{From: v.Status.DeadLettersWritten - maxLettersCounted}, maxLettersShown, false)
		return letterListing{list, v.Status.DeadLetters > maxLettersCounted}, err
	})
}

func (in *Inspect) agreement(r *http.Request, v *status.Overview) (any, error) {
	id, err := pathID(r, "id")
	if err != nil {
		return nil, err
	}
	if !v.Status.Backends.Redis {
		return nil, errNoRedis
	}
	// Check this before the index: a deployment that has never run its workers has no index either, and this is the cause.
	if v.Shards[video.Shard(id, len(v.Shards))].Phase != shard.Ready && v.Status.Running(statsWorker) == 0 {
		return nil, errors.New("the video's shard is not ready in Redis, and no process runs stats: start one with `freshet run stats`")
	}
	if !v.Status.Backends.Index {
		return nil, errNoIndex
	}
	serving, err := index.Serving(v.Status.Index.Targets)
	if err != nil {
		return nil, err
	}
	return in.Verify.CheckVideo(r.Context(), serving, id)
}

// cached holds the latest result of a load for cachedTTL. Only one load runs at a time.
type cached[T any] struct {
	mu    sync.Mutex
	at    time.Time
	value T
	err   error
}

func (r *cached[T]) get(ctx context.Context, load func(context.Context) (T, error)) (T, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.at) > cachedTTL {
		// Other callers get this result too, so the load must not end when this caller disconnects.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), backendTimeout/2)
		defer cancel()
		r.value, r.err = load(ctx)
		r.at = time.Now()
	}
	return r.value, r.err
}
