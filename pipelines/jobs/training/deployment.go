package training

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/pipelines/jobs/behaviour"
	"freshet/sinks/archive"
	"freshet/sinks/shard"
	"freshet/sources/events"
	"freshet/sources/registry"
)

// usersAtOnce is how many users' erasures are looked up at a time.
const usersAtOnce = 512

// Deployment is where a running deployment keeps its events, its catalogue and its erasures. The job only reads it.
type Deployment struct {
	Log     *kafka.Log
	Store   *shard.Store
	Archive archive.Archive
	// Topics are the behaviour topics, Freshet's own included, each with the mapping to read it by.
	Topics   map[string]events.Mapping
	Registry *registry.Client // may be nil
	Now      func() time.Time
}

// readCatalogue gives the state the videos that the deployment has now.
func (r *run) readCatalogue(ctx context.Context) error {
	store := r.Deployment.Store
	put := func(id, value string) error {
		row, err := video.DecodeRow(id, []byte(value))
		if err != nil || row.Video == nil {
			return shard.Unreadable(id, err)
		}
		return r.state.PutVideos(ctx, []video.Video{*row.Video})
	}
	for n := range store.Shards() {
		r.Progress("reading the catalogue", int64(n), int64(store.Shards()))
		// A scan gives whatever is there. Fetch refuses a shard that is being rebuilt.
		_, err := store.Fetch(ctx, []shard.Lookup{{Shard: n}})
		if err == nil {
			err = store.Scan(ctx, n, shard.RowsPart, put)
		}
		if err == nil {
			_, err = store.Fetch(ctx, []shard.Lookup{{Shard: n}})
		}
		if err != nil {
			return fmt.Errorf("read the catalogue of shard %d: %w", n, withRemedy(err))
		}
	}
	return nil
}

func withRemedy(err error) error {
	if errors.Is(err, shard.ErrNotReady) || errors.Is(err, shard.ErrMoved) {
		return fmt.Errorf("%w: run the export again once `freshet status --wait` returns", err)
	}
	return err
}

// readErasures tells the state which of some users were erased. It asks both the shards and the archive of watch
// history, since a shard hears of an erasure only if it has features then, and only once stats has caught up.
func (r *run) readErasures(ctx context.Context, users []string) error {
	var done int64
	for some := range slices.Chunk(users, usersAtOnce) {
		r.Progress("finding the erased users", done, int64(len(users)))
		done += int64(len(some))
		inShards, err := r.Deployment.erasedInShards(ctx, some)
		if err != nil {
			return fmt.Errorf("find the erased users in Redis: %w", withRemedy(err))
		}
		inArchive, err := behaviour.ErasedAt(ctx, r.Deployment.Archive, some)
		if err != nil {
			return err
		}
		for i, user := range some {
			if at := max(inShards[user], inArchive[i]); at > 0 {
				r.state.erase(user, at)
			}
		}
	}
	return nil
}

// erasedInShards returns when each user was erased, or 0.
func (d *Deployment) erasedInShards(ctx context.Context, users []string) (map[string]int64, error) {
	keys := map[int][]string{}
	for _, user := range users {
		n := video.Shard(user, d.Store.Shards())
		keys[n] = append(keys[n], video.KeyOf(video.UserKind, user))
	}
	var lookups []shard.Lookup
	for n := range keys {
		lookups = append(lookups, shard.Lookup{Shard: n, Keys: keys[n]})
	}
	found, err := d.Store.Fetch(ctx, lookups)
	if err != nil {
		return nil, err
	}
	erased, stats := map[string]int64{}, video.Stats{}
	for l, lookup := range lookups {
		for i, key := range lookup.Keys {
			if _, err := stats.Decode([]byte(found[l].Stats[i]), len(found[l].Head.Counters)); err != nil {
				return nil, shard.Unreadable(key, err)
			}
			erased[string(video.ParseKey([]byte(key)).ID)] = stats.Erased
		}
	}
	return erased, nil
}
