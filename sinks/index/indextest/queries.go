package indextest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"freshet/internal/video"
	"freshet/sinks/index"
)

func day(n int) time.Time { return time.Date(2026, 1, n, 0, 0, 0, 0, time.UTC) }

func filters(f *Fixture) {
	f.Put(f.Install(),
		Document(video.Video{ID: "1", AuthorID: "ann", Title: "Night market", Tags: []string{"food", "travel"}, PublishedAt: day(1)}, 1),
		Document(video.Video{ID: "2", AuthorID: "ann", Title: "Night train", Tags: []string{"travel"}, PublishedAt: day(2)}, 1),
		Document(video.Video{ID: "3", AuthorID: "bob", Title: "Fish market", Tags: []string{"Food", "street food"}, PublishedAt: day(3)}, 1),
		Document(video.Video{ID: "4", AuthorID: "cy"}, 1),
		Tombstone("5", "ann", 1))
	f.Expect(index.Query{}, "3", "2", "1", "4")
	f.Expect(index.Query{Limit: 2}, "3", "2")
	f.Expect(index.Query{Tags: []string{"food"}}, "1")
	f.Expect(index.Query{Tags: []string{"travel", "food", "street food"}}, "3", "2", "1")
	f.Expect(index.Query{Tags: []string{"none"}})
	f.Expect(index.Query{Authors: []string{"ann", "cy"}}, "2", "1", "4")
	f.Expect(index.Query{Authors: []string{"ann"}, Text: "market"}, "1")
	f.Expect(index.Query{Authors: []string{"ann"}, Tags: []string{"travel"}, Text: "night", PublishedAfter: day(1)}, "2")
	for _, bad := range []index.Query{{}, {Limit: index.MaxLimit + 1}, {Limit: 1, Sort: "title"}, {Limit: 1, Fields: []string{"*"}}} {
		_, err := f.Engine.Search(f.Context(), bad)
		f.mustFail(fmt.Sprint("query ", bad), err)
	}
}

// everyFilter fails if an engine ignores one of index.Filters, or does not index the field that it tests.
func everyFilter(f *Fixture) {
	f.Put(f.Install(), Document(Sample("x", 2), 1), Document(Sample("y", 1), 1))
	for _, filter := range index.Filters {
		var q index.Query
		switch value := filter.In(&q).(type) {
		case *[]string:
			*value = []string{"x"}
		case *string:
			*value = "x"
		case *time.Time:
			*value = day(1)
		}
		f.Expect(q, "x")
	}
}

// Sample returns a video with a value in every field: text in the strings, and n in the numbers and as the day of the times.
// It is available now.
func Sample(text string, n int) (v video.Video) {
	for _, pointer := range v.Pointers() {
		switch p := pointer.(type) {
		case *string:
			*p = text
		case *[]string:
			*p = []string{text}
		case *bool:
			*p = true
		case *time.Time:
			*p = day(n)
		case *int64:
			*p = int64(n)
		case **int32:
			*p = new(int32(n))
		case *json.RawMessage:
			*p = []byte(`{"a":1}`)
		}
	}
	v.AvailableUntil = v.AvailableUntil.AddDate(1000, 0, 0)
	return v
}

func dates(f *Fixture) {
	newestFirst := []time.Time{
		time.Date(9999, 12, 31, 23, 59, 59, 999_999_999, time.UTC),
		time.Date(2300, 1, 1, 0, 0, 0, 0, time.UTC),
		day(1).Add(time.Millisecond),
		day(1).In(time.FixedZone("", 8*3600)),
		time.UnixMilli(0),
		time.Unix(0, -1),
		time.Date(1895, 12, 28, 0, 0, 0, 0, time.UTC),
		time.Date(1500, 3, 1, 0, 0, 0, 0, time.UTC),
		time.Date(1, 1, 2, 0, 0, 0, 0, time.UTC),
		{},
	}
	var ids []string
	var writes []index.Write
	for i, at := range newestFirst {
		ids = append(ids, strconv.Itoa(9-i))
		writes = append(writes, Document(video.Video{ID: ids[i], AuthorID: ids[i], PublishedAt: at}, 1))
	}
	t := f.Install()
	f.Put(t, writes...)
	f.Expect(index.Query{}, ids...)
	for i, at := range newestFirst[:len(ids)-1] {
		f.Expect(index.Query{PublishedAfter: at}, ids[:i]...)
		f.Expect(index.Query{Limit: i + 1}, ids[:i+1]...)
	}

	// Times in one millisecond are a tie.
	f.Put(t, Document(video.Video{ID: "60", AuthorID: "a", PublishedAt: day(1).Add(time.Microsecond)}, 1))
	f.Expect(index.Query{PublishedAfter: time.UnixMilli(0)}, "9", "8", "7", "6", "60")
}

