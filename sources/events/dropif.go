package events

import (
	"slices"
	"strconv"

	"github.com/expr-lang/expr/vm"

	"freshet/internal/video"
)

// dropEnv is the canonical event, as drop_if sees it.
type dropEnv struct {
	TS         int            `expr:"ts"`
	UserID     string         `expr:"user_id"`
	VideoID    string         `expr:"video_id"`
	Type       string         `expr:"type"`
	EventID    string         `expr:"event_id"`
	PlayMS     int            `expr:"play_ms"`
	PositionMS any            `expr:"position_ms"` // nil if the event has none
	Attrs      map[string]any `expr:"attrs"`
}

// dropper runs a drop_if for one Decoder.
type dropper struct {
	*condition
	env     dropEnv
	machine vm.VM
}

// newDropper returns nil for an empty expression.
func newDropper(text string) (*dropper, error) {
	if text == "" {
		return nil, nil
	}
	c, err := conditionOf(text)
	if err != nil {
		return nil, err
	}
	return &dropper{condition: c, env: dropEnv{Attrs: map[string]any{}}}, nil
}

// setAttrs gives the attrs of the events that follow.
func (d *dropper) setAttrs(attrs []attr) {
	clear(d.env.Attrs)
	for _, a := range attrs {
		var v any
		switch a.kind {
		case boolean:
			v = a.text[0] == 't'
		case number:
			v = numberOf(string(a.text))
		default:
			v = string(a.text)
		}
		d.env.Attrs[string(a.key)] = v
	}
}

// numberOf returns an int or a float64, or nil if text is no number.
func numberOf(text string) any {
	n, ok := parseDecimal([]byte(text))
	if ok && n.isInteger() && n.point <= maxDigits+1 {
		if i, err := strconv.Atoi(string(n.appendInteger(nil))); err == nil {
			return i
		}
	}
	if f, err := strconv.ParseFloat(text, 64); ok && err == nil {
		return f
	}
	return nil
}

// apply reports whether all of e is dropped. An event with flags is several canonical events. Each is judged
// alone, as it would be in Freshet's own topic, and e keeps those that are not dropped.
func (d *dropper) apply(e *Event, counters video.Counters) (dropped bool) {
	d.env.TS, d.env.UserID, d.env.VideoID, d.env.EventID = int(e.TS), string(e.UserID), string(e.VideoID), string(e.ID)
	var buffer [video.MaxCounters]part
	all := appendParts(buffer[:0], e)
	total := len(all)
	drops := slices.DeleteFunc(all, func(p part) bool {
		d.env.Type, d.env.PlayMS, d.env.PositionMS = p.typeName(counters), int(p.playMS), nil
		if p.hasPosition {
			d.env.PositionMS = int(e.PositionMS)
		}
		return !d.holds(&d.machine, &d.env)
	})
	if len(drops) == 0 || len(drops) == total {
		return len(drops) > 0
	}
	e.Counts = slices.Clone(e.Counts) // the other videos of a list share them
	for _, p := range drops {
		e.Counts[p.counter] = 0
		e.Counts[video.PlayMS] -= p.playMS
		if p.hasPosition {
			e.PositionMS, e.HasPosition = 0, false
		}
	}
	return false
}
