//go:build servers

package formats_test

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	. "freshet/internal/testing/formats" //nolint:staticcheck // these are its own tests
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sinks/elastic"
)

// own stands, in a sample, for the name of the keyspace or the alias.
const own = "NAME"

// A sample is the statements that make the table and its rows again.
func TestCassandraSchema(t *testing.T) {
	t.Parallel()
	session := testbed.CQL(t)
	Format{
		Name: "cassandra", Version: 1, Varies: true, Want: archived, Later: []Later{{Old: "format 1", New: "format 99", Called: "the schema"}},
		Write: func(t *testing.T) Sample {
			settings := testbed.Cassandra(t)
			fillArchive(t, testbed.OpenCassandra(t, settings))
			table, described := settings.Keyspace+".watches", map[string]any{}
			check(t, session.Query("DESCRIBE TABLE "+table).MapScan(described))
			s := Of(described["create_statement"].(string))
			rows := session.Query("SELECT user_id, video_id, cell, WRITETIME(cell) FROM " + table).Iter()
			var user, id string
			var cell []byte
			for at := int64(0); rows.Scan(&user, &id, &cell, &at); {
				s = append(s, []string{fmt.Sprintf("INSERT INTO %s (user_id, video_id, cell) VALUES ('%s', '%s', 0x%s) USING TIMESTAMP %d",
					table, user, id, hex.EncodeToString(cell), at)})
			}
			check(t, rows.Close())
			return s.Replace(settings.Keyspace, own)
		},
		Read: func(t *testing.T, s Sample) (any, error) {
			settings := testbed.Cassandra(t)
			check(t, session.Query("CREATE KEYSPACE "+settings.Keyspace+" WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}").Exec())
			for _, row := range s.Replace(own, settings.Keyspace) {
				check(t, session.Query(row[0]).Exec())
			}
			return testbed.OpenCassandra(t, settings).Load(t.Context(), "712", video.Everything, 0)
		},
	}.Check(t)
}

// A sample is the requests that make the index and its document again.
func TestElasticsearchMapping(t *testing.T) {
	t.Parallel()
	address := testbed.Env(t, "FRESHET_TEST_ELASTICSEARCH")
	open := func(t *testing.T) (x *elastic.Index, alias string) {
		s := elastic.Defaults()
		s.Addresses, s.Alias, s.Shards, s.Replicas = []string{address}, testbed.Name(), 1, 0
		x, err := elastic.New(s, schema)
		check(t, err)
		t.Cleanup(func() {
			testbed.DropIndices(address, s.Alias)
			if r, err := http.NewRequest(http.MethodDelete, address+"/_index_template/"+s.Alias, nil); err == nil {
				if reply, err := http.DefaultClient.Do(r); err == nil {
					_ = reply.Body.Close()
				}
			}
			_ = x.Close()
		})
		return x, s.Alias
	}
	Format{
		Name: "elasticsearch", Version: 2, Want: found, Later: []Later{{Old: `"format":1`, New: `"format":99`, Called: "index "}},
		Write: func(t *testing.T) Sample {
			x, alias := open(t)
			name := fillIndex(t, x).Name
			var definitions map[string]map[string]any
			_, body := testbed.Request(t, http.MethodGet, address+"/"+name+"?filter_path=*.aliases,*.mappings,*.settings.index.number_of_*", "")
			check(t, json.Unmarshal([]byte(body), &definitions))
			definition, err := json.Marshal(definitions[name])
			check(t, err)
			document, err := schema.Layout().AppendSearchable(nil, indexed(9)[0].Body)
			check(t, err)
			path := "/" + strings.Replace(name, alias, own, 1)
			return Sample{
				{path, strings.ReplaceAll(string(definition), alias, own)},
				{path + "/_doc/5239?routing=88&version=9&version_type=external&refresh=true", string(document)},
			}
		},
		Read: func(t *testing.T, s Sample) (any, error) {
			x, alias := open(t)
			for _, row := range s.Replace(own, alias) {
				if code, body := testbed.Request(t, http.MethodPut, address+row[0], strings.ReplaceAll(row[1], own, alias)); code >= 300 {
					t.Fatal(code, body)
				}
			}
			return searchIndex(t, x)
		},
	}.Check(t)
}
