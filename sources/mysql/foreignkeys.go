package mysql

import (
	"context"
	"slices"
	"strings"

	"freshet/sources/mysql/joins"
	"freshet/sources/mysql/sqltext"
)

// ForeignKeys returns the foreign keys of a table. It reads the table's definition, because MariaDB hides
// information_schema's foreign keys from a user who may only SELECT. That also waits for an ALTER that is being committed.
func (s *Source) ForeignKeys(ctx context.Context, table joins.Name) ([]joins.ForeignKey, error) {
	var name, definition string
	if err := s.each(ctx, []any{&name, &definition}, func() {}, "SHOW CREATE TABLE "+table.Quoted()); err != nil {
		return nil, err
	}
	return foreignKeys(table, definition), nil
}

// foreignKeys reads the text of SHOW CREATE TABLE, which has each constraint on a line of its own.
func foreignKeys(table joins.Name, definition string) (keys []joins.ForeignKey) {
	for line := range strings.Lines(definition) {
		words := sqltext.Words(line)
		references := slices.IndexFunc(words, func(w sqltext.Word) bool { return w.Is("REFERENCES") })
		if references < 5 || len(words) < 2*references-2 || !words[0].Is("CONSTRAINT") || !words[2].Is("FOREIGN") {
			continue
		}
		parent := words[references+1]
		key := joins.ForeignKey{Name: words[1].Text, Child: table, Parent: joins.Name{Database: parent.Qualifier, Table: parent.Text}}
		if parent.Qualifier == "" {
			key.Parent.Database = table.Database
		}
		for i, column := range words[4:references] {
			key.Columns, key.ParentColumns = append(key.Columns, column.Text), append(key.ParentColumns, words[references+2+i].Text)
		}
		rules := words[references+2+len(key.Columns):]
		for i := 2; i < len(rules); i++ {
			action := &key.OnDelete
			if rules[i-1].Is("UPDATE") {
				action = &key.OnUpdate
			}
			if rules[i].Is("CASCADE") {
				*action = joins.Cascade
			} else if rules[i].Is("SET") {
				*action = joins.SetNull
			}
		}
		keys = append(keys, key)
	}
	return keys
}
