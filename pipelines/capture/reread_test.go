//go:build servers

package capture_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"freshet/internal/ops/status"
	"freshet/internal/testing/testbed"
	"freshet/pipelines/capture"
)

func (r *rig) title(id string) string {
	var doc struct{ Title string }
	_ = json.Unmarshal(r.Documents(r.Serving())[id].Body, &doc) // a missing video has no title
	return doc.Title
}

func metricsOf(p status.Process) (m capture.Metrics) {
	data, _ := json.Marshal(p.Metrics[capture.Name])
	_ = json.Unmarshal(data, &m) // a process that does not lead has none
	return m
}

func TestCascadesReachTheIndexFromASingleTable(t *testing.T) {
	t.Parallel()
	r := newRig(t, testbed.MariaDB(t), nil)
	r.db.Exec("CREATE TABLE authors (id VARCHAR(64) COLLATE utf8mb4_bin PRIMARY KEY); INSERT INTO authors SELECT n FROM " + testbed.Numbers(7) + "; " + insert("v", 70))
	p := r.capture()
	r.wantIndexed(70)
	r.db.Exec("ALTER TABLE videos ADD FOREIGN KEY (author_id) REFERENCES authors (id) ON DELETE CASCADE ON UPDATE CASCADE")
	r.wantIndexed(70)
	r.db.Exec("DELETE FROM authors WHERE id = '0'; UPDATE authors SET id = 'one' WHERE id = '1'")
	r.wantIndexed(60)
	if n := strings.Count(p.Output(), "loaded the tables"); n != 2 {
		t.Errorf("the tables were loaded %d times, and not just at the start and after ALTER TABLE", n)
	}

	t.Log("videos that are inserted and deleted while capture is down do not stay")
	p.Kill()
	r.db.Exec("INSERT INTO videos (id, author_id) VALUES ('late', '2'); DELETE FROM authors WHERE id = '2'")
	r.capture()
	r.wantIndexed(50)
}

// The slow rate keeps the large change going for as long as the test needs.
func TestALargeChangeHoldsUpOnlyTheCheckpoint(t *testing.T) {
	t.Parallel()
	db := testbed.MySQL(t)
	db.Exec(`CREATE TABLE author (id INT PRIMARY KEY, name TEXT); CREATE TABLE clip (id INT PRIMARY KEY, author_id INT, title TEXT, KEY (author_id));
		INSERT INTO author VALUES (1, 'old'), (2, 'other'); INSERT INTO clip SELECT n, 1 + (n = 0), '' FROM ` + testbed.Numbers(1500) + `; DROP TABLE videos;
		CREATE VIEW videos AS SELECT c.id, author_id, CONCAT(name, title) AS title, TRUE AS enabled, 0 AS duration_ms FROM clip c JOIN author a ON a.id = author_id`)
	r := newRig(t, db, nil)
	p := r.capture()
	r.wantIndexed(1500)
	testbed.Check(t, p.Stop())

	p = r.capture("mysql.read_rate=1")
	db.Exec("UPDATE author SET name = 'new' WHERE id = 1")
	r.await(p, func(s status.Process) bool { return metricsOf(s).Rereading })
	db.Exec("UPDATE author SET name = 'small' WHERE id = 2; UPDATE clip SET title = '!' WHERE id = 999")
	testbed.Eventually(t, func() error {
		if got := fmt.Sprint(r.title("0"), " ", r.title("999"), " ", r.title("998")); got != "small new! old" {
			return fmt.Errorf("the titles are %s", got)
		}
		return nil
	})
	if r.progress.Reached()(t.Context()) == nil {
		t.Fatal("the checkpoint has passed a change whose videos are not all sent")
	}
	p.Kill()
	r.capture()
	r.wantIndexed(1500)
}

func TestAnIDWithTwoRowsIsNamed(t *testing.T) {
	t.Parallel()
	db := testbed.MySQL(t)
	db.Exec("CREATE TABLE label (video VARCHAR(64) COLLATE utf8mb4_bin, name TEXT, KEY (video)); " + insert("v", 3))
	r := newRig(t, db, map[string]string{"mysql.query": "SELECT id, author_id, name AS title FROM videos LEFT JOIN label ON video = id"})
	p := r.capture()
	r.awaitLead(p, 0)
	db.Exec("INSERT INTO label VALUES ('v1', 'a'), ('v1', 'b')")
	const reason = `gives 2 for the id "v1"`
	r.await(p, func(s status.Process) bool { return strings.Contains(fmt.Sprint(s.Warnings), reason) })
	r.Run("status", "--wait")
	if n := len(r.Documents(r.Serving())); n != 2 {
		t.Errorf("the index has %d videos", n)
	}
	for _, command := range []string{"verify", "reindex"} {
		if out, err := r.Try(command); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("%s gave %v:\n%s", command, err, out)
		}
	}
	db.Exec("DELETE FROM label WHERE name = 'a'")
	r.await(p, func(s status.Process) bool { return len(s.Warnings) == 0 })
	r.Run("verify")
}
