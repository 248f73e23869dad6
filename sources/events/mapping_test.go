package events_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"freshet/sources/events"
)

func TestBadMapping(t *testing.T) {
	for mapping, want := range map[string]string{
		`{"time_unit":"sec"}`:                               `time_unit: unknown unit "sec"; use s, ms, us or ns`,
		`{"type":"view"}`:                                   `type: unknown type "view"; the types are exposure, click, play, like, comment, share, progress`,
		`{"type":"play","fields":{"type":"action"}}`:        "cannot go with fields.type",
		`{"type":"play","type_values":{"1":"like"}}`:        "cannot go with fields.type or type_values",
		`{"type_values":{"1":"view"}}`:                      `type_values.1: unknown type "view"`,
		`{"type_values":{"":"like"}}`:                       "the empty value",
		`{"flags":{"play_ms":"x"}}`:                         `flags: unknown type "play_ms"`,
		`{"flags":{"progress":"x"}}`:                        "cannot be a flag",
		`{"flags":{"like":""}}`:                             "flags.like: name the field",
		`{"play_unit":"us"}`:                                `play_unit: unknown unit "us"; use ms or s`,
		`{"position_unit":"sec"}`:                           "position_unit: unknown unit",
		`{"position_types":["view"]}`:                       `position_types: unknown type "view"`,
		`{"play_time_types":["play_ms"]}`:                   `play_time_types: unknown type "play_ms"`,
		`{"type":"play","ignore_types":["*"]}`:              "cannot go with ignore_types",
		`{"type_values":{"a":"like"},"ignore_types":["a"]}`: `"a" is in type_values too`,
		`{"ignore_types":[""]}`:                             "ignore_types: the empty value",
		`{"time_zone":"CST6"}`:                              "time_zone: time zone",
		`{"date_order":"ymd"}`:                              "date_order: date order",
		`{"attrs":{"":"a"}}`:                                "attrs: the name",
		`{"each":"a.b.c.d.e.f.g.h.i"}`:                      "more than 8 dotted parts",
		`{"attrs":{"a":"b | a.b.c.d.e.f.g.h.i"}}`:           "more than 8 dotted parts",
		`{"repeats":{"within":-1}}`:                         "repeats.within is -1ns",
		`{"repeats":{"max_ids":100000001}}`:                 "repeats.max_ids is",
		`{"repeats":{"rekey":true}}`:                        "repeats.rekey needs fields.event_id",
		`{"fields":{"user_id":"a.b.c.d.e.f.g.h.i"}}`:        "more than 8 dotted parts",
	} {
		var m events.Mapping
		if err := json.Unmarshal([]byte(mapping), &m); err != nil {
			t.Fatal(err)
		}
		if _, err := events.NewDecoder(m, counters); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s:\n got %v\nwant %s", mapping, err, want)
		}
	}
	if _, err := events.NewDecoder(canonical, nil); err == nil {
		t.Error("no error without counters")
	}
}

func TestZeroMappingIsAnEmptyObject(t *testing.T) {
	if got, err := json.Marshal(canonical); err != nil || string(got) != "{}" {
		t.Errorf("got %s, %v", got, err)
	}
}

// A batch names its mapping by a hash of this JSON, so the released settings must keep their bytes.
func TestReleasedMappingKeepsItsJSON(t *testing.T) {
	m := sdk
	m.TimeUnit, m.Flags, m.DropIf, m.Canonical, m.Repeats.Rekey = "s", map[string]string{"like": "liked"}, "true", true, true
	const want = `{"fields":{"user_id":"who.id","video_id":"p.ids","type":"event","play_ms":"p.watched","position_ms":"p.at.0"},` +
		`"time_unit":"s","type_values":{"Exited":"progress","Shown":"exposure","Started":"play"},"flags":{"like":"liked"}}`
	if got, err := json.Marshal(m.Released()); err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestSources(t *testing.T) {
	for want, m := range map[string]events.Mapping{
		"[ts video_id type] [user_id play_ms position_ms]":                                canonical,
		"[at item.id ctx.action ctx.user.id item.watched] [position_ms]":                  nestedMapping,
		"[time_ms video_id is_click is_comment is_like play_time_ms] [user_id]":           kuaiRand,
		"[ts video_id type] [user_id play_ms position_ms event_id attrs freshet_play_ms]": own,
		"[ts a.id | b.0 type] [user_id play_ms position_ms a.id b.0]":                     either,
		"[] [ts p.ids event who.id p.watched p.at.0 messageId bot ctx.page body.batch]":   sdk,
	} {
		if got := fmt.Sprint(m.Sources()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func ExampleAppendCanonical() {
	d, err := events.NewDecoder(events.Mapping{
		Fields: events.Fields{TS: "time_ms", PlayMS: "play_time_ms", PositionMS: "play_time_ms"},
		Type:   "exposure",
		Flags:  map[string]string{"click": "is_click", "play": "play_time_ms"},
	}, counters)
	if err != nil {
		panic(err)
	}
	record := `{"time_ms":"1650812741436","user_id":"7","video_id":"52","is_click":"1","play_time_ms":"900.0"}`
	for _, item := range d.Events([]byte(record), now) {
		fmt.Printf("%s", events.AppendCanonical(nil, &item.Event, counters))
	}
	// Output:
	// {"ts":1650812741436,"user_id":"7","video_id":"52","type":"exposure","position_ms":900}
	// {"ts":1650812741436,"user_id":"7","video_id":"52","type":"click"}
	// {"ts":1650812741436,"user_id":"7","video_id":"52","type":"play","play_ms":900}
}
