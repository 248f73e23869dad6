package features_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"freshet/internal/features"
	"freshet/internal/health"
	"freshet/internal/serve"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/shard"
)

type object = map[string]any

// api is the reading routes over a world.
type api struct {
	t      *testing.T
	server http.Handler
}

func newAPI(t *testing.T, w *world) api {
	store, clock := newStore(t, len(w.shards)), func() time.Time { return time.Unix(now*60, 0) }
	server := serve.NewServer(health.NewBoard(slog.Default()), func() error { return nil })
	server.Mount(nil,
		&serve.Features{Reader: w.save(t, store), Priors: index.DefaultPriors(), Now: clock},
		&serve.Series{Store: store, Counters: counters, Features: w.settings.Features(), Now: clock},
	)
	return api{t, server}
}

func (a api) do(status int, method, path, body string) (reply object) {
	a.t.Helper()
	w := httptest.NewRecorder()
	a.server.ServeHTTP(w, httptest.NewRequest(method, path, strings.NewReader(body)))
	if err := json.Unmarshal(w.Body.Bytes(), &reply); err != nil || w.Code != status || w.Header().Get("Content-Type") != "application/json" {
		a.t.Fatalf("%s %s %.80s: %d %.300s (%v); want %d", method, path, body, w.Code, w.Body, err, status)
	}
	return reply
}

func (a api) get(path string) object { a.t.Helper(); return a.do(200, "GET", path, "") }

func (a api) post(body string) object { a.t.Helper(); return a.do(200, "POST", "/v1/features", body) }

// at follows a path of members.
func at(value any, path ...string) any {
	for _, name := range path {
		value = value.(object)[name]
	}
	return value
}

func members(value any) string {
	return strings.Join(slices.Sorted(maps.Keys(value.(object))), " ")
}

func TestTheRoutesWithEveryOption(t *testing.T) {
	t.Parallel()
	w := newWorld(t, allOptions, 3)
	w.put(t, video.ImportedVideoKind, "v1", `{"quality":0.5}`)
	w.put(t, video.ImportedUserKind, "u1", `{"age":"25-34"}`)
	w.put(t, video.ImportedAuthorKind, "/", `{"fans":7}`)
	a := newAPI(t, w)

	v := a.get("/v1/videos/v1")
	same(t, "a video", members(v), "author_id by enabled features id rates since stats tags")
	same(t, "its horizons", []string{members(v["stats"]), members(v["rates"]), members(at(v, "by", "surface", "other"))}, slices.Repeat([]string{"1h 24h 30d 7d all"}, 3))
	same(t, "its counts", members(at(v, "stats", "all")), "click comment exposure like play play_ms viewers")
	counts := w.count(now, func(e event) bool { return e.video == "v1" && e.surface == 1 })
	same(t, "its clicks in search", at(v, "by", "surface", "search", "30d", "click"), float64(counts[video.LastMonth][video.Click]))
	all := at(v, "stats", "all").(object)
	if ctr, want := at(v, "rates", "all", "ctr").(float64), (min(all["click"].(float64), all["exposure"].(float64))+5)/(all["exposure"].(float64)+100); ctr < want-1e-6 || ctr > want+1e-6 {
		t.Errorf("its ctr is %v, want %v", ctr, want)
	}
	same(t, "its features", v["features"], object{"quality": 0.5})
	same(t, "the options", members(v["since"]), "30d all authors by:surface users viewers")
	same(t, "since when", []any{at(v, "since", "authors"), at(v, "since", "users")}, []any{nil, "2024-08-15T13:27:00Z"})

	same(t, "an author", members(a.get("/v1/authors/a1")), "features id since stats")
	same(t, "a user", members(a.get("/v1/users/u1")), "authors features id since stats tags")
	same(t, "a user's features", a.get("/v1/users/u1")["features"], object{"age": "25-34"})
	same(t, "the author /", a.get("/v1/authors/%2F")["features"], object{"fans": 7.0})
	for _, kind := range []string{"authors", "users"} {
		stranger := a.get("/v1/" + kind + "/%FF..")
		same(t, "an unknown id", []any{stranger["id"], at(stranger, "stats", "all", "click"), stranger["features"]}, []any{"..", 0.0, object{}})
		a.do(400, "GET", "/v1/"+kind+"/1?horizon=7d", "")
	}
	same(t, "an unknown user's tags", a.get("/v1/users/nobody")["tags"], []any{})
	a.do(404, "GET", "/v1/videos/absent", "")

	// The reply is long enough to be sent in pieces.
	ids, _ := json.Marshal(append(named("v", 996), "v1", `"quoted"`))
	authors, _ := json.Marshal(named("a", 1000))
	many := a.post(fmt.Sprintf(`{"videos": [7, "\u00e9", %s, "authors": %s, "user_id": "u1"}`, ids[1:], authors))
	same(t, "the members", members(many), "authors since user videos")
	same(t, "the numbers", []int{len(many["videos"].(object)), len(many["authors"].(object))}, []int{999, 1000})
	for _, id := range []string{"7", "é", `"quoted"`, "v995"} {
		if v, listed := many["videos"].(object)[id]; !listed || v != nil {
			t.Errorf("the unknown video %s is %v", id, v)
		}
	}
	for path, got := range map[string]any{"videos/v1": at(many, "videos", "v1"), "authors/a1": at(many, "authors", "a1"), "users/u1": many["user"]} {
		alone := a.get("/v1/" + path)
		delete(alone, "since")
		same(t, path, got, alone)
	}
	few := a.post(`{"videos": ["v1", "v2", "v8"], "authors": null, "authors_of_videos": true, "user_id": 712, "profile": false}`)
	same(t, "with the switches", []any{members(few["authors"]), members(few["user"]), at(few, "user", "id")}, []any{"a1 a2", "features id stats", "712"})
	same(t, "an empty request", a.post(`{}`), object{"videos": object{}, "authors": object{}, "user": nil})

	var days, clicks float64
	for _, item := range a.get("/v1/videos/v1/series?step=day")["items"].([]any) {
		days, clicks = days+1, clicks+at(item, "click").(float64)
		if start := at(item, "start").(string); !strings.HasSuffix(start, "T00:00:00Z") || days > 30 {
			t.Errorf("day %v starts at %s", days, start)
		}
	}
	same(t, "the days' clicks", clicks, at(v, "stats", "30d", "click"))
}

