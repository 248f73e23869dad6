//go:build servers

package mysql_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"freshet/internal/health"
	"freshet/internal/testing/testbed"
	"freshet/sources/mysql"
	"freshet/sources/videos"
)

const (
	normalised = `
		CREATE TABLE account (id INT PRIMARY KEY);
		CREATE TABLE author (id INT PRIMARY KEY, account INT, banned BIT NOT NULL DEFAULT 0, followers INT DEFAULT 0,
			CONSTRAINT by_account FOREIGN KEY (account) REFERENCES account (id) ON DELETE CASCADE);
		CREATE TABLE video (id BIGINT PRIMARY KEY, public_id VARCHAR(16) NOT NULL UNIQUE, author_id INT NOT NULL, title TEXT, publish_at TIMESTAMP NULL, views INT DEFAULT 0,
			FOREIGN KEY (author_id) REFERENCES author (id) ON DELETE CASCADE ON UPDATE CASCADE);
		CREATE TABLE tag (id INT PRIMARY KEY, name VARCHAR(32) NOT NULL);
		CREATE TABLE video_tag (video_id BIGINT, tag_id INT, PRIMARY KEY (video_id, tag_id),
			FOREIGN KEY (video_id) REFERENCES video (id) ON DELETE CASCADE ON UPDATE CASCADE,
			CONSTRAINT by_tag FOREIGN KEY (tag_id) REFERENCES tag (id) ON DELETE CASCADE ON UPDATE CASCADE);
		INSERT INTO account VALUES (1), (2);
		INSERT INTO author (id, account) VALUES (1, 1), (2, 2);
		INSERT INTO video (id, public_id, author_id, publish_at) VALUES (1, 'a', 1, FROM_UNIXTIME(1800000000)), (2, 'b', 1, NULL), (3, 'c', 2, NULL);
		INSERT INTO tag VALUES (1, 'travel'), (2, 'food');
		INSERT INTO video_tag VALUES (1, 1), (1, 2), (3, 2)`
	normalisedQuery = `SELECT v.public_id AS id, a.id AS author_id, v.title, v.publish_at AS available_from, NOT a.banned AS enabled,
		(SELECT JSON_ARRAYAGG(t.name) FROM video_tag vt JOIN tag t ON t.id = vt.tag_id WHERE vt.video_id = v.id) AS tags
		FROM video v JOIN author a ON a.id = v.author_id`
)

// followQuery returns a follower that has loaded a query's videos.
func followQuery(t *testing.T, d *testbed.Database, query string, m videos.Mapping) *follower {
	t.Helper()
	d.Settings.Query = query
	f := follow(t, d, m)
	f.videos = dumped(t, f.source)
	return f
}

func TestAQueryFollowsMovedKeysAndCascades(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *testbed.Database) {
		d.Exec(normalised)
		f := followQuery(t, d, normalisedQuery, videos.Mapping{})
		if v := f.video("a"); !slices.Equal(v.Tags, []string{"food", "travel"}) || v.AvailableFrom.Unix() != 1800000000 || !v.Enabled {
			t.Fatalf("the video is %+v", v)
		}
		d.Exec("UPDATE video SET views = views + 1; UPDATE author SET followers = 9")
		if rows := f.catchUp(); len(rows) > 0 || f.source.Queries() > 0 {
			t.Fatalf("columns that the query does not read gave %d rows and %d queries", len(rows), f.source.Queries())
		}
		for _, step := range []struct {
			statements string
			count      int
		}{
			{"UPDATE tag SET name = 'cooking' WHERE id = 2", 3},
			{"UPDATE author SET banned = 1 WHERE id = 2", 3},
			{"UPDATE video SET public_id = 'A' WHERE id = 1", 3},
			{"UPDATE video SET id = 10 WHERE id = 1; UPDATE tag SET id = 20, name = 'baking' WHERE id = 2", 3},
			{"UPDATE author SET id = 7 WHERE id = 1", 3},
			{"XA START 'j'; UPDATE tag SET name = 'hiking' WHERE id = 1; XA END 'j'; XA PREPARE 'j'; XA COMMIT 'j'", 3},
			{"DELETE FROM video WHERE id = 2", 2},
			// The tables no longer have the videos under either of the author's ids.
			{"UPDATE author SET id = 8 WHERE id = 2; DELETE FROM author WHERE id = 8", 1},
		} {
			t.Log(step.statements)
			d.Exec(step.statements)
			f.agrees(step.count)
		}
		if v := f.video("A"); v.AuthorID != "7" || !slices.Equal(v.Tags, []string{"baking", "hiking"}) {
			t.Fatalf("the video is %+v", v)
		}
		for _, untraceable := range []string{
			"DELETE FROM tag WHERE id = 1", "TRUNCATE video_tag", "ALTER TABLE tag ADD COLUMN note TEXT FIRST", "DELETE FROM account WHERE id = 2",
			"SET binlog_row_image = MINIMAL; UPDATE video SET title = 'minimal'; SET binlog_row_image = FULL",
		} {
			d.Exec(untraceable)
			f.reloads()
		}
		d.Exec("INSERT INTO video_tag VALUES (10, 20); UPDATE tag SET name = 'cake'")
		f.agrees(1)
		followed, err := f.source.Followed(t.Context())
		testbed.Check(t, err)
		if want := (mysql.Followed{Table: d.Name + ".tag", Via: "id = video_tag.tag_id, then video_id = video.id"}); len(followed) != 5 || followed[2] != want {
			t.Errorf("it follows %v", followed)
		}
	})
}

