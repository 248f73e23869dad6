package joins

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"freshet/sources/mysql/sqltext"
)

// Input is a query, and what is needed to understand it.
type Input struct {
	Text string
	// Names, if set, replace the names of the query's columns, as a view's list of columns does.
	Names []string
	// ID is the name of the column that holds the video's id.
	ID string
	// Lookups is the setting mysql.lookups.
	Lookups map[string]string
	// Database holds the tables whose names have no qualifier, and SQLMode is the session's sql_mode.
	Database, SQLMode string
	// Describe returns a table or a view. Its errors are passed on.
	Describe func(Name) (*Relation, error)
}

// Query is a SELECT with one row for each video, and the way from each of its tables to the videos.
type Query struct {
	Graph
	Outputs []Output
	// Views are those that the query reads, and Functions the lower-case names of all that it calls.
	Views     []Name
	Functions []string
	// Branches has one entry for a plain SELECT, and one for each part of a UNION.
	Branches []Branch
	// pieces are the query's text, cut at the points where each branch's condition on the id goes.
	pieces []string
}

// Branch is one SELECT at the top level of a query.
type Branch struct {
	// ID is the expression that gives the video's id there, and Root the node that it is a column of.
	ID   string
	Root *Node
}

// Output is one column of a query.
type Output struct {
	Name string
	// Node and Column are set if the values are those of one table's column, unchanged.
	Node   *Node
	Column string
	// Built is set if the value is put together by an aggregate or a JSON function, so that its text may be JSON.
	Built bool
	// Unordered is set for a list whose order the server may choose. Separator is between its items, unless it is JSON.
	Unordered bool
	Separator string
}

// Restricted returns the query's text with one more condition in the WHERE clause of each branch.
//
// Putting the condition around the query instead would leave it to the server to push it inside, and
// no server does that through every GROUP BY and subquery.
func (q *Query) Restricted(conditions []string) string {
	var b strings.Builder
	for i, condition := range conditions {
		b.WriteString(q.pieces[i])
		b.WriteString(condition)
	}
	return b.String() + q.pieces[len(conditions)]
}

// Analyze works out a query. Apart from those of Describe, its errors say what the user has to change.
func Analyze(in Input) (*Query, error) {
	text := trimEnd(in.Text)
	statement, err := parse(text, in.SQLMode)
	if err != nil {
		return nil, err
	}
	w := &walker{Input: in, query: &Query{Graph: Graph{Used: map[Name][]string{}}}}
	selects, columns := w.topLevel(statement)
	if w.err != nil {
		return nil, w.err
	}
	q := w.query
	for i, name := range in.Names[:min(len(in.Names), len(columns[0]))] {
		columns[0][i].name = name
	}
	id := slices.IndexFunc(columns[0], func(c column) bool { return strings.EqualFold(c.name, in.ID) })
	if id < 0 {
		return nil, fmt.Errorf("it has no column %s; write AS %s after the video's id", in.ID, in.ID)
	}
	for i := range selects {
		if len(columns[i]) != len(columns[0]) {
			return nil, errors.New("the parts of its UNION have different numbers of columns")
		}
		if err := q.addBranch(columns[i][id]); err != nil {
			return nil, err
		}
	}
	for _, c := range union(columns) {
		out := Output{Name: c.name, Built: c.built, Unordered: c.unordered, Separator: c.separator}
		if r, ok := c.only(); ok {
			out.Node, out.Column = r.node, r.column
		}
		q.Outputs = append(q.Outputs, out)
	}
	q.pieces = cutAtConditions(text, selects)
	if err := w.addLookups(); err != nil {
		return nil, err
	}
	return q, q.link(w.edges)
}

// addBranch checks that each row of a SELECT belongs to one video alone, and makes the tables of its id roots.
func (q *Query) addBranch(id column) error {
	if len(id.refs) == 0 || id.partial {
		return fmt.Errorf("its column %s must be a column of a table, and %s", id.name, id.why)
	}
	for _, r := range id.refs {
		if r.node.Root && r.node.Columns[0] != r.column {
			return fmt.Errorf("it takes ids from two columns of %s", r.node.Table)
		}
		r.node.Root, r.node.Columns = true, []string{r.column}
	}
	q.Branches = append(q.Branches, Branch{ID: id.text, Root: id.refs[0].node})
	return nil
}

// cutAtConditions cuts a query where each SELECT's WHERE clause ends, and adds what joins a condition on there.
func cutAtConditions(text string, selects []*ast.SelectStmt) (pieces []string) {
	tokens, done := sqltext.Tokens(text), 0
	for _, s := range selects {
		where, end := whereClause(tokens, s.Fields.Fields[0].Offset, len(text))
		// The line breaks end any comment that the text before them ends with.
		piece := "\n" + text[done:end] + "\nWHERE "
		if where > 0 {
			piece = "\n" + text[done:where] + " (" + text[where:end] + "\n) AND "
		}
		pieces, done = append(pieces, piece), end
	}
	return append(pieces, "\n"+text[done:])
}

// whereClause returns the offsets of the condition of the SELECT whose columns begin at an offset.
// If that has no WHERE, start is 0 and end is where one would go.
func whereClause(tokens []sqltext.Word, columns, size int) (start, end int) {
	depth := 0
	for i, t := range tokens {
		switch {
		case t.Start < columns:
		case t.Is("("):
			depth++
		case depth > 0 && t.Is(")"):
			depth--
		case depth > 0:
		case t.Is("WHERE"):
			start = t.End
		case t.Is(")", "GROUP", "HAVING", "ORDER", "UNION") && !tokens[i-1].Is("FOR"): // an index hint can say FOR ORDER BY
			return start, t.Start
		}
	}
	return start, size
}
