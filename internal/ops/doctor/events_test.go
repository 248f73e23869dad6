package doctor_test

import (
	"cmp"
	"compress/gzip"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/configs"
	"freshet/internal/kafka"
	"freshet/internal/ops/doctor"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sources/events"
)

// topics makes behaviour topics, and examines them. Kafka is real with the build tag servers.
type topics struct {
	settings kafka.Settings
	log      *kafka.Log
	// start is the time of each topic's first record.
	start time.Time
}

func newTopics(t *testing.T) topics {
	s := testbed.Kafka(t)
	log, _ := testbed.Log(t, s)
	return topics{s, log, time.Now().Add(-time.Hour).Truncate(time.Second)}
}

// sender makes the i-th record of a topic. In its value, $ts is the record's time, $i is i, and $user is one of 20 users.
type sender func(i int) (value, key string, partition int)

func keyedByUser(values ...string) sender {
	return func(i int) (string, string, int) { return values[i/20%len(values)], "$user", i % 20 % 4 }
}

// fill makes a topic with four partitions, and produces n records a second apart.
func (k topics) fill(t *testing.T, n int, send sender) string {
	topic := k.settings.Prefix + "." + testbed.Name()
	_, err := k.log.Admin().CreateTopic(t.Context(), 4, 1, nil, topic)
	testbed.Check(t, err)
	var records []*kgo.Record
	for i := range n {
		at := k.start.Add(time.Duration(i) * time.Second)
		fill := strings.NewReplacer("$ts", fmt.Sprint(at.UnixMilli()), "$i", fmt.Sprint(i), "$user", fmt.Sprint("u", i%20)).Replace
		value, key, partition := send(i)
		r := &kgo.Record{Topic: topic, Partition: int32(partition), Value: []byte(fill(value)), Timestamp: at}
		if key != "" {
			r.Key = []byte(fill(key))
		}
		records = append(records, r)
	}
	testbed.Check(t, k.log.Produce(t.Context(), records...))
	return topic
}

// check examines a topic. It must give these findings, and no other warning or error, and each fix must name the setting.
func (k topics) check(t *testing.T, topic string, m events.Mapping, findings ...string) {
	t.Helper()
	exam := doctor.Events{Log: k.settings, Topic: topic, Mapping: m, Counters: append(video.BuiltinCounters(), "beat", "ended"), OwnRepeats: m.Repeats}.Exam()
	report := doctor.Run(t.Context(), testbed.Patience, exam)
	expect(t, report, findings...)
	for _, f := range report.Findings {
		if f.Level != doctor.Warning && f.Level != doctor.Error {
			continue
		}
		setting := cmp.Or(map[string]string{"ids_missing": "event_id", "ids_shared": "event_id", "ignored": "ignore_types"}[f.Check], f.Check)
		if !strings.Contains(strings.Join(findings, "\n"), string(f.Level)+" events/"+f.Check) || f.Check != "mapping" && !strings.Contains(f.Fix, setting) {
			t.Errorf("unexpected: %+v", f)
		}
	}
}

var withIDs = events.Mapping{Fields: events.Fields{EventID: "id"}}

const common = `{"ts":$ts,"user_id":"$user","video_id":7,`

func TestKeying(t *testing.T) {
	k := newTopics(t)
	const play = common + `"type":"play","id":"e$i","device_id":"d$user"}`
	rekeyed := withIDs
	rekeyed.Repeats.Rekey = true
	for name, c := range map[string]struct {
		send           sender
		plain, rekeyed string
	}{
		"by user":   {keyedByUser(play), "ok events/rekey keyed by user_id", "note events/rekey needs no repeats.rekey"},
		"by device": {func(i int) (string, string, int) { return play, `"d$user"`, i % 4 }, "ok events/rekey keyed by device_id", ""},
		"by id":     {func(i int) (string, string, int) { return play, "e$i", i % 3 }, "ok events/rekey keyed by id", ""},
		"by a hash of one of two devices": {
			func(i int) (string, string, int) { return play, fmt.Sprint("hash", i%40), i % 40 % 3 }, "ok events/rekey belongs to one user", "",
		},
		"by user, with no key": {func(i int) (string, string, int) { return play, "", i % 4 }, "ok events/rekey lie in one partition", ""},
		"at random": {
			func(i int) (string, string, int) { return play, "r$i", i % 3 }, "warning events/rekey 20 sampled users lie in several", "ok events/rekey brings together",
		},
		"with no key, one partition at a time": {
			func(i int) (string, string, int) {
				return strings.ReplaceAll(play, "$user", fmt.Sprint(i/5)), "", i / 25
			}, "warning events/rekey have no key", "",
		},
		"by a key that says nothing": {
			func(i int) (string, string, int) { return strings.ReplaceAll(play, "$user", "$i"), "r$i", i % 4 }, "note events/rekey does not show", "",
		},
		"with copies apart": {
			func(i int) (string, string, int) {
				return strings.ReplaceAll(play, "$i", fmt.Sprint(i%80)), "$user", i / 25
			}, "warning events/rekey the copies of 20", "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			topic := k.fill(t, 100, c.send)
			k.check(t, topic, withIDs, c.plain)
			if c.rekeyed != "" {
				k.check(t, topic, rekeyed, c.rekeyed)
			}
		})
	}
}

