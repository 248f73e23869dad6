package setup

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"freshet/configs"
	"freshet/internal/ops/doctor"
	"freshet/sources/events"
	"freshet/sources/videos"
)

// records makes one record for each value. In the pattern, $ stands for the value and # for the record's number.
func records(pattern string, values ...string) (all []doctor.Record) {
	for i, v := range values {
		all = append(all, doctor.Record{JSON: []byte(strings.NewReplacer("$", v, "#", fmt.Sprint(i+1)).Replace(pattern))})
	}
	return all
}

// columns makes a table of lines such as "status varchar public draft": a name, a type and values.
// A name that ends in * is a key.
func columns(lines ...string) *shape {
	s := newShape()
	for _, line := range lines {
		parts := strings.Fields(line)
		name, unique := strings.CutSuffix(parts[0], "*")
		s.fields[name] = &field{name: name, path: []string{words(name)}, sqlType: parts[1], unique: unique}
		for _, v := range parts[2:] {
			if !s.addJSON(name, []byte(v)) {
				s.add(name, v)
			}
		}
		s.records = max(s.records, len(parts)-2)
	}
	return s
}

// needed returns the keys that could not be guessed, with the words that say so.
func needed(choices []Choice) (text string) {
	for _, c := range choices {
		if c.Certainty == Needed {
			text += c.Key + ": " + c.Why + "\n"
		}
	}
	return text
}

func checkNeeded(t *testing.T, choices []Choice, want string) {
	t.Helper()
	if got := needed(choices); !strings.Contains(got, want) || (got == "") != (want == "") {
		t.Errorf("needed: %q, want %q", got, want)
	}
}

func TestGuessEvents(t *testing.T) {
	type types = map[string]string
	for name, c := range map[string]struct {
		records []doctor.Record
		want    events.Mapping
		added   []string
		needed  string
	}{
		"nested": {
			records: records(`{"type":"track","occurredAt":1766000000,"event":"$","actor":{"id":#},"device":{"type":"tv","id":"d"},"user":{"created_at":1500000000},
				"properties":{"item":{"id":"v#"},"watchedMs":5000,"playhead":61000}}`, "Video Played", "IMPRESSION", "tap", "video_share", "unlike", "heartbeat"),
			want: events.Mapping{
				Fields:     events.Fields{TS: "occurredAt", UserID: "actor.id", VideoID: "properties.item.id", Type: "event", PlayMS: "properties.watchedMs", PositionMS: "properties.playhead"},
				TimeUnit:   "s",
				TypeValues: types{"Video Played": "play", "IMPRESSION": "exposure", "tap": "click", "video_share": "share", "unlike": "unlike", "heartbeat": "progress"},
			},
			added: []string{"unlike", "share"},
		},
		"a view beside plays is an exposure": {
			records: records(`{"time":"2025-12-17T10:00:00Z","VIDEO_ID":#,"action":"$"}`, "view", "play"),
			want:    events.Mapping{Fields: events.Fields{TS: "time", VideoID: "VIDEO_ID", Type: "action"}, TypeValues: types{"view": "exposure", "play": "play"}},
		},
		"flags": {
			records: records(`{"user_id":#,"video_id":#,"date":20220421,"time_ms":1650485801301,"is_click":$,"is_like":0,"is_hate":0,"play_time_ms":1385,"duration_ms":209900}`, "0", "1"),
			want: events.Mapping{
				Fields: events.Fields{TS: "time_ms", UserID: "user_id", VideoID: "video_id", PlayMS: "play_time_ms"}, TimeUnit: "ms",
				Type: "exposure", Flags: types{"click": "is_click", "like": "is_like", "play": "play_time_ms"},
			},
		},
		"player.heartbeats": {
			records: records(`{"x":1766000000123456,"uid":#,"vid":#,"pos_ms":$}`, "0", "900"),
			want:    events.Mapping{Fields: events.Fields{TS: "x", UserID: "uid", VideoID: "vid", PositionMS: "pos_ms"}, TimeUnit: "us", Type: "progress"},
		},
		"minutes are not read": {
			records: records(`{"ts":1766000000123456789,"video_id":#,"type":"play","watch_minutes":$}`, "4000", "5000"),
			want:    events.Mapping{Fields: events.Fields{TS: "ts", VideoID: "video_id", Type: "type"}, TimeUnit: "ns", TypeValues: types{"play": "play"}},
		},
		"numbers for types": {
			records: records(`{"ts":1766000000000,"video_id":#,"type":$}`, "1", "2"),
			want:    events.Mapping{Fields: events.Fields{TS: "ts", VideoID: "video_id", Type: "type"}, TimeUnit: "ms", TypeValues: types{}},
			needed:  `type_values: cannot guess the types of "1", "2"`,
		},
		"no video": {
			records: records(`{"ts":1766000000000,"session_id":"s#","type":"$"}`, "like"),
			want:    events.Mapping{Fields: events.Fields{TS: "ts", Type: "type"}, TimeUnit: "ms", TypeValues: types{"like": "like"}},
			needed:  `fields.video_id: cannot guess which of "session_id"`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var added []string
			topic := map[bool]string{true: name, false: "app"}[strings.Contains(name, ".")]
			got, choices := newGuess(shapeOf(c.records, "")).guessEvents(topic, events.Mapping{}, &added)
			if !reflect.DeepEqual(got, c.want) || !slices.Equal(added, c.added) {
				t.Errorf("got  %+v, adding %v\nwant %+v", got, added, c.want)
			}
			checkNeeded(t, choices, c.needed)
			config := configs.Config{Events: configs.Events{Types: added}}
			if trial, err := doctor.TryEvents(c.records, got, config.Counters()); c.needed == "" && (err != nil || trial.Read() != len(c.records)) {
				t.Errorf("the guess does not read its own sample: %v %v", err, trial.Refusals)
			}
		})
	}
}

