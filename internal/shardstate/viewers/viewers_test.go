package viewers

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/cespare/xxhash/v2"

	"freshet/internal/video"
)

const start = 29_000_000

// stored is one video's sketches as a shard holds them.
type stored struct {
	t       *testing.T
	reach   video.Reach
	values  map[string]string
	viewers video.Viewers
	// read is how many bytes the latest update read.
	read int
}

type pane struct {
	key    video.Key
	minute int64
}

func newStored(t *testing.T, reach video.Reach) *stored {
	return &stored{t: t, reach: reach, values: map[string]string{}}
}

func playOf(user int, minute int64) pane {
	hash := binary.LittleEndian.AppendUint64(nil, xxhash.Sum64String(fmt.Sprint(user)))
	return pane{video.Key{Kind: video.ViewersKind, ID: []byte("v"), Detail: hash}, minute}
}

func playsOf(from, to int, minute int64) (panes []pane) {
	for user := from; user < to; user++ {
		panes = append(panes, playOf(user, minute))
	}
	return panes
}

func (s *stored) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *stored) set() *Set {
	set, err := Decode("v", []byte(s.values[video.KeyOf(video.ViewersKind, "v")]))
	s.check(err)
	return set
}

func (s *stored) update(now int64, panes ...pane) {
	set := s.set()
	u := set.Update(now, s.reach)
	for _, p := range panes {
		if !Valid(p.key) {
			s.t.Fatalf("%v is not valid", p.key)
		}
		u.Add(p.key, p.minute)
	}
	needed := map[string]string{}
	s.read = len(s.values[video.KeyOf(video.ViewersKind, "v")])
	for _, key := range u.Needs() {
		needed[key] = s.values[key]
		s.read += len(needed[key])
	}
	s.check(u.Apply(needed))
	set.Store(func(key string, data []byte) {
		s.values[key] = string(data)
		if data == nil {
			delete(s.values, key)
		}
	})
	s.viewers = set.Viewers()
}

// The set is updated only when it has plays or asks to be, as in a shard.
func TestEachHorizonHasItsDistinctViewers(t *testing.T) {
	for seed := range uint64(18) {
		r := rand.New(rand.NewPCG(seed, 0))
		s, now, users := newStored(t, video.Reach(seed%3)), start+r.Int64N(1440), []int{30, 30, 400, 400, 400, 8000}[seed/3]
		played := map[[2]int64]bool{}
		for range 40 {
			var panes []pane
			for range r.IntN(3) {
				minute := now + 5 - r.Int64N([]int64{20, 200, 12_000, 60_000}[r.IntN(4)])
				for range r.IntN(users / 10) {
					user := r.IntN(users)
					panes, played[[2]int64{int64(user), minute}] = append(panes, playOf(user, minute)), true
				}
			}
			if len(panes) > 0 || s.viewers.Due(now) {
				s.update(now, panes...)
			}
			for h := range video.BuiltinHorizons + int(s.reach) {
				level, distinct := min(video.HorizonLevel(h), video.Days), map[int64]bool{}
				for p := range played {
					if p[1] >= video.HorizonStart(h, now) && level.Start(p[1]) <= now {
						distinct[p[0]] = true
					}
				}
				got, want, allowed := float64(s.viewers.Estimates[h]), float64(len(distinct)), 1.0
				if want > 1000 {
					allowed = 0.06 * want
				}
				if math.Abs(got-want) > allowed {
					t.Fatalf("seed %d: %s has %v viewers, want %v", seed, video.HorizonNames[h], got, want)
				}
			}
			now += []int64{0, 1, r.Int64N(100), r.Int64N(6000)}[r.IntN(4)]
		}
		for visits := 0; s.viewers.Until != 0 && s.viewers.Until != video.Forever; visits++ {
			if s.update(s.viewers.Until); visits > 500 {
				t.Fatalf("seed %d: a silent video asks to be visited for ever", seed)
			}
		}
		if most := map[video.Reach]int{video.Always: 2}[s.reach]; len(s.values) > most {
			t.Errorf("seed %d: a silent video ends with %d values", seed, len(s.values))
		}
	}
}

