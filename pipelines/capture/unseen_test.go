//go:build servers

package capture_test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/ops/status"
	"freshet/internal/testing/testbed"
	"freshet/sources/videos"
)

// documentedUser makes the account of docs/catalogue.md, and returns a DSN with it in place of the administrator.
func documentedUser(db *testbed.Database, dsn string) string {
	db.Exec(fmt.Sprintf("CREATE USER %[1]s IDENTIFIED BY 'hush'; GRANT SELECT ON %[1]s.* TO %[1]s; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO %[1]s", db.Name))
	return db.Name + ":hush" + dsn[strings.LastIndex(dsn, "@"):]
}

// TestAReplicaThatLogsNothingIsRefused starts with a server that is no replica yet, and so is accepted.
func TestAReplicaThatLogsNothingIsRefused(t *testing.T) {
	t.Parallel()
	primary, replica := testbed.StartMariaDB(t), testbed.StartMariaDB(t, "--log-slave-updates=OFF")
	db := testbed.DatabaseOn(t, replica.DSN)
	db.Exec(insert("own", 2))
	r := newRig(t, db, nil)
	r.Settings["mysql.dsn"] = documentedUser(db, r.proxy.dsn)
	p := r.capture()
	r.wantIndexed(2)

	_, port, _ := net.SplitHostPort(primary.Addr)
	replica.Exec(t, "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = "+port+", MASTER_USER = 'freshet', MASTER_PASSWORD = 'freshet'; START SLAVE")
	schema := "CREATE DATABASE " + db.Name + "; USE " + db.Name + "; CREATE TABLE videos (id VARCHAR(64) PRIMARY KEY, author_id VARCHAR(64) NOT NULL, title VARCHAR(512));"
	primary.Exec(t, "SET sql_log_bin = 0; "+schema+" SET sql_log_bin = 1; "+insert("unlogged", 3))
	testbed.Eventually(t, func() error {
		return db.DB.QueryRow("SELECT 1 FROM videos WHERE id = 'unlogged0'").Scan(new(int))
	})
	if out, err := r.Try("doctor"); err == nil || !strings.Contains(out, "log_slave_updates is OFF") {
		t.Fatalf("doctor gave %v:\n%s", err, out)
	}
	r.awaitProblem(p, true, "log_slave_updates")
	if _, err := r.Try("status", "--wait", "--timeout", "1m"); err == nil || !strings.Contains(err.Error(), "log_slave_updates") {
		t.Errorf("status --wait gave %v", err)
	}

	t.Log("a new process is refused too; once the replica is promoted, it finds what was left out")
	testbed.Check(t, p.Stop())
	p = r.capture()
	r.awaitProblem(p, true, "log_slave_updates")
	replica.Exec(t, "STOP SLAVE")
	r.awaitHealthy(p)
	r.wantIndexed(5)
}

// The parent is in a database that the user may not read, so its own foreign keys cannot be followed.
func TestACascadeIsNoticedWhileRunning(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(testing.TB) *testbed.Database{"mysql": testbed.MySQL, "mariadb": testbed.MariaDB} {
		t.Run(name, func(t *testing.T) {
			db, other := open(t), open(t)
			db.Settings.DSN = documentedUser(db, db.Settings.DSN)
			t.Cleanup(func() { db.Exec("DROP USER " + db.Name) })
			in := newInProcess(t)
			board := in.start(db.Source(videos.Mapping{}))
			in.awaitCaughtUp(db)
			warns := func(want bool) {
				t.Helper()
				testbed.Eventually(t, func() error {
					if got := fmt.Sprint(board.Warnings()); strings.Contains(got, "may not read all of "+other.Name+".folders") != want {
						return fmt.Errorf("the warnings are %s", got)
					}
					return nil
				})
			}
			other.Exec("CREATE TABLE folders (id INT PRIMARY KEY)")
			db.Exec("ALTER TABLE videos ADD COLUMN folder INT, ADD CONSTRAINT by_folder FOREIGN KEY (folder) REFERENCES " + other.Name + ".folders (id) ON DELETE CASCADE")
			d := testbed.Bare(t)
			if out, _ := d.Try("doctor", "--mysql.dsn", db.Settings.DSN); !strings.Contains(out, "cascades through the foreign key by_folder") {
				t.Errorf("doctor says:\n%s", out)
			}
			warns(true)
			if all := fmt.Sprint(board.Warnings()); strings.Contains(all, "by_folder") {
				t.Errorf("the status warns of a cascade that is followed: %s", all)
			}
			db.Exec("ALTER TABLE videos DROP FOREIGN KEY by_folder")
			warns(false)
		})
	}
}

func TestCaptureAndChangesTakeTurns(t *testing.T) {
	t.Parallel()
	r := newRig(t, testbed.MySQL(t), nil)
	topic := r.Log.Group("db.shop.videos")
	_, err := r.Log.Admin().CreateTopic(t.Context(), 1, 1, nil, topic)
	testbed.Check(t, err)
	// insert adds a row, and also sends the change record that a connector would.
	insert := func(id string) {
		r.db.Exec("INSERT INTO videos (id, author_id) VALUES (?, 'a')", id)
		value := fmt.Appendf(nil, `{"op":"c","after":{"id":%q,"author_id":"a"},"source":{"db":"shop","table":"videos"}}`, id)
		testbed.Check(t, r.Log.Produce(t.Context(), &kgo.Record{Topic: topic, Value: value}))
	}
	first := r.capture()
	r.awaitLead(first, 0)

	dsn := r.Settings["mysql.dsn"]
	delete(r.Settings, "mysql.dsn")
	second := r.Spawn("run", "changes", "--changes.topics", topic)
	refused := func(p *testbed.Process, setting string) {
		t.Helper()
		r.await(p, func(s status.Process) bool {
			return len(s.Problems) == 1 && strings.Contains(s.Problems[0].Reason, "Stop every process that has "+setting)
		})
	}
	refused(second, "mysql.dsn")
	if out, err := r.Try("doctor", "--changes.topics", topic); err == nil || !strings.Contains(out, "capture is running") {
		t.Errorf("doctor gave %v:\n%s", err, out)
	}
	insert("1")
	r.wantIndexed(1)

	t.Log("changes takes over when capture stops")
	testbed.Check(t, first.Stop())
	insert("2")
	r.awaitHealthy(second)
	r.Run("status", "--wait", "--changes.topics", topic)
	if n := len(r.Documents(r.Serving())); n != 2 {
		t.Fatalf("the index has %d videos", n)
	}

	t.Log("and capture when changes is killed")
	r.Settings["mysql.dsn"] = dsn
	third := r.capture()
	refused(third, "changes.topics")
	second.Kill()
	insert("3")
	r.wantIndexed(3)
}
