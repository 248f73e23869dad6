// Package joins works out how a changed row leads to videos: through the equalities of the catalogue's query,
// and through the cascades of foreign keys. It does no I/O of its own.
package joins

import (
	"slices"
	"strings"

	"freshet/sources/mysql/sqltext"
)

// Name is the name of a table or a view.
type Name struct{ Database, Table string }

// String returns database.table.
func (n Name) String() string { return n.Database + "." + n.Table }

// Quoted returns the name for use in a statement.
func (n Name) Quoted() string { return sqltext.Quote(n.Database) + "." + sqltext.Quote(n.Table) }

// Relation is a table or a view as the server describes it.
type Relation struct {
	// Name is spelled as the server spells it.
	Name    Name
	Columns []Column
	// Keys are a table's unique keys.
	Keys [][]string
	// View is a view's SELECT, and empty for a table.
	View string
}

// Column is one column of a Relation.
type Column struct {
	Name     string
	Nullable bool
	// Opaque is set if the column's values cannot be read from the binlog and sent back in a query.
	Opaque bool
	// Expression is that of a generated column, as the server prints it.
	Expression string
}

// withBases returns some columns, and all that they are generated from. A cascade or a minimal row image
// changes a generated column without naming it.
func (r *Relation) withBases(columns []string) []string {
	all := slices.Clone(columns)
	for i := 0; i < len(all); i++ {
		generated, _ := r.column(all[i])
		if generated.Expression == "" {
			continue
		}
		// The server quotes every name, as sql_mode says. MySQL escapes the quotes of strings, so the text cannot be parsed.
		text := strings.ToLower(strings.ReplaceAll(generated.Expression, `"`, "`"))
		for _, c := range r.Columns {
			if strings.Contains(text, sqltext.Quote(strings.ToLower(c.Name))) && !slices.Contains(all, c.Name) {
				all = append(all, c.Name)
			}
		}
	}
	return all
}

func (r *Relation) column(name string) (Column, bool) {
	if i := slices.IndexFunc(r.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) }); i >= 0 {
		return r.Columns[i], true
	}
	return Column{}, false
}

// identifiedBy reports whether the columns include all of some unique key.
func (r *Relation) identifiedBy(columns []string) bool {
	return slices.ContainsFunc(r.Keys, func(key []string) bool { return subset(key, columns) })
}

func subset(some, all []string) bool {
	return !slices.ContainsFunc(some, func(name string) bool { return !slices.Contains(all, name) })
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(name string) bool { return slices.Contains(b, name) })
}

// ForeignKey says that Columns of Child refer to ParentColumns of Parent.
type ForeignKey struct {
	Name                   string
	Child, Parent          Name
	Columns, ParentColumns []string
	OnDelete, OnUpdate     Action
}

// Action is what a foreign key does to the child's rows when their parent row is deleted or its key changes.
type Action uint8

// The actions. The binlog has no events for the rows that Cascade and SetNull change.
const (
	Restrict Action = iota
	Cascade
	SetNull
)