func TestTheSketchesDependOnNeitherOrderNorBatches(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	for _, users := range []int{5, 1300, 1500, 1700, 1900, 6000} { // around where a list of hashes turns into registers
		panes := playsOf(0, users, start)
		whole := newStored(t, video.Always)
		whole.update(start, panes...)
		r.Shuffle(len(panes), func(i, j int) { panes[i], panes[j] = panes[j], panes[i] })
		parts := newStored(t, video.Always)
		for len(panes) > 0 {
			n := 1 + r.IntN(min(len(panes), 150))
			parts.update(start, panes[:n]...)
			panes = panes[n:]
		}
		if !maps.Equal(whole.values, parts.values) {
			t.Errorf("%d viewers are stored differently when they come in parts", users)
		}
	}
}

func TestTheErrorIsAsStated(t *testing.T) {
	const trials, users = 40, 30_000
	var squares float64
	for trial := range trials {
		var sum union
		for user := range users {
			sum.add(xxhash.Sum64String(fmt.Sprint(trial*users + user)))
		}
		var all total
		all.set(&sum)
		squares += math.Pow(float64(all.estimate)/users-1, 2)
	}
	if standard := math.Sqrt(squares / trials); standard > 0.02 {
		t.Errorf("the standard error is %.1f%%", 100*standard)
	}
}

func TestANewViewerReadsTheSameHoweverOldTheVideoIs(t *testing.T) {
	s := newStored(t, video.Always)
	var young int
	for hour := range int64(100) {
		s.update(start+60*hour, playsOf(0, 2500, start+60*hour)...)
		if s.update(start+60*hour, playOf(-1, start+60*hour)); hour == 0 {
			young = s.read
		}
	}
	if s.read > young*11/10 {
		t.Errorf("an update read %d bytes at first, and %d after 100 busy hours", young, s.read)
	}
}

func TestARecountReplacesASketchUnlessALateViewerChangedIt(t *testing.T) {
	day := video.Days.Start(start)
	for name, c := range map[string]struct {
		from      int64
		late      []pane
		seen      bool
		hour, all int64
	}{
		"whole days":                 {from: day, hour: 40, all: 40},
		"a late viewer":              {from: day, late: []pane{playOf(500, start)}, hour: 111, all: 111},
		"part of a day":              {from: video.Hours.Start(start), hour: 40, all: 40},
		"a late viewer who was seen": {from: day, late: []pane{playOf(500, start)}, seen: true, hour: 41, all: 41},
	} {
		s := newStored(t, video.Always)
		s.update(start, playsOf(0, 100, start)...)
		recount := Recount{Now: start, Reach: video.Always}
		for _, p := range playsOf(70, 110, start) {
			recount.Add(p.key, p.minute)
		}
		panes := c.late
		if c.seen {
			recount.AddLater(panes[0].key, start)
		}
		s.check(recount.Corrections(s.set(), s.values, c.from, video.Forever, func(key []byte, minute int64) {
			panes = append(panes, pane{video.ParseKey(key), minute})
		}))
		s.update(start, panes...)
		if got := s.viewers.Estimates; got[video.LastHour] != c.hour || got[video.LastWeek] != c.hour || got[video.AllTime] != c.all {
			t.Errorf("%s: the viewers are %v, want %d in the hour and %d in all", name, got, c.hour, c.all)
		}
	}
}

func FuzzSet(f *testing.F) {
	s := &stored{reach: video.Always, values: map[string]string{}, t: new(testing.T)}
	s.update(start, playsOf(0, 50, start)...)
	f.Add([]byte(s.values[video.KeyOf(video.ViewersKind, "v")]))
	f.Fuzz(func(t *testing.T, data []byte) {
		set, err := Decode("v", data)
		if err != nil {
			return
		}
		u := set.Update(start+90, video.Always)
		u.Add(playOf(1, start).key, start)
		if u.Apply(s.values) != nil {
			return
		}
		set.Store(func(key string, data []byte) {
			if _, err := Decode("v", data); video.KindOf(key) == video.ViewersKind && err != nil {
				t.Errorf("what was stored does not decode: %v", err)
			}
		})
	})
}
