package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"freshet/pipelines/jobs/backfill"
	"freshet/pipelines/jobs/recount"
	"freshet/sources/registry"
)

func newBackfillCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backfill --since T1 [--until T2] [--recount]",
		Short: "Replay the log from T1, and rewrite every video that it touches",
		Long: "Replay the log from T1, and rewrite every video that it touches.\n\n" +
			"With --recount, count the events of that span of their own time again, under the present mapping,\n" +
			"and replace what the span held. It runs beside live traffic. If it is interrupted, run it again.\n\n" +
			"A time is a date such as 2026-12-24T08:00:00Z (UTC unless it says otherwise), epoch milliseconds, or an age such as 90m or 2d.",
	}
	since := cmd.Flags().String("since", "", "the `time` to rewind to")
	until := cmd.Flags().String("until", "", "the `time` to stop at (default now)")
	name := cmd.Flags().String("index", "", "the `name` of the index to write (default the serving one)")
	dryRun := cmd.Flags().Bool("dry-run", false, "count the videos, and write nothing; with --recount, show the largest changes")
	again := cmd.Flags().Bool("recount", false, "count the span's events again, and replace its counts")
	only := cmd.Flags().String("video", "", "with --recount, the `id` of the only video to count again")
	show := jsonFlag(cmd)
	var run backfill.Job
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		switch {
		case *since == "":
			return errors.New("backfill needs --since, such as --since 1h")
		case cmd.Flags().Changed("video") && (*only == "" || !*again):
			return errors.New("--video takes a video's id, and goes with --recount")
		case *again && *name != "":
			return errors.New("--index cannot go with --recount, which corrects the counts in every index")
		}
		run.Since, run.Until, err = backfill.ParseSpan(*since, *until, time.Now())
		return err
	}
	return asJob(cmd, func(ctx context.Context, j job) (err error) {
		if *again {
			if *until == "" {
				run.Until = time.Time{} // events may be a little ahead of the clock
			}
			r, err := j.recount(ctx, recount.Job{Since: run.Since, Until: run.Until, Video: *only, DryRun: *dryRun})
			if err != nil {
				return err
			}
			j.steps.done()
			return show(r, r.String())
		}
		run.Log, run.Store, run.Observer, run.DryRun = j.log, j.store, j.observer(), *dryRun
		run.Features, run.Waiting, run.Progress = j.config.Stats.Features(), j.steps.waiting, j.steps.set
		run.Target, err = j.target(ctx, *name)
		if err != nil {
			return err
		}
		r, err := run.Run(ctx)
		if err != nil {
			return err
		}
		j.steps.done()
		verb := map[bool]string{false: "rewrote", true: "would rewrite"}[r.DryRun]
		text := fmt.Sprintf("replayed %d records from %s to %s; %s %d videos in %s",
			r.Records, r.Since.Format(time.RFC3339), r.Until.Format(time.RFC3339), verb, r.Videos, r.Index)
		if !r.LogStarts.IsZero() {
			text += fmt.Sprintf("\n--since is older than the log, which starts at %s: ", r.LogStarts.Format(time.RFC3339)) + map[bool]string{
				false: "nothing was written before then",
				true:  "videos that changed only before then were missed; `freshet verify --repair` or `freshet reindex` covers them",
			}[r.Trimmed]
		}
		return show(r, text)
	})
}

// recount runs a recount of the given span, and returns once its corrections are searchable.
func (j job) recount(ctx context.Context, run recount.Job) (r recount.Report, err error) {
	if run.Registry, err = registry.Open(j.config.Registry); err != nil {
		return r, err
	}
	run.Log, run.LogID, run.Store, run.Now, run.Progress = j.log, j.logID, j.store, time.Now, j.steps.set
	run.Topics, run.Counters, run.Features = j.config.EventTopics(), j.config.Counters(), j.config.Stats.Features()
	if run.Features.Users && run.Video == "" {
		if run.Archive, err = j.openArchive(ctx); err != nil {
			return r, err
		}
	}
	if r, err = run.Run(ctx); err != nil || r.DryRun || r.Videos+r.Replayed == 0 {
		return r, err
	}
	return r, j.waitRecalled(ctx, j.steps.waiting)
}
