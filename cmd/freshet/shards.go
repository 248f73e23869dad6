package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"freshet/configs"
	"freshet/internal/embedded"
	"freshet/internal/ops/redisnodes"
	"freshet/sinks/redisconn"
)

// namedRedis is a Redis, with the key under which it is configured.
type namedRedis struct {
	key      string
	settings redisconn.Settings
}

// externalRedises lists each Redis that is not embedded, once.
func externalRedises(config *configs.Config) (all []namedRedis) {
	if len(config.Redis.Addrs) > 0 {
		all = append(all, namedRedis{"redis", config.Redis})
	}
	own := config.History.Redis
	if len(own.Addrs) > 0 && (!slices.Equal(own.Addrs, config.Redis.Addrs) || own.MasterName != config.Redis.MasterName) {
		all = append(all, namedRedis{"history.redis", own})
	}
	return all
}

func newShardsCommand() *cobra.Command {
	limits := redisnodes.DefaultLimits()
	cmd := &cobra.Command{Use: "shards", Short: "Show keys, memory, skew and replication lag per Redis node", Args: cobra.NoArgs}
	cmd.Flags().Float64Var(&limits.Skew, "max-skew", limits.Skew, "warn of a master with more than this multiple of the mean memory")
	cmd.Flags().Float64Var(&limits.Full, "max-full", limits.Full, "warn of a master that uses more than this share of its maxmemory")
	strict := cmd.Flags().Bool("strict", false, "exit with 1 if there is a warning")
	show := jsonFlag(cmd)
	cmd.AddCommand(newSnapshotCommand())

	cmd.RunE = withBackends(embedded.Visit, func(cmd *cobra.Command, b *backends, _ []string) (err error) {
		if ok := limits.Skew > 1 && limits.Full > 0 && limits.Full <= 1; !ok {
			return errors.New("--max-skew must be above 1, and --max-full above 0 and at most 1")
		}
		reports, texts := map[string]redisnodes.Report{}, []string{}
		if len(b.config.Redis.Addrs) == 0 {
			if err := b.openRedis(cmd.Context()); err != nil {
				return err
			}
			reports["redis"], err = b.surveyEmbedded(cmd.Context(), b.embeddedRedis)
			if err != nil {
				return err
			}
			texts = append(texts, fmt.Sprintf("redis is embedded: one node, with %d keys", reports["redis"].Nodes[0].Keys))
		}
		for _, r := range externalRedises(b.config) {
			report := orWarning(redisnodes.Survey(cmd.Context(), r.settings, limits))
			switch {
			case !slices.ContainsFunc(report.Nodes, func(n redisnodes.Node) bool { return n.Error == "" }):
				err = errors.Join(err, fmt.Errorf("no node of %s could be asked", r.key))
			case *strict && len(report.Warnings) > 0:
				err = errors.Join(err, fmt.Errorf("%s has warnings", r.key))
			}
			reports[r.key], texts = report, append(texts, describeNodes(r.key, report))
		}
		return errors.Join(show(reports, strings.Join(texts, "\n\n")), err)
	})
	return cmd
}

// orWarning turns the failure of a survey into a report with no nodes and one warning.
func orWarning(report redisnodes.Report, err error) redisnodes.Report {
	if err != nil {
		return redisnodes.Report{Nodes: []redisnodes.Node{}, Warnings: []string{err.Error()}}
	}
	return report
}

// surveyEmbedded counts keys, which is all that the embedded Redis can tell.
func (b *backends) surveyEmbedded(ctx context.Context, addr string) (redisnodes.Report, error) {
	keys, err := b.redis.DBSize(ctx).Result()
	return redisnodes.Report{Nodes: []redisnodes.Node{{Addr: addr, Role: "embedded", Keys: keys}}, Warnings: []string{}}, err
}

// redisNodes is `freshet shards` for the dashboard of a running process.
func (b *backends) redisNodes(ctx context.Context) map[string]redisnodes.Report {
	reports := map[string]redisnodes.Report{}
	if len(b.config.Redis.Addrs) == 0 {
		reports["redis"] = orWarning(b.surveyEmbedded(ctx, "embedded"))
	}
	for _, r := range externalRedises(b.config) {
		reports[r.key] = orWarning(redisnodes.Survey(ctx, r.settings, redisnodes.DefaultLimits()))
	}
	return reports
}

func describeNodes(key string, report redisnodes.Report) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s\trole\tslots\tkeys\tmemory\tskew\tlag\tsaved\n", key)
	for _, n := range report.Nodes {
		only := func(when bool, format string, args ...any) string {
			if !when || n.Error != "" {
				return "-"
			}
			return fmt.Sprintf(format, args...)
		}
		role := n.Role
		if n.Error != "" {
			role = "down"
		}
		fmt.Fprintln(table, strings.Join([]string{
			n.Addr, role, only(n.Slots > 0, "%d", n.Slots), only(true, "%d", n.Keys), only(true, "%s", redisnodes.Bytes(n.MemoryBytes)),
			only(n.Skew > 0, "%.2f", n.Skew), only(n.Role == redisnodes.Replica, "%s, %d s", redisnodes.Bytes(n.LagBytes), n.SilentSeconds),
			only(!n.SavedAt.IsZero(), "%s", n.SavedAt.Format(time.RFC3339)),
		}, "\t"))
	}
	_ = table.Flush() // it writes to memory
	for _, warning := range report.Warnings {
		fmt.Fprintln(&text, "warning:", warning)
	}
	return strings.TrimSuffix(text.String(), "\n")
}

func newSnapshotCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "snapshot", Short: "Run BGSAVE on one Redis node at a time", Args: cobra.NoArgs}
	replicasOnly := cmd.Flags().Bool("replicas-only", false, "leave out the masters that have a replica")
	timeout := cmd.Flags().Duration("timeout", time.Hour, "give up after this long")
	show := jsonFlag(cmd)

	cmd.RunE = withBackends(embedded.Visit, func(cmd *cobra.Command, b *backends, _ []string) error {
		redises := externalRedises(b.config)
		if len(redises) == 0 {
			return errors.New("redis.addrs is empty: the embedded Redis saves itself, and can always be rebuilt from the log")
		}
		if *timeout <= 0 {
			return errors.New("--timeout must be above 0")
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), *timeout)
		defer cancel()
		saves, lines := []redisnodes.Save{}, []string{}
		var failures []error
		for _, r := range redises {
			err := redisnodes.Snapshot(ctx, r.settings, *replicasOnly, func(s redisnodes.Save) {
				saves = append(saves, s)
				if s.Error == "" {
					lines = append(lines, fmt.Sprintf("%s saved in %.1f s", s.Addr, s.Seconds))
				} else {
					failures = append(failures, fmt.Errorf("%s: %s", s.Addr, s.Error))
				}
			})
			failures = append(failures, err)
			if ctx.Err() != nil {
				break
			}
		}
		lines = append(lines, fmt.Sprintf("%d of %d nodes saved", len(lines), len(saves)))
		return errors.Join(show(map[string]any{"nodes": saves}, strings.Join(lines, "\n")), errors.Join(failures...))
	})
	return cmd
}
