package backup

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/shardstate"
	"freshet/internal/video"
	"freshet/pipelines/jobs/verify"
	"freshet/sinks/backupdir"
	"freshet/sinks/shard"
	"freshet/sinks/topics/catalog"
	"freshet/sinks/topics/snapshot"
)

const (
	// loadAttempts is how often a shard's snapshot is read. That fails if a newer one replaces it meanwhile.
	loadAttempts = 3
	// A restore fills a piece of every shard's snapshot at once. They share piecesBytes, unless that leaves each less than leastPieceBytes.
	piecesBytes, leastPieceBytes = 4 << 20, 16 << 10
)

// replica is a shard that is folded on disk.
type replica struct {
	*verify.Replica
	values table
}

func (s *saving) loadSnapshots(ctx context.Context) error {
	for n := range s.Log.Shards() {
		s.Progress("reading the shards' snapshots", int64(n), int64(s.Log.Shards()))
		r, err := s.loadSnapshot(ctx, n)
		if err := cmp.Or(s.scratch.err(), err); err != nil {
			return fmt.Errorf("read the snapshot of shard %d: %w", n, err)
		}
		s.shards = append(s.shards, r)
	}
	return nil
}

func (s *saving) loadSnapshot(ctx context.Context, n int) (r *replica, err error) {
	for range loadAttempts {
		r = &replica{values: s.scratch.newTable()}
		r.Replica = verify.NewReplica(s.Log, n, shardstate.NewMemoryIn(r.values, func(string) bool { return true }))
		if err = r.Load(ctx, s.LogID); err == nil || ctx.Err() != nil {
			break
		}
	}
	return r, err
}

// foldShards advances the replicas to the ends of their logs, without the deltas from beyond the cut.
func (s *saving) foldShards(ctx context.Context) error {
	topics := s.Log.Topics
	ends, err := s.Log.Ends(ctx, topics.Catalog, topics.Deltas)
	if err != nil {
		return err
	}
	for n, r := range s.shards {
		s.Progress("folding the shards", int64(n), int64(len(s.shards)))
		end := func(topic string) int64 { return ends[kafka.Partition{Topic: topic, Number: int32(n)}] }
		r.Skips = func(record *kgo.Record) bool { return s.cut.skips(topics.Deltas, record) }
		err := r.Advance(ctx, video.Offsets{Catalog: end(topics.Catalog), Deltas: end(topics.Deltas)})
		if err := cmp.Or(s.scratch.err(), err); err != nil {
			return fmt.Errorf("fold shard %d from its snapshot and log: %w", n, err)
		}
		for source, last := range r.SequenceIDs {
			if s.cut.Excludes(source, last.SequenceID) {
				return fmt.Errorf("shard %d has counts of %s that aggregate's checkpoint lacks: take the backup once aggregate has caught up", n, source)
			}
		}
	}
	return nil
}

// saveShards writes the shards' values in a form that suits any shard. They are given the same counters and the same
// features. What refers to a log's offsets is left out, and so are the authors' sums, which a shard makes again from its videos.
func (s *saving) saveShards(ctx context.Context) error {
	m := s.manifest
	m.Counters, m.Features = video.BuiltinCounters(), s.shards[0].Head.Features
	for _, r := range s.shards {
		m.Clock, m.Features = max(m.Clock, r.Head.Clock), m.Features.Merged(&r.Head.Features)
		for _, name := range r.Head.Counters {
			if !slices.Contains(m.Counters, name) {
				m.Counters = append(m.Counters, name)
			}
		}
	}
	if len(m.Counters) > shard.MaxCounters {
		return fmt.Errorf("the shards have counted %d event types between them, and a backup holds at most %d", len(m.Counters), shard.MaxCounters)
	}
	for n, r := range s.shards {
		s.Progress("saving the shards", int64(n), int64(len(s.shards)))
		var e shard.Entry
		for key, v := range r.values.All() {
			if err := cmp.Or(ctx.Err(), s.saveValue(&e, &r.Head, key, v)); err != nil {
				return fmt.Errorf("save %s: %w", video.Describe(key), err)
			}
		}
	}
	return s.scratch.err()
}

// saveValue uses e as scratch memory.
func (s *saving) saveValue(e *shard.Entry, head *shard.Head, key string, v shardstate.Value) error {
	if v.Row != "" {
		row, err := video.DecodeRow(key, []byte(v.Row))
		if err != nil {
			return err
		}
		if err := s.out.AddValue(shard.RowsPart, key, (&video.Row{Video: row.Video}).Append(nil)); err != nil {
			return err
		}
	}
	kind, value := video.KindOf(key), []byte(v.Stats)
	if v.Stats == "" || kind == video.AuthorKind {
		return nil
	}
	expiry, err := shardstate.Decode(e, head, shard.StatsPart, key, value)
	if err != nil {
		return err
	}
	if m := s.manifest; kind.HoldsStats() {
		e.Stats.Author = ""
		e.Stats.Extend(&m.Features)
		e.Stats.Reorder(head.Counters, m.Counters)
		e.Stats.Trim(m.Clock)
		value = e.Stats.Append(nil, expiry)
	}
	return s.out.AddValue(shard.StatsPart, key, value)
}

// headOf returns the head of a restored shard, but for its log id.
func headOf(m *backupdir.Manifest) shard.Head {
	return shard.Head{Clock: m.Clock, Counters: m.Counters, Features: m.Features, Saved: shard.Saved{Clock: m.Clock}, CloseFrom: m.Clock}
}

// restoreShards writes a snapshot of each of the new deployment's shards, from which its stats worker loads Redis.
// A run that was killed may have written some already. They are the same, so it does not matter which is loaded.
func (r *restoring) restoreShards(ctx context.Context) error {
	head := headOf(r.manifest)
	head.LogID = r.logID
	writers := make([]*snapshot.Writer, r.Log.Shards())
	for n := range writers {
		writers[n] = snapshot.Of(r.Log, n).NewWriter(head, shard.SequenceIDs{}, max(leastPieceBytes, piecesBytes/len(writers)))
	}
	for _, part := range []shard.Part{shard.RowsPart, shard.StatsPart} {
		err := r.From.Values(part, func(key string, value []byte) error {
			r.advance()
			return writers[video.ShardOf(video.ParseKey([]byte(key)).ID, len(writers))].Add(ctx, part, key, string(value))
		})
		if err != nil {
			return err
		}
	}
	for _, w := range writers {
		if _, err := w.Finish(ctx); err != nil {
			return err
		}
	}
	// A shard whose log is empty has the version zero, which `status --wait` would take the index to have reached already.
	_, err := catalog.MarkAll(ctx, r.Log)
	return err
}
