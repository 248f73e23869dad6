package content

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"

	mysqldriver "github.com/go-sql-driver/mysql"

	"freshet/internal/health"
	"freshet/sources/mysql"
	"freshet/sources/videos"
)

//go:embed versions.sql
var createVersions string

// table writes to two MySQL tables: the user's table of videos, and one that holds the version of each field of each video.
type table struct {
	source           *mysql.Source
	videos, versions string
	*layout
}

// openTable reads the table's columns, and creates the versions table if that is missing.
func openTable(ctx context.Context, source *mysql.Source, m videos.Mapping, s Settings) (*table, error) {
	tables, err := source.Tables(ctx)
	if err != nil {
		return nil, err
	}
	if len(tables) > 1 {
		return nil, health.Stop("mysql.tables matches %d tables, and content cannot know which of them a video belongs in; "+
			"unset content.topic and write to them yourself", len(tables))
	}
	found := tables[0]
	if found.Joined() {
		return nil, health.Stop("mysql.tables names a view, which content cannot write to; name the table there, and select from the view in mysql.query")
	}
	t := &table{source: source, videos: found.Quoted(), versions: mysql.QuoteName(found.Database) + "." + mysql.QuoteName(s.VersionsTable)}
	columns, err := t.columns(ctx, found.Database, found.Name)
	if err == nil {
		t.layout, err = newLayout(m, s.DisabledValue, columns)
	}
	if err != nil {
		return nil, fmt.Errorf("mysql: the table %s: %w", found, err)
	}
	// Looking for the table first means that the MySQL user needs no CREATE privilege once it exists.
	if columns, err = t.columns(ctx, found.Database, s.VersionsTable); err != nil || len(columns) > 0 {
		return t, err
	}
	create := fmt.Sprintf(createVersions, t.versions)
	if _, err := source.DB().ExecContext(ctx, create); err != nil {
		return nil, fmt.Errorf("mysql: %w; run as an administrator: %s", source.Explain(err), strings.Join(strings.Fields(create), " "))
	}
	return t, nil
}

func (t *table) columns(ctx context.Context, database, name string) (columns []column, err error) {
	var c column
	err = mysql.Each(ctx, t.source.DB(), []any{&c.name, &c.dataType, &c.nullable, &c.length}, func() { columns = append(columns, c) },
		`SELECT column_name, data_type, is_nullable = 'YES', COALESCE(character_maximum_length, 0)
		FROM information_schema.columns WHERE table_schema = ? AND table_name = ?`, database, name)
	return columns, t.source.Explain(err)
}

// isRefusal reports whether the server turned a statement down because of its values. Such an error
// rolls back only that statement, and a retry would fail in the same way.
func isRefusal(err error) bool {
	const truncated, noDefault, wrongValue, checkViolated = 1265, 1364, 1366, 3819
	e, ok := errors.AsType[*mysqldriver.MySQLError](err)
	if !ok {
		return false
	}
	switch class := string(e.SQLState[:2]); class {
	case "22", "23", "45": // bad data, a constraint, a trigger's SIGNAL
		return true
	}
	return e.Number == truncated || e.Number == noDefault || e.Number == wrongValue || e.Number == checkViolated
}
