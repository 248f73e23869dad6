package main

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"sync"

	"github.com/redis/go-redis/v9"

	"freshet/internal/video"
)

// bareCommand makes this program serve the bare handler, so that it is a process of its own as Freshet is.
const bareCommand = "bare"

// featuresQuery is the body of POST /v1/features.
type featuresQuery struct {
	Videos  []string `json:"videos"`
	Authors []string `json:"authors,omitempty"`
	User    string   `json:"user_id,omitempty"`
	// Rows is only for the bare handler, which decodes nothing and so must be told the videos of the user's profile.
	Rows []string `json:"rows,omitempty"`
}

// bare fetches the values that Freshet reads for a featuresQuery, with plain HMGETs in one pipeline, and answers with
// Redis's replies as they came. It reads no head, checks nothing, and copies the replies through one reused buffer.
type bare struct {
	redis   *redis.Client
	prefix  string
	shards  int
	buffers sync.Pool
}

func serveBare(ctx context.Context, listen, redisAddr, prefix, shards string) (err error) {
	b := &bare{redis: redis.NewClient(&redis.Options{Addr: redisAddr, Protocol: 2, ReadTimeout: patience}), prefix: prefix}
	b.buffers.New = func() any { return new(bytes.Buffer) }
	if b.shards, err = strconv.Atoi(shards); err != nil {
		return err
	}
	server := &http.Server{Addr: listen, Handler: b}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	return server.ListenAndServe()
}

// commands returns two HMGETs for each shard: of rows, and of statistics.
func (b *bare) commands(q *featuresQuery) (rows, stats [][]any) {
	rows, stats = make([][]any, b.shards), make([][]any, b.shards)
	parts := make([]any, len(q.Authors))
	for i, id := range q.Authors {
		parts[i] = video.KeyOf(video.AuthorKind, id)
	}
	for n := range b.shards {
		prefix, room := b.prefix+":{s"+itoa(n)+"}:", 4+3*len(q.Videos)/b.shards
		rows[n] = append(make([]any, 0, room), "hmget", prefix+"rows")
		stats[n] = append(append(make([]any, 0, 2*room+len(parts)), "hmget", prefix+"stats"), parts...)
	}
	ask := func(of [][]any, id string, fields ...any) {
		n := video.Shard(id, b.shards)
		of[n] = append(of[n], fields...)
	}
	for i, id := range q.Videos {
		ask(rows, id, &q.Videos[i])
		ask(stats, id, &q.Videos[i], video.KeyOf(video.ImportedVideoKind, id))
	}
	for _, id := range q.Authors {
		ask(stats, id, video.KeyOf(video.ImportedAuthorKind, id))
	}
	for i, id := range q.Rows {
		ask(rows, id, &q.Rows[i])
	}
	if q.User != "" {
		ask(stats, q.User, video.KeyOf(video.UserKind, q.User), video.KeyOf(video.ImportedUserKind, q.User))
	}
	return rows, stats
}

func (b *bare) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var q featuresQuery
	if err := json.NewDecoder(r.Body).Decode(&q); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	reply := b.buffers.Get().(*bytes.Buffer)
	defer b.buffers.Put(reply)
	reply.Reset()
	pipe := b.redis.Pipeline()
	rows, stats := b.commands(&q)
	for _, command := range append(rows, stats...) {
		if len(command) > 2 {
			_ = pipe.Process(r.Context(), redis.NewRawWriteToCmd(r.Context(), reply, command...)) // this only queues it
		}
	}
	if _, err := pipe.Exec(r.Context()); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Length", itoa(reply.Len()))
	_, _ = w.Write(reply.Bytes()) // the client reports a short reply
}
