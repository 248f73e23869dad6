package history_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"freshet/internal/testing/testbed"
	"freshet/internal/video"
)

type item struct {
	VideoID    string `json:"video_id"`
	PositionMS int64  `json:"position_ms"`
	TS         int64  `json:"ts"`
}

type page struct {
	Items      []item `json:"items"`
	NextCursor string `json:"next_cursor"`
}

func (p page) watches() (list []video.Watch) {
	for _, i := range p.Items {
		list = append(list, video.Watch{VideoID: i.VideoID, PositionMS: i.PositionMS, TS: i.TS})
	}
	return list
}

// viewer is one user of a running deployment.
type viewer struct {
	t    *testing.T
	d    *testbed.Deployment
	user string
}

func (v viewer) path(rest string) string { return "/v1/users/" + url.PathEscape(v.user) + rest }

func (v viewer) do(status int, method, rest, body string) string {
	v.t.Helper()
	code, reply := v.d.Do(method, v.path(rest), body)
	if code != status {
		v.t.Fatalf("%s %s %.80s: %d %s; want %d", method, rest, body, code, reply, status)
	}
	return reply
}

func (v viewer) put(id string, position int64) {
	v.t.Helper()
	v.do(200, "PUT", "/history/"+url.PathEscape(id), fmt.Sprintf(`{"position_ms":%d}`, position))
}

// get returns a reply's items, or the reply itself if it is one, as "id@position …", or else its status.
func (v viewer) get(rest string) string {
	code, body := v.d.Do("GET", v.path(rest), "")
	var reply struct {
		item
		page
	}
	if code != 200 || json.Unmarshal([]byte(body), &reply) != nil {
		return fmt.Sprint(code)
	}
	if reply.Items == nil {
		reply.Items = []item{reply.item}
	}
	var words []string
	for _, i := range reply.Items {
		words = append(words, fmt.Sprint(i.VideoID, "@", i.PositionMS))
	}
	return strings.Join(words, " ")
}

func (v viewer) sees(rest, want string) {
	v.t.Helper()
	if got := v.get(rest); got != want {
		v.t.Fatalf("GET %s: got %q, want %q", rest, got, want)
	}
}

func TestAPI(t *testing.T) {
	t.Parallel()
	d := testbed.Deploy(t, map[string]string{"stats.snapshot_every": "0s", "history.flush_every": "50ms", "events.types": "complete", "history.finished_types": "complete"})
	process := d.Start()
	t.Run("entries", func(t *testing.T) { entries(t, viewer{t, d, `}a/{b} "c"`}) })
	t.Run("bad input", func(t *testing.T) { badInput(t, viewer{t, d, "careless"}) })
	t.Run("events", func(t *testing.T) { fromEvents(t, viewer{t, d, "7"}) })
	t.Run("shows", func(t *testing.T) { shows(t, viewer{t, d, "fan"}) })
	t.Run("as viewers expect", func(t *testing.T) { asViewersExpect(t, d) })
	t.Run("availability", func(t *testing.T) { availability(t, viewer{t, d, "punctual"}) })
	t.Run("kill -9", func(*testing.T) {
		v := viewer{t, d, "survivor"}
		v.put("a", 5)
		process.Kill()
		d.Start()
		v.sees("/history", "a@5")
	})
}

func entries(t *testing.T, v viewer) {
	if got := v.do(200, "GET", "/history", ""); got != `{"items":[],"next_cursor":null}`+"\n" {
		t.Errorf("an empty history is %s", got)
	}
	v.sees("/history/a", "404")
	for position := int64(20); position > 0; position-- { // in quick succession, each would lose a tie
		v.put("a", position)
		v.sees("/history/a", fmt.Sprint("a@", position))
	}
	v.do(200, "DELETE", "/history/a", "")
	v.sees("/history/a", "404")
	v.put("a", 0)
	v.sees("/history/a", "a@0")
	v.do(200, "DELETE", "/history/a", "")

	var want []video.Watch
	for i, id := range []string{"é\"\\\n", "z/z", "9007199254740993", "10", "1", "0", "<b>"} {
		want = append(want, watch(id, int64(i), -int64(i/6)))
		ts := time.UnixMilli(want[i].TS).Format(time.RFC3339Nano)
		v.do(200, "PUT", "/history/"+url.PathEscape(id), fmt.Sprintf(`{"position_ms":%d,"ts":%q,"device":"tv"}`, i, ts))
	}
	var got []video.Watch
	for p := (page{}); len(got) == 0 || p.NextCursor != ""; got = append(got, p.watches()...) {
		cursor := p.NextCursor
		p = page{}
		v.d.Get(v.path("/history?limit=2&cursor="+cursor), &p)
		// The entry that the cursor names moves to the front.
		v.put(p.Items[len(p.Items)-1].VideoID, 1)
	}
	check(t, differ(got, want))
	v.do(200, "DELETE", "/history", "")
	v.sees("/history", "")
	v.put("a", 3)
	v.sees("/history", "a@3")
}

