package eval

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"freshet/internal/serve/feed"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/pipelines/jobs/importer"
	"freshet/sinks/index"
)

var start = time.Date(2024, 3, 1, 0, 0, 0, 0, time.UTC)

func click(at time.Duration, user, id any) string {
	return fmt.Sprintf(`{"ts":%d,"user_id":"%v","video_id":"%v","type":"click","position_ms":1}`, start.Add(at).UnixMilli(), user, id)
}

func row(id, author, tag any, published time.Duration) string {
	return fmt.Sprintf(`{"id":"%v","author_id":"%v","tags":["%v"],"published_at":%q}`, id, author, tag, start.Add(published).Format(time.RFC3339))
}

func load(t *testing.T, events, videos []string, dimensions ...video.Dimension) *Log {
	t.Helper()
	log, err := tryLoad(t, events, videos, dimensions)
	testbed.Check(t, err)
	return log
}

func tryLoad(t *testing.T, events, videos []string, dimensions video.Dimensions) (*Log, error) {
	t.Helper()
	write := func(lines []string) string {
		if lines == nil {
			return ""
		}
		path := filepath.Join(t.TempDir(), "file.jsonl")
		testbed.Check(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600))
		return path
	}
	return Load(t.Context(), importer.Options{Path: write(events), Counters: video.BuiltinCounters()}, write(videos), `user_id == "bot"`, dimensions)
}

func options(limit int, from time.Duration) Options {
	o := Options{Feed: feed.Defaults(), Priors: index.DefaultPriors(), From: start.Add(from), Lead: time.Minute}
	o.Feed.Limit = limit
	return o
}

func run(t *testing.T, log *Log, o Options) *Report {
	t.Helper()
	report, err := Run(t.Context(), log, o)
	testbed.Check(t, err)
	return report
}

// randomLog returns clicks between two times, and videos that are published between them.
func randomLog(r *rand.Rand, from, until time.Duration, firstID int) (events, videos []string) {
	when := func() time.Duration { return from + time.Duration(r.Int64N(int64(until-from))) }
	for id := firstID; id < firstID+30; id++ {
		videos = append(videos, row(id, r.IntN(12), r.IntN(4), when()))
	}
	for range 400 {
		events = append(events, click(when(), r.IntN(25), r.IntN(1+r.IntN(firstID+30))))
	}
	return events, videos
}

// Two logs that differ only from some moment on must give the same feeds, scores and baselines up to it.
func TestNothingLeaksFromTheFuture(t *testing.T) {
	const moment = 30 * time.Hour
	past, catalogue := randomLog(rand.New(rand.NewPCG(1, 1)), 0, moment, 0)
	// A catalogue exported later says that a video has been disabled, and another published anew.
	past = append(past, click(time.Hour, "x", "disabled"), click(time.Hour, "x", "moved"))
	for _, withCatalogue := range []bool{true, false} {
		var want []string
		for seed := range uint64(3) {
			r := rand.New(rand.NewPCG(2, seed))
			future, later := randomLog(r, moment, moment+3*time.Minute, 30)
			events := slices.Concat(past, future)
			for user := range 25 {
				// These are scored on feeds made at the moment, by which time their future has begun.
				events = append(events, click(moment+90*time.Second, fmt.Sprint(user), r.IntN(60)), click(moment, user, r.IntN(60)))
			}
			r.Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
			var videos []string
			if withCatalogue {
				videos = slices.Concat(later, catalogue, []string{
					fmt.Sprintf(`{"id":"disabled","author_id":"d","enabled":%v}`, seed == 0), row("moved", "m", 1, moment+time.Duration(seed)*time.Hour),
				})
			}
			log, o := load(t, events, videos), options(10, moment-4*time.Hour)
			clicks, _, err := log.clicks(o)
			testbed.Check(t, err)
			offered := map[string]bool{}
			testbed.Check(t, replay(t.Context(), log, o, clicks, func(tr trial) {
				if at := timeOf(tr.click).Sub(start); at < moment || at == moment+90*time.Second {
					offered[fmt.Sprint(at, log.users[tr.click.user], tr.lists, string(tr.feed.AppendJSON(nil, true)))] = true
				}
			}))
			var got []string
			for text := range offered {
				got = append(got, text)
			}
			if slices.Sort(got); seed == 0 {
				want = got
			}
			if len(got) < 50 || !slices.Equal(got, want) {
				t.Fatalf("with a catalogue: %v; future %d changed the past's %d feeds", withCatalogue, seed, len(got))
			}
		}
	}
}

func TestAClickNeverPredictsItself(t *testing.T) {
	var events []string
	for minute := range 30 {
		for user := range 5 { // each minute, a crowd clicks a video that nobody has seen before
			events = append(events, click(time.Duration(minute)*time.Minute+time.Duration(user)*time.Second, fmt.Sprint(minute, "-", user), minute))
		}
	}
	o := options(20, 0)
	o.Lead = 0
	report := run(t, load(t, events, nil), o)
	for _, result := range report.Results {
		if result.Hits != 0 || result.Videos == 0 || report.Clicks != 150 {
			t.Errorf("%+v, of %d clicks", result, report.Clicks)
		}
	}
	if !strings.Contains(report.String(), "Without --videos") {
		t.Error(report)
	}
}

