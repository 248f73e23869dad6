package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"freshet/internal/testing/testbed"
	"freshet/pipelines/jobs/importer"
)

func TestAKilledImportResumes(t *testing.T) {
	t.Parallel()
	const rows, live = 150_000, 20_000
	// The live events push all that the killed run wrote out of the look-back, so only the import itself can prevent a double.
	d := testbed.Deploy(t, map[string]string{"events.repeats.max_ids": "1000"})
	d.Heavy = true
	d.Start()
	d.Post("/v1/videos", `{"id":"7","author_id":"a"}`)
	log, file := d.Log(), filepath.Join(t.TempDir(), "log.csv")
	var text strings.Builder
	text.WriteString("ts,video_id,type,event_id\n")
	for i := range rows / 2 {
		fmt.Fprintf(&text, "2022-04-24 15:05:41,7,play,\n2022-04-24 15:05:41,7,play,m%d\n", i)
	}
	text.WriteString("2022-04-24 15:05:42,7,play,m0\n")
	check(t, os.WriteFile(file, []byte(text.String()), 0o600))
	command := []string{"import", "events", file, "--shift-to-now", "--json"}

	p := d.Spawn(command...)
	for written := int64(0); written < 10_000; time.Sleep(time.Millisecond) {
		check(t, p.Alive())
		ends, err := log.Ends(t.Context(), log.Topics.Events)
		check(t, err)
		written = 0
		for _, end := range ends {
			written += end
		}
	}
	p.Kill()
	d.Wait()
	part := plays(d, "7")
	if part == 0 || part >= rows {
		t.Fatalf("the killed import wrote %d events", part)
	}
	var traffic []string
	for i := range live {
		traffic = append(traffic, fmt.Sprintf(`{"ts":%d,"video_id":"7","type":"play","event_id":"live%d"}`, time.Now().UnixMilli(), i))
	}
	for lines := range slices.Chunk(traffic, 5000) {
		d.Post("/v1/events", lines...)
	}

	var s importer.Summary
	check(t, json.Unmarshal([]byte(d.Run(command...)), &s))
	if tally := d.Wait().Events; plays(d, "7") != rows+live || tally.Repeats != 0 || s.Resumed != part || s.Written != rows || s.Repeats != 1 {
		t.Errorf("killed at %d; the video has %d plays, and the status %+v\n%s", part, plays(d, "7"), tally, s)
	}
	if _, err := d.Try(command...); !strings.Contains(fmt.Sprint(err), "already imported from") {
		t.Errorf("a third run gave %v", err)
	}
}

func TestImportsAtTheSameMomentCountOnce(t *testing.T) {
	t.Parallel()
	const rows = 20_000
	d := testbed.Deploy(t, nil)
	d.Start()
	d.Post("/v1/videos", `{"id":"7","author_id":"a"}`)
	file := filepath.Join(t.TempDir(), "log.jsonl")
	check(t, os.WriteFile(file, []byte(strings.Repeat(event(time.Now(), "7", "play")+"\n", rows)), 0o600))
	first, second := d.Spawn("import", "events", file), d.Spawn("import", "events", file)
	if errs := []error{first.Wait(), second.Wait()}; !slices.Contains(errs, nil) {
		t.Fatalf("both failed:\n%s%s", first.Output(), second.Output())
	}
	d.Wait()
	if got := plays(d, "7"); got != rows {
		t.Errorf("got %d plays", got)
	}
}
