//go:build example

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"freshet/internal/testing/testbed"
)

// A block of commands may be followed by a block with what they print.
var blocks = regexp.MustCompile("(?s)```sh\n(.*?)```\n(?:\n```(?:text|json)\n(.*?)```\n)?")

// matches reports whether a text is what the page shows, in which spacing is free and … stands for anything.
func matches(text, shown string) bool {
	squeeze := func(s string) string { return strings.Join(strings.Fields(s), "") }
	return regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(squeeze(shown)), "…", ".*") + "$").MatchString(squeeze(text))
}

func shell(ctx context.Context, commands string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "bash", "-e", "-o", "pipefail", "-c", commands)
	cmd.Dir = testbed.Root()
	return cmd
}

// The first block stays running, as it does in the reader's first terminal.
func TestTheTutorialDoesWhatItSays(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(testbed.Root(), "docs/tutorial.md"))
	testbed.Check(t, err)
	steps := blocks.FindAllStringSubmatch(string(page), -1)
	if len(steps) < 6 {
		t.Fatalf("the page has %d blocks of commands", len(steps))
	}
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	testbed.Check(t, err)
	printed := func() string {
		text, _ := os.ReadFile(log.Name())
		return string(text)
	}
	first, ended := shell(context.Background(), steps[0][1]), make(chan error, 1)
	first.Stdout, first.Stderr, first.SysProcAttr = log, log, &syscall.SysProcAttr{Setpgid: true}
	testbed.Check(t, first.Start())
	go func() { ended <- first.Wait(); close(ended) }()
	defer func() {
		_ = syscall.Kill(-first.Process.Pid, syscall.SIGINT) // Ctrl-C
		if <-ended; t.Failed() {
			t.Log(printed())
		}
	}()
	for deadline := time.After(10 * time.Minute); !strings.Contains(printed(), "running"); {
		select {
		case err := <-ended:
			t.Fatalf("%s ended: %v", steps[0][1], err)
		case <-deadline:
			t.Fatalf("%s has not started Freshet", steps[0][1])
		case <-time.After(200 * time.Millisecond):
		}
	}

	var environment string
	for _, step := range steps[1:] {
		ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
		cmd, stderr := shell(ctx, environment+step[1]), new(strings.Builder)
		cmd.Stderr = stderr
		out, err := cmd.Output()
		if cancel(); err == nil && step[2] != "" && !matches(string(out), step[2]) {
			err = fmt.Errorf("the page shows\n%s", step[2])
		}
		if err != nil {
			t.Errorf("%sprinted\n%s%s\nbut %v", step[1], out, stderr, err)
		}
		environment += strings.Join(regexp.MustCompile(`(?m)^export .*\n`).FindAllString(step[1], -1), "")
	}
}