// order compares every sort with one done here, on values with many ties and some that float64 merges.
func order(f *Fixture) {
	random := rand.New(rand.NewPCG(3, 4))
	values := []int64{0, 0, 1, 2, 10, 255, 256, 5000, 1 << 53, 1<<53 + 1, math.MaxInt64 - 1, math.MaxInt64}
	var writes []index.Write
	for i := range 200 {
		totals := video.NewTotals(video.BuiltinCounters())
		for _, counts := range totals.Counts[:video.BuiltinHorizons] {
			for c := range counts {
				counts[c] = values[random.IntN(len(values))]
			}
		}
		v := video.Video{ID: strconv.Itoa(i), AuthorID: fmt.Sprint("a", i%17), DurationMS: random.Int64N(4)}
		if i%5 > 0 {
			v.PublishedAt = day(1 + random.IntN(9))
		}
		writes = append(writes, counted(v, 1, totals))
	}
	t := f.Install()
	for batch := range slices.Chunk(writes, 70) {
		f.Put(t, batch...)
	}

	documents := map[string]any{}
	var ids []string
	for _, w := range writes {
		documents[w.ID], ids = f.decode(w.Body), append(ids, w.ID)
	}
	for _, key := range index.SortKeys(video.BuiltinCounters(), video.Features{}) {
		value := func(id string) any {
			at := documents[id]
			for name := range strings.SplitSeq(index.SortPath(key), ".") {
				at = at.(map[string]any)[name]
			}
			return at
		}
		slices.SortFunc(ids, func(a, b string) int { return cmp.Or(compare(value(b), value(a)), cmp.Compare(a, b)) })
		f.Expect(index.Query{Sort: key, Fields: []string{"id"}}, ids...)
		f.Expect(index.Query{Sort: key, Limit: 7}, ids[:7]...)
	}
}

// compare orders two decoded counts, rates or dates. A missing date is the least.
func compare(a, b any) int {
	x, ok := a.(json.Number)
	if !ok {
		s, _ := a.(string)
		t, _ := b.(string)
		return cmp.Compare(s, t)
	}
	// Neither counts nor rates have a sign or an exponent, so a longer whole part is a greater number.
	y := b.(json.Number)
	xWhole, _, _ := strings.Cut(string(x), ".")
	yWhole, _, _ := strings.Cut(string(y), ".")
	return cmp.Or(cmp.Compare(len(xWhole), len(yWhole)), cmp.Compare(x, y))
}

// decode keeps numbers as they are written.
func (f *Fixture) decode(data []byte) map[string]any {
	f.Helper()
	var object map[string]any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	f.Must(decoder.Decode(&object))
	return object
}

func fields(f *Fixture) {
	v := Sample("1", 3)
	v.Title, v.Tags, v.PublishedAt, v.Season = "<b> & \"é\"", []string{"b", "a", "b"}, day(1).Add(123456789), new(int32(0))
	v.Attrs = []byte("{\"price\": 12345678901234567890.10,\n\"big\":18446744073709551615,\"empty\":{},\"none\":[],\"null\":null,\"a.b\":1,\"\":2}")
	w := Document(v, 1)
	f.Put(f.Install(), w, plain("2", 1))
	whole := f.decode(w.Body)
	if got := f.Search(index.Query{})[0].Source; !bytes.Equal(got, w.Body) {
		f.Errorf("the whole document is\n%s, want\n%s", got, w.Body)
	}
	for _, field := range index.FieldNames() {
		got := f.Search(index.Query{Fields: []string{field}})[0].Source
		if want := (map[string]any{"id": "1", field: whole[field]}); !reflect.DeepEqual(f.decode(got), want) {
			f.Errorf("field %s: %s, want %v", field, got, want)
		}
	}
	if got := f.Search(index.Query{Fields: []string{"title", "tags"}})[1].Source; string(got) != `{"id":"2"}` {
		f.Errorf("fields that a video lacks: %s", got)
	}
}

// VaryingAttrs returns writes whose attrs have 2,000 distinct keys, and one key of many types.
func VaryingAttrs() []index.Write {
	shapes := []string{`1`, `"text"`, `{"a":{"b":1}}`, `[1,"a",{}]`, `true`, `"2026-01-01"`, `null`, `1.5`}
	var writes []index.Write
	for i := range 40 {
		attrs := `{"shape":` + shapes[i%len(shapes)]
		for k := range 50 {
			attrs += fmt.Sprintf(`,"key_%d_%d":%s`, i, k, shapes[k%len(shapes)])
		}
		writes = append(writes, Document(video.Video{ID: strconv.Itoa(i), AuthorID: "a", Attrs: []byte(attrs + "}")}, 1))
	}
	return writes
}

func varyingAttrs(f *Fixture) {
	t, writes := f.Install(), VaryingAttrs()
	f.Put(t, writes...)
	f.expectStored(t, writes)
}
