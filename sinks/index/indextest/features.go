package indextest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"freshet/internal/video"
	"freshet/sinks/index"
)

// everyFeature is Schema with all that documents can have. Its dimensions and values mean something to an engine, or to a document's layout.
func everyFeature() index.Schema {
	s := Schema()
	s.Features = video.FeatureSettings{Horizons: []string{"30d", "all"}, Viewers: true, Dimensions: map[string][]string{
		"surface": {"home", "search", "stats", "rates", "shape", "a", "A", "a.b", "a%2Eb", ".", " ", "*", `"\`, "x:y", "0", "首页🎬"},
		"app.v":   {"7d", "properties"},
		"rates":   {"_id"},
	}}.Features()
	return s
}

// featureNames can be tested once the longer horizons and viewers are on.
var featureNames = []name{
	{"click_30d", video.Numeric}, {"play_ms_all", video.Numeric}, {"ctr_all", video.Numeric}, {"completion_30d", video.Numeric},
	{"viewers_7d", video.Numeric}, {"viewers_all", video.Numeric},
}

// totals draws every figure that the schema has from some counts.
func (d dice) totals(s index.Schema, some ...int64) video.Totals {
	t := s.Features.NewTotals(s.Counters)
	for _, horizons := range append([]video.Counts{t.Counts}, t.Segments...) {
		for _, counts := range horizons {
			for c := range counts {
				counts[c] = pick(d, some...)
			}
		}
	}
	for h := range t.Viewers {
		t.Viewers[h] = pick(d, some...)
	}
	return t
}

func randomFiltersOnFeatures(f *Fixture) {
	s := everyFeature()
	s.Features.Dimensions = nil
	f.Reopen(s)
	f.expectLikeMatches(f.Install(), slices.Concat(firstNames, featureNames), 60)
	f.Expect(index.Query{Filter: f.Where(deepest("viewers_all", "like_30d < 1 || click_all in [0, 1e17]")).Filter, Text: "absent", Sort: "ctr_all"})
}

// catalogue is some videos with random totals.
type catalogue struct {
	videos []video.Video
	totals []video.Totals
}

// putRandom writes n videos under the present schema.
func (f *Fixture) putRandom(t index.Target, n int, version int64) (c catalogue, writes []index.Write) {
	f.Helper()
	d := dice{rand.New(rand.NewPCG(uint64(n), uint64(version)))}
	for i := range n {
		v := video.Video{ID: fmt.Sprintf("v%02d", i), AuthorID: fmt.Sprint("a", i%5), Title: "Title", DurationMS: 10, Attrs: []byte(`{"a":0.10,"shape":"x"}`)}
		totals := d.totals(f.schema, 0, 0, 1, 2, 30, 255)
		c.videos, c.totals, writes = append(c.videos, v), append(c.totals, totals), append(writes, counted(v, version, totals))
	}
	f.Put(t, writes...)
	return c, writes
}

// order returns the ids as index.SortValues puts them, with rates rounded as in a document.
func (c catalogue) order(s index.Schema, sort, by string) (ids []string) {
	key, values := slices.Index(index.SortKeys(s.Counters, s.Features), sort), map[string]float64{}
	for i, v := range c.videos {
		ids, values[v.ID] = append(ids, v.ID), math.Round(1e6*index.SortValues(&v, index.InSegment(c.totals[i], by), index.DefaultPriors())[key])
	}
	slices.SortStableFunc(ids, func(a, b string) int { return cmp.Compare(values[b], values[a]) })
	return ids
}

func featureOrder(f *Fixture) {
	f.Reopen(everyFeature())
	t := f.Install()
	c, writes := f.putRandom(t, 12, 1)
	f.expectStored(t, writes)
	for _, n := range featureNames {
		f.Expect(index.Query{Sort: n.text, Fields: []string{"id"}}, c.order(f.schema, n.text, "")...)
	}
	sorts := []string{"click_7d", "ctr_all", "play_1h", "completion_30d", "play_ms_all"}
	for i, by := range f.schema.Features.Dimensions.Names() {
		sort := sorts[i%len(sorts)]
		f.Expect(index.Query{Sort: sort, By: by, Fields: []string{"id"}}, c.order(f.schema, sort, by)...)
	}
	for _, sort := range sorts[:2] {
		f.expectPages(index.Query{Sort: sort, By: "surface:a.b", Limit: 5}, c.order(f.schema, sort, "surface:a.b"))
	}

	// A filter tests the whole video, and a video's own field is the same in every segment.
	q := f.Where("click_7d >= 30")
	q.Sort, q.By = "click_7d", "surface:home"
	f.Expect(q, slices.DeleteFunc(c.order(f.schema, q.Sort, q.By), func(id string) bool {
		return c.totals[slices.IndexFunc(c.videos, func(v video.Video) bool { return v.ID == id })].Counts[video.LastWeek][video.Click] < 30
	})...)
	f.Expect(index.Query{By: "surface:home", Limit: 2}, "v00", "v01")

	page, err := f.Engine.Search(f.Context(), index.Query{Sort: "click_7d", By: "surface:a", Limit: 1, Cursor: index.StartCursor})
	f.Must(err)
	f.expectError(index.Query{Sort: "click_7d", By: "surface:A", Cursor: page.NextCursor}, "sort=click_7d&by=surface:a,")
	f.expectError(index.Query{Sort: "click_7d", Cursor: page.NextCursor}, "by=surface:a,")
	f.expectSegmentFields(&c.videos[0], c.totals[0])
}

// expectSegmentFields checks what answers have of the first video.
func (f *Fixture) expectSegmentFields(v *video.Video, totals video.Totals) {
	first := func(fields ...string) []byte { return f.Search(index.Query{Limit: 1, Fields: fields})[0].Source }
	item := index.AppendItem(nil, v, totals, index.DefaultPriors())
	if got := first(); !bytes.Equal(got, item) {
		f.Errorf("by default an item is\n%s, want\n%s", got, item)
	}
	if got, want := first("by"), fmt.Sprintf(`{"id":%q,"by":%s}`, v.ID, totals.AppendByJSON(nil)); string(got) != want {
		f.Errorf("with the field by an item is\n%s, want\n%s", got, want)
	}
	var got struct {
		Rates   json.RawMessage
		ByRates map[string]map[string]json.RawMessage `json:"by_rates"`
	}
	f.Must(json.Unmarshal(first("rates", "by_rates"), &got))
	for _, segment := range append(totals.Dimensions.Names(), "") {
		rates := got.Rates
		if dimension, value, ok := strings.Cut(segment, ":"); ok {
			rates = got.ByRates[dimension][value]
		}
		if want := index.AppendRates(nil, index.InSegment(totals, segment), v.DurationMS, index.DefaultPriors()); !bytes.Equal(rates, want) {
			f.Errorf("the rates of %q are %s, want %s", segment, rates, want)
		}
	}
}

func (f *Fixture) expectOutdated(t index.Target, want ...string) {
	f.Helper()
	var got []string
	f.Must(f.Engine.Outdated(f.Context(), t, func(id string) error {
		got = append(got, id)
		return nil
	}))
	if slices.Sort(got); !slices.Equal(got, want) {
		f.Errorf("the outdated documents are %q, want %q", got, want)
	}
}

func featuresTurnedOn(f *Fixture) { f.expectFeaturesTurnedOn(f.Install()) }

// expectFeaturesTurnedOn starts with an index that was made and filled with no features.
func (f *Fixture) expectFeaturesTurnedOn(t index.Target) {
	quiet := video.Video{ID: "quiet", AuthorID: "b", Tags: []string{"quiet"}}
	f.Put(t, Document(quiet, 1), Document(video.Video{ID: "v00", AuthorID: "a0"}, 1), Tombstone("gone", "a", 1))
	f.expectOutdated(t)

	// This process never calls Install, as if the index had been created since.
	f.Reopen(everyFeature())
	f.expectOutdated(t, "quiet", "v00")
	c, _ := f.putRandom(t, 4, 2)
	f.expectOutdated(t, "quiet")
	for figure, q := range map[string]index.Query{
		"click_30d":                {Sort: "click_30d", Limit: 1, Fields: []string{"id"}},
		"viewers_1h":               {Sort: "viewers_1h"},
		"ctr_7d of surface:search": {Sort: "ctr_7d", By: "surface:search"},
		"like_all":                 f.Where("like_all > 1000"),
		"viewers_7d":               f.Where(`author_id == "b" && !(viewers_7d < 5 || click_7d > 5)`),
	} {
		f.expectNeedsReindex(q, figure)
	}
	// A query is answered if no document that it could find lacks a figure that it needs.
	others := f.Where(`!("quiet" in tags) && like_all >= 0`)
	others.Sort = "click_30d"
	f.Expect(others, c.order(f.schema, "click_30d", "")...)
	f.Expect(index.Query{Sort: "click_7d", Tags: quiet.Tags}, "quiet")

	totals := f.schema.Features.NewTotals(f.schema.Counters)
	totals.Counts[video.LastMonth][video.Click] = 1000
	f.Put(t, counted(quiet, 1, totals))
	f.expectOutdated(t)
	f.Expect(index.Query{Sort: "click_30d", Limit: 1}, "quiet")

	// Another value makes every document outdated, and only that value's figures are missing.
	s := everyFeature()
	s.Features.Dimensions[0].Values = []string{"7d", "new", video.Other}
	f.Reopen(s)
	all := []string{"quiet", "v00", "v01", "v02", "v03"}
	f.expectOutdated(t, all...)
	f.expectNeedsReindex(index.Query{Sort: "click_7d", By: "app.v:new"}, "app.v:new")
	f.Expect(index.Query{Sort: "click_7d", By: "app.v:7d", Exclude: all[:1]}, c.order(s, "click_7d", "app.v:7d")...)

	f.Reopen(Schema())
	f.expectOutdated(t, all...)
	f.expectError(index.Query{Sort: "click_30d"}, "stats.horizons")
}

// mostSegments extends an index to, and creates one with, as many segments as the settings allow.
func mostSegments(f *Fixture) {
	old := f.Install()
	settings := video.FeatureSettings{Horizons: []string{"30d", "all"}, Viewers: true, Dimensions: map[string][]string{"tab": {"0"}}}
	s := filterable()
	for settings.Validate(s.Counters) == nil {
		s.Features = settings.Features()
		settings.Dimensions["tab"] = append(settings.Dimensions["tab"], fmt.Sprint(len(settings.Dimensions["tab"])))
	}
	f.Reopen(s)
	f.Install()
	c, writes := f.putRandom(old, 3, 1)
	q := index.Query{Sort: "completion_all", By: "tab:40"}
	f.Expect(q, c.order(s, q.Sort, q.By)...)
	created := f.Create("")
	f.Put(created, writes...)
	f.Must(f.Engine.Swap(f.Context(), old, created))
	f.Expect(q, c.order(s, q.Sort, q.By)...)
}
