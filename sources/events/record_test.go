package events_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"freshet/internal/video"
	"freshet/sources/events"
)

var (
	own   = events.Mapping{Canonical: true}
	batch = events.Mapping{Each: "batch"}
	named = events.Mapping{Each: "batch", Fields: events.Fields{VideoID: "video_id"}}
	sdk   = events.Mapping{
		Each: "body.batch",
		Fields: events.Fields{EventID: "messageId", UserID: "who.id", VideoID: "p.ids", Type: "event",
			PositionMS: "p.at.0", PlayMS: "p.watched"},
		TypeValues:   map[string]string{"Shown": "exposure", "Started": "play", "Exited": "progress"},
		IgnoreTypes:  []string{"App Opened", "7", "comment"},
		PositionUnit: "s", PlayUnit: "s",
		PositionTypes: []string{"play", "progress"},
		PlayTimeTypes: []string{"progress", "like"},
		TimeZone:      "America/New_York", DateOrder: "dmy",
		Attrs: map[string]string{"surface": "ctx.page", "bot": ""},
	}
	either  = events.Mapping{Fields: events.Fields{VideoID: "a.id | b.0"}}
	lenient = events.Mapping{IgnoreTypes: []string{"*"}, Fields: events.Fields{Type: "p.type"}, TypeValues: map[string]string{"1": "click"}}
)

// showItems writes each item briefly, with its place.
func showItems(items []events.Item) string {
	var all []string
	for _, item := range items {
		text := show(&item.Event)
		if errors.Is(item.Err, events.ErrIgnored) {
			text = "ignored"
		} else if item.Err != nil {
			text = "! " + item.Err.Error()
		}
		all = append(all, strings.TrimSpace(item.Place.String()+" "+text))
	}
	return strings.Join(all, " | ")
}

func started(members string) string {
	return `{"ts":1650812741436,"event":"Started","p":{"ids":"v"},` + members + `}`
}

