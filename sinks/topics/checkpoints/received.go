package checkpoints

import (
	"context"
	"encoding/json"
	"fmt"

	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/internal/wire"
)

const receivedFormat = 1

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
}

// Take reports whether a record is the next one from its source, and notes it if so. Any other is a copy.
func (r *Received) Take(source string, id video.SequenceID) bool {
	if !id.Follows(r.Last[source]) {
		return false
	}
	if r.Last == nil {
		r.Last = map[string]video.SequenceID{}
	}
	r.Last[source] = id
	return true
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
