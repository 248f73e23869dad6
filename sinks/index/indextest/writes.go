package indextest

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"freshet/internal/video"
	"freshet/sinks/index"
)

func versions(f *Fixture) {
	const big = 1 << 53
	t := f.Install()
	f.Bulk(t,
		[]index.Write{plain("1", 5), plain("1", 4), plain("1", 5), plain("zero", 0), plain("big", big+1), plain("big", big), plain("max", math.MaxInt64)},
		index.Written, index.Superseded, index.Written, index.Written, index.Written, index.Superseded, index.Written)
	f.Put(t, Tombstone("1", "a", 7), Tombstone("never seen", "a", 7))
	f.Reopen(Schema())
	f.Bulk(t, []index.Write{plain("1", 6), plain("never seen", 6), Tombstone("big", "a", big)}, index.Superseded)
	f.Put(t)
	f.Expect(index.Query{}, "big", "max", "zero")
	f.Put(t, plain("1", 8))
	f.Expect(index.Query{}, "1", "big", "max", "zero")
}

func concurrentWriters(f *Fixture) {
	const writers, rounds = 4, 8
	t := f.Install()
	f.Must(errors.Join(race(writers, func(w int) error {
		for round := range rounds {
			version := int64(round*writers + w)
			if _, err := f.Engine.Bulk(f.Context(), t, []index.Write{plain("1", version), plain(strconv.Itoa(round+2), int64(w))}); err != nil {
				return err
			}
			if _, err := f.Engine.Search(f.Context(), index.Query{Limit: 5}); err != nil {
				return err
			}
		}
		return nil
	})...))
	for _, s := range f.Scan(t) {
		want := int64(writers - 1)
		if s.ID == "1" {
			want = writers*rounds - 1
		}
		if s.Version != want {
			f.Errorf("%s has version %d, want %d", s.ID, s.Version, want)
		}
	}
}

// Moves returns what the index worker writes for a video that belongs to each author in turn:
// at step V, version 2V+1 under its author and a tombstone of version 2V under each former one.
// The video has V clicks at step V, counted from 1.
func Moves(id string, authors ...string) []index.Write {
	var writes []index.Write
	for i, author := range authors {
		step := int64(i + 1)
		totals := video.NewTotals(video.BuiltinCounters())
		totals.Counts[video.LastWeek][video.Click] = step
		writes = append(writes, counted(video.Video{ID: id, AuthorID: author}, 2*step+1, totals))
		for _, former := range authors[:i] {
			if former != author {
				writes = append(writes, Tombstone(id, former, 2*step))
			}
		}
	}
	return writes
}

// authorChanges uses enough authors that some share a shard and some do not, however many there are.
func authorChanges(f *Fixture) {
	t := f.Install()
	random := rand.New(rand.NewPCG(1, 2))
	last := map[string]index.Write{}
	var writes []index.Write
	for i := range 300 {
		a, b, c := fmt.Sprint("a", i), fmt.Sprint("b", i), fmt.Sprint("c", i)
		id := strconv.Itoa(i)
		moves := Moves(id, [][]string{{a, b}, {a, b, a}, {a, b, c}}[i%3]...)
		last[id] = slices.MaxFunc(moves, func(x, y index.Write) int { return int(x.Version - y.Version) })
		writes = append(writes, moves...)
	}
	for range 2 { // the second time is a replay
		random.Shuffle(len(writes), func(i, j int) { writes[i], writes[j] = writes[j], writes[i] })
		for batch := range slices.Chunk(writes, 400) {
			f.Bulk(t, batch)
		}
		// A scan shows the second copies that Search would hide.
		live := 0
		for _, s := range f.Scan(t) {
			if !s.Live {
				continue
			}
			live++
			if !reflect.DeepEqual(s.Write, last[s.ID]) {
				f.Fatalf("live copy %s, want %s", s.Body, last[s.ID].Body)
			}
		}
		if found := len(f.Search(index.Query{})); live != len(last) || found != len(last) {
			f.Fatalf("%d live copies and %d found of %d videos", live, found, len(last))
		}
		f.Expect(index.Query{Authors: []string{"a0", "b1", "a2", "b2"}})
		f.Expect(index.Query{Authors: []string{"b0", "a1", "c2"}}, "0", "1", "2")
	}
}

