package registry

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"freshet/sources/events"
)

// use is what a mapping makes of one value: how it reads it, and where a Builder takes it. Both may be nil.
type use struct {
	r  *reading
	to *events.Node
}

// protoPlan is a type of message in one use, with all that protoReader needs to know taken out of the descriptor.
type protoPlan struct {
	use
	descriptor protoreflect.MessageDescriptor
	// fields are in the order of their declaration.
	fields []protoField
	// byTag has the fields with small numbers, each under the tag of a single value.
	byTag []taggedField
	// visited are the fields that matter to a Builder: those that it takes, and those that have parts to be checked.
	visited  []*protoField
	required []int
	// keyBytes is the most that the message's keys, symbols and defaults add to its JSON.
	keyBytes int

	known wellKnown
	// unwrapped are the fields of a well-known type, each in the use of the whole message.
	unwrapped []protoField
	// irregular is set for a type whose messages a Builder is never given.
	irregular bool
}

// taggedField is an entry of protoPlan.byTag.
type taggedField struct {
	index uint16
	step  step
}

// step says how scan reads a field.
type step uint8

const (
	undeclared step = iota
	carefully
	// These are for a field that is not repeated and has no rival in a oneof.
	asVarint
	asFixed64
	asString
	asRange
)

func (f *protoField) step() step {
	oneof := f.descriptor.ContainingOneof()
	switch {
	case f.repeated || oneof != nil && oneof.Fields().Len() > 1:
	case f.kind == protoreflect.StringKind:
		return asString
	case f.wireType == protowire.BytesType:
		return asRange
	case f.wireType == protowire.VarintType:
		return asVarint
	case f.wireType == protowire.Fixed64Type:
		return asFixed64
	}
	return carefully
}

// wellKnown tells which of the types that stand for a plain value a message has.
type wellKnown uint8

const (
	ordinary wellKnown = iota
	timestamp
	duration
	anyValue // google.protobuf.Value
	wrapper  // also Struct and ListValue
)

// protoField is a field of a protoPlan.
type protoField struct {
	protoValue
	name     string
	index    int
	number   protowire.Number
	wireType protowire.Type
	// oneof has a bit that stands for the field's oneof, if it is in one.
	oneof uint64
	// significant are the bits of the field's number, or of its length, of which one is set unless it is zero.
	significant uint64
	// explicit is set if a zero in the payload differs from no value.
	explicit bool
	// unsetIsAbsent is set if the field is usually left out when it has no value.
	unsetIsAbsent   bool
	repeated, isMap bool
	// ranged is set if the field's value is a range of the payload, and not a number.
	ranged bool
	// zeroIfUnset is set if the field is never left out, and is zero or empty when it has no value.
	zeroIfUnset bool
	// unset is the value of a field that has none.
	unset token

	// entries says how the entries of a repeated field are written, and named overrides that for some by their key or index.
	entries *protoValue
	named   []namedEntry
	// pairs is the plan of the entries of a map, whose key and value are the fields with these indexes.
	pairs      *protoPlan
	key, value int
}

type namedEntry struct {
	name string
	protoValue
}

// protoValue is the type of a single value, in one use.
type protoValue struct {
	use
	kind       protoreflect.Kind
	descriptor protoreflect.FieldDescriptor
	// symbols has an enum's names by number, as far as the numbers start from 0 and have no gap.
	symbols     []events.Symbol
	symbolBytes int // of the longest
	// plan is that of a message. It is made on first use, since types may be recursive.
	plan *protoPlan
}

func (v *protoValue) isMessage() bool {
	return v.kind == protoreflect.MessageKind || v.kind == protoreflect.GroupKind
}

// protoPlanner makes and remembers plans.
type protoPlanner map[protoPlanKey]*protoPlan

type protoPlanKey struct {
	protoreflect.MessageDescriptor
	use
}

// maxSmallTag bounds protoPlan.byTag.
const maxSmallTag = 1 << 12

