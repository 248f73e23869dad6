package shard

import (
	"cmp"
	"context"
	"errors"

	"freshet/internal/wire"
	"freshet/sinks/redisconn"
)

// Pending says which changes to a video are still queued for an index.
type Pending int

// The numbers are those of inspect.lua.
const (
	// NothingPending means that the index has acknowledged the video as it is now.
	NothingPending Pending = iota
	// StatsPending means that the index has acknowledged the row, but not the present totals.
	StatsPending
	// AllPending means that the video's documents in the index may be in any state.
	AllPending
)

// Inspection is an Entry with what is needed to compare it with an index.
type Inspection struct {
	Entry
	Pending Pending
	// Unreadable is set if the row or the statistics do not decode.
	Unreadable bool
}

// Inspect is like Read, but also says what is queued for the given target index, and needs the shards to be
// Ready. A value that does not decode fails only its own video.
func (s *Store) Inspect(ctx context.Context, target string, ids []string) ([]Inspection, error) {
	groups := s.group(ids)
	calls := make([]redisconn.Call, len(groups))
	for i, g := range groups {
		calls[i] = redisconn.Call{Keys: s.keys[g.shard], Args: appendAll([]any{target}, g.ids)}
	}
	all := make([]Inspection, len(ids))
	for n, cmd := range redisconn.RunAll(ctx, s.client, inspectScript, calls) {
		reply, err := cmd.Slice()
		head, rows, stats, err := parseVideos(reply, err)
		if err != nil || head.Phase != Ready {
			return nil, cmp.Or(unservable(err), ErrNotReady)
		}
		queued, _ := reply[3].([]any)
		for j, i := range groups[n].indices {
			in := &all[i]
			nextExpiry, err := in.Decode(head, ids[i], []byte(rows[j]), []byte(stats[j]))
			if err != nil && !errors.Is(err, wire.ErrMalformed) {
				return nil, err
			}
			pending, _ := queued[j].(int64)
			in.Pending, in.Unreadable = Pending(pending), err != nil
			if stats[j] != "" && nextExpiry <= head.Clock { // the stats worker is about to queue it for decay
				in.Pending = max(in.Pending, StatsPending)
			}
		}
	}
	return all, nil
}
