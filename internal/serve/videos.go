package serve

import (
	"cmp"
	"net/http"
	"time"

	"freshet/internal/video"
	"freshet/sinks/shard"
	"freshet/window"
)

// Videos has the routes that read a video and its statistics from Redis.
type Videos struct {
	Store    *shard.Store
	Counters video.Counters
	Now      func() time.Time
}

func (v *Videos) Register(mux *http.ServeMux) {
	mux.Handle("GET /v1/videos/{id}", handler(v.get))
	mux.Handle("GET /v1/videos/{id}/series", handler(v.series))
}

func (v *Videos) read(r *http.Request) (*shard.Entry, error) {
	id, err := pathID(r, "id")
	if err != nil {
		return nil, err
	}
	ctx, cancel := backend(r)
	defer cancel()
	entries, err := v.Store.Read(ctx, id)
	if err != nil {
		return nil, err
	}
	if entries[0].Row.Video == nil {
		return nil, refuse(http.StatusNotFound, "no video has the id %q", id)
	}
	return &entries[0], nil
}

func (v *Videos) minute() int64 { return window.Minute(v.Now().UnixMilli()) }

func (v *Videos) get(w http.ResponseWriter, r *http.Request) error {
	e, err := v.read(r)
	if err != nil {
		return err
	}
	return reply(w, struct {
		*video.Video
		Stats video.Totals `json:"stats"`
	}{e.Row.Video, e.Stats.Totals(v.minute(), e.Head.Counters, v.Counters, video.Features{})})
}

func (v *Videos) series(w http.ResponseWriter, r *http.Request) error {
	query, err := params(r, "step")
	if err != nil {
		return err
	}
	step := cmp.Or(query.Get("step"), "minute")
	horizon, ok := map[string]int{"minute": video.LastHour, "hour": video.LastWeek}[step]
	if !ok {
		return refuse(http.StatusBadRequest, "unknown step %.64q; allowed: minute, hour", step)
	}
	e, err := v.read(r)
	if err != nil {
		return err
	}
	body, comma := []byte(`{"items":[`), ""
	counts := make([]int64, len(v.Counters))
	e.Stats.Walk(horizon, v.minute(), func(minute int64, stored []int64) {
		clear(counts)
		video.AddNamed(counts, v.Counters, stored, e.Head.Counters)
		body = time.Unix(minute*60, 0).UTC().AppendFormat(append(body, comma+`{"start":"`...), time.RFC3339)
		body, comma = append(video.AppendCounts(append(body, `",`...), v.Counters, counts), '}'), ","
	})
	write(w, http.StatusOK, append(body, "]}\n"...))
	return nil
}
