package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"freshet/internal/testing/testbed"
)

func plays(d *testbed.Deployment, id string) int64 {
	var v item
	d.Get("/v1/videos/"+id, &v)
	return v.Stats["7d"]["play"]
}

func TestAcknowledgedWritesSurviveKills(t *testing.T) {
	t.Parallel()
	d := testbed.Deploy(t, map[string]string{"stats.snapshot_every": "0s"})
	batch := slices.Repeat([]string{event(time.Now(), "7", "play")}, 250)
	for round := range 4 {
		p := d.Start()
		d.Post("/v1/videos", `{"id":"7","author_id":"`+string(rune('a'+round))+`"}`)
		d.Post("/v1/events", batch...)
		if round == 1 {
			d.Wait()
		}
		p.Kill()
	}
	d.Start()
	d.Wait()
	var got struct{ Items []item }
	d.Get("/v1/recall", &got)
	if plays(d, "7") != 1000 || len(got.Items) != 1 || got.Items[0].AuthorID != "d" || got.Items[0].Stats["7d"]["play"] != 1000 {
		t.Errorf("Redis has %d plays, and the index %+v", plays(d, "7"), got.Items)
	}
}

func TestSIGTERMSendsOutTheOpenBatch(t *testing.T) {
	t.Parallel()
	d := testbed.Deploy(t, map[string]string{"window.flush_every": "5m", "kafka.event_partitions": "1"})
	d.Spawn("run", "stats", "index", "serve", "history")
	testbed.Eventually(t, func() error { return d.TryGet("/readyz", new(any)) })
	counter := d.Spawn("run", "aggregate", "--listen", testbed.FreeAddr(t))
	d.Post("/v1/videos", `{"id":"7","author_id":"a"}`)
	d.Post("/v1/events", event(time.Now(), "7", "play"))
	d.Wait() // the first batch goes out at once, and the next not for five minutes
	d.Post("/v1/events", event(time.Now(), "7", "play"))
	testbed.Eventually(t, func() error {
		// Nothing shows that a worker has read a record into its batch, so it is stopped until it had.
		time.Sleep(500 * time.Millisecond)
		check(t, counter.Stop())
		if _, err := d.Try("status", "--wait", "--timeout", "5s"); err != nil {
			counter = d.Spawn("run", "aggregate", "--listen", testbed.FreeAddr(t))
			return err
		}
		return nil
	})
	if got := plays(d, "7"); got != 2 {
		t.Errorf("got %d plays", got)
	}
}

func TestABackendThatIsDownIsWaitedFor(t *testing.T) {
	t.Parallel()
	for setting, name := range map[string]string{"kafka.brokers": "kafka", "redis.addrs": "redis", "elasticsearch.addresses": "elasticsearch"} {
		d := testbed.Deploy(t, map[string]string{setting: testbed.FreeAddr(t)})
		p := d.Spawn("run")
		testbed.Eventually(t, func() error {
			if err := d.TryGet("/healthz", new(any)); err != nil {
				return err
			}
			if code, body := d.Do(http.MethodGet, "/readyz", ""); code != http.StatusServiceUnavailable || !strings.Contains(body, d.Settings[setting]) {
				return errors.New("with " + name + " down, /readyz says " + body)
			}
			return nil
		})
		check(t, p.Stop())
	}
}

func TestTheDemoDoesWhatItPrints(t *testing.T) {
	t.Parallel()
	d := testbed.Deploy(t, nil)
	d.Heavy = true
	reconnect := func() error { return nil }
	if testbed.Real { // the archive comes up last
		link := testbed.Proxy(t, d.Settings["cassandra.hosts"])
		link.Stop()
		d.Settings["cassandra.hosts"], reconnect = link.Listen, link.Start
	}
	p := d.Spawn("demo")
	testbed.Eventually(t, func() error {
		var got struct{ Items []any }
		if err := d.TryGet("/v1/recall?sort=click_7d&limit=1", &got); err != nil || len(got.Items) > 0 {
			return err
		}
		return errors.New("the index is empty")
	})
	if testbed.Real {
		// The demo waits as this command does, and began earlier, so by now only the history holds it back.
		testbed.Eventually(t, func() error {
			if _, err := d.Try("status", "--wait", "--timeout", "3s"); !strings.Contains(fmt.Sprint(err), "history has") {
				return fmt.Errorf("the wait gave %w", err)
			}
			return nil
		})
		if strings.Contains(p.Output(), "Ctrl-C") {
			t.Fatal("the demo is announced before its history is stored")
		}
	}
	check(t, reconnect())
	testbed.Eventually(t, func() error {
		if !strings.Contains(p.Output(), "Ctrl-C") {
			return errors.New("the demo has printed nothing to try")
		}
		return nil
	})
	tries := regexp.MustCompile(`curl '(\S+)'(?: -d '(.*)')?`).FindAllStringSubmatch(p.Output(), -1)
	if len(tries) < 5 {
		t.Fatalf("the demo printed:\n%s", p.Output())
	}
	for _, try := range tries {
		method := map[bool]string{true: http.MethodGet, false: http.MethodPost}[try[2] == ""]
		if code, body := testbed.Request(t, method, try[1], try[2]); code != http.StatusOK || strings.Contains(body, `"items":[]`) || strings.Contains(body, `"error"`) {
			t.Errorf("%s gave %d %s", try[0], code, body)
		}
	}
	before := d.Wait().Events.Counted
	testbed.Eventually(t, func() error {
		if d.Wait().Events.Counted == before {
			return errors.New("no traffic")
		}
		return nil
	})
	check(t, p.Stop())
}

func TestCommandsNameTheirMistakes(t *testing.T) {
	t.Parallel()
	d := testbed.Deploy(t, map[string]string{"kafka.brokers": ""})
	for reason, args := range map[string][]string{
		"the workers are content, capture":    {"run", "aggregator"},
		"is not running":                      {"status"},
		"videos, events, features or history": {"import", "clicks", "a.csv"},
		"no such file":                        {"import", "events", "missing.csv"},
		"window.flush_every":                  {"run", "--window.flush_every", "soon"},
		"mysql.dsn is not":                    {"run", "--mysql.tables", "clips"},
	} {
		if _, err := d.Try(args...); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("%v gave %v, want %q", args, err, reason)
		}
	}
}
