package indextest

import (
	"errors"
	"strings"
	"testing"

	"freshet/internal/video"
	"freshet/sinks/index"
)

func (f *Fixture) expectNeedsReindex(q index.Query, field string) {
	f.Helper()
	q.Limit = 1
	_, err := f.Engine.Search(f.Context(), q)
	if !errors.Is(err, index.ErrNeedsReindex) || !strings.Contains(err.Error(), field) || !strings.Contains(err.Error(), "freshet reindex") {
		f.Errorf("a query for %s gave %v, want ErrNeedsReindex with the field and the remedy", field, err)
	}
}

// changedSettings follows an index through a change of the settings, a reindex and a rollback.
func changedSettings(f *Fixture) {
	before, after := Schema(), Schema()
	before.Filterable = video.Filterable{"lang": video.Keyword, "age": video.Keyword, "dropped": video.Numeric}
	after.Filterable, after.FoldTags = video.Filterable{"lang": video.Keyword, "age": video.Numeric, "free": video.Boolean}, true
	writes := []index.Write{
		Document(video.Video{ID: "1", AuthorID: "a", Tags: []string{"Food"}, Attrs: []byte(`{"lang":"ja","age":18,"free":true,"dropped":"bad"}`)}, 1),
		Document(video.Video{ID: "2", AuthorID: "a", Attrs: []byte(`{"lang":"ko","age":7}`)}, 1),
	}
	f.Reopen(before)
	old := f.Install()
	f.Reopen(after)
	if lacks := f.Install().Lacks; old.Lacks != "" || !strings.Contains(lacks, "attrs.free") || strings.Contains(lacks, "attrs.lang") {
		f.Errorf("the index lacked %q, and then %q", old.Lacks, lacks)
	}
	f.Put(old, writes...)
	lacking := func() {
		f.Helper()
		f.expectNeedsReindex(f.Where(`attrs.free`), "attrs.free")
		f.expectNeedsReindex(f.Where(`!attrs.free`), "attrs.free")
		f.expectNeedsReindex(f.Where(`attrs.age < 18`), "attrs.age as a number")
		f.expectNeedsReindex(index.Query{Tags: []string{"food"}}, "videos.fold_tags")
		f.Expect(f.Where(`attrs.lang == "ja"`), "1")
	}
	lacking()

	// A process that has neither setting writes the new index, and gives it all its fields.
	rebuilt := f.Create("")
	f.Reopen(Schema())
	f.Put(rebuilt, writes...)
	f.expectStored(rebuilt, writes)
	f.Reopen(after)
	for _, first := range []string{`attrs.free`, `!attrs.free`} {
		lacking()
		f.Must(f.Engine.Swap(f.Context(), old, rebuilt))
		f.Expect(f.Where(`attrs.age < 18 && !attrs.free`), "2")
		f.Expect(index.Query{Tags: []string{"FOOD"}}, "1")
		f.Must(f.Engine.Swap(f.Context(), rebuilt, old))
		// In the old index the first of these would find nothing, and the second everything.
		f.expectNeedsReindex(f.Where(first), "attrs.free")
	}
}

// RunFirstFormat tests an index that the first release made. newStorage is called for each test, and gives
// it storage whose only index is an empty, serving one of format 1.
func RunFirstFormat(t *testing.T, newStorage func(*testing.T) Opener) {
	for _, test := range []struct {
		name string
		run  func(*Fixture, index.Target)
	}{
		{"Words", func(f *Fixture, t index.Target) {
			f.expectTitles(t, titles, inEveryFormat, map[string]string{"cafe": "", "夜市": "zh zh2", "ラー": "", "시장": "", "ตลาด": ""})
		}},
		{"Availability", (*Fixture).expectAvailability},
		{"Cursors", (*Fixture).expectCursors},
		{"RandomFilters", func(f *Fixture, t index.Target) { f.expectLikeMatches(t, firstNames, 60) }},
		{"FeaturesTurnedOn", (*Fixture).expectFeaturesTurnedOn},
		{"Reindex", reindexFirstFormat},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := NewFixture(t, newStorage(t))
			test.run(f, f.Install())
		})
	}
}

func reindexFirstFormat(f *Fixture, old index.Target) {
	f.Reopen(filterable())
	v := Sample("Café", 1)
	v.Attrs = []byte(`{"lang":"fr"}`)
	w := Document(v, 1)
	f.Put(old, w)
	f.expectStored(old, []index.Write{w})
	if !strings.Contains(old.Lacks, "title search") {
		f.Errorf("the index lacks %q", old.Lacks)
	}
	queries := map[string]index.Query{"attrs.lang": f.Where(`attrs.lang == "fr"`), "sort=relevance": {Text: "cafe", Sort: index.Relevance}}
	for _, n := range laterNames {
		queries[n.text] = f.Where(n.text + " != nil")
	}
	for field, q := range queries {
		f.expectNeedsReindex(q, field)
	}
	f.Expect(index.Query{Text: "cafe"})

	rebuilt := f.Create("")
	f.Put(rebuilt, w)
	f.Must(f.Engine.Swap(f.Context(), old, rebuilt))
	f.Expect(index.Query{Text: "cafe"}, "Café")
	for _, q := range queries {
		f.Expect(q, "Café")
	}
	f.Must(f.Engine.Swap(f.Context(), rebuilt, old))
	f.Expect(index.Query{Text: "café"}, "Café")
	if rebuilt.Lacks != "" {
		f.Errorf("the new index lacks %q", rebuilt.Lacks)
	}
}
