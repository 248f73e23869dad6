package registry

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"freshet/internal/wire"
	"freshet/sources/events"
)

// format is the latest version of a saved schema. The version also fixes how records are read, so a
// micro-batch that one release left open is either repeated identically by another or refused with an error.
//
// Format 2 adds Avro aliases, Avro names of any characters, and more lenient Protobuf compilation. A schema
// is saved in it only if necessary, so that older and newer releases can take over each other's batches.
const format = 2

// frameBytes is the size of the wire format's header: a zero byte and the id.
const frameBytes = 5

// SchemaID returns a record's schema id, if the record is in the wire format. JSON never starts with a zero byte.
func SchemaID(record []byte) (id uint32, framed bool) {
	if len(record) < frameBytes || record[0] != 0 {
		return 0, false
	}
	return binary.BigEndian.Uint32(record[1:]), true
}

// bundle holds all that is needed to read a schema's records without the registry. Its JSON is called the schema's source.
type bundle struct {
	Format int    `json:"format"`
	Type   string `json:"type"`
	// Files come after those that they refer to, so the schema itself is the last.
	Files []file `json:"files"`
	// Aliases are the aliases of Avro fields that the mapping reads.
	Aliases []string `json:"aliases,omitempty"`
}

func (b bundle) encode() []byte {
	source, _ := json.Marshal(b) // strings and numbers always marshal
	return source
}

type file struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

// walker goes through the payloads of one schema, and gives their values to an output. Each goroutine needs its own.
type walker interface {
	walk(out *output, payload []byte)
}

// converter is a compiled schema.
type converter struct {
	// bind returns a walker for a mapping that reads the given aliases. The Node is that of the whole
	// record if the output will have a Builder, and otherwise nil. For a JSON Schema, bind is nil.
	bind func(m *events.Mapping, aliases []string, to *events.Node) walker
	// aliases lists the aliases of all the schema's fields.
	aliases []string
	// needsFormat2 is set if format 1 cannot read the schema's records.
	needsFormat2 bool
}

// Schema reads the records of one id, or refuses them all. It is safe for concurrent use.
type Schema struct {
	id     uint32
	bundle bundle
	source []byte
	converter

	refusal error
	refused time.Time
}

// refuseAll returns a Schema that refuses every record with the given reason.
func refuseAll(id uint32, why error) *Schema {
	return &Schema{id: id, refusal: fmt.Errorf("schema %d: %w", id, why), refused: time.Now()}
}

// Source returns the bytes to save, from which Compile rebuilds s. It is nil if s refuses every record.
func (s *Schema) Source() []byte { return s.source }

// FirstSource returns the source that a release with only format 1 saves for the same schema.
func (s *Schema) FirstSource() []byte {
	return bundle{Format: 1, Type: s.bundle.Type, Files: s.bundle.Files}.encode()
}

// Compile rebuilds a Schema from its saved Source.
func Compile(id uint32, source []byte) (*Schema, error) {
	var b bundle
	if err := json.Unmarshal(source, &b); err != nil {
		return nil, err
	}
	if err := wire.CheckFormat("a saved schema", b.Format, format); err != nil {
		return nil, err
	}
	return compile(id, b)
}

// compileNew compiles a newly downloaded schema in the oldest format that can read its records.
func compileNew(id uint32, b bundle) (*Schema, error) {
	b.Format = 1
	if s, err := compile(id, b); err == nil && !s.needsFormat2 {
		return s, nil
	}
	b.Format = 2
	return compile(id, b)
}

func compile(id uint32, b bundle) (s *Schema, err error) {
	defer func() {
		// Any producer can register a schema, and one that trips a parser must not end the process.
		if fault := recover(); fault != nil {
			s, err = nil, fmt.Errorf("it cannot be parsed: %v", fault)
		}
	}()
	s = &Schema{id: id, bundle: b, source: b.encode()}
	switch {
	case len(b.Files) == 0:
		err = errors.New("it is empty")
	case b.Type == "" || b.Type == "AVRO":
		s.converter, err = compileAvro(b)
	case b.Type == "PROTOBUF":
		s.converter, err = compileProtobuf(b)
	case b.Type != "JSON":
		err = fmt.Errorf("its type is %.40q, not AVRO, PROTOBUF or JSON", b.Type)
	}
	if err != nil {
		return nil, fmt.Errorf("it cannot be used: %.500s", err)
	}
	return s, nil
}

// forMapping returns a version of s that also writes the aliases that a mapping names. Other aliases are
// left out, because they would enlarge the JSON and force format 2 for no benefit.
func (s *Schema) forMapping(m events.Mapping) *Schema {
	var read []string
	for _, name := range slices.Concat(m.Sources()) {
		for _, alias := range s.aliases {
			if strings.Contains("."+name+".", "."+alias+".") && !slices.Contains(read, alias) {
				read = append(read, alias)
			}
		}
	}
	if read == nil {
		return s
	}
	mapped := *s
	mapped.bundle.Format, mapped.bundle.Aliases = 2, read
	mapped.source = mapped.bundle.encode()
	return &mapped
}
