package shard_test

import (
	"testing"

	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sinks/shard"
)

const now = 30_000_000

// counts are what a video had ten hours ago, and has in the present minute.
type counts struct{ earlier, recent [video.Builtin]int64 }

// store writes the statistics of video "7", and returns the class in which they are queued for the index "x".
func (s *oneShard) store(c counts) shard.Class {
	s.t.Helper()
	var stats video.Stats
	_, err := stats.Decode(nil, video.Builtin)
	check(s.t, err)
	stats.Add(now-600, c.earlier[:])
	stats.Add(now, c.recent[:])
	var b shard.Batch
	var moves shard.Moves
	s.head.Clock, s.head.Offsets.Deltas = now, s.head.Offsets.Deltas+1
	b.PutStats("7", stats.Append(nil, 0))
	moves.Add("7", &stats, &s.head)
	check(s.t, s.writer.QueueMoves(s.t.Context(), &b, &moves, 0.1))
	check(s.t, s.writer.Write(s.t.Context(), s.head, nil, &b))
	if s.summary("x").Backlogs[0][shard.Stats].Due > 0 {
		return shard.Stats
	}
	return shard.Decay
}

func (s *oneShard) index(baselines shard.Baselines) {
	for _, class := range []shard.Class{shard.Stats, shard.Decay} {
		taken := s.take("x", class)
		for i := range taken {
			taken[i].Baselines = baselines
		}
		check(s.t, s.Ack(s.t.Context(), taken))
	}
}

func TestWhichMovesAreLarge(t *testing.T) {
	type row = [video.Builtin]int64
	s := newOneShard(t, testbed.Redis(t))
	s.put("a", "7")
	check(t, s.SetTargets(t.Context(), 0, []string{"x"}))
	week := row{video.Exposure: 9000, video.Click: 900, video.Play: 900}
	for name, c := range map[string]struct {
		from, to counts
		want     shard.Class
	}{
		"a tenth":                {counts{week, row{video.Click: 100}}, counts{week, row{video.Click: 110}}, shard.Decay},
		"over a tenth":           {counts{week, row{video.Click: 100}}, counts{week, row{video.Click: 111}}, shard.Stats},
		"a fall":                 {counts{week, row{video.Click: 100}}, counts{week, row{video.Click: 89}}, shard.Stats},
		"two clicks":             {counts{earlier: week}, counts{week, row{video.Click: 2}}, shard.Decay},
		"three clicks":           {counts{earlier: week}, counts{week, row{video.Click: 3}}, shard.Stats},
		"eight exposures":        {counts{earlier: week}, counts{week, row{video.Exposure: 8}}, shard.Decay},
		"nine exposures":         {counts{earlier: week}, counts{week, row{video.Exposure: 9}}, shard.Stats},
		"one long play":          {counts{earlier: week}, counts{week, row{video.Play: 1, video.PlayMS: 60_000}}, shard.Decay},
		"the first like":         {counts{earlier: week}, counts{week, row{video.Like: 1}}, shard.Stats},
		"late events in the day": {counts{earlier: row{video.Click: 100}}, counts{earlier: row{video.Click: 120}}, shard.Stats},
	} {
		s.store(c.from)
		s.index(shard.UpdateBaselines)
		if got := s.store(c.to); got != c.want {
			t.Errorf("%s is queued as %v, want %v", name, got, c.want)
		}
		if sum := s.summary("x"); sum.HasSmallMoves(0, sum.Offsets) != (c.want == shard.Decay) {
			t.Errorf("%s leaves the shard at %+v", name, sum)
		}
		s.index(shard.UpdateBaselines)
	}
}

func TestOnlyWritesToTheServingIndexMoveTheBaseline(t *testing.T) {
	s := newOneShard(t, testbed.Redis(t))
	s.put("a", "7")
	check(t, s.SetTargets(t.Context(), 0, []string{"x"}))
	for i, step := range []struct {
		exposures int64
		want      shard.Class
		then      shard.Baselines
	}{
		{100, shard.Stats, shard.UpdateBaselines},
		{106, shard.Decay, shard.UpdateBaselines},
		{112, shard.Decay, shard.LeaveBaselines},
		{118, shard.Stats, shard.UpdateBaselines},
		{119, shard.Decay, shard.DropBaselines},
		{120, shard.Stats, shard.DropBaselines},
	} {
		if got := s.store(counts{recent: [video.Builtin]int64{video.Exposure: step.exposures}}); got != step.want {
			t.Errorf("step %d is queued as %v, want %v", i, got, step.want)
		}
		s.index(step.then)
	}
}
