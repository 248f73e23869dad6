// Package archivetest is the contract suite that every archive passes.
package archivetest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"freshet/internal/video"
	"freshet/sinks/archive"
)

// Run holds an archive to the contract. The cases share it, each with users of its own, because
// creating a schema is slow. Their times are recent, so an archive with a retention passes too.
func Run(t *testing.T, a archive.Archive) {
	for _, c := range []struct {
		name string
		run  func(subject)
	}{
		{"UnknownUser", unknownUser}, {"WinnerInEveryOrder", winnerInEveryOrder}, {"Erasure", erasure},
		{"IDsStayText", idsStayText}, {"BadInput", badInput}, {"LongHistory", longHistory},
		{"Model", model}, {"ScanStops", scanStops}, {"Cancelled", cancelled},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.run(subject{t, a, c.name + "/", time.Now().Add(-time.Minute).UnixMilli()})
		})
	}
}

// Ping reports whether an archive can be read. Cassandra's connects, and creates its schema, on first use.
func Ping(ctx context.Context, a archive.Archive) error {
	_, err := a.Get(ctx, "ping", "any")
	return err
}

// subject is an archive under one case.
type subject struct {
	*testing.T
	archive archive.Archive
	// prefix starts the case's users.
	prefix string
	epoch  int64
}

func (s subject) watch(videoID string, position, at int64) video.Watch {
	return video.Watch{VideoID: videoID, PositionMS: position, TS: s.epoch + at}
}

func (s subject) marker(videoID string, at int64) video.Watch {
	return video.Watch{VideoID: videoID, TS: s.epoch + at, Deleted: true}
}

func (s subject) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s subject) put(user string, watches ...video.Watch) {
	s.Helper()
	entries := make([]archive.Entry, len(watches))
	for i, w := range watches {
		entries[i] = archive.Entry{User: s.prefix + user, Watch: w}
	}
	s.check(s.archive.Put(s.Context(), entries))
}

func (s subject) erase(user string, at int64) {
	s.Helper()
	s.check(s.archive.Erase(s.Context(), s.prefix+user, s.epoch+at))
}

// expect checks Load, and Get for the first few entries.
func (s subject) expect(user string, erasedAt int64, watches ...video.Watch) {
	s.Helper()
	got, err := s.archive.Load(s.Context(), s.prefix+user, video.Everything, 0)
	s.same("Load "+user, got, err, archive.History{ErasedAt: erasedAt, Watches: watches})
	for _, w := range watches[:min(len(watches), 8)] {
		got, err := s.archive.Get(s.Context(), s.prefix+user, w.VideoID)
		s.same("Get "+user, got, err, archive.History{ErasedAt: erasedAt, Watches: []video.Watch{w}})
	}
	got, err = s.archive.Get(s.Context(), s.prefix+user, "never watched")
	s.same("Get "+user, got, err, archive.History{ErasedAt: erasedAt})
}

