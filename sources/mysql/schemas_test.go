//go:build servers

package mysql_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"freshet/internal/testing/testbed"
	"freshet/sources/mysql"
	"freshet/sources/videos"
)

func TestAGeneratedColumnChangesWithTheColumnsUnderIt(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *testbed.Database) {
		d.Exec(`CREATE TABLE series (id INT PRIMARY KEY);
			CREATE TABLE clip (id INT PRIMARY KEY, author_id INT, series INT, n INT, label VARCHAR(20) AS (CONCAT_WS('/', series, n)) VIRTUAL,
				title VARCHAR(20) AS (UPPER(label)) VIRTUAL, FOREIGN KEY (series) REFERENCES series (id) ON DELETE SET NULL);
			INSERT INTO series VALUES (1), (2); INSERT INTO clip (id, author_id, series, n) VALUES (1, 1, 1, 1), (2, 1, 2, 1)`)
		d.Settings.Tables = []string{"clip"}
		for _, query := range []string{"SELECT id, author_id, title FROM clip", ""} {
			f := followQuery(t, d, query, videos.Mapping{})
			d.Exec("UPDATE clip SET n = n + 1")
			f.agrees(2)
			d.Exec("SET binlog_row_image = MINIMAL; UPDATE clip SET n = n + 1; SET binlog_row_image = FULL")
			f.agrees(2)
			d.Exec("DELETE FROM series LIMIT 1")
			f.reloads()
		}
	})
}

// MariaDB logs a delete from such a table as an update of the end of the row's period.
func TestDeletesFromSystemVersionedTables(t *testing.T) {
	t.Parallel()
	for _, period := range []string{"", ", since TIMESTAMP(6) AS ROW START, until TIMESTAMP(6) AS ROW END, PERIOD FOR SYSTEM_TIME (since, until)"} {
		d := testbed.MariaDB(t)
		d.Exec(strings.ReplaceAll(`CREATE TABLE author (id INT PRIMARY KEY VERSIONED; CREATE TABLE note (id INT PRIMARY KEY, s TEXT VERSIONED;
			CREATE TABLE clip (id INT PRIMARY KEY, author_id INT, FOREIGN KEY (author_id) REFERENCES author (id) ON DELETE CASCADE VERSIONED;
			INSERT INTO author (id) VALUES (1), (2); INSERT INTO clip (id, author_id) VALUES (1, 1), (2, 1), (3, 2); INSERT INTO note (id, s) VALUES (1, 'a')`,
			" VERSIONED", period+") WITH SYSTEM VERSIONING"))
		f := followQuery(t, d, "SELECT id, author_id, s AS title FROM clip LEFT JOIN note USING (id)", videos.Mapping{})
		d.Exec("UPDATE note SET s = 'b'")
		f.agrees(3)
		d.Exec("DELETE FROM note; DELETE FROM clip WHERE id = 2")
		f.agrees(2)
		d.Exec("DELETE FROM author WHERE id = 2")
		f.agrees(1)
		d.Settings.Query, d.Settings.Tables = "", []string{"clip"}
		if _, err := d.Source(videos.Mapping{}).Tables(t.Context()); !strings.Contains(fmt.Sprint(err), "system-versioned; set mysql.query") {
			t.Errorf("as a table it gave %v", err)
		}
	}
}

// The binlog has a UUID as bytes in an order of MariaDB's own, and a query gives it as text.
func TestACascadeThroughAUUIDCausesAReload(t *testing.T) {
	t.Parallel()
	d := testbed.MariaDB(t)
	d.Exec(`CREATE TABLE author (id UUID PRIMARY KEY, name TEXT); INSERT INTO author (id) VALUES (UUID());
		CREATE TABLE clip (id INT PRIMARY KEY, author_id UUID, FOREIGN KEY (author_id) REFERENCES author (id) ON DELETE CASCADE ON UPDATE CASCADE);
		INSERT INTO clip SELECT 1, id FROM author`)
	f := followQuery(t, d, "SELECT id, author_id FROM clip", videos.Mapping{})
	for _, statement := range []string{"UPDATE author SET id = UUID()", "DELETE FROM author"} {
		d.Exec(statement)
		f.reloads()
	}
	d.Settings.Query = "SELECT c.id, author_id, name AS title FROM clip c JOIN author a ON a.id = author_id"
	if _, err := d.Source(videos.Mapping{}).Tables(t.Context()); err == nil || !strings.Contains(err.Error(), "the type of "+d.Name+".author.id") {
		t.Errorf("a link through a UUID gave %v", err)
	}
}

