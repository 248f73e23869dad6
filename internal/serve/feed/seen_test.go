package feed_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"freshet/internal/testing/testbed"
)

func TestWhatAUserClickedOrHidIsLeftOut(t *testing.T) {
	type question struct {
		History []string
		Filter  string
		Context map[string]string
		Items   []item
	}
	var asked atomic.Pointer[question]
	ranker := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var q question
		_ = json.NewDecoder(r.Body).Decode(&q)
		asked.Store(&q)
		_ = json.NewEncoder(w).Encode(map[string]any{"scores": make([]int, len(q.Items))})
	}))
	defer ranker.Close()
	d := testbed.Deploy(t, map[string]string{"feed.timeout": "1m", "feed.ranker.url": ranker.URL, "feed.ranker.timeout": "10s", "history.flush_every": "50ms"})
	d.Start()
	d.Post("/v1/videos", `{"id":"soup","author_id":"a","tags":["food"]}`, `{"id":"stew","author_id":"b","tags":["food"]}`, `{"id":"goal","author_id":"c","tags":["sport"]}`)
	happened := time.Now().UnixMilli()
	send := func() {
		for _, e := range [][2]string{{"soup", "click"}, {"soup", "play"}, {"soup", "like"}, {"stew", "exposure"}, {"goal", "exposure"}} {
			d.Post("/v1/events", fmt.Sprintf(`{"ts":%d,"user_id":"u","video_id":%q,"type":%q}`, happened, e[0], e[1]))
		}
		d.Wait()
	}
	do := func(method, rest string) {
		t.Helper()
		if code, body := d.Do(method, "/v1/users/u"+rest, ""); code != http.StatusOK {
			t.Fatalf("%s %s: %d %s", method, rest, code, body)
		}
	}
	// It asks twice, the second time after Redis has lost the user.
	want := func(videos, tags string) {
		t.Helper()
		for range 2 {
			var a answer
			d.Get("/v1/users/u/feed?explain=true", &a)
			got := strings.Join(slices.Sorted(slices.Values(strings.Fields(a.ids()))), " ")
			if got != videos || strings.Join(a.Explain.Tags, " ") != tags || len(a.Degraded) > 0 {
				t.Fatalf("the feed has %q for the tags %v, and %v; want %q for %q", got, a.Explain.Tags, a.Degraded, videos, tags)
			}
			for _, list := range []string{"seen:", "hidden:"} {
				testbed.Check(t, d.Redis().Del(t.Context(), "freshet:{uu}:"+list+"h").Err())
			}
		}
		d.Get("/v1/users/u/feed", new(answer)) // the next write must reach a user who is loaded
	}
	send()
	want("goal stew", "food")
	if _, body := d.Do(http.MethodGet, "/v1/users/u/history", ""); !strings.Contains(body, `"items":[]`) {
		t.Errorf("a click without a position is in the history: %s", body)
	}

	do(http.MethodPut, "/hidden/goal")
	do(http.MethodPut, "/hidden/soup")
	want("stew", "")
	do(http.MethodDelete, "/hidden/soup")
	want("stew", "food")
	do(http.MethodDelete, "/history/soup")
	do(http.MethodDelete, "/history/goal")
	want("soup stew", "")

	happened = time.Now().UnixMilli()
	send()
	d.Get("/v1/users/u/feed?"+url.Values{"context": {`{"device": "tv <1>"}`}, "filter": {`author_id != "z"`}}.Encode(), new(answer))
	if q := asked.Load(); q.Context["device"] != "tv <1>" || !strings.Contains(q.Filter, `"z"`) || !slices.Equal(q.History, []string{"soup"}) {
		t.Errorf("the ranker was asked %+v", q)
	}
	for _, bad := range []string{"tv", "[1]", "{", `{"a":"` + strings.Repeat("x", 5000) + `"}`} {
		if code, body := d.Do(http.MethodGet, "/v1/users/u/feed?context="+url.QueryEscape(bad), ""); code != http.StatusBadRequest || !strings.Contains(body, "context") {
			t.Errorf("the context %.20s gave %d %s", bad, code, body)
		}
	}

	do(http.MethodDelete, "")
	send() // the same events again
	want("goal soup stew", "")
}
