package mysql

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-mysql-org/go-mysql/mysql"
	mysqldriver "github.com/go-sql-driver/mysql"

	"freshet/sources/mysql/joins"
)

// ErrDuplicate is the error of a Row for which the query gave more than one.
var ErrDuplicate = errors.New("the query must give one row for each video")

// restricted returns the query for some videos.
func (j *joined) restricted(ids []string) (query string, args []any) {
	conditions := make([]string, len(j.Branches))
	for i, b := range j.Branches {
		d, _ := j.definitions[b.Root.Table].column(b.Root.Columns[0])
		condition, some := d.among(b.ID, ids)
		conditions[i], args = condition, append(args, some...)
	}
	return j.Restricted(conditions), args
}

// joinedChunk reads a chunk of ids from the table that holds them, and then their videos.
func (s *Source) joinedChunk(ctx context.Context, t Table, after, where string, args []any, limit int) (Chunk, error) {
	if err := s.pace.WaitN(ctx, limit); err != nil {
		return Chunk{}, err
	}
	ids, read, lastKey, err := t.ids(ctx, s.db, where, args, limit)
	if err != nil {
		return Chunk{}, fmt.Errorf("mysql: read %s: %w", t, s.Explain(err))
	}
	chunk := Chunk{Next: after, Done: read < limit}
	if read > 0 {
		next, _ := json.Marshal(lastKey) // strings always marshal
		chunk.Next = string(next)
	}
	found, err := s.readJoined(ctx, s.db, t.joined, ids)
	for _, id := range ids {
		if row, ok := found[id]; ok {
			chunk.Rows = append(chunk.Rows, row)
			delete(found, id)
		}
	}
	return chunk, err
}

// ids returns the valid ids in the first rows that meet a condition, how many rows it read, and the primary key of the last.
func (t Table) ids(ctx context.Context, db Querier, where string, args []any, limit int) (ids []string, read int, lastKey []string, err error) {
	c := t.reads[idColumn].keyColumn()
	lastKey, err = t.scanCells(ctx, db, where+t.order()+" LIMIT ?", append(args, limit), func(cells []cell, _ func() []string) bool {
		if id := c.id(cells[idColumn]); id != "" {
			ids = append(ids, id)
		}
		read++
		return true
	})
	return ids, read, lastKey, err
}

// readJoined runs the query for some ids, and returns its rows by id.
func (s *Source) readJoined(ctx context.Context, q Querier, j *joined, ids []string) (map[string]Row, error) {
	found := make(map[string]Row, len(ids))
	for some := range slices.Chunk(ids, lookupIDs) {
		if err := j.isolate(ctx, q, some, found); err != nil {
			return nil, fmt.Errorf("mysql: read videos through %s: %w", j.name, s.Explain(err))
		}
	}
	s.duplicates.note(ids, found)
	return found, nil
}

// isolate is read, but if one video's data makes the server refuse the query, it finds that video and makes it a bad row.
func (j *joined) isolate(ctx context.Context, q Querier, ids []string, found map[string]Row) error {
	err := j.read(ctx, q, ids, found)
	if !isDataError(err) {
		return err
	}
	for _, id := range ids {
		delete(found, id)
	}
	if len(ids) > 1 {
		half := len(ids) / 2
		if err := j.isolate(ctx, q, ids[:half], found); err != nil {
			return err
		}
		return j.isolate(ctx, q, ids[half:], found)
	}
	found[ids[0]] = j.badRow(ids[0], fmt.Errorf("the query fails for the id %q: %w", ids[0], err))
	return nil
}

// isDataError reports whether an error comes from the values in some row: a subquery with several rows, a value that is
// out of range or that a function refuses, such as text that is not JSON, or a stored function's SIGNAL.
func isDataError(err error) bool {
	const firstJSON, lastJSON, firstRegexp, lastRegexp, cannotConvert = 3140, 3158, 3685, 3700, 3854
	e, ok := errors.AsType[*mysqldriver.MySQLError](err)
	if !ok {
		return false
	}
	others := []uint16{
		mysql.ER_SUBQUERY_NO_1_ROW, mysql.ER_TOO_MANY_ROWS, mysql.ER_SIGNAL_EXCEPTION, mysql.ER_WRONG_VALUE_FOR_TYPE, mysql.ER_WRONG_VALUE,
		mysql.ER_INVALID_CHARACTER_STRING, mysql.ER_TRUNCATED_WRONG_VALUE_FOR_FIELD, mysql.ER_REGEXP_ERROR, cannotConvert,
	}
	n, isDataException := e.Number, string(e.SQLState[:2]) == "22"
	return isDataException || slices.Contains(others, n) || n >= firstJSON && n <= lastJSON || n >= firstRegexp && n <= lastRegexp
}

