//go:build servers

package capture_test

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sinks/topics/catalog"
)

// TestTheIndexFollowsTheTable has the faults that need no server of their own. They share a deployment,
// and each begins with the table that the one before it left.
func TestTheIndexFollowsTheTable(t *testing.T) {
	for name, open := range map[string]func(testing.TB) *testbed.Database{"mysql": testbed.MySQL, "mariadb": testbed.MariaDB} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := open(t)
			r := newRig(t, db, map[string]string{"dump.chunk": "7"})
			r.run("the first start", firstStart)
			r.run("a paused leader", pausedLeader)
			r.run("a silent connection", silentConnection)
			r.run("inside a transaction", insideATransaction)
		})
	}
}

func firstStart(r *rig) {
	r.db.Exec(insert("", 30) + "; UPDATE videos SET enabled = FALSE WHERE id = '0'; UPDATE videos SET enabled = -1 WHERE id = '1'")
	p := r.capture()
	r.wantIndexed(28)
	r.run("bad rows", badRows)
	r.run("changes of key and author", func(r *rig) {
		r.db.Exec(`UPDATE videos SET id = 'moved' WHERE id = '3'; UPDATE videos SET author_id = 'new', title = 'new' WHERE id = '4';
			UPDATE videos SET enabled = NOT enabled WHERE id IN ('0', '5'); DELETE FROM videos WHERE id = '6'`)
		r.wantIndexed(28)
	})
	r.run("online schema changes", schemaChanges)
	r.run("rows that move during a load", movesDuringALoad)
	testbed.Check(r.t, p.Stop())

	r.t.Log("TRUNCATE, and columns added and dropped, while it is stopped")
	r.db.Exec("TRUNCATE videos; ALTER TABLE videos ADD extra INT FIRST; " + insert("a", 2) + "; ALTER TABLE videos DROP extra, DROP season; " + insert("b", 1))
	p = r.capture()
	r.wantIndexed(3)
	testbed.Check(r.t, p.Stop())
}

func badRows(r *rig) {
	r.db.Exec("UPDATE videos SET enabled = -2 WHERE id = '2'; UPDATE videos SET duration_ms = -7 WHERE id = '7'; " + insert("after", 1))
	r.wantIndexed(28)
	letters := testbed.Letters(r.t, r.Log)
	for id, field := range map[string]string{"1": "enabled", "2": "enabled", "7": "duration_ms"} {
		letter := letters["mysql/"+r.db.Name+".videos/"+id]
		if len(letters) != 3 || !strings.HasPrefix(letter.Reason, field+" is -"+id) || !strings.Contains(string(letter.Value), `"title":"title"`) {
			r.t.Errorf("the dead letters are %+v", letters)
		}
	}
	r.db.Exec("UPDATE videos SET enabled = 1 WHERE id = '2'")
	r.wantIndexed(29)
}

// schemaChanges runs the statements of gh-ost, and then those of pt-online-schema-change.
func schemaChanges(r *rig) {
	for i, names := range [][2]string{{"_videos_gho", "_videos_del"}, {"_videos_new", "_videos_old"}} {
		spell := strings.NewReplacer("$shadow", names[0], "$old", names[1], "$i", fmt.Sprint(i)).Replace
		r.db.Exec(spell(`CREATE TABLE $shadow LIKE videos; INSERT INTO $shadow SELECT * FROM videos;
			ALTER TABLE $shadow ADD added$i INT FIRST; UPDATE $shadow SET title = 'shadow $i'; DELETE FROM $shadow WHERE id = '1$i'`))
		r.wantIndexed(28)
		r.db.Exec(spell("RENAME TABLE videos TO $old, $shadow TO videos; DELETE FROM $old; DROP TABLE $old; " + insert("swapped$i", 1)))
		r.wantIndexed(28)
	}
}

// movesDuringALoad moves each row to the start of the table, and so behind the dump that the ALTER starts.
func movesDuringALoad(r *rig) {
	r.db.Exec("ALTER TABLE videos ADD part INT NOT NULL DEFAULT 9, DROP PRIMARY KEY, ADD PRIMARY KEY (part, id), ADD KEY by_id (id)")
	for part := 8; part > 0; part-- {
		r.db.Exec(`INSERT INTO videos (part, id, author_id, title, enabled, duration_ms) SELECT ?, id, author_id, ?, enabled, duration_ms FROM videos;
			DO SLEEP(0.04); DELETE FROM videos WHERE part > ?`, part, fmt.Sprint("part ", part), part)
	}
	r.wantIndexed(28)
	// With no load under way, only the binlog can keep the videos.
	r.db.Exec(`INSERT INTO videos (part, id, author_id, enabled, duration_ms) SELECT 0, id, author_id, enabled, duration_ms FROM videos;
		DELETE FROM videos WHERE part > 0`)
	r.wantIndexed(28)
	r.db.Exec("ALTER TABLE videos DROP PRIMARY KEY, DROP part, DROP KEY by_id, ADD PRIMARY KEY (id)")
	r.wantIndexed(28)
}

