package feed_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"freshet/internal/serve/feed"
	"freshet/internal/video"
	"freshet/sinks/index"
)

var errDown = errors.New("down")

func TestANewUserGetsWhatIsPopular(t *testing.T) {
	newWorld().ladder(30).feed(t, "nobody", 4).want(t, "v0 v1 v2 v3")
}

func TestAnEmptyCatalogueGivesAnEmptyList(t *testing.T) {
	made, err := newWorld().funnel(t).Feed(t.Context(), feed.Request{User: "u", Now: now, Limit: 5})
	if err != nil {
		t.Fatal(err)
	}
	if got := string(made.AppendJSON(nil, false)); got != `{"items":[],"stale":false}` {
		t.Fatal(got)
	}
}

func TestHistoryRecallsAndLiftsItsTagsAndAuthors(t *testing.T) {
	w := newWorld().ladder(5)
	w.add("seen", "chef", 1, tagged("food"))
	w.add("same-tag", "other", 80, tagged("cats", "food"))
	w.add("same-author", "chef", 70)
	w.settings.Channels = []feed.Channel{{Kind: "tags"}, {Kind: "authors"}, {Kind: "popular", Limit: 2}}
	w.history["u"] = []string{"seen", "unknown"}

	w.feed(t, "nobody", 4).want(t, "v0 v1")
	a := w.feed(t, "u", 4).want(t, "same-author same-tag v0 v1")
	for i, channel := range []string{"authors", "tags", "popular", "popular"} {
		if e := a.Items[i].Explain; !slices.Equal(e.Channels, []string{channel}) || e.Slot != "ranked" || e.Coarse == nil || e.Fine != nil {
			t.Errorf("item %d is explained as %+v", i, e)
		}
	}
	want := feed.Trace{
		History: 2, Tags: []string{"food"}, Authors: []string{"chef"}, Channels: map[string]int{"tags": 2, "authors": 2, "popular": 2},
		Recalled: 5, Watched: 1, Kept: 4, Order: "coarse",
	}
	if !reflect.DeepEqual(a.Explain, want) {
		t.Errorf("the trace is %+v, want %+v", a.Explain, want)
	}
}

func TestUsersShareTheirQueries(t *testing.T) {
	w := newWorld()
	w.add("1", "a", 1, tagged("food", "travel"))
	w.add("2", "a", 1, tagged("food", "cats"))
	w.history["u"], w.history["v"] = []string{"1"}, []string{"2"}
	w.settings.Channels = []feed.Channel{{Kind: "tags"}, {Kind: "authors"}, {Kind: "fresh", MaxAge: time.Hour}}
	funnel := w.funnel(t)
	ask(t, funnel, feed.Request{User: "u", Now: now, Limit: 5})
	ask(t, funnel, feed.Request{User: "v", Now: now.Add(97 * time.Second), Limit: 5})
	distinct := map[string]bool{}
	for _, q := range w.queries {
		distinct[fmt.Sprint(q)] = true
	}
	if len(w.queries) != 8 || len(distinct) != 5 { // three tags, one author, and fresh
		t.Fatalf("%d queries, of which these differ: %v", len(w.queries), distinct)
	}
}

func TestAChannelKeepsToItsTopTagsAndAge(t *testing.T) {
	w := newWorld()
	w.add("latest", "a", 1, tagged("food"))
	w.add("earlier", "b", 1, tagged("cats"))
	w.add("food", "c", 1, tagged("food"))
	w.add("cats", "d", 1, tagged("cats"))
	w.add("news", "e", 0, tagged("news"), aged(time.Hour))
	w.add("old-news", "f", 9, tagged("news"), aged(3*time.Hour))
	w.history["u"] = []string{"latest", "earlier"}
	w.settings.Channels = []feed.Channel{{Kind: "tags", Top: 1}, {Kind: "popular", Tags: []string{"news"}, MaxAge: 2 * time.Hour}}
	w.feed(t, "u", 9).want(t, "food news")
}

