package registry_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sources/events"
	"freshet/sources/registry"
)

const (
	avroID = iota + 1
	nestID
	protoID
)

// register puts in schemas of every type, each with a reference.
func register(mock *testbed.Registry) {
	kind := mock.Subject("app.Kind", testbed.Schema{Text: `{"type":"enum","name":"app.Kind","symbols":["SHOW","PLAY"]}`})
	item := mock.Subject("app.Item", testbed.Schema{References: []testbed.Reference{kind},
		Text: `{"type":"record","name":"app.Item","fields":[{"name":"id","type":"long"},{"name":"kind","type":"Kind"}]}`})
	mock.Put(avroID, testbed.Schema{References: []testbed.Reference{item, kind}, Text: `{"type":"record","name":"app.Event","fields":[
		{"name":"ms","type":{"type":"long","logicalType":"timestamp-millis"}},
		{"name":"us","type":["null",{"type":"long","logicalType":"timestamp-micros"}]},
		{"name":"ns","type":{"type":"long","logicalType":"timestamp-nanos"}},
		{"name":"item","type":"Item"}, {"name":"again","type":"Kind"},
		{"name":"user","type":["string","null"],"default":null},
		{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":6,"scale":2}},
		{"name":"uuid","type":{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}},
		{"name":"raw","type":"bytes"}, {"name":"f","type":"float"}, {"name":"d","type":"double"}, {"name":"ok","type":"boolean"},
		{"name":"list","type":{"type":"array","items":"int"}}, {"name":"map","type":{"type":"map","values":"string"}}]}`})
	mock.Put(nestID, testbed.Schema{Text: `{"type":"record","name":"N","fields":[{"name":"n","type":[{"type":"array","items":"null"},"N"]}]}`})

	common := mock.Subject("app/common.proto", testbed.Schema{Type: "PROTOBUF",
		Text: `syntax = "proto3"; package app; enum Kind { SHOW = 0; PLAY = 1; } message Player { int64 at = 1; int64 rate = 2; }`})
	mock.Put(protoID, testbed.Schema{Type: "PROTOBUF", References: []testbed.Reference{common}, Text: `syntax = "proto3"; package app;
		import "app/common.proto"; import "confluent/meta.proto"; import "google/type/date.proto";
		import "google/protobuf/timestamp.proto"; import "google/protobuf/duration.proto";
		import "google/protobuf/wrappers.proto"; import "google/protobuf/struct.proto";
		message Plain { Kind type = 1; uint64 video_id = 2 [(confluent.field_meta) = {doc: "d"}]; int64 position_ms = 3; Player player = 4; }
		message Outer {
			map<string, int32> counts = 1; Outer next = 2;
			message Rich {
				google.protobuf.Timestamp ts = 1; google.protobuf.Duration play = 2; google.protobuf.Int64Value user = 3;
				optional int64 position_ms = 4; oneof either { string a = 5; sint32 b = 6; }
				repeated bytes raws = 7; repeated TagsEntry tags = 8; google.type.Date day = 9; google.protobuf.Struct extra = 10;
				message TagsEntry { option map_entry = true; string key = 1; string value = 2; }
			}
		}`})
}

// longs and sizedText spell values as Avro does.
func longs(numbers ...int64) (b []byte) {
	for _, n := range numbers {
		b = binary.AppendVarint(b, n)
	}
	return b
}

func sizedText(s string) []byte { return append(longs(int64(len(s))), s...) }

func avroRecord() []byte {
	return testbed.Frame(avroID, slices.Concat(
		longs(1650812741436, 1, 1650812741436001, 1650812741436000002, math.MaxInt64, 1, 0, 0),
		sizedText("é\"\n"), sizedText("\xfb\x2e"), bytes.Repeat([]byte{0xab}, 16), sizedText("\x01\xff"),
		binary.LittleEndian.AppendUint32(nil, math.Float32bits(0.1)), binary.LittleEndian.AppendUint64(nil, math.Float64bits(math.NaN())), []byte{1},
		longs(-2, 2, 7, 8, 1, 9, 0, 1), // a block with its size, and one without
		sizedText("k"), sizedText("v"), longs(0))...)
}

func TestAvro(t *testing.T) {
	mock, r := start(t)
	register(mock)
	record := avroRecord()
	wantJSON(t, r, record, `{"ms":"2022-04-24T15:05:41.436Z","us":"2022-04-24T15:05:41.436001Z","ns":"2022-04-24T15:05:41.436000002Z",`+
		`"item":{"id":9223372036854775807,"kind":"PLAY"},"again":"SHOW","user":"é\"\u000a","price":-12.34,`+
		`"uuid":"abababab-abab-abab-abab-abababababab","raw":"01ff","f":0.1,"d":"NaN","ok":true,"list":[7,8,9],"map":{"k":"v"}}`)
	for end := registry.FrameBytes; end < len(record); end++ {
		wantRefused(t, r, record[:end], "ends early")
	}
	wantRefused(t, r, append(record, 0), "left over")
	wantRefused(t, r, testbed.Frame(nestID, 4), "picks number 2")
	wantRefused(t, r, testbed.Frame(nestID, bytes.Repeat([]byte{2}, 1000)...), "nested deeper")
	wantRefused(t, r, testbed.Frame(nestID, binary.AppendVarint([]byte{0}, math.MaxInt64)...), "over the limit")
	wantRefused(t, r, testbed.Frame(nestID, make([]byte, video.MaxRecordBytes)...), "the limit is")
}

