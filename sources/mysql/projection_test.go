package mysql

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"freshet/internal/video"
	"freshet/sources/videos"
)

// Each column has its usual kind and value first.
var fastColumns = []struct {
	name  string
	texts []string
	kinds []kind
}{
	{"id", []string{"7", "007", "-7", "a b", "\xff", "", strings.Repeat("9", 257)}, []kind{textKind, integerKind, hexKind, numberKind}},
	{"author_id", []string{"12", "é", "1.0", ""}, []kind{integerKind, textKind, documentKind}},
	{"title", []string{"A film", " ", "\xe9", "[1]", strings.Repeat("x", 9000)}, []kind{textKind, documentKind, jsonKind}},
	{"tags", []string{
		`["a", "b"]`, `["a","a"," b ",""]`, `[]`, `[ ]`, `[""]`, `["a,b"]`, `["a\"b"]`, `["a", 1.0]`, `["a",]`, `["]`, `"a,b"`, `null`, ` null`,
		"a, b,,a", "[4K],food", ",", "[\"\xff\"]", "[\"a\tb\"]", `["a""b"]`, "7", strings.Repeat("a,", 300), strings.Repeat("b", 300),
		`a|b, c| |a`, `a|"b c"`, `{a,"b c"}`, `['a', 'b']`, `"a","b"`, `c("a")`, `set()`, `["a","b"`, `["a" "b"]`, `["a"],["b"]`, `["a|b"]`, ` a `,
	}, []kind{jsonKind, textKind, documentKind, integerKind}},
	{"enabled", []string{"1", "0", "2", " Yes", "public", ""}, []kind{integerKind, textKind}},
	{"published_at", []string{
		"2024-02-01 08:00:00.120", "2024-03-10 02:30:00", "2024-11-03 01:30:00.000", "2024-02-30 08:00:00", "0000-00-00 00:00:00",
		"0001-01-01 00:00:00", "9999-12-31 23:59:59.999999", "2024-02-01", "12:00:00", "1706774400000",
	}, []kind{calendarKind, instantKind, textKind, integerKind}},
	{"duration_ms", []string{"5000", "0", "-1", "2592001", "2592000001", "1.5"}, []kind{integerKind, numberKind, textKind}},
	{"season", []string{"0", "3", "-3", "2147483648"}, []kind{integerKind, textKind}},
	{"attrs", []string{`{"b": 1, "a": {"c": "x"}}`, `{}`, `null`, `[1]`, `{`}, []kind{jsonKind, documentKind, textKind}},
	{"region", []string{"eu", "\xff", "", "eu,us", "['eu']", "['eu"}, []kind{textKind}},
}

func TestTheFastDecoderAgreesWithTheGeneralOne(t *testing.T) {
	r, taken := rand.New(rand.NewPCG(1, 0)), 0
	usually := func(n int) int { return r.IntN(n) * (r.IntN(6) / 5) }
	const rows = 4000
	for _, mapping := range []videos.Mapping{
		{},
		{TagSeparator: "|", Filterable: video.Filterable{"region": video.Keyword, "b": video.Boolean}},
		{TagSeparator: ", ", TimeZone: "-08:00", Fields: videos.Fields{AvailableUntil: "published_at"}},
		{TimeZone: "America/New_York", DurationUnit: "s", EnabledValues: []string{"public", "1"}},
		{Attrs: map[string]string{"region": "", "c": "attrs.a.c", "when": "published_at"}},
		{Fields: videos.Fields{ShowID: "attrs.a.c", Episode: "season"}},
	} {
		decoder, err := videos.NewDecoder(mapping)
		if err != nil {
			t.Fatal(err)
		}
		for range rows {
			var columns []column
			var all []cell
			for _, c := range fastColumns {
				kind, text := c.kinds[usually(len(c.kinds))], c.texts[usually(len(c.texts))]
				if kind == integerKind && (text == "" || strings.Trim(text, "-0123456789") != "") {
					kind = textKind // no server prints such an integer
				}
				columns = append(columns, column{name: c.name, kind: kind, charset: []string{"utf8mb4", "latin1"}[r.IntN(30)/29]})
				if all = append(all, cell{text: []byte(text)}); r.IntN(10) == 0 {
					all[len(all)-1] = cell{null: true}
				}
			}
			s, err := decoding{mapping, decoder}.newProjection("videos", columns)
			if err != nil {
				t.Fatal(err)
			}
			var cells []cell
			for _, c := range s.columns {
				cells = append(cells, all[c.position])
			}
			if short := s.decodeFast(cells); short != nil {
				taken++
				if general := s.decode(cells); general.Fault() != nil || !reflect.DeepEqual(short, general.Video) {
					t.Fatalf("%+v, %+v, %+v:\nshort   %+v\ngeneral %+v, %v", mapping, s.columns, cells, short, general.Video, general.Fault())
				}
			}
		}
	}
	if taken < rows/2 {
		t.Errorf("only %d rows took the fast path", taken)
	}
}
