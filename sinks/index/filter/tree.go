// Package filter is the language of recall's filter parameter. A filter is parsed once, to a small tree of
// checked names and plain values. Each engine, the in-memory check and the cache key are one walk of that tree.
package filter

import "freshet/internal/video"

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
