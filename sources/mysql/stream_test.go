//go:build servers

package mysql_test

import (
	"fmt"
	"strings"
	"testing"

	"freshet/internal/testing/testbed"
	"freshet/sources/videos"
)

const threeVideos = `INSERT INTO videos (id, author_id, title, tags, attrs) VALUES
	(1, 'a', 'one', '["x"]', '{"k": "a long value", "l": 1}'), (2, 'a', 'two', '["y"]', '{"k": "a long value"}'), (3, 'b', 'three', NULL, NULL)`

func TestRowsKeepTheColumnsTheyWereWrittenWith(t *testing.T) {
	onBoth(t, func(t *testing.T, d *testbed.Database) {
		f := follow(t, d, videos.Mapping{})
		d.Exec(`INSERT INTO videos (id, author_id, title, season) VALUES (1, 'a', 'one', 1);
			ALTER TABLE videos ADD extra INT FIRST, DROP title;
			INSERT INTO videos (extra, id, author_id, season) VALUES (9, 2, 'b', 2);
			ALTER TABLE videos DROP extra, ADD title TEXT CHARACTER SET latin1, DROP season;
			INSERT INTO videos (id, author_id, title) VALUES (3, 'c', 'é')`)
		f.catchUp()
		want := `map[1:{"id":"1","author_id":"a","title":"one","enabled":true,"season":1} 2:{"id":"2","author_id":"b","enabled":true,"season":2} ` +
			`3:{"id":"3","author_id":"c","title":"é","enabled":true}]`
		if got := fmt.Sprint(f.videos); got != want || f.position.Reloads != 2 {
			t.Errorf("got %s, and %d reloads", got, f.position.Reloads)
		}
	})
}

func TestASessionsOwnBinlogOptionsLoseNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, d *testbed.Database) {
		options := []string{"binlog_row_image = FULL", "binlog_row_image = MINIMAL", "binlog_row_image = NOBLOB"}
		if isMaria(d) {
			options = append(options, "skip_replication = 1")
		} else {
			options = append(options, "binlog_row_value_options = PARTIAL_JSON", "binlog_transaction_compression = ON", "binlog_rows_query_log_events = ON",
				"binlog_transaction_compression = ON, binlog_row_image = MINIMAL, binlog_row_value_options = PARTIAL_JSON")
		}
		f := follow(t, d, videos.Mapping{})
		for _, option := range options {
			d.Exec("DELETE FROM videos; " + threeVideos)
			for _, change := range []string{
				"UPDATE videos SET author_id = 'c' WHERE id = '1'",
				"UPDATE videos SET attrs = JSON_REPLACE(attrs, '$.k', 'short', '$.l', 2)",
				"UPDATE videos SET id = '4' WHERE id = '2'",
				"BEGIN; DELETE FROM videos WHERE id = '3'; INSERT INTO videos (id, author_id) VALUES (5, 'e'); COMMIT",
			} {
				t.Log(option, change)
				d.Session("SET " + option + "; " + change)
				f.agrees(3)
			}
		}
	})
}

func TestChangesWithNoRowsAskForAReload(t *testing.T) {
	onBoth(t, func(t *testing.T, d *testbed.Database) {
		d.Exec("CREATE TABLE plain (n INT) ENGINE MyISAM; CREATE VIEW alias AS SELECT * FROM videos")
		f := follow(t, d, videos.Mapping{})
		for _, statements := range []string{
			"SET binlog_format = STATEMENT; " + threeVideos,
			"SET binlog_format = STATEMENT; BEGIN; UPDATE alias SET title = 'x'; COMMIT",
			"ALTER TABLE videos DROP title",
			"USE information_schema; /* why */ truncate `" + d.Name + "` . `videos`",
			"DROP TABLE videos; CREATE TABLE videos (pk INT PRIMARY KEY, id INT, author_id INT) PARTITION BY HASH (pk) PARTITIONS 2; INSERT INTO videos VALUES (1, 7, 1), (2, 8, 1)",
			"SET binlog_row_image = MINIMAL; DELETE FROM videos WHERE pk = 1",
			"ALTER TABLE videos TRUNCATE PARTITION p0",
		} {
			t.Log(statements)
			d.Session(statements)
			f.reloads()
		}
		d.Exec("CREATE TABLE _videos_gho LIKE videos; CREATE INDEX a ON videos (id); ANALYZE TABLE videos; DROP TABLE _videos_gho; TRUNCATE plain; INSERT INTO videos VALUES (3, 9, 1)")
		f.agrees(1)
	})
}