func TestAParentTableDoesNotDisturbASingleTable(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *testbed.Database) {
		columns, values := "place POINT, doc JSON, lang SET('a', 'b') CHARSET utf16, t TIME(3)", `POINT(1, 2), '{"a": 1}', 'a', '-1:2:3.5'`
		if isMaria(d) {
			columns, values = columns+", bio TEXT COMPRESSED, motto VARCHAR(300) COMPRESSED, ip INET6", values+", REPEAT('a', 999), REPEAT('b', 300), '::1'"
		}
		d.Exec("CREATE TABLE owner (" + columns + `, name VARCHAR(8) CHARSET latin1 PRIMARY KEY);
			CREATE TABLE clip (id INT PRIMARY KEY, author_id VARCHAR(8) CHARSET latin1, FOREIGN KEY (author_id) REFERENCES owner (name) ON DELETE CASCADE)`)
		d.Settings.Tables = []string{"clip"}
		f := follow(t, d, videos.Mapping{})
		d.Exec("INSERT INTO owner VALUES (" + values + ", 'ann'), (" + values + ", 'bob'); INSERT INTO clip VALUES (1, 'ann'), (2, 'bob')")
		d.Exec(`UPDATE owner SET doc = JSON_SET(doc, '$.a', 2); DELETE FROM owner WHERE name = 'ann'`)
		f.agrees(1)

		stream := f.open()
		d.Exec("INSERT INTO clip VALUES (3, 'bob')")
		testbed.Check(t, f.read(stream))
		d.Exec("ALTER TABLE owner ADD COLUMN age INT FIRST; DELETE FROM owner")
		testbed.Check(t, f.read(stream))
		f.agrees(0)
		if f.position.Reloads > 0 {
			t.Errorf("there was a reload after %s", f.position.Cause)
		}
		// A stream that is behind cannot know the foreign keys as they were.
		d.Exec("ALTER TABLE owner DROP COLUMN age")
		f.reloads()
	})
}

func TestAUnionKeepsTheTypesOfItsIDs(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *testbed.Database) {
		d.Exec(`CREATE TABLE film (id BINARY(2) PRIMARY KEY, shown BIT, at TIMESTAMP NULL); CREATE TABLE episode LIKE film;
			CREATE TABLE clip (id INT PRIMARY KEY); CREATE TABLE short (id VARCHAR(8) PRIMARY KEY);
			INSERT INTO film VALUES ('ab', 1, NOW()); INSERT INTO episode VALUES (x'ff00', 0, NULL); INSERT INTO clip VALUES (1); INSERT INTO short VALUES ('s')`)
		const alike, unlike = "SELECT *, 1 author_id, shown enabled FROM film UNION ALL SELECT *, 2, shown FROM episode", "SELECT id, 1 author_id FROM clip UNION SELECT id, 2 FROM short"
		for query, followed := range map[string]bool{
			alike: true, "SELECT * FROM (" + alike + ") u": true, unlike: true, "SELECT * FROM (" + unlike + ") u": false,
			"SELECT id, 1 author_id FROM film UNION SELECT id, 2 FROM short": false,
		} {
			d.Settings.Query = query
			s := d.Source(videos.Mapping{})
			if _, err := s.Tables(t.Context()); !followed && !strings.Contains(fmt.Sprint(err), "different types") {
				t.Errorf("%s gave %v", query, err)
			} else if followed && len(dumped(t, s)) != 2 {
				t.Errorf("%s gave %v", query, dumped(t, s))
			}
		}
	})
}

func TestAValueThatAFunctionRefusesCostsOnlyItsVideo(t *testing.T) {
	t.Parallel()
	d := testbed.MySQL(t)
	d.Exec("CREATE TABLE clip (id INT PRIMARY KEY, s VARCHAR(40)); INSERT INTO clip VALUES (1, '(')")
	for _, title := range []string{"HEX(UUID_TO_BIN(s))", "IF('a' REGEXP s, 'y', 'n')", "(SELECT MAX(n) FROM JSON_TABLE(s, '$[*]' COLUMNS (n INT PATH '$')) j)"} {
		f := followQuery(t, d, "SELECT id, 1 AS author_id, "+title+" AS title FROM clip", videos.Mapping{})
		_, err := f.source.Check(t.Context())
		testbed.Check(t, err)
		d.Exec("INSERT INTO clip VALUES (2, NULL)")
		f.agrees(1)
		d.Exec("DELETE FROM clip WHERE id = 2")
	}
}

