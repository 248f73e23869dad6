//go:build servers

package mysql_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sources/mysql"
	"freshet/sources/videos"
)

var (
	seed   = flag.Uint64("shapes.seed", 1, "the seed of the random writes")
	rounds = flag.Int("shapes.rounds", 12, "how many times each shape of query is compared")
)

func onBothServers(t *testing.T, test func(*testing.T, *testbed.Database)) {
	t.Parallel()
	for name, open := range map[string]func(testing.TB) *testbed.Database{"mysql": testbed.MySQL, "mariadb": testbed.MariaDB} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, open(t))
		})
	}
}

// In each table of the shapes, k is the key, a and b point anywhere, and s is text.
var shapeTables = []string{"v", "x", "y", "z"}

// shapes are queries whose title depends on every table that they read.
var shapes = map[string]string{
	"joins":      `SELECT v.k AS id, 1 AS author_id, CONCAT_WS('/', v.s, x.s, y.s) AS title FROM v JOIN x ON x.k = v.a LEFT JOIN y ON y.k = x.b WHERE v.s <> 'c' OR v.b = 1`,
	"commas":     `SELECT v.k id, 1 author_id, CONCAT(x.s, y.s) title FROM y, x, v WHERE (x.k = v.a AND y.k = x.a) ORDER BY title; -- a comment`,
	"right join": `SELECT v.k AS id, 1 AS author_id, x.s AS title FROM x RIGHT JOIN v ON v.a = x.k AND x.b = v.b # a comment`,
	"using":      `SELECT k AS id, 1 AS author_id, CONCAT_WS('/', x.s, y.s) AS title FROM v LEFT JOIN x USING (k, s) LEFT JOIN y USING (k)`,
	"subqueries": `SELECT k AS id, 1 AS author_id, (SELECT GROUP_CONCAT(y.s, (SELECT COUNT(*) FROM z WHERE z.a = y.k) ORDER BY x.k)
		FROM x JOIN y ON y.k = x.b WHERE x.a = v.k) AS title FROM v`,
	"latest": `SELECT k AS id, 1 AS author_id, (SELECT s FROM x WHERE a = v.k ORDER BY b DESC, k LIMIT 1) AS title FROM v`,
	"group by": `SELECT v.k AS id, 1 AS author_id, GROUP_CONCAT(y.s ORDER BY x.k) AS title
		FROM v LEFT JOIN (x JOIN y ON y.k = x.b) ON x.a = v.k GROUP BY v.k HAVING COUNT(*) < 3`,
	"derived": `SELECT v.k AS id, 1 AS author_id, d.all_s AS title FROM v
		LEFT JOIN (SELECT x.a, GROUP_CONCAT(y.s ORDER BY x.k) AS all_s FROM x JOIN y ON y.k = x.b GROUP BY x.a) d ON d.a = v.b`,
	"exists and in": `SELECT k AS id, 1 AS author_id, CONCAT(s, k NOT IN (SELECT k FROM z WHERE s = 'a')) AS title FROM v
		WHERE NOT EXISTS (SELECT 1 FROM x WHERE x.a = v.k AND x.s = 'a') AND a IN (SELECT b FROM y)`,
	"anti-join": `SELECT v.k AS id, 1 AS author_id, v.s AS title FROM v LEFT JOIN x ON x.a = v.a AND x.s = v.s WHERE x.k IS NULL`,
	"self-join": `SELECT v.k AS id, 1 AS author_id, CONCAT_WS('/', p.s, g.s) AS title FROM v LEFT JOIN v p ON p.k = v.a LEFT JOIN v g ON g.k = p.a`,
	"with": `WITH named (n, t) AS (SELECT x.k, y.s FROM x JOIN y ON y.k = x.a)
		SELECT v.k AS id, 1 AS author_id, CONCAT_WS('/', one.t, two.t) AS title FROM v LEFT JOIN named one ON one.n = v.a LEFT JOIN named two ON two.n = v.b`,
	"union": `SELECT v.k AS id, 1 AS author_id, x.s AS title FROM v JOIN x ON x.k = v.a WHERE v.k < 3
		UNION ALL (SELECT y.k, 2, z.s FROM y LEFT JOIN z ON z.k = y.a WHERE y.k >= 3)`,
	"nested": `SELECT * FROM (SELECT v.k AS id, 1 AS author_id, (SELECT MAX(s) FROM (SELECT a, s FROM x UNION SELECT b, s FROM y) u WHERE u.a = v.k) AS title FROM v) d`,
	"lookup": `SELECT v.k AS id, 1 AS author_id, (SELECT GROUP_CONCAT(x.s, y.s ORDER BY x.k) FROM x JOIN y ON y.k = x.b WHERE x.a IN (v.a, v.b)) AS title FROM v`,
}

