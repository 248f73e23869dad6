package shardstate

import (
	"context"
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/video"
	"freshet/sinks/shard"
	"freshet/sinks/topics/deltas"
	"freshet/window"
)

// Memory is a shard that is held in memory instead of Redis. It is not safe for concurrent use.
type Memory struct {
	Head        shard.Head
	SequenceIDs shard.SequenceIDs
	// Covers selects the ids to keep, of videos and of users, so that a large shard can be folded a slice at a time.
	// Every author is kept, and gains only what the covered videos add.
	Covers func(id string) bool

	values Table
	// dropped has the covered ids whose statistics a drop has removed.
	dropped map[string]bool
}

// NewMemory returns a shard that has applied no record.
func NewMemory(covers func(id string) bool) *Memory { return NewMemoryIn(mapTable{}, covers) }

// NewMemoryIn is NewMemory for a shard whose values go in a table of the caller's, which must be empty.
func NewMemoryIn(values Table, covers func(id string) bool) *Memory {
	return &Memory{
		Head: shard.Head{Counters: video.BuiltinCounters()}, SequenceIDs: shard.SequenceIDs{}, Covers: covers,
		values: values, dropped: map[string]bool{},
	}
}

// CoversKey is Covers for the id in an encoded video.Key.
func (m *Memory) CoversKey(key string) bool {
	kind := video.KindOf(key)
	if kind == video.VideoKind {
		return m.Covers(key)
	}
	return kind == video.AuthorKind || m.Covers(string(video.ParseKey([]byte(key)).ID))
}

// Put stores a copy of an encoded row or of a value of the statistics, if its id is covered.
func (m *Memory) Put(part shard.Part, key string, data []byte) {
	if !m.CoversKey(key) {
		return
	}
	v := m.get(key)
	if part == shard.RowsPart {
		v.Row = string(data)
	} else {
		v.Stats = string(data)
	}
	if len(data) == 0 && video.KindOf(key) == video.SketchKind { // every minute has new keys, so old ones must not pile up
		m.values.Delete(key)
	} else {
		m.values.Set(key, v)
	}
}

func (m *Memory) get(key string) Value {
	v, _ := m.values.Get(key)
	return v
}

// Has reports whether a key has had a row or a value.
func (m *Memory) Has(key string) bool {
	_, ok := m.values.Get(key)
	return ok
}

// Dropped reports whether a drop of a video has been applied. Which viewers that removed depends on how the two partitions were interleaved.
func (m *Memory) Dropped(id string) bool { return m.dropped[id] }

// Keys yields the keys that have had a row or a value. It may skip those that Apply adds meanwhile.
func (m *Memory) Keys() iter.Seq[string] {
	return m.keysWhere(func(string, Value) bool { return true })
}

// IDs yields the Keys that are videos' ids.
func (m *Memory) IDs() iter.Seq[string] {
	return m.keysWhere(func(key string, _ Value) bool { return video.KindOf(key) == video.VideoKind })
}

func (m *Memory) keysWhere(test func(key string, v Value) bool) iter.Seq[string] {
	return func(yield func(string) bool) {
		for key, v := range m.values.All() {
			if test(key, v) && !yield(key) {
				return
			}
		}
	}
}

// Entry returns one video, or the statistics under the key of an author or a user. They may still
// hold buckets that have expired since their last delta.
func (m *Memory) Entry(key string) (e shard.Entry, err error) {
	v := m.get(key)
	_, err = e.Decode(&m.Head, key, []byte(v.Row), []byte(v.Stats))
	return e, err
}

// Read is the shard's Read. It never fails.
func (m *Memory) Read(rowIDs, keys []string) (rows, values []string, _ error) {
	rows, values = make([]string, len(rowIDs)), make([]string, len(keys))
	for i, id := range rowIDs {
		rows[i] = m.get(id).Row
	}
	for i, key := range keys {
		values[i] = m.get(key).Stats
	}
	return rows, values, nil
}

// Shards returns 1. With Fetch, it lets a Memory that covers everything stand for a whole deployment.
func (m *Memory) Shards() int { return 1 }

// Fetch answers as a shard.Store would once the stats worker had expired old counts.
func (m *Memory) Fetch(_ context.Context, lookups []shard.Lookup) ([]shard.Values, error) {
	found := make([]shard.Values, len(lookups))
	for i, l := range lookups {
		if err := m.Expire(l.Keys); err != nil {
			return nil, err
		}
		rows, values, _ := m.Read(l.RowIDs, l.Keys)
		found[i] = shard.Values{Head: &m.Head, Rows: rows, Stats: values}
	}
	return found, nil
}

