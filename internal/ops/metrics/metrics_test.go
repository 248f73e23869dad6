package metrics_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"freshet/internal/health"
	"freshet/internal/ops/metrics"
	"freshet/internal/ops/status"
	"freshet/internal/testing/testbed"
	"freshet/pipelines/capture"
	indexworker "freshet/pipelines/index"
	"freshet/sinks/topics/checkpoints"
)

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(filepath.Join(testbed.Root(), path))
	testbed.Check(t, err)
	return string(data)
}

// all returns the first group of each match, sorted and once each.
func all(pattern, text string) (found []string) {
	for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, m[1])
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func missing(scrape string, lines ...string) (err error) {
	for _, line := range lines {
		if !strings.Contains(scrape, "\n"+line+"\n") {
			err = errors.Join(err, fmt.Errorf("the scrape lacks %s", line))
		}
	}
	return err
}

// troubledScrape is that of a process that leads capture, has problems, and cannot reach Kafka.
func troubledScrape() string {
	board := health.NewBoard(slog.New(slog.DiscardHandler))
	board.For(capture.Name).Publish(capture.Metrics{Changes: 7, LagSeconds: 90})
	board.For(indexworker.Name).Publish(indexworker.Pace{Reason: "backing off: node 3 says 429"})
	board.For("aggregate").Report(health.Stop("a gap"))
	board.For("stats").About("shard 1").Report(errors.New("one"))
	board.For("stats").About("shard 2").Report(errors.New("another"))
	board.For("stats").Warn(errors.New("cannot trim"))
	return scrapeOf(board, status.Status{
		Verdict: status.Failing, Backends: status.Backends{Redis: true},
		Problems: []health.Problem{{Worker: "index", Stalled: true}}, Warnings: board.Warnings(),
	})
}

// repeatsScrape is that of a deployment whose events have ids, and have met every outcome.
func repeatsScrape() string {
	return scrapeOf(health.NewBoard(slog.New(slog.DiscardHandler)), status.Status{Backends: status.Backends{Kafka: true}, Events: status.Events{
		Tally:    checkpoints.Tally{Read: 31, Counted: 16, Expired: 1, DeadLettered: 2, Repeats: 4, Ignored: 8},
		LookBack: status.LookBack{Covered: 90, Within: 3600},
	}})
}

func scrapeOf(board *health.Board, s status.Status) string {
	mux, w := http.NewServeMux(), httptest.NewRecorder()
	metrics.Route{Board: board, Overview: func(context.Context) (*status.Overview, error) {
		return &status.Overview{Status: s}, nil
	}}.Register(mux)
	mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return w.Body.String()
}

func TestTroubleIsReportedAndNothingIsMadeUp(t *testing.T) {
	scrape := troubledScrape()
	testbed.Check(t, missing(scrape,
		`freshet_problems{state="stopped",worker="aggregate"} 1`, `freshet_problems{state="retrying",worker="stats"} 2`,
		`freshet_fleet_verdict{verdict="problem"} 1`, `freshet_fleet_verdict{verdict="ok"} 0`,
		`freshet_fleet_problems{state="stalled",worker="index"} 1`, `freshet_fleet_warnings{worker="stats"} 1`, `freshet_warnings{worker="stats"} 1`,
		`freshet_capture_lag_seconds 90`, `freshet_capture_changes_total 7`, `freshet_index_limiter_reason{reason="backing off"} 1`,
		`freshet_fleet_backend_up{backend="kafka"} 0`, `freshet_fleet_backend_up{backend="redis"} 1`,
	))
	if unknown := all(`(freshet_fleet_(?:events|dead_letters|index_due)\w+)`, scrape); unknown != nil {
		t.Errorf("without Kafka and the index there is no telling %v", unknown)
	}
}

func TestEveryEventIsAccountedFor(t *testing.T) {
	const read = "freshet_fleet_events_read_total"
	testbed.Check(t, missing(repeatsScrape(),
		read+`{outcome="counted"} 16`, read+`{outcome="expired"} 1`, read+`{outcome="dead_lettered"} 2`,
		read+`{outcome="repeats"} 4`, read+`{outcome="ignored"} 8`,
		`freshet_fleet_repeats_covered_seconds 90`, `freshet_fleet_repeats_within_seconds 3600`,
	))
}

