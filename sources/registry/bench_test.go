package registry_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sources/events"
	"freshet/sources/registry"
)

const (
	avroEvent = `{"type":"record","name":"E","fields":[{"name":"ts","type":{"type":"long","logicalType":"timestamp-millis"}},
		{"name":"user_id","type":"string"},{"name":"video_id","type":"long"},
		{"name":"type","type":{"type":"enum","name":"T","symbols":["exposure","click","play","like"]}},
		{"name":"play_ms","type":["null","int"]},{"name":"position_ms","type":["null","int"]},{"name":"session","type":"string"},
		{"name":"device","type":{"type":"record","name":"D","fields":[{"name":"os","type":"string"},{"name":"app","type":"string"}]}},
		{"name":"scene","type":"string"},{"name":"rank","type":"int"},{"name":"score","type":"double"},{"name":"wifi","type":"boolean"}]}`
	protoEvents = `syntax = "proto3"; enum T { exposure = 0; click = 1; play = 2; like = 3; }
		message E { int64 ts = 1; string user_id = 2; int64 video_id = 3; T type = 4; int32 play_ms = 5; optional int32 position_ms = 6;
			string session = 7; D device = 8; string scene = 9; int32 rank = 10; double score = 11; bool wifi = 12; }
		message B { repeated E batch = 1; } message D { string os = 1; string app = 2; }`
	avroBatchID = protoID + 1
)

var encodings = [...]string{"json", "avro", "protobuf"}

// anEvent returns one event of twelve fields, half of them unused, in each encoding.
func anEvent(r *rand.Rand) [len(encodings)][]byte {
	ts, user, id := sentAt-r.Int64N(60_000), strconv.Itoa(r.IntN(50_000_000)), 7_000_000+r.Int64N(1_000_000)
	typ, play, position := []int64{0, 0, 0, 0, 0, 1, 1, 2, 2, 3}[r.IntN(10)], r.Int64N(90_000), r.Int64N(60_000)
	session, os, app := fmt.Sprintf("%016x", r.Uint64()), []string{"ios", "android"}[r.IntN(2)], fmt.Sprintf("8.%d.1", r.IntN(30))
	rank, score, wifi := r.Int64N(40), float64(r.IntN(10_000))/1e4, byte(r.IntN(2))
	played := [...][]byte{nil, longs(0, 0), nil}
	if typ == 2 {
		played = [...][]byte{fmt.Appendf(nil, `"play_ms":%d,"position_ms":%d,`, play, position), longs(1, play, 1, position),
			append(varint(5, uint64(play)), varint(6, uint64(position))...)}
	}
	unlessZero := func(field []byte) []byte { return field[:len(field)*min(1, int(field[1]))] }
	return [...][]byte{
		fmt.Appendf(nil, `{"ts":%d,"user_id":%q,"video_id":%d,"type":%q,%s"session":%q,"device":{"os":%q,"app":%q},"scene":"home_feed","rank":%d,"score":%v,"wifi":%t}`,
			ts, user, id, []string{"exposure", "click", "play", "like"}[typ], played[0], session, os, app, rank, score, wifi == 1),
		slices.Concat(longs(ts), sizedText(user), longs(id, typ), played[1], sizedText(session), sizedText(os), sizedText(app),
			sizedText("home_feed"), longs(rank), double(score), []byte{wifi}),
		slices.Concat(varint(1, uint64(ts)), sized(2, []byte(user)), varint(3, uint64(id)), unlessZero(varint(4, uint64(typ))), played[2],
			sized(7, []byte(session)), sized(8, sized(1, []byte(os)), sized(2, []byte(app))), sized(9, []byte("home_feed")),
			unlessZero(varint(10, uint64(rank))), doubleField(11, score), unlessZero(varint(12, uint64(wifi)))),
	}
}

