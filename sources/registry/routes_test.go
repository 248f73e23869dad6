package registry

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"freshet/internal/video"
	"freshet/sources/events"
)

// routes reads the records of one schema and mapping both ways: straight into a Decoder, and through JSON.
type routes struct {
	text            string
	schema          *Schema
	reader          Reader
	direct, viaJSON *events.Decoder
	positions       *events.Decoder                 // nil under the released rules
	messages        protoreflect.MessageDescriptors // nil for Avro
}

func newRoutes(t testing.TB, b bundle, m events.Mapping, released bool) *routes {
	t.Helper()
	r, newDecoder := &routes{text: b.Files[0].Text, reader: Reader{Mapping: m}}, events.NewDecoder
	if released {
		newDecoder = events.NewReleasedDecoder
	}
	var errs [4]error
	r.schema, errs[0] = compile(1, b)
	r.direct, errs[1] = newDecoder(m, video.BuiltinCounters())
	r.viaJSON, errs[2] = newDecoder(m, video.BuiltinCounters())
	if !released {
		r.positions, errs[3] = events.NewPositionsDecoder(m, video.BuiltinCounters())
	}
	if err := errors.Join(errs[:]...); err != nil {
		t.Fatalf("%v in %s", err, r.text)
	}
	if b.Format >= 2 {
		r.schema = r.schema.forMapping(m)
	}
	if p, ok := r.schema.bind(&m, nil, nil).(*protoReader); ok {
		r.messages = p.messages
	}
	return r
}

func bundleOf(format int, kind, text string) bundle {
	return bundle{Format: format, Type: kind, Files: []file{{"schema", text}}}
}

func framed(payload []byte) []byte { return append([]byte{0, 0, 0, 0, 1}, payload...) }

// reason leaves out the name of a required field that is missing. If several are, the Protobuf library names any of them.
func reason(err error) string { return strings.SplitAfter(fmt.Sprint(err), "required field")[0] }

func describe(items []events.Item, err error) string {
	var text strings.Builder
	fmt.Fprintln(&text, reason(err))
	for _, item := range items {
		fmt.Fprintln(&text, item.Place, item.Err)
		if item.Err == nil || errors.Is(item.Err, events.ErrFuture) {
			fmt.Fprintf(&text, "%+v\n", item.Event)
		}
	}
	return text.String()
}

func positionsOf(items []events.Item) (text string) {
	for _, e := range items {
		if e.Err == nil && e.HasPosition {
			text += fmt.Sprintf("%q %q %d %d\n", e.UserID, e.VideoID, e.TS, e.PositionMS)
		}
	}
	return text
}

// compare fails unless both routes have the same outcome. It returns the events, and whether they were decoded without JSON.
func (r *routes) compare(t testing.TB, payload []byte) (items []events.Item, built bool) {
	t.Helper()
	record := framed(payload)
	_, built = r.reader.build(r.schema, r.direct, record, clock)
	bound := r.reader.out.size
	got := describe(r.reader.EventsWith(r.schema, r.direct, record, clock))

	text, err := r.reader.With(r.schema, record)
	text = bytes.Clone(text)
	if err == nil {
		items = r.viaJSON.Events(text, clock)
	}
	fail := func(format string, args ...any) {
		t.Helper()
		t.Fatalf("%s\nschema %s\nmapping %+v\npayload %.1000q\nJSON %.1000s", fmt.Sprintf(format, args...), r.text, r.reader.Mapping, payload, text)
	}
	if want := describe(items, err); got != want {
		fail("got\n%.2000s\nwant\n%.2000s", got, want)
	}
	if r.positions != nil && err == nil {
		want := positionsOf(items)
		if got := positionsOf(r.positions.Events(text, clock)); got != want {
			fail("from JSON, got the positions\n%s\nwant\n%s", got, want)
		}
		direct, _ := r.reader.EventsWith(r.schema, r.positions, record, clock)
		if got := positionsOf(direct); got != want {
			fail("got the positions\n%s\nwant\n%s", got, want)
		}
	}
	if built && len(text) > bound {
		fail("the JSON has %d bytes, and its bound is %d", len(text), bound)
	}
	if r.messages != nil && len(record) <= video.MaxRecordBytes {
		plain, plainErr := plainJSON(r.messages, &r.reader.Mapping, payload)
		if reason(errors.Unwrap(err)) != reason(plainErr) || err == nil && string(plain) != string(text) {
			fail("%v; the plain writer gives %.1000s, %v", err, plain, plainErr)
		}
	}
	return items, built
}

// generated returns the routes that a seed stands for, and a maker of their payloads.
func generated(t testing.TB, seed uint64) (*routes, func() []byte) {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 16))}
	g.odds = pick(g, 20, 60, 300)
	format, m, released := pick(g, 1, 2, 2), g.mapping(), g.IntN(5) == 0
	if seed%2 == 0 {
		r := newRoutes(t, bundleOf(format, "AVRO", g.avroSchema()), m, released)
		root := r.schema.bind(&m, nil, nil).(*avroReader).root
		return r, func() []byte { return g.damage(g.avroValue(nil, root, "batch", 0)) }
	}
	r := newRoutes(t, bundleOf(format, "PROTOBUF", g.protoSchema()), m, released)
	return r, func() []byte {
		g.careless = g.IntN(5) == 0
		return g.damage(append([]byte{0}, g.protoMessage(r.messages.Get(0), "", 0)...))
	}
}

