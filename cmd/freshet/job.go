package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"freshet/internal/embedded"
	"freshet/internal/ops/status"
	"freshet/pipelines/jobs/verify"
	"freshet/sinks/index"
	"freshet/sources/mysql"
)

// job is a command that works on a running deployment, through its workers.
type job struct {
	*backends
	steps *steps
}

// asJob makes a command open the backends and run work, and gives it --timeout.
func asJob(cmd *cobra.Command, work func(ctx context.Context, j job) error) *cobra.Command {
	timeout := cmd.Flags().Duration("timeout", 0, "give up after this long (default never)")
	cmd.Args = cobra.NoArgs
	cmd.RunE = withBackends(embedded.Visit, func(cmd *cobra.Command, b *backends, _ []string) error {
		ctx, cancel := withTimeout(cmd.Context(), *timeout)
		defer cancel()
		j := job{b, newSteps(cmd)}
		defer j.steps.done()
		if err := j.open(ctx); err != nil {
			return err
		}
		return work(ctx, j)
	})
	return cmd
}

// target returns the named index, or the serving one.
func (j job) target(ctx context.Context, name string) (index.Target, error) {
	targets, err := j.index.Targets(ctx)
	if err != nil {
		return index.Target{}, err
	}
	target, err := status.Named(targets, name)
	if errors.Is(err, index.ErrNoIndex) {
		err = fmt.Errorf("%w: restore it, or run `freshet reindex`", err)
	}
	return target, err
}

func (j job) verifier() (*verify.Job, error) {
	v := &verify.Job{
		Log: j.log, LogID: j.logID, Store: j.store, Index: j.index, Observer: j.observer(),
		Counters: j.config.Counters(), Features: j.config.Stats.Features(), Priors: j.config.Index.Priors,
		Captured: j.waitCaptured, Waiting: j.steps.waiting, Progress: j.steps.set,
	}
	if j.config.MySQL.DSN == "" {
		return v, nil
	}
	source, err := mysql.Open(j.config.MySQL, j.config.Videos)
	if err == nil {
		v.Source, j.closers = source, append(j.closers, source.Close)
	}
	return v, err
}

// duplicateIn returns an error if the catalogue's query gave a job several rows for one id.
func duplicateIn(v *verify.Job) error {
	if v.Source == nil || v.Source.Duplicate() == nil {
		return nil
	}
	return fmt.Errorf("a video is left out: %w", v.Source.Duplicate())
}
