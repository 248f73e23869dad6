package feed_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"freshet/internal/serve/feed"
	"freshet/internal/video"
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
