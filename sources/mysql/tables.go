package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"freshet/internal/health"
	"freshet/sources/mysql/joins"
	"freshet/sources/mysql/sqltext"
)

// errNoTable means that no table matches the settings, or that the user may read none that does.
var errNoTable = errors.New("no table matches mysql.tables")

// Table is one of the catalogue's tables, as it was when Tables was called.
type Table struct {
	Database, Name string
	PrimaryKey     []string
	// Rows is the server's estimate.
	Rows int64
	// Columns is set if the catalogue is a query, and has the names of its columns. The table is then the one that holds the ids.
	Columns []string

	joined     *joined
	definition *definition
	projection *projection
	// reads are the mapped columns, in the projection's order, and keys the columns of the primary key.
	reads, keys []columnDef
	idKey       idKey
}

// String returns database.name.
func (t Table) String() string { return t.Database + "." + t.Name }

// Joined reports whether the table's videos are read through a query or a view.
func (t Table) Joined() bool { return t.joined != nil }

func (t Table) name() joins.Name { return joins.Name{Database: t.Database, Table: t.Name} }

// HasUniqueID reports whether a unique key keeps two rows from having one video's id.
func (t Table) HasUniqueID() bool { return t.idKey == uniqueID }

// Quoted returns the table's name for use in a statement.
func (t Table) Quoted() string { return t.name().Quoted() }

// QuoteName quotes the name of a database, a table or a column for use in a statement.
func QuoteName(name string) string { return sqltext.Quote(name) }

// Tables returns the tables that match the settings, ordered by name. There is at least one.
func (s *Source) Tables(ctx context.Context) ([]Table, error) { return s.tables(ctx, false) }

// tables is Tables. With onlyUsable it leaves out any table that cannot hold videos, and may then return none.
func (s *Source) tables(ctx context.Context, onlyUsable bool) ([]Table, error) {
	if s.settings.Query != "" {
		return s.joinedTables(ctx, joins.Name{})
	}
	var t Table
	var kind string
	byKind := map[string][]Table{}
	err := s.each(ctx, []any{&t.Database, &t.Name, &t.Rows, &kind}, func() {
		if s.patterns.match(t.Database, t.Name) {
			byKind[kind] = append(byKind[kind], t)
		}
	}, `SELECT table_schema, table_name, COALESCE(table_rows, 0), table_type FROM information_schema.tables
		WHERE table_type IN ('BASE TABLE', 'VIEW', 'SYSTEM VERSIONED') AND table_schema NOT IN ('mysql', 'sys', 'performance_schema')`)
	if err != nil {
		return nil, fmt.Errorf("mysql: list the tables: %w", err)
	}
	tables, views, versioned := byKind["BASE TABLE"], byKind["VIEW"], byKind["SYSTEM VERSIONED"]
	if len(views) > 0 && !s.sharded {
		return s.joinedTables(ctx, views[0].name())
	} else if len(s.settings.Lookups) > 0 && len(tables) > 0 {
		return nil, health.Stop("mysql.lookups is only for mysql.query or a view, and %s is a table", tables[0])
	}
	if len(tables) == 0 && len(versioned) > 0 {
		return nil, fmt.Errorf("%w but %s, which is system-versioned; set mysql.query to SELECT * FROM %s", errNoTable, versioned[0], versioned[0].Quoted())
	} else if len(tables) == 0 {
		return nil, fmt.Errorf("%w (%s) that this user may read; create one as in configs/schema.sql, or grant SELECT on it",
			errNoTable, strings.Join(s.settings.Tables, ", "))
	}
	slices.SortFunc(tables, func(a, b Table) int { return cmp.Compare(a.String(), b.String()) })
	var usable []Table
	for _, t := range tables {
		if err := s.describe(ctx, &t); err == nil {
			usable = append(usable, t)
		} else if !onlyUsable || !health.IsPermanent(err) {
			return nil, fmt.Errorf("mysql: the table %s: %w", t, err)
		}
	}
	return usable, nil
}

// describe fills in a table that holds whole videos.
func (s *Source) describe(ctx context.Context, t *Table) error {
	def, err := s.define(ctx, t.name())
	if err != nil {
		return err
	}
	if err := t.setKeys(def, s.mapping.Fields.WithDefaults().ID); err != nil {
		return err
	}
	columns := make([]column, len(def.columns))
	for i, d := range def.columns {
		columns[i] = column{name: d.name, kind: d.kind(), charset: d.charset}
	}
	if t.projection, err = s.newProjection(t.String(), columns); err != nil {
		return health.Stop("%w", err)
	}
	for _, c := range t.projection.columns {
		t.reads = append(t.reads, def.columns[c.position])
	}
	t.definition, t.idKey = def, def.keyOn(t.reads[idColumn].name)
	return nil
}

// setKeys sets the table's primary key. If there is none, the error proposes the id's column.
func (t *Table) setKeys(def *definition, id string) error {
	t.PrimaryKey = def.indexes["PRIMARY"].columns
	if len(t.PrimaryKey) == 0 {
		return health.Stop("it has no primary key, so it cannot be read in chunks; run ALTER TABLE %s ADD PRIMARY KEY (%s)", t.Quoted(), QuoteName(id))
	}
	for _, name := range t.PrimaryKey {
		d, ok := def.column(name)
		if !ok {
			return fmt.Errorf("this user may not read %s, of its primary key; run GRANT SELECT ON %s", name, t.Quoted())
		}
		t.keys = append(t.keys, d)
	}
	return nil
}
