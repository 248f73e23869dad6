package mysql

import (
	"context"
	"errors"
	"maps"
	"slices"

	"freshet/internal/video"
)

// One video id can have several rows: under a primary key such as (id, published_at), or in several tables.
// The video exists while any of those rows is valid. It is the last valid row by table and primary key,
// because that is the one that a dump leaves. A binlog event says nothing about an id's other rows, so
// this file decides when a video must be looked up in the tables instead.

// idKey says how a table indexes the column of the video id.
type idKey uint8

const (
	// unindexedID allows several rows for an id, and a lookup would scan and lock the whole table.
	// A table that no longer exists is treated the same way.
	unindexedID idKey = iota
	// indexedID allows several rows for an id, and a lookup is cheap.
	indexedID
	uniqueID
)

// keyOf returns how a layout's table indexes the id. The binlog names only primary keys, so for other indexes
// it uses the table's present definition. That is safe, because adding a unique key causes a reload.
func (e *eventReader) keyOf(l *layout) idKey {
	if l.keyedByID() {
		return uniqueID
	}
	return e.keys[l.table]
}

func (l *layout) keyedByID() bool {
	return len(l.primary) == 1 && l.primary[0] == l.columns[idColumn].position
}

// put handles a row that was inserted or updated.
func (e *eventReader) put(l *layout, row Row) {
	switch _, again := e.lookups[row.ID]; {
	case row.ID == "" || e.tx.xa:
		e.change(row)
	case row.Video == nil:
		e.remove(l, row)
	case e.keyOf(l) != indexedID:
		e.change(row)
	case again, row.Dropped != nil: // the lookup sends the dead letter
		e.lookUp(row.ID)
	default:
		e.lookups[row.ID], e.size = row.Video, e.size+len(row.Video.Attrs)
	}
}

// remove handles a row that was deleted or has become invalid. Another row with the same id may keep the video alive.
func (e *eventReader) remove(l *layout, row Row) {
	switch key := e.keyOf(l); {
	case key == uniqueID && !e.source.sharded:
		e.change(row)
	case key == unindexedID && !e.tx.xa && !e.source.sharded:
		e.change(row)
		e.reload("a row left " + l.table + ", which has no index on the video's id")
	default:
		e.lookUp(row.ID)
	}
}

// describe reads the tables' definitions, if a statement may have changed them since the last call.
func (st *Stream) describe(ctx context.Context) (err error) {
	e := st.events
	if e.keys != nil {
		return nil
	}
	// Missing tables are not an error here: the statement that dropped them comes later in the binlog.
	if st.tables, err = st.source.Tables(ctx); err != nil && !errors.Is(err, errNoTable) {
		return err
	}
	e.keys = map[string]idKey{}
	for _, t := range st.tables {
		e.keys[t.String()] = t.idKey
	}
	return nil
}

// runLookups ends the batch with the present rows of the videos that were queued for a lookup.
// Those rows may be newer than the next events, but applying those events ends in the same rows.
func (st *Stream) runLookups(ctx context.Context) error {
	e := st.events
	if len(e.lookups) == 0 {
		return nil
	}
	defer clear(e.lookups)
	if err := st.describe(ctx); err != nil {
		return err
	}
	if err := st.confirmWrites(ctx); err != nil {
		return err
	}
	// A transaction reaches the binlog just before queries can see it. The shared lock waits until they can.
	ids := slices.Sorted(maps.Keys(e.lookups))
	found, err := st.source.lookup(ctx, nil, st.tables, ids, " LOCK IN SHARE MODE")
	if err != nil {
		return err
	}
	for _, id := range ids {
		for _, row := range found[id] {
			if row.Fault() != nil {
				row.Video = nil
				row.ID = "" // without an id the row is only a dead letter, and does not delete the video
				e.rows = append(e.rows, row)
			}
		}
		e.rows = append(e.rows, Row{ID: id, Video: effectiveRow(found[id]).Video})
	}
	return nil
}

// confirmWrites handles the usual lookup without locks: the id has exactly one row, and it is the one that the binlog gave.
func (st *Stream) confirmWrites(ctx context.Context) error {
	e := st.events
	var ids []string
	for id, expected := range e.lookups {
		if expected != nil {
			ids = append(ids, id)
		}
	}
	found, err := st.source.lookup(ctx, nil, st.tables, ids, "")
	for id, rows := range found {
		if len(rows) == 1 && video.Same(rows[0].Video, e.lookups[id]) {
			e.rows = append(e.rows, rows[0])
			delete(e.lookups, id)
		}
	}
	return err
}

// effectiveRow returns the row that decides a video: the last valid one, or the first if none is valid.
func effectiveRow(rows []Row) (row Row) {
	for _, row = range slices.Backward(rows) {
		if row.Video != nil {
			break
		}
	}
	return row
}
