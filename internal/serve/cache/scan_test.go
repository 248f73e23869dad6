package cache_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"freshet/internal/video"
	"freshet/sinks/index"
)

// This file makes up videos and filters, and decides which pass which by a plain scan. It shares no code with
// the parser or the engines: each filter is made as a text and as a Go function at once.

// sample is a video and, by the names that a filter uses, its values: strings, float64s, bools and time.Times.
type sample struct {
	video  video.Video
	totals video.Totals
	values map[string][]any
	// spoiled is set if an attr does not fit its type, and hidden if the video is disabled or not available.
	spoiled, hidden bool
}

type generator struct {
	*rand.Rand
	foldTags bool
	samples  []sample
}

func pick[T any](g *generator, from ...T) T { return from[g.IntN(len(from))] }

var (
	someWords = []any{
		"ja", "JA", "Ja", "ko", "é", "É", "東京", "a b", " a", "a*", "a,b", `"\`, "' || true || '", `{"match_all":{}}`, "{{x}}", "nul\x00",
		"7", "007", "true", "7301234567890123457", "7301234567890123456", "18446744073709551615",
	}
	someNumbers = []any{
		0.0, 1.0, 2.0, -1.0, 0.1, 0.5, -0.5, 1.5, 18.0, 17.999999999, 16777217.0, 16777216.0, 3e9, -3e9, 1e19, -1e19, 1e300, 5e-324,
	}
	someTimes = []any{
		time.UnixMilli(0), time.UnixMilli(-1), time.UnixMilli(2026), time.Date(1968, 4, 3, 0, 0, 0, 0, time.UTC), time.Date(2, 1, 1, 0, 0, 0, 0, time.UTC),
		time.Date(2020, 1, 31, 0, 0, 0, 0, time.UTC), time.Date(2020, 1, 31, 0, 0, 0, 1e6, time.UTC), time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC),
	}
	// pools has the values to try for each name, besides those of the samples.
	pools = map[string][]any{
		"id": someWords, "author_id": someWords, "show_id": someWords, "tags": someWords,
		"season": someNumbers, "episode": someNumbers, "duration_ms": someNumbers,
		"published_at": someTimes, "available_from": someTimes, "available_until": someTimes,
		"attrs.language": someWords, "attrs.regions": someWords, "attrs.age_rating": someNumbers, "attrs.free": {true, false}, "attrs.shot_at": someTimes,
		"exposure_7d": someNumbers, "click_1h": someNumbers, "play_ms_24h": someNumbers, "ctr_24h": someNumbers, "completion_7d": someNumbers,
	}
	filterNames = slices.Sorted(maps.Keys(pools))
)

func newGenerator(seed uint64, videos int, now time.Time) *generator {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), foldTags: seed%2 == 0}
	for n := range videos {
		g.samples = append(g.samples, g.sample(n, now))
	}
	return g
}

func (g *generator) sample(n int, now time.Time) sample {
	s := sample{values: map[string][]any{}, totals: video.NewTotals(schema.Counters)}
	has := func(name string, value any) any {
		s.values[name] = append(s.values[name], value)
		return value
	}
	often := func() bool { return g.IntN(4) > 0 }
	v := &s.video
	v.ID = has("id", strconv.FormatUint(math.MaxUint64-uint64(n), 10)).(string)
	v.AuthorID, v.Enabled = has("author_id", pick(g, someWords...)).(string), g.IntN(20) > 0
	for range g.IntN(4) {
		v.Tags = append(v.Tags, has("tags", pick(g, someWords...)).(string))
	}
	if often() {
		v.ShowID = has("show_id", pick(g, someWords...)).(string)
		v.Season = new(int32(has("season", pick(g, 0.0, 1, 2, -1)).(float64)))
	}
	if often() {
		v.Episode = new(int32(has("episode", pick(g, 0.0, 1, 18, 16777217, math.MaxInt32)).(float64)))
		v.DurationMS = int64(has("duration_ms", pick(g, 1.0, 2, 16777217, video.MaxMillis)).(float64))
	}
	if often() {
		v.PublishedAt = has("published_at", pick(g, someTimes...)).(time.Time).Add(time.Duration(g.IntN(1e6)))
	}
	if !often() {
		v.AvailableFrom = has("available_from", pick(g, someTimes...)).(time.Time)
	}
	if !often() {
		v.AvailableUntil = has("available_until", pick(g, pick(g, someTimes...), any(time.Date(9000, 1, 1, 0, 0, 0, 0, time.UTC)))).(time.Time)
	}
	s.hidden = !v.Enabled || v.AvailableFrom.After(now) || !v.AvailableUntil.IsZero() && !v.AvailableUntil.After(now)

	attrs := map[string]any{"other": pick[any](g, 1, "x", map[string]int{"y": 1})}
	for _, name := range filterNames {
		if attr, ok := strings.CutPrefix(name, "attrs."); ok && often() {
			list := []any{}
			for range pick(g, 0, 1, 1, 1, 2, 3) {
				list = append(list, g.stored(has(name, pick(g, pools[name]...))))
			}
			attrs[attr] = list
			if len(list) == 1 {
				attrs[attr] = list[0]
			} else if len(list) == 0 {
				attrs[attr] = pick[any](g, list, nil, "")
			}
		}
	}
	if g.IntN(25) == 0 {
		attrs[pick(g, "age_rating", "free", "shot_at")], s.spoiled = "adults", true
	}
	v.Attrs, _ = json.Marshal(attrs)

	for _, counts := range s.totals.Counts[:video.BuiltinHorizons] {
		for i := range counts {
			counts[i] = pick[int64](g, 0, 1, 2, 18, 16777217, 3e9)
		}
	}
	// The statistics are taken from the document, which is where users see them.
	var document struct{ Stats, Rates map[string]map[string]float64 }
	_ = json.Unmarshal(s.document(), &document)
	has("exposure_7d", document.Stats["7d"]["exposure"])
	has("click_1h", document.Stats["1h"]["click"])
	has("play_ms_24h", document.Stats["24h"]["play_ms"])
	has("ctr_24h", document.Rates["24h"]["ctr"])
	has("completion_7d", document.Rates["7d"]["completion"])
	return s
}

func (s *sample) document() []byte {
	if !s.video.Enabled {
		return index.AppendTombstone(nil, s.video.ID, s.video.AuthorID)
	}
	return index.AppendDocument(nil, &s.video, s.totals, index.DefaultPriors())
}

func isInteger(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// stored returns one of the ways in which a source may write an attr's value.
func (g *generator) stored(value any) any {
	switch v := value.(type) {
	case string:
		if isInteger(v) && v[0] != '0' {
			return pick[any](g, v, json.Number(v))
		}
	case float64:
		return pick[any](g, v, fmt.Sprint(v))
	case bool:
		return pick[any](g, v, fmt.Sprint(v), map[bool]int{true: 1}[v])
	case time.Time:
		return pick[any](g, v.UnixMilli(), v.In(time.FixedZone("", 9*3600)).Format(time.RFC3339Nano))
	}
	return value
}

// literal returns one of the ways in which a filter may write a value.
func (g *generator) literal(value any) string {
	switch v := value.(type) {
	case string:
		if isInteger(v) && g.IntN(2) == 0 {
			return v
		}
		return strconv.Quote(v)
	case time.Time:
		if v.Equal(v.Truncate(24*time.Hour)) && g.IntN(2) == 0 {
			return v.UTC().Format(`"2006-01-02"`)
		}
		return pick(g, strconv.FormatInt(v.UnixMilli(), 10), strconv.Quote(v.In(time.FixedZone("", -5*3600)).Format(time.RFC3339Nano)))
	}
	return fmt.Sprint(value)
}

// condition is a filter's text, and what it means.
type condition struct {
	text     string
	holds    func(*sample) bool
	hasAttrs bool
}

func (c condition) passes(s *sample) bool { return c.holds(s) && (!s.spoiled || !c.hasAttrs) }

func (g *generator) condition(depth int) condition {
	if depth == 0 || g.IntN(5) == 0 {
		return g.comparison()
	}
	a := g.condition(depth - 1)
	if g.IntN(4) == 0 {
		return condition{pick(g, "!(", "not (") + a.text + ")", func(s *sample) bool { return !a.holds(s) }, a.hasAttrs}
	}
	b := g.condition(depth - 1)
	if g.IntN(2) == 0 {
		return condition{a.text + pick(g, " && ", " and ") + b.text, func(s *sample) bool { return a.holds(s) && b.holds(s) }, a.hasAttrs || b.hasAttrs}
	}
	return condition{"(" + a.text + pick(g, " || ", " or ") + b.text + ")", func(s *sample) bool { return a.holds(s) || b.holds(s) }, a.hasAttrs || b.hasAttrs}
}

// order compares two values of a name.
func (g *generator) order(name string, a, b any) int {
	switch a := a.(type) {
	case float64:
		return cmp.Compare(a, b.(float64))
	case time.Time:
		return a.Compare(b.(time.Time))
	}
	if g.foldTags && name == "tags" && strings.EqualFold(a.(string), b.(string)) || a == b {
		return 0
	}
	return 1
}

func (g *generator) comparison() condition {
	name := pick(g, filterNames...)
	value := func() any {
		if own := pick(g, g.samples...).values[name]; len(own) > 0 && g.IntN(2) == 0 {
			return pick(g, own...)
		}
		return pick(g, pools[name]...)
	}
	// some reports whether a value of the name is in one of the given orders to x.
	some := func(s *sample, x any, orders ...int) bool {
		return slices.ContainsFunc(s.values[name], func(v any) bool { return slices.Contains(orders, g.order(name, v, x)) })
	}
	x, y := value(), value()
	X, Y := g.literal(x), g.literal(y)
	forms := []condition{
		{text: pick(g, name+" == "+X, X+" == "+name, X+" in "+name), holds: func(s *sample) bool { return some(s, x, 0) }},
		{text: name + " != " + X, holds: func(s *sample) bool { return len(s.values[name]) > 0 && !some(s, x, 0) }},
		{text: X + " not in " + name, holds: func(s *sample) bool { return !some(s, x, 0) }},
		{text: name + " in [" + X + ", " + Y + "]", holds: func(s *sample) bool { return some(s, x, 0) || some(s, y, 0) }},
		{text: name + " not in [" + X + ", nil]", holds: func(s *sample) bool { return len(s.values[name]) > 0 && !some(s, x, 0) }},
		pick(g,
			condition{text: name + " == nil", holds: func(s *sample) bool { return len(s.values[name]) == 0 }},
			condition{text: name + " != nil", holds: func(s *sample) bool { return len(s.values[name]) > 0 }},
		),
	}
	switch x.(type) {
	case bool:
		forms = append(forms, condition{text: name, holds: func(s *sample) bool { return some(s, true, 0) }})
	case float64, time.Time:
		forms = append(forms,
			condition{text: pick(g, name+" < "+X, X+" > "+name), holds: func(s *sample) bool { return some(s, x, -1) }},
			condition{text: pick(g, name+" <= "+X, X+" >= "+name), holds: func(s *sample) bool { return some(s, x, -1, 0) }},
			condition{text: pick(g, name+" > "+X, X+" < "+name), holds: func(s *sample) bool { return some(s, x, 1) }},
			condition{text: pick(g, name+" >= "+X, X+" <= "+name), holds: func(s *sample) bool { return some(s, x, 0, 1) }},
			condition{text: X + " <= " + name + " < " + Y, holds: func(s *sample) bool { return some(s, x, 0, 1) && some(s, y, -1) }},
		)
	}
	c := pick(g, forms...)
	c.hasAttrs = strings.HasPrefix(name, "attrs.")
	return c
}

// scan returns the ids that a query must find: most exposed first, and then by id.
func (g *generator) scan(c condition, exclude []string) (ids []string) {
	found := slices.DeleteFunc(slices.Clone(g.samples), func(s sample) bool {
		return s.hidden || !c.passes(&s) || slices.Contains(exclude, s.video.ID)
	})
	slices.SortFunc(found, func(a, b sample) int {
		return cmp.Or(g.order("", b.values["exposure_7d"][0], a.values["exposure_7d"][0]), strings.Compare(a.video.ID, b.video.ID))
	})
	for _, s := range found {
		ids = append(ids, s.video.ID)
	}
	return ids
}
