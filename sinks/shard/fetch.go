package shard

// Values are read in transactions and not by a script, so that Redis need not copy each into Lua and out again.

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"freshet/sinks/redisconn"
)

// Lookup asks one shard for some rows, and for some values among its statistics by their encoded video.Key.
type Lookup struct {
	Shard  int
	RowIDs []string
	Keys   []string
	// WithoutClosedHours is for a caller that asks again if it meets video.ErrNeedsClosed. Those hours are most of an old video's bytes.
	WithoutClosedHours bool
}

// Values are the stored forms of what a Lookup asked for, as they were at one moment. "" stands for none.
type Values struct {
	// Head is shared with other readers, and must not be changed.
	Head  *Head
	Rows  []string
	Stats []string
}

// Buffer is memory that one fetch after another can use. The zero value is empty.
type Buffer struct {
	transactions []*redisconn.Transaction
	args         []any
}

// Fetch answers each lookup, or returns ErrNotReady. It takes one round trip to each Redis master, and
// three more if a Cluster is moving one of the shards or has just moved it.
func (s *Store) Fetch(ctx context.Context, lookups []Lookup) ([]Values, error) {
	return s.FetchInto(ctx, new(Buffer), lookups)
}

// FetchInto is Fetch for a caller that copies what it keeps: the next use of the buffer overwrites the rows and statistics.
func (s *Store) FetchInto(ctx context.Context, b *Buffer, lookups []Lookup) ([]Values, error) {
	all := s.prepare(b, lookups...)
	err := redisconn.ExecAll(ctx, s.client, all)
	if err == nil {
		err = s.readOneByOne(ctx, slices.DeleteFunc(slices.Clone(all), func(t *redisconn.Transaction) bool { return len(t.Replies) > 0 }))
	}
	err = explain(err)
	found := make([]Values, len(lookups))
	for i := 0; i < len(lookups) && err == nil; i++ {
		found[i].Rows, found[i].Stats, err = parseRead(lookups[i], all[i].Replies)
		if err == nil {
			found[i].Head, err = s.servableHead(lookups[i].Shard, all[i].Replies[0][headField])
		}
	}
	if err != nil {
		return nil, unservable(err)
	}
	return found, nil
}

// prepare returns a transaction in the buffer for each lookup.
func (s *Store) prepare(b *Buffer, lookups ...Lookup) []*redisconn.Transaction {
	for len(b.transactions) < len(lookups) {
		b.transactions = append(b.transactions, new(redisconn.Transaction))
	}
	all := b.transactions[:len(lookups)]
	b.args = b.args[:0]
	for i, l := range lookups {
		all[i].Key, all[i].Commands = s.keys[l.Shard][0], s.appendCommands(all[i].Commands[:0], &b.args, l)
	}
	return all
}

// unservable turns ErrDamaged into ErrNotReady, since a damaged shard is about to be rebuilt.
func unservable(err error) error {
	if errors.Is(err, ErrDamaged) {
		return ErrNotReady
	}
	return err
}

// readCommands are the commands that every read of a shard starts with: for its meta hash, and for the sizes of its parts.
type readCommands struct {
	meta  []any
	sizes [len(partKeys)][]any
	// closed is the key of the hash of closed hours. Its size is not checked, since a value tells if it lacks them.
	closed any
}

// The places of the fields in the reply to readCommands.meta. Each part's expected size follows from sizeFields on.
const tokenField, headField, sizeFields = 0, 1, 2

func (s *Store) newReadCommands(shard int) (c readCommands) {
	c.meta = []any{"hmget", s.key(shard, "meta"), "token", "head"}
	c.closed = s.key(shard, "closed")
	for i, name := range partKeys {
		c.meta, c.sizes[i] = append(c.meta, "n:"+name), []any{"hlen", s.key(shard, name)}
	}
	return c
}

