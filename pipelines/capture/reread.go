package capture

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"freshet/internal/health"
	"freshet/internal/video"
	"freshet/pipelines/capture/dump"
	"freshet/sinks/shard"
	"freshet/sinks/topics/catalog"
	"freshet/sources/mysql"
)

const (
	// maxWaitingKeys bounds the keys of large changes that wait in memory. Beyond it, the stream waits for them.
	maxWaitingKeys = 1 << 20
	// rereadKey is the key in the meta topic for the checkpoint of a dump that replaces a reread.
	rereadKey = "dump/capture-reread"
	// longestRest bounds a large change's pause between two parts.
	longestRest = time.Second
	// storedEvery is how often a search checks whether a shard has caught up.
	storedEvery = 20 * time.Millisecond
)

// weightOf returns how much of maxWaitingKeys some batches take.
func weightOf(count func(*mysql.Rereads) int, all ...*mysql.Rereads) (weight int64) {
	for _, r := range all {
		weight += int64(min(count(r), maxWaitingKeys/2))
	}
	return weight
}

// job returns a dump that shows its progress under a subject, until stop is called.
func (t *term) job(subject string) (_ *dump.Job, stop func()) {
	report := t.Report.About(subject)
	return &dump.Job{Settings: t.Dump, Source: t.Source, Log: t.Log, Store: t.Store, Progress: func(dump.Progress) { report.Progress() }}, report.Watch()
}

// reread sends the videos that the keys of large changes lead to.
func (t *term) reread(ctx context.Context, all []*mysql.Rereads) error {
	defer t.room.Release(weightOf((*mysql.Rereads).Keys, all...))
	job, stop := t.job("reread")
	defer stop()
	err := job.Patch(ctx, func(send func([]mysql.Row) error) error { return t.Source.Reread(ctx, all, t.yielding(ctx, send)) })
	if errors.Is(err, mysql.ErrTooMany) {
		t.Report.Log().Info("loading the tables", "cause", err.Error())
		if err := dump.Forget(ctx, t.Log, rereadKey); err != nil {
			return err
		}
		job.Key, job.Identity = rereadKey, fmt.Sprint(t.LogID, "/", t.epoch.Number)
		_, err = job.Run(ctx)
	}
	if err != nil {
		return fmt.Errorf("read the videos of a large change: %w", err)
	}
	return nil
}

// yielding makes send rest for a third of the time while the stream has changes of its own. The time that one part takes
// includes the wait for the shards, so the rest leaves room wherever the bottleneck is.
func (t *term) yielding(ctx context.Context, send func([]mysql.Row) error) func([]mysql.Row) error {
	began := time.Now()
	return func(rows []mysql.Row) error {
		err := send(rows)
		if t.streamed.Swap(false) {
			health.Sleep(ctx, min(time.Since(began)/2, longestRest))
		}
		began = time.Now()
		return err
	}
}

// search finds, among the shards' rows, the videos that cascades may have changed, and sends them as they are now.
// Searches take at most half of the time, so that a steady run of deletes does not keep Redis busy.
func (t *term) search(ctx context.Context, all []*mysql.Rereads) error {
	defer t.room.Release(weightOf((*mysql.Rereads).Lost, all...))
	health.Sleep(ctx, time.Until(t.nextSearch))
	job, stop := t.job("cascade")
	defer stop()
	marks, err := catalog.MarkAll(ctx, t.Log)
	if err != nil {
		return err
	}
	ids, accepts, spent := map[string]bool{}, mysql.LostFilter(all), time.Duration(0)
	for n, mark := range marks {
		progress := func() { job.Progress(dump.Progress{}) }
		rows, err := t.awaitStored(ctx, n, mark, progress)
		if err == nil {
			began := time.Now()
			err = t.searchShard(ctx, n, rows, accepts, ids, progress)
			spent += time.Since(began)
		}
		if err != nil {
			return fmt.Errorf("look for the videos of a cascade: %w", err)
		}
	}
	t.nextSearch = time.Now().Add(spent)
	if len(ids) == 0 {
		return nil
	}
	return job.Patch(ctx, func(send func([]mysql.Row) error) error {
		return t.Source.RereadLost(ctx, all, slices.Collect(maps.Keys(ids)), send)
	})
}

// awaitStored waits until a shard has applied a mark, and returns its number of rows. The stats worker reports its own stalls.
func (t *term) awaitStored(ctx context.Context, n int, mark int64, progress func()) (rows int, err error) {
	for {
		summaries, err := t.Store.Survey(ctx, []int{n}, nil)
		if err != nil {
			return 0, err
		}
		progress()
		if s := summaries[0]; s.Phase == shard.Ready && s.Offsets.Catalog > mark {
			return s.Rows, nil
		} else if !health.Sleep(ctx, storedEvery) {
			return 0, ctx.Err()
		}
	}
}

// searchShard adds the accepted videos of a shard to ids. Rows are never removed, so a scan that finds fewer
// than the shard had must have met a failover of Redis.
func (t *term) searchShard(ctx context.Context, n, rows int, accepts func(*video.Video) bool, ids map[string]bool, progress func()) error {
	var seen []uint64
	err := t.Store.Scan(ctx, n, shard.RowsPart, func(id, value string) error {
		if len(seen)%10_000 == 0 {
			progress()
		}
		seen = append(seen, xxhash.Sum64String(id))
		row, err := video.DecodeRow(id, []byte(value))
		if err != nil || row.Video != nil && accepts(row.Video) {
			ids[id] = true
		}
		return nil
	})
	slices.Sort(seen)
	if found := len(slices.Compact(seen)); err == nil && found < rows {
		return fmt.Errorf("a scan of shard %d found %d of its %d rows", n, found, rows)
	}
	return err
}
