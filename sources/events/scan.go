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
	root   *node
	values []value // by slot
	// parents are the nodes below root that paths lead through, each before its children.
	parents []*node
	// spare has a slot for a value that belongs to no node.
	spare node
	// record is a copy of the record followed by padding, so that whole words can be read anywhere in it.
	// The text of its strings is added after that as it is unescaped or opened.
	record  []byte
	key     []byte // buffer for unescaping a key
	tooDeep bool
	layouts layouts
}

// padding is zeros, which JSON allows nowhere, so every loop stops at it.
var padding [maxPrefix]byte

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
	clear(s.values)
	s.tooDeep = false
	if isArray {
		i = s.array(i, nil, 1)
	} else {
		i = s.object(i, s.root, s.layouts.outer(), 1)
	}
	if i < 0 {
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

// object reads an object, which is the value of n and has the layout l. Either may be nil.
func (s *scanner) object(i int, n *node, l *layout, depth int) int {
	b, open := s.record, i
	var uncached member // stands for a member that l does not hold
	for next := 0; ; {
		var m *member
		if l != nil && next < l.n && l.members[next].matches(b, i) && l.members[next].size <= 16 {
			m = &l.members[next]
			next++
		} else if b[i] == '}' {
			return i + 1
		} else if found := l.find(b, i, next); found >= 0 {
			m, next = &l.members[found], found+1
		} else {
			end, child, closed := s.prefix(i, n, i == open)
			if end < 0 || closed {
				return end
			}
			if l.learn(next, b[i:end], child) {
				m = &l.members[next]
				next++
			} else {
				m = &uncached
				m.size, m.node = end-i, child
			}
		}
		// A remembered prefix can match in the wrong position: `{"a":` is valid only at the object's start.
		if b[i] == '{' && i != open {
			return ^i
		}
		i += m.size

		// Nearly all values are plain strings and whole numbers. They are read here, without a call.
		switch c := b[i]; {
		case m.node != nil && len(m.node.children) > 0 && c != '{':
			// A repeated key may replace an object here, and s.value must then clear that object's slots.
		case c == '"':
			if end := stringStop(b, i+1); b[end] == '"' && end > i+1 {
				s.note(m.node, i+1, end, plain)
				i = end + 1
				continue
			}
		case '1' <= c && c <= '9':
			if end := digitsStop(b, i); b[end] == ',' || b[end] == '}' {
				s.note(m.node, i, end, number)
				i = end
				continue
			}
		case c == '{' && m.inner == nil && m != &uncached:
			m.inner = s.layouts.take()
		}
		if i = s.value(skipSpace(b, i), m.node, m.inner, depth); i < 0 {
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
		if i = s.value(i, n.entry(index), nil, depth); i < 0 {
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
// If the value is an object, l is its layout.
func (s *scanner) value(i int, n *node, l *layout, depth int) int {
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
			end = s.object(i, n, l, depth+1)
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
