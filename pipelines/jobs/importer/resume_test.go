package importer

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"freshet/internal/testing/testbed"
	"freshet/sources/events"
)

func TestAnInterruptedImportWritesWhatAWholeOneDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	// Rows give several lines, some have ids of their own, some are repeats, and the last is a stray.
	text := []string{"ts,video_id,type,liked,id"}
	for range batchItems {
		id := []string{"", fmt.Sprint(random.IntN(batchItems))}[random.IntN(2)]
		text = append(text, fmt.Sprintf(`1650812741000,"[1,2]",click,%d,%s`, random.IntN(2), id))
	}
	opts := fileOf(t, strings.Join(append(text, "2022-05-04,1,click,0,\n"), "\n"))
	opts.ShiftToNow, opts.Events = true, events.Mapping{Fields: events.Fields{EventID: "id"}, Flags: map[string]string{"like": "liked"}}
	whole := &memoryLog{}
	want, err := Events(t.Context(), whole, opts)
	if err != nil || want.Repeats == 0 || want.Rejected != 1 {
		t.Fatal(err, want)
	}

	const live = `{"ts":1650812741000,"video_id":"1","type":"click","event_id":"live"}`
	log := &memoryLog{lands: func() bool { return random.IntN(2) == 0 }}
	for _, failAt := range []int{2, 1, 1} {
		log.failAt = log.writes + failAt
		_, err := Events(t.Context(), log, opts)
		wantError(t, err, "broker is down", "resumes")
		log.events = append(log.events, []byte(live), []byte("\xf5 not JSON"))
		opts.Now = func() time.Time { return now.AddDate(0, 1, 0) }
	}
	landed := int64(len(log.events) - 6)
	got, err := Events(t.Context(), log, opts)
	if err != nil || got.Resumed != landed || got.Written != want.Written || got.ShiftHours != want.ShiftHours {
		t.Fatalf("%v, with %d landed\n%s", err, landed, got)
	}
	sorted := func(l *memoryLog) (lines []string) {
		for _, line := range l.events {
			if line[0] == '{' && string(line) != live {
				lines = append(lines, string(line))
			}
		}
		slices.Sort(lines)
		return lines
	}
	if !slices.Equal(sorted(log), sorted(whole)) {
		t.Errorf("wrote %d events that differ from the %d of a whole import", len(sorted(log)), len(whole.events))
	}
	if _, err := Events(t.Context(), log, opts); !errors.Is(err, ErrImported) {
		t.Errorf("after it had finished: %v", err)
	}
}

func TestWhatCannotBeResumedIsRefusedWithTheCause(t *testing.T) {
	text := header + clicks(batchItems+1, "2026-12-24 08:00")
	for cause, change := range map[string]func(*memoryLog, *Options){
		"bytes differ":    func(_ *memoryLog, o *Options) { *o = fileOf(t, strings.ReplaceAll(text, ",", ";")) },
		"has grown":       func(_ *memoryLog, o *Options) { *o = fileOf(t, text+clicks(1, "2026-12-24 09:00")) },
		"another mapping": func(_ *memoryLog, o *Options) { o.Events.PlayUnit = "s" },
		"--time-zone":     func(_ *memoryLog, o *Options) { o.TimeZone = "+08:00" },
		"no longer holds": func(l *memoryLog, _ *Options) { l.start = 1 },
		"created again":   func(l *memoryLog, _ *Options) { l.id = "another" },
	} {
		log, opts := &memoryLog{failAt: 2}, fileOf(t, text)
		_, err := Events(t.Context(), log, opts)
		wantError(t, err, "broker is down")
		change(log, &opts)
		_, err = Events(t.Context(), log, opts)
		wantError(t, err, cause, "that part twice")
		opts.Again = true
		if s, err := Events(t.Context(), log, opts); err != nil || s.Resumed != 0 || int64(len(log.events)) != batchItems+s.Rows {
			t.Errorf("%s, then --again: %v, and the log has %d events", cause, err, len(log.events))
		}
	}
}

func TestAgainCountsEverythingOnceMoreAndResumesToo(t *testing.T) {
	const own, each = "1650812741000,7,click,m1\n", batchItems + 1
	log, opts := &memoryLog{}, fileOf(t, "ts,video_id,type,event_id\n"+own+strings.Repeat("1650812741000,7,click,\n", each-1)+own)
	again := opts
	again.Again = true
	_, err := Events(t.Context(), log, opts)
	testbed.Check(t, err)
	log.failAt = log.writes + 2
	_, err = Events(t.Context(), log, again)
	wantError(t, err, "broker is down")
	_, err = Events(t.Context(), log, opts)
	wantError(t, err, "a repeat", "--again resumes it")
	for range 2 { // the first resumes, and the second is a third import
		_, err = Events(t.Context(), log, again)
		testbed.Check(t, err)
	}
	distinct := map[string]bool{}
	for _, line := range log.events {
		distinct[string(line)] = true
	}
	if len(log.events) != 3*each || len(distinct) != 3*each {
		t.Errorf("got %d events with %d ids, want %d", len(log.events), len(distinct), 3*each)
	}
}

func TestASuspendedRunStopsOnceAnotherHasTakenOver(t *testing.T) {
	const rows = 3 * batchItems
	log, opts := &memoryLog{}, fileOf(t, header+clicks(rows, "1650812741000"))
	clock := now
	opts.Now = func() time.Time { return clock }
	log.before = func() {
		log.before, clock = nil, now.Add(5*time.Hour)
		_, err := Events(t.Context(), log, opts)
		testbed.Check(t, err)
	}
	if _, err := Events(t.Context(), log, opts); !errors.Is(err, errOvertaken) {
		t.Errorf("got %v", err)
	}
	// The write that was under way has the ids and keys of its copies.
	if len(log.events) != rows+batchItems || !slices.Equal(log.keys[rows:], log.keys[:batchItems]) || log.keys[0] == log.keys[1] {
		t.Errorf("got %d events", len(log.events))
	}
}

func TestAFileThatTheReleaseImportedIsKnown(t *testing.T) {
	// The release ignored the id, rejected the list and the position, and read the date through its fallback.
	opts := fileOf(t, `{"ts":"24.04.2022 23:05:41","video_id":7,"type":"like","event_id":"m1"}
{"ts":1650812741000,"video_id":[1,2],"type":"click"}
{"ts":1650812741000,"video_id":1,"type":"click","position_ms":-1}
{"ts":1650812741000,"video_id":7.31235E+18,"type":"click"}`)
	opts.TimeZone = "+08:00"
	var sum fingerprint
	sum.add([]byte(`{"ts":1650812741000,"video_id":"7","type":"like"}` + "\n" + `{"ts":1650812741000,"video_id":"7312350000000000000","type":"click"}` + "\n"))
	const started = `{"format":1,"source":"old.jsonl","started":"2026-12-01T00:00:00Z"`
	for stored, want := range map[string]string{
		started + `,"finished":"2026-12-01T00:00:01Z"}`: "already imported from old.jsonl",
		started + `}`: "was interrupted or is still running; --again imports them all and counts that part twice",
	} {
		log := &memoryLog{memory: map[string][]byte{sum.key(): []byte(stored)}}
		_, err := Events(t.Context(), log, opts)
		wantError(t, err, want)
		if _, err := Events(t.Context(), log, fileOf(t, header+clicks(1, "1650812741000"))); err != nil || len(log.events) != 1 {
			t.Errorf("another file gave %v, and the log has %d events", err, len(log.events))
		}
	}
}