// traffic returns a Reader, and the same n events in each encoding, with perRecord of them to a record.
func traffic(t testing.TB, n, perRecord int) (*registry.Reader, [len(encodings)][][]byte) {
	mock, reader := start(t)
	mock.Put(avroID, testbed.Schema{Text: avroEvent})
	mock.Put(avroBatchID, testbed.Schema{Text: `{"type":"record","name":"B","fields":[{"name":"batch","type":{"type":"array","items":` + avroEvent + `}}]}`})
	mock.Put(protoID, testbed.Schema{Type: "PROTOBUF", Text: protoEvents})
	r := rand.New(rand.NewPCG(1, 2))
	var records [len(encodings)][][]byte
	for range n / perRecord {
		var inJSON, inAvro, inProto []byte
		if perRecord == 1 {
			e := anEvent(r)
			inJSON, inAvro, inProto = e[0], testbed.Frame(avroID, e[1]...), protoRecord([]byte{0}, e[2])
		} else {
			reader.Mapping.Each = "batch"
			inJSON, inAvro, inProto = []byte(`{"batch":[`), binary.AppendVarint(testbed.Frame(avroBatchID), int64(perRecord)), protoRecord([]byte{2, 2})
			for range perRecord {
				e := anEvent(r)
				inJSON, inAvro, inProto = append(append(inJSON, e[0]...), ','), append(inAvro, e[1]...), append(inProto, sized(1, e[2])...)
			}
			inJSON, inAvro = append(inJSON[:len(inJSON)-1], "]}"...), append(inAvro, 0)
		}
		records[0], records[1], records[2] = append(records[0], inJSON), append(records[1], inAvro), append(records[2], inProto)
	}
	for _, list := range records { // they lie end to end, as in a fetch
		all := slices.Concat(list...)
		for i, record := range list {
			list[i], all = all[:len(record):len(record)], all[len(record):]
		}
	}
	return reader, records
}

// passOf returns a function that decodes all the records, either directly or by way of their JSON.
func passOf(t testing.TB, r *registry.Reader, records [][]byte, viaJSON bool) func() {
	d, err := events.NewDecoder(r.Mapping, video.BuiltinCounters())
	check(t, err)
	ctx := t.Context()
	return func() {
		for _, record := range records {
			if viaJSON {
				record, _ = r.JSON(ctx, record)
			}
			if items, err := r.Events(ctx, d, record, sentAt); err != nil || items[len(items)-1].Err != nil {
				t.Fatal(items, err)
			}
		}
	}
}

func TestAGoodRecordAllocatesNothing(t *testing.T) {
	for _, perRecord := range []int{1, 20} {
		r, records := traffic(t, 40, perRecord)
		for i, name := range encodings {
			pass := passOf(t, r, records[i], false)
			pass()
			if n := testing.AllocsPerRun(5, pass); n > 0 {
				t.Errorf("%s with %d events to a record: %v allocations", name, perRecord, n)
			}
		}
	}
}

// BenchmarkDecode decodes the same events in each encoding. An operation is one pass over each, and a pass's
// time is the least of all operations, which a busy machine disturbs least. It reports the time for an event,
// each format's speed over that of JSON, and its speed-up over writing and decoding the record's JSON form.
func BenchmarkDecode(b *testing.B) {
	const n = 4000
	for _, perRecord := range []int{1, 20} {
		b.Run(fmt.Sprint(perRecord, "-to-a-record"), func(b *testing.B) {
			r, records := traffic(b, n, perRecord)
			var passes []func()
			for i := range encodings {
				passes = append(passes, passOf(b, r, records[i], false), passOf(b, r, records[i][:len(records[i])/10], true))
			}
			least := slices.Repeat([]float64{math.Inf(1)}, len(passes))
			for b.Loop() {
				for i, pass := range passes {
					began := time.Now()
					pass()
					least[i] = min(least[i], float64(time.Since(began)))
				}
			}
			for i, name := range encodings {
				b.ReportMetric(least[2*i]/n, name+"-ns/event")
				if i > 0 {
					b.ReportMetric(least[0]/least[2*i], name+"/json")
					b.ReportMetric(least[2*i+1]*10/least[2*i], name+"-speedup")
				}
			}
		})
	}
}
