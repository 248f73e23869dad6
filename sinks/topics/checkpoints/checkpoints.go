// Package checkpoints stores how far the aggregate worker has come in each behaviour partition: in the
// commit metadata of its group, and in a compacted topic, the checkpoint store, that outlives the group.
package checkpoints

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"freshet/internal/kafka"
	"freshet/internal/wire"
	"freshet/sinks/topics/deltas"
)

// Worker is the name of the worker, and so of the group, whose checkpoints these are.
const Worker = "aggregate"

const (
	format = 1
	// idsFormat is for a checkpoint that Freshet's first release must not touch: see Checkpoint.version.
	idsFormat = 2
	// maxMetadata is the most that brokers take in a commit, unless they are set up otherwise.
	maxMetadata = 4096
	maxReason   = 300
)

// Tally accounts for every event read: Read = Counted + Expired + DeadLettered + Repeats + Ignored.
type Tally struct {
	Read         int64 `json:"read"`
	Counted      int64 `json:"counted"`
	Expired      int64 `json:"expired"`
	DeadLettered int64 `json:"dead_lettered"`
	Repeats      int64 `json:"repeats"`
	Ignored      int64 `json:"ignored"`
	// Gaps is how often records may have been lost before they were read.
	Gaps int64 `json:"gaps"`
}

// Add adds other into t.
func (t *Tally) Add(other Tally) {
	t.Read += other.Read
	t.Counted += other.Counted
	t.Expired += other.Expired
	t.DeadLettered += other.DeadLettered
	t.Repeats += other.Repeats
	t.Ignored += other.Ignored
	t.Gaps += other.Gaps
}

// Batch is a micro-batch: the offsets from the checkpoint's up to End, with all that its output depends on besides the records.
type Batch struct {
	End     int64 `json:"end"`
	Records int64 `json:"records"`
	// Began is the clock reading, in epoch milliseconds, that decides whether an event is too new or too old.
	Began int64 `json:"began"`
	// Closed is the clock reading that the batch's deltas carry to the shards.
	Closed int64 `json:"closed"`
	// Rules is the key, in the checkpoint store, of the mapping that the records were read with.
	Rules string `json:"rules"`
	// Schemas lists the registry's schema ids in the records, each with a hash of the schema that it was read by.
	Schemas string `json:"schemas,omitempty"`
	// Repeats is how many of its events were dropped as repeats. It shows whether the look-back could be restored whole.
	Repeats int64 `json:"repeats,omitempty"`
	// Rekey is the number of partitions over which its events were forwarded, or 0 if the topic is not re-keyed.
	Rekey int `json:"rekey,omitempty"`
}

// Checkpoint is where the worker stands in a partition.
type Checkpoint struct {
	Format  int    `json:"freshet"`
	TopicID string `json:"topic_id"`
	// Offset is the first one that is not yet counted in Tally.
	Offset int64 `json:"offset"`
	Tally  Tally `json:"tally"`
	// Open, if set, is the batch that starts at Offset. Some of its deltas may have been sent, so it must be repeated exactly.
	Open *Batch `json:"open,omitempty"`
	// LastGap describes the latest gap.
	LastGap string `json:"last_gap,omitempty"`

	// Freshet's first release does not know the fields below and drops them when it commits, so each must mean "not known" when it is zero.

	// GapAt is when the latest gap was met, in epoch milliseconds.
	GapAt  int64  `json:"gap_at,omitempty"`
	Recent Recent `json:"recent,omitzero"`
	// Sent has the running totals of the counts that the batches before Offset sent to the shards.
	Sent deltas.Sent `json:"sent,omitzero"`
	// LookBack describes the records before Offset whose event ids are remembered.
	LookBack LookBack `json:"look_back,omitzero"`
	// Forwards is set once a batch has re-keyed events, which are counted in Freshet's own topic.
	Forwards bool `json:"forwards,omitempty"`
	// Receives is set once the partition has had re-keyed events, so that the checkpoint store has its Received.
	Receives bool `json:"receives,omitempty"`
	// Features is the key of the rules whose features the partition is counted with, or empty if it has none.
	Features string `json:"features,omitempty"`
	// Restored is set in a partition of Freshet's own topic that a restore has filled with only the latest records.
	// It is the time of the backup, in epoch milliseconds.
	Restored int64 `json:"restored,omitempty"`
}