func (pl protoPlanner) plan(m protoreflect.MessageDescriptor, u use) *protoPlan {
	if p := pl[protoPlanKey{m, u}]; p != nil {
		return p
	}
	fields, children := m.Fields(), u.to.Children()
	p := &protoPlan{use: u, descriptor: m, fields: make([]protoField, fields.Len()), known: wellKnownOf(m)}
	pl[protoPlanKey{m, u}] = p
	for i := range p.fields {
		f, name := &p.fields[i], string(fields.Get(i).Name())
		*f = fieldOf(fields.Get(i), use{u.r.child(name), children[name]})
		p.keyBytes += memberBytes(name) + f.symbolBytes
		if f.descriptor.HasDefault() {
			p.keyBytes += timeBytes + bytesPerByte*len(f.unset.bytes) // no number is as long as a time
		}
		if tag := protowire.EncodeTag(f.number, f.wireType); tag < maxSmallTag && i <= math.MaxUint16 {
			p.byTag = append(p.byTag, make([]taggedField, max(0, int(tag)+1-len(p.byTag)))...)
			p.byTag[tag] = taggedField{uint16(i), f.step()}
		}
		if f.to != nil || f.repeated || f.isMessage() {
			p.visited = append(p.visited, f)
		}
		if f.descriptor.Cardinality() == protoreflect.Required {
			p.required = append(p.required, i)
		}
		if p.known != ordinary {
			p.unwrapped = append(p.unwrapped, fieldOf(f.descriptor, use{to: u.to}))
		}
		// A schema may define a well-known type again, with fields that would then be neither written nor checked.
		p.irregular = p.irregular || p.known == anyValue && (f.oneof == 0 || m.Oneofs().Len() > 1) ||
			(p.known == timestamp || p.known == duration) && i >= 2
	}
	p.irregular = p.irregular || fields.Len() == 0 && m.ExtensionRanges().Len() > 0 // it may be a MessageSet
	return p
}

// field returns the field that a tag names, whatever its wire type is, or nil.
func (p *protoPlan) field(tag uint64) *protoField {
	if tag < uint64(len(p.byTag)) && p.byTag[tag].step != undeclared {
		return &p.fields[p.byTag[tag].index]
	}
	if f := p.descriptor.Fields().ByNumber(protowire.Number(min(tag>>3, math.MaxInt32))); f != nil {
		return &p.fields[f.Index()]
	}
	return nil
}

func wellKnownOf(m protoreflect.MessageDescriptor) wellKnown {
	if m.FullName().Parent() != "google.protobuf" {
		return ordinary
	}
	first, second := m.Fields().ByNumber(1), m.Fields().ByNumber(2)
	// The fields are checked because a schema may define its own messages under these names.
	timed := first != nil && second != nil && first.Kind() == protoreflect.Int64Kind && second.Kind() == protoreflect.Int32Kind &&
		!first.IsList() && !second.IsList()
	switch name := string(m.Name()); {
	case name == "Timestamp" && timed:
		return timestamp
	case name == "Duration" && timed:
		return duration
	case name == "Value":
		return anyValue
	case (name == "Struct" || strings.HasSuffix(name, "Value")) && m.Fields().Len() == 1 && first != nil:
		return wrapper
	}
	return ordinary
}

func fieldOf(d protoreflect.FieldDescriptor, u use) protoField {
	f := protoField{
		protoValue: valueOf(d, u), name: string(d.Name()), index: d.Index(), number: d.Number(),
		wireType: protowire.VarintType, significant: math.MaxUint64, repeated: d.IsList() || d.IsMap(),
	}
	f.explicit = d.HasPresence() || f.repeated
	f.unsetIsAbsent = d.HasPresence() && (!d.HasDefault() || d.ContainingOneof() != nil) || f.repeated
	if oneof := d.ContainingOneof(); oneof != nil {
		f.oneof = 1 << (oneof.Index() % 64)
	}
	switch f.kind {
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Uint32Kind, protoreflect.EnumKind:
		f.significant = math.MaxUint32
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		f.wireType = protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		f.wireType = protowire.Fixed64Type
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		f.wireType = protowire.BytesType
	case protoreflect.GroupKind:
		f.wireType = protowire.StartGroupType
	}
	if d.IsMap() {
		f.wireType = protowire.BytesType
	}
	f.ranged = f.repeated || f.wireType == protowire.BytesType || f.wireType == protowire.StartGroupType
	if !f.repeated && !f.isMessage() {
		f.unset = tokenOf(f.kind, d.Default())
		f.zeroIfUnset = !f.explicit && (u.r == nil || !u.r.zeroIsAbsent && u.r.inherits.paths == nil)
	}
	return f
}

