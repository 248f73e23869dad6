package events

import (
	"slices"
	"strconv"
	"strings"

	"freshet/internal/fastpath"
)

// maxPathParts bounds the dotted parts of a source name: n parts can be nested in 2^(n-1) ways.
const maxPathParts = 8

func hasTooManyParts(path string) bool { return strings.Count(path, ".") >= maxPathParts }

// Paths returns the paths that a field's name stands for, the preferred one first: "a.b | c" gives a.b and c.
func Paths(name string) []string {
	if name == "" {
		return nil
	}
	return strings.Split(name, " | ")
}

// node is a JSON key that the mapping reads, or that leads to a nested key that it reads.
// The root node stands for the record itself.
type node struct {
	key      string
	path     string // the keys from the root to here, joined by dots
	children []*node
	// entries are the children whose keys are numbers, which also stand for those entries of an array.
	entries map[int]*node
	// The scanner puts this node's value in values[slot], and those below it in values[slot+1:end].
	slot, end int
	// readers is how many of the mapping's paths end here.
	readers int

	// The rest is for a Builder.
	each    *node // the node of every entry, if an array here holds events or videos
	tangled bool  // set if it holds both
	role    role
	shift   int // the power of ten that turns a time or a length into milliseconds
}

// Node is a key that the mapping reads, or that leads to one. A nil Node is a key that it does not read.
type Node = node

// Children returns the Nodes of the members of n's object, by their keys.
func (n *node) Children() map[string]*Node {
	if n == nil {
		return nil
	}
	children := map[string]*Node{}
	for _, c := range n.children {
		children[c.key] = c
	}
	return children
}

// Entries returns the Nodes of the entries of n's array: some by their index, and one for all the others.
func (n *node) Entries() (indexed map[int]*Node, others *Node) {
	if n == nil {
		return nil, nil
	}
	return n.entries, n.each
}

// field is a source name and the slots where its value may be, the preferred one first.
type field struct {
	name  string
	slots []int
}

// compile builds the tree of every key where the fields may be found, and sets the fields' slots.
// A field without a name gets no slot, and so is always absent.
// If released is set, a name is one path, and leads only through objects.
func (s *scanner) compile(fields []*field, released bool) {
	s.root = new(node)
	leaves := make([][]*node, len(fields))
	for i, f := range fields {
		paths := Paths(f.name)
		if len(paths) > 1 {
			if released {
				paths = nil
			}
			if !hasTooManyParts(f.name) { // a key may itself hold the bar, so the whole name is tried first
				paths = slices.Insert(paths, 0, f.name)
			}
		}
		for _, path := range paths {
			leaves[i] = append(leaves[i], s.root.insert(path)...)
		}
	}
	s.nodes = s.root.number(make([]*node, fastpath.Root))
	s.values, s.shapes = make([]value, len(s.nodes)), fastpath.NewShapes(s)
	for i, f := range fields {
		for _, n := range leaves[i] {
			f.slots = append(f.slots, n.slot)
			n.readers++
		}
	}
	if !released {
		s.reachFurther(s.root)
	}
}

// reachFurther lets the paths below n lead into arrays, and into strings that hold JSON.
func (s *scanner) reachFurther(n *node) {
	for _, c := range n.children {
		if index, err := strconv.Atoi(c.key); err == nil && strconv.Itoa(index) == c.key {
			if n.entries == nil {
				n.entries = map[int]*node{}
			}
			n.entries[index] = c
		}
		if len(c.children) > 0 {
			s.parents = append(s.parents, c)
			s.reachFurther(c)
		}
	}
}

// entry returns the node for an entry of n's array, or nil. So does a nil n.
func (n *node) entry(index int) *node {
	if n == nil || n.entries == nil {
		return nil
	}
	return n.entries[index]
}

// insert adds below n every way to split a dotted name into nested keys. It returns the last node of
// each way, longer keys first.
func (n *node) insert(name string) []*node {
	leaves := []*node{n.ensure(name)}
	for dot := strings.LastIndexByte(name, '.'); dot >= 0; dot = strings.LastIndexByte(name[:dot], '.') {
		leaves = append(leaves, n.ensure(name[:dot]).insert(name[dot+1:])...)
	}
	return leaves
}

func (n *node) ensure(key string) *node {
	c := n.child([]byte(key))
	if c == nil {
		c = &node{key: key, path: strings.TrimPrefix(n.path+"."+key, ".")}
		n.children = append(n.children, c)
	}
	return c
}

// number appends n and all below it to the nodes, where the index of each is its slot.
func (n *node) number(nodes []*node) []*node {
	n.slot, nodes = len(nodes), append(nodes, n)
	for _, c := range n.children {
		nodes = c.number(nodes)
	}
	n.end = len(nodes)
	return nodes
}

// child returns the node for a key of n's object, or nil if the mapping has no use for it. So does a nil n.
func (n *node) child(key []byte) *node {
	if n == nil {
		return nil
	}
	for _, c := range n.children {
		if c.key == string(key) {
			return c
		}
	}
	return nil
}
