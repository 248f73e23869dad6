package index_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/index/filter"
)

var filtering = index.Schema{Counters: video.BuiltinCounters(), Filterable: video.Filterable{
	"language": video.Keyword, "regions": video.Keyword, "age_rating": video.Numeric, "free": video.Boolean,
	"shot_at": video.Time, "sub-title": video.Keyword, "absent": video.Numeric,
}}

func filteredVideo() (*video.Video, video.Totals) {
	totals := video.NewTotals(filtering.Counters)
	totals.Counts[video.LastWeek][video.Exposure], totals.Counts[video.LastWeek][video.Click] = 3, 1
	return &video.Video{
		ID: "18446744073709551615", AuthorID: "007", Tags: []string{"Food", "夜市", "🎬"}, Enabled: true, Season: new(int32(0)),
		PublishedAt: time.Date(2026, 1, 31, 12, 0, 0, 999_999, time.UTC),
		Attrs: json.RawMessage(`{"language":"ja","regions":["JP",7301234567890123457],"age_rating":-1.5,"free":1,` +
			`"shot_at":"1969-12-31","sub-title":"a\"b"}`),
	}, totals
}

// verdicts says of each filter whether filteredVideo passes it.
var verdicts = map[string]bool{
	``: true, ` `: true, `true`: true, `false`: false, `enabled`: true, `enabled == false`: false,
	`attrs.age_rating < 18 && "JP" in attrs.regions && attrs.language in ["ja", "ko"] && !("spoilers" in tags) && exposure_7d < 100`: true,

	`attrs.absent < 1`: false, `attrs.absent >= 1`: false, `attrs.absent == 1`: false, `attrs.absent != 1`: false,
	`!(attrs.absent == 1)`: true, `attrs.absent not in [1]`: true, `attrs.absent == nil`: true, `nil != attrs.absent`: false,
	`attrs.absent in [1, nil]`: true, `duration_ms == nil`: true, `duration_ms == 0`: false, `season == 0`: true, `show_id != "x"`: false,

	`attrs.language != "ko"`: true, `attrs.language != "ja"`: false, `attrs.language in []`: false, `attrs?.language == 'ja'`: true,
	`"food" in tags`: false, `tags == "夜市"`: true, `tags != "夜市"`: false, `tags in ["x", "Food"]`: true, `"x" not in tags`: true,
	`"\ud83c\udfac" in tags`: true, `'\U0001f3ac' in tags`: true, "`夜市` in tags": true,
	`attrs["sub-title"] == "a\"b"`: true, `attrs.free`: true, `not attrs.free`: false, `attrs.free != false`: true,

	`attrs.age_rating == -1.5`: true, `-2 < attrs.age_rating < -1`: true, `-1.5 > attrs.age_rating`: false, `season >= -0.0`: true,
	`id == 18446744073709551615`: true, `id == 18446744073709551614`: false, `author_id == 007`: true, `author_id == 7`: false,
	`7301234567890123457 in attrs.regions`: true, `7301234567890123456 in attrs.regions`: false,
	`"é" in tags || id == 18446744073709551615`: true, `click_7d < 99999999999999999999`: true,

	`published_at == "2026-01-31T21:00:00+09:00"`: true, `published_at > "2026-01-31"`: true, `published_at <= 1769860800000`: true,
	`published_at > 1769860800000`: false, `attrs.shot_at == -86400000`: true, `available_until == nil`: true,

	`ctr_7d == 0.333333`: true, `ctr_7d > 0.333333`: false, `click_7d == 1 and click_1h == 0`: true,
	`false or true and click_7d == 2`: false,
}

func TestFilters(t *testing.T) {
	v, totals := filteredVideo()
	for text, want := range verdicts {
		n, err := filtering.ParseFilter(text)
		if err != nil {
			t.Errorf("%s: %v", text, err)
		} else if got := filtering.Matches(n, v, totals, index.Priors{}); got != want {
			t.Errorf("%s, read as %s, is %v", text, n, got)
		}
	}
}

func TestFoldedTagsMatchWhateverTheirCase(t *testing.T) {
	folding := filtering
	folding.FoldTags = true
	v, totals := filteredVideo()
	for text, want := range map[string]bool{`"fOOD" in tags`: true, `tags != "food"`: false, `attrs.language == "JA"`: false} {
		if n, err := folding.ParseFilter(text); err != nil || folding.Matches(n, v, totals, index.Priors{}) != want {
			t.Errorf("%s is not %v: %v", text, want, err)
		}
	}
}

func TestAnAttrOfTheWrongTypePassesNoFilterOnAttrs(t *testing.T) {
	v := &video.Video{ID: "1", Attrs: json.RawMessage(`{"age_rating":"adults","language":"ja"}`)}
	for text, want := range map[string]bool{`!(attrs.age_rating >= 18)`: false, `attrs.language == "ja"`: false, `id == 1 && ctr_1h == 0`: true} {
		if n, err := filtering.ParseFilter(text); err != nil || filtering.Matches(n, v, video.Totals{}, index.Priors{}) != want {
			t.Errorf("%s is not %v: %v", text, want, err)
		}
	}
}