// planEntries completes the plan of a repeated field. It is not done along with the message's, since types may be recursive.
func (pl protoPlanner) planEntries(f *protoField) {
	uses, of, others := map[string]use{}, f.descriptor, use{}
	if f.r != nil {
		for name, r := range f.r.below {
			uses[name] = use{r: r}
		}
	}
	if key, value := entryFields(f.descriptor); key != nil {
		f.isMap, f.pairs, f.key, f.value, of = true, pl.plan(f.descriptor.Message(), use{}), key.Index(), value.Index(), value
		for name, to := range f.to.Children() {
			uses[name] = use{uses[name].r, to}
		}
	} else {
		var indexed map[int]*events.Node
		indexed, others.to = f.to.Entries()
		if f.r != nil {
			others.r = f.r.element
		}
		for index := range indexed {
			uses[strconv.Itoa(index)] = uses[strconv.Itoa(index)]
		}
		for name, u := range uses {
			if index, err := strconv.Atoi(name); err == nil && strconv.Itoa(index) == name {
				uses[name] = use{cmp.Or(others.r, u.r), cmp.Or(indexed[index], others.to)}
			} else {
				delete(uses, name)
			}
		}
	}
	f.entries = new(valueOf(of, others))
	for _, name := range slices.Sorted(maps.Keys(uses)) {
		f.named = append(f.named, namedEntry{name, valueOf(of, uses[name])})
	}
}

// entry returns how the entry with a key or an index is written.
func (f *protoField) entry(name []byte) *protoValue {
	for i := range f.named {
		if f.named[i].name == string(name) {
			return &f.named[i].protoValue
		}
	}
	return f.entries
}

// entryFields returns the key and value fields of a map, or nil if f is no map. It also recognises a map
// that the registry printed as a repeated message named ...Entry.
func entryFields(f protoreflect.FieldDescriptor) (key, value protoreflect.FieldDescriptor) {
	entry := f.Message()
	if entry == nil || entry.Fields().Len() != 2 || !strings.HasSuffix(string(entry.Name()), "Entry") {
		return nil, nil
	}
	key, value = entry.Fields().ByName("key"), entry.Fields().ByName("value")
	if key == nil || value == nil || key.Message() != nil || key.IsList() || value.Cardinality() == protoreflect.Repeated {
		return nil, nil
	}
	return key, value
}

func valueOf(d protoreflect.FieldDescriptor, u use) protoValue {
	v := protoValue{use: u, kind: d.Kind(), descriptor: d}
	if d.Enum() == nil {
		return v
	}
	values := d.Enum().Values()
	for i := range values.Len() {
		v.symbolBytes = max(v.symbolBytes, len(values.Get(i).Name()))
		if symbol := values.ByNumber(protoreflect.EnumNumber(i)); symbol != nil && i == len(v.symbols) {
			v.symbols = append(v.symbols, events.Symbol{Name: []byte(symbol.Name())})
		}
	}
	return v
}

// tokenOf returns a field's default as it would be in a payload.
func tokenOf(kind protoreflect.Kind, v protoreflect.Value) token {
	switch kind {
	case protoreflect.StringKind:
		return token{bytes: []byte(v.String())}
	case protoreflect.BytesKind:
		return token{bytes: v.Bytes()}
	case protoreflect.BoolKind:
		return token{n: protowire.EncodeBool(v.Bool())}
	case protoreflect.EnumKind:
		return token{n: uint64(v.Enum())}
	case protoreflect.FloatKind:
		return token{n: uint64(math.Float32bits(float32(v.Float())))}
	case protoreflect.DoubleKind:
		return token{n: math.Float64bits(v.Float())}
	case protoreflect.Sint32Kind, protoreflect.Sint64Kind:
		return token{n: protowire.EncodeZigZag(v.Int())}
	case protoreflect.Uint32Kind, protoreflect.Uint64Kind, protoreflect.Fixed32Kind, protoreflect.Fixed64Kind:
		return token{n: v.Uint()}
	}
	return token{n: uint64(v.Int())}
}
