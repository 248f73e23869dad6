package joins

import (
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"freshet/sources/mysql/sqltext"
)

// ref is a column of one use of a table.
type ref struct {
	node   *Node
	column string
	// nullable is set if the column allows NULL, or an outer join can make it so.
	nullable bool
}

// column is a column of a table, or of the result of a SELECT.
type column struct {
	name string
	// refs are the tables' columns that it copies, in such a way that a row of such a table affects only the results
	// that have the row's value here. A UNION has several. partial is set if some part of a UNION has none.
	refs    []ref
	partial bool
	// why completes a sentence that says why a ref is missing.
	why string
	// text names the column in the WHERE clause of its SELECT.
	text string

	// The remaining fields become those of an Output.
	built, unordered bool
	separator        string
}

// only returns the one column of a table that every value comes from.
func (c column) only() (ref, bool) {
	if len(c.refs) != 1 || c.partial {
		return ref{}, false
	}
	return c.refs[0], true
}

// union combines the columns of the parts of a UNION by their positions.
func union(parts [][]column) []column {
	all := slices.Clone(parts[0])
	for i := range all {
		c := &all[i]
		c.partial = c.partial || len(c.refs) == 0
		for _, part := range parts[1:] {
			other := part[min(i, len(part)-1)]
			c.refs, c.partial = slices.Concat(c.refs, other.refs), c.partial || other.partial || len(other.refs) == 0
			c.built = c.built || other.built
			if other.why != "" {
				c.why = other.why
			}
			if other.unordered {
				c.unordered, c.separator = true, other.separator
			}
		}
	}
	return all
}

// source is one entry of a FROM clause.
type source struct {
	// database is empty if the entry has an alias.
	database, name string
	columns        []column
}

func newSource(database, name string, columns []column) source {
	prefix := sqltext.Quote(name) + "."
	if database != "" {
		prefix = sqltext.Quote(database) + "." + prefix
	}
	for i := range columns {
		columns[i].text = prefix + sqltext.Quote(columns[i].name)
	}
	return source{database, name, columns}
}

func (s source) isNamed(database, name string) bool {
	return name == "" || strings.EqualFold(s.name, name) && (database == "" || s.database == "" || strings.EqualFold(s.database, database))
}

// scope has the names that one SELECT can use.
type scope struct {
	outer   *scope
	sources []source
	// cte is a common table expression that this scope adds, and recursive says that it may name itself.
	cte       *ast.CommonTableExpression
	recursive bool
	// expanding is set while the text of cte is being walked, and recursed once that has named itself.
	// It then sees names, which are its columns without their refs.
	expanding, recursed bool
	names               []column
}

// resolve finds a column, in the innermost scope that has it.
func (s *scope) resolve(name *ast.ColumnName) (column, bool) {
	for ; s != nil; s = s.outer {
		if c, ok := find(s.sources, name.Schema.O, name.Table.O, name.Name.O); ok {
			return c, true
		}
	}
	return column{}, false
}

// find returns the first column of a name. Aliases may differ only by case, so an exact one is preferred.
func find(sources []source, database, table, name string) (found column, ok bool) {
	for _, s := range sources {
		i := slices.IndexFunc(s.columns, func(c column) bool { return strings.EqualFold(c.name, name) })
		if i >= 0 && s.isNamed(database, table) && (!ok || s.name == table) {
			found, ok = s.columns[i], true
		}
	}
	return found, ok
}

// with returns the scope inside a WITH clause, which may be nil.
func (s *scope) with(clause *ast.WithClause) *scope {
	if clause == nil {
		return s
	}
	for _, cte := range clause.CTEs {
		s = &scope{outer: s, cte: cte, recursive: clause.IsRecursive}
	}
	return s
}

// cteNamed returns the scope that adds a common table expression, or nil.
func (s *scope) cteNamed(name string) *scope {
	for ; s != nil; s = s.outer {
		if s.cte != nil && strings.EqualFold(s.cte.Name.O, name) && (s.recursive || !s.expanding) {
			return s
		}
	}
	return nil
}
