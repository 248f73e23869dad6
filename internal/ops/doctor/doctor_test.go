package doctor_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"freshet/internal/kafka"
	"freshet/internal/ops/doctor"
	"freshet/internal/testing/testbed"
)

// examine runs freshet doctor, and checks that its exit status and its fixes agree with its findings.
func examine(t *testing.T, d *testbed.Deployment, args ...string) (report doctor.Report) {
	t.Helper()
	out, err := d.Try(slices.Concat([]string{"doctor", "--json", "--timeout", testbed.Patience.String()}, args)...)
	if jsonErr := json.Unmarshal([]byte(out), &report); jsonErr != nil || (err != nil) != (report.Errors > 0) {
		t.Fatalf("%v; %v:\n%s", err, jsonErr, out)
	}
	for _, f := range report.Findings {
		if f.Fix == "" && (f.Level == doctor.Error || f.Level == doctor.Warning) {
			t.Errorf("no fix for %+v", f)
		}
	}
	if strings.Contains(out, password) {
		t.Errorf("the report holds the password:\n%s", out)
	}
	return report
}

const password = "s3cret-of-the-test"

// expect checks that the report has each finding, written as "level subject/check words of the message", and returns their
// fixes.
func expect(t *testing.T, report doctor.Report, findings ...string) (fixes []string) {
	t.Helper()
	for _, want := range findings {
		parts := strings.SplitN(want+" ", " ", 3)
		i := slices.IndexFunc(report.Findings, func(f doctor.Finding) bool {
			return string(f.Level) == parts[0] && f.Subject+"/"+f.Check == parts[1] && strings.Contains(f.Message, strings.TrimSpace(parts[2]))
		})
		if i < 0 {
			t.Errorf("no finding %q", want)
		} else {
			fixes = append(fixes, report.Findings[i].Fix)
		}
	}
	if len(fixes) < len(findings) {
		t.Logf("the report:\n%s", report)
	}
	return fixes
}

// bare returns a deployment with no settings except its data directory.
func bare(t *testing.T) *testbed.Deployment {
	d := testbed.Bare(t)
	d.Heavy = true
	return d
}

func produce(t *testing.T, s kafka.Settings, topic string, values ...string) {
	log, err := kafka.Open(s)
	testbed.Check(t, err)
	defer log.Close()
	_, err = log.Admin().CreateTopic(t.Context(), 2, 1, nil, topic)
	testbed.Check(t, err)
	var records []*kgo.Record
	for i, v := range values {
		records = append(records, &kgo.Record{Topic: topic, Partition: int32(i % 2), Key: []byte("k"), Value: []byte(v)})
	}
	testbed.Check(t, log.Produce(t.Context(), records...))
}

func fakeKafka(t *testing.T, options ...kfake.Opt) kafka.Settings {
	cluster, err := kfake.NewCluster(append(options, kfake.NumBrokers(1))...)
	testbed.Check(t, err)
	t.Cleanup(cluster.Close)
	s := kafka.Defaults()
	s.Brokers = cluster.ListenAddrs()
	return s
}

func TestEmbeddedBackendsAndBadSettings(t *testing.T) {
	d := bare(t)
	dir := filepath.Join(d.Settings["data_dir"], "new", "data")
	expect(t, examine(t, d, "--data-dir", dir), "ok embedded/data_dir is unused", "note embedded/in_process 4 backends")
	if entries, _ := os.ReadDir(d.Settings["data_dir"]); len(entries) > 0 {
		t.Errorf("doctor created %v", entries)
	}
	expect(t, examine(t, d, "--min_free_mib", "1000000000", "--events.topics", "app", "--mysql.tables", "clips"),
		"error embedded/data_dir is full", "error kafka/unset kafka.brokers", "error mysql/unset mysql.dsn")
	expect(t, examine(t, d, "--kafka.shards", "0"), "error settings/invalid kafka.shards")
}

func TestBackendsThatAreDownOrSilent(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Check(t, err)
	defer silent.Close()
	for _, addr := range []string{testbed.FreeAddr(t), silent.Addr().String()} {
		report := examine(t, bare(t), "--timeout", "500ms", "--kafka.brokers", addr, "--redis.addrs", addr, "--cassandra.hosts", addr,
			"--elasticsearch.addresses", "http://user:"+password+"@"+addr, "--mysql.dsn", "user:"+password+"@tcp("+addr+")/shop")
		for _, subject := range []string{"kafka", "redis", "elasticsearch", "mysql", "cassandra"} {
			if !slices.ContainsFunc(report.Findings, func(f doctor.Finding) bool { return f.Subject == subject && f.Level == doctor.Error }) {
				t.Errorf("no error for %s:\n%s", subject, report)
			}
		}
	}
}

