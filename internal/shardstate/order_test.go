package shardstate

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/video"
	"freshet/sinks/topics/catalog"
	"freshet/sinks/topics/deltas"
	"freshet/window"
)

const catalogPartition, deltasPartition = 0, 1

// randomLog writes a shard's two partitions at random, and folds each record as it is written.
type randomLog struct {
	*rand.Rand
	t          *testing.T
	partitions [2][]*kgo.Record
	shard      *Memory

	minute int64
	token  video.FencingToken
	// marks are the offsets at which dumps began, and next has each source's next offset.
	marks []int64
	next  map[string]int64
	// repeatable has the records that their writer may send again: deltas, and changes with a fencing token.
	repeatable []*kgo.Record
	// events has, by id, all that was counted and not dropped. It is the model that the totals are checked against.
	events map[string][]modelEvent
}

type modelEvent struct {
	minute  int64
	counter string
}

func newRandomLog(t *testing.T, seed uint64) *randomLog {
	l := &randomLog{
		Rand: rand.New(rand.NewPCG(seed, 0)), t: t, shard: NewMemory(everyID),
		minute: 29_000_000, token: video.FencingToken{Epoch: 1}, next: map[string]int64{}, events: map[string][]modelEvent{},
	}
	l.change(catalog.Change{Kind: catalog.Mark}) // a dump never begins at offset 0
	steps := []func(){l.count, l.count, l.count, l.edit, l.edit, l.dump, l.tick, l.drop, l.repeat}
	for range 120 {
		pick(l, steps...)()
	}
	return l
}

func pick[T any](l *randomLog, from ...T) T { return from[l.IntN(len(from))] }

func (l *randomLog) id() string { return fmt.Sprint(l.IntN(12)) }

func (l *randomLog) write(record kgo.Record) *kgo.Record {
	p := &l.partitions[deltasPartition]
	if record.Topic == catalogTopic {
		p = &l.partitions[catalogPartition]
	}
	record.Offset = int64(len(*p))
	*p = append(*p, &record)
	check(l.t, l.shard.Apply(catalogTopic, []*kgo.Record{&record}))
	return &record
}

func (l *randomLog) change(c catalog.Change, headers ...kgo.RecordHeader) *kgo.Record {
	return l.write(*catalogRecord(0, c, headers...))
}

// count writes one micro-batch of a source. The sources disagree on the added event types and their order.
func (l *randomLog) count() {
	source := pick(l, "", "share", "save share", "share save")
	counters := append(video.BuiltinCounters(), strings.Fields(source)...)
	panes := window.New(len(counters))
	for range 1 + l.IntN(5) {
		id, minute, counter := l.id(), l.minute-l.Int64N(pick[int64](l, 3, 100, 8*24*60)), l.IntN(len(counters))
		counts := make([]int64, len(counters))
		counts[counter] = 1
		panes.Add([]byte(id), minute*60_000, counts)
		l.events[id] = append(l.events[id], modelEvent{minute, counters[counter]})
	}
	header := deltas.Header{Source: source, SequenceID: video.SequenceID{Start: l.next[source], End: l.next[source] + 1}, Clock: l.minute, Counters: counters}
	l.next[source]++
	records, _ := deltas.Sent{}.Encode(deltasTopic, 1, header, panes)
	l.repeatable = append(l.repeatable, l.write(*records[0]))
}

func (l *randomLog) edit() {
	id, author := fmt.Sprint(l.IntN(8)), pick(l, "a", "b", "c") // the other ids stay unknown
	c := pick(l, put(id, author), put(id, author), catalog.Change{Kind: catalog.Delete, ID: id}, catalog.Change{Kind: catalog.Touch, ID: id, Routing: author})
	l.token.Seq++
	c.Token = l.token
	l.repeatable = append(l.repeatable, l.change(c))
}

