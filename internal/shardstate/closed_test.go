package shardstate

import (
	"bytes"
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/video"
	"freshet/sinks/shard"
	"freshet/sinks/topics/catalog"
	"freshet/sinks/topics/deltas"
	"freshet/window"
)

// hashes is a shard as Redis holds it, with the closed hours apart.
type hashes struct {
	t                   *testing.T
	head                shard.Head
	ids                 shard.SequenceIDs
	rows, stats, closed map[string]string
	// updates counts the updates of values that had closed hours, and reads how often those were read.
	updates, reads int
}

func newHashes(t *testing.T, closes bool) *hashes {
	return &hashes{
		t: t, head: shard.Head{Counters: video.BuiltinCounters(), Closes: closes}, ids: shard.SequenceIDs{},
		rows: map[string]string{}, stats: map[string]string{}, closed: map[string]string{},
	}
}

func valuesOf(hash map[string]string, keys []string) (values []string) {
	for _, key := range keys {
		values = append(values, hash[key])
	}
	return values
}

func (h *hashes) read(rowIDs, keys []string) (rows, values []string, _ error) {
	return valuesOf(h.rows, rowIDs), valuesOf(h.stats, keys), nil
}

func (h *hashes) readClosed(keys []string) ([]string, error) {
	h.reads += len(keys)
	return valuesOf(h.closed, keys), nil
}

func (h *hashes) put(u Update) {
	if h.closed[u.Key] != "" {
		h.updates++
	}
	if u.ClosedHours != nil {
		h.closed[u.Key] = string(u.ClosedHours)
	} else if u.Reopened {
		delete(h.closed, u.Key)
	}
	h.stats[u.Key] = string(u.Data)
}

// apply folds one record.
func (h *hashes) apply(record *kgo.Record) {
	f := NewFold(h.head, h.ids)
	_, err := f.Add(catalogTopic, []*kgo.Record{record})
	check(h.t, err)
	keys := f.StatsKeys()
	check(h.t, f.MergeStats(keys, valuesOf(h.stats, keys), h.read, h.readClosed, h.put))
	for _, id := range f.RowIDs() {
		row, err := video.DecodeRow(id, []byte(h.rows[id]))
		check(h.t, err)
		f.MergeRow(id, &row)
		h.rows[id] = string(row.Append(nil))
	}
	h.head = f.Head
	if f.SequenceIDs != nil {
		h.ids = f.SequenceIDs
	}
}

// buckets returns a value's buckets in the form that has none closed, and its next expiry.
func (h *hashes) buckets(key string) ([]byte, int64) {
	var e shard.Entry
	expiry, err := e.DecodePart(&h.head, shard.StatsPart, key, []byte(h.stats[key]+h.closed[key]))
	check(h.t, err)
	e.Stats.Trim(h.head.Clock)
	return e.Stats.Append(nil, 0), expiry
}

// totals reads a value as the features' reader does: without its closed hours, unless it asks for them.
func (h *hashes) totals(key string, f video.Features, now int64) video.Totals {
	t := f.NewTotals(h.head.Counters)
	if err := t.AddStored([]byte(h.stats[key]), now, h.head.Counters, &h.head.Features, new(video.Stats)); err != nil {
		check(h.t, t.AddStored([]byte(h.stats[key]+h.closed[key]), now, h.head.Counters, &h.head.Features, new(video.Stats)))
	}
	return t
}

// busy writes a micro-batch for two videos and two users. Most of its events are recent, and a few take counts away.
func (l *randomLog) busy() {
	counters := video.BuiltinCounters()
	panes, splitter := window.New(len(counters)), video.NewSplitter(l.features)
	spread, count := pick[int64](l, 2, 2, 2, 2, 2, 2, 90, 8*24*60, 40*24*60), int64(1)
	if l.IntN(30) == 0 {
		count = -1
	}
	for range 1 + l.IntN(int(min(spread, 30))) {
		counts := make([]int64, len(counters))
		counts[pick(l, video.Exposure, video.Play)] = count
		splitter.Add(panes, &video.Event{
			TS: (l.minute + pick[int64](l, 0, 0, 0, 5) - l.Int64N(spread)) * 60_000, VideoID: []byte(pick(l, "0", "8")),
			UserID: []byte(pick(l, "u0", "u1")), Counts: counts, Attrs: []byte(pick(l, "", `{"surface":"home"}`)),
		})
	}
	header := deltas.Header{
		Source: "busy", SequenceID: video.SequenceID{Start: l.next["busy"], End: l.next["busy"] + 1},
		Clock: l.minute, Counters: counters, Options: l.features.Options(),
	}
	l.next["busy"]++
	records, _ := deltas.Sent{}.Encode(deltasTopic, 1, header, panes)
	l.write(*records[0])
}

func TestClosingBucketsChangesNoCount(t *testing.T) {
	var updates, reads int
	for seed := range uint64(9) {
		l, plain, closing := newRandomLog(t, seed), newHashes(t, false), newHashes(t, true)
		nextMinute := func() {
			l.minute += pick[int64](l, 1, 1, 1, 1, 1, 1, 1, 2, 5, 15)
			l.change(catalog.Change{Kind: catalog.Tick, At: l.minute})
		}
		rare := []func(){l.edit, l.tick, l.drop, l.count}
		if !l.features.IsZero() {
			rare = append(rare, l.command)
		}
		var next [2]int
		for range 250 {
			pick(l, l.busy, l.busy, l.busy, l.busy, l.busy, nextMinute, nextMinute, nextMinute, pick(l, nextMinute, pick(l, rare...)))()
			for p, records := range l.partitions {
				for ; next[p] < len(records); next[p]++ {
					plain.apply(records[next[p]])
					closing.apply(records[next[p]])
				}
			}
			now := plain.head.Clock + pick[int64](l, 0, 0, 0, 1, -3, 70, 2000)
			for _, key := range slices.Sorted(maps.Keys(plain.stats)) {
				if !video.KindOf(key).HoldsStats() {
					continue
				}
				want, wantExpiry := plain.buckets(key)
				got, expiry := closing.buckets(key)
				if !bytes.Equal(got, want) || expiry > wantExpiry || video.MayHaveClosedHours(plain.stats[key]) {
					t.Fatalf("seed %d: %s is %x until %d, want %x until %d", seed, video.Describe(key), got, expiry, want, wantExpiry)
				}
				if got, want := closing.totals(key, l.features, now), plain.totals(key, l.features, now); !reflect.DeepEqual(got, want) {
					t.Fatalf("seed %d: %s has the totals %v, want %v", seed, video.Describe(key), got, want)
				}
			}
		}
		updates, reads = updates+closing.updates, reads+closing.reads
	}
	if reads < 100 || updates < 2*reads {
		t.Errorf("%d updates of values with closed hours read those %d times", updates, reads)
	}
}
