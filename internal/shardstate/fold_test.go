package shardstate

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/health"
	"freshet/internal/video"
	"freshet/sinks/shard"
	"freshet/sinks/topics/catalog"
	"freshet/sinks/topics/deltas"
	"freshet/window"
)

const catalogTopic, deltasTopic = "catalog", "deltas"

func everyID(string) bool { return true }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func catalogRecord(offset int64, c catalog.Change, headers ...kgo.RecordHeader) *kgo.Record {
	return &kgo.Record{Topic: catalogTopic, Offset: offset, Key: []byte(c.ID), Value: c.Append(nil), Headers: headers}
}

func put(id, author string) catalog.Change {
	return catalog.Change{Kind: catalog.Put, ID: id, Video: &video.Video{ID: id, AuthorID: author, Enabled: true}}
}

// deltaRecord is the only delta of the micro-batch that covers its source's offset n. It is also at offset n of its partition.
func deltaRecord(n, minute int64, id string, counters video.Counters, counts []int64) *kgo.Record {
	panes := window.New(len(counters))
	panes.Add([]byte(id), minute*60_000, counts)
	header := deltas.Header{Source: "s", SequenceID: video.SequenceID{Start: n, End: n + 1}, Clock: minute, Counters: counters}
	records, _ := deltas.Sent{}.Encode(deltasTopic, 1, header, panes)
	records[0].Offset = n
	return records[0]
}

// batchSizes folds the records, and returns how many each batch took.
func batchSizes(t *testing.T, records []*kgo.Record) (sizes []int) {
	for head := NewMemory(everyID).Head; len(records) > 0; {
		f := NewFold(head, shard.SequenceIDs{})
		rest, err := f.Add(catalogTopic, records)
		check(t, err)
		sizes, records, head = append(sizes, len(records)-len(rest)), rest, f.Head
	}
	return sizes
}

func TestABatchEndsWhenItIsFullAndAroundAPrune(t *testing.T) {
	var records []*kgo.Record
	for n := range int64(BatchVideos + 10) {
		records = append(records, catalogRecord(n, put(fmt.Sprint(n), "a")))
	}
	records[BatchVideos+3] = catalogRecord(BatchVideos+3, catalog.Change{Kind: catalog.Prune})
	if got, want := batchSizes(t, records), []int{BatchVideos, 3, 1, 6}; !slices.Equal(got, want) {
		t.Errorf("the batches have %v records, want %v", got, want)
	}
}

func TestAMalformedRecordIsSkippedAndANewerOneStopsTheFold(t *testing.T) {
	before := shard.SequenceIDs{}
	f := NewFold(NewMemory(everyID).Head, before)
	_, err := f.Add(catalogTopic, []*kgo.Record{
		{Topic: catalogTopic, Value: []byte("junk")},
		catalogRecord(1, put("x", "a")),
		deltaRecord(0, 100, "y", video.BuiltinCounters(), []int64{1, 0, 0, 0, 0, 0}),
		{Topic: deltasTopic, Offset: 1, Value: []byte("junk")},
	})
	check(t, err)
	if len(f.Letters) != 2 || f.Letters[0].Origin != "catalog/0/0" || f.Letters[1].Origin != "deltas/0/1" {
		t.Errorf("the dead letters are %+v", f.Letters)
	}
	if f.Head.Offsets != (video.Offsets{Catalog: 2, Deltas: 2}) || !slices.Equal(f.RowIDs(), []string{"x"}) || !slices.Equal(f.StatsKeys(), []string{"y"}) {
		t.Errorf("the fold is at %v, with the rows %v and the statistics %v", f.Head.Offsets, f.RowIDs(), f.StatsKeys())
	}
	if len(before) > 0 || len(f.SequenceIDs) != 1 {
		t.Errorf("the sequence ids were %v before the batch, and are %v after it", before, f.SequenceIDs)
	}

	newer := catalogRecord(0, put("x", "a"))
	newer.Value[1] = 99
	if err := NewMemory(everyID).Apply(catalogTopic, []*kgo.Record{newer}); !health.IsPermanent(err) {
		t.Errorf("a record of a later format gave %v", err)
	}
}

func TestTooManyEventTypesStopTheFold(t *testing.T) {
	m := NewMemory(everyID)
	for n := range int64(shard.MaxCounters - video.Builtin + 1) {
		counters := append(video.BuiltinCounters(), fmt.Sprint("type", n))
		err := m.Apply(catalogTopic, []*kgo.Record{deltaRecord(n, 100, "x", counters, []int64{0, 0, 0, 0, 0, 0, 1})})
		if tooMany := n == shard.MaxCounters-video.Builtin; tooMany != health.IsPermanent(err) {
			t.Fatalf("added type %d gave %v", n+1, err)
		}
	}
}

func TestOnlyAChangedVideoIsDue(t *testing.T) {
	for author, want := range map[string]bool{"a": false, "b": true} {
		row, dumped := video.Row{Video: put("x", "a").Video, AsOf: 1}, put("x", author)
		dumped.Kind, dumped.At = catalog.Dumped, 2
		f := NewFold(shard.Head{}, nil)
		_, err := f.Add(catalogTopic, []*kgo.Record{catalogRecord(3, dumped)})
		check(t, err)
		if due := f.MergeRow("x", &row); due != want || row.AsOf != 2 || row.Video.AuthorID != author {
			t.Errorf("a dump with the author %s gives %+v, due: %v", author, row, due)
		}
	}
}

func TestStatisticsExpireInTheEnd(t *testing.T) {
	const start = 29_000_000
	var stats video.Stats
	_, err := stats.Decode(nil, video.Builtin)
	check(t, err)
	stats.Add(start, []int64{1, 0, 0, 0, 0, 0})
	now := int64(start)
	for next := Expire(&stats, now); next != video.Forever; now, next = next, Expire(&stats, next) {
		if next <= now || stats.Empty() {
			t.Fatalf("at minute %d the next expiry is %d, with %d events left", now, next, stats.Events())
		}
	}
	if !stats.Empty() || !video.Week.Expired(start, now) {
		t.Errorf("after %d minutes nothing more expires, and %d events are left", now-start, stats.Events())
	}
}

func TestMemoryKeepsOnlyTheVideosThatItCovers(t *testing.T) {
	m := NewMemory(func(id string) bool { return id == "x" })
	check(t, m.Apply(catalogTopic, []*kgo.Record{
		catalogRecord(0, put("x", "a")), catalogRecord(1, put("y", "a")), deltaRecord(0, 100, "z", video.BuiltinCounters(), []int64{1, 0, 0, 0, 0, 0}),
	}))
	if ids := slices.Collect(m.IDs()); !slices.Equal(ids, []string{"x"}) || m.Has("y") || m.Head.Offsets.Sum() != 3 {
		t.Errorf("it holds %v at %v", ids, m.Head.Offsets)
	}
}