// dump begins a dump, or writes a record of one of those that have begun.
func (l *randomLog) dump() {
	if len(l.marks) == 0 || l.IntN(5) == 0 {
		l.marks = append(l.marks, l.change(catalog.Change{Kind: catalog.Mark}).Offset)
		return
	}
	c := put(fmt.Sprint(l.IntN(8)), pick(l, "a", "b"))
	c.Kind, c.At = pick(l, catalog.Dumped, catalog.Dumped, catalog.Absent, catalog.Prune), pick(l, l.marks...)
	l.change(c)
}

func (l *randomLog) tick() {
	l.minute += l.Int64N(pick[int64](l, 3, 90, 3*24*60))
	l.change(catalog.Change{Kind: catalog.Tick, At: l.minute})
}

func (l *randomLog) drop() {
	id := fmt.Sprint(8 + l.IntN(4))
	if stored := l.shard.values[id].stats; stored != nil {
		l.change(catalog.Change{Kind: catalog.Mark, At: l.shard.Head.Offsets.Catalog}, DropHeader(l.shard.Head, map[string]string{id: string(stored)}))
		l.repeatable = append(l.repeatable, l.partitions[catalogPartition][l.shard.Head.Offsets.Catalog-1])
		delete(l.events, id)
	}
}

// repeat writes an earlier record again at a new offset, as a writer does after a crash.
func (l *randomLog) repeat() {
	if len(l.repeatable) == 0 {
		return
	}
	before := describe(l.t, l.shard)
	record := l.write(*pick(l, l.repeatable...))
	if after := describe(l.t, l.shard); after != before {
		l.t.Fatalf("the repeat at %s/%d changed the shard from\n%s\nto\n%s", record.Topic, record.Offset, before, after)
	}
}

// replay folds the partitions in a random interleaving and in random batches, and often reads records again.
func (l *randomLog) replay() *Memory {
	m, bias := NewMemory(everyID), pick(l, 0.02, 0.3, 0.5, 0.7, 0.98)
	var next [2]int
	for m.Head.Offsets != l.shard.Head.Offsets {
		var batch []*kgo.Record
		for range 1 + l.IntN(pick(l, 1, 5, 200)) {
			p := catalogPartition
			if l.Float64() < bias {
				p = deltasPartition
			}
			if l.IntN(20) == 0 {
				next[p] = max(0, next[p]-l.IntN(10))
			}
			if next[p] < len(l.partitions[p]) {
				batch = append(batch, l.partitions[p][next[p]])
				next[p]++
			}
		}
		check(l.t, m.Apply(catalogTopic, batch))
	}
	return m
}

// describe prints the part of a shard's state that must not depend on the order of its records.
func describe(t *testing.T, m *Memory) string {
	h := m.Head
	lines := []string{fmt.Sprint(h.Clock, h.Counters, h.Fence, h.Pruned, h.Unknown.Dropped, h.Unknown.Deltas, m.SequenceIDs)}
	for _, id := range slices.Sorted(m.IDs()) {
		e, err := m.Entry(id)
		check(t, err)
		Expire(&e.Stats, h.Clock)
		lines = append(lines, fmt.Sprintf("%s: row %x, statistics %x", id, e.Row.Append(nil), e.Stats.Append(nil, 0)))
	}
	return strings.Join(lines, "\n")
}

func (l *randomLog) checkTotals() {
	counters, now := l.shard.Head.Counters, l.shard.Head.Clock
	for id := range l.shard.IDs() {
		want := make([]int64, len(counters))
		for _, event := range l.events[id] {
			if !video.Week.Expired(event.minute, now) {
				want[slices.Index(counters, event.counter)]++
			}
		}
		e, err := l.shard.Entry(id)
		check(l.t, err)
		if got := e.Stats.Totals(now, counters, counters, video.Features{}).Counts[video.LastWeek]; !slices.Equal(got, want) {
			l.t.Fatalf("video %s has the counts %v of %v, want %v", id, got, counters, want)
		}
	}
}

func TestEveryInterleavingAndRepeatGivesTheSameShard(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			l := newRandomLog(t, seed)
			l.checkTotals()
			want := describe(t, l.shard)
			for range 8 {
				if got := describe(t, l.replay()); got != want {
					t.Fatalf("a replay gives\n%s\nbut the order of writing gave\n%s", got, want)
				}
			}
		})
	}
}
