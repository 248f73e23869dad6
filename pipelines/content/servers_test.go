//go:build servers

package content_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/pipelines/content"
	"freshet/sinks/topics/deadletter"
	"freshet/sources/mysql"
	"freshet/sources/videos"
)

const partitions = 3

type rig struct {
	t      *testing.T
	log    *kafka.Log
	source *mysql.Source
	worker *content.Worker
}

func newRig(t *testing.T, db *testbed.Database, m videos.Mapping) *rig {
	r := &rig{t: t, source: db.Source(m)}
	r.log, _ = testbed.Log(t, testbed.Kafka(t))
	r.worker = &content.Worker{Settings: content.Defaults(), Log: r.log, Source: r.source, Mapping: m, Report: testbed.Board(t).For(content.Name)}
	r.worker.Settings.Topic = createTopic(t, r.log)
	return r
}

func createTopic(t *testing.T, log *kafka.Log) string {
	topic := log.Group("centre")
	_, err := log.Admin().CreateTopic(t.Context(), partitions, 1, nil, topic)
	testbed.Check(t, err)
	return topic
}

// send deals messages out over the partitions, so that their owners race for the same videos.
func (r *rig) send(messages ...string) {
	var records []*kgo.Record
	for i, m := range messages {
		records = append(records, &kgo.Record{Topic: r.worker.Settings.Topic, Partition: int32(i % partitions), Value: []byte(m)})
	}
	testbed.Check(r.t, r.log.Produce(r.t.Context(), records...))
}

func (r *rig) apply(messages ...string) {
	r.t.Helper()
	r.send(messages...)
	reached := content.Reached(r.log, r.worker.Settings.Topic)
	testbed.Eventually(r.t, func() error { return reached(r.t.Context()) })
}

// holds compares a row, as capture reads it, with a video's JSON. No row is "null".
func (r *rig) holds(id, want string) {
	r.t.Helper()
	rows, err := r.source.Lookup(r.t.Context(), []string{id})
	testbed.Check(r.t, err)
	if got, _ := json.Marshal(rows[id].Video); string(got) != want || rows[id].Err != nil {
		r.t.Errorf("video %s is\n%s (%v), want\n%s", id, got, rows[id].Err, want)
	}
}

// refuses expects each message as a dead letter with the given reason, and no other letter.
func (r *rig) refuses(reasons map[string]string) {
	r.t.Helper()
	var messages []string
	for m := range reasons {
		messages = append(messages, m)
	}
	r.apply(messages...)
	letters := map[string]deadletter.Letter{}
	for _, letter := range testbed.Letters(r.t, r.log) {
		letters[string(letter.Value)] = letter
	}
	for m, reason := range reasons {
		if l := letters[m]; l.Worker != content.Name || !strings.Contains(l.Reason, reason) || !strings.Contains(l.Origin, r.worker.Settings.Topic) {
			r.t.Errorf("%.100s: the dead letter from %q says %q, want %q", m, l.Origin, l.Reason, reason)
		}
	}
	if len(letters) != len(reasons) {
		r.t.Errorf("%d dead letters, want %d", len(letters), len(reasons))
	}
}

func TestMessagesBecomeRows(t *testing.T) {
	for name, open := range map[string]func(testing.TB) *testbed.Database{"mysql": testbed.MySQL, "mariadb": testbed.MariaDB} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := open(t)
			db.Exec(`ALTER TABLE videos MODIFY episode TINYINT, ADD CHECK (season < 100);
				INSERT INTO videos (id, author_id, title) VALUES ('old', 'a', 'kept')`)
			r := newRig(t, db, videos.Mapping{})
			testbed.Go(t, r.worker.Run)
			r.actions()
			r.repeatsInAnyOrder()
			r.badMessages()
		})
	}
}