func TestGuessVideos(t *testing.T) {
	for name, c := range map[string]struct {
		table       *shape
		given, want videos.Mapping
		needed      string
	}{
		"prefixes, JSON and units": {
			table: columns("f_vid* bigint 7", "f_uploader_id bigint 3", "author_name varchar Ann", "clipTitle varchar x", `meta json {"genres":["a"],"length_sec":61}`,
				"state varchar PUBLISHED draft not_published", "updated_at int 1766000000", "pub_time int 1766000000", "series_id int 4", "ep_no int 2"),
			want: videos.Mapping{
				Fields: videos.Fields{
					ID: "f_vid", AuthorID: "f_uploader_id", Title: "clipTitle", Tags: "meta.genres", Enabled: "state", PublishedAt: "pub_time",
					DurationMS: "meta.length_sec", ShowID: "series_id", Episode: "ep_no", AvailableFrom: "pub_time",
				},
				EnabledValues: []string{"PUBLISHED"}, TimeUnit: "s", DurationUnit: "s",
			},
		},
		"a flag that hides, and a season that is no number": {
			table: columns("id* int 1", "user_id int 2", "is_deleted tinyint 0 1", "Season varchar summer", "runtime_minutes int 90"),
			want: videos.Mapping{
				Fields: videos.Fields{ID: "id", AuthorID: "user_id", Enabled: "is_deleted", Season: doctor.Unread}, EnabledValues: []string{"", "0", "false", "f", "no", "n", "off"},
			},
		},
		"an empty table": {
			table: columns("id* varchar", "author_id varchar", "enabled tinyint", "published_at datetime", "duration_ms bigint"),
			want:  videos.Mapping{Fields: videos.Fields{ID: "id", AuthorID: "author_id", Enabled: "enabled", PublishedAt: "published_at", DurationMS: "duration_ms", AvailableFrom: "published_at"}, DurationUnit: "ms"},
		},
		"an embargo, an expiry and a separator": {
			table: columns("id* int 1", "owner int 2", "tags text a|b c", "published_at date 2020-01-01", "embargoUntil date 2020-01-01", "expires_on date 2020-01-01"),
			want: videos.Mapping{
				Fields: videos.Fields{ID: "id", AuthorID: "owner", Tags: "tags", PublishedAt: "published_at", AvailableFrom: "embargoUntil", AvailableUntil: "expires_on"}, TagSeparator: "|",
			},
		},
		"times that bound no availability": {
			table: columns("id* int 1", "owner int 2", "created_at int 1766000000", "ends_at date 2020-01-01", "expires_at bigint 1766000000000"),
			want:  videos.Mapping{Fields: videos.Fields{ID: "id", AuthorID: "owner", PublishedAt: "created_at"}, TimeUnit: "s"},
		},
		"numbers for a status": {
			table:  columns("id* int 1", "owner int 2", "status tinyint 0 1 1"),
			want:   videos.Mapping{Fields: videos.Fields{ID: "id", AuthorID: "owner", Enabled: "status"}},
			needed: `enabled_values: cannot guess which values of "status" mean that a video is shown; it has "1", "0"`,
		},
		"no author": {
			table:  columns("id* int 1", "zz int 2"),
			want:   videos.Mapping{Fields: videos.Fields{ID: "id"}},
			needed: `fields.author_id: cannot guess which of "zz"`,
		},
		"what the user set stays": {
			table: columns("id* int 1", "author_id int 1", "zz int 2", "status tinyint 0 2"),
			given: videos.Mapping{Fields: videos.Fields{AuthorID: "zz"}, EnabledValues: []string{"2"}},
			want:  videos.Mapping{Fields: videos.Fields{ID: "id", AuthorID: "zz", Enabled: "status"}, EnabledValues: []string{"2"}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, choices := guessVideos(c.table, c.given)
			if !reflect.DeepEqual(got, c.want) {
				t.Errorf("got  %+v\nwant %+v", got, c.want)
			}
			checkNeeded(t, choices, c.needed)
		})
	}
}