func TestFiguresOfASmallLog(t *testing.T) {
	videos := []string{row("hit", "a", "news", -time.Hour), row("soup", "b", "food", -time.Hour), row("stew", "c", "food", -time.Hour), "{"}
	events := []string{
		click(0, "p", "hit"), click(0, "q", "hit"), click(0, "r", "hit"), click(0, "p", "stew"), click(0, "q", "stew"), click(0, "cook", "soup"),
		click(time.Hour, "cook", "stew"),    // only the feed has it first
		click(time.Hour, "newcomer", "hit"), // all have it first
		click(time.Hour, "r", "stew"),       // so too, as r has watched the hit
		click(time.Hour, "p", "unlisted"),
	}
	log, o := load(t, events, videos), options(1, time.Hour)
	report := run(t, log, o)
	if want := (Result{Name: "feed", Hits: 3, HitRate: 0.75, KnownUserHitRate: 2.0 / 3, NewUserHitRate: 1, NDCG: 0.75, Videos: 3}); report.Results[0] != want {
		t.Errorf("got %+v, want %+v", report.Results[0], want)
	}
	if day := report.Results[2]; day.Name != "popular by click_24h" || day.Hits != 2 || day.FeedLead != 0.25 || math.Abs(day.Margin-0.4244) > 1e-4 {
		t.Errorf("%+v", day)
	}
	if text := report.String(); report.Recall != 0.75 || !strings.Contains(text, "1 rejected in 4 rows") || !strings.Contains(text, "1 of the clicks are on videos that the catalogue lacks") {
		t.Error(text)
	}
	o.Feed.Block.Tags = []string{"food"}
	if hits := run(t, log, o).Results[0].Hits; hits != 1 {
		t.Errorf("%d hits with a block configured", hits)
	}
	o.From = start.Add(2 * time.Hour)
	if _, err := Run(t.Context(), log, o); err == nil || !strings.Contains(err.Error(), "the log runs from 2024-03-01T00:00:00Z to 2024-03-01T01:00:00Z") {
		t.Error(err)
	}
}

// The world updates its totals and orders piecemeal. They must equal those worked out from scratch.
func TestSearchesMatchARecount(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 3))
	events, videos := randomLog(r, 0, 200*time.Hour, 0)
	log := load(t, events, videos)
	w, err := newWorld(log, options(1, 0))
	testbed.Check(t, err)
	for minute := start.Unix() / 60; minute < start.Unix()/60+400*60; minute += 1 + r.Int64N(150) {
		testbed.Check(t, w.advance(minute))
		horizon := r.IntN(video.BuiltinHorizons)
		q := index.Query{Sort: "click_" + video.HorizonNames[horizon], Limit: 12, Tags: [][]string{nil, {"1"}, {"0", "2"}}[r.IntN(3)]}
		since := []int64{minute - 59, (minute/60 - 23) * 60, (minute/60 - 167) * 60}[horizon]
		clicks, exists := map[string]int64{}, map[string]bool{}
		for _, e := range log.events {
			if id := log.videos[e.video].ID; e.ts < minute*60_000 {
				if exists[id] = true; e.ts >= since*60_000 {
					clicks[id]++
				}
			}
		}
		var want, got []string
		for _, v := range log.videos {
			if (exists[v.ID] || v.PublishedAt.Before(w.Now())) && (q.Tags == nil || slices.Contains(q.Tags, v.Tags[0])) {
				want = append(want, v.ID)
			}
		}
		slices.SortFunc(want, func(a, b string) int { return cmp.Or(cmp.Compare(clicks[b], clicks[a]), cmp.Compare(a, b)) })
		found, err := w.Search(t.Context(), q)
		testbed.Check(t, err)
		for _, v := range found.Videos {
			if got = append(got, v.ID); v.Stats.Counts[horizon][video.Click] != clicks[v.ID] {
				t.Fatalf("at %v, video %s has %v, want %d for %s", w.Now(), v.ID, v.Stats, clicks[v.ID], q.Sort)
			}
		}
		if want = want[:min(len(want), q.Limit)]; !reflect.DeepEqual(got, want) {
			t.Fatalf("at %v, %+v found %v, want %v", w.Now(), q, got, want)
		}
	}
}

func TestRepeatsAndDroppedEventsAreLeftOut(t *testing.T) {
	shown := fmt.Sprintf(`{"ts":%d,"event_id":"m1","user_id":"u","video_id":["1","2"],"type":"exposure"}`, start.UnixMilli())
	log := load(t, []string{shown, "[" + click(0, "u", 1) + "," + shown + "]", click(0, "u", 1), click(0, "bot", 1)}, nil)
	counts := map[int8]int{}
	for _, e := range log.events {
		counts[e.counter]++
	}
	if len(log.events) != 4 || counts[video.Exposure] != 2 || counts[video.Click] != 2 {
		t.Errorf("got %v by counter", counts)
	}
}

func TestAReplayObeysFiltersAvailabilityAndFoldedTags(t *testing.T) {
	log := load(t, []string{click(time.Hour, "u", "upper"), click(3*time.Hour, "v", "upper")},
		[]string{row("upper", "a", "NEWS", 0), row("ending", "b", "news", 0), row("unwanted", "c", "news", 0), row("other", "d", "food", 0)})
	log.videos[log.videoOf["ending"]].AvailableUntil = start.Add(2 * time.Hour)
	o := options(9, 0)
	o.Schema.FoldTags, o.Feed.Channels = true, []feed.Channel{{Kind: "popular", Tags: []string{"News"}, Filter: `author_id != "c"`}}
	var feeds [][]string
	testbed.Check(t, replay(t.Context(), log, o, log.events, func(tr trial) { feeds = append(feeds, tr.lists[0]) }))
	if got := fmt.Sprint(feeds); got != "[[ending upper] [upper]]" {
		t.Errorf("the feeds are %s", got)
	}
}
