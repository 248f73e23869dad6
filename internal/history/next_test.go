package history_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"freshet/internal/history"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sinks/archive"
	historystore "freshet/sinks/history"
)

// asViewersExpect plays each story forwards, and as another user backwards and twice.
func asViewersExpect(t *testing.T, d *testbed.Deployment) {
	episode := func(id string, season, number, length int, more string) string {
		return fmt.Sprintf(`{"id":%q,"author_id":1,"show_id":%q,"season":%d,"episode":%d,"duration_ms":%d%s}`, id, id[:1], season, number, length, more)
	}
	d.Post("/v1/videos",
		episode("a01", 0, 1, 1000, ""), episode("a11", 1, 1, 1000, ""), episode("a12", 1, 2, 1000, ""), episode("a21", 2, 1, 1000, ""),
		episode("c1", 1, 1, 1000, ""), episode("c1dub", 1, 1, 1000, `,"tags":["dub"]`), episode("c2", 1, 2, 1000, ""), episode("c2dub", 1, 2, 1000, `,"tags":["dub"]`),
		episode("u1", 1, 1, 0, ""), episode("u2", 1, 2, 0, ""), episode("x1", 0, 1, 1000, ""), episode("x2", 0, 2, 1000, ""),
		`{"id":"movie","author_id":1,"duration_ms":1000}`, `{"id":"stream","author_id":1}`)
	d.Wait()
	// A step is a video with a position, or with "done" for a PUT of finished, or with "event" for an event that means the same.
	for n, c := range []struct{ story, route, want string }{
		{"", "a", "a11@0"},
		{"a11@990 a12@990 a01@990", "a", "a21@0"},
		{"a11@990 a01@300", "a", "a01@300"},
		{"a01@300 a11@200", "a", "a11@200"},
		{"a01@990", "a", "a11@0"},
		{"a21@990", "a", "404"},
		{"x1@990", "x", "x2@0"},

		{"a11@990 a11@0", "a", "a12@0"},
		{"a11@990 a11@0 a11@20", "a", "a11@20"},
		{"a11@400 a11@0", "a", "a11@400"},
		{"a11@990 a12@990 a21@300 a11@0", "a", "a21@300"},
		{"a12@0", "a", "a12@0"},
		{"a11@990 a11@0", "/history", "a11@0"},
		{"movie@990 movie@0", "/continue", ""},
		{"movie@990 movie@0 movie@20", "/continue", "movie@20"},

		{"c1@990", "c", "c2@0"},
		{"c1dub@990", "c", "c2@0"},
		{"c1@100 c1dub@990 c1@0", "c", "c2@0"},
		{"c1@990 c1dub@100", "c", "c1dub@100"},
		{"c1@990", `/shows/c/next?filter="dub"+in+tags`, "c2dub@0"},
		{"c1@300", `/continue?filter="dub"+in+tags`, "c1dub@300"},

		{"u1@90000", "u", "u1@90000"},
		{"u1@90000 u1@done", "u", "u2@0"},
		{"u1@90000 u1@event u1@0", "/continue", "u2@0"},
		{"u1@done", "/continue", "u2@0"},
		{"u1@done", "/history", ""},
		{"u1@done u1@50", "u", "u1@50"},
		{"stream@50 stream@done", "/continue", ""},
	} {
		if len(c.route) == 1 {
			c.route = "/shows/" + c.route + "/next"
		}
		steps := strings.Fields(c.story)
		for _, backwards := range []bool{false, true} {
			v := viewer{t, d, fmt.Sprint("story ", n, backwards)}
			v.sees("/history", "")
			for i := range len(steps) * map[bool]int{false: 1, true: 2}[backwards] {
				if backwards {
					i = len(steps) - 1 - i%len(steps)
				}
				switch id, what, _ := strings.Cut(steps[i], "@"); what {
				case "event":
					d.Post("/v1/events", fmt.Sprintf(`{"ts":%d,"user_id":%q,"video_id":%q,"type":"complete"}`, t0+int64(i), v.user, id))
					d.Wait()
				case "done":
					v.do(200, "PUT", "/history/"+id, fmt.Sprintf(`{"finished":true,"ts":%d}`, t0+int64(i)))
				default:
					v.do(200, "PUT", "/history/"+id, fmt.Sprintf(`{"position_ms":%s,"ts":%d}`, what, t0+int64(i)))
				}
			}
			if got := v.get(strings.ReplaceAll(c.route, `"`, "%22")); got != c.want {
				t.Errorf("after %q (backwards %t), %s gives %q, want %q", c.story, backwards, c.route, got, c.want)
			}
		}
	}
	v := viewer{t, d, "forgetful"}
	v.do(200, "PUT", "/history/u1", `{"position_ms":5,"finished":true}`)
	v.sees("/shows/u/next", "u2@0")
	v.do(200, "DELETE", "/history/u1", "")
	v.sees("/shows/u/next", "u1@0")
	v.sees("/continue", "")
}

