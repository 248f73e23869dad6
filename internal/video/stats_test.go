package video

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

// Stats are stored and loaded again at every step, and touched only when they ask to be, as a shard does.
func TestStatsEqualAPlainRecount(t *testing.T) {
	counters := BuiltinCounters()
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		now, byMinute := 29_000_000+r.Int64N(1440), map[int64]int64{}
		recount := func(now int64) (want [BuiltinHorizons]int64) {
			for minute, n := range byMinute {
				for h, horizon := range horizons[:BuiltinHorizons] {
					if age := now/horizon.level.Length() - minute/horizon.level.Length(); age >= 0 && age < horizon.span {
						want[h] += n
					}
				}
			}
			return want
		}
		var s Stats
		var stored []byte
		for range 60 {
			if _, err := s.Decode(stored, Builtin); err != nil {
				t.Fatal(err)
			}
			for range r.IntN(3) {
				minute, n := now+10-r.Int64N([]int64{20, 200, 12_000}[r.IntN(3)]), 1+r.Int64N(9)
				s.Add(minute, []int64{Click: n, PlayMS: 0})
				byMinute[minute] += n
			}
			s.Trim(now)
			got, want := s.Totals(now, counters, counters, Features{}), recount(now)
			for h := range BuiltinHorizons {
				if got.Counts[h][Click] != want[h] {
					t.Fatalf("seed %d: %s is %d, want %d", seed, HorizonNames[h], got.Counts[h][Click], want[h])
				}
			}
			if stored = nil; s.Empty() {
				continue
			}
			next := s.NextChange(now)
			if between := now + r.Int64N(next-now); recount(between) != want || recount(next-1) != want {
				t.Fatalf("seed %d: the totals at %d change before %d", seed, now, next)
			}
			stored = s.Append(nil, next)
			now = []int64{now, now + 1, next, now + r.Int64N(3000)}[r.IntN(4)]
		}
	}
}

func TestSilentStatsEndEmpty(t *testing.T) {
	var s Stats
	_, _ = s.Decode(nil, Builtin)
	const born = 29_000_040 // 14:00
	s.Add(born+5, []int64{1})
	var expiries []int64
	for now := int64(born + 5); !s.Empty(); s.Trim(now) {
		now = s.NextChange(now)
		expiries = append(expiries, now-born)
	}
	want := []int64{65} // the minute bucket leaves the last hour, and then the hour bucket leaves each longer horizon
	for _, horizon := range horizons[LastHour+1:BuiltinHorizons] {
		want = append(want, horizon.level.Length()*horizon.span)
	}
	if want = append(want, 168*60+skew); !slices.Equal(expiries, want) || !slices.Contains(want, 24*60) || !slices.Contains(want, 168*60) {
		t.Errorf("changed at %v, want %v", expiries, want)
	}
}

func TestTotalsMatchAddedTypesByName(t *testing.T) {
	stored, wanted := append(BuiltinCounters(), "share", "skip"), append(BuiltinCounters(), "skip", "vote")
	var s Stats
	_, _ = s.Decode(nil, len(stored))
	s.Add(100, []int64{1, 0, 0, 0, 0, 0, 2, 3})
	if got := s.Totals(100, stored, wanted, Features{}).Counts[LastHour]; !reflect.DeepEqual(got, []int64{1, 0, 0, 0, 0, 0, 3, 0}) {
		t.Errorf("got %v", got)
	}
}

func FuzzStats(f *testing.F) {
	var seed Stats
	_, _ = seed.Decode(nil, Builtin)
	seed.Add(29_000_000, []int64{1, 2, 3, 4, 5, 6})
	f.Add(seed.Append(nil, 7))
	f.Fuzz(func(t *testing.T, data []byte) {
		var s, again Stats
		expiry, err := s.Decode(data, Builtin)
		if err != nil {
			return
		}
		once := s.Append(nil, expiry)
		if _, err := again.Decode(once, Builtin); err != nil || !slices.Equal(again.Append(nil, expiry), once) {
			t.Errorf("%x does not survive a round trip: %v", data, err)
		}
	})
}
