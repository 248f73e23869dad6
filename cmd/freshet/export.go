package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"freshet/internal/embedded"
	"freshet/pipelines/jobs/backfill"
	"freshet/pipelines/jobs/export"
	"freshet/pipelines/jobs/training"
	"freshet/sources/registry"
)

func newExportHistoryCommand() *cobra.Command {
	var options export.Options
	cmd := &cobra.Command{Use: "export", Short: "Write all watch history as JSON Lines or CSV, without using Redis", Args: cobra.NoArgs}
	flags := cmd.Flags()
	output := flags.StringP("output", "o", "", "the `file` to write, gzipped if it ends in .gz (default standard output)")
	flags.StringVar(&options.Format, "format", "", "jsonl or csv (default by the file's name, else jsonl)")
	flags.IntVar(&options.Readers, "readers", 8, "how many token ranges to read at once")
	flags.BoolVar(&options.Erasures, "erasures", false, "write the erased users in place of the entries, as restore --erasures reads them")
	show := jsonFlag(cmd)

	cmd.RunE = withBackends(embedded.Brief, func(cmd *cobra.Command, b *backends, _ []string) error {
		options.Format = cmp.Or(options.Format, export.FormatOf(*output))
		if err := options.Validate(); err != nil {
			return err
		}
		if _, err := os.Stat(b.config.DataDir); err != nil && len(b.config.Cassandra.Hosts) == 0 {
			return fmt.Errorf("there is no archive in %s: give the data_dir or the cassandra.hosts that Freshet runs with", b.config.DataDir)
		}
		from, err := b.openArchive(cmd.Context())
		if err != nil {
			return err
		}
		noted := time.Now()
		options.Progress = func(entries int64) {
			if time.Since(noted) >= 5*time.Second {
				noted = time.Now()
				note(cmd, "exporting: %d entries", entries)
			}
		}
		if *output == "" || *output == "-" {
			entries, err := export.Write(cmd.Context(), from, cmd.OutOrStdout(), options)
			if err != nil {
				return fmt.Errorf("the export is incomplete: %w", err)
			}
			note(cmd, "exported %d entries", entries)
			return nil
		}
		entries, err := export.WriteFile(cmd.Context(), from, *output, options)
		if err != nil {
			return err
		}
		return show(map[string]any{"entries": entries, "output": *output, "format": options.Format},
			fmt.Sprintf("exported %d entries to %s", entries, *output))
	})
	return cmd
}

func newExportTrainingCommand() *cobra.Command {
	var run training.Job
	cmd := &cobra.Command{
		Use:   "training [FILE] --output OUT",
		Short: "Write each exposure with the features as they stood before it, and what followed",
		Long: "Writes a row for each exposure: the features that the API would have served at the start of its minute, and\n" +
			"labels for what that user did with that video in the next 30 minutes. The stats settings decide the columns.\n\n" +
			"With a FILE of events, in any order, it needs no running system. Without one, it reads the deployment's\n" +
			"behaviour topics and catalogue, and leaves out erased users. It sorts through temporary files in TMPDIR.\n\n" +
			"A time is a date such as 2026-12-24T08:00:00Z (UTC unless it says otherwise), epoch milliseconds, or an age such as 90m or 2d.",
		Example: "  freshet export training --config freshet.yaml --since 1d --until 30m --output day.parquet\n" +
			"  freshet export training log.csv.gz --videos videos.csv --mapping mapping.yaml --output train.csv",
		Args: cobra.MaximumNArgs(1),
	}
	flags := cmd.Flags()
	flags.StringVarP(&run.Output, "output", "o", "", "the `file` to write: .parquet, .csv or .jsonl, the last two also with .gz")
	flags.StringVar(&run.Videos, "videos", "", "the catalogue's `file` (default the deployment's, or none for a FILE of events)")
	since := flags.String("since", "", "write the exposures from this `time` on; earlier events still count in their features")
	until := flags.String("until", "", "write the exposures before this `time`; later events still count in their labels")
	setFile, show := fileFlags(cmd, &run.File), jsonFlag(cmd)

	cmd.RunE = withBackends(embedded.Visit, func(cmd *cobra.Command, b *backends, args []string) (err error) {
		path := cmp.Or(args...)
		switch {
		case run.Output == "":
			return errors.New("export training needs --output, such as --output train.parquet")
		case len(args) > 0 && path == "":
			return errors.New("the name of FILE is empty; to read the topics, leave it out")
		case path == "" && run.Videos == "" && flags.Changed("mapping"):
			return errors.New("--mapping is for a FILE or --videos; the topics are read by the events settings")
		}
		// Every event is after 1970, and the topics may hold some that are a little ahead of the clock.
		if run.Since, run.Until, err = backfill.ParseSpan(cmp.Or(*since, "1970-01-01"), *until, time.Now()); err != nil {
			return err
		} else if *until == "" {
			run.Until = time.Time{}
		}
		if err := setFile(b.config, path); err != nil {
			return err
		}
		if err := run.Validate(); err != nil {
			return err
		}
		if path == "" {
			if run.Deployment, err = b.trainingSource(cmd.Context()); err != nil {
				return fmt.Errorf("without a FILE, the events come from the deployment: %w", err)
			}
		}
		steps := newSteps(cmd)
		run.Features, run.Priors, run.DropIf, run.Progress = *b.config.Features(nil), b.config.Index.Priors, b.config.Events.DropIf, steps.set
		report, err := run.Run(cmd.Context())
		steps.done()
		if err != nil {
			return err
		}
		return show(report, report.String())
	})
	return cmd
}

// trainingSource opens the backends that an export of training data reads.
func (b *backends) trainingSource(ctx context.Context) (*training.Deployment, error) {
	if err := b.openLog(ctx); err != nil {
		return nil, err
	}
	if err := b.openRedis(ctx); err != nil {
		return nil, err
	}
	history, err := b.openArchive(ctx)
	if err != nil {
		return nil, err
	}
	schemas, err := registry.Open(b.config.Registry)
	return &training.Deployment{Log: b.log, Store: b.store, Archive: history, Topics: b.config.EventTopics(), Registry: schemas, Now: time.Now}, err
}
