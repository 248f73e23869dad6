package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	buildPeer = "scripts/bench/peers/build"
	// tick is the unit of CPU time in /proc.
	tick = 10 * time.Millisecond
	// largeHeap is a heap size, in MiB, with which no peer spends much time collecting garbage.
	largeHeap = 3072
)

// process is a running contender. It is killed when its scope ends.
type process struct {
	name string
	cmd  *exec.Cmd
	jvm  bool
	// listen is Freshet's HTTP address.
	listen string
	ended  chan struct{}

	mu     sync.Mutex
	output []byte
}

// start runs a command as the process p, and returns p.
func (r *rig) start(p *process, env []string, command ...string) (*process, error) {
	p.cmd, p.ended = exec.Command(command[0], command[1:]...), make(chan struct{})
	p.cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "FRESHET_") }), env...)
	p.cmd.Stdout, p.cmd.Stderr = p, p
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // ProcessState has the outcome
		close(p.ended)
	}()
	r.cleanup(func(context.Context) error { p.signal(syscall.SIGKILL); return nil })
	return p, nil
}

// java starts a peer. If heap is 0, the peer gets a large heap and the garbage collector that uses the least CPU.
// Otherwise it gets that many MiB, and the collector that needs the least memory.
func (r *rig) java(ctx context.Context, name, project string, heap int, args ...string) (*process, error) {
	if r.classpaths[project] == "" {
		build := exec.CommandContext(ctx, buildPeer, project)
		build.Stderr = os.Stderr
		out, err := build.Output()
		if err != nil {
			return nil, fmt.Errorf("build the %s peer: %w", project, err)
		}
		r.classpaths[project] = strings.TrimSpace(string(out))
	}
	command := []string{
		"java", "-cp", r.classpaths[project], "-Djava.io.tmpdir=" + r.dir, "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
		"-XX:+ExitOnOutOfMemoryError", "-XX:-UsePerfData", "-XX:-UseDynamicNumberOfCompilerThreads",
	}
	var env []string
	if heap == 0 {
		command = append(command, "-XX:+UseParallelGC", "-Xms"+itoa(largeHeap)+"m", "-Xmx"+itoa(largeHeap)+"m", "-Xmn2g", "-XX:+UseTransparentHugePages")
	} else {
		command, env = append(command, "-XX:+UseSerialGC", "-Xmx"+itoa(heap)+"m"), []string{"MALLOC_ARENA_MAX=1"}
	}
	if name == "flink-redis" && !r.tiny { // live traffic would take minutes to touch the heap, and pay for that while it is measured
		command = append(command, "-XX:+AlwaysPreTouch")
	}
	if r.tiny {
		command = append(command, "-XX:TieredStopAtLevel=1")
	}
	return r.start(&process{name: name, jvm: true}, env, append(command, args...)...)
}

// Write keeps the end of the process's output.
func (p *process) Write(b []byte) (int, error) {
	const keep = 16 << 10
	p.mu.Lock()
	defer p.mu.Unlock()
	p.output = append(p.output, b...)
	if len(p.output) > 4*keep {
		p.output = slices.Delete(p.output, 0, len(p.output)-keep)
	}
	return len(b), nil
}

func (p *process) recentOutput() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return string(p.output)
}

// read returns the greatest N that a peer has printed in a complete line of the form "read N", or 0.
func (p *process) read() (last int64, _ error) {
	for line := range strings.Lines(p.recentOutput()) {
		if number, ok := strings.CutPrefix(line, "read "); ok && strings.HasSuffix(number, "\n") {
			n, _ := strconv.ParseInt(strings.TrimSpace(number), 10, 64) // any other text counts as 0
			last = max(last, n)
		}
	}
	return last, nil
}

// signal sends a signal that ends the process, and waits for that.
func (p *process) signal(s syscall.Signal) {
	_ = p.cmd.Process.Signal(s) // it may have ended already
	<-p.ended
}

// check reports whether the process has ended, and returns an error if it failed.
func (p *process) check() (ended bool, err error) {
	select {
	case <-p.ended:
		if !p.cmd.ProcessState.Success() {
			err = p.withOutput(fmt.Errorf("%s", p.cmd.ProcessState))
		}
		return true, err
	default:
		return false, nil
	}
}

// until polls for a condition that the process should bring about.
func (p *process) until(ctx context.Context, what string, holds func() (bool, error)) error {
	return p.withOutput(until(ctx, what, func() (bool, error) {
		if ended, _ := p.check(); ended {
			return false, fmt.Errorf("%s before %s", p.cmd.ProcessState, what)
		}
		return holds()
	}))
}

// withOutput adds the end of the process's output to an error. p is nil for a contender that runs inside this program.
func (p *process) withOutput(err error) error {
	if err == nil || p == nil {
		return err
	}
	output := p.recentOutput()
	return fmt.Errorf("%s: %w\n%s", p.name, err, output[max(0, len(output)-6000):])
}

// usage is what a process has used so far.
type usage struct {
	// cpu leaves out a JVM's compiler threads. collecting is the part of it that the serial garbage collector used.
	cpu, collecting time.Duration
	peakMiB         float64
}

// usage reads /proc, and reports false once the process has gone.
func (p *process) usage() (u usage, ok bool) {
	dir := "/proc/" + itoa(p.cmd.Process.Pid)
	status, _ := os.ReadFile(dir + "/status") // an ended process has no VmHWM
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	if _, err := fmt.Sscan(rest, &u.peakMiB); err != nil {
		return u, false
	}
	u.peakMiB /= 1024
	if p.jvm {
		threads, _ := filepath.Glob(dir + "/task/*/stat") // the pattern is well formed
		for _, thread := range threads {
			if name, cpu := readStat(thread); strings.Contains(name, "CompilerThre") {
				u.cpu -= cpu
			} else if name == "VM Thread" {
				u.collecting = cpu
			}
		}
	}
	name, cpu := readStat(dir + "/stat")
	u.cpu += cpu
	return u, name != ""
}

// readStat returns the name and the user and system time in a stat file, or nothing if it has gone.
func readStat(path string) (name string, cpu time.Duration) {
	data, _ := os.ReadFile(path)
	open, end := bytes.IndexByte(data, '('), bytes.LastIndexByte(data, ')')
	if open < 0 || end < open {
		return "", 0
	}
	const user, system = 11, 12
	for _, field := range strings.Fields(string(data[end+1:]))[user : system+1] {
		ticks, _ := strconv.Atoi(field) // the kernel writes numbers
		cpu += time.Duration(ticks) * tick
	}
	return string(data[open+1 : end]), cpu
}
