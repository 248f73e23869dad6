package shard

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"
	"sync"

	"freshet/internal/video"
	"freshet/internal/wire"
)

// Entry is all that a shard holds of one video.
type Entry struct {
	ID    string
	Row   video.Row
	Stats video.Stats
	// Head is that of the shard at the moment of reading.
	Head *Head
}

// DecodePart reads a stored row or stored statistics into e, and reuses its memory. For statistics it returns their next expiry.
func (e *Entry) DecodePart(head *Head, part Part, id string, data []byte) (nextExpiry int64, err error) {
	e.ID, e.Head = id, head
	if part == StatsPart {
		nextExpiry, err = e.Stats.Decode(data, len(head.Counters))
		e.Stats.Extend(&head.Features)
		return nextExpiry, err
	}
	e.Row, err = video.DecodeRow(id, data)
	return 0, err
}

// Decode is DecodePart for both parts.
func (e *Entry) Decode(head *Head, id string, row, stats []byte) (nextExpiry int64, err error) {
	if _, err := e.DecodePart(head, RowsPart, id, row); err != nil {
		return 0, err
	}
	return e.DecodePart(head, StatsPart, id, stats)
}

var buffers = sync.Pool{New: func() any { return new(Buffer) }}

// Read returns one entry per id, or ErrNotReady. The entries of one shard are read atomically.
func (s *Store) Read(ctx context.Context, ids ...string) ([]Entry, error) {
	groups := s.group(ids)
	lookups := make([]Lookup, len(groups))
	for i, g := range groups {
		lookups[i] = Lookup{Shard: g.shard, RowIDs: g.ids, Keys: g.ids}
	}
	buffer := buffers.Get().(*Buffer)
	defer buffers.Put(buffer)
	found, err := s.FetchInto(ctx, buffer, lookups)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(ids))
	for i, values := range found {
		for j, id := range groups[i].ids {
			if _, err := entries[groups[i].indices[j]].Decode(values.Head, id, []byte(values.Rows[j]), []byte(values.Stats[j])); err != nil {
				return nil, unservable(Unreadable(id, err))
			}
		}
	}
	return entries, nil
}

// idGroup is the ids of a request that belong to one shard, and their indices in the request.
type idGroup struct {
	shard   int
	ids     []string
	indices []int
}

// group sorts ids by their shards.
func (s *Store) group(ids []string) (groups []idGroup) {
	groupOf := map[int]int{}
	for i, id := range ids {
		n := video.Shard(id, s.Shards())
		if _, ok := groupOf[n]; !ok {
			groupOf[n], groups = len(groups), append(groups, idGroup{shard: n})
		}
		g := &groups[groupOf[n]]
		g.ids, g.indices = append(g.ids, id), append(g.indices, i)
	}
	return groups
}

// parseVideos reads the result of a script whose reply starts with the head, some rows and what fetchStats gives for them.
func parseVideos(reply []any, failure error) (_ *Head, rows, stats []string, _ error) {
	if failure != nil {
		return nil, nil, nil, explain(failure)
	}
	text, _ := reply[0].(string)
	head, err := parseHead(text)
	if err == nil && !head.Phase.Servable() {
		err = ErrNotReady
	}
	rows, stats = texts(reply[1]), texts(reply[2])
	joinClosedHours(stats, stats[len(rows):])
	return &head, rows, stats[:len(rows)], err
}

// Unreadable turns the error from decoding a stored value into ErrDamaged, unless a later release wrote the value. Nil stays nil.
func Unreadable(id string, err error) error {
	if errors.Is(err, wire.ErrMalformed) {
		return fmt.Errorf("%w: %s: %w", ErrDamaged, video.Describe(id), err)
	}
	return err
}

// MarkCorrupt makes the stats worker rebuild a shard. It sets the expected number of rows below zero, so that every check fails.
func (s *Store) MarkCorrupt(ctx context.Context, shard int) error {
	return explain(s.client.HSet(ctx, s.key(shard, "meta"), "n:rows", -1<<40).Err())
}

// Scan calls visit with each encoded value of one part of a shard, some perhaps twice.
//
// A cursor means nothing to another server, so a failover or a migration can make a scan miss values.
// If the shard was not written meanwhile, Scan notices that by counting, and returns ErrMoved.
func (s *Store) Scan(ctx context.Context, shard int, part Part, visit func(id, value string) error) error {
	name := partKeys[part-RowsPart]
	state := func() ([]string, error) {
		fields, err := s.client.HMGet(ctx, s.key(shard, "meta"), "token", "n:"+name).Result()
		return texts(fields), explain(err)
	}
	before, err := state()
	if err != nil {
		return err
	}
	var seen []uint64
	for cursor, seed := uint64(0), maphash.MakeSeed(); ; {
		pairs, next, err := s.client.HScan(ctx, s.key(shard, name), cursor, "", 1000).Result()
		if err == nil && part == StatsPart {
			err = s.readWhole(ctx, shard, pairs)
		}
		if err != nil {
			return explain(err)
		}
		for i := 0; i < len(pairs); i += 2 {
			seen = append(seen, maphash.String(seed, pairs[i]))
			if pairs[i+1] == "" && part == StatsPart { // it was deleted before readWhole
				continue
			}
			if err := visit(pairs[i], pairs[i+1]); err != nil {
				return err
			}
		}
		if next == 0 {
			break
		}
		cursor = next
	}
	after, err := state()
	if err != nil || !slices.Equal(before, after) {
		return err
	}
	size, err := s.client.HLen(ctx, s.key(shard, name)).Result()
	slices.Sort(seen)
	if found := len(slices.Compact(seen)); err == nil && int64(found) < size && after[1] == strconv.FormatInt(size, 10) {
		return fmt.Errorf("%w: a scan of shard %d found %d of its %d %s, as happens when Redis moves it to another node", ErrMoved, shard, found, size, name)
	}
	return explain(err)
}

// readWhole takes pairs of a key and its value from the statistics, and replaces the values that may have closed hours with whole ones.
// It reads both halves together, since the shard may have been written meanwhile.
func (s *Store) readWhole(ctx context.Context, shard int, pairs []string) error {
	var keys []string
	var values []*string
	for i := 0; i < len(pairs); i += 2 {
		if video.KindOf(pairs[i]).HoldsStats() && video.MayHaveClosedHours(pairs[i+1]) {
			keys, values = append(keys, pairs[i]), append(values, &pairs[i+1])
		}
	}
	if keys == nil {
		return nil
	}
	halves, err := send(ctx, s.client.TxPipeline(), [][]any{
		appendAll([]any{"hmget", s.key(shard, "stats")}, keys), appendAll([]any{"hmget", s.key(shard, "closed")}, keys),
	})
	for i := 0; i < len(values) && err == nil; i++ {
		*values[i] = halves[0][i] + halves[1][i]
	}
	return err
}