func (s subject) same(what string, got archive.History, err error, want archive.History) {
	s.Helper()
	s.check(err)
	if got.ErasedAt != want.ErasedAt || !slices.Equal(got.Watches, want.Watches) {
		s.Fatalf("%s:\n got %.600s\nwant %.600s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

// scan returns the case's entries, and checks that visits neither repeat nor overlap.
func (s subject) scan(readers int) map[archive.Entry]bool {
	s.Helper()
	seen := map[archive.Entry]bool{}
	var visiting atomic.Bool
	s.check(s.archive.Scan(s.Context(), readers, func(e archive.Entry) error {
		if visiting.Swap(true) || seen[e] {
			return fmt.Errorf("%+v is visited twice, or during another visit", e)
		}
		defer visiting.Store(false)
		if strings.HasPrefix(e.User, s.prefix) {
			seen[e] = true
		}
		return nil
	}))
	return seen
}

func unknownUser(s subject) {
	s.check(Ping(s.Context(), s.archive))
	s.put("nobody")
	s.expect("nobody", 0)
}

func winnerInEveryOrder(s subject) {
	// Each beats those before it. The positions differ in the sign bit of each of their bytes.
	rising := []video.Watch{
		s.marker("v", 0), s.watch("v", video.MaxMillis, 1), s.watch("v", 0, 2), s.watch("v", 0x7f, 2), s.watch("v", 0x80, 2),
		s.watch("v", 0x100, 2), s.watch("v", 0x7fffffff, 2), s.watch("v", video.MaxMillis, 2), s.marker("v", 2), s.watch("v", 1, 3),
	}
	for i := 1; i < len(rising); i++ {
		loser, winner, n := rising[i-1], rising[i], fmt.Sprint(i)
		s.put("rising"+n, loser)
		s.put("rising"+n, winner)
		s.put("falling"+n, winner)
		s.put("falling"+n, loser)
		s.put("together"+n, loser, winner, loser)
		for _, user := range []string{"rising", "falling", "together"} {
			s.expect(user+n, 0, winner)
		}
	}
}

func erasure(s subject) {
	old := []video.Watch{s.watch("before", 5, 9), s.watch("at", video.MaxMillis, 10), s.marker("gone", 10)}
	after := s.watch("after", 0, 11)
	s.put("u", append(old, after)...)
	s.put("u2", old[0])
	s.erase("u", 10)
	s.expect("u", s.epoch+10, after)
	s.put("u", old...) // a replay
	s.erase("u", 3)    // and of an earlier erasure
	s.expect("u", s.epoch+10, after)
	got, err := s.archive.Get(s.Context(), s.prefix+"u", "at")
	s.same("Get", got, err, archive.History{ErasedAt: s.epoch + 10})
	s.expect("u2", 0, old[0])
	s.erase("u", 11)
	s.expect("u", s.epoch+11)
	s.erase("newcomer", 10)
	s.put("newcomer", old...)
	s.expect("newcomer", s.epoch+10)
	want := map[archive.Entry]bool{
		{User: s.prefix + "u2", Watch: old[0]}:           true,
		archive.Erasure(s.prefix+"u", s.epoch+11):        true,
		archive.Erasure(s.prefix+"newcomer", s.epoch+10): true,
	}
	if seen := s.scan(2); !maps.Equal(seen, want) {
		s.Errorf("Scan gave %v", seen)
	}
}

func idsStayText(s subject) {
	ids := []string{"7", "07", "9223372036854775807", "}x", "a{b}", "a", "ab", "a\x00b", " ", "'; DROP TABLE watches; --", "?", "夜市",
		strings.Repeat("x", video.MaxIDBytes-len(s.prefix))}
	watches := make([]video.Watch, len(ids))
	for _, user := range ids {
		for i, id := range ids {
			watches[i] = s.watch(id, int64(len(user)), int64(-i))
		}
		s.put(user, watches...)
		s.expect(user, 0, watches...)
	}
	if n := len(s.scan(3)); n != len(ids)*len(ids) {
		s.Errorf("Scan gave %d entries", n)
	}
}

func badInput(s subject) {
	good := archive.Entry{User: s.prefix + "u", Watch: s.watch("v", 1, 0)}
	for _, c := range []struct {
		names string
		spoil func(*archive.Entry)
	}{
		{"user_id", func(e *archive.Entry) { e.User = "" }},
		{"user_id", func(e *archive.Entry) { e.User = "\xff" }},
		{"video_id", func(e *archive.Entry) { e.VideoID = "" }},
		{"video_id", func(e *archive.Entry) { e.VideoID = strings.Repeat("x", video.MaxIDBytes+1) }},
		{"position_ms", func(e *archive.Entry) { e.PositionMS = -1 }},
		{"position_ms", func(e *archive.Entry) { e.PositionMS = video.MaxMillis + 1 }},
		{"ts", func(e *archive.Entry) { e.TS = 0 }},
		{"ts", func(e *archive.Entry) { e.TS *= 1000 }},
	} {
		bad := good
		c.spoil(&bad)
		if err := s.archive.Put(s.Context(), []archive.Entry{good, bad}); err == nil || !strings.Contains(err.Error(), c.names) {
			s.Errorf("Put %+v: %v", bad, err)
		}
	}
	if s.archive.Erase(s.Context(), good.User, -1) == nil || s.archive.Erase(s.Context(), "", s.epoch) == nil {
		s.Error("a bad erasure is accepted")
	}
	s.expect("u", 0)
}

func longHistory(s subject) {
	watches := make([]video.Watch, 20_000)
	for i := range watches {
		watches[i] = s.watch(fmt.Sprint(i), int64(i), int64(i*7919%5000))
	}
	s.put("u", watches...)
	slices.SortFunc(watches, video.NewestFirst)
	s.expect("u", 0, watches...)
	for _, limit := range []int{1001, len(watches)} {
		got, err := s.archive.Load(s.Context(), s.prefix+"u", video.Everything, limit)
		s.same(fmt.Sprint("Load ", limit), got, err, archive.History{Watches: watches[:limit]})
	}
	if n := len(s.scan(4)); n != len(watches) {
		s.Errorf("Scan gave %d entries", n)
	}
	s.erase("u", 4998)
	s.expect("u", s.epoch+4998, watches[:4]...)
}

// model sends writes, markers and erasures with many ties, twice each and from several goroutines.
func model(s subject) {
	const users = 40
	random := rand.New(rand.NewPCG(4, 5))
	best, erased := map[[2]string]video.Watch{}, map[string]int64{}
	var calls []func() error
	for range 150 {
		if user, at := fmt.Sprint(s.prefix, random.IntN(users)), s.epoch+random.Int64N(8); random.IntN(8) == 0 {
			erased[user] = max(erased[user], at)
			calls = append(calls, func() error { return s.archive.Erase(s.Context(), user, at) })
			continue
		}
		entries := make([]archive.Entry, 1+random.IntN(12))
		for i := range entries {
			user, w := fmt.Sprint(s.prefix, random.IntN(users)), s.watch(fmt.Sprint(random.IntN(5)), random.Int64N(300), random.Int64N(8))
			if random.IntN(5) == 0 {
				w.PositionMS, w.Deleted = 0, true
			}
			if key := [2]string{user, w.VideoID}; w.Beats(best[key]) {
				best[key] = w
			}
			entries[i] = archive.Entry{User: user, Watch: w}
		}
		calls = append(calls, func() error { return s.archive.Put(s.Context(), entries) })
	}
	calls = append(calls, calls...)
	var group errgroup.Group
	group.SetLimit(8)
	for _, i := range random.Perm(len(calls)) {
		group.Go(calls[i])
	}
	s.check(group.Wait())

	histories, stored := map[string][]video.Watch{}, map[archive.Entry]bool{}
	for key, w := range best {
		if user := key[0]; w.TS > erased[user] {
			histories[user] = append(histories[user], w)
			stored[archive.Entry{User: user, Watch: w}] = true
		}
	}
	for user, at := range erased {
		stored[archive.Erasure(user, at)] = true
	}
	for n := range users {
		user := fmt.Sprint(s.prefix, n)
		slices.SortFunc(histories[user], video.NewestFirst)
		s.expect(fmt.Sprint(n), erased[user], histories[user]...)
	}
	for _, readers := range []int{1, 7} {
		if seen := s.scan(readers); !maps.Equal(seen, stored) {
			s.Errorf("Scan with %d readers gave %d entries, not the model's %d", readers, len(seen), len(stored))
		}
	}
}

func scanStops(s subject) {
	for n := range 10 {
		s.put(fmt.Sprint(n), s.watch("v", 1, 0))
	}
	full, visits := errors.New("the disk is full"), 0
	err := s.archive.Scan(s.Context(), 4, func(archive.Entry) error { visits++; return full })
	if !errors.Is(err, full) || visits != 1 {
		s.Errorf("Scan gave %v after %d visits", err, visits)
	}
}

func cancelled(s subject) {
	ctx, cancel := context.WithCancel(s.Context())
	cancel()
	_, loadErr := s.archive.Load(ctx, s.prefix, video.Everything, 0)
	for i, err := range []error{
		loadErr,
		s.archive.Put(ctx, []archive.Entry{{User: s.prefix, Watch: s.watch("v", 1, 0)}}),
		s.archive.Scan(ctx, 2, func(archive.Entry) error { return nil }),
	} {
		if !errors.Is(err, context.Canceled) {
			s.Errorf("call %d gave %v", i, err)
		}
	}
}
