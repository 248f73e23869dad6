package joins

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/pingcap/tidb/pkg/parser/ast"
)

const (
	// maxNodes bounds the uses of tables, and maxSelects the SELECTs, in a query with its views written out.
	maxNodes   = 256
	maxSelects = 1024
)

// walker goes through the SELECTs and FROM clauses of a query. It makes a Node for each use of a table.
type walker struct {
	Input
	query   *Query
	edges   []edge
	selects int
	// err is the first error. After one, the walk returns no columns.
	err error
}

func (w *walker) fail(err error) { w.err = cmp.Or(w.err, err) }

// topLevel walks a query, and returns each SELECT of its UNION with that SELECT's columns.
func (w *walker) topLevel(statement ast.Node) (selects []*ast.SelectStmt, columns [][]column) {
	w.branches(statement, nil, "", func(s *ast.SelectStmt, some []column) {
		selects, columns = append(selects, s), append(columns, some)
	})
	return selects, columns
}

// columnsOf walks a subquery, and returns its columns.
func (w *walker) columnsOf(statement ast.Node, outer *scope) []column {
	var parts [][]column
	w.branches(statement, outer, "", func(_ *ast.SelectStmt, some []column) { parts = append(parts, some) })
	if w.err != nil {
		return nil
	}
	return union(parts)
}

const (
	whyLimit  = "with LIMIT, which rows there are depends on other videos; remove it"
	whyExcept = "EXCEPT and INTERSECT are not followed; write NOT EXISTS or EXISTS"
)

// branches calls visit for each SELECT of a UNION. If why is set, it is the reason that no column has a ref.
func (w *walker) branches(statement ast.Node, outer *scope, why string, visit func(*ast.SelectStmt, []column)) {
	switch s := statement.(type) {
	case *ast.SetOprStmt:
		if s.Limit != nil {
			why = whyLimit
		}
		w.branches(s.SelectList, outer.with(s.With), why, visit)
	case *ast.SetOprSelectList:
		if s.Limit != nil {
			why = whyLimit
		} else if s.AfterSetOperator != nil && !isUnion(*s.AfterSetOperator) {
			why = whyExcept
		}
		outer = outer.with(s.With)
		for _, part := range s.Selects {
			w.branches(part, outer, why, visit)
		}
	case *ast.SubqueryExpr:
		w.branches(s.Query, outer, why, visit)
	case *ast.SelectStmt:
		if s.AfterSetOperator != nil && !isUnion(*s.AfterSetOperator) {
			why = whyExcept
		}
		if columns := w.selectColumns(s, outer.with(s.With), why); w.err == nil {
			visit(s, columns)
		}
	default:
		w.fail(errors.New("it must be one SELECT"))
	}
}

func isUnion(t ast.SetOprType) bool { return t == ast.Union || t == ast.UnionAll }

// selectColumns walks one SELECT.
func (w *walker) selectColumns(s *ast.SelectStmt, outer *scope, why string) (columns []column) {
	w.selects++
	switch {
	case w.selects > maxSelects || len(w.query.Nodes) > maxNodes:
		w.fail(fmt.Errorf("with its views it has more than %d SELECTs or %d tables", maxSelects, maxNodes))
	case s.Kind != ast.SelectStmtKindSelect:
		w.fail(errors.New("TABLE and VALUES are not followed; write SELECT"))
	case s.SelectIntoOpt != nil || s.LockInfo != nil && s.LockInfo.LockType != ast.SelectLockNone:
		w.fail(errors.New("it may only read, so remove INTO, FOR UPDATE and FOR SHARE"))
	}
	if w.err != nil {
		return nil
	}
	in, first := &scope{outer: outer}, len(w.query.Nodes)
	if s.From != nil {
		in.sources = w.from(s.From.TableRefs, outer)
	}
	if s.Where != nil {
		w.condition(s.Where, in, span{first, len(w.query.Nodes)})
	}
	var found findings
	for _, field := range s.Fields.Fields {
		if field.WildCard == nil {
			columns = append(columns, w.field(field, in, &found))
			continue
		}
		for _, source := range in.sources {
			if source.isNamed(field.WildCard.Schema.O, field.WildCard.Table.O) {
				columns = append(columns, source.columns...)
			}
		}
	}
	if len(columns) == 0 {
		w.fail(errors.New("a SELECT in it has no columns"))
	}
	for _, c := range columns {
		w.use(c)
	}
	w.otherClauses(s, in, &found)
	if s.Limit != nil {
		why = whyLimit
	} else if found.window {
		why = "a window function makes one video's row depend on others; use a correlated subquery"
	}
	grouped := groupedBy(s, in, columns)
	for i := range columns {
		if c := &columns[i]; why != "" {
			c.refs, c.why = nil, why
		} else if (s.GroupBy != nil || found.aggregate) && !grouped(*c) {
			c.refs, c.why = nil, "GROUP BY must list it, or a unique key of its table"
		}
	}
	return columns
}

// otherClauses walks the clauses that hold no condition on single rows.
func (w *walker) otherClauses(s *ast.SelectStmt, in *scope, found *findings) {
	if s.GroupBy != nil {
		w.expression(s.GroupBy, in, found)
	}
	if s.Having != nil {
		w.expression(s.Having, in, found)
	}
	if s.OrderBy != nil {
		w.expression(s.OrderBy, in, found)
	}
	for i := range s.WindowSpecs {
		w.expression(&s.WindowSpecs[i], in, found)
	}
}

// groupedBy returns a test of whether a column has one value in each of a SELECT's groups.
func groupedBy(s *ast.SelectStmt, in *scope, columns []column) func(column) bool {
	listed := map[*Node][]string{}
	if s.GroupBy != nil && !s.GroupBy.Rollup {
		for _, item := range s.GroupBy.Items {
			var c column
			switch e := bare(item.Expr).(type) {
			case *ast.PositionExpr:
				if e.N >= 1 && e.N <= len(columns) {
					c = columns[e.N-1]
				}
			case *ast.ColumnNameExpr: // the name of a table's column, or else the alias of one of the SELECT's
				c, _ = find(append(slices.Clip(in.sources), source{columns: columns}), e.Name.Schema.O, e.Name.Table.O, e.Name.Name.O)
			}
			for _, r := range c.refs {
				listed[r.node] = append(listed[r.node], r.column)
			}
		}
	}
	return func(c column) bool {
		return !slices.ContainsFunc(c.refs, func(r ref) bool {
			return !slices.Contains(listed[r.node], r.column) && !r.node.relation.identifiedBy(listed[r.node])
		})
	}
}
