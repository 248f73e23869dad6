package registry

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"freshet/internal/video"
	"freshet/sources/events"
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
	return converter{needsFormat2: reexports, bind: func(m *events.Mapping, _ []string, to *events.Node) walker {
		return &protoReader{messages: root.Messages(), root: use{recordReading(m), to}, plans: protoPlanner{}}
	}}, nil
}

// protoReader is the walker of Protobuf. It reads a message in two steps: scan notes where each field is in
// the payload, and then the fields are written in the order of their declaration.
//
// It understands only regular payloads, which are those that serializers write. Protobuf also allows a message to come in
// pieces that must be merged, and much else. So for a Builder it gives up on a payload that is irregular or malformed.
// For JSON, the Protobuf library first parses the payload, and either says what is wrong or writes it again in regular form.
type protoReader struct {
	messages protoreflect.MessageDescriptors
	root     use
	plans    protoPlanner
	// indexes are the message indexes of the previous record, and plan is that of the message that they pick.
	indexes []byte
	plan    *protoPlan

	out *output
	// cells is a stack, with the cells of the messages that are being written.
	cells []cell
	// oneofs has a bit for each oneof that the message being scanned has set.
	oneofs uint64
	// record is the outermost message, and records counts those.
	record  message
	records uint64
	// depth is how many messages enclose the current value, and maps how many maps.
	depth, maps int
}

func (r *protoReader) walk(out *output, payload []byte) {
	if r.plan == nil || !hasPrefix(payload, r.indexes) {
		descriptor, rest := pickMessage(r.messages, payload)
		if descriptor == nil {
			out.fail(errIndexes)
			return
		}
		r.indexes, r.plan = append(r.indexes[:0], payload[:len(payload)-len(rest)]...), r.plans.plan(descriptor, r.root)
	}
	payload = payload[len(r.indexes):]
	if out.isJSON() {
		var err error
		if payload, err = regular(r.plan.descriptor, payload); err != nil {
			out.fail(fmt.Errorf("invalid Protobuf for %s: %w", r.plan.descriptor.FullName(), err))
			return
		}
	}
	r.out, r.cells = out, r.cells[:0]
	r.records++
	if r.scan(&r.record, r.plan, payload) {
		r.write(&r.record)
	}
}

// hasPrefix is bytes.HasPrefix without a call, for a prefix of one or two bytes.
func hasPrefix(b, prefix []byte) bool {
	for i, c := range prefix {
		if i >= len(b) || b[i] != c {
			return false
		}
	}
	return true
}

// regular checks a payload, and returns the same message as a serializer writes it.
func regular(descriptor protoreflect.MessageDescriptor, payload []byte) ([]byte, error) {
	m, err := parse(descriptor, payload)
	if err != nil {
		return nil, err
	}
	return proto.MarshalOptions{AllowPartial: true}.Marshal(m)
}

