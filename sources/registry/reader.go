package registry

import (
	"context"
	"fmt"

	"freshet/internal/video"
	"freshet/sources/events"
)

// Reader reads one topic's records as events or as JSON, which are valid until its next call. Each goroutine needs its own.
type Reader struct {
	Client *Client
	// Topic, if set, lets the registry find a schema in any of its contexts.
	Topic string
	// Mapping is the one by which the records are decoded.
	Mapping events.Mapping

	out output
	// mapped remembers forMapping's result for the client's schemas that have aliases.
	mapped map[*Schema]*Schema
	// usable is the schema that Events used last, unless that refuses every record.
	usable  *Schema
	walkers map[binding]walker
	// last is the binding of the previous record, and walker is its walker.
	last   binding
	walker walker
	// boundTo is the Mapping for which the walkers of JSON were made.
	boundTo events.Mapping
}

// binding is a schema, and the Node of its records in one Decoder. That is nil for JSON.
type binding struct {
	schema *Schema
	to     *events.Node
}

// maxMapped bounds Reader.mapped and Reader.walkers.
const maxMapped = 64

// Schema returns the schema with an id. Its only error is ErrUnavailable: an id that is unknown, or
// whose schema cannot be used, gives a Schema that refuses every record and says why.
func (r *Reader) Schema(ctx context.Context, id uint32) (*Schema, error) {
	s, err := r.Client.schema(ctx, key{r.Topic, id})
	if err != nil || len(s.aliases) == 0 {
		return s, err
	}
	if r.mapped[s] == nil {
		if r.mapped == nil || len(r.mapped) >= maxMapped {
			r.mapped = map[*Schema]*Schema{}
		}
		r.mapped[s] = s.forMapping(r.Mapping)
	}
	return r.mapped[s], nil
}

// Events decodes a record, whether or not it is in the wire format, with a Decoder of the Reader's Mapping.
// Any error but ErrUnavailable means that the record is bad.
func (r *Reader) Events(ctx context.Context, d *events.Decoder, record []byte, nowMilli int64) ([]events.Item, error) {
	id, framed := SchemaID(record)
	if !framed {
		return d.Events(record, nowMilli), nil
	}
	s := r.usable
	if s == nil || s.id != id {
		var err error
		if s, err = r.Schema(ctx, id); err != nil {
			return nil, err
		}
		if s.refusal == nil {
			r.usable = s
		}
	}
	return r.EventsWith(s, d, record, nowMilli)
}

// EventsWith decodes a record in the wire format using the schema s, without the registry.
// The outcome is exactly that of With followed by d.Events.
func (r *Reader) EventsWith(s *Schema, d *events.Decoder, record []byte, nowMilli int64) ([]events.Item, error) {
	if items, ok := r.build(s, d, record, nowMilli); ok {
		return items, nil
	}
	value, err := r.With(s, record)
	if err != nil {
		return nil, err
	}
	return d.Events(value, nowMilli), nil
}

// build gives a record's fields straight to the Decoder. It reports false if the record must be read as JSON.
func (r *Reader) build(s *Schema, d *events.Decoder, record []byte, nowMilli int64) ([]events.Item, bool) {
	size := bytesPerByte*len(record) + entryBytes
	if s.bind == nil || size > video.MaxRecordBytes {
		return nil, false
	}
	builder, root := d.Build()
	if builder == nil {
		return nil, false
	}
	out := &r.out
	out.builder, out.b, out.size, out.depth, out.err = builder, out.b[:0], size, 0, nil
	r.walkerOf(binding{s, root}).walk(out, record[frameBytes:])
	if out.grow(0); out.err != nil {
		return nil, false
	}
	return builder.Events(nowMilli)
}

func (r *Reader) walkerOf(b binding) walker {
	if b == r.last {
		return r.walker
	}
	if r.walkers[b] == nil {
		if r.walkers == nil || len(r.walkers) >= maxMapped {
			r.walkers = map[binding]walker{}
		}
		r.walkers[b] = b.schema.bind(&r.Mapping, b.schema.bundle.Aliases, b.to)
	}
	r.last, r.walker = b, r.walkers[b]
	return r.walker
}

// JSON converts a record in the wire format to JSON, and returns any other record unchanged.
// Any error but ErrUnavailable means that the record is bad.
func (r *Reader) JSON(ctx context.Context, record []byte) ([]byte, error) {
	id, framed := SchemaID(record)
	if !framed {
		return record, nil
	}
	s, err := r.Schema(ctx, id)
	if err != nil {
		return nil, err
	}
	return r.With(s, record)
}

// With converts a record to JSON using the schema s, without the registry. The outcome depends only on the arguments and the Mapping.
func (r *Reader) With(s *Schema, record []byte) ([]byte, error) {
	switch {
	case s.refusal != nil:
		return nil, s.refusal
	case len(record) > video.MaxRecordBytes && (s.bind != nil || r.Mapping.Each == ""): // the decoder knows how large JSON of many events may be
		return nil, fmt.Errorf("the record has %d bytes; the limit is %d", len(record), video.MaxRecordBytes)
	case s.bind == nil:
		return record[frameBytes:], nil
	}
	if !readsAlike(&r.boundTo, &r.Mapping) {
		r.boundTo, r.walkers, r.last = r.Mapping, nil, binding{}
	}
	r.out = output{b: r.out.b[:0]}
	r.walkerOf(binding{schema: s}).walk(&r.out, record[frameBytes:])
	if r.out.grow(0); r.out.err != nil {
		return nil, fmt.Errorf("schema %d: %w", s.id, r.out.err)
	}
	return r.out.b, nil
}
