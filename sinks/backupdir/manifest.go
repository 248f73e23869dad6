// Package backupdir is the format of a backup: a directory that holds a deployment's state, whatever its backends and shard count.
//
// Four files hold records, compressed with Zstandard. manifest.json holds the rest. SHA256SUMS has the checksums of
// those five, as sha256sum writes them. It is written last, so a directory without it is no backup.
package backupdir

import (
	"encoding/json"
	"time"

	"freshet/internal/video"
)

const format = 1

// Manifest is all of a backup but its records.
type Manifest struct {
	Format int       `json:"format"`
	ID     string    `json:"id"`
	Began  time.Time `json:"began"`
	// LogID and Shards are those of the deployment that was saved.
	LogID  string `json:"log_id"`
	Shards int    `json:"shards"`
	Sizes  Sizes  `json:"sizes"`

	// Clock, Counters and Features say how to read the statistics, as a shard's head does.
	Clock    int64          `json:"clock"`
	Counters video.Counters `json:"counters"`
	Features video.Kept     `json:"features,omitzero"`

	// Topics are the user's topics that a worker has read.
	Topics []Topic `json:"topics"`
	// Events describes each partition of Freshet's own behaviour topic.
	Events []EventsPartition `json:"events"`
	// Binlog is the checkpoint of capture, if it has one.
	Binlog json.RawMessage `json:"binlog,omitempty"`
	// Rules are the mappings that the checkpoints name, and Receipts those of imported files. Both are by their keys in Kafka.
	Rules    map[string]json.RawMessage `json:"rules,omitempty"`
	Receipts map[string]json.RawMessage `json:"receipts,omitempty"`
}

// Sizes count a backup's records.
type Sizes struct {
	// Rows includes those of deleted videos. Values are the statistics of videos and users, sketches and imported features.
	Rows   int64 `json:"rows"`
	Values int64 `json:"values"`
	// Entries are those of watch history, delete markers included.
	Entries  int64 `json:"entries"`
	Erasures int64 `json:"erasures"`
	Events   int64 `json:"events"`
}

// Total returns how many records there are in all.
func (s Sizes) Total() int64 { return s.Rows + s.Values + s.Entries + s.Erasures + s.Events }

// Topic is one of the user's topics.
type Topic struct {
	Name      string     `json:"name"`
	ID        string     `json:"id"`
	Positions []Position `json:"positions"`
}

// Position is a worker's commit in one partition.
type Position struct {
	Worker    string `json:"worker"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Metadata  string `json:"metadata"`
	// Last, if set, is the last record that aggregate has counted. By it a restore recognises a copy of the topic.
	Last *Witness `json:"last,omitempty"`
}

// Witness identifies a record.
type Witness struct {
	Offset  int64     `json:"offset"`
	Written time.Time `json:"written"`
	SHA256  string    `json:"sha256"`
}

// EventsPartition describes the latest records of a partition, which the backup holds: those that a worker has yet
// to read, and before them those whose ids make a later copy a repeat. Its offsets count from the first of these.
type EventsPartition struct {
	// Checkpoint is the commit metadata of aggregate, and History the offset from which history goes on.
	Checkpoint string `json:"checkpoint"`
	History    int64  `json:"history"`
}
