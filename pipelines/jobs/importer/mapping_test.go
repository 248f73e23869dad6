package importer

import (
	"slices"
	"strings"
	"testing"
	"time"

	"freshet/sources/events"
)

func wantLines(t *testing.T, opts Options, want ...string) Summary {
	t.Helper()
	log := &memoryLog{}
	s, err := Events(t.Context(), log, opts)
	if got := log.plain(); err != nil || !slices.Equal(got, want) {
		t.Errorf("%v\n got %s\nwant %s\n%s", err, got, want, s)
	}
	return s
}

func TestAnImportMayUseTheLocalZone(t *testing.T) {
	opts := fileOf(t, header+clicks(1, "2026-12-24 08:00"))
	opts.TimeZone = "Local"
	s, err := Events(t.Context(), &memoryLog{}, opts)
	if err != nil || !s.First.Equal(time.Date(2026, 12, 24, 8, 0, 0, 0, time.Local)) {
		t.Errorf("%v\n%s", err, s)
	}
}

func TestEveryColumnOfAFieldIsReadAlike(t *testing.T) {
	mapping := events.Mapping{
		Fields: events.Fields{TS: "sent | received", UserID: "user | guest", VideoID: "item | p.id | items", Type: "kind | action"},
		Flags:  map[string]string{"like": "liked | loved"}, Attrs: map[string]string{"bot": "robot | crawler"},
	}
	const start, end = `{"ts":1650812741000,"user_id":"5","video_id":"7","type":`, `,"attrs":{"bot":true}}`
	for _, text := range []string{
		"An export\nReceived;Guest;Items;Action;Loved;Crawler\n1 650 812 741 000;5.0;[7];click;yes;TRUE\n",
		"sent;received;user;guest;p;kind;liked;robot\nNaT;1650812741000;N/A;5;{\"id\":7};click;y;true\n",
		"sent | received,user | guest,item,kind,liked | loved,robot\n1650812741000,5.0,7.0,click,yes,true\n",
	} {
		opts := fileOf(t, text)
		opts.Events = mapping
		wantLines(t, opts, start+`"click"`+end, start+`"like"`+end)
	}
	opts := fileOf(t, "sent,item,kind,liked\n1650812741000,7,click,0\n")
	opts.Events = mapping
	_, err := Events(t.Context(), &memoryLog{}, opts)
	wantError(t, err, "lacks user | guest")
}

func TestAMalformedIDOrAttrsCellCostsNoRow(t *testing.T) {
	const row, line = "1650812741000,7,click,", `{"ts":1650812741000,"video_id":"7","type":"click"`
	opts := fileOf(t, "ts,video_id,type,event_id,attrs\n"+row+"1.23E+18,\n"+row+"\xe9,caf\xe9\n"+row+"1.234,\n")
	wantLines(t, opts, line+"}", line+"}", line+`,"event_id":"1.234"}`)
}

func TestTheSummaryNamesMappedColumnsThatAreMissing(t *testing.T) {
	opts := fileOf(t, "ts,video_id,type,crawler\n1650812741000,7,click,\n")
	opts.Events = events.Mapping{Fields: events.Fields{EventID: "messageId"}, Attrs: map[string]string{"bot": "robot | crawler", "page": ""}}
	if s := wantLines(t, opts, `{"ts":1650812741000,"video_id":"7","type":"click"}`); strings.Join(s.Missing, ", ") != "messageId, page" {
		t.Errorf("missing: %q", s.Missing)
	}
}
