package verify

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/shardstate"
	"freshet/internal/video"
	"freshet/sinks/shard"
	"freshet/sinks/topics/snapshot"
)

// replicaBytes is roughly the most of a snapshot that one Replica holds.
const replicaBytes = 64 << 20

// Replica is what Redis ought to hold: a shard, or a slice of a large one, folded in memory from its snapshot and log.
type Replica struct {
	*shardstate.Memory
	// Skips, if set, picks the records that Advance leaves out.
	Skips func(*kgo.Record) bool

	log   *kafka.Log
	shard int32
}

// NewReplica returns a replica of shard n in a Memory that has applied no record.
func NewReplica(log *kafka.Log, n int, memory *shardstate.Memory) *Replica {
	return &Replica{Memory: memory, log: log, shard: int32(n)}
}

// Load reads the shard's latest snapshot, if it has one. That fails if a newer one replaces it meanwhile.
func (r *Replica) Load(ctx context.Context, logID string) error {
	m, err := snapshot.Of(r.log, int(r.shard)).Latest(ctx, logID)
	if err != nil {
		return err
	}
	return r.load(ctx, m, true)
}

func (r *Replica) load(ctx context.Context, m *snapshot.Manifest, withAuthors bool) error {
	if m == nil {
		return nil
	}
	r.Head, r.SequenceIDs = m.Head, m.SequenceIDs
	return snapshot.Of(r.log, int(r.shard)).Load(ctx, m, func(part shard.Part, values []snapshot.Value) error {
		for _, v := range values {
			if withAuthors || video.KindOf(v.ID) != video.AuthorKind {
				r.Put(part, v.ID, v.Data)
			}
		}
		return nil
	})
}

// Replicate calls visit with each slice of shard n in turn, as of the shard's latest snapshot. Only the first slice
// has the snapshot's authors, so an author's statistics are the sum over all slices that come from one snapshot.
func Replicate(ctx context.Context, log *kafka.Log, logID string, n int, visit func(*Replica) error) error {
	return replicate(ctx, log, logID, n, replicaBytes, visit)
}

func replicate(ctx context.Context, log *kafka.Log, logID string, n int, sliceBytes int64, visit func(*Replica) error) error {
	for slice, count := uint64(0), uint64(1); slice < count; slice++ {
		m, err := snapshot.Of(log, n).Latest(ctx, logID)
		if err != nil {
			return err
		}
		if m != nil && slice == 0 {
			count += uint64(m.Bytes / sliceBytes)
		}
		covers := func(id string) bool { return xxhash.Sum64String(id)>>32%count == slice }
		r := NewReplica(log, n, shardstate.NewMemory(covers))
		err = r.load(ctx, m, slice == 0)
		if err == nil {
			err = visit(r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Advance folds the log up to exactly the given version. It returns shard.ErrMoved if the replica is already past it.
func (r *Replica) Advance(ctx context.Context, to video.Offsets) error {
	if !to.Covers(r.Head.Offsets) {
		return shard.ErrMoved
	}
	if err := r.advance(ctx, r.log.Topics.Catalog, &r.Head.Offsets.Catalog, to.Catalog); err != nil {
		return err
	}
	return r.advance(ctx, r.log.Topics.Deltas, &r.Head.Offsets.Deltas, to.Deltas)
}

// advance applies the shard's records in one topic, until the head's offset in it, *at, reaches to.
// It does not use Log.ScanRange, because folding a whole fetch at once decodes each video only once.
func (r *Replica) advance(ctx context.Context, topic string, at *int64, to int64) error {
	if *at == to {
		return nil
	}
	p := kafka.Partition{Topic: topic, Number: r.shard}
	reader := r.log.Read(kafka.Positions{p: *at})
	defer reader.Close()
	for *at < to {
		records, err := reader.Next(ctx, time.Minute)
		n := sort.Search(len(records), func(i int) bool { return records[i].Offset >= to })
		if n == 0 {
			return cmp.Or(err, fmt.Errorf("%s has no record at offset %d", p, *at))
		}
		records, next := records[:n], records[n-1].Offset+1
		if r.Skips != nil {
			records = slices.DeleteFunc(slices.Clone(records), r.Skips)
		}
		if err := r.Apply(r.log.Topics.Catalog, records); err != nil {
			return err
		}
		*at = next
	}
	return nil
}