func TestEquivalentFiltersHaveOneText(t *testing.T) {
	const want = `!(tags in ["a", "b"]) && attrs.age_rating < 18 && attrs.free in [true]`
	for _, text := range []string{
		want,
		`attrs.free and (18.0 > attrs["age_rating"] and tags not in ['b', 'a', 'b'])`,
		`!!attrs.free && true && attrs.free == true && !(tags in ["a","b"] || false) && attrs.age_rating<1.8e1 // children`,
	} {
		n, err := filtering.ParseFilter(text)
		if err != nil || n.String() != want || !slices.Equal(n.Names(), []string{"attrs.age_rating", "attrs.free", "tags"}) {
			t.Errorf("%s is read as %s with the names %q: %v", text, n, n.Names(), err)
		}
	}
}

// nestedFilter has the given number of levels of && and ||.
func nestedFilter(levels int) string {
	text := "season == 0"
	for i := range levels {
		text = fmt.Sprintf("episode == %d %s (%s)", i, []string{"&&", "||"}[i%2], text)
	}
	return text
}

var badFilters = map[string]string{
	`season == 1 && attrs.colour == "red"`: `line 1, column 16: unknown name "attrs.colour" (an attr must be listed in videos.filterable); the names are id, author_id, tags,`,
	"\"夜\" in tags &&\n  views > 1":        `line 2, column 3: unknown name "views"`,
	`title == "x"`:                         `attrs["sub-title"], exposure_1h,`,
	`attrs == nil`:                         `unknown name "attrs"`,
	`stats["7d"].click > 1`:                `column 1: unknown name "stats[\"7d\"].click"`,
	`season ==`:                            `column 9: unexpected token EOF`,
	`season = 1`:                           `column 8: write ==`,
	`tags == "a`:                           `literal not terminated`,
	`season`:                               `season is a number, not true or false`,
	`"a"`:                                  `expected a condition`,
	`season == episode`:                    `column 11: expected a number for season`,
	`attrs.language == ja`:                 `put a text in quotes`,
	`attrs.language == 1.5`:                `expected a text`,
	`attrs.language < "k"`:                 `has no order`,
	`attrs.age_rating < "18"`:              `expected a number`,
	`attrs.age_rating < nil`:               `expected a number`,
	`attrs.free == 1`:                      `expected true or false`,
	`published_at > "2026"`:                `expected a time`,
	`published_at > 1e300`:                 `expected a time`,
	`published_at > now()`:                 `no functions`,
	`len(tags) > 1`:                        `no functions`,
	`season + 1 > 2`:                       `+ cannot be used here`,
	`season in 1..3`:                       `expected a list`,
	`["a"] in tags`:                        `put the list on the right`,
	`tags contains "a"`:                    `no operator contains`,
	`!"a" in tags`:                         `put brackets around`,
	`1 == 1`:                               `expected a name`,
	`if true { true } else { false }`:      `expected a condition`,
	"tags == \"\xff\"":                     `not valid UTF-8`,

	`id == "` + strings.Repeat("x", 257) + `"`:                     `up to 256 bytes`,
	strings.Repeat(" ", filter.MaxBytes+1):                         `the limit is 16384`,
	strings.Repeat("(", 5000) + "true" + strings.Repeat(")", 5000): `column 65: brackets nest too deep`,
	"(a" + strings.Repeat("?:a", 100) + ").b.c":                    `unknown name`,
	strings.Repeat("!", 16000) + "true":                            `nesting depth`,
	nestedFilter(filter.MaxDepth):                                  `nest too deep; the limit is 11 levels`,
	strings.Repeat("id == 1 || ", filter.MaxTests) + "id == 1":     `too many comparisons`,
	"id in [" + strings.Repeat("1,", filter.MaxValues+1) + "]":     `too many values`,
}

func TestBadFilters(t *testing.T) {
	for text, want := range badFilters {
		if n, err := filtering.ParseFilter(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s gave %s and the error %v; want %q", text, n, err, want)
		}
	}
	if _, err := filtering.ParseFilter(nestedFilter(filter.MaxDepth - 1)); err != nil {
		t.Errorf("at the limit of depth: %v", err)
	}
}

// FuzzParseFilter checks that no text panics, and that a filter's canonical text is the same filter.
func FuzzParseFilter(f *testing.F) {
	for text := range verdicts {
		f.Add(text)
	}
	for text := range badFilters {
		f.Add(text[:min(len(text), 200)])
	}
	v, totals := filteredVideo()
	f.Fuzz(func(t *testing.T, text string) {
		n, err := filtering.ParseFilter(text)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "filter") {
				t.Fatalf("the error does not name the parameter: %v", err)
			}
			return
		}
		again, err := filtering.ParseFilter(n.String())
		if err != nil && strings.Contains(err.Error(), "the limit is") {
			return // the canonical text can be the longer one
		}
		if err != nil || again.String() != n.String() {
			t.Fatalf("%s is read again as %s: %v", n, again, err)
		} else if filtering.Matches(n, v, totals, index.Priors{}) != filtering.Matches(again, v, totals, index.Priors{}) {
			t.Fatalf("%s changed its meaning", n)
		}
	})
}
