package main

import (
	"context"
	"crypto/sha256"
	"fmt"

	"freshet/internal/ops/status"
	"freshet/internal/serve/cache"
	"freshet/pipelines/content"
	historyworker "freshet/pipelines/history"
	"freshet/sinks/index"
)

// wait returns once everything that was written before the call has passed every worker. A worker's goal
// is fixed when the worker before it is done, so steady traffic does not hold the wait up.
func (b *backends) wait(ctx context.Context, waiting status.Waiting) error {
	for _, w := range allWorkers(b.config) {
		if w.Off || w.wait == nil {
			continue
		}
		if err := w.wait(b, ctx, waiting); err != nil {
			return err
		}
	}
	return nil
}

// waitContent returns once the messages that the content topic held at the call are in MySQL.
func (b *backends) waitContent(ctx context.Context, waiting status.Waiting) error {
	return b.observer().Until(ctx, waiting, content.Reached(b.log, b.config.Content.Topic))
}

// waitCaptured returns once what MySQL held at the call is in the catalog topic.
func (b *backends) waitCaptured(ctx context.Context, waiting status.Waiting) error {
	progress, err := b.captureProgress()
	if err != nil {
		return err
	}
	return b.observer().Until(ctx, waiting, progress.Reached())
}

// waitChanges returns once the change records that their topics held at the call are in the catalog topic.
func (b *backends) waitChanges(ctx context.Context, waiting status.Waiting) error {
	return b.observer().Until(ctx, waiting, b.changesWorker().Reached())
}

func (b *backends) waitCounted(ctx context.Context, waiting status.Waiting) error {
	return b.observer().WaitCounted(ctx, waiting)
}

// waitRecalled returns once what the shards' partitions held at the call is in the index, and no
// recall cache still treats an older answer as fresh.
func (b *backends) waitRecalled(ctx context.Context, waiting status.Waiting) error {
	observer := b.observer()
	if b.config.Schema().Shape() != "" {
		if err := observer.Until(ctx, waiting, b.checkRewritten); err != nil {
			return err
		}
	}
	// The caches move to a new generation unless they have already been told of this state. The state is
	// read before the wait, so the index holds at least this much by the time that they are told.
	var state [sha256.Size]byte
	if err := observer.Until(ctx, waiting, func(ctx context.Context) error {
		ends, err := b.log.Ends(ctx, b.log.Topics.Catalog, b.log.Topics.Deltas)
		if err != nil {
			return err
		}
		targets, err := b.index.Targets(ctx)
		state = sha256.Sum256(fmt.Append(nil, ends, targets))
		return index.IgnoreOnlyServing(err) // recall reads no other index
	}); err != nil {
		return err
	}
	if err := observer.WaitIndexed(ctx, waiting, index.Serving); err != nil {
		return err
	}
	generation := cache.NewGeneration(b.redis, b.config.Redis.Prefix, b.log)
	return observer.Until(ctx, waiting, func(ctx context.Context) error { return generation.Advance(ctx, string(state[:])) })
}

// checkRewritten fails while the serving index has a document that was written under other stats settings.
func (b *backends) checkRewritten(ctx context.Context) error {
	targets, err := b.index.Targets(ctx)
	if index.IgnoreOnlyServing(err) != nil {
		return err
	}
	serving, err := index.Serving(targets)
	if err != nil || serving.Foreign { // the wait for the index reports a foreign one
		return err
	}
	if err := b.index.Refresh(ctx, serving); err != nil {
		return err
	}
	return b.index.Outdated(ctx, serving, func(id string) error {
		return fmt.Errorf("index has yet to write video %q again under these stats settings", id)
	})
}

// waitHistory returns once the watch positions that the behaviour topics held at the call are readable.
// It does not wait in a deployment that has never run the worker.
func (b *backends) waitHistory(ctx context.Context, waiting status.Waiting) error {
	observer := b.observer()
	goal := historyworker.Goal(b.log, observer.EventTopics...)
	return observer.Until(ctx, waiting, func(ctx context.Context) error {
		lag, err := goal.Lag(ctx)
		if err != nil || lag.Left == 0 {
			return err
		}
		if !lag.Begun {
			if runs, err := observer.Fleet.Runs(ctx, historyworker.Name); err != nil || !runs {
				return err
			}
		}
		return fmt.Errorf("history has %d records to store", lag.Left)
	})
}
