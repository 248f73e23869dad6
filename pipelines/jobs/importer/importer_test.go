package importer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/sources/events"
	"freshet/sources/videos"
)

var now = time.Date(2026, 12, 25, 12, 30, 0, 0, time.UTC)

// memoryLog is a Log of one partition that can fail one write of events.
type memoryLog struct {
	videos []video.Video
	events [][]byte
	keys   []string
	memory map[string][]byte
	id     string
	start  int64
	writes int
	// Of the write numbered failAt, only the events for which lands is true arrive.
	failAt int
	lands  func() bool
	// before, if set, is called before each write.
	before func()
}

func (l *memoryLog) PutVideos(_ context.Context, list []video.Video) error {
	l.videos = append(l.videos, list...)
	return nil
}

func (l *memoryLog) PutEvents(_ context.Context, batch []kafka.Event) error {
	if len(l.memory) == 0 {
		return errors.New("events came before their receipt")
	}
	if l.before != nil {
		l.before()
	}
	l.writes++
	for _, e := range batch {
		if l.writes != l.failAt || l.lands != nil && l.lands() {
			l.events, l.keys = append(l.events, e.Line), append(l.keys, string(e.Key))
		}
	}
	if l.writes == l.failAt {
		return errors.New("broker is down")
	}
	return nil
}

func (l *memoryLog) Extent(context.Context) (Extent, error) {
	return Extent{ID: l.id, Starts: []int64{l.start}, Ends: []int64{int64(len(l.events))}}, nil
}

func (l *memoryLog) ScanEvents(_ context.Context, _ int32, start, end int64, visit func([]byte)) error {
	for _, line := range l.events[start:end] {
		visit(line)
	}
	return nil
}

func (l *memoryLog) Recall(context.Context, string) (map[string][]byte, error) { return l.memory, nil }

// plain returns the events without the ids that the import gave them.
func (l *memoryLog) plain() (lines []string) {
	for _, line := range l.events {
		lines = append(lines, givenID.ReplaceAllString(string(line), ""))
	}
	return lines
}

var givenID = regexp.MustCompile(`,"event_id":"[\w-]{17,}"|"event_id":"[\w-]{17,}",`)

func (l *memoryLog) Remember(_ context.Context, key string, value []byte) error {
	if l.memory == nil {
		l.memory = map[string][]byte{}
	}
	l.memory[key] = value
	return nil
}

// fileOf returns the options that import text at the fixed time.
func fileOf(t *testing.T, text string) Options {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Options{Path: path, Now: func() time.Time { return now }}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
}

const header = "ts,video_id,type\n"

func clicks(n int, ts string) string { return strings.Repeat(ts+",7,click\n", n) }

