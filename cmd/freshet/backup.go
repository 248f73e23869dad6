package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"freshet/internal/embedded"
	"freshet/pipelines/jobs/backup"
	"freshet/pipelines/jobs/importer"
	"freshet/sinks/archive"
	"freshet/sinks/backupdir"
)

func newBackupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup DIR",
		Short: "Save the running deployment to a new directory",
		Long: "Saves the catalogue, all statistics and features, watch history with its deletes and erasures, and the workers'\n" +
			"positions in your topics and binlog. It runs beside live traffic. `freshet restore` loads it into a new deployment.",
		Args: cobra.ExactArgs(1),
	}
	timeout := cmd.Flags().Duration("timeout", 0, "give up after this long (default never)")
	show := jsonFlag(cmd)
	cmd.RunE = withBackends(embedded.Visit, func(cmd *cobra.Command, b *backends, args []string) error {
		ctx, cancel := withTimeout(cmd.Context(), *timeout)
		defer cancel()
		if err := b.openLog(ctx); err != nil {
			return err
		}
		history, err := b.openArchive(ctx)
		if err != nil {
			return err
		}
		steps := newSteps(cmd)
		m, err := backup.Job{Log: b.log, LogID: b.logID, Archive: history, Topics: eventTopics(b.config), Now: time.Now, Progress: steps.set}.Run(ctx, args[0])
		steps.done()
		if err != nil {
			return err
		}
		return show(map[string]any{"output": args[0], "began": m.Began, "sizes": m.Sizes},
			fmt.Sprintf("saved the deployment as of %s to %s: %s", m.Began.Format(time.RFC3339), args[0], describeSizes(m.Sizes)))
	})
	return cmd
}

func describeSizes(s backupdir.Sizes) string {
	return fmt.Sprintf("%d videos, %d statistics and features, %d entries of history, %d erased users, %d recent events",
		s.Rows, s.Values, s.Entries, s.Erasures, s.Events)
}

func newRestoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore DIR",
		Short: "Load a backup into a new deployment, before its first run",
		Long: "Loads a backup into a deployment that has never run, whatever its backends and kafka.shards. `freshet run` then\n" +
			"goes on from the backup's positions. If the restore is interrupted, run it again.",
		Example: "  freshet restore /backups/monday --config new.yaml --erasures erased.csv",
		Args:    cobra.ExactArgs(1),
	}
	var erasures importer.Options
	cmd.Flags().StringVar(&erasures.Path, "erasures", "", "a CSV or JSON Lines `file` of user_id and ts: the users who were erased since the backup")
	spellingFlags(cmd, &erasures)
	show := jsonFlag(cmd)
	cmd.RunE = withBackends(embedded.Brief, func(cmd *cobra.Command, b *backends, args []string) (err error) {
		ctx, steps := cmd.Context(), newSteps(cmd)
		defer steps.done()
		run := backup.Restore{Features: b.config.Stats.Features(), Now: time.Now, Progress: steps.set}
		if cmd.Flags().Changed("erasures") {
			file, err := importer.OpenErasures(ctx, erasures)
			if err != nil {
				return err
			}
			defer file.Close()
			run.Erasures = func(visit func(archive.Entry) error) error { return file.Each(ctx, visit) }
		}
		if run.From, err = backup.Open(ctx, args[0], steps.set); err != nil {
			return err
		}
		// Copies of an event must go on meeting in one partition.
		b.config.Kafka.EventPartitions = len(run.From.Manifest.Events)
		if err := b.openTarget(ctx, &run); err != nil {
			return err
		}
		r, err := run.Run(ctx)
		if err != nil {
			return err
		}
		steps.done()
		return show(r, describeRestore(r))
	})
	return cmd
}

// openTarget connects to the backends that a restore writes or checks. It creates nothing in them.
func (b *backends) openTarget(ctx context.Context, run *backup.Restore) (err error) {
	ping := func(ctx context.Context) error { return b.log.Ping(ctx) }
	for _, step := range []func(context.Context) error{b.connectLog, ping, b.openRedis, b.openIndex} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	run.Log, run.Store, run.Index, run.Changes = b.log, b.store, b.index, b.changesWorker()
	run.Archive, err = b.openArchive(ctx)
	return err
}

func describeRestore(r backup.Report) string {
	lines := []string{fmt.Sprintf("restored the backup of %s into %d shards: %s", r.Began.Format(time.RFC3339), r.Shards, describeSizes(r.Sizes))}
	if r.Erased > 0 {
		lines = append(lines, fmt.Sprintf("applied %d further erasures", r.Erased))
	}
	if r.Binlog {
		lines = append(lines, "capture goes on from the backup's position in the binlog")
	}
	if len(r.Continued) > 0 {
		lines = append(lines, "the workers go on from the backup's positions in "+strings.Join(r.Continued, ", "))
	}
	if len(r.FromStart) > 0 {
		lines = append(lines, "these topics are missing or new, and will be read from their start: "+strings.Join(r.FromStart, ", "))
	}
	return strings.Join(append(lines, "start the deployment with `freshet run`"), "\n")
}
