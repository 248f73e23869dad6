//go:build servers

package dashboard_test

import (
	"net/http"
	"testing"
	"time"

	"freshet/internal/testing/testbed"
)

func TestAVideosPageSaysWhereTheVideoIs(t *testing.T) {
	b, d := visit(t, nil)
	spawn(t, d, "serve", "aggregate", "history")
	stats, index := spawnBeside(t, d, "stats"), spawnBeside(t, d, "index")
	d.Wait()
	see := func(verdict, inRedis, inIndex string) {
		t.Helper()
		b.see("#agreement .badge", verdict)
		b.see("#in-redis", inRedis)
		b.see("#in-index", inIndex)
	}
	testbed.Check(t, stats.Stop())
	testbed.Check(t, index.Stop())

	postVideos(d, 1)
	b.open(d.URL("/#/videos/1"))
	see("Changes are waiting", "No", "No")
	b.see("#details", "Not in Redis yet")
	b.see("#agreement", "stats worker")
	b.seeNo("#agreement .good")
	b.screenshot("video-waiting")

	// A pending write for one video must not affect the state of another in the same shard. This id also needs the %FF
	// prefix in a path.
	b.open(d.URL("/#/videos/.."))
	b.see("h1", "Video ..")
	see("In neither", "No", "No")
	b.see("#details", "No video has this id")

	b.open(d.URL("/#/videos/1"))
	stats = spawnBeside(t, d, "stats")
	see("Changes are waiting", "Yes", "No")
	b.see("#agreement", "index worker")
	spawnBeside(t, d, "index")
	see("They agree", "Yes", "Yes")

	testbed.Check(t, stats.Stop())
	d.Post("/v1/events", play(time.Now()))
	see("Changes are waiting", "Yes", "Yes")
	b.see("#agreement", "New counts")

	d.Do(http.MethodDelete, "/v1/videos/1", "")
	spawnBeside(t, d, "stats")
	see("In neither", "No", "No")
	b.see("#details", "deleted")
}

func TestAVideosPageSaysWhenItIsUnavailable(t *testing.T) {
	b, d := visit(t, nil)
	d.Start()
	d.Post("/v1/videos", `{"id":"early","author_id":"a","available_from":"2100-06-15T12:00:00Z"}`,
		`{"id":"late","author_id":"a","available_from":"2019-06-15T12:00:00Z","available_until":"2020-06-15T12:00:00Z"}`,
		`{"id":"open","author_id":"a","available_until":"2101-06-15T12:00:00Z"}`)
	d.Wait()
	b.open(d.URL("/#/videos/early"))
	b.see("#details .notice", "Not available yet")
	b.see("#details", "Jun 2100")
	b.see("#agreement .badge", "They agree")
	b.open(d.URL("/#/videos/late"))
	b.see("#details .notice", "No longer available")
	b.see("#details", "Jun 2019")
	b.see("#details", "Jun 2020")
	b.see("#agreement .badge", "They agree")
	b.see("#agreement", "searches pass over it")
	b.see("#dimensions", "stats.dimensions")
	b.see("#author", "Add author to stats.of")
	b.screenshot("video-unavailable")
	b.open(d.URL("/#/videos/open"))
	b.see("#details", "Jun 2101")
	b.seeNo("#details .notice")
}
