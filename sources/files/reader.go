// Package files streams CSV and JSON Lines, gzipped or not, as JSON objects with line numbers.
//
// The content decides the format, never the file's name. Memory is bounded by a small multiple of
// the longest row allowed, whatever the file holds.
package files

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"unicode/utf8"

	"freshet/internal/video"
)

// Kind says which spellings of a CSV column's cells mean the same.
type Kind int

// The kinds of column. Cells become JSON strings unless their kind says otherwise, and empty ones are left out.
const (
	Text   Kind = iota // kept, apart from the spaces around it
	ID                 // as Text, but 87433.0 is 87433
	Number             // without grouping, and with a decimal point
	Flag               // as Number, and yes, no, true and false are 1 and 0
	IDs                // as ID, but a JSON array is a list
	JSON               // as Text, but a JSON object or array is one
	Value              // as Text, but true, false and a plain number are those JSON values
)

// Column is a CSV column to read.
type Column struct {
	// Name is matched against the header, and is the field's name in each record.
	Name string
	Kind Kind
	// Required columns identify the header.
	Required bool
	// Alternatives are further columns that are read in the same way. A header needs only one of them, or Name.
	Alternatives []string
	// Lenient columns never make a row bad. A cell that cannot be cleaned is kept as written, and one that is not UTF-8 is left out.
	Lenient bool
	// nullable columns give null for an empty cell.
	nullable bool
}

// Options say what to read from a CSV file. JSON Lines pass through as they are.
type Options struct {
	Columns []Column
	// DecimalMark is ".", "," or empty. Without it, a number such as 1.234 is an error.
	DecimalMark string
	// Nested is for records with structure. A line of JSON Lines may then be an array, and a column such as a.b
	// may be in the JSON of the column a.
	Nested bool
	// Each names the one of Columns whose JSON holds records. A header that has it needs no other column.
	Each string
	// Rest also reads every other column that has a name, as Text. An empty cell of one is null.
	Rest bool
	// MaxRowBytes is video.MaxRecordBytes by default.
	MaxRowBytes int
}

// Record is one row of a file.
type Record struct {
	// Line is where the row starts, counted from 1.
	Line int
	// JSON is valid until the next call of Next.
	JSON []byte
	// CSV is set if the values were cells, whose types the file does not state.
	CSV bool
	// Err, if not nil, is why the row cannot be read. The rows after it still can.
	Err error
}

// Layout reports how a Reader interpreted a CSV file's columns and rows, for the user to check.
type Layout struct {
	// Ignored are the header's columns that were not asked for, and Missing the optional ones it lacks.
	Ignored []string `json:"ignored_columns,omitempty"`
	Missing []string `json:"missing_columns,omitempty"`
	// ShortRows counts the rows so far whose missing last cells were read as empty.
	ShortRows      int `json:"short_rows,omitempty"`
	FirstShortLine int `json:"first_short_line,omitempty"`
}

// Reader reads the records of one file.
type Reader struct {
	lines *lineReader
	table *table // nil for JSON Lines
}

// maxPreamble is how many non-blank lines are searched for a header or a JSON object.
const maxPreamble = 50

var jsonArray = regexp.MustCompile(`^\[\s*(\{|$)`)

// NewReader reads src as far as its header or its first JSON object.
func NewReader(src io.Reader, opts Options) (*Reader, error) {
	if opts.DecimalMark != "" && opts.DecimalMark != "." && opts.DecimalMark != "," {
		return nil, fmt.Errorf(`decimal mark %q: use "." or ","`, opts.DecimalMark)
	}
	lines, err := newLineReader(src, cmp.Or(opts.MaxRowBytes, video.MaxRecordBytes))
	if err != nil {
		return nil, err
	}
	var preamble []line
	var closest header
	for len(preamble) < maxPreamble {
		l, err := lines.nextNonBlank()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		text := bytes.TrimSpace(l.text)
		switch {
		case opts.Nested && jsonArray.Match(text) && json.Valid(text), bytes.HasPrefix(text, []byte("{")) && (len(text) > 1 || len(preamble) > 0):
			lines.unread(append(preamble, l.clone())) // in JSON Lines, the lines above the first record are reported as bad rows
			return &Reader{lines: lines}, nil
		case len(preamble) == 0 && jsonArray.Match(text):
			return nil, errors.New(`the file is one JSON array, not one object a line; convert it with: jq -c '.[]'`)
		case len(preamble) == 0 && string(text) == "{":
			return nil, errors.New("the file's JSON is spread over lines, not one object a line; convert it with: jq -c")
		}
		l = l.clone() // the search for the header's end reads on
		h, err := headerAt(l, lines, opts)
		if err != nil {
			return nil, err
		}
		if len(h.lacks) == 0 {
			t, err := newTable(lines, h, opts)
			if err != nil {
				return nil, err
			}
			return &Reader{lines: lines, table: t}, nil
		}
		if len(preamble) == 0 || h.beats(closest) {
			closest = h
		}
		l.text = l.text[:min(len(l.text), 1<<10)] // enough to reject it, or to see that it is not text
		preamble = append(preamble, l.clone())
	}
	if len(preamble) == 0 {
		return nil, errors.New("the file is empty")
	}
	if preamble[0].oversized {
		return nil, fmt.Errorf(`line %d: %w; if the file is one JSON array, convert it with: jq -c '.[]'`, preamble[0].number, lines.errOversized())
	}
	if first := preamble[0].text; bytes.IndexByte(first, 0) >= 0 || len(first) < 1<<10 && !utf8.Valid(first) {
		return nil, errors.New("the file is not UTF-8 text; save it as CSV or JSON Lines in UTF-8")
	}
	return nil, closest.notFound(opts)
}

// Next returns the next row that is not blank, or io.EOF. Any other error fails the whole file.
func (r *Reader) Next() (Record, error) {
	if r.table != nil {
		return r.table.next()
	}
	l, err := r.lines.nextNonBlank()
	switch {
	case err != nil:
		return Record{}, err
	case l.oversized:
		return Record{Line: l.number, Err: r.lines.errOversized()}, nil
	case !utf8.Valid(l.text):
		return Record{Line: l.number, Err: fmt.Errorf("the line %w", errEncoding)}, nil
	}
	return Record{Line: l.number, JSON: bytes.TrimSpace(l.text)}, nil
}

// Layout describes the file as read so far. It is zero for JSON Lines.
func (r *Reader) Layout() Layout {
	if r.table == nil {
		return Layout{}
	}
	return r.table.layout
}
