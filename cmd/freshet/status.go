package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"freshet/internal/embedded"
	"freshet/internal/ops/status"
	"freshet/sinks/index"
)

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show lag and health", Args: cobra.NoArgs}
	wait := cmd.Flags().Bool("wait", false, "first wait until all that was written before is counted, stored and searchable")
	timeout := cmd.Flags().Duration("timeout", 0, "give up waiting after this long (default never)")
	show := jsonFlag(cmd)
	cmd.RunE = withBackends(embedded.Visit, func(cmd *cobra.Command, b *backends, _ []string) error {
		ctx, cancel := withTimeout(cmd.Context(), *timeout)
		defer cancel()
		if *wait {
			b.hostTimeout = startTimeout
		}
		if err := b.open(ctx); err != nil {
			return err
		}
		if *wait {
			if err := b.wait(ctx, newSteps(cmd).waiting); err != nil {
				return err
			}
		}
		s := b.observer().Collect(cmd.Context())
		return show(s, describe(s))
	})
	return cmd
}

// startTimeout is how long `status --wait` waits for a `freshet run` that was started just before it to come up.
const startTimeout = 5 * time.Second

func duration(seconds float64) time.Duration {
	return time.Duration(seconds * float64(time.Second)).Round(time.Millisecond)
}

func describe(s status.Status) string {
	var lines []string
	row := func(name, format string, args ...any) {
		lines = append(lines, fmt.Sprintf("%-13s", name)+fmt.Sprintf(format, args...))
	}
	row("health", "%s", map[status.Verdict]string{status.Fine: "ok", status.Warning: "warning", status.Failing: "not ok"}[s.Verdict])
	if f := s.Freshness; f.Known {
		row("freshness", "counted after %.1f s, stored after %.1f s, searchable after %.1f s; target %.0f s", f.Counted, f.Stored, f.Searchable, f.Target)
		if f.Exact > f.Searchable {
			row("small moves", "searchable after %.0f s", f.Exact)
		}
	} else {
		row("freshness", "not known")
	}
	e := s.Events
	row("events", "%d read = %d counted + %d expired + %d dead-lettered + %d repeats + %d ignored; lag %d records",
		e.Read, e.Counted, e.Expired, e.DeadLettered, e.Repeats, e.Ignored, e.Lag)
	if span := e.LookBack; span.Within > 0 {
		row("repeats", "dropped within %v; repeats.within is %v", duration(span.Covered), duration(span.Within))
	}
	for _, gap := range e.LastGaps {
		row("gap", "%s", gap)
	}
	row("stats", "%d videos in %d shards, %d rebuilding; lag %d", *cmp.Or(s.Stats.Videos, &s.Stats.Rows), s.Stats.Shards, s.Stats.Rebuilding, s.Stats.Lag)
	for _, f := range s.Features.On {
		switch {
		case !f.Counted:
			row("feature", "%s: not counted by every shard yet", f.Name)
		case f.Since == nil:
			row("feature", "%s: nothing is missing", f.Name)
		default:
			row("feature", "%s: counted since %s", f.Name, f.Since.Format(time.RFC3339))
		}
	}
	if s.Features.FillIn != "" {
		row("fill in", "`%s` counts earlier events; if the topics hold less, it names the earliest time", s.Features.FillIn)
	}
	if u := s.Stats.Unknown; u.Videos > 0 || u.Dropped > 0 {
		row("unknown ids", "%d have events and are not in the catalogue; %d counts dropped", u.Videos, u.Dropped)
	}
	if serving, err := index.Serving(s.Index.Targets); err == nil {
		due := s.Index.Due
		row("index", "%s; due: %d catalog, %d stats, %d decay, %d fill", serving.Name, due["catalog"], due["stats"], due["decay"], due["fill"])
	}
	for _, fill := range s.Index.Fills {
		row("filling", "%s: %d of %d videos", fill.Index, fill.Done, fill.Total)
	}
	for _, worker := range slices.Sorted(maps.Keys(s.Groups)) {
		row(worker, "lag %d", s.Groups[worker].Lag)
	}
	row("dead letters", "%d", s.DeadLetters)
	for _, p := range s.Processes {
		row("process", "%s pid %d: %s", p.Host, p.PID, strings.Join(p.Workers, " "))
	}
	if len(s.Processes) == 0 {
		row("process", "none is running")
	}
	// Every partition of a worker may give the same reason, which is printed once.
	said := map[[2]string]bool{}
	for i, p := range slices.Concat(s.Problems, s.Warnings) {
		kind := "problem"
		switch {
		case said[[2]string{p.Worker, p.Reason}]:
			continue
		case i >= len(s.Problems):
			kind = "warning"
		case p.Stopped:
			kind = "stopped"
		case p.Stalled:
			kind = "stalled"
		}
		said[[2]string{p.Worker, p.Reason}] = true
		row(kind, "%s: %s", p.Worker, p.Reason)
	}
	return strings.Join(lines, "\n")
}
