package cache_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"freshet/internal/serve"
	"freshet/internal/testing/testbed"
	"freshet/sinks/index"
)

func (n *node) server() *serve.Server {
	s := serve.NewServer(testbed.Board(n.t), func() error { return nil })
	s.Mount(func(context.Context) error { return nil }, serve.NewRecall(n.Cache))
	return s
}

func TestTheRoute(t *testing.T) {
	r := newRig(t)
	server := r.start().server()
	get := func(query, cacheControl string) *httptest.ResponseRecorder {
		w, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/v1/recall?"+query, nil)
		request.Header.Set("Cache-Control", cacheControl)
		server.ServeHTTP(w, request)
		return w
	}
	for query, want := range map[string]string{
		"sort=best":                         "published_at, exposure_1h",
		"fields=id,secret":                  "id, author_id, title",
		"limit=0":                           "1 to 5000",
		"limit=5001":                        "1 to 5000",
		"limit=ten":                         "1 to 5000",
		"limit=1&limit=2":                   "may repeat",
		"tags=food":                         "allowed: tag, author_id",
		"tag=":                              "tag is empty",
		"tag=%ff":                           "UTF-8",
		"tag=%zz":                           "escape",
		"published_after=yesterday":         "RFC 3339",
		"filter=views>1":                    "column 1: unknown name \\\"views\\\"; the names are id, author_id, tags",
		"filter=season>":                    "line 1, column 7",
		"filter=true&filter=false":          "may repeat",
		"filter=season>1+&&+episode>1":      "unknown parameter",
		"exclude=":                          "exclude",
		"cursor=nonsense":                   "cursor",
		"sort=relevance":                    "relevance",
		"q=" + strings.Repeat("long+", 200): "the limit is 512",
	} {
		if w := get(query, ""); w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), want) {
			t.Errorf("%.40s: %d %s", query, w.Code, w.Body)
		}
	}
	r.wantSearches(0)

	for _, step := range [][3]string{
		{"tag=a&tag=b", "", "miss"},
		{"tag=a&tag=b", "max-age=60", "local"},
		{"limit=100&tag=b&sort=published_at&tag=%61", "", "local"},
		{"tag=a&tag=b", "max-age=0, No-Cache", "miss"},
	} {
		w := get(step[0], step[1])
		if w.Header().Get("X-Cache") != step[2] || w.Body.String() != `{"items":[{"id":"a"},{"id":"b"},{"id":"c"}],"stale":false}`+"\n" {
			t.Errorf("%q: %v %s", step, w.Header(), w.Body)
		}
	}
	r.index.fails(errors.New("no index"))
	if w := get("tag=c", ""); w.Code != http.StatusServiceUnavailable || w.Header().Get("Retry-After") == "" {
		t.Errorf("without an index: %d %v", w.Code, w.Header())
	}
}

func post(server http.Handler, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	server.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/v1/recall", strings.NewReader(body)))
	return w
}

func TestSeveralQueriesShareTheCachesOfOne(t *testing.T) {
	r := newRig(t)
	r.index.contains("a")
	server := r.start().server()
	for _, query := range []string{
		"tag=a&tag=b&limit=5&fields=title,tags&published_after=1970-01-02",
		"author_id=18446744073709551615&exclude=7&filter=season>1&cursor=start",
	} {
		server.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/v1/recall?"+query, nil))
	}
	const body = "\ufeff" + `{"queries": [
		{"tag": ["b", "a"], "limit": 5, "fields": ["tags", "title"], "published_after": 86400000, "q": null},
		{"author_id": 18446744073709551615, "exclude": [7], "filter": "1 < season", "cursor": "start"},
		{}]}`
	const want = `{"results":[{"items":[{"id":"a"}],"stale":false},{"items":[{"id":"a"}],"next_cursor":"next","stale":false},` +
		`{"items":[{"id":"a"}],"stale":false}]}` + "\n"
	expect := func(body, levels, want string) {
		t.Helper()
		w := post(server, body)
		if h := w.Header(); w.Body.String() != want || h.Get("X-Cache") != levels || h.Get("Content-Length") != strconv.Itoa(len(want)) {
			t.Errorf("%v %s", h, w.Body)
		}
	}
	expect(body, "local, local, miss", want)
	expect(`{"queries": []}`, "", `{"results":[]}`+"\n")
	r.wantSearches(3)

	r.index.fails(errors.New("no index"))
	r.advanceClock(r.settings.TTL)
	expect(body, "stale, stale, stale", strings.ReplaceAll(want, "false", "true"))
	if w := post(server, `{"queries": [{}, {"tag": "new"}]}`); w.Code != 503 || !strings.Contains(w.Body.String(), "queries[1]: no index") {
		t.Errorf("without an index: %d %s", w.Code, w.Body)
	}
}