func TestEvents(t *testing.T) {
	opts := fileOf(t, "Time;Video ID;Liked;ms\n"+
		"25.12.2026 13:00;7,0;yes;1500,0\n"+
		"soon;7;no;0\n"+
		"2026-12-18T13:00:00Z;8;0;0\n"+ // the first instant of the retention
		"2026-12-18T12:59:59Z;8;1;0\n"+
		"2026-12-25T12:41:00Z;8;0;0\n")
	opts.TimeZone = "Europe/Berlin"
	opts.Events = events.Mapping{Fields: events.Fields{TS: "time", PlayMS: "ms"}, Type: "exposure", Flags: map[string]string{"like": "liked", "play": "ms"}}
	var done, total int64
	opts.Progress = func(d, all int64) {
		if d < done {
			t.Errorf("progress fell from %d to %d", done, d)
		}
		done, total = d, all
	}
	log := &memoryLog{}
	s, err := Events(t.Context(), log, opts)
	var rejected []int
	for _, r := range s.Rejections {
		rejected = append(rejected, r.Line)
	}
	if err != nil {
		t.Fatal(err)
	}
	if got, want := log.plain()[1], `{"ts":1798200000000,"video_id":"7","type":"play","play_ms":1500}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if !slices.Equal(rejected, []int{3, 6}) || done == 0 || done != total {
		t.Errorf("rejected lines %v; progress %d of %d", rejected, done, total)
	}
	for _, want := range []string{"6 events from 5 rows: 3 accepted, 2 rejected", "exposure 3, like 2, play 1",
		"2026-12-18T12:59:59Z to 2026-12-25T12:00:00Z", "2 events are older", "--shift-to-now", `line 3: time "soon" is `} {
		if !strings.Contains(s.String(), want) {
			t.Errorf("the summary lacks %q:\n%s", want, s)
		}
	}
}

func TestNestedTimeInAnotherSpelling(t *testing.T) {
	opts := fileOf(t, `{"at":{"time":"01/02/2024 08:00"},"video_id":1,"type":"click"}`)
	opts.Events.Fields.TS, opts.DateOrder = "at.time", "dmy"
	if s, err := Events(t.Context(), &memoryLog{}, opts); err != nil || !s.Last.Equal(time.Date(2024, 2, 1, 8, 0, 0, 0, time.UTC)) {
		t.Errorf("got %v, %v", s.Last, err)
	}
}

func TestShift(t *testing.T) {
	const old = "2022-05-08T15:52:10Z"
	for name, c := range map[string]struct {
		rows     string
		rejected int64
	}{
		"old log":             {clicks(1, "2022-04-25T00:00:00Z") + clicks(1, old), 0},
		"two years apart":     {clicks(1, "2020-04-25T00:00:00Z") + clicks(1, old), 0},
		"future log":          {clicks(2, "2030-01-01T00:52:10Z"), 0},
		"log that spans now":  {clicks(300, "2026-12-25T12:00:00Z") + clicks(50, "2026-12-25T13:00:00Z") + clicks(1, "2026-12-25T14:52:10Z"), 0},
		"far future":          {clicks(1, old) + clicks(1, "2099-01-01T00:00:00Z"), 1},
		"wrong units":         {clicks(1, old) + clicks(1, "1650812741") + clicks(2, "1650812741436000"), 3},
		"years later":         {clicks(3, old) + clicks(1, "2025-01-01T00:00:00Z"), 1},
		"weeks later":         {clicks(200, old) + clicks(1, "2022-05-30T00:00:00Z") + clicks(1, "2022-06-30T00:00:00Z"), 2},
		"a fast clock":        {clicks(200, "2026-12-25T09:52:10Z") + clicks(1, "2026-12-25T20:00:00Z"), 1},
		"shifted before 2000": {clicks(1, old) + clicks(2, "2100-01-01T00:52:10Z"), 1},
	} {
		opts := fileOf(t, header+c.rows)
		opts.ShiftToNow = true
		s, err := Events(t.Context(), &memoryLog{}, opts)
		if last := s.Last.Format(time.RFC3339); err != nil || last != "2026-12-25T11:52:10Z" || s.Rejected != c.rejected {
			t.Errorf("%s: %v\n%s", name, err, s)
		}
	}
}

func TestRepeatNeedsAgain(t *testing.T) {
	log := &memoryLog{}
	const a, b = "1650812741000,7,click\n", "1650812742000,8,like\n"
	if _, err := Events(t.Context(), log, fileOf(t, header+a+b)); err != nil {
		t.Fatal(err)
	}
	same := fileOf(t, `{"type":"like","video_id":8,"ts":"2022-04-24T15:05:42Z"}`+"\n"+`{"ts":1650812741000,"video_id":"7","type":"click"}`)
	same.ShiftToNow = true
	_, err := Events(t.Context(), log, same)
	wantError(t, err, "at 2026-12-25T12:30:00Z", "--again")
	if !errors.Is(err, ErrImported) || len(log.events) != 2 {
		t.Fatalf("got %v and %d events", err, len(log.events))
	}
	same.Again = true
	for _, opts := range []Options{same, fileOf(t, header+a+b+a+a)} {
		if _, err := Events(t.Context(), log, opts); err != nil {
			t.Error(err)
		}
	}
	if len(log.events) != 8 {
		t.Errorf("got %d events, want 8", len(log.events))
	}
}

func TestEnvelopes(t *testing.T) {
	mapping := events.Mapping{
		Each: "batch", Fields: events.Fields{EventID: "id", VideoID: "props.ids"}, IgnoreTypes: []string{"open"}, Attrs: map[string]string{"bot": "bot"},
	}
	const shown = `{"id":"m1","type":"exposure","props":{"ids":["1",{},"2"]}}`
	const batch = `[` + shown + `,{"type":"open"},{"id":"m2","type":"click","props":"{\"ids\":1}"}]`
	quoted := func(cell string) string { return `"` + strings.ReplaceAll(cell, `"`, `""`) + `"` }
	for name, text := range map[string]string{
		"JSON Lines": "\n" + `{"ts":1650812741000,"user_id":"u","bot":false,"batch":` + batch + "}\n" +
			`[{"ts":1650812749000,"user_id":"u","id":"m2","type":"click","props":{"ids":"1"}}]`,
		"CSV": "ts,user_id,bot,batch,id,type,props\n1650812741000,u,FALSE," + quoted(batch) + ",,,\n" +
			"1650812749000,u,,,m2,click," + quoted(`{"ids":"1"}`) + "\n",
	} {
		opts, log := fileOf(t, text), &memoryLog{}
		opts.Events = mapping
		s, err := Events(t.Context(), log, opts)
		for _, want := range []string{"3 events from 2 rows: 3 accepted, 1 rejected, 1 ignored, 1 repeated.", "click 1, exposure 2", "line 2, element 1, video 2: "} {
			if err != nil || !strings.Contains(s.String(), want) {
				t.Fatalf("%s: %v; the summary lacks %q:\n%s", name, err, want, s)
			}
		}
		if last := string(log.events[2]); !strings.Contains(last, `"event_id":"m2"`) || !strings.Contains(last, `"attrs":{"bot":false}`) || log.keys[2] != "u" {
			t.Errorf("%s: wrote %s under the key %q", name, last, log.keys[2])
		}
	}
}

