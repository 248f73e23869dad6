//go:build servers

package workers

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	mysqldriver "github.com/go-sql-driver/mysql"

	"freshet/internal/testing/testbed"
	"freshet/pipelines/capture"
	"freshet/pipelines/capture/dump"
	"freshet/pipelines/changes"
	"freshet/sinks/index"
	"freshet/sources/videos"
)

// startDebezium runs the real connector on a database's videos, into the rig's topic.
func (r *rig) startDebezium(db *testbed.Database, properties ...string) {
	classpath, err := exec.Command(filepath.Join(testbed.Root(), "scripts/bench/peers/build"), "debezium").Output()
	check(r.t, err)
	dsn, err := mysqldriver.ParseDSN(db.Settings.DSN)
	check(r.t, err)
	cmd := exec.Command("java", append([]string{
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx256m", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-cp", strings.TrimSpace(string(classpath)), "DebeziumPeer", r.kafka.Brokers[0], r.topic,
		fmt.Sprintf("mysql://%s:%s@%s/%s.videos", dsn.User, dsn.Passwd, dsn.Addr, db.Name), r.t.TempDir(), "skipped.operations=none",
		fmt.Sprint("task.management.timeout.ms=", testbed.Patience.Milliseconds()),
	}, properties...)...)
	var output bytes.Buffer
	cmd.Stderr = &output
	check(r.t, cmd.Start())
	r.t.Cleanup(func() {
		if _, _ = cmd.Process.Kill(), cmd.Wait(); r.t.Failed() {
			r.t.Logf("Debezium wrote:\n%s", output.Bytes()[max(0, output.Len()-2000):])
		}
	})
}

// documents returns all that a search finds, byte for byte.
func (r *rig) documents() (all []string) {
	result, err := r.index.Search(r.t.Context(), index.Query{Limit: index.MaxLimit})
	check(r.t, err)
	for _, hit := range result.Hits {
		all = append(all, string(hit.Source))
	}
	slices.Sort(all)
	return all
}

