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
	// batchEntries bounds a batch. All of one are one user's, which Cassandra applies as a single mutation.
	batchEntries = 128
	// writers is how many requests one Put has in flight.
	writers = 64
)

var putCQL, eraseCQL = statement("put"), statement("erase")

// lot names the entries that can share a batch.
type lot struct {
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
	lots, clock := map[lot][]archive.Entry{}, time.Now()
	for _, e := range entries {
		x, keep, err := a.settings.expiryOf(e.TS, clock)
		if err != nil {
			return err
		}
		if keep {
			l := lot{e.User, x}
			lots[l] = append(lots[l], e)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(writers)
	for l, entries := range lots {
		for part := range slices.Chunk(entries, batchEntries) {
			group.Go(func() error {
				if err := ctx.Err(); err != nil {
					return err
				}
				batch := session.Batch(gocql.UnloggedBatch).Consistency(a.write)
				if l.ttl > 0 {
					batch.WithNowInSeconds(int(l.from))
				}
				for _, e := range part {
					add(batch, putCQL, micros(e.TS), l.ttl, archive.Cell(e.Watch), e.User, e.VideoID)
				}
				if err := a.execute(ctx, session, batch); err != nil {
					return fmt.Errorf("cassandra: write the history of %q: %w", l.user, err)
				}
				return nil
			})
		}
	}
	return group.Wait()
}

// Erase implements archive.Archive. A tombstone removes the data; since that lasts only for
// gc_grace_seconds, a cell just after it, which never expires, holds the line against later replays.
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

// add appends a statement that may be sent again. Batch.Query would forbid that.
func add(batch *gocql.Batch, stmt string, args ...any) {
	batch.Entries = append(batch.Entries, gocql.BatchEntry{Stmt: stmt, Args: args, Idempotent: true})
}

func micros(millis int64) int64 { return millis * 1000 }
