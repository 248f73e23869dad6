package video

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"freshet/internal/wire"
)

// Stats are stored and loaded again at every step, and touched only when they ask to be, as a shard does.
func TestStatsEqualAPlainRecount(t *testing.T) {
	counters := BuiltinCounters()
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		now, byMinute := 29_000_000+r.Int64N(1440), map[int64]int64{}
		f := FeatureSettings{Horizons: [][]string{nil, {"30d"}, {"30d", "all"}}[seed%3], Dimensions: map[string][]string{"tab": {"1"}}}.Features()
		kept := new(Kept).With(f.Options(), now, now)
		recount := func(now int64) (want [Horizons]int64) {
			for minute, n := range byMinute {
				hours, days := now/60-minute/60, now/1440-minute/1440
				for h, in := range [...]bool{minute <= now && now-minute < 60, hours < 24, hours < 168, f.Month && days < 30, f.AllTime} {
					if in && hours >= 0 {
						want[h] += n
					}
				}
			}
			return want
		}
		var s Stats
		var stored []byte
		// compare reads the stored form as the API does, which uses the stored totals while they hold.
		compare := func(now int64) {
			got := f.NewTotals(counters)
			if err := got.AddStored(stored, now, counters, &kept, new(Stats)); err != nil {
				t.Fatal(err)
			}
			for _, h := range f.Horizons() {
				if want := recount(now)[h]; got.Counts[h][Click] != want || seed%2 == 1 && got.Segments[0][h][Click] != want {
					t.Fatalf("seed %d: %s is %d, and %d in the segment; want %d", seed, HorizonNames[h], got.Counts[h][Click], got.Segments[0][h][Click], want)
				}
			}
		}
		for range 60 {
			if _, err := s.DecodeAt(stored, Builtin, now, &kept); err != nil {
				t.Fatal(err)
			}
			for range r.IntN(4) {
				minute, n := now+10-r.Int64N([]int64{20, 200, 12_000, 60_000}[r.IntN(4)]), 1+r.Int64N(9)
				s.Add(minute, []int64{Click: n, PlayMS: 0})
				if seed%2 == 1 {
					s.AddToSegment("tab:1", minute, []int64{Click: n})
				}
				byMinute[minute] += n
			}
			s.Trim(now)
			hours, err := s.Close()
			if err != nil {
				t.Fatal(err)
			}
			next := s.NextChange(now)
			if stored = append(s.Append(nil, next), hours...); s.Empty() {
				stored = nil
			}
			next = min(next, now+100_000)
			compare(now)
			compare(next)
			if between := now + r.Int64N(next-now); recount(between) != recount(now) || recount(next-1) != recount(now) {
				t.Fatalf("seed %d: the totals at %d change before %d", seed, now, next)
			}
			now = []int64{now, now + 1, next, now + r.Int64N(3000)}[r.IntN(4)]
		}
	}
}

func TestAnUpdateDecodesNoOldBucket(t *testing.T) {
	const now = 29_000_040
	kept := new(Kept).With([]string{"all"}, now, now)
	var s Stats
	_, _ = s.DecodeAt(nil, Builtin, now, &kept)
	for hour := range int64(40 * 24) {
		s.Add(now-60*hour, []int64{1})
	}
	for age := range int64(70) {
		s.Add(now-age, []int64{1})
	}
	var hours []byte
	for minute := int64(now); minute < now+60; minute++ {
		s.Add(minute, []int64{1})
		s.Trim(minute)
		closed, err := s.Close()
		if err != nil || (closed != nil) != (minute == now) {
			t.Fatalf("after %d minutes, an update closes %x (%v)", minute-now, closed, err)
		}
		hours = append(hours, closed...)
		_, err = s.DecodeAt(s.Append(nil, s.NextChange(minute)), Builtin, minute, &kept)
		if err != nil || len(s.levels[Minutes].starts) > openFor || len(s.levels[Hours].starts) > 1 || len(s.levels[Days].starts) > 0 {
			t.Fatalf("after %d minutes, an update decodes %v (%v)", minute-now, s.levels, err)
		}
	}
	if err := s.Open(); !errors.Is(err, ErrNeedsClosed) {
		t.Errorf("opening them without their closed hours gives %v", err)
	}
	if err := s.SetClosedHours(hours[1:]); !errors.Is(err, wire.ErrMalformed) {
		t.Errorf("closed hours that are cut short give %v", err)
	}
	if err := errors.Join(s.SetClosedHours(hours), s.Open()); err != nil || s.Events() != 40*24+70+60 {
		t.Errorf("the statistics hold %d events (%v)", s.Events(), err)
	}
}

func TestALongerHorizonStartsWithTheWeekWheneverAValueWasLastTrimmed(t *testing.T) {
	const now = 29_000_040
	counters, f := BuiltinCounters(), Features{AllTime: true}
	kept := new(Kept).With(f.Options(), now, now)
	for _, trimmed := range []int64{now - 3000, now} {
		var s Stats
		_, _ = s.Decode(nil, Builtin)
		s.Add(now-168*60, []int64{100})
		s.Add(now-167*60, []int64{1})
		s.Trim(trimmed)
		got := f.NewTotals(counters)
		if err := got.AddStored(s.Append(nil, now), now+90*1440, counters, &kept, &s); err != nil || got.Counts[AllTime][Exposure] != 1 {
			t.Errorf("trimmed %d minutes before, all time has %v (%v)", now-trimmed, got.Counts[AllTime], err)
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
	for _, horizon := range horizons[LastHour+1 : BuiltinHorizons] {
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
	seed.Extend(&Kept{Firsts: []int64{1, 1}})
	seed.AddToSegment("tab:1", 28_000_000, []int64{1})
	seed.Taste.Add(29_000_000, "v", []int64{0, 1})
	seed.Viewers, seed.Author, seed.Erased = Viewers{[Horizons]int64{1, 2}, 9}, "a", 5
	f.Add(seed.Append(nil, 7))
	for age := range int64(20) {
		seed.Add(29_000_000-age*age*age, []int64{1, 2})
		seed.Add(29_000_000-4*age, []int64{1, 2})
	}
	seed.Trim(29_000_000)
	hours, _ := seed.Close()
	f.Add(append(seed.Append(nil, 7), hours...))
	f.Fuzz(func(t *testing.T, data []byte) {
		var s, again Stats
		if _, err := s.DecodeAt(data, Builtin, 29_000_010, &Kept{Firsts: []int64{1, 1}}); err == nil { // an update must not panic
			s.Add(29_000_005, []int64{1})
			s.Trim(29_000_010)
			_, _ = s.Close()
			s.Append(nil, s.NextChange(29_000_010))
		}
		totals := Features{AllTime: true, Viewers: true}.NewTotals(BuiltinCounters())
		_ = totals.AddStored(data, 5, totals.Counters, &Kept{}, &s) // it must not panic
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
