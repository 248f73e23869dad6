package shardstate

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/video"
	"freshet/sinks/shard"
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
	features   video.Features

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
	if seed%3 != 0 {
		l.features = video.FeatureSettings{
			Horizons: pick(l, nil, []string{"30d"}, []string{"all"}), Dimensions: map[string][]string{"surface": {"home"}},
			Of: []string{"author", "user"}, Viewers: true,
		}.Features()
		l.write(*deltas.Command(deltasTopic, 0, l.minute, l.features.Options()))
		steps = append(steps, l.command)
	}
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
	panes, splitter := window.New(len(counters)), video.NewSplitter(l.features)
	for range 1 + l.IntN(5) {
		id, minute, counter := l.id(), l.minute-l.Int64N(pick[int64](l, 3, 100, 8*24*60, 40*24*60)), pick(l, video.Play, l.IntN(len(counters)))
		counts := make([]int64, len(counters))
		counts[counter] = 1
		attrs := pick(l, "", `{"surface":"home"}`, `{"surface":7}`)
		splitter.Add(panes, &video.Event{TS: minute * 60_000, VideoID: []byte(id), UserID: []byte(l.user()), Counts: counts, Attrs: []byte(attrs)})
		l.events[id] = append(l.events[id], modelEvent{minute, counters[counter]})
	}
	header := deltas.Header{
		Source: "app " + source, SequenceID: video.SequenceID{Start: l.next[source], End: l.next[source] + 1},
		Clock: l.minute, Counters: counters, Options: l.features.Options(),
	}
	l.next[source]++
	records, _ := deltas.Sent{}.Encode(deltasTopic, 1, header, panes)
	l.repeatable = append(l.repeatable, l.write(*records[0]))
}

func (l *randomLog) user() string { return fmt.Sprint("u", l.IntN(5)) }

// command erases a user, or imports a feature.
func (l *randomLog) command() {
	at, members := l.minute*60_000, fmt.Appendf(nil, `{"%s":%s}`, pick(l, "a", "b"), pick(l, "1", "2", "null"))
	l.write(*pick(l,
		deltas.Erasure(deltasTopic, 1, l.user(), at),
		deltas.Command(deltasTopic, 0, 0, nil, deltas.ImportKey(video.ImportedUserKind, l.user(), at, members)),
		deltas.Command(deltasTopic, 0, 0, nil, deltas.ImportKey(video.ImportedVideoKind, l.id(), at, members)),
	))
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
	if stored := l.shard.get(id).Stats; stored != "" {
		l.change(catalog.Change{Kind: catalog.Mark, At: l.shard.Head.Offsets.Catalog}, DropHeader(l.shard.Head, map[string]string{id: stored}))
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
	check(t, m.Expire(slices.Collect(m.IDs())))
	for _, key := range slices.Sorted(m.Keys()) {
		if kind := video.KindOf(key); kind == video.ViewersKind || kind == video.SketchKind {
			continue // their estimates are among the video's statistics
		} else if !kind.HoldsStats() {
			lines = append(lines, fmt.Sprintf("%q: %q", key, m.get(key).Stats))
			continue
		}
		e, err := m.Entry(key)
		check(t, err)
		Expire(&e.Stats, h.Clock)
		// The viewers of an unknown id go only if a drop leaves it without counts, which depends on the order.
		e.Stats.Viewers.Until = min(e.Stats.Viewers.Until, 1)
		if e.Row.Video == nil || e.Stats.Viewers.Estimates == [video.Horizons]int64{} {
			e.Stats.Viewers = video.Viewers{}
		}
		if e.Stats.Empty() && len(e.Row.Formers) == 0 && e.Row.AsOf == 0 {
			continue
		}
		var stats []byte
		if !e.Stats.Empty() {
			stats = e.Stats.Append(nil, 0)
		}
		lines = append(lines, fmt.Sprintf("%q: row %x, statistics %x", key, e.Row.Append(nil), stats))
	}
	return strings.Join(lines, "\n")
}

// onlyIn returns the lines of a that b lacks.
func onlyIn(a, b string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(a, "\n"), func(line string) bool { return strings.Contains(b, line) }), "\n")
}

func (l *randomLog) checkTotals() {
	counters, now := l.shard.Head.Counters, l.shard.Head.Clock
	reach, authors := l.features.Reach(), map[string][]int64{"a": nil, "b": nil, "c": nil}
	longest := func(key string) (shard.Entry, []int64) {
		e, err := l.shard.Entry(key)
		check(l.t, err)
		return e, e.Stats.Totals(now, counters, counters, l.features).Counts[video.LastWeek+int(reach)]
	}
	for author := range authors {
		authors[author] = make([]int64, len(counters))
	}
	for id := range l.shard.IDs() {
		want := make([]int64, len(counters))
		for _, event := range l.events[id] {
			if !reach.Expired(event.minute, now) {
				want[slices.Index(counters, event.counter)]++
			}
		}
		e, got := longest(id)
		if !slices.Equal(got, want) {
			l.t.Fatalf("video %s has the counts %v of %v, want %v", id, got, counters, want)
		}
		if e.Row.Video != nil && l.features.Authors {
			video.AddNamed(authors[e.Row.Video.AuthorID], counters, want, counters)
		}
	}
	for author, want := range authors {
		if _, got := longest(video.KeyOf(video.AuthorKind, author)); !slices.Equal(got, want) {
			l.t.Fatalf("author %s has the counts %v of %v, want %v", author, got, counters, want)
		}
	}
}

func TestEveryInterleavingAndRepeatGivesTheSameShard(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			l := newRandomLog(t, seed)
			l.checkTotals()
			want := describe(t, l.shard)
			for range 4 {
				if got := describe(t, l.replay()); got != want {
					t.Fatalf("a replay gives\n%s\nbut the order of writing gave\n%s", onlyIn(got, want), onlyIn(want, got))
				}
			}
		})
	}
}