func badWrites(f *Fixture) {
	t := f.Install()
	body := func(text string) index.Write {
		return index.Write{ID: "bad", Routing: "a", Version: 1, Body: []byte(text)}
	}
	var writes []index.Write
	var good []string
	for i, bad := range []index.Write{
		body(""), body(`{"id":`), body("{\n}"), body(`[]`),
		body(`{"enabled":true,"published_at":"yesterday"}`),
		body(`{"enabled":true,"stats":{"7d":{"click":"many"}}}`),
		plain("", 1), plain(strings.Repeat("x", 600), 1), plain("\xff", 1), plain("negative", -1),
		Tombstone("no routing", "", 1),
	} {
		good = append(good, fmt.Sprintf("%02d", i))
		writes = append(writes, bad, plain(good[i], 1))
	}
	f.Bulk(t, writes, index.Rejected, index.Written)
	f.Bulk(t, writes[:1], index.Rejected)
	f.Put(t)
	f.Expect(index.Query{}, good...)
}

func awkwardText(f *Fixture) {
	t := f.Install()
	texts := []string{
		"a,b", "a", "b", ",", `q"uo\te`, "line\nbreak\r", " spaced ", "a+b&c=d;e", "%2C", "}x", "a{b}", "*", "_all", "../..",
		"A", "夜市", "🎬", "\uffff", "nul\x00", "\u2028", "9223372036854775807", strings.Repeat("é", video.MaxIDBytes/2),
	}
	var writes []index.Write
	for _, text := range texts {
		writes = append(writes, Document(video.Video{ID: text, AuthorID: text, Tags: []string{text, ""}}, 1))
	}
	f.Put(t, writes...)
	for _, text := range texts {
		f.Expect(index.Query{Authors: []string{text}}, text)
		f.Expect(index.Query{Tags: []string{text}, Fields: []string{"id"}}, text)
	}
	f.Expect(index.Query{Authors: texts}, slices.Sorted(slices.Values(texts))...)

	many := []string{"a"}
	for i := 1; i < index.MaxQueryAuthors; i++ {
		many = append(many, fmt.Sprintf("author %0200d", i))
	}
	f.Expect(index.Query{Authors: many}, "a")
	f.expectStored(t, writes)
}

func (f *Fixture) expectStored(t index.Target, writes []index.Write) {
	f.Helper()
	want := map[string]index.Write{}
	for _, w := range writes {
		want[w.ID] = w
	}
	for _, s := range f.Scan(t) {
		if !reflect.DeepEqual(s.Write, want[s.ID]) || s.Unsearchable || s.Live != bytes.Contains(s.Body, []byte(`"enabled":true`)) {
			f.Fatalf("scanned %q under %q at version %d, live %v: %.300s", s.ID, s.Routing, s.Version, s.Live, s.Body)
		}
		delete(want, s.ID)
	}
	if len(want) > 0 {
		f.Fatalf("the scan missed %d documents", len(want))
	}
}

func scan(f *Fixture) {
	t := f.Install()
	f.expectStored(t, nil)
	// More than one request to write, and more than one page to read.
	attrs := []byte(`{"padding":"` + strings.Repeat("x", 12_000) + `"}`)
	var writes []index.Write
	for i := range 800 {
		author := fmt.Sprint("a", i%50)
		writes = append(writes,
			Document(video.Video{ID: fmt.Sprint("v", i), AuthorID: author, Attrs: attrs}, 1<<60+int64(i)),
			Tombstone(fmt.Sprint("t", i), author, int64(i)))
	}
	f.Bulk(t, writes, index.Written)
	f.expectStored(t, writes)

	stop, calls := errors.New("stop"), 0
	err := f.Engine.Scan(f.Context(), t, func(s index.Stored) error {
		calls++
		f.Put(t, Tombstone(s.ID, s.Routing, s.Version+1)) // the callback may use the engine
		f.Create("")
		return stop
	})
	if !errors.Is(err, stop) || calls != 1 {
		f.Fatalf("Scan returned %v after %d calls, want the callback's error after one", err, calls)
	}
}
