package e2e

import (
	"encoding/json"
	"errors"
	"flag"
	"maps"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"freshet/internal/ops/status"
	"freshet/internal/testing/testbed"
)

const kuairandEvents = 539_789

func deployKuairand(t *testing.T) (*testbed.Deployment, *recount) {
	d := testbed.Deploy(t, map[string]string{"index.min_rate": "20000", "stats.snapshot_every": "0s"})
	d.Heavy = true
	return d, newRecount(t)
}

func importArgs(kind, path string) []string {
	return []string{"import", kind, path, "--mapping", filepath.Join(testbed.Root(), "configs/kuairand.yaml"), "--shift-to-now", "--json"}
}

func (r *recount) load(t *testing.T, d *testbed.Deployment, log string) {
	d.Run(importArgs("videos", testbed.Data(t, "kuairand/videos.csv"))...)
	var summary struct {
		Written    int64
		ShiftHours int64 `json:"shift_hours"`
	}
	check(t, json.Unmarshal([]byte(d.Run(importArgs("events", log)...)), &summary))
	if r.shift = summary.ShiftHours * time.Hour.Milliseconds(); summary.Written != kuairandEvents {
		t.Fatalf("the import wrote %d events", summary.Written)
	}
}

func wantAllRead(t *testing.T, s status.Status) {
	t.Helper()
	if e := s.Events; e.Read != kuairandEvents || e.Counted+e.Expired != e.Read || e.Counted < 200_000 || e.Lag != 0 {
		t.Fatalf("events: %+v", e)
	}
}

func TestKuairandEqualsARecountAlsoAfterAFlush(t *testing.T) {
	d, r := deployKuairand(t)
	d.Start()
	log := testbed.Data(t, "kuairand/log.csv.gz")
	r.load(t, d, log)
	wantAllRead(t, d.Wait())
	r.compare(t, d)

	if _, err := d.Try(importArgs("events", log)...); err == nil || !strings.Contains(err.Error(), "--again") {
		t.Errorf("a second import gave %v", err)
	}
	check(t, d.Redis().FlushAll(t.Context()).Err())
	wantAllRead(t, d.Wait())
	r.compare(t, d)
}

var everyUser = flag.Int("every-user", 10, "compare the features of one KuaiRand user in so many")

// On real servers it has every feature on. The embedded Redis would take minutes over those.
func TestKuairandShuffledWithOneOfTwoWorkersKilled(t *testing.T) {
	d, r := deployKuairand(t)
	if testbed.Real {
		maps.Copy(d.Settings, everyFeature)
		d.Settings["stats.snapshot_every"] = "1m"
	}
	d.Settings["window.max_panes"] = "4000" // many batches, so that the kill falls among them
	d.Spawn("run", "serve", "history")
	testbed.Eventually(t, func() error { return d.TryGet("/v1/status", new(any)) })
	r.load(t, d, r.log.shuffled(t))

	worker := func() *testbed.Process {
		return d.Spawn("run", "aggregate", "stats", "index", "--listen", testbed.FreeAddr(t))
	}
	doomed := worker()
	worker()
	var s status.Status
	testbed.Eventually(t, func() error {
		if d.Get("/v1/status", &s); s.Events.Read < kuairandEvents/3 {
			return errors.New("the workers are not under way")
		}
		return nil
	})
	doomed.Kill()
	t.Logf("killed a worker after %d of %d events", s.Events.Read, kuairandEvents)
	s = d.Wait()
	wantAllRead(t, s)
	if !testbed.Real {
		r.compare(t, d)
		return
	}
	if s.Events.Expired != 0 {
		t.Errorf("%d events expired, though all time is counted", s.Events.Expired)
	}
	m := newFeatureModel(t, r)
	m.compare(t, d, *everyUser)

	check(t, d.Redis().FlushAll(t.Context()).Err())
	d.Wait()
	m.compare(t, d, *everyUser)

	m.moveTopVideos(t, d)
	d.Wait()
	m.compare(t, d, *everyUser)
}
