package mysql

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"freshet/internal/video"
	"freshet/sources/videos"
)

const (
	// rawBytes is how much of each column a dead letter keeps.
	rawBytes = 4 << 10
	// idColumn is the index of the video's id among a projection's columns. The mapping always lists it first.
	idColumn = 0
)

type column struct {
	name    string
	kind    kind
	charset string

	// The remaining fields are set only in a projection, which also spells name as the mapping does.
	position int
	decode   func([]byte) (string, error)
}

// projection is the columns of a table that the mapping reads. It turns their cells into a Row.
type projection struct {
	table   string
	columns []column
	decoder *videos.Decoder
	fast    *videos.Columns
	// values is a pool of maps from column name to value. Each row sets every key that it reads, so the maps need no clearing.
	values sync.Pool
}

func (s decoding) newProjection(table string, all []column) (*projection, error) {
	p := &projection{table: table, decoder: s.decoder}
	p.values.New = func() any { return map[string]any{} }
	required, optional := s.mapping.Sources()
	var described []videos.Column
	for n, source := range slices.Concat(required, optional) {
		// A dotted name is either a column's own name or a path into a JSON column.
		head, _, _ := strings.Cut(source, ".")
		name, i := source, find(all, source)
		if i < 0 && n > 0 {
			name, i = head, find(all, head)
		}
		if i < 0 && n < len(required) {
			return nil, fmt.Errorf("it has no column %s; name the right one under videos.fields", source)
		}
		if i < 0 || slices.ContainsFunc(p.columns, func(c column) bool { return c.name == name }) {
			continue
		}
		c, known := all[i], false
		c.name, c.position = name, i
		if c.decode, known = decoderOf(c.charset); !known {
			return nil, fmt.Errorf("its column %s has the character set %s, which Freshet cannot read; convert it to utf8mb4", name, c.charset)
		}
		if c.kind == unreadableKind {
			return nil, fmt.Errorf("its column %s has a type that Freshet cannot read; map a generated column that holds it as text", name)
		}
		p.columns = append(p.columns, c)
		fast := videos.Column{Name: name, Kind: videos.Other}
		if c.decode == nil {
			fast.Kind = fastKinds[c.kind]
		}
		described = append(described, fast)
	}
	p.fast = s.decoder.Columns(described)
	return p, nil
}

var fastKinds = map[kind]videos.Kind{
	textKind: videos.Text, integerKind: videos.Integer, jsonKind: videos.JSON, documentKind: videos.JSON,
	calendarKind: videos.Calendar, instantKind: videos.Instant,
}

func find(columns []column, name string) int {
	return slices.IndexFunc(columns, func(c column) bool { return strings.EqualFold(c.name, name) })
}

// row decodes one cell for each column. It calls key, for the row's primary key, only if the row has a bad value.
func (p *projection) row(cells []cell, key func() []string) Row {
	if v := p.decodeFast(cells); v != nil {
		return Row{ID: v.ID, Video: v}
	}
	row := p.decode(cells)
	if row.Fault() == nil {
		return row
	}
	raw := map[string]any{}
	for i, c := range cells {
		c.text = c.text[:min(len(c.text), rawBytes)]
		value, err := p.columns[i].value(c)
		if err != nil {
			value = string(c.text)
		}
		raw[p.columns[i].name] = value
	}
	row.Origin = "mysql/" + p.table + "/" + strings.Join(key(), ",")
	row.Raw, _ = json.Marshal(raw) // the dead letter is still useful without it
	return row
}

// decodeFast is a faster decode for rows whose values are all of the common kinds. It copies their text in one
// allocation. For any other row it returns nil.
func (p *projection) decodeFast(cells []cell) *video.Video {
	size := sizeOf(cells)
	if size > maxCell {
		return nil
	}
	var all strings.Builder
	all.Grow(size)
	texts := make([]string, 0, 16)
	for i := range cells {
		start := all.Len()
		if !cells[i].null {
			all.Write(cells[i].text)
		}
		texts = append(texts, all.String()[start:])
	}
	v := new(video.Video)
	if !p.fast.Read(texts, v) {
		return nil
	}
	if !slices.ContainsFunc(p.fast.Further, func(i int) bool { return !cells[i].null }) {
		return v
	}
	values := p.values.Get().(map[string]any)
	defer p.values.Put(values)
	var err error
	for _, i := range p.fast.Further {
		if values[p.columns[i].name], err = p.columns[i].value(cells[i]); err != nil {
			return nil
		}
	}
	var ok bool
	if v.Attrs, ok = p.fast.Attrs(values); !ok {
		return nil
	}
	return v
}

// decode returns a Row with no Origin or Raw.
func (p *projection) decode(cells []cell) Row {
	values := p.values.Get().(map[string]any)
	defer p.values.Put(values)
	for i := range p.columns {
		c := &p.columns[i]
		value, err := c.value(cells[i])
		if err != nil {
			value = err // the decoder knows whether the video can do without it
		}
		values[c.name] = value
	}
	v, dropped, err := p.decoder.Salvage(values)
	if err != nil {
		return Row{ID: p.idOf(cells[idColumn]), Err: err}
	}
	return Row{ID: v.ID, Video: &v, Dropped: dropped}
}

// idOf returns the id in a cell of the id column, or "" if it is not a valid video id.
func (p *projection) idOf(c cell) string {
	value, _ := p.columns[idColumn].value(c)
	return videos.IDOf(value)
}
