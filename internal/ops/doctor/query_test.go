//go:build servers

package doctor_test

import (
	"slices"
	"testing"

	"freshet/internal/ops/doctor"
	"freshet/internal/testing/testbed"
)

func lacks(t *testing.T, report doctor.Report, checks ...string) {
	t.Helper()
	for _, f := range report.Findings {
		if slices.Contains(checks, f.Check) {
			t.Errorf("a needless finding: %+v", f)
		}
	}
}

func TestAQueryIsRunAndExplained(t *testing.T) {
	const (
		columns = "SELECT c.id, c.maker AS author_id, NOT m.banned AS enabled, c.lang, c.out_at AS published_at"
		from    = " FROM clips c JOIN makers m ON m.id = c.maker"
		query   = columns + ", (SELECT JSON_ARRAYAGG(l.word) FROM labels l WHERE l.clip = c.id) AS tags" + from
	)
	for name, open := range map[string]func(testing.TB) *testbed.Database{"MySQL": testbed.MySQL, "MariaDB": testbed.MariaDB} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db, d := open(t), bare(t)
			db.Exec(`CREATE TABLE makers (id INT PRIMARY KEY, banned BOOL);
				CREATE TABLE clips (id INT PRIMARY KEY, maker INT, lang CHAR(2), out_at TIMESTAMP NULL, KEY (maker));
				CREATE TABLE labels (id INT PRIMARY KEY, clip INT, word VARCHAR(9));
				INSERT INTO makers VALUES (0, 0), (1, 1);
				INSERT INTO labels VALUES (1, 700, 'food'), (2, 700, 'travel');
				INSERT INTO clips SELECT n, n % 4 = 1, 'ja', IF(n = 8, NOW() + INTERVAL 3 DAY, NULL) FROM ` + testbed.Numbers(1000))
			d.Settings["mysql.dsn"] = db.Reader()

			report := examine(t, d, "--mysql.query", query)
			clean(t, report)
			db.Exec(expect(t, report, "warning mysql/lookup_index labels starts with clip", "warning mysql/unread_column lang", "warning mysql/available_from 1 sampled video",
				"ok mysql/followed .makers", "ok mysql/followed .labels", "ok mysql/example 250 are not enabled", "ok mysql/sample 1000 of 1000")[0])

			db.Exec("CREATE SQL SECURITY INVOKER VIEW listing AS " + query)
			report = examine(t, d, "--mysql.dsn", db.Settings.DSN, "--mysql.tables", "listing", "--videos.attrs", "{language: lang}",
				"--videos.filterable", "{language: keyword, regions: keyword}", "--videos.fields.available_from", "published_at")
			clean(t, report)
			expect(t, report, "ok mysql/table the view listing", "ok mysql/followed .labels", `ok mysql/example "attrs":{"language":"ja"}`, "warning mysql/filterable regions")
			lacks(t, report, "lookup_index", "unread_column", "available_from", "tag_separator")

			expect(t, examine(t, d, "--mysql.query", columns+", l.word AS tags"+from+" LEFT JOIN labels l ON l.clip = c.id", "--videos.fields.title", "name"),
				"error mysql/duplicate_id 1 id: 700", "error mysql/column mysql.query lacks")
			expect(t, examine(t, d, "--mysql.query", columns+", (SELECT MAX(word) FROM labels) AS tags"+from), "error mysql/table labels")
		})
	}
}

// The one video that is yet to be published is the last, far beyond the first rows.
func TestEarlyVideosAndJoinedTagsAreWarnedOf(t *testing.T) {
	db, d := testbed.MySQL(t), bare(t)
	db.Exec(`DROP TABLE videos; CREATE TABLE videos (id INT PRIMARY KEY, author_id INT, tags TEXT, published_at TIMESTAMP);
		INSERT INTO videos SELECT n, 1, 'Adventure|Comedy', NOW() + INTERVAL IF(n = 11999, 3, -3) DAY FROM ` + testbed.Numbers(12_000))
	d.Settings["mysql.dsn"] = db.Settings.DSN
	expect(t, examine(t, d), "warning mysql/available_from 11999", `warning mysql/tag_separator "Adventure|Comedy"`)
	lacks(t, examine(t, d, "--videos.tag_separator", "|", "--videos.fields.available_from", "published_at"), "available_from", "tag_separator", "followed")
}
