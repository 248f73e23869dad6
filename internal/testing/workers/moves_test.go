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
		await := func(author string, want ...string) {
			t.Helper()
			testbed.Eventually(t, func() error {
				if got := r.found(author); !slices.Equal(got, want) {
					return fmt.Errorf("a search finds %q, want %q", got, want)
				}
				return nil
			})
		}
		current := func(plays int) (n int) {
			found := r.found("a")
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

		// Each step of the rising video is small. They add up against what its document has.
		playAll(5)
		r.send(0, r.plays(1, "new")...)
		for range 3 {
			r.send(0, r.plays(2, "rising")...)
			time.Sleep(2 * r.window.FlushEvery)
		}
		r.send(0, r.plays(10, "rising")...)
		await("b", "new/b/1", "rising/b/66")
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
