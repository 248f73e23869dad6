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
	text, err := os.ReadFile(filepath.Join(testbed.Root(), "configs/kuairand.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	opts := Options{Path: testbed.Data(t, "kuairand/"+file), ShiftToNow: true, Now: func() time.Time { return now }}
	k := koanf.New(".")
	if err := errors.Join(k.Load(rawbytes.Provider(text), yaml.Parser()), k.Unmarshal("videos", &opts.Videos), k.Unmarshal("events", &opts.Events)); err != nil {
		t.Fatal(err)
	}
	return opts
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
