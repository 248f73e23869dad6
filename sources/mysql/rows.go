package mysql

import (
	"bytes"
	"encoding/hex"
	"errors"
	"reflect"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

const (
	tableIDBytes = 6
	// maxLayouts bounds the cache of layouts.
	maxLayouts = 4096
)

// tableMap is a table map event, and what it describes.
type tableMap struct {
	layout *layout
	event  []byte
}

// mapTable reads a table map event, which gives the table and the columns of the row events after it.
func (e *eventReader) mapTable(event, body []byte) error {
	id, description := mysql.FixedLengthInt(body[:tableIDBytes]), body[tableIDBytes+2:]
	l, known := e.layouts[string(description)]
	if !known {
		// The columns of tables outside the catalogue are never parsed, so an unsupported type there cannot stop the stream.
		database, rest := description[1:1+description[0]], description[2+description[0]:]
		if e.plan.patterns.match(string(database), string(rest[1:1+rest[0]])) {
			plain, compressed := withoutCompression(event)
			parsed, err := e.metadataParser.Parse(plain)
			if err != nil {
				return err
			}
			if l, err = e.newLayout(parsed.Event.(*replication.TableMapEvent), compressed); err != nil {
				return err
			}
		}
		if len(e.layouts) >= maxLayouts {
			clear(e.layouts)
		}
		e.layouts[string(description)] = l
	}
	if l != nil && l.compressed {
		event, _ = withoutCompression(event)
	}
	e.mapped[id] = tableMap{l, event}
	if l == nil {
		return nil
	}
	e.needsKeys = e.needsKeys || e.keys == nil && l.projection != nil && !l.keyedByID()
	parsed, err := e.parser.Parse(event)
	if err == nil {
		parsed.Event.(*replication.TableMapEvent).ColumnType = l.undecoded
	}
	return err
}

// withoutCompression returns a copy of a table map event in which MariaDB's COMPRESSED columns have their plain types,
// and the positions of those columns. go-mysql does not know their own types, which are stored alike.
func withoutCompression(event []byte) (plain []byte, compressed []int) {
	const blobCompressed, varcharCompressed = 140, 141
	plain = slices.Clone(event)
	rest := plain[replication.EventHeaderSize+tableIDBytes+2:]
	for range 2 { // the names of the database and the table
		rest = rest[2+int(rest[0]):]
	}
	count, _, width := mysql.LengthEncodedInt(rest)
	types := rest[width:][:count]
	for i, t := range types {
		switch t {
		case blobCompressed:
			types[i], compressed = mysql.MYSQL_TYPE_BLOB, append(compressed, i)
		case varcharCompressed:
			types[i], compressed = mysql.MYSQL_TYPE_VARCHAR, append(compressed, i)
		}
	}
	return plain, compressed
}

// image is one row as it was before or after a change.
type image struct {
	values []any
	// absent are the columns that a minimal image leaves out.
	absent []int
}

func (e *eventReader) readRows(h *replication.EventHeader, event, body []byte) error {
	m, ok := e.mapped[mysql.FixedLengthInt(body[:tableIDBytes])]
	if !ok {
		return errors.New("no table map came before these rows")
	} else if m.layout == nil {
		return nil
	}
	e.tx.touched = true
	// In a partial update a JSON column holds a patch, or nothing if it did not change.
	partial := h.EventType == replication.PARTIAL_UPDATE_ROWS_EVENT
	var done int
	var err error
	if !partial {
		if done, err = e.readImages(m.layout, event, 0, false); !errors.Is(err, errOpaque) {
			return err
		}
	}
	// Parse the table map again without hiding its JSON columns, so that go-mysql decodes them for the rest of the statement.
	if _, err = e.parser.Parse(m.event); err == nil {
		_, err = e.readImages(m.layout, event, done, partial)
	}
	return err
}

// readImages applies an event's row images, skipping the first done of them. It returns how many are now done.
func (e *eventReader) readImages(l *layout, event []byte, done int, partial bool) (int, error) {
	parsed, err := e.parser.Parse(event)
	if err != nil {
		return done, err
	}
	rows := parsed.Event.(*replication.RowsEvent)
	for done < len(rows.Rows) {
		first, next := image{rows.Rows[done], rows.SkippedColumns[done]}, done+1
		var before, after image
		switch rows.Type() {
		case replication.EnumRowsEventTypeInsert:
			after = first
		case replication.EnumRowsEventTypeDelete:
			before = first
		default:
			before, after = first, image{rows.Rows[next], rows.SkippedColumns[next]}
			next++
		}
		if err := e.apply(l, before, after, partial); err != nil {
			return done, err
		}
		done = next
	}
	return done, nil
}

// apply handles one changed row. An insert has no image before, and a delete none after.
func (e *eventReader) apply(l *layout, before, after image, partial bool) (err error) {
	switch {
	case l.projection == nil:
	case before.values == nil:
		err = e.insert(l, after)
	case after.values == nil:
		err = e.delete(l, before)
	default:
		err = e.update(l, before, after, partial)
	}
	if err == nil && len(l.effects) > 0 {
		e.trace(l, before, after)
	}
	return err
}

func (e *eventReader) insert(l *layout, row image) error {
	if !l.hasMappedColumns(row) {
		return e.lookUpImage(l, row)
	}
	err := l.fill(l.after, row)
	if err == nil {
		e.put(l, l.row(l.after, func() []string { return l.key(row) }))
	}
	return err
}

func (e *eventReader) delete(l *layout, row image) error {
	id, err := e.idIn(l, row)
	if id != "" {
		e.remove(l, Row{ID: id})
	}
	return err
}

func (e *eventReader) update(l *layout, before, after image, partial bool) error {
	if partial || !l.hasMappedColumns(before) || !l.hasMappedColumns(after) {
		if l.hasID(after) {
			return errors.Join(e.lookUpImage(l, before), e.lookUpImage(l, after))
		}
		return e.lookUpImage(l, before)
	}
	if err := errors.Join(l.fill(l.before, before), l.fill(l.after, after)); err != nil {
		return err
	}
	// Skip an update that changes no mapped column, such as a view counter's. But send it if the primary key
	// changed, because the row may have moved to a part of the table that a running dump has already read.
	moved := slices.ContainsFunc(l.primary, func(i int) bool { return !reflect.DeepEqual(before.values[i], after.values[i]) })
	if !moved && slices.EqualFunc(l.before, l.after, sameCell) {
		return nil
	}
	if !sameCell(l.before[idColumn], l.after[idColumn]) {
		if err := e.delete(l, before); err != nil {
			return err
		}
	}
	e.put(l, l.row(l.after, func() []string { return l.key(after) }))
	return nil
}

func sameCell(a, b cell) bool { return a.null == b.null && bytes.Equal(a.text, b.text) }

// lookUpImage queues the video of an incomplete row image to be read from the tables.
func (e *eventReader) lookUpImage(l *layout, row image) error {
	id, err := e.idIn(l, row)
	if id != "" {
		e.lookUp(id)
	}
	return err
}

func (l *layout) hasID(row image) bool {
	return !slices.Contains(row.absent, l.columns[idColumn].position)
}

func (l *layout) hasMappedColumns(row image) bool {
	return len(row.absent) == 0 || !slices.ContainsFunc(l.columns, func(c column) bool { return slices.Contains(row.absent, c.position) })
}

// idIn returns the video id in a row image, or "". If the image leaves the id out, it asks for a reload.
func (e *eventReader) idIn(l *layout, row image) (string, error) {
	if !l.hasID(row) {
		e.reload("a minimal row image of " + l.table + " left out the video's id")
		return "", nil
	}
	c, at := &l.before[idColumn], l.columns[idColumn].position
	if err := l.stored[at].fill(c, row.values[at]); err != nil {
		return "", err
	}
	return l.idOf(*c), nil
}

func (l *layout) fill(cells []cell, row image) error {
	for i := range cells {
		at := l.columns[i].position
		if err := l.stored[at].fill(&cells[i], row.values[at]); err != nil {
			return err
		}
	}
	return nil
}

// key returns a row's primary key, for a dead letter.
func (l *layout) key(row image) (parts []string) {
	for _, at := range l.primary {
		var c cell
		_ = l.stored[at].fill(&c, row.values[at]) // a part that cannot be read stays empty
		if l.stored[at].width > 0 {
			c.text = hex.AppendEncode(nil, c.text)
		}
		parts = append(parts, string(c.text))
	}
	return parts
}
