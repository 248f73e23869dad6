package registry

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"freshet/sources/events"
)

const clock = 1650812741436

// generator makes up schemas, mappings and payloads from one small set of names, so that many records give
// events. A field's name suggests its type and its values, and now and then the generator ignores that.
type generator struct {
	*rand.Rand
	types int // how many have been named
	// odds is how seldom something unusual is chosen.
	odds int
	// careless makes Protobuf payloads that no serializer would write.
	careless bool
}

func pick[T any](g *generator, among ...T) T { return among[g.IntN(len(among))] }

func (g *generator) rarely() bool { return g.IntN(g.odds) == 0 }

var (
	scalarNames = strings.Fields("ts user_id video_id type play_ms position_ms event_id liked os")
	otherNames  = strings.Fields("ids item items props batch")
)

// names returns the fields of a record or a message, in any order.
func (g *generator) names(depth int) (names []string) {
	for _, name := range scalarNames {
		if !g.rarely() {
			names = append(names, name)
		}
	}
	for _, name := range otherNames {
		if g.IntN(1+2*depth) == 0 && depth < 3 && !g.rarely() {
			names = append(names, name)
		}
	}
	g.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	return names
}

func (g *generator) path(name string) string {
	if g.IntN(3) > 0 {
		return name
	}
	if g.rarely() {
		return pick(g, "ts", "ids", "ids.1", "batch", "item", "batch.0."+name, "props.fields."+name, "props.1", "0."+name)
	}
	return strings.ReplaceAll(pick(g, "item.$", "props.$ | $", "items.0.$ | $", "$ | item.$", "item.props.$ | items.1.$ | $", "old_$ | $"), "$", name)
}

func (g *generator) mapping() events.Mapping {
	m := events.Mapping{
		Fields: events.Fields{
			TS: g.path("ts"), UserID: g.path("user_id"), VideoID: pick(g, "", g.path("video_id"), g.path("ids"), "ids | video_id"),
			PlayMS: g.path("play_ms"), PositionMS: g.path("position_ms"), EventID: pick(g, "", g.path("event_id")),
		},
		Each: pick(g, "", "", "batch", g.path("batch")), TimeZone: pick(g, "", "Asia/Shanghai"), TimeUnit: pick(g, "", "", "", "", "", "", "s", "us", "ns"),
		PlayUnit: pick(g, "", "s"), PositionUnit: pick(g, "", "s"), PositionTypes: pick(g, nil, []string{"play"}),
		Flags:  pick(g, nil, map[string]string{"like": g.path("liked")}),
		Attrs:  pick(g, nil, map[string]string{"os": g.path("os"), "any": g.path(pick(g, append(otherNames, scalarNames...)...))}),
		DropIf: pick(g, "", "", `attrs.os == "ios" || play_ms > 2000`),
	}
	if g.IntN(3) == 0 {
		m.Type = "play"
	} else {
		m.Fields.Type, m.TypeValues = g.path("type"), map[string]string{"1": "click", "0": "exposure"}
		m.IgnoreTypes = pick(g, nil, []string{"*"}, []string{"*"})
	}
	return m
}

func (g *generator) integer(name string) int64 {
	switch {
	case g.rarely():
		return pick(g, -1, math.MinInt64, math.MaxInt64, 1<<32, 1e8-1, 1e8, 1e16-1, 1e16, g.Int64()>>g.IntN(64))
	case name == "ts":
		return (clock - g.Int64N(1e6)) * pick[int64](g, 1, 1, 1, 1, 1, 1, 1, 1, 1e3, 1e6)
	case name == "seconds":
		return pick(g, clock/1000, clock/1000, clock/1000, g.Int64N(100))
	case name == "type" || name == "liked":
		return g.Int64N(3)
	}
	return pick(g, 0, g.Int64N(100), g.Int64N(5000), g.Int64N(2e6))
}

func (g *generator) float(name string) float64 {
	if g.rarely() {
		return pick(g, math.NaN(), math.Inf(-1), math.Copysign(0, -1), 1.2e6, 7.31235e18, 0.1, -math.SmallestNonzeroFloat64, -math.MaxFloat64)
	}
	return float64(g.integer(name))
}