func draftOf(config configs.Config, table *shape, sample []doctor.Record) *Draft {
	d := &Draft{config: config, Table: &Source{Name: "t", shape: table}, Topics: []*Source{{Name: "app", records: sample}}}
	d.guess(func(column string, ids []string) float64 {
		return map[bool]float64{true: 1}[slices.Contains(table.fields[column].values, ids[0])]
	})
	return d
}

func TestIDsArePairedByTheirValues(t *testing.T) {
	d := draftOf(configs.Defaults(), columns("id* int 1 2", "slug* varchar aa bb", "author int 5 6"),
		records(`{"ts":1766000000000,"type":"play","content_id":"other#","q":"$"}`, "aa", "bb"))
	if column, source := d.config.Videos.Fields.ID, d.config.Events.Topics[0].Fields.VideoID; column != "slug" || source != "q" {
		t.Errorf("paired the column %s with the field %s", column, source)
	}
}

func TestTheFileLoadsAsDraftedAndHoldsNoSecret(t *testing.T) {
	environ := []string{
		"FRESHET_MYSQL_DSN=u:s3cret@tcp(db:3306)/shop", "FRESHET_REDIS_PASSWORD=s3cret", "FRESHET_ELASTICSEARCH_ADDRESSES=https://u:s3cret@search:9200",
	}
	flags := map[string]string{"kafka.brokers": "a:1,b:2", "redis.addrs": "r:1", "window.flush_every": "1500ms", "index.priors.ctr": "0.125"}
	for _, odd := range []string{"a: b # c", "x\nlisten: evil:1", "\"'\\", "*a", "<<", "null", "0x10", "{[", "\x1b[2J\u0085\u2028", "名.字"} {
		config, err := configs.Load(configs.Sources{Environ: environ, Flags: flags})
		if err != nil {
			t.Fatal(err)
		}
		config.Videos.Fields.Title, config.Videos.Attrs = odd, map[string]string{odd: odd, "token": "kept"}
		config.Events.Topics = []configs.Topic{{Name: "app", Mapping: events.Mapping{TypeValues: map[string]string{odd: "like"}}}}
		table := columns("id* int 1", "owner int 2", "tags varchar x")
		table.fields["tags"].values, table.at(odd+"2").sqlType = []string{odd}, "int"
		d := draftOf(config, table, records(`{"ts":1766000000,"video":#,"type":"$"}`, "video.play", "share"))
		text, variables := d.YAML()
		if want := []string{"FRESHET_REDIS_PASSWORD", "FRESHET_ELASTICSEARCH_ADDRESSES", "FRESHET_MYSQL_DSN"}; strings.Contains(text, "s3cret") || !slices.Equal(variables, want) {
			t.Fatalf("the variables are %v, and the file:\n%s", variables, text)
		}
		if strings.ContainsAny(text+d.String(), "\x1b\u0085\u2028") {
			t.Errorf("a control character is not escaped:\n%q\n%q", text, d)
		}
		path := filepath.Join(t.TempDir(), "freshet.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		loaded, err := configs.Load(configs.Sources{File: path, Environ: environ})
		if err != nil || !reflect.DeepEqual(loaded, d.config) {
			t.Fatalf("%v: the file\n%s\ngives %+v\nnot   %+v", err, text, loaded, d.config)
		}
		if want := map[string]string{odd: "like", "video.play": "play", "share": "share"}; !maps.Equal(loaded.EventTopics()["app"].TypeValues, want) {
			t.Errorf("the file has other type values:\n%s", text)
		}
	}
}