func TestMistakesThatRefuseNothing(t *testing.T) {
	k := newTopics(t)
	type mapping = events.Mapping
	position, watched := events.Fields{PositionMS: "position"}, events.Fields{PlayMS: "watched"}
	timed := func(offset time.Duration) sender {
		return func(i int) (string, string, int) {
			at := k.start.Add(time.Duration(i-20)*time.Second + offset).UTC().Format(time.DateTime)
			return `{"ts":"` + at + `","video_id":7,"type":"play"}`, "", 0
		}
	}
	// Each finding is for the wrong mapping. The right one must give no warning.
	for name, c := range map[string]struct {
		send         sender
		wrong, right mapping
		findings     []string
	}{
		"an id that is not mapped": {
			send: func(i int) (string, string, int) {
				return common + fmt.Sprintf(`"type":"play","id":"c$i","messageId":"m%d"}`, i%80), "$user", i % 4
			},
			right: mapping{Fields: events.Fields{EventID: "messageId"}}, findings: []string{"warning events/event_id messageId looks like", "warning events/event_id 20 repeats"},
		},
		"repeats with no id": {
			send:     keyedByUser(fmt.Sprintf(`{"ts":%d,"user_id":"$user","video_id":7,"type":"play","event_id":101}`, k.start.UnixMilli())),
			findings: []string{"note events/event_id 80 of 100 events"},
		},
		"missing ids": {
			send:  keyedByUser(common+`"type":"play","id":"e$i","n":$i}`, common+`"type":"click","n":$i}`),
			wrong: withIDs, right: mapping{Fields: events.Fields{EventID: "n"}}, findings: []string{"warning events/ids_missing 40 of 100"},
		},
		"a session's id": {
			send:  keyedByUser(common+`"type":"play","id":"s$user"}`, common+`"type":"click","id":"s$user"}`),
			wrong: withIDs, findings: []string{"warning events/ids_shared 40 of 100"},
		},
		"too many ids": {
			send:  keyedByUser(common + `"type":"play","id":"e$i"}`),
			wrong: mapping{Fields: withIDs.Fields, Repeats: events.Repeats{MaxIDs: 500}}, right: mapping{Fields: withIDs.Fields, Repeats: events.Repeats{MaxIDs: 500, Within: 10 * time.Minute}},
			findings: []string{"warning events/max_ids about 909 events in 1h"},
		},
		"a position with fractions": {
			send:  keyedByUser(common + `"type":"play","position":1710.5}`),
			wrong: mapping{Fields: position}, right: mapping{Fields: position, PositionUnit: "s"}, findings: []string{"warning events/position_unit fractions"},
		},
		"a position that follows the clock": {
			send: func(i int) (string, string, int) {
				return common + fmt.Sprintf(`"type":"progress","position":%d}`, 2000+i), "", 0
			},
			wrong: mapping{Fields: position}, right: mapping{Fields: position, PositionUnit: "ms"}, findings: []string{"warning events/position_unit advances"},
		},
		"a position far below the play time": {
			send:  keyedByUser(common + `"type":"play","position":1500,"play_ms":1400000}`),
			wrong: mapping{Fields: position}, right: mapping{Fields: position, PositionUnit: "s"}, findings: []string{"warning events/position_unit play times"},
		},
		"small play times": {
			send:  keyedByUser(common + `"type":"play","watched":$i}`),
			wrong: mapping{Fields: watched}, right: mapping{Fields: watched, PlayUnit: "s"}, findings: []string{"warning events/play_unit under a second"},
		},
		"a position under two names": {
			send:  keyedByUser(common+`"type":"play","players":[0,1710.5]}`, common+`"type":"progress","at":1710.5}`),
			wrong: mapping{Fields: events.Fields{PositionMS: "at | players.1"}}, right: mapping{Fields: events.Fields{PositionMS: "at | players.1"}, PositionUnit: "s"},
			findings: []string{"warning events/position_unit fractions"},
		},
		"slots": {
			send:  keyedByUser(common+`"type":"exposure","position":3}`, common+`"type":"play","position":61000.5}`),
			wrong: mapping{Fields: position}, right: mapping{Fields: position, PositionTypes: []string{"play"}}, findings: []string{"warning events/position_types exposure events"},
		},
		"heartbeats": {
			send:  keyedByUser(common+`"type":"play"}`, common+`"type":"progress","watched":10000}`),
			wrong: mapping{Fields: watched}, right: mapping{Fields: watched, PlayTimeTypes: []string{"progress"}}, findings: []string{"warning events/play_time_types nothing adds"},
		},
		"heartbeats whose play time is not mapped": {
			send: keyedByUser(common + `"type":"progress","watched":10000}`), right: mapping{Fields: events.Fields{PlayMS: doctor.Unread}}, findings: []string{"warning events/play_time_types in watched"},
		},
		"heartbeats with a counter": {
			send: keyedByUser(common + `"type":"beat","play_ms":10000}`), right: mapping{PlayTimeTypes: []string{"beat"}}, findings: []string{"warning events/play_time_types type beat"},
		},
		"a running total": {
			send:  keyedByUser(common + `"type":"progress","watched":1$i000}`),
			wrong: mapping{Fields: watched, PlayTimeTypes: []string{"progress"}}, right: mapping{Fields: watched}, findings: []string{"warning events/play_time_types running total"},
		},
		"a zone to the west": {send: timed(-5 * time.Hour), right: mapping{TimeZone: "-05:00"}, findings: []string{"warning events/time_zone 5h0m0s behind"}},
		"a zone to the east": {
			send: timed(330 * time.Minute), right: mapping{TimeZone: "Asia/Kolkata"}, findings: []string{"warning events/time_zone 5h30m0s ahead", "error events/mapping ahead of the clock"},
		},
		"a wrong zone":  {send: timed(0), wrong: mapping{TimeZone: "+01:00"}, findings: []string{"warning events/time_zone 1h0m0s behind"}},
		"a late sender": {send: timed(-40 * time.Hour), findings: []string{"note events/time_zone do not show"}},
		"all ignored": {
			send: keyedByUser(common + `"type":"play"}`), wrong: mapping{DropIf: `video_id == "7"`}, findings: []string{"warning events/ignored every"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			topic := k.fill(t, 100, c.send)
			k.check(t, topic, c.wrong, c.findings...)
			k.check(t, topic, c.right)
		})
	}
}

