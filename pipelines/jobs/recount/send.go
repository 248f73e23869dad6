package recount

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/shardstate/viewers"
	"freshet/internal/video"
	"freshet/pipelines/jobs/behaviour"
	"freshet/sinks/topics/deltas"
	"freshet/window"
)

// ErrOvertaken means that a later recount has made the shards ignore the rest of this one.
var ErrOvertaken = errors.New("another recount has started, so the rest of this one was ignored; nothing was counted twice, and it can be run again afterwards")

// send works out the corrections, notes them in the report, and has the shards apply them.
func (p *pass) send(ctx context.Context) error {
	p.report.notePass(p)
	// last has the sequence id of the last delta of each shard that gets any.
	last, done := map[int]video.SequenceID{}, int64(0)
	var filled []*kgo.Record
	for n, t := range p.targets {
		p.Progress("sending the corrections", done, int64(len(p.targets)))
		done++
		whole, err := p.readLater(ctx, n, t)
		if err != nil {
			return err
		}
		filled = append(filled, p.fill(n, t, whole)...)
		all, err := p.correct(t)
		if err != nil {
			return err
		}
		t.figures = figures{}
		if p.DryRun {
			continue
		}
		if err := p.produce(ctx, n, t, all, last); err != nil {
			return err
		}
		again, err := p.viewersMeanwhile(ctx, n, t, all)
		if err != nil {
			return err
		}
		if err := p.produce(ctx, n, t, again, last); err != nil {
			return err
		}
	}
	if p.DryRun {
		return nil
	}
	// A shard is told that it has every event only once it is known to have applied the corrections.
	if err := p.confirm(ctx, last); err != nil || filled == nil {
		return err
	}
	if err := p.Log.Produce(ctx, filled...); err != nil {
		return err
	}
	return p.confirm(ctx, last)
}

// produce sends a shard its next deltas, and notes the sequence id of the last.
func (p *pass) produce(ctx context.Context, n int, t *target, all [][]window.Pane, last map[int]video.SequenceID) error {
	h := p.headerFor(t)
	h.SequenceID = cmp.Or(last[n], h.SequenceID)
	var records []*kgo.Record
	for _, panes := range all {
		h.SequenceID.Seq++
		records, last[n] = append(records, deltas.Correction(p.Log.Topics.Deltas, n, h, panes)), h.SequenceID
	}
	return p.Log.Produce(ctx, records...)
}

// scanLater visits the commands and the deltas from beyond the cut that a shard has been sent since the last call.
func (p *pass) scanLater(ctx context.Context, n int, t *target, visit func(*deltas.Delta)) (err error) {
	t.unread, err = p.Log.ScanFrom(ctx, kafka.Partition{Topic: p.Log.Topics.Deltas, Number: int32(n)}, t.unread, func(record *kgo.Record) error {
		// The stats worker reports a delta that does not decode.
		if delta, err := deltas.Decode(record.Value); err == nil && (delta.IsCommand() || p.beyondCut(record)) {
			visit(&delta)
		}
		return nil
	})
	return err
}

// readLater reads the deltas from beyond the cut that a shard has been sent by now, and takes their viewers.
// It returns those of the job's options that have missed no event since the cut.
func (p *pass) readLater(ctx context.Context, n int, t *target) (options []string, err error) {
	options = p.Features.Options()
	if len(options) == 0 {
		return nil, nil
	}
	err = p.scanLater(ctx, n, t, func(delta *deltas.Delta) {
		options = slices.DeleteFunc(options, func(id string) bool { return !delta.IsCommand() && !slices.Contains(delta.Options, id) })
		for _, pane := range delta.Panes {
			switch key := video.ParseKey(pane.Key); {
			case key.Kind == video.MissedKind:
				options = slices.DeleteFunc(options, func(id string) bool { return id == string(key.ID) })
			case key.Kind == video.ViewersKind && t.viewers[string(key.ID)] != nil && viewers.Valid(key):
				t.viewers[string(key.ID)].AddLater(key, pane.Minute)
			}
		}
	})
	return options, err
}

// viewersMeanwhile returns, as deltas, the viewers who came between readLater and the corrections of their videos' sketches.
// One whom the old sketch had by mistake has left it unchanged, so the shard has replaced it with one that lacks them.
// Adding a viewer twice changes nothing.
func (p *pass) viewersMeanwhile(ctx context.Context, n int, t *target, sent [][]window.Pane) ([][]window.Pane, error) {
	corrected := map[string]bool{}
	for _, panes := range sent {
		for _, pane := range panes {
			if key := video.ParseKey(pane.Key); key.Kind == video.SketchKind {
				corrected[string(key.ID)] = true
			}
		}
	}
	if len(corrected) == 0 {
		return nil, nil
	}
	var again packer
	err := p.scanLater(ctx, n, t, func(delta *deltas.Delta) {
		for _, pane := range delta.Panes {
			if key := video.ParseKey(pane.Key); key.Kind == video.ViewersKind && corrected[string(key.ID)] && viewers.Valid(key) {
				again.add([]window.Pane{{Key: slices.Clone(pane.Key), Minute: pane.Minute}})
			}
		}
	})
	return again.deltas, err
}

// fill returns the delta, if one is due, that tells a shard that it has every event from the span's start on under
// some options. That delta has no source, which makes it a command: it changes nothing about the other options.
func (p *pass) fill(n int, t *target, options []string) []*kgo.Record {
	first := max(1, p.span.from) // 0 would mean no minute
	options = slices.DeleteFunc(options, func(id string) bool { return t.since[id] <= first })
	if p.Video != "" || !p.Until.IsZero() || len(options) == 0 {
		return nil
	}
	for _, id := range options {
		p.report.Filled = withName(p.report.Filled, video.OptionName(id))
	}
	h := deltas.Header{Clock: p.clock, Counters: p.Counters, Options: options, Filled: first}
	return []*kgo.Record{deltas.Correction(p.Log.Topics.Deltas, n, h, nil)}
}

// confirm waits until the shards have read all that was sent, and checks that they applied the given deltas.
func (p *pass) confirm(ctx context.Context, last map[int]video.SequenceID) error {
	ends, err := p.Log.Ends(ctx, p.Log.Topics.Deltas)
	if err != nil {
		return err
	}
	return behaviour.Until(ctx, p.waiting, func() (string, error) {
		states, err := p.Store.States(ctx)
		if err != nil {
			return fmt.Sprintf("waiting for Redis (%v)", err), nil
		}
		for partition, end := range ends {
			n := int(partition.Number)
			if _, ours := p.targets[n]; !ours {
				continue
			}
			if head := states[n].Head; head.LogID != p.LogID || head.Offsets.Deltas < end {
				return "waiting for stats to apply the corrections", nil
			}
			switch applied := states[n].SequenceIDs[p.header.Source].SequenceID; {
			case applied.Start > p.header.SequenceID.Start:
				return "", ErrOvertaken
			case applied.Seq < last[n].Seq:
				return "", fmt.Errorf("kafka has lost some of the corrections of shard %d: run the recount again", n)
			}
		}
		return "", nil
	})
}
