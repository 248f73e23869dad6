package files

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"freshet/internal/wire"
)

// maxRowLines bounds the lines of one row, and so the work of recovering from an unclosed quote.
const maxRowLines = 1000

// table reads the rows under a CSV header.
type table struct {
	lines       *lineReader
	row         splitter
	header      header
	columns     []boundColumn
	decimalMark string
	layout      Layout
	json        []byte
}

// boundColumn is a requested column and its index in each row.
type boundColumn struct {
	Column
	index int
}

func newTable(lines *lineReader, h header, opts Options) (*table, error) {
	t := &table{lines: lines, row: splitter{delimiter: h.delimiter}, header: h, decimalMark: opts.DecimalMark}
	for _, wanted := range opts.Columns {
		if !h.has(wanted, opts.Nested) {
			t.layout.Missing = append(t.layout.Missing, wanted.Name)
		}
		for _, choice := range wanted.choices() {
			c, indexes := h.locate(choice, opts.Nested)
			if len(indexes) > 1 {
				return nil, h.namedTwice(c.Name, indexes[0], indexes[1])
			}
			if len(indexes) == 1 && !slices.ContainsFunc(t.columns, func(bound boundColumn) bool { return bound.Name == c.Name }) {
				t.columns = append(t.columns, boundColumn{c, indexes[0]})
			}
		}
	}
	if opts.Rest {
		return t, t.bindRest()
	}
	for i, name := range h.names {
		if name != "" && !slices.ContainsFunc(t.columns, func(c boundColumn) bool { return c.index == i }) {
			t.layout.Ignored = append(t.layout.Ignored, name)
		}
	}
	return t, nil
}

// bindRest adds the header's other columns. A line break in a name becomes a space.
func (t *table) bindRest() error {
	asked, seen := t.columns, map[string]int{}
	for i, name := range t.header.names {
		name = strings.Join(strings.Fields(name), " ")
		first, twice := seen[name]
		switch {
		case slices.ContainsFunc(asked, func(c boundColumn) bool { return c.index == i }):
		case name == "":
			t.layout.Ignored = append(t.layout.Ignored, fmt.Sprintf("%d (no name)", i+1))
		case !utf8.ValidString(name):
			return fmt.Errorf("line %d: the name of column %d %w", t.header.line, i+1, errEncoding)
		case twice:
			return t.header.namedTwice(name, first, i)
		default:
			seen[name] = i
			t.columns = append(t.columns, boundColumn{Column{Name: name, nullable: true}, i})
		}
	}
	return nil
}

func (h header) namedTwice(name string, first, second int) error {
	return fmt.Errorf("line %d: columns %d and %d are both named %s; rename or remove one", h.line, first+1, second+1, name)
}

func (t *table) next() (Record, error) {
	for {
		first, err := t.lines.nextNonBlank()
		if err != nil {
			return Record{}, err
		}
		record := Record{Line: first.number, CSV: true}
		record.Err, err = t.split(first)
		if err != nil || record.Err != nil {
			return record, err
		}
		if t.row.filled() == 0 || t.repeatsHeader() {
			continue
		}
		record.Err = t.checkWidth(first)
		if record.Err != nil {
			return record, nil
		}
		record.JSON, record.Err = t.object()
		if errors.Is(record.Err, ErrAmbiguous) {
			return Record{}, fmt.Errorf("line %d: %w", first.number, record.Err)
		}
		return record, nil
	}
}

// split fills t.row with the row that starts at first. If a quote opened there does not close into a
// proper row, only that line is bad: the lines read in search of its end are put back.
func (t *table) split(first line) (badRow, err error) {
	if first.oversized {
		return t.lines.errOversized(), nil
	}
	t.row.reset()
	if err := t.row.feed(first.text); err != nil || !t.row.open {
		return err, nil
	}
	var more []line
	for size := len(first.text); len(more) < maxRowLines; {
		l, err := t.lines.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		more = append(more, l.clone())
		size += 1 + len(l.text)
		if l.oversized || size > t.lines.limit || t.row.feed(l.text) != nil {
			break
		}
		if !t.row.open {
			if width := len(t.header.names); t.row.count() >= width && t.row.filled() <= width && !t.areSeparateRows(more) {
				return nil, nil
			}
			break
		}
	}
	t.lines.unread(more)
	return errOpenQuote, nil
}

// areSeparateRows reports whether the continuation lines of a quoted cell each look like a row. That happens
// when an unclosed quote is closed by accident further down the column, for example by the inch mark in 12".
func (t *table) areSeparateRows(more []line) bool {
	width := len(t.header.names)
	s := splitter{delimiter: t.row.delimiter}
	for _, l := range more {
		s.reset()
		if s.feed(l.text) != nil || s.open || s.filled() > 0 && s.count() != width {
			return false
		}
		for _, c := range t.columns {
			// Prose has spaces, and the ids and numbers of a real row have none.
			if cell := s.cell(c.index); c.Required && s.filled() > 0 && (len(cell) == 0 || (c.Kind == ID || c.Kind == IDs) && slices.Contains(cell, ' ')) {
				return false
			}
		}
	}
	return s.filled() > 0
}

// repeatsHeader reports whether the row is the header again, as in files joined end to end.
func (t *table) repeatsHeader() bool {
	for i, name := range t.header.names {
		if string(t.row.cell(i)) != name {
			return false
		}
	}
	return true
}

// checkWidth allows a row to omit its last cells, as some spreadsheets do. It rejects a row with too many
// cells, a row with at most half of them (probably a note), and a short last line with no line ending.
func (t *table) checkWidth(first line) error {
	switch cells, width := t.row.count(), len(t.header.names); {
	case t.row.filled() > width:
		return fmt.Errorf("the row has %d cells and the header %d; put quotes around a cell that holds %q", cells, width, t.row.delimiter)
	case cells >= width:
	case !first.ended:
		return fmt.Errorf("the last row has %d cells and the header %d; the file may be cut short", cells, width)
	case 2*cells <= width:
		return fmt.Errorf("the row has %d of the header's %d cells", cells, width)
	default:
		t.layout.ShortRows++
		t.layout.FirstShortLine = cmp.Or(t.layout.FirstShortLine, first.number)
	}
	return nil
}

// object returns the row's cells as a JSON object, without the empty ones unless their column is nullable.
func (t *table) object() ([]byte, error) {
	t.json = append(t.json[:0], '{')
	for _, c := range t.columns {
		cell := t.row.cell(c.index)
		if !utf8.Valid(cell) {
			if c.Lenient {
				continue
			}
			return nil, fmt.Errorf("%s %w", c.Name, errEncoding)
		}
		value, err := clean(string(cell), c.Kind, t.decimalMark)
		if err != nil && c.Lenient {
			value = string(cell)
		} else if err != nil {
			return nil, fmt.Errorf("%s %w", c.Name, err)
		}
		if value == "" && !c.nullable {
			continue
		}
		if len(t.json) > 1 {
			t.json = append(t.json, ',')
		}
		t.json = appendValue(append(wire.AppendJSONString(t.json, c.Name), ':'), value, c.Kind)
	}
	t.json = append(t.json, '}')
	return t.json, nil
}