func TestDebeziumGivesTheSameIndexAsCapture(t *testing.T) {
	t.Parallel()
	db := testbed.MySQL(t)
	db.Exec(`ALTER TABLE videos ADD price DECIMAL(30,4), ADD big BIGINT UNSIGNED, ADD flags SET('hd','hdr','cc'), ADD rating ENUM('g','pg'),
		ADD seen TIMESTAMP(6) NULL, ADD edited DATETIME(6), ADD day DATE, ADD span TIME(3), ADD made YEAR, ADD bits BIT(12), ADD live BIT(1),
		ADD hash BINARY(4), ADD note VARBINARY(20), ADD score DOUBLE, ADD ratio FLOAT, ADD extra JSON, ADD old VARCHAR(20) CHARACTER SET latin1,
		ADD label VARCHAR(9) DEFAULT 'none', ADD part INT NOT NULL DEFAULT 0, DROP PRIMARY KEY, ADD PRIMARY KEY (id, part)`)
	mapping := videos.Mapping{TimeZone: "Asia/Shanghai", Attrs: map[string]string{"lang": "extra.lang"}}
	for name := range strings.FieldsSeq("price big flags rating seen edited day span made bits live hash note score ratio extra old label") {
		mapping.Attrs[name] = name
	}
	// insert adds a video with a value of every type, one with none, and one that is disabled.
	insert := func(id string) {
		db.Exec(strings.ReplaceAll(`INSERT INTO videos VALUES ('ID', 'a', 'Night <b>market</b> 夜市 🎬', '["food", "旅行"]', TRUE, '2026-03-08 02:30:00.120',
			49866, 's1', 0, 3, '{"z": 1.50, "a": {"n": 9007199254740993}}', -12345678901234567890.1200, 18446744073709551615, 'hd,cc', 'pg',
			'2025-11-02 01:30:00.000250', '1969-12-31 23:59:59.999999', '2026-12-24', '100:01:02.500', 2026, b'1000000001', b'1',
			x'00ff0000', 'bytes', 1e21, 0.1, '{"lang": "zh", "list": [1.0, null]}', 'café', NULL, 0);
			INSERT INTO videos (id, author_id, enabled) VALUES ('ID-bare', 'b', TRUE), ('ID-off', 'b', FALSE)`, "'ID", "'"+id))
	}
	insert("snapshot")

	captured, wrapped, bare := newSerialRig(t), newSerialRig(t), newSerialRig(t)
	source := db.Source(mapping)
	testbed.Go(t, (&capture.Worker{
		Source: source, Log: captured.log, LogID: captured.logID, Dump: dump.Defaults(), Store: captured.store, Report: captured.board.For(capture.Name),
	}).Run)
	progress := capture.NewProgress(source, captured.log, captured.logID)
	t.Cleanup(progress.Close)
	workers := map[*rig]*changes.Worker{}
	for r, columns := range map[*rig]map[string]string{
		wrapped: {"big": "bigint unsigned", "note": "varbinary(20)"},
		bare: {
			"big": "bigint unsigned", "note": "varbinary(20)", "price": "decimal(30,4)", "seen": "timestamp(6)", "edited": "datetime(6)",
			"day": "date", "span": "time(3)", "bits": "bit(12)", "hash": "binary(4)", "extra": "json",
		},
	} {
		r.onePartition("." + db.Name + ".videos")
		r.startDebezium(db, fmt.Sprint("converter.schemas.enable=", r == wrapped), "converter.replace.null.with.default=false")
		w := r.changesWorker(r.log)
		w.Mapping, w.Settings.Columns, workers[r] = mapping, columns, w
		testbed.Go(t, w.Run)
	}
	for _, r := range []*rig{captured, wrapped, bare} {
		r.startStats()
		r.startIndex()
	}

	arrived := func(r *rig, id string) {
		t.Helper()
		testbed.Eventually(t, func() error {
			if r.entry(id).Row.Video == nil {
				return fmt.Errorf("%s has not arrived; the problems are %v", id, r.board.Problems())
			}
			return nil
		})
	}
	// A snapshot is in key order, so a row that is to come after it must be written once it has begun.
	for r := range workers {
		arrived(r, "snapshot")
	}
	// compare ends a step with a row of its own, since only that shows how far Debezium has come.
	compare := func(step string, count int) {
		t.Helper()
		db.Exec("INSERT INTO videos (id, author_id) VALUES (?, ?)", step, step)
		check(t, captured.observer().Until(captured.patient(), nil, progress.Reached()))
		captured.wait()
		want := captured.documents()
		if len(want) != count {
			t.Fatalf("%s: capture gives %d documents, want %d; its letters are %v", step, len(want), count, captured.letters())
		}
		for r, w := range workers {
			arrived(r, step)
			r.waitApplied(w)
			if got := r.documents(); !slices.Equal(got, want) {
				t.Errorf("%s, with schemas %t:\n%s\nbut capture gives\n%s", step, r == wrapped, strings.Join(got, "\n"), strings.Join(want, "\n"))
				for _, letter := range r.letters() {
					t.Log(letter.Reason)
				}
			}
		}
	}
	compare("after the snapshot", 3)
	for _, id := range []string{"new", "moved", "renamed", "deleted", "spoiled"} {
		insert(id)
	}
	db.Exec(`UPDATE videos SET author_id = 'c', tags = '[]', price = 0 WHERE id = 'moved';
		UPDATE videos SET id = 'other' WHERE id = 'renamed';
		UPDATE videos SET enabled = NOT enabled WHERE id LIKE 'new-%';
		UPDATE videos SET enabled = 2 WHERE id = 'spoiled';
		UPDATE videos SET duration_ms = -1 WHERE id = 'new';
		DELETE FROM videos WHERE id LIKE 'deleted%';
		ALTER TABLE videos ADD spare INT FIRST;
		UPDATE videos SET title = 'Altered' WHERE id = 'snapshot'`)
	compare("after the changes", 11)
	db.Session(`BEGIN; INSERT INTO videos (id, part, author_id, title) VALUES ('snapshot', 1, 'd', 'Second row'), ('new', 1, 'd', 'Second row');
		DELETE FROM videos WHERE (id, part) IN (('snapshot', 0), ('new', 1)); COMMIT;
		UPDATE videos SET part = 2 WHERE id = 'moved'`)
	compare("after changes of key", 12)
	db.Exec("TRUNCATE videos")
	compare("after a truncate", 1)
}
