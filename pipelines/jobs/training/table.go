package training

import (
	"bufio"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"strings"

	"freshet/internal/wire"
	"freshet/pipelines/jobs/export"
)

// table writes rows in one format.
type table interface {
	// write takes a cell for each column, and does not keep the slice.
	write([]cell) error
	close() error
}

// formatOf returns what makes a table in the format that a file's name asks for.
func formatOf(path string) (func(io.Writer, []column) table, error) {
	name, zipped := strings.CutSuffix(strings.ToLower(path), ".gz")
	switch ending := filepath.Ext(name); {
	case ending == ".parquet" && !zipped:
		return newParquet, nil
	case ending == ".csv":
		return newCSV, nil
	case ending == ".jsonl", ending == ".ndjson":
		return newJSONLines, nil
	}
	return nil, fmt.Errorf("the output's name chooses its format, and %q ends in none of .parquet, .csv, .jsonl, .csv.gz and .jsonl.gz", path)
}

// lines is a table that has a line of text for each row.
type lines struct {
	out     *bufio.Writer
	columns []column
	// before has what goes before each cell, and after what ends the line.
	before      []string
	after, null string
	appendText  func([]byte, string) []byte
	line        []byte
}

func newCSV(to io.Writer, columns []column) table {
	t := &lines{
		out: bufio.NewWriterSize(to, 256<<10), columns: columns, after: "\n",
		appendText: func(b []byte, s string) []byte { return append(b, export.Cell(s)...) },
	}
	// The settings allow only names that need no quotes. The writer repeats an error on every later call.
	comma := ""
	for _, c := range columns {
		_, _ = t.out.WriteString(comma + c.name)
		t.before, comma = append(t.before, comma), ","
	}
	_ = t.out.WriteByte('\n')
	return t
}

func newJSONLines(to io.Writer, columns []column) table {
	t := &lines{out: bufio.NewWriterSize(to, 256<<10), columns: columns, after: "}\n", null: "null", appendText: wire.AppendJSONString}
	opening := "{"
	for _, c := range columns {
		t.before, opening = append(t.before, string(wire.AppendJSONString([]byte(opening), c.name))+":"), ","
	}
	return t
}

func (t *lines) write(cells []cell) error {
	b := t.line[:0]
	for i, c := range cells {
		b = append(b, t.before[i]...)
		switch kind := t.columns[i].kind; {
		case !c.set:
			b = append(b, t.null...)
		case kind == integerKind:
			b = strconv.AppendInt(b, c.integer, 10)
		case kind == realKind:
			b = appendReal(b, c.real)
		default:
			b = t.appendText(b, c.text)
		}
	}
	t.line = append(b, t.after...)
	_, err := t.out.Write(t.line)
	return err
}

// appendReal always writes a decimal point, so that a reader that guesses types from the first rows does not take the column for integers.
func appendReal(b []byte, x float64) []byte {
	if x == float64(int64(x)) {
		return strconv.AppendFloat(b, x, 'f', 1, 64)
	}
	return strconv.AppendFloat(b, x, 'f', -1, 64)
}

func (t *lines) close() error { return t.out.Flush() }