func (j *joined) badRow(id string, err error) Row {
	raw, _ := json.Marshal(map[string]string{"id": id}) // strings always marshal
	return Row{ID: id, Err: err, Origin: "mysql/" + j.projection.table + "/" + id, Raw: raw}
}

// read adds the query's rows for some ids to found.
func (j *joined) read(ctx context.Context, q Querier, ids []string, found map[string]Row) error {
	query, args := j.restricted(ids)
	if len(args) == 0 {
		return nil
	}
	counts := make(map[string]int, len(ids))
	for _, id := range ids {
		counts[id] = 0
	}
	cells, dest := newCells(len(j.columns))
	mapped := make([]cell, len(j.projection.columns))
	var types []*sql.ColumnType
	return scan(ctx, q, query, args, func(rows *sql.Rows) (_ bool, err error) {
		if types == nil {
			if types, err = rows.ColumnTypes(); err != nil {
				return false, err
			}
		}
		if err := rows.Scan(dest...); err != nil {
			return false, err
		}
		for i, c := range j.projection.columns {
			mapped[i] = settled(cells[c.position], types[c.position], j.outputs[c.position])
		}
		// Check the id exactly, because the server may take "a" as equal to "A ".
		id := j.projection.idOf(mapped[idColumn])
		switch before, wanted := counts[id]; {
		case !wanted:
			return true, nil
		case before == 0:
			found[id] = j.projection.row(mapped, func() []string { return []string{id} })
		default:
			found[id] = j.badRow(id, fmt.Errorf("%w, and gives %d for the id %q; aggregate the table that multiplies them in a subquery", ErrDuplicate, before+1, id))
		}
		counts[id]++
		return true, nil
	})
}

// settled returns a cell of the result in the one form that it has whichever way the server ran the query.
func settled(c cell, t *sql.ColumnType, out joins.Output) cell {
	switch {
	case c.null || len(c.text) > maxCell:
	case t.DatabaseTypeName() == "BIT":
		c.text = strconv.AppendUint(nil, mysql.BFixedLengthInt(c.text), 10)
	case out.Unordered:
		c.text = sortedList(c.text, out.Separator)
	}
	return c
}

// sortedList sorts the items of a JSON array, or else those of a text with separators.
func sortedList(text []byte, separator string) []byte {
	var items []json.RawMessage
	if bytes.HasPrefix(text, []byte("[")) && json.Unmarshal(text, &items) == nil {
		slices.SortFunc(items, func(a, b json.RawMessage) int { return bytes.Compare(a, b) })
		sorted := append(make([]byte, 0, len(text)), '[')
		for i, item := range items {
			if i > 0 {
				sorted = append(sorted, ',')
			}
			sorted = append(sorted, item...)
		}
		return append(sorted, ']')
	} else if separator == "" || separator == "," && bytes.Contains(text, []byte(", ")) { // that comma is inside an item
		return text
	}
	return []byte(strings.Join(slices.Sorted(strings.SplitSeq(string(text), separator)), separator))
}

// maxDuplicates is how many ids with several rows a Source remembers.
const maxDuplicates = 1000

// duplicates has the errors of the ids that had several rows when they were last read.
type duplicates struct {
	mu     sync.Mutex
	errors map[string]error
}

func (d *duplicates) note(ids []string, found map[string]Row) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.errors == nil {
		d.errors = map[string]error{}
	}
	for _, id := range ids {
		delete(d.errors, id)
		if err := found[id].Err; err != nil && errors.Is(err, ErrDuplicate) && len(d.errors) < maxDuplicates {
			d.errors[id] = err
		}
	}
}

// Duplicate returns the error of one id that had several rows when this Source last read it, or nil.
func (s *Source) Duplicate() error {
	d := &s.duplicates
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.errors) == 0 {
		return nil
	}
	return d.errors[slices.Min(slices.Collect(maps.Keys(d.errors)))]
}
