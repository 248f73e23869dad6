package events_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"freshet/internal/video"
	"freshet/sources/events"
	"freshet/window"
)

const (
	ts  int64 = 1650812741436 // 2022-04-24T15:05:41.436Z
	now       = ts + 3600_000
)

var (
	counters = append(video.BuiltinCounters(), "share")

	canonical     events.Mapping
	nestedMapping = events.Mapping{
		Fields:     events.Fields{TS: "at", UserID: "ctx.user.id", VideoID: "item.id", Type: "ctx.action", PlayMS: "item.watched"},
		TimeUnit:   "s",
		TypeValues: map[string]string{"1": "exposure", "2.5": "share", "view": "play", "like": "click", "beat": "progress"},
	}
	kuaiRand = events.Mapping{
		Fields: events.Fields{TS: "time_ms", PlayMS: "play_time_ms", PositionMS: "play_time_ms"},
		Type:   "exposure",
		Flags:  map[string]string{"click": "is_click", "like": "is_like", "comment": "is_comment", "play": "play_time_ms"},
	}
)

func decoder(t testing.TB, m events.Mapping, counters video.Counters) *events.Decoder {
	t.Helper()
	d, err := events.NewDecoder(m, counters)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func releasedDecoder(t testing.TB, m events.Mapping) *events.Decoder {
	t.Helper()
	d, err := events.NewReleasedDecoder(m, counters)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// decode reads a record that must give one item.
func decode(d *events.Decoder, record []byte, nowMilli int64, e *events.Event) error {
	items := d.Events(record, nowMilli)
	if len(items) != 1 {
		panic(showItems(items))
	}
	*e = items[0].Event
	return items[0].Err
}

// show writes an event briefly, with its time relative to ts.
func show(e *events.Event) string {
	s := fmt.Sprintf("%+d v=%s", e.TS-ts, e.VideoID)
	if len(e.UserID) > 0 {
		s += " u=" + string(e.UserID)
	}
	for i, n := range e.Counts {
		if n != 0 {
			s += fmt.Sprintf(" %s=%d", counters[i], n)
		}
	}
	if e.HasPosition || e.PositionMS != 0 {
		s += fmt.Sprintf(" at=%d", e.PositionMS)
	}
	if len(e.ID) > 0 {
		s += " id=" + string(e.ID)
	}
	if len(e.Attrs) > 0 {
		s += " " + string(e.Attrs)
	}
	return s
}

// like, view and row are good records for the three mappings, with further members that override theirs.
func like(members string) string {
	return `{"ts":1650812741436,"video_id":"v","type":"like",` + members + `}`
}

func view(members string) string {
	return `{"at":1650812741.436,"item":{"id":9},"ctx":{"action":"view"},` + members + `}`
}

func row(members string) string { return `{"time_ms":"1650812741436","video_id":"0",` + members + `}` }

func nest(levels int) string { return strings.Repeat("[", levels) + strings.Repeat("]", levels) }

type decodeCase struct {
	mapping      events.Mapping
	record, want string
}

var accepted = []decodeCase{
	{canonical, `{"ts": 1650812741436, "user_id": "712", "video_id": "5239", "type": "play", "play_ms": 61802, "position_ms": 49866}`, "+0 v=5239 u=712 play=1 play_ms=61802 at=49866"},
	{canonical, " {\t\"ts\" :\r\n1650812741436 , \"video_id\":  1 ,\"type\":\"share\" } \n", "+0 v=1 share=1"},
	{canonical, like(`"type":"progress","position_ms":0,"play_ms":5`), "+0 v=v at=0"},
	{canonical, like(`"play_ms":5`), "+0 v=v like=1"},
	{canonical, like(`"user_id":null,"play_ms":"","position_ms":null`), "+0 v=v like=1"},
	{canonical, like(`"user_id":1,"user_id":""`), "+0 v=v like=1"},
	{canonical, like(`"\u0076ideo_id":"w","type":"cl\u0069ck"`), "+0 v=w click=1"},
	{canonical, like(`"x":{"ts":1,"y":[{},[],{"type":true},-0.5E+3,false,null,"\"\\"]},"":{ },"z":"` + "\xff" + `"`), "+0 v=v like=1"},
	{canonical, like(`"x":` + nest(video.MaxDepth-1)), "+0 v=v like=1"},

	{canonical, like(`"video_id":7.0,"user_id":"7.0"`), "+0 v=7 u=7.0 like=1"},
	{canonical, like(`"video_id":1.2345678E7,"user_id":-0.0`), "+0 v=12345678 u=0 like=1"},
	{canonical, like(`"video_id":0.070e3,"user_id":-1200e-2`), "+0 v=70 u=-12 like=1"},
	{canonical, like(`"video_id":123456789012345678901234567890.00`), "+0 v=123456789012345678901234567890 like=1"},
	{canonical, like(`"video_id":"\ud83c\udfac\u00E9夜\/","user_id":"a\"\\\n"`), "+0 v=🎬é夜/ u=a\"\\\n like=1"},
	{canonical, like(`"video_id":"` + strings.Repeat(`\u0061`, 256) + `"`), "+0 v=" + strings.Repeat("a", 256) + " like=1"},

	{canonical, like(`"type":"play","play_ms":"87433.0","position_ms":12.9`), "+0 v=v play=1 play_ms=87433 at=12"},
	{canonical, like(`"type":"play","play_ms":2592000000,"position_ms":" 007 "`), "+0 v=v play=1 play_ms=2592000000 at=7"},
	{canonical, like(`"position_ms":1e-99999999999999999999,"play_ms":0e99999999`), "+0 v=v like=1 at=0"},

	{canonical, like(`"ts":"1650812741437"`), "+1 v=v like=1"},
	{canonical, like(`"ts":1.650812741436e12`), "+0 v=v like=1"},
	{canonical, like(`"ts":1650816941436`), "+4200000 v=v like=1"},
	{canonical, like(`"ts":"2022-04-24T15:05:41Z"`), "-436 v=v like=1"},
	{canonical, like(`"ts":"2022-04-24 23:05:41.436999999+08:00"`), "+0 v=v like=1"},
	{canonical, like(`"ts":"2022-04-24t11:35:41.5-0330"`), "+64 v=v like=1"},
	{canonical, like(`"ts":"2022-04-24 16:05:41.436\u002b01"`), "+0 v=v like=1"},
	{canonical, like(`"ts":"2022-04-24T15:05:60z"`), "+17564 v=v like=1"},
	{canonical, like(`"ts":"2000-01-01T00:00:00Z"`), "-704127941436 v=v like=1"},
	{events.Mapping{TimeUnit: "us"}, like(`"ts":1650812741436999`), "+0 v=v like=1"},
	{events.Mapping{TimeUnit: "ns"}, like(`"ts":1650812741436999999`), "+0 v=v like=1"},

	{nestedMapping, view(`"item":{"id":"a","watched":5},"ctx":{"user":{"id":3},"action":"view"}`), "+0 v=a u=3 play=1 play_ms=5"},
	{nestedMapping, view(`"at":1650812741,"ctx":{"action":1,"user.id":3}`), "-436 v=9 u=3 exposure=1"},
	{nestedMapping, view(`"ctx.action":"1.0","ctx.user":{"id":4}`), "+0 v=9 u=4 exposure=1"},
	{nestedMapping, view(`"ctx.action":2.5,"item.id":null`), "+0 v=9 share=1"},
	{nestedMapping, view(`"ctx.action":"like"`), "+0 v=9 click=1"},
	{nestedMapping, view(`"ctx.action":"comment"`), "+0 v=9 comment=1"},
	{nestedMapping, view(`"ctx":{"user":{"id":3},"user":7,"action":"beat"}`), "+0 v=9"},
	{nestedMapping, view(`"ctx":{"user":[{"id":3}],"action":"view"},"at":"2022-04-24T15:05:41.436Z"`), "+0 v=9 play=1"},

	{kuaiRand, row(`"user_id":"5","is_click":"1","is_like":"0","is_comment":"","play_time_ms":"87433.0"`), "+0 v=0 u=5 exposure=1 click=1 play=1 play_ms=87433 at=87433"},
	{kuaiRand, row(`"is_click":false,"is_like":"True","is_comment":true,"play_time_ms":0`), "+0 v=0 exposure=1 like=1 comment=1 at=0"},
	{kuaiRand, row(`"is_click":-1,"is_like":0.5,"is_comment":"0.0","type":"unread"`), "+0 v=0 exposure=1 like=1"},
	{events.Mapping{Flags: map[string]string{"like": "liked"}}, like(`"liked":3`), "+0 v=v like=1"},
}

// refused holds records that both versions of the rules refuse alike.
var refused = []decodeCase{
	{canonical, " \n", "the record is empty"},
	{canonical, `null`, "not a JSON object"},
	{canonical, `{"ts":1650812741436,"video_id":"v`, "ends early"},
	{canonical, `{"x":"\`, "ends early"},
	{canonical, like(`"x":1`) + `{}`, `unexpected "{" at byte 56`},
	{canonical, like(`"x":1`) + "\x00", "invalid JSON"},
	{canonical, `{"ts":1650812741436{"ts":1650812741436,"video_id":"v","type":"like"}`, `unexpected "{" at byte 20`},
	{canonical, `{,"video_id":"v","ts":1650812741436,"type":"like"}`, `unexpected "," at byte 2`},
	{canonical, like(``), "invalid JSON"},
	{canonical, like(`"x"`), "invalid JSON"},
	{canonical, like(`x:1`), "invalid JSON"},
	{canonical, like(`"x":01`), "invalid JSON"},
	{canonical, like(`"x":1.`), "invalid JSON"},
	{canonical, like(`"x":1e`), "invalid JSON"},
	{canonical, like(`"x":NaN`), "invalid JSON"},
	{canonical, like(`"x":tru`), "invalid JSON"},
	{canonical, like(`"x":[1,]`), "invalid JSON"},
	{canonical, like(`"x":[1}`), "invalid JSON"},
	{canonical, like(`"x":"\q"`), "invalid JSON"},
	{canonical, like(`"\u12g4":1`), "invalid JSON"},
	{canonical, like("\"x\":\"a\tb\""), "invalid JSON"},
	{canonical, like(`"x":` + nest(video.MaxDepth)), "deeper than the limit of 64"},
	{canonical, strings.Repeat(`{"x":`, 50_000), "deeper than the limit of 64"},
	{canonical, like(`"x":"` + strings.Repeat("a", video.MaxRecordBytes) + `"`), "the limit is 262144"},

	{canonical, `{}`, "ts is missing"},
	{canonical, like(`"ts":1650812741`), `ts "1650812741" is before the year 2000: it looks like seconds, not milliseconds`},
	{canonical, like(`"ts":1650812741436000`), "ahead of the clock: it looks like microseconds"},
	{canonical, like(`"ts":1650812741436000000`), "it looks like nanoseconds"},
	{canonical, like(`"ts":1650816941437`), "more than 10 minutes ahead of the clock, read as milliseconds"},
	{canonical, like(`"ts":1e99999999999999999999`), "ahead of the clock"},
	{canonical, like(`"ts":-1650812741436`), "before the year 2000"},
	{canonical, like(`"ts":"1999-12-31T23:59:59.999Z"`), "before the year 2000"},
	{canonical, like(`"ts":true`), "RFC 3339"},
	{nestedMapping, view(`"at":1650812741436`), "it looks like milliseconds, not seconds"},

	{canonical, like(`"video_id":null`), "video_id is missing"},
	{canonical, like(`"video_id":""`), "video_id is missing"},
	{canonical, like(`"video_id":7.5`), `video_id "7.5" is neither a string nor an integer`},
	{canonical, like(`"user_id":[1]`), "user_id \"[1]\" is neither"},
	{canonical, like(`"video_id":"` + strings.Repeat("a", 257) + `"`), "video_id has 257 bytes; the limit is 256"},
	{canonical, like(`"video_id":` + strings.Repeat("1", 257)), "the limit is 256"},
	{canonical, like(`"video_id":1e999999999`), "the limit is 256"},
	{canonical, like(`"video_id":"` + "\xff" + `"`), "video_id is not valid UTF-8"},
	{canonical, like(`"user_id":"\ud83c\u0041"`), "user_id is not valid UTF-8"},
	{nestedMapping, view(`"item":{}`), "item.id is missing"},
	{nestedMapping, view(`"item":"x"`), "item.id is missing"},

	{canonical, like(`"type":null`), "type is missing"},
	{canonical, like(`"type":"play_ms"`), `type "play_ms" is unknown; the known types are click, comment, exposure, like, play, progress, share`},
	{canonical, like(`"type":"` + strings.Repeat("夜", 5000) + `"`), `夜…" is unknown`},
	{nestedMapping, view(`"ctx":{"action":3}`), `ctx.action "3" is unknown; the known types are 1, 2.5, beat,`},
	{canonical, like(`"position_ms":2592000001`), "position_ms \"2592000001\" is outside"},
	{canonical, like(`"position_ms":18446744073709551617`), "is outside"},
	{kuaiRand, row(`"is_like":"yes"`), `is_like "yes" is not true, false or a number`},
}

// onceRefused holds records that version 1 of the rules refuses, where the present one differs.
var onceRefused = []decodeCase{
	{canonical, `[1]`, "not a JSON object"},
	{canonical, like(`"ts":"2022-04-24 15:05:41"`), "without a zone"},
	{canonical, like(`"ts":"2022-04-24T15:05:41.436"`), "without a zone"},
	{canonical, like(`"ts":"2022-02-29T00:00:00Z"`), "neither a number nor an RFC 3339 time"},
	{canonical, like(`"ts":"2022-04-24T24:00:00Z"`), "RFC 3339"},
	{canonical, like(`"ts":"2022-04-24T15:05:41+24:00"`), "RFC 3339"},
	{canonical, like(`"play_ms":-0.5`), `play_ms "-0.5" is outside 0 to 2592000000`},
	{canonical, like(`"play_ms":"12345678s"`), "is not a number"},
	{canonical, like(`"position_ms":-1`), `position_ms "-1" is outside 0 to 2592000000`},
	{canonical, like(`"ts":"2022-04-24 15:05:41 UTC"`), "neither a number nor an RFC 3339 time"},
	{canonical, like(`"video_id":[1]`), `video_id "[1]" is neither a string nor an integer`},
	{canonical, like(`"video_id":` + strings.Repeat("1", 2000)), "is too long; the limit is 256 bytes"},
	{batch, like(`"batch":[{}]`) + strings.Repeat(" ", video.MaxRecordBytes), "bytes; the limit is 262144"},
	{nestedMapping, view(`"item":"{\"id\":5}"`), "item.id is missing"},
	{either, like(`"a":{"id":1}`), "a.id | b.0 is missing"},
	{events.Mapping{Fields: events.Fields{VideoID: "ids.0"}}, like(`"ids":[1]`), "ids.0 is missing"},
	{events.Mapping{IgnoreTypes: []string{"*"}}, like(`"type":"x"`), `type "x" is unknown`},
}

// onceAccepted holds records that version 1 of the rules reads otherwise than the present one.
var onceAccepted = []decodeCase{
	{canonical, like(`"video_id":7.31235E+18,"user_id":"7.31235E+18"`), "+0 v=7312350000000000000 u=7.31235E+18 like=1"},
	{canonical, like(`"video_id":"[1,2]","position_ms":` + "1." + strings.Repeat("0", 2000)), "+0 v=[1,2] like=1 at=1"},
	{events.Mapping{Canonical: true, DropIf: "true", Each: "batch", PositionUnit: "s"},
		like(`"event_id":1,"attrs":{"a":1},"freshet_play_ms":1,"position_ms":1,"batch":[{},{}]`), "+0 v=v like=1 at=1"},
}

func TestReleasedRules(t *testing.T) {
	for _, c := range slices.Concat(accepted, onceAccepted) {
		if got := showItems(releasedDecoder(t, c.mapping).Events([]byte(c.record), now)); got != c.want {
			t.Errorf("%.100s:\n got %s\nwant %s", c.record, got, c.want)
		}
	}
	for _, c := range slices.Concat(refused, onceRefused) {
		items := releasedDecoder(t, c.mapping).Events([]byte(c.record), now)
		if got := showItems(items); len(items) != 1 || !strings.HasPrefix(got, "! ") || !strings.Contains(got, c.want) {
			t.Errorf("%.100s:\n got %s\nwant a refusal with %s", c.record, got, c.want)
		}
	}
}

func TestDecode(t *testing.T) {
	for _, c := range accepted {
		d := decoder(t, c.mapping, counters)
		for range 2 { // the second time, the Decoder knows the shape
			record := []byte(c.record)
			e := events.Event{UserID: []byte("stale"), PositionMS: 1, HasPosition: true}
			if err := decode(d, record, now, &e); err != nil {
				t.Errorf("%s: %v", c.record, err)
				continue
			}
			clear(record) // the event must not depend on it
			if got := show(&e); got != c.want {
				t.Errorf("%s:\n got %s\nwant %s", c.record, got, c.want)
			}
			if want := slices.Max(e.Counts) > 0; e.Counted() != want {
				t.Errorf("%s: Counted is %t", c.record, e.Counted())
			}
			roundTrip(t, &e)
		}
	}
}

func TestRefuse(t *testing.T) {
	for _, c := range refused {
		d := decoder(t, c.mapping, counters)
		for range 2 {
			err := decode(d, []byte(c.record), now, new(events.Event))
			if err == nil || !strings.Contains(err.Error(), c.want) || len(err.Error()) > 200 {
				t.Errorf("%.100s:\n got %v\nwant a short error with %s", c.record, err, c.want)
			}
		}
	}
}

func TestEveryTruncationIsRefused(t *testing.T) {
	for _, c := range accepted {
		d, record := decoder(t, c.mapping, counters), []byte(strings.TrimSpace(c.record))
		for n := len(record); n >= 0; n-- {
			if err := decode(d, record[:n], now, new(events.Event)); (err == nil) != (n == len(record)) {
				t.Fatalf("%s: %v", record[:n], err)
			}
		}
	}
}

func TestRecordOfTheLargestSize(t *testing.T) {
	record := like(`"x":"` + strings.Repeat("a", video.MaxRecordBytes-len(like(`"x":""`))) + `"`)
	if err := decode(decoder(t, canonical, counters), []byte(record), now, new(events.Event)); err != nil {
		t.Fatal(err)
	}
}

func TestFuture(t *testing.T) {
	d, record := decoder(t, canonical, counters), []byte(like(`"user_id":1`))
	var e events.Event
	if err := decode(d, record, ts-600_001, &e); !errors.Is(err, events.ErrFuture) || show(&e) != "+0 v=v u=1 like=1" {
		t.Errorf("got %s, %v", show(&e), err)
	}
	for _, clock := range []int64{ts - 600_000, math.MaxInt64} {
		if err := decode(d, record, clock, &e); err != nil {
			t.Errorf("at %d: %v", clock, err)
		}
	}
}

func TestDecodeAndCountAllocatesNothing(t *testing.T) {
	for _, c := range accepted {
		d, panes, record := decoder(t, c.mapping, counters), window.New(len(counters)), []byte(c.record)
		var e events.Event
		d.Events(record, now) // this learns the shape, and the first run below finds that no more can be learned
		allocs := testing.AllocsPerRun(20, func() {
			if err := decode(d, record, now, &e); err != nil {
				t.Fatal(err)
			}
			panes.Add(e.VideoID, e.TS, e.Counts)
		})
		if allocs != 0 {
			t.Errorf("%s: %v allocations", c.record, allocs)
		}
	}
}

// TestRelearning runs a Decoder past the point where it forgets its shapes. An exponent matches none.
func TestRelearning(t *testing.T) {
	d := decoder(t, nestedMapping, counters)
	records := [][]byte{[]byte(view(`"other":{"id":1e1}`)), []byte(`{"other":{"id":1},` + view(`"x":0`)[1:])}
	var e events.Event
	for i := range 70_000 {
		if err := decode(d, records[i%100/99], now, &e); err != nil || string(e.VideoID) != "9" {
			t.Fatalf("record %d: %s, %v", i, show(&e), err)
		}
	}
}

// roundTrip fails unless e's canonical lines add up to e.
func roundTrip(t *testing.T, e *events.Event) {
	t.Helper()
	d, lines := decoder(t, own, counters), events.AppendCanonical(nil, e, counters)
	sum := events.Event{TS: e.TS, VideoID: e.VideoID, UserID: e.UserID, ID: e.ID, Attrs: e.Attrs, Counts: make([]int64, len(counters))}
	for line := range bytes.Lines(lines) {
		var got events.Event
		err := decode(d, line, now, &got)
		if err != nil || got.TS != e.TS || !bytes.Equal(got.VideoID, e.VideoID) || !bytes.Equal(got.UserID, e.UserID) || !bytes.Equal(got.ID, e.ID) ||
			!bytes.Equal(got.Attrs, e.Attrs) || (got.HasPosition && sum.HasPosition) {
			t.Fatalf("%s became %s: %v", show(e), lines, err)
		}
		for i, n := range got.Counts {
			sum.Counts[i] += n
		}
		if got.HasPosition {
			sum.PositionMS, sum.HasPosition = got.PositionMS, true
		}
	}
	if show(&sum) != show(e) || !bytes.HasSuffix(lines, []byte("\n")) {
		t.Fatalf("%s became %s", show(e), lines)
	}
}
