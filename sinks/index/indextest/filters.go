package indextest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/index/filter"
)

// filterable is Schema with attrs of every type, some of which have names that mean something to an engine.
func filterable() index.Schema {
	s := Schema()
	s.Filterable = video.Filterable{
		"lang": video.Keyword, "age": video.Numeric, "free": video.Boolean, "shot": video.Time, "lang.x": video.Numeric, "l*": video.Keyword, "地区": video.Keyword,
	}
	return s
}

// Where returns the query of a filter, which it parses under the present schema.
func (f *Fixture) Where(text string) index.Query {
	f.Helper()
	n, err := f.schema.ParseFilter(text)
	f.Must(err)
	return index.Query{Filter: n}
}

// dice draws videos and filters from a few values each, so that they often meet.
type dice struct{ *rand.Rand }

func pick[T any](d dice, values ...T) T { return values[d.IntN(len(values))] }

var (
	someTexts   = []string{`"a"`, `"A"`, `"b"`, `""`, `"7"`, `"*"`, `"a OR b"`, `"ß"`, `"SS"`, `"\"}"`, `"夜市"`}
	someNumbers = []string{
		"0", "-0.0", "1", "2", "-1", "1.5", "0.5", "-0.5", "0.1", "255", "2147483647", "2147483648", "-2147483648", "-2147483649", "5e-324", "-5e-324",
		"9007199254740992", "9007199254740994", "9223372036854775807", "-9223372036854775808", "1e19", "1e20", "1.7976931348623157e308", "-1e300",
	}
	someRates = []string{"0", "1", "0.05", "0.049505", "0.0495049", "0.04950495049504951", "0.059406", "0.02", "0.3", "-1", "2"}
	someTimes = []time.Time{
		day(1), day(1).Add(time.Millisecond), day(1).Add(1500 * time.Microsecond), day(1).Add(time.Second), day(9), time.Unix(0, -1),
		time.Date(1, 1, 1, 0, 0, 0, 1, time.UTC), time.Date(9999, 12, 31, 23, 59, 59, 999_999_999, time.UTC),
	}
	someCounts = []int64{0, 0, 1, 1, 2, 255, 1 << 53, 1<<53 + 1, 1<<53 + 2, math.MaxInt64 - 1, math.MaxInt64}
)

func (d dice) literal(t video.Type) string {
	switch t {
	case video.Keyword:
		return pick(d, someTexts...)
	case video.Boolean:
		return pick(d, "true", "false")
	case video.Time:
		return strconv.Quote(pick(d, someTimes...).Format(time.RFC3339Nano))
	}
	return pick(d, someNumbers...)
}

func (d dice) text() string {
	text, _ := strconv.Unquote(d.literal(video.Keyword))
	return text
}

func (d dice) video(id string, s index.Schema) (video.Video, video.Totals) {
	at := func(oneIn int) time.Time {
		if d.IntN(oneIn) > 0 {
			return time.Time{}
		}
		return pick(d, someTimes...)
	}
	integer := func() *int32 {
		return pick(d, nil, new(int32(0)), new(int32(1)), new(int32(-1)), new(int32(math.MaxInt32)), new(int32(math.MinInt32)))
	}
	v := video.Video{
		ID: id, AuthorID: cmp.Or(d.text(), "c"), ShowID: d.text(), DurationMS: pick[int64](d, 0, 1, 2, 255), Season: integer(), Episode: integer(),
		PublishedAt: at(2), AvailableFrom: at(3), AvailableUntil: at(5),
	}
	for range d.IntN(3) {
		v.Tags = append(v.Tags, d.text())
	}
	attrs := map[string]json.RawMessage{}
	for _, a := range s.Layout().Attrs {
		one, other := d.literal(a.Type), d.literal(a.Type)
		if value := pick(d, "", "null", "[]", one, one, "["+one+","+other+"]", "[null,"+one+"]"); d.IntN(60) == 0 {
			attrs[a.Name] = []byte(pick(d, `{"a":1}`, `[[1]]`, `"many"`))
		} else if value != "" {
			attrs[a.Name] = []byte(value)
		}
	}
	if d.IntN(10) > 0 {
		v.Attrs, _ = json.Marshal(attrs)
	}
	return v, d.totals(s, someCounts...)
}