var records = []decodeCase{
	// Many events in a record.
	{canonical, `[` + like(`"x":1`) + ` , ` + like(`"video_id":2`) + ` ]`, "#1 +0 v=v like=1 | #2 +0 v=2 like=1"},
	{canonical, `[{},7,[],` + like(`"x":1`) + `,null]`, "#1 ! ts is missing | #2 ! the element is not a JSON object | #3 ! the element is not a JSON object | #4 +0 v=v like=1 | #5 ! the element is not a JSON object"},
	{canonical, `[` + strconv.Quote(like(`"x":1`)) + `,"{"]`, "#1 +0 v=v like=1 | #2 ! the element is not a JSON object"},
	{canonical, ` [ ] `, "ignored"},
	{canonical, `[` + like(`"x":1`) + `,`, "! invalid JSON: the record ends early"},
	{batch, like(`"user_id":"\u0075","batch":[{},{"user_id":2,"type":"click"},{"user_id":null,"ts":1}]`),
		`#1 +0 v=v u=u like=1 | #2 +0 v=v u=2 click=1 | #3 ! ts "1" is before the year 2000, read as milliseconds`},
	{named, like(`"batch":"[{\"video_id\":\"[1,\\\"b\\\"]\"},{}]"`), "#1.1 +0 v=1 like=1 | #1.2 +0 v=b like=1 | #2 +0 v=v like=1"},
	{batch, like(`"batch":"[{},"`), "! the string batch holds invalid JSON"},
	{batch, like(`"x":1`), "+0 v=v like=1"},
	{batch, like(`"batch":17`), "+0 v=v like=1"},
	{batch, like(`"batch":[]`), "ignored"},
	{batch, like(`"batch":[{"batch":[{},{}]}]`), "#1 +0 v=v like=1"},
	{batch, `[` + like(`"user_id":1,"batch":[{},{}]`) + `,` + like(`"batch":[]`) + `,` + like(`"x":1`) + `,` + like(`"batch":[{}]`) + `]`,
		"#1 +0 v=v u=1 like=1 | #2 +0 v=v u=1 like=1 | #3 ignored | #4 +0 v=v like=1 | #5 +0 v=v like=1"},
	{batch, `[` + like(`"video_id":[1],"batch":[{},{"video_id":[2]},{}]`) + `,` + like(`"video_id":[3],"batch":[{}]`) + `]`,
		"#1.1 +0 v=1 like=1 | #2.1 +0 v=2 like=1 | #3.1 +0 v=1 like=1 | #4.1 +0 v=3 like=1"},

	// Many videos in an event.
	{canonical, like(`"video_id":["1",null,2.0,[3],"\u0034"]`),
		`#0.1 +0 v=1 like=1 | #0.2 ! video_id is missing | #0.3 +0 v=2 like=1 | #0.4 ! video_id "[3]" is neither a string nor an integer | #0.5 +0 v=4 like=1`},
	{canonical, like(`"video_id":[]`), "ignored"},
	{canonical, like(`"video_id":[1,2],"ts":null`), "! ts is missing"},
	{own, like(`"video_id":"[2024]"`), "+0 v=[2024] like=1"},
	{canonical, like(`"video_id":"['a']"`), "+0 v=['a'] like=1"},
	{named, like(`"video_id":["[1,2]","[]"]`), "#0.1 +0 v=[1,2] like=1 | #0.2 +0 v=[] like=1"},
	{named, like(`"video_id":"[4K]"`), "+0 v=[4K] like=1"},
	{named, like(`"video_id":"['a']"`), `! video_id "['a']" is not a valid JSON array`},

	// Paths.
	{sdk, started(`"p":" {\"ids\":5,\"at\":\"[1.5]\"} ","who":"{\"id\":\"\\u00e9\"}"`), "+0 v=5 u=é play=1 at=1500"},
	{sdk, started(`"p":{"ids":5,"at":{"0":2}}`), "+0 v=5 play=1 at=2000"},
	{sdk, started(`"p":"{\"ids\":5"`), "! p.ids is missing: the string p holds invalid JSON"},
	{sdk, started(`"p":"{\"ids\":5}\u0000"`), "! p.ids is missing: the string p holds invalid JSON"},
	{sdk, started(`"body":"{\"batch\":[{\"p\":{\"at\":[3]}}]}"`), "#1 +0 v=v play=1 at=3000"},
	{sdk, started(`"body":"{\"batch\":[{"`), "! body.batch is missing: the string body holds invalid JSON"},

	{either, like(`"a":{"id":1},"b":[2]`), "+0 v=1 like=1"},
	{either, like(`"a":{"id":""},"b":[2]`), "+0 v=2 like=1"},
	{either, like(`"a.id | b.0":3,"b":[2]`), "+0 v=3 like=1"},
	{either, like(`"a":{"id | b":{"0":4}},"b":[2]`), "+0 v=4 like=1"},
	{either, like(`"b":"[2"`), "! a.id | b.0 is missing: the string b holds invalid JSON"},

	// Positions and play time.
	{sdk, started(`"p.at":[1710.5],"p.watched":"junk"`), "+0 v=v play=1 at=1710500"},
	{sdk, started(`"event":"Shown","p.at":[3]`), "+0 v=v exposure=1"},
	{sdk, started(`"event":"Shown","p.at":["left"]`), "+0 v=v exposure=1"},
	{sdk, started(`"event":"Exited","p.watched":9.0019,"p.at":[0]`), "+0 v=v play_ms=9001 at=0"},
	{sdk, started(`"event":"like","p.watched":2`), "+0 v=v like=1 play_ms=2000"},
	{sdk, started(`"p.at":[2592001]`), `! p.at.0 "2592001" is outside 0 to 2592000 seconds`},
	{canonical, like(`"type":"click","position_ms":-1`), "+0 v=v click=1"},
	{canonical, like(`"type":"play","play_ms":-1`), `! play_ms "-1" is outside 0 to 2592000000`},
	{canonical, like(`"type":"progress","freshet_play_ms":5`), "+0 v=v"},
	{own, like(`"type":"progress","play_ms":5`), "+0 v=v"},
	{own, like(`"type":"progress","play_ms":5,"freshet_play_ms":6`), "+0 v=v play_ms=6"},
	{events.Mapping{Flags: map[string]string{"play": "p"}, PositionTypes: []string{"play"}}, like(`"p":1,"play_ms":4,"position_ms":3`), "+0 v=v play=1 like=1 play_ms=4 at=3"},

	// Ignored types.
	{sdk, `[{"event":"App Opened","p":{"ids":[1,2]}},{"event":7.0,"ts":"x"},{"event":"comment"}]`, "#1 ignored | #2 ignored | #3 ignored"},
	{sdk, started(`"event":"Other"`), `! event "Other" is unknown; the known types are Exited, Shown, Started, click, exposure, like, play, progress, share`},
	{lenient, `[{"p":{"type":"Other"}},{},` + like(`"p.type":1`) + `,` + like(`"p.type":"like"`) + `,` + like(`"p":"{\"type"`) + `]`,
		"#1 ignored | #2 ignored | #3 +0 v=v click=1 | #4 +0 v=v like=1 | #5 ! p.type is missing: the string p holds invalid JSON"},

	// Times.
	{canonical, like(`"ts":"2022-04-24 15:05:41"`), "-436 v=v like=1"},
	{canonical, like(`"ts":"2022-04-24 23:05:41 +0800"`), "-436 v=v like=1"},
	{sdk, started(`"ts":"2022-04-24 15:05:41.436 UTC"`), "+0 v=v play=1"},
	{sdk, started(`"ts":"2022-04-24T11:05:41.436"`), "+0 v=v play=1"},

	// Ids.
	{canonical, like(`"video_id":7.31235E+18`), `! video_id "7.31235E+18" has lost digits to scientific notation; send the id as a string with all its digits`},
	{canonical, like(`"video_id":"12e345","user_id":"1e345"`), "+0 v=12e345 u=1e345 like=1"},
	{canonical, like(`"video_id":"5e+123","user_id":"1E+5"`), "+0 v=5e+123 u=1E+5 like=1"},
	{canonical, like(`"video_id":1.2E7,"user_id":8.7433E+04`), "+0 v=12000000 u=87433 like=1"},
	{canonical, like(`"event_id":"e","attrs":{"a":1}`), "+0 v=v like=1"},
	{own, like(`"event_id":7.0,"attrs":{"b":"\u00e9\n", "a" : 1.0e2,"c":[],"d":null,"e":false,"b2":0.5,"e":true,"":1}`), `+0 v=v like=1 id=7 {"a":100,"b":"é\u000a","b2":0.5,"e":true}`},
	{own, like(`"event_id":"e","attrs":"{\"a\":\"x\"}"`), `+0 v=v like=1 id=e {"a":"x"}`},
	{own, like(`"event_id":{},"attrs":[1]`), "+0 v=v like=1"},
	{own, like(`"event_id":7.31235E+18,"attrs":{}`), "+0 v=v like=1"},
	{sdk, started(`"messageId":"m","ctx":{"page":"home"},"body":{"batch":[{"bot":true},{"messageId":2,"bot":{}}]}`),
		`#1 +0 v=v play=1 id=m {"bot":true,"surface":"home"} | #2 +0 v=v play=1 id=2 {"surface":"home"}`},
}

