// Package changes reads Debezium's and Canal's JSON records of a MySQL table. Each row gives the same
// video as it would if it were read from the binlog.
package changes

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/video"
	"freshet/sources/dates"
	"freshet/sources/videos"
)

// maxRecord is well above a broker's usual limit. One of Canal's records holds many rows.
const maxRecord = 16 << 20

// op is what happened to a row.
type op uint8

const (
	// read is a row of a snapshot.
	read op = iota
	insert
	update
	remove
	tombstone
)

// Row is a row's new state. Rows.Apply derives the state of its video, which may have other rows too.
type Row struct {
	ID string
	// Video is nil if the row was deleted, or is no longer a valid video.
	Video *video.Video

	op op
	// table is database.table. A tombstone has none.
	table string
	// key is the row's key now, and oldKey its key before an update or a delete.
	key, oldKey rowKey
	// moved is set if the delete is half of a primary key change that keeps the video id. It is the new key.
	moved *rowKey
}

// origin is the table that a record comes from.
type origin struct {
	table      string
	keyColumns []string
	// isPrimary is set if keyColumns is known to be the primary key. Debezium's message.key.columns can override that.
	isPrimary bool
}

// Change is the content of one record. It is zero for a record of another table, or one with no rows.
type Change struct {
	Rows []Row
	// Truncated is the database.table that was emptied, if the record is a TRUNCATE.
	Truncated string
	// Err says why the record, or its first bad row, cannot be used, or else which bad values the first video to
	// have any was kept without. Rows must be applied even if it is set.
	Err error

	dropped error
}

// Decoder reads records by one mapping. Each goroutine needs its own.
type Decoder struct {
	settings Settings
	mapping  videos.Mapping
	videos   *videos.Decoder
	// instants reads Canal's TIMESTAMPs.
	instants *dates.Parser
	// id, author and published are the columns mapped to those fields, and wanted all the columns that the mapping may read.
	id, author, published string
	wanted                []string
	// bounds are the columns of availability, and times those with the other columns that hold a time. Both are in lower case.
	bounds, times []string
	declared      map[string]column

	// schemas caches the columns of Debezium's schemas, which every record repeats, by their text.
	schemas map[string]map[string]column
}

// NewDecoder checks the settings and the mapping.
func NewDecoder(s Settings, m videos.Mapping) (d *Decoder, err error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	fields := m.Fields.WithDefaults()
	d = &Decoder{
		settings: s, mapping: m, id: fields.ID, author: fields.AuthorID, published: fields.PublishedAt,
		declared: map[string]column{}, schemas: map[string]map[string]column{},
	}
	for _, source := range slices.Concat(m.Sources()) {
		// A dotted name is either a column's own name or a path into a JSON column.
		head, _, _ := strings.Cut(source, ".")
		d.wanted = append(d.wanted, source, head)
	}
	d.bounds = []string{strings.ToLower(fields.AvailableFrom), strings.ToLower(fields.AvailableUntil)}
	d.times = append(slices.Clone(d.bounds), strings.ToLower(d.published))
	for name, source := range m.AttrSources() {
		if m.Filterable[name] == video.Time {
			d.times = append(d.times, strings.ToLower(source))
		}
	}
	slices.Sort(d.wanted)
	d.wanted = slices.Compact(d.wanted)
	for name, text := range s.Columns {
		d.declared[strings.ToLower(name)] = parseType(text)
	}
	if d.videos, err = videos.NewDecoder(m); err != nil {
		return nil, err
	}
	d.instants, err = dates.NewParser(cmp.Or(s.TimeZone, m.TimeZone), "")
	return d, err
}

// Decode reads one record. The Change shares no memory with it.
func (d *Decoder) Decode(record *kgo.Record) (c Change) {
	var err error
	switch value := record.Value; {
	case len(value) > maxRecord:
		err = fmt.Errorf("the record has %d bytes; the limit is %d", len(value), maxRecord)
	case len(value) > 0 && value[0] == 0:
		err = errors.New("the record looks like Avro or Protobuf; change records must be JSON")
	case !utf8.Valid(value):
		err = errors.New("the record is not valid UTF-8")
	case d.settings.Format == Canal:
		err = d.canal(value, &c)
	default:
		err = d.debezium(record, &c)
	}
	c.Err = cmp.Or(c.Err, err, c.dropped)
	return c
}

// image is a row's columns as the record has them, with a function that converts each.
type image struct {
	cells map[string]json.RawMessage
	// read is given a value that is a string, a json.Number, a bool, or an object or array of them.
	read func(column string, value any) (any, error)
}

// cell finds a column, ignoring case as MySQL does. It also returns the name as the record spells it.
func (im image) cell(name string) (found string, raw json.RawMessage) {
	found = name
	if _, ok := im.cells[name]; !ok {
		for other := range im.cells {
			if strings.EqualFold(other, name) && (found == name || other < found) {
				found = other
			}
		}
	}
	return found, im.cells[found]
}

// value returns a column as videos.Decoder reads it, or nil.
func (im image) value(name string) (any, error) {
	found, raw := im.cell(name)
	if raw == nil {
		return nil, nil
	}
	value, err := videos.DecodeExact(raw)
	if text, _ := value.(string); len(text) > video.MaxRecordBytes {
		err = fmt.Errorf("has more bytes than the limit of %d", video.MaxRecordBytes)
	} else if value != nil {
		value, err = im.read(found, value)
	}
	if err != nil {
		return nil, err
	}
	return value, nil
}

// idOf returns the id of a row's video, or "" if it has none.
func (d *Decoder) idOf(im image) string {
	value, _ := im.value(d.id)
	return videos.IDOf(value)
}

// put adds an inserted or updated row to c. If the update changed the id, it first adds a delete of the old id.
func (d *Decoder) put(c *Change, from origin, what op, before, after image) {
	row := Row{ID: d.idOf(after), op: what, table: from.table, key: d.keyOf(from, after)}
	if old := d.idOf(before); old != "" && old != row.ID {
		d.remove(c, from, before)
		row.op = insert
	} else if what == update {
		row.oldKey = d.keyOf(from, before)
	}
	v, dropped, err := d.video(after)
	if dropped != nil && c.dropped == nil {
		c.dropped = fmt.Errorf("video %.64q: %w", v.ID, dropped)
	}
	if err == nil {
		row.ID, row.Video = v.ID, &v
	} else if row.ID != "" {
		err = fmt.Errorf("video %.64q: %w", row.ID, err)
	}
	c.Err = cmp.Or(c.Err, err)
	if row.ID != "" {
		c.Rows = append(c.Rows, row)
	}
}

func (d *Decoder) video(im image) (v video.Video, dropped, err error) {
	values := make(map[string]any, len(d.wanted))
	for _, name := range d.wanted {
		value, err := im.value(name)
		if err != nil {
			value = err // the decoder knows whether the video can do without it
		}
		if value != nil {
			values[name] = value
		}
	}
	return d.videos.Salvage(values)
}

func (d *Decoder) remove(c *Change, from origin, before image) {
	if id := d.idOf(before); id != "" {
		key := d.keyOf(from, before)
		c.Rows = append(c.Rows, Row{ID: id, op: remove, table: from.table, key: key, oldKey: key})
	} else if c.Err == nil {
		c.Err = fmt.Errorf("the deleted row has no usable %s; check videos.fields.id, and that binlog_row_image is FULL", d.id)
	}
}
