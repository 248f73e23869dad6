package registry

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"

	"freshet/sources/events"
)

// plainWriter writes Protobuf as JSON from the library's own parse of it. It is the oracle for protoReader.
type plainWriter struct {
	output
	record protoreflect.Message
	maps   int
}

func plainJSON(messages protoreflect.MessageDescriptors, m *events.Mapping, payload []byte) ([]byte, error) {
	descriptor, payload := pickMessage(messages, payload)
	if descriptor == nil {
		return nil, errIndexes
	}
	record, err := parse(descriptor, payload)
	if err != nil {
		return nil, fmt.Errorf("invalid Protobuf for %s: %w", descriptor.FullName(), err)
	}
	o := plainWriter{record: record}
	o.message(record, recordReading(m))
	o.grow(0)
	return o.b, o.err
}

// message writes m, which the mapping reads as r says.
func (o *plainWriter) message(m protoreflect.Message, r *reading) {
	if m.Descriptor().FullName().Parent() == "google.protobuf" && o.wellKnown(m, r) {
		return
	}
	o.open('{')
	fields := m.Descriptor().Fields()
	for i := 0; i < fields.Len() && o.err == nil; i++ {
		f := fields.Get(i)
		name := string(f.Name())
		inner := r.child(name)
		if m.Has(f) || !o.omits(f, inner) {
			o.key(name)
			o.field(f, m.Get(f), inner)
		}
	}
	o.close('}')
}

// wellKnown writes m as a plain value if it is a Timestamp, Duration, Struct or wrapper, and reports whether it is.
func (o *plainWriter) wellKnown(m protoreflect.Message, r *reading) bool {
	fields := m.Descriptor().Fields()
	first, second := fields.ByNumber(1), fields.ByNumber(2)
	// The fields are checked because a schema may define its own messages under these names.
	timed := first != nil && second != nil && first.Kind() == protoreflect.Int64Kind && second.Kind() == protoreflect.Int32Kind &&
		!first.IsList() && !second.IsList()
	switch name := string(m.Descriptor().Name()); {
	case name == "Timestamp" && timed:
		o.instant(nil, time.Unix(m.Get(first).Int(), m.Get(second).Int()), m.Get(first).Int(), false)
	case name == "Duration" && timed:
		const most = 1 << 50 // far past any limit, and safe to multiply
		o.int(nil, max(-most, min(most, m.Get(first).Int()))*1000+m.Get(second).Int()/1e6)
		if r != nil && r.seconds {
			o.b = append(o.b, "e-3"...)
		}
	case name == "Value":
		for i := range fields.Len() {
			if f := fields.Get(i); m.Has(f) && f.Enum() == nil {
				o.field(f, m.Get(f), nil)
				return true
			}
		}
		o.null()
	case (name == "Struct" || strings.HasSuffix(name, "Value")) && fields.Len() == 1 && first != nil && (first.Message() == nil || m.Has(first)):
		o.field(first, m.Get(first), nil)
	default:
		return false
	}
	return true
}

func (o *plainWriter) field(f protoreflect.FieldDescriptor, v protoreflect.Value, r *reading) {
	if !f.IsList() && !f.IsMap() {
		o.single(f, v, r)
		return
	}
	if key, value := entryFields(f); key != nil {
		entries := map[string]protoreflect.Value{}
		if f.IsMap() {
			v.Map().Range(func(k protoreflect.MapKey, v protoreflect.Value) bool { entries[k.String()] = v; return true })
		} else {
			for i := range v.List().Len() {
				entry := v.List().Get(i).Message()
				entries[entry.Get(key).String()] = entry.Get(value)
			}
		}
		o.open('{')
		o.maps++
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			if o.err == nil {
				o.key(name)
				o.single(value, entries[name], r.child(name))
			}
		}
		o.maps--
		o.close('}')
		return
	}
	o.open('[')
	for i := 0; i < v.List().Len() && o.err == nil; i++ {
		o.comma()
		var entry *reading
		if r != nil {
			entry = cmp.Or(r.element, r.child(strconv.Itoa(i)))
		}
		o.single(f, v.List().Get(i), entry)
	}
	o.close(']')
}

func (o *plainWriter) single(f protoreflect.FieldDescriptor, v protoreflect.Value, r *reading) {
	switch f.Kind() {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		o.message(v.Message(), r)
	case protoreflect.EnumKind:
		if symbol := f.Enum().Values().ByNumber(v.Enum()); symbol != nil {
			o.text(nil, []byte(symbol.Name()))
		} else {
			o.int(nil, int64(v.Enum()))
		}
	case protoreflect.StringKind:
		o.text(nil, []byte(v.String()))
	case protoreflect.BytesKind:
		o.hex(nil, v.Bytes())
	case protoreflect.BoolKind:
		o.b = strconv.AppendBool(o.b, v.Bool())
	case protoreflect.FloatKind:
		o.float(nil, v.Float(), 32)
	case protoreflect.DoubleKind:
		o.float(nil, v.Float(), 64)
	case protoreflect.Uint32Kind, protoreflect.Uint64Kind, protoreflect.Fixed32Kind, protoreflect.Fixed64Kind:
		o.b = strconv.AppendUint(o.b, v.Uint(), 10)
	default:
		o.int(nil, v.Int())
	}
}

// omits reports whether a field that its message does not have is left out of the JSON.
func (o *plainWriter) omits(f protoreflect.FieldDescriptor, r *reading) bool {
	usually := f.HasPresence() && (!f.HasDefault() || f.ContainingOneof() != nil) || f.IsList() || f.IsMap()
	if r == nil {
		return usually
	}
	if r.element != nil && f.IsList() {
		isEvent, _ := lookUp(o.record, r.videoPaths.paths) // otherwise the record is an empty batch
		return isEvent
	}
	if _, inherited := lookUp(o.record, r.inherits.paths); inherited {
		return true
	}
	if r.videos && f.IsList() {
		return false
	}
	// Inside a map a zero is kept, since the key shows that the entry was meant.
	return usually || r.zeroIsAbsent && o.maps == 0
}

// lookUp reports whether m's type has a field at any of the dotted paths, and whether m has a value there.
func lookUp(m protoreflect.Message, paths []string) (declared, set bool) {
	for _, path := range paths {
		head, rest, nested := strings.Cut(path, ".")
		f := m.Descriptor().Fields().ByName(protoreflect.Name(head))
		if f == nil {
			continue
		}
		isDeclared, isSet := true, m.Has(f)
		if nested && f.Message() != nil && f.Cardinality() != protoreflect.Repeated {
			isDeclared, isSet = lookUp(m.Get(f).Message(), []string{rest})
		}
		declared, set = declared || isDeclared, set || isSet
	}
	return declared, set
}
