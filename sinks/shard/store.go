// Package shard is the format of the video shards in Redis: rows, statistics and the queues of
// videos that are due for the index. docs/design.md lists the keys.
package shard

import (
	"context"
	"crypto/rand"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"freshet/internal/video"
	"freshet/internal/wire"
)

// A head has format 2 once its shard has had any feature. Freshet's first release would drop those, so it must stop.
// It has format 3 once the shard's statistics may have closed buckets.
const format, featuresFormat, closedFormat = 1, 2, 3

// The ways in which a shard can fail its reader or writer.
var (
	// ErrMoved means that the shard is not as its writer left it: there is another writer, or Redis lost its latest writes.
	ErrMoved = errors.New("the shard's version has changed")
	// ErrDamaged means that part of the shard is missing or unreadable.
	ErrDamaged = errors.New("the shard is damaged")
	// ErrNotReady means that the shard is missing or half rebuilt, and must not be served.
	ErrNotReady = errors.New("the statistics are not in Redis yet: the stats worker must be running, and loads them from Kafka")
)

var errKeyLost = fmt.Errorf("%w: one of its keys was evicted, deleted or changed", ErrDamaged)

// Phase says how far a shard can be trusted.
type Phase string

// The phases, in the order in which a lost shard goes through them.
const (
	// Rebuilding means that Redis has lost data and the log is being replayed. The shard is neither served nor indexed.
	Rebuilding Phase = "rebuilding"
	// Resuming means that a new owner is catching up. The shard is served but not indexed. A document's
	// version is the sum of the shard's two offsets, and an earlier owner may have indexed a state that
	// Redis has since lost, with the partitions interleaved differently. A greater sum is sure to mean a
	// newer state only once the new owner has passed the offsets at which the log ended when it took over.
	Resuming Phase = "resuming"
	// Ready means that the shard is served and indexed.
	Ready Phase = "whole"
)

// Servable reports whether readers may be shown a shard in this phase.
func (p Phase) Servable() bool { return p == Ready || p == Resuming }

// Head is a shard's state, other than its videos and sequence ids. While a snapshot is being loaded, a
// shard has the zero Head.
type Head struct {
	Format int    `json:"format"`
	LogID  string `json:"lineage"`
	Phase  Phase  `json:"phase"`
	// Offsets are the shard's version.
	Offsets video.Offsets `json:"offsets"`
	// Clock is the latest minute that any applied record has carried.
	Clock int64 `json:"clock"`
	// Counters name the counts in the shard's statistics. The list only grows.
	Counters video.Counters `json:"counters"`
	// Fence is the latest fencing token applied. A catalog record whose token is not later is ignored.
	Fence video.FencingToken `json:"fence"`
	// Pruned is the catalog offset at which the latest finished dump began. Rows from earlier dumps are ignored.
	Pruned   int64      `json:"pruned,omitempty"`
	Saved    Saved      `json:"saved"`
	Unknown  Unknown    `json:"unknown,omitzero"`
	Features video.Kept `json:"features,omitzero"`
	// Closes is set once the statistics may have closed buckets, and CloseFrom is the minute from which it may be set.
	// CloseFrom is 0 if an earlier build wrote the head last.
	Closes    bool  `json:"closes,omitempty"`
	CloseFrom int64 `json:"close_from,omitempty"`
}

// version returns the format to store the head under.
func (h *Head) version() int {
	switch {
	case h.Closes:
		return closedFormat
	case h.Features.Used:
		return featuresFormat
	}
	return format
}

// Settled reports whether the authors' statistics, if the shard has any, agree with its rows. Until then it is not Ready.
func (h *Head) Settled() bool { return !h.Features.Authors || h.Features.Summed }

// Unknown accounts for the ids that have statistics in a shard but no row, because the catalogue has
// never had them. Freshet's first release does not know this field, and erases it when it writes the head.
type Unknown struct {
	// Counted is set if Videos, the number of such ids, is known.
	Counted bool `json:"counted"`
	Videos  int  `json:"videos"`
	// Dropped is how many counts were removed to keep Videos within stats.max_unknown, and DroppedAt the minute of the latest.
	Dropped   int64 `json:"dropped,omitempty"`
	DroppedAt int64 `json:"dropped_at,omitempty"`
	// Deltas is an offset of the deltas partition. All the dropped counts arrived before it.
	Deltas int64 `json:"deltas,omitempty"`
}

// Saved describes a shard's latest snapshot.
type Saved struct {
	// Clock is the shard's clock when the snapshot was written.
	Clock int64 `json:"clock"`
	Bytes int64 `json:"bytes"`
	// Tail is how many bytes of log follow the snapshot, which a rebuild would have to replay.
	Tail int64 `json:"tail"`
	// Changed is set if those records do more than advance the clock.
	Changed bool `json:"changed"`
	// Urgent is set if one of those records turned on a longer horizon. Which old counts that keeps depends on the
	// shard's clock at that record, which a rebuild may not find the same, so a snapshot is due at once.
	Urgent bool `json:"urgent,omitempty"`
	// Location is zero if Freshet's first release wrote the head last. The stats worker then looks it up again.
	Location Location `json:"place,omitzero"`
}

