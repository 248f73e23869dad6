package checkpoints

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/internal/wire"
)

const (
	receivedFormat = 1
	// maxRecords is far more records than one batch forwards to one partition.
	maxRecords = 1024
)

// Received has the sequence id of the last re-keyed record that a partition took from each source, before
// some offset. It is too large for a commit, so it is only in the checkpoint store.
//
// It is a function of the partition's records alone. An owner can therefore bring one from any earlier offset
// up to date, and it does no harm if a former owner overwrites a later one.
type Received struct {
	Format  int                         `json:"format"`
	TopicID string                      `json:"topic_id"`
	Offset  int64                       `json:"offset"`
	Last    map[string]video.SequenceID `json:"last"`
	// Missing has, by source, the Seq of each record before Last in its batch that has not arrived. A write can fail
	// while later ones succeed. The source then repeats the batch, and does so before it sends another.
	Missing map[string][]int64 `json:"missing,omitempty"`
}

// Take reports whether a record arrives for the first time, and notes it if so.
func (r *Received) Take(source string, id video.SequenceID) bool {
	last, missing := r.Last[source], slices.Clone(r.Missing[source])
	if id.Start != last.Start || id.End != last.End {
		if id.Start < last.End {
			return false
		}
		last, missing = video.SequenceID{Start: id.Start, End: id.End, Seq: -1}, nil
	}
	switch i := slices.Index(missing, id.Seq); {
	case i >= 0:
		missing = slices.Delete(missing, i, i+1)
	case id.Seq <= last.Seq || id.Seq >= maxRecords:
		return false
	default:
		for last.Seq++; last.Seq < id.Seq; last.Seq++ {
			missing = append(missing, last.Seq)
		}
	}
	put(&r.Last, source, last)
	if len(missing) > 0 {
		put(&r.Missing, source, missing)
	} else {
		delete(r.Missing, source)
	}
	return true
}

func put[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}

// Clone returns a copy that a later Take leaves as it is.
func (r Received) Clone() Received {
	r.Last, r.Missing = maps.Clone(r.Last), maps.Clone(r.Missing)
	return r
}

// Encode returns the stored form.
func (r Received) Encode() []byte {
	r.Format = receivedFormat
	data, _ := json.Marshal(r) // numbers and strings always marshal
	return data
}

// DecodeReceived reads what Encode wrote.
func DecodeReceived(data []byte) (r Received, err error) {
	if err = json.Unmarshal(data, &r); err == nil || r.Format > receivedFormat {
		err = wire.CheckFormat("the sequence ids of re-keyed events", r.Format, receivedFormat)
	}
	return r, err
}

// SaveReceived keeps what the claim's partition had received before an offset that is committed.
func (s Store) SaveReceived(ctx context.Context, claim *kafka.Claim, r Received) error {
	return s.table.Put(ctx, receivedPrefix+claim.Partition.String(), r.Encode())
}

// Received returns what SaveReceived kept for the claim's partition. If it has nothing from the present topic, that is an empty one at offset 0.
func (s Store) Received(ctx context.Context, claim *kafka.Claim) (Received, error) {
	none := Received{TopicID: claim.TopicID.String()}
	entries, err := s.list(ctx, receivedPrefix)
	data := entries[receivedPrefix+claim.Partition.String()]
	if data == nil {
		return none, err
	}
	r, err := DecodeReceived(data)
	if err != nil {
		return none, fmt.Errorf("read what %s has received: %w", claim.Partition, err)
	} else if r.TopicID != none.TopicID {
		return none, nil
	}
	return r, nil
}
