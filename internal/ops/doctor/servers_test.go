//go:build servers

package doctor_test

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"freshet/internal/kafka"
	"freshet/internal/ops/doctor"
	"freshet/internal/testing/testbed"
	"freshet/sinks/elastic"
	"freshet/sinks/index"
)

// The events name a clip by its public id, not by the primary key.
const theirSchema = `DROP TABLE videos;
CREATE TABLE remarks (id INT PRIMARY KEY, user_id INT, created_at DATETIME);
CREATE TABLE clip_info (
  id INT AUTO_INCREMENT PRIMARY KEY, public_id VARCHAR(16) NOT NULL UNIQUE, uploaderId BIGINT, ` + "`Clip Title`" + ` TEXT,
  meta JSON, state ENUM('draft', 'published', 'removed'), created_at TIMESTAMP NULL, length_sec INT);
INSERT INTO clip_info (public_id, uploaderId, ` + "`Clip Title`" + `, meta, state, created_at, length_sec)
SELECT CONCAT('c', n), 100 + n, CONCAT('Clip ', n), JSON_OBJECT('labels', JSON_ARRAY(IF(n < 4, 'food', 'travel'))),
  IF(n = 3, 'removed', 'published'), FROM_UNIXTIME(1766000000), 60 FROM `

// shop is a user's servers, table and topic.
type shop struct {
	*testbed.Deployment
	// servers are the settings that were given to init.
	servers map[string]string
	db      *testbed.Database
	redis   *testbed.RedisServer
	log     *kafka.Log
	topic   string
}

// account creates a user with the given grants, and returns its DSN.
func account(t *testing.T, db *testbed.Database, grants ...string) string {
	user := testbed.Name()
	db.Exec("CREATE USER " + user + " IDENTIFIED BY '" + password + "'")
	t.Cleanup(func() { db.Exec("DROP USER " + user) })
	for _, grant := range grants {
		db.Exec("GRANT " + grant + " TO " + user)
	}
	return user + ":" + password + db.Settings.DSN[strings.LastIndex(db.Settings.DSN, "@"):]
}

func newShop(t *testing.T) *shop {
	s := &shop{Deployment: bare(t), db: testbed.MySQL(t), redis: testbed.StartRedis(t)}
	s.servers = testbed.Deploy(t, map[string]string{"redis.addrs": s.redis.Addr, "listen": s.Settings["listen"], "kafka.shards": "2", "kafka.event_partitions": "1"}).Settings
	s.db.Exec(theirSchema + testbed.Numbers(12))
	s.Settings["mysql.dsn"] = account(t, s.db, "SELECT ON "+s.db.Name+".*", "REPLICATION SLAVE, REPLICATION CLIENT ON *.*")

	settings := kafka.Defaults()
	settings.Brokers, settings.Prefix = []string{s.servers["kafka.brokers"]}, s.servers["kafka.prefix"]
	var err error
	s.log, err = kafka.Open(settings)
	testbed.Check(t, err)
	t.Cleanup(s.log.Close)
	var events []string
	for n := range 12 { // clip n has n+1 plays of 5 s, and one event of each other kind
		for _, action := range append(slices.Repeat([]string{"video.started"}, n+1), "IMPRESSION", "tap", "share") {
			events = append(events, fmt.Sprintf(`{"occurredAt":%d,"action":%q,"viewer":{"id":9},"payload":{"clipId":"c%d","watchedMs":5000}}`, time.Now().Unix(), action, n))
		}
	}
	s.topic = settings.Prefix + "-app-activity"
	produce(t, settings, s.topic, append(events, "not JSON")...)
	return s
}

func clean(t *testing.T, report doctor.Report) {
	t.Helper()
	if report.Errors > 0 {
		t.Fatalf("a sound system has errors:\n%s", report)
	}
}

func TestAdoption(t *testing.T) {
	s := newShop(t)
	if !t.Run("init, doctor and run lead to a right recall", s.adopt) {
		return
	}
	t.Run("mappings", s.plantInMappings)
	t.Run("kafka", s.plantInKafka)
	t.Run("redis", s.plantInRedis)
	t.Run("cassandra", s.plantInCassandra)
	t.Run("elasticsearch", func(t *testing.T) {
		plantInSearch(t, s.servers["elasticsearch.addresses"], s.servers["elasticsearch.alias"], func() doctor.Report { return examine(t, s.Deployment) })
	})
}

