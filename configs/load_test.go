package configs

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

func file(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "freshet.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEachSourceOverridesThoseBeforeIt(t *testing.T) {
	c, err := Load(Sources{
		File:    file(t, "\ufeffwindow:\r\n  flush_every: 1s\r\n  max_panes: 5\r\nkafka:\r\n  shards: 2\r\n  brokers: [a:1]\r\n"),
		Environ: []string{"FRESHET_WINDOW_MAX_PANES=6", "FRESHET_KAFKA_SHARDS=3", "FRESHET_KAFKA_BROKERS=b:1, c:1", "FRESHET_SERVICE_PORT=80"},
		Flags:   map[string]string{"kafka.shards": "4"},
	})
	if err != nil {
		t.Fatal(err)
	}
	if c.Listen != "127.0.0.1:8470" || c.Window.FlushEvery != time.Second || c.Window.MaxPanes != 6 || c.Kafka.Shards != 4 ||
		!slices.Equal(c.Kafka.Brokers, []string{"b:1", "c:1"}) {
		t.Errorf("got %+v", c)
	}
}

func TestALookupsTableKeepsItsSpelling(t *testing.T) {
	const lookups = "{shop.Tag: reload, Region: 'SELECT :a, 1'}"
	for _, from := range []Sources{{File: file(t, "mysql: {lookups: "+lookups+"}")}, {Environ: []string{"FRESHET_MYSQL_LOOKUPS=" + lookups}}} {
		c, err := Load(from)
		if got := c.MySQL.Lookups; err != nil || len(got) != 2 || got["shop.Tag"] != "reload" || got["Region"] != "SELECT :a, 1" {
			t.Errorf("got %v, %v", got, err)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"window: {flush_evry: 1s}":                      "did you mean window.flush_every?",
		"Listen: a:1":                                   "did you mean listen?",
		"flush_every: 1s":                               "did you mean history.flush_every or window.flush_every?",
		"window.flush_every: 1s":                        "nested keys",
		"stats: {colour: red}":                          "the keys there are dimensions, horizons, max_unknown",
		"events: {topics: [{name: a, feilds: {}}]}":     "did you mean events.topics.fields?",
		"window: {flush_every: 10}":                     "not a duration",
		"mysql: {query: SELECT 1}":                      "mysql.query needs mysql.dsn",
		"kafka: {shards: 0}":                            "kafka.shards is 0",
		"kafka: {shards: 1.5}":                          "kafka.shards",
		"events: {types: [ctr]}":                        "already in use",
		"events: {topics: [a, a]}":                      "twice",
		"events: {topics: [{name: a, time_unit: day}]}": "use s, ms, us or ns",
		"redis: {prefix: 'a{b}'}":                       "redis.prefix",
		"listen: [":                                     "freshet.yaml",
	} {
		if _, err := Load(Sources{File: file(t, text)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", text, err, want)
		}
	}
	_, err := Load(Sources{Environ: []string{"FRESHET_KAFKA_BROKER=a:1"}})
	if err == nil || !strings.Contains(err.Error(), "did you mean FRESHET_KAFKA_BROKERS?") {
		t.Errorf("a misspelt variable gave %v", err)
	}
}

func TestATopicsMappingOverlaysTheCommonOne(t *testing.T) {
	c, err := Load(Sources{File: file(t, `
events:
  fields: {video_id: item.id, type: action}
  type_values: {1: click}
  topics:
    - mixed
    - {name: plays, type: play, time_unit: s, fields: {ts: at}}
`)})
	if err != nil {
		t.Fatal(err)
	}
	topics := c.EventTopics()
	mixed, plays, own := topics["mixed"], topics["plays"], topics["freshet.events"]
	if len(topics) != 3 || mixed.TypeValues["1"] != "click" || own.Fields.VideoID != "" ||
		plays.Fields.VideoID != "item.id" || plays.Fields.TS != "at" || plays.Type != "play" || plays.TypeValues != nil {
		t.Errorf("got %+v", topics)
	}
}

func TestTheExamplesLoad(t *testing.T) {
	paths, _ := filepath.Glob("*.yaml")
	if len(paths) == 0 {
		t.Fatal("no examples")
	}
	for _, path := range paths {
		if _, err := Load(Sources{File: path}); err != nil {
			t.Error(err)
		}
	}
}

// A page may name a setting in full, or by its last part in a table whose heading has the rest.
func TestEverySettingIsInTheDocs(t *testing.T) {
	pages, _ := filepath.Glob("../docs/*.md")
	named := map[string]bool{}
	for _, page := range pages {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, quoted := range regexp.MustCompile("`([a-z0-9_.]+)`").FindAllSubmatch(text, -1) {
			name := string(quoted[1])
			named[name[strings.LastIndex(name, ".")+1:]] = true
		}
	}
	for _, key := range Keys() {
		if !named[key[strings.LastIndex(key, ".")+1:]] {
			t.Errorf("no page of docs/ names %s", key)
		}
	}
}
