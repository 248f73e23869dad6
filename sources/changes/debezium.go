package changes

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// maxSchemas bounds the number of cached schemas, and maxSchemaBytes the size of each.
const (
	maxSchemas     = 64
	maxSchemaBytes = 256 << 10
)

// event is one of Debezium's change events, or else the envelope that holds one beside its schema.
type event struct {
	Schema  json.RawMessage `json:"schema"`
	Payload *event          `json:"payload"`

	Op     string                     `json:"op"`
	Before map[string]json.RawMessage `json:"before"`
	After  map[string]json.RawMessage `json:"after"`
	Source struct {
		DB    string `json:"db"`
		Table string `json:"table"`
	} `json:"source"`
}

var writes = map[string]op{"r": read, "c": insert, "u": update}

func (d *Decoder) debezium(record *kgo.Record, c *Change) error {
	if len(record.Value) == 0 {
		return d.tombstone(record, c)
	}
	var e *event
	if err := json.Unmarshal(record.Value, &e); err != nil {
		return fmt.Errorf("the record is not one of Debezium's change events: %w", err)
	}
	if e == nil || e.Op == "" && e.Payload == nil && string(e.Schema) == "null" { // as some converters write a tombstone
		return d.tombstone(record, c)
	}
	columns, err := d.columns(e.Schema, "after")
	if err != nil {
		return err
	}
	if e.Payload != nil {
		e = e.Payload
	}
	if e.Op == "" {
		return errors.New("the record has no op, so it is not one of Debezium's change events; " +
			"check changes.format, and that no transform such as ExtractNewRecordState unwraps it")
	}
	if !d.settings.reads(e.Source.DB, e.Source.Table) {
		return nil
	}
	before, after := d.image(e.Before, columns), d.image(e.After, columns)
	key := d.key(record.Key)
	from := origin{table: e.Source.DB + "." + e.Source.Table, keyColumns: namesIn(key, record.Key)}
	switch e.Op {
	case "r", "c", "u":
		if e.After == nil {
			return errors.New("the change event has no row under after")
		}
		d.put(c, from, writes[e.Op], before, after)
	case "d":
		if d.idOf(before) == "" {
			before = key
		}
		d.remove(c, from, before)
		d.noteMove(record, c)
	case "t":
		c.Truncated = from.table
	case "m": // a message that is about no row
	default:
		return fmt.Errorf("the op %.20q is unknown", e.Op)
	}
	return nil
}

// tombstone treats a tombstone as a delete, because compaction may have removed the delete record before it.
// A tombstone names no table, so the table is taken from the end of the topic's name.
func (d *Decoder) tombstone(record *kgo.Record, c *Change) error {
	parts := append([]string{""}, strings.Split(record.Topic, ".")...)
	if !d.settings.reads(parts[len(parts)-2], parts[len(parts)-1]) {
		return nil
	}
	if id, key := d.rowInKey(record.Key); id != "" {
		c.Rows = append(c.Rows, Row{ID: id, op: tombstone, key: key})
		d.noteMove(record, c)
	}
	return nil
}

// noteMove notes the row's new key if this delete is the first half of a primary key change that keeps the video id.
func (d *Decoder) noteMove(record *kgo.Record, c *Change) {
	for _, h := range record.Headers {
		if h.Key != "__debezium.newkey" || len(c.Rows) == 0 {
			continue
		}
		if id, key := d.rowInKey(h.Value); id == c.Rows[0].ID {
			c.Rows[0].moved = &key
		}
	}
}

// rowInKey returns the video id and the rowKey in one of Debezium's record keys.
func (d *Decoder) rowInKey(data []byte) (string, rowKey) {
	key := d.key(data)
	return d.idOf(key), d.keyOf(origin{keyColumns: namesIn(key, data), isPrimary: true}, key)
}

// key returns the columns of a primary key, or none if it cannot be read.
func (d *Decoder) key(data []byte) image {
	var cells, inner map[string]json.RawMessage
	if json.Unmarshal(data, &cells) != nil {
		return image{}
	}
	if len(cells) != 2 || cells["schema"] == nil || json.Unmarshal(cells["payload"], &inner) != nil {
		return d.image(cells, nil)
	}
	columns, err := d.columns(cells["schema"], "")
	if err != nil {
		return image{}
	}
	return d.image(inner, columns)
}

func (d *Decoder) image(cells map[string]json.RawMessage, columns map[string]column) image {
	return image{cells, func(name string, value any) (any, error) {
		c, described := columns[name]
		if slices.Contains(d.bounds, strings.ToLower(name)) && c.isZeroDate(value) {
			return nil, nil
		}
		// The schema outranks changes.columns, except that it cannot tell the kinds of bytes, or of integers, apart.
		if declared, ok := d.declared[strings.ToLower(name)]; ok && (c.kind == unknownKind || c.kind == binaryKind) {
			c = declared
		} else if !described {
			var err error
			if c, err = d.guess(name, value); err != nil {
				return nil, err
			}
		}
		return c.fromDebezium(value)
	}}
}

// columns returns the columns of the schema's field named within, or the schema's own columns if it has no such field.
func (d *Decoder) columns(schema json.RawMessage, within string) (map[string]column, error) {
	if columns, ok := d.schemas[string(schema)]; ok || len(schema) == 0 {
		return columns, nil
	}
	var root connectSchema
	if err := json.Unmarshal(schema, &root); err != nil {
		return nil, fmt.Errorf("the record's schema is not Kafka Connect's: %w", err)
	}
	if i := slices.IndexFunc(root.Fields, func(f connectSchema) bool { return f.Field == within }); i >= 0 {
		root = root.Fields[i]
	}
	columns := map[string]column{}
	for _, f := range root.Fields {
		c := f.column()
		c.nullable, c.defaulted = f.Optional, f.Optional && f.Default != nil
		columns[f.Field] = c
	}
	if len(d.schemas) >= maxSchemas {
		clear(d.schemas)
	}
	if len(schema) <= maxSchemaBytes {
		d.schemas[string(schema)] = columns
	}
	return columns, nil
}

// Defaulted returns the mapped columns whose NULLs may be arriving as default values, as Kafka Connect's JSON converter
// writes them unless it is configured not to. These are the columns that allow NULL and have a default. If any such
// column is NULL in a record, the converter is configured properly and Defaulted returns none. Only records with
// a schema give this information; hasSchema reports whether there was one.
func (d *Decoder) Defaulted(records []*kgo.Record) (names []string, hasSchema bool) {
	found := map[string]bool{}
	for _, record := range records {
		var e event
		if json.Unmarshal(record.Value, &e) != nil || e.Payload == nil || !d.settings.reads(e.Payload.Source.DB, e.Payload.Source.Table) {
			continue
		}
		columns, _ := d.columns(e.Schema, "after") // a schema that cannot be read has no columns
		hasSchema = hasSchema || len(columns) > 0
		for name, c := range columns {
			if !c.defaulted {
				continue
			}
			if string(e.Payload.After[name]) == "null" {
				return nil, true
			}
			if slices.ContainsFunc(d.wanted, func(wanted string) bool { return strings.EqualFold(wanted, name) }) {
				found[name] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(found)), hasSchema
}
