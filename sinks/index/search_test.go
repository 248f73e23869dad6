package index_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/index/indextest"
)

var searchSchema = index.Schema{
	Counters: video.BuiltinCounters(), FoldTags: true,
	Filterable: video.Filterable{"search": video.Keyword, "rates": video.Numeric, "free": video.Boolean, "a.b": video.Time},
}

// cursorAfter returns the cursor of a page that ends at a position.
func cursorAfter(t testing.TB, sort string, last index.Position) string {
	plan, err := searchSchema.Layout().Plan(index.Query{Sort: sort, Limit: 1, Cursor: index.StartCursor}, searchSchema)
	if err != nil {
		t.Fatal(err)
	}
	result, err := plan.Run(func(*index.Position, int) ([]index.Candidate, bool, error) {
		return []index.Candidate{{Position: last, Document: []byte("{}")}}, false, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return result.NextCursor
}

func TestEveryDamageToACursorIsRefused(t *testing.T) {
	cursor := cursorAfter(t, "published_at", index.Position{Key: 1650812741436, ID: strings.Repeat("é", video.MaxIDBytes/2)})
	check := func(cursor string) error { return (&index.Query{Limit: 1, Cursor: cursor}).Normalize(searchSchema) }
	if err := check(cursor); err != nil {
		t.Fatal(err)
	}
	damaged := []string{
		"START", " ", cursor + "=", cursor + "A", strings.Repeat(cursor, 1000),
		cursorAfter(t, "published_at", index.Position{Key: 1 << 60, ID: "1"}), cursorAfter(t, "published_at", index.Position{ID: "\xff"}),
	}
	for i := range len(cursor) - 1 {
		damaged = append(damaged, cursor[:i+1], cursor[:i]+string(cursor[i]^1)+cursor[i+1:])
	}
	for _, text := range damaged {
		if err := check(text); err == nil || !strings.Contains(err.Error(), "cursor is damaged") && !strings.Contains(err.Error(), "the cursor has format") {
			t.Errorf("cursor %.600q: %v", text, err)
		}
	}
}

func TestNormalizeGivesEquivalentSearchesOneForm(t *testing.T) {
	at := time.UnixMilli(1650812741436)
	a := index.Query{Limit: 1, Tags: []string{"Food", "FOOD", "art"}, Exclude: []string{"2", "1", "2"}, At: at.Add(time.Microsecond).In(time.FixedZone("", 3600))}
	b := index.Query{Limit: 1, Tags: []string{"Art", "food"}, Exclude: []string{"1", "2"}, At: at}
	given := a
	if errA, errB := a.Normalize(searchSchema), b.Normalize(searchSchema); errA != nil || errB != nil || !reflect.DeepEqual(a, b) {
		t.Errorf("%+v, %v and\n%+v, %v", a, errA, b, errB)
	}
	if given.Tags[0] != "Food" || given.Exclude[0] != "2" {
		t.Errorf("the caller's lists became %q and %q", given.Tags, given.Exclude)
	}

	many := make([]string, index.MaxExcluded+1)
	for i := range many {
		many[i] = fmt.Sprint(i)
	}
	free, err := searchSchema.ParseFilter("attrs.free")
	if err != nil {
		t.Fatal(err)
	}
	for want, q := range map[string]index.Query{
		"exclude has 5001 values": {Exclude: many}, "exclude is empty": {Exclude: []string{""}}, "exclude is not valid UTF-8": {Exclude: []string{"\xff"}},
		"needs q": {Sort: index.Relevance, Text: " "}, "videos.filterable": {Filter: free}, "years 1 to 9999": {At: at.AddDate(9000, 0, 0)},
	} {
		q.Limit = 1
		if err := q.Normalize(indextest.Schema()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzSearchFieldsComeOffAgain(f *testing.F) {
	f.Add(`,"search":{`, `,"rates":{`, `{"search":",\"rates\":{","x":{"y":1,"stats":{"1h":1},"rates":{},"search":{}},"rates":[1e300,-0],"a.b":"2026-01-01"}`)
	f.Add("\u0301ー l' 's \u200d ﾞ ㋿ ก\u0e4d\u0e32", "", `{"free":"maybe"}`)
	f.Add("", "Food", `[]`)
	f.Add("caf\xe9, now!", "F\xffD", "{\"free\":\n true}")
	f.Fuzz(func(t *testing.T, title, tag, attrs string) {
		if !json.Valid([]byte(attrs)) {
			attrs = ""
		}
		v := video.Video{ID: "1", AuthorID: "a", Title: title, Tags: []string{tag}, Attrs: []byte(attrs)}
		body := indextest.Document(v, 1).Body
		whole, err := searchSchema.Layout().AppendSearchable(nil, body)
		if err != nil || !json.Valid(whole) || len(whole) == len(body) || !bytes.Equal(index.CutSearchFields(bytes.Clone(whole)), body) {
			t.Fatalf("%s\nbecame %s, %v", body, whole, err)
		}
		if direct, _ := searchSchema.Layout().AppendWrite(nil, index.Write{Body: body}.Of(&v)); !bytes.Equal(direct, whole) {
			t.Fatalf("from the video it became\n%s\nand from the document\n%s", direct, whole)
		}
		if cut := index.CutSearchFields(bytes.Clone(body)); !bytes.Equal(cut, body) {
			t.Fatalf("%s\nhas no search fields, and was cut to %s", body, cut)
		}
	})
}

// BenchmarkSearchFields compares making a document with adding its search fields, as a write to Elasticsearch does.
func BenchmarkSearchFields(b *testing.B) {
	v := indextest.Sample("7301234567890123457", 3)
	v.Tags, v.Attrs = []string{"Food", "travel"}, []byte(`{"search":["JP","KR"],"rates":12,"free":true}`)
	totals, buffer := video.NewTotals(searchSchema.Counters), make([]byte, 0, 4096)
	b.Run("document", func(b *testing.B) {
		for b.Loop() {
			index.AppendDocument(buffer, &v, totals, index.DefaultPriors())
		}
	})
	for name, title := range map[string]string{"english": "A night at the market, part 2", "japanese": "東京ラーメンランキング 第2回"} {
		v.Title = title
		body := indextest.Document(v, 1).Body
		for settings, layout := range map[string]index.Layout{"plain": indextest.Schema().Layout(), "filterable": searchSchema.Layout()} {
			b.Run(name+"/"+settings, func(b *testing.B) {
				for b.Loop() {
					if _, err := layout.AppendSearchable(buffer, body); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
