package joins

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pingcap/tidb/pkg/parser/ast"
)

// from walks a FROM clause, or a part of one. A LATERAL subquery can name the entries before it.
func (w *walker) from(part ast.ResultSetNode, outer *scope, before ...source) []source {
	switch p := part.(type) {
	case *ast.Join:
		if p.Right == nil {
			return w.from(p.Left, outer, before...)
		}
		return w.join(p, outer, before)
	case *ast.TableSource:
		if table, ok := p.Source.(*ast.TableName); ok {
			return []source{w.table(table, p.AsName.O, outer)}
		} else if join, ok := p.Source.(*ast.Join); ok {
			return w.from(join, outer, before...)
		}
		if p.Lateral {
			outer = &scope{outer: outer, sources: before}
		}
		return []source{newSource("", p.AsName.O, renamed(w.columnsOf(p.Source, outer), p.ColumnNames))}
	}
	w.fail(fmt.Errorf("its FROM clause has a part that is not understood (%T)", part))
	return nil
}

func renamed(columns []column, names []ast.CIStr) []column {
	for i := range min(len(columns), len(names)) {
		columns[i].name = names[i].O
	}
	return columns
}

// join walks two joined parts. The ON clause of an outer join restricts only the rows of the side that may be missing.
func (w *walker) join(j *ast.Join, outer *scope, before []source) []source {
	first := len(w.query.Nodes)
	left := w.from(j.Left, outer, before...)
	middle := len(w.query.Nodes)
	right := w.from(j.Right, outer, slices.Concat(before, left)...)
	restricted := span{first, len(w.query.Nodes)}
	switch j.Tp {
	case ast.LeftJoin:
		restricted.first = middle
	case ast.RightJoin:
		// A name that both sides have means the side that is always there, so that side goes first.
		restricted.end, left, right = middle, right, left
	}
	shared := slices.Clone(j.Using)
	if j.NaturalJoin {
		for _, s := range right {
			for _, c := range s.columns {
				shared = append(shared, &ast.ColumnName{Name: ast.NewCIStr(c.name)})
			}
		}
	}
	for _, name := range shared {
		a, inLeft := find(left, "", "", name.Name.O)
		b, inRight := find(right, "", "", name.Name.O)
		if inLeft && inRight {
			w.equal(a, b, restricted)
		}
	}
	both := slices.Concat(left, right)
	if j.On != nil {
		w.condition(j.On.Expr, &scope{outer: outer, sources: both}, restricted)
	}
	if j.Tp == ast.LeftJoin || j.Tp == ast.RightJoin {
		for _, s := range right {
			for _, c := range s.columns {
				for i := range c.refs {
					c.refs[i].nullable = true
				}
			}
		}
	}
	return both
}

// table walks one use of a name: a table, a view or a common table expression.
func (w *walker) table(t *ast.TableName, alias string, outer *scope) source {
	if s := outer.cteNamed(t.Name.O); s != nil && t.Schema.O == "" {
		return newSource("", cmp.Or(alias, t.Name.O), w.expand(s))
	}
	name := Name{cmp.Or(t.Schema.O, w.Database), t.Name.O}
	relation, err := w.relation(name)
	if err != nil {
		w.fail(err)
		return source{}
	}
	var columns []column
	if relation.View != "" {
		columns = w.view(relation)
	} else {
		node := w.query.add(relation)
		for _, c := range relation.Columns {
			columns = append(columns, column{name: c.Name, refs: []ref{{node, c.Name, c.Nullable}}})
		}
	}
	if alias != "" {
		return newSource("", alias, columns)
	}
	return newSource(name.Database, name.Table, columns)
}

func (w *walker) relation(name Name) (*Relation, error) {
	if name.Database == "" {
		return nil, fmt.Errorf("%s is in no database; end mysql.dsn with /database, or write database.table", name.Table)
	} else if w.err != nil {
		return nil, w.err
	}
	return w.Describe(name)
}

func (w *walker) view(r *Relation) []column {
	statement, err := parse(r.View, w.SQLMode)
	if err != nil {
		w.fail(fmt.Errorf("the view %s: %w", r.Name, err))
		return nil
	}
	w.query.Views = append(w.query.Views, r.Name)
	defer func(database string) { w.Database = database }(w.Database)
	w.Database = r.Name.Database
	columns := w.columnsOf(statement, nil)
	for i := range min(len(columns), len(r.Columns)) {
		columns[i].name = r.Columns[i].Name
	}
	return columns
}

// expand walks a common table expression. In a recursive one, a row affects results that have none of its values.
func (w *walker) expand(s *scope) []column {
	if s.expanding {
		s.recursed = true
		return s.names
	}
	s.expanding, s.recursed = true, false
	defer func() { s.expanding = false }()
	var parts [][]column
	w.branches(s.cte.Query, s, "", func(_ *ast.SelectStmt, some []column) {
		parts, s.names = append(parts, renamed(some, s.cte.ColNameList)), nil
		for _, c := range parts[0] {
			s.names = append(s.names, column{name: c.name, why: "WITH RECURSIVE is not followed"})
		}
	})
	if w.err != nil || s.recursed {
		return slices.Clone(s.names)
	}
	return union(parts)
}