func TestEveryEventIsAccountedFor(t *testing.T) {
	k := newTopics(t)
	const shown = `{"id":"a$i","type":"exposure","video_id":[1,2,3]}`
	topic := k.fill(t, 10, keyedByUser(`{"ts":$ts,"user_id":"$user","batch":[`+shown+`,{"type":"open"},{"id":"b$i","type":"play"},`+shown+`]}`))
	k.check(t, topic, events.Mapping{Each: "batch", Fields: withIDs.Fields, IgnoreTypes: []string{"open"}},
		"warning events/mapping 10 of 80 events", "ok events/sample (30 counted, 30 repeats, 10 ignored, 10 refused)")

	own := k.log.Topics.Events
	testbed.Check(t, k.log.Produce(t.Context(),
		&kgo.Record{Topic: own, Value: []byte{1, 2}, Headers: []kgo.RecordHeader{{Key: "rekeyed"}}},
		&kgo.Record{Topic: own, Value: fmt.Appendf(nil, `{"ts":%d,"video_id":1,"type":"play"}`, k.start.UnixMilli())}))
	k.check(t, own, events.Mapping{Canonical: true}, "ok events/sample reads 1 of 1 events")
}

func TestCanonicalEventsRaiseNoAlarm(t *testing.T) {
	k := newTopics(t)
	canonical := keyedByUser(common+`"type":"exposure"}`, common+`"type":"click","position_ms":0}`, common+`"type":"play","play_ms":3$i00,"position_ms":1500.5}`,
		common+`"type":"progress","position_ms":2$i00}`, common+`"type":"like"}`)
	k.check(t, k.fill(t, 200, canonical), events.Mapping{}, "ok events/sample reads 200 of 200", "note events/event_id no repeats")
}

