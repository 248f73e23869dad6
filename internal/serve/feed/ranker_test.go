package feed_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"freshet/internal/serve/feed"
	"freshet/internal/video"
)

func (w *world) ranker(t *testing.T, handle http.HandlerFunc) {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	w.settings.Ranker.URL, w.settings.Ranker.Token = server.URL+"/rank?key=secret", "secret"
}

func TestTheRankerOrdersWhatWasKept(t *testing.T) {
	w := newWorld().ladder(20)
	w.history["u\"1"] = []string{"v1"}
	w.settings.Keep, w.settings.Limit = 4, 4
	w.settings.Pins = []feed.Pin{{VideoID: "v9", Position: 2}}
	w.ranker(t, func(out http.ResponseWriter, r *http.Request) {
		var got struct {
			UserID  string `json:"user_id"`
			History []string
			Items   []item
		}
		err := json.NewDecoder(r.Body).Decode(&got)
		if err != nil || r.Header.Get("Authorization") != "Bearer secret" || got.UserID != "u\"1" || !slices.Equal(got.History, []string{"v1"}) ||
			(answer{Items: got.Items}).ids() != "v0 v2 v3 v4" || got.Items[0].Stats["24h"]["click"] != 120 || got.Items[0].Explain.Coarse == nil {
			t.Errorf("the ranker got %+v, %v", got, err)
		}
		_, _ = io.WriteString(out, `{"scores": [-1, 0.5, 0.5, 7]}`)
	})
	a := w.feed(t, "u\"1", 4).want(t, "v4 v9 v2 v3")
	if e := a.Items[0].Explain; a.Explain.Order != "fine" || *e.Fine != 7 || e.Coarse == nil {
		t.Fatalf("%+v, in %+v", e, a.Explain)
	}
}

func TestTheRankerCanDropAnItem(t *testing.T) {
	w := newWorld().ladder(3)
	w.add("young", "someone", 0, func(v *video.Video) { v.PublishedAt = now.Add(-time.Hour) })
	w.settings.New.Every = 2
	w.ranker(t, func(out http.ResponseWriter, r *http.Request) {
		var got struct{ Items []item }
		_ = json.NewDecoder(r.Body).Decode(&got)
		var scores []any
		for _, item := range got.Items {
			scores = append(scores, map[string]any{"v0": 1, "v2": 2}[item.ID])
		}
		_ = json.NewEncoder(out).Encode(map[string]any{"scores": scores})
	})
	if a := w.feed(t, "u", 4).want(t, "v2 v0"); a.Explain.Dropped != 2 || a.Explain.Order != "fine" {
		t.Errorf("%+v", a.Explain)
	}
}

func TestASlowRankerLeavesTheCoarseOrder(t *testing.T) {
	for name, start := range map[string]string{"silent": "", "stalls in its answer": `{"scores": [1, 2,`} {
		t.Run(name, func(t *testing.T) {
			w, release := newWorld().ladder(3), make(chan struct{})
			defer close(release) // the ranker is still at work when the feed is checked
			w.settings.Ranker.Timeout = 50 * time.Millisecond
			w.ranker(t, func(out http.ResponseWriter, _ *http.Request) {
				if start != "" {
					_, _ = io.WriteString(out, start)
					out.(http.Flusher).Flush()
				}
				<-release
			})
			a := w.feed(t, "u", 3).want(t, "v0 v1 v2", "ranker")
			if a.Degraded[0].Error != "no answer within 50ms" || a.Explain.Order != "coarse" {
				t.Fatalf("%+v, in %+v", a.Degraded, a.Explain)
			}
		})
	}
}

func TestABrokenRankerLeavesTheCoarseOrder(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{500, `{"scores": [1, 2, 3]}`, "status 500"},
		{307, ``, "status 307"},
		{200, `{"scores": [1, 2]}`, "2 scores for 3 items"},
		{200, `{"scores": [1, NaN, 3]}`, "its answer is not"},
		{200, strings.Repeat(" ", 2<<20), "over the limit"},
		{0, ``, ""}, // it hangs up
	} {
		t.Run(c.want, func(t *testing.T) {
			w := newWorld().ladder(3)
			w.ranker(t, func(out http.ResponseWriter, _ *http.Request) {
				out.Header().Set("Location", "/elsewhere")
				if c.status == 0 {
					panic(http.ErrAbortHandler)
				}
				out.WriteHeader(c.status)
				_, _ = io.WriteString(out, c.body)
			})
			a := w.feed(t, "u", 3).want(t, "v0 v1 v2", "ranker")
			if text := fmt.Sprint(a.Degraded); !strings.Contains(text, c.want) || strings.Contains(text, "secret") || a.Items[0].Explain.Fine != nil {
				t.Fatal(text)
			}
		})
	}
}
