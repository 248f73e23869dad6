package files

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
)

const delimiters = ",;\t|"

// ErrNoHeader means that no line near the start of a file has the required columns.
var ErrNoHeader = errors.New("no header found")

// header is the result of trying a row as a CSV header.
type header struct {
	line      int
	lines     int  // how many lines it takes
	open      bool // with some delimiter, the lines ended inside quotes
	delimiter byte
	names     []string
	found     int      // how many of the columns it has
	lacks     []string // the required columns it does not have
}

// maxHeaderLines bounds the lines of a header whose quoted cells have line breaks.
const maxHeaderLines = 100

// headerAt tries l as the start of a header. It keeps the lines after l only if they complete a header that has every required column.
func headerAt(l line, lines *lineReader, opts Options) (header, error) {
	h := readHeader([]line{l}, opts)
	if !h.open {
		return h, nil
	}
	all := []line{l}
	for size := len(l.text); len(all) < maxHeaderLines && size <= lines.limit; {
		next, err := lines.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return h, err
		}
		all, size = append(all, next.clone()), size+len(next.text)
	}
	whole := readHeader(all, opts)
	if len(whole.lacks) == 0 && whole.beats(h) {
		lines.unread(all[whole.lines:])
		return whole, nil
	}
	lines.unread(all[1:])
	if len(h.lacks) > 0 && whole.beats(h) {
		return whole, nil // it lacks columns too, but has the names that an error should show
	}
	return h, nil
}

// readHeader splits the row that starts the lines at the delimiter that finds the most of the columns.
func readHeader(lines []line, opts Options) header {
	var open bool
	var best header
	for i, delimiter := range []byte(delimiters) {
		h := header{line: lines[0].number, delimiter: delimiter}
		s := splitter{delimiter: delimiter}
		var err error
		for ; err == nil && h.lines < len(lines) && (h.lines == 0 || s.open); h.lines++ {
			err = s.feed(lines[h.lines].text)
		}
		open = open || s.open
		if err == nil && !s.open {
			for i := range s.filled() {
				h.names = append(h.names, string(s.cell(i)))
			}
		}
		hasEach := slices.ContainsFunc(opts.Columns, func(c Column) bool { return c.Name == opts.Each && h.has(c, opts.Nested) })
		for _, c := range opts.Columns {
			if h.has(c, opts.Nested) {
				h.found++
			} else if c.Required && !hasEach {
				h.lacks = append(h.lacks, c.Name)
			}
		}
		if i == 0 || h.beats(best) {
			best = h
		}
	}
	best.open = open
	return best
}

// beats reports whether h is more like a header than other.
func (h header) beats(other header) bool {
	return h.found > other.found || h.found == other.found && len(h.names) > len(other.names)
}

// choices returns c and a column for each of its alternatives.
func (c Column) choices() []Column {
	all := []Column{c}
	for _, name := range c.Alternatives {
		all = append(all, Column{Name: name, Kind: c.Kind, Lenient: c.Lenient})
	}
	return all
}

// has reports whether the header has a column or one of its alternatives.
func (h header) has(c Column, nested bool) bool {
	return slices.ContainsFunc(c.choices(), func(c Column) bool {
		_, indexes := h.locate(c, nested)
		return len(indexes) > 0
	})
}

// locate returns where the header has a column. If it has none of that name and nested is set, locate looks for
// the column whose JSON would hold it, and returns that one.
func (h header) locate(c Column, nested bool) (Column, []int) {
	for c.Name != "" {
		indexes, dot := h.indexes(c.Name), strings.LastIndexByte(c.Name, '.')
		if len(indexes) > 0 || !nested || dot < 0 {
			return c, indexes
		}
		c = Column{Name: c.Name[:dot], Kind: JSON, Lenient: c.Lenient}
	}
	return c, nil
}

// indexes returns the columns with exactly this name or, if there are none, those with another spelling of it.
func (h header) indexes(name string) []int {
	var exact, alike []int
	folded := foldName(name)
	for i, seen := range h.names {
		if seen == name {
			exact = append(exact, i)
		} else if foldName(seen) == folded {
			alike = append(alike, i)
		}
	}
	if len(exact) > 0 {
		return exact
	}
	return alike
}

// foldName makes "Author ID", "authorId" and "author_id" equal.
func foldName(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '_' || r == '-' {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

// notFound returns the error for a file without a header. h is the line that came closest to being one.
func (h header) notFound(opts Options) error {
	var needed, seen []string
	for _, c := range opts.Columns {
		if c.Required {
			needed = append(needed, c.Name)
		}
	}
	const shown = 30
	for _, name := range h.names[:min(len(h.names), shown)] {
		seen = append(seen, fmt.Sprintf("%.40q", name))
	}
	if len(h.names) > shown {
		seen = append(seen, "…")
	}
	if len(seen) == 0 {
		seen = []string{"no columns"}
	}
	if opts.Rest {
		return fmt.Errorf("%w: the column %s is needed, and the closest line, %d, has %s; add or rename the header",
			ErrNoHeader, strings.Join(needed, ", "), h.line, strings.Join(seen, ", "))
	}
	lacks := "them all"
	if !slices.Equal(needed, h.lacks) {
		lacks = strings.Join(h.lacks, ", ")
	}
	return fmt.Errorf("%w: the columns %s are needed, and the closest line, %d, has %s and lacks %s; add or rename the header, or name its columns in a mapping",
		ErrNoHeader, strings.Join(needed, ", "), h.line, strings.Join(seen, ", "), lacks)
}