func (s *shop) adopt(t *testing.T) {
	file := filepath.Join(s.Settings["data_dir"], "freshet.yaml")
	args := []string{"init", "--topic", s.topic, "-o", file}
	for _, key := range slices.Sorted(maps.Keys(s.servers)) {
		args = append(args, "--"+key, s.servers[key])
	}
	cmd := s.Command(args...)
	cmd.Stdin = strings.NewReader("\ny\n") // the likeliest table, and then the mapping
	out, err := cmd.CombinedOutput()
	written, _ := os.ReadFile(file)
	t.Logf("init said:\n%s\nand wrote:\n%s", out, written)
	if strings.Contains(string(written), "Clip 1") {
		t.Error("the file holds a sampled value")
	}
	if err != nil || strings.Contains(string(out)+string(written), password) || !strings.Contains(string(written), "FRESHET_MYSQL_DSN") {
		t.Fatalf("init: %v", err)
	}

	s.Settings["config"] = file
	report := examine(t, s.Deployment)
	clean(t, report)
	expect(t, report, "ok events/video_ids", "warning events/mapping 1 of 115 events", "ok mysql/binlog", "ok kafka/own_topics will create",
		"ok elasticsearch/alias is free", "ok cassandra/schema will create")
	topics, err := s.log.Describe(t.Context(), s.log.Topics.Catalog, s.log.Topics.Meta)
	testbed.Check(t, err)
	_, indices := testbed.Request(t, http.MethodGet, s.servers["elasticsearch.addresses"]+"/"+s.servers["elasticsearch.alias"]+"*", "")
	keyspaces := testbed.CQL(t).Query("SELECT keyspace_name FROM system_schema.keyspaces WHERE keyspace_name = ?", s.servers["cassandra.keyspace"]).Iter().NumRows()
	if keys := s.redis.Client.DBSize(t.Context()).Val(); len(topics) > 0 || indices != "{}" || keyspaces > 0 || keys > 0 {
		t.Fatalf("init and doctor left %v, %s, %d keyspaces and %d keys", topics, indices, keyspaces, keys)
	}

	process := s.Start()
	s.Wait()
	var recall struct {
		Items []struct {
			ID, Title string
			Author    string `json:"author_id"`
			Published string `json:"published_at"`
			Duration  int    `json:"duration_ms"`
			Stats     map[string]map[string]int
		}
	}
	s.Get("/v1/recall?tag=food&sort=play_7d", &recall)
	var got, want []string
	for _, v := range recall.Items {
		got = append(got, fmt.Sprintln(v.ID, v.Author, v.Title, v.Published, v.Duration, v.Stats["7d"]))
	}
	for _, n := range []int{2, 1, 0} { // the fourth clip about food has been removed
		want = append(want, fmt.Sprintf("c%d %d Clip %[1]d 2025-12-17T19:33:20Z 60000 map[click:1 comment:0 exposure:1 like:0 play:%[3]d play_ms:%d share:1]\n", n, 100+n, n+1, 5000*(n+1)))
	}
	if !slices.Equal(got, want) {
		t.Errorf("recall gave\n%v\nwant\n%v", got, want)
	}
	testbed.Eventually(t, func() error { return s.TryGet("/v1/users/9/history", new(any)) }) // which creates the keyspace
	report = examine(t, s.Deployment)
	clean(t, report)
	expect(t, report, "ok kafka/own_topics found", "ok elasticsearch/alias names", "ok cassandra/schema can be read and written")
	testbed.Check(t, process.Stop())
}

