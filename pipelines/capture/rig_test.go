//go:build servers

package capture_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/ops/status"
	"freshet/internal/testing/testbed"
	"freshet/pipelines/capture"
	"freshet/sinks/topics/catalog"
	"freshet/sources/videos"
)

// rig is a deployment whose capture processes a test starts by itself. They reach db through the proxy.
type rig struct {
	*testbed.Parts
	t        testing.TB
	db       *testbed.Database
	proxy    *proxy
	progress *capture.Progress
}

// newRig starts the workers behind the catalog topic.
func newRig(t testing.TB, db *testbed.Database, settings map[string]string) *rig {
	r := &rig{t: t, db: db, proxy: newProxy(t, db.Settings.DSN)}
	d := testbed.Deploy(t, map[string]string{"mysql.dsn": r.proxy.dsn, "elasticsearch.shards": "1"})
	d.Heavy = true
	maps.Copy(d.Settings, settings)
	d.Start("aggregate", "stats", "index")
	r.Parts = d.Parts()
	r.trackProgress()
	return r
}

// trackProgress makes awaitCaughtUp compare capture's position with the server that db's settings now name.
func (r *rig) trackProgress() {
	r.progress = capture.NewProgress(r.db.Source(videos.Mapping{}), r.Log, r.LogID)
	r.t.Cleanup(r.progress.Close)
}

// run runs one step of a test, and ends the test if the step fails.
func (r *rig) run(name string, part func(*rig)) {
	r.t.Log(name)
	if part(r); r.t.Failed() {
		r.t.FailNow()
	}
}

// capture starts a process, with settings of its own as key=value.
func (r *rig) capture(settings ...string) *testbed.Process {
	common := maps.Clone(r.Settings)
	defer func() { r.Settings = common }()
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		r.Settings[key] = value
	}
	return r.Spawn("run", capture.Name)
}

func (r *rig) awaitCaughtUp() {
	r.t.Helper()
	reached := r.progress.Reached()
	testbed.Eventually(r.t, func() error { return reached(r.t.Context()) })
}

// wantIndexed waits for capture and the index, and checks that the index holds exactly the table's count enabled videos.
func (r *rig) wantIndexed(count int) {
	r.t.Helper()
	r.awaitCaughtUp()
	r.Settle()
	want := map[string]string{}
	rows, err := r.db.DB.Query("SELECT id, CONCAT(author_id, '/', COALESCE(title, '')) FROM videos WHERE enabled = 1")
	testbed.Check(r.t, err)
	defer rows.Close()
	for rows.Next() {
		var id, text string
		testbed.Check(r.t, rows.Scan(&id, &text))
		want[id] = text
	}
	testbed.Check(r.t, rows.Err())
	got := map[string]string{}
	for id, w := range r.Documents(r.Serving()) {
		var doc map[string]any
		testbed.Check(r.t, json.Unmarshal(w.Body, &doc))
		title, _ := doc["title"].(string)
		got[id] = fmt.Sprint(doc["author_id"], "/", title)
	}
	if !maps.Equal(got, want) || len(got) != count {
		r.t.Fatalf("want %d videos\nthe index has %d: %.500s\nthe table has %d: %.500s", count, len(got), fmt.Sprint(got), len(want), fmt.Sprint(want))
	}
}

// await waits until check accepts what a process says of itself in the status.
func (r *rig) await(p *testbed.Process, check func(status.Process) bool) {
	r.t.Helper()
	testbed.Eventually(r.t, func() error {
		all, err := r.Observer.Fleet.List(r.t.Context())
		for _, listed := range all {
			if listed.PID == p.PID() && check(listed) {
				return nil
			}
		}
		return errors.Join(err, fmt.Errorf("process %d is not as awaited among %+v", p.PID(), all))
	})
}

func (r *rig) awaitHealthy(p *testbed.Process) {
	r.t.Helper()
	r.await(p, func(s status.Process) bool { return len(s.Problems) == 0 })
}

func (r *rig) awaitProblem(p *testbed.Process, stopped bool, mention string) (found health.Problem) {
	r.t.Helper()
	r.await(p, func(s status.Process) bool {
		for _, found = range s.Problems {
			if found.Stopped == stopped && strings.Contains(found.Reason, mention) {
				return true
			}
		}
		return false
	})
	return found
}

// awaitLead returns a process's epoch once that is later than the given one.
func (r *rig) awaitLead(p *testbed.Process, after int64) int64 {
	r.t.Helper()
	var metrics capture.Metrics
	r.await(p, func(s status.Process) bool {
		metrics = metricsOf(s)
		return metrics.Epoch > after
	})
	return metrics.Epoch
}

// sent counts the videos, among those whose ids have a prefix, that the binlog has put in the catalog topic.
func sent(t testing.TB, log *kafka.Log, prefix string) int {
	ids := map[string]bool{}
	for n := range log.Shards() {
		testbed.Check(t, log.Scan(t.Context(), kafka.Partition{Topic: log.Topics.Catalog, Number: int32(n)}, func(record *kgo.Record) error {
			if id := string(record.Key); strings.HasPrefix(id, prefix) && catalog.KindOf(record) == catalog.Put {
				ids[id] = true
			}
			return nil
		}))
	}
	return len(ids)
}

func insert(prefix string, count int) string {
	return fmt.Sprintf("INSERT INTO videos (id, author_id, title) SELECT CONCAT('%s', n), n %% 7, 'title' FROM %s", prefix, testbed.Numbers(count))
}
