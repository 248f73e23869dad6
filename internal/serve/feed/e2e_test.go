package feed_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"freshet/internal/testing/testbed"
)

func writeFile(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	testbed.Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestTheRunningFeed(t *testing.T) {
	d := testbed.Deploy(t, nil)
	d.Start("--config", writeFile(t, "freshet.yaml", `
feed:
  timeout: 1m
  channels:
    - kind: tags
    - {kind: popular, limit: 2}
    - {kind: fresh, max_age: 24h}
  new: {every: 4}
  pins: [{video_id: 7, position: 2}]
  block: {authors: [spammer]}
`))
	d.Post("/v1/videos",
		`{"id":"hit","author_id":"a","title":"A hit"}`, `{"id":"spam","author_id":"spammer"}`, `{"id":7,"author_id":"promo"}`,
		`{"id":"soup","author_id":"b","tags":["food"]}`, `{"id":"stew","author_id":"c","tags":["food"]}`,
		fmt.Sprintf(`{"id":"new","author_id":"d","published_at":%q}`, time.Now().Add(-time.Hour).Format(time.RFC3339)))
	for id, clicks := range map[string]int{"hit": 5, "spam": 9, "stew": 4} {
		d.Post("/v1/events", strings.Fields(strings.Repeat(fmt.Sprintf(`{"ts":%d,"video_id":%q,"type":"click"} `, time.Now().UnixMilli(), id), clicks))...)
	}
	d.Post("/v1/events", fmt.Sprintf(`{"ts":%d,"user_id":"cook","video_id":"soup","type":"play","position_ms":5}`, time.Now().UnixMilli()))
	d.Wait()

	get := func(path string) (a answer) {
		d.Get("/v1/users/"+path, &a)
		return a
	}
	if a := get("newcomer/feed").want(t, "hit 7 new"); a.Items[0].Title != "A hit" || a.Items[0].Stats["24h"]["click"] != 5 || a.Items[0].Explain.Channels != nil {
		t.Errorf("%+v", a.Items[0])
	}
	if a := get("cook/feed?explain=true").want(t, "stew 7 hit new"); a.Items[0].Explain.Channels[0] != "tags" || a.Items[3].Explain.Slot != "new" {
		t.Errorf("%+v", a.Items)
	}
	get("cook/feed?limit=1&exclude=stew").want(t, "hit")

	for query, want := range map[string]string{
		"limit=0": "from 1 to 300", "limit=301": "from 1 to 300", "limit=ten": "from 1 to 300", "explain=why": "allowed: true, false",
		"sort=click_1h": "allowed: limit, exclude, explain", "by=surface:home": "stats.dimensions lists none",
		"exclude=": "exclude is missing", strings.Repeat("exclude=1&", 1001): "the limit is 1000",
	} {
		if code, body := d.Do(http.MethodGet, "/v1/users/cook/feed?"+query, ""); code != http.StatusBadRequest || !strings.Contains(body, want) {
			t.Errorf("%.30s: %d %s", query, code, body)
		}
	}

	d.Post("/v1/videos", `{"id":7,"author_id":"promo","enabled":false}`)
	if code, body := d.Do(http.MethodDelete, "/v1/videos/stew", ""); code >= 300 {
		t.Fatal(code, body)
	}
	d.Wait()
	get("cook/feed").want(t, "hit new")
}

// A pin is found by no search, so only the feed itself can keep it out while Redis still has it.
func TestATakeDownBeatsAPinWithoutTheWorkers(t *testing.T) {
	d := testbed.Deploy(t, map[string]string{"feed.timeout": "1m"})
	d.Heavy = true
	server := d.Spawn("run", "serve", "--config", writeFile(t, "freshet.yaml", "feed: {pins: [{video_id: ad, position: 1}]}"))
	testbed.Eventually(t, func() error { return d.TryGet("/v1/users/u/history", new(any)) })
	workers := d.Spawn("run", "aggregate", "stats", "index", "--listen", testbed.FreeAddr(t))
	d.Post("/v1/videos", `{"id":"ad","author_id":"a"}`, `{"id":"other","author_id":"b"}`)
	d.Wait()
	shows := func(want string) {
		testbed.Eventually(t, func() error {
			var a answer
			if err := d.TryGet("/v1/users/u/feed", &a); err != nil || a.ids() != want {
				return fmt.Errorf("the feed is %q, want %q: %v\n%s", a.ids(), want, err, server.Output())
			}
			return nil
		})
	}
	shows("ad other")
	workers.Kill()
	if code, body := d.Do(http.MethodDelete, "/v1/videos/ad", ""); code >= 300 {
		t.Fatal(code, body)
	}
	shows("other")
}

func TestABadExpressionFailsAtStart(t *testing.T) {
	_, err := testbed.Deploy(t, map[string]string{"feed.score": "click_24h * (1 + )"}).Try("run")
	if err == nil || !strings.Contains(err.Error(), "feed.score: line 1, column 18") {
		t.Fatal(err)
	}
}

func TestEvalNeedsNoRunningSystem(t *testing.T) {
	d := testbed.Deploy(t, nil)
	d.Heavy = true
	var report struct {
		Events, Videos, Clicks, Limit int
		Results                       []struct{ Hits int }
	}
	testbed.Check(t, json.Unmarshal([]byte(d.Run("eval", testbed.Data(t, "kuairand/log.csv.gz"), "--videos", testbed.Data(t, "kuairand/videos.csv"),
		"--mapping", filepath.Join(testbed.Root(), "configs/kuairand.yaml"), "--sample", "200", "--limit", "50", "--json")), &report))
	// A list of 50 drawn blindly would get one or two hits.
	if report.Events != 539_789 || report.Videos != 7583 || report.Clicks != 200 || report.Limit != 50 || report.Results[0].Hits < 20 || report.Results[2].Hits < 20 {
		t.Fatalf("%+v", report)
	}
	if left, _ := os.ReadDir(d.Settings["data_dir"]); len(left) > 0 {
		t.Errorf("it wrote %v", left)
	}
}

func TestTheRunningFeedUsesFeatures(t *testing.T) {
	d := testbed.Deploy(t, nil)
	config := writeFile(t, "freshet.yaml", `
stats: {horizons: [all], dimensions: {surface: [home, search]}, of: [author, user], viewers: true}
feed:
  timeout: 1m
  score: "by_click_all + 100*tag_affinity + 0.1*author_click_all + 0.01*viewers_all + features.boost + attrs.boost"
  ranker: {features: false}
  channels: [{kind: tags}, {kind: popular, limit: 1}, {kind: fresh}]
`)
	d.Start("--config", config)
	d.Post("/v1/videos", `{"id":"hit","author_id":"a"}`, `{"id":"found","author_id":"b"}`, `{"id":"soup","author_id":"c","tags":["food"]}`,
		`{"id":"paid","author_id":"d","attrs":{"boost":0.75}}`, `{"id":"good","author_id":"e"}`)
	post := func(n int, user, id, kind, surface string) {
		line := fmt.Sprintf(`{"ts":%d,"user_id":%q,"video_id":%q,"type":%q,"attrs":{"surface":%q}}`, time.Now().UnixMilli(), user, id, kind, surface)
		d.Post("/v1/events", slices.Repeat([]string{line}, n)...)
	}
	post(5, "p", "hit", "click", "home")
	post(1, "p", "hit", "play", "home")
	post(3, "p", "found", "click", "search")
	post(1, "cook", "soup", "like", "home")
	d.Run("import", "features", "video", writeFile(t, "features.csv", "id,boost\ngood,2\n"), "--config", config)
	d.Wait()

	get := func(path string) (a answer) {
		d.Get("/v1/users/"+path, &a)
		return a
	}
	if a := get("new/feed?explain=true").want(t, "hit found good paid soup"); *a.Items[0].Explain.Coarse != 5.51 || a.Items[0].Stats["all"]["viewers"] != 1 {
		t.Errorf("%+v", a.Items[0])
	}
	if a := get("new/feed?by=surface:search&explain=true").want(t, "found good paid hit soup"); !slices.Contains(a.Items[0].Explain.Channels, "popular") {
		t.Errorf("%+v", a.Items[0])
	}
	get("cook/feed?by=surface:home").want(t, "soup hit good paid found")
	if code, body := d.Do(http.MethodDelete, "/v1/users/cook", ""); code >= 300 {
		t.Fatal(code, body)
	}
	d.Wait()
	get("cook/feed?by=surface:home").want(t, "hit good paid found soup")

	for query, want := range map[string]string{
		"by=surface:mail": "has surface:home, surface:search, surface:other", "by=surface": "unknown by", "by=surface:home&by=surface:search": "given 2 times",
	} {
		if code, body := d.Do(http.MethodGet, "/v1/users/cook/feed?"+query, ""); code != http.StatusBadRequest || !strings.Contains(body, want) {
			t.Errorf("%s: %d %s", query, code, body)
		}
	}
}
