package configs

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"freshet/sources/events"
)

func load(t *testing.T, from Sources) Config {
	t.Helper()
	c, err := Load(from)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestAMappingLoadsAlikeFromEverySource(t *testing.T) {
	const settings = `each: body.batch, fields: {event_id: messageId, user_id: userId | anonymousId},
      type_values: {Video Started: play, app.v2.Shown: exposure, 3: click}, ignore_types: [App Opened, a.B, 4, "*"],
      position_unit: s, play_unit: s, position_types: [play, progress], play_time_types: [progress], time_zone: "+08:00", date_order: dmy,
      attrs: {isBot: context.is_bot}, drop_if: 'user_id in ["a", "b"]', repeats: {within: 2h, max_ids: 5000, rekey: true}`
	want := events.Mapping{
		Each: "body.batch", Fields: events.Fields{EventID: "messageId", UserID: "userId | anonymousId"},
		TypeValues:   map[string]string{"Video Started": "play", "app.v2.Shown": "exposure", "3": "click"},
		IgnoreTypes:  []string{"App Opened", "a.B", "4", "*"},
		PositionUnit: "s", PlayUnit: "s", PositionTypes: []string{"play", "progress"}, PlayTimeTypes: []string{"progress"},
		TimeZone: "+08:00", DateOrder: "dmy", Attrs: map[string]string{"isBot": "context.is_bot"}, DropIf: `user_id in ["a", "b"]`,
		Repeats: events.Repeats{Within: 2 * time.Hour, MaxIDs: 5000, Rekey: true},
	}
	flags := map[string]string{
		"events.topics": "app", "events.each": "body.batch", "events.fields.event_id": "messageId", "events.fields.user_id": "userId | anonymousId",
		"events.type_values": "{Video Started: play, app.v2.Shown: exposure, 3: click}", "events.ignore_types": "App Opened, a.B,4,*",
		"events.position_unit": "s", "events.play_unit": "s", "events.position_types": "play,progress", "events.play_time_types": "[progress]",
		"events.time_zone": "+08:00", "events.date_order": "dmy", "events.attrs": `{"isBot": "context.is_bot"}`, "events.drop_if": `user_id in ["a", "b"]`,
		"events.repeats.within": "2h", "events.repeats.max_ids": "5000", "events.repeats.rekey": "true",
	}
	var environ []string
	for key, value := range flags {
		environ = append(environ, Variable(key)+"="+value)
	}
	for name, from := range map[string]Sources{
		"a file":             {File: file(t, "events: {topics: [app], "+settings+"}")},
		"a topic in a file":  {File: file(t, "events: {topics: [{name: app, "+settings+"}]}")},
		"flags":              {Flags: flags},
		"flags after a file": {File: file(t, "events: {type_values: {old.Name: like}, attrs: {old: old}}"), Flags: flags},
		"variables":          {Environ: environ},
		"a topic in a flag":  {Flags: map[string]string{"events.topics": "[{name: app, " + settings + "}]"}},
	} {
		c := load(t, from)
		if got := c.EventTopics()["app"]; !reflect.DeepEqual(got, want) {
			t.Errorf("from %s:\n got %+v\nwant %+v", name, got, want)
		}
	}
	if _, got, err := LoadMapping(file(t, "events: {"+settings+"}")); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("for an import: got %+v, %v", got, err)
	}
}

func TestATopicCanUndoTheCommonMapping(t *testing.T) {
	c := load(t, Sources{File: file(t, `
events:
  each: batch
  fields: {event_id: id}
  type_values: {a: click, b: like}
  ignore_types: App Opened, c
  position_types: [play]
  attrs: {bot: bot}
  drop_if: attrs.bot
  time_zone: Asia/Tokyo
  repeats: {rekey: true}
  topics:
    - {name: bare, type: play, each: "", fields: {event_id: ""}, position_types: [], attrs: {}, drop_if: "", time_zone: ""}
    - {name: keyed, repeats: {rekey: false}, type_values: {c: click}}
    - {name: fewer, ignore_types: b}
`)})
	topics := c.EventTopics()
	if got, want := fmt.Sprintf("%+v", topics["bare"]), fmt.Sprintf("%+v", events.Mapping{Type: "play"}); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if m := topics["keyed"]; m.Repeats.Rekey || !m.HasIDs() || fmt.Sprintf("%q", m.IgnoreTypes) != `["App Opened"]` {
		t.Errorf("got %+v", m)
	}
	if m := topics["fewer"]; !m.Repeats.Rekey || fmt.Sprint(m.TypeValues, m.IgnoreTypes, c.Events.TypeValues) != "map[a:click] [b] map[a:click b:like]" {
		t.Errorf("got %+v", m)
	}
}