func TestSeveralQueriesRunAtOnce(t *testing.T) {
	r := newRig(t)
	server, release, status := r.start().server(), r.index.hold(t), make(chan int, 1)
	go func() {
		status <- post(server, `{"queries": [{"tag": "a"}, {"tag": "b"}, {"tag": "c"}, {"tag": ["a"]}]}`).Code
	}()
	r.awaitSearches(3)
	release()
	if got := <-status; got != http.StatusOK {
		t.Errorf("the status is %d", got)
	}
	r.wantSearches(3)
}

func TestBadBatches(t *testing.T) {
	r := newRig(t)
	server := r.start().server()
	batch := func(queries string) string { return `{"queries": [` + queries + `]}` }
	for body, want := range map[string]string{
		``:                               "400 the body is not JSON",
		batch(`{}`) + batch(`{}`):        "400 the body is not JSON",
		strings.Repeat("[", 100_000):     "400 the body is not JSON",
		`[{}]`:                           "400 the body has no list of queries",
		`{"queries": {}}`:                "400 the body has no list of queries",
		`{"queries": [], "filter": "x"}`: `400 unknown member "filter"`,

		batch(`{}, 7`):                                 "400 queries[1]: a query must be an object",
		batch(`{}, {}, {"filter": "views > 1"}`):       `400 queries[2]: filter: line 1, column 1: unknown name "views"`,
		batch(`{"tags": ["a"]}`):                       `400 queries[0]: unknown parameter "tags"; allowed: tag,`,
		batch(`{"filter": "false", "filter": "true"}`): "400 queries[0]: filter is given 2 times",
		batch(`{"filter": ["false"]}`):                 "400 queries[0]: a value of filter must be a string",
		batch(`{"author_id": [7.31235E+18]}`):          "400 queries[0]: a value of author_id must be a string or an integer",
		batch(`{"limit": 0}`):                          "400 queries[0]: limit is 0",
		batch("{\"tag\": \"\xff\"}"):                   "400 the body is not valid UTF-8",

		batch(strings.Repeat(`{},`, 100) + `{}`):             "400 the body has 101 queries; the limit is 100",
		batch(strings.Repeat(`{"limit": 5000},`, 10) + `{}`): "400 the queries ask for 50100 videos",
		batch(strings.Repeat(" ", 1<<20)):                    "413 the body is too large",
	} {
		w := post(server, body)
		var reply struct{ Error string }
		testbed.Check(t, json.Unmarshal(w.Body.Bytes(), &reply))
		if got := strconv.Itoa(w.Code) + " " + reply.Error; !strings.HasPrefix(got, want) {
			t.Errorf("%.60s: got %q, want %q", body, got, want)
		}
	}
	r.wantSearches(0)
}

func TestAQueryThatNeedsAReindexIsRefusedAndHarmsNoOther(t *testing.T) {
	r := newRig(t)
	one := r.start()
	one.expect("x", "miss a b c")
	r.advanceClock(r.settings.TTL)
	needed := fmt.Errorf("the index lacks attrs.language: %w", index.ErrNeedsReindex)
	r.index.fails(needed)
	// The first process has an expired answer in memory, and the second finds one in Redis.
	for _, n := range []*node{one, r.start()} {
		for range 20 {
			n.expect("x", "error "+needed.Error())
		}
		if limiter := n.Metrics().Limiter; limiter.Engagements != 0 {
			t.Errorf("the limiter is %+v", limiter)
		}
	}
	w := post(one.server(), `{"queries": [{"filter": "attrs.language == 'ja'"}]}`)
	if w.Code != http.StatusConflict || w.Header().Get("Retry-After") != "" || !strings.Contains(w.Body.String(), "freshet reindex") {
		t.Errorf("%d %v %s", w.Code, w.Header(), w.Body)
	}
	r.index.fails(nil)
	one.expect("x", "miss a b c")
}

func TestAFailingIndexNeverGivesAFilteredQueryAnotherAnswer(t *testing.T) {
	r := newRig(t)
	n := r.start()
	n.expect("x", "miss a b c")
	r.index.fails(errors.New("no index"))
	for range 50 {
		if result, err := n.Search(t.Context(), index.Query{Tags: []string{"x"}, Limit: 10, Filter: parse(t, "attrs.free")}); err == nil {
			t.Fatalf("it answered %+v", result)
		}
	}
	if n.Metrics().Limiter.Engagements == 0 {
		t.Error("the limiter was not tried")
	}
}
