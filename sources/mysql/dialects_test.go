//go:build servers

package mysql_test

import (
	"maps"
	"testing"

	"freshet/internal/testing/testbed"
	"freshet/sources/mysql"
	"freshet/sources/videos"
)

// Each expression is followed as a query and as a view, on the servers that know it, and compared with the view's own result.
func TestExpressionsAsUsersWriteThem(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *testbed.Database) {
		d.Exec("CREATE TABLE `Video` (id INT PRIMARY KEY, `order` INT, s VARCHAR(40), path VARCHAR(8), doc JSON, at DATETIME(3), day DATE, bin BINARY(16), old VARCHAR(8) CHARSET latin1);" +
			"CREATE TABLE `group` (`key` INT, name VARCHAR(40), KEY (`key`));" +
			`INSERT INTO Video VALUES (1, 1, 'Hello, world', 'p', '{"a": 1, "l": [{"n": "x"}]}', NULL, '2026-01-02', 'b', 'é');` +
			"INSERT INTO `group` VALUES (1, 'Smith, John')")
		both := []string{
			`CASE WHEN v.order = 1 THEN 'it''s \\ "one"\n' ELSE s END`, `CONCAT('watch?v=', s) /* why? */`, `CONCAT('夜の é 🎬', s)`, `CONCAT(old, _latin1 x'e9')`,
			`IF(s = '夜' COLLATE utf8mb4_bin, 'a', 'b')`, `CONCAT(_utf8mb3'é', N'é', s)`, `CONVERT(s USING utf16)`, `CAST(s AS CHAR(5) CHARACTER SET cp1251)`, `CONVERT(s, CHAR)`,
			`CAST(COALESCE(at, day + INTERVAL (NULLIF(v.order, 0) * 2) SECOND) AS CHAR)`, `CAST(COALESCE(at, day) AS CHAR)`, `DATE_FORMAT(day + INTERVAL v.order DAY, '%Y-%m-%d')`, `CONCAT(TIMESTAMPDIFF(DAY, day, '2027-01-01'), EXTRACT(YEAR FROM day))`,
			`CONCAT(CAST(v.order AS DECIMAL(4, 1)), CAST(v.order AS UNSIGNED), CAST(v.order AS DOUBLE), v.order DIV 2, v.order IS TRUE, !v.order)`,
			`JSON_UNQUOTE(JSON_EXTRACT(doc, '$.l[0].n'))`, `JSON_VALUE(doc, '$.a')`, `TRIM(LEADING 'H' FROM SUBSTRING(s FROM 1 FOR 4))`, `LOWER(HEX(bin))`,
			`CONCAT(s REGEXP '^H\\w', s LIKE 'H|%' ESCAPE '|', BINARY s = 'x', POSITION('l' IN s))`,
			"(SELECT GROUP_CONCAT(DISTINCT name SEPARATOR ' ') FROM `group` WHERE `key` = v.id)",
			"(SELECT GROUP_CONCAT(name, '!' ORDER BY name SEPARATOR '、''') FROM `group` WHERE `key` = v.id)",
			"COALESCE((SELECT GROUP_CONCAT(name) FROM `group` WHERE `key` = v.order), s)",
			"IF(NOT EXISTS (SELECT 1 FROM `group` WHERE `key` = v.order), 'none', 'some')",
			`(SELECT GROUP_CONCAT(i, s, path ORDER BY i) FROM JSON_TABLE(v.doc, '$.l[*]' COLUMNS (i FOR ORDINALITY, NESTED PATH '$' COLUMNS (s VARCHAR(8) PATH '$.n'))) AS j)`,
		}
		own := []string{
			`doc->>'$.a'`, `JSON_VALUE(doc, '$.a' RETURNING DECIMAL(4, 0) DEFAULT 0 ON EMPTY)`, `BIN_TO_UUID(bin)`, `CONCAT(1 MEMBER OF (doc->'$.a'))`, `CONCAT(CAST(day AS YEAR))`,
		}
		if isMaria(d) {
			own = []string{
				`CONCAT(CAST(v.order AS INT), CAST(s AS VARCHAR(4)))`, "(SELECT GROUP_CONCAT(name ORDER BY name LIMIT 1) FROM `group` WHERE `key` = v.id)",
				"(SELECT JSON_VALUE(JSON_ARRAYAGG(name LIMIT 1), '$[0]') FROM `group` WHERE `key` = v.id)",
			}
		}
		d.Settings.Tables = []string{"listed"}
		for _, expression := range append(both, own...) {
			query := "SELECT v.id, 1 AS author_id, " + expression + " AS title FROM Video v"
			d.Exec("CREATE OR REPLACE VIEW listed AS " + query)
			want := titles(t, d, "listed")
			for _, d.Settings.Query = range []string{query, ""} {
				f := &follower{t: t, source: d.Source(videos.Mapping{}), videos: map[string]string{}}
				found, err := f.source.Lookup(t.Context(), []string{"1"})
				f.apply([]mysql.Row{found["1"]})
				if got := f.titles(); err != nil || !maps.Equal(got, want) {
					t.Errorf("%s (as a view: %t) gave %q and %v, want %q", expression, d.Settings.Query == "", got, err, want)
				}
				testbed.Check(t, f.source.Close())
			}
		}
	})
}
