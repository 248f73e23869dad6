package repeats

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"freshet/internal/video"
	"freshet/sources/events"
)

// record is what a Set is told of one record. A key of 0 is an event without an id.
type record struct {
	offset, millis int64
	keys           []uint64
}

func (r record) into(s *Set) (repeats []bool) {
	s.Next(r.offset, r.millis, len(r.keys))
	for _, key := range r.keys {
		repeats = append(repeats, key != 0 && s.Repeat(key))
	}
	return repeats
}

// traffic has bursts, silences, stretches without ids, and copies of recent and of old events. If wild, some timestamps are far off.
func traffic(rng *rand.Rand, n int, wild bool) (all []record) {
	var sent []uint64
	offset, millis, pace, withIDs := int64(0), int64(1e12), int64(10), true
	for range n {
		if rng.IntN(200) == 0 {
			pace, withIDs = []int64{1, 20, 400, 30_000}[rng.IntN(4)], rng.IntN(4) > 0
		}
		offset, millis = offset+1+rng.Int64N(8)/7, millis+rng.Int64N(pace+1)
		r := record{offset: offset, millis: millis, keys: make([]uint64, 1+rng.IntN(10)/7*rng.IntN(20))}
		if wild && rng.IntN(100) == 0 {
			r.millis += rng.Int64N(2e10) - 1e10
		}
		for i := range r.keys {
			switch {
			case !withIDs:
			case len(sent) > 0 && rng.IntN(3) == 0:
				r.keys[i] = sent[len(sent)-1-rng.IntN(min(len(sent), 1<<rng.IntN(14)))]
			default:
				r.keys[i] = rng.Uint64()
				sent = append(sent, r.keys[i])
			}
		}
		all = append(all, r)
	}
	return all
}

func TestAnEventIsARepeatExactlyIfItIsInTheLookBack(t *testing.T) {
	for seed := range uint64(30) {
		rng := rand.New(rand.NewPCG(seed, 1))
		limits, wild := events.Repeats{Within: time.Minute, MaxIDs: 1 + rng.IntN(1<<rng.IntN(13))}, seed%2 == 0
		type sighting struct {
			offset, millis int64
			events         int
		}
		s, last, total, dropped := New(limits), map[uint64]sighting{}, 0, 0
		for _, r := range traffic(rng, 8000, wild) {
			got := r.into(s)
			start, _ := s.Start()
			for i, key := range r.keys {
				before, seen := last[key]
				if want := seen && key != 0 && before.offset >= start; got[i] != want {
					t.Fatalf("seed %d, offset %d: repeat is %v, though the last copy is at %d and the look-back starts at %d", seed, r.offset, got[i], before.offset, start)
				}
				promised := seen && key != 0 && r.millis-before.millis < limits.Within.Milliseconds() && total-before.events < limits.MaxIDs
				if promised && !wild && !got[i] {
					t.Fatalf("seed %d, offset %d: a copy within both limits was not dropped", seed, r.offset)
				}
				if got[i] {
					dropped++
				}
				last[key] = sighting{r.offset, r.millis, total}
			}
			total += len(r.keys)
			if _, n := measure(s.segments); n > limits.MaxIDs*9/8+2+3*20 || len(s.segments) >= 4*steps {
				t.Fatalf("seed %d: %d segments hold %d events, with a limit of %d", seed, len(s.segments), n, limits.MaxIDs)
			}
		}
		if dropped == 0 {
			t.Errorf("seed %d dropped nothing", seed)
		}
	}
}

func TestARestoredSetGoesOnAsTheFirstWould(t *testing.T) {
	for seed := range uint64(30) {
		rng := rand.New(rand.NewPCG(seed, 2))
		limits := events.Repeats{Within: time.Minute, MaxIDs: 1 + rng.IntN(1<<rng.IntN(13))}
		all, steady, restored := traffic(rng, 4000, true), New(limits), New(limits)
		for i, r := range all {
			if rng.IntN(100) == 0 {
				start, ok := restored.Start()
				restored = New(limits)
				if ok {
					restored.BeginRestore()
					for _, earlier := range all[:i] {
						if earlier.offset >= start {
							earlier.into(restored)
						}
					}
					restored.EndRestore()
				}
			}
			describe := func(s *Set) string {
				repeats := r.into(s)
				start, ok := s.Start()
				return fmt.Sprint(repeats, start, ok, s.Covered())
			}
			if got, want := describe(restored), describe(steady); got != want {
				t.Fatalf("seed %d, offset %d: got %s, want %s", seed, r.offset, got, want)
			}
		}
	}
}

