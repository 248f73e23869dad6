package feed

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"

	"freshet/sinks/index"
)

// The conversions of attrs and imported features. Their names hold a space, so that a score cannot call or redeclare them.
const (
	toNumber = "as number"
	toFlag   = "as flag"
	toText   = "as text"
	toTag    = "as tag"
	toList   = "as list"
	// orNil ends the name of the conversion that leaves a missing value as nil.
	orNil = " or nil"
)

// conversions give nil the zero value of their type. They leave what they cannot convert as it is, so that the score fails and says why.
var conversions = map[string]func(any) any{
	toNumber: asNumber, toFlag: asFlag, toText: asText, toList: asList,
	toTag: func(v any) any {
		if text, ok := asText(v).(string); ok {
			return index.FoldTag(text)
		}
		return v
	},
}

func asNumber(v any) any {
	switch v := v.(type) {
	case nil:
		return 0.0
	case bool:
		if v {
			return 1.0
		}
		return 0.0
	case string: // the attrs of a CSV file are text
		if n, err := strconv.ParseFloat(cmp.Or(strings.TrimSpace(v), "0"), 64); err == nil {
			return n
		}
	}
	return v
}

func asFlag(v any) any {
	if n, ok := asNumber(v).(float64); ok {
		return n > 0
	}
	switch text, _ := v.(string); strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes":
		return true
	case "false", "no":
		return false
	}
	return v
}

func asText(v any) any {
	switch v := v.(type) {
	case nil:
		return ""
	case bool:
		return strconv.FormatBool(v)
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	}
	return v
}

func asList(v any) any {
	switch v.(type) {
	case nil:
		return []any{}
	case string, float64, bool:
		return []any{v}
	}
	return v
}

// These are the built-in functions whose arguments are converted: all those that take numbers, and the first of the others.
var (
	takeNumbers = strings.Fields("abs ceil float floor int max min round")
	takeText    = strings.Fields("hasPrefix hasSuffix indexOf len lower replace split string trim trimPrefix trimSuffix upper")
	takeList    = strings.Fields("all any count filter find findIndex first join last map mean median none one reduce sort sum take uniq")
)

// converting returns the options that compile an expression with a converter.
func converting(foldTags bool) []expr.Option {
	options := []expr.Option{expr.Patch(converter{foldTags})}
	for name, conversion := range conversions {
		options = append(options,
			expr.Function(name, func(args ...any) (any, error) { return conversion(args[0]), nil }),
			expr.Function(name+orNil, func(args ...any) (any, error) {
				if args[0] != nil {
					args[0] = conversion(args[0])
				}
				return args[0], nil
			}))
	}
	return options
}

// converter makes each value whose type is not known in advance, such as an attr, take the type that its place in the
// expression calls for. So a missing feature is 0 in a sum and false in a condition.
type converter struct{ foldTags bool }

func (c converter) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.UnaryNode:
		if n.Operator == "-" || n.Operator == "+" {
			convert(toNumber, &n.Node)
		} else {
			convert(toFlag, &n.Node)
		}
	case *ast.BinaryNode:
		c.convertOperands(n)
	case *ast.ConditionalNode:
		convert(toFlag, &n.Cond)
	case *ast.CallNode:
		if callee, ok := n.Callee.(*ast.IdentifierNode); ok && functions[callee.Value] != nil && len(n.Arguments) == 1 {
			convert(toNumber, &n.Arguments[0])
		}
	case *ast.BuiltinNode:
		for i := range n.Arguments {
			switch {
			case slices.Contains(takeNumbers, n.Name):
				convert(toNumber, &n.Arguments[i])
			case i == 0 && slices.Contains(takeText, n.Name):
				convert(toText, &n.Arguments[i])
			case i == 0 && slices.Contains(takeList, n.Name):
				convert(toList, &n.Arguments[i])
			}
		}
	case *ast.MemberNode:
		if isUntyped(n.Node) && !n.Method { // get gives nil for a member of nil, and past the end of a list
			ast.Patch(node, &ast.BuiltinNode{Name: "get", Arguments: []ast.Node{n.Node, n.Property}})
		}
	}
}

func (c converter) convertOperands(n *ast.BinaryNode) {
	like := cmp.Or(c.conversionTo(n.Left), c.conversionTo(n.Right))
	switch n.Operator {
	case "&&", "and", "||", "or":
		convert(toFlag, &n.Left, &n.Right)
	case "-", "*", "/", "%", "**", "^":
		convert(toNumber, &n.Left, &n.Right)
	case "+", "<", "<=", ">", ">=":
		convert(cmp.Or(like, toNumber), &n.Left, &n.Right)
	case "contains", "startsWith", "endsWith", "matches":
		convert(toText, &n.Left, &n.Right)
	case "==", "!=":
		if like != "" {
			convert(like+orNil, &n.Left, &n.Right)
		}
	case "in":
		if element := c.conversionTo(n.Right); element != "" {
			convert(element+orNil, &n.Left)
		}
		convert(toList, &n.Right)
	}
}

// conversionTo names the conversion to the type of a node, or of the first element of a literal list. It is "" if there is none.
func (c converter) conversionTo(node ast.Node) string {
	if list, ok := node.(*ast.ArrayNode); ok && len(list.Nodes) > 0 {
		node = list.Nodes[0]
	}
	switch kind := node.Type().Kind(); {
	case c.foldTags && (tagFolder{}).isTag(node):
		return toTag
	case kind == reflect.Bool:
		return toFlag
	case kind == reflect.Int, kind == reflect.Float64:
		return toNumber
	case kind == reflect.String, node.Type() == reflect.TypeFor[[]string]():
		return toText
	}
	return ""
}

func isUntyped(node ast.Node) bool { return node.Type().Kind() == reflect.Interface }

// convert wraps each of the nodes whose type is not known in a conversion.
func convert(conversion string, nodes ...*ast.Node) {
	for _, node := range nodes {
		if isUntyped(*node) {
			ast.Patch(node, &ast.CallNode{Callee: &ast.IdentifierNode{Value: conversion}, Arguments: []ast.Node{*node}})
		}
	}
}
