package feed_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"freshet/internal/serve/feed"
	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/index/filter"
	"freshet/sinks/shard"
)

func from(at time.Time) func(*video.Video)  { return func(v *video.Video) { v.AvailableFrom = at } }
func until(at time.Time) func(*video.Video) { return func(v *video.Video) { v.AvailableUntil = at } }

// The world's searches ignore availability, as an answer that was cached before a video's end does.
func TestNoStageShowsAnUnavailableVideo(t *testing.T) {
	w := newWorld().ladder(4)
	w.add("last-moment", "a", 990, until(now.Add(time.Millisecond)))
	w.add("first-moment", "b", 980, from(now))
	w.add("ended", "c", 999, until(now))
	w.add("early", "d", 999, from(now.Add(time.Millisecond)))
	w.add("new", "e", 0, aged(time.Hour), until(now))
	w.add("pin", "f", 0, from(now.Add(time.Hour)))
	w.settings.New.Every, w.settings.Pins = 2, []feed.Pin{{VideoID: "pin", Position: 1}}
	w.settings.Keep, w.settings.Limit = 4, 4 // they must not take up the shortlist either
	w.feed(t, "u", 4).want(t, "last-moment first-moment v0 v1")
	w.readErr = errDown
	w.feed(t, "u", 4).want(t, "last-moment first-moment v0 v1", "pins", "videos")
}

func TestAnEndThatTheIndexLacksHolds(t *testing.T) {
	w := newWorld().ladder(3)
	w.entries["v0"].Row.Video = &video.Video{ID: "v0", AuthorID: "a0", Enabled: true, AvailableUntil: now}
	w.feed(t, "u", 2).want(t, "v1 v2")
}

func TestAVideoThatEndsDuringARequestIsLeftOut(t *testing.T) {
	for _, failure := range []error{nil, errDown} {
		w, clock := newWorld().ladder(3), now
		w.add("hit", "a", 999, until(now.Add(time.Second)))
		w.add("pin", "b", 0, until(now.Add(time.Second)))
		w.settings.Pins = []feed.Pin{{VideoID: "pin", Position: 1}}
		backends := w.backends()
		backends.Now = func() time.Time { return clock }
		backends.Read = func(ctx context.Context, ids ...string) ([]shard.Entry, error) {
			if ids[0] != "pin" {
				clock, w.readErr = now.Add(2*time.Second), failure
			}
			return w.backends().Read(ctx, ids...)
		}
		if got := ask(t, w.funnelOver(t, backends), feed.Request{User: "u", Now: now, Limit: 3}).ids(); got != "v0 v1 v2" {
			t.Errorf("when the slow read gives %v, the feed is %s", failure, got)
		}
	}
}

func TestThePageIsFullHoweverManyVideosHaveGone(t *testing.T) {
	w := newWorld().ladder(100)
	for i := range 97 {
		w.takenDown[fmt.Sprint("v", i)] = true
		w.add(fmt.Sprint("new", i), fmt.Sprint("n", i), 0, aged(time.Hour))
		w.takenDown[fmt.Sprint("new", i)] = true
	}
	w.settings.Keep, w.settings.New.Every = 100, 2
	w.feed(t, "u", 3).want(t, "v97 v98 v99")
}

func rated(age int) func(*video.Video) {
	return func(v *video.Video) { v.Attrs = fmt.Appendf(nil, `{"age":%d}`, age) }
}

