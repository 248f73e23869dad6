package behaviour

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"freshet/sinks/archive"
)

// archiveReaders is how many reads of the archive are in flight.
const archiveReaders = 16

// ErasedAt returns when each user was erased, in epoch milliseconds, or 0. The topics keep an erased user's events, and
// a shard hears of an erasure only if it has features then. The archive of watch history hears of every one.
func ErasedAt(ctx context.Context, history archive.Archive, users []string) ([]int64, error) {
	erased := make([]int64, len(users))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(archiveReaders)
	for i, user := range users {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			found, err := history.Get(ctx, user, "any") // every read gives the erasure, and this one reads least
			erased[i] = found.ErasedAt
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("find the erased users in the archive: %w", err)
	}
	return erased, nil
}

const (
	// askAtOnce is how many users an Erasures asks about together.
	askAtOnce = 1024
	// maxUnerased is how many users an Erasures remembers not to be erased.
	maxUnerased = 100_000
)

// Erasures finds the erased users among very many, and holds only those. It is not safe for concurrent use.
type Erasures struct {
	archive archive.Archive
	erased  map[string]int64
	// asked has some of the users who were noted, and waiting those of them whom the archive has yet to be asked about.
	asked   map[string]bool
	waiting []string
}

// NewErasures returns the erasures of an archive. If that is nil, nobody is erased.
func NewErasures(history archive.Archive) *Erasures {
	return &Erasures{archive: history, erased: map[string]int64{}, asked: map[string]bool{}}
}

// Note adds a user to those who are to be looked up.
func (e *Erasures) Note(ctx context.Context, user []byte) error {
	if e.archive == nil || len(user) == 0 || e.asked[string(user)] {
		return nil
	}
	e.asked[string(user)], e.waiting = true, append(e.waiting, string(user))
	if len(e.waiting) < askAtOnce {
		return nil
	}
	return e.Ask(ctx)
}

// Ask looks up the users who were noted.
func (e *Erasures) Ask(ctx context.Context) error {
	times, err := ErasedAt(ctx, e.archive, e.waiting)
	for i, at := range times {
		if at > 0 {
			e.erased[e.waiting[i]] = at
		}
	}
	e.waiting = e.waiting[:0]
	if len(e.asked) >= maxUnerased {
		clear(e.asked)
	}
	return err
}

// At returns when a user who was noted before the last Ask was erased, in epoch milliseconds, or 0.
func (e *Erasures) At(user []byte) int64 { return e.erased[string(user)] }