func (g *generator) text(name string) string {
	switch {
	case g.rarely():
		return pick(g, "", "é\"\\\n", "\xff", "[4K]", `["a`, `{"a":`, "7.31235E+18", "true", strings.Repeat("\x01", 300))
	case name == "ts":
		return pick(g, "2022-04-24T15:05:41Z", "2022-04-24 15:05:41", strconv.Itoa(clock))
	case name == "type":
		return pick(g, "play", "click", "progress", "1")
	case name == "os":
		return pick(g, "ios", "a\"b")
	case name == "key":
		return pick(g, pick(g, scalarNames...), pick(g, scalarNames...), pick(g, otherNames...), "1")
	case name == "ids":
		return pick(g, `[1,"b"]`, "v7")
	case name == "props" || name == "item":
		return `{"video_id":"in\u0073ide","play_ms":9,"ids":[3,4]}`
	case name == "batch":
		return pick(g, `[{"video_id":1},"{\"video_id\":2}"]`, ` {"video_id":3}`)
	}
	return strconv.FormatInt(g.integer(name), 10)
}

func (g *generator) newName(prefix string) string {
	g.types++
	return prefix + strconv.Itoa(g.types)
}

func (g *generator) avroSchema() string {
	record := g.avroRecord(0)
	if g.IntN(10) > 0 {
		return record
	}
	return pick(g, `{"type":"array","items":`+record+`}`, `{"type":"array","items":["string",`+record+`]}`, `["null","string",`+record+`]`)
}

func (g *generator) avroRecord(depth int) string {
	own := g.newName("R")
	var fields []string
	for _, name := range g.names(depth) {
		of, aliases := g.avroType(name, own, depth), ""
		if g.rarely() {
			name, aliases = pick(g, name, name+"_2"), fmt.Sprintf(`%q,"old_%s"`, name, name)
		}
		fields = append(fields, fmt.Sprintf(`{"name":%q,"aliases":[%s],"type":%s}`, name, aliases, of))
	}
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, own, strings.Join(fields, ","))
}

func (g *generator) avroType(name, record string, depth int) string {
	if g.rarely() {
		name = pick(g, pick(g, scalarNames...), pick(g, otherNames...))
	}
	if g.IntN(5) == 0 {
		return `["null",` + g.avroType(name, record, depth) + `]`
	}
	array := func(items string) string { return `{"type":"array","items":` + items + `}` }
	if depth >= 3 {
		name = pick(g, scalarNames...)
	}
	switch name {
	case "ts":
		logical := pick(g, "", "", "local-") + "timestamp-" + pick(g, "millis", "millis", "millis", "micros", "nanos")
		return pick(g, `"long"`, `"string"`, `"double"`, `{"type":"long","logicalType":"`+logical+`"}`, `{"type":"long","logicalType":"`+logical+`"}`)
	case "type":
		return pick(g, `"string"`, `"int"`, `{"type":"enum","name":"`+g.newName("E")+`","symbols":["play","click","like"]}`)
	case "liked":
		return pick(g, `"boolean"`, `"int"`)
	case "play_ms", "position_ms":
		return pick(g, `"long"`, `"int"`, `"float"`, `"double"`, `{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}`)
	case "ids":
		return pick(g, array(g.avroType("video_id", record, depth)), array(`"long"`), `"string"`)
	case "item":
		return pick(g, g.avroRecord(depth+1), `["null","`+record+`"]`)
	case "items", "batch":
		return pick(g, array(g.avroRecord(depth+1)), array(pick(g, `"`+record+`"`, `"string"`, g.avroRecord(depth+1))), array(g.avroRecord(2)))
	case "props":
		return pick(g, `"string"`, `{"type":"map","values":`+pick(g, `"string"`, `["null","long",`+g.avroType(pick(g, otherNames...), record, depth+1)+`]`)+`}`)
	}
	return pick(g, `"long"`, `"long"`, `"string"`, `"string"`, `"bytes"`, `"double"`, `{"type":"fixed","name":"`+g.newName("F")+`","size":16,"logicalType":"uuid"}`)
}

