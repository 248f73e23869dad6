package training

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"freshet/configs"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/pipelines/jobs/importer"
)

var check = testbed.Check

const (
	minute, hour, day = int64(60_000), int64(3600_000), int64(24 * 3600_000)

	everything = `
events:
  types: [share]
  attrs: {surface: surface}
stats:
  horizons: [1h, 24h, 7d, 30d, all]
  dimensions: {surface: [home, search]}
  of: [video, author, user]
  viewers: true
`
)

// began is the start of the tests' logs, at a midnight.
var began = time.Date(2024, 3, 1, 0, 0, 0, 0, time.UTC).UnixMilli()

func writeTemp(t testing.TB, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func settings(t testing.TB, yaml string) *configs.Config {
	config, err := configs.Load(configs.Sources{File: writeTemp(t, "freshet.yaml", yaml)})
	check(t, err)
	return &config
}

// jobOf returns the job that exports a file of canonical events, as JSON Lines.
func jobOf(t testing.TB, c *configs.Config, log, videos string) Job {
	j := Job{Features: *c.Features(nil), Priors: c.Index.Priors, DropIf: c.Events.DropIf, Output: filepath.Join(t.TempDir(), "out.jsonl")}
	j.File = importer.Options{Path: writeTemp(t, "log", log)}
	if videos != "" {
		j.Videos = writeTemp(t, "videos", videos)
	}
	return j
}

// row has a float64, a string or nil for each column.
type row map[string]any

func (r row) ts() int64 { return int64(r["ts"].(float64)) }

func (r row) text(name string) string {
	s, _ := r[name].(string)
	return s
}

// show gives some columns as text.
func (r row) show(t testing.TB, names ...string) string {
	var cells []string
	for _, name := range names {
		value, ok := r[name]
		if !ok {
			t.Fatalf("there is no column %s", name)
		}
		cells = append(cells, fmt.Sprint(value))
	}
	return strings.Join(cells, " ")
}

func isLabel(name string) bool { return strings.HasPrefix(name, "label") }

func exported(t testing.TB, j Job) (rows []row, report Report) {
	t.Helper()
	report, err := j.Run(t.Context())
	check(t, err)
	data, err := os.ReadFile(j.Output)
	check(t, err)
	for line := range bytes.Lines(data) {
		var r row
		check(t, json.Unmarshal(line, &r))
		rows = append(rows, r)
	}
	if report.Rows != int64(len(rows)) || report.Columns != len(rows[0]) {
		t.Fatalf("%d rows of %d columns are reported as %s", len(rows), len(rows[0]), report)
	}
	return rows, report
}

// wantRows checks some columns of every row.
func wantRows(t *testing.T, rows []row, columns string, want ...string) {
	t.Helper()
	var got []string
	for _, r := range rows {
		got = append(got, r.show(t, strings.Fields(columns)...))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%s:\n got %q\nwant %q", columns, got, want)
	}
}

// event is a canonical event.
type event struct {
	TS     int64             `json:"ts"`
	User   string            `json:"user_id,omitempty"`
	Video  string            `json:"video_id"`
	Type   string            `json:"type"`
	PlayMS int64             `json:"play_ms,omitempty"`
	ID     string            `json:"event_id,omitempty"`
	Attrs  map[string]string `json:"attrs,omitempty"`
}

// at returns an event some milliseconds after began.
func at(after int64, user, video, kind string) event {
	return event{TS: began + after, User: user, Video: video, Type: kind}
}

func (e event) withID(id string) event {
	e.ID = id
	return e
}

func jsonLines[T any](items ...T) string {
	var out strings.Builder
	for _, item := range items {
		_ = json.NewEncoder(&out).Encode(item) // the tests' own types always encode
	}
	return out.String()
}

// catalogue lacks v8 and v9, which the generated log has.
var catalogue = func() (videos []video.Video) {
	for n := range 8 {
		videos = append(videos, video.Video{
			ID: fmt.Sprint("v", n), AuthorID: fmt.Sprint("a", n%3), Enabled: n != 7, DurationMS: int64(n) * 9000,
			Tags: []string{fmt.Sprint("t", n%2), fmt.Sprint("t", n%5)},
		})
	}
	return videos
}()

// generate returns a log in time order, of some bursts whose gaps reach past each horizon.
func generate(seed uint64, bursts int) (log []event) {
	random, now := rand.New(rand.NewPCG(seed, 0)), began
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for range bursts {
		now += random.Int64N([]int64{minute, 20 * minute, hour, 2 * hour, day, 6 * day}[random.IntN(6)])
		for range random.IntN(12) + 1 {
			e := event{
				TS: now + random.Int64N(3*minute), User: pick("", "u1", "u2", "u3", "u4", "u5"), Video: fmt.Sprint("v", random.IntN(10)),
				Type: "exposure", Attrs: map[string]string{"surface": pick("home", "home", "search", "widget")},
			}
			log = append(log, e)
			for range random.IntN(4) {
				e.TS += []int64{0, 900, 10 * minute, 15 * minute, 30*minute - 1}[random.IntN(5)]
				e.Type, e.PlayMS = pick("click", "play", "play", "like", "comment", "share"), 0
				if e.Type == "play" {
					e.PlayMS = random.Int64N(60_000)
				}
				log = append(log, e)
			}
		}
	}
	slices.SortStableFunc(log, func(a, b event) int { return int(a.TS - b.TS) })
	return log
}

func shuffled[T any](seed uint64, items []T) []T {
	items = slices.Clone(items)
	rand.New(rand.NewPCG(seed, 1)).Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}
