package cache_test

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/topics/catalog"
)

// endsIn has the index say that a video ends after d.
func (r *rig) endsIn(d time.Duration, id string) {
	r.index.set(func(x *fakeIndex) { x.spans = map[string]video.Availability{id: {Until: r.now().Add(d).UnixMilli()}} })
}

// rewrite puts videos on the catalog topic. Neither Redis nor the index learns of them.
func (r *rig) rewrite(videos ...video.Video) {
	for i := range videos {
		videos[i].AuthorID, videos[i].Enabled = "1", true
	}
	testbed.Check(r.t, catalog.PutVideos(r.t.Context(), r.log, videos))
}

func (n *node) awaitListed(want int) {
	n.t.Helper()
	await(n.t, "the follower", func() bool { return n.Takedowns.Len() == want })
}

func TestAnEndHoldsInEveryLevel(t *testing.T) {
	r := newRig(t)
	r.endsIn(time.Minute, "b")
	file := filepath.Join(t.TempDir(), "recall.cache")
	local, saved, idle := r.start(), r.start(withFile(file)), r.start()
	local.expect("x", "miss a b c")
	saved.expect("x", "redis a b c")
	idle.expect("x", "redis a b c")
	testbed.Check(t, saved.stop())

	r.advanceClock(time.Minute)
	local.expect("x", "local a c")
	r.start().expect("x", "redis a c")
	r.start(withFile(file)).expect("x", "local a c")
	r.wantSearches(1)

	r.index.fails(errors.New("no index"))
	r.advanceClock(r.settings.TTL)
	idle.expect("x", "stale a c")
	r.start().expect("x", "stale a c")
	r.start(withFile(file)).expect("x", "stale a c")
}

func TestAnEndThatPassesDuringTheSearchHolds(t *testing.T) {
	r := newRig(t)
	r.endsIn(time.Minute, "b")
	n, release, answer := r.start(), r.index.hold(t), make(chan string, 1)
	go func() { answer <- n.ask("x") }()
	r.awaitSearches(1)
	r.advanceClock(time.Minute)
	release()
	if got := <-answer; got != "miss a c" {
		t.Errorf("got %q", got)
	}
}

func TestAvailabilityWrittenAfterTheSearchHoldsWhileTheIndexLags(t *testing.T) {
	r := newRig(t)
	r.index.contains("open", "ended", "embargoed", "new-end", "earlier-end")
	r.endsIn(100*time.Hour, "earlier-end")
	n := r.start()
	n.expect("x", "miss open ended embargoed new-end earlier-end")
	soon := r.now().Add(time.Minute)
	r.rewrite(
		video.Video{ID: "open", AvailableFrom: r.now().Add(-time.Hour)},
		video.Video{ID: "ended", AvailableUntil: r.now()}, video.Video{ID: "embargoed", AvailableFrom: soon},
		video.Video{ID: "new-end", AvailableUntil: soon}, video.Video{ID: "earlier-end", AvailableUntil: soon.Add(time.Minute)},
	)
	n.awaitListed(4)
	n.expect("x", "local open new-end earlier-end")
	n.expect("y", "miss open new-end earlier-end")
	if !n.TakenDown("embargoed") || n.TakenDown("new-end") {
		t.Error("pins would differ from searches")
	}

	r.advanceClock(time.Minute)
	n.expect("x", "local open earlier-end")
	r.start().expect("x", "redis open embargoed earlier-end")
	if n.TakenDown("embargoed") || !n.TakenDown("new-end") {
		t.Error("pins would differ from searches")
	}
	r.advanceClock(time.Minute)
	n.expect("y", "local open")
	r.advanceClock(r.settings.TTL)
	n.expect("x", "miss open embargoed")
}

func TestAShortenedPageKeepsItsCursor(t *testing.T) {
	r := newRig(t)
	r.index.contains("a", "b")
	r.endsIn(time.Minute, "b")
	expect := func(n *node, want string) {
		t.Helper()
		q, err := n.Prepare(index.Query{Limit: 2, Cursor: index.StartCursor})
		testbed.Check(t, err)
		if got := describe(n.Get(t.Context(), q)); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	n := r.start()
	expect(n, "miss a b then next")
	r.advanceClock(time.Minute)
	expect(n, "local a then next")
	testbed.Check(t, catalog.DeleteVideo(t.Context(), r.log, "a"))
	n.awaitListed(1)
	expect(n, "local then next")
	expect(r.start(), "redis then next")
	if result, err := n.Search(t.Context(), index.Query{Limit: 2, Cursor: index.StartCursor}); err != nil || result.NextCursor != "next" {
		t.Errorf("Search gave %+v, %v", result, err)
	}
}

func TestAnswersInTheFirstFormatAreNotTakenOnceVideosHaveAvailability(t *testing.T) {
	r := newRig(t)
	r.start().expect("x", "miss a b c")
	r.rewrite(video.Video{ID: "d", AvailableFrom: r.now().Add(-time.Hour)})
	r.start().expect("x", "miss a b c")
	r.start().expect("x", "redis a b c")
}