func TestCascadesReachASingleTable(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *testbed.Database) {
		d.Exec(`CREATE TABLE owner (name VARCHAR(8) PRIMARY KEY); CREATE TABLE upload (id INT PRIMARY KEY); CREATE TABLE series (id INT PRIMARY KEY);
			CREATE TABLE folder (id INT PRIMARY KEY); CREATE TABLE unread (id INT PRIMARY KEY);
			CREATE TABLE clip (id INT PRIMARY KEY, author_id VARCHAR(8), show_id INT, folder INT, unread INT, title TEXT,
				FOREIGN KEY (id) REFERENCES upload (id) ON DELETE CASCADE ON UPDATE CASCADE,
				FOREIGN KEY (author_id) REFERENCES owner (name) ON DELETE CASCADE ON UPDATE CASCADE,
				FOREIGN KEY (show_id) REFERENCES series (id) ON DELETE SET NULL,
				FOREIGN KEY (unread) REFERENCES unread (id) ON DELETE SET NULL,
				FOREIGN KEY (folder) REFERENCES folder (id) ON DELETE CASCADE);
			INSERT INTO owner VALUES ('ann'), ('bob'); INSERT INTO upload VALUES (1), (2), (3), (4), (5);
			INSERT INTO series VALUES (1); INSERT INTO folder VALUES (1); INSERT INTO unread VALUES (1)`)
		d.Settings.Tables = []string{"clip"}
		f := follow(t, d, videos.Mapping{})
		d.Exec("INSERT INTO clip VALUES (1, 'ann', 1, NULL, 1, ''), (2, 'ANN', NULL, NULL, 1, ''), (3, 'bob', 1, 1, 1, ''), (4, 'bob', 1, NULL, 1, ''), (5, 'bob', 1, NULL, 1, '')")
		d.Exec("UPDATE clip SET title = 'new'; DELETE FROM unread; INSERT INTO owner VALUES ('cy')")
		f.agrees(5)
		if n := f.source.Queries(); n > 0 {
			t.Fatalf("changes that no cascade carries to a video took %d queries", n)
		}
		for _, step := range []struct {
			statements string
			count      int
		}{
			{"DELETE FROM upload WHERE id = 5", 4},
			{"UPDATE upload SET id = 40 WHERE id = 4", 4},
			{"DELETE FROM series", 4},
			{"UPDATE owner SET name = 'rob' WHERE name = 'bob'", 4},
			{"DELETE FROM owner WHERE name = 'ann'", 2},
		} {
			t.Log(step.statements)
			d.Exec(step.statements)
			f.agrees(step.count)
		}
		if v := f.video("40"); v.AuthorID != "rob" || v.ShowID != "" {
			t.Fatalf("the video is %+v", v)
		}
		d.Exec("DELETE FROM folder")
		f.reloads()
	})
}

