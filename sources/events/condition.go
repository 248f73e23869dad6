package events

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/checker"
	"github.com/expr-lang/expr/compiler"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/optimizer"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"
)

// condition is a compiled drop_if: tests joined by and, or and not. Each test is a program of its own, so that
// one which fails, as a comparison with a missing attr does, is false and leaves the others to decide.
type condition struct {
	test        *vm.Program
	operator    string // "and", "or" or "not", if there is no test
	left, right *condition
}

func (c *condition) holds(machine *vm.VM, env *dropEnv) bool {
	switch c.operator {
	case "and":
		return c.left.holds(machine, env) && c.right.holds(machine, env)
	case "or":
		return c.left.holds(machine, env) || c.right.holds(machine, env)
	case "not":
		return !c.left.holds(machine, env)
	}
	result, err := machine.Run(c.test, env)
	return err == nil && asBool(result) == true
}

// conditions holds each expression that has been compiled, by its text. They come only from settings, so they are few.
var conditions sync.Map

func conditionOf(text string) (*condition, error) {
	if c, ok := conditions.Load(text); ok {
		return c.(*condition), nil
	}
	c, err := compileCondition(text)
	if at, ok := errors.AsType[*file.Error](err); ok {
		hint := ""
		if strings.HasPrefix(at.Message, "unknown name") {
			hint = "\nthe variables are ts, user_id, video_id, type, event_id, play_ms, position_ms and attrs"
		}
		at = at.Bind(file.NewSource(text))
		return nil, fmt.Errorf("line %d, column %d: %s%s%s", at.Line, at.Column+1, at.Message, at.Snippet, hint)
	} else if err != nil {
		return nil, err
	}
	conditions.Store(text, c)
	return c, nil
}

func compileCondition(text string) (*condition, error) {
	config := conf.New(&dropEnv{})
	for name, convert := range conversions {
		expr.Function(name, func(args ...any) (any, error) { return convert(args[0]), nil })(config)
	}
	tree, err := parser.ParseWithConfig(text, config)
	if err != nil {
		return nil, err
	}
	var r restrictor
	ast.Walk(&tree.Node, &r)
	if r.err != nil {
		return nil, r.err
	}
	ast.Walk(&tree.Node, converter{})
	if _, err := checker.Check(tree, config); err != nil {
		return nil, err
	}
	return split(tree.Node, config)
}

var logical = map[string]string{"&&": "and", "and": "and", "||": "or", "or": "or", "!": "not", "not": "not"}

// split compiles a checked expression, test by test.
func split(node ast.Node, config *conf.Config) (c *condition, err error) {
	c = new(condition)
	if n, ok := node.(*ast.UnaryNode); ok && logical[n.Operator] != "" {
		c.operator = "not"
		c.left, err = split(n.Node, config)
		return c, err
	}
	if n, ok := node.(*ast.BinaryNode); ok && logical[n.Operator] != "" {
		c.operator = logical[n.Operator]
		if c.left, err = split(n.Left, config); err == nil {
			c.right, err = split(n.Right, config)
		}
		return c, err
	}
	if k := node.Type().Kind(); k != reflect.Bool && k != reflect.Interface {
		return nil, &file.Error{Location: node.Location(), Message: "the expression must be true or false"}
	}
	if err = optimizer.Optimize(&node, config); err == nil {
		// The program gets no source text, which the library would copy into the error each time that the test fails.
		c.test, err = compiler.Compile(&parser.Tree{Node: node}, config)
	}
	return c, err
}

// functions are those that a drop_if may call. None reads the clock, loops or makes a value much larger.
var functions = strings.Fields("abs ceil float floor hasPrefix hasSuffix indexOf int len lower max min round string trim trimPrefix trimSuffix upper")

// restrictor finds the first part of an expression that is impure, unbounded or never true.
type restrictor struct{ err error }

func (r *restrictor) Visit(node *ast.Node) {
	refuse := func(format string, args ...any) {
		if r.err == nil {
			r.err = &file.Error{Location: (*node).Location(), Message: fmt.Sprintf(format, args...)}
		}
	}
	switch n := (*node).(type) {
	case *ast.BuiltinNode:
		if !slices.Contains(functions, n.Name) {
			refuse("%s cannot be used; the functions are %s", n.Name, strings.Join(functions, ", "))
		}
	case *ast.CallNode:
		refuse("%s cannot be called; the functions are %s", n.Callee, strings.Join(functions, ", "))
	case *ast.VariableDeclaratorNode, *ast.SequenceNode:
		refuse("write one expression, without let")
	case *ast.IdentifierNode:
		if n.Value == "$env" {
			refuse("$env cannot be used")
		}
	case *ast.BinaryNode:
		_, isText := n.Right.(*ast.StringNode)
		_, isNil := n.Right.(*ast.NilNode)
		name, _ := n.Left.(*ast.IdentifierNode)
		isID := name != nil && strings.HasSuffix(name.Value, "_id")
		switch {
		case n.Operator == "..":
			refuse("a range cannot be used; compare with its ends")
		case n.Operator == "matches" && !isText:
			refuse("the pattern must be a string in quotes")
		case isID && isNil:
			refuse(`%s is never nil; it is "" if the event has none`, name.Value)
		case isID && n.Operator == "in" && conversionFor(n.Right) == "as number":
			refuse("%s is text; put the ids in quotes", name.Value)
		}
	}
}

// converter makes an attr take the type of the constant that it meets. A CSV cell is always
// a string, and attrs.bot == true must mean the same there as in JSON.
type converter struct{}

func (converter) Visit(node *ast.Node) {
	n, ok := (*node).(*ast.BinaryNode)
	if !ok || n.Operator == "??" {
		return
	}
	for _, pair := range [][2]*ast.Node{{&n.Left, &n.Right}, {&n.Right, &n.Left}} {
		member, isMember := (*pair[0]).(*ast.MemberNode)
		if name := conversionFor(*pair[1]); isMember && name != "" {
			ast.Patch(pair[0], &ast.CallNode{Callee: &ast.IdentifierNode{Value: name}, Arguments: []ast.Node{member}})
		}
	}
}

// conversionFor names the conversion to the type of a constant or of a list of like constants, or returns "".
func conversionFor(node ast.Node) string {
	switch n := node.(type) {
	case *ast.BoolNode:
		return "as bool"
	case *ast.IntegerNode, *ast.FloatNode:
		return "as number"
	case *ast.StringNode:
		return "as text"
	case *ast.UnaryNode:
		return conversionFor(n.Node)
	case *ast.ArrayNode:
		if len(n.Nodes) > 0 {
			name := conversionFor(n.Nodes[0])
			if !slices.ContainsFunc(n.Nodes[1:], func(entry ast.Node) bool { return conversionFor(entry) != name }) {
				return name
			}
		}
	}
	return ""
}

// conversions return nil for a value that cannot be converted. Their names hold a space, so that a user cannot call them.
var conversions = map[string]func(any) any{
	"as bool": asBool,
	"as number": func(v any) any {
		if text, ok := v.(string); ok {
			return numberOf(text)
		}
		return v
	},
	"as text": func(v any) any {
		if _, ok := v.(string); ok || v == nil {
			return v
		}
		return fmt.Sprint(v)
	},
}

// asBool reads a value as a flag is read.
func asBool(v any) any {
	if _, ok := v.(bool); ok || v == nil {
		return v
	}
	if set, ok := parseFlag(fmt.Append(nil, v)); ok {
		return set
	}
	return nil
}
