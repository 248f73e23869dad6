package importer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/pipelines/jobs/export"
	"freshet/sinks/archive"
	"freshet/sinks/archive/archivetest"
	"freshet/sources/events"
)

// memoryHistory is a HistoryStore that can fail one write.
type memoryHistory struct {
	memoryLog
	name    string
	entries []archive.Entry
}

func (h *memoryHistory) Name() string { return h.name }

func (h *memoryHistory) Merge(_ context.Context, entries []archive.Entry) error {
	if h.writes++; h.writes == h.failAt {
		return errors.New("the archive is down")
	}
	h.entries = append(h.entries, entries...)
	return nil
}

func TestHistoryAsPeopleSaveIt(t *testing.T) {
	at := time.Date(2026, 11, 13, 8, 0, 0, 0, time.UTC).UnixMilli()
	want := []archive.Entry{{User: "7", Watch: video.Reported("a", 1500, at)}, {User: "ann", Watch: video.Reported("9", 0, at)}}
	for name, text := range map[string]string{
		"plain":       fmt.Sprintf("user_id,video_id,position_ms,ts\n7,a,1500,%d\nann,9,0,%[1]d\n", at),
		"spreadsheet": "Old store;;;\r\n\r\nTS;Position_MS;Video_ID;User_ID;note\r\n13/11/2026 08:00;1500;a;7.0;x\r\n;;;;\r\n13/11/2026 08:00;0;9;ann;\r\n",
		"JSON Lines":  fmt.Sprintf(`{"user_id":7,"video_id":"a","position_ms":1500,"ts":%d}`+"\n"+`{"user_id":"ann","video_id":9,"position_ms":0,"ts":"2026-11-13T08:00:00Z"}`, at),
	} {
		var store memoryHistory
		if s, err := History(t.Context(), &store, fileOf(t, text)); err != nil || s.Written != 2 || s.Rejected != 0 || !slices.Equal(store.entries, want) {
			t.Errorf("%s: %v: %+v\n%v", name, err, store.entries, s)
		}
	}

	var store memoryHistory
	opts := fileOf(t, fmt.Sprintf("uid,vid,at,seconds\n7,a,%d,1.5\n", at/1000))
	opts.Events = events.Mapping{Fields: events.Fields{UserID: "uid", VideoID: "vid", TS: "at", PositionMS: "seconds"}, TimeUnit: "s", PositionUnit: "s"}
	if _, err := History(t.Context(), &store, opts); err != nil || !slices.Equal(store.entries, want[:1]) {
		t.Errorf("with a mapping: %v: %+v", err, store.entries)
	}
}

func TestBadHistory(t *testing.T) {
	const header = "user_id,video_id,position_ms,ts\n"
	opts := fileOf(t, header+"7,a,5,2026-12-01\n,a,5,2026-12-01\n7,,5,2026-12-01\n7,a,,2026-12-01\n7,a,-5,2026-12-01\n7,a,5,2027-12-01\n7,b,5,2020-01-01\n")
	opts.Retention = 365 * 24 * time.Hour
	s, err := History(t.Context(), new(memoryHistory), opts)
	if testbed.Check(t, err); s.Written != 1 || s.Rejected != 5 || s.Expired != 1 {
		t.Fatal(s)
	}
	for i, name := range []string{"user_id", "video_id", "position_ms", "position_ms", "ts"} {
		if r := s.Rejections[i]; r.Line != i+3 || !strings.Contains(r.Error, name) {
			t.Errorf("%v does not name %s", r, name)
		}
	}
	for text, cause := range map[string]string{
		"user_id,video_id,ts\n7,a,2026-12-01\n": "position_ms", header: "no rows", header + "7,a,5,01/02/2026\n": "--date-order",
	} {
		_, err := History(t.Context(), new(memoryHistory), fileOf(t, text))
		wantError(t, err, cause)
	}
}

func TestAnImportOfHistoryResumes(t *testing.T) {
	const rows = 3*batchItems + 5
	var text strings.Builder
	for i := range rows {
		fmt.Fprintf(&text, `{"user_id":%d,"video_id":1,"position_ms":5,"ts":%d}`+"\n", i, now.UnixMilli())
	}
	opts, clock := fileOf(t, text.String()), now
	opts.Now = func() time.Time { clock = clock.Add(saveEvery); return clock }
	store := &memoryHistory{memoryLog: memoryLog{failAt: 3}}
	_, err := History(t.Context(), store, opts)
	wantError(t, err, "the archive is down", "resumes")

	other := &memoryHistory{memoryLog: memoryLog{memory: map[string][]byte{}}, name: "another archive"}
	for key, value := range store.memory {
		other.memory[key] = value
	}
	if s, err := History(t.Context(), other, opts); err != nil || s.Resumed != 0 || len(other.entries) != rows {
		t.Errorf("into another archive: %v: %v", err, s)
	}
	s, err := History(t.Context(), store, opts)
	if err != nil || s.Resumed != 2*batchItems || s.Written != rows || !slices.Equal(store.entries, other.entries) {
		t.Errorf("%v: %d entries: %v", err, len(store.entries), s)
	}
	if s, err := History(t.Context(), store, opts); err != nil || s.Resumed != 0 {
		t.Errorf("after the end: %v: %v", err, s)
	}
}