func (s *shop) plantInMappings(t *testing.T) {
	expect(t, examine(t, s.Deployment, "--videos.fields.id", "id", "--videos.fields.title", "headline", "--videos.enabled_values", "live",
		"--mysql.dsn", account(t, s.db, "SELECT ON "+s.db.Name+".*", "REPLICATION CLIENT ON *.*"), "--content.topic", s.topic+"z"),
		"error events/video_ids none of", `error mysql/column "headline"`, "warning mysql/enabled none of", "error mysql/grants replication",
		"error content/grants may not write", "error kafka/topic_missing")
	expect(t, examine(t, s.Deployment, "--events.topics", s.topic, "--events.fields.ts", "occurredAt", "--videos.fields.season", "state"),
		"error events/mapping looks like seconds", "error mysql/mapping whole number")
}

func (s *shop) plantInKafka(t *testing.T) {
	own := s.log.Topics
	for _, plant := range [][3]string{
		{s.topic, "cleanup.policy", "compact,delete"}, {s.topic, "retention.ms", "3600000"}, {own.Catalog, "retention.ms", "604800000"},
		{own.Meta, "cleanup.policy", "delete"}, {own.Deltas, "max.message.bytes", "100000"}, {own.Snapshots, "min.insync.replicas", "2"},
		{own.Events, "unclean.leader.election.enable", "true"},
	} {
		_, err := s.log.Admin().AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: plant[1], Value: &plant[2]}}, plant[0])
		testbed.Check(t, err)
	}
	testbed.Eventually(t, func() error { // a broker applies changes in order, a moment after it accepts them
		described, err := s.log.Admin().DescribeTopicConfigs(t.Context(), own.Events)
		if err == nil && !slices.ContainsFunc(described[0].Configs, func(c kadm.Config) bool { return strings.HasPrefix(c.Key, "unclean") && c.MaybeValue() == "true" }) {
			return os.ErrNotExist
		}
		return err
	})
	expect(t, examine(t, s.Deployment, "--kafka.shards", "3"),
		"error kafka/compacted "+s.topic, "warning kafka/retention "+s.topic, "error kafka/retention "+own.Catalog, "error kafka/cleanup_policy "+own.Meta,
		"error kafka/message_size "+own.Deltas, "error kafka/min_insync "+own.Snapshots, "warning kafka/unclean_election "+own.Events, "error kafka/partitions kafka.shards is 3")
	expect(t, examine(t, s.Deployment, "--kafka.prefix", s.servers["kafka.prefix"]+"b", "--kafka.replicas", "3"), "error kafka/replicas", "error elasticsearch/lineage")
}

func (s *shop) plantInRedis(t *testing.T) {
	d := bare(t)
	d.Settings["redis.addrs"] = s.redis.Addr
	do := func(command string) {
		var args []any
		for _, word := range strings.Fields(command) {
			args = append(args, word)
		}
		testbed.Check(t, s.redis.Client.Do(t.Context(), args...).Err())
	}
	do("CONFIG SET maxmemory 1gb maxmemory-policy allkeys-lru min-replicas-to-write 1")
	expect(t, examine(t, d), "error redis/eviction allkeys-lru", "error redis/writes NOREPLICAS")
	do("CONFIG SET maxmemory-policy noeviction min-replicas-to-write 0")
	do("ACL SETUSER narrow on >" + password + " ~other:* +@all -unlink")
	login := []string{"--redis.username", "narrow", "--redis.password", password}
	for _, fix := range expect(t, examine(t, d, login...), "error redis/permissions the keys freshet:*") {
		do(fix)
	}
	clean(t, examine(t, d, login...))
	do("ACL SETUSER narrow -info")
	for _, fix := range expect(t, examine(t, d, login...), "warning redis/info refuses INFO") {
		do(fix)
	}
	clean(t, examine(t, d, login...))
	expect(t, examine(t, d, "--redis.username", "narrow", "--redis.password", password+"x"), "error redis/reach WRONGPASS")
	expect(t, examine(t, d, "--redis.cluster", "true"), "error redis/topology single server")
	do("CONFIG SET maxmemory 1")
	expect(t, examine(t, d), "error redis/writes OOM")
}