// Exists reports whether the shard has had a snapshot.
func (s Saved) Exists() bool { return s.Bytes > 0 || s.Location.End > s.Location.Start }

// Location says where a shard's latest snapshot is, so that its loss is noticed without reading it.
type Location struct {
	TopicID string `json:"topic_id"`
	// Start is the offset of the snapshot's first record, and End is where its partition ended.
	Start int64 `json:"start"`
	End   int64 `json:"end"`
	// Offsets are the version of the shard that the snapshot holds.
	Offsets video.Offsets `json:"offsets"`
}

// SequenceIDs hold what the shard has received from each source partition.
type SequenceIDs map[string]video.Received

func parseHead(text string) (Head, error) {
	var h Head
	if text == "" {
		return h, nil
	}
	err := json.Unmarshal([]byte(text), &h)
	if h.Format > closedFormat {
		return Head{}, wire.CheckFormat("a shard in Redis", h.Format, closedFormat)
	}
	if err != nil || h.Phase != "" && (len(h.Counters) < video.Builtin || len(h.Counters) > MaxCounters) {
		return Head{}, fmt.Errorf("%w: its head is unreadable", ErrDamaged)
	}
	return h, nil
}

// MaxCounters bounds the counters that a shard has ever seen, retired event types included.
const MaxCounters = 64

// Store reads and writes the shards. It is safe for concurrent use.
type Store struct {
	client redis.UniversalClient
	// keys holds each shard's KEYS for a script: just its meta key, from which the script derives the others.
	keys [][]string
	// reads and heads have, for each shard, the fixed part of a read and the head that was last read.
	reads []readCommands
	heads []atomic.Pointer[parsedHead]
}

// NewStore returns the store of a deployment whose keys start with prefix.
func NewStore(client redis.UniversalClient, prefix string, shards int) *Store {
	s := &Store{client: client, heads: make([]atomic.Pointer[parsedHead], shards)}
	for n := range shards {
		s.keys = append(s.keys, []string{prefix + ":{s" + strconv.Itoa(n) + "}:meta"})
		s.reads = append(s.reads, s.newReadCommands(n))
	}
	return s
}

// Shards returns the number of shards.
func (s *Store) Shards() int { return len(s.keys) }

// All returns the number of every shard, for Survey.
func (s *Store) All() []int {
	all := make([]int, s.Shards())
	for n := range all {
		all[n] = n
	}
	return all
}

func (s *Store) key(shard int, name string) string {
	return strings.TrimSuffix(s.keys[shard][0], "meta") + name
}

//go:embed lua
var lua embed.FS

func script(name string) *redis.Script {
	// Reading an embedded file fails only on a wrong name, which any test of the script would show.
	prelude, _ := lua.ReadFile("lua/prelude.lua")
	body, _ := lua.ReadFile("lua/" + name + ".lua")
	return redis.NewScript(string(prelude) + string(body))
}

var (
	loadScript       = script("load")
	resetScript      = script("reset")
	writeScript      = script("write")
	setTargetsScript = script("settargets")
	inspectScript    = script("inspect")
	hurryScript      = script("hurry")
	takeScript       = script("take")
	ackScript        = script("ack")
)

// newToken returns a random name for one state of a shard, or for one call of Take. Offsets cannot
// identify a state, because a shard passes through the same offsets again after Redis has lost writes.
func newToken() string { return rand.Text()[:16] }

// explain turns a script's refusal into the matching error.
func explain(err error) error {
	switch {
	case err == nil:
		return nil
	case redis.HasErrorPrefix(err, "STALE"):
		return ErrMoved
	case redis.HasErrorPrefix(err, "DAMAGED"):
		return errKeyLost
	case redis.HasErrorPrefix(err, "WRONGTYPE"):
		return fmt.Errorf("%w: one of its keys holds another type of value", ErrDamaged)
	}
	return fmt.Errorf("redis: %w", err)
}

// texts converts a script's list of strings.
func texts(reply any) []string {
	list, _ := reply.([]any)
	out := make([]string, len(list))
	for i, item := range list {
		out[i], _ = item.(string)
	}
	return out
}

// readMetas returns the same fields of each given shard's meta hash, from one pipeline. An absent field is empty.
func (s *Store) readMetas(ctx context.Context, shards []int, fields ...string) ([][]string, error) {
	cmds := make([]*redis.SliceCmd, len(shards))
	pipe := s.client.Pipeline()
	for i, n := range shards {
		cmds[i] = pipe.HMGet(ctx, s.keys[n][0], fields...)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, explain(err)
	}
	metas := make([][]string, len(cmds))
	for i, cmd := range cmds {
		metas[i] = texts(cmd.Val())
	}
	return metas, nil
}
