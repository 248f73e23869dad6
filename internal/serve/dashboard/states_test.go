//go:build servers

package dashboard_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/ops/status"
	"freshet/internal/testing/testbed"
)

// visit returns a browser and a deployment of one shard that is not started yet.
func visit(t *testing.T, settings map[string]string) (*browser, *testbed.Deployment) {
	t.Parallel()
	d := testbed.Deploy(t, settings)
	d.Heavy = true
	// The target is wide enough that a busy machine does not miss it. No test here is about the archive.
	d.Settings["index.freshness"], d.Settings["kafka.shards"], d.Settings["elasticsearch.shards"] = "30s", "1", "1"
	delete(d.Settings, "cassandra.hosts")
	return startBrowser(t), d
}

// spawn runs some workers, and returns once the deployment's address has all its routes. The process need not be ready.
func spawn(t *testing.T, d *testbed.Deployment, workers ...string) *testbed.Process {
	p := d.Spawn(append([]string{"run"}, workers...)...)
	await(t, d, "/v1/status", func(any) bool { return true })
	return p
}

// spawnBeside runs some workers in another process.
func spawnBeside(t *testing.T, d *testbed.Deployment, workers ...string) *testbed.Process {
	return d.Spawn(slices.Concat([]string{"run"}, workers, []string{"--listen", testbed.FreeAddr(t)})...)
}

func postVideos(d *testbed.Deployment, n int) {
	var rows []string
	for id := range n {
		rows = append(rows, fmt.Sprintf(`{"id":%d,"author_id":"a","title":"Clip %d"}`, id+1, id+1))
	}
	d.Post("/v1/videos", rows...)
}

func play(at time.Time) string {
	return fmt.Sprintf(`{"ts":%d,"user_id":"u","video_id":"1","type":"play"}`, at.UnixMilli())
}

// sendOld writes events whose records look as if they had been written a while ago.
func sendOld(t *testing.T, d *testbed.Deployment, n int, age time.Duration) {
	log, then := d.Log(), time.Now().Add(-age)
	var records []*kgo.Record
	for range n {
		records = append(records, &kgo.Record{Topic: log.Topics.Events, Timestamp: then, Value: []byte(play(then))})
	}
	testbed.Check(t, log.Produce(t.Context(), records...))
}

// seeVerdict waits until the header has the word for a verdict, and checks that `freshet status` gives that verdict.
func seeVerdict(b *browser, d *testbed.Deployment, verdict status.Verdict) {
	b.t.Helper()
	b.see("#health", map[status.Verdict]string{"ok": "Healthy", "warning": "Warning", "problem": "Needs attention"}[verdict])
	testbed.Eventually(b.t, func() error {
		var s status.Status
		out, err := d.Try("status", "--json")
		if json.Unmarshal([]byte(out), &s) != nil || s.Verdict != verdict {
			return fmt.Errorf("the page's verdict is %s, and status says %s (%v)", verdict, out, err)
		}
		return nil
	})
}

func TestThePageShowsHowLongEventsHaveWaited(t *testing.T) {
	b, d := visit(t, nil)
	spawn(t, d, "serve", "stats", "index")
	await(t, d, "/v1/status", func(s status.Status) bool { return s.Freshness.Known })
	sendOld(t, d, 300, 80*time.Second)
	b.open(d.URL("/"))
	first := b.see("#searchable .value", "")
	if n, _ := strconv.ParseFloat(strings.TrimSuffix(first, " s"), 64); n < 80 && !strings.HasSuffix(first, " min") {
		t.Fatalf("events have waited for 80 s, and the first look says %q", first)
	}
	b.seeNo("#freshness .good, #searchable .good")
	b.see("#problems code", "freshet run aggregate history")
	seeVerdict(b, d, "problem")
	b.screenshot("waiting")

	spawnBeside(t, d, "aggregate", "history")
	b.see("#counted .value", "300")
	seeVerdict(b, d, "ok")
	b.see("#freshness .badge.good", "within")
}

