package video

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestWrongFeatureSettingsAreRefusedByName(t *testing.T) {
	many := make([]string, 60)
	for i := range many {
		many[i] = fmt.Sprint(i)
	}
	for want, s := range map[string]FeatureSettings{
		`horizons: unknown value "90d"; the choices are 1h, 24h, 7d, 30d, all`: {Horizons: []string{"90d"}},
		`of: unknown value "users"`:         {Of: []string{"users"}},
		`weights: unknown value "exposure"`: {Weights: map[string]float64{"exposure": 1}},
		"weights.like is 1e+09":             {Weights: map[string]float64{"like": 1e9}},
		"dimensions.surface: list":          {Dimensions: map[string][]string{"surface": nil}},
		`"home" is listed twice`:            {Dimensions: map[string][]string{"surface": {"home", "home"}}},
		`the value "" must`:                 {Dimensions: map[string][]string{"surface": {""}}},
		`the name "a:b"`:                    {Dimensions: map[string][]string{"a:b": {"c"}}},
		"61 values, counting each dimension's \"other\", with 6 counters would take about 334 KiB": {Dimensions: map[string][]string{"country": many}},
	} {
		if err := s.Validate(BuiltinCounters()); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%+v gave %v, want %q", s, err, want)
		}
	}
	if err := (FeatureSettings{Viewers: true}).Validate(append(BuiltinCounters(), "viewers")); err == nil {
		t.Error("an event type called viewers is accepted beside the estimate")
	}
	if s := (FeatureSettings{Horizons: []string{"24h"}, Of: []string{"video"}}); s.Validate(BuiltinCounters()) != nil || !s.Features().IsZero() {
		t.Error("listing what is always on turns something on")
	}
}

func TestAnEventsSegment(t *testing.T) {
	s := NewSplitter(FeatureSettings{Dimensions: map[string][]string{"tab": {"home", "1", "true", `a"b,c}`, "首页", "other"}}}.Features())
	for attrs, want := range map[string]string{
		``: Other, `{"bot":true}`: Other, `{"tab":"search"}`: Other, `{"tab":"Home"}`: Other, `{"tab":10}`: Other, `{"tab":`: Other,
		`{"tab":"home"}`: "home", `{"a":1,"tab":1,"z":2}`: "1", `{"tab":"1"}`: "1", `{"tab":true}`: "true",
		`{"tab":"a\"b,c}"}`: `a"b,c}`, `{"tab":"首页"}`: "首页",
		`{"a\"tab":"home","tab":1}`: "1", `{"note":",\"tab\":1"}`: Other, `{"subtab":"home"}`: Other,
	} {
		if got := s.Segment(0, []byte(attrs)); got != "tab:"+want {
			t.Errorf("%s is in %s, want %s", attrs, got, want)
		}
	}
}

func TestTasteKeepsTheLatestWhateverTheOrder(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	events := make([]TasteEntry, 3*MaxTaste)
	for i := range events {
		events[i] = TasteEntry{1 + r.Int64N(100), fmt.Sprint(r.IntN(6)), []int64{Click: 1}}
	}
	build := func() (taste Taste) {
		for _, e := range events {
			taste.Add(e.Minute, e.VideoID, e.Counts)
		}
		return taste
	}
	slices.SortFunc(events, compareEntries)
	want := build()
	if last := want.Entries[len(want.Entries)-1]; len(want.Entries) != MaxTaste || compareEntries(last, events[len(events)-1]) != 0 {
		t.Fatalf("%d entries are kept, up to %v", len(want.Entries), last)
	}
	for range 20 {
		r.Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
		if got := build(); !reflect.DeepEqual(got, want) {
			t.Fatalf("another order gives %v, want %v", got, want)
		}
	}
}

func TestSinceFollowsWhatTheDeltasWereCountedWith(t *testing.T) {
	const now = 29_000_000
	week := Week.Oldest(now)
	var kept Kept
	for _, step := range []struct {
		minute  int64
		options []string
		want    map[string]int64
		reach   Reach
	}{
		{now, []string{"30d", AuthorsOption, UsersOption}, map[string]int64{"30d": week, AuthorsOption: 0, UsersOption: now}, Month},
		{now + 5, []string{"30d", "all", UsersOption}, map[string]int64{"30d": week, "all": week, UsersOption: now}, Always},
		{now + 6, []string{"all"}, map[string]int64{"all": week}, Always},
		{now + 7, []string{"all", UsersOption}, map[string]int64{"all": week, UsersOption: now + 7}, Always},
		{now + 8, nil, map[string]int64{}, Always},
	} {
		if kept = kept.With(step.options, step.minute, step.minute); !maps.Equal(kept.Since, step.want) || kept.Reach() != step.reach || !kept.Authors {
			t.Fatalf("after %v the shard keeps %+v, want %v", step.options, kept, step.want)
		}
	}
	kept = kept.With([]string{UsersOption, ViewersOption}, now+9, now+9)
	if got := kept.Filled([]string{UsersOption}, 77).Since; !maps.Equal(got, map[string]int64{UsersOption: 77, ViewersOption: now + 9}) {
		t.Errorf("after a recount of users: %v", got)
	}
}

func TestAnOptionThatStartsAgainLeavesOutTheMinuteThatItMissed(t *testing.T) {
	const now = 29_000_000
	var kept Kept
	for _, options := range [][]string{{UsersOption}, nil, {UsersOption}} {
		kept = kept.With(options, now, now)
	}
	if got := kept.Since[UsersOption]; got != now+1 {
		t.Errorf("users count since minute %d, want %d", got, now+1)
	}
}

func TestImportedFeaturesAreSetByName(t *testing.T) {
	var stored []byte
	for _, step := range [][2]string{
		{`{"b":7301234567890123457,"a":[0.10,2]}`, `{"a":[0.10,2],"b":7301234567890123457}`},
		{`{"a":"x","c":null}`, `{"a":"x","b":7301234567890123457}`},
		{`{"a":null,"b":null}`, ``},
	} {
		var err error
		stored, err = SetImported(stored, []byte(step[0]))
		if got, _ := ImportedJSON(stored); err != nil || string(got) != step[1] {
			t.Fatalf("after %s: %s, %v", step[0], got, err)
		}
	}
	if _, err := SetImported(nil, fmt.Appendf(nil, `{"a":%q}`, strings.Repeat("x", MaxImportedBytes))); !errors.Is(err, ErrTooManyFeatures) {
		t.Errorf("a value past the limit gave %v", err)
	}
}
