package indextest

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"

	"freshet/internal/video"
	"freshet/sinks/index"
)

// race runs fn n times at once and returns the errors.
func race(n int, fn func(i int) error) []error {
	errs := make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { errs[i] = fn(i) })
	}
	wg.Wait()
	return errs
}

func serving(t index.Target) index.Target {
	t.Serving = true
	return t
}

func (f *Fixture) expectNoIndex() {
	f.Helper()
	if _, err := f.Engine.Search(f.Context(), index.Query{Limit: 1}); !errors.Is(err, index.ErrNoIndex) {
		f.Fatalf("Search: %v, want ErrNoIndex", err)
	}
}

func nothingBeforeInstall(f *Fixture) {
	f.expectNoIndex()
	f.expectTargets()
}

func installRace(f *Fixture) {
	f.Must(errors.Join(race(6, func(int) error { return f.Engine.Install(f.Context()) })...))
	t := f.Install()
	if !strings.HasSuffix(t.Name, "-000001") || !t.Serving || t.Foreign || !regexp.MustCompile(`^[\w-]+$`).MatchString(t.ID) {
		f.Fatalf("the first index is %+v", t)
	}
	f.Bulk(t, nil)
	f.Put(t, plain("1", 1))
	f.Reopen(Schema())
	if again := f.Install(); again != t {
		f.Fatalf("after a restart the index is %+v, want %+v", again, t)
	}
	f.Expect(index.Query{}, "1")
}

func rebuild(f *Fixture) {
	ctx := f.Context()
	first := f.Install()
	second := f.Create("")
	if !strings.HasSuffix(second.Name, "-000002") || second.Serving || second.ID == first.ID {
		f.Fatalf("the second index is %+v", second)
	}
	named := f.Create("0-job")
	if f.Create("0-job") != named || f.Create(named.Name) != named || f.Create(first.Name) != first {
		f.Fatal("Create is not idempotent")
	}
	for _, name := range []string{"*", "a,b", "../up", "Upper"} {
		_, err := f.Engine.Create(ctx, name)
		f.mustFail("creating "+name, err)
	}
	f.expectTargets(first, second, named)

	f.Put(first, plain("old", 1))
	f.Put(second, plain("new", 1), Tombstone("gone", "a", 1))
	f.Expect(index.Query{}, "old")
	f.mustFail("a swap from an index that is not serving", f.Engine.Swap(ctx, named, second))
	f.mustFail("a swap from none", f.Engine.Swap(ctx, index.Target{}, second))
	f.Must(f.Engine.Swap(ctx, first, second))
	f.Expect(index.Query{}, "new")
	f.mustFail("a stale swap", f.Engine.Swap(ctx, first, named))
	f.mustFail("dropping the serving index", f.Engine.Drop(ctx, second))

	f.Put(first, plain("still written", 1))
	f.Must(f.Engine.Drop(ctx, first))
	f.Must(f.Engine.Drop(ctx, first))
	f.mustFail("a swap to a dropped index", f.Engine.Swap(ctx, second, first))
	f.Reopen(Schema())
	f.Must(f.Engine.Install(ctx))
	f.expectTargets(serving(second), named)
	f.Expect(index.Query{}, "new")
}

func createRace(f *Fixture) {
	made := make([]index.Target, 4)
	f.Must(errors.Join(race(len(made), func(i int) (err error) {
		made[i], err = f.Engine.Create(f.Context(), []string{"", "job"}[i/2])
		return err
	})...))
	if made[0] == made[1] || made[2] != made[3] || len(f.Targets()) != 3 {
		f.Fatalf("two calls without a name and two with one made %+v", made)
	}
}