// LookBack is the range of records, ending at a checkpoint's offset, in which an event's earlier copy makes it a repeat.
type LookBack struct {
	// Rules is the key of the rules that the range was chosen under.
	Rules string `json:"rules,omitempty"`
	// Offsets is the range's length. It is 0 if no record in reach has an event id.
	Offsets int64 `json:"offsets,omitempty"`
	// WithinMS is the setting repeats.within, and CoveredMS the span in which a repeat is in fact dropped. That is
	// shorter if repeats.max_ids was reached. Both are 0 if Offsets is.
	WithinMS  int64 `json:"within_ms,omitempty"`
	CoveredMS int64 `json:"covered_ms,omitempty"`
}

// Source returns the name under which the shards know the partition as a source of deltas.
func (c Checkpoint) Source(partition kafka.Partition) string {
	return partition.String() + "@" + c.TopicID
}

// In returns the checkpoint as the kafka package compares it with a topic.
func (c Checkpoint) In(topic kafka.TopicID) kafka.Checkpoint {
	return kafka.Checkpoint{Offset: c.Offset, Recreated: c.TopicID != topic.String()}
}

// Recent describes a partition's latest records. Older ones weigh less, so the counts are not whole numbers.
type Recent struct {
	// At is when the latest batch closed, in epoch milliseconds.
	At   int64   `json:"at"`
	Read float32 `json:"read"`
	Dead float32 `json:"dead,omitempty"`
	// Reason is the commonest reason among the dead letters, and ForReason how many had it.
	Reason    string  `json:"reason,omitempty"`
	ForReason float32 `json:"for_reason,omitempty"`
}

// version returns the format to store the checkpoint under. The first release commits a checkpoint again, without the fields
// that it does not know, before it looks at the open batch. If the batch needs those, the later format makes that release stop first.
func (c Checkpoint) version() int {
	if b := c.Open; b != nil && (b.Repeats > 0 || b.Rekey > 0 || c.LookBack.Offsets > 0 || c.Receives) {
		return idsFormat
	}
	return format
}

// Commit encodes the checkpoint. If that is too large for a commit, it leaves out Recent, and then Sent.
func (c Checkpoint) Commit() kafka.Commit {
	c.Format = c.version()
	if reason := c.Recent.Reason; len(reason) > maxReason {
		c.Recent.Reason = strings.ToValidUTF8(reason[:maxReason], "") + "…"
	}
	data, _ := json.Marshal(c)   // finite numbers and strings always marshal
	if len(data) > maxMetadata { // the open batch names very many schemas
		c.Recent = Recent{}
		data, _ = json.Marshal(c)
	}
	if len(data) > maxMetadata {
		c.Sent = deltas.Sent{}
		data, _ = json.Marshal(c)
	}
	// Like the other members that the first release lacks, these are stored only when they say something. The status shows them always.
	return kafka.Commit{Offset: c.Offset, Metadata: strings.Replace(string(data), `"repeats":0,"ignored":0,`, "", 1)}
}

// Parse reads a commit's metadata. It reports false if something other than Freshet made the commit.
func Parse(metadata string) (Checkpoint, bool, error) {
	var c Checkpoint
	if !strings.HasPrefix(metadata, `{"freshet":`) {
		return c, false, nil
	}
	err := json.Unmarshal([]byte(metadata), &c)
	if c.Format <= 0 {
		return c, false, nil
	}
	// The first release drops the counts of repeats and of ignored events when it commits. Their sum is then shown as ignored.
	if t := &c.Tally; t.Repeats+t.Ignored == 0 {
		t.Ignored = max(0, t.Read-t.Counted-t.Expired-t.DeadLettered)
	}
	newer := wire.CheckFormat("the aggregate group's commit metadata", c.Format, max(format, idsFormat))
	c.Format = c.version()
	return c, err == nil && newer == nil, newer
}

// Decode is the kafka.Decoder that gives the offset before which all is counted. A commit that an operator made
// does not show that anything was counted, so it gives 0.
func Decode(commit kafka.Commit, topic kafka.TopicID) (kafka.Checkpoint, error) {
	c, ours, err := Parse(commit.Metadata)
	if !ours {
		return kafka.Checkpoint{}, err
	}
	return c.In(topic), nil
}

// Committed returns the checkpoints in the group's commits, leaving out the commits that an operator made.
// If a later release wrote some of them, it returns the others along with the error.
func Committed(ctx context.Context, log *kafka.Log) (map[kafka.Partition]Checkpoint, error) {
	commits, err := log.Committed(ctx, Worker)
	if err != nil {
		return nil, err
	}
	all := map[kafka.Partition]Checkpoint{}
	for p, commit := range commits {
		c, ours, unreadable := Parse(commit.Metadata)
		if ours {
			all[p] = c
		}
		err = cmp.Or(err, unreadable)
	}
	return all, err
}
