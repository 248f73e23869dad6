package shard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/redis/go-redis/v9"

	"freshet/internal/video"
	"freshet/sinks/redisconn"
)

// Writer changes one shard. Each write succeeds only if the shard is still as the Writer last saw
// it, so each record is applied once even if several writers compete. After an error, call Load again.
type Writer struct {
	store *Store
	shard int
	token string
	// count is the value of videosField that the last write stored.
	count string
	// Progress is called regularly during a scan.
	Progress func()
}

// Writer returns a writer of a shard.
func (s *Store) Writer(shard int) *Writer {
	return &Writer{store: s, shard: shard, Progress: func() {}}
}

func (w *Writer) run(ctx context.Context, script *redis.Script, args ...any) (any, error) {
	reply, err := script.Run(ctx, w.store.client, w.store.keys[w.shard], args...).Result()
	return reply, explain(err)
}

// Load returns the shard as it is now, and makes that the version that the next write expects.
// With ErrDamaged it still returns the head, if that is readable.
func (w *Writer) Load(ctx context.Context) (Head, SequenceIDs, error) {
	reply, err := w.run(ctx, loadScript, 1)
	if err != nil {
		return Head{}, nil, err
	}
	parts := texts(reply)
	w.token = parts[0]
	head, err := parseHead(parts[2])
	if err != nil {
		return head, nil, err
	}
	ids := SequenceIDs{}
	if parts[1] != "intact" || head.Phase != "" && json.Unmarshal([]byte(parts[3]), &ids) != nil {
		return head, nil, errKeyLost
	}
	return head, ids, nil
}

// Confirm checks that the shard is as this writer left it, with none of its keys lost.
func (w *Writer) Confirm(ctx context.Context) error {
	reply, err := w.run(ctx, loadScript, 0)
	if err != nil {
		return err
	}
	switch parts := texts(reply); {
	case parts[0] != w.token:
		return ErrMoved
	case parts[1] != "intact":
		return errKeyLost
	}
	return nil
}

// Token names the state of a shard. The zero Token is that of a shard that is missing, or is marked as corrupt.
type Token string

// Tokens reads the tokens of some shards in one round trip.
func (s *Store) Tokens(ctx context.Context, shards []int) (map[int]Token, error) {
	metas, err := s.readMetas(ctx, shards, "token", "n:rows")
	tokens := make(map[int]Token, len(metas))
	for i, fields := range metas {
		if !strings.HasPrefix(fields[1], "-") {
			tokens[shards[i]] = Token(fields[0])
		}
	}
	return tokens, err
}

// Holds reports whether a token is that of the shard as this writer left it. Unlike Confirm, that says nothing of lost keys.
func (w *Writer) Holds(token Token) bool { return token != "" && string(token) == w.token }

// Reset empties the shard, and leaves it with the zero Head.
func (w *Writer) Reset(ctx context.Context) error {
	next := newToken()
	_, err := w.run(ctx, resetScript, w.token, next)
	if err == nil {
		w.token = next
	}
	return err
}

// Read returns the stored rows of some videos and the statistics of others, without their closed hours; "" stands for none.
func (w *Writer) Read(ctx context.Context, rowIDs, statsIDs []string) (rows, stats []string, err error) {
	return w.ReadInto(ctx, new(Buffer), rowIDs, statsIDs)
}

// ReadInto is Read for a caller that copies what it keeps: the next use of the buffer overwrites the rows and statistics.
func (w *Writer) ReadInto(ctx context.Context, b *Buffer, rowIDs, statsIDs []string) (rows, stats []string, err error) {
	if len(rowIDs)+len(statsIDs) == 0 {
		return nil, nil, nil
	}
	l := Lookup{Shard: w.shard, RowIDs: rowIDs, Keys: statsIDs, WithoutClosedHours: true}
	all := w.store.prepare(b, l)
	err = redisconn.ExecAll(ctx, w.store.client, all)
	replies := all[0].Replies
	if err == nil && len(replies) == 0 {
		replies, err = send(ctx, w.store.client.TxPipeline(), all[0].Commands)
	}
	if err != nil {
		return nil, nil, explain(err)
	}
	if isIntact(replies) && replies[0][tokenField] != w.token {
		return nil, nil, ErrMoved
	}
	return parseRead(l, replies)
}

// ReadClosedHours returns the closed hours of some statistics; "" stands for none.
func (w *Writer) ReadClosedHours(ctx context.Context, keys []string) ([]string, error) {
	c := &w.store.reads[w.shard]
	replies, err := send(ctx, w.store.client.TxPipeline(), [][]any{c.meta, appendAll([]any{"hmget", c.closed}, keys)})
	if err != nil {
		return nil, explain(err)
	}
	if replies[0][tokenField] != w.token {
		return nil, ErrMoved
	}
	return replies[1], nil
}

func appendAll(args []any, ids []string) []any {
	args = slices.Grow(args, len(ids))
	for i := range ids {
		args = append(args, &ids[i]) // a pointer fits an interface without an allocation
	}
	return args
}

// Expiring returns up to limit keys of statistics whose next expiry is at or before the given minute.
func (w *Writer) Expiring(ctx context.Context, minute int64, limit int) ([]string, error) {
	ids, err := w.store.client.ZRangeArgs(ctx, redis.ZRangeArgs{
		Key: w.store.key(w.shard, "wake"), ByScore: true, Start: "-inf", Stop: minute, Count: int64(limit),
	}).Result()
	return ids, explain(err)
}

