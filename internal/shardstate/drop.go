package shardstate

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/sinks/shard"
	"freshet/sinks/topics/deltas"
)

const dropHeader, dropFormat = "drop", 1

// DropHeader encodes a drop: the removal of the statistics of some ids that the catalogue lacks. The
// statistics are given by id, as the shard stored them at head. The header belongs on a catalog Mark
// whose At is head's catalog offset; other readers of the topic see only the Mark.
//
// Which ids are unknown depends on how the shard's two partitions were interleaved, and a rebuild may
// interleave them differently. So the decision is written to the log, as counts to subtract, which gives
// the same result in any order. If a rebuild meets the drop before those counts, they are negative for a while.
//
// A drop is ignored unless its record lands exactly at the offset At. That proves that no row has
// arrived for its ids since they were read, and that no other drop has subtracted the same counts.
func DropHeader(head shard.Head, stats map[string]string) kgo.RecordHeader {
	b := wire.AppendUint(wire.AppendHeader(nil, dropFormat), head.Offsets.Deltas)
	b = deltas.AppendCounters(b, head.Counters)
	for _, id := range slices.Sorted(maps.Keys(stats)) {
		b = wire.AppendBytes(wire.AppendBytes(b, id), stats[id])
	}
	return kgo.RecordHeader{Key: dropHeader, Value: b}
}

// addDrop adds the drop that a Mark carries, if it has one and landed at the offset at.
func (f *Fold) addDrop(mark *kgo.Record, at int64) error {
	if len(mark.Headers) == 0 || mark.Headers[0].Key != dropHeader {
		return nil
	}
	f.Head.Saved.Tail += int64(len(mark.Headers[0].Value))
	if mark.Offset != at {
		return nil
	}
	r := wire.Open("a drop of unknown ids", mark.Headers[0].Value, dropFormat)
	deltasOffset, counters := r.Uint(), video.BuiltinCounters()
	for range r.Len() {
		counters = append(counters, r.Text())
	}
	if len(counters) > shard.MaxCounters {
		r.Fail()
	}
	dropped := map[string]video.Stats{}
	for r.More() {
		id, stats := r.Text(), video.Stats{}
		if _, err := stats.Decode(r.Bytes(), len(counters)); err != nil {
			return err
		}
		dropped[id] = stats
	}
	if err := r.Close(); err != nil {
		return err
	}
	// The drop's counters are the shard's own at an earlier time, so they are already in the shard's order.
	if err := f.addCounters(counters); err != nil {
		return err
	}
	unknown := &f.Head.Unknown
	f.subtracts = true
	for id, stats := range dropped {
		f.drops[id] = append(f.drops[id], stats)
		f.panes.list([]byte(id))
		unknown.Dropped += stats.Events()
	}
	unknown.DroppedAt, unknown.Deltas = f.Head.Clock, max(unknown.Deltas, deltasOffset)
	f.Head.Saved.Changed = true
	return nil
}
