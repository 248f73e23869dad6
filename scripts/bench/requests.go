package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// busyClients is how many requests are in flight while a rate is measured. Waits are measured with one.
	busyClients = 4
	// turns is how often two servers take turns within a run, so that a change in the machine's load hits both.
	turns = 10
)

var keepAlive = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: busyClients, DisableCompression: true}}

// server is a process that answers POST /v1/features, with the requests to send it and the size of its first reply.
type server struct {
	*process
	bodies     [][]byte
	replyBytes int
}

func (s *server) url() string { return "http://" + s.listen + "/v1/features" }

// served sums up a server's turns in one run.
type served struct {
	requests     float64
	elapsed, cpu time.Duration
	waits        []float64
}

// compareServers records the rates and waits of Freshet and of the bare handler, and the ratio of their rates within each run.
func (r *rig) compareServers(ctx context.Context, name string, pair [2]*server) error {
	names, turn := [2]string{name, name + "_bare"}, r.stretch/turns
	if r.tiny {
		turn = 10 * time.Millisecond
	}
	for _, s := range pair {
		if err := s.takeTurn(ctx, turn, new(served)); err != nil { // a warm-up
			return err
		}
	}
	defer r.startProfile(ctx, pair[0].process, name)()
	for range r.runs {
		var sums [2]served
		for i := range 2 * turns {
			if err := pair[i%2].takeTurn(ctx, turn, &sums[i%2]); err != nil {
				return err
			}
		}
		var rates [2]float64
		for i, sum := range sums {
			rates[i] = sum.requests / sum.elapsed.Seconds()
			r.report.figure(names[i]+"_rate", "requests/s", rates[i])
			r.report.figure(names[i]+"_cpu", "CPU-s/request", sum.cpu.Seconds()/sum.requests)
			r.report.percentiles(names[i], sum.waits)
			r.report.figure(names[i]+"_reply", "bytes", float64(pair[i].replyBytes))
		}
		r.report.figure(name+"_ratio", "times", rates[0]/rates[1])
	}
	return nil
}

// takeTurn keeps the server busy for a while, and then sends it one request at a time for as long.
func (s *server) takeTurn(ctx context.Context, length time.Duration, sum *served) error {
	var sent atomic.Int64
	var clients errgroup.Group
	before, _ := s.usage() // if it has ended, the requests fail
	began := time.Now()
	for range busyClients {
		clients.Go(func() error { return s.post(ctx, length, &sent, func(time.Duration) {}) })
	}
	if err := clients.Wait(); err != nil {
		return s.withOutput(err)
	}
	sum.elapsed += time.Since(began)
	after, _ := s.usage()
	sum.requests, sum.cpu = sum.requests+float64(sent.Load()), sum.cpu+after.cpu-before.cpu
	return s.withOutput(s.post(ctx, length, &sent, func(wait time.Duration) { sum.waits = append(sum.waits, wait.Seconds()) }))
}

// post sends one request after another, and reads each reply to its end without looking at it.
func (s *server) post(ctx context.Context, length time.Duration, sent *atomic.Int64, answered func(wait time.Duration)) error {
	buffer := make([]byte, 256<<10)
	for end := time.Now().Add(length); ; {
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url(), bytes.NewReader(s.bodies[int(sent.Add(1))%len(s.bodies)]))
		if err != nil {
			return err
		}
		began := time.Now()
		resp, err := keepAlive.Do(req)
		if err != nil {
			return err
		}
		for err == nil {
			_, err = resp.Body.Read(buffer)
		}
		_ = resp.Body.Close() // the read has reported any failure
		if err != io.EOF || resp.StatusCode != http.StatusOK {
			return fmt.Errorf("POST %s: %s: %w", s.url(), resp.Status, err)
		}
		answered(time.Since(began))
		if time.Now().After(end) {
			return nil
		}
	}
}
