package formats_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"freshet/internal/embedded/boltarchive"
	"freshet/internal/health"
	"freshet/internal/history"
	"freshet/internal/kafka"
	"freshet/internal/serve"
	"freshet/internal/serve/cache"
	"freshet/internal/serve/fallback"
	"freshet/internal/serve/takedown"
	. "freshet/internal/testing/formats" //nolint:staticcheck // these are its own tests
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	historyworker "freshet/pipelines/history"
	"freshet/sinks/index"
)

var span = video.Availability{From: -86_400_000, Until: 4_102_444_800_000}

// engine is an index that gives one video to every search.
type engine string

func (e engine) Search(_ context.Context, q index.Query) (index.Result, error) {
	result := index.Result{Hits: []index.Hit{{ID: "5239", Source: []byte(e)}}}
	if q.Cursor != "" {
		result.Hits[0].Availability, result.NextCursor = span, "next"
	}
	return result, nil
}

func (engine) Targets(context.Context) ([]index.Target, error) { return nil, nil }

const (
	document = `{"id":"5239","title":"Night market"}`
	answer   = `{"items":[` + document + `],"stale":false}` + "\n"
)

// recall is a serving process whose clock stands still.
type recall struct {
	*cache.Cache
	logged bytes.Buffer
}

func startRecall(t testing.TB, r server, x engine, file string) *recall {
	c, log, now := &recall{}, Log(t), func() time.Time { return then }
	report := health.NewBoard(slog.New(slog.NewTextHandler(&c.logged, nil))).For(cache.Name)
	c.Cache = cache.New(cache.Parts{
		Settings: cache.Defaults(), Index: x, Schema: index.Schema{Counters: counters}, Source: "sample", Redis: r.client, Prefix: "freshet", File: file, Report: report, Now: now,
		Generation: cache.NewGeneration(r.client, "freshet", log), Limiter: fallback.New(fallback.Defaults(), report.Log(), now),
		Takedowns: &takedown.List{Settings: takedown.Settings{Max: 10}, Log: log, Store: r.shards(), Index: x, Report: report, Now: time.Now},
	})
	check(t, c.Start(t.Context()))
	return c
}

const recallQuery = "tag=food&author_id=88&q=night&sort=share_7d&limit=5&fields=title&published_after=2022-01-01"

var firstPage = index.Query{Limit: 1, Cursor: index.StartCursor}

// ask returns the level and the body of an answer.
func (c *recall) ask() []string {
	w := get(routes(serve.NewRecall(c.Cache)), "/v1/recall", recallQuery)
	return []string{w.Header().Get("X-Cache"), w.Body.String()}
}

func routes(r serve.Routes) http.Handler {
	mux := http.NewServeMux()
	r.Register(mux)
	return mux
}

func get(h http.Handler, path, query string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
	r.URL.RawQuery = query
	h.ServeHTTP(w, r)
	return w
}

// historyService has the history of the user 712.
func historyService(t testing.TB, r server, log *kafka.Log) *history.Service {
	v, err := boltarchive.Open(filepath.Join(t.TempDir(), "archive.db"))
	check(t, err)
	t.Cleanup(func() { _ = v.Close() })
	fillArchive(t, v)
	return history.NewService(history.Defaults(), v, r.watches(), log)
}

func historyRoutes(t testing.TB) http.Handler {
	return routes(&serve.History{Guide: history.Guide{Service: historyService(t, redisWith(t, nil), nil)}})
}

