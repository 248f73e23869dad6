package capture

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/sinks/topics/catalog"
	"freshet/sources/mysql"
)

const format = 1

var errSuperseded = errors.New("a later epoch has begun")

// checkpoint is what capture saves in the meta topic.
type checkpoint struct {
	Format int   `json:"format"`
	Epoch  int64 `json:"epoch"`
	// Position is where to resume. Every change before it is in the catalog topic.
	Position mysql.Position `json:"position"`
	// Fingerprint identifies the tables and the mapping from which the shards' videos were read.
	Fingerprint string `json:"reading"`
	// ReloadsDone counts the finished reloads of the tables. One is due while Position.Reloads is greater.
	ReloadsDone int64 `json:"loaded"`
	// Generation changes whenever a reload becomes due. An unfinished dump resumes only in the same generation.
	Generation string `json:"era"`
	// Stuck is set if the transaction after the position could not be read.
	Stuck bool `json:"stuck,omitempty"`
}

// moveTo sets the position, and starts a new generation if that position asks for another reload.
func (c *checkpoint) moveTo(to mysql.Position) {
	if to.Reloads != c.Position.Reloads {
		c.Generation = fmt.Sprintf("%d.%d", c.Epoch, to.Reloads)
	}
	c.Position = to
}

// checkpointStore keeps the checkpoints in the compacted meta topic, under one key for each epoch. With a shared
// key, a paused leader could wake and save last, and compaction would then drop its successor's checkpoint.
type checkpointStore struct {
	log    *kafka.Log
	prefix string

	// latest is the checkpoint with the highest epoch read so far. Its Epoch is 0 if there is none.
	latest checkpoint
	// keys are those of the checkpoints that have been read and are not deleted.
	keys map[string]bool

	reader *kafka.Reader
	next   int64
}

func newCheckpointStore(log *kafka.Log, logID string) *checkpointStore {
	return &checkpointStore{log: log, prefix: Name + "/" + logID + "/", keys: map[string]bool{}}
}

func (s *checkpointStore) close() {
	if s.reader != nil {
		s.reader.Close()
		s.reader = nil
	}
}

// catchUp reads every checkpoint that was saved before the call.
func (s *checkpointStore) catchUp(ctx context.Context) error {
	meta := kafka.Partition{Topic: s.log.Topics.Meta}
	start, end, err := s.log.Bounds(ctx, meta)
	if err == nil && s.reader == nil {
		s.next, s.reader = start, s.log.Read(kafka.Positions{meta: start})
	}
	for err == nil && s.next < end {
		err = s.read(ctx)
	}
	return err
}

// watch blocks until someone saves an epoch later than the given one, and then returns errSuperseded. Call catchUp first.
func (s *checkpointStore) watch(ctx context.Context, epoch int64) error {
	for s.latest.Epoch <= epoch {
		if err := s.read(ctx); err != nil {
			return err
		}
	}
	return errSuperseded
}

func (s *checkpointStore) read(ctx context.Context) error {
	records, err := s.reader.Next(ctx, time.Minute)
	for i := 0; i < len(records) && err == nil; i++ {
		s.next, err = records[i].Offset+1, s.apply(records[i])
	}
	if err != nil && (len(records) > 0 || ctx.Err() == nil) {
		s.close()
	}
	return err
}

func (s *checkpointStore) apply(record *kgo.Record) error {
	key := string(record.Key)
	if record.Value == nil || !strings.HasPrefix(key, s.prefix) {
		delete(s.keys, key)
		return nil
	}
	c, err := parsePosition(record.Value)
	if health.IsPermanent(err) {
		return err
	}
	s.keys[key] = true
	// A value that is not a checkpoint is skipped: resuming from an earlier position, or from none, is always safe.
	if err == nil && c.Epoch >= s.latest.Epoch {
		s.latest = c
	}
	return nil
}

// begin saves c, a copy of the latest checkpoint, under a new epoch and at the given position. It then deletes the earlier ones.
// The epoch must have been chosen after the last catchUp. If someone else has saved one since then, begin fails with errSuperseded.
func (s *checkpointStore) begin(ctx context.Context, epoch int64, c checkpoint, at mysql.Position) (checkpoint, error) {
	ctx, cancel := context.WithTimeout(ctx, catalog.WriteTimeout)
	defer cancel()
	if err := s.catchUp(ctx); err != nil {
		return c, err
	} else if s.latest.Epoch != c.Epoch {
		return c, errSuperseded
	}
	c.Format, c.Epoch = format, epoch
	c.moveTo(at)
	if err := s.save(ctx, c); err != nil {
		return c, err
	}
	var tombstones []*kgo.Record
	for key := range s.keys {
		tombstones = append(tombstones, &kgo.Record{Topic: s.log.Topics.Meta, Key: []byte(key)})
	}
	return c, s.log.Produce(ctx, tombstones...)
}

// override is begin for a caller that is not the leader. The leader notices the new epoch, and restarts from the given position.
func (s *checkpointStore) override(ctx context.Context, c checkpoint, at mysql.Position) (checkpoint, error) {
	epoch, err := catalog.NextEpoch(ctx, s.log)
	if err != nil {
		return c, err
	}
	return s.begin(ctx, epoch, c, at)
}

// save is safe to call while another goroutine uses the store.
func (s *checkpointStore) save(ctx context.Context, c checkpoint) error {
	ctx, cancel := context.WithTimeout(ctx, catalog.WriteTimeout)
	defer cancel()
	data, _ := json.Marshal(c) // numbers and strings always marshal
	if err := s.log.Table(s.log.Topics.Meta).Put(ctx, s.prefix+strconv.FormatInt(c.Epoch, 10), data); err != nil {
		return fmt.Errorf("save the binlog position: %w", err)
	}
	return nil
}
