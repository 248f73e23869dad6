// Package filter is the language of recall's filter parameter. A filter is parsed once, to a small tree of
// checked names and plain values. Each engine, the in-memory check and the cache key are one walk of that tree.
package filter

import (
	"slices"

	"freshet/internal/video"
)

// Op is what a Node tests.
type Op uint8

// A name can have no value, one or several. A test of a name holds if any of its values passes,
// and so it is false if the name has none.
const (
	// And holds if all of Children do, and so if there are none.
	And Op = iota + 1
	// Or holds if any of Children does, and so never if there are none.
	Or
	// Not holds if its one child does not.
	Not
	// Exists holds if the name has a value.
	Exists
	// In holds if a value equals one of Values, of which there is at least one.
	In
	// The comparisons test a number or a time against Values[0].
	Less
	LessOrEqual
	Greater
	GreaterOrEqual
)

// Node is a filter, or a part of one.
type Node struct {
	Op       Op
	Children []*Node

	// Name is one of video.Fields such as tags, a filterable attr such as attrs.language, or a counter or
	// a rate over a horizon such as click_7d.
	Name   string
	Type   video.Type
	Values []video.Value
}

// Names returns the names that the filter tests, sorted and each once. A nil filter has none.
func (n *Node) Names() (names []string) {
	if n == nil {
		return nil
	} else if n.Name != "" {
		return []string{n.Name}
	}
	for _, child := range n.Children {
		names = append(names, child.Names()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Holds reports whether the filter passes a video, given a function that returns its values for a name.
func (n *Node) Holds(values func(name string) []video.Value) bool {
	switch n.Op {
	case And:
		return !slices.ContainsFunc(n.Children, func(child *Node) bool { return !child.Holds(values) })
	case Or:
		return slices.ContainsFunc(n.Children, func(child *Node) bool { return child.Holds(values) })
	case Not:
		return !n.Children[0].Holds(values)
	}
	return slices.ContainsFunc(values(n.Name), n.passes)
}

func (n *Node) passes(v video.Value) bool {
	switch n.Op {
	case In:
		return slices.Contains(n.Values, v)
	case Less:
		return v.Number < n.Values[0].Number
	case LessOrEqual:
		return v.Number <= n.Values[0].Number
	case Greater:
		return v.Number > n.Values[0].Number
	case GreaterOrEqual:
		return v.Number >= n.Values[0].Number
	}
	return n.Op == Exists
}
