package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"freshet/internal/health"
	"freshet/sources/mysql/joins"
	"freshet/sources/mysql/sqltext"
)

// joined is a catalogue that is a query or a view, as the tables under it were when it was analysed.
type joined struct {
	*joins.Query
	// name is what messages call it.
	name        string
	definitions map[joins.Name]*definition
	// columns are those of its result. outputs has what is known of each, in the same order.
	columns    []string
	outputs    []joins.Output
	projection *projection
}

// analysis asks the server about the tables of one query.
type analysis struct {
	source      *Source
	relations   map[joins.Name]*joins.Relation
	definitions map[joins.Name]*definition
	rows        map[joins.Name]int64
	// failed is set after an error that is not the query's fault.
	failed bool
}

// joinedTables analyses a view, or else mysql.query, and returns the tables that hold its ids.
func (s *Source) joinedTables(ctx context.Context, view joins.Name) ([]Table, error) {
	a := &analysis{source: s, relations: map[joins.Name]*joins.Relation{}, definitions: map[joins.Name]*definition{}, rows: map[joins.Name]int64{}}
	j := &joined{name: "mysql.query", definitions: a.definitions}
	if view.Table != "" {
		j.name = "the view " + view.String()
	}
	tables, err := a.run(ctx, j, view)
	if err != nil && a.failed {
		return nil, fmt.Errorf("mysql: %s: %w", j.name, err)
	} else if err != nil {
		return nil, health.Stop("%s: %w", j.name, err)
	}
	return tables, nil
}

// check passes on a query's error. Only a refusal of the query itself needs the user, unlike a lost connection or a lock.
func (a *analysis) check(err error) error {
	passing := []uint16{0, mysql.ER_LOCK_WAIT_TIMEOUT, mysql.ER_LOCK_DEADLOCK, mysql.ER_QUERY_INTERRUPTED, mysql.ER_SERVER_SHUTDOWN, mysql.ER_CON_COUNT_ERROR}
	a.failed = a.failed || err != nil && slices.Contains(passing, code(err))
	return a.source.Explain(err)
}

func (a *analysis) run(ctx context.Context, j *joined, view joins.Name) (_ []Table, err error) {
	s := a.source
	in := joins.Input{
		Text: s.settings.Query, ID: s.byName.mapping.Fields.WithDefaults().ID, Lookups: s.settings.Lookups, Database: s.config.DBName,
		Describe: func(name joins.Name) (*joins.Relation, error) { return a.relation(ctx, name) },
	}
	var isMaria bool
	if err := s.db.QueryRowContext(ctx, "SELECT @@session.sql_mode, VERSION() LIKE '%MariaDB%'").Scan(&in.SQLMode, &isMaria); err != nil {
		return nil, a.check(err)
	}
	if view.Table != "" {
		r, err := a.relation(ctx, view)
		if err != nil {
			return nil, err
		}
		in.Text, in.Database = r.View, view.Database
		for _, c := range r.Columns {
			in.Names = append(in.Names, c.Name)
		}
	}
	if j.Query, err = joins.Analyze(in); err != nil {
		return nil, err
	}
	if name := a.unconverted(in.Text); isMaria && name != "" {
		return nil, fmt.Errorf("MariaDB garbles a JSON_ARRAYAGG of text that is not UTF-8; write CONVERT(%s USING utf8mb4) inside it", name)
	}
	if err := a.readColumns(ctx, j, in.Names); err != nil {
		return nil, err
	}
	if err := a.tryLookups(ctx, j); err != nil {
		return nil, err
	}
	if err := a.useForFunctions(ctx, j); err != nil {
		return nil, err
	}
	return a.roots(j)
}

// unconverted returns a column that a query or its views give to JSON_ARRAYAGG as it is, though it is not in UTF-8 in some table.
func (a *analysis) unconverted(text string) string {
	for _, r := range a.relations {
		text += "\n" + r.View
	}
	words := slices.DeleteFunc(sqltext.Words(text), func(w sqltext.Word) bool { return w.Is("DISTINCT") })
	for i := 1; i < len(words); i++ {
		if !words[i-1].Is("JSON_ARRAYAGG") {
			continue
		}
		for _, def := range a.definitions {
			if d, ok := def.column(words[i].Text); ok && !isUTF8(d.charset) {
				return d.name
			}
		}
	}
	return ""
}

