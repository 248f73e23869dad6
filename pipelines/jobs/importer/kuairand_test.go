package importer

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/knadh/koanf/parsers/yaml"
	"github.com/knadh/koanf/providers/rawbytes"
	"github.com/knadh/koanf/v2"

	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sources/events"
)

// kuairand returns the options that import one of the data set's files by the shipped mapping.
func kuairand(t *testing.T, file string) Options {
	t.Helper()
	return withKuaiRandMapping(t, Options{Path: testbed.Data(t, "kuairand/"+file), ShiftToNow: true, Now: func() time.Time { return now }})
}

func withKuaiRandMapping(t *testing.T, opts Options) Options {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testbed.Root(), "configs/kuairand.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	k := koanf.New(".")
	if err := errors.Join(k.Load(rawbytes.Provider(text), yaml.Parser()), k.Unmarshal("videos", &opts.Videos), k.Unmarshal("events", &opts.Events)); err != nil {
		t.Fatal(err)
	}
	return opts
}

func TestKuaiRandsTabIsTheSurface(t *testing.T) {
	const columns, cells = "user_id,video_id,time_ms,is_click,is_like,is_comment,play_time_ms", "7,5,1650812741000,0,0,0,0"
	const line = `{"ts":1650812741000,"user_id":"7","video_id":"5","type":"exposure","position_ms":0`
	withTab := withKuaiRandMapping(t, fileOf(t, columns+",tab\n"+cells+",4\n"))
	wantLines(t, withTab, line+`,"attrs":{"surface":4}}`)
	wantLines(t, withKuaiRandMapping(t, fileOf(t, columns+"\n"+cells+"\n")), line+"}")

	// The first release's mapping had no surface, and so neither has the fingerprint of what it imported.
	var sum fingerprint
	sum.add([]byte(line + "}\n"))
	receipt := `{"format":1,"source":"log.csv","started":"2026-12-01T00:00:00Z","finished":"2026-12-01T00:00:01Z"}`
	_, err := Events(t.Context(), &memoryLog{memory: map[string][]byte{sum.key(): []byte(receipt)}}, withTab)
	wantError(t, err, "already imported from log.csv")
}

func TestKuaiRandCatalogue(t *testing.T) {
	log := &memoryLog{}
	s, err := Videos(t.Context(), log, kuairand(t, "videos.csv"))
	if err != nil || s.Rejected > 0 {
		t.Fatal(err, s)
	}
	authors := map[string]bool{}
	var noDuration, noTag int
	for _, v := range log.videos {
		authors[v.AuthorID] = true
		if v.DurationMS == 0 {
			noDuration++
		}
		if len(v.Tags) == 0 {
			noTag++
		}
	}
	if got, want := []int{len(log.videos), len(authors), noDuration, noTag}, []int{7583, 6510, 239, 96}; !slices.Equal(got, want) {
		t.Errorf("videos, authors, without duration, without tag: got %v, want %v", got, want)
	}
	if v := log.videos[0]; v.ID != "0" || v.DurationMS != 87433 || !v.Enabled {
		t.Errorf("the first video is %+v", v)
	}
}

func TestKuaiRandLog(t *testing.T) {
	log := &memoryLog{}
	s, err := Events(t.Context(), log, kuairand(t, "log.csv.gz"))
	if err != nil || s.Rejected > 0 || s.Accepted != 228_329 {
		t.Fatal(err, s)
	}
	// Recount what was written, as a worker reads it.
	decoder, err := events.NewDecoder(events.Mapping{}, video.BuiltinCounters())
	if err != nil {
		t.Fatal(err)
	}
	type pane struct {
		video  string
		minute int64
	}
	totals, panes, users := make([]int64, video.Builtin), map[pane]bool{}, map[string]bool{}
	for _, line := range log.events {
		e := decoder.Events(line, now.UnixMilli())[0]
		if e.Err != nil {
			t.Fatalf("%s: %v", line, e.Err)
		}
		for c, n := range e.Counts {
			totals[c] += n
		}
		panes[pane{string(e.VideoID), e.TS / 60_000}], users[string(e.UserID)] = true, true
	}
	want := []int64{228_329, 100_900, 206_066, 3_915, 579, 4_907_978_306}
	if !slices.Equal(totals, want) || len(panes) != 219_510 || len(users) != 25_156 {
		t.Errorf("got %v in %d panes from %d users", totals, len(panes), len(users))
	}
	if got := []int64{s.Events["exposure"], s.Events["click"], s.Events["play"], s.Events["like"], s.Events["comment"], s.PlayMS}; !slices.Equal(got, want) {
		t.Errorf("the summary has %v", got)
	}
}
