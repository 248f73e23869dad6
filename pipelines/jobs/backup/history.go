package backup

// This file restores watch history, and applies erasures.

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"freshet/internal/video"
	"freshet/pipelines/jobs/behaviour"
	"freshet/sinks/archive"
	"freshet/sinks/shard"
	"freshet/sinks/topics/deltas"
	"freshet/sources/events"
)

// entriesBatch is how many entries of history a restore writes at a time.
const entriesBatch = 8192

// inBatches calls write with what visit yields, some entries at a time.
func inBatches(visit func(func(archive.Entry) error) error, write func([]archive.Entry) error) error {
	var batch []archive.Entry
	err := visit(func(e archive.Entry) error {
		batch = append(batch, e)
		if len(batch) < entriesBatch {
			return nil
		}
		full := batch
		batch = batch[:0]
		return write(full)
	})
	if err != nil || len(batch) == 0 {
		return err
	}
	return write(batch)
}

func (r *restoring) restoreHistory(ctx context.Context) error {
	return inBatches(func(add func(archive.Entry) error) error {
		return r.From.Entries(func(e archive.Entry) error {
			r.advance()
			return add(e)
		})
	}, func(entries []archive.Entry) error {
		if err := r.erase(ctx, entries); err != nil {
			return err
		}
		return r.Archive.Put(ctx, slices.DeleteFunc(entries, archive.Entry.IsErasure))
	})
}

// erase writes the erasures among some entries to the archive.
func (r *restoring) erase(ctx context.Context, entries []archive.Entry) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8 * archiveReaders)
	for _, e := range entries {
		if e.IsErasure() {
			group.Go(func() error { return r.Archive.Erase(ctx, e.User, e.TS) })
		}
	}
	return group.Wait()
}

// restoreLatestErasures gives the archive the erasures that the shards had and it may lack, because it was read before them.
func (r *restoring) restoreLatestErasures(ctx context.Context) error {
	if !r.manifest.Features.Used {
		return nil
	}
	var stats video.Stats
	return inBatches(func(add func(archive.Entry) error) error {
		return r.From.Values(shard.StatsPart, func(key string, value []byte) error {
			if video.KindOf(key) != video.UserKind {
				return nil
			}
			if _, err := stats.Decode(value, len(r.manifest.Counters)); err != nil || !r.mayLack(stats.Erased) {
				return err
			}
			return add(archive.Erasure(string(video.ParseKey([]byte(key)).ID), stats.Erased))
		})
	}, func(erasures []archive.Entry) error { return r.erase(ctx, erasures) })
}

// mayLack reports whether an erasure at a time in epoch milliseconds may have been made after the backup began, by any clock that Freshet accepts.
func (r *restoring) mayLack(erasedAt int64) bool {
	return erasedAt >= r.manifest.Began.UnixMilli()-events.MaxAhead
}

// applyErasures applies those that the restore was given. One that the backup knew of is not sent to the shards again,
// since that would also remove what the user has done since.
func (r *restoring) applyErasures(ctx context.Context) error {
	if r.Erasures == nil {
		return nil
	}
	err := inBatches(r.Erasures, func(erasures []archive.Entry) error {
		users := make([]string, len(erasures))
		for i, e := range erasures {
			users[i] = e.User
		}
		known, err := behaviour.ErasedAt(ctx, r.Archive, users)
		if err != nil {
			return err
		}
		var commands []*kgo.Record
		for i, e := range erasures {
			if (r.manifest.Features.Used || !r.Features.IsZero()) && (e.TS > known[i] || r.mayLack(e.TS)) {
				commands = append(commands, deltas.Erasure(r.Log.Topics.Deltas, r.Log.Shards(), e.User, e.TS))
			}
		}
		// The shards come first, since a later run takes an erasure that the archive has to be complete.
		if err := r.Log.Produce(ctx, commands...); err != nil {
			return err
		}
		r.report.Erased += int64(len(erasures))
		return r.erase(ctx, erasures)
	})
	if err != nil {
		return fmt.Errorf("apply the erasures: %w", err)
	}
	return nil
}
