package training

import (
	"context"
	"errors"

	"freshet/internal/features"
	"freshet/internal/video"
	"freshet/window"
)

// examplesAtOnce bounds the exposures whose features are read in one call.
const examplesAtOnce = 512

var errPastUntil = errors.New("no later event matters")

// example is one exposure, with all that its row is made of.
type example struct {
	*video.Event
	// segments has, for each dimension, the index of the exposure's own segment.
	segments []int
	video    *features.Video
	// author and user are nil if they are not known, or not counted.
	author *features.Subject
	user   *features.User
	// labels are nil if the exposure has no user. They are complete if the log goes on for as long as they look ahead.
	labels   []int64
	complete bool
}

// replay turns the sorted events into rows. The state stays behind the events by the span of the labels.
type replay struct {
	*run
	columns []column
	out     table
	// ahead are the events that have been read and that the state does not have yet, in time order.
	ahead    []*video.Event
	labeller labeller
	examples []example
	cells    []cell
	// listed has, for each dimension, whether any row had a value that the settings list.
	listed []bool
}

func (r *run) replay(ctx context.Context, columns []column, out table) error {
	dimensions := r.Features.Features.Dimensions
	p := &replay{
		run: r, columns: columns, out: out, labeller: labeller{sums: map[pair]*sum{}},
		cells: make([]cell, len(columns)), listed: make([]bool, len(dimensions)),
	}
	var done int64
	err := r.sorted.each(ctx, func(record []byte) error {
		if done%progressEvery == 0 {
			r.Progress("writing the rows", done, r.report.Events)
		}
		done++
		e, err := r.codec.decode(record)
		if err != nil {
			return err
		}
		if err := p.finishBefore(ctx, window.Minute(e.TS-labelMillis)); err != nil {
			return err
		}
		p.ahead = append(p.ahead, e)
		p.labeller.add(e)
		return nil
	})
	if err == nil {
		err = p.finishBefore(ctx, video.Forever)
	}
	if err != nil && !errors.Is(err, errPastUntil) {
		return err
	}
	for d, listed := range p.listed {
		if !listed {
			r.report.warn("the %s of every row is %q: check that the mapping's attrs name it, and that stats.dimensions lists its values", dimensions[d].Name, video.Other)
		}
	}
	return nil
}

// finishBefore writes the rows of each minute before the given one. Only after a minute's rows does it count that minute's events.
func (p *replay) finishBefore(ctx context.Context, limit int64) error {
	for len(p.ahead) > 0 && window.Minute(p.ahead[0].TS) < limit {
		minute, n := window.Minute(p.ahead[0].TS), 0
		if !p.Until.IsZero() && minute*60_000 >= p.Until.UnixMilli() {
			return errPastUntil
		}
		for n < len(p.ahead) && window.Minute(p.ahead[n].TS) == minute {
			n++
		}
		if err := p.writeMinute(ctx, minute, p.ahead[:n]); err != nil {
			return err
		}
		for _, e := range p.ahead[:n] {
			if err := p.state.count(e); err != nil {
				return err
			}
		}
		p.labeller.moveTo(minute * 60_000) // without rows, nothing else would let it forget
		clear(p.ahead[:n])
		p.ahead = p.ahead[n:]
	}
	return nil
}

func (p *replay) writeMinute(ctx context.Context, minute int64, events []*video.Event) error {
	for _, e := range events {
		switch {
		case e.Counts[video.Exposure] == 0:
		case !p.Since.IsZero() && e.TS < p.Since.UnixMilli(), !p.Until.IsZero() && e.TS >= p.Until.UnixMilli():
		case p.state.isErased(e):
			p.report.Erased++
		default:
			p.examples = append(p.examples, example{Event: e, labels: p.labeller.labels(e), complete: e.TS+labelMillis <= p.end})
		}
		if len(p.examples) < examplesAtOnce {
			continue
		}
		if err := p.writeExamples(ctx, minute); err != nil {
			return err
		}
	}
	return p.writeExamples(ctx, minute)
}

func (p *replay) writeExamples(ctx context.Context, minute int64) error {
	if len(p.examples) == 0 {
		return nil
	}
	if err := p.state.describe(ctx, minute, p.examples); err != nil {
		return err
	}
	for i := range p.examples {
		x := &p.examples[i]
		for c := range p.columns {
			p.cells[c] = p.columns[c].of(x)
		}
		if err := p.out.write(p.cells); err != nil {
			return err
		}
		p.report.addRow(x)
		for d := range p.listed {
			p.listed[d] = p.listed[d] || x.value(d) != video.Other
		}
	}
	p.examples = p.examples[:0]
	return ctx.Err()
}

// value returns the exposure's value of a dimension, as it is counted.
func (x *example) value(dimension int) string {
	dimensions := x.video.Stats.Dimensions
	return dimensions[dimension].Values[x.segments[dimension]-dimensions[:dimension].Segments()]
}
