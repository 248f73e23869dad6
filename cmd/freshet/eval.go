package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"freshet/internal/embedded"
	"freshet/pipelines/jobs/eval"
	"freshet/pipelines/jobs/importer"
	"freshet/sources/dates"
)

func newEvalCommand() *cobra.Command {
	var files importer.Options
	var options eval.Options
	var catalogue, from, until string
	cmd := &cobra.Command{
		Use:   "eval FILE",
		Short: "Replay a log of events, and compare the feed's hit rate with plain popularity",
		Long: "Replays a log of events in time order through the configured feed, in memory, and reports how often\n" +
			"the video that a user clicked was in the feed made shortly before. It needs no running system.",
		Args: cobra.ExactArgs(1),
	}
	flags := cmd.Flags()
	flags.StringVar(&catalogue, "videos", "", "the catalogue's `file`; without it videos have no tags or authors")
	flags.StringVar(&from, "from", "", "score clicks from this `time` on (default: the middle of the log)")
	flags.StringVar(&until, "until", "", "score clicks before this `time` (default: the end of the log)")
	flags.IntVar(&options.Sample, "sample", 10_000, "score at most this many clicks, evenly spread; 0 scores all")
	flags.DurationVar(&options.Lead, "lead", time.Minute, "make each feed at least this long before its click")
	flags.StringVar(&options.By, "by", "", "the `dimension` whose value each click passes to its feed (default: the first of stats.dimensions)")
	settingFlag(flags, "feed.limit", "limit", "the `number` of items in each feed (default feed.limit)")
	setFile, show := fileFlags(cmd, &files), jsonFlag(cmd)

	cmd.RunE = withBackends(embedded.Visit, func(cmd *cobra.Command, b *backends, args []string) error {
		times, err := dates.NewParser(files.TimeZone, files.DateOrder)
		if err != nil {
			return err
		}
		parse := func(flag, text string, t *time.Time) (err error) {
			if text != "" {
				*t, err = times.Parse(text)
				if err != nil {
					return fmt.Errorf("%s %w", flag, err)
				}
			}
			return nil
		}
		options.Schema, options.Weights = b.config.Schema(), b.config.Stats.WeightsOf(b.config.Counters())
		if err := cmp.Or(parse("--from", from, &options.From), parse("--until", until, &options.Until), options.Validate()); err != nil {
			return err
		}
		if err := setFile(b.config, args[0]); err != nil {
			return err
		}
		bar := newProgress(cmd, "reading")
		files.Progress = bar.set
		log, err := eval.Load(cmd.Context(), files, catalogue, b.config.Events.DropIf, options.Schema.Features.Dimensions)
		bar.done()
		if err != nil {
			return err
		}
		bar = newProgress(cmd, "replaying")
		options.Feed, options.Priors, options.Progress = b.config.Feed, b.config.Index.Priors, bar.set
		options.SeenTypes = b.config.History.Worker.TypesWithoutPosition()
		report, err := eval.Run(cmd.Context(), log, options)
		bar.done()
		if err != nil {
			return err
		}
		return show(report, report.String())
	})
	return cmd
}