func TestTheExampleMappingsRaiseNoAlarm(t *testing.T) {
	k := newTopics(t)
	segment := func(event, properties string) string {
		return `{"batch":[{"type":"track","messageId":"m$i","anonymousId":"$user","originalTimestamp":$ts,"event":"` + event + `","properties":{` + properties + `}}]}`
	}
	snowplow := func(event, seconds string) string {
		return `{"event_id":"e$i","derived_tstamp":$ts,"domain_userid":"$user","event_name":"` + event + `",
			"contexts_com_snowplowanalytics_snowplow_media_player_2":[{"currentTime":` + seconds + `,"label":"v1"}],
			"contexts_com_snowplowanalytics_snowplow_media_session_1":[{"timePlayed":` + seconds + `}]}`
	}
	for file, view := range map[string][]string{
		"segment.yaml": {
			segment("Video Playback Started", `"content_asset_ids":["v1","v2"],"position":0`), segment("Video Ad Started", `"asset_id":"ad9","position":0`),
			segment("Video Content Playing", `"asset_id":"v1","position":10`), segment("Video Playback Paused", `"content_asset_id":"v1","position":17`),
			`{"type":"identify","messageId":"m$i","userId":"$user"}`,
		},
		"snowplow.yaml": {
			snowplow("play_event", "0"), snowplow("pause_event", "12.25"), snowplow("play_event", "12.25"), snowplow("ping_event", "30"), snowplow("end_event", "47.5"),
			`{"event_name":"page_view","event_id":"e$i"}`,
		},
	} {
		config, err := configs.Load(configs.Sources{File: filepath.Join(testbed.Root(), "configs", file), Flags: map[string]string{"events.topics": "app"}})
		testbed.Check(t, err)
		// A sample may end before the views do.
		for _, steps := range []int{1, 2, len(view)} {
			t.Run(fmt.Sprint(file, steps), func(t *testing.T) {
				k.check(t, k.fill(t, 20*steps, keyedByUser(view...)), config.EventTopics()["app"], "ok events/sample reads", "ok events/rekey keyed by")
			})
		}
	}
}

func TestFieldsAreLookedUpAsTheDecoderDoes(t *testing.T) {
	const record = `{"outer":"o","batch":[{"ts":1766000000000,"type":"play","video_id":1,"none":null,"inner":"i","a | b":"bar","a":"x",
		"list":["l0",["n0","n1"],"{\"id\":\"s\"}",3,4,5,6,7,8,{"id":"tenth"}],"text":"[\"t0\"]"}]}`
	fields := doctor.Unfold([]byte(record), "events | batch")[0]
	for name, want := range map[string]string{
		"none | inner": "i", "outer | inner": "i", "none | outer": "o", "a | b": "bar", "list.0": "l0", "list.1.1": "n1", "list.2.id": "s",
		"list.9.id": "tenth", "text.0": "t0", "list.10": "", "list.00": "", "list.-1": "",
	} {
		trial, err := doctor.TryEvents([]doctor.Record{{JSON: []byte(record)}}, events.Mapping{Each: "events | batch", Fields: events.Fields{UserID: name}}, video.BuiltinCounters())
		testbed.Check(t, err)
		if got := fields.Text(name); got != want || len(trial.Events) != 1 || string(trial.Events[0].UserID) != want {
			t.Errorf("%s is %q, and the decoder gives %+v; want %q", name, got, trial.Events, want)
		}
	}
}

