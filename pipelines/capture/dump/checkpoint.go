package dump

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/wire"
	"freshet/sinks/topics/catalog"
	"freshet/sources/mysql"
)

const (
	format = 1
	// visibleWithin is how long a dump waits after its marks. MySQL writes a commit to the binlog just before queries
	// can see it, so a change can precede the marks in the catalog topic and still be missing from a read.
	visibleWithin = 200 * time.Millisecond
)

// checkpoint is a dump's saved state. It is safe to resume from any checkpoint, whichever process wrote it:
// every row up to it was read after the marks in T1, and is in the catalog topic.
type checkpoint struct {
	Format   int    `json:"format"`
	Identity string `json:"identity"`
	// T1 holds, by shard, the offset of the mark that was written when the dump began.
	T1 []int64 `json:"t1"`
	// Done lists the finished tables. Table is being read, and After is the value of PrimaryKey in its last row sent.
	Done       []string `json:"done"`
	Table      string   `json:"table"`
	PrimaryKey []string `json:"primary_key"`
	After      string   `json:"after"`
	Progress
}

// enter moves to the start of a table, unless the checkpoint is already inside it and its primary key is unchanged.
func (c *checkpoint) enter(t mysql.Table) {
	if c.Table != t.String() || !slices.Equal(c.PrimaryKey, t.PrimaryKey) {
		c.Table, c.PrimaryKey, c.After = t.String(), t.PrimaryKey, ""
	}
}

// begin loads the saved checkpoint. If there is no usable one, it starts a new dump by marking the shards.
func (r *run) begin(ctx context.Context) error {
	data, err := r.Log.Table(r.Log.Topics.Meta).Get(ctx, r.Key)
	if err != nil {
		return fmt.Errorf("load the dump's checkpoint: %w", err)
	}
	err = json.Unmarshal(data, &r.checkpoint)
	if r.checkpoint.Format > format {
		return wire.CheckFormat("the checkpoint of a dump", r.checkpoint.Format, format)
	}
	if err == nil && r.checkpoint.Identity == r.Identity && len(r.checkpoint.T1) == r.Log.Shards() {
		return nil
	}
	r.checkpoint = checkpoint{Format: format, Identity: r.Identity}
	r.checkpoint.T1, err = markT1(ctx, r.Log)
	return err
}

// markT1 writes a mark to every shard, and returns the marks' offsets by shard. A row that is read from MySQL
// afterwards includes every change before the mark, so it may be sent with that offset as its catalog.Change.At.
func markT1(ctx context.Context, log *kafka.Log) ([]int64, error) {
	t1, err := catalog.MarkAll(ctx, log)
	if err != nil {
		return nil, fmt.Errorf("mark t1: %w", err)
	}
	health.Sleep(ctx, visibleWithin)
	return t1, ctx.Err()
}

func (r *run) save(ctx context.Context) error {
	data, _ := json.Marshal(r.checkpoint) // numbers and strings always marshal
	if err := r.Log.Table(r.Log.Topics.Meta).Put(ctx, r.Key, data); err != nil {
		return fmt.Errorf("save the dump's checkpoint: %w", err)
	}
	r.saved = time.Now()
	return nil
}

// Forget removes the checkpoint saved under a key, so that the next run starts from the beginning.
func Forget(ctx context.Context, log *kafka.Log, key string) error {
	return log.Table(log.Topics.Meta).Put(ctx, key, nil)
}
