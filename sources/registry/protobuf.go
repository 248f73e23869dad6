package registry

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"freshet/internal/video"
)

var errIndexes = errors.New("invalid Protobuf: its message indexes name no message of the schema")

func compileProtobuf(b bundle) (converter, error) {
	root, err := link(b)
	if err != nil {
		return converter{}, err
	}
	// If a file holds nothing but one public import, its records' message indexes refer to the imported file.
	reexports := root.Messages().Len() == 0 && root.Imports().Len() == 1 && root.Imports().Get(0).IsPublic
	if reexports && b.Format >= 2 {
		root = root.Imports().Get(0)
	}
	return converter{needsFormat2: reexports, write: func(out *output, payload []byte) {
		descriptor, payload := pickMessage(root.Messages(), payload)
		if descriptor == nil {
			out.fail(errIndexes)
			return
		}
		m := dynamicpb.NewMessage(descriptor)
		if err := (proto.UnmarshalOptions{DiscardUnknown: true, RecursionLimit: video.MaxDepth}).Unmarshal(payload, m); err != nil {
			out.fail(fmt.Errorf("invalid Protobuf for %s: %w", descriptor.FullName(), err))
			return
		}
		out.record = m
		out.message(m, out.readings.of(out.mapping))
	}}, nil
}

// pickMessage reads the message indexes at the start of a payload, and returns the message type that they
// select, or nil. They are a count and then each index, or a single zero for the first message.
// sr.ConfluentHeader.DecodeIndex parses the same bytes, but allocates a slice for every record.
func pickMessage(among protoreflect.MessageDescriptors, payload []byte) (picked protoreflect.MessageDescriptor, rest []byte) {
	count, size := binary.Varint(payload)
	if size <= 0 {
		return nil, nil
	}
	payload = payload[size:]
	if count == 0 {
		return declared(among, 0), payload
	}
	for range count {
		index, size := binary.Varint(payload)
		picked = declared(among, index)
		if size <= 0 || picked == nil {
			return nil, nil
		}
		among, payload = picked.Messages(), payload[size:]
	}
	return picked, payload
}

// declared returns the message at an index, or nil. It skips the messages that the compiler generates for maps.
func declared(among protoreflect.MessageDescriptors, index int64) protoreflect.MessageDescriptor {
	for i := range among.Len() {
		if m := among.Get(i); !m.IsMapEntry() {
			if index == 0 {
				return m
			}
			index--
		}
	}
	return nil
}

// message writes m, which the mapping reads as r says.
func (o *output) message(m protoreflect.Message, r *reading) {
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
			o.key([]byte(name))
			o.field(f, m.Get(f), inner)
		}
	}
	o.close('}')
}

// wellKnown writes m as a plain value if it is a Timestamp, Duration, Struct or wrapper, and reports whether it is.
func (o *output) wellKnown(m protoreflect.Message, r *reading) bool {
	fields := m.Descriptor().Fields()
	first, second := fields.ByNumber(1), fields.ByNumber(2)
	// The fields are checked because a schema may define its own messages under these names.
	timed := first != nil && second != nil && first.Kind() == protoreflect.Int64Kind && second.Kind() == protoreflect.Int32Kind &&
		!first.IsList() && !second.IsList()
	switch name := string(m.Descriptor().Name()); {
	case name == "Timestamp" && timed:
		o.instant(time.Unix(m.Get(first).Int(), m.Get(second).Int()), m.Get(first).Int())
	case name == "Duration" && timed:
		const most = 1 << 50 // far past any limit, and safe to multiply
		o.int(max(-most, min(most, m.Get(first).Int()))*1000 + m.Get(second).Int()/1e6)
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

func (o *output) field(f protoreflect.FieldDescriptor, v protoreflect.Value, r *reading) {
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
				o.key([]byte(name))
				o.single(value, entries[name], r.child(name))
			}
		}
		o.maps--
		o.close('}')
		return
	}
	o.open('[')
	for i := 0; i < v.List().Len() && o.err == nil; i++ {
		o.next()
		var entry *reading
		if r != nil {
			entry = cmp.Or(r.element, r.child(strconv.Itoa(i)))
		}
		o.single(f, v.List().Get(i), entry)
	}
	o.close(']')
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

func (o *output) single(f protoreflect.FieldDescriptor, v protoreflect.Value, r *reading) {
	switch f.Kind() {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		o.message(v.Message(), r)
	case protoreflect.EnumKind:
		if symbol := f.Enum().Values().ByNumber(v.Enum()); symbol != nil {
			o.text([]byte(symbol.Name()))
		} else {
			o.int(int64(v.Enum()))
		}
	case protoreflect.StringKind:
		o.text([]byte(v.String()))
	case protoreflect.BytesKind:
		o.hex(v.Bytes())
	case protoreflect.BoolKind:
		o.b = strconv.AppendBool(o.b, v.Bool())
	case protoreflect.FloatKind:
		o.float(v.Float(), 32)
	case protoreflect.DoubleKind:
		o.float(v.Float(), 64)
	case protoreflect.Uint32Kind, protoreflect.Uint64Kind, protoreflect.Fixed32Kind, protoreflect.Fixed64Kind:
		o.b = strconv.AppendUint(o.b, v.Uint(), 10)
	default:
		o.int(v.Int())
	}
}