func (s *shop) plantInCassandra(t *testing.T) {
	d, keyspace := bare(t), s.servers["cassandra.keyspace"]
	d.Settings["cassandra.hosts"], d.Settings["cassandra.keyspace"] = s.servers["cassandra.hosts"], keyspace
	testbed.Check(t, testbed.CQL(t).Query("ALTER KEYSPACE "+keyspace+
		" WITH replication = {'class': 'NetworkTopologyStrategy', 'datacenter1': 3} AND durable_writes = false").ExecContext(t.Context()))
	expect(t, examine(t, d, "--cassandra.local_dc", "east"),
		"error cassandra/replication 3 copies", "error cassandra/available SELECT", "error cassandra/durable_writes", "error cassandra/data_centres east")
}

// plantInSearch needs an alias that names its first index.
func plantInSearch(t *testing.T, address, alias string, examine func() doctor.Report) {
	do := func(request string) {
		parts := strings.SplitN(request+" ", " ", 3)
		if code, body := testbed.Request(t, parts[0], address+parts[1], strings.TrimSpace(parts[2])); code != http.StatusOK {
			t.Fatalf("%s: %d %s", request, code, body)
		}
	}
	name := "/" + alias + "-000001"
	do("PUT " + name + "/_alias/" + alias)
	do("PUT " + name + `/_mapping {"dynamic": true}`)
	do("PUT " + name + `/_settings {"refresh_interval": "-1", "max_result_window": 100, "blocks.write": true}`)
	for _, fix := range expect(t, examine(), "error elasticsearch/block index.blocks.write", "error elasticsearch/alias_filter",
		"error elasticsearch/refresh", "error elasticsearch/result_window") {
		do(fix)
	}
	report := examine()
	expect(t, report, "error elasticsearch/mapping dynamic")
	if errors := slices.DeleteFunc(report.Findings, func(f doctor.Finding) bool { return f.Subject != "elasticsearch" || f.Level != doctor.Error }); len(errors) != 1 {
		t.Errorf("the fixes left %v", errors)
	}
	do("DELETE " + name + "/_alias/" + alias)
	expect(t, examine(), "error elasticsearch/alias names no index")
}

func TestOpenSearch(t *testing.T) {
	d, settings := bare(t), elastic.Defaults()
	address := testbed.Env(t, "FRESHET_TEST_OPENSEARCH")
	settings.Addresses, settings.Alias, settings.Shards = []string{address}, testbed.Name(), 1
	d.Settings["elasticsearch.addresses"], d.Settings["elasticsearch.alias"] = address, settings.Alias
	x, err := elastic.New(settings, index.Schema{Counters: []string{"click"}})
	testbed.Check(t, err)
	defer x.Close()
	t.Cleanup(func() { testbed.DropIndices(address, settings.Alias) })
	testbed.Check(t, x.Install(t.Context()))
	report := examine(t, d)
	clean(t, report)
	expect(t, report, "ok elasticsearch/reach OpenSearch 2", "warning elasticsearch/replicas", "warning elasticsearch/health yellow")
	expect(t, examine(t, d, "--videos.fold_tags=true"), "warning elasticsearch/reindex videos.fold_tags")
	plantInSearch(t, address, settings.Alias, func() doctor.Report { return examine(t, d) })
}

func TestBinlogSettings(t *testing.T) {
	server, d := testbed.StartMariaDB(t), bare(t)
	db := testbed.DatabaseOn(t, server.DSN)
	d.Settings["mysql.dsn"] = db.Settings.DSN
	clean(t, examine(t, d))
	server.Exec(t, "SET GLOBAL binlog_format = STATEMENT, GLOBAL binlog_row_image = MINIMAL, GLOBAL binlog_row_metadata = MINIMAL, GLOBAL binlog_expire_logs_seconds = 600")
	db.Exec("ALTER TABLE videos DROP PRIMARY KEY")
	for _, fix := range expect(t, examine(t, d), "error mysql/binlog_format is STATEMENT", "error mysql/binlog_row_image is MINIMAL",
		"error mysql/binlog_row_metadata is MINIMAL", "warning mysql/binlog_retention 10m", "warning mysql/sync_binlog", "error mysql/table no primary key") {
		server.Exec(t, strings.TrimSuffix(strings.TrimPrefix(fix, "run "), "; -- and in my.cnf"))
	}
	if report := examine(t, d); report.Errors+report.Warnings > 0 {
		t.Errorf("the fixes left:\n%s", report)
	}
}
