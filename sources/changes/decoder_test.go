package changes

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/sources/videos"
)

func decoder(t testing.TB, format string, columns map[string]string, tables ...string) *Decoder {
	s := Defaults()
	s.Format, s.Columns, s.Tables = format, columns, tables
	d, err := NewDecoder(s, videos.Mapping{TimeZone: "+08:00", Attrs: map[string]string{"x": ""}})
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// describe gives each row as id=author or -id, then any truncated table and any error.
func describe(c Change) string {
	var parts []string
	for _, row := range c.Rows {
		if row.Video == nil {
			parts = append(parts, "-"+row.ID)
		} else {
			parts = append(parts, row.ID+"="+row.Video.AuthorID)
		}
	}
	if c.Truncated != "" {
		parts = append(parts, "truncate "+c.Truncated)
	}
	if c.Err != nil {
		parts = append(parts, "! "+c.Err.Error())
	}
	return strings.Join(parts, " ")
}

const (
	source = `"source":{"db":"shop","table":"videos"}`
	table  = `"database":"shop","table":"videos"`
)

// In want, only the start of an error is given.
var records = []struct{ format, key, value, want string }{
	{Debezium, "", `{"op":"r","after":{"ID":9007199254740993,"Author_ID":"a"},` + source + `}`, "9007199254740993=a"},
	{Debezium, "", `{"schema":null,"payload":{"op":"c","after":{"id":1,"author_id":2},` + source + `}}`, "1=2"},
	{Debezium, "", `{"op":"u","before":{"id":1},"after":{"id":2,"author_id":"a"},` + source + `}`, "-1 2=a"},
	{Debezium, "", `{"op":"u","after":{"id":1,"author_id":null},` + source + `}`, `-1 ! video "1": author_id is missing`},
	{Debezium, "", `{"op":"d","before":{"id":1},` + source + `}`, "-1"},
	{Debezium, `{"id":3}`, `{"op":"d","before":null,` + source + `}`, "-3"},
	{Debezium, "", `{"op":"d","before":{"other":1},` + source + `}`, "! the deleted row has no usable id"},
	{Debezium, "", `{"op":"d","before":{"id":1},"source":{"db":"shop","table":"comments"}}`, ""},
	{Debezium, "", `{"op":"t",` + source + `}`, "truncate shop.videos"},
	{Debezium, "", `{"op":"x",` + source + `}`, `! the op "x" is unknown`},
	{Debezium, "", `{"op":"c",` + source + `}`, "! the change event has no row"},
	{Debezium, `{"id":"7"}`, "", "-7"},
	{Debezium, `{"id":"7"}`, "null", "-7"},
	{Debezium, `{"schema":{"fields":[{"field":"id","type":"bytes"}]},"payload":{"id":"qw=="}}`, `{"schema":null,"payload":null}`, "-ab"},
	{Debezium, `{"pk":7}`, "", ""},
	{Debezium, `{"id":7}`, `{"id":7,"author_id":"a"}`, "! the record has no op"},
	{Debezium, `{"id":7}`, `{}`, "! the record has no op"},
	{Debezium, "", `{"op":`, "! the record is not one of Debezium's"},
	{Debezium, "", "\x00\x00\x00\x00\x01", "! the record looks like Avro"},
	{Debezium, "", "{\"op\":\"\xff\"}", "! the record is not valid UTF-8"},
	{Canal, "", `{` + table + `,"type":"INSERT","data":[{"id":"1","author_id":"a"},{"id":"2"},{"id":"3","author_id":"b"}]}`, `1=a -2 3=b ! video "2"`},
	{Canal, "", `{` + table + `,"type":"UPDATE","data":[{"id":"1","author_id":"a"},{"id":"3","author_id":"a"}],"old":[{"id":"2"}]}`, "1=a -2 3=a"},
	{Canal, "", `{` + table + `,"type":"DELETE","mysqlType":{"id":"int(5) unsigned zerofill"},"data":[{"id":"00012"}]}`, "-12"},
	{Canal, "", `{"database":"shop","table":"_videos_gho","type":"DELETE","data":[{"id":"1"}]}`, ""},
	{Canal, "", `{` + table + `,"type":"ALTER","isDdl":true,"data":null}`, ""},
	{Canal, "", `{` + table + `,"type":"TRUNCATE","isDdl":true}`, "truncate shop.videos"},
	{Canal, "", `{` + table + `,"type":"UPDATE","data":null}`, "! the record has no rows"},
	{Canal, "", `{` + table + `,"type":"INSERT","mysqlType":{"x":"enum"},"data":[{"id":"1","author_id":"a","x":"2"}]}`, `1=a ! video "1": attrs.x is 2, for which`},
	{Canal, "", `{"op":"c"}`, "! the record has no type"},
}

func recordOf(key, value string) *kgo.Record {
	return &kgo.Record{Topic: "db.shop.videos", Key: []byte(key), Value: []byte(value)}
}

func TestRecords(t *testing.T) {
	for _, c := range records {
		got := describe(decoder(t, c.format, nil, "sh*.videos").Decode(recordOf(c.key, c.value)))
		if got != c.want && (!strings.Contains(c.want, "!") || !strings.HasPrefix(got, c.want)) {
			t.Errorf("%s\n got %s\nwant %s", c.value, got, c.want)
		}
	}
}

func TestDeletesThatAreNotAVideos(t *testing.T) {
	d := decoder(t, Debezium, nil, "videos")
	moved := []kgo.RecordHeader{{Key: "__debezium.newkey", Value: []byte(`{"author_id":"b","id":7}`)}}
	for name, record := range map[string]*kgo.Record{
		"a tombstone among many tables": {Topic: "everything", Key: []byte(`{"id":7}`)},
		"a tombstone of a moved key":    {Topic: "db.shop.videos", Key: []byte(`{"author_id":"a","id":7}`), Headers: moved},
		"a delete of a moved key":       {Value: []byte(`{"op":"d","before":{"id":7},` + source + `}`), Headers: moved},
	} {
		if states, _ := NewRows(true).Apply(record, d.Decode(record)); len(states) > 0 {
			t.Errorf("%s: %s", name, describe(Change{Rows: states}))
		}
	}
}

// Each value is given as the two tools write it, and must come out as capture reads it.
func TestColumnTypes(t *testing.T) {
	for _, c := range []struct{ mysql, schema, debezium, canal, want string }{
		{"datetime(3)", `"name":"io.debezium.time.Timestamp"`, `1650812741430`, "2022-04-24 15:05:41.430", `"2022-04-24 15:05:41.43"`},
		{"datetime(6)", `"name":"io.debezium.time.MicroTimestamp"`, `-1`, "1969-12-31 23:59:59.999999", `"1969-12-31 23:59:59.999999"`},
		{"datetime", `"name":"io.debezium.time.IsoTimestamp"`, `"2022-04-24T15:05:40Z"`, "2022-04-24 15:05:40", `"2022-04-24 15:05:40"`},
		{"timestamp", `"name":"io.debezium.time.ZonedTimestamp"`, `"2022-04-24T07:05:41Z"`, "2022-04-24 15:05:41", `"2022-04-24T07:05:41Z"`},
		{"date", `"name":"io.debezium.time.Date"`, `19106`, "2022-04-24", `"2022-04-24"`},
		{"time(1)", `"name":"io.debezium.time.MicroTime"`, `-360061500000`, "-100:01:01.5", `"-100:01:01.5"`},
		{"decimal(6,2)", `"name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}`, `"+zI="`, "-12.30", `-12.3`},
		{"bigint unsigned", `"parameters":{"__debezium.source.column.type":"BIGINT UNSIGNED"}`, `-1`, "18446744073709551615", `18446744073709551615`},
		{"double", `"type":"double"`, `1.0E10`, "1.0E10", `10000000000`},
		{"bit(1)", `"type":"boolean"`, `true`, "1", `1`},
		{"bit(12)", `"name":"io.debezium.data.Bits"`, `"AQI="`, "513", `513`},
		{"json", `"name":"io.debezium.data.Json"`, `"{\"b\": 1.50, \"a\": []}"`, `{"b": 1.50, "a": []}`, `{"a":[],"b":1.5}`},
		{"binary(2)", `"type":"bytes"`, `"/wA="`, "ÿ", `"ff00"`},
		{"varbinary(9)", `"type":"bytes","parameters":{"__debezium.source.column.type":"VARBINARY"}`, `"w6k="`, "Ã©", `"é"`},
		{"enum('a','it''s')", `"name":"io.debezium.data.Enum"`, `"it's"`, "2", `"it's"`},
		{"set('a','b','c')", `"name":"io.debezium.data.EnumSet"`, `"a,c"`, "5", `"a,c"`},
	} {
		bare := `{"op":"c","after":{"id":1,"author_id":2,"x":` + c.debezium + `}}`
		wrapped := `{"schema":{"fields":[{"field":"after","fields":[{"field":"x",` + c.schema + `}]}]},"payload":` + bare + `}`
		flat := fmt.Sprintf(`{%s,"type":"INSERT","mysqlType":{"x":%q},"data":[{"id":"1","author_id":"2","x":%q}]}`, table, c.mysql, c.canal)
		for name, got := range map[string]Change{
			"with a schema": decoder(t, Debezium, nil).Decode(recordOf("", wrapped)),
			"declared":      decoder(t, Debezium, map[string]string{"X": c.mysql}).Decode(recordOf("", bare)),
			"from Canal":    decoder(t, Canal, nil, "videos").Decode(recordOf("", flat)),
		} {
			if got.Err != nil {
				t.Errorf("%s %s: %v", c.mysql, name, got.Err)
			} else if attrs := string(got.Rows[0].Video.Attrs); attrs != `{"x":`+c.want+`}` {
				t.Errorf("%s %s: got %s, want %s", c.mysql, name, attrs, c.want)
			}
		}
	}
}

func TestPublishedAtNeedsNoSchema(t *testing.T) {
	for _, value := range []string{"19106", "1650758400000", "1650758400000000", `"2022-04-23T16:00:00Z"`} {
		c := decoder(t, Debezium, nil).Decode(recordOf("", `{"op":"c","after":{"id":1,"author_id":2,"published_at":`+value+`}}`))
		if c.Err != nil || c.Rows[0].Video.PublishedAt.Unix() != 1650758400-8*3600 {
			t.Errorf("%s: %v, %v", value, c.Rows[0].Video, c.Err)
		}
	}
}

func TestATimeWithNoSchemaIsRightOrRefused(t *testing.T) {
	for value, want := range map[string]string{
		"-638": "1968-04-03", "-25567": "1900-01-01", "1": "1970-01-02", "2999": "1978-03-19", "2932896": "9999-12-31",
		"-55123200000": "1968-04-03", "253402214400000": "9999-12-31", "-30610224000000": "1000-01-01", "-315619200000000": "1960-01-01",
		"253392451200000": "9999-09-09", "7956835200000": "2222-02-22",
		"1999": "", "1000": "", "-55123200000000": "", "173404800000000": "", "-86400000": "",
	} {
		c := decoder(t, Debezium, nil).Decode(recordOf("", `{"op":"c","after":{"id":1,"author_id":2,"published_at":`+value+`}}`))
		if c.Err != nil {
			if want != "" || !strings.Contains(c.Err.Error(), "changes.columns") {
				t.Errorf("%s: %v", value, c.Err)
			}
		} else if got := c.Rows[0].Video.PublishedAt.UTC().Add(8 * time.Hour).Format(time.DateTime); got != want+" 00:00:00" {
			t.Errorf("%s is read as %s, want %q", value, got, want)
		}
	}
}

func TestBadSettings(t *testing.T) {
	for want, change := range map[string]func(*Settings){
		"changes.format is":    func(s *Settings) { s.Format = "maxwell" },
		"needs changes.tables": func(s *Settings) { s.Format = Canal },
		"changes.on_truncate":  func(s *Settings) { s.OnTruncate = "" },
		"changes.tables:":      func(s *Settings) { s.Tables = []string{"["} },
		"changes.columns.x":    func(s *Settings) { s.Columns = map[string]string{"x": "money"} },
		"Mars":                 func(s *Settings) { s.TimeZone = "Mars/Olympus" },
	} {
		s := Defaults()
		if change(&s); s.Validate() == nil || !strings.Contains(s.Validate().Error(), want) {
			t.Errorf("got %v, want %q", s.Validate(), want)
		}
	}
}

// FuzzDecode holds that any record gives only valid videos, whatever the decoder has read before.
func FuzzDecode(f *testing.F) {
	for _, c := range records {
		f.Add(c.format == Canal, c.key, c.value)
	}
	f.Add(false, "", `{"schema":{"fields":[{"field":"x","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}},`+
		`{"field":"published_at","name":"io.debezium.time.Timestamp"}]},"payload":{"op":"c","after":{"id":1,"author_id":2,"x":"AQ==","published_at":1},`+source+`}}`)
	format := map[bool]string{false: Debezium, true: Canal}
	used := map[bool]*Decoder{false: decoder(f, Debezium, nil, "*"), true: decoder(f, Canal, nil, "*")}
	rows := NewRows(false)
	f.Fuzz(func(t *testing.T, canal bool, key, value string) {
		got, fresh := used[canal].Decode(recordOf(key, value)), decoder(t, format[canal], nil, "*").Decode(recordOf(key, value))
		if !reflect.DeepEqual(got.Rows, fresh.Rows) || describe(got) != describe(fresh) {
			t.Fatalf("%s, but a new decoder gives %s", describe(got), describe(fresh))
		}
		states, _ := rows.Apply(recordOf(key, value), got)
		for _, row := range append(states, got.Rows...) {
			if v := row.Video; row.ID == "" || v != nil && (v.ID != row.ID || v.Validate() != nil || v.Attrs != nil && !json.Valid(v.Attrs)) {
				t.Fatalf("row %q is %+v", row.ID, v)
			}
		}
	})
}