func swapRace(f *Fixture) {
	all := []index.Target{f.Install(), f.Create(""), f.Create("")}
	for range 4 {
		from := all[0]
		errs := race(2, func(i int) error { return f.Engine.Swap(f.Context(), from, all[i+1]) })
		if (errs[0] == nil) == (errs[1] == nil) {
			f.Fatalf("two swaps from one index: %v, want one to fail", errs)
		}
		winner := 1 + slices.Index(errs, nil)
		for _, t := range f.Targets() {
			if t.Serving != (t.ID == all[winner].ID) {
				f.Fatalf("%+v after the swap to %s", t, all[winner].Name)
			}
		}
		all[0], all[winner] = all[winner], all[0]
	}
}

func noneServing(f *Fixture) {
	t := f.Create("")
	f.Must(f.Engine.Install(f.Context()))
	f.expectTargets(t)
	f.Put(t, plain("1", 1))
	f.expectNoIndex()
	f.mustFail("a swap from an index that is not serving", f.Engine.Swap(f.Context(), t, t))
	f.Must(f.Engine.Swap(f.Context(), index.Target{}, t))
	f.Expect(index.Query{}, "1")
}

func droppedIndex(f *Fixture) {
	ctx := f.Context()
	first, old := f.Install(), f.Create("")
	f.Must(f.Engine.Drop(ctx, old))
	f.Bulk(old, []index.Write{plain("1", 1), Tombstone("2", "a", 1)}, index.Blocked)
	f.expectTargets(first)
	for _, err := range []error{f.Engine.Refresh(ctx, old), f.Engine.Scan(ctx, old, func(index.Stored) error { return nil })} {
		if !errors.Is(err, index.ErrNoIndex) {
			f.Errorf("using a dropped index: %v, want ErrNoIndex", err)
		}
	}

	namesake := f.Create(old.Name)
	f.mustFail("a swap to the dropped index", f.Engine.Swap(ctx, first, old))
	f.Must(f.Engine.Drop(ctx, old))
	f.expectTargets(first, namesake)
}

func foreignLogID(f *Fixture) {
	stale := f.Install()
	f.Put(stale, plain("old", 900))
	f.Reopen(index.Schema{Counters: video.BuiltinCounters(), LogID: "log two"})
	foreign := f.Install()
	if !foreign.Foreign || !foreign.Serving {
		f.Fatalf("under another log id the index is %+v", foreign)
	}
	f.Bulk(foreign, []index.Write{plain("new", 1)}, index.Blocked)
	f.Bulk(stale, []index.Write{plain("new", 1)}, index.Blocked)
	f.Expect(index.Query{}, "old")

	fresh := f.Create("")
	f.Put(fresh, plain("new", 1))
	f.Must(f.Engine.Swap(f.Context(), foreign, fresh))
	f.mustFail("a swap to a foreign index", f.Engine.Swap(f.Context(), fresh, foreign))
	f.Must(f.Engine.Drop(f.Context(), foreign))
	f.expectTargets(serving(fresh))
	f.Expect(index.Query{}, "new")
}

func addedCounter(f *Fixture) {
	t := f.Install()
	f.Put(t, plain("0", 1))
	counters, err := video.NewCounters([]string{"re_share"})
	f.Must(err)
	f.Reopen(index.Schema{Counters: counters, LogID: Schema().LogID})
	f.Expect(index.Query{Sort: "re_share_24h"}, "0")
	if again := f.Install(); again != t {
		f.Fatalf("with a new counter the index is %+v, want %+v", again, t)
	}
	for i, id := range []string{"1", "2"} {
		totals := video.NewTotals(counters)
		totals.Counts[video.LastDay][video.Builtin] = int64(i)
		f.Put(t, counted(video.Video{ID: id, AuthorID: "a"}, 1, totals))
	}
	f.Expect(index.Query{Sort: "re_share_24h"}, "2", "1", "0")
	// The first document lacks the counter, which counts as 0.
	f.Expect(f.Where("re_share_24h < 1"), "0", "1")
	f.Expect(f.Where("re_share_24h != 0"), "2")
	f.expectPages(index.Query{Sort: "re_share_1h", Limit: 1}, []string{"1", "2", "0"})
}
