package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// singleTable compares this checkout's capture with an earlier commit's, on the work of capture_cpu and dump_cpu.
// Each ratio is of two neighbouring runs, and the two binaries take turns to go first.
func (r *rig) singleTable(ctx context.Context) error {
	baseline, err := r.buildBaseline(ctx, r.baseline)
	if err != nil {
		return err
	}
	t, err := r.newTable(ctx, r.rows/4)
	if err != nil {
		return err
	}
	binaries, positioned := [2]string{binary, baseline}, make([][2]*deployment, r.runs)
	for run := range positioned {
		for i, binary := range binaries {
			if positioned[run][i], err = t.positionFreshet(ctx, binary); err != nil {
				return err
			}
		}
	}
	if err := t.insert(ctx); err != nil {
		return err
	}
	compare := func(name string, first int, from [2]*deployment) (err error) {
		var rates [2]float64
		for _, i := range []int{first, 1 - first} {
			if rates[i], err = t.captureRate(ctx, "", binaries[i], from[i]); err != nil {
				return err
			}
		}
		r.report.figure(name, "times", rates[0]/rates[1])
		return nil
	}
	for run := 0; run < r.runs && err == nil; run++ {
		err = errors.Join(compare("single_table_capture", run%2, positioned[run]), compare("single_table_dump", run%2, [2]*deployment{}))
	}
	return err
}

// buildBaseline builds an earlier commit, unless an earlier invocation has, and returns the binary's path.
func (r *rig) buildBaseline(ctx context.Context, name string) (path string, err error) {
	run := func(dir string, command ...string) string {
		if err != nil {
			return ""
		}
		cmd := exec.CommandContext(ctx, command[0], command[1:]...)
		cmd.Dir, cmd.Env, cmd.Stderr = dir, buildEnv(), os.Stderr
		out, failure := cmd.Output()
		if failure != nil {
			err = fmt.Errorf("build the commit %s: %s: %w", name, cmd, failure)
		}
		return strings.TrimSpace(string(out))
	}
	commit := run(".", "git", "rev-parse", "--verify", "--end-of-options", name+"^{commit}")
	if err == nil {
		path, err = filepath.Abs(binary + "-" + commit)
	}
	if _, missing := os.Stat(path); missing != nil {
		run(".", "git", "archive", "--prefix="+commit+"/", "--output="+r.path("baseline.tar"), commit)
		run(r.dir, "tar", "-xf", "baseline.tar")
		run(r.path(commit), "go", "build", "-buildvcs=false", "-o", path, "./cmd/freshet")
	}
	return path, err
}
