package filter

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"

	"freshet/internal/video"
)

// orders has the test for each operator with the name on its left, and with the name on its right.
var orders = map[string][2]Op{
	"<": {Less, Greater}, "<=": {LessOrEqual, GreaterOrEqual}, ">": {Greater, Less}, ">=": {GreaterOrEqual, LessOrEqual},
}

// comparison reads a name and a value with an operator between them, in either order.
func (r *reader) comparison(node *ast.BinaryNode) (*Node, error) {
	order, ordered := orders[node.Operator]
	if !ordered && !slices.Contains([]string{"==", "!=", "in"}, node.Operator) {
		return nil, errorAt(node.Location(), "a filter has no operator %s; use ==, !=, <, <=, >, >=, in, &&, || and !", node.Operator)
	}
	subject, object, side := node.Left, node.Right, 0
	if path(subject) == "" && path(object) != "" {
		subject, object, side = object, subject, 1
		if _, ok := object.(*ast.ArrayNode); ok && node.Operator == "in" {
			return nil, errorAt(object.Location(), "put the list on the right of in")
		}
	}
	name, err := r.name(subject, "a name")
	if err != nil {
		return nil, err
	}
	switch {
	case ordered && (name.Type == video.Keyword || name.Type == video.Boolean):
		return nil, errorAt(node.Location(), "%s is a %s, which has no order; use ==, != or in", spell(name.Name), name.Type)
	case ordered:
		return r.test(order[side], name, node, object)
	case node.Operator == "in" && side == 0:
		list, ok := object.(*ast.ArrayNode)
		if !ok {
			return nil, r.unexpected(object, "a list in square brackets")
		}
		return r.anyOf(name, node, list.Nodes...)
	}
	equal, err := r.anyOf(name, node, object)
	if err != nil || node.Operator != "!=" {
		return equal, err
	} else if isNil(object) {
		return negate(equal), nil
	}
	// A comparison with a missing value is false, so != asks for a value as well.
	exists, err := r.test(Exists, name, node)
	if err != nil {
		return nil, err
	}
	return join(And, exists, negate(equal)), nil
}

// flag reads a boolean name that stands alone.
func (r *reader) flag(node ast.Node) (*Node, error) {
	name, err := r.name(node, "a condition")
	if err != nil {
		return nil, err
	} else if name.Type != video.Boolean {
		return nil, errorAt(start(node), "%s is a %s, not true or false; compare it with a value", spell(name.Name), name.Type)
	}
	return r.test(In, name, node, &ast.BoolNode{Value: true})
}

func isNil(node ast.Node) bool {
	_, is := node.(*ast.NilNode)
	return is
}

// anyOf returns the test that a name equals one of the literals, where nil stands for having no value.
func (r *reader) anyOf(name Name, at ast.Node, literals ...ast.Node) (*Node, error) {
	var parts []*Node
	values := slices.DeleteFunc(slices.Clone(literals), isNil)
	if len(values) > 0 {
		in, err := r.test(In, name, at, values...)
		if err != nil {
			return nil, err
		}
		parts = append(parts, in)
	}
	if len(values) < len(literals) {
		exists, err := r.test(Exists, name, at)
		if err != nil {
			return nil, err
		}
		parts = append(parts, negate(exists))
	}
	return join(Or, parts...), nil
}

// test returns one test of a name, and counts it against the limits.
func (r *reader) test(op Op, name Name, at ast.Node, literals ...ast.Node) (*Node, error) {
	r.tests, r.values = r.tests+1, r.values+len(literals)
	if r.tests > MaxTests {
		return nil, errorAt(at.Location(), "too many comparisons; the limit is %d, and a list after in is one", MaxTests)
	} else if r.values > MaxValues {
		return nil, errorAt(at.Location(), "too many values; the limit is %d", MaxValues)
	}
	n := &Node{Op: op, Name: name.Name, Type: name.Type}
	for _, literal := range literals {
		value, err := r.value(name, literal)
		if err != nil {
			return nil, err
		}
		n.Values = append(n.Values, value)
	}
	slices.SortFunc(n.Values, func(a, b video.Value) int {
		return cmp.Or(cmp.Compare(a.Number, b.Number), strings.Compare(a.Text, b.Text))
	})
	n.Values = slices.Compact(n.Values)
	if name.Always != nil {
		return constant(n.passes(*name.Always)), nil
	}
	return n, nil
}