// Expire does for some keys what the stats worker does when their next expiry comes. Only viewers need it, since
// counts can be read at any later minute.
func (m *Memory) Expire(keys []string) error {
	var due []string
	for _, key := range keys {
		if video.KindOf(key) == video.VideoKind && video.StoredViewers(m.get(key).Stats).Due(m.Head.Clock) {
			due = append(due, key)
		}
	}
	if len(due) == 0 {
		return nil
	}
	slices.Sort(due)
	return m.refresh(slices.Compact(due))
}

// KeepSpan forgets the rows, the authors, the imported features, the ids that are no longer covered, and the counts
// of the hours outside a span of minutes. It returns how many buckets are left.
func (m *Memory) KeepSpan(from, to int64) (buckets int, err error) {
	kept := mapTable{}
	for key, v := range m.values.All() {
		switch kind := video.KindOf(key); {
		case !m.CoversKey(key) || v.Stats == "":
		case kind == video.ViewersKind || kind == video.SketchKind:
			kept[key], buckets = Value{Stats: v.Stats}, buckets+1+len(v.Stats)/16
		case kind == video.VideoKind || kind == video.UserKind:
			var e shard.Entry
			if _, err := e.DecodePart(&m.Head, shard.StatsPart, key, []byte(v.Stats)); err != nil {
				return 0, err
			}
			buckets += e.Stats.KeepSpan(from, to)
			if !e.Stats.Empty() {
				kept[key] = Value{Stats: string(e.Stats.Append(nil, 0))}
			}
		}
	}
	m.values = kept
	return buckets, nil
}

// Apply folds records into the shard. A record of any topic but catalogTopic is a delta.
func (m *Memory) Apply(catalogTopic string, records []*kgo.Record) (err error) {
	for len(records) > 0 && err == nil {
		f := NewFold(m.Head, m.SequenceIDs)
		if records, err = f.Add(catalogTopic, records); err == nil {
			err = m.merge(f)
		}
	}
	return err
}

// Count folds panes into the shard as a delta would that was closed at the minute now. Their counts must be in the order
// of the shard's Head.Counters. It is for a shard that has no log, which the caller has given its rows with Put.
func (m *Memory) Count(now int64, options []string, panes *window.Panes) error {
	f := NewFold(m.Head, m.SequenceIDs)
	if err := f.addHeader(&deltas.Header{Source: "memory", Clock: now, Counters: m.Head.Counters, Options: options}); err != nil {
		return err
	}
	for pane := range panes.All() {
		f.addPane(pane)
	}
	return m.merge(f)
}

func (m *Memory) merge(f *Fold) error {
	defer f.Release()
	m.Head = f.Head
	if f.SequenceIDs != nil {
		m.SequenceIDs = f.SequenceIDs
	}
	for id := range f.drops {
		if m.Covers(id) {
			m.dropped[id] = true
		}
	}
	if err := m.mergeStats(f, f.StatsKeys()); err != nil {
		return err
	}
	rowIDs := slices.Values(f.RowIDs())
	if f.Prunes() {
		rowIDs = m.IDs()
	}
	var scratch []byte
	for id := range rowIDs {
		if !m.Covers(id) {
			continue
		}
		row, err := video.DecodeRow(id, []byte(m.get(id).Row))
		if err != nil {
			return err
		}
		f.MergeRow(id, &row)
		scratch = row.Append(scratch[:0])
		m.Put(shard.RowsPart, id, scratch)
	}
	return m.sumAuthors()
}

// sumAuthors puts every video's counts under its present author, if the head says that some may not be.
func (m *Memory) sumAuthors() error {
	if m.Head.Settled() {
		return nil
	}
	var ids []string
	for id := range m.keysWhere(func(key string, v Value) bool { return video.KindOf(key) == video.VideoKind && v.Stats != "" }) {
		ids = append(ids, id)
		if len(ids) < featuresBatch {
			continue
		}
		if err := m.refresh(ids); err != nil {
			return err
		}
		ids = nil
	}
	err := m.refresh(ids)
	m.Head.Features.Summed = true
	return err
}

// refresh merges an empty fold into the statistics of some keys.
func (m *Memory) refresh(keys []string) error {
	f := NewFold(m.Head, m.SequenceIDs)
	defer f.Release()
	return m.mergeStats(f, keys)
}

func (m *Memory) mergeStats(f *Fold, keys []string) error {
	keys = slices.DeleteFunc(keys, func(key string) bool { return !m.CoversKey(key) })
	_, stored, _ := m.Read(nil, keys)
	f.closes = true // no other process reads these values
	return f.MergeStats(keys, stored, m.Read, nil, func(u Update) { m.Put(shard.StatsPart, u.Key, append(u.Data, u.ClosedHours...)) })
}