func TestOnlyAnUnmappedFileHasCanonicalIDs(t *testing.T) {
	text := "ts,video_id,type,event_id,attrs\n" + strings.Repeat(`1650812741000,"[1,2]",click,m1,"{""page"":""home""}"`+"\n", 2)
	unmapped, mapped := fileOf(t, text), fileOf(t, text)
	unmapped.Events.TimeZone, mapped.Events.TypeValues = "Asia/Shanghai", map[string]string{"tap": "click"}
	for want, opts := range map[int]Options{2: unmapped, 4: mapped} {
		log := &memoryLog{}
		if _, err := Events(t.Context(), log, opts); err != nil || len(log.events) != want || strings.Contains(log.plain()[0], `"home"`) != (want == 2) {
			t.Errorf("got %q, %v; want %d events", log.events, err, want)
		}
	}
}

func TestTimesAndRoundedIDs(t *testing.T) {
	rows := [][2]string{{"2026-12-24 03:06:33", "1"}, {"2026-12-24 03:06:33 UTC", "1"}, {"2026-12-24 11:06:33 +0800", "1"}, {"2026-12-24 03:06:33", "7.31235E+18"}}
	for head, row := range map[string]string{header: "%s,%s,click\n", "\n": `{"ts":%q,"video_id":%s,"type":"click"}` + "\n"} {
		for _, r := range rows {
			head += fmt.Sprintf(row, r[0], r[1])
		}
		s, err := Events(t.Context(), &memoryLog{}, fileOf(t, head))
		want := time.Date(2026, 12, 24, 3, 6, 33, 0, time.UTC)
		if err != nil || s.Accepted != 3 || !s.First.Equal(want) || !s.Last.Equal(want) || s.Rejected != 1 || s.Rejections[0].Line != 5 {
			t.Errorf("%v\n%s", err, s)
		}
	}
}

func TestFaultOfTheFileWritesNothing(t *testing.T) {
	good := clicks(batchItems+1, "1650812741000")
	for text, want := range map[string]string{
		good:                                    "no header",
		header:                                  "no rows",
		header + clicks(2, "2030-01-01"):        "no row was accepted, of 2; line 2",
		header + good + clicks(1, "01/02/2024"): `line 4003: ts "01/02/2024" is an ambiguous date`,
		header + good + "1,1.000,click\n":       "--decimal-mark",
	} {
		log := &memoryLog{}
		_, err := Events(t.Context(), log, fileOf(t, text))
		wantError(t, err, want)
		if len(log.events)+len(log.memory) > 0 {
			t.Errorf("%s: something was written", want)
		}
	}
	log := &memoryLog{}
	_, err := Videos(t.Context(), log, fileOf(t, "id,author_id,published_at\n"+strings.Repeat("1,2,\n", batchItems)+"1,2,01/02/2024\n"))
	wantError(t, err, "line 4002", "--date-order")
	if len(log.videos) > 0 {
		t.Error("videos were written")
	}
}

func TestVideos(t *testing.T) {
	opts := fileOf(t, "id,author_id,published_at,colour\n1.0,9,2022-04-10,red\n2,9,2022-04-09 23:15,\n3,9,,\n4,,,\n5,9,2099-01-01,\n")
	opts.ShiftToNow, opts.Videos = true, videos.Mapping{Fields: videos.Fields{Tags: "topics"}}
	log := &memoryLog{}
	s, err := Videos(t.Context(), log, opts)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, v := range log.videos[:3] {
		got = append(got, v.ID+" "+v.PublishedAt.Format(time.DateTime))
	}
	if want := []string{"1 2026-12-25 11:00:00", "2 2026-12-25 10:15:00", "3 0001-01-01 00:00:00"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if s.Written != 4 || s.Rejected != 1 || s.Strays != 1 || fmt.Sprint(s.Missing, s.Ignored) != "[topics] [colour]" {
		t.Errorf("summary:\n%s", s)
	}
}

// pipeToStdin makes standard input a pipe for the test, and returns its other end.
func pipeToStdin(t *testing.T) *os.File {
	t.Helper()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	stdin := os.Stdin
	os.Stdin = r
	t.Cleanup(func() { os.Stdin, _, _ = stdin, w.Close(), r.Close() })
	return w
}

func TestStandardInput(t *testing.T) {
	w := pipeToStdin(t)
	if _, err := w.WriteString(header + clicks(3, "1650812741000")); errors.Join(err, w.Close()) != nil {
		t.Fatal(err)
	}
	if s, err := Events(t.Context(), &memoryLog{}, Options{Path: "-"}); err != nil || s.Written != 3 {
		t.Errorf("got %d events, %v", s.Written, err)
	}
}

func TestCancel(t *testing.T) {
	pipeToStdin(t) // and nothing ever comes
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, opts := range []Options{{Path: "-"}, fileOf(t, header+clicks(1, "1650812741000"))} {
		if _, err := Events(ctx, &memoryLog{}, opts); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v", opts.Path, err)
		}
	}
}
