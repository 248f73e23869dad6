// Package capture is the worker that copies the changes in MySQL's binlog to the catalog topic.
//
// One process is elected leader, and the others stand by. A paused leader can wake after it was replaced,
// so each term of leadership has a number, its epoch. Changes and checkpoints carry the epoch: the shards
// ignore changes from earlier epochs, and a new leader resumes from the checkpoint of the latest.
package capture

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/semaphore"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/pipelines/capture/dump"
	"freshet/sinks/shard"
	"freshet/sinks/topics/catalog"
	"freshet/sources/mysql"
)

// Name is the worker's name on the command line.
const Name = catalog.Capture

const (
	// recheckEvery is how often a worker that waits for an operator checks whether the fault has been fixed.
	recheckEvery = 2 * time.Second
	// rereadEvery replaces recheckEvery after an unreadable event, because each try sends part of a transaction again.
	rereadEvery = time.Minute
	// firstAnswerWithin is how long a starting process may look ready before MySQL has answered it.
	firstAnswerWithin = 2 * time.Second
)

// Worker follows the binlog while it leads, and stands by while another does.
type Worker struct {
	Source *mysql.Source
	Log    *kafka.Log
	// LogID identifies Freshet's topics. If they are recreated, checkpoints saved under the old id are ignored.
	LogID string
	// Dump and Store configure and pace the dump that loads whole tables.
	Dump   dump.Settings
	Store  *shard.Store
	Report health.Reporter

	// furthest is the furthest point of the binlog that this process has sent. Reading up to it again
	// after a failure does not count as progress, so a worker that fails in a loop shows as stalled.
	furthest mysql.Position
}

// Run works until ctx ends. After a fault that needs an operator, the status shows the worker as stopped
// and gives the remedy. The worker continues by itself once that has been applied.
func (w *Worker) Run(ctx context.Context) error {
	// An instance that cannot follow the binlog must not take the lead from one that can.
	scheduled := false
	retryUntilFixed(ctx, w.Report, func(ctx context.Context) error {
		done := w.Report.Await(firstAnswerWithin, "MySQL has not answered yet: check that it is up and reachable")
		_, err := w.Source.Check(ctx)
		done()
		// Schedule the reload only once, because the leader may be following another, healthy server.
		if errors.Is(err, mysql.ErrUnlogged) && !scheduled {
			checkpoints := newCheckpointStore(w.Log, w.LogID)
			defer checkpoints.close()
			scheduled = checkpoints.scheduleReload(ctx) == nil
		}
		return err
	})
	return catalog.Election(w.Log, Name).Run(ctx, w.Report, w.lead)
}

// lead runs one term after another for as long as this process is the leader.
func (w *Worker) lead(ctx context.Context, claim *kafka.Claim) error {
	checkpoints := newCheckpointStore(w.Log, w.LogID)
	defer checkpoints.close()
	defer w.warn(nil)
	for ctx.Err() == nil {
		t := &term{Worker: w, claim: claim, checkpoints: checkpoints, room: semaphore.NewWeighted(maxWaitingKeys)}
		err := t.run(ctx)
		if errors.Is(err, errSuperseded) {
			continue
		}
		if !health.IsPermanent(err) {
			return err
		}
		claim.Report.Report(err)
		if errors.Is(err, mysql.ErrUnlogged) {
			_ = checkpoints.scheduleReload(ctx) // if this fails, the next term fails in the same way and tries again
		}
		pause := recheckEvery
		if errors.Is(err, mysql.ErrUnreadable) {
			pause = rereadEvery
		}
		// Cut the pause short if freshet reindex moves the position, which it does under a later epoch.
		epoch := cmp.Or(t.checkpoint.Epoch, checkpoints.latest.Epoch)
		waiting, cancel := context.WithTimeout(ctx, pause)
		if checkpoints.catchUp(waiting) != nil || !errors.Is(checkpoints.watch(waiting, epoch), errSuperseded) {
			<-waiting.Done()
		}
		cancel()
	}
	return nil
}

// retryUntilFixed calls run until it succeeds, even after permanent errors. It returns false if ctx ends first.
func retryUntilFixed(ctx context.Context, report health.Reporter, run func(context.Context) error) bool {
	for report.Retry(ctx, run) != nil && health.Sleep(ctx, recheckEvery) {
	}
	report.Report(nil)
	return ctx.Err() == nil
}