// appendCommands appends the commands whose replies parseRead reads, and keeps their arguments in args. Each names one key.
func (s *Store) appendCommands(commands [][]any, args *[]any, l Lookup) [][]any {
	c := &s.reads[l.Shard]
	commands = append(commands, c.meta, c.sizes[0], c.sizes[1])
	get := func(key any, fields []string) {
		if first := len(*args); len(fields) > 0 {
			*args = appendAll(append(*args, "hmget", key), fields)
			commands = append(commands, slices.Clip((*args)[first:]))
		}
	}
	get(c.sizes[0][1], l.RowIDs)
	get(c.sizes[1][1], l.Keys)
	if !l.WithoutClosedHours {
		get(c.closed, l.Keys)
	}
	return commands
}

// isIntact reports whether each part has the size that the meta hash expects.
func isIntact(replies [][]string) bool {
	for i := range partKeys {
		if cmp.Or(replies[0][sizeFields+i], "0") != replies[1+i][0] {
			return false
		}
	}
	return true
}

func parseRead(l Lookup, replies [][]string) (rows, stats []string, _ error) {
	if !isIntact(replies) {
		return nil, nil, errKeyLost
	}
	replies = replies[1+len(partKeys):]
	if len(l.RowIDs) > 0 {
		rows, replies = replies[0], replies[1:]
	}
	if len(l.Keys) > 0 {
		stats = replies[0]
	}
	if len(replies) > 1 {
		joinClosedHours(stats, replies[1])
	}
	return rows, stats, nil
}

// joinClosedHours makes whole values of statistics, by adding the closed hours that each has.
func joinClosedHours(stats, closed []string) {
	for i, hours := range closed {
		stats[i] += hours
	}
}

// parsedHead is a head, and the text that it was parsed from.
type parsedHead struct {
	text string
	Head
}

// servableHead parses a shard's head only if it differs from the last one that was read, since a request may read every shard's.
func (s *Store) servableHead(shard int, text string) (*Head, error) {
	last := s.heads[shard].Load()
	if last == nil || last.text != text {
		head, err := parseHead(text)
		if err != nil {
			return nil, err
		}
		last = &parsedHead{strings.Clone(text), head}
		s.heads[shard].Store(last)
	}
	if !last.Phase.Servable() {
		return nil, ErrNotReady
	}
	return &last.Head, nil
}

// send runs commands in the client's own pipeline or transaction, which retries and follows a Cluster's redirections.
// It returns their replies as a redisconn.Transaction has them.
func send(ctx context.Context, pipe redis.Pipeliner, commands [][]any) ([][]string, error) {
	cmds := make([]*redis.Cmd, len(commands))
	for i, command := range commands {
		cmds[i] = pipe.Do(ctx, command...)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	replies := make([][]string, len(cmds))
	for i, cmd := range cmds {
		if n, isNumber := cmd.Val().(int64); isNumber {
			replies[i] = []string{strconv.FormatInt(n, 10)}
		} else {
			replies[i] = texts(cmd.Val())
		}
	}
	return replies, nil
}

// readOneByOne gives replies to transactions that failed, as one does while a slot migration has left its shard's keys
// on two Cluster nodes. Each command names one key, so the Cluster can route it. No script can change the shard
// during a migration, and comparing its token before and after proves that none did.
func (s *Store) readOneByOne(ctx context.Context, failed []*redisconn.Transaction) (err error) {
	if len(failed) == 0 {
		return nil
	}
	var metas, rest [][]any
	for _, t := range failed {
		metas, rest = append(metas, t.Commands[0]), append(rest, t.Commands[1:]...)
	}
	var steps [3][][]string
	for i, commands := range [...][][]any{metas, rest, metas} {
		if steps[i], err = send(ctx, s.client.Pipeline(), commands); err != nil {
			return err
		}
	}
	before, values, after := steps[0], steps[1], steps[2]
	for i, t := range failed {
		n := len(t.Commands) - 1
		t.Replies, values = append(append(t.Replies, before[i]), values[:n]...), values[n:]
		if isIntact(t.Replies) && before[i][tokenField] == after[i][tokenField] {
			continue
		}
		// The shard has changed, so the migration has probably ended. If it has not, this call waits until it does.
		if t.Replies, err = send(ctx, s.client.TxPipeline(), t.Commands); err != nil {
			return err
		}
	}
	return nil
}