func badInput(t *testing.T, v viewer) {
	v.put("a", 5)
	now := time.Now()
	for _, c := range []struct{ method, rest, body, names string }{
		{"PUT", "/history/a", `{"position_ms":-1}`, "position_ms"},
		{"PUT", "/history/a", `{"position_ms":1e18}`, "position_ms"},
		{"PUT", "/history/a", `{"position_ms":"far"}`, "position_ms"},
		{"PUT", "/history/a", `{"position":1}`, "position_ms"},
		{"PUT", "/history/a", `{"finished":false}`, "position_ms"},
		{"PUT", "/history/a", `{"finished":"soon"}`, "finished"},
		{"PUT", "/hidden/%fes", "", "video_id"},
		{"PUT", "/history/a", fmt.Sprintf(`{"position_ms":1,"ts":%d}`, now.Add(time.Hour).UnixMilli()), "ts "},
		{"PUT", "/history/a", fmt.Sprintf(`{"position_ms":1,"ts":%d}`, now.UnixMicro()), "microseconds"},
		{"PUT", "/history/a", fmt.Sprintf(`{"position_ms":1,"ts":%d}`, now.Unix()), "seconds"},
		{"PUT", "/history/a", `{"position_ms":1,"ts":"today"}`, "ts "},
		{"PUT", "/history/a", `{"position_ms":1`, "JSON"},
		{"PUT", "/history/" + strings.Repeat("x", 257), `{"position_ms":1}`, "video_id"},
		{"GET", "/history/%fes", "", "video_id"},
		{"GET", "/history?cursor=abc", "", "cursor"},
		{"GET", "/history?cursor=%21", "", "cursor"},
		{"GET", "/history?limit=0", "", "limit"},
		{"GET", "/history?limit=1001", "", "limit"},
		{"GET", "/history?show_id=", "", "show_id"},
		{"GET", "/history?show=s", "", "show"},
		{"GET", "/continue?limit=many", "", "limit"},
		{"DELETE", "/history?show_id=s", "", "parameters"},
	} {
		if reply := v.do(400, c.method, c.rest, c.body); !strings.Contains(reply, c.names) {
			t.Errorf("%s %s %s: %s does not name %q", c.method, c.rest, c.body, reply, c.names)
		}
	}
	v.do(413, "PUT", "/history/a", `{"position_ms":1}`+strings.Repeat(" ", 20_000))
	v.sees("/history", "a@5")
}

func fromEvents(t *testing.T, v viewer) {
	lines := []string{
		fmt.Sprintf(`{"ts":%d,"user_id":7,"video_id":1,"type":"progress","position_ms":30}`, t0+3),
		fmt.Sprintf(`{"ts":%d,"user_id":"7","video_id":1,"type":"play","position_ms":90}`, t0+1),
		fmt.Sprintf(`{"ts":%d,"user_id":7,"video_id":2,"type":"click","position_ms":0}`, t0+2),
		fmt.Sprintf(`{"ts":%d,"user_id":7,"video_id":3,"type":"play","play_ms":5}`, t0+4),
		fmt.Sprintf(`{"ts":%d,"video_id":4,"type":"play","position_ms":5}`, t0+4),
	}
	v.sees("/history", "")
	v.d.Post("/v1/events", lines...)
	check(t, v.d.Log().PutEvents(t.Context(), [][]byte{fmt.Appendf(nil, `{"ts":%d,"user_id":7,"video_id":5,"type":"play","position_ms":"soon"}`, t0)}))
	if letters := v.d.Wait().DeadLetters; letters != 1 {
		t.Errorf("one bad event made %d dead letters", letters)
	}
	v.sees("/history", "1@30 2@0")
	v.do(200, "DELETE", "/history/1", "")
	v.d.Post("/v1/events", lines...)
	v.d.Wait()
	v.sees("/history", "2@0")
}

