package viewers

import (
	"maps"
	"math/rand/v2"
	"testing"

	"freshet/internal/video"
)

func TestARecountGivesTheSketchesOfThePlaysThatRemain(t *testing.T) {
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 0))
		reach, now := video.Reach(1+seed%2), start+random.Int64N(1440)
		age := func() int64 { return random.Int64N([]int64{20, 200, 12_000, 60_000}[random.IntN(4)]) }
		plays := func() (panes []pane) {
			for range 12 {
				first := random.IntN(3000)
				panes = append(panes, playsOf(first, first+random.IntN([]int{5, 100, 1500}[seed/2%3]), now-age())...)
			}
			return panes
		}
		since := now - age()
		from, to := max(reach.Oldest(now), SpanStart(since, now, reach)), reach.BucketEnd(max(since+1, now+10-age()), now)
		got, recount := newStored(t, reach), Recount{Now: now, Reach: reach}
		old, later := plays(), plays()
		got.update(now, old...)
		remain := later
		for _, p := range old {
			if p.minute < from || p.minute >= to {
				remain = append(remain, p)
			}
		}
		for _, p := range plays() {
			if from <= p.minute && p.minute < to {
				remain = append(remain, p)
				recount.Add(p.key, p.minute)
			}
		}
		for _, p := range later {
			recount.AddLater(p.key, p.minute)
		}
		var corrections []pane
		got.check(recount.Corrections(got.set(), got.values, from, to, func(key []byte, minute int64) {
			corrections = append(corrections, pane{video.ParseKey(key), minute})
		}))
		got.update(now, later...)
		got.update(now, corrections...)
		want := newStored(t, reach)
		if want.update(now, remain...); !maps.Equal(got.values, want.values) {
			t.Errorf("seed %d: the viewers are %v, want %v", seed, got.viewers, want.viewers)
		}
	}
}
