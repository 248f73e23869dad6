package joins

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/opcode"
)

// edge says that a row of one node affects only the results that include a row of another with an equal value.
type edge struct{ from, to ref }

// span is a range of positions in Graph.Nodes.
type span struct{ first, end int }

func (s span) has(n *Node) bool { return s.first <= n.position && n.position < s.end }

// condition walks a WHERE or an ON clause, which restricts the rows of the nodes in a span.
func (w *walker) condition(e ast.ExprNode, in *scope, restricted span) {
	switch e := bare(e).(type) {
	case *ast.BinaryOperationExpr:
		if e.Op == opcode.LogicAnd {
			w.condition(e.L, in, restricted)
			w.condition(e.R, in, restricted)
			return
		} else if e.Op == opcode.EQ {
			w.equal(named(e.L, in), named(e.R, in), restricted)
		}
	case *ast.PatternInExpr:
		if e.Sel != nil && !e.Not {
			w.membership(e, in, true)
			return
		}
	}
	w.expression(e, in, &findings{})
}

// named returns the column that an expression consists of. For any other expression, that has no refs.
func named(e ast.ExprNode, in *scope) (c column) {
	if name, ok := bare(e).(*ast.ColumnNameExpr); ok {
		c, _ = in.resolve(name.Name)
	}
	return c
}

// equal adds the edges that an equality gives to the nodes whose rows it restricts.
func (w *walker) equal(a, b column, restricted span) {
	w.use(a)
	w.use(b)
	for _, pair := range [][2]column{{a, b}, {b, a}} {
		for _, from := range pair[0].refs {
			if to, ok := pair[1].only(); ok && restricted.has(from.node) {
				w.edges = append(w.edges, edge{from, to})
			}
		}
	}
}

// membership walks x IN (SELECT y ...). Unless that must be true for a row to count, a NULL on either side
// changes its result whatever the other side holds, and so it gives no edge.
func (w *walker) membership(e *ast.PatternInExpr, in *scope, required bool) {
	w.expression(e.Expr, in, &findings{})
	first := len(w.query.Nodes)
	x, columns := named(e.Expr, in), w.columnsOf(e.Sel, in)
	if len(columns) != 1 {
		return
	}
	if required || !slices.ContainsFunc(slices.Concat(x.refs, columns[0].refs), func(r ref) bool { return r.nullable }) {
		w.equal(columns[0], x, span{first, len(w.query.Nodes)})
	}
}

// use notes that a change to a column can change the query's result.
func (w *walker) use(c column) {
	for _, r := range c.refs {
		w.query.Use(r.node.Table, r.column)
	}
}

// findings are what expressions hold. Only built looks into subqueries.
type findings struct{ aggregate, window, built bool }

// changing are the functions whose values change with no write to any table.
var changing = strings.Fields(`now sysdate curdate curtime current_date current_time current_timestamp localtime localtimestamp
	utc_date utc_time utc_timestamp rand uuid uuid_short`)

// expression walks the columns, calls and subqueries under a node.
func (w *walker) expression(n ast.Node, in *scope, found *findings) {
	n.Accept(visitor(func(n ast.Node) bool {
		switch e := n.(type) {
		case *ast.ColumnName:
			c, _ := in.resolve(e) // a name that is not found is an alias, or the server will refuse it
			w.use(c)
			found.built = found.built || c.built
		case *ast.SubqueryExpr:
			found.built = slices.ContainsFunc(w.columnsOf(e, in), func(c column) bool { return c.built }) || found.built
			return false
		case *ast.PatternInExpr:
			if e.Sel != nil {
				w.membership(e, in, false)
				return false
			}
		case *ast.AggregateFuncExpr:
			name := strings.ToLower(e.F)
			found.aggregate, found.built = true, found.built || name == ast.AggFuncGroupConcat || strings.HasPrefix(name, "json_")
		case *ast.WindowFuncExpr:
			found.window = true
		case *ast.FuncCallExpr:
			name := e.FnName.L
			if slices.Contains(changing, name) || name == "unix_timestamp" && len(e.Args) == 0 {
				w.fail(fmt.Errorf("it calls %s(), which changes with no write to follow; to serve videos by the clock, "+
					"select their times AS available_from and AS available_until", strings.ToUpper(name)))
			}
			found.built = found.built || strings.HasPrefix(name, "json_") && name != "json_unquote"
			w.query.Functions = append(w.query.Functions, name)
		case *ast.VariableExpr, ast.ParamMarkerExpr:
			w.fail(errors.New("it uses a variable or a ?, and its result must depend on the tables alone"))
		}
		return w.err == nil
	}))
}

// field walks one entry of a SELECT's list.
func (w *walker) field(f *ast.SelectField, in *scope, found *findings) column {
	c := w.value(f.Expr, in, found)
	c.name = cmp.Or(f.AsName.O, c.name)
	if len(c.refs) == 0 {
		c.why = cmp.Or(c.why, "not an expression; add a generated column with an index to the table, and select that")
	}
	return c
}

// value walks an expression, and describes its values. A list stays a list through a subquery, COALESCE and IFNULL.
func (w *walker) value(e ast.ExprNode, in *scope, found *findings) (c column) {
	var list column
	found.built = false
	switch e := bare(e).(type) {
	case *ast.ColumnNameExpr:
		c = named(e, in)
		w.use(c)
		c.name, c.refs = e.Name.Name.O, slices.Clone(c.refs)
		return c
	case *ast.SubqueryExpr:
		if columns := w.columnsOf(e, in); len(columns) > 0 {
			list = columns[0]
		}
	case *ast.AggregateFuncExpr:
		w.expression(e, in, found)
		name := strings.ToLower(e.F)
		list.unordered = e.Order == nil && (name == ast.AggFuncGroupConcat || name == ast.AggFuncJsonArrayagg)
		if name == ast.AggFuncGroupConcat {
			list.separator = e.Args[len(e.Args)-1].(ast.ValueExpr).GetString()
		}
	case *ast.FuncCallExpr:
		if len(e.Args) == 0 || e.FnName.L != ast.Coalesce && e.FnName.L != ast.Ifnull {
			w.expression(e, in, found)
			break
		}
		list = w.value(e.Args[0], in, found)
		for _, other := range e.Args[1:] {
			w.expression(other, in, found)
		}
	default:
		w.expression(e, in, found)
	}
	return column{built: list.built || found.built, unordered: list.unordered, separator: list.separator}
}
