package serve

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"freshet/internal/kafka"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
)

const click = `{"ts":1650812741000,"video_id":"7","type":"click"}`

func clickOn(videos string) string { return strings.Replace(click, `"7"`, videos, 1) }

// postTo posts events without a network.
func postTo(all *uploads, put func(context.Context, []kafka.Event) error, body string, keys ...string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest("POST", "/v1/events", strings.NewReader(body))
	r.Header["Idempotency-Key"] = keys
	handler(func(w http.ResponseWriter, r *http.Request) error {
		return (&Ingest{Counters: video.BuiltinCounters(), Now: time.Now, uploads: all}).writeEvents(w, r, put)
	}).ServeHTTP(w, r)
	return w
}

// posted returns the reply to a post, and the key and the line of each event that it wrote.
func posted(body string, keys ...string) (w *httptest.ResponseRecorder, written []string) {
	w = postTo(newUploads(), func(_ context.Context, batch []kafka.Event) error {
		for _, e := range batch {
			written = append(written, strings.TrimSpace(string(e.Key)+" "+string(e.Line)))
		}
		return nil
	}, body, keys...)
	return w, written
}

func TestABadEventCostsOnlyItself(t *testing.T) {
	list, reason := clickOn(`[1,{},2]`), regexp.MustCompile(`,"error":"(?:[^"\\]|\\.)+"`)
	for body, want := range map[string]string{
		click + "\nx\n\n[" + click + ", 5 ," + list + ",[" + click + "]]\n[]": `4,"rejected":[{"line":2},{"line":4,"element":2},{"line":4,"element":3,"video":2},{"line":4,"element":4}]`,
		"\n[\n  " + click + ",\n  {\n  },\n  null,\n" + list + "\n]\n":        `3,"rejected":[{"line":4,"element":2},{"line":6,"element":3},{"line":7,"element":4,"video":2}]`,
		strings.ReplaceAll(click, ",", ",\r\n"):                               `1,"rejected":[]`,
		"[" + click + ",\n" + click:                                           `1,"rejected":[{"line":1}]`,
		"[" + strings.Repeat(click+",", 20_000) + click + "]":                 `20001,"rejected":[]`,
		clickOn("[]"):           `0,"rejected":[]`,
		clickOn(`"\u005b1,2]"`): `1,"rejected":[]`,
		clickOn("7.31235E+18"):  `0,"rejected":[{"line":1}]`,
	} {
		w, written := posted(body)
		if got := reason.ReplaceAllString(w.Body.String(), ""); got != `{"accepted":`+want+"}\n" || !strings.HasPrefix(want, fmt.Sprint(len(written), ",")) {
			t.Errorf("%.200s\nwrote %d and gave %.500s", body, len(written), w.Body)
		}
	}
}

func TestWhatAPostWrites(t *testing.T) {
	at := func(ts string) string { return strings.Replace(click, "1650812741000", `"`+ts+`"`, 1) }
	const plain, anonymous = `{"type":"like", "video_id":7,"ts":"2022-04-24T15:05:41Z","other":[1]}`, `{"event_id":"m1",`
	const known = anonymous + `"user_id":"u",`
	for body, want := range map[string][]string{
		plain:                            {plain},
		anonymous + click[1:]:            {"m1 " + anonymous + click[1:]},
		known + click[1:]:                {"u " + known + click[1:]},
		clickOn("[1,2]"):                 {clickOn(`"1"`), clickOn(`"2"`)},
		at("2022-04-24 15:05:41"):        {click},
		at("2022-04-24 15:05:41 UTC"):    {click},
		at("2022-04-24 23:05:41 +0800"):  {click},
		`{"position_ms":-1,` + click[1:]: {click},
	} {
		if w, got := posted(body); !slices.Equal(got, want) {
			t.Errorf("%s wrote %q and gave %s", body, got, w.Body)
		}
	}
}

