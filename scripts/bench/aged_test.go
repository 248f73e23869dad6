package main

import (
	"math"
	"math/rand/v2"
	"testing"

	"freshet/internal/video"
	"freshet/window"
)

func TestASeededWeekHasWhatLiveTrafficWouldLeave(t *testing.T) {
	const now, perMinute = 29_000_017, 2.0
	panes := window.New(len(counters))
	addWeek(panes, rand.New(rand.NewPCG(1, 0)), []byte("7"), perMinute, now)
	var sum counts
	buckets := map[bucket]bool{}
	for pane := range panes.All() {
		sum = sum.plus(counts(pane.Counts))
		for _, b := range bucketsOf(pane.Minute) {
			buckets[b] = b.kept(now)
		}
	}
	var kept [2]int
	for b, is := range buckets {
		if is {
			kept[b.level]++
		}
	}
	if kept[video.Hours] != 168 || kept[video.Minutes] < 50 || kept[video.Minutes] > 70 {
		t.Errorf("it has %v minutes and hours", kept)
	}
	for kind, percent := range kindPercents {
		want := perMinute * float64(now-video.Hours.Oldest(now)) * float64(percent) / 100
		if math.Abs(float64(sum[kind])-want) > 4*math.Sqrt(want) {
			t.Errorf("it has %d of %s, and should have about %.0f", sum[kind], counters[kind], want)
		}
	}
}

func TestPopularityIsWhatRandomRankDraws(t *testing.T) {
	const videos, draws = 20, 100_000
	var drawn [videos]float64
	random := rand.New(rand.NewPCG(1, 0))
	for range draws {
		drawn[randomRank(random, videos)]++
	}
	for rank, n := range drawn {
		if want := draws * popularity(rank, videos); math.Abs(n-want) > 4*math.Sqrt(want) {
			t.Errorf("rank %d was drawn %.0f times, and not about %.0f", rank, n, want)
		}
	}
}
