package registry_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sources/events"
	"freshet/sources/registry"
)

const sentAt = 1650812741000 // 2022-04-24T15:05:41Z

// eventsOf decodes a record by r's mapping, and writes each item as its place and its canonical line or error.
func eventsOf(t *testing.T, r *registry.Reader, record []byte) (all []string) {
	t.Helper()
	decoder, err := events.NewDecoder(r.Mapping, video.BuiltinCounters())
	check(t, err)
	data, err := r.JSON(t.Context(), record)
	check(t, err)
	brief := strings.NewReplacer(`"ts":1650812741000,`, "", `"`, "", "\n", "")
	for _, item := range decoder.Events(data, sentAt) {
		text := fmt.Sprint(item.Err)
		if item.Err == nil {
			text = brief.Replace(string(events.AppendCanonical(nil, &item.Event, video.BuiltinCounters())))
		}
		all = append(all, strings.TrimSpace(item.Place.String()+" "+text))
	}
	return all
}

func wantEvents(t *testing.T, r *registry.Reader, record []byte, want ...string) {
	t.Helper()
	if got := eventsOf(t, r, record); !slices.Equal(got, want) {
		t.Errorf("%.20q:\n got %s\nwant %s", record, strings.Join(got, "\n     "), strings.Join(want, "\n     "))
	}
}

func double(f float64) []byte { return binary.LittleEndian.AppendUint64(nil, math.Float64bits(f)) }

func doubleField(field protowire.Number, f float64) []byte {
	return append(protowire.AppendTag(nil, field, protowire.Fixed64Type), double(f)...)
}

func TestABatchMeansTheSameInEveryEncoding(t *testing.T) {
	mock, r := start(t)
	r.Mapping = events.Mapping{
		Each:         "batch",
		Fields:       events.Fields{EventID: "id", VideoID: "legacy | ids | properties.id | number", PositionMS: "position"},
		PositionUnit: "s", PositionTypes: []string{"play", "click"},
		Attrs: map[string]string{"bot": "bot"},
	}
	mock.Put(avroID, testbed.Schema{Text: `{"type":"record","name":"B","fields":[{"name":"user_id","type":"long"},{"name":"bot","type":"boolean"},
		{"name":"batch","type":{"type":"array","items":{"type":"record","name":"E","fields":[
			{"name":"id","type":["null","long"]},{"name":"ts","type":"string"},{"name":"type","type":{"type":"enum","name":"T","symbols":["exposure","play","click"]}},
			{"name":"ids","type":["null",{"type":"array","items":"string"}]},{"name":"properties","type":"string"},
			{"name":"number","type":["null","double"]},{"name":"position","type":["null","double"]}]}}}]}`})
	mock.Put(protoID, testbed.Schema{Type: "PROTOBUF", Text: `syntax = "proto3"; enum T { exposure = 0; play = 1; click = 2; }
		message B { int64 user_id = 1; bool bot = 2; repeated E batch = 3; }
		message E { int64 id = 1; string ts = 2; T type = 3; repeated string ids = 4; string properties = 5; double number = 6;
			double position = 7; int64 user_id = 8; bool bot = 9; int64 legacy = 10; }`})

	const bare, utc, east = "2022-04-24 15:05:41", "2022-04-24 15:05:41 UTC", "2022-04-24 23:05:41 +0800"
	inJSON := []byte(`{"user_id":7,"bot":true,"batch":[
		{"id":1,"ts":"` + bare + `","type":"exposure","ids":["1","2"],"position":3},
		{"ts":"` + utc + `","type":"play","properties":"{\"id\":5}","position":1710.5},
		{"ts":"` + east + `","type":"click","number":1200000,"position":-1},
		{"ts":"` + bare + `","type":"click","number":7.31235e+18},
		{"ts":"` + bare + `","type":"click","number":6}]}`)
	inAvro := testbed.Frame(avroID, slices.Concat(longs(7), []byte{1}, longs(5),
		longs(1, 1), sizedText(bare), longs(0, 1, 2), sizedText("1"), sizedText("2"), longs(0, 0, 0, 1), double(3),
		longs(0), sizedText(utc), longs(1, 0), sizedText(`{"id":5}`), longs(0, 1), double(1710.5),
		longs(0), sizedText(east), longs(2, 0, 0, 1), double(1200000), longs(1), double(-1),
		longs(0), sizedText(bare), longs(2, 0, 0, 1), double(7.31235e+18), longs(0),
		longs(0), sizedText(bare), longs(2, 0, 0, 1), double(6), longs(0),
		longs(0))...)
	inProto := protoRecord([]byte{0}, varint(1, 7), varint(2, 1),
		sized(3, varint(1, 1), sized(2, []byte(bare)), sized(4, []byte("1")), sized(4, []byte("2")), doubleField(7, 3)),
		sized(3, sized(2, []byte(utc)), varint(3, 1), sized(5, []byte(`{"id":5}`)), doubleField(7, 1710.5)),
		sized(3, sized(2, []byte(east)), varint(3, 2), doubleField(6, 1200000), doubleField(7, -1)),
		sized(3, sized(2, []byte(bare)), varint(3, 2), doubleField(6, 7.31235e+18)),
		sized(3, sized(2, []byte(bare)), varint(3, 2), doubleField(6, 6)))
	for _, record := range [][]byte{inJSON, inAvro, inProto} {
		wantEvents(t, r, record,
			"#1.1 {user_id:7,video_id:1,type:exposure,event_id:1,attrs:{bot:true}}",
			"#1.2 {user_id:7,video_id:2,type:exposure,event_id:1,attrs:{bot:true}}",
			"#2 {user_id:7,video_id:5,type:play,position_ms:1710500,attrs:{bot:true}}",
			"#3 {user_id:7,video_id:1200000,type:click,attrs:{bot:true}}",
			`#4 legacy | ids | properties.id | number "7.31235e+18" has lost digits to scientific notation; send the id as a string with all its digits`,
			"#5 {user_id:7,video_id:6,type:click,attrs:{bot:true}}")
	}
	for _, empty := range [][]byte{[]byte(`{"batch":[]}`), testbed.Frame(avroID, 0, 0, 0), protoRecord([]byte{0})} {
		wantEvents(t, r, empty, events.ErrIgnored.Error())
	}
}

