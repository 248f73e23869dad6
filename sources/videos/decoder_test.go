package videos

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"freshet/internal/video"
)

func decoder(t testing.TB, m Mapping) *Decoder {
	t.Helper()
	d, err := NewDecoder(m)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func canonical(t *testing.T, v video.Video) string {
	t.Helper()
	b, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return string(b)
}

const whole = `{"id":"5239","author_id":"88","title":"Night market","tags":["food","travel"],"enabled":true,` +
	`"published_at":"2026-12-24T08:00:00Z","duration_ms":49866,"show_id":"s1","season":0,"episode":3,"attrs":{"z":12345678901234567890.10,"a":[]}}`

func TestDecode(t *testing.T) {
	const ids, head = `{"id":1,"author_id":2,`, `{"id":"1","author_id":"2",`
	for name, c := range map[string]struct {
		m        Mapping
		in, want string
	}{
		"canonical": {in: whole, want: whole},
		"exact ids": {in: `{"id":123456789012345678901234567890,"author_id":7.0,"show_id":"1.0"}`,
			want: `{"id":"123456789012345678901234567890","author_id":"7","enabled":true,"show_id":"1.0"}`},
		"absent":            {in: ids + `"title":"","tags":null,"enabled":"","published_at":"0000-00-00","season":"","attrs":null}`, want: head + `"enabled":true}`},
		"tags as text":      {in: ids + `"tags":"[4K], b,,b"}`, want: head + `"tags":["[4K]","b"],"enabled":true}`},
		"tags as JSON text": {in: ids + `"tags":"[\"a,b\",7]"}`, want: head + `"tags":["a,b","7"],"enabled":true}`},
		"strings":           {in: ids + `"enabled":"No","duration_ms":"87433.0","episode":"2"}`, want: head + `"enabled":false,"duration_ms":87433,"episode":2}`},
		"epoch":             {in: ids + `"published_at":1650812741436}`, want: head + `"enabled":true,"published_at":"2022-04-24T15:05:41.436Z"}`},
		"compact date":      {in: ids + `"published_at":20220410}`, want: head + `"enabled":true,"published_at":"2022-04-10T00:00:00Z"}`},
		"units": {Mapping{TimeUnit: "s", DurationUnit: "s"}, ids + `"published_at":1650812741,"duration_ms":49.866}`,
			head + `"enabled":true,"published_at":"2022-04-24T15:05:41Z","duration_ms":49866}`},
		"zone and order": {Mapping{TimeZone: "Asia/Shanghai", DateOrder: "dmy"}, ids + `"published_at":"01/02/2024 08:00"}`,
			head + `"enabled":true,"published_at":"2024-02-01T00:00:00Z"}`},
		"listed value":   {Mapping{EnabledValues: []string{"public", "0"}}, ids + `"enabled":0.0}`, head + `"enabled":true}`},
		"unlisted value": {Mapping{EnabledValues: []string{"public"}}, ids + `"enabled":null}`, head + `"enabled":false}`},
		"nested": {Mapping{Fields: Fields{ID: "v.id", AuthorID: "by.id"}, Attrs: map[string]string{"width": "v.size.w", "gone": "x"}},
			`{"v":{"id":1,"size":{"w":1.50}},"by.id":2,"attrs":{"own":true}}`, head + `"enabled":true,"attrs":{"own":true,"width":1.50}}`},
	} {
		v, err := decoder(t, c.m).Decode([]byte(c.in))
		if got := canonical(t, v); err != nil || got != c.want {
			t.Errorf("%s: got %s, %v\nwant %s", name, got, err, c.want)
		}
	}
}

func TestDecodeRefuses(t *testing.T) {
	with := func(member string) string { return `{"id":1,"author_id":2,` + member + `}` }
	for in, want := range map[string]string{
		`null`:                                  "not a JSON object",
		`{"id":1} x`:                            "not valid JSON",
		`{"id":1}`:                              "author_id is missing",
		`{"id":"1.23E+18"}`:                     `id "1.23E+18" has lost digits`,
		`{"id":"12e345","author_id":"1,2E+11"}`: `author_id "1,2E+11" has lost digits`,
		`{"id":1.23E+18}`:                       "id is 1.23E+18",
		`{"id":true}`:                           "id is true",
		with(`"title":"` + "\xe9" + `"`):        "UTF-8",
		with(`"tags":[{}]`):                     "tags has an entry",
		with(`"tags":"['a', 'b"`):               "JSON array",
		with(`"enabled":"maybe"`):               "enabled_values",
		with(`"published_at":1650812741`):       "looks like seconds",
		with(`"published_at":44661`):            "spreadsheet",
		with(`"published_at":1.65e15`):          "time_unit",
		with(`"published_at":"01/02/2024"`):     "ambiguous",
		with(`"duration_ms":-1`):                "0 to 30 days",
		with(`"duration_ms":1e999999999999`):    "a number",
		with(`"season":1.5`):                    "whole number",
		with(`"season":2147483648`):             "32 bits",
		with(`"attrs":[1]`):                     "JSON object",

		with(`"show_id":"` + strings.Repeat("x", video.MaxIDBytes+1) + `"`):                      "show_id has 257 bytes",
		with(`"x":"` + strings.Repeat("x", video.MaxRecordBytes) + `"`):                          "the limit is 262144",
		with(`"x":` + strings.Repeat("[", video.MaxDepth) + strings.Repeat("]", video.MaxDepth)): "nested deeper",
	} {
		if _, err := decoder(t, Mapping{}).Decode([]byte(in)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want %q", in, err, want)
		}
	}
}

func TestFromRow(t *testing.T) {
	d := decoder(t, Mapping{Fields: Fields{Title: "meta.title"}, Attrs: map[string]string{"size": "meta.size"}})
	v, err := d.FromRow(map[string]any{
		"id": json.Number("18446744073709551615"), "author_id": "88", "enabled": json.Number("0"), "season": nil,
		"tags": json.RawMessage(`["a"]`), "meta": map[string]any{"title": "T", "size": []any{json.Number("1")}},
		"published_at": time.Date(2024, 2, 1, 8, 0, 0, 0, time.FixedZone("", 3600)),
	})
	const want = `{"id":"18446744073709551615","author_id":"88","title":"T","tags":["a"],"enabled":false,"published_at":"2024-02-01T07:00:00Z","attrs":{"size":[1]}}`
	if got := canonical(t, v); err != nil || got != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestAvailabilityIsReadOnlyIfMapped(t *testing.T) {
	const record = `{"id":1,"author_id":2,"":"x","available_from":"2030-01-01","available_until":"2031-01-01","starts":"2029-01-01"}`
	for want, m := range map[string]Mapping{
		``: {},
		`,"available_from":"2029-01-01T00:00:00Z"`:                                          {Fields: Fields{AvailableFrom: "starts"}},
		`,"available_from":"2029-01-01T00:00:00Z","available_until":"2031-01-01T00:00:00Z"`: Mapping{Fields: Fields{AvailableFrom: "starts"}}.ByName(),
		`,"available_from":"2030-01-01T00:00:00Z","available_until":"2031-01-01T00:00:00Z"`: Mapping{Fields: Fields{AvailableFrom: "starts"}}.Canonical(),
	} {
		v, err := decoder(t, m).Decode([]byte(record))
		if got := canonical(t, v); err != nil || got != `{"id":"1","author_id":"2","enabled":true`+want+`}` {
			t.Errorf("%+v: got %s, %v", m.Fields, got, err)
		}
		if _, optional := m.Sources(); slices.Contains(optional, "") || slices.Contains(optional, "available_until") != strings.Contains(want, "until") {
			t.Errorf("%+v reads the columns %q", m.Fields, optional)
		}
	}
}

func TestMapping(t *testing.T) {
	m := Mapping{Fields: Fields{ID: "vid", Enabled: "state"}, EnabledValues: []string{"ok"}, Attrs: map[string]string{"a": "vid", "b": "lang"}}
	required, optional := m.Sources()
	if !slices.Equal(required, []string{"vid", "author_id", "state"}) || !slices.Contains(optional, "lang") || slices.Contains(optional, "vid") {
		t.Errorf("sources are %v and %v", required, optional)
	}
	for _, bad := range []Mapping{{TimeUnit: "days"}, {DurationUnit: "us"}, {TimeZone: "Mars/Olympus"}, {DateOrder: "ydm"}, {TagSeparator: "\xff"}} {
		if _, err := NewDecoder(bad); err == nil {
			t.Errorf("%+v was accepted", bad)
		}
	}
}

// FuzzDecode checks that the canonical form of an accepted video is accepted and means the same.
func FuzzDecode(f *testing.F) {
	f.Add([]byte(whole))
	f.Add([]byte(`{"id":1,"author_id":2,"tags":"a,b","published_at":"1 Feb 2024 8:00 pm","attrs":"{\"a\":1}"}`))
	d := decoder(f, Mapping{})
	f.Fuzz(func(t *testing.T, in []byte) {
		v, err := d.Decode(in)
		if err != nil {
			return
		}
		first := canonical(t, v)
		if again, err := d.Decode([]byte(first)); err != nil || canonical(t, again) != first {
			t.Errorf("%s came back as %s, %v", first, canonical(t, again), err)
		}
	})
}

func TestEveryFieldHasASetting(t *testing.T) {
	var f Fields
	for _, field := range video.Fields {
		if (f.Setting(field.Name) == nil) != (field.Kind == video.KindAttrs) {
			t.Errorf("Fields needs a member with the tags `koanf:%q json:\"%[1]s,omitempty\"`", field.Name)
		}
	}
	if n := reflect.TypeFor[Fields]().NumField(); n != len(video.Fields)-1 {
		t.Errorf("Fields has %d members, and video.Fields has %d besides attrs", n, len(video.Fields)-1)
	}
}
