// Package joins works out how a changed row leads to videos: through the equalities of the catalogue's query,
// and through the cascades of foreign keys. It does no I/O.
package joins

// Name is the name of a table or a view.
type Name struct{ Database, Table string }

// String returns database.table.
func (n Name) String() string { return n.Database + "." + n.Table }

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