func (g *generator) avroValue(b []byte, t *avroType, name string, depth int) []byte {
	sized := func(s string) []byte { return append(binary.AppendVarint(b, int64(len(s))), s...) }
	switch t.kind {
	case avroRecord:
		for _, f := range t.fields {
			b = g.avroValue(b, f.of, strings.TrimSuffix(f.name, "_2"), depth+1)
		}
	case avroUnion:
		branch := pick(g, g.IntN(len(t.parts)), len(t.parts)-1)
		if depth > 3 {
			branch = 0
		}
		return g.avroValue(binary.AppendVarint(b, int64(branch)), t.parts[branch], name, depth)
	case avroArray, avroMap:
		for blocks := pick(g, 0, 1, 1, 1, 2); blocks > 0 && depth <= 3; blocks-- {
			count := 1 + g.Int64N(2)
			if b = binary.AppendVarint(b, pick(g, count, -count)); b[len(b)-1]&1 == 1 {
				b = append(b, 0) // the block's size, which no reader needs
			}
			for range count {
				if t.kind == avroMap {
					name = g.text("key")
					b = sized(name)
				}
				b = g.avroValue(b, t.parts[0], name, depth+1)
			}
		}
		return append(b, 0)
	case avroEnum:
		return binary.AppendVarint(b, g.Int64N(3))
	case avroBoolean:
		return append(b, byte(g.IntN(2)))
	case avroInt:
		return binary.AppendVarint(b, int64(int32(g.integer(name))))
	case avroLong:
		return binary.AppendVarint(b, g.integer(name))
	case avroFloat:
		return binary.LittleEndian.AppendUint32(b, math.Float32bits(float32(g.float(name))))
	case avroDouble:
		return binary.LittleEndian.AppendUint64(b, math.Float64bits(g.float(name)))
	case avroString:
		return sized(g.text(name))
	case avroBytes:
		return sized(pick(g, "", "\x01", "\x12\x34", g.text(name)))
	case avroFixed:
		return append(b, fmt.Sprintf("%16d", g.integer(name)%1e15)...)
	}
	return b
}

// protoSchema returns a file whose first message is the record's.
func (g *generator) protoSchema() string {
	syntax := pick(g, `syntax = "proto3";`, `syntax = "proto3";`, `syntax = "proto2";`, `edition = "2023";`)
	var file strings.Builder
	file.WriteString(syntax)
	for _, name := range []string{"timestamp", "duration", "wrappers", "struct"} {
		fmt.Fprintf(&file, `import "google/protobuf/%s.proto";`, name)
	}
	for depth := range 4 {
		fmt.Fprintf(&file, "\nmessage M%d {", depth)
		for i, name := range g.names(depth) {
			fmt.Fprintf(&file, "\n%s", g.protoField(name, pick(g, 1, 1, 1, 1, 20, 2000)+i, depth, syntax))
		}
		file.WriteString(pick(g, "", " oneof either { int64 old_play_ms = 50; M3 old_item = 51; string old_os = 52; }") + "}")
	}
	label := ""
	if strings.Contains(syntax, "proto2") {
		label = "optional"
	}
	fmt.Fprintf(&file, "\nenum T { play = 0; click = 1; like = 2; share = -1; } message PairEntry { %s %s key = 1; %[1]s %[3]s value = 2; }",
		label, pick(g, "string", "string", "sint32", "bytes", "float", "T"), pick(g, "string", "M3", "T"))
	return file.String()
}

func (g *generator) protoField(name string, number, depth int, syntax string) string {
	theme, inner := name, "M"+strconv.Itoa(pick(g, depth, min(depth+1, 3), 3))
	if g.rarely() {
		theme = pick(g, pick(g, scalarNames...), pick(g, otherNames...))
	}
	integer := pick(g, "int64", "int64", "int32", "uint32", "uint64", "sint32", "sint64", "fixed32", "fixed64", "sfixed32", "sfixed64")
	of := pick(g, integer, integer, "string", "string", "bytes", "double", ".google.protobuf.StringValue", ".google.protobuf.Int64Value")
	switch theme {
	case "ts":
		of = pick(g, "int64", "string", ".google.protobuf.Timestamp")
	case "type":
		of = pick(g, "T", "T", "string", integer)
	case "liked":
		of = pick(g, "bool", integer, ".google.protobuf.BoolValue")
	case "play_ms", "position_ms":
		of = pick(g, integer, "float", "double", ".google.protobuf.Duration")
	case "ids":
		of = pick(g, "repeated "+of, "repeated "+of, "repeated T", ".google.protobuf.ListValue")
	case "item":
		of = inner
	case "items", "batch":
		of = "repeated " + pick(g, inner, inner, inner, "string", ".google.protobuf.Struct")
	case "props":
		of = pick(g, "string", "map<string, string>", "map<string, "+inner+">", "map<"+integer+", T>", "map<bool, bytes>", "repeated PairEntry", ".google.protobuf.Struct")
	}
	single, options := !strings.HasPrefix(of, "repeated") && !strings.HasPrefix(of, "map"), ""
	defaults := map[string]string{integer: "7", "string": `"play"`, "bytes": `"\001"`, "T": "like", "float": "0.1", "double": "inf", "bool": "true"}
	switch {
	case strings.Contains(syntax, "proto3"):
		if single && g.IntN(4) == 0 {
			of = "optional " + of
		}
	case defaults[of] != "" && g.IntN(3) == 0:
		options = "[default = " + defaults[of] + "]"
	case strings.Contains(syntax, "edition") && strings.HasSuffix(of, inner):
		options = pick(g, "", "[features.message_encoding = DELIMITED]")
	}
	if strings.Contains(syntax, "proto2") && single {
		if g.IntN(60) == 0 {
			of = "required " + of
		} else {
			of = "optional " + of
		}
	}
	return fmt.Sprintf("%s %s = %d %s;", of, name, number, options)
}