func pausedLeader(r *rig) {
	first := r.capture("mysql.heartbeat=1m")
	epoch := r.awaitLead(first, 0)
	r.wantIndexed(3)
	first.Signal(syscall.SIGSTOP)
	standby := r.capture("mysql.dsn=" + r.db.Settings.DSN)
	r.db.Exec("INSERT INTO videos (id, author_id) VALUES (7, 'a')")
	r.awaitLead(standby, epoch)
	r.wantIndexed(4)
	// The paused leader now has the insert of video 7 in its socket, and will never receive the delete.
	r.proxy.silenceAt("")
	r.db.Exec("DELETE FROM videos WHERE id = '7'")
	r.wantIndexed(3)
	first.Signal(syscall.SIGCONT)
	// The woken leader may notice its successor before it writes, so the test also sends the stale change and checkpoint for it.
	stale := catalog.Change{Kind: catalog.Put, Token: video.FencingToken{Epoch: epoch, Seq: 1 << 40}, ID: "7", Video: &video.Video{ID: "7", AuthorID: "a", Enabled: true}}
	testbed.Check(r.t, r.Log.Produce(r.t.Context(), stale.Record(r.Log)))
	testbed.Check(r.t, r.Log.Table(r.Log.Topics.Meta).Put(r.t.Context(), fmt.Sprintf("capture/%s/%d", r.LogID, epoch),
		fmt.Appendf(nil, `{"format": 1, "epoch": %d, "position": {"file": "wrong"}}`, epoch)))
	r.wantIndexed(3)
	testbed.Check(r.t, r.Redis().FlushAll(r.t.Context()).Err())
	r.wantIndexed(3)
	if entries, err := r.Store.Read(r.t.Context(), "7", "b0"); err != nil || entries[0].Row.Video != nil || entries[1].Row.Video == nil {
		r.t.Errorf("Redis has %+v: %v", entries, err)
	}

	r.t.Log("the woken one serves as a standby")
	r.proxy.disconnect()
	testbed.Check(r.t, standby.Stop())
	r.db.Exec(insert("c", 1))
	r.wantIndexed(4)
	testbed.Check(r.t, first.Stop())
}

// silentConnection leaves the old connections open and silent to the end, as a firewall that forgot them would.
func silentConnection(r *rig) {
	p := r.capture("mysql.heartbeat=500ms")
	r.awaitLead(p, 0)
	r.proxy.redirect("")
	r.proxy.silenceAt("")
	r.db.Exec(insert("d", 1))
	if r.awaitProblem(p, false, "mysql"); !strings.Contains(p.Output(), "silent for 1.5s") {
		r.t.Error("the log does not say that the link is silent")
	}
	r.proxy.redirect(r.db.Settings.DSN)
	r.wantIndexed(5)
	r.awaitHealthy(p)
	testbed.Check(r.t, p.Stop())
}

func insideATransaction(r *rig) {
	const rows = 10_000
	p := r.capture("mysql.heartbeat=1m")
	r.awaitLead(p, 0)
	// hold commits a transaction, and returns once some of its rows are in Kafka. The proxy holds back the rest.
	hold := func(prefix string) {
		r.awaitCaughtUp()
		r.proxy.silenceAt(r.db.Name + prefix)
		r.db.Exec("INSERT INTO videos (id, author_id, title) SELECT CONCAT(?, n), n % 7, IF(n IN (5000, 5001), ?, '') FROM "+testbed.Numbers(rows)+" ORDER BY n",
			prefix, r.db.Name+prefix)
		testbed.Eventually(r.t, func() error {
			if n := sent(r.t, r.Log, prefix); n == rows {
				r.t.Fatal("the whole transaction passed the proxy")
			} else if n == 0 {
				return errors.New("no row has arrived")
			}
			return nil
		})
	}
	hold("cut")
	r.proxy.disconnect()
	r.awaitCaughtUp()
	hold("killed")
	p.Kill()
	r.capture()
	r.wantIndexed(5 + 2*rows)
	if cut, killed := sent(r.t, r.Log, "cut"), sent(r.t, r.Log, "killed"); cut != rows || killed != rows {
		r.t.Errorf("the binlog gave %d and %d rows", cut, killed)
	}
}
