package videos

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"freshet/internal/video"
)

func TestFilterableAttrsInTheSourcesSpelling(t *testing.T) {
	for _, c := range []struct {
		t     video.Type
		m     Mapping
		value any
		want  string
	}{
		{video.Keyword, Mapping{}, "JP", `"JP"`},
		{video.Keyword, Mapping{}, "JP,KR", `["JP","KR"]`},
		{video.Keyword, Mapping{}, "JP, KR", `["JP","KR"]`},
		{video.Keyword, Mapping{}, "North America,Europe", `["North America","Europe"]`},
		{video.Keyword, Mapping{}, "Washington, DC", `"Washington, DC"`},
		{video.Keyword, Mapping{}, `["JP", "a,b"]`, `["JP","a,b"]`},
		{video.Keyword, Mapping{}, `['JP']`, `["JP"]`},
		{video.Keyword, Mapping{}, `{}`, `[]`},
		{video.Keyword, Mapping{}, json.RawMessage(`["a,b",7]`), `["a,b",7]`},
		{video.Keyword, Mapping{TagSeparator: "|"}, "a,b|c", `["a,b","c"]`},
		{video.Keyword, Mapping{TagSeparator: "|"}, "JP,KR", `["JP","KR"]`},
		{video.Numeric, Mapping{}, "18", `18`},
		{video.Numeric, Mapping{}, "+018.50", `18.5`},
		{video.Numeric, Mapping{}, "{7,12}", `[7,12]`},
		{video.Numeric, Mapping{}, "7, 12", `[7,12]`},
		{video.Boolean, Mapping{}, json.Number("1"), `true`},
		{video.Boolean, Mapping{}, "Yes", `true`},
		{video.Boolean, Mapping{}, "n,1.0", `[false,true]`},
		{video.Time, Mapping{}, "2024-02-01", `"2024-02-01T00:00:00Z"`},
		{video.Time, Mapping{TimeZone: "+08:00"}, "2024-02-01", `"2024-01-31T16:00:00Z"`},
		{video.Time, Mapping{TimeZone: "-08:00"}, "9999-12-31 23:59:59", `"9999-12-31T23:59:59.999Z"`},
		{video.Time, Mapping{TimeUnit: "s"}, json.Number("1706745600"), `"2024-02-01T00:00:00Z"`},
		{video.Time, Mapping{DateOrder: "dmy"}, "01/02/2024,02/02/2024", `["2024-02-01T00:00:00Z","2024-02-02T00:00:00Z"]`},
		{video.Time, Mapping{}, "Feb 1, 2024", `"2024-02-01T00:00:00Z"`},
		{video.Time, Mapping{}, time.Unix(1706745600, 0), `"2024-02-01T00:00:00Z"`},
		{video.Time, Mapping{}, "0000-00-00", `null`},
	} {
		c.m.Attrs, c.m.Filterable = map[string]string{"x": "column", "y": "other"}, video.Filterable{"x": c.t}
		v, err := decoder(t, c.m).FromRow(rowWith("column", c.value, "other", "['a', 'b']"))
		if want := `{"x":` + c.want + `,"y":"['a', 'b']"}`; err != nil || string(v.Attrs) != want {
			t.Errorf("%s %v: got %s, %v; want %s", c.t, c.value, v.Attrs, err, want)
		}
		if _, err := c.m.Filterable.Values(v.Attrs); err != nil {
			t.Errorf("%s %v: %v", c.t, c.value, err)
		}
		if again, err := decoder(t, c.m.Canonical()).Decode([]byte(canonical(t, v))); err != nil || !video.Same(&again, &v) {
			t.Errorf("%s came back as %s, %v", v.Attrs, again.Attrs, err)
		}
	}
}

var declared = video.Filterable{"regions": video.Keyword, "age": video.Numeric, "free": video.Boolean, "aired": video.Time}