func TestTheRoutesWithNoOption(t *testing.T) {
	t.Parallel()
	w := newWorld(t, video.FeatureSettings{}, 1)
	w.put(t, video.ImportedAuthorKind, "a1", `{"fans":7}`)
	full := &video.Video{
		ID: "full", AuthorID: "a\n\"", Title: "<b>\u2028", Tags: []string{"x", "é"}, PublishedAt: time.Unix(1e9, 5e8).UTC(), DurationMS: 9, ShowID: "s", Season: new(int32(0)),
		Episode: new(int32(-1)), Attrs: []byte("{\"a\":\n[1]}"), AvailableFrom: time.Unix(1, 0).UTC(), AvailableUntil: time.Unix(2, 0).UTC(),
	}
	w.shards[0].Put(shard.RowsPart, full.ID, (&video.Row{Video: full}).Append(nil))
	a := newAPI(t, w)

	var want object
	marshalled, _ := json.Marshal(full)
	testbed.Check(t, json.Unmarshal(marshalled, &want))
	v := a.get("/v1/videos/full?unknown=1")
	rates := at(a.post(`{"videos": ["full"]}`), "videos", "full", "rates")
	same(t, "the horizons", []string{members(v["stats"]), members(rates), members(at(v, "stats", "7d"))}, []string{"1h 24h 7d", "1h 24h 7d", "click comment exposure like play play_ms"})
	want["stats"] = v["stats"]
	same(t, "a video", v, want)
	want["rates"], want["features"] = rates, object{}

	author := object{"id": "a1", "stats": nil, "not_counted": "add author to the setting stats.of", "features": object{"fans": 7.0}}
	user := object{"id": "u1", "stats": nil, "not_counted": "add user to the setting stats.of", "features": object{}, "tags": nil, "authors": nil}
	same(t, "an author", a.get("/v1/authors/a1"), author)
	same(t, "a user", a.get("/v1/users/u1"), user)
	same(t, "all three", a.post(`{"videos": ["full"], "authors": ["a1"], "user_id": "u1"}`), object{"videos": object{"full": want}, "authors": object{"a1": author}, "user": user})
	if refusal := a.do(400, "GET", "/v1/videos/v1/series?step=day", "")["error"].(string); !strings.Contains(refusal, "stats.horizons") {
		t.Errorf("the step day is refused with %q", refusal)
	}
}

func TestBadRequestsForFeatures(t *testing.T) {
	t.Parallel()
	server := serve.NewServer(health.NewBoard(slog.Default()), func() error { return nil })
	server.Mount(nil, &serve.Features{Reader: &features.Reader{}}) // none of these may get as far as a read
	a := api{t, server}
	for body, want := range map[string]string{
		``:                               "not JSON",
		`{"videos": ["1"]`:               "not JSON",
		`["1", "2"]`:                     "not a JSON object",
		`null`:                           "not a JSON object",
		`{"video": ["1"]}`:               `unknown member "video"`,
		`{"videos": "1"}`:                "videos must be a list",
		`{"videos": ["1", ""]}`:          "videos[1]: the id is missing",
		`{"videos": [null]}`:             "videos[0]: the id must be a string or an integer",
		`{"authors": [1, 2, 7.31e18]}`:   "authors[2]: the id must be a string or an integer",
		`{"authors": [["1"]]}`:           "authors[0]",
		`{"user_id": ["1"]}`:             "user_id must be a string or an integer",
		`{"user_id": ""}`:                "user_id is missing",
		`{"authors_of_videos": "yes"}`:   "authors_of_videos must be true or false",
		"{\"videos\": [\"\xffa\x011\"]}": "UTF-8",

		`{"videos": ["` + strings.Repeat("x", 257) + `"]}`:     "257 bytes; the limit is 256",
		`{"videos": [` + strings.Repeat("1,", 1000) + `1]}`:    "videos lists more than 1000 ids",
		`{"authors": [` + strings.Repeat("1,", 50_000) + `1]}`: "authors lists more than 1000 ids",
		`{"videos": ` + strings.Repeat("[", 20_000) + `]}`:     "not JSON",
	} {
		if refusal := a.do(400, "POST", "/v1/features", body)["error"].(string); !strings.Contains(refusal, want) {
			t.Errorf("%.60s is refused with %q, want %q", body, refusal, want)
		}
	}
	a.do(400, "POST", "/v1/features?videos=1", "{}")
	a.do(413, "POST", "/v1/features", strings.Repeat(" ", 4<<20)+"{}")
}