// relation describes a table or a view.
func (a *analysis) relation(ctx context.Context, name joins.Name) (*joins.Relation, error) {
	if r := a.relations[name]; r != nil {
		return r, nil
	}
	s, r := a.source, &joins.Relation{}
	// Besides checking the grant, this waits for an ALTER that is in the binlog and has yet to take effect.
	if err := s.each(ctx, nil, nil, "SELECT 1 FROM "+name.Quoted()+" LIMIT 0"); err != nil {
		return nil, a.check(err)
	}
	var isView bool
	var rows int64
	err := s.db.QueryRowContext(ctx, `SELECT table_schema, table_name, COALESCE(table_rows, 0), table_type = 'VIEW' FROM information_schema.tables
		WHERE table_schema = ? AND table_name = ?`, name.Database, name.Table).Scan(&r.Name.Database, &r.Name.Table, &rows, &isView)
	if err == nil && isView {
		err = s.db.QueryRowContext(ctx, "SELECT COALESCE(view_definition, '') FROM information_schema.views WHERE table_schema = ? AND table_name = ?",
			name.Database, name.Table).Scan(&r.View)
	}
	if err == nil && strings.Contains(r.View, "?") {
		err = s.restoreCharacters(ctx, r)
	}
	if err != nil {
		return nil, a.check(fmt.Errorf("describe %s: %w", name, err))
	} else if isView && r.View == "" {
		return nil, fmt.Errorf("this user may not see the definition of %s; run GRANT SHOW VIEW ON %s TO %s;", name, name.Quoted(), s.account(ctx))
	}
	def, err := s.define(ctx, r.Name)
	if err != nil {
		return nil, a.check(fmt.Errorf("describe %s: %w", name, err))
	}
	a.relations[name], a.definitions[r.Name], a.rows[r.Name] = def.fill(r), def, rows
	return r, nil
}

// restoreCharacters reads a view's definition again, because information_schema has ? for each character of four bytes, such as an emoji.
func (s *Source) restoreCharacters(ctx context.Context, r *joins.Relation) error {
	var text, other string
	err := s.each(ctx, []any{&other, &text, &other, &other}, func() {}, "SHOW CREATE VIEW "+r.Name.Quoted())
	words := sqltext.Words(text)
	if as := slices.IndexFunc(words, func(w sqltext.Word) bool { return w.Is("AS") }); as >= 0 {
		r.View = text[words[as].End:]
	}
	return err
}

// fill gives a relation the definition's columns and keys.
func (def *definition) fill(r *joins.Relation) *joins.Relation {
	for _, d := range def.columns {
		r.Columns = append(r.Columns, joins.Column{Name: d.name, Nullable: d.nullable, Opaque: !d.isKey(), Expression: d.expression})
	}
	for _, x := range def.indexes {
		if x.unique {
			r.Keys = append(r.Keys, x.columns)
		}
	}
	return r
}

// readColumns runs the query for no videos, which has the server check it and describe its columns.
func (a *analysis) readColumns(ctx context.Context, j *joined, names []string) error {
	query, _ := j.restricted(nil)
	types, err := a.columnTypes(ctx, query)
	if err != nil {
		return err
	}
	columns := make([]column, len(types))
	for i, t := range types {
		c, out := column{name: t.Name(), kind: resultKind(t)}, joins.Output{}
		if i < len(names) {
			c.name = names[i]
		}
		if find(columns[:i], c.name) >= 0 {
			return fmt.Errorf("it has two columns named %s; give one another name with AS", c.name)
		}
		if at := slices.IndexFunc(j.Outputs, func(o joins.Output) bool { return strings.EqualFold(o.Name, c.name) }); at >= 0 {
			out = j.Outputs[at]
		}
		if out.Separator != "" && !a.source.splits(c.name, out.Separator) {
			out.Unordered = false // an item may hold the separator, and sorting would then scramble the text
		}
		if out.Node != nil {
			if d, _ := j.definitions[out.Node.Table].column(out.Column); d.kind() != unreadableKind {
				c.kind = d.kind()
			}
		} else if out.Built && c.kind == textKind {
			c.kind = documentKind
		}
		columns[i], j.columns, j.outputs = c, append(j.columns, c.name), append(j.outputs, out)
	}
	j.projection, err = a.source.byName.newProjection(j.Branches[0].Root.Table.String(), columns)
	return err
}