// The model is the release's rule: one cell for each video, in which a position of 0 is like any other.
func TestMarksLeaveTheHistoryAsItWas(t *testing.T) {
	b := newBase(t)
	for seed := range uint64(4) {
		r, random, m := b.rig(t, testbed.Redis(t)), rand.New(rand.NewPCG(seed, 9)), &model{}
		ids := []string{"a", "ab", "b", "é", "\x00", "c\x00\x01"}
		last := map[string]int64{}
		for step := range 120 {
			id, ts := ids[random.IntN(len(ids))], t0+int64(step/8)+random.Int64N(4)
			w := video.Watch{VideoID: id, PositionMS: random.Int64N(2) * 9, TS: ts}
			stored := video.Reported(id, w.PositionMS, ts)
			switch n := random.IntN(10); {
			case n < 2 && id != "c\x00\x01":
				w.PositionMS, w.Deleted = 0, true
				stored = w
			case n == 2: // as the release wrote it
				stored = w
			case 2 < n && n < 6:
				stored = []video.Mark{video.Completed, video.Seen, video.Hidden}[n-3].At(id, ts)
			}
			if mark, _ := stored.Mark(); mark <= video.Restarted {
				m.writes = append(m.writes, w)
			} else if mark == video.Completed {
				last[id] = max(last[id], ts)
			}
			check(t, r.service.Merge(t.Context(), []archive.Entry{{User: r.user, Watch: stored}}))
			if random.IntN(8) == 0 {
				r.flush()
			}
			got, err := readAll(r.service, r.user, 1+random.IntN(4))
			if check(t, err); differ(got, m.history(100)) != nil {
				t.Fatalf("seed %d, step %d: %v", seed, step, differ(got, m.history(100)))
			}
			wantLastFirst(t, r.service, r.user, m, last, 1+random.IntN(4))
		}
		r.expectNoBypass(r.service)
	}
}

// wantLastFirst pages through the viewings, in which the times of finishing count too.
func wantLastFirst(t *testing.T, service *history.Service, user string, m *model, completed map[string]int64, limit int) {
	var got, want []video.Watch
	cells := m.cells()
	for id := range completed {
		if !slices.ContainsFunc(cells, func(w video.Watch) bool { return w.VideoID == id }) {
			cells = append(cells, video.Watch{VideoID: id})
		}
	}
	for _, w := range cells {
		if !w.Deleted || completed[w.VideoID] > w.TS {
			want = append(want, video.Watch{VideoID: w.VideoID, TS: max(w.TS, completed[w.VideoID])})
		}
	}
	slices.SortFunc(want, video.NewestFirst)
	for q := (historystore.Query{Limit: limit, Completed: true}); ; q.After = &got[len(got)-1] {
		page, err := service.Viewings(t.Context(), user, q)
		check(t, err)
		for _, v := range page {
			got = append(got, *historystore.After(v))
		}
		if len(page) < limit {
			break
		}
	}
	check(t, differ(got, want))
}

func TestClicksDoNotCrowdOutPositions(t *testing.T) {
	r := newBase(t).rig(t, testbed.Redis(t), func(s *history.Settings) { s.MaxEntries = 3 })
	r.put(watch("film", 5, 0))
	check(t, r.service.SetHidden(t.Context(), r.user, "dull", true, time.UnixMilli(t0)))
	for range 2 {
		for i := range int64(10) {
			r.put(video.Seen.At(fmt.Sprint("clip", i), t0+1+i))
		}
		watched, hidden, err := r.service.Watched(t.Context(), r.user, 10)
		if check(t, err); fmt.Sprint(watched, hidden) != "[clip9 clip8 clip7 film] [dull]" {
			t.Errorf("the feed is told %v and %v", watched, hidden)
		}
		r.expect(watch("film", 5, 0))
	}
}