func TestChannelsRunSideBySide(t *testing.T) {
	w := newWorld().ladder(2)
	w.add("seen", "chef", 1, tagged("food"))
	w.history["u"] = []string{"seen"}
	var arrived sync.WaitGroup
	arrived.Add(5)
	all := make(chan struct{})
	go func() { arrived.Wait(); close(all) }()
	w.before = func(ctx context.Context, _ index.Query) error {
		arrived.Done()
		select {
		case <-all:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	w.feed(t, "u", 2).want(t, "v0 v1")
}

func TestWatchedAndExcludedVideosAreRemoved(t *testing.T) {
	w := newWorld().ladder(7)
	w.settings.Score = "click_24h"
	w.history["u"] = []string{"v0", "v2", "v4"}
	w.feed(t, "u", 3, "v1").want(t, "v3 v5 v6")
	w.settings.Watched = 2
	w.feed(t, "u", 3).want(t, "v1 v3 v4")
}

func TestTheScoreOrdersAndKeepLimitsTheCandidates(t *testing.T) {
	w := newWorld().ladder(50)
	w.add("short", "s", 1, tagged("clip"), aged(100*time.Hour), func(v *video.Video) { v.DurationMS = 9 })
	w.settings.Keep, w.settings.Limit = 4, 4
	w.settings.Score = `"clip" in tags ? age_hours * sqrt(duration_ms) : 100*share_1h - click_24h`
	a := w.feed(t, "u", 4).want(t, "short v49 v46 v43")
	e := a.Items[0].Explain
	if *e.Coarse != 300 || e.Variables["age_hours"] != 100.0 || len(e.Variables) != 5 || a.Explain.Recalled != 51 || a.Explain.Kept != 4 {
		t.Fatalf("%+v, in %+v", e, a.Explain)
	}
}

func TestAVideoWithoutAScoreGoesLast(t *testing.T) {
	for _, score := range []string{"1000 / (103 - click_24h)", "log(103 - click_24h) * -1", `click_24h > 102 ? len(tags[0]) : click_24h`} {
		w := newWorld().ladder(3)
		w.settings.Score = score
		if a := w.feed(t, "u", 3).want(t, "v1 v2 v0", "score"); a.Items[2].Explain.Coarse != nil {
			t.Errorf("%s: v0 has a score", score)
		}
	}
}

func TestAnAuthorIsLimitedAndSpreadOut(t *testing.T) {
	w := newWorld().ladder(4)
	for i := range 40 {
		w.add(fmt.Sprint("star", i), "star", int64(1000-i))
	}
	w.settings.Keep, w.settings.Limit = 10, 10 // the star's videos alone could fill what is kept
	w.feed(t, "u", 10).want(t, "star0 v0 star1 v1 v2 v3")
	w.settings.MaxPerAuthor = 0
	w.feed(t, "u", 3).want(t, "star0 star1 star2")
}

func TestBlocks(t *testing.T) {
	w := newWorld().ladder(4)
	w.add("tagged", "t", 900, tagged("fine", "gore"))
	w.add("new", "a1", 0, aged(time.Hour))
	w.settings.Block = feed.Block{Videos: []string{"v0"}, Authors: []string{"a1"}, Tags: []string{"gore"}}
	w.settings.Pins = []feed.Pin{{VideoID: "v1", Position: 1}}
	if a := w.feed(t, "u", 20).want(t, "v2 v3"); a.Explain.Blocked != 4 {
		t.Fatalf("%+v", a.Explain)
	}
	w.entries["v2"].Row.Video = &video.Video{ID: "v2", AuthorID: "a1", Enabled: true} // the index does not have this change yet
	w.feed(t, "u", 20).want(t, "v3")
}

func TestPins(t *testing.T) {
	w := newWorld().ladder(6)
	w.add("promo", "a0", 0)
	w.settings.Channels = []feed.Channel{{Kind: "popular", Limit: 6}}
	w.settings.Pins = []feed.Pin{{VideoID: "promo", Position: 3}, {VideoID: "v4", Position: 1}, {VideoID: "v5", Position: 50}, {VideoID: "nothing", Position: 2}}
	a := w.feed(t, "u", 7).want(t, "v4 v0 promo v1 v2 v3 v5")
	if a.Items[0].Explain.Slot != "pin" || a.Items[2].Explain.Slot != "pin" || a.Items[6].Explain.Slot != "ranked" {
		t.Fatalf("%+v", a.Items)
	}
	w.settings.MaxPerAuthor = 1
	w.feed(t, "u", 4).want(t, "v4 v1 promo v2")
	w.history["u"] = []string{"v4"}
	w.feed(t, "u", 3, "promo").want(t, "v0 v1 v2")
}

func TestTakeDownsBeatPinsAndTheIndex(t *testing.T) {
	for name, takeDown := range map[string]func(w *world, id string){
		"deleted":               func(w *world, id string) { w.entries[id].Row.Video = nil },
		"disabled":              func(w *world, id string) { w.entries[id].Row.Video = &video.Video{ID: id, AuthorID: "a"} },
		"before Redis has seen": func(w *world, id string) { w.takenDown[id] = true },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld().ladder(8)
			w.settings.Pins = []feed.Pin{{VideoID: "v7", Position: 1}}
			funnel, request := w.funnel(t), feed.Request{User: "u", Now: now, Limit: 3}
			ask(t, funnel, request).want(t, "v7 v0 v1")
			for _, id := range []string{"v7", "v0", "v3"} {
				takeDown(w, id)
			}
			ask(t, funnel, request).want(t, "v1 v2 v4")
		})
	}
}