// splits reports whether a column's text is read as a list with the given separator.
func (s *Source) splits(name, separator string) bool {
	m := s.byName.mapping
	if strings.EqualFold(name, m.Fields.WithDefaults().Tags) {
		return slices.Contains([]string{separator, strings.TrimSpace(separator)}, cmp.Or(m.TagSeparator, ","))
	}
	for attr := range m.Filterable {
		if strings.EqualFold(name, m.Attrs[attr]) {
			return separator == "," || separator == m.TagSeparator
		}
	}
	return false
}

func (a *analysis) columnTypes(ctx context.Context, query string, args ...any) ([]*sql.ColumnType, error) {
	rows, err := a.source.db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, a.check(err)
	}
	defer rows.Close()
	types, err := rows.ColumnTypes()
	return types, a.check(err)
}

// resultKind returns the kind of a column of a result. The server has converted any text to UTF-8.
func resultKind(t *sql.ColumnType) kind {
	name := strings.TrimPrefix(strings.ToLower(t.DatabaseTypeName()), "unsigned ")
	if name == "null" {
		return textKind
	}
	return columnDef{dataType: name}.kind()
}

// tryLookups has the server check each of the user's lookups.
func (a *analysis) tryLookups(ctx context.Context, j *joined) error {
	for _, n := range j.Nodes {
		if n.Lookup == "" {
			continue
		}
		types, err := a.columnTypes(ctx, limited(n.Lookup, 0), make([]any, len(n.Columns))...)
		if err == nil && len(types) != 1 {
			err = errors.New("it must select one column, the video's id")
		}
		if err != nil {
			return fmt.Errorf("the lookup for %s in mysql.lookups: %w", n.Table, err)
		}
	}
	return nil
}

// useForFunctions follows every column of the tables that have lookups, if a stored function may read them.
func (a *analysis) useForFunctions(ctx context.Context, j *joined) error {
	if len(a.source.settings.Lookups) == 0 {
		return nil
	}
	functions, err := a.source.storedFunctions(ctx, j)
	for _, n := range j.Nodes {
		if len(functions) > 0 && (n.Lookup != "" || n.Reload && n.Next == nil) {
			for _, d := range j.definitions[n.Table].columns {
				j.Use(n.Table, d.name)
			}
		}
	}
	return a.check(err)
}

// roots returns the tables that hold the ids. A dump goes through each by its primary key.
func (a *analysis) roots(j *joined) (tables []Table, err error) {
	for _, n := range j.Nodes {
		if !n.Root {
			continue
		}
		def := j.definitions[n.Table]
		id, _ := def.column(n.Columns[0])
		t := Table{
			Database: n.Table.Database, Name: n.Table.Table, Rows: a.rows[n.Table], Columns: j.columns,
			joined: j, reads: []columnDef{id}, idKey: def.keyOn(id.name),
		}
		if !id.isKey() {
			return nil, fmt.Errorf("its id, %s.%s, has a type that Freshet cannot read; select a generated column that holds it as text", t, id.name)
		} else if err := t.setKeys(def, id.name); err != nil {
			return nil, fmt.Errorf("the table %s: %w", t, err)
		}
		if len(tables) > 0 && !j.mixes(tables[0].reads[idColumn], id) {
			return nil, fmt.Errorf("the ids of %s and of %s have different types; select a generated column of one type from each", tables[0], t)
		}
		// A row whose key changes may move to a part of the table that a running dump has already read.
		j.Use(n.Table, t.PrimaryKey...)
		if i := slices.IndexFunc(tables, func(other Table) bool { return other.name() == n.Table }); i < 0 {
			tables = append(tables, t)
		} else if tables[i].reads[idColumn] != id {
			return nil, fmt.Errorf("it takes ids from two columns of %s", t)
		}
	}
	return tables, nil
}

// mixes reports whether a UNION can take its ids from two columns. The server gives both one type, which changes how BINARY
// is read. Other types can differ only at the top level, where each part has its own condition on the id.
func (j *joined) mixes(a, b columnDef) bool {
	nested := slices.ContainsFunc(j.Nodes, func(n *joins.Node) bool {
		return n.Root && !slices.ContainsFunc(j.Branches, func(b joins.Branch) bool { return b.Root == n })
	})
	return a.kind() == b.kind() || !nested && a.kind() != hexKind && b.kind() != hexKind
}
