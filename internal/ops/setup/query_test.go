//go:build servers

package setup_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"freshet/configs"
	"freshet/internal/ops/setup"
	"freshet/internal/testing/testbed"
	"freshet/sources/mysql"
)

// catalogue is a database, and the DSN of a user who has only the documented grants on it.
type catalogue struct {
	t   *testing.T
	db  *testbed.Database
	dsn string
}

func onBothServers(t *testing.T, schema string, test func(*testing.T, catalogue)) {
	for name, open := range map[string]func(testing.TB) *testbed.Database{"MySQL": testbed.MySQL, "MariaDB": testbed.MariaDB} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := open(t)
			db.Exec("DROP TABLE videos;\n" + schema)
			test(t, catalogue{t, db, db.Reader()})
		})
	}
}

// draft runs init with --yes and further flags, and returns the configuration that its file gives.
func (c catalogue) draft(flags map[string]string) (*setup.Draft, configs.Config) {
	c.t.Helper()
	environ := []string{"FRESHET_MYSQL_DSN=" + c.dsn}
	given, err := configs.Load(configs.Sources{Environ: environ, Flags: flags})
	testbed.Check(c.t, err)
	d, err := setup.Look(c.t.Context(), setup.Request{Config: given, Timeout: time.Minute, Choose: func(_ string, all []setup.Candidate) ([]string, error) {
		if !all[0].Fits || len(all) > 1 && all[1].Fits {
			return nil, errors.New("not exactly one table fits: " + fmt.Sprint(all))
		}
		return []string{all[0].Name}, nil
	}})
	testbed.Check(c.t, err)
	text, _ := d.YAML()
	c.t.Log(text)
	file := filepath.Join(c.t.TempDir(), "freshet.yaml")
	testbed.Check(c.t, os.WriteFile(file, []byte(text), 0o600))
	config, err := configs.Load(configs.Sources{File: file, Environ: environ})
	testbed.Check(c.t, err)
	return d, config
}

// read returns the enabled videos as capture would read them, and the tables that it would follow.
func (c catalogue) read(config configs.Config) (shown, followed []string) {
	c.t.Helper()
	source, err := mysql.Open(config.MySQL, config.Videos)
	testbed.Check(c.t, err)
	defer source.Close()
	tables, err := source.Tables(c.t.Context())
	testbed.Check(c.t, err)
	chunk, err := source.Chunk(c.t.Context(), tables[0], "", 100)
	testbed.Check(c.t, err)
	for _, row := range chunk.Rows {
		testbed.Check(c.t, row.Fault())
		if row.Video.Enabled {
			line, _ := json.Marshal(row.Video)
			shown = append(shown, string(line))
		}
	}
	all, err := source.Followed(c.t.Context())
	testbed.Check(c.t, err)
	for _, f := range all {
		followed = append(followed, strings.TrimPrefix(f.Table, c.db.Name+"."))
	}
	return shown, slices.Compact(slices.Sorted(slices.Values(followed)))
}

func same(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s:\n%s\nwant\n%s", what, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// Each file ends with comments that say what the drafted query must give. Every video that they do not list must be hidden.
func TestTheDraftedQueryReadsTheCatalogue(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.sql")
	for _, file := range files {
		text, err := os.ReadFile(file)
		testbed.Check(t, err)
		want := func(key string) (values []string) {
			for _, m := range regexp.MustCompile(`(?m)^-- `+key+`: (.*)$`).FindAllStringSubmatch(string(text), -1) {
				values = append(values, m[1])
			}
			return values
		}
		schema, _, _ := strings.Cut(string(text), "\n-- follows:")
		t.Run(filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			onBothServers(t, schema, func(t *testing.T, c catalogue) {
				d, config := c.draft(nil)
				same(t, "left open", d.Open())
				same(t, "filterable", []string{fmt.Sprint(config.Videos.Filterable)}, want("filterable")...)
				shown, followed := c.read(config)
				same(t, "shown", shown, want("shows")...)
				same(t, "followed", []string{strings.Join(followed, " ")}, want("follows")...)
			})
		})
	}
}

