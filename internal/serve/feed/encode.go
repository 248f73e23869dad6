package feed

import (
	"encoding/json"
	"math"
	"strconv"

	"freshet/sinks/index"
)

// explanation says why an item has its position in the feed.
type explanation struct {
	Slot     string   `json:"slot,omitempty"`
	Channels []string `json:"channels"`
	Coarse   *float64 `json:"coarse,omitempty"`
	Fine     *float64 `json:"fine,omitempty"`
	// Variables are those of the coarse score, as it saw them.
	Variables map[string]any `json:"variables"`
}

// AppendJSON appends the feed as the API gives it. Its items have the shape of recall's.
func (f *Feed) AppendJSON(b []byte, explain bool) []byte {
	b = f.appendItems(append(b, `{"items":`...), f.Items, explain)
	b = strconv.AppendBool(append(b, `,"stale":`...), f.Stale)
	if len(f.Degraded) > 0 {
		b = appendJSON(append(b, `,"degraded":`...), f.Degraded)
	}
	if explain {
		b = appendJSON(append(b, `,"explain":`...), f.Trace)
	}
	return append(b, '}')
}

func (f *Feed) appendItems(b []byte, items []*Item, explain bool) []byte {
	b = append(b, '[')
	for i, item := range items {
		if i > 0 {
			b = append(b, ',')
		}
		b = index.AppendItem(b, item.Video.Video, item.Stats, f.funnel.priors)
		if explain {
			b = append(appendJSON(append(b[:len(b)-1], `,"explain":`...), f.explain(item)), '}')
		}
	}
	return append(b, ']')
}

func (f *Feed) explain(item *Item) explanation {
	e := explanation{Slot: item.Slot, Channels: []string{}, Fine: item.fine, Variables: f.score.explain(item, f)}
	for i, c := range f.funnel.channels {
		if item.channels&(1<<i) != 0 {
			e.Channels = append(e.Channels, c.Name)
		}
	}
	if !math.IsInf(item.coarse, -1) {
		e.Coarse = &item.coarse
	}
	return e
}

func appendJSON(b []byte, value any) []byte {
	data, _ := json.Marshal(value) // strings and finite numbers always marshal
	return append(b, data...)
}
