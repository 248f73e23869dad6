package indextest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"freshet/internal/video"
	"freshet/sinks/index"
)

// expectError checks that a query fails, and that the error has each of the words.
func (f *Fixture) expectError(q index.Query, words ...string) {
	f.Helper()
	q.Limit = max(q.Limit, 1)
	_, err := f.Engine.Search(f.Context(), q)
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			f.Errorf("query %.200v: %v, want an error with %q", q, err, word)
		}
	}
}

// expectPages follows a query's cursors to the end, and checks the ids of all its pages.
func (f *Fixture) expectPages(q index.Query, want []string) {
	f.Helper()
	var got []string
	for q.Cursor = index.StartCursor; q.Cursor != "" && len(got) <= len(want); {
		result, err := f.Engine.Search(f.Context(), q)
		f.Must(err)
		if (len(result.Hits) == q.Limit) != (result.NextCursor != "") {
			f.Fatalf("a page of %d with the limit %d has the cursor %q", len(result.Hits), q.Limit, result.NextCursor)
		}
		for _, hit := range result.Hits {
			got = append(got, hit.ID)
		}
		q.Cursor = result.NextCursor
	}
	if !slices.Equal(got, want) {
		f.Errorf("pages of %d by %s\n got %.2000s\nwant %.2000s", q.Limit, q.Sort, fmt.Sprintf("%q", got), fmt.Sprintf("%q", want))
	}
}

func cursors(f *Fixture) { f.expectCursors(f.Install()) }

func (f *Fixture) expectCursors(t index.Target) {
	var writes []index.Write
	for i := range 60 {
		v := video.Video{ID: []string{"", "é", "\uffff", "🎬"}[i%4] + strconv.Itoa(i), AuthorID: fmt.Sprint("a", i%7)}
		if i%3 > 0 {
			v.PublishedAt = someTimes[i%len(someTimes)]
		}
		if i%11 == 0 {
			v.AvailableUntil = day(1)
		}
		totals := video.NewTotals(video.BuiltinCounters())
		totals.Counts[video.LastWeek][video.Click], totals.Counts[video.LastWeek][video.Exposure] = someCounts[i%len(someCounts)], int64(i%5)
		writes = append(writes, counted(v, 1, totals))
	}
	for batch := range slices.Chunk(writes, 25) {
		f.Put(t, batch...)
	}
	for i, sort := range []string{"published_at", "click_7d", "ctr_7d", "like_1h"} {
		q := index.Query{Sort: sort, At: day(2), Fields: [][]string{nil, {"id"}}[i%2]}
		var want []string
		for _, hit := range f.Search(q) {
			want = append(want, hit.ID)
		}
		if len(want) != 54 {
			f.Fatalf("%d videos are found, want 54", len(want))
		}
		q.Limit = []int{4, 7, 9, 27}[i]
		f.expectPages(q, want)
		q.Exclude, q.Limit = append([]string{"unknown"}, want[:20]...), 17
		f.expectPages(q, want[20:])
	}

	first, err := f.Engine.Search(f.Context(), index.Query{Limit: 3, Cursor: index.StartCursor})
	f.Must(err)
	f.expectError(index.Query{Cursor: first.NextCursor, Sort: "click_7d"}, "sort=published_at", "sort=click_7d")
	f.expectError(index.Query{Cursor: first.NextCursor[:len(first.NextCursor)-2]}, "cursor is damaged")
	if result, err := f.Engine.Search(f.Context(), index.Query{Limit: 3}); err != nil || result.NextCursor != "" {
		f.Errorf("a query without a cursor gave %q, %v", result.NextCursor, err)
	}
}

// deepPages has enough documents that Lucene skips some by the field of the sort, where missing values and ties are easily lost.
func deepPages(f *Fixture) {
	if os.Getenv("FRESHET_TEST_FILTERS") == "" {
		f.Skip("it runs only in the long check, with FRESHET_TEST_FILTERS")
	}
	t, d := f.Install(), dice{rand.New(rand.NewPCG(5, 6))}
	videos := make([]video.Video, 20_000)
	for batch := range slices.Chunk(videos, 5000) {
		var writes []index.Write
		for i := range batch {
			batch[i] = video.Video{ID: fmt.Sprint(d.Uint64()), AuthorID: fmt.Sprint("a", i%50), Title: strings.Repeat("word ", 1+d.IntN(20))}
			if d.IntN(4) > 0 {
				batch[i].PublishedAt = day(d.IntN(300))
			}
			writes = append(writes, Document(batch[i], 1))
		}
		f.Put(t, writes...)
	}
	for sort, compare := range map[string]func(a, b video.Video) int{
		"published_at":  func(a, b video.Video) int { return b.PublishedAt.Compare(a.PublishedAt) },
		index.Relevance: func(a, b video.Video) int { return len(a.Title) - len(b.Title) },
	} {
		slices.SortFunc(videos, func(a, b video.Video) int { return cmp.Or(compare(a, b), cmp.Compare(a.ID, b.ID)) })
		want := make([]string, len(videos))
		for i, v := range videos {
			want[i] = v.ID
		}
		f.expectPages(index.Query{Text: "word", Sort: sort, Limit: 311, Fields: []string{"id"}}, want)
	}
}

func availability(f *Fixture) { f.expectAvailability(f.Install()) }

func (f *Fixture) expectAvailability(t index.Target) {
	span := video.Video{ID: "span", AuthorID: "a", PublishedAt: day(3), AvailableFrom: day(10), AvailableUntil: day(20).Add(time.Microsecond)}
	writes := []index.Write{
		Document(span, 1),
		Document(video.Video{ID: "always", AuthorID: "a", PublishedAt: day(2), Attrs: []byte(`{"available_until":"2000-01-01T00:00:00Z"}`)}, 1),
		Document(video.Video{ID: "now", AuthorID: "a", PublishedAt: day(1), AvailableFrom: time.Now().Add(-time.Hour), AvailableUntil: time.Now().Add(time.Hour)}, 1),
	}
	// These come first in the order, and are many times a page.
	for i := range 150 {
		writes = append(writes, Document(video.Video{ID: strconv.Itoa(i), AuthorID: fmt.Sprint("a", i), PublishedAt: day(9), AvailableFrom: time.Now().AddDate(1, 0, 0)}, 1))
	}
	f.Put(t, writes...)
	f.Expect(index.Query{Limit: 2}, "always", "now")
	f.Expect(index.Query{Limit: 2, At: day(10).Add(-time.Nanosecond)}, "always")
	f.Expect(index.Query{Limit: 2, At: day(10)}, "span", "always")
	f.Expect(index.Query{Limit: 1, At: day(20).Add(-time.Nanosecond)}, "span")
	f.Expect(index.Query{Limit: 1, At: day(20)}, "always")
	for want, fields := range map[string][]string{
		string(writes[0].Body): nil, `{"id":"span"}`: {"id"}, `{"id":"span","author_id":"a"}`: {"attrs", "author_id"},
		`{"id":"span","available_from":"2026-01-10T00:00:00Z"}`: {"available_from"},
	} {
		hits := f.Search(index.Query{At: day(15), Fields: fields})
		if string(hits[0].Source) != want || hits[0].Availability != span.Availability() || hits[1].Availability != (video.Availability{}) {
			f.Errorf("fields %q: %s, available %v and %v", fields, hits[0].Source, hits[0].Availability, hits[1].Availability)
		}
	}
}
