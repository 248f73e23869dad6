package filter

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/parser/lexer"

	"freshet/internal/video"
)

// Limits on a filter. With the rest of a search, the largest filter stays under Elasticsearch's
// limits of 1,024 clauses and 20 nested queries.
const (
	MaxBytes = 16 << 10
	// MaxTests bounds the tests of a name, of which != is two, and MaxValues the values in all of them.
	MaxTests  = 100
	MaxValues = 1000
	// MaxDepth bounds the levels of &&, || and !, with one more for the tests.
	MaxDepth = 12
	// maxBrackets bounds how deep brackets nest, needless ones included.
	maxBrackets = 64
)

// Name is something that a filter may test.
type Name struct {
	Name string
	Type video.Type
	// Fold, if set, is applied to each text that the name is compared with.
	Fold func(string) string
	// Always, if set, is the value that every video has. The name's tests are then decided when they are parsed.
	Always *video.Value
}

// Parse reads a filter over the given names. It returns nil for a text that is empty or passes every video.
// Its errors are written for the user who sent the text. hint may say more about a name that is not among them.
func Parse(text string, names []Name, hint func(unknown string) string) (*Node, error) {
	switch {
	case len(text) > MaxBytes:
		return nil, fmt.Errorf("filter has %d bytes; the limit is %d", len(text), MaxBytes)
	case !utf8.ValidString(text):
		return nil, errors.New("filter is not valid UTF-8")
	case strings.TrimSpace(text) == "":
		return nil, nil
	}
	n, err := (&reader{source: []rune(text), names: names, hint: hint}).read(text)
	if at, ok := errors.AsType[*file.Error](err); ok {
		at = at.Bind(file.NewSource(text))
		return nil, fmt.Errorf("filter: line %d, column %d: %s", at.Line, at.Column+1, at.Message)
	} else if err != nil {
		return nil, fmt.Errorf("filter: %w", err)
	} else if n.Op == And && n.isConstant() {
		return nil, nil
	}
	return n, nil
}

// reader turns expr's syntax tree into Nodes. Nothing of a filter is ever compiled or run.
type reader struct {
	source        []rune
	names         []Name
	hint          func(string) string
	tests, values int
}

func errorAt(at file.Location, format string, args ...any) error {
	return &file.Error{Location: at, Message: fmt.Sprintf(format, args...)}
}

func (r *reader) read(text string) (*Node, error) {
	tokens, err := lexer.Lex(file.NewSource(text))
	if err != nil {
		return nil, err
	}
	// The parser refuses an integer past 63 bits, which an id may be. So it gets zeros in place of
	// an integer's digits, and the digits are read from the source later.
	masked, open := []rune(text), 0
	for _, token := range tokens {
		switch {
		case token.Is(lexer.Number) && isDigits(token.Value) && len(token.Value) > len("999999999999999999"):
			copy(masked[token.From:], []rune(strings.Repeat("0", len(token.Value))))
		case token.Is(lexer.Bracket, "(", "[", "{"):
			open++
		case token.Is(lexer.Bracket):
			open--
		case token.Is(lexer.Operator, "="):
			return nil, errorAt(token.Location, "write == to compare")
		}
		if open > maxBrackets {
			return nil, errorAt(token.Location, "brackets nest too deep; the limit is %d", maxBrackets)
		}
	}
	tree, err := parser.Parse(string(masked))
	if err != nil {
		return nil, err
	}
	return r.condition(tree.Node)
}

func isDigits(text string) bool { return strings.Trim(text, "0123456789") == "" }

var connectives = map[string]Op{"&&": And, "and": And, "||": Or, "or": Or, "!": Not, "not": Not}

// condition reads an expression that is true or false.
func (r *reader) condition(node ast.Node) (n *Node, err error) {
	switch node := node.(type) {
	case *ast.BoolNode:
		return constant(node.Value), nil
	case *ast.UnaryNode:
		if connectives[node.Operator] != Not {
			return nil, r.unexpected(node, "a condition")
		}
		if n, err = r.condition(node.Node); err == nil {
			n = negate(n)
		}
	case *ast.BinaryNode:
		if op, ok := connectives[node.Operator]; ok {
			n, err = r.chain(op, node)
		} else {
			n, err = r.comparison(node)
		}
	default:
		n, err = r.flag(node)
	}
	if err == nil && n.depth() > MaxDepth {
		return nil, errorAt(node.Location(), "&&, || and ! nest too deep; the limit is %d levels", MaxDepth-1)
	}
	return n, err
}

// chain reads a run of one connective, such as a && b && c.
func (r *reader) chain(op Op, node ast.Node) (*Node, error) {
	var parts []*Node
	for pending := []ast.Node{node}; len(pending) > 0; {
		node, pending = pending[len(pending)-1], pending[:len(pending)-1]
		if pair, ok := node.(*ast.BinaryNode); ok && connectives[pair.Operator] == op {
			pending = append(pending, pair.Right, pair.Left)
			continue
		}
		part, err := r.condition(node)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return join(op, parts...), nil
}

// unexpected explains a part of expr's language that cannot stand where it does.
func (r *reader) unexpected(node ast.Node, want string) error {
	hint := ""
	switch node := node.(type) {
	case *ast.CallNode, *ast.BuiltinNode:
		hint = "; a filter has no functions"
	case *ast.BinaryNode:
		hint = fmt.Sprintf("; %s cannot be used here", node.Operator)
	case *ast.UnaryNode:
		if connectives[node.Operator] == Not {
			hint = fmt.Sprintf("; put brackets around all that %s applies to", node.Operator)
		}
	case *ast.IdentifierNode:
		hint = "; put a text in quotes"
	}
	return errorAt(start(node), "expected %s%s", want, hint)
}

// start returns where a name begins. The parser locates attrs.language at its last word.
func start(node ast.Node) file.Location {
	switch node := node.(type) {
	case *ast.MemberNode:
		return start(node.Node)
	case *ast.ChainNode:
		return start(node.Node)
	}
	return node.Location()
}
