package events

import (
	"errors"
	"fmt"

	"freshet/internal/fastpath"
	"freshet/internal/video"
)

type (
	value = fastpath.Value
	kind  = fastpath.Kind
)

const (
	absent, plain, escaped  = fastpath.Absent, fastpath.Plain, fastpath.Escaped
	number, boolean, nested = fastpath.Number, fastpath.Boolean, fastpath.Nested
	// broken is an unescaped string that starts like an object or an array, but is not valid JSON.
	broken = nested + 1
)

// scanner checks that a record is one JSON object or array and, in the same pass, notes the values of
// the nodes below root. Like encoding/json, it lets invalid UTF-8 pass within strings.
//
// Its methods take the offset where something starts and return the offset after it,
// or, if it is malformed, the complement (^) of the offset of the fault, which is negative.
type scanner struct {
	root *node
	// values and nodes are by slot.
	values []value
	nodes  []*node
	// parents are the nodes below root that paths lead through, each before its children.
	parents []*node
	// spare has the slot fastpath.Unwanted, for a value that belongs to no node.
	spare node
	// record is a copy of the record followed by padding, so that whole words can be read anywhere in it.
	// The text of its strings is added after that as it is unescaped or opened.
	record  []byte
	key     []byte // buffer for unescaping a key
	tooDeep bool
	shapes  *fastpath.Shapes
}

// padding is zeros, which JSON allows nowhere, so every loop stops at it.
var padding [fastpath.Padding]byte

var (
	errEmpty     = errors.New("the record is empty")
	errNotObject = errors.New("the record is not a JSON object")
	errTruncated = errors.New("invalid JSON: the record ends early")
	errTooDeep   = fmt.Errorf("the record is nested deeper than the limit of %d", video.MaxDepth)
)

// scan reads a whole record into s.record and s.values. An array, if one is allowed, is only checked.
func (s *scanner) scan(record []byte, allowArray bool) (isArray bool, err error) {
	i := skipSpace(record, 0)
	if i == len(record) {
		return false, errEmpty
	}
	isArray = allowArray && record[i] == '['
	if record[i] != '{' && !isArray {
		return false, errNotObject
	}
	s.record = append(append(s.record[:0], record...), padding[:]...)
	s.shapes.Load(s.record)
	s.tooDeep = false
	if i = s.whole(i); i < 0 {
		i = ^i
	} else if i = skipSpace(record, i); i == len(record) {
		s.openParents()
		return isArray, nil
	}
	switch {
	case s.tooDeep:
		return false, errTooDeep
	case i >= len(record):
		return false, errTruncated
	}
	return false, fmt.Errorf("invalid JSON: unexpected %q at byte %d", record[i:i+1], i+1)
}

// whole reads the object or array at i into s.values: by its shape if that is known, and otherwise byte by byte.
// Nothing is noted of an array's entries.
func (s *scanner) whole(i int) int {
	clear(s.values)
	if end := s.shapes.Match(i, s.values); end >= 0 {
		return end
	}
	clear(s.values)
	var end int
	if s.record[i] == '[' {
		end = s.array(i, nil, 1)
	} else {
		end = s.object(i, s.root, 1)
	}
	if end >= 0 {
		s.shapes.Learn(i, end)
	}
	return end
}

// Scan implements fastpath.Scanner.
func (s *scanner) Scan(i, slot, depth int) int { return s.value(i, s.nodes[slot], depth) }

// Member implements fastpath.Scanner.
func (s *scanner) Member(slot int, key []byte) int {
	if child := s.nodes[slot].child(key); child != nil {
		return child.slot
	}
	return fastpath.Unwanted
}

// Reach implements fastpath.Scanner.
func (s *scanner) Reach(slot int) (members, entries bool) {
	n := s.nodes[slot]
	return n != nil && len(n.children) > 0, n != nil && n.entries != nil
}

// object reads an object, which is the value of n. That may be nil.
func (s *scanner) object(i int, n *node, depth int) int {
	for first := true; ; first = false {
		start, child, closed := s.prefix(i, n, first)
		if start < 0 || closed {
			return start
		}
		if i = s.value(start, child, depth); i < 0 {
			return i
		}
	}
}

// prefix reads up to the next value of n's object and returns that value's node. At the object's end it
// reads past the closing brace and sets closed. If first is set, i is at the opening brace.
func (s *scanner) prefix(i int, n *node, first bool) (end int, child *node, closed bool) {
	b := s.record
	if first {
		i++
	}
	if i = skipSpace(b, i); b[i] == '}' {
		return i + 1, nil, true
	}
	if !first {
		if b[i] != ',' {
			return ^i, nil, false
		}
		i = skipSpace(b, i+1)
	}
	if b[i] != '"' {
		return ^i, nil, false
	}
	end, k := skipString(b, i)
	if end < 0 {
		return end, nil, false
	}
	if n != nil {
		key := b[i+1 : end-1]
		if k == escaped {
			s.key = appendUnescaped(s.key[:0], key)
			key = s.key
		}
		child = n.child(key)
	}
	if i = skipSpace(b, end); b[i] != ':' {
		return ^i, nil, false
	}
	return skipSpace(b, i+1), child, false
}

// array reads an array, which is the value of n. That may be nil.
func (s *scanner) array(i int, n *node, depth int) int {
	b := s.record
	if i = skipSpace(b, i+1); at(b, i) == ']' {
		return i + 1
	}
	for index := 0; ; index++ {
		if i = s.value(i, n.entry(index), depth); i < 0 {
			return i
		}
		switch i = skipSpace(b, i); at(b, i) {
		case ',':
			i = skipSpace(b, i+1)
		case ']':
			return i + 1
		default:
			return ^i
		}
	}
}

// value reads any value within an object or array of the given depth, and notes it for n.
func (s *scanner) value(i int, n *node, depth int) int {
	b := s.record
	if n != nil && len(n.children) > 0 {
		clear(s.values[n.slot:n.end]) // a repeated key replaces all that was below it
	}
	var end int
	var k kind
	switch c := at(b, i); c {
	case '"':
		if end, k = skipString(b, i); end == i+2 {
			k = absent
		}
		s.note(n, i+1, end-1, k)
		return end
	case '{', '[':
		k = nested
		switch {
		case depth == video.MaxDepth:
			s.tooDeep = true
			return ^i
		case c == '{':
			end = s.object(i, n, depth+1)
		default:
			end = s.array(i, n, depth+1)
		}
	case 't':
		end, k = skipWord(b, i, "true"), boolean
	case 'f':
		end, k = skipWord(b, i, "false"), boolean
	case 'n':
		end, k = skipWord(b, i, "null"), absent
	default:
		end, k = skipNumber(b, i), number
	}
	s.note(n, i, end, k)
	return end
}

func (s *scanner) note(n *node, start, end int, k kind) {
	if n != nil {
		s.values[n.slot] = value{Start: uint32(start), End: uint32(end), Kind: k}
	}
}
