package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"freshet/internal/health"
)

const (
	// releaseCommit is the first release, which the embedded default is compared with.
	releaseCommit = "424ec6d"
	// smallRate is the traffic of a small deployment, in events a second. It comes in smallPosts requests a second.
	smallRate, smallPosts = 200, 5
)

// standalone is one Freshet with its default settings, and so on the embedded backends.
type standalone struct {
	*process
	binary string
	// suffix ends the names of its results.
	suffix   string
	settings []string
}

// embedded compares this checkout's default deployment with the release's. The two run at the same
// time and get the same requests, so a change in the machine's speed hits both.
func (r *rig) embedded(ctx context.Context) error {
	release, err := r.buildBaseline(ctx, releaseCommit)
	if err != nil {
		return err
	}
	pair := [2]*standalone{{binary: binary}, {binary: release, suffix: "_release"}}
	end := r.scope()
	err = r.compareStandalones(ctx, pair)
	end()
	for i := 0; i < len(pair) && err == nil && r.brokers != ""; i++ {
		err = r.idleCommands(ctx, pair[i])
	}
	return err
}

func (r *rig) compareStandalones(ctx context.Context, pair [2]*standalone) error {
	videos := r.videos / 10
	for _, s := range pair {
		s.settings = []string{"--data_dir=" + r.path("embedded"+s.suffix)}
		if r.tiny {
			s.settings = append(s.settings, "--kafka.shards="+itoa(r.shards), "--window.flush_every=500ms")
		}
		if err := r.startStandalone(ctx, s); err != nil {
			return err
		}
		if err := s.load(ctx, videos); err != nil {
			return err
		}
	}
	random := rand.New(rand.NewPCG(3, 0))
	idle := func(length time.Duration) error { health.Sleep(ctx, length); return ctx.Err() }
	live := func(length time.Duration) error { return postLive(ctx, pair, random, videos, length) }
	// Each phase begins with a warm-up, in which the index finishes its merges or its limiter finds the rate.
	if err := r.comparePhase(ctx, "embedded_idle", pair, idle, r.steady/4, r.steady); err != nil {
		return err
	}
	if err := r.comparePhase(ctx, "embedded_live", pair, live, r.steady/2, 2*r.steady); err != nil {
		return err
	}
	for _, s := range pair {
		u, _ := s.usage() // if it has ended, the wait fails
		r.report.figure("embedded_memory"+s.suffix, "MiB", u.peakMiB)
		if err := s.wait(ctx); err != nil {
			return err
		}
	}
	return errors.Join(r.compareRestarts(ctx, "embedded_crash", pair, syscall.SIGKILL), r.compareRestarts(ctx, "embedded_restart", pair, syscall.SIGTERM))
}

// startStandalone returns once the process is ready.
func (r *rig) startStandalone(ctx context.Context, s *standalone) error {
	listen, err := freeAddress()
	if err != nil {
		return err
	}
	command := slices.Concat([]string{s.binary, "run", "--listen=" + listen}, s.settings)
	if r.profile != "" && s.binary == binary {
		command = append(command, "--pprof")
	}
	if s.process, err = r.start(&process{name: freshet + s.suffix, listen: listen}, nil, command...); err != nil {
		return err
	}
	return s.until(ctx, "it to be ready", func() (bool, error) {
		_, err := request(ctx, http.MethodGet, "http://"+listen+"/readyz", nil)
		return err == nil, nil
	})
}

// load posts the catalogue, and waits until it is searchable.
func (s *standalone) load(ctx context.Context, videos int) error {
	const perRequest = 20_000
	for first := 0; first < videos; first += perRequest {
		var lines bytes.Buffer
		for rank := first; rank < min(videos, first+perRequest); rank++ {
			if err := json.NewEncoder(&lines).Encode(videoOf(rank)); err != nil {
				return err
			}
		}
		// The release answers 503 if its disk stalls. A video may be posted twice.
		err := s.post(ctx, "/v1/videos", lines.Bytes())
		for try := 0; try < 3 && err != nil; try++ {
			err = s.post(ctx, "/v1/videos", lines.Bytes())
		}
		if err != nil {
			return err
		}
	}
	return s.wait(ctx)
}

// post sends JSON Lines, and fails unless every line is accepted.
func (s *standalone) post(ctx context.Context, path string, lines []byte) error {
	var receipt struct{ Accepted int }
	reply, err := request(ctx, http.MethodPost, "http://"+s.listen+path, bytes.NewReader(lines))
	if err == nil && (json.Unmarshal(reply, &receipt) != nil || receipt.Accepted != bytes.Count(lines, []byte("\n"))) {
		err = fmt.Errorf("POST %s: %.300s", path, reply)
	}
	return s.withOutput(err)
}

// wait returns once all that was posted is counted, stored and searchable.
func (s *standalone) wait(ctx context.Context) error {
	status := exec.CommandContext(ctx, s.binary, append([]string{"status", "--wait", "--timeout=" + patience.String()}, s.settings...)...)
	status.Env = []string{}
	if output, err := status.CombinedOutput(); err != nil {
		return s.withOutput(fmt.Errorf("status --wait: %w: %s", err, output))
	}
	return nil
}