// damage now and then changes a byte of a payload, or cuts it short.
func (g *generator) damage(payload []byte) []byte {
	if len(payload) == 0 || g.IntN(8) > 0 {
		return payload
	}
	at := g.IntN(len(payload))
	payload[at] ^= 1 << g.IntN(8)
	return pick(g, payload, payload, payload[:at])
}

func TestBothRoutesAgree(t *testing.T) {
	var good, built, events, inElements, inLists [2]int // of Avro and of Protobuf
	for seed := range uint64(200) {
		r, payload := generated(t, seed)
		for range 20 {
			items, direct := r.compare(t, payload())
			if len(items) == 0 || slices.ContainsFunc(items, isRefused) {
				continue
			}
			if good[seed%2]++; !direct {
				continue
			}
			built[seed%2]++
			for _, item := range items {
				if item.Err == nil {
					events[seed%2]++
					inElements[seed%2] += min(1, item.Place.Element)
					inLists[seed%2] += min(1, item.Place.Video)
				}
			}
		}
	}
	t.Logf("%v good records, of which %v were built, with %v events: %v in elements and %v in lists", good, built, events, inElements, inLists)
	for i := range good {
		if built[i] < good[i]*3/4 || min(inElements[i], inLists[i], events[i]-inElements[i]-inLists[i]) < 50 {
			t.Error("too few records were built to show much")
		}
	}
}

// Each case is a family of payloads. The smaller is decoded without JSON, and the larger is refused for a limit.
func TestBothRoutesHaveTheSameLimits(t *testing.T) {
	avro := func(of string) bundle {
		return bundleOf(2, "AVRO", `{"type":"record","name":"R","fields":[{"name":"ts","type":"long"},{"name":"video_id","type":["long",`+
			`{"type":"array","items":"long"}]},{"name":"x","aliases":["play_ms"],"type":`+of+`}]}`)
	}
	protobuf := bundleOf(2, "PROTOBUF", `syntax = "proto3"; message R { int64 ts = 1; int64 video_id = 2; R next = 3; repeated R list = 4;
		map<int32, R> pairs = 5; repeated T symbols = 6; } enum T { `+strings.Repeat("A", 1000)+` = 0; }`)
	head := append(binary.AppendVarint(nil, clock), 0, 2)
	items := func(n int) []byte { return append(binary.AppendVarint(slices.Clip(head), int64(n)), 0) }
	event := func(rest []byte) []byte { return slices.Concat(binary.AppendUvarint([]byte{0, 8}, clock), rest) }
	sized := func(tag byte, b []byte) []byte { return protowire.AppendBytes([]byte{tag}, b) }
	nested := func(wrap func([]byte) []byte) func(int) []byte {
		return func(n int) (b []byte) {
			for range n {
				b = wrap(b)
			}
			return event(b)
		}
	}
	for _, c := range []struct {
		name       string
		schema     bundle
		payload    func(n int) []byte
		good, over int
	}{
		{"nulls", avro(`{"type":"array","items":"null"}`), items, 1000, 26_300},
		{"empty records", avro(`{"type":"array","items":{"type":"record","name":"E","fields":[{"name":"` + strings.Repeat("a", 100) + `","type":"null"}]}}`), items, 500, 1200},
		{"control characters", avro(`"string"`), func(n int) []byte { return append(items(n)[:len(items(n))-1], make([]byte, n)...) }, 20_000, 21_850},
		{"videos", avro(`"null"`), func(n int) []byte {
			return slices.Concat(binary.AppendVarint(append(binary.AppendVarint(nil, clock), 2), int64(n)), bytes.Repeat([]byte{2}, n), []byte{0})
		}, events.MaxEvents, events.MaxEvents + 1},
		{"arrays in arrays", avro(strings.Repeat(`{"type":"array","items":`, 70) + `"null"` + strings.Repeat("}", 70)), func(n int) []byte {
			return slices.Concat(head, bytes.Repeat([]byte{2}, n), make([]byte, n+1))
		}, 62, 63},
		{"long symbols", protobuf, func(n int) []byte { return event(sized(6<<3|2, make([]byte, n))) }, 200, 262},
		{"messages", protobuf, nested(func(b []byte) []byte { return sized(3<<3|2, b) }), 30, 64},
		{"lists", protobuf, nested(func(b []byte) []byte { return sized(4<<3|2, b) }), 30, 32},
		{"maps", protobuf, nested(func(b []byte) []byte { return sized(5<<3|2, sized(2<<3|2, b)) }), 30, 32},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRoutes(t, c.schema, events.Mapping{Type: "like"}, false)
			if _, built := r.compare(t, c.payload(c.good)); !built {
				t.Errorf("%d of them were read as JSON", c.good)
			}
			r.compare(t, c.payload(c.over-1))
			if items, _ := r.compare(t, c.payload(c.over)); len(items) > 0 && items[0].Err == nil {
				t.Errorf("%d of them were not refused", c.over)
			}
		})
	}
}

func isRefused(item events.Item) bool {
	return item.Err != nil && !errors.Is(item.Err, events.ErrIgnored)
}

// FuzzRoutes checks that any payload has the same outcome by both routes, under the schema and mapping of a seed.
func FuzzRoutes(f *testing.F) {
	var all [32]*routes
	for seed := range all {
		var payload func() []byte
		all[seed], payload = generated(f, uint64(seed))
		f.Add(uint8(seed), payload())
		f.Add(uint8(seed), payload())
	}
	f.Fuzz(func(t *testing.T, seed uint8, payload []byte) { all[int(seed)%len(all)].compare(t, payload) })
}
