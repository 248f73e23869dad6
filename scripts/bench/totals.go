package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"slices"
	"time"

	"freshet/internal/video"
	"freshet/sinks/topics/deltas"
)

type (
	pane struct {
		video  string
		minute int64
	}
	counts [video.Builtin]int64
)

func (c counts) plus(more counts) counts {
	for i, n := range more {
		c[i] += n
	}
	return c
}

// totals are per-minute counts, and how many events went into them.
type totals struct {
	panes  map[pane]counts
	events int64
}

func newTotals() *totals { return &totals{panes: map[pane]counts{}} }

func (t *totals) add(p pane, more counts) {
	if more == (counts{}) {
		return
	}
	t.panes[p] = t.panes[p].plus(more)
	t.events += video.Events(more[:])
}

// addDelta adds an output record. The peers write Freshet's format.
func (t *totals) addDelta(value []byte) error {
	delta, err := deltas.Decode(value)
	for _, p := range delta.Panes {
		t.add(pane{string(p.Key), p.Minute}, counts(p.Counts))
	}
	return err
}

// differ describes one difference from the wanted totals, if there is any.
func (t *totals) differ(want *totals) error {
	for _, side := range []*totals{want, t} {
		for p := range side.panes {
			if t.panes[p] != want.panes[p] {
				return fmt.Errorf("video %s has %v in minute %d, and should have %v", p.video, t.panes[p], p.minute, want.panes[p])
			}
		}
	}
	return nil
}

// checkInput writes the KuaiRand log and then generated events to a topic. It also returns their correct totals.
func (r *rig) checkInput(ctx context.Context) (input, *totals, error) {
	generated := slices.Collect(traffic(r.check, r.videos, 1))
	events, err := kuairand(r.check, time.UnixMilli(generated[0].arrival-disorderMS))
	if errors.Is(err, fs.ErrNotExist) && os.Getenv("CI") == "" {
		log.Printf("checking generated events only: %v", err)
	} else if err != nil {
		return input{}, nil, err
	}
	log.Printf("totals: %d events of KuaiRand and %d generated", len(events), len(generated))
	events = append(events, generated...)
	want := newTotals()
	for _, e := range events {
		want.add(e.pane(), e.counts())
	}
	in, err := r.newInput(ctx, partitions, len(events), slices.Values(events))
	return in, want, err
}

// compare reads a job's output until it accounts for every event and no more arrives. It then compares the totals.
func (r *rig) compare(ctx context.Context, j *job, want *totals) error {
	starts, err := r.kafka.Starts(ctx, j.output)
	if err != nil {
		return err
	}
	reader := r.kafka.Read(starts)
	defer reader.Close()
	got, codecs := newTotals(), map[uint8]int{}
	for heard := time.Now(); time.Since(heard) < patience; {
		records, err := reader.Next(ctx, 300*time.Millisecond)
		for _, record := range records {
			if !record.Attrs.IsControl() {
				err, heard = errors.Join(err, got.addDelta(record.Value)), time.Now()
				codecs[record.Attrs.CompressionType()]++
			}
		}
		if _, failure := j.check(); err != nil || failure != nil {
			return errors.Join(err, failure)
		}
		if len(records) == 0 && got.events >= want.events {
			break
		}
	}
	if err := got.differ(want); err != nil {
		return j.withOutput(err)
	}
	log.Printf("totals: all %d of %s's panes are right; its records, by codec: %v", len(got.panes), j.name, codecs)
	return nil
}