// Batch is a set of changes that a shard takes all at once or not at all.
type Batch struct {
	rows, stats, expiries, dropped []string
	closed, reopened               []string
	due                            [Classes][]string
	shows                          relisting
	// deferred is set if small moves are among the videos due for Decay.
	deferred bool
	// refills holds, for each call of Refill, the target, the number of ids and then the ids.
	refills []any
	// added has 1 for each video that the batch adds, and -1 for each that it deletes.
	added map[string]int8
}

// view returns bytes as a string without a copy. They must not change until the batch has been written.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Grow makes room for the statistics of n more videos, which are due in the given class.
func (b *Batch) Grow(n int, class Class) {
	b.stats, b.due[class] = slices.Grow(b.stats, 2*n), slices.Grow(b.due[class], n)
}

// Rows returns how many rows the batch stores.
func (b *Batch) Rows() int { return len(b.rows) / 2 }

// PutRow stores a video's encoded row. Unlike ReplaceRow, it changes nothing else.
func (b *Batch) PutRow(id string, row []byte) { b.rows = append(b.rows, id, view(row)) }

// PutStats stores a value among the statistics, by its encoded video.Key.
func (b *Batch) PutStats(id string, stats []byte) { b.stats = append(b.stats, id, view(stats)) }

// PutClosedHours stores the closed hours of some statistics. PutStats leaves those alone.
func (b *Batch) PutClosedHours(id string, hours []byte) { b.closed = append(b.closed, id, view(hours)) }

// DropClosedHours removes them. DropStats leaves them alone too.
func (b *Batch) DropClosedHours(id string) { b.reopened = append(b.reopened, id) }

// SetNextExpiry sets the minute from which Writer.Expiring returns the key.
func (b *Batch) SetNextExpiry(id string, minute int64) {
	b.expiries = append(b.expiries, strconv.FormatInt(minute, 10), id)
}

// DropStats removes a value from the statistics.
func (b *Batch) DropStats(id string) { b.dropped = append(b.dropped, id) }

// Due queues a video for every target index.
func (b *Batch) Due(id string, class Class) { b.due[class] = append(b.due[class], id) }

// Refill queues videos for one target index, if the shard keeps queues for it.
func (b *Batch) Refill(target string, ids []string) {
	b.refills = appendAll(append(b.refills, target, len(ids)), ids)
}

// Write applies a batch and replaces the head. If ids is nil, the stored sequence ids stay as they are.
func (w *Writer) Write(ctx context.Context, head Head, ids SequenceIDs, b *Batch) error {
	head.Format = head.version()
	headJSON, err := json.Marshal(head)
	idsJSON := []byte{}
	if ids != nil && err == nil {
		idsJSON, err = json.Marshal(ids)
	}
	if err != nil {
		return err
	}
	shows, err := w.relist(ctx, b.shows)
	if err != nil {
		return err
	}
	next := newToken()
	count, err := w.recount(ctx, head, b, next)
	if err != nil {
		return err
	}
	fields := append(shows, count...)
	if b.deferred {
		fields = append(fields, deferredField, formatVersion(head.Offsets))
	}
	lists := [...][]string{b.rows, b.closed, b.reopened, b.expiries, b.dropped, b.due[Catalog], b.due[Stats], b.due[Decay], b.due[Fill]}
	size := 8 + len(fields) + len(b.refills)
	for _, list := range lists {
		size += 1 + len(list)
	}
	args := append(make([]any, 0, size), w.token, next, headJSON, idsJSON, string(head.Phase), formatVersion(head.Offsets))
	for _, list := range lists {
		args = appendAll(append(args, len(list)), list)
	}
	for _, list := range [...][]any{fields, b.refills} {
		args = append(append(args, len(list)), list...)
	}
	if err = w.apply(ctx, args, b.stats); err == nil {
		w.token = next
	}
	return err
}

func formatVersion(o video.Offsets) string {
	return strconv.FormatInt(o.Catalog, 10) + " " + strconv.FormatInt(o.Deltas, 10)
}

// parseVersion reads what formatVersion wrote. An empty text stands for the start of the log.
func parseVersion(text string) (o video.Offsets) {
	if text != "" {
		_, _ = fmt.Sscan(text, &o.Catalog, &o.Deltas)
	}
	return o
}

// Part is one of the two hashes that hold a shard's data. The numbers are stored in snapshots.
// Rows are keyed by their videos' ids, and statistics by a video.Key, which for a video's own is its id too.
type Part uint8

// The parts.
const (
	RowsPart Part = iota + 1
	StatsPart
)

// partKeys has the names of the parts' keys, in the order of the parts.
var partKeys = [...]string{"rows", "stats"}

// Scan calls visit with each encoded value of a part, some perhaps twice, and then confirms that
// the shard did not change meanwhile.
func (w *Writer) Scan(ctx context.Context, part Part, visit func(id, value string) error) error {
	n := 0
	err := w.store.Scan(ctx, w.shard, part, func(id, value string) error {
		n++
		if n%500 == 0 {
			w.Progress()
		}
		return visit(id, value)
	})
	return errors.Join(err, w.Confirm(ctx))
}