type name struct {
	text string
	t    video.Type
}

// firstNames can be tested in an index of any format, and laterNames only from format 2 on.
var (
	firstNames = []name{
		{"id", video.Keyword}, {"author_id", video.Keyword}, {"tags", video.Keyword}, {"tags", video.Keyword}, {"published_at", video.Time},
		{"click_7d", video.Numeric}, {"play_ms_1h", video.Numeric}, {"ctr_24h", video.Numeric}, {"completion_7d", video.Numeric},
	}
	laterNames = []name{
		{"show_id", video.Keyword}, {"duration_ms", video.Numeric}, {"season", video.Numeric}, {"episode", video.Numeric},
		{"available_from", video.Time}, {"available_until", video.Time},
	}
)

func (d dice) filter(names []name, depth int) string {
	if depth > 0 {
		if d.IntN(4) == 0 {
			return "!(" + d.filter(names, depth-1) + ")"
		}
		return "(" + d.filter(names, depth-1) + pick(d, " && ", " || ") + d.filter(names, d.IntN(depth)) + ")"
	}
	n := pick(d, names...)
	literal := func() string {
		if strings.HasPrefix(index.SortPath(n.text), "rates.") {
			return pick(d, someRates...)
		}
		return d.literal(n.t)
	}
	tests := []string{" == " + literal(), " != " + literal(), " in [" + literal() + ", " + literal() + ", " + literal() + "]", pick(d, " == nil", " != nil")}
	if n.t == video.Numeric || n.t == video.Time {
		tests = append(tests, " < "+literal(), " <= "+literal(), " > "+literal(), " >= "+literal())
	}
	return n.text + pick(d, tests...)
}

// expectLikeMatches compares the engine with Schema.Matches, on random videos and filters.
// FRESHET_TEST_FILTERS asks for more filters than the usual number.
func (f *Fixture) expectLikeMatches(t index.Target, names []name, filters int) {
	if more, err := strconv.Atoi(os.Getenv("FRESHET_TEST_FILTERS")); err == nil {
		filters = more
	}
	d := dice{rand.New(rand.NewPCG(uint64(len(names)), uint64(filters)))}
	ids := []string{"a", "A", "7", "*", "夜市"}
	for i := range 115 {
		ids = append(ids, fmt.Sprint("v", i))
	}
	videos, totals := map[string]*video.Video{}, map[string]video.Totals{}
	for batch := range slices.Chunk(ids, 70) {
		var writes []index.Write
		for _, id := range batch {
			v, counts := d.video(id, f.schema)
			videos[id], totals[id], writes = &v, counts, append(writes, counted(v, 1, counts))
		}
		f.Put(t, writes...)
	}
	slices.Sort(ids)
	telling := 0
	for range filters {
		text := d.filter(names, d.IntN(4))
		q := f.Where(text)
		q.At, q.Fields = pick(d, someTimes[:6]...), []string{"id"}
		var got, want []string
		for _, id := range ids {
			if v := videos[id]; v.Availability().Includes(q.At) && f.schema.Matches(q.Filter, v, totals[id], index.DefaultPriors()) {
				want = append(want, id)
			}
		}
		for _, hit := range f.Search(q) {
			got = append(got, hit.ID)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			f.Fatalf("%s at %v\n got %q\nwant %q", text, q.At, got, want)
		}
		if len(want) > 0 && len(want) < len(ids)/2 {
			telling++
		}
	}
	if telling < filters/4 {
		f.Errorf("only %d of %d filters pass some videos and fail most", telling, filters)
	}
}

