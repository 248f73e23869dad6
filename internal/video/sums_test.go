package video

import (
	"math/rand/v2"
	"reflect"
	"testing"
)

// The reader's horizons and event types need not be the shard's.
func TestStoredStatisticsAddUpAsDecodedOnesDo(t *testing.T) {
	horizons := [][]string{nil, {"30d"}, {"all"}, {"30d", "all"}}
	added := [][]string{nil, {"share"}, {"share", "save"}, {"save", "share"}}
	for seed := range uint64(400) {
		r := rand.New(rand.NewPCG(seed, 1))
		draw := func() (Features, Counters) {
			f := FeatureSettings{Horizons: horizons[r.IntN(4)], Dimensions: map[string][]string{"tab": {"1"}}}.Features()
			return f, append(BuiltinCounters(), added[r.IntN(4)]...)
		}
		now := 29_000_000 + r.Int64N(1440)
		counted, stored := draw()
		kept := new(Kept).With(counted.Options(), now-99_000, now-99_000)
		var s Stats
		if _, err := s.Decode(nil, len(stored)); err != nil {
			t.Fatal(err)
		}
		s.Extend(&kept)
		for range r.IntN([]int{6, 100}[r.IntN(2)]) {
			minute, counts := now+10-r.Int64N([]int64{90, 3000, 60_000}[r.IntN(3)]), make([]int64, len(stored))
			counts[r.IntN(len(counts))] = 1 + r.Int64N(300)
			s.Add(minute, counts)
			if seed%2 == 1 {
				s.AddToSegment([]string{"tab:1", "tab:other", "gone:1"}[r.IntN(3)], minute, counts)
			}
		}
		s.Trim(now)
		data := s.Append(nil, s.NextChange(now))
		for _, later := range []int64{0, 0, 0, -3, 70, 20_000} {
			f, counters := draw()
			got := f.NewTotals(counters)
			if err := got.AddStored(data, now+later, stored, &kept, new(Stats)); err != nil {
				t.Fatal(err)
			}
			if want := s.Totals(now+later, stored, counters, f); !reflect.DeepEqual(got, want) {
				t.Fatalf("seed %d, %d minutes later: got %+v, want %+v", seed, later, got, want)
			}
		}
	}
}
