package serve

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"freshet/internal/video"
	"freshet/sinks/shard"
	"freshet/window"
)

// Series has the route that reads a video's counts over time from Redis.
type Series struct {
	Store    *shard.Store
	Counters video.Counters
	Features video.Features
	Now      func() time.Time
}

func (s *Series) Register(mux *http.ServeMux) {
	mux.Handle("GET /v1/videos/{id}/series", handler(s.get))
}

func errNoVideo(id string) error { return refuse(http.StatusNotFound, "no video has the id %q", id) }

// horizon returns the horizon that is shown in buckets of the given step.
func (s *Series) horizon(step string) (int, error) {
	horizon, ok := map[string]int{"minute": video.LastHour, "hour": video.LastWeek, "day": video.LastMonth}[step]
	switch hasDays := s.Features.Reach() > video.Week; {
	case ok && (hasDays || step != "day"):
		return horizon, nil
	case hasDays:
		return 0, refuse(http.StatusBadRequest, "unknown step %.64q; allowed: minute, hour, day", step)
	case ok:
		return 0, refuse(http.StatusBadRequest, "the step %q needs 30d or all in the setting stats.horizons; allowed: minute, hour", step)
	}
	return 0, refuse(http.StatusBadRequest, "unknown step %.64q; allowed: minute, hour", step)
}

func (s *Series) get(w http.ResponseWriter, r *http.Request) error {
	query, err := params(r, "step")
	if err != nil {
		return err
	}
	horizon, err := s.horizon(cmp.Or(query.Get("step"), "minute"))
	if err != nil {
		return err
	}
	id, err := pathID(r, "id")
	if err != nil {
		return err
	}
	ctx, cancel := backend(r)
	defer cancel()
	entries, err := s.Store.Read(ctx, id)
	if err != nil {
		return err
	}
	if entries[0].Row.Video == nil {
		return errNoVideo(id)
	}
	body := []byte(`{"items":[`)
	for i, b := range s.buckets(&entries[0], horizon) {
		if i > 0 {
			body = append(body, ',')
		}
		body = time.Unix(b.start*60, 0).UTC().AppendFormat(append(body, `{"start":"`...), time.RFC3339)
		body = append(video.AppendCounts(append(body, `",`...), s.Counters, b.counts), '}')
	}
	write(w, http.StatusOK, append(body, "]}\n"...))
	return nil
}

// bucket is the counts of the span that begins in the minute start.
type bucket struct {
	start  int64
	counts []int64
}

// buckets returns a horizon's counts, oldest first. The latest days are stored as hours, which it adds up.
func (s *Series) buckets(e *shard.Entry, horizon int) (list []bucket) {
	e.Stats.Walk(horizon, window.Minute(s.Now().UnixMilli()), func(minute int64, stored []int64) {
		start := video.HorizonLevel(horizon).Start(minute)
		i, found := slices.BinarySearchFunc(list, start, func(b bucket, start int64) int { return cmp.Compare(b.start, start) })
		if !found {
			list = slices.Insert(list, i, bucket{start, make([]int64, len(s.Counters))})
		}
		video.AddNamed(list[i].counts, s.Counters, stored, e.Head.Counters)
	})
	return list
}