func randomFilters(fold bool) func(*Fixture) {
	return func(f *Fixture) {
		s := filterable()
		s.FoldTags = fold
		f.Reopen(s)
		names := slices.Concat(firstNames, laterNames)
		for _, a := range s.Layout().Attrs {
			names = append(names, name{"attrs[" + strconv.Quote(a.Name) + "]", a.Type})
		}
		f.expectLikeMatches(f.Install(), names, 120)
	}
}

// deepest nests a filter among tests of a counter, as deep as the limit allows.
func deepest(counter, text string) string {
	for i := range filter.MaxDepth - 2 {
		text = fmt.Sprintf("%s < %d %s (%s)", counter, i+1, []string{"&&", "||"}[i%2], text)
	}
	return text
}

// narrowFilter also sends the largest search that the limits allow.
func narrowFilter(f *Fixture) {
	f.Reopen(filterable())
	var writes []index.Write
	for i := range 300 {
		v := video.Video{ID: strconv.Itoa(i), AuthorID: fmt.Sprint("a", i%7), PublishedAt: day(1).Add(time.Duration(i) * time.Hour), Attrs: []byte(`{"lang":"en"}`)}
		if i%50 == 0 {
			v.Attrs = []byte(`{"lang":["ja","ko"],"age":"12"}`)
		}
		writes = append(writes, Document(v, 1))
	}
	t := f.Install()
	f.Put(t, writes...)
	q := f.Where(`attrs.lang == "ja" && attrs.age < 18`)
	q.Limit = 5
	f.Expect(q, "250", "200", "150", "100", "50")
	f.expectStored(t, writes)

	var times, counts, tests, words []string
	for i := range 100 {
		times, counts = append(times, strconv.Itoa(i)), append(counts, strconv.Itoa(1<<62+i<<20))
	}
	deep := deepest("like_1h", "published_at in ["+strings.Join(times, ",")+"] || click_7d in ["+strings.Join(counts, ",")+"]")
	for i := range filter.MaxTests - filter.MaxDepth {
		tests = append(tests, fmt.Sprint("like_7d < ", i+1))
	}
	for i := range index.MaxTextBytes / 3 {
		words = append(words, string([]rune{rune('a' + i/26), rune('a' + i%26)}))
	}
	q = f.Where(deep + " || " + strings.Join(tests, " || "))
	q.Text, q.Exclude = strings.Join(words, " "), make([]string, index.MaxExcluded)
	for i := range q.Exclude {
		q.Exclude[i] = strconv.Itoa(i)
	}
	f.Put(t, Document(video.Video{ID: "all", AuthorID: "a", Title: q.Text}, 1))
	f.Expect(q, "all")
	f.expectError(f.Where(deep+" || available_from == 1"), "too many times")
}

func foldedTags(f *Fixture) {
	s := Schema()
	s.FoldTags = true
	f.Reopen(s)
	long := strings.Repeat("ΐ", video.MaxTagBytes/2)
	f.Put(f.Install(),
		Document(video.Video{ID: "1", AuthorID: "a", Tags: []string{"Sci-Fi", "Straße"}}, 1),
		Document(video.Video{ID: "2", AuthorID: "a", Tags: []string{"SCI-FI", long, strings.Repeat("ŉ", video.MaxTagBytes/2)}}, 1))
	f.Expect(index.Query{Tags: []string{"sci-FI"}}, "1", "2")
	f.Expect(index.Query{Tags: []string{long}}, "2")
	f.Expect(index.Query{Tags: []string{strings.Repeat("ŉ", video.MaxTagBytes/2)}}, "2")
	f.Expect(f.Where(`!("STRASSE" in tags)`), "2")
	if got := f.Search(index.Query{Tags: []string{"strasse"}, Fields: []string{"tags"}})[0].Source; string(got) != `{"id":"1","tags":["Sci-Fi","Straße"]}` {
		f.Errorf("the tags are returned as %s", got)
	}
	f.Reopen(Schema())
	f.Expect(index.Query{Tags: []string{"SCI-FI"}}, "2")
}