func TestFilterableAttrsInAnObject(t *testing.T) {
	d := decoder(t, Mapping{Filterable: declared})
	for members, want := range map[string]string{
		`"attrs":{"z": 1.0, "regions":"a,b", "age":[7, null]}`: `{"z": 1.0, "regions":"a,b", "age":[7, null]}`,
		`"attrs":{"z":1.0,"free":"no"}`:                        `{"free":false,"z":1.0}`,
		`"attrs":{"age":7},"age":18,"regions":"JP,KR"`:         `{"age":7,"regions":["JP","KR"]}`,

		`"attrs":{"age":"PG-13"}`:      `attrs.age is "PG-13"; it must be a number (videos.filterable makes it a number)`,
		`"attrs":{"age":"NaN"}`:        `attrs.age is "NaN"`,
		`"attrs":{"age":[7,true]}`:     `attrs.age has an entry that is true`,
		`"attrs":{"free":2}`:           `attrs.free is 2; it must be true or false`,
		`"attrs":{"free":{}}`:          `attrs.free is an object`,
		`"attrs":{"regions":[["JP"]]}`: `attrs.regions has an entry that is an array`,
		`"attrs":{"aired":1706745600}`: `attrs.aired 1706745600 is in 1970`,
		`"regions":"['JP', 'K"`:        `attrs.regions is "['JP', 'K"; it must be a whole list`,

		`"regions":"` + strings.Repeat("x", video.MaxTagBytes+1) + `"`: `at most 256 bytes`,
	} {
		v, err := d.Decode([]byte(`{"id":1,"author_id":2,` + members + `}`))
		if string(v.Attrs) != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%.80s: got %s, %v; want %s", members, v.Attrs, err, want)
		}
	}
}

func TestABadValueIsDroppedUnlessItDecidesWhoMaySee(t *testing.T) {
	const head, hidden = `{"id":"1","author_id":"2",`, "hidden"
	const bare = head + `"enabled":true}`
	long, unreadable := strings.Repeat("x", video.MaxRecordBytes), errors.New("cannot be read")
	var many []any
	for i := range video.MaxTags + 1 {
		many = append(many, fmt.Sprint(i))
	}
	plain := decoder(t, Mapping{Fields: Fields{Title: "meta.title"}, Attrs: map[string]string{"note": ""}}.ByName())
	filtered := decoder(t, Mapping{Attrs: map[string]string{"note": ""}, Filterable: declared})
	for _, c := range []struct {
		d            *Decoder
		row          map[string]any
		want, reason string
	}{
		{plain, rowWith("duration_ms", json.Number("-1"), "season", "3"), head + `"enabled":true,"season":3}`, "duration_ms is -1"},
		{plain, rowWith("published_at", "1999-00-00", "episode", "pilot"), bare, `day 0); episode is "pilot"`},
		{plain, rowWith("meta.title", long), bare, "title has 262144 bytes"},
		{plain, rowWith("meta", unreadable), bare, "meta.title cannot be read"},
		{plain, rowWith("show_id", long), bare, "show_id has"},
		{plain, rowWith("tags", "adult,"+long), head + `"tags":["adult"],"enabled":true}`, "a tag has"},
		{plain, rowWith("attrs", "[1]", "note", "n"), head + `"enabled":true,"attrs":{"note":"n"}}`, "attrs is"},
		{plain, rowWith("attrs", `{"a":1}`, "note", "\xff"), head + `"enabled":true,"attrs":{"a":1}}`, "attrs.note is not valid UTF-8"},
		{filtered, rowWith("age", "18", "note", long), head + `"enabled":true,"attrs":{"age":18}}`, "attrs has"},

		{plain, rowWith("id", long), hidden, "id has"},
		{plain, rowWith("author_id", unreadable), hidden, "author_id cannot be read"},
		{plain, rowWith("duration_ms", "-1", "enabled", "2"), hidden, "enabled is"},
		{plain, rowWith("available_from", "1999-00-00"), hidden, "available_from"},
		{plain, rowWith("available_until", unreadable), hidden, "available_until"},
		{plain, rowWith("available_until", "-infinity"), hidden, "available_until"},
		{plain, rowWith("tags", `["adult", "b`), hidden, "tags is"},
		{plain, rowWith("tags", many), hidden, "tags has more"},
		{filtered, rowWith("age", "adults"), hidden, "attrs.age"},
		{filtered, rowWith("regions", unreadable), hidden, "attrs.regions"},
		{filtered, rowWith("attrs", `{"age": 18`), hidden, "attrs is not valid JSON"},
	} {
		v, dropped, err := c.d.Salvage(c.row)
		got := canonical(t, v)
		if err != nil {
			got = hidden
		}
		if got != c.want || (err == nil) == (dropped == nil) || !strings.Contains(errors.Join(dropped, err).Error(), c.reason) {
			t.Errorf("%s: got %.200s, %v, %v; want %s", c.reason, got, dropped, err, c.want)
		}
		if _, err := c.d.FromRow(c.row); err == nil {
			t.Errorf("%s: a post or a file would not reject it", c.reason)
		}
	}
}
