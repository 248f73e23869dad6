package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"freshet/internal/embedded"
	"freshet/pipelines/jobs/deadletters"
	"freshet/sources/dates"
	"freshet/sources/registry"
)

// withLetters is withBackends for a command that works on the dead letters.
func withLetters(run func(cmd *cobra.Command, b *backends, letters deadletters.Letters, args []string) error) commandBody {
	return withBackends(embedded.Brief, func(cmd *cobra.Command, b *backends, args []string) error {
		if err := b.openLog(cmd.Context()); err != nil {
			return err
		}
		if _, err := b.openErasures(cmd.Context()); err != nil {
			return err
		}
		letters, err := b.letters()
		if err != nil {
			return err
		}
		return run(cmd, b, letters, args)
	})
}

// letters returns the dead letters. They leave out erased users if the archive has been opened.
func (b *backends) letters() (deadletters.Letters, error) {
	schemas, err := registry.Open(b.config.Registry)
	return deadletters.Letters{Log: b.log, Topics: b.config.EventTopics(), Registry: schemas, Counters: b.config.Counters(), Archive: b.archive}, err
}

// letterFilterFlags gives a command the flags that pick letters.
func letterFilterFlags(cmd *cobra.Command) *deadletters.Filter {
	var filter deadletters.Filter
	flags := cmd.Flags()
	flags.StringVar(&filter.Worker, "worker", "", "only the letters of this `worker`")
	flags.StringVar(&filter.Topic, "topic", "", "only the letters from this `topic`")
	flags.StringVar(&filter.Reason, "reason", "", "only the letters whose reason holds this `text`")
	flags.Func("since", "only the letters written since this `time`, or in a last period such as 2h", func(text string) error {
		if ago, err := time.ParseDuration(text); err == nil {
			filter.Since = time.Now().Add(-ago.Abs())
			return nil
		}
		times, err := dates.NewParser("", "")
		if err == nil {
			filter.Since, err = times.Parse(text)
		}
		return err
	})
	return &filter
}

func newLettersListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the newest dead letters, and count them all", Args: cobra.NoArgs}
	filter, show := letterFilterFlags(cmd), jsonFlag(cmd)
	limit := cmd.Flags().Int("limit", 20, "the most letters to list")
	all := cmd.Flags().Bool("all", false, "list those that have been replayed too")
	cmd.RunE = withLetters(func(cmd *cobra.Command, _ *backends, letters deadletters.Letters, _ []string) error {
		list, err := letters.List(cmd.Context(), *filter, *limit, *all)
		if err != nil {
			return err
		}
		return show(list, list.String())
	})
	return cmd
}

func newLettersShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show ORIGIN", Short: "Show one dead letter with its record", Args: cobra.ExactArgs(1)}
	show := jsonFlag(cmd)
	raw := cmd.Flags().Bool("raw", false, "print only the record, byte for byte")
	cmd.MarkFlagsMutuallyExclusive("raw", "json")
	cmd.RunE = withLetters(func(cmd *cobra.Command, _ *backends, letters deadletters.Letters, args []string) error {
		letter, err := letters.Show(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if *raw {
			_, err := cmd.OutOrStdout().Write(letter.Raw)
			return err
		}
		return show(letter, letter.String())
	})
	return cmd
}

func newLettersReplayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay [ORIGIN...]",
		Short: "Count the dead-lettered events that the settings can now read",
		Long: "Reads dead-lettered events again with the present settings, and counts those that now make sense.\n" +
			"Each counts once, however often this is run or interrupted. Exits 1 if any is still bad.",
	}
	filter, show := letterFilterFlags(cmd), jsonFlag(cmd)
	dryRun := cmd.Flags().Bool("dry-run", false, "say what would happen, and write nothing")
	cmd.RunE = withLetters(func(cmd *cobra.Command, b *backends, letters deadletters.Letters, origins []string) error {
		filter.Origins = origins
		outcome, err := deadletters.Replay{
			Letters: letters, Features: b.config.Stats.Features(), Filter: *filter, DryRun: *dryRun, Now: time.Now,
		}.Run(cmd.Context())
		if done := outcome.Counted + outcome.Expired; err != nil && done > 0 && !*dryRun {
			return fmt.Errorf("%w (%d events were replayed)", err, done)
		} else if err != nil {
			return err
		}
		if err := show(outcome, outcome.String()); err != nil || outcome.StillBad == 0 {
			return err
		}
		return fmt.Errorf("%d events are still bad", outcome.StillBad)
	})
	return cmd
}
