package events_test

import (
	"errors"
	"runtime"
	"strings"
	"testing"

	"freshet/sources/events"
)

func TestDropIf(t *testing.T) {
	record := []byte(like(`"type":"play","user_id":17,"event_id":"e","play_ms":900,` +
		`"attrs":{"bot":true,"human":false,"cell":"TRUE","age":17,"text":"17","share":0.5,"ua":"Googlebot/2.1","big":7312350000000000001}`))
	for expression, want := range map[string]bool{
		`attrs.bot == true || user_id in ["u17"]`:                    true,
		`attrs.none == true || user_id in ["u17"]`:                   false,
		`attrs.none == true || user_id in ["u17", "17"]`:             true,
		`ts == 1650812741436 && video_id == "v" and event_id == "e"`: true,
		`type == "play" && play_ms < 1000`:                           true,
		`position_ms == nil && attrs.none == nil`:                    true,
		`attrs.bot && !attrs.human && not attrs.none`:                true,
		`attrs["bot"]`:                      true,
		`attrs.ua`:                          false,
		`attrs.none`:                        false,
		`attrs.none != "x"`:                 true,
		`attrs.none not in ["x"]`:           true,
		`attrs.none < 18`:                   false,
		`position_ms >= 0`:                  false,
		`attrs.none < 18 || attrs.age < 18`: true,
		`!(attrs.none < 18)`:                true,
		`lower(attrs.none) == "x" || lower(attrs.ua) contains "bot"`: true,
		`attrs.ua matches "(?i)^googlebot"`:                          true,
		`attrs.none matches "x" || attrs.ua > 3`:                     false,
		`(attrs.none ?? 5) == 5 && "bot" in attrs`:                   true,
		`attrs.cell == true && attrs.cell`:                           true,
		`attrs.text < 18 && attrs.text in [17] && 16 < attrs.text`:   true,
		`attrs.age == "17" && attrs.age in ["17"]`:                   true,
		`attrs.share * 2 == 1 && 10 < attrs.age < 20`:                true,
		`attrs.big == 7312350000000000001`:                           true,
		`attrs.big == 7312350000000000000`:                           false,
		`int(user_id) % 10 == 7`:                                     true,
	} {
		d, err := events.NewDecoder(events.Mapping{Canonical: true, DropIf: expression}, counters)
		if err != nil {
			t.Errorf("%s: %v", expression, err)
			continue
		}
		if err := d.Events(record, now)[0].Err; errors.Is(err, events.ErrIgnored) != want || !want && err != nil {
			t.Errorf("%s: got %v", expression, err)
		}
	}
}

// The library quotes the expression in the error of a test that fails, which happens for every event without the attr.
func TestALongDropIfIsNotCopiedForEachEvent(t *testing.T) {
	const calls = 100
	expression := `user_id in [` + strings.Repeat(`"a-banned-user",`, 5000) + `"u17"] || attrs.age < 18`
	d, record := decoder(t, events.Mapping{DropIf: expression}, counters), []byte(like(`"x":1`))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range calls {
		d.Events(record, now)
	}
	runtime.ReadMemStats(&after)
	if each := int(after.TotalAlloc-before.TotalAlloc) / calls; each > len(expression)/10 {
		t.Errorf("an event allocates %d bytes", each)
	}
}

func TestAttrsDoNotCarryOverToTheNextEvent(t *testing.T) {
	d := decoder(t, events.Mapping{Canonical: true, DropIf: "attrs.bot"}, counters)
	got := showItems(d.Events([]byte(`[`+like(`"attrs":{"bot":1}`)+`,`+like(`"x":1`)+`]`), now))
	if want := "#1 ignored | #2 +0 v=v like=1"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestDropIfJudgesEachTypeOfAnEventWithFlags(t *testing.T) {
	for expression, want := range map[string]string{
		`type == "play" && play_ms < 1000 && video_id == "1"`: "#0.1 +0 v=1 exposure=1 click=1 at=900 | #0.2 +0 v=2 exposure=1 click=1 play=1 play_ms=900 at=900",
		`type == "exposure" || video_id == "1"`:               "#0.1 ignored | #0.2 +0 v=2 click=1 play=1 play_ms=900",
	} {
		m := kuaiRand
		m.DropIf = expression
		if got := showItems(decoder(t, m, counters).Events([]byte(row(`"video_id":[1,2],"is_click":1,"play_time_ms":900`)), now)); got != want {
			t.Errorf("%s:\n got %s\nwant %s", expression, got, want)
		}
	}
}

func TestBadDropIf(t *testing.T) {
	for expression, want := range map[string]string{
		`attrs.bot == `:             "drop_if: line 1, column 13: unexpected token EOF",
		"true &&\n  usr == 1":       "line 2, column 3: unknown name usr",
		`user_id == 17`:             "column 9: invalid operation",
		`user_id in [17]`:           "put the ids in quotes",
		`user_id not in [17]`:       "put the ids in quotes",
		`user_id == nil`:            `it is "" if the event has none`,
		`play_ms + 1`:               "column 9: the expression must be true or false",
		`ts > now().Unix()`:         "column 6: now cannot be used",
		`date("2022-01-01") != nil`: "date cannot be used",
		`all(1..1000000, # > 0)`:    "a range cannot be used",
		`any([1], # > 0)`:           "any cannot be used",
		`repeat("a", 100) == ""`:    "repeat cannot be used",
		`attrs.x.Foo()`:             "cannot be called",
		`let a = "a"; a + a == ""`:  "without let",
		`$env.ts > 0`:               "$env cannot be used",
		`user_id matches attrs.ua`:  "the pattern must be a string in quotes",
		`user_id matches "("`:       "line 1, column 9: error parsing regexp",
		` `:                         "unexpected token EOF",
		strings.Repeat("ts > 1 || ", 5000) + "true": "exceeds maximum allowed nodes",
	} {
		if _, err := events.NewDecoder(events.Mapping{DropIf: expression}, counters); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s:\n got %.300v\nwant %s", expression, err, want)
		}
	}
}