func newArchive(t *testing.T) archive.Archive {
	a := testbed.Archive(t)
	testbed.Eventually(t, func() error { return archivetest.Ping(t.Context(), a) })
	return a
}

func TestAnExportImportsAsItWas(t *testing.T) {
	a, at := newArchive(t), now.UnixMilli()
	var want, erased []archive.Entry
	for i, id := range []string{"=1+1", "'quoted", "'=x", " a", "a;b", `a"b`, "a\nb", "007", "夜市", "-1"} {
		want = append(want, archive.Entry{User: id, Watch: video.Reported(id, int64(i), at)})
		erased = append(erased, archive.Erasure(id, at-5))
		testbed.Check(t, a.Erase(t.Context(), id, at-5))
		testbed.Check(t, a.Put(t.Context(), []archive.Entry{
			{User: id, Watch: video.Reported(id, 99, at-1)}, want[i], {User: id, Watch: video.Seen.At("clicked", at)},
		}))
	}
	same := func(got, want []archive.Entry) bool {
		return len(got) == len(want) && !slices.ContainsFunc(want, func(e archive.Entry) bool { return !slices.Contains(got, e) })
	}
	exported := func(format string, erasures bool) Options {
		var text strings.Builder
		_, err := export.Write(t.Context(), a, &text, export.Options{Format: format, Readers: 3, Erasures: erasures})
		testbed.Check(t, err)
		return fileOf(t, text.String())
	}
	for _, format := range []string{export.CSV, export.JSONLines} {
		var store memoryHistory
		if s, err := History(t.Context(), &store, exported(format, false)); err != nil || !same(store.entries, want) {
			t.Errorf("%s: %v: %v\n got %#v", format, err, s, store.entries)
		}
	}
	for _, id := range []string{"u7 ", "712.0", "null", "[2024]"} { // CSV would not keep these as they are
		erased = append(erased, archive.Erasure(id, at))
		testbed.Check(t, a.Erase(t.Context(), id, at))
	}
	file, err := OpenErasures(t.Context(), exported(export.JSONLines, true))
	testbed.Check(t, err)
	var got []archive.Entry
	testbed.Check(t, file.Each(t.Context(), func(e archive.Entry) error { got = append(got, e); return nil }))
	if file.Close(); !same(got, erased) {
		t.Errorf("the erasures are %#v", got)
	}
}

func TestOneBadErasureRefusesTheFile(t *testing.T) {
	for text, cause := range map[string]string{"user_id,ts\n7,2026-12-01\n8,soon\n": "line 3", "user_id\n7\n": "ts", "user_id,ts\n,2026-12-01\n": "user_id"} {
		_, err := OpenErasures(t.Context(), fileOf(t, text))
		wantError(t, err, cause)
	}
}

func TestAnImportBringsNoErasedUserBack(t *testing.T) {
	a, erased := newArchive(t), now.Add(-time.Hour)
	testbed.Check(t, a.Erase(t.Context(), "gone", erased.UnixMilli()))
	opts := fileOf(t, fmt.Sprintf("ts,user_id,video_id,type,event_id\n%d,gone,1,like,x\n%[1]d,here,1,like,y\n%d,gone,2,like,z\n", erased.UnixMilli(), now.UnixMilli()))
	opts.Archive = a
	var log memoryLog
	s, err := Events(t.Context(), &log, opts)
	if testbed.Check(t, err); s.Erased != 1 || s.Written != 3 || strings.Contains(string(log.events[0])+log.keys[0], "gone") || !strings.Contains(string(log.events[2]), "gone") {
		t.Errorf("%v\n%s", s, log.events)
	}
	opts = fileOf(t, "ts,user_id,video_id,type\n2022-04-24,gone,1,like\n")
	opts.Archive, opts.ShiftToNow, opts.Now = a, true, func() time.Time { return now.Add(24 * time.Hour) }
	if s, err := Events(t.Context(), new(memoryLog), opts); err != nil || s.Erased != 1 {
		t.Errorf("shifted past the erasure: %v: %v", err, s)
	}

	opts = fileOf(t, "id,age\ngone,30\nhere,40\n")
	opts.Archive = a
	for written, want := range map[time.Time]int64{erased.Add(-time.Minute): 1, erased.Add(time.Minute): 0} {
		testbed.Check(t, os.Chtimes(opts.Path, written, written))
		if s, err := Features(t.Context(), nil, video.ImportedUserKind, opts); err != nil || s.Erased != want {
			t.Errorf("a file of %v: %v: %v", written, err, s)
		}
	}
}