func TestSlotsAreKeptForNewVideos(t *testing.T) {
	w := newWorld().ladder(30)
	w.add("earned", "e", 50, aged(time.Hour))
	w.add("too-old", "o", 0, aged(73*time.Hour))
	w.add("new", "n", 0, aged(71*time.Hour))
	w.settings.Keep, w.settings.Limit, w.settings.New.Every = 10, 10, 3 // by its score it would not be kept
	if a := w.feed(t, "u", 7).want(t, "v0 v1 new v2 v3 v4 v5"); a.Items[2].Explain.Slot != "new" {
		t.Fatalf("%+v", a.Items[2])
	}
	w.settings.Pins = []feed.Pin{{VideoID: "v9", Position: 3}}
	w.feed(t, "u", 5).want(t, "v0 v1 v9 new v2")
	w.settings.New.Every = 0
	w.feed(t, "u", 5).want(t, "v0 v1 v9 v2 v3")
}

func TestEveryNewVideoGetsItsTurn(t *testing.T) {
	w := newWorld().ladder(10)
	for i := range 8 {
		w.add(fmt.Sprint("new", i), fmt.Sprint("n", i), int64(i), aged(time.Hour))
	}
	funnel, shown := w.funnel(t), map[string]int{}
	for user := range 160 {
		shown[ask(t, funnel, feed.Request{User: fmt.Sprint(user), Now: now, Limit: 10}).Items[9].ID]++
	}
	for i := range 8 {
		if n := shown[fmt.Sprint("new", i)]; n < 8 {
			t.Errorf("new%d had %d of 160 slots", i, n)
		}
	}
}

func TestItemsAreWholeAndCurrent(t *testing.T) {
	w := newWorld().ladder(1)
	w.entries["v0"].Row.Video = &video.Video{ID: "v0", AuthorID: "a0", Title: "<b>\"renamed\"", Enabled: true, Attrs: json.RawMessage(`{"n":1.50}`)}
	w.entries["v0"].Stats.Add(now.Unix()/60, []int64{0, 5})
	got := w.feed(t, "u", 1).Items[0]
	if got.Title != "<b>\"renamed\"" || string(got.Attrs) != `{"n":1.50}` || got.Stats["1h"]["click"] != 106 {
		t.Fatalf("%+v", got)
	}
}

func TestNewStatisticsAreNeverHiddenByDecodedOnes(t *testing.T) {
	w := newWorld().ladder(2)
	funnel, request := w.funnel(t), feed.Request{User: "u", Now: now, Limit: 2}
	ask(t, funnel, request).want(t, "v0 v1")
	w.indexed = w.indexed[:1]
	w.add("v1", "a1", 500)
	ask(t, funnel, request).want(t, "v1 v0")
}