func parse(descriptor protoreflect.MessageDescriptor, payload []byte) (m *dynamicpb.Message, err error) {
	defer func() {
		// The library panics on a map's entry that has its key twice, the second time with the wrong wire type.
		if recover() != nil {
			err = errors.New("it cannot be parsed")
		}
	}()
	m = dynamicpb.NewMessage(descriptor)
	return m, proto.UnmarshalOptions{DiscardUnknown: true, RecursionLimit: video.MaxDepth}.Unmarshal(payload, m)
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

func (r *protoReader) planOf(v *protoValue) *protoPlan {
	if v.plan == nil {
		v.plan = r.plans.plan(v.descriptor.Message(), v.use)
	}
	return v.plan
}

func (r *protoReader) message(p *protoPlan, payload []byte) {
	var m message
	// The library's limit counts the entries of maps as messages too. Half of it is surely within it.
	if r.depth++; r.depth >= video.MaxDepth/2-1 {
		r.out.irregular()
	}
	if r.out.err == nil && r.scan(&m, p, payload) {
		// A Builder needs nothing more of a message that it does not read and that has no parts, unless it is nested too deep.
		if p.to != nil || p.visited != nil || p.known != ordinary || r.out.isJSON() || r.out.depth == video.MaxDepth {
			r.write(&m)
		}
		r.release(&m)
	}
	r.depth--
}

func (r *protoReader) write(m *message) {
	p, out := m.plan, r.out
	if p.known != ordinary && r.writeWellKnown(m) {
		return
	}
	out.openObject(p.to)
	if out.isJSON() {
		for i := 0; i < len(p.fields) && out.err == nil; i++ {
			if f := &p.fields[i]; m.has(f) || !r.omits(f) {
				out.key(f.name)
				r.field(m, f)
			}
		}
	} else {
		r.buildFields(m)
	}
	out.close('}')
}

// buildFields is the loop in which a Builder's records spend their time. It gives the most common values to the Builder itself.
func (r *protoReader) buildFields(m *message) {
	builder := r.out.builder
	for _, f := range m.plan.visited {
		c := m.cells[f.index]
		if !f.zeroIfUnset && !m.has(f) {
			if f.r == nil && f.unsetIsAbsent || r.omits(f) {
				continue
			}
		} else if !f.repeated {
			switch f.kind {
			case protoreflect.Int64Kind:
				builder.Int(f.to, int64(c.n))
				continue
			case protoreflect.Int32Kind:
				builder.Int(f.to, int64(int32(c.n)))
				continue
			case protoreflect.StringKind:
				builder.Text(f.to, m.payload[c.end-int(c.n):c.end])
				continue
			case protoreflect.EnumKind:
				if c.n < uint64(len(f.symbols)) {
					builder.Symbol(f.to, &f.symbols[c.n])
					continue
				}
			case protoreflect.MessageKind:
				r.message(r.planOf(&f.protoValue), m.payload[c.end-int(c.n):c.end])
				continue
			}
		}
		r.field(m, f)
	}
}

// writeWellKnown writes a Timestamp, Duration, Struct or wrapper as a plain value, and reports whether it has done so.
func (r *protoReader) writeWellKnown(m *message) bool {
	switch p := m.plan; p.known {
	case timestamp, duration:
		const secondsTag, nanosTag = 1 << 3, 2 << 3
		seconds, nanos := int64(m.token(p.field(secondsTag)).n), int64(int32(m.token(p.field(nanosTag)).n))
		if p.known == timestamp {
			r.out.instant(p.to, time.Unix(seconds, nanos), seconds, false)
		} else {
			const most = 1 << 50 // far past any limit, and safe to multiply
			r.out.millis(p.to, max(-most, min(most, seconds))*1000+nanos/1e6, p.r != nil && p.r.seconds)
		}
	case anyValue:
		for i := range p.unwrapped {
			if f := &p.unwrapped[i]; m.has(f) && f.kind != protoreflect.EnumKind {
				r.field(m, f)
				return true
			}
		}
		r.out.null()
	default:
		f := &p.unwrapped[0]
		if f.isMessage() && !m.has(f) {
			return false
		}
		r.field(m, f)
	}
	return true
}

func (r *protoReader) field(m *message, f *protoField) {
	if f.repeated {
		r.repeated(f, m.token(f).bytes)
	} else {
		r.single(&f.protoValue, m.token(f))
	}
}

// repeated writes a list or a map. Its entries, with their tags, are all of run.
func (r *protoReader) repeated(f *protoField, run []byte) {
	if f.entries == nil {
		r.plans.planEntries(f)
	}
	if f.isMap {
		r.pairs(f, run)
		return
	}
	l, index := r.out.openList(f.to), int64(0)
	for entries := (entries{field: f, run: run}); entries.next(r.out) && r.out.next(&l); index++ {
		v := f.entries
		if f.named != nil {
			v = f.entry(strconv.AppendInt(make([]byte, 0, 20), index, 10))
		}
		r.out.size += v.symbolBytes
		r.single(v, entries.token)
	}
	r.out.closeList(&l)
}

// pairs writes a map. Its JSON has the keys in order, and each once. A Builder replaces the value of a key that comes again.
func (r *protoReader) pairs(f *protoField, run []byte) {
	r.out.openObject(f.to)
	r.maps++
	write := func(key []byte, value token) {
		v := f.entry(key)
		r.out.mapKey(v.to, key)
		r.single(v, value)
	}
	var sorted map[string]token
	if r.out.isJSON() {
		sorted = map[string]token{}
	}
	keyField, valueField := &f.pairs.fields[f.key], &f.pairs.fields[f.value]
	for entries := (entries{field: f, run: run}); r.out.err == nil && entries.next(r.out); {
		var pair message
		if !r.scan(&pair, f.pairs, entries.bytes) {
			break
		}
		key, value := pair.token(keyField), pair.token(valueField)
		r.release(&pair)
		if keyField.kind != protoreflect.StringKind && (f.named != nil || sorted != nil) {
			key.bytes = keyField.spell(key)
		}
		if sorted != nil {
			sorted[string(key.bytes)] = value
		} else {
			write(key.bytes, value)
		}
	}
	if sorted != nil {
		for _, key := range slices.Sorted(maps.Keys(sorted)) {
			if r.out.err == nil {
				write([]byte(key), sorted[key])
			}
		}
	}
	r.maps--
	r.out.close('}')
}

func (r *protoReader) single(v *protoValue, t token) {
	switch out := r.out; v.kind {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		r.message(r.planOf(v), t.bytes)
	case protoreflect.EnumKind:
		if n := uint32(t.n); n < uint32(len(v.symbols)) {
			out.symbol(v.to, &v.symbols[n])
		} else if symbol := v.descriptor.Enum().Values().ByNumber(protoreflect.EnumNumber(n)); symbol != nil {
			out.text(v.to, []byte(symbol.Name()))
		} else {
			out.int(v.to, int64(int32(n)))
		}
	case protoreflect.StringKind:
		out.text(v.to, t.bytes)
	case protoreflect.BytesKind:
		out.hex(v.to, t.bytes)
	case protoreflect.BoolKind:
		out.bool(v.to, t.n != 0)
	case protoreflect.FloatKind:
		out.float(v.to, float64(math.Float32frombits(uint32(t.n))), 32)
	case protoreflect.DoubleKind:
		out.float(v.to, math.Float64frombits(t.n), 64)
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		out.uint(v.to, t.n)
	default:
		out.int(v.to, integerOf(v.kind, t.n))
	}
}

// integerOf returns the value of any kind of integer that fits an int64.
func integerOf(kind protoreflect.Kind, n uint64) int64 {
	switch kind {
	case protoreflect.Int32Kind, protoreflect.Sfixed32Kind, protoreflect.EnumKind:
		return int64(int32(n))
	case protoreflect.Uint32Kind:
		return int64(uint32(n))
	case protoreflect.Sint32Kind:
		return protowire.DecodeZigZag(n & math.MaxUint32)
	case protoreflect.Sint64Kind:
		return protowire.DecodeZigZag(n)
	}
	return int64(n)
}

// spell returns the text of a map's key that is no string. A message that only looks like a map's entry may have a key of any kind.
func (v *protoValue) spell(t token) []byte {
	switch v.kind {
	case protoreflect.BytesKind:
		return fmt.Append(nil, t.bytes)
	case protoreflect.BoolKind:
		return strconv.AppendBool(nil, t.n != 0)
	case protoreflect.FloatKind:
		return fmt.Append(nil, math.Float32frombits(uint32(t.n)))
	case protoreflect.DoubleKind:
		return fmt.Append(nil, math.Float64frombits(t.n))
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return strconv.AppendUint(nil, t.n, 10)
	}
	return strconv.AppendInt(nil, integerOf(v.kind, t.n), 10)
}
