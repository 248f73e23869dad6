package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/configs"
	"freshet/internal/embedded"
	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/pipelines/jobs/importer"
	"freshet/sinks/topics/catalog"
)

// writeTimeout is how long an import waits for the log to take one batch.
const writeTimeout = time.Minute

func newImportCommand() *cobra.Command {
	var options importer.Options
	cmd := &cobra.Command{
		Use:       "import videos|events FILE",
		Short:     "Load a CSV or JSON Lines file, gzipped or not",
		Args:      cobra.ExactArgs(2),
		ValidArgs: []string{"videos", "events"},
	}
	flags := cmd.Flags()
	flags.BoolVar(&options.ShiftToNow, "shift-to-now", false, "move all times by whole hours, so that the last falls in the hour before this one")
	flags.BoolVar(&options.Again, "again", false, "import events that were imported before; they count again")
	setFile, show := fileFlags(cmd, &options), jsonFlag(cmd)

	cmd.RunE = withBackends(embedded.Brief, func(cmd *cobra.Command, b *backends, args []string) error {
		if args[0] != "videos" && args[0] != "events" {
			return fmt.Errorf("import takes videos, events, features or history, not %q", args[0])
		}
		if err := setFile(b.config, args[1]); err != nil {
			return err
		}
		if args[0] == "videos" && catalogueIsFed(b.config) {
			return errors.New("MySQL is the source of the catalogue: load the videos into its table")
		}
		if err := b.openLog(cmd.Context()); err != nil {
			return err
		}
		// History knows of every erasure, and holds it against any event that keeps its time.
		if args[0] == "events" && (b.config.Stats.Features().Users || options.ShiftToNow) {
			var err error
			if options.Archive, err = b.openErasures(cmd.Context()); err != nil {
				return err
			}
		}
		bar, search := newProgress(cmd, "importing "+args[0]), newProgress(cmd, "finding the events that were written")
		options.Progress, options.Searching = bar.set, search.set
		summary, err := importLog{b.log, b.writable}.load(cmd.Context(), args[0], options)
		bar.done()
		if err != nil && summary.Written > 0 {
			return fmt.Errorf("%w (%d %s were written before that)", err, summary.Written, summary.Kind)
		} else if err != nil {
			return err
		}
		return show(summary, summary.String())
	})
	cmd.AddCommand(newImportFeaturesCommand(), newImportHistoryCommand())
	return cmd
}

// fileFlags gives a command the flags that say how to read a file. The function that it returns
// completes options with the file's path and its mappings.
func fileFlags(cmd *cobra.Command, options *importer.Options) func(c *configs.Config, path string) error {
	flags := cmd.Flags()
	mapping := flags.String("mapping", "", "a YAML `file` that says how to read the columns")
	flags.StringVar(&options.TagSeparator, "tag-separator", "", "the `text` between a video's tags, if it is not a comma")
	spellingFlags(cmd, options)
	return func(c *configs.Config, path string) (err error) {
		options.Path, options.Counters, options.Videos, options.Events = path, c.Counters(), c.Videos, c.Events.Mapping
		options.Reach = c.Stats.Features().Reach()
		options.Events.DropIf = "" // aggregate applies the deployment's own rule, so that a recount can apply another
		if *mapping != "" {
			options.Videos, options.Events, err = configs.LoadMapping(*mapping)
			options.Videos = options.Videos.Within(c.Videos)
		}
		return err
	}
}

// spellingFlags gives a command the flags that say how a file spells times and numbers.
func spellingFlags(cmd *cobra.Command, options *importer.Options) {
	flags := cmd.Flags()
	flags.StringVar(&options.TimeZone, "time-zone", "", "the `zone` of times that name none, such as Asia/Shanghai")
	flags.StringVar(&options.DateOrder, "date-order", "", "dmy or mdy, for dates such as 01/02/2026")
	flags.StringVar(&options.DecimalMark, "decimal-mark", "", "a dot or a comma, for numbers such as 1.234")
}

// importLog implements importer.Log and importer.Catalog. It refuses to write when the embedded backends' disk is nearly full.
type importLog struct {
	log      *kafka.Log
	writable func() error
}

func (l importLog) load(ctx context.Context, kind string, options importer.Options) (importer.Summary, error) {
	if kind == "videos" {
		return importer.Videos(ctx, l, options)
	}
	return importer.Events(ctx, l, options)
}

func (l importLog) write(ctx context.Context, put func(context.Context) error) error {
	if err := l.writable(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return put(ctx)
}

func (l importLog) PutVideos(ctx context.Context, videos []video.Video) error {
	return l.write(ctx, func(ctx context.Context) error { return catalog.PutVideos(ctx, l.log, videos) })
}

func (l importLog) PutEvents(ctx context.Context, events []kafka.Event) error {
	return l.write(ctx, func(ctx context.Context) error { return l.log.PutKeyedEvents(ctx, events) })
}

func (l importLog) Extent(ctx context.Context) (importer.Extent, error) {
	name := l.log.Topics.Events
	topics, err := l.log.Describe(ctx, name)
	if err != nil {
		return importer.Extent{}, err
	}
	extent := importer.Extent{ID: topics[name].ID.String()}
	for number := range int32(topics[name].Partitions) {
		start, end, err := l.log.Bounds(ctx, kafka.Partition{Topic: name, Number: number})
		if err != nil {
			return extent, err
		}
		extent.Starts, extent.Ends = append(extent.Starts, start), append(extent.Ends, end)
	}
	return extent, nil
}

func (l importLog) ScanEvents(ctx context.Context, partition int32, start, end int64, visit func([]byte)) error {
	return l.log.ScanRange(ctx, kafka.Partition{Topic: l.log.Topics.Events, Number: partition}, start, end, func(r *kgo.Record) error {
		visit(r.Value)
		return nil
	})
}

func (l importLog) Recall(ctx context.Context, prefix string) (map[string][]byte, error) {
	return l.log.Table(l.log.Topics.Meta).List(ctx, prefix)
}

func (l importLog) Remember(ctx context.Context, key string, value []byte) error {
	return l.write(ctx, func(ctx context.Context) error { return l.log.Table(l.log.Topics.Meta).Put(ctx, key, value) })
}