func TestARunningProcess(t *testing.T) {
	d := testbed.Deploy(t, map[string]string{"log.format": "json"})
	d.Heavy = testbed.Real
	p := d.Start("--pprof")
	d.Post("/v1/videos", `{"id":"private-id","author_id":"a"}`)
	d.Post("/v1/events", fmt.Sprintf(`{"ts":%d,"video_id":"private-id","type":"like"}`, time.Now().UnixMilli()))
	d.Wait()
	for _, path := range []string{"/v1/recall", "/v1/recall", "/v1/videos/private-id", "/v1/videos/private-other", "/private-path"} {
		d.Do(http.MethodGet, path, "")
	}
	d.Do("PRIVATE", "/v1/recall", "")
	var scrape string
	testbed.Eventually(t, func() error {
		time.Sleep(200 * time.Millisecond)
		_, scrape = d.Do(http.MethodGet, "/metrics", "")
		return missing(scrape,
			`freshet_fleet_events_received_total 1`, `freshet_fleet_events_read_total{outcome="counted"} 1`, `freshet_fleet_videos 1`,
			`freshet_fleet_live_videos 1`, `freshet_fleet_verdict{verdict="ok"} 1`, `freshet_fleet_lost_counts 0`,
			`freshet_fleet_processes{worker="index"} 1`, `freshet_fleet_lag_records{worker="history"} 0`, `freshet_fleet_shards{state="servable"} 4`,
			`freshet_recall_answers_total{level="miss"} 1`, `freshet_recall_answers_total{level="local"} 1`,
			`freshet_index_limit_per_second 1000`, `freshet_history_redis_up 1`,
			`freshet_http_requests_total{code="200",method="GET",route="/v1/videos/{id}"} 1`,
			`freshet_http_requests_total{code="404",method="GET",route="/v1/videos/{id}"} 1`,
			`freshet_http_requests_total{code="405",method="other",route="other"} 1`,
			`freshet_http_request_duration_seconds_count{method="GET",route="/v1/recall"} 2`,
		)
	})
	if strings.Contains(strings.ToLower(scrape), "private") {
		t.Errorf("a request's own text became a label: %v", all(`(?i)(.*private.*)`, scrape))
	}

	if strings.Contains(scrape, "freshet_fleet_repeats_") {
		t.Error("there is a span for repeats, though no event has an id")
	}

	t.Run("names are conventional", func(t *testing.T) {
		for _, text := range []string{scrape, troubledScrape(), repeatsScrape()} {
			if problems, err := promlint.New(strings.NewReader(text)).Lint(); err != nil || len(problems) > 0 {
				t.Error(problems, err)
			}
		}
	})
	both := scrape + troubledScrape() + repeatsScrape()
	t.Run("the docs list exactly what is exported", func(t *testing.T) {
		if exported, listed := all(`# TYPE (freshet_\w+)`, both), all("`(freshet_\\w+)`", read(t, "docs/monitoring.md")); !slices.Equal(exported, listed) {
			t.Errorf("exported %v\nlisted   %v", exported, listed)
		}
	})
	t.Run("every query selects what is exported", func(t *testing.T) {
		grafana := read(t, "scripts/deploy/grafana.json")
		if !json.Valid([]byte(grafana)) {
			t.Error("grafana.json is not JSON")
		}
		checkSelectors(t, both, strings.ReplaceAll(grafana, `\"`, `"`)+read(t, "scripts/deploy/alerts.yaml")+read(t, "docs/runbook.md"))
	})
	t.Run("profiles", func(t *testing.T) {
		for path, want := range map[string]int{"/debug/pprof/heap": http.StatusOK, "/debug/pprof/cmdline": http.StatusNotFound} {
			if code, _ := d.Do(http.MethodGet, path, ""); code != want {
				t.Errorf("%s: %d", path, code)
			}
		}
	})
	t.Run("logs", func(t *testing.T) {
		testbed.Check(t, p.Stop())
		for line := range strings.Lines(p.Output()) {
			if !json.Valid([]byte(line)) {
				t.Errorf("not JSON: %s", line)
			}
		}
		if !strings.Contains(p.Output(), `"level":"INFO","msg":"running"`) {
			t.Errorf("it logged %s", p.Output())
		}
		if _, err := d.Try("status", "--log.level", "loud"); err == nil || !strings.Contains(err.Error(), "use debug, info") {
			t.Errorf("a wrong level gave %v", err)
		}
	})
}

// checkSelectors wants, for each metric that is named, a sample with every label that is matched, and with its value if that is exact.
func checkSelectors(t *testing.T, scrape, queries string) {
	selectors := all(`\b((?:freshet|process|go)_\w+(?:\{(?:\w+[=!~]+"[^"]*",?)*\})?)`, queries)
	if len(selectors) < 30 {
		t.Fatalf("found only %v", selectors)
	}
	for _, selector := range selectors {
		name, matchers, _ := strings.Cut(selector, "{")
		wanted := slices.DeleteFunc(all(`(\w+(?:="[^"]*"|=~|!=))`, matchers), func(m string) bool { return strings.HasPrefix(m, "job") })
		fits := func(sample string) bool {
			return !slices.ContainsFunc(wanted, func(m string) bool { return !strings.Contains(sample, strings.TrimRight(m, "=~!")) })
		}
		if !slices.ContainsFunc(all(`(?m)^(`+name+`[{ ].*)`, scrape), fits) {
			t.Errorf("nothing is exported for %s", selector)
		}
	}
}

func TestTheRunbookHasOneEntryForEachAlert(t *testing.T) {
	rules, entries := read(t, "scripts/deploy/alerts.yaml"), map[string]int{}
	for line := range strings.Lines(read(t, "docs/runbook.md")) {
		if name, ok := strings.CutPrefix(line, "## "); ok {
			entries[strings.TrimSpace(name)]++
		}
	}
	want := map[string]int{}
	for _, rule := range strings.Split(rules, "- alert: ")[1:] {
		name, _, _ := strings.Cut(rule, "\n")
		if want[name]++; !strings.Contains(rule, "runbook: docs/runbook.md#"+strings.ToLower(name)+"\n") {
			t.Errorf("%s does not link to its entry", name)
		}
	}
	if len(want) == 0 || !maps.Equal(entries, want) {
		t.Errorf("entries %v\nalerts  %v", entries, want)
	}
}
