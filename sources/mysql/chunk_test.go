//go:build servers

package mysql_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"freshet/internal/testing/testbed"
	"freshet/sources/mysql"
	"freshet/sources/videos"
)

func onBoth(t *testing.T, test func(*testing.T, *testbed.Database)) {
	t.Run("mysql", func(t *testing.T) { test(t, testbed.MySQL(t)) })
	t.Run("mariadb", func(t *testing.T) { test(t, testbed.MariaDB(t)) })
}

// dump reads every table, two rows at a time.
func dump(t *testing.T, source *mysql.Source) (rows []mysql.Row) {
	t.Helper()
	tables, err := source.Tables(t.Context())
	testbed.Check(t, err)
	for _, table := range tables {
		for chunk := (mysql.Chunk{}); !chunk.Done; rows = append(rows, chunk.Rows...) {
			if chunk, err = source.Chunk(t.Context(), table, chunk.Next, 2+len(rows)/100*100); err != nil || len(rows) > 10_000 {
				t.Fatalf("after %d rows: %v", len(rows), err)
			}
		}
	}
	return rows
}

func TestChunksMeetEveryRowOnceWhateverTheKey(t *testing.T) {
	keys := map[string]string{
		"BIGINT UNSIGNED":              "0, 9007199254740992, 9007199254740993, 18446744073709551613, 18446744073709551614, 18446744073709551615",
		"BIGINT":                       "-9223372036854775808, -9223372036854775807, -9223372036854775806, 0, 9223372036854775807",
		"DECIMAL(30, 2)":               "-1.5, 1000000000000000000000.01, 1000000000000000000000.02, 1000000000000000000000.03",
		"VARCHAR(9)":                   `'', '"', 'a', 'B', 'c''', 'é', 'Z', '夜'`,
		"VARCHAR(9) CHARACTER SET gbk": "'a', '啊', '市', '夜'",
		"VARBINARY(4)":                 "X'00', X'0000', X'80', X'FE', X'FF'",
		"ENUM('z', 'y', 'b', 'a')":     "'z', 'y', 'b', 'a'",
		"FLOAT":                        "0.1, 0.7, 0.9, 1.1",
		"TIMESTAMP(6)":                 "'2025-01-01 00:00:00.000001', '2025-01-01 00:00:00.000002', '2025-01-01 00:00:00.000003'",
	}
	onBoth(t, func(t *testing.T, d *testbed.Database) {
		for key, values := range keys {
			var want, rows []string
			for value := range strings.SplitSeq(values, ", ") {
				for part := range 3 {
					want = append(want, fmt.Sprint(len(want)))
					rows = append(rows, fmt.Sprintf("(%s, %d, %d, 1)", value, part, len(rows)))
				}
			}
			d.Exec("DROP TABLE videos; CREATE TABLE videos (k " + key + ", part INT, id INT, author_id INT, PRIMARY KEY (k, part));" +
				"INSERT INTO videos VALUES " + strings.Join(rows, ", "))
			var got []string
			for _, row := range dump(t, d.Source(videos.Mapping{})) {
				got = append(got, row.ID)
			}
			if !slices.Equal(got, want) {
				t.Errorf("%s: read %v, want %v", key, got, want)
			}
		}
	})
}

func TestLookupFindsExactIDsInEveryShard(t *testing.T) {
	onBoth(t, func(t *testing.T, d *testbed.Database) {
		d.Settings.Tables = []string{"*videos_*"}
		d.Exec(`CREATE TABLE videos_0 (ID BIGINT UNSIGNED PRIMARY KEY, Author_ID INT);
			CREATE TABLE videos_1 (id VARCHAR(9) CHARACTER SET latin1 PRIMARY KEY, author_id INT);
			CREATE TABLE _videos_1_gho LIKE videos_1;
			INSERT INTO videos_0 VALUES (0, 1), (7, 1), (8, NULL), (18446744073709551615, 1);
			INSERT INTO videos_1 VALUES ('é', 1), ('a', 1), ('?', 1);
			INSERT INTO _videos_1_gho VALUES ('shadow', 1)`)
		found, err := d.Source(videos.Mapping{}).Lookup(t.Context(), []string{"07", "8", "18446744073709551615", "é", "A", "夜", "shadow", "' OR 1 -- "})
		testbed.Check(t, err)
		if got := slices.Sorted(maps.Keys(found)); !slices.Equal(got, []string{"18446744073709551615", "8", "é"}) {
			t.Errorf("found %v", got)
		}
		if bad := found["8"]; fmt.Sprint(bad.Err) != "author_id is missing" || bad.Origin != "mysql/"+d.Name+".videos_0/8" || string(bad.Raw) != `{"author_id":null,"id":8}` {
			t.Errorf("the bad row is %v at %s: %s", bad.Err, bad.Origin, bad.Raw)
		}
	})
}