func TestNothingLooksLiveWhileTheProcessIsSilent(t *testing.T) {
	b, d := visit(t, nil)
	p := d.Start()
	b.open(d.URL("/"))
	seeLive := func() {
		b.t.Helper()
		b.see("#health", "Healthy")
		b.see(`[data-stage="aggregate"] .rate`, "")
		testbed.Eventually(t, func() error {
			d.Post("/v1/events", play(time.Now()))
			if b.eval(`() => !!document.querySelector(".edge.flowing")`) != "true" {
				return errors.New("no arrow moves")
			}
			return nil
		})
	}
	seeSilence := func(name string, silence func()) {
		b.t.Helper()
		seeLive()
		silence()
		silent := time.Now()
		b.see("#health", "No connection")
		b.seeNo(".edge.flowing, .stage.good")
		if coloured := b.eval(colouredParts); coloured != "" {
			t.Errorf("%s: these parts still have a live colour: %s", name, coloured)
		}
		since, err := time.Parse(time.RFC3339, b.eval(`() => document.querySelector("#problems time")?.dateTime`))
		if err != nil || since.After(silent.Add(time.Second)) || since.Before(silent.Add(-30*time.Second)) {
			t.Errorf("%s at %v, and the page says since %v (%v)", name, silent, since, err)
		}
		b.screenshot(name)
	}
	seeSilence("frozen", func() { p.Signal(syscall.SIGSTOP) })
	p.Signal(syscall.SIGCONT)
	seeSilence("stopped", p.Kill)
}

// colouredParts lists what is drawn in the colours of health and of movement, other than links.
const colouredParts = `() => {
	const live = ["good", "blue"].map((name) => {
		const probe = document.body.appendChild(document.createElement("span"));
		probe.style.color = "var(--" + name + ")";
		const { color } = getComputedStyle(probe);
		return probe.remove(), color;
	});
	const coloured = (style) => ["color", "fill", "stroke", "backgroundColor"].some((key) => live.includes(style[key]));
	return [...document.querySelectorAll("main :not(a, a *), #health *")].filter((e) => coloured(getComputedStyle(e))).map((e) => e.getAttribute("class") ?? e.tagName).join();
}`

func TestTheHeaderWarnsOfDeadLetters(t *testing.T) {
	b, d := visit(t, nil)
	d.Start()
	testbed.Check(t, d.Log().PutEvents(t.Context(), slices.Repeat([][]byte{[]byte(`{"item":1}`)}, 50)))
	b.open(d.URL("/"))
	b.see("#letters header", "50 from aggregate")
	seeVerdict(b, d, "warning")
	b.see("#problems", "dead")
	b.screenshot("dead-letters")
}

func TestThePageAccountsForEveryEvent(t *testing.T) {
	b, d := visit(t, map[string]string{"events.drop_if": `user_id == "bot"`, "events.repeats.max_ids": "1000"})
	d.Start()
	b.open(d.URL("/"))
	b.see("#outcomes", "No event has been read")
	send := func(values ...string) {
		var records []*kgo.Record
		log := d.Log()
		for _, value := range values {
			records = append(records, &kgo.Record{Topic: log.Topics.Events, Key: []byte("u"), Value: []byte(value)})
		}
		testbed.Check(t, log.Produce(t.Context(), records...))
	}
	withID := func(id int) string { return fmt.Sprintf(`{"event_id":%d,%s`, id, play(time.Now())[1:]) }

	send(slices.Repeat([]string{strings.Replace(play(time.Now()), `"u"`, `"bot"`, 1)}, 200)...)
	b.see("#problems", "200 of the 200 events read were ignored")
	b.see("#outcomes header", "no recent event has an id")
	seeVerdict(b, d, "warning")

	send("["+withID(1)+","+withID(2)+","+withID(1)+"]", withID(2), withID(3), withID(4), play(time.Now().AddDate(0, 0, -8)), `{}`, `{}`, `{}`)
	for outcome, want := range map[string]string{"counted": "4", "repeats": "2", "ignored": "200", "expired": "1", "dead_lettered": "3"} {
		b.await(`[data-outcome="`+outcome+`"] .value`, func(text string) bool { return text == want })
	}
	b.see("#counted", "of 210 read")
	b.see("#outcomes header", "within 60 min, as set")
	seeVerdict(b, d, "ok")
	text := d.Run("status")
	if !strings.Contains(text, "210 read = 4 counted + 1 expired + 3 dead-lettered + 2 repeats + 200 ignored; lag 0") ||
		!strings.Contains(text, "dropped within 1h0m0s; repeats.within is 1h0m0s") {
		t.Errorf("the status is\n%s", text)
	}

	var many []string
	for id := range 3000 {
		many = append(many, withID(5+id))
	}
	send(many...)
	b.see("#outcomes header .warn", "of the 60 min set")
	seeVerdict(b, d, "warning")
	for _, width := range []int{1280, 390} {
		b.resize(width, 900)
		if b.eval(`() => document.documentElement.scrollWidth > innerWidth`) != "false" {
			t.Errorf("the page is wider than %d px", width)
		}
		b.screenshot(fmt.Sprint("outcomes-", width))
	}
}

