package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	// chunkBytes ends a chunk of large rows before it reaches its row limit.
	chunkBytes = 8 << 20
	// lookupIDs is how many ids one query asks for.
	lookupIDs = 500
)

// Chunk is a run of a table's rows, in the order of its primary key.
type Chunk struct {
	Rows []Row
	// Next is the primary key of the last row, as text that can be stored. Pass it to the next call of Chunk.
	Next string
	// Done is set if no row followed these.
	Done bool
}

// Chunk reads up to limit rows after a key, or from the start if that is empty. It takes no locks.
// After an error the table may have been altered: call Tables again, and go on from the same key.
func (s *Source) Chunk(ctx context.Context, t Table, after string, limit int) (Chunk, error) {
	where, args, err := t.after(after)
	if err != nil {
		return Chunk{}, err
	}
	if t.Joined() {
		return s.joinedChunk(ctx, t, after, where, args, min(limit, lookupIDs))
	}
	chunk := Chunk{Rows: make([]Row, 0, min(limit, 1<<14)), Next: after}
	var size int
	lastKey, err := t.scan(ctx, s.db, where+t.order()+" LIMIT ?", append(args, limit), func(row Row, rowBytes int) bool {
		chunk.Rows = append(chunk.Rows, row)
		size += rowBytes
		return size < chunkBytes
	})
	if err != nil {
		return Chunk{}, fmt.Errorf("mysql: read %s: %w", t, s.Explain(err))
	}
	chunk.Done = len(chunk.Rows) < limit && size < chunkBytes
	if len(chunk.Rows) > 0 {
		next, _ := json.Marshal(lastKey) // strings always marshal
		chunk.Next = string(next)
	}
	return chunk, nil
}

// Lookup returns, by id, the rows that the tables now hold for ids. If an id has several rows, it
// returns the last valid one, as a dump would. It takes no locks.
func (s *Source) Lookup(ctx context.Context, ids []string) (map[string]Row, error) {
	tables, err := s.Tables(ctx)
	if err != nil {
		return nil, err
	}
	return s.LookupIn(ctx, tables, ids)
}

// LookupIn is Lookup for a caller that has already listed the tables.
func (s *Source) LookupIn(ctx context.Context, tables []Table, ids []string) (map[string]Row, error) {
	return s.present(ctx, nil, tables, ids)
}

// present is LookupIn on one connection, or on any if that is nil.
func (s *Source) present(ctx context.Context, on Querier, tables []Table, ids []string) (map[string]Row, error) {
	if len(tables) > 0 && tables[0].Joined() {
		return s.readJoined(ctx, cmp.Or[Querier](on, s.db), tables[0].joined, ids)
	}
	all, err := s.lookup(ctx, on, tables, ids, "")
	found := make(map[string]Row, len(all))
	for id, rows := range all {
		found[id] = effectiveRow(rows)
	}
	return found, err
}

// lookup returns all the rows of each id, in the order in which a dump reads them.
func (s *Source) lookup(ctx context.Context, on Querier, tables []Table, ids []string, locking string) (map[string][]Row, error) {
	found := make(map[string][]Row, len(ids))
	for _, t := range tables {
		id := t.reads[idColumn]
		ending, db := locking, s.db
		if t.idKey == unindexedID {
			db = s.slow
		}
		if !t.HasUniqueID() {
			ending = t.order() + locking
		}
		for some := range slices.Chunk(ids, lookupIDs) {
			condition, args := id.among(QuoteName(id.name), some)
			if len(args) == 0 {
				continue
			}
			_, err := t.scan(ctx, cmp.Or[Querier](on, db), " WHERE "+condition+ending, args, func(row Row, _ int) bool {
				// Check the id exactly, because the server may take "a" as equal to "A ", and 7 as equal to "07".
				if slices.Contains(some, row.ID) {
					found[row.ID] = append(found[row.ID], row)
				}
				return true
			})
			if err != nil {
				return nil, fmt.Errorf("mysql: look up videos in %s: %w", t, s.Explain(err))
			}
		}
	}
	return found, nil
}

// scan selects from the table with the given clauses, and calls visit with each row and its size in bytes until
// visit returns false. It returns the primary key of the last row that it read.
func (t Table) scan(ctx context.Context, db Querier, clauses string, args []any, visit func(row Row, size int) bool) ([]string, error) {
	return t.scanCells(ctx, db, clauses, args, func(cells []cell, key func() []string) bool {
		return visit(t.projection.row(cells, key), sizeOf(cells))
	})
}

