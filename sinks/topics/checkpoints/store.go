package checkpoints

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/singleflight"

	"freshet/internal/kafka"
)

// Store keeps a second copy of every checkpoint in a compacted topic. A group's offsets expire, and operators
// reset them. Without the copy, the worker would then count records twice or skip them.
type Store struct {
	table kafka.Table
	scans *singleflight.Group
}

// NewStore returns the checkpoint store of a log.
func NewStore(log *kafka.Log) Store {
	return Store{log.Table(log.Topics.Checkpoints), &singleflight.Group{}}
}

// slots is how many keys a partition has; the group's generation picks one. Nothing fences a write to the
// store, so under a single key a former owner that was paused could overwrite its successor's checkpoint.
const slots = 8

const checkpointPrefix, rulesPrefix, receivedPrefix = "place/", "rules/", "received/"

func keyOf(p kafka.Partition, generation int32) string {
	return fmt.Sprintf("%s%s/%d", checkpointPrefix, p, generation%slots)
}

// partitionOf is the inverse of keyOf. It reports false for any other key of the store.
func partitionOf(key string) (kafka.Partition, bool) {
	parts := strings.Split(key, "/")
	if len(parts) != 4 || parts[0]+"/" != checkpointPrefix {
		return kafka.Partition{}, false
	}
	number, err := strconv.ParseInt(parts[2], 10, 32)
	return kafka.Partition{Topic: parts[1], Number: int32(number)}, err == nil
}

// Save records a checkpoint that the claim has committed.
func (s Store) Save(ctx context.Context, claim *kafka.Claim, c Checkpoint) error {
	return s.table.Put(ctx, keyOf(claim.Partition, claim.Generation), []byte(c.Commit().Metadata))
}

// Restore records a checkpoint in a deployment that has never run.
func (s Store) Restore(ctx context.Context, p kafka.Partition, c Checkpoint) error {
	return s.table.Put(ctx, keyOf(p, 0), []byte(c.Commit().Metadata))
}

// Latest returns the furthest checkpoint in the claim's partition. If there is none under the topic's
// present id, it returns one under an earlier id, and if there is none at all, nil.
func (s Store) Latest(ctx context.Context, claim *kafka.Claim) (*Checkpoint, error) {
	entries, err := s.list(ctx, checkpointPrefix)
	if err != nil {
		return nil, err
	}
	return latestOf(entries, claim.Partition, claim.TopicID)
}

func latestOf(entries map[string][]byte, p kafka.Partition, topic kafka.TopicID) (latest *Checkpoint, _ error) {
	for slot := range int32(slots) {
		c, ok, err := Parse(string(entries[keyOf(p, slot)]))
		if err != nil {
			return nil, err
		}
		if ok && (latest == nil || c.after(*latest, topic.String())) {
			latest = &c
		}
	}
	return latest, nil
}

// All returns the Latest checkpoint of every partition that has ever had one.
func All(ctx context.Context, log *kafka.Log) (map[kafka.Partition]Checkpoint, error) {
	entries, err := log.Table(log.Topics.Checkpoints).List(ctx, checkpointPrefix)
	if err != nil {
		return nil, err
	}
	all := map[kafka.Partition]Checkpoint{}
	for key := range entries {
		if p, ok := partitionOf(key); ok {
			all[p] = Checkpoint{}
		}
	}
	topics, err := kafka.DescribeTopicsOf(ctx, log, all)
	if err != nil {
		return nil, err
	}
	for p := range all {
		if latest, err := latestOf(entries, p, topics[p.Topic].ID); err != nil {
			return nil, err
		} else if latest == nil {
			delete(all, p)
		} else {
			all[p] = *latest
		}
	}
	return all, nil
}

// list returns the entries under a prefix. A process's claims all start together, and share one read of the topic.
// A read that is under way began in this generation, so it has all that earlier owners saved in theirs.
func (s Store) list(ctx context.Context, prefix string) (map[string][]byte, error) {
	entries, err, _ := s.scans.Do(prefix, func() (any, error) { return s.table.List(ctx, prefix) })
	return entries.(map[string][]byte), err
}

// after reports whether c is a later checkpoint than other, in a topic whose present id is given.
func (c Checkpoint) after(other Checkpoint, topicID string) bool {
	if c.TopicID == other.TopicID {
		return c.Offset > other.Offset || c.Offset == other.Offset && c.Open != nil
	}
	return c.TopicID == topicID || other.TopicID != topicID && c.Tally.Read > other.Tally.Read
}

// ReadBy returns, for each partition from which anything was ever read, a time by which all of that had been read.
// That includes the partitions of topics that are no longer configured, or no longer exist.
func ReadBy(ctx context.Context, log *kafka.Log) (map[kafka.Partition]time.Time, error) {
	times := map[kafka.Partition]time.Time{}
	err := log.Scan(ctx, kafka.Partition{Topic: log.Topics.Checkpoints}, func(record *kgo.Record) error {
		p, ok := partitionOf(string(record.Key))
		if !ok {
			return nil
		}
		c, ours, err := Parse(string(record.Value))
		if !ours || c.Tally.Read == 0 && c.Open == nil && !c.Forwards {
			return err
		}
		// The first release noted no times. A checkpoint is saved at every start too, so its record's own time is the last resort.
		at := record.Timestamp
		if millis := max(c.Recent.At, c.GapAt, c.Sent.Since); millis > 0 && c.Open == nil {
			at = time.UnixMilli(millis)
		}
		if at.After(times[p]) {
			times[p] = at
		}
		return nil
	})
	return times, err
}

// SaveRules keeps a mapping or a schema, so that an open batch can be repeated after the configuration has changed.
func (s Store) SaveRules(ctx context.Context, key string, rules []byte) error {
	return s.table.Put(ctx, rulesPrefix+key, rules)
}

// Rules returns what SaveRules kept, or nil.
func (s Store) Rules(ctx context.Context, key string) ([]byte, error) {
	return s.table.Get(ctx, rulesPrefix+key)
}