func TestLargeChangesAreLeftOutOfTheStream(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *testbed.Database) {
		d.Exec(normalised + "; INSERT INTO video (id, public_id, author_id) SELECT 100 + n, n, 1 FROM " + testbed.Numbers(3000))
		f := followQuery(t, d, normalisedQuery, videos.Mapping{})
		d.Exec("UPDATE author SET banned = 1")
		if rows := f.catchUp(); len(rows) != 1 || rows[0].ID != "c" || f.rereads != 3002 {
			t.Fatalf("the stream gave %d rows, and left %d", len(rows), f.rereads)
		}
		if n := f.source.Queries(); n > 20 {
			t.Errorf("two changed rows and 3,003 videos took %d queries", n)
		}
		d.Exec("UPDATE video SET title = 'all'")
		if rows := f.catchUp(); len(rows) != 500 {
			t.Fatalf("the stream gave %d rows of a large transaction", len(rows))
		}
		f.agrees(3003)
	})
}

func TestARowThatBreaksTheQueryCostsOnlyItsVideo(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *testbed.Database) {
		d.Exec(normalised + "; DELETE FROM video_tag WHERE tag_id = 1")
		for query, reason := range map[string]string{
			"SELECT public_id AS id, author_id, tag_id AS title FROM video v LEFT JOIN video_tag ON video_id = v.id":        `gives 2 for the id "a"`,
			"SELECT public_id AS id, author_id, (SELECT tag_id FROM video_tag WHERE video_id = v.id) AS title FROM video v": `fails for the id "a"`,
		} {
			f := followQuery(t, d, query, videos.Mapping{})
			d.Exec("BEGIN; INSERT INTO video_tag VALUES (1, 1); UPDATE video SET author_id = 3 - author_id; COMMIT")
			f.agrees(2)
			if bad := f.rows[0]; bad.ID != "a" || !strings.Contains(fmt.Sprint(bad.Err), reason) || errors.Is(bad.Err, mysql.ErrDuplicate) != (f.source.Duplicate() != nil) {
				t.Errorf("the row is %+v", bad)
			}
			d.Exec("DELETE FROM video_tag WHERE tag_id = 1")
			f.agrees(3)
			testbed.Check(t, f.source.Duplicate())
		}
	})
}

func TestKeysOfEveryTypeLeadToVideos(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *testbed.Database) {
		for i, c := range []struct{ left, right, a, b string }{
			{"BINARY(16)", "BINARY(16)", "x'00ff27'", "x'00ff27'"},
			{"VARBINARY(8)", "VARBINARY(8)", "x'ff005c'", "x'ff005c'"},
			{"BIGINT UNSIGNED", "BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615"},
			{"VARCHAR(8)", "INT", "'007'", "7"},
			{"INT", "VARCHAR(8)", "7", "'007'"},
			{"VARCHAR(16) CHARSET latin1", "VARCHAR(16) CHARSET utf8mb4", "'café'' OR 1'", "'CAFE'' or 1'"},
			{"VARCHAR(8) CHARSET utf8mb4", "CHAR(8) CHARSET gbk", "'北京'", "'北京'"},
			{"DECIMAL(20, 2)", "DECIMAL(30, 5)", "123456789012345678.50", "123456789012345678.5"},
			{"DATETIME(3)", "DATETIME(6)", "'2026-01-02 03:04:05.100'", "'2026-01-02 03:04:05.1'"},
			{"TIMESTAMP(3)", "TIMESTAMP(3)", "'2026-01-02 03:04:05.120'", "'2026-01-02 03:04:05.120'"},
			{"ENUM('a', 'b')", "VARCHAR(8)", "'b'", "'b'"},
			{"BIT(12)", "BIT(12)", "258", "258"},
		} {
			t.Log(c)
			d.Exec(fmt.Sprintf(`CREATE TABLE l%d (id BINARY(2) PRIMARY KEY, k %s, shown BIT DEFAULT 1); CREATE TABLE r%[1]d (k %[3]s, s TEXT);
				INSERT INTO l%[1]d (id, k) VALUES (x'ab00', %[4]s)`, i, c.left, c.right, c.a))
			f := followQuery(t, d, fmt.Sprintf("SELECT id, 1 AS author_id, s AS title, shown AS enabled FROM l%d l JOIN r%[1]d r ON r.k = l.k", i), videos.Mapping{})
			d.Exec(fmt.Sprintf("INSERT INTO r%d VALUES (%s, '[1]')", i, c.b))
			f.agrees(1)
			if v := f.video("ab00"); v.Title != "[1]" || !v.Enabled {
				t.Errorf("the video is %+v", v)
			}
			testbed.Check(t, f.source.Close())
		}
	})
}

