package feed_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"freshet/internal/testing/testbed"
	"freshet/sinks/index/filter"
)

// The channels are short, and the videos for adults are the most popular and the newest. So a feed that filtered
// only after its searches would be empty.
var familyFeed = `
feed:
  timeout: 1m
  channels:
    - {kind: tags, limit: 30}
    - {kind: authors}
    - {kind: popular, limit: 30}
    - {kind: fresh, limit: 30, filter: '` + largestFilter("channel") + `'}
  new: {every: 5}
  pins: [{video_id: trailer, position: 1}, {video_id: adult-0, position: 2}, {video_id: banned-0, position: 3}, {video_id: promo, position: 4}]
recall: {ttl: 10m}
`

const family = `attrs.age_rating < 18 && "JP" in attrs.regions && !("spoilers" in tags)`

// largestFilter returns a filter that every video passes, and that is at the limits of depth and of comparisons.
func largestFilter(word string) string {
	text := "duration_ms > 0"
	for i := 1; i < filter.MaxTests; i++ {
		if i < filter.MaxDepth && i%2 == 0 {
			text = fmt.Sprintf("(%s) && duration_ms > %d", text, i)
		} else {
			text = fmt.Sprintf(`%s || "%s-%d" in tags`, text, word, i)
		}
	}
	return text
}

