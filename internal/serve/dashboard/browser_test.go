//go:build servers

package dashboard_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"freshet/internal/testing/testbed"
)

// isFigure accepts a number above zero.
var isFigure = regexp.MustCompile(`^[0-9.,]*[1-9]`).MatchString

func TestTheDashboardInABrowser(t *testing.T) {
	b := startBrowser(t)
	showEmptyAndBroken(t, b)

	d := testbed.Deploy(t, map[string]string{"window.flush_every": "1s", "index.freshness": "20s", "recall.ttl": "3s", "kafka.session_timeout": "45s"})
	d.Heavy, d.Settings["config"] = true, filepath.Join(testbed.Root(), "configs", "demo.yaml")
	demo := d.Spawn("demo")
	var address []string
	testbed.Eventually(t, func() error {
		if address = regexp.MustCompile(`dashboard +(http\S+)`).FindStringSubmatch(demo.Output()); address == nil {
			return fmt.Errorf("the demo has printed no address:\n%s", demo.Output())
		}
		return nil
	})
	b.open(address[1])
	seeFiguresMove(b)
	followVideo(b)
	followUser(b)
	showMarkupAsText(b, d)
	switchTheme(b)

	demo.Kill()
	b.see("#health", "No connection")
}

func seeFiguresMove(b *browser) {
	b.see("#health", "Healthy")
	for _, moving := range []string{"#counted .value", `[data-stage="aggregate"] .rate`} {
		first := b.await(moving, isFigure)
		b.await(moving, func(text string) bool { return isFigure(text) && text != first })
	}
	for _, stage := range []string{"events", "stats", "index", "history", "serve"} {
		b.await(`[data-stage="`+stage+`"] .rate`, isFigure)
	}
	b.await("#hits .value", isFigure)
	for selector, text := range map[string]string{
		"#videos .value": "1,500", "#limiter .badge": "", "#limiter .line": "", "#freshness .line": "", "#cache": "Local",
		`[data-stage="capture"]`: "off", "#shards td": "master", "#reindex": "-000001", "#letters": "None is waiting", "#fleet": "aggregate",
	} {
		b.see(selector, text)
	}
	b.see("#top tr:nth-child(10) a", "")
	b.screenshot("home")
}

func followVideo(b *browser) {
	b.see("h1", b.click("#top td a"))
	b.await("#totals td.number", isFigure)
	b.see("#series .column", "")
	b.await("#agreement .badge", func(text string) bool { return text == "They agree" || text == "Changes are waiting" })
	b.await("#agreement td:last-child", isFigure)
	b.choose(`#series [aria-label="Over"]`, "hour")
	b.see(`#series [data-bucket="167"]`, "")
	b.see("#series .column", "")
	for selector, text := range map[string]string{
		"#totals th:last-child": "All time", "#totals": "Viewers: counted since", "#imported": "None imported",
		"#dimensions tbody tr:last-child": "other", "#dimensions": "By surface: counted since",
	} {
		b.see(selector, text)
	}
	b.choose("#dimensions select", "all")
	b.await("#dimensions td.number", isFigure)
	b.await("#author td:last-child", isFigure)
	if details := b.see("#details", "Author"); strings.Contains(details, "{") {
		b.t.Errorf("the details have JSON: %s", details)
	}
	b.screenshot("video")
}

func followUser(b *browser) {
	b.enter(`[data-page="users"] input`, "1")
	b.see("h1", "User 1")
	b.see("#history tr:nth-child(12) a", "")
	b.see("#continue td a", "")
	b.see("#feed th:last-child", "Score")
	b.await("#feed td strong", isFigure)
	b.see("#feed td .tag", "")
	b.await("#totals td:last-child", isFigure)
	b.await("#profile td.number", isFigure)
	b.see("#profile", "Users: counted since")
	b.screenshot("user")
	b.click("#history button:last-child")
	b.see(`#history button[aria-disabled="false"]`, "Newer")
	b.see("h1", b.click("#feed td a"))
}