func TestFailuresDegradeTheFeed(t *testing.T) {
	setup := func() *world {
		w := newWorld().ladder(3)
		w.add("seen", "chef", 200, tagged("food"))
		w.history["u"] = []string{"seen"}
		return w
	}
	t.Run("history", func(t *testing.T) {
		w := setup()
		w.historyErr = errDown
		w.feed(t, "u", 2).want(t, "seen v0", "history")
	})
	t.Run("Redis", func(t *testing.T) {
		w := setup()
		w.readErr, w.settings.Pins = errDown, []feed.Pin{{VideoID: "v2", Position: 1}}
		if a := w.feed(t, "u", 2).want(t, "v0 v1", "pins", "taste", "videos"); a.Items[0].Title != "Video v0" {
			t.Fatalf("%+v", a.Items[0])
		}
	})
	t.Run("a channel that hangs", func(t *testing.T) {
		w := setup()
		w.settings.Timeout = 20 * time.Millisecond
		w.before = func(ctx context.Context, q index.Query) error {
			if len(q.Tags) == 0 {
				return nil
			}
			<-ctx.Done()
			return ctx.Err()
		}
		w.feed(t, "u", 2).want(t, "v0 v1", "channel tags")
	})
	t.Run("a partial result", func(t *testing.T) {
		w := setup()
		w.partial, w.settings.Channels = true, []feed.Channel{{Kind: "popular"}}
		w.feed(t, "u", 2).want(t, "v0 v1", "channel popular")
	})
	t.Run("a stale search", func(t *testing.T) {
		w := setup()
		for _, w.stale = range []bool{false, true} {
			if a := w.feed(t, "u", 2).want(t, "v0 v1"); a.Stale != w.stale {
				t.Errorf("stale is %v", a.Stale)
			}
		}
	})
	t.Run("every channel", func(t *testing.T) {
		w := setup()
		w.before = func(context.Context, index.Query) error { return errDown }
		if _, err := w.funnel(t).Feed(t.Context(), feed.Request{User: "u", Now: now, Limit: 2}); !errors.Is(err, errDown) {
			t.Fatal(err)
		}
	})
}

func TestBadSettingsAreNamed(t *testing.T) {
	popular := feed.Channel{Kind: "popular"}
	for want, change := range map[string]func(*feed.Settings){
		"feed.score: line 1, column 12: unexpected token":    func(s *feed.Settings) { s.Score = "click_24h +* 2" },
		"feed.score: line 2, column 3: unknown name clik_1h": func(s *feed.Settings) { s.Score = "1\n+ clik_1h" },
		"share_24h":               func(s *feed.Settings) { s.Score = "shares" },
		"unknown name now":        func(s *feed.Settings) { s.Score = "now().Unix()" },
		"must give a number":      func(s *feed.Settings) { s.Score = "click_1h > 1" },
		"the expression is empty": func(s *feed.Settings) { s.Score = " " },
		"feed.limit is 301; it must be from 1 to 300":          func(s *feed.Settings) { s.Limit = 301 },
		"use one of authors, fresh, popular, tags":             func(s *feed.Settings) { s.Channels = []feed.Channel{{Kind: "hot"}} },
		`feed.channels[0]: unknown sort "views"; use one of`:   func(s *feed.Settings) { s.Channels = []feed.Channel{{Kind: "popular", Sort: "views"}} },
		`feed.channels[1]: another channel is named "popular"`: func(s *feed.Settings) { s.Channels = []feed.Channel{popular, popular} },
		"a new user's feed is empty":                           func(s *feed.Settings) { s.Channels = []feed.Channel{{Kind: "tags"}} },
		"the limits are 128 and 50000":                         func(s *feed.Settings) { s.Channels = []feed.Channel{popular, {Kind: "tags", Top: 20, Limit: 5000}} },
		"feed.channels[0]: filter":                             func(s *feed.Settings) { s.Channels = []feed.Channel{{Kind: "popular", Filter: "attrs.rating < 3"}} },
		"feed.pins[0].position is 0":                           func(s *feed.Settings) { s.Pins = []feed.Pin{{VideoID: "7"}} },
		"feed.pins[1]: an earlier pin":                         func(s *feed.Settings) { s.Pins = []feed.Pin{{VideoID: "7", Position: 1}, {VideoID: "8", Position: 1}} },
		"feed.ranker.url must be":                              func(s *feed.Settings) { s.Ranker.URL = "user:secret@localhost" },
		"feed.ranker.token may hold":                           func(s *feed.Settings) { s.Ranker.Token = "secret\n" },
	} {
		s := feed.Defaults()
		change(&s)
		if _, err := feed.New(s, newWorld().schema, priors, nil); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