func (g *generator) protoMessage(m protoreflect.MessageDescriptor, outer string, depth int) (b []byte) {
	oneofs, valueName := map[protoreflect.OneofDescriptor]bool{}, outer
	for _, i := range g.Perm(m.Fields().Len()) {
		f := m.Fields().Get(i)
		name, count := string(f.Name()), 1
		if g.rarely() || name != "ts" && name != "seconds" && g.IntN(5) == 0 {
			count = 0
		}
		if strings.HasSuffix(name, "value") || name == "values" {
			name = valueName
		}
		if f.Cardinality() == protoreflect.Repeated || g.careless && g.rarely() {
			count = g.IntN(4)
		}
		if oneof := f.ContainingOneof(); oneof != nil {
			if oneofs[oneof] && (!g.careless || !g.rarely()) {
				continue
			}
			oneofs[oneof] = true
		}
		if f.Message() != nil && (depth > 4 || depth > 1 && strings.HasPrefix(string(f.Message().Name()), "M")) {
			continue
		}
		wireType := fieldOf(f, use{}).wireType
		if f.IsList() && f.Message() == nil && wireType != protowire.BytesType && (count > 0 || g.careless) && g.IntN(2) == 0 {
			var packed []byte
			for range count {
				packed = g.protoValue(packed, f, wireType, name, depth)
			}
			b, count = protowire.AppendBytes(protowire.AppendTag(b, f.Number(), protowire.BytesType), packed), g.IntN(2)
		}
		for range count {
			if g.careless && g.rarely() { // a field that is unknown, or has the wrong type, or splits a repeated one
				b = protowire.AppendVarint(protowire.AppendTag(b, pick[protowire.Number](g, 1, 2, 3, 99), protowire.VarintType), 1)
			}
			b = g.protoValue(protowire.AppendTag(b, f.Number(), wireType), f, wireType, name, depth)
		}
	}
	return b
}

func (g *generator) protoValue(b []byte, f protoreflect.FieldDescriptor, wireType protowire.Type, name string, depth int) []byte {
	n := uint64(g.integer(name))
	switch f.Kind() {
	case protoreflect.FloatKind:
		n = uint64(math.Float32bits(float32(g.float(name))))
	case protoreflect.DoubleKind:
		n = math.Float64bits(g.float(name))
	case protoreflect.Sint32Kind, protoreflect.Sint64Kind:
		n = protowire.EncodeZigZag(int64(n))
	}
	switch {
	case wireType == protowire.StartGroupType:
		return protowire.AppendTag(append(b, g.protoMessage(f.Message(), name, depth+1)...), f.Number(), protowire.EndGroupType)
	case f.Message() != nil:
		return protowire.AppendBytes(b, g.protoMessage(f.Message(), name, depth+1))
	case wireType == protowire.BytesType && g.careless:
		return protowire.AppendString(b, g.text(name))
	case wireType == protowire.BytesType:
		return protowire.AppendString(b, strings.ToValidUTF8(g.text(name), "?"))
	case wireType == protowire.Fixed32Type:
		return protowire.AppendFixed32(b, uint32(n))
	case wireType == protowire.Fixed64Type:
		return protowire.AppendFixed64(b, n)
	}
	return protowire.AppendVarint(b, n)
}