func TestAStatusThatNothingExplainsHidesUntilTheUserDoes(t *testing.T) {
	const schema = "CREATE TABLE people (id INT PRIMARY KEY, banned BOOL, struck_off BOOL, updated_at DATE);" +
		"CREATE TABLE films (id INT PRIMARY KEY, owner_id INT NOT NULL, `ti``tle` TEXT, status INT, meta JSON, FOREIGN KEY (owner_id) REFERENCES people (id));" +
		`INSERT INTO people (id, banned) VALUES (1, 0), (2, 1);
		INSERT INTO films VALUES (1, 1, 'a', 0, NULL), (2, 1, 'b', 0, NULL), (3, 1, 'c', 2, '{"tags": ["x"]}'), (4, 2, 'd', 2, NULL), (5, 1, 'e', 0, NULL)`
	onBothServers(t, schema, func(t *testing.T, c catalogue) {
		d, config := c.draft(nil)
		same(t, "left open", d.Open(), "enabled in mysql.query")
		shown, _ := c.read(config)
		same(t, "shown", shown)
		if !strings.Contains(config.MySQL.Query, "-- NEEDED: in doubt a video is hidden") || !strings.Contains(config.MySQL.Query, "0 in 3 rows, 2 in 2 rows") {
			t.Error("no comment says why")
		}
		if !strings.Contains(config.MySQL.Query, `may be shown: "people.struck_off"`+"\n") {
			t.Error("no comment names the flag that is not read")
		}

		const want = `{"id":"3","author_id":"1","title":"c","tags":["x"],"enabled":true}`
		flags := map[string]string{"videos.enabled_values": "2", "videos.fields.title": "ti`tle"}
		d, config = c.draft(flags)
		same(t, "left open", d.Open())
		shown, _ = c.read(config)
		same(t, "shown", shown, want)

		// A query or a view of the user's own is kept, and only its mapping is guessed.
		query := "SELECT f.id AS film_id, f.owner_id, f.`ti``tle` AS name, JSON_EXTRACT(f.meta, '$.tags') AS labels, f.status = 2 AND NOT p.banned AS is_public " +
			"FROM films f JOIN people p ON p.id = f.owner_id"
		c.db.Exec("CREATE VIEW for_freshet AS " + query + "; GRANT SHOW VIEW ON " + c.db.Name + ".* TO " + c.dsn[:strings.Index(c.dsn, ":")])
		for _, flags := range []map[string]string{{"mysql.query": query}, {"mysql.tables": "for_freshet"}} {
			d, config = c.draft(flags)
			same(t, "left open", d.Open())
			shown, _ = c.read(config)
			same(t, "shown", append(shown, config.MySQL.Query), want, flags["mysql.query"])
		}
	})
}

func TestAFlatTableKeepsItsMapping(t *testing.T) {
	const schema = `CREATE TABLE movies (id INT PRIMARY KEY, user_id INT, genres TEXT, publish_at DATETIME, language CHAR(2));
		CREATE TABLE users (id INT PRIMARY KEY, name TEXT);
		CREATE TABLE comments (id INT PRIMARY KEY, movie_id INT, user_id INT, deleted_at DATETIME);
		INSERT INTO users VALUES (1, 'a');
		INSERT INTO movies VALUES (1, 1, 'Adventure|Comedy', '2099-01-01', 'en')`
	onBothServers(t, schema, func(t *testing.T, c catalogue) {
		_, config := c.draft(nil)
		same(t, "the source", append(config.MySQL.Tables, config.MySQL.Query), c.db.Name+".movies", "")
		shown, _ := c.read(config)
		same(t, "shown", shown,
			`{"id":"1","author_id":"1","tags":["Adventure","Comedy"],"enabled":true,"published_at":"2099-01-01T00:00:00Z","available_from":"2099-01-01T00:00:00Z"}`)
	})
}