func TestKuaiRandRaisesNoAlarm(t *testing.T) {
	k := newTopics(t)
	_, m, err := configs.LoadMapping(filepath.Join(testbed.Root(), "configs", "kuairand.yaml"))
	testbed.Check(t, err)
	file, err := os.Open(testbed.Data(t, "kuairand/log.csv.gz"))
	testbed.Check(t, err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	testbed.Check(t, err)
	rows, err := csv.NewReader(unzipped).ReadAll()
	testbed.Check(t, err)
	for from := 1; from+400 < len(rows); from += 40_000 {
		last, _ := strconv.ParseInt(rows[from+399][4], 10, 64)
		k.check(t, k.fill(t, 400, func(i int) (string, string, int) {
			row := map[string]any{}
			for column, name := range rows[0] {
				row[name] = json.Number(rows[from+i][column])
			}
			at, _ := strconv.ParseInt(rows[from+i][4], 10, 64)
			row["time_ms"] = at - last + k.start.UnixMilli()
			value, _ := json.Marshal(row)
			return string(value), "", i % 4
		}), m, "ok events/sample reads 400 of 400")
	}
}

func TestUnitsAgainstTheCatalogue(t *testing.T) {
	var records []doctor.Record
	for i := range 10 {
		records = append(records, doctor.Record{JSON: fmt.Appendf(nil, `{"ts":1766000000000,"video_id":7,"type":"play","position_ms":%d}`, 2000+i)})
	}
	trial, err := doctor.TryEvents(records, events.Mapping{}, video.BuiltinCounters())
	testbed.Check(t, err)
	for duration, want := range map[int64]string{0: "", 15_000: "ms", 5_400_000: "s"} {
		if unit, why := trial.Evidence.Unit("position_ms", map[string]int64{"7": duration}); unit != want {
			t.Errorf("in a video of %d ms the unit is %q, since %s", duration, unit, why)
		}
	}
}

// Each user sends a batch with ten impressions and one click, and every other user sends it again to another partition.
func TestInitDoctorAndRunCountAnSDKsEventsOnce(t *testing.T) {
	k, d := newTopics(t), testbed.Deploy(t, nil)
	d.Settings["kafka.brokers"], d.Settings["kafka.prefix"] = k.settings.Brokers[0], k.settings.Prefix+"x"
	topic := k.fill(t, 30, func(i int) (string, string, int) {
		user := i
		if i >= 20 {
			user = 2 * (i - 20)
		}
		return fmt.Sprintf(`{"sentAt":$ts,"userId":"u%d","batch":[{"messageId":"a%[1]d","timestamp":%[2]d,"event":"App Opened"},
			{"messageId":"b%[1]d","timestamp":%[2]d,"event":"Videos Shown","properties":{"ids":[0,1,2,3,4,5,6,7,8,9],"position":3}},
			{"messageId":"c%[1]d","timestamp":%[2]d,"event":"Video Clicked","properties":{"video_id":7}},
			{"messageId":"d%[1]d","timestamp":%[2]d,"event":"Video Exited","properties":{"video_id":7,"position":1710.5,"watched":2.5}}]}`, user, k.start.UnixMilli()), "", i % 3
	})
	file := filepath.Join(t.TempDir(), "freshet.yaml")
	d.Run("init", "--yes", "--topic", topic, "-o", file)
	d.Settings["config"] = file
	report := examine(t, d)
	expect(t, report, "ok events/sample (240 counted, 120 repeats, 30 ignored, 0 refused)", "ok events/rekey brings together")
	for _, f := range report.Findings {
		if f.Subject == "events" && f.Level != doctor.OK {
			t.Errorf("init's file has %+v", f)
		}
	}
	d.Start()
	d.Post("/v1/videos", `{"id":"7","author_id":"1"}`)
	d.Wait()
	var got struct{ Stats map[string]map[string]int }
	d.Get("/v1/videos/7", &got)
	if s := got.Stats["7d"]; s["exposure"] != 20 || s["click"] != 20 || s["play_ms"] != 20*2500 {
		t.Errorf("the video has %v", s)
	}
}

func TestDimensionsAreTriedOnTheSample(t *testing.T) {
	k := newTopics(t)
	const play = common + `"type":"play"`
	topic := k.fill(t, 80, keyedByUser(play+`,"page":"home"}`, play+`,"page":"home"}`, play+`,"page":"Search"}`, play+"}"))
	features := video.FeatureSettings{Dimensions: map[string][]string{"surface": {"home", "search"}, "page": {"feed"}, "type": {"play"}}}.Features()
	mapping := events.Mapping{Attrs: map[string]string{"surface": "page", "page": "page", "type": "type"}}
	run := func(exam doctor.Exam) doctor.Report { return doctor.Run(t.Context(), testbed.Patience, exam) }
	expect(t, run(doctor.Events{Log: k.settings, Topic: topic, Mapping: mapping, Counters: video.BuiltinCounters(), Features: features}.Exam()),
		`note events/dimensions surface is "other" in 40 of 80 sampled events of `+topic+` (50%): "Search" in 20, no value in 20`,
		`warning events/dimensions page is "other" in 80 of 80`, "ok events/dimensions a listed value of type")

	unmapped := doctor.Unmapped(k.settings, []string{"country"})
	expect(t, run(unmapped), "warning stats/dimensions country, which is in no topic's attrs")
	testbed.Check(t, k.log.PutEvents(t.Context(), [][]byte{[]byte(`{"ts":1,"video_id":"7","type":"play"}`)}))
	expect(t, run(unmapped), "note stats/dimensions country")
}
