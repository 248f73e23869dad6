package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"freshet/pipelines/jobs/verify"
)

func newVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Compare MySQL, the log, Redis and the index; exit 1 on a difference",
	}
	repair := cmd.Flags().Bool("repair", false, "mend what differs and check again; exit 1 only if a difference is left")
	name := cmd.Flags().String("index", "", "the `name` of the index to check (default the serving one)")
	show := jsonFlag(cmd)
	return asJob(cmd, func(ctx context.Context, j job) error {
		target, err := j.target(ctx, *name)
		if err != nil {
			return err
		}
		verifier, err := j.verifier()
		if err != nil {
			return err
		}
		verifier.Delivery = true
		run, remedy := verifier.Check, "`freshet verify --repair` mends them"
		if *repair {
			run, remedy = verifier.Repair, "look for documents that the index refused in the dead letters, or run `freshet reindex`"
		}
		report, err := run(ctx, target)
		if err != nil {
			return err
		}
		j.steps.done()
		if err := show(report, report.String()); err != nil {
			return err
		} else if report.Remaining() == 0 {
			return duplicateIn(verifier)
		}
		if report.Left != nil {
			report = *report.Left
		}
		switch lost := report.Counts[verify.InRedis][verify.Lost]; {
		case lost == report.Differences:
			return report.Delivery.Err()
		case lost > 0:
			remedy += "; no repair brings back the lost counts"
		}
		return fmt.Errorf("%d differences; %s", report.Remaining(), remedy)
	})
}
