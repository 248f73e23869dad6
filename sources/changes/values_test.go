package changes

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"freshet/internal/video"
	"freshet/sources/videos"
)

func TestABadValueCostsItsFieldOrHidesTheVideo(t *testing.T) {
	mapping := videos.Mapping{TimeZone: "-08:00", Filterable: video.Filterable{"aired": video.Time}}.ByName()
	const kept, hidden = `{"id":"1","author_id":"2","enabled":true`, "null"
	debezium := func(member string) string {
		return `{"op":"c","after":{"id":1,"author_id":2,` + member + `},` + source + `}`
	}
	described := func(optional bool, value string) string {
		return fmt.Sprintf(`{"schema":{"fields":[{"field":"available_until","name":"io.debezium.time.Timestamp","optional":%t}]},"payload":%s}`,
			optional, debezium(`"available_until":`+value))
	}
	canal := func(name, sqlType, value string) string {
		return fmt.Sprintf(`{%s,"type":"INSERT","mysqlType":{%q:%q},"data":[{"id":"1","author_id":"2",%[2]q:%[4]q}]}`, table, name, sqlType, value)
	}
	for _, c := range []struct{ format, record, want, reason string }{
		{Debezium, debezium(`"duration_ms":-1`), kept + `}`, "duration_ms is -1"},
		{Debezium, debezium(`"published_at":1999`), kept + `}`, "published_at is 1999 with no schema"},
		{Debezium, debezium(`"available_from":1999`), hidden, "available_from is 1999 with no schema"},
		{Debezium, debezium(`"enabled":2`), hidden, "enabled is 2"},
		{Debezium, debezium(`"available_from":19106,"aired":19106`), kept + `,"attrs":{"aired":"2022-04-24T08:00:00Z"},"available_from":"2022-04-24T08:00:00Z"}`, ""},
		{Debezium, debezium(`"available_until":253402300799000`), kept + `,"available_until":"9999-12-31T23:59:59.999Z"}`, ""},
		{Debezium, debezium(`"available_until":"1970-01-01T00:00:00Z"`), kept + `}`, ""},
		{Debezium, described(false, "0"), kept + `}`, ""},
		{Debezium, described(true, "0"), kept + `,"available_until":"1970-01-01T08:00:00Z"}`, ""},
		{Canal, canal("duration_ms", "int", "-1"), kept + `}`, "duration_ms is -1"},
		{Canal, canal("published_at", "date", "1999-00-00"), kept + `}`, "published_at"},
		{Canal, canal("available_until", "datetime", "0000-00-00 00:00:00"), kept + `}`, ""},
		{Canal, canal("available_until", "date", "1999-00-00"), hidden, "available_until"},
		{Canal, canal("aired", "varchar(9)", "soon"), hidden, "attrs.aired"},
	} {
		s := Defaults()
		s.Format, s.Tables = c.format, []string{"videos"}
		d, err := NewDecoder(s, mapping)
		if err != nil {
			t.Fatal(err)
		}
		change := d.Decode(recordOf("", c.record))
		got, _ := json.Marshal(change.Rows[0].Video) // a valid video always marshals
		if string(got) != c.want || (change.Err == nil) != (c.reason == "") || !strings.Contains(fmt.Sprint(change.Err), c.reason) {
			t.Errorf("%s\n got %s, %v\nwant %s, %s", c.record, got, change.Err, c.want, c.reason)
		}
	}
}
