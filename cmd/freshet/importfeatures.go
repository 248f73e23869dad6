package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/embedded"
	"freshet/internal/ops/status"
	"freshet/internal/video"
	"freshet/pipelines/jobs/importer"
	"freshet/pipelines/stats"
	"freshet/sinks/topics/deltas"
)

func newImportFeaturesCommand() *cobra.Command {
	var options importer.Options
	cmd := &cobra.Command{
		Use:       "features video|author|user FILE",
		Short:     "Load an id column and named values from a batch job",
		ValidArgs: []string{"video", "author", "user"},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.IDColumn, "id-column", "id", "the `name` of the column that has the ids")
	flags.StringSliceVar(&options.TextColumns, "text", nil, "CSV `columns` that are text, whatever their cells look like")
	flags.StringVar(&options.DecimalMark, "decimal-mark", "", "a dot or a comma, for numbers such as 1.234")
	dryRun, show := flags.Bool("dry-run", false, "check the file and show its types, and write nothing"), jsonFlag(cmd)

	cmd.RunE = withBackends(embedded.Brief, func(cmd *cobra.Command, b *backends, args []string) error {
		if len(args) != 2 {
			return errors.New("import features takes video, author or user, and then a file, such as: import features video scores.csv")
		}
		subject, known := importer.Subjects[args[0]]
		if !known {
			return fmt.Errorf("features are of a video, an author or a user: give video, author or user, not %q", args[0])
		}
		var log importer.FeatureLog
		if !*dryRun {
			if err := b.openForFeatures(cmd.Context()); err != nil {
				return err
			}
			log = featureLog{importLog{b.log, b.writable}, b.store.Shards()}
		}
		if !*dryRun && subject == video.ImportedUserKind {
			var err error
			if options.Archive, err = b.openErasures(cmd.Context()); err != nil {
				return err
			}
		}
		bar := newProgress(cmd, "importing features")
		options.Path, options.Progress = args[1], bar.set
		summary, err := importer.Features(cmd.Context(), log, subject, options)
		bar.done()
		if err != nil {
			return err
		}
		return show(summary, summary.String())
	})
	return cmd
}

// openForFeatures opens Kafka and Redis. It fails while the first release runs, which cannot read a shard that has features.
func (b *backends) openForFeatures(ctx context.Context) error {
	const refusal = "is of the first release, and would stop at imported features: upgrade every process first"
	if err := b.openLog(ctx); err != nil {
		return err
	}
	if err := b.openRedis(ctx); err != nil {
		return err
	}
	processes, err := status.NewFleet(b.redis, b.config.Redis.Prefix).List(ctx)
	if err != nil {
		return fmt.Errorf("check that every process can read features: %w", err)
	}
	for _, p := range processes {
		if p.FirstRelease {
			return fmt.Errorf("process %d on %s %s", p.PID, p.Host, refusal)
		}
	}
	// Kafka also knows of a process that cannot reach Redis at the moment.
	old, err := b.log.RunsFirstRelease(ctx, stats.Name)
	if old {
		return errors.New("a process that runs stats " + refusal)
	}
	return err
}

// featureLog implements importer.FeatureLog.
type featureLog struct {
	importLog
	shards int
}

func (l featureLog) Shards() int { return l.shards }

func (l featureLog) PutCommands(ctx context.Context, commands []importer.Command) error {
	records := make([]*kgo.Record, len(commands))
	for i, c := range commands {
		records[i] = deltas.Command(l.log.Topics.Deltas, c.Shard, 0, nil, c.Keys...)
	}
	return l.write(ctx, func(ctx context.Context) error { return l.log.Produce(ctx, records...) })
}
