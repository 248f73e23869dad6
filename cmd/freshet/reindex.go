package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"freshet/internal/health"
	"freshet/internal/ops/status"
	"freshet/pipelines/capture"
	"freshet/pipelines/capture/dump"
	"freshet/pipelines/jobs/reindex"
)

func newReindexCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reindex",
		Short: "Build a new index beside the serving one, verify it and move the alias",
		Long: "Build a new index beside the serving one, verify it and move the alias.\n\n" +
			"The workers must be running. An interrupted reindex goes on from where it was when it is run again.\n" +
			"The old index is kept current, for --rollback, until --drop-old or the next reindex.",
	}
	flags := cmd.Flags()
	noSwap := flags.Bool("no-swap", false, "stop before moving the alias; run again to move it")
	force := flags.Bool("force", false, "move the alias even if differences remain or, with --rollback, the old index is behind")
	rollback := flags.Bool("rollback", false, "move the alias back to the index that served before")
	abort := flags.Bool("abort", false, "give up an unfinished reindex and drop its index")
	dropOld := flags.Bool("drop-old", false, "drop the indices that no longer serve")
	cmd.MarkFlagsMutuallyExclusive("no-swap", "rollback", "abort", "drop-old")
	settingFlag(flags, "elasticsearch.shards", "shards", "the `number` of shards of the new index (default elasticsearch.shards)")
	show := jsonFlag(cmd)
	return asJob(cmd, func(ctx context.Context, j job) error {
		rebuild, err := j.rebuilder()
		if err != nil {
			return err
		}
		rebuild.NoSwap, rebuild.Force = *noSwap, *force
		run := rebuild.Run
		switch {
		case *rollback:
			run = rebuild.Rollback
		case *abort:
			run = rebuild.Abort
		case *dropOld:
			run = rebuild.DropOld
		}
		result, err := run(ctx)
		if err != nil && ctx.Err() != nil {
			return fmt.Errorf("stopped before the end (%w); run the same command again to go on", err)
		} else if err != nil {
			return err
		}
		j.steps.done()
		return cmp.Or(show(result, describeReindex(result)), duplicateIn(rebuild.Verify))
	})
}

func (j job) rebuilder() (*reindex.Job, error) {
	verifier, err := j.verifier()
	if err != nil {
		return nil, err
	}
	c := j.config
	shape, err := json.Marshal([]any{
		j.logID, c.Videos, c.MySQL.Tables, c.Counters(), c.Elasticsearch.Shards, c.Elasticsearch.Replicas, c.Elasticsearch.RefreshInterval,
	})
	sum := sha256.Sum256(shape)
	rebuild := &reindex.Job{
		Log: j.log, Store: j.store, Index: j.index, Observer: verifier.Observer, Verify: verifier,
		Identity: hex.EncodeToString(sum[:12]), SharedFormat: len(c.Elasticsearch.Addresses) > 0, Waiting: j.steps.waiting, Progress: j.steps.set,
	}
	if source := verifier.Source; source != nil {
		rebuild.Dump = &dump.Job{Settings: c.Dump, Source: source, Log: j.log, Store: j.store}
		rebuild.MendGap = j.mendGap
	}
	return rebuild, err
}

// resumeTimeout is how long a stopped capture worker gets to notice that its gap is mended, and to announce that.
const resumeTimeout = 15 * time.Second

// mendGap lets a capture worker that has stopped at a gap in the binlog go on, and waits for it to catch up.
// It returns the reload generation.
func (j job) mendGap(ctx context.Context) (string, error) {
	progress, err := j.captureProgress()
	if err != nil {
		return "", err
	}
	generation, mended, err := progress.MendGap(ctx)
	if err != nil {
		return "", err
	}
	// waitCaptured would give up at once while the worker is still listed as stopped.
	stopped := func(p status.Process) bool {
		return slices.ContainsFunc(p.Problems, func(p health.Problem) bool { return p.Worker == capture.Name && p.Stopped })
	}
	for began := time.Now(); mended && time.Since(began) < resumeTimeout && health.Sleep(ctx, 100*time.Millisecond); {
		if processes, _ := j.observer().Fleet.List(ctx); !slices.ContainsFunc(processes, stopped) { // a later wait reports a failure
			break
		}
	}
	// This also checks that the worker has this command's settings. The dump needs that, since it changes the serving index too.
	return generation, j.waitCaptured(ctx, j.steps.waiting)
}

func describeReindex(r reindex.Result) string {
	var lines []string
	line := func(when bool, format string, args ...any) {
		if when {
			lines = append(lines, fmt.Sprintf(format, args...))
		}
	}
	line(r.Resumed, "went on with an unfinished reindex")
	if d := r.Dumped; d != nil {
		line(true, "dumped %d rows, %d of them dead-lettered", d.Rows, d.Bad)
	}
	line(r.Checked != nil, "%s", r.Checked)
	line(r.Built != "" && r.Built != r.Serving, "%s is ready and kept current; run `freshet reindex` again to move the alias", r.Built)
	line(len(r.Dropped) > 0, "dropped %s", strings.Join(r.Dropped, ", "))
	line(r.Serving != "", "%s is serving", r.Serving)
	line(r.Serving == "", "no index is serving")
	line(r.Previous != "", "%s is kept current for `freshet reindex --rollback`, until `freshet reindex --drop-old`", r.Previous)
	return strings.Join(lines, "\n")
}