func TestTablesInTwoDatabases(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *testbed.Database) {
		other := testbed.DatabaseOn(t, strings.TrimSuffix(d.Settings.DSN, d.Name))
		other.Exec("CREATE TABLE `User` (id VARCHAR(191) PRIMARY KEY, `name` TEXT); INSERT INTO `User` VALUES ('u', 'a'), ('w', 'b')")
		d.Exec(`CREATE TABLE Video (id INT PRIMARY KEY, authorId VARCHAR(191), FOREIGN KEY (AUTHORID) REFERENCES ` + other.Name + `.User (ID) ON DELETE CASCADE ON UPDATE CASCADE);
			CREATE TABLE _VideoToTag (A INT, B VARCHAR(8), UNIQUE (A, B)) PARTITION BY HASH (A) PARTITIONS 2; INSERT INTO Video VALUES (1, 'u'), (2, 'w');
			CREATE VIEW listed AS SELECT v.id, authorid AS author_id, CONCAT(name, '🎬') AS title, (SELECT GROUP_CONCAT(b) FROM _VideoToTag WHERE a = v.id) AS tags
			FROM Video v JOIN ` + other.Name + ".User u ON u.id = authorId")
		d.Settings.Tables = []string{"listed"}
		f := followQuery(t, d, "", videos.Mapping{})
		d.Exec("INSERT INTO _VideoToTag VALUES (1, 'x'), (2, 'y')")
		other.Exec("UPDATE `User` SET id = 'v', name = 'c' WHERE id = 'u'; DELETE FROM `User` WHERE id = 'w'")
		f.agrees(1)
		d.Exec("ALTER TABLE _VideoToTag TRUNCATE PARTITION p1")
		f.reloads()
		d.Exec("DROP TABLE Video")
	})
}

func TestAStoredFunctionMayReadATableThatTheQueryNames(t *testing.T) {
	t.Parallel()
	d := testbed.MariaDB(t)
	d.Exec(normalised)
	d.Exec("CREATE FUNCTION fame(who INT) RETURNS INT READS SQL DATA RETURN (SELECT followers FROM author WHERE id = who)")
	d.Settings.Lookups = map[string]string{"author": "SELECT public_id FROM video WHERE author_id = :id"}
	f := followQuery(t, d, "SELECT public_id AS id, author_id, fame(a.id) AS title FROM video JOIN author a ON a.id = author_id", videos.Mapping{})
	d.Exec("UPDATE author SET followers = 5")
	f.agrees(3)
}

// The event keeps the bad value after the row is mended, so trying again would never get past it.
func TestAKeyThatTheServerRefusesDoesNotStopTheStream(t *testing.T) {
	t.Parallel()
	d := testbed.MySQL(t)
	d.Exec("CREATE TABLE clip (id INT PRIMARY KEY, title TEXT); CREATE TABLE blocked (word TEXT); INSERT INTO clip VALUES (1, 'a')")
	d.Settings.Lookups = map[string]string{"blocked": "SELECT id FROM clip WHERE title REGEXP :word"}
	f := followQuery(t, d, "SELECT id, 1 AS author_id FROM clip WHERE NOT EXISTS (SELECT 1 FROM blocked WHERE title REGEXP word)", videos.Mapping{})
	d.Exec("INSERT INTO blocked VALUES ('('); DELETE FROM blocked")
	for stream := f.open(); ; {
		batch, err := stream.Next(t.Context())
		testbed.Check(t, err)
		if batch.Rereads != nil {
			if err := f.source.Reread(t.Context(), []*mysql.Rereads{batch.Rereads}, nil); !errors.Is(err, mysql.ErrTooMany) {
				t.Errorf("the reread gave %v", err)
			}
			return
		}
	}
}

func TestAnUnusableTableThatMatchesThePatternDoesNotStopTheStream(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *testbed.Database) {
		d.Settings.Tables = []string{"videos*"}
		f := follow(t, d, videos.Mapping{})
		d.Exec("CREATE TABLE videos_notes (note TEXT); INSERT INTO videos (id, author_id) VALUES ('a', 'b')")
		if rows := f.catchUp(); len(rows) != 1 {
			t.Errorf("the rows are %v", rows)
		}
	})
}