var servingFormats = []Format{{
	Name: "cache-file", Version: 1, Varies: true, Want: []string{"local", answer}, Later: []Later{Binary("the saved recall cache")}, Passing: true,
	Write: func(t *testing.T) Sample {
		c := startRecall(t, redisWith(t, nil), document, filepath.Join(t.TempDir(), "cache"))
		c.ask()
		check(t, testbed.Go(t, c.Run)())
		data, err := os.ReadFile(c.File)
		check(t, err)
		return Of(data)
	},
	Read: func(t *testing.T, s Sample) (any, error) {
		file := filepath.Join(t.TempDir(), "cache")
		check(t, os.WriteFile(file, s.Bytes(), 0o600))
		c := startRecall(t, redisWith(t, nil), "{}", file)
		if warning := c.logged.String(); warning != "" {
			return nil, errors.New(warning)
		}
		return c.ask(), nil
	},
}, {
	// A release that cannot read an answer searches again, and overwrites it.
	Name: "cached-answer", Version: 1, Varies: true, Want: []string{"redis", answer},
	Write: func(t *testing.T) Sample {
		r := redisWith(t, nil)
		startRecall(t, r, document, "").ask()
		return r.sample(t)
	},
	Read: func(t *testing.T, s Sample) (any, error) { return startRecall(t, redisWith(t, s), "{}", "").ask(), nil },
}, {
	Name: "cached-page", Version: 1, Varies: true,
	Want: index.Result{Hits: []index.Hit{{ID: "5239", Source: []byte(document), Availability: span}}, NextCursor: "next"},
	Write: func(t *testing.T) Sample {
		r := redisWith(t, nil)
		_, err := startRecall(t, r, document, "").Search(t.Context(), firstPage)
		check(t, err)
		return r.sample(t)
	},
	Read: func(t *testing.T, s Sample) (any, error) {
		return startRecall(t, redisWith(t, s), "{}", "").Search(t.Context(), firstPage)
	},
}, {
	// With the state unchanged, an advance only copies the stored number to Redis.
	Name: "cache-generation", Version: 1, Varies: true, Want: true, Later: []Later{Binary("the recall cache's generation")},
	Write: func(t *testing.T) Sample {
		log := Log(t)
		check(t, cache.NewGeneration(redisWith(t, nil).client, "freshet", log).Advance(t.Context(), "state"))
		return Meta(t, log, "recall/")
	},
	Read: func(t *testing.T, s Sample) (any, error) {
		r := redisWith(t, nil)
		err := cache.NewGeneration(r.client, "freshet", LogWith(t, s)).Advance(t.Context(), "state")
		copied, _ := r.Get("freshet:recall:generation")
		stored, _ := binary.Uvarint([]byte(s[0][1][2:]))
		return stored > 0 && copied == strconv.FormatUint(stored, 10), err
	},
}, {
	Name: "cursor", Version: 1, Later: []Later{{Old: "9Q", New: "9W", Called: "the cursor"}}, Passing: true,
	Want: `{"items":[{"video_id":"7","position_ms":0,"ts":1650812741434}],"next_cursor":null}`,
	Write: func(t *testing.T) Sample {
		var page struct {
			Next string `json:"next_cursor"`
		}
		check(t, json.Unmarshal(get(historyRoutes(t), "/v1/users/712/history", "limit=1").Body.Bytes(), &page))
		return Of(page.Next)
	},
	Read: func(t *testing.T, s Sample) (any, error) {
		w := get(historyRoutes(t), "/v1/users/712/history", "cursor="+s[0][0])
		if w.Code != http.StatusOK {
			return nil, errors.New(w.Body.String())
		}
		return strings.TrimSpace(w.Body.String()), nil
	},
}, {
	Name: "stale-note", Version: 1, Want: []string{"freshet:{uother}:h"}, Later: []Later{Binary("a note of stale histories")},
	Write: func(t *testing.T) Sample {
		r, log := redisWith(t, nil), Log(t)
		r.SetError("ERR away")
		check(t, historyService(t, r, log).Put(t.Context(), "712", watched[0]))
		return topicSample(t, log, log.Topics.Stale)
	},
	Read: func(t *testing.T, s Sample) (any, error) {
		r, log := redisWith(t, Sample{{"HSET", "freshet:{uother}:h", "a", "b"}}), Log(t)
		r.load(t)
		check(t, log.Produce(t.Context(), recordsOf(s, log.Topics.Stale)...))
		worker := &historyworker.Worker{Settings: historyworker.Defaults(), Service: historyService(t, r, log), Log: log, Report: testbed.Board(t).For(historyworker.Name), Now: time.Now}
		err := work(t, worker.Run, func() bool { return len(r.Keys()) == 1 })
		return r.Keys(), err
	},
}}