func TestAvroArraysAndLocalTimes(t *testing.T) {
	mock, r := start(t)
	mock.Put(avroID, testbed.Schema{Text: `{"type":"array","items":{"type":"record","name":"E","fields":[
		{"name":"ts","type":{"type":"long","logicalType":"local-timestamp-millis"}},{"name":"video_id","type":"long"},
		{"name":"uid","type":"string","aliases":["messageId"]}]}}`})
	r.Mapping = events.Mapping{Type: "like", TimeZone: "Asia/Shanghai", Fields: events.Fields{EventID: "id | messageId"}}
	const local = sentAt + 8*3600_000
	wantEvents(t, r, testbed.Frame(avroID, slices.Concat(longs(2, local, 1), sizedText("a"), longs(local, 2), sizedText("b"), longs(0))...),
		"#1 {video_id:1,type:like,event_id:a}", "#2 {video_id:2,type:like,event_id:b}")
}

func TestProtobufDurationsAndLists(t *testing.T) {
	mock, r := start(t)
	mock.Put(protoID, testbed.Schema{Type: "PROTOBUF", Text: `syntax = "proto3"; import "google/protobuf/duration.proto";
		message E { int64 ts = 1; repeated int64 video_id = 2; google.protobuf.Duration play_ms = 3; repeated P players = 4; repeated E batch = 5; }
		message P { int64 at = 1; }`})
	record := protoRecord([]byte{0}, varint(1, sentAt), varint(2, 9), sized(3, varint(1, 61), varint(2, 802e6)), sized(4))
	for _, m := range []events.Mapping{{}, {PlayUnit: "s"}, {Each: "batch"}} {
		r.Mapping = m
		r.Mapping.Type, r.Mapping.Fields.PositionMS = "play", "players.0.at"
		wantEvents(t, r, record, "#0.1 {video_id:9,type:play,play_ms:61802}")
		wantEvents(t, r, protoRecord([]byte{0}, varint(1, sentAt)), events.ErrIgnored.Error())
	}
	wantEvents(t, r, append(record, sized(5)...), "#1.1 {video_id:9,type:play,play_ms:61802}")
}

func TestALargeBatchWithAJSONSchema(t *testing.T) {
	mock, r := start(t)
	mock.Put(1, testbed.Schema{Type: "JSON", Text: `{}`})
	r.Mapping = events.Mapping{Each: "batch", Type: "like"}
	record := fmt.Appendf(testbed.Frame(1), `{"ts":%d,"batch":[{"video_id":1,"x":"%s"}]}`, sentAt, strings.Repeat("x", 500_000))
	wantEvents(t, r, record, "#1 {video_id:1,type:like}")
}
