package recount

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/video"
	"freshet/sinks/topics/deltas"
	"freshet/window"
)

// panesPerDelta ends a delta after the present video. All of a video's corrections are in one delta, so that no reader sees only some.
const panesPerDelta = 512

// ErrOvertaken means that a later recount has made the shards ignore the rest of this one.
var ErrOvertaken = errors.New("another recount has started, so the rest of this one was ignored; nothing was counted twice, and it can be run again afterwards")

// send works out the corrections, notes them in the report, and has the shards apply them.
func (p *pass) send(ctx context.Context) error {
	p.report.notePass(p)
	byShard := map[int][]window.Pane{}
	for pane := range p.panes.All() {
		n := video.ShardOf(pane.Key, p.Log.Shards())
		byShard[n] = append(byShard[n], pane)
	}
	// last has the sequence id of the last delta of each shard that gets any.
	last, done := map[int]video.SequenceID{}, int64(0)
	for n, panes := range byShard {
		p.Progress("sending the corrections", done, int64(len(byShard)))
		done++
		all := p.correct(panes)
		if p.DryRun {
			continue
		}
		h := p.header
		h.Clock = p.clock // the shard then trims the minutes that stand for the rest of their hour
		var records []*kgo.Record
		for _, corrections := range all {
			h.SequenceID.Seq++
			records, last[n] = append(records, deltas.Correction(p.Log.Topics.Deltas, n, h, corrections)), h.SequenceID
		}
		if err := p.Log.Produce(ctx, records...); err != nil {
			return err
		}
	}
	if p.DryRun {
		return nil
	}
	return p.confirm(ctx, last)
}

// correct returns new minus old for the panes in which they differ, split into deltas.
func (p *pass) correct(panes []window.Pane) (all [][]window.Pane) {
	slices.SortFunc(panes, func(a, b window.Pane) int { return bytes.Compare(a.Key, b.Key) })
	width := len(p.Counters)
	for len(panes) > 0 {
		id, sums := panes[0].Key, make([]int64, 2*width)
		var corrections []window.Pane
		for ; len(panes) > 0 && bytes.Equal(panes[0].Key, id); panes = panes[1:] {
			pane, difference := panes[0], make([]int64, width)
			for c, n := range pane.Counts {
				sums[c] += n
			}
			if slices.Equal(pane.Counts[:width], pane.Counts[width:]) {
				continue
			}
			for c := range difference {
				difference[c] = pane.Counts[width+c] - pane.Counts[c]
			}
			corrections = append(corrections, window.Pane{Key: id, Minute: pane.Minute, Counts: difference})
		}
		if corrections == nil {
			continue
		}
		p.report.noteChange(string(id), p.Counters, sums[:width], sums[width:])
		if len(all) == 0 || len(all[len(all)-1]) >= panesPerDelta {
			all = append(all, nil)
		}
		all[len(all)-1] = append(all[len(all)-1], corrections...)
	}
	return all
}

// confirm waits until the shards have read all that was sent, and checks that they applied the given deltas.
func (p *pass) confirm(ctx context.Context, last map[int]video.SequenceID) error {
	ends, err := p.Log.Ends(ctx, p.Log.Topics.Deltas)
	if err != nil {
		return err
	}
	return p.until(ctx, func() (string, error) {
		states, err := p.Store.States(ctx)
		if err != nil {
			return fmt.Sprintf("waiting for Redis (%v)", err), nil
		}
		for partition, end := range ends {
			n := int(partition.Number)
			if _, ours := p.replicas[n]; !ours {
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