func varint(field protowire.Number, n uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), n)
}

func sized(field protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, field, protowire.BytesType), slices.Concat(parts...))
}

func protoRecord(parts ...[]byte) []byte { return testbed.Frame(protoID, slices.Concat(parts...)...) }

func richRecord() []byte {
	return protoRecord([]byte{4, 2, 0},
		sized(1, varint(1, 1650812741), varint(2, 436e6)), sized(2, varint(1, 61), varint(2, 802e6)), sized(3), varint(4, 0), varint(6, 3),
		sized(7, []byte{0xff}), sized(8, sized(1, []byte("k")), sized(2, []byte("v"))), sized(9, varint(1, 2026)),
		sized(10, sized(1, sized(1, []byte("s")), sized(2, sized(3, []byte("t"))))), varint(99, 1))
}

func TestProtobuf(t *testing.T) {
	mock, r := start(t)
	register(mock)
	first, outer := []byte{0}, []byte{2, 2}
	wantJSON(t, r, protoRecord(first), `{"type":"SHOW","video_id":0}`)
	wantJSON(t, r, protoRecord([]byte{2, 0}, varint(1, 7), varint(2, math.MaxUint64), varint(3, 5)), `{"type":7,"video_id":18446744073709551615,"position_ms":5}`)
	wantJSON(t, r, protoRecord(outer, sized(1, sized(1, []byte("a")))), `{"counts":{"a":0}}`)
	wantJSON(t, r, richRecord(), `{"ts":"2022-04-24T15:05:41.436Z","play":61802,"user":0,"position_ms":0,"b":-2,`+
		`"raws":["ff"],"tags":{"k":"v"},"day":{},"extra":{"s":"t"}}`)
	r.Mapping = events.Mapping{Fields: events.Fields{PositionMS: "player.at"}}
	wantJSON(t, r, protoRecord(first, sized(4)), `{"type":"SHOW","video_id":0,"position_ms":0,"player":{"rate":0}}`)

	for _, indexes := range [][]byte{{}, {1}, {2}, {2, 4}, {2, 1}, {4, 0, 0}} {
		wantRefused(t, r, protoRecord(indexes), "message indexes")
	}
	wantRefused(t, r, protoRecord(first, []byte{0x10}), "invalid Protobuf for app.Plain")
	wantRefused(t, r, protoRecord(outer, sized(1, sized(1, []byte("key")), varint(1, 1))), "cannot be parsed")
	var deep []byte
	for range 2 * video.MaxDepth {
		deep = sized(2, deep)
	}
	wantRefused(t, r, protoRecord(outer, deep), "recursion")
}

// FuzzJSON checks that any record is refused or becomes valid JSON within the limit, and that a
// schema made again from its source reads it alike, as a repeated micro-batch needs.
func FuzzJSON(f *testing.F) {
	mock, r := start(f)
	register(mock)
	pairs := map[uint32][2]*registry.Schema{}
	for _, id := range []uint32{avroID, nestID, protoID} {
		s, err := r.Schema(f.Context(), id)
		check(f, err)
		again, err := registry.Compile(id, s.Source())
		check(f, err)
		pairs[id] = [2]*registry.Schema{s, again}
	}
	for _, seed := range [][]byte{avroRecord(), richRecord(), testbed.Frame(nestID, 2, 0, 4, 0), protoRecord([]byte{0}, varint(2, 7))} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, record []byte) {
		id, _ := registry.SchemaID(record)
		pair, ok := pairs[id]
		if !ok {
			return
		}
		got, err := r.With(pair[0], record)
		again, _ := new(registry.Reader).With(pair[1], record)
		if !bytes.Equal(got, again) || err == nil && (!json.Valid(got) || len(got) > video.MaxRecordBytes) {
			t.Fatalf("%s, %v; and again %s", got, err, again)
		}
	})
}

func TestPlainJSONCostsNoAllocation(t *testing.T) {
	r, record, ctx := new(registry.Reader), []byte(`{"ts":1}`), t.Context()
	wantJSON(t, r, record, `{"ts":1}`)
	if n := testing.AllocsPerRun(10, func() { _, _ = r.JSON(ctx, record) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}
