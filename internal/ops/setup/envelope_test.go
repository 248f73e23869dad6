package setup

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"freshet/configs"
	"freshet/internal/ops/doctor"
	"freshet/sources/events"
)

// app makes the records of a topic with four partitions, and keeps the true counts of what it reports.
type app struct {
	*rand.Rand
	records []doctor.Record
	now     time.Time
	user    int
	keyed   bool
	// truth has the counts by "video counter", and each user's last position by "video user".
	truth map[string]int64
}

// newApp calls session for each of 40 users, with a video for that user to watch.
func newApp(keyed bool, session func(a *app, video int)) *app {
	a := &app{Rand: rand.New(rand.NewPCG(1, 2)), now: time.Now().Add(-3 * time.Hour).Truncate(time.Second), keyed: keyed, truth: map[string]int64{}}
	for a.user = range 40 {
		session(a, a.IntN(20))
	}
	return a
}

// event fills in a pattern: $id is a new id, $user the user, $time the time ten seconds on, and $local that time in Shanghai.
func (a *app) event(pattern string, args ...any) string {
	a.now = a.now.Add(10 * time.Second)
	return strings.NewReplacer("$id", fmt.Sprintf("%016x", a.Uint64()), "$user", fmt.Sprint("u", a.user), "$time", a.now.UTC().Format(time.RFC3339),
		"$local", a.now.UTC().Add(8*time.Hour).Format(time.DateTime)).Replace(fmt.Sprintf(pattern, args...))
}

// send produces a record, and one time in five does so twice.
func (a *app) send(record string) {
	for range 1 + a.IntN(5)/4 {
		r := doctor.Record{JSON: []byte(record), Time: a.now.Add(time.Second), Partition: a.Int32N(4)}
		if a.keyed {
			r.Key, r.Partition = fmt.Append(nil, "u", a.user), int32(a.user%4)
		}
		a.records = append(a.records, r)
	}
}

func (a *app) did(video int, counter string, n int64) {
	a.truth[fmt.Sprint("v", video, " ", counter)] += n
}
func (a *app) reached(video int, ms int64) { a.truth[fmt.Sprint("v", video, " u", a.user)] = ms }

// propose drafts a configuration for the records, and returns the mapping that its file gives when it is loaded.
func propose(t *testing.T, given events.Mapping, sample []doctor.Record) (*Draft, events.Mapping, doctor.Trial) {
	t.Helper()
	config := configs.Defaults()
	config.Kafka.Brokers, config.Events.Mapping = []string{"kafka:9092"}, given
	return proposeFrom(t, config, sample)
}

