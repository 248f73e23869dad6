package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/testing/testbed"
	"freshet/sources/events"
)

const documentedMapping = `
events:
  topics: [%s]
  each: batch
  fields: {event_id: messageId, ts: timestamp, user_id: userId, video_id: properties.ids, type: event,
           position_ms: properties.position, play_ms: properties.watched}
  type_values: {Videos Shown: exposure, Video Started: play, Video Exited: progress}
  ignore_types: [App Opened]
  position_unit: s
  position_types: [play, progress]
  play_time_types: [progress]
  time_zone: Asia/Shanghai
  attrs: {surface: context.page, bot: context.is_bot}
  drop_if: 'attrs.bot == true || user_id in ["u17"]'
  repeats: {within: 1h, rekey: false}
`

// In these records @ stands for the name of the path, and the capitals for spellings of one time.
const (
	mappedRecords = `{"userId":"@","timestamp":"LOCAL","batch":[{"messageId":"a","event":"Videos Shown","properties":{"ids":["@1","@2"],"position":3}},{"event":"App Opened"},7]}
{"userId":"@","messageId":"a","timestamp":"LOCAL +0800","event":"Videos Shown","properties":{"ids":["@1","@2"]}}
[{"userId":"@","timestamp":"GREENWICH UTC","event":"Video Started","properties":"{\"ids\":\"@1\",\"position\":1710.5,\"watched\":9}"},{"timestamp":"LOCAL +0800","event":"Video Exited","properties":{"ids":"@1","watched":500}}]
{"userId":"@","timestamp":"LOCAL","event":"Video Started","properties":{"ids":"@2","position":-1}}
{"userId":"u17","timestamp":"LOCAL","event":"Video Started","properties":{"ids":"@1"}}
{"timestamp":"LOCAL","event":"Video Started","properties":{"ids":"@1"},"context":{"is_bot":true}}
{"timestamp":"LOCAL","event":"Video Started","properties":{"ids":7.31235E+18}}
{"timestamp":"LOCAL","event":"Video Started","properties":{"ids":[TOOMANY]}}`

	canonicalRecords = `[{"user_id":"@","event_id":"a","ts":"LOCAL","type":"exposure","video_id":["@1","@2"]},7]
{"user_id":"@","event_id":"a","ts":"LOCAL +0800","type":"exposure","video_id":["@1","@2"]}
[{"user_id":"@","ts":"GREENWICH UTC","type":"play","video_id":"@1","position_ms":1710500,"play_ms":500}]
{"user_id":"@","ts":"LOCAL","type":"play","video_id":"@2","position_ms":-1}
{"user_id":"u17","ts":"LOCAL","type":"play","video_id":"@1"}
{"ts":"LOCAL","type":"play","video_id":"@1","attrs":{"bot":true}}
{"ts":"LOCAL","type":"play","video_id":7.31235E+18}
{"ts":"LOCAL","type":"play","video_id":[TOOMANY]}`
)

func TestATopicAnImportAndAPostCountAlike(t *testing.T) {
	t.Parallel()
	s := newSDKTopic(t, testbed.Deploy(t, nil), true)
	s.configure(fmt.Sprintf(documentedMapping, s.name))
	s.work("aggregate", "stats", "index", "history")
	at := time.Now().Add(-time.Minute).Truncate(time.Second).UTC()
	fill := func(records, path string) string {
		s.Post("/v1/videos", `{"id":"`+path+`1","author_id":"a"}`, `{"id":"`+path+`2","author_id":"a"}`)
		return strings.NewReplacer("@", path, "LOCAL", at.In(shanghai).Format(time.DateTime), "GREENWICH", at.Format(time.DateTime),
			"TOOMANY", strings.Repeat("1,", events.MaxEvents)+"1").Replace(records)
	}

	for line := range strings.Lines(fill(mappedRecords, "topic")) {
		check(t, s.producer.ProduceSync(t.Context(), &kgo.Record{Key: []byte("one"), Value: []byte(line)}).FirstErr())
	}
	file := filepath.Join(t.TempDir(), "log.jsonl")
	check(t, os.WriteFile(file, []byte(fill(mappedRecords, "import")), 0o600))
	if out := s.Run("import", "events", file); !strings.Contains(out, "7 accepted, 3 rejected, 1 ignored, 2 repeated") {
		t.Errorf("the import says:\n%s", out)
	}
	if _, reply := s.Do("POST", "/v1/events", fill(canonicalRecords, "post")); !strings.Contains(reply, `"accepted":8`) || strings.Count(reply, `"line"`) != 3 {
		t.Errorf("the post gave %s", reply)
	}

	if e := s.Wait().Events; fmt.Sprint(e.Read, e.Counted, e.DeadLettered, e.Repeats, e.Ignored) != "28 14 3 4 7" {
		t.Errorf("the status has %+v", e)
	}
	for _, path := range []string{"topic", "import", "post"} {
		for id, want := range map[string]string{"1": "1 1 500", "2": "1 1 0"} {
			var v struct{ Stats map[string]map[string]int }
			s.Get("/v1/videos/"+path+id, &v)
			if hour := v.Stats["1h"]; fmt.Sprint(hour["exposure"], hour["play"], hour["play_ms"]) != want {
				t.Errorf("%s%s has %v", path, id, hour)
			}
		}
		var history struct {
			Items []struct {
				PositionMS int64 `json:"position_ms"`
				TS         int64
			}
		}
		s.Get("/v1/users/"+path+"/history", &history)
		if got := history.Items; len(got) != 1 || got[0].PositionMS != 1_710_500 || got[0].TS != at.UnixMilli() {
			t.Errorf("the history of %s is %+v", path, got)
		}
	}
}