func (r *rig) actions() {
	const fields = `"id":"7","author_id":"88","title":"'); DROP TABLE videos; -- 夜市 🍜","tags":["a,b","c"],"enabled":true,` +
		`"published_at":"2026-12-24T08:00:00.123Z","duration_ms":49866,"show_id":"s1","season":0,"episode":3,"attrs":{"n":9007199254740993}`
	r.apply(`{"action":"publish","version":1,`+fields+`}`, `{"action":"take_down","version":"1","id":"old","tags":{}}`,
		`{"action":"take_down","version":1,"id":"never"}`)
	r.holds("7", "{"+fields+"}")
	r.holds("old", `{"id":"old","author_id":"a","title":"kept","enabled":false}`)
	r.holds("never", "null")
	r.apply(`{"action":"publish","version":2,"id":7,"author_id":89,"title":"second","tags":["x"]}`,
		`{"action":"update","version":2,"id":"old","title":null,"enabled":null,"season":2}`)
	r.holds("7", `{"id":"7","author_id":"89","title":"second","tags":["x"],"enabled":true}`)
	r.holds("old", `{"id":"old","author_id":"a","enabled":false,"season":2}`)
}

func (r *rig) repeatsInAnyOrder() {
	story := []string{
		`{"action":"publish","version":1,"id":"%d","author_id":"a","title":"first","tags":["x"],"season":1}`,
		`{"action":"update","version":2,"id":"%d","title":"second","tags":null}`,
		`{"action":"update","version":3,"id":"%d","author_id":"b"}`,
		`{"action":"update","version":4,"id":"%d","enabled":true}`,
		`{"action":"take_down","version":4,"id":"%d"}`,
		`{"action":"update","version":9007199254740992,"id":"%d","episode":1}`,
		`{"action":"update","version":9007199254740993,"id":"%d","episode":2}`,
	}
	var messages []string
	for id := 100; id < 120; id++ {
		for _, m := range slices.Repeat(story, 2) {
			messages = append(messages, fmt.Sprintf(m, id))
		}
	}
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(messages), func(i, j int) { messages[i], messages[j] = messages[j], messages[i] })
	r.apply(messages...)
	for id := 100; id < 120; id++ {
		r.holds(fmt.Sprint(id), fmt.Sprintf(`{"id":"%d","author_id":"b","title":"second","enabled":false,"season":1,"episode":2}`, id))
	}
}

func (r *rig) badMessages() {
	const publish, update = `{"action":"publish","version":9,"id":"bad",`, `{"action":"update","version":9,"id":"7",`
	r.refuses(map[string]string{
		``:                       "not a JSON object",
		`[1]`:                    "not a JSON object",
		`{"version":1,"id":"7"}`: "action is missing",

		`{"action":"erase","version":1,"id":"7"}`:       `action is "erase"`,
		`{"action":"take_down","id":"7"}`:               "version must be",
		`{"action":"take_down","version":1.5,"id":"7"}`: "version must be",
		`{"action":"take_down","version":9}`:            "id is missing",

		publish + `"title":"x"}`:                   "author_id is missing",
		publish + `"author_id":"a","season":100}`:  "MySQL refused it",
		publish + `"author_id":"a","episode":128}`: "MySQL refused it",

		update + `"author_id":null}`:            "author_id is missing",
		update + `"colour":"red"}`:              "sets none of",
		update + `"duration_ms":-1}`:            "duration_ms",
		update + "\"title\":\"\xff\"}":          "UTF-8",
		update + `"title":"lost","season":100}`: "MySQL refused it",

		update + `"title":"` + strings.Repeat("é", 513) + `"}`:     "holds 512 characters",
		update + `"title":"` + strings.Repeat("x", 300_000) + `"}`: "the limit is",
	})
	r.holds("bad", "null")
	// A refused message's version does not count.
	r.apply(`{"action":"update","version":3,"id":"7","title":"third"}`)
	r.holds("7", `{"id":"7","author_id":"89","title":"third","tags":["x"],"enabled":true}`)
}