func proposeFrom(t *testing.T, config configs.Config, sample []doctor.Record) (*Draft, events.Mapping, doctor.Trial) {
	t.Helper()
	d := &Draft{config: config, Topics: []*Source{{Name: "app", records: sample, partitions: 4}}}
	d.guess(nil)
	d.refine(func([]string) map[string]int64 { return nil })
	d.try(t.Context())
	text, _ := d.YAML()
	t.Logf("%s\n%s", d, text)
	path := filepath.Join(t.TempDir(), "freshet.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	loaded, err := configs.Load(configs.Sources{File: path})
	if err != nil {
		t.Fatal(err)
	}
	m := loaded.EventTopics()["app"]
	trial, err := doctor.TryEvents(sample, m, loaded.Counters())
	if err != nil {
		t.Fatal(err)
	}
	return d, m, trial
}

// check proposes a mapping for the app's records. It must count what happened, and say each of the given things.
func (a *app) check(t *testing.T, said ...string) events.Mapping {
	t.Helper()
	return a.checkFrom(t, events.Mapping{}, said...)
}

func (a *app) checkFrom(t *testing.T, given events.Mapping, said ...string) events.Mapping {
	t.Helper()
	d, m, trial := propose(t, given, a.records)
	got := map[string]int64{}
	for _, e := range trial.Events {
		for counter, n := range e.Counts {
			if n > 0 {
				got[fmt.Sprintf("%s %s", e.VideoID, d.config.Counters()[counter])] += n
			}
		}
		if e.HasPosition {
			got[fmt.Sprintf("%s %s", e.VideoID, e.UserID)] = e.PositionMS
		}
	}
	if !maps.Equal(got, a.truth) || trial.Refused() > 0 || trial.Repeats == 0 || len(d.Open()) > 0 {
		t.Errorf("%s, with %v open, gives\n%v\nand not\n%v", trial.Account("events"), d.Open(), got, a.truth)
	}
	says(t, d, said...)
	return m
}

// says checks the choices of the draft's topic, each written as "key certainty words of the reason".
func says(t *testing.T, d *Draft, said ...string) {
	t.Helper()
	for _, want := range said {
		parts := strings.SplitN(want, " ", 3)
		if !slices.ContainsFunc(d.Topics[0].Choices, func(c Choice) bool {
			return c.Key == parts[0] && string(c.Certainty) == parts[1] && strings.Contains(c.Why, parts[2])
		}) {
			t.Errorf("no choice %q", want)
		}
	}
}

// sdkSession sends a user's events in one batch, wrapped as the patterns say.
func sdkSession(envelope string, properties func(string) string) func(*app, int) {
	return func(a *app, video int) {
		var batch []string
		track := func(name, format string, args ...any) {
			batch = append(batch, a.event(`{"type":"track","messageId":"$id","timestamp":"$local","userId":"$user","event":%q,"properties":%s}`,
				name, properties(fmt.Sprintf(format, args...))))
		}
		track("App Opened", `{"build":7}`)
		track("Videos Shown", `{"ids":["v%d","v%d","v%d"],"position":%d}`, video, video+1, video+2, 1+a.IntN(9))
		for i := range 3 {
			a.did(video+i, "exposure", 1)
		}
		if a.user%2 == 0 {
			seconds := 5 + a.Int64N(3000)
			track("Video Clicked", `{"ids":"v%d","position":-1}`, video)
			track("Video Started", `{"ids":"v%d","position":0}`, video)
			track("Video Exited", `{"ids":"v%d","position":%d.5,"watched":%[2]d.25}`, video, seconds%600)
			a.did(video, "click", 1)
			a.did(video, "play", 1)
			a.did(video, "play_ms", seconds%600*1000+250)
			a.reached(video, seconds%600*1000+500)
		}
		a.send(a.event(envelope, strings.Join(batch, ",")))
	}
}

func TestAnSDKsBatches(t *testing.T) {
	plain := func(properties string) string { return properties }
	const batch = `{"sentAt":"$time","requestId":"$id","context":{"library":{"name":"sdk"}},"batch":[%s]}`
	t.Run("unkeyed", func(t *testing.T) {
		got := newApp(false, sdkSession(batch, plain)).check(t, "each guessed its entries", "fields.video_id guessed a list", "fields.event_id guessed repeats",
			"time_zone doubtful records' own timestamps", "ignore_types guessed App Opened", "position_types guessed slot", "position_unit guessed fractions",
			"play_time_types doubtful progress", "repeats.rekey guessed several partitions")
		want := events.Mapping{
			Each: "batch", TimeZone: "+08:00", PositionUnit: "s", PlayUnit: "s", Repeats: events.Repeats{Rekey: true},
			Fields: events.Fields{
				EventID: "messageId", TS: "timestamp", UserID: "userId", VideoID: "properties.ids", Type: "event", PositionMS: "properties.position", PlayMS: "properties.watched",
			},
			TypeValues:  map[string]string{"Videos Shown": "exposure", "Video Clicked": "click", "Video Started": "play", "Video Exited": "progress"},
			IgnoreTypes: []string{"App Opened"}, PositionTypes: []string{"play", "progress"}, PlayTimeTypes: []string{"progress"},
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
	})
	t.Run("keyed arrays, with JSON in strings", func(t *testing.T) {
		m := newApp(true, sdkSession(`[%s]`, strconv.Quote)).check(t, "each absent is an array", "fields.video_id guessed holds JSON", "repeats.rekey absent keyed by userId")
		if m.Each != "" || m.Repeats.Rekey {
			t.Errorf("needless settings in %+v", m)
		}
	})
	t.Run("arrays of batches", func(t *testing.T) {
		newApp(true, sdkSession("["+batch+"]", plain)).check(t, "each guessed its entries")
	})
}

func TestSegmentsVideoEvents(t *testing.T) {
	newApp(true, func(a *app, video int) {
		track := func(name, format string, args ...any) {
			a.send(a.event(`{"type":"track","event":%q,"messageId":"$id","userId":"$user","anonymousId":"a-$user","timestamp":"$time","originalTimestamp":"$time",
				"receivedAt":"$time","properties":{"session_id":"s-$user","total_length":5400,%s}}`, name, fmt.Sprintf(format, args...)))
		}
		a.send(a.event(`{"type":"identify","messageId":"$id","userId":"$user","timestamp":"$time","traits":{"plan":"free"}}`))
		from := 1000 + a.Int64N(4000) // whole seconds, as large as a short video's milliseconds
		track("Video Playback Started", `"content_asset_ids":["v%d"],"position":%d`, video, from)
		track("Video Ad Started", `"asset_id":"ad7","position":0`)
		track("Video Content Started", `"asset_id":"v%d","position":%d`, video, from)
		track("Video Content Playing", `"asset_id":"v%d","position":%d`, video, from+10)
		track("Video Playback Paused", `"content_asset_id":"v%d","position":%d`, video, from+20)
		track("Video Content Completed", `"asset_id":"v%d","position":%d`, video, from+30)
		a.did(video, "play", 1)
		a.did(video, "completed", 1)
		a.reached(video, (from+30)*1000)
	}).check(t, `fields.video_id guessed "Video Playback Paused" events have only`, "ignore_types doubtful no type", "ignore_types doubtful Video Ad Started", "position_unit guessed advances")
}

func TestSnowplowsMediaEvents(t *testing.T) {
	newApp(false, func(a *app, video int) {
		const common = `"app_id":"tv","event_id":"$id","collector_tstamp":"$time","derived_tstamp":"$time","user_id":"$user","domain_userid":"d-$user"`
		media := func(name string, seconds int) {
			a.send(a.event(`{`+common+`,"event":"unstruct","event_name":%q,"contexts_com_acme_video_1":[{"id":"v%d"}],
				"contexts_com_snowplowanalytics_snowplow_web_page_1":[{"id":"$id"}],
				"contexts_com_snowplowanalytics_snowplow_media_player_2":[{"currentTime":%d.5,"duration":600,"paused":false}],
				"contexts_com_snowplowanalytics_snowplow_media_session_1":[{"mediaSessionId":"m-$user","timePlayed":%[3]d}]}`, name, video, seconds))
		}
		a.send(a.event(`{` + common + `,"event":"page_view","event_name":"page_view"}`))
		media("ready_event", 0)
		media("play_event", 0)
		media("ping_event", 10)
		media("ping_event", 20)
		media("pause_event", 25)
		media("end_event", 30)
		a.did(video, "play", 1)
		a.did(video, "end", 1)
		a.did(video, "play_ms", 30_000)
		a.reached(video, 30_500)
	}).check(t, "play_time_types doubtful running total", "type_values.play_event doubtful resume", "repeats.rekey guessed several partitions")
}

func TestListsOfObjects(t *testing.T) {
	newApp(true, func(a *app, video int) {
		const common = `"uuid":"$id","time":"$time","uid":"$user"`
		a.send(a.event(`{`+common+`,"action":"impression","items":[{"video_id":"v%d","position":1},{"video_id":"v%d","position":2}]}`, video, video+1))
		a.send(a.event(`{`+common+`,"action":"play","video_id":"v%d","related":[{"video_id":"v98"},{"video_id":"v99"}]}`, video))
		a.did(video, "exposure", 1)
		a.did(video+1, "exposure", 1)
		a.did(video, "play", 1)
	}).check(t, "each guessed its entries", "fields.position_ms absent slot")
}

func TestWhatAMappingCannotExpressIsSaid(t *testing.T) {
	const common = `{"event_id":"$id","ts":"$time","user_id":"$user",`
	for name, c := range map[string]struct {
		events []string
		said   string
	}{
		"objects in a list inside a batch": {
			[]string{`"batch":[{"type":"impression","items":[{"video_id":1},{"video_id":2}]},{"type":"play","video_id":1}]}`},
			`fields.video_id needed "impression" seems to have its video in "items.0.video_id"`,
		},
		"positions whose units may differ": {
			[]string{`"type":"play","video_id":1,"position_ms":5000}`, `"type":"heartbeat","video_id":1,"playhead":15000}`},
			`fields.position_ms doubtful only "playhead"`,
		},
		"a total beside its parts": {
			[]string{`"type":"ping","video_id":1,"watched_ms":9000}`, `"type":"ping","video_id":1,"watched_ms":9000}`, `"type":"exit","video_id":1,"watched_ms":18500}`},
			`play_time_types doubtful "exit" seems to sum up`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			a := newApp(true, func(a *app, _ int) {
				for _, event := range c.events {
					a.send(a.event("%s", common+event))
				}
			})
			d, m, _ := propose(t, events.Mapping{}, a.records)
			says(t, d, c.said)
			if len(m.IgnoreTypes)+len(m.PlayTimeTypes) > 0 {
				t.Errorf("guessed %+v", m)
			}
		})
	}
}

func TestOneStartIsThePlay(t *testing.T) {
	const playback, content = "Video Playback Started", "Video Content Started"
	for _, want := range []map[string]string{{playback: "play"}, {playback: "progress", content: "play"}} {
		sample := records(`{"ts":1766000000000,"video_id":#,"event":"$"}`, slices.Sorted(maps.Keys(want))...)
		if _, m, _ := propose(t, events.Mapping{}, sample); !maps.Equal(m.TypeValues, want) {
			t.Errorf("got %v, want %v", m.TypeValues, want)
		}
	}
}

func TestATopicsSettingsStayTurnedOff(t *testing.T) {
	a := newApp(false, func(a *app, _ int) {
		a.send(a.event(`{"messageId":"$id","ts":"$local","user_id":"$user","type":"play","video_id":1,"batch":[{"type":"click","video_id":2}]}`))
	})
	for _, common := range []map[string]string{{}, {
		"events.each": "batch", "events.fields.event_id": "messageId", "events.repeats.rekey": "true", "events.time_zone": "+09:00",
		"events.drop_if": "play_ms > 9", "events.attrs": "{a: b}",
	}} {
		for _, id := range []string{"messageId", ""} {
			common["kafka.brokers"] = "kafka:9092"
			common["events.topics"] = `[{name: app, each: "", repeats: {rekey: false}, time_zone: "", drop_if: "", attrs: {}, fields: {event_id: "` + id + `"}}]`
			config, err := configs.Load(configs.Sources{Flags: common})
			if err != nil {
				t.Fatal(err)
			}
			d, m, _ := proposeFrom(t, config, a.records)
			if m.Each+m.TimeZone+m.DropIf != "" || m.Repeats.Rekey || len(m.Attrs) > 0 || m.Fields.EventID != id {
				t.Errorf("with %v the topic has %+v", common, m)
			}
			if text, _ := d.YAML(); !strings.Contains(text, `each: ""`) || !strings.Contains(text, "rekey: false") {
				t.Errorf("the file is\n%s", text)
			}
		}
	}
}

func TestUnitsSlotsAndZones(t *testing.T) {
	sample := records(`{"ts":"2025-12-29 03:06:33","user_id":1,"video_id":#,$}`, `"type":"play","position":1710.5`, `"type":"exposure","position":3`)
	d, _, trial := propose(t, events.Mapping{}, sample)
	if len(trial.Events) != 2 || trial.Events[0].PositionMS != 1_710_500 || trial.Events[1].HasPosition {
		t.Errorf("read %+v", trial.Events)
	}
	says(t, d, "time_zone doubtful only a guess")

	given := events.Mapping{PositionUnit: "ms", TimeZone: "Asia/Tokyo", PositionTypes: []string{"exposure"}, IgnoreTypes: []string{"play"}}
	_, m, _ := propose(t, given, sample)
	m.Fields, m.TypeValues = events.Fields{}, nil
	if !reflect.DeepEqual(m, given) {
		t.Errorf("the user's settings became %+v", m)
	}
}
