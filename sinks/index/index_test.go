package index_test

import (
	"bytes"
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"freshet/internal/video"
	"freshet/sinks/index"
)

var counters = video.BuiltinCounters()

func fullVideo() video.Video {
	return video.Video{
		ID: "5239", AuthorID: "88", Title: "Night market", Tags: []string{"food", "travel"}, Enabled: true,
		PublishedAt: time.Date(2026, 12, 24, 8, 0, 0, 5, time.UTC), DurationMS: 50_000, ShowID: "s1",
		Season: new(int32(0)), Episode: new(int32(3)), Attrs: []byte("{\"a\":\r\n1}"),
	}
}

func decode(t *testing.T, data []byte) (object map[string]any) {
	t.Helper()
	if err := json.Unmarshal(data, &object); err != nil {
		t.Fatalf("%v in %s", err, data)
	}
	return object
}

// FuzzDocument checks the hand-written encoder against encoding/json.
func FuzzDocument(f *testing.F) {
	for _, text := range []string{"", "plain", "q\"\\\n\x00\x7f<", "夜市\u2028\ufffd", "\xff\xe5\xa4"} {
		f.Add(text, int64(len(text)))
	}
	f.Fuzz(func(t *testing.T, text string, n int64) {
		v, totals := fullVideo(), video.NewTotals(counters)
		v.ID, v.Title, v.Tags[0], v.ShowID, v.DurationMS = text, text, text, text, n
		totals.Counts[video.LastDay] = []int64{n, n / 3, n / 7, n, 0, n}
		document := index.AppendDocument([]byte("kept"), &v, totals, index.DefaultPriors())
		document, kept := bytes.CutPrefix(document, []byte("kept"))
		plain, err := json.Marshal(struct {
			video.Video
			Stats video.Totals `json:"stats"`
		}{v, totals})
		got := decode(t, document)
		delete(got, "rates")
		if err != nil || !kept || bytes.ContainsAny(document, "\r\n") || !reflect.DeepEqual(got, decode(t, plain)) {
			t.Errorf("got %s\nwant %s (%v)", document, plain, err)
		}
	})
}

func TestFieldNamesCoverTheVideo(t *testing.T) {
	var want []string
	for field := range reflect.TypeFor[video.Video]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		want = append(want, name)
	}
	if want = append(want, "stats", "rates"); !reflect.DeepEqual(index.FieldNames(), want) {
		t.Errorf("FieldNames are %v, want %v", index.FieldNames(), want)
	}
}

func TestRates(t *testing.T) {
	for _, c := range []struct {
		name             string
		weight           float64
		duration         int64
		counts           []int64
		ctr, like, whole float64
	}{
		{"unseen", 100, 1000, []int64{0, 0, 0, 0, 0, 0}, 0.05, 0.02, 0.3},
		{"one of one", 100, 1000, []int64{1, 1, 1, 1, 0, 1000}, 0.059406, 0.029703, 0.306931},
		{"one play left looping", 100, 1000, []int64{1, 9, 1, 9, 0, 9e9}, 0.059406, 0.029703, 0.306931},
		{"well known", 100, 1000, []int64{900, 195, 400, 48, 0, 220_000}, 0.2, 0.1, 0.5},
		{"no duration", 100, 0, []int64{0, 0, 400, 48, 0, 220_000}, 0.05, 0.1, 0.3},
		{"unsmoothed", 0, 1000, []int64{0, 0, 2, 0, 0, 2000}, 0.05, 0, 1},
	} {
		totals, priors := video.NewTotals(counters), index.DefaultPriors()
		totals.Counts[video.LastDay], priors.Weight = c.counts, c.weight
		document := decode(t, index.AppendDocument(nil, &video.Video{DurationMS: c.duration}, totals, priors))
		got := document["rates"].(map[string]any)["24h"]
		if want := (map[string]any{"ctr": c.ctr, "like_rate": c.like, "completion": c.whole}); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %v, want %v", c.name, got, want)
		}
	}
}

func TestPriorsValidate(t *testing.T) {
	if err := index.DefaultPriors().Validate(); err != nil {
		t.Error(err)
	}
	for _, p := range []index.Priors{{CTR: 1.1}, {LikeRate: -1}, {Completion: math.NaN()}, {Weight: -1}, {Weight: math.Inf(1)}} {
		if p.Validate() == nil {
			t.Errorf("%+v is accepted", p)
		}
	}
}

