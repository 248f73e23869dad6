package videos

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"freshet/internal/video"
	"freshet/sources/dates"
)

// Kind is what the text of a column stands for.
type Kind uint8

// The kinds of column, each described by the value that FromRow would get for it.
const (
	// Other is any value that Columns leaves to FromRow.
	Other Kind = iota
	// Text is a string.
	Text
	// Integer is a json.Number.
	Integer
	// JSON is a decoded document.
	JSON
	// Calendar is a string that holds a date, and Instant is a time.Time. The text of both is in SQL's format.
	Calendar
	Instant
)

// Column is one column of a table.
type Column struct {
	Name string
	Kind Kind
}

// Columns is a faster alternative to FromRow for the rows of one table. It reads the usual values by
// position, with no map or boxing, and declines any row that has an unusual or a bad value.
type Columns struct {
	// Further are the positions of the columns that Attrs needs.
	Further []int

	d      *Decoder
	fields []location
}

// location says which column holds one of video.Fields.
type location struct {
	field, column int
	kind          Kind
}

// Columns returns the fast reader for a table with the given columns.
func (d *Decoder) Columns(columns []Column) *Columns {
	// find returns the position of the column that holds a name, or -1. A value within a JSON column is of the kind Other.
	find := func(name string) (int, Kind) {
		if i := slices.IndexFunc(columns, func(c Column) bool { return c.Name == name }); i >= 0 {
			return i, columns[i].Kind
		}
		head, _, _ := strings.Cut(name, ".")
		return slices.IndexFunc(columns, func(c Column) bool { return c.Name == head }), Other
	}
	c := &Columns{d: d}
	for field, name := range d.names {
		if column, kind := find(name); column >= 0 && name != "" {
			c.fields = append(c.fields, location{field, column, kind})
		}
	}
	for _, a := range append(slices.Clone(d.attrs), attr{source: attrsField}) {
		if column, _ := find(a.source); column >= 0 && a.source != "" && !slices.Contains(c.Further, column) {
			c.Further = append(c.Further, column)
		}
	}
	return c
}

// Read sets all of v but Attrs from one text for each column, "" for NULL, and shares their memory.
// If it reports false, the row needs FromRow.
func (c *Columns) Read(texts []string, v *video.Video) bool {
	*v = video.Video{}
	var enabled string
	pointers := v.Pointers()
	for _, at := range c.fields {
		text, kind, usual := texts[at.column], at.kind, true
		if text == "" {
			continue
		}
		switch p := pointers[at.field].(type) {
		case *string:
			*p, usual = text, usualText(text, kind)
		case *bool:
			enabled, usual = text, usualText(text, kind)
		case *[]string:
			*p, usual = usualTags(text, kind, c.d.separator)
		case *time.Time:
			*p, usual = usualTime(text, kind, c.d.dates.Zone())
		case *int64:
			n, ok := plainInteger(text)
			*p, usual = n*int64(c.d.durationUnit/time.Millisecond), ok && n <= video.MaxMillis && kind == Integer
		case **int32:
			n, ok := plainInteger(text)
			*p, usual = new(int32(n)), ok && n <= math.MaxInt32 && kind == Integer
		}
		if !usual {
			return false
		}
	}
	var known bool
	v.Enabled, known = c.d.isEnabled(enabled)
	return known && v.Validate() == nil
}

// Attrs returns a video's Attrs from a row that has the Further columns. If it reports false, the row needs FromRow.
func (c *Columns) Attrs(row map[string]any) (json.RawMessage, bool) {
	attrs, dropped, err := c.d.readAttrs(row)
	return attrs, err == nil && len(dropped) == 0
}

func usualText(text string, kind Kind) bool {
	return kind == Integer || kind == Text && utf8.ValidString(text)
}

func usualTime(text string, kind Kind, zone *time.Location) (time.Time, bool) {
	if kind == Instant {
		zone = time.UTC
	}
	t, ok := dates.SQL(text, zone)
	return t, ok && (kind == Calendar || kind == Instant)
}

// usualTags reads a JSON array of strings with no escapes, or text with a separator and no quotes around its tags.
func usualTags(text string, kind Kind, separator string) (tags []string, ok bool) {
	list := strings.TrimSpace(text)
	if kind == Text && strings.HasPrefix(text, `["`) { // MariaDB's JSON_ARRAYAGG is text
		kind = JSON
	}
	switch {
	case kind == JSON && text == "[]":
		return nil, true
	case kind == JSON && len(text) > 2 && text[0] == '[' && text[len(text)-1] == ']':
		list, separator = text[1:len(text)-1], ","
	case kind != Text || mayBeList(list) || separator != "" && strings.Contains(list, `"`):
		return nil, false
	default:
		list, separator = text, cmp.Or(separator, ",")
	}
	most := 1 + strings.Count(list, separator)
	if most > video.MaxTags || !utf8.ValidString(list) {
		return nil, false
	}
	for range most {
		var tag string
		tag, list, _ = strings.Cut(list, separator)
		if kind == JSON {
			if tag, ok = unquote(strings.TrimPrefix(tag, " ")); !ok {
				return nil, false
			}
		}
		if tag = strings.TrimSpace(tag); tag != "" && !slices.Contains(tags, tag) {
			tags = append(slices.Grow(tags, most-len(tags)), tag)
		}
	}
	return tags, true
}

// unquote reads a JSON string that has no escapes.
func unquote(text string) (string, bool) {
	if len(text) < 2 || text[0] != '"' || text[len(text)-1] != '"' {
		return "", false
	}
	text = text[1 : len(text)-1]
	for _, c := range []byte(text) {
		if c < ' ' || c == '"' || c == '\\' {
			return "", false
		}
	}
	return text, true
}