// scanCells is scan for the cells of the mapped columns.
func (t Table) scanCells(ctx context.Context, db Querier, clauses string, args []any, visit func(cells []cell, key func() []string) bool) ([]string, error) {
	cells, dest := newCells(len(t.reads) + len(t.keys))
	key := func() (parts []string) {
		for _, c := range cells[len(t.reads):] {
			parts = append(parts, string(c.text))
		}
		return parts
	}
	err := scan(ctx, db, t.selection()+clauses, args, func(rows *sql.Rows) (bool, error) {
		if err := rows.Scan(dest...); err != nil {
			return false, err
		}
		return visit(cells[:len(t.reads)], key), nil
	})
	return key(), err
}

// order returns the ORDER BY clause for the primary key.
func (t Table) order() string {
	parts := make([]string, len(t.keys))
	for i, key := range t.keys {
		parts[i] = t.Quoted() + "." + QuoteName(key.name)
	}
	return " ORDER BY " + strings.Join(parts, ", ")
}

// selection returns a SELECT of the mapped columns, in the form that the binlog has them, followed by the primary key.
func (t Table) selection() string {
	var list []string
	for i, d := range slices.Concat(t.reads, t.keys) {
		expression := QuoteName(d.name)
		switch {
		case i < len(t.reads):
			expression = d.asLogged()
		case d.sortsByNumber():
			expression = "CAST(" + expression + " AS UNSIGNED)"
		case d.isBytes():
			expression = "LOWER(HEX(" + expression + "))"
		}
		list = append(list, expression)
	}
	return "SELECT " + strings.Join(list, ", ") + " FROM " + t.Quoted()
}

// asLogged returns an expression for the column's value in the form that the binlog has.
func (d columnDef) asLogged() string {
	switch {
	case d.dataType == "bit":
		return "CAST(" + QuoteName(d.name) + " AS UNSIGNED)"
	case !isUTF8(d.charset):
		return "CAST(" + QuoteName(d.name) + " AS BINARY)"
	}
	return QuoteName(d.name)
}

func (d columnDef) sortsByNumber() bool {
	return d.dataType == "bit" || d.dataType == "enum" || d.dataType == "set"
}

func (d columnDef) isBytes() bool {
	return strings.HasSuffix(d.dataType, "binary") || strings.HasSuffix(d.dataType, "blob")
}

// after returns the condition for the rows that follow a key. It is spelled out with ORs, since
// not every server reads a comparison of tuples as a range of the index.
func (t Table) after(key string) (where string, args []any, err error) {
	if key == "" {
		return "", nil, nil
	}
	var parts []string
	if json.Unmarshal([]byte(key), &parts) != nil || len(parts) != len(t.keys) {
		return "", nil, fmt.Errorf("mysql: %s is no primary key of %s as it is now", key, t)
	}
	var terms []string
	var equal string
	var values []any
	for i, d := range t.keys {
		if d.sortsByNumber() {
			d.dataType, d.charset = "bigint", ""
		} else if d.isBytes() {
			d.dataType = "binary"
		}
		value, ok := d.argument(parts[i])
		if !ok {
			return "", nil, fmt.Errorf("mysql: %s is no primary key of %s as it is now", key, t)
		}
		values = append(values, value)
		args = append(args, values...)
		terms = append(terms, equal+QuoteName(d.name)+" > "+d.placeholder())
		equal += QuoteName(d.name) + " = " + d.placeholder() + " AND "
	}
	return " WHERE " + strings.Join(terms, " OR "), args, nil
}

// among returns the condition that an expression of the column's type has one of the values.
func (d columnDef) among(expression string, values []string) (condition string, args []any) {
	for _, text := range values {
		if arg, ok := d.argument(text); ok {
			args = append(args, arg)
		}
	}
	if len(args) == 0 {
		return "FALSE", nil
	}
	return expression + " IN (" + strings.Repeat(", "+d.placeholder(), len(args))[2:] + ")", args
}

// placeholder takes an argument in the column's own type, so that the comparison is exact and uses the index.
func (d columnDef) placeholder() string {
	switch {
	case d.dataType == "binary":
		return "UNHEX(?)"
	case d.dataType == "decimal":
		return fmt.Sprintf("CAST(? AS DECIMAL(%d, %d))", d.precision, d.scale)
	case d.dataType == "float":
		return "CAST(? AS FLOAT)"
	case d.charset != "":
		// Convert in two steps. In one, a character that the column's set lacks would be an error.
		return "CONVERT(CAST(? AS CHAR CHARACTER SET utf8mb4) USING " + QuoteName(d.charset) + ") COLLATE " + QuoteName(d.collation)
	}
	return "?"
}

// argument converts text to the value for the column's placeholder. It returns false if the column cannot hold that value.
func (d columnDef) argument(text string) (any, bool) {
	if d.kind() != integerKind {
		return text, d.dataType != "binary" || len(text)%2 == 0 && strings.Trim(text, "0123456789abcdef") == ""
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n, true
	}
	n, err := strconv.ParseUint(text, 10, 64)
	return n, err == nil
}
