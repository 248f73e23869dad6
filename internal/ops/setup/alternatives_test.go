package setup

import (
	"slices"
	"testing"

	"freshet/configs"
	"freshet/sources/events"
)

// renamingApp keeps each field under several names. One user in three is anonymous.
func renamingApp() *app {
	return newApp(true, func(a *app, video int) {
		user := `"userId":"$user","anonymousId":"a-$user"`
		if a.user%3 == 0 {
			user = `"userId":null,"anonymousId":"$user"`
		}
		track := func(timeName, name, format string, args ...any) {
			a.send(a.event(`{"messageId":"$id","`+timeName+`":"$time",`+user+`,"event":"`+name+`",`+format+`}`, args...))
		}
		track("timestamp", "Post Shared", `"properties":{"post_id":"p1"}`)
		track("timestamp", "Videos Shown", `"properties":{"ids":["v%d","v%d"],"position":2}`, video, video+1)
		track("timestamp", "Video Started", `"properties":{"video_id":"v%d","ids":["v98","v99"],"position":0}`, video)
		track("timestamp", "Video Resumed", `"properties":{"video_ids":["v%d","v99"],"position":1.5}`, video)
		track("originalTimestamp", "Video Exited", `"properties":{"video_id":"v%d"},"player":{"position":12.5}`, video)
		a.did(video, "exposure", 1)
		a.did(video+1, "exposure", 1)
		a.did(video, "play", 1)
		a.reached(video, 12_500)
	})
}

func TestFieldsUnderSeveralNames(t *testing.T) {
	want := events.Fields{
		EventID: "messageId", TS: "timestamp | originalTimestamp", UserID: "userId | anonymousId", Type: "event",
		VideoID: "properties.video_id | properties.video_ids.0 | properties.ids", PositionMS: "player.position | properties.position",
	}
	guessed := renamingApp().check(t, `fields.video_id doubtful "Videos Shown" events have only "properties.ids"`, "fields.video_id doubtful queue",
		`fields.user_id guessed only "anonymousId"`, `fields.ts guessed only "originalTimestamp"`, "ignore_types doubtful Post Shared")
	// The rest is guessed just as well when the user gives the alternatives.
	given := renamingApp().checkFrom(t, events.Mapping{Fields: want}, "position_unit guessed advances", "position_types guessed slot", "repeats.rekey absent keyed by")
	if guessed.Fields != want || given.Fields != want {
		t.Errorf("guessed %+v\nkept    %+v\nwant    %+v", guessed.Fields, given.Fields, want)
	}
}

func TestImpressionsInAListAndPlaysUnderAnID(t *testing.T) {
	m := newApp(false, func(a *app, video int) {
		const common = `"event_id":"$id","ts":"$time","user_id":"$user"`
		a.send(a.event(`{`+common+`,"type":"Videos Shown","ids":["v%d","v%d"]}`, video, video+1))
		a.send(a.event(`{`+common+`,"type":"Video Started","video_id":"v%d"}`, video))
		a.did(video, "exposure", 1)
		a.did(video+1, "exposure", 1)
		a.did(video, "play", 1)
	}).check(t, `fields.video_id guessed "Videos Shown" events have only "ids"`)
	if m.Fields.VideoID != "video_id | ids" {
		t.Errorf("the video is %q", m.Fields.VideoID)
	}
}

func TestAlternativesThatWouldMisleadAreLeftOut(t *testing.T) {
	sample := records(`{$,"batch":[{"type":"play","video_id":#,"anonymousId":"a"}]}`,
		`"userId":"u","ts":1766000000000`, `"userId":"u","ts":1766000000000`, `"time":1766000000`)
	if _, m, _ := propose(t, events.Mapping{}, sample); m.Fields.UserID != "userId" || m.Fields.TS != "ts" {
		t.Errorf("guessed %+v", m.Fields)
	}
}

func TestAnAlternativeMustNameTheTablesVideos(t *testing.T) {
	for ids, want := range map[string]string{`["bb","aa"]`: "video_id | ids", `["x","y"]`: "video_id"} {
		d := draftOf(configs.Defaults(), columns("id* varchar aa bb", "author int 5 6"),
			records(`{"ts":1766000000000,$}`, `"type":"play","video_id":"aa"`, `"type":"impression","ids":`+ids))
		open := slices.Contains(d.Open(), "events.topics[app].fields.video_id")
		if got := d.config.Events.Topics[0].Fields.VideoID; got != want || open != (want == "video_id") {
			t.Errorf("with the ids %s the video is %q, and %v is open", ids, got, d.Open())
		}
	}
}