func TestCoveredIsShortOnlyWhileTheLimitOnIDsDecides(t *testing.T) {
	s, key := New(events.Repeats{Within: time.Hour, MaxIDs: 1600}), uint64(0)
	var millis int64
	send := func(n int, every time.Duration) {
		for range n {
			key, millis = key+0x9e3779b97f4a7c15, millis+every.Milliseconds()
			record{millis, millis, []uint64{key}}.into(s)
		}
	}
	send(5000, time.Second)
	if got := s.Covered(); got < 1600*time.Second || got > 1800*time.Second {
		t.Errorf("at one event a second, 1,600 ids cover %s", got)
	}
	send(100, time.Minute)
	if got := s.Covered(); got != time.Hour {
		t.Errorf("at one event a minute, they cover %s", got)
	}
	for range 100 {
		millis += time.Minute.Milliseconds()
		record{millis, millis, []uint64{0}}.into(s)
	}
	if _, ok := s.Start(); ok || s.keys != nil {
		t.Error("ids are still remembered, long after the last")
	}
}

func TestKeys(t *testing.T) {
	counters := video.BuiltinCounters()
	keyOf := func(topic, user, id, videoID string, kind int, err error) (uint64, bool) {
		return KeyOf(topic, &events.Item{Event: video.Event{UserID: []byte(user), ID: []byte(id), VideoID: []byte(videoID), Type: kind}, Err: err}, counters)
	}
	first, _ := keyOf("app", "u", "12", "3", video.Play, nil)
	if first != 0x7bde222fdcdb0dfa {
		t.Errorf("the key is %#x; stored keys depend on it never changing", first)
	}
	if early, ok := keyOf("app", "u", "12", "3", video.Play, fmt.Errorf("ts is %w", events.ErrFuture)); !ok || early != first {
		t.Error("an event that is ahead of the clock has another key")
	}
	seen := map[uint64]bool{first: true}
	for i, other := range [][5]any{
		{"web", "u", "12", "3", video.Play}, {"app", "", "12", "3", video.Play}, {"app", "u", "1", "23", video.Play},
		{"app", "u1", "2", "3", video.Play}, {"app", "u", "12", "3", video.Click}, {"app", "u", "12", "3", -1},
	} {
		key, ok := keyOf(other[0].(string), other[1].(string), other[2].(string), other[3].(string), other[4].(int), nil)
		if !ok || seen[key] {
			t.Errorf("event %d has no key of its own", i)
		}
		seen[key] = true
	}
	if _, ok := keyOf("app", "u", "", "3", video.Play, nil); ok {
		t.Error("an event without an id has a key")
	}
	if _, ok := keyOf("app", "u", "12", "3", video.Play, events.ErrIgnored); ok {
		t.Error("an ignored event has a key")
	}
}

// full returns a set with the default limits that has been full for a while, and the heap bytes that it takes for each id.
func full(rng *rand.Rand) (*Set, float64) {
	heap := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	before, s := heap(), New(events.Repeats{})
	for offset := range int64(2_500_000) {
		s.Next(offset, 0, 1)
		s.Repeat(rng.Uint64())
	}
	_, ids := measure(s.segments)
	return s, float64(heap()-before) / float64(ids)
}

func TestAnIDTakesUnder16Bytes(t *testing.T) {
	if _, perID := full(rand.New(rand.NewPCG(1, 3))); perID > 16 {
		t.Errorf("an id takes %.1f bytes", perID)
	}
}

func BenchmarkAFullLookBack(b *testing.B) {
	rng := rand.New(rand.NewPCG(1, 3))
	s, perID := full(rng)
	for b.Loop() {
		s.Next(0, 0, 1)
		s.Repeat(rng.Uint64())
	}
	b.ReportMetric(perID, "bytes/id")
}