func TestAViewerGetsOnlyWhatTheyMaySee(t *testing.T) {
	d := testbed.Deploy(t, nil)
	process := d.Start("--config", writeFile(t, "freshet.yaml", familyFeed))
	line := func(id, author string, age int, region string, hoursOld int, rest string) string {
		return fmt.Sprintf(`{"id":%q,"author_id":%q,"duration_ms":1000,"published_at":%q,"attrs":{"age_rating":%d,"regions":["KR",%q]}%s}`,
			id, author, time.Now().Add(-time.Duration(hoursOld)*time.Hour).Format(time.RFC3339), age, region, rest)
	}
	bound := func(name string, at time.Time) string {
		return fmt.Sprintf(`,"available_%s":%q`, name, at.Format(time.RFC3339Nano))
	}
	videos := []string{
		line("trailer", "studio", 0, "JP", -72, bound("from", time.Now().Add(72*time.Hour))), line("promo", "studio", 0, "JP", 500, ""),
		line("spoiler", "critic", 0, "JP", 1, `,"tags":["Spoilers"]`), line("abroad", "traveller", 0, "US", 1, ""),
		line("s1e1", "studio", 0, "JP", 500, `,"show_id":"s","episode":1`), line("s1e2", "studio", 18, "JP", 500, `,"show_id":"s","episode":2`),
	}
	var events []string
	event := func(id, rest string) {
		events = append(events, fmt.Sprintf(`{"ts":%d,"video_id":%q,%s}`, time.Now().UnixMilli()-int64(len(events)), id, rest))
	}
	for i := range 40 {
		adult, kids, banned := fmt.Sprint("adult-", i), fmt.Sprint("kids-", i), fmt.Sprint("banned-", i)
		videos = append(videos, line(adult, "by-"+adult, 18, "JP", 2, `,"tags":["cats"]`), line(banned, "troll", 0, "JP", 1, `,"enabled":false`),
			line(kids, "by-"+kids, 6, "JP", 10+2*i, `,"tags":["`+[]string{"Cats", "CATS"}[i%2]+`"]`))
		for _, id := range []string{adult, adult, banned, banned, kids, "trailer", "spoiler", "abroad"} {
			event(id, `"type":"click"`)
		}
	}
	event("adult-7", `"type":"play","user_id":"child","position_ms":5`)
	event("kids-7", `"type":"play","user_id":"child","position_ms":5`)
	event("s1e1", `"type":"play","user_id":"child","position_ms":1000`)
	d.Post("/v1/videos", videos...)
	d.Post("/v1/events", events...)
	d.Wait()

	// The attrs become filterable only after the index was made.
	testbed.Check(t, process.Stop())
	config := writeFile(t, "freshet.yaml", familyFeed+"videos: {fold_tags: true, attrs: {age_rating: age_rating, regions: regions}, filterable: {age_rating: number, regions: keyword}}")
	d.Start("--config", config)
	filtered := "filter=" + url.QueryEscape(family)
	if code, body := d.Do(http.MethodGet, "/v1/users/child/feed?"+filtered, ""); code != http.StatusConflict || !strings.Contains(body, "freshet reindex") {
		t.Fatalf("before the reindex: %d %.300s", code, body)
	}
	d.Run("reindex", "--config", config)

	get := func(user, query string) (a answer) {
		t.Helper()
		if d.Get("/v1/users/"+user+"/feed?explain=true&"+query, &a); len(a.Items) != 20 || a.Degraded != nil {
			t.Fatalf("the feed of %s is %s, with the faults %v", user, a.ids(), a.Degraded)
		}
		return a
	}
	for _, user := range []string{"newcomer", "child", "child"} {
		if ids := get(user, "").ids(); !strings.Contains(ids, "adult-0") || strings.Contains(ids, "trailer") || strings.Contains(ids, "banned") {
			t.Errorf("without a filter, %s gets %s", user, ids)
		}
		a, slots := get(user, filtered), map[string]int{}
		for _, item := range a.Items {
			slots[item.Explain.Slot]++
			if !strings.HasPrefix(item.ID, "kids-") && item.ID != "promo" {
				t.Errorf("%s gets %s in a %s slot", user, item.ID, item.Explain.Slot)
			}
		}
		if slots["pin"] != 1 || slots["new"] != 4 {
			t.Errorf("the slots of %s are %v", user, slots)
		}
		if user == "child" && (!slices.Equal(a.Explain.Tags, []string{"cats"}) || a.Explain.Channels["tags"] != 30) {
			t.Errorf("the spellings of a tag are not one: %+v", a.Explain)
		}
	}

	// One search has both the request's filter and the channel's.
	if a := get("newcomer", "filter="+url.QueryEscape(largestFilter("request"))); a.Explain.Channels["fresh"] != 30 {
		t.Errorf("with the largest filters: %+v", a.Explain)
	}

	t.Run("continue watching", func(t *testing.T) {
		for query, want := range map[string]string{"": "[{adult-7} {kids-7} {s1e2}]", filtered: "[{kids-7}]", "limit=1&" + filtered: "[{kids-7}]"} {
			var row struct {
				Items []struct {
					ID string `json:"video_id"`
				}
			}
			if d.Get("/v1/users/child/continue?"+query, &row); fmt.Sprint(row.Items) != want {
				t.Errorf("%s: %v, want %s", query, row.Items, want)
			}
		}
	})

	t.Run("bad filters", func(t *testing.T) {
		for query, want := range map[string][]string{
			"filter=" + url.QueryEscape("click_1h > 1 && attrs.age < 18"): {"column 17", "attrs.age_rating", "tags"},
			"filter=" + url.QueryEscape("attrs.age_rating <"):             {"column"},
			filtered + "&filter=":                   {"given 2 times"},
			"filter=" + strings.Repeat("(", 20_000): {"the limit is"},
		} {
			for _, route := range []string{"feed", "continue"} {
				code, body := d.Do(http.MethodGet, "/v1/users/child/"+route+"?"+query, "")
				if code != http.StatusBadRequest || slices.ContainsFunc(want, func(part string) bool { return !strings.Contains(body, part) }) {
					t.Errorf("%s?%.60s: %d %.400s", route, query, code, body)
				}
			}
		}
	})

	t.Run("an end needs no write", func(t *testing.T) {
		end := time.Now().Add(3 * time.Second)
		d.Post("/v1/videos", line("promo", "studio", 0, "JP", 500, bound("until", end)), line("kids-0", "by-kids-0", 6, "JP", 10, bound("until", end)))
		d.Wait()
		query := filtered + url.QueryEscape(" && duration_ms > 0") // its searches are not cached yet
		if ids := get("newcomer", query).ids() + " "; time.Now().Before(end) && (!strings.Contains(ids, "promo ") || !strings.Contains(ids, "kids-0 ")) {
			t.Errorf("before the end: %s", ids)
		}
		time.Sleep(time.Until(end))
		for _, query := range []string{query, filtered} {
			if ids := get("newcomer", query).ids() + " "; strings.Contains(ids, "promo ") || strings.Contains(ids, "kids-0 ") {
				t.Errorf("after the end: %s", ids)
			}
		}
	})
}