// Every shape is followed through the same random writes, as a query and as a view, and compared with its own plain result.
func TestEveryShapeOfQueryFollowsRandomWrites(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *testbed.Database) {
		for _, table := range shapeTables {
			d.Exec("CREATE TABLE " + table + " (k INT PRIMARY KEY, a INT, b BIGINT, s VARCHAR(8) NOT NULL, KEY (a), KEY (b))")
		}
		for name, query := range shapes {
			query, _, _ = strings.Cut(query, ";")
			d.Exec("CREATE VIEW `" + name + "` AS " + query)
		}
		random := rand.New(rand.NewPCG(*seed, 0))
		for _, name := range slices.Sorted(maps.Keys(shapes)) {
			d.Settings.Tables, d.Settings.Lookups = []string{name}, nil
			if name == "lookup" {
				d.Settings.Lookups = map[string]string{"x": "SELECT k FROM v WHERE :a IN (a, b) -- ':b' is text"}
			}
			var followers []*follower
			var streams []*mysql.Stream
			for _, d.Settings.Query = range []string{shapes[name], ""} {
				f := follow(t, d, videos.Mapping{})
				f.videos = dumped(t, f.source)
				followers, streams = append(followers, f), append(streams, f.open())
			}
			for round := range *rounds {
				var writes []string
				for range 1 + random.IntN(8) {
					writes = append(writes, randomWrite(random))
				}
				d.Exec(strings.Join(writes, "; "))
				want := titles(t, d, name)
				for i, f := range followers {
					testbed.Check(t, f.read(streams[i]))
					if got := f.titles(); !maps.Equal(got, want) || f.position.Reloads > 0 {
						t.Fatalf("%s (%d), round %d, after %q: got %v and %d reloads, want %v", name, i, round, writes, got, f.position.Reloads, want)
					}
				}
			}
			for i, f := range followers { // the server is shared, and has only so many connections
				streams[i].Close()
				testbed.Check(t, f.source.Close())
			}
		}
	})
}

func (f *follower) open() *mysql.Stream {
	f.t.Helper()
	stream, err := f.source.Follow(f.t.Context(), f.position)
	testbed.Check(f.t, err)
	f.t.Cleanup(stream.Close)
	return stream
}

func randomWrite(r *rand.Rand) string {
	table, text := shapeTables[r.IntN(len(shapeTables))], "'"+string(rune('a'+r.IntN(3)))+"'"
	pointer := func() string { return []string{"0", "1", "2", "3", "4", "NULL"}[r.IntN(6)] }
	switch k := r.IntN(5); r.IntN(10) {
	case 0:
		return fmt.Sprintf("DELETE FROM %s WHERE k = %d", table, k)
	case 1:
		return fmt.Sprintf("UPDATE IGNORE %s SET k = %d WHERE k = %d", table, r.IntN(5), k)
	case 2, 3:
		return fmt.Sprintf("UPDATE %s SET s = %s WHERE k = %d OR a = %[3]d", table, text, k)
	case 4, 5:
		return fmt.Sprintf("UPDATE %s SET %c = %s WHERE k = %d", table, 'a'+r.IntN(2), pointer(), k)
	default:
		return fmt.Sprintf("REPLACE INTO %s VALUES (%d, %s, %s, %s)", table, k, pointer(), pointer(), text)
	}
}

// titles reads a view with plain SQL.
func titles(t *testing.T, d *testbed.Database, view string) map[string]string {
	all := map[string]string{}
	var id, title string
	testbed.Check(t, mysql.Each(t.Context(), d.DB, []any{&id, &title}, func() { all[id] = title }, "SELECT id, COALESCE(title, '') FROM `"+view+"`"))
	return all
}

func (f *follower) titles() map[string]string {
	all := map[string]string{}
	for id := range f.videos {
		all[id] = f.video(id).Title
	}
	return all
}

func (f *follower) video(id string) (v video.Video) {
	f.t.Helper()
	if err := json.Unmarshal([]byte(f.videos[id]), &v); err != nil {
		f.t.Fatalf("there is no video %s among %.500s", id, text(f.videos))
	}
	return v
}
