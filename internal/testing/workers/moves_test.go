package workers

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"freshet/internal/testing/testbed"
)

func TestLargeMovesGoAheadAndAWaitHurriesTheSmallOnes(t *testing.T) {
	onRealOrVirtual(t, "moves", func(t *testing.T, r *rig) {
		const videos = 60
		// At these rates the small moves take a minute, and new statistics as much without large_move.
		r.indexing.LargeMove, r.indexing.MinRate, r.indexing.Freshness = 0.1, 1, time.Minute
		r.startAll()
		playAll := func(n int) {
			var lines []string
			for i := range videos {
				lines = append(lines, r.plays(n, fmt.Sprint(i))...)
			}
			r.send(0, lines...)
		}
		current := func(plays int) (n int) {
			found := r.found()
			for i := range videos {
				if slices.Contains(found, fmt.Sprintf("%d/a/%d", i, plays)) {
					n++
				}
			}
			return n
		}
		for i := range videos {
			r.put(fmt.Sprint(i), "a")
		}
		r.put("new", "b")
		r.put("rising", "b")
		playAll(50)
		r.send(0, r.plays(50, "rising")...)
		r.wait()

		playAll(5)
		r.send(0, append(r.plays(1, "new"), r.plays(6, "rising")...)...)
		testbed.Eventually(t, func() error {
			if found := r.found(); !slices.Contains(found, "new/b/1") || !slices.Contains(found, "rising/b/56") {
				return fmt.Errorf("a search finds %q", found)
			}
			return nil
		})
		time.Sleep(3 * r.window.FlushEvery)
		if n := current(55); n > videos/2 {
			t.Errorf("%d of %d small moves did not wait", n, videos)
		}
		if s := r.observer().Collect(t.Context()); s.Index.Due["decay"] == 0 || s.Freshness.Exact <= 0 {
			t.Errorf("the status hides the small moves: %+v, %+v", s.Index.Due, s.Freshness)
		}

		r.wait()
		if n := current(55); n != videos {
			t.Errorf("after the wait, %d of %d videos are exact", n, videos)
		}
	})
}