func TestAMappedTableAndAGap(t *testing.T) {
	t.Parallel()
	db := testbed.MySQL(t)
	db.Exec(`DROP TABLE videos; CREATE TABLE videos (vid BIGINT UNSIGNED PRIMARY KEY, uid INT NOT NULL, title VARCHAR(20) NOT NULL DEFAULT '',
		tags SET('x', 'y'), state ENUM('public', 'removed') NOT NULL DEFAULT 'public', published_at DATETIME, secs DECIMAL(9, 3), lang CHAR(2))`)
	r := newRig(t, db, videos.Mapping{
		Fields: videos.Fields{ID: "vid", AuthorID: "uid", Enabled: "state", DurationMS: "secs"}, Attrs: map[string]string{"language": "lang"},
		EnabledValues: []string{"public"}, DurationUnit: "s", TimeZone: "+08:00",
	})
	stopsWith := func(remedy string) {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
		defer cancel()
		if err := r.worker.Run(ctx); err == nil || !strings.Contains(err.Error(), remedy) {
			t.Fatalf("the worker ended with %v, which does not name %s", err, remedy)
		}
	}
	stopsWith("content.disabled_value")
	r.worker.Settings.DisabledValue = "removed"
	stop := testbed.Go(t, r.worker.Run)
	const fields = `"id":"18446744073709551615","author_id":"8","tags":["x","y"],"enabled":false,"published_at":"2026-12-24T20:00:00Z",` +
		`"duration_ms":49866,"attrs":{"language":"zh"}`
	r.apply(`{"action":"publish","version":1,` + fields + `}`)
	r.holds("18446744073709551615", "{"+fields+"}")
	r.refuses(map[string]string{
		`{"action":"take_down","version":1,"id":"07"}`:                        "not a plain integer",
		`{"action":"publish","version":1,"id":1,"author_id":1,"tags":["no"]}`: "MySQL refused it",
	})

	testbed.Check(t, stop())
	r.send(`{"action":"publish","version":1,"id":2,"author_id":1}`)
	first := kafka.Partition{Topic: r.worker.Settings.Topic}
	_, end, err := r.log.Bounds(t.Context(), first)
	testbed.Check(t, err)
	testbed.Check(t, r.log.Drop(t.Context(), first, end))
	stopsWith("content.accept_gaps")
	r.worker.Settings.AcceptGaps = true
	testbed.Go(t, r.worker.Run)
	r.apply(`{"action":"publish","version":1,"id":3,"author_id":1}`)
	r.holds("2", "null")
	r.holds("3", `{"id":"3","author_id":"1","enabled":true}`)
}

func TestAvailabilityAndFilterableAttrsAreWrittenAsCaptureReadsThem(t *testing.T) {
	t.Parallel()
	db := testbed.MySQL(t)
	db.Exec(`DROP TABLE videos; CREATE TABLE videos (id INT PRIMARY KEY, author_id INT, enabled BOOLEAN, tags VARCHAR(40), duration_ms TIME(3),
		available_from DATETIME, ends DATETIME, regions SET('JP', 'KR'), free BOOLEAN, aired DATETIME)`)
	r := newRig(t, db, videos.Mapping{
		Fields: videos.Fields{AvailableUntil: "ends"}, TagSeparator: "|", TimeZone: "+08:00",
		Filterable: video.Filterable{"regions": video.Keyword, "free": video.Boolean, "aired": video.Time},
	})
	testbed.Go(t, r.worker.Run)
	r.apply(`{"action":"publish","version":1,"id":1,"author_id":2,"tags":["a,b","c"],"duration_ms":3723004,"available_from":"not mapped",` +
		`"available_until":"9999-12-31T23:59:59Z","attrs":{"regions":["JP","KR"],"free":"true","aired":"2024-02-01"}}`)
	r.holds("1", `{"id":"1","author_id":"2","tags":["a,b","c"],"enabled":true,"duration_ms":3723004,`+
		`"attrs":{"aired":"2024-02-01T00:00:00Z","free":true,"regions":["JP","KR"]},"available_until":"9999-12-31T15:59:59Z"}`)
	r.refuses(map[string]string{`{"action":"update","version":2,"id":1,"attrs":{"free":"maybe"}}`: "attrs.free"})
}

func TestAMessageReachesTheIndex(t *testing.T) {
	t.Parallel()
	d := testbed.Deploy(t, map[string]string{"mysql.dsn": testbed.MySQL(t).Settings.DSN})
	log := d.Log()
	topic := createTopic(t, log)
	d.Heavy, d.Settings["content.topic"] = true, topic
	d.Start()
	for _, step := range []struct {
		action string
		found  bool
	}{{"publish", true}, {"take_down", false}} {
		message := fmt.Appendf(nil, `{"action":%q,"version":1,"id":7,"author_id":8}`, step.action)
		testbed.Check(t, log.Produce(t.Context(), &kgo.Record{Topic: topic, Value: message}))
		d.Wait()
		if code, body := d.Do(http.MethodGet, "/v1/recall?author_id=8", ""); code != http.StatusOK || strings.Contains(body, `"id":"7"`) != step.found {
			t.Errorf("after %s, recall answers %d %s", message, code, body)
		}
	}
}
