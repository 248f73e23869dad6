package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"freshet/internal/testing/testbed"
	"freshet/sinks/index"
)

// The videos share a shard, so a document that is written again gets a greater version.
func TestARestartWritesOnlyTheDocumentsThatChanged(t *testing.T) {
	if testbed.Real {
		t.Skip("it is about the embedded Redis")
	}
	t.Parallel()
	d := testbed.Deploy(t, map[string]string{"kafka.shards": "1", "kafka.event_partitions": "1"})
	p := d.Start()
	d.Post("/v1/videos", `{"id":"busy","author_id":"a"}`, `{"id":"quiet","author_id":"a"}`)
	played, quiet := int64(0), int64(0)
	// play adds an event, and reports whether the quiet video has been written since the last call.
	play := func() (rewritten bool) {
		d.Post("/v1/events", event(time.Now(), "busy", "play"))
		d.Wait()
		played++
		var got struct{ Items []item }
		d.Get("/v1/recall?sort=play_7d", &got)
		if len(got.Items) != 2 || got.Items[0].Stats["7d"]["play"] != played {
			t.Fatalf("after %d plays the index has %+v", played, got.Items)
		}
		engine := d.Parts().Index
		targets, err := engine.Targets(t.Context())
		check(t, err)
		stored, err := engine.Fetch(t.Context(), targets[0], []index.Key{{ID: "quiet", Routing: "a"}})
		check(t, err)
		rewritten, quiet = stored[0].Version != quiet, stored[0].Version
		return rewritten
	}
	play()
	check(t, p.Stop())
	p = d.Start()
	if play() {
		t.Error("a start after an orderly stop wrote every document")
	}

	// The dump lacks the last play, so its shard must not be served before the stats worker has replayed that.
	p.Kill()
	p = d.Spawn("run", "serve")
	testbed.Eventually(t, func() error { return d.TryGet("/v1/status", new(any)) })
	if code, body := d.Do(http.MethodGet, "/v1/videos/busy", ""); code != http.StatusServiceUnavailable {
		t.Errorf("an old dump was served: %d %s", code, body)
	}
	p.Kill()
	p = d.Start()
	if play() {
		t.Error("a start after a crash wrote every document")
	}

	check(t, p.Stop())
	d.Settings["index.priors.ctr"] = "0.5"
	p = d.Start()
	if !play() {
		t.Error("a start with other priors kept the old documents")
	}
	p.Kill()
	delete(d.Settings, "index.priors.ctr")
	p = d.Start()
	if !play() {
		t.Error("the dump of the first priors was used again, although the documents have had others since")
	}

	check(t, p.Stop())
	check(t, os.Truncate(filepath.Join(d.Settings["data_dir"], "shards.dump"), 100))
	d.Start()
	if !play() {
		t.Error("a start with a damaged dump kept the old documents")
	}
}