func showMarkupAsText(b *browser, d *testbed.Deployment) {
	const title, tag, id = `<img src=x onerror="document.title='run'"> & <b>bold</b>`, `<i>tag</i>`, `a/b?<c>#%`
	d.Post("/v1/videos", fmt.Sprintf(`{"id":%q,"author_id":%q,"title":%q,"tags":[%q],"attrs":{%q:%q}}`, id, tag, title, tag, tag, tag))
	event := fmt.Sprintf(`{"ts":%d,"user_id":%q,"video_id":%q,"type":"comment","position_ms":1000}`, time.Now().UnixMilli(), tag, id)
	d.Post("/v1/events", slices.Repeat([]string{event}, 2000)...)
	testbed.Check(b.t, d.Log().PutEvents(b.t.Context(), [][]byte{[]byte(strings.Replace(event, "comment", tag, 1))}))
	for subject, id := range map[string]string{"video": id, "author": tag, "user": tag} {
		file := filepath.Join(b.t.TempDir(), "features")
		line := fmt.Sprintf(`{"id":%q,%q:%q,"long":9007199254740993,"embedding":[%s1]}`, id, tag, "<b>"+subject, strings.Repeat("-0.12345678,", 63))
		testbed.Check(b.t, os.WriteFile(file, []byte(line), 0o600))
		d.Run("import", "features", subject, file)
	}
	seeOnlyText := func(texts map[string]string) {
		b.t.Helper()
		for selector, text := range texts {
			b.see(selector, text)
		}
		if n := b.eval(`() => document.querySelectorAll("main :is(img, b, i, c)").length`); n != "0" {
			b.t.Errorf("%s elements were made of users' text", n)
		}
	}

	b.click(".brand")
	b.see("#top select", "")
	b.choose(`#top [aria-label="Rank by"]`, "comment")
	seeOnlyText(map[string]string{"#top td a": title, "#top td .tag": tag, "#letters td:last-child": tag})
	b.screenshot("markup")
	b.click("#top td a")
	seeOnlyText(map[string]string{"h1": title, ".heading": id, "#details": tag, "#totals": "2,000", "#agreement": "They agree"})
	seeOnlyText(map[string]string{"#imported": "<b>video", "#imported dt": tag, "#imported dd:last-child": "9007199254740993", "#author": "<b>author"})
	fitPhone(b, "video-narrow")
	b.enter(`[data-page="users"] input`, tag)
	seeOnlyText(map[string]string{"h1": tag, "#history td a": title, "#feed .facts": tag})
	seeOnlyText(map[string]string{"#profile td": tag, "#imported": "(64 items)"})
	fitPhone(b, "user-narrow")
}

func fitPhone(b *browser, name string) {
	b.t.Helper()
	b.resize(390, 800)
	if wide := b.eval(`() => [document.documentElement, ...document.querySelectorAll("main, main :is(section, div, dl)")]
		.filter((e) => e.scrollWidth > e.clientWidth + 1).map((e) => e.closest("section")?.id ?? e.tagName)`); wide != "" {
		b.t.Errorf("%s: on a phone, something is out of view in %s", name, wide)
	}
	b.screenshot(name)
	b.resize(1360, 900)
}

func switchTheme(b *browser) {
	colour := func() string { return b.eval(`() => getComputedStyle(document.body).backgroundColor`) }
	light := colour()
	b.prefer("dark")
	dark := colour()
	b.click("#theme")
	if chosen := colour(); dark == light || chosen != light {
		b.t.Errorf("the page is %s in light, %s in dark, and %s when light is chosen", light, dark, chosen)
	}
}

// showEmptyAndBroken checks the page of a deployment that has no data, requires a token, and then loses its Redis.
func showEmptyAndBroken(t *testing.T, b *browser) {
	redis := testbed.StartRedis(t)
	d := testbed.Deploy(t, map[string]string{"redis.addrs": redis.Addr, "auth.token": "a-token-for-this-test-alone"})
	d.Heavy = true
	defer d.Start().Kill()

	b.open(d.URL("/"))
	b.enter("#token[open] input", "another-token")
	b.see("#token[open] .refused:not([hidden])", "refused")
	b.screenshot("token")
	b.enter("#token[open] input", d.Settings["auth.token"])
	b.see("#health", "Healthy")
	b.open("about:blank")
	b.open(d.URL("/#/videos/7")) // the token is remembered
	b.see("#details", "No video has this id")
	b.see("#agreement", "In neither")
	b.enter(`[data-page="users"] input`, "7")
	b.see("#history", "Nothing watched")
	b.see("#feed", "No video to offer")
	b.see("#profile", "Add user to stats.of")
	b.screenshot("user-off")
	b.click(".brand")
	b.see("#top", "No searchable videos")
	b.see("#shards", "No shard holds a video")
	b.screenshot("empty")

	redis.Kill()
	b.see("#health", "Needs attention")
	b.see("#problems strong", "Redis")
	b.see("#pipeline header", "Redis is down")
	b.see(`[data-stage="stats"]`, "unknown")
	b.see("#videos .value", "–")
	b.see("#shards", "Redis does not answer")
	b.screenshot("down")
	fitPhone(b, "narrow")
}
