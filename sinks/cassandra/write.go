package cassandra

import (
	"context"
	"fmt"
	"slices"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"golang.org/x/sync/errgroup"

	"freshet/sinks/archive"
)

const (
	// batchEntries bounds a CQL batch. A batch holds entries of only one user, so Cassandra applies it as a single mutation.
	batchEntries = 128
	// writers is how many requests one Put has in flight.
	writers = 64
)

var putCQL, eraseCQL = statement("put"), statement("erase")

// batchKey is what entries must have in common to share a CQL batch.
type batchKey struct {
	user string
	expiry
}

// Put implements archive.Archive. Entries that are already past the retention are left out.
func (a *Archive) Put(ctx context.Context, entries []archive.Entry) error {
	if err := archive.CheckEntries(entries); err != nil || len(entries) == 0 {
		return err
	}
	session, err := a.session(ctx)
	if err != nil {
		return fmt.Errorf("cassandra: %w", err)
	}
	batches, clock := map[batchKey][]archive.Entry{}, time.Now()
	for _, e := range entries {
		x, keep, err := a.settings.expiryOfWatch(e.Watch, clock)
		if err != nil {
			return err
		}
		if keep {
			key := batchKey{e.User, x}
			batches[key] = append(batches[key], e)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(writers)
	for key, entries := range batches {
		for part := range slices.Chunk(entries, batchEntries) {
			group.Go(func() error {
				if err := ctx.Err(); err != nil {
					return err
				}
				batch := session.Batch(gocql.UnloggedBatch).Consistency(a.write)
				if key.from > 0 {
					batch.WithNowInSeconds(int(key.from))
				}
				for _, e := range part {
					add(batch, putCQL, micros(e.TS), key.ttl, archive.Cell(e.Watch), e.User, e.VideoID)
				}
				if err := a.execute(ctx, session, batch); err != nil {
					return fmt.Errorf("cassandra: write the history of %q: %w", key.user, err)
				}
				return nil
			})
		}
	}
	return group.Wait()
}

// Erase implements archive.Archive. A partition tombstone removes the data, but lasts only for gc_grace_seconds. So Erase
// also writes a cell with the erasure's time, which never expires and hides older entries that are replayed later.
func (a *Archive) Erase(ctx context.Context, user string, at int64) error {
	if err := archive.CheckErasure(user, at); err != nil {
		return err
	}
	session, err := a.session(ctx)
	if err == nil {
		batch := session.Batch(gocql.UnloggedBatch).Consistency(a.write)
		add(batch, eraseCQL, micros(at), user)
		add(batch, putCQL, micros(at)+1, 0, archive.ErasureCell(at), user, archive.ErasureKey)
		err = a.execute(ctx, session, batch)
	}
	if err != nil {
		return fmt.Errorf("cassandra: erase the history of %q: %w", user, err)
	}
	return nil
}

// add appends a statement and marks it as idempotent, so that the driver may retry it. Batch.Query does not mark it.
func add(batch *gocql.Batch, stmt string, args ...any) {
	batch.Entries = append(batch.Entries, gocql.BatchEntry{Stmt: stmt, Args: args, Idempotent: true})
}

func micros(millis int64) int64 { return millis * 1000 }