func TestKafkaPermissions(t *testing.T) {
	allow := func(topic string, operation kmsg.ACLOperation) kfake.ACL {
		return kfake.ACL{Resource: kmsg.ACLResourceTypeTopic, Name: topic, Pattern: kmsg.ACLResourcePatternTypePrefixed, Operation: operation, Allow: true}
	}
	s := fakeKafka(t, kfake.EnableSASL(), kfake.EnableACLs(), kfake.SeedTopics(1, "seen", "hidden", "freshet.meta"),
		kfake.User("PLAIN", "u", password, allow("seen", kmsg.ACLOperationDescribe), allow("freshet.", kmsg.ACLOperationRead)))
	s.SASL = kafka.SASL{Mechanism: "plain", Username: "u", Password: password}
	expect(t, doctor.Run(t.Context(), testbed.Patience, doctor.Kafka{Settings: s, Behaviour: []string{"seen", "hidden"}, Workers: []string{"stats"}}.Exam()),
		"error kafka/permissions lacks Read on the topic seen", "error kafka/permissions may not see the topic hidden",
		"error kafka/permissions lacks Write on the topic freshet.meta", "error kafka/permissions may not create",
		"error kafka/permissions may not join the groups freshet.stats")
}

func TestOtherToolsRecords(t *testing.T) {
	s, d := fakeKafka(t), bare(t)
	d.Settings["kafka.brokers"] = s.Brokers[0]
	schemas := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]string{"schema": `{"type":"record","name":"E","fields":[
			{"name":"eventTime","type":"long"},{"name":"itemId","type":"long"},{"name":"action","type":"string"}]}`})
	}))
	defer schemas.Close()
	produce(t, s, "avro", string(binary.AppendVarint([]byte{0, 0, 0, 0, 1}, time.Now().Unix()))+"\x0e\x06tap")
	produce(t, s, "rows", `{"op":"c","source":{"db":"shop","table":"clips"},"before":null,"after":{"id":7,"owner":8}}`)
	expect(t, examine(t, d, "--events.topics", "avro", "--changes.topics", "rows"), "error events/mapping schema_registry.url", "error changes/mapping author_id")
	expect(t, examine(t, d, "--schema_registry.url", "http://"+testbed.FreeAddr(t)), "error schema_registry/reach")

	file := filepath.Join(t.TempDir(), "freshet.yaml")
	d.Run("init", "--yes", "-o", file, "--schema_registry.url", schemas.URL, "--changes.topics", "rows", "--videos.fields.author_id", "owner")
	expect(t, examine(t, d, "--config", file), "ok schema_registry/reach", "ok events/sample reads 1 of 1", "ok changes/sample reads 1 of 1")
}

func TestInitAsksAndNeverOverwrites(t *testing.T) {
	s, d := fakeKafka(t), bare(t)
	produce(t, s, "orders", `{"sku":1}`)
	produce(t, s, "odd", fmt.Sprintf(`{"ts":%d,"type":"play","zz":4}`, time.Now().UnixMilli()))
	produce(t, s, "taps", fmt.Sprintf(`{"at":%d,"clip":{"id":7},"action":"tap"}`, time.Now().Unix()))
	file := filepath.Join(t.TempDir(), "freshet.yaml")
	try := func(answers string, written, succeeds bool, want string, args ...string) {
		t.Helper()
		cmd := d.Command(append([]string{"init", "--kafka.brokers", s.Brokers[0], "-o", file}, args...)...)
		cmd.Stdin = strings.NewReader(answers)
		out, err := cmd.CombinedOutput()
		if _, missing := os.Stat(file); (missing == nil) != written || (err == nil) != succeeds || !strings.Contains(string(out), want) {
			t.Fatalf("%v gave %v and %v, want %q in:\n%s", args, err, missing, want, out)
		}
	}
	try("", false, false, "*  1  taps")
	try("1\nn\n", false, false, `"video_id":"7","type":"click"`)
	try("", false, false, `no topic "tap"`, "--topic", "tap")
	try("", true, true, "freshet doctor --config", "--yes")
	expect(t, examine(t, d, "--config", file), "ok events/sample reads 1 of 1 events of taps")
	try("y\n", true, false, "--force", "--topic", "odd")
	try("y\n", true, false, "settle events.topics[odd].fields.video_id", "--topic", "odd", "--force")
	expect(t, examine(t, d, "--config", file), "error events/mapping video_id is missing")
	try("y\n", true, true, `"video_id":"4"`, "--topic", "odd", "--force", "--events.fields.video_id", "zz")
}