func TestEquivalentQueriesAreEqual(t *testing.T) {
	at, tags := time.Unix(1e9, 0), []string{"b", "a", "b"}
	for _, pair := range [][2]index.Query{
		{{Tags: tags, Authors: []string{}, Text: " x "}, {Tags: []string{"a", "b"}, Text: "x", Sort: "published_at"}},
		{{Fields: []string{"title", "title"}}, {Fields: []string{"title", "id"}}},
		{{Fields: index.FieldNames()}, {}},
		{{PublishedAfter: at.In(time.FixedZone("", 3600))}, {PublishedAfter: at.Add(time.Microsecond)}},
	} {
		for i := range pair {
			pair[i].Limit = 1
			if err := pair[i].Normalize(index.Schema{Counters: counters}); err != nil {
				t.Fatal(err)
			}
		}
		if !reflect.DeepEqual(pair[0], pair[1]) {
			t.Errorf("%+v differs from %+v", pair[0], pair[1])
		}
	}
	if tags[0] != "b" {
		t.Error("Normalize changed its caller's slice")
	}
}

func TestBadQueries(t *testing.T) {
	var many []string
	for i := range index.MaxQueryAuthors + 1 {
		many = append(many, strconv.Itoa(i))
	}
	for want, q := range map[string]index.Query{
		"play_ms_7d, ctr_1h":  {Limit: 1, Sort: "clicks"},
		"use 1 to 5000":       {},
		"limit is 5001":       {Limit: 5001},
		"id, author_id":       {Limit: 1, Fields: []string{"stats.7d"}},
		"tag has 1001 values": {Limit: 1, Tags: many},
		"the limit is 1000":   {Limit: 1, Authors: many},
		"tag is empty":        {Limit: 1, Tags: []string{""}},
		"not valid UTF-8":     {Limit: 1, Authors: []string{"\xff"}},
		"q has 513 bytes":     {Limit: 1, Text: strings.Repeat("x", 513)},
		"years 1 to 9999":     {Limit: 1, PublishedAfter: time.Unix(1e12, 0)},
	} {
		if err := q.Normalize(index.Schema{Counters: counters}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAppendDocumentDoesNotAllocate(t *testing.T) {
	v, totals, b := fullVideo(), video.NewTotals(counters), make([]byte, 0, 1024)
	if n := testing.AllocsPerRun(10, func() { index.AppendDocument(b, &v, totals, index.DefaultPriors()) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkAppendDocument(b *testing.B) {
	v, totals := fullVideo(), video.NewTotals(counters)
	for h := range totals.Counts[:video.BuiltinHorizons] {
		totals.Counts[h] = []int64{9001, 1953, 1400, 48, 7, 22_000_000}
	}
	var document []byte
	for b.Loop() {
		document = index.AppendDocument(document[:0], &v, totals, index.DefaultPriors())
	}
}

// The engines and the cache key walk Filters, so they would ignore a member of Query that it lacks.
func TestEveryMemberOfQueryIsAFilter(t *testing.T) {
	var q index.Query
	declared := []any{&q.Sort, &q.By, &q.Limit, &q.Fields, &q.Filter, &q.Exclude, &q.At, &q.Cursor}
	for _, f := range index.Filters {
		declared = append(declared, f.In(&q))
		var kinds []video.Kind
		switch f.In(&q).(type) {
		case *[]string:
			kinds = []video.Kind{video.KindID, video.KindTags}
		case *string:
			kinds = []video.Kind{video.KindText}
		case *time.Time:
			kinds = []video.Kind{video.KindTime}
		}
		if !slices.ContainsFunc(video.Fields[:], func(v video.Field) bool { return v.Name == f.Field && slices.Contains(kinds, v.Kind) }) {
			t.Errorf("the filter %s is a %T, which cannot test the field %s", f.Param, f.In(&q), f.Field)
		}
	}
	for member, value := range reflect.ValueOf(&q).Elem().Fields() {
		if !slices.Contains(declared, value.Addr().Interface()) {
			t.Errorf("index.Filters lacks Query.%s", member.Name)
		}
	}
}

func TestOnlySortKeysAreAccepted(t *testing.T) {
	keys := index.SortKeys(counters, video.Features{})
	for _, key := range slices.Concat(keys, index.FieldNames(), []string{"click", "click_", "_7d", "7d", "share_7d", "click_7", "published_at_7d"}) {
		if err := (&index.Query{Sort: key, Limit: 1}).Normalize(index.Schema{Counters: counters}); (err == nil) != slices.Contains(keys, key) {
			t.Errorf("sort=%s: %v", key, err)
		}
	}
}