func TestListsAreWholeAndInOneOrder(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *testbed.Database) {
		d.Exec(normalised + "; INSERT INTO tag SELECT 10 + n, CONCAT('a rather long tag ', 999 - n) FROM " + testbed.Numbers(200) +
			"; INSERT INTO video_tag SELECT 2, id FROM tag WHERE id >= 10")
		lists := map[string]string{
			"GROUP_CONCAT(t.name)": "800", "JSON_ARRAYAGG(t.name)": "800", "COALESCE(JSON_ARRAYAGG(t.name), '[]')": "800", "GROUP_CONCAT(t.name ORDER BY t.id)": "999",
		}
		if isMaria(d) {
			lists["JSON_ARRAYAGG(DISTINCT t.name ORDER BY t.id)"] = "999"
		}
		for list, first := range lists {
			f := followQuery(t, d, strings.Replace(normalisedQuery, "JSON_ARRAYAGG(t.name)", list, 1), videos.Mapping{})
			if tags := f.video("b").Tags; len(tags) != 200 || tags[0] != "a rather long tag "+first {
				t.Errorf("%s gave %d tags, from %s", list, len(tags), tags[0])
			}
		}
	})
}

func TestAListOfLatin1IsRightOrRefused(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *testbed.Database) {
		d.Exec(normalised + "; ALTER TABLE tag MODIFY name VARCHAR(32) CHARSET latin1; UPDATE tag SET name = 'café' WHERE id = 2")
		d.Settings.Query = normalisedQuery
		if isMaria(d) {
			_, err := d.Source(videos.Mapping{}).Check(t.Context())
			mustStop(t, err, nil, "CONVERT(name USING utf8mb4)")
			d.Settings.Query = strings.Replace(normalisedQuery, "t.name", "CONVERT(name USING utf8mb4)", 1)
		}
		if tags := followQuery(t, d, d.Settings.Query, videos.Mapping{}).video("c").Tags; !slices.Equal(tags, []string{"café"}) {
			t.Errorf("the tags are %q", tags)
		}
	})
}

func TestAReplacedViewIsFollowed(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *testbed.Database) {
		d.Exec(normalised + "; CREATE VIEW inner_view AS SELECT public_id, author_id, title FROM video; CREATE VIEW listed (id, author_id, title) AS SELECT * FROM inner_view")
		d.Settings.Tables = []string{"listed"}
		f := followQuery(t, d, "", videos.Mapping{})
		stream := f.open()
		d.Exec("CREATE OR REPLACE VIEW inner_view AS SELECT public_id, author_id, followers AS title FROM video JOIN author a ON a.id = author_id")
		d.Exec("UPDATE author SET followers = 12")
		testbed.Check(t, f.read(stream))
		if f.position.Reloads != 1 || f.video("c").Title != "12" {
			t.Errorf("%d reloads gave %v", f.position.Reloads, f.videos)
		}
	})
}

func TestAQueryThatCannotBeFollowedIsRefusedWithItsCause(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *testbed.Database) {
		d.Exec(normalised)
		for query, mention := range map[string]string{
			"SELECT public_id AS id, author_id, nothing FROM video":                                       "Unknown column 'nothing'",
			"SELECT id, author_id FROM nowhere":                                                           "nowhere' doesn't exist",
			"SELECT public_id AS id FROM video":                                                           "no column author_id",
			"SELECT v.*, a.* FROM video v JOIN author a ON a.id = author_id":                              "two columns named id",
			"SELECT v.id, author_id, name AS title FROM video v JOIN tag ON title LIKE CONCAT(name, '%')": "a row of " + d.Name + ".tag to its videos",
			"DELETE FROM video": "must be one SELECT",
			"SELECT id, author_id FROM video; DELETE FROM video": "must be one SELECT",
		} {
			d.Settings.Query = query
			if _, err := d.Source(videos.Mapping{}).Check(t.Context()); !health.IsPermanent(err) || !strings.Contains(err.Error(), mention) {
				t.Errorf("%s gave %v", query, err)
			}
		}
		d.Settings.Query = normalisedQuery
		for lookup, mention := range map[string]string{
			"SELECT public_id, id FROM video": "one column", "SELECT :nothing": "no column nothing", "DELETE FROM video": "one SELECT", "SELECT x FROM video": "Unknown column",
		} {
			d.Settings.Lookups = map[string]string{"tag": lookup}
			if _, err := d.Source(videos.Mapping{}).Check(t.Context()); !health.IsPermanent(err) || !strings.Contains(err.Error(), mention) {
				t.Errorf("the lookup %s gave %v", lookup, err)
			}
		}
		d.Settings.Lookups = map[string]string{d.Name + ".tag": "reload"}
		f := followQuery(t, d, normalisedQuery, videos.Mapping{})
		d.Exec("UPDATE tag SET name = 'x'")
		f.reloads()
	})
}