// postLive sends both processes the same events at smallRate. Every video is as likely as any other, which gives the index the most work.
func postLive(ctx context.Context, pair [2]*standalone, random *rand.Rand, videos int, length time.Duration) error {
	for next, end := time.Now(), time.Now().Add(length); next.Before(end) && health.Sleep(ctx, time.Until(next)); next = next.Add(time.Second / smallPosts) {
		var lines []byte
		for range smallRate / smallPosts {
			e := randomEvent(random, time.Now().UnixMilli(), videos)
			e.video = videoNumber(random.IntN(videos))
			lines = append(append(lines, e.record("", 1).Value...), '\n')
		}
		if err := errors.Join(pair[0].post(ctx, "/v1/events", lines), pair[1].post(ctx, "/v1/events", lines)); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// work is the CPU seconds that a process has used, and the MiB that it has had the kernel write to the disk.
type work struct{ cpu, written float64 }

func (s *standalone) work() (w work, err error) {
	u, running := s.usage()
	counters, err := os.ReadFile("/proc/" + itoa(s.cmd.Process.Pid) + "/io")
	_, rest, _ := strings.Cut(string(counters), "\nwrite_bytes:")
	if _, unread := fmt.Sscan(rest, &w.written); err != nil || unread != nil || !running {
		return w, s.withOutput(errors.Join(errors.New("its use of the CPU and the disk cannot be read"), err))
	}
	return work{u.cpu.Seconds(), w.written / (1 << 20)}, nil
}

// comparePhase records what the two processes use while drive runs for the given length, after a warm-up.
func (r *rig) comparePhase(ctx context.Context, name string, pair [2]*standalone, drive func(time.Duration) error, warmUp, length time.Duration) error {
	if err := drive(warmUp); err != nil {
		return err
	}
	defer r.startProfile(ctx, pair[0].process, name)()
	var cpu, written [2]float64
	add := func(sign float64) error {
		for i, s := range pair {
			w, err := s.work()
			if err != nil {
				return err
			}
			cpu[i], written[i] = cpu[i]+sign*w.cpu, written[i]+sign*w.written
		}
		return nil
	}
	began := time.Now()
	if err := errors.Join(add(-1), drive(length), add(1)); err != nil {
		return err
	}
	elapsed := time.Since(began)
	r.recordPair(name+"_cpu", "% of a core", pair, cpu, 100/elapsed.Seconds())
	r.recordPair(name+"_writes", "MiB/min", pair, written, 1/elapsed.Minutes())
	return nil
}

// compareRestarts ends each process with a signal, and records what it takes from its next start until everything is searchable.
func (r *rig) compareRestarts(ctx context.Context, name string, pair [2]*standalone, end syscall.Signal) error {
	var seconds, cpu, written [2]float64
	for i, s := range pair {
		s.signal(end)
		began := time.Now()
		if err := r.startStandalone(ctx, s); err != nil {
			return err
		}
		if err := s.wait(ctx); err != nil {
			return err
		}
		w, err := s.work()
		if err != nil {
			return err
		}
		seconds[i], cpu[i], written[i] = time.Since(began).Seconds(), w.cpu, w.written
	}
	r.recordPair(name, "s", pair, seconds, 1)
	r.recordPair(name+"_cpu", "CPU-s", pair, cpu, 1)
	r.recordPair(name+"_writes", "MiB", pair, written, 1)
	return nil
}

// recordPair records both figures, times a scale, and this checkout's as a share of the release's.
func (r *rig) recordPair(name, unit string, pair [2]*standalone, values [2]float64, scale float64) {
	for i, s := range pair {
		r.report.figure(name+s.suffix, unit, values[i]*scale)
	}
	if values[1] > 0 {
		r.report.figure(name+"_ratio", "times", values[0]/values[1])
	}
}

// idleCommands records the commands a second that an idle process makes a real Redis run, those within scripts included.
// The server counts them, so nothing else may use it meanwhile.
func (r *rig) idleCommands(ctx context.Context, s *standalone) error {
	defer r.scope()()
	id := r.name()
	s.settings = []string{"--data_dir=" + r.path(id), "--kafka.shards=" + itoa(r.shards), "--redis.addrs=" + r.redisAddr, "--redis.prefix=" + id}
	if err := r.startStandalone(ctx, s); err != nil {
		return err
	}
	if err := s.load(ctx, 1000); err != nil {
		return err
	}
	var counts [2]float64
	length := r.steady / 4
	for i, pause := range []time.Duration{length / 4, length} {
		health.Sleep(ctx, pause)
		info := r.redis.InfoMap(ctx, "stats")
		var err error
		if counts[i], err = strconv.ParseFloat(info.Item("Stats", "total_commands_processed"), 64); err != nil {
			return errors.Join(info.Err(), err)
		}
	}
	r.report.figure("idle_redis_commands"+s.suffix, "commands/s", (counts[1]-counts[0])/length.Seconds())
	return nil
}
