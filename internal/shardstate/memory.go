package shardstate

import (
	"iter"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/video"
	"freshet/sinks/shard"
)

// Memory is a shard that is held in memory instead of Redis.
type Memory struct {
	Head        shard.Head
	SequenceIDs shard.SequenceIDs
	// Covers selects the videos to keep, so that a large shard can be folded a slice at a time.
	Covers func(id string) bool

	videos map[string]encoded
}

type encoded struct{ row, stats []byte }

// NewMemory returns a shard that has applied no record.
func NewMemory(covers func(id string) bool) *Memory {
	return &Memory{Head: shard.Head{Counters: video.BuiltinCounters()}, SequenceIDs: shard.SequenceIDs{}, Covers: covers, videos: map[string]encoded{}}
}

// Put stores a copy of a video's encoded row or statistics, if the video is covered.
func (m *Memory) Put(part shard.Part, id string, data []byte) {
	if !m.Covers(id) {
		return
	}
	v := m.videos[id]
	if part == shard.RowsPart {
		v.row = append(v.row[:0], data...)
	} else {
		v.stats = append(v.stats[:0], data...)
	}
	m.videos[id] = v
}

// Has reports whether a video has had a row or statistics.
func (m *Memory) Has(id string) bool {
	_, ok := m.videos[id]
	return ok
}

// IDs yields the videos that have had a row or statistics. It may skip those that Apply adds meanwhile.
func (m *Memory) IDs() iter.Seq[string] { return maps.Keys(m.videos) }

// Entry returns one video. Its statistics may still hold buckets that have expired since its last delta.
func (m *Memory) Entry(id string) (e shard.Entry, err error) {
	_, err = e.Decode(&m.Head, id, m.videos[id].row, m.videos[id].stats)
	return e, err
}

// KeepHours forgets the rows, the videos that are no longer covered, and the statistics of the hours
// outside a span of minutes. It returns how many buckets are left.
func (m *Memory) KeepHours(from, to int64) (buckets int, err error) {
	kept := map[string]encoded{}
	var stats video.Stats
	for id, v := range m.videos {
		if _, err := stats.Decode(v.stats, len(m.Head.Counters)); err != nil {
			return 0, err
		}
		if n := stats.KeepHours(from, to); n > 0 && m.Covers(id) {
			kept[id], buckets = encoded{stats: stats.Append(nil, 0)}, buckets+n
		}
	}
	m.videos = kept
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

func (m *Memory) merge(f *Fold) error {
	m.Head = f.Head
	if f.SequenceIDs != nil {
		m.SequenceIDs = f.SequenceIDs
	}
	rowIDs := f.RowIDs()
	if f.Prunes() {
		rowIDs = slices.Collect(m.IDs())
	}
	var scratch []byte
	uncovered := func(id string) bool { return !m.Covers(id) }
	for _, id := range slices.DeleteFunc(rowIDs, uncovered) {
		row, err := video.DecodeRow(id, m.videos[id].row)
		if err != nil {
			return err
		}
		f.MergeRow(id, &row)
		scratch = row.Append(scratch[:0])
		m.Put(shard.RowsPart, id, scratch)
	}
	var stats video.Stats
	for _, id := range slices.DeleteFunc(f.StatsIDs(), uncovered) {
		if _, err := stats.Decode(m.videos[id].stats, len(m.Head.Counters)); err != nil {
			return err
		}
		f.MergeStats(id, &stats)
		scratch = stats.Append(scratch[:0], 0)
		m.Put(shard.StatsPart, id, scratch)
	}
	return nil
}
