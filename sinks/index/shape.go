package index

// This file is about documents that were written under other stats settings than the present ones.
// Searches refuse to rank by a figure that such a document lacks, and the index worker writes them again.

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"freshet/internal/video"
	"freshet/sinks/index/filter"
)

// ShapeField holds a hash of the horizons, viewers and segments that a document has. One with none of them lacks it.
var ShapeField = Field{"shape", Keyword}

// appendShape appends the value of ShapeField in a document with such totals, or nothing if it has none.
func appendShape(b []byte, t *video.Totals) []byte {
	var flags byte
	for i, on := range [...]bool{t.Counts[video.LastMonth] != nil, t.Counts[video.AllTime] != nil, t.Viewers != nil} {
		if on {
			flags |= 1 << i
		}
	}
	if flags == 0 && len(t.Dimensions) == 0 {
		return b
	}
	var hash xxhash.Digest
	hash.ResetWithSeed(uint64(flags))
	for _, d := range t.Dimensions {
		for _, value := range d.Values {
			for _, part := range [...]string{d.Name, ":", value, "\xff"} {
				_, _ = hash.WriteString(part) // it never fails
			}
		}
	}
	return strconv.AppendUint(b, hash.Sum64(), 36)
}

// Shape returns the value of ShapeField in the documents that are written under s, or "" if they lack it.
func (s Schema) Shape() string {
	t := s.Features.NewTotals(video.BuiltinCounters())
	return string(appendShape(nil, &t))
}

// Outdated returns the condition that a live document has another shape than one written under s.
func (s Schema) Outdated() Condition {
	if shape := s.Shape(); shape != "" {
		return not(Condition{Test: AnyTerm, Field: ShapeField, Terms: []string{shape}})
	}
	return Condition{Test: Exists, Field: ShapeField}
}

// witness returns a field that a document has only if it has the figure behind a sort key, within the segment by
// unless that is empty. It reports false if every document has the figure, or if one that lacks it counts as 0.
func (s Schema) witness(key, by string) (Field, bool) {
	name, h := splitKey(key)
	if h < 0 || !s.isSortKey(key) {
		return Field{}, false
	} else if !s.isCounterOrRate(name) {
		return fieldNamed(key), true
	}
	// An added event type is no witness, since a document that lacks it has had no such event.
	return sortField(s.Counters[video.Exposure]+"_"+video.HorizonNames[h], by), h >= video.BuiltinHorizons || by != ""
}

// need notes that the query reads a figure, and reports whether a document might lack it.
func (t *translator) need(key, by string) bool {
	f, optional := t.schema.witness(key, by)
	if c := (Condition{Test: Exists, Field: f}); optional && !slices.ContainsFunc(t.witnesses, func(w Condition) bool { return w.Field == f }) {
		t.witnesses, t.figures = append(t.witnesses, c), append(t.figures, strings.TrimSuffix(key+" of "+by, " of "))
	}
	return optional
}

// needAll calls need for each name in a filter, and reports whether a document might lack any of them.
func (t *translator) needAll(n *filter.Node) bool {
	optional := t.need(n.Name, "")
	for _, child := range n.Children {
		optional = t.needAll(child) || optional
	}
	return optional
}

// lacking returns the condition that a document lacks one of the figures that the query needs.
func (t *translator) lacking() Condition {
	return not(Condition{Test: All, Children: t.witnesses})
}

// ErrIncomplete returns the error of a search that has found a document which passes the plan's Lacking.
func (p *Plan) ErrIncomplete() error {
	return fmt.Errorf("some documents were written without %s, and the index worker writes them again once it has the same stats settings: "+
		"wait for that, or %w", strings.Join(p.figures, " or "), ErrNeedsReindex)
}