func TestOnlyChangesToTheVideoAreSent(t *testing.T) {
	onBoth(t, func(t *testing.T, d *testbed.Database) {
		d.Exec("ALTER TABLE videos ADD views INT DEFAULT 0; CREATE TABLE others LIKE videos; " + threeVideos)
		f := follow(t, d, videos.Mapping{})
		began := f.position
		d.Exec("UPDATE videos SET views = views + 1; INSERT INTO others SELECT * FROM videos; BEGIN; DELETE FROM videos; ROLLBACK")
		if rows := f.catchUp(); len(rows) > 0 || began.Covers(f.position) {
			t.Errorf("got %v, and the position went from %s to %s", rows, began, f.position)
		}
	})
}

func TestAVideoThatMovesBetweenShardsStays(t *testing.T) {
	onBoth(t, func(t *testing.T, d *testbed.Database) {
		d.Settings.Tables = []string{d.Name[:5] + "*" + d.Name[6:] + ".videos*"}
		f := follow(t, d, videos.Mapping{})
		d.Exec(threeVideos + "; DELETE FROM videos WHERE id = '3'")
		f.agrees(2)
		d.Exec("CREATE TABLE videos_1 LIKE videos; INSERT INTO videos_1 SELECT * FROM videos WHERE id = '1'; DELETE FROM videos")
		f.agrees(1)
	})
}

func TestXATransactionsCountWhenTheyCommit(t *testing.T) {
	onBoth(t, func(t *testing.T, d *testbed.Database) {
		f := follow(t, d, videos.Mapping{})
		xa := func(statements string) string { return strings.ReplaceAll(statements, "$x", "'"+d.Name+"'") }
		// The server hands a prepared transaction over a moment after its session ends.
		end := func(how string) {
			testbed.Eventually(t, func() error { _, err := d.DB.Exec(xa("XA " + how + " $x")); return err })
		}
		prepare := func(statement string) {
			d.Session(xa("XA START $x; " + statement + "; XA END $x; XA PREPARE $x"))
			t.Cleanup(func() { _, _ = d.DB.Exec(xa("XA ROLLBACK $x")) })
		}
		prepare(threeVideos)
		f.agrees(0)
		end("COMMIT")
		f.agrees(3)
		prepare("DELETE FROM videos")
		f.agrees(3)
		end("ROLLBACK")
		f.agrees(3)
		d.Session(xa("XA START $x; DELETE FROM videos WHERE id = '1'; XA END $x; XA COMMIT $x ONE PHASE"))
		f.agrees(2)
		prepare("INSERT INTO videos (id, author_id) SELECT CONCAT(REPEAT('x', 50), n), 1 FROM " + testbed.Numbers(50))
		f.agrees(2)
		end("COMMIT")
		f.reloads()
	})
}

func TestRowsRolledBackToASavepointDoNotStay(t *testing.T) {
	d := testbed.MariaDB(t)
	d.Exec("CREATE TABLE plain (n INT) ENGINE MyISAM")
	f := follow(t, d, videos.Mapping{})
	d.Session("BEGIN; " + threeVideos + "; SAVEPOINT s; INSERT INTO plain VALUES (1); DELETE FROM videos; ROLLBACK TO s; COMMIT")
	f.reloads()
}

func TestABadRowIsNamedAndStopsNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, d *testbed.Database) {
		f := follow(t, d, videos.Mapping{})
		d.Exec(threeVideos + `; UPDATE videos SET enabled = 2 WHERE id = '1'; UPDATE videos SET tags = JSON_ARRAY(REPEAT('x', 300000)) WHERE id = '2';
			INSERT INTO videos (id, author_id) VALUES ('', 1), (4, 1)`)
		var got []string
		for _, row := range f.catchUp() {
			if row.Err != nil {
				got = append(got, fmt.Sprint(strings.TrimPrefix(row.Origin, "mysql/"+d.Name), " ", row.Err))
			}
		}
		want := "[.videos/1 enabled is 2; it must be true or false, unless the mapping lists enabled_values " +
			".videos/2 tags has more bytes than the limit of 262144 .videos/ id is missing]"
		if fmt.Sprint(got) != want {
			t.Errorf("got %v", got)
		}
		f.agrees(2)
	})
}
