package importer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"freshet/internal/wire"
	"freshet/sources/files"
)

// column is a CSV column of features. All its cells have one type, which is that of most of them. If each
// cell had its own, the title 1984 would be a number, and a misprinted score would reach the ranker as text.
type column struct {
	// cells counts the cells by what they look like.
	cells [noValue + 1]int
	// points and commas count the numbers that can be read with only that decimal mark.
	points, commas int
	// code is the first cell such as 007, and ambiguous the first such as 1.234.
	code, ambiguous example

	// kind and mark are set by decideTypes.
	kind kind
	mark string
}

type example struct {
	cell string
	line int
}

// see counts a cell in the first pass.
func (c *column) see(cell string, line int) {
	r := readCell(cell)
	c.cells[r.kind]++
	switch {
	case r.kind == text && code.MatchString(files.UnwrapText(cell)):
		c.code = cmp.Or(c.code, example{cell, line})
	case r.kind != number || r.json == r.withComma:
	case r.withComma == "":
		c.points++
	case r.json == "":
		c.commas++
	default:
		c.ambiguous = cmp.Or(c.ambiguous, example{cell, line})
	}
}

// decideTypes gives each column its type and its decimal mark, and returns what the user should check.
func decideTypes(columns map[string]*column, opts Options) (warnings []string, err error) {
	for _, name := range opts.TextColumns {
		if columns[name] == nil {
			return nil, fmt.Errorf("--text names %q, and the file has no such feature", name)
		}
	}
	names := slices.Sorted(maps.Keys(columns))
	var points, commas int
	for _, name := range names {
		c := columns[name]
		c.kind = kind(slices.Index(c.cells[:], slices.Max(c.cells[:noValue])))
		switch {
		case slices.Contains(opts.TextColumns, name):
			c.kind = text
		case c.kind == number && c.code.line > 0:
			c.kind = text
			warnings = append(warnings, fmt.Sprintf("%s is text, because of %.60q on line %d", name, c.code.cell, c.code.line))
		case c.kind == number:
			points, commas = points+c.points, commas+c.commas
		}
	}
	var withComma []string
	for _, name := range names {
		c := columns[name]
		if c.kind != number {
			continue
		}
		c.mark = cmp.Or(opts.DecimalMark, markOf(c.points, c.commas))
		if c.mark == "" && (points == 0 || commas == 0) {
			c.mark = markOf(points, commas)
		}
		if c.mark == "" && c.ambiguous.line > 0 {
			r := readCell(c.ambiguous.cell)
			return nil, fmt.Errorf(`line %d: %s %q is an %w, %s or %s; set the decimal mark to "." or ","`,
				c.ambiguous.line, name, c.ambiguous.cell, files.ErrAmbiguous, r.json, r.withComma)
		}
		if c.mark == "," && opts.DecimalMark == "" && c.commas > 0 {
			withComma = append(withComma, name)
		}
	}
	if len(withComma) > 0 {
		warnings = append(warnings, fmt.Sprintf("a comma is read as the decimal mark, as in %s; --text keeps a column as it is written", withComma[0]))
	}
	return warnings, nil
}

// markOf returns the decimal mark that more numbers have, or "" if neither has more.
func markOf(points, commas int) string {
	return [...]string{",", "", "."}[cmp.Compare(points, commas)+1]
}

// value returns a cell as JSON of the column's type.
func (c *column) value(cell string) ([]byte, error) {
	if c.kind == text && cell != "" {
		return wire.AppendJSONString(nil, files.UnwrapText(cell)), nil
	}
	r := readCell(cell)
	if r.kind == number && c.mark == "," {
		r.json = r.withComma
	}
	switch {
	case r.kind == list && r.json == "[]" && c.kind == object:
		return []byte("{}"), nil
	case r.kind != noValue && r.kind != c.kind:
		return nil, fmt.Errorf("is %.60q, and most of its column is of type %s; if the column is text, name it in --text", cell, kindNames[c.kind])
	case r.err != nil:
		return nil, r.err
	case r.json == "":
		return nil, fmt.Errorf("is %.60q, which is no number if the decimal mark is %q", cell, cmp.Or(c.mark, "."))
	}
	return []byte(r.json), nil
}
