package mysql

import (
	"context"
	"errors"
	"slices"
	"strings"

	"freshet/sources/mysql/joins"
)

var errGone = errors.New("it was dropped or renamed a moment ago")

// definition is a table or a view as information_schema describes it.
type definition struct {
	columns []columnDef
	// indexes has the keys by name, except the FULLTEXT ones, which cannot look up a value.
	indexes map[string]index
}

// columnDef is a column as information_schema describes it.
type columnDef struct {
	name, dataType, charset, collation string
	precision, scale                   int
	nullable                           bool
	// expression is that of a generated column.
	expression string
}

// index is one of a table's keys. A key part that is an expression has an empty column name.
type index struct {
	columns []string
	unique  bool
}

func (s *Source) define(ctx context.Context, table joins.Name) (*definition, error) {
	def := &definition{indexes: map[string]index{}}
	var d columnDef
	err := s.each(ctx, []any{&d.name, &d.dataType, &d.charset, &d.collation, &d.precision, &d.scale, &d.nullable, &d.expression},
		func() { def.columns = append(def.columns, d) },
		`SELECT column_name, data_type, COALESCE(character_set_name, ''), COALESCE(collation_name, ''),
			COALESCE(numeric_precision, 0), COALESCE(numeric_scale, 0), is_nullable = 'YES', COALESCE(generation_expression, '')
		FROM information_schema.columns WHERE table_schema = ? AND table_name = ? ORDER BY ordinal_position`, table.Database, table.Table)
	if err != nil {
		return nil, err
	} else if len(def.columns) == 0 {
		return nil, errGone
	}
	var name, column string
	var unique bool
	return def, s.each(ctx, []any{&name, &column, &unique}, func() { def.indexes[name] = index{append(def.indexes[name].columns, column), unique} },
		`SELECT index_name, COALESCE(column_name, ''), non_unique = 0 FROM information_schema.statistics
		WHERE table_schema = ? AND table_name = ? AND index_type <> 'FULLTEXT' ORDER BY seq_in_index`, table.Database, table.Table)
}

func (def *definition) column(name string) (columnDef, bool) {
	if i := slices.IndexFunc(def.columns, func(d columnDef) bool { return strings.EqualFold(d.name, name) }); i >= 0 {
		return def.columns[i], true
	}
	return columnDef{}, false
}

// keyOn returns the best index that starts with a column.
func (def *definition) keyOn(column string) (best idKey) {
	for _, x := range def.indexes {
		if x.columns[0] == column && x.unique && len(x.columns) == 1 {
			return uniqueID
		} else if x.columns[0] == column {
			best = indexedID
		}
	}
	return best
}

func (d columnDef) kind() kind {
	switch d.dataType {
	case "tinyint", "smallint", "mediumint", "int", "bigint", "bit", "year":
		return integerKind
	case "decimal", "float", "double":
		return numberKind
	case "longtext":
		if d.collation == "utf8mb4_bin" {
			return documentKind
		}
		return textKind
	case "char", "varchar", "tinytext", "text", "mediumtext", "enum", "set", "varbinary", "tinyblob", "blob", "mediumblob", "longblob":
		return textKind
	case "binary":
		return hexKind
	case "json":
		return jsonKind
	case "date", "datetime", "time":
		return calendarKind
	case "timestamp":
		return instantKind
	}
	return unreadableKind
}
