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
			found, err := history.Load(ctx, user, 1)
			erased[i] = found.ErasedAt
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("find the erased users in the archive: %w", err)
	}
	return erased, nil
}
