package configs

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"freshet/internal/video"
)

func TestFilterableKeepsItsNames(t *testing.T) {
	want := video.Filterable{"ageRating": video.Numeric, "regions": video.Keyword}
	const text = "{ageRating: number, regions: keyword}"
	for _, from := range []Sources{
		{File: file(t, "videos: {tag_separator: ' ', attrs: {ageRating: Age}, filterable: "+text+"}")},
		{
			File:    file(t, "videos: {filterable: {other: time}}"),
			Environ: []string{"FRESHET_VIDEOS_FILTERABLE=" + text, "FRESHET_VIDEOS_ATTRS={ageRating: Age}", "FRESHET_VIDEOS_TAG_SEPARATOR= "},
		},
	} {
		c, err := Load(from)
		if err != nil || !maps.Equal(c.Videos.Filterable, want) || c.Videos.Attrs["ageRating"] != "Age" || c.Videos.TagSeparator != " " {
			t.Errorf("%+v: got %+v, %v", from, c.Videos, err)
		}
	}
}

func TestMistakesInFilterableAreNamed(t *testing.T) {
	var many []string
	for i := range 65 {
		many = append(many, fmt.Sprintf("a%d: keyword", i))
	}
	for text, want := range map[string]string{
		"{age: integer}":                     `age has the type "integer"; use keyword, number, boolean or time`,
		"{age: }":                            "use keyword",
		"{age-rating: number}":               `cannot name "age-rating"`,
		"{4k: boolean}":                      `cannot name "4k"`,
		"{a.b: boolean}":                     "filterable",
		"{regions: [keyword]}":               "filterable",
		"[regions]":                          "filterable",
		"regions":                            "write a map",
		"{" + strings.Join(many, ", ") + "}": "the limit is 64",
	} {
		if _, err := Load(Sources{File: file(t, "videos: {filterable: "+text+"}")}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s gave %v, want %q", text, err, want)
		}
	}
}
