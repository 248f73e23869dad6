package filter

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/parser/utils"

	"freshet/internal/video"
)

// AttrPrefix starts the name of every attr.
const AttrPrefix = "attrs."

var comparisons = map[Op]string{Less: "<", LessOrEqual: "<=", Greater: ">", GreaterOrEqual: ">="}

// String returns the filter in its own language, or "" if it is nil. Filters from Parse that differ only in spacing,
// spelling, order or repeats give the same text, and filters that differ in meaning never do.
func (n *Node) String() string {
	if n == nil {
		return ""
	}
	return string(n.appendText(nil))
}

func (n *Node) appendText(b []byte) []byte {
	switch n.Op {
	case And, Or:
		if len(n.Children) == 0 {
			return strconv.AppendBool(b, n.Op == And)
		}
		operator := " && "
		if n.Op == Or {
			operator = " || "
		}
		for i, child := range n.Children {
			if i > 0 {
				b = append(b, operator...)
			}
			if child.Op == And || child.Op == Or {
				b = append(child.appendText(append(b, '(')), ')')
			} else {
				b = child.appendText(b)
			}
		}
		return b
	case Not:
		return append(n.Children[0].appendText(append(b, "!("...)), ')')
	case Exists:
		return append(append(b, spell(n.Name)...), " != nil"...)
	case In:
		b = append(append(b, spell(n.Name)...), " in ["...)
		for i, value := range n.Values {
			if i > 0 {
				b = append(b, ", "...)
			}
			b = appendValue(b, n.Type, value)
		}
		return append(b, ']')
	}
	return appendValue(append(b, spell(n.Name)+" "+comparisons[n.Op]+" "...), n.Type, n.Values[0])
}

// spell returns a name as a filter has to write it: attrs.language, but attrs["age-rating"].
func spell(name string) string {
	if attr, ok := strings.CutPrefix(name, AttrPrefix); ok && !utils.IsValidIdentifier(attr) {
		return "attrs[" + strconv.Quote(attr) + "]"
	}
	return name
}

func appendValue(b []byte, t video.Type, v video.Value) []byte {
	switch t {
	case video.Keyword:
		return strconv.AppendQuote(b, v.Text)
	case video.Boolean:
		return strconv.AppendBool(b, v.Number != 0)
	}
	return strconv.AppendFloat(b, v.Number, 'g', -1, 64)
}

// constant returns the filter that passes every video, or none.
func constant(holds bool) *Node {
	if holds {
		return &Node{Op: And}
	}
	return &Node{Op: Or}
}

func (n *Node) isConstant() bool { return (n.Op == And || n.Op == Or) && len(n.Children) == 0 }

func negate(n *Node) *Node {
	if n.Op == Not {
		return n.Children[0]
	} else if n.isConstant() {
		return constant(n.Op == Or)
	}
	return &Node{Op: Not, Children: []*Node{n}}
}

// join returns the And or the Or of filters, flat, sorted and without repeats or constants.
func join(op Op, parts ...*Node) *Node {
	byText := map[string]*Node{}
	for _, n := range parts {
		switch {
		case n.Op == op:
			for _, child := range n.Children {
				byText[child.String()] = child
			}
		case n.isConstant():
			return n
		default:
			byText[n.String()] = n
		}
	}
	joined := &Node{Op: op}
	for _, text := range slices.Sorted(maps.Keys(byText)) {
		joined.Children = append(joined.Children, byText[text])
	}
	if len(joined.Children) == 1 {
		return joined.Children[0]
	}
	return joined
}

// depth counts the levels of the tree, its tests included.
func (n *Node) depth() (levels int) {
	for _, child := range n.Children {
		levels = max(levels, child.depth())
	}
	return levels + 1
}