func TestSlowLookupsAreNamed(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *testbed.Database) {
		d.Exec(normalised + "; CREATE TABLE region (video BIGINT, code CHAR(2)); INSERT INTO region SELECT n, 'JP' FROM " + testbed.Numbers(3000))
		warned := func(query string) (checks, all string) {
			d.Settings.Query = query
			warnings, err := d.Source(videos.Mapping{}).Check(t.Context())
			testbed.Check(t, err)
			for _, w := range slices.DeleteFunc(warnings, mysql.Warning.Ordinary) {
				checks, all = checks+w.Check, all+w.Remedy
			}
			return checks, all
		}
		const query = "SELECT public_id AS id, author_id, (SELECT GROUP_CONCAT(code) FROM region WHERE video = v.id) AS title FROM video v"
		checks, remedy := warned(query)
		if checks != "lookup_index" {
			t.Fatalf("the warnings are %s: %s", checks, remedy)
		}
		d.Exec(remedy + " ANALYZE TABLE region")
		if checks, remedy := warned(query); checks != "" {
			t.Errorf("with the index, the warnings are %s: %s", checks, remedy)
		}
		if checks, _ := warned("SELECT public_id AS id, author_id, title FROM video v WHERE id IN (SELECT video FROM region GROUP BY video, code HAVING COUNT(*) > 0)"); checks != "query_scan" {
			t.Errorf("for a scan, the warnings are %q", checks)
		}
	})
}

// Each server here sends a transaction to the binlog's readers a while before queries can see it.
func TestAVideoIsReadOnlyOnceItsChangeIsVisible(t *testing.T) {
	t.Parallel()
	const delay = "SET GLOBAL sync_binlog = 0, binlog_group_commit_sync_delay = 400000"
	for name, c := range map[string]struct {
		start  func(testing.TB, ...string) *testbed.SQLServer
		delays []string
	}{
		"mysql": {testbed.StartMySQL, []string{
			delay,
			"SET gtid_next = 'ANONYMOUS'", // the server now counts a transaction as being committed throughout, as a busy one does
			"ROLLBACK; SET gtid_next = 'AUTOMATIC'; SET GLOBAL gtid_mode = OFF_PERMISSIVE; SET GLOBAL gtid_mode = ON_PERMISSIVE; SET GLOBAL gtid_mode = ON",
		}},
		"mariadb": {testbed.StartMariaDB, []string{
			"SET GLOBAL rpl_semi_sync_master_wait_point = AFTER_SYNC, rpl_semi_sync_master_timeout = 400, rpl_semi_sync_master_enabled = ON",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := c.start(t)
			d := testbed.DatabaseOn(t, server.DSN)
			d.Exec(normalised + "; CREATE USER reader IDENTIFIED BY 'hush'; GRANT SELECT ON " + d.Name + ".* TO reader; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO reader")
			d.Exec("CREATE TABLE keyless (id INT, name TEXT, KEY (id)); INSERT INTO keyless SELECT * FROM tag")
			d.Settings.DSN = strings.Replace(d.Settings.DSN, "freshet:freshet", "reader:hush", 1)
			admin, err := server.DB.Conn(t.Context())
			testbed.Check(t, err)
			defer admin.Close()
			for i, statement := range c.delays {
				_, err := admin.ExecContext(t.Context(), statement)
				testbed.Check(t, err)
				for _, table := range []string{"tag", "keyless"} {
					f := followQuery(t, d, strings.Replace(normalisedQuery, "JOIN tag", "JOIN "+table, 1), videos.Mapping{})
					stream, done, name := f.open(), make(chan error), fmt.Sprint("late", i)
					go func() {
						_, err := d.DB.Exec("UPDATE "+table+" SET name = ? WHERE id = 2", name)
						done <- err
					}()
					for len(f.rows) == 0 {
						batch, err := stream.Next(t.Context())
						testbed.Check(t, err)
						f.rows = batch.Rows
					}
					if tags := f.rows[0].Video.Tags; tags[0] != name {
						t.Errorf("after %s and a change to %s, the video was read with the tags %v", statement, table, tags)
					}
					testbed.Check(t, <-done)
				}
			}
		})
	}
}