// path returns the name that node spells, or "" if it is not a name.
func path(node ast.Node) string {
	switch node := node.(type) {
	case *ast.IdentifierNode:
		return node.Value
	case *ast.ChainNode:
		return path(node.Node)
	case *ast.MemberNode:
		parent, isName := node.Node.(*ast.IdentifierNode)
		if member, ok := node.Property.(*ast.StringNode); ok && isName {
			return parent.Value + "." + member.Value
		}
	}
	return ""
}

func (r *reader) name(node ast.Node, want string) (Name, error) {
	text := path(node)
	if _, isMember := node.(*ast.MemberNode); isMember && text == "" {
		text = string(r.source[min(start(node).From, node.Location().To):node.Location().To]) // such as stats.week.click
	} else if text == "" {
		return Name{}, r.unexpected(node, want)
	} else if i := slices.IndexFunc(r.names, func(n Name) bool { return n.Name == text }); i >= 0 {
		return r.names[i], nil
	}
	known := make([]string, len(r.names))
	for i, n := range r.names {
		known[i] = spell(n.Name)
	}
	hint := r.hint(text)
	if hint != "" {
		hint = " (" + hint + ")"
	}
	return Name{}, errorAt(start(node), "unknown name %.64q%s; the names are %s", text, hint, strings.Join(known, ", "))
}

var literalsOf = map[video.Type]string{
	video.Keyword: "a text of up to " + strconv.Itoa(video.MaxTagBytes) + " bytes or an integer",
	video.Numeric: "a number",
	video.Boolean: "true or false",
	video.Time:    `a time such as "2026-01-31T12:00:00Z", a date such as "2026-01-31" or epoch milliseconds`,
}

// value reads a literal as the name's type.
func (r *reader) value(name Name, node ast.Node) (video.Value, error) {
	var item any
	switch node := node.(type) {
	case *ast.StringNode:
		// A time such as "2026" would be read as milliseconds, which nobody means.
		_, notNumber := strconv.ParseFloat(strings.TrimSpace(node.Value), 64)
		if name.Type == video.Keyword || name.Type == video.Time && notNumber != nil {
			item = r.text(node)
		}
	case *ast.BoolNode:
		if name.Type == video.Boolean {
			item = node.Value
		}
	default:
		number := r.number(node)
		if number != "" && name.Type != video.Boolean && (name.Type != video.Keyword || isDigits(strings.TrimPrefix(number, "-"))) {
			item = json.Number(number)
		}
	}
	value, ok := name.Type.Read(item)
	if !ok || name.Type == video.Time && (value.Number < video.MinEpochMS || value.Number > video.MaxEpochMS) {
		return value, r.unexpected(node, literalsOf[name.Type]+" for "+spell(name.Name))
	}
	if name.Fold != nil {
		value.Text = name.Fold(value.Text)
	}
	if value.Number == 0 {
		value.Number = 0 // and not -0, which the engines would tell from it
	}
	return value, nil
}

// written returns a literal as the source has it.
func (r *reader) written(literal ast.Node) string {
	return string(r.source[literal.Location().From:literal.Location().To])
}

// text returns a string's value. One that is valid JSON is read as JSON, because encoders may write
// an emoji as two \u escapes, which expr turns into two replacement characters.
func (r *reader) text(node *ast.StringNode) (text string) {
	if json.Unmarshal([]byte(r.written(node)), &text) != nil {
		return node.Value
	}
	return text
}

// number returns a number with its sign in decimal, or "" if node is not one. Plain digits come back as they were written.
func (r *reader) number(node ast.Node) string {
	sign := ""
	if signed, ok := node.(*ast.UnaryNode); ok && (signed.Operator == "-" || signed.Operator == "+") {
		node, sign = signed.Node, strings.TrimPrefix(signed.Operator, "+")
	}
	switch node := node.(type) {
	case *ast.IntegerNode:
		if written := r.written(node); isDigits(written) {
			return sign + written
		}
		return sign + strconv.Itoa(node.Value)
	case *ast.FloatNode:
		return sign + strconv.FormatFloat(node.Value, 'e', -1, 64)
	}
	return ""
}
