//go:build servers

package dashboard_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"freshet/internal/testing/testbed"
)

var longID = strings.Repeat("0123456789abcdef", 4)

func TestUsingTheDashboard(t *testing.T) {
	b := startBrowser(t)
	d := testbed.Embedded(t, map[string]string{
		"stats.horizons": "[1h, 24h, 7d, 30d, all]", "stats.of": "[video, author, user]", "stats.dimensions": "{surface: [home, search]}",
		"feed.max_per_author": "0", "recall.ttl": "1s",
	})
	d.Heavy = true
	d.Start()
	b.open(d.URL("/"))
	seeNextSteps(b, d)
	fill(b, d)
	pasteAnID(b)
	readASeries(b)
	goBack(b)
	readAUsersPage(b)
	for name, page := range map[string]string{"home": "#/", "video": "#/videos/" + longID, "user": "#/users/" + longID} {
		b.open("about:blank")
		b.open(d.URL("/" + page))
		b.see("main section", "")
		b.await("main", func(text string) bool { return !strings.Contains(text, "Loading…") })
		b.screenshot("using-" + name)
		fitPhone(b, "using-"+name+"-narrow")
	}
}

func seeNextSteps(b *browser, d *testbed.Deployment) {
	b.see("main > :first-child", "freshet import videos")
	b.see("main > :first-child", "freshet import events")
	b.screenshot("using-first-run")
	d.Post("/v1/videos", `{"id":"first","author_id":"a"}`)
	b.see("#steps li:first-child", "done")
}

// fill posts a show of 60 episodes whose titles differ only at the end, and 40 films. The user longID has watched the first episode and 30 films.
func fill(b *browser, d *testbed.Deployment) {
	now := time.Now().UnixMilli()
	videos := []string{fmt.Sprintf(`{"id":%q,"author_id":%[1]q,"duration_ms":9000000,"attrs":{"post":7301234567890123457,%q:"yes"}}`, longID, strings.Repeat("a_long_key_", 5))}
	events := []string{fmt.Sprintf(`{"ts":%d,"video_id":%q,"type":"play","play_ms":8900000}`, now, longID)}
	for i := range 3 {
		events = append(events, fmt.Sprintf(`{"ts":%d,"video_id":%q,"type":"exposure"}`, now-int64(min(i, 1))*5*60_000, longID))
	}
	for i := range 100 {
		show := fmt.Sprintf(`,"show_id":"s","episode":%d`, i+1)
		if i >= 60 {
			show = ""
		}
		videos = append(videos, fmt.Sprintf(`{"id":"v%d","author_id":%[1]d,"tags":["drama","crime","slow"],"duration_ms":1000,"title":"%s, part %d"%s}`,
			i, strings.Repeat("The very long name of a series ", 4), i+1, show))
		events = append(events, fmt.Sprintf(`{"ts":%d,"video_id":"v%d","type":"like"}`, now, i), fmt.Sprintf(`{"ts":%d,"video_id":"v%d","type":"click"}`, now, i))
		if i >= 70 {
			events = append(events, fmt.Sprintf(`{"ts":%d,"user_id":%q,"video_id":"v%d","type":"play","position_ms":100}`, now-int64(i), longID, i))
		}
	}
	d.Post("/v1/videos", videos...)
	d.Post("/v1/events", events...)
	if code, body := d.Do(http.MethodPut, "/v1/users/"+longID+"/history/v0", `{"position_ms":1000}`); code != http.StatusOK {
		b.t.Fatal(code, body)
	}
	d.Wait()
	b.see("#steps[hidden]", "")
}

func pasteAnID(b *browser) {
	b.enter(`[data-page="videos"] input`, " "+longID+"\t ")
	b.see("#details", "7301234567890123457")
	b.see("#totals", "2 h 28 min")
}

func readASeries(b *browser) {
	b.call("Emulation.setTimezoneOverride", object{"timezoneId": "Asia/Shanghai"}, nil)
	const zone = "GMT+8"
	b.see("#series output", zone+": 1")
	b.eval(`() => document.querySelector("#series input").focus()`)
	for range 5 {
		b.call("Input.dispatchKeyEvent", object{"type": "keyDown", "key": "ArrowLeft", "windowsVirtualKeyCode": 37}, nil)
	}
	b.see("#series output", zone+": 2")
	b.touch(`#series [data-bucket="10"]`)
	b.see("#series output", zone+": 0")
}

func goBack(b *browser) {
	b.click(".brand")
	b.see(`#top [aria-label="Over"] option:last-child`, "All time")
	b.choose(`#top [aria-label="Rank by"]`, "like")
	b.choose(`#top [aria-label="Over"]`, "7d")
	b.see("#top thead", "Likes")
	b.eval(`() => scrollTo(0, 600)`)
	b.click("#top td a")
	b.see("#details", "Author")
	b.until(`() => scrollY`, "0")
	b.eval(`() => history.back()`)
	b.see("#top thead", "Likes")
	b.until(`() => [location.hash, ...[...document.querySelectorAll("#top select")].map((s) => s.value), scrollY].join(" ")`, "#/?by=like&over=7d&y=600 like 7d 600")

	b.enter(`[data-page="users"] input`, longID)
	b.see("#history header", "page 1")
	b.eval(`() => document.querySelector("#history button:last-child").focus()`)
	b.pressEnter()
	b.pressEnter()
	b.see("#history header", "page 3")
	b.until(`() => document.activeElement.textContent`, "Older")
	title := b.see("#history td a", "part 94")
	b.click("#history td a")
	b.see("#details", "Author")
	b.eval(`() => history.back()`)
	b.see("#history td a", title)
	b.click("#history button:first-of-type")
	b.see("#history td a", "part 82")
}

func readAUsersPage(b *browser) {
	if row := b.see("#continue tbody tr", "up next"); !strings.Contains(row, "part 2") || !strings.Contains(row, "S1 E2") || strings.Contains(row, "ago") {
		b.t.Errorf("the next episode's row is %q", row)
	}
	for _, panel := range []string{"#continue", "#feed"} {
		b.see(panel+" header", "the first 12")
		b.click(panel + " button")
		b.see(panel+" tbody tr:nth-child(24)", "part")
	}
	if headings := b.see("#feed thead", "Liking for its tags"); strings.Contains(headings, "_") || !strings.Contains(headings, "Click rate, 24 hours") {
		b.t.Errorf("the feed's headings are %q", headings)
	}
	b.see("#profile", "more")
}
