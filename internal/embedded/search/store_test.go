package search_test

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"freshet/internal/embedded/search"
	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/index/indextest"
)

// clicked returns the write of a video with some clicks, which has the tag "odd" if they are. With none, it is a tombstone.
func clicked(id string, clicks, version int64) index.Write {
	v, totals := video.Video{ID: id, AuthorID: "author", Tags: [][]string{nil, {"odd"}}[clicks%2]}, video.NewTotals(video.BuiltinCounters())
	for _, counts := range totals.Counts[:video.BuiltinHorizons] {
		counts[video.Click] = clicks
	}
	body := index.AppendDocument(nil, &v, totals, index.DefaultPriors())
	if clicks == 0 {
		body = index.AppendTombstone(nil, id, v.AuthorID)
	}
	return index.Write{ID: id, Routing: v.AuthorID, Version: version, Body: body}
}

// Videos are rewritten at random, so each is in turn in bleve, among the recent documents, and in both. Now and
// then the files are copied while they are open, which is what a crash leaves, and the test goes on with the copy.
func TestOnlyTheLatestCopyOfAVideoIsFound(t *testing.T) {
	search.FlushAfter(t, 12)
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	f := indextest.NewFixture(t, func(schema index.Schema) index.Engine { return open(t, dir, schema) })
	target, clicks := f.Install(), map[string]int64{}
	for version := int64(2); version < 100; version++ {
		id := strconv.Itoa(random.IntN(10))
		clicks[id] = random.Int64N(5)
		f.Put(target, clicked(id, clicks[id], version))
		f.Bulk(target, []index.Write{clicked(id, 9, version-1)}, index.Superseded)
		if version == 8 || version == 22 { // bleve has at most one segment, so no merge changes its files during the copy
			crashed := t.TempDir()
			f.Must(os.CopyFS(crashed, os.DirFS(dir)))
			dir = crashed
			f.Reopen(indextest.Schema())
		}
		var all []string
		for id, n := range clicks {
			if n > 0 {
				all = append(all, id)
			}
		}
		slices.SortFunc(all, func(a, b string) int { return cmp.Or(cmp.Compare(clicks[b], clicks[a]), cmp.Compare(a, b)) })
		f.Expect(index.Query{Sort: "click_7d"}, all...)
		f.Expect(index.Query{Sort: "click_7d", Tags: []string{"odd"}}, slices.DeleteFunc(all, func(id string) bool { return clicks[id]%2 == 0 })...)
	}
}

// An index of format 2 may hold documents from before the figures were packed. An index of format 1 writes such documents.
func TestFiguresInFieldsOfTheirOwnSortAmongPackedOnes(t *testing.T) {
	dir := firstFormat(t)
	f := indextest.NewFixture(t, in(t, dir))
	target := f.Targets()[0]
	f.Put(target, clicked("a", 1, 1), clicked("c", 3, 1))
	path := filepath.Join(dir, "indices.json")
	manifest, err := os.ReadFile(path)
	f.Must(err)
	f.Must(os.WriteFile(path, bytes.Replace(manifest, []byte(`"format":1`), []byte(`"format":2,"fields":["id"]`), 1), 0o600))
	f.Reopen(indextest.Schema())
	f.Put(target, clicked("b", 2, 1), clicked("d", 4, 1))
	f.Reopen(indextest.Schema())
	f.Expect(index.Query{Sort: "click_7d"}, "d", "c", "b", "a")
}

func TestAnIndexIsUnshapedUntilADocumentHasAShape(t *testing.T) {
	f := indextest.NewFixture(t, in(t, t.TempDir()))
	target, shaped := f.Install(), clicked("b", 1, 1)
	shaped.Body = append(shaped.Body[:len(shaped.Body)-1], `,"shape":"m"}`...)
	for i, w := range []index.Write{clicked("a", 1, 1), shaped} {
		f.Put(target, w)
		before := f.Targets()[0].Unshaped
		f.Reopen(indextest.Schema())
		if after := f.Targets()[0].Unshaped; before != (i == 0) || after != before {
			t.Errorf("after write %d, Unshaped is %v, and %v once reopened", i, before, after)
		}
	}
}