func (w *world) parse(t testing.TB, text string) *filter.Node {
	t.Helper()
	n, err := w.schema.ParseFilter(text)
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func (w *world) filtered(t *testing.T, text string, limit int) answer {
	t.Helper()
	return ask(t, w.funnel(t), feed.Request{User: "u", Now: now, Limit: limit, Filter: w.parse(t, text)})
}

// mostlyAdult has, for every channel and slot, a video for adults that would win it and one for children that would not.
func mostlyAdult() *world {
	w := newWorld()
	w.add("seen", "chef", 0, tagged("food"), rated(18))
	for i, age := range []int{18, 6} {
		name, clicks := []string{"adult-", "kids-"}[i], int64(1000-900*i)
		w.add(name+"hit", name+"a", 9*clicks, rated(age))
		w.add(name+"tag", name+"b", clicks, rated(age), tagged("food"))
		w.add(name+"author", "chef", clicks/10, rated(age), aged(time.Duration(100+i)*time.Hour))
		w.add(name+"new", name+"c", 0, rated(age), aged(time.Duration(1+i)*time.Hour))
		w.add(name+"pin", name+"d", 0, rated(age))
		w.settings.Pins = append(w.settings.Pins, feed.Pin{VideoID: name + "pin", Position: 1 + i})
	}
	w.history["u"], w.settings.Score, w.settings.New.Every = []string{"seen"}, "click_24h", 3
	w.settings.Channels = []feed.Channel{{Kind: "tags", Limit: 1}, {Kind: "authors", Limit: 1}, {Kind: "popular", Limit: 1}, {Kind: "fresh", Limit: 1}}
	return w
}

func TestEveryChannelAndSlotObeysTheFilter(t *testing.T) {
	w := mostlyAdult()
	w.feed(t, "u", 9).want(t, "adult-pin kids-pin adult-new adult-hit adult-tag adult-author")
	w.filtered(t, "attrs.age < 18", 9).want(t, "kids-hit kids-pin kids-new kids-tag kids-author")
	w.filtered(t, "attrs.age < 18 && click_1h > 0", 9).want(t, "kids-hit kids-tag kids-author")
	w.filtered(t, "attrs.age < 3", 9).want(t, "")

	// The index does not have these changes yet.
	w.entries["kids-hit"].Row.Video = &video.Video{ID: "kids-hit", AuthorID: "a", Enabled: true, Attrs: []byte(`{"age":18}`)}
	w.entries["kids-pin"].Row.Video = &video.Video{ID: "kids-pin", AuthorID: "b", Enabled: true, Attrs: []byte(`{"age":"R"}`)}
	w.filtered(t, "!(attrs.age >= 18)", 9).want(t, "kids-tag kids-author kids-new")
}

func TestADegradedFeedObeysTheFilter(t *testing.T) {
	w := mostlyAdult()
	w.readErr = errDown
	w.filtered(t, "attrs.age < 18", 9).want(t, "kids-hit kids-new", "pins", "taste", "videos")
	w.readErr, w.historyErr = nil, errDown
	w.filtered(t, "attrs.age < 18", 9).want(t, "kids-hit kids-pin kids-new", "history")
}

func TestAChannelsFilterNarrowsTheRequests(t *testing.T) {
	w := mostlyAdult()
	w.settings.Pins, w.settings.Channels = nil, []feed.Channel{{Kind: "popular", Limit: 1}, {Kind: "popular", Name: "food", Limit: 1, Filter: `"food" in tags`}}
	w.feed(t, "u", 9).want(t, "adult-hit adult-tag")
	w.filtered(t, "attrs.age < 18", 9).want(t, "kids-hit kids-tag")
}

func TestAFilterThatTheIndexCannotAnswer(t *testing.T) {
	w := mostlyAdult()
	w.settings.Channels = []feed.Channel{{Kind: "popular", Limit: 1}, {Kind: "fresh", Filter: "attrs.age < 18"}}
	w.before = func(_ context.Context, q index.Query) error {
		if q.Filter != nil {
			return index.ErrNeedsReindex
		}
		return nil
	}
	w.feed(t, "u", 9).want(t, "adult-pin kids-pin adult-hit", "channel fresh")

	w.before = func(_ context.Context, q index.Query) error {
		if q.Limit == 1 {
			return errDown
		}
		return index.ErrNeedsReindex
	}
	if _, err := w.funnel(t).Feed(t.Context(), feed.Request{User: "u", Now: now, Limit: 9, Filter: w.parse(t, "attrs.age < 18")}); !errors.Is(err, index.ErrNeedsReindex) {
		t.Fatal(err)
	}
}
