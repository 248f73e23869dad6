package main

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"freshet/configs"
	"freshet/internal/embedded"
	"freshet/pipelines/jobs/importer"
	"freshet/sinks/archive"
)

func newImportHistoryCommand() *cobra.Command {
	var options importer.Options
	cmd := &cobra.Command{
		Use:   "history FILE",
		Short: "Load watch positions from an older store or an export",
		Long: "Loads user_id, video_id, position_ms and ts into watch history. Each entry keeps its time, so a later position stays,\n" +
			"and none counts in the statistics. If the import is interrupted, the same command resumes it.",
		Args: cobra.ExactArgs(1),
	}
	mapping := cmd.Flags().String("mapping", "", "a YAML `file` whose events section names the columns and their units")
	spellingFlags(cmd, &options)
	show := jsonFlag(cmd)
	cmd.RunE = withBackends(embedded.Brief, func(cmd *cobra.Command, b *backends, args []string) (err error) {
		if *mapping != "" {
			if _, options.Events, err = configs.LoadMapping(*mapping); err != nil {
				return err
			}
		}
		b.usesHistory = true
		for _, open := range []func(context.Context) error{b.openLog, b.openRedis, b.openHistory} {
			if err := open(cmd.Context()); err != nil {
				return err
			}
		}
		bar := newProgress(cmd, "importing history")
		options.Path, options.Retention, options.Progress = args[0], b.config.Cassandra.Retention, bar.set
		summary, err := importer.History(cmd.Context(), historyStore{importLog{b.log, b.writable}, b}, options)
		bar.done()
		if err != nil {
			return err
		}
		return show(summary, summary.String())
	})
	return cmd
}

// historyStore implements importer.HistoryStore.
type historyStore struct {
	importLog
	backends *backends
}

func (s historyStore) Merge(ctx context.Context, entries []archive.Entry) error {
	return s.write(ctx, func(ctx context.Context) error { return s.backends.history.Merge(ctx, entries) })
}

func (s historyStore) Name() string {
	c := s.backends.config
	if len(c.Cassandra.Hosts) > 0 {
		return fmt.Sprint(c.Cassandra.Hosts, c.Cassandra.Keyspace)
	}
	dir, _ := filepath.Abs(c.DataDir) // without a name the import only starts again
	return dir
}