func TestRecords(t *testing.T) {
	for _, c := range records {
		d, record := decoder(t, c.mapping, counters), []byte(c.record)
		for range 2 { // the second time, the Decoder knows the shape
			items := d.Events(record, now)
			if got := showItems(items); got != c.want {
				t.Errorf("%s:\n got %s\nwant %s", c.record, got, c.want)
			}
			for _, item := range items {
				if item.Err == nil {
					roundTrip(t, &item.Event)
				}
			}
		}
		if strings.Contains(c.want, "!") || strings.Contains(c.record, "E+") {
			continue
		}
		if allocs := testing.AllocsPerRun(20, func() { d.Events(record, now) }); allocs != 0 && !strings.Contains(c.record, `"event_id":{}`) {
			t.Errorf("%s: %v allocations", c.record, allocs)
		}
	}
}

// Read as one path, as version 1 of the rules would, this name could be nested in 2^40 ways.
func TestANameOfManyPathsIsCheapUnderBothRules(t *testing.T) {
	m := events.Mapping{Fields: events.Fields{UserID: strings.Repeat("a.b.c.d.e | ", 10) + "u"}}
	released, err := events.NewReleasedDecoder(m, counters)
	if err != nil {
		t.Fatal(err)
	}
	for want, d := range map[string]*events.Decoder{"+0 v=v like=1": released, "+0 v=v u=1 like=1": decoder(t, m, counters)} {
		if got := showItems(d.Events([]byte(like(`"u":1`)), now)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestOtherSpellingsOfATime(t *testing.T) {
	for text, want := range map[string]string{
		"24/04/2022 11:05":              "-41436 v=v play=1",
		"April 24, 2022 at 11:05:41 AM": "-436 v=v play=1",
		"2022-04-24 23:05:41 +0800 CST": "-436 v=v play=1",
		"2022-04-24 10:05:41 CST":       `! ts "2022-04-24 10:05:41 CST" has an unknown zone; write an offset such as +08:00`,
		"31/12/1999":                    `! ts "31/12/1999" is before the year 2000`,
	} {
		if got := showItems(decoder(t, sdk, counters).Events([]byte(started(`"ts":"`+text+`"`)), now)); got != want {
			t.Errorf("%s:\n got %s\nwant %s", text, got, want)
		}
	}
	if p, err := (events.Mapping{TimeZone: "Asia/Shanghai"}).DecodePosition([]byte(`{"position_ms":5,"ts":"2022-04-24 23:05:41.436"}`), now); p.PositionMS != 5 || p.TS != ts || err != nil {
		t.Errorf("got %+v, %v", p, err)
	}
}

func TestRoundedIDs(t *testing.T) {
	for _, id := range []string{`7.31235E+18`, `"7.31235E+18"`, `"7,31235E+11"`, `7.31235e+11`, `-7.31235e+11`, `7.312350000000001E18`, `"7.31235E18"`, `"1e+21"`, `"1.234567890123456e+15"`} {
		for _, member := range []string{`"user_id":` + id, `"video_id":` + id, `"video_id":[` + id + `]`} {
			if got := showItems(decoder(t, canonical, counters).Events([]byte(like(member)), now)); !strings.Contains(got, "has lost digits") {
				t.Errorf("%s: %s", member, got)
			}
		}
	}
}

func TestTheFutureIsCheckedLast(t *testing.T) {
	m := events.Mapping{IgnoreTypes: []string{"click"}, DropIf: `video_id == "2"`}
	items := decoder(t, m, counters).Events([]byte(`[`+like(`"video_id":[1,2]`)+`,`+like(`"type":"click"`)+`]`), 0)
	if len(items) != 3 || !errors.Is(items[0].Err, events.ErrFuture) || show(&items[0].Event) != "+0 v=1 like=1" || showItems(items[1:]) != "#1.2 ignored | #2 ignored" {
		t.Errorf("got %s", showItems(items))
	}
}

func repeated(entry string, n int) string { return "[" + strings.Repeat(entry+",", n-1) + entry + "]" }

func TestLimitsOfARecord(t *testing.T) {
	const tooMany = "! the record holds more than the limit of 10000 events"
	padded := func(record string, size int) string { return record + strings.Repeat(" ", size-len(record)) }
	for name, c := range map[string]struct {
		record string
		items  int
		last   string
	}{
		"the most elements":  {like(`"batch":` + repeated("{}", events.MaxEvents)), events.MaxEvents, "#10000 +0 v=v like=1"},
		"the most videos":    {like(`"video_id":` + repeated("1", events.MaxEvents)), events.MaxEvents, "#0.10000 +0 v=1 like=1"},
		"too many elements":  {repeated("0", events.MaxEvents+1), 1, tooMany},
		"too many videos":    {like(`"video_id":` + repeated("1", events.MaxEvents+1)), 1, tooMany},
		"too many of both":   {like(`"video_id":` + repeated("1", 9000) + `,"batch":` + repeated("{}", 200_000)), 1, tooMany},
		"the largest batch":  {padded(like(`"batch":[{}]`), events.MaxBatchBytes), 1, "#1 +0 v=v like=1"},
		"too large a batch":  {padded(like(`"batch":[{}]`), events.MaxBatchBytes+1), 1, "! the record has 786433 bytes; the limit is 262144, or 786432 if it holds many events"},
		"too large an event": {padded(like(`"x":1`), video.MaxRecordBytes+1), 1, "! the record has 262145 bytes; the limit is 262144"},
	} {
		items := decoder(t, batch, counters).Events([]byte(c.record), now)
		if last := showItems(items[len(items)-1:]); len(items) != c.items || last != c.last {
			t.Errorf("%s: %d items, and the last is %s", name, len(items), last)
		}
	}
}

// Reading one of these values again for each element would take gigabytes, in time or in memory.
func TestALargeValueInTheEnvelopeIsReadOnce(t *testing.T) {
	digits, spaces := strings.Repeat("1", 600_000), strings.Repeat(" ", 600_000)
	for member, want := range map[string]string{
		`"ts":` + digits:                                         "is neither a number nor",
		`"type":` + digits:                                       "is unknown",
		`"position_ms":` + digits:                                "is not a number",
		`"user_id":"\n` + digits + `"`:                           "user_id has 600001 bytes",
		`"video_id":["` + digits + `"]`:                          "video_id has 600000 bytes",
		`"video_id":"[` + digits + `"`:                           "video_id has 600001 bytes",
		`"video_id":"[1` + spaces + `]"`:                         "v=1 like=1",
		`"event_id":"` + digits + `"`:                            "v=v like=1",
		`"attrs":{"a":"` + digits + `"}`:                         "v=v like=1",
		`"batch":"` + repeated("{}", 10_000) + spaces + `","":1`: "v=v like=1",
	} {
		record := like(`"batch":` + repeated("{}", 10_000) + "," + member)
		items := decoder(t, events.Mapping{Each: "batch", Fields: named.Fields, Canonical: true}, counters).Events([]byte(record), now)
		if last := showItems(items[len(items)-1:]); len(items) != 10_000 || !strings.Contains(last, want) {
			t.Errorf("%.20s: %d items, and the last is %.200s", member, len(items), last)
		}
	}
}

func TestElementsShareTheAttrsOfTheirEnvelope(t *testing.T) {
	d := decoder(t, events.Mapping{Each: "batch", Attrs: map[string]string{"page": ""}}, counters)
	items := d.Events([]byte(like(`"page":"home","batch":[{},{"video_id":2.0},{"page":"feed"}]`)), now)
	if len(items) != 3 || &items[0].Attrs[0] != &items[1].Attrs[0] || string(items[1].Attrs)+string(items[2].Attrs) != `{"page":"home"}{"page":"feed"}` {
		t.Errorf("the attrs are copied or wrong: %s", showItems(items))
	}
}

func TestLimitsOfAttrs(t *testing.T) {
	members := func(n, size int) string {
		var all []string
		for i := range n {
			all = append(all, fmt.Sprintf(`"a%02d":"%s"`, i, strings.Repeat("x", size)))
		}
		return strings.Join(all, ",")
	}
	for sent, want := range map[string]string{
		members(40, 1):              members(32, 1),
		members(5, 1024) + `,"z":1`: members(3, 1024) + `,"z":1`,
		members(1, 1025) + `,"z":1`: `"z":1`,
		`"a":"\ud83c","` + strings.Repeat("n", 65) + `":1,"z":1`: `"z":1`,
	} {
		item := decoder(t, own, counters).Events([]byte(like(`"attrs":{`+sent+`}`)), now)[0]
		if item.Err != nil || string(item.Attrs) != "{"+want+"}" {
			t.Errorf("%.100s: got %.100s (%d bytes), %v", sent, item.Attrs, len(item.Attrs), item.Err)
		}
		roundTrip(t, &item.Event)
	}
}
