package normalised

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// prolific is the key of the author with many videos, and of the tag and the show that half of those have.
	// The keys of that author's videos count from it too. It is above every ordinary key.
	prolific = 1_000_000
	// Reserved is the first of the keys that the writers never choose, in any table.
	Reserved = 2 * prolific
)

// column is a column whose ordinary values run from 0 to below a bound.
type column struct {
	table, name string
	// share is the bound as a fraction of Size.Videos.
	share float64
}

var (
	authorKey = column{"author", "id", 0.2}
	showKey   = column{"`show`", "id", 0.1}
	tagKey    = column{"tag", "id", 0.4}
	videoKey  = column{"video", "id", 2}
	publicID  = column{"video", "public_id", 1}
)

func (s Size) bound(c column) int { return int(c.share * float64(s.Videos)) }

var (
	regions = []string{"BR", "DE", "JP", "KR", "TH", "US"}
	// words have characters that need quoting in SQL or JSON, and some of two, three and four bytes.
	words = []string{"night", "market", "Ocean's", `"live"`, `a\b`, "100%", "a,b", "café", "東京", "고양이", "🎬"}
)

// text returns a text that no earlier call is likely to have returned, so that no lost change goes unseen.
func (w *writer) text() string {
	return fmt.Sprintf("%s %x", words[w.IntN(len(words))], w.Uint64()>>16)
}

func (w *writer) region() string { return regions[w.IntN(len(regions))] }

// instant returns a time from 2020 to 2060, so that some videos are not yet available and some no longer.
func (w *writer) instant() string {
	const year = 365 * 24 * time.Hour
	return time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(w.Int64N(int64(40 * year)))).Format("2006-01-02 15:04:05.000")
}

// sometimes returns the value in one call of n, and NULL in the others.
func (w *writer) sometimes(n int, value any) any {
	if w.IntN(n) == 0 {
		return value
	}
	return nil
}

// batch holds new rows for the table video, and for the two tables below it.
type batch struct{ videos, tags, regions [][]any }

// addVideo adds a video with random values to a batch.
func (w *writer) addVideo(b *batch, key int, id string, author, show int, tags ...int) {
	b.videos = append(b.videos, []any{
		key, id, author, w.sometimes(2, show), w.sometimes(2, w.IntN(5)), w.sometimes(2, 1+w.IntN(20)), w.text(),
		w.sometimes(2, w.IntN(19)), w.sometimes(2, 1+w.IntN(600_000)), w.instant(), w.sometimes(5, w.instant()), w.sometimes(5, w.instant()),
	})
	for _, tag := range tags {
		if w.IntN(2) == 0 {
			b.tags = append(b.tags, []any{key, tag})
		}
	}
	for range w.IntN(3) {
		b.regions = append(b.regions, []any{key, w.region()})
	}
}

func (w *writer) insertVideos(b batch) {
	w.insert("video (id, public_id, author_id, show_id, season, episode, title, age_rating, duration_ms, published_at, opens_at, closes_at)", b.videos...)
	w.insert("video_tag", b.tags...)
	w.insert("video_region", b.regions...)
}

// insert passes over the rows whose key is taken or whose parent has gone.
func (w *writer) insert(into string, rows ...[]any) {
	for some := range slices.Chunk(rows, 500) {
		row := ",(" + strings.Repeat(",?", len(some[0]))[1:] + ")"
		w.exec("INSERT IGNORE INTO "+into+" VALUES "+strings.Repeat(row, len(some))[1:], slices.Concat(some...)...)
	}
}

// fill writes the first rows, under the lower four fifths of each range of keys.
func (w *writer) fill() {
	used := func(c column) int { return w.size.bound(c) * 4 / 5 }
	for _, parent := range []struct {
		column
		text string
	}{{authorKey, "name"}, {showKey, "title"}, {tagKey, "name"}} {
		rows := [][]any{{prolific, w.text()}}
		for key := range used(parent.column) {
			rows = append(rows, []any{key, w.text()})
		}
		w.insert(fmt.Sprintf("%s (id, %s)", parent.table, parent.text), rows...)
	}
	var b batch
	for id, n := range w.Perm(w.size.bound(videoKey))[:used(publicID)] {
		tag := func() int { return w.IntN(used(tagKey)) }
		w.addVideo(&b, n, fmt.Sprint(id), w.IntN(used(authorKey)), w.IntN(used(showKey)), tag(), tag(), tag(), tag())
	}
	w.insertVideos(b)
	w.fillProlific()
}

// fillProlific writes about nine in ten of the prolific author's videos, and a different choice each time.
func (w *writer) fillProlific() {
	var b batch
	for n := range w.size.Prolific {
		if w.IntN(10) > 0 {
			w.addVideo(&b, prolific+n, fmt.Sprint("p", n), prolific, prolific, prolific)
		}
	}
	w.insertVideos(b)
}
