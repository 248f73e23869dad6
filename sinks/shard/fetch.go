package shard

import (
	"context"
	"errors"

	"freshet/sinks/redisconn"
)

var fetchScript = script("fetch")

// Lookup asks one shard for some rows, and for some values among its statistics by their encoded video.Key.
type Lookup struct {
	Shard  int
	RowIDs []string
	Keys   []string
}

// Values are the stored forms of what a Lookup asked for, as they were at one moment. "" stands for none.
type Values struct {
	Head  *Head
	Rows  []string
	Stats []string
}

// Fetch answers each lookup, in one round trip to each Redis node, or returns ErrNotReady.
func (s *Store) Fetch(ctx context.Context, lookups []Lookup) ([]Values, error) {
	calls := make([]redisconn.Call, len(lookups))
	for i, l := range lookups {
		calls[i] = redisconn.Call{Keys: s.keys[l.Shard], Args: appendAll(appendAll([]any{len(l.RowIDs)}, l.RowIDs), l.Keys)}
	}
	found := make([]Values, len(lookups))
	for i, cmd := range redisconn.RunAll(redisconn.Impatient(ctx), s.client, fetchScript, calls) {
		head, rows, stats, err := parseVideos(cmd.Slice())
		if errors.Is(err, ErrDamaged) {
			return nil, ErrNotReady
		} else if err != nil {
			return nil, err
		}
		found[i] = Values{head, rows, stats}
	}
	return found, nil
}