func TestTheOwnTopicRemembersAsLongAsAnyRekeyedTopic(t *testing.T) {
	c := load(t, Sources{File: file(t, `
events:
  fields: {event_id: id}
  each: batch
  drop_if: attrs.bot
  repeats: {within: 2h, max_ids: 10, rekey: true}
  topics:
    - {name: long, repeats: {within: 3h}}
    - {name: many, repeats: {within: 1m, max_ids: 20}}
    - {name: keyed, repeats: {within: 9h, max_ids: 90, rekey: false}}
`)})
	want := events.Mapping{Canonical: true, DropIf: "attrs.bot", Repeats: events.Repeats{Within: 3 * time.Hour, MaxIDs: 20}}
	if got := c.EventTopics()["freshet.events"]; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestMistakesInAMappingAreNamed(t *testing.T) {
	for setting, want := range map[[2]string]string{
		{"events.drop_if", "attrs.bot =="}:                       "events: drop_if: line 1, column 12",
		{"events.topics", "[{name: a, drop_if: usr}]"}:           "events.topics: a: drop_if: line 1, column 1: unknown name usr",
		{"events.topics", "[{name: a, eech: b}]"}:                "did you mean events.topics.each?",
		{"events.topics", "[{name: a, repeats: {rekey: true}}]"}: "needs fields.event_id",
		{"events.attrs", "bot=is_bot"}:                           "write a map",
		{"events.attrs", "{bot: [}"}:                             "events.attrs: yaml",
		{"events.time_zone", "Local"}:                            "events: time_zone: Local may differ",
		{"events.topics", "[{name: a, time_zone: Local}]"}:       "events.topics: a: time_zone: Local may differ",
		{"events.repeats.within", "1000h"}:                       "repeats.within is 1000h",
	} {
		if _, err := Load(Sources{Flags: map[string]string{setting[0]: setting[1]}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", setting, err, want)
		}
	}
}

// wantCanonical decodes records by an example file, and compares their canonical lines, without quotes and times.
func wantCanonical(t *testing.T, example string, records []string, want ...string) {
	t.Helper()
	c := load(t, Sources{File: example, Flags: map[string]string{"events.topics": "app"}})
	d, err := events.NewDecoder(c.EventTopics()["app"], c.Counters())
	if err != nil {
		t.Fatal(err)
	}
	var got []byte
	for _, record := range records {
		for _, item := range d.Events([]byte(record), time.Now().UnixMilli()) {
			if item.Err != nil {
				got = fmt.Appendln(got, item.Err)
			} else {
				got = events.AppendCanonical(got, &item.Event, c.Counters())
			}
		}
	}
	text := strings.NewReplacer(`"ts":1650812741436,`, "", `"`, "").Replace(string(got))
	if want := strings.Join(want, "\n") + "\n"; text != want {
		t.Errorf("got\n%swant\n%s", text, want)
	}
}

var ignored = events.ErrIgnored.Error()

func TestTheSegmentExample(t *testing.T) {
	track := func(id, event, properties string) string {
		return fmt.Sprintf(`{"type":"track","messageId":%q,"userId":"u1","anonymousId":"a1","timestamp":"2022-04-24T15:05:41.436Z",`+
			`"event":%q,"properties":{"session_id":"s","total_length":1800,%s}}`, id, event, properties)
	}
	batch := strings.Join([]string{
		`{"type":"identify","messageId":"m0","userId":"u1","traits":{"plan":"free"}}`,
		track("m1", "Video Playback Started", `"content_asset_ids":["v1","v2"],"position":0,"video_player":"web"`),
		track("m2", "Video Ad Started", `"asset_id":"ad9","type":"pre-roll","position":0`),
		track("m3", "Video Content Playing", `"asset_id":"v1","pod_id":"p","position":10`),
		track("m4", "Video Playback Paused", `"content_asset_id":"v1","position":17`),
	}, ",")
	wantCanonical(t, "segment.yaml", []string{
		`{"batch":[` + batch + `],"context":{"page":{"path":"/home"}},"sentAt":"2022-04-24T15:06:00Z"}`,
		`{"type":"track","messageId":"m5","userId":null,"anonymousId":"a2","originalTimestamp":"2022-04-24T17:05:41.436+02:00",` +
			`"event":"Video Content Playing","properties":{"asset_id":"live","livestream":true,"position":-30}}`,
	},
		ignored,
		"{user_id:u1,video_id:v1,type:play,event_id:m1,attrs:{player:web,surface:/home}}",
		ignored,
		"{user_id:u1,video_id:v1,type:progress,position_ms:10000,event_id:m3,attrs:{surface:/home}}",
		"{user_id:u1,video_id:v1,type:progress,position_ms:17000,event_id:m4,attrs:{surface:/home}}",
		"{user_id:a2,video_id:live,type:progress,event_id:m5}")
}

func TestTheSnowplowExample(t *testing.T) {
	media := func(id, name string, position, played float64, bot bool) string {
		return fmt.Sprintf(`{"app_id":"tv","event":"unstruct","event_id":%q,"event_vendor":"com.snowplowanalytics.snowplow.media","event_name":%q,
			"derived_tstamp":"2022-04-24T15:05:41.436Z","domain_userid":"d1",
			"contexts_com_snowplowanalytics_snowplow_media_player_2":[{"currentTime":%v,"ended":false,"paused":false,"label":"v1"}],
			"contexts_com_snowplowanalytics_snowplow_media_session_1":[{"mediaSessionId":"s","timePlayed":%v}],
			"contexts_com_iab_snowplow_spiders_and_robots_1":[{"spiderOrRobot":%t}]}`, id, name, position, played, bot)
	}
	wantCanonical(t, "snowplow.yaml", []string{
		`{"app_id":"tv","event":"page_view","event_name":"page_view","event_id":"e0"}`,
		media("e1", "play_event", 0, 0, false),
		media("e2", "pause_event", 12.25, 12.25, false),
		media("e3", "play_event", 12.25, 12.25, false),
		media("e4", "end_event", 60, 47.5, false),
		media("e5", "play_event", 0, 0, true),
	},
		ignored,
		"{user_id:d1,video_id:v1,type:play,event_id:e1,attrs:{app:tv,bot:false,played_s:0}}",
		"{user_id:d1,video_id:v1,type:progress,position_ms:12250,event_id:e2,attrs:{app:tv,bot:false,played_s:12.25}}",
		ignored,
		"{user_id:d1,video_id:v1,type:ended,freshet_play_ms:47500,position_ms:60000,event_id:e4,attrs:{app:tv,bot:false,played_s:47.5}}",
		ignored)
}