func TestIdempotencyKeys(t *testing.T) {
	body := click + "\n" + click + "\n" + clickOn("[7,7]")
	_, first := posted(body, `a"b`)
	if _, retry := posted(body, `"a\"b"`); !slices.Equal(first, retry) {
		t.Errorf("a retry wrote %q, not %q", retry, first)
	}
	_, otherKey := posted(body, strings.Repeat("k", maxKeyBytes))
	_, otherBody := posted(body+"\n", `a"b`)
	if all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(first, otherKey, otherBody)))); len(all) != 12 {
		t.Errorf("want 12 different events: %q", all)
	}
	// A retry may reach another release, so the id is fixed.
	if id, line, _ := strings.Cut(first[0], " "); id != "JXHdB2daTehkEPSg0" || !strings.Contains(line, `"event_id":"`+id+`"`) {
		t.Errorf("the first event is %s", first[0])
	}
	if _, own := posted(`{"event_id":"m1",`+click[1:], "k"); !strings.HasPrefix(own[0], "m1 ") {
		t.Errorf("an event lost its own id: %s", own)
	}
	for _, keys := range [][]string{{""}, {`""`}, {`"a`}, {`"a\n"`}, {"é"}, {"a", "b"}, {strings.Repeat("k", maxKeyBytes+1)}} {
		if w, written := posted(body, keys...); w.Code != 400 || len(written) > 0 || !strings.Contains(w.Body.String(), "Idempotency-Key") {
			t.Errorf("%q gave %d %s", keys, w.Code, w.Body)
		}
	}
}

var longListOfVideos = clickOn("[" + strings.Repeat("1,", 9999) + "1]")

func TestListsCannotPassTheLimitsOfARequest(t *testing.T) {
	wide := `{"user_id":"` + strings.Repeat("u", 256) + `",` + longListOfVideos[1:]
	for _, body := range []string{strings.Repeat(longListOfVideos+"\n", 50) + click, strings.Repeat(wide+"\n", 45)} {
		if w, written := posted(body); w.Code != 413 || len(written) > 0 {
			t.Errorf("got %d %s, and %d events were written", w.Code, w.Body, len(written))
		}
	}
}

func TestASmallBodyWithALongListWaitsForMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, discard := &lineSink{uploads: newUploads()}, func(context.Context, []kafka.Event) error { return nil }
		if w := postTo(s.uploads, discard, longListOfVideos); w.Code != 200 {
			t.Errorf("with memory free: %d %s", w.Code, w.Body)
		}
		s.wantAllMemoryBack(t) // which takes the shared budget
		for range reserves {
			s.reserves <- struct{}{}
		}
		for body, want := range map[string]int{longListOfVideos: 503, clickOn("[1,2]"): 200, "[" + strings.Repeat(click+",", 1000) + click + "]": 200} {
			if w := postTo(s.uploads, discard, body); w.Code != want {
				t.Errorf("%.60s: %d %s", body, w.Code, w.Body)
			}
		}
	})
}

func TestAPostThatFailsHalfwayAndIsRetriedCountsOnce(t *testing.T) {
	t.Parallel()
	const events = 20_000
	d := testbed.Deploy(t, nil)
	d.Start()
	d.Post("/v1/videos", `{"id":"7","author_id":"a"}`)
	body := strings.Repeat(fmt.Sprintf(`{"ts":%d,"video_id":"7","type":"click"}`+"\n", time.Now().UnixMilli()), events)

	// This process loses the brokers after its first batch, and the retries go to the deployment's own.
	log, written := d.Log(), 0
	w := postTo(newUploads(), func(ctx context.Context, batch []kafka.Event) error {
		if written > 0 {
			return errors.New("the brokers are down")
		}
		written = len(batch)
		return log.PutKeyedEvents(ctx, batch)
	}, body, "k1")
	if w.Code != 503 || written == 0 || written == events {
		t.Fatalf("got %d %s after %d events", w.Code, w.Body, written)
	}
	for range 2 {
		r, err := http.NewRequestWithContext(t.Context(), "POST", d.URL("/v1/events"), strings.NewReader(body))
		testbed.Check(t, err)
		r.Header.Set("Idempotency-Key", "k1")
		response, err := http.DefaultClient.Do(r)
		testbed.Check(t, err)
		var got struct{ Accepted int }
		if err := errors.Join(json.NewDecoder(response.Body).Decode(&got), response.Body.Close()); err != nil || got.Accepted != events {
			t.Fatalf("the retry gave %s %+v, %v", response.Status, got, err)
		}
	}
	tally := d.Wait().Events
	var v struct{ Stats map[string]map[string]int }
	d.Get("/v1/videos/7", &v)
	if v.Stats["7d"]["click"] != events || tally.Repeats != int64(events+written) {
		t.Errorf("the video has %d clicks, and the status %+v", v.Stats["7d"]["click"], tally)
	}
}
