package eval

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"freshet/internal/testing/testbed"
	"freshet/internal/video"
)

var allFeatures = video.FeatureSettings{
	Horizons: []string{"30d", "all"}, Dimensions: map[string][]string{"country": {"jp"}, "surface": {"0", "1"}},
	Of: []string{"author", "user"}, Viewers: true,
}

// act returns an event with no position, and with an attr that is different each time.
func act(at time.Duration, user, id any, kind string, surface int) string {
	return fmt.Sprintf(`{"ts":%d,"user_id":"%v","video_id":"%v","type":%q,"attrs":{"request":"%v %v","surface":%d}}`,
		start.Add(at).UnixMilli(), user, id, kind, user, at, surface)
}

func withFeatures(o Options, settings video.FeatureSettings) Options {
	o.Schema.Features, o.Weights, o.By = settings.Features(), settings.WeightsOf(video.BuiltinCounters()), "surface"
	return o
}

// The score's variables must equal a recount of the events before the feed's minute, so nothing later leaks in either.
func TestTheScoreSeesTheFeaturesOfItsMinute(t *testing.T) {
	type happening struct {
		at                   time.Duration
		user, video, surface int
		kind                 string
	}
	r := rand.New(rand.NewPCG(4, 4))
	var all []happening
	var events, videos []string
	for id := range 8 {
		videos = append(videos, row(id, id%3, id%2, -time.Hour))
	}
	for range 500 {
		h := happening{time.Duration(r.Int64N(int64(40 * 24 * time.Hour))), r.IntN(6), r.IntN(8), r.IntN(3), []string{"click", "play"}[r.IntN(2)]}
		all, events = append(all, h), append(events, act(h.at, h.user, h.video, h.kind, h.surface))
	}
	o := withFeatures(options(8, 0), allFeatures)
	o.Sample, o.Feed.MaxPerAuthor = 40, 0
	o.Feed.Score = "click_all + click_30d + by_click_7d + author_click_30d + user_click_24h + viewers_7d"
	log := load(t, events, videos, o.Schema.Features.Dimensions...)
	if len(log.attrs) != 3 {
		t.Errorf("the log keeps %d attrs for 3 combinations", len(log.attrs))
	}
	clicks, _, err := log.clicks(o)
	testbed.Check(t, err)
	testbed.Check(t, replay(t.Context(), log, o, clicks, func(tr trial) {
		click := all[slices.IndexFunc(all, func(h happening) bool { return start.Add(h.at).UnixMilli() == tr.click.ts })]
		minute := (tr.click.ts - o.Lead.Milliseconds()) / 60_000
		if want := "surface:" + []string{"0", "1", "other"}[click.surface]; tr.segment != want || len(tr.feed.Items) != 8 {
			t.Fatalf("a click on %s got %d items for %s", want, len(tr.feed.Items), tr.segment)
		}
		for id := range 8 {
			want, viewers := map[string]int{}, map[int]bool{}
			for _, h := range all {
				at := start.Add(h.at).Unix() / 60
				add := func(name string, horizon int, condition bool) {
					if condition && h.kind == "click" && at < minute && at >= video.HorizonStart(horizon, minute) {
						want[name]++
					}
				}
				add("click_all", video.AllTime, h.video == id)
				add("click_30d", video.LastMonth, h.video == id)
				add("by_click_7d", video.LastWeek, h.video == id && h.surface == click.surface)
				add("author_click_30d", video.LastMonth, h.video%3 == id%3)
				add("user_click_24h", video.LastDay, h.user == click.user)
				if h.video == id && h.kind == "play" && at < minute && at >= video.HorizonStart(video.LastWeek, minute) {
					viewers[h.user] = true
				}
			}
			variables := fmt.Sprintf(`"variables":{"author_click_30d":%d,"by_click_7d":%d,"click_30d":%d,"click_all":%d,"user_click_24h":%d,"viewers_7d":%d}`,
				want["author_click_30d"], want["by_click_7d"], want["click_30d"], want["click_all"], want["user_click_24h"], len(viewers))
			_, item, _ := strings.Cut(string(tr.feed.AppendJSON(nil, true)), fmt.Sprintf(`{"id":"%d"`, id))
			if item, _, _ = strings.Cut(item, `{"id":`); !strings.Contains(item, variables) {
				t.Fatalf("at minute %d, video %d lacks %s:\n%s", minute, id, variables, item)
			}
		}
	}))
}

func TestFiguresBySurfaceAndProfile(t *testing.T) {
	videos := []string{row("hit", "a", "news", -time.Hour), row("niche", "b", "art", -time.Hour), row("soup", "c", "food", -time.Hour)}
	events := []string{
		act(0, "p", "hit", "click", 0), act(0, "q", "hit", "click", 0), act(0, "r", "niche", "click", 1), act(0, "cook", "soup", "like", 0),
		act(time.Hour, "s", "niche", "click", 1),   // only its surface has it first
		act(time.Hour, "cook", "soup", "click", 7), // only a taste for food has it first
	}
	surface := video.FeatureSettings{Dimensions: allFeatures.Dimensions}
	for want, settings := range map[string]video.FeatureSettings{"[1 0 0 0 1 1 1]": surface, "[2 0 0 0 1 1 1]": allFeatures} {
		o := withFeatures(options(1, time.Hour), settings)
		report := run(t, load(t, events, videos, o.Schema.Features.Dimensions...), o)
		var hits []int
		for _, result := range report.Results {
			hits = append(hits, result.Hits)
		}
		if fmt.Sprint(hits) != want || report.By != "surface" || report.Results[5].Name != "popular by click_24h per surface" {
			t.Errorf("want the hits %s:\n%s", want, report)
		}
	}

	o := withFeatures(options(1, time.Hour), surface)
	o.By = ""
	if report := run(t, load(t, events, videos, o.Schema.Features.Dimensions...), o); !strings.Contains(report.String(), "No click has a value of country") {
		t.Error(report)
	}
	o.By = "surface:0"
	if err := o.Validate(); err == nil || !strings.Contains(err.Error(), "name a dimension") {
		t.Error(err)
	}
}

func TestALogWithNothingLeftIsRefused(t *testing.T) {
	if _, err := tryLoad(t, []string{click(0, "bot", 1)}, nil, nil); err == nil || !strings.Contains(err.Error(), "drop_if leaves out every event") {
		t.Error(err)
	}
}