func TestTheHeaderWarnsOfLateInput(t *testing.T) {
	// The aggregate worker is healthy, but it keeps a partition's second micro-batch open for longer than the test lasts.
	b, d := visit(t, map[string]string{"window.flush_every": "5m", "kafka.event_partitions": "1"})
	d.Start()
	sendOld(t, d, 1, 10*time.Minute)
	d.Wait()
	sendOld(t, d, 1, 10*time.Minute)
	b.open(d.URL("/"))
	seeVerdict(b, d, "warning")
	b.see("#problems", "target")
	b.see("#freshness .badge.warn", "over")
	b.screenshot("late")
}

func TestTheHeaderWarnsWhileRecallsFail(t *testing.T) {
	b, d := visit(t, map[string]string{"recall.timeout": "10ms"})
	// The index answers everything, but too late for a search.
	testbed.Toxic(t, searchProxy(t, d), `{"type":"latency","attributes":{"latency":30}}`)
	d.Start()
	if code, body := d.Do(http.MethodGet, "/v1/recall", ""); code != http.StatusServiceUnavailable {
		t.Fatalf("the recall should fail: %d %s", code, body)
	}
	b.open(d.URL("/"))
	seeVerdict(b, d, "warning")
	b.see("#problems", "recalls are failing")
	b.see("#problems", "deadline exceeded")
	b.screenshot("recalls-fail")
}

func TestThePageNamesAWrongKafkaAddress(t *testing.T) {
	wrong := testbed.FreeAddr(t)
	b, d := visit(t, map[string]string{"kafka.brokers": wrong})
	d.Spawn("run")
	await(t, d, "/healthz", func(any) bool { return true })
	b.open(d.URL("/"))
	b.see("#problems .notice", wrong)
	b.see("#health", "Not ready")
	b.screenshot("wrong-kafka")
}

func TestThePageNamesTheWorkersThatServeLacks(t *testing.T) {
	b, d := visit(t, nil)
	spawn(t, d, "serve")
	b.open(d.URL("/"))
	b.see("#problems .notice:first-child code", "stats")
	seeVerdict(b, d, "problem")
	b.see("#shards", "No process runs stats")
	b.screenshot("serve-alone")
	b.open(d.URL("/#/videos/1"))
	b.see("#details", "freshet run stats")
	b.see("#series", "freshet run stats")
	if text := b.see("body", ""); strings.Contains(text, "rebuilt") {
		t.Errorf("nothing is being rebuilt, and the page says:\n%s", text)
	}
}

func TestDeletedVideosAreNotCounted(t *testing.T) {
	b, d := visit(t, nil)
	d.Start()
	postVideos(d, 5)
	b.open(d.URL("/"))
	b.see("#videos .value", "5")
	for id := range 5 {
		d.Do(http.MethodDelete, "/v1/videos/"+strconv.Itoa(id+1), "")
	}
	b.see("#videos .value", "0")
	b.see("#shards", "No shard holds a video")
	if rows := d.Wait().Stats.Rows; rows != 5 {
		t.Errorf("stats.rows is %d, and should still count the deleted videos", rows)
	}
}

func TestThePagesOwnQueriesAreNotRecalls(t *testing.T) {
	b, d := visit(t, nil)
	d.Start()
	postVideos(d, 5)
	d.Wait()
	b.open(d.URL("/"))
	b.see("#top td a", "Clip")
	b.enter(`[data-page="users"] input`, "u")
	b.see("#feed td a", "Clip")

	// Metrics that were published after the page's queries were answered must count none of those queries.
	answered := time.Now()
	recalls := func(s status.Status) (n int64) {
		for _, answers := range status.ReadMetrics(s.Processes[0].Metrics).Recall.Answers {
			n += answers
		}
		return n
	}
	s := await(t, d, "/v1/status", func(s status.Status) bool {
		return len(s.Processes) == 1 && s.Processes[0].Seen.Sub(answered) > 1500*time.Millisecond
	})
	if n := recalls(s); n != 0 {
		t.Fatalf("the page's queries count as %d recalls", n)
	}
	b.click(".brand")
	b.see("#cache", "No recall queries")
	b.screenshot("idle")
	d.Get("/v1/recall", new(any))
	await(t, d, "/v1/status", func(s status.Status) bool { return recalls(s) == 1 })
	b.see("#cache td", "Local")
}
