package shard

// With index.large_move, new counts are queued by how much they would change a video's document. First events and
// large moves go in the Stats queue, and small moves in the Decay queue, which is written slowly.
//
// To tell them apart, the hash "indexed" has each video's baseline: its totals when its document was last written to
// the serving index. Baselines decide only the order of writes. A video without one goes ahead, so nothing checks the hash for losses.

import (
	"context"

	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/sinks/redisconn"
)

const (
	baselineFormat = 1
	// deferredField is the field of the meta hash that has Summary.Deferred.
	deferredField = "deferred"
	// A counter that moved by no more than this made a small move, however low it was. Exposures are several times as common as other events.
	exposureNoise, eventNoise = 8, 2
)

// Baselines says what Ack does with the baselines of a shard.
type Baselines int

// The numbers are those of ack.lua.
const (
	// LeaveBaselines is for an index that does not serve.
	LeaveBaselines Baselines = iota
	// UpdateBaselines records the totals of the videos that were written.
	UpdateBaselines
	// DropBaselines deletes them all, since they would go out of date.
	DropBaselines
)

// appendBaseline encodes a video's totals over the built-in horizons. They must have the shard's counters.
func appendBaseline(b []byte, t *video.Totals) []byte {
	b = wire.AppendHeader(b, baselineFormat)
	for h := range video.BuiltinHorizons {
		b = wire.AppendCounts(b, t.Counts[h])
	}
	return b
}

// appendBaselines appends the baseline of each entry to the arguments of ack.lua. It is empty for a video with no statistics.
func appendBaselines(args []any, entries []Entry) []any {
	if len(entries) == 0 {
		return args
	}
	head := entries[0].Head
	totals := video.NewTotals(head.Counters)
	for i := range entries {
		var baseline []byte
		if stats := &entries[i].Stats; !stats.Empty() {
			totals.Clear()
			totals.Add(stats, head.Clock, head.Counters)
			baseline = appendBaseline(make([]byte, 0, 48), &totals)
		}
		args = append(args, baseline)
	}
	return args
}

// Moves are the videos that have new counts in one batch, with their totals.
type Moves struct {
	ids []string
	// counts has a row of the shard's counters for each video and built-in horizon.
	counts []int64
	totals video.Totals
}

// Add notes a video's statistics as they are about to be stored under head.
func (m *Moves) Add(id string, stats *video.Stats, head *Head) {
	if m.ids == nil {
		m.totals = video.NewTotals(head.Counters)
	}
	m.totals.Clear()
	m.totals.Add(stats, head.Clock, head.Counters)
	m.ids = append(m.ids, id)
	for h := range video.BuiltinHorizons {
		m.counts = append(m.counts, m.totals.Counts[h]...)
	}
}

// QueueMoves makes the videos due in a batch. A video goes ahead if one of its counters has moved by more than the given share of its baseline.
func (w *Writer) QueueMoves(ctx context.Context, b *Batch, m *Moves, share float64) error {
	if len(m.ids) == 0 {
		return nil
	}
	baselines, err := w.store.client.HMGet(ctx, w.store.key(w.shard, "indexed"), m.ids...).Result()
	if err != nil {
		return explain(err)
	}
	size := len(m.counts) / len(m.ids)
	for i, baseline := range texts(baselines) {
		if isLargeMove([]byte(baseline), m.counts[i*size:][:size], share) {
			b.Due(m.ids[i], Stats)
		} else {
			b.Due(m.ids[i], Decay)
			b.deferred = true
		}
	}
	return nil
}

// isLargeMove compares a row of counts for each built-in horizon with a baseline. A missing or unreadable baseline makes any move large.
func isLargeMove(baseline []byte, counts []int64, share float64) bool {
	if len(baseline) == 0 {
		return true
	}
	var row [MaxCounters]int64
	width := len(counts) / video.BuiltinHorizons
	r := wire.Open("a baseline", baseline, baselineFormat)
	for h := range video.BuiltinHorizons {
		r.Counts(row[:width])
		for c, was := range row[:width] {
			now, noise := counts[h*width+c], int64(eventNoise)
			switch c {
			case video.PlayMS: // it is no count of events, and it moves with the plays
				continue
			case video.Exposure:
				noise = exposureNoise
			}
			first := h == video.LastWeek && was == 0 && now > 0
			if first || max(now-was, was-now) > max(noise, int64(share*float64(was))) {
				return true
			}
		}
	}
	return r.Close() != nil
}

// HasSmallMoves reports whether small moves up to the given version may still be in the Decay queue of Backlogs[target].
// Those of a video that has made a large move since may have passed to the Stats queue.
func (s *Summary) HasSmallMoves(target int, upTo video.Offsets) bool {
	b := s.Backlogs[target][Decay]
	return b.Due > 0 && !b.Done.Covers(upTo) && !b.Done.Covers(s.Deferred)
}

// IsHurried reports whether somebody waits for small moves in the Decay queue of Backlogs[target].
func (s *Summary) IsHurried(target int) bool {
	return s.HasSmallMoves(target, s.Backlogs[target][Decay].Hurry)
}

// Hurry asks the index worker to write a shard's small moves up to the given version as fast as the target takes them.
func (s *Store) Hurry(ctx context.Context, shard int, target string, upTo video.Offsets) error {
	return explain(hurryScript.Run(redisconn.Impatient(ctx), s.client, s.keys[shard], target, formatVersion(upTo)).Err())
}