func shows(t *testing.T, v viewer) {
	episode := func(id, show string, season, number int, enabled bool) string {
		return fmt.Sprintf(`{"id":%q,"author_id":1,"duration_ms":1000,"show_id":%q,"season":%d,"episode":%d,"enabled":%t}`, id, show, season, number, enabled)
	}
	v.d.Post("/v1/videos", episode("pilot", "s", 1, 0, false), episode("e2", "s", 1, 2, true), episode("e10", "s", 1, 10, true),
		episode("f1", "s", 2, 1, false), episode("f2", "s", 2, 2, true), episode("other", "{t}", 1, 1, true),
		`{"id":"film","author_id":1,"duration_ms":1000}`, `{"id":"seen","author_id":1,"duration_ms":1000}`,
		`{"id":"endless","author_id":1}`, `{"id":"off","author_id":1,"enabled":false}`)
	v.d.Wait()
	const next = "/shows/s/next"
	v.sees("/shows/unknown/next", "404")
	v.sees("/continue", "")
	v.sees(next, "e2@0")
	v.put("e2", 949)
	v.sees(next, "e2@949")
	v.put("e2", 950)
	v.sees(next, "e10@0")
	v.put("e10", 1000)
	v.sees(next, "f2@0")
	v.put("f2", 2000)
	v.sees(next, "404")
	v.sees("/continue", "")
	v.put("e2", 990) // a second viewing
	v.sees(next, "e10@0")
	v.put("e10", 300)
	for _, id := range []string{"other", "film", "endless", "off", "unknown"} {
		v.put(id, 10)
	}
	v.put("seen", 999)
	v.sees("/continue", "endless@10 film@10 other@10 e10@300")
	v.sees("/continue?limit=1", "endless@10")
	v.sees("/history?show_id=s", "e10@300 e2@990 f2@2000")
	var first page
	v.d.Get(v.path("/history?show_id=s&limit=2"), &first)
	v.sees("/history?show_id=s&cursor="+first.NextCursor, "f2@2000")
	v.sees("/history?show_id=unknown", "")

	v.d.Post("/v1/videos", episode("e10", "s", 1, 10, false), episode("f1", "s", 2, 1, true), episode("f2", "{t}", 1, 2, true))
	if code, body := v.d.Do("DELETE", "/v1/videos/e2", ""); code != 200 {
		t.Fatal(code, body)
	}
	v.d.Wait()
	after := map[string]string{
		next: "f1@0", "/history?show_id=s": "e10@300", "/history?show_id=%7Bt%7D": "other@10 f2@2000",
		"/continue": "endless@10 film@10 other@10 f1@0",
	}
	for rest, want := range after {
		v.sees(rest, want)
	}
	// While the shards are rebuilt, from snapshots, the answer is the right one or none.
	check(t, v.d.Redis().FlushAll(t.Context()).Err())
	testbed.Eventually(t, func() (err error) {
		for rest, want := range after {
			if got := v.get(rest); got == "503" {
				err = errors.New("still rebuilding")
			} else if got != want {
				t.Fatalf("GET %s during a rebuild: got %q, want %q", rest, got, want)
			}
		}
		return err
	})
}

func availability(t *testing.T, v viewer) {
	part := func(id string, number int, bound string, at time.Time) string {
		if bound != "" {
			bound = fmt.Sprintf(`,"available_%s":%q`, bound, at.Format(time.RFC3339Nano))
		}
		if number > 0 {
			bound += fmt.Sprintf(`,"show_id":"weekly","episode":%d`, number)
		}
		return fmt.Sprintf(`{"id":%q,"author_id":1,"duration_ms":1000%s}`, id, bound)
	}
	past, future := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	v.d.Post("/v1/videos", part("w1", 1, "until", past), part("w2", 2, "from", past), part("w3", 3, "from", future),
		part("w4", 4, "until", future), part("w5", 5, "from", future), part("expired", 0, "until", past), part("rented", 0, "until", future))
	v.d.Wait()
	const next = "/shows/weekly/next"
	v.sees(next, "w2@0")
	v.put("w1", 500)
	v.sees(next, "w2@0")
	v.put("w2", 1000)
	v.sees(next, "w4@0")
	for query, want := range map[string]string{
		"filter=episode<5": "w4@0", "filter=episode<4": "404", "filter=rating<4": "400", "filter=episode<5&&episode<4": "400", "device=tv": "w4@0",
	} {
		v.sees(next+"?"+query, want)
	}
	v.put("w4", 1000)
	v.sees(next, "404")
	v.put("expired", 10)
	v.put("rented", 10)
	v.sees("/continue", "rented@10")
	v.sees("/history?show_id=weekly", "w4@1000 w2@1000 w1@500")

	// Only the bounds change here, and then only the time does.
	turn := time.Now().Add(2 * time.Second)
	v.d.Post("/v1/videos", part("w5", 5, "from", turn), part("rented", 0, "until", turn))
	v.d.Wait()
	if row, episode := v.get("/continue"), v.get(next); time.Now().Before(turn) && (row != "rented@10" || episode != "404") {
		t.Errorf("before the turn, the row is %q and the next episode %q", row, episode)
	}
	time.Sleep(time.Until(turn))
	v.sees(next, "w5@0")
	v.sees("/continue", "w5@0")

	var got video.Video
	if v.d.Get("/v1/videos/rented", &got); got.AvailableUntil.UnixMilli() != turn.UnixMilli() {
		t.Errorf("the video that has ended is %+v", got)
	}
	if v.d.Get("/v1/videos/w3", &got); got.AvailableFrom.UnixMilli() != future.UnixMilli() {
		t.Errorf("the video that has not begun is %+v", got)
	}
}
