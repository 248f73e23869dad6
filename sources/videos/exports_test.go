package videos

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"freshet/internal/video"
)

// rowWith returns a valid row with further columns, given as names and values in turn.
func rowWith(columns ...any) map[string]any {
	row := map[string]any{"id": "1", "author_id": "2"}
	for i := 0; i < len(columns); i += 2 {
		row[columns[i].(string)] = columns[i+1]
	}
	return row
}

func TestListsAsExportsWriteThem(t *testing.T) {
	for _, c := range []struct {
		separator string
		want      []string
		texts     []string
	}{
		{"", []string{"a", "b"}, []string{
			`a, b`, `["a","b"]`, `['a', 'b']`, `[u'a', u'b']`, `['a', None, nan, 'b',]`, "['a'\n 'b']", `('a', 'b')`, `{'a', 'b'}`,
			`{a,b}`, `{"a",NULL,b}`, `c("a", "b")`, `[a, b]`, `"a","b"`, ` [ 'a' , "b" ] `,
		}},
		{"", nil, []string{`[]`, `[ ]`, `{}`, `()`, `set()`, `character(0)`, `null`, `[None]`, `{NULL}`, `['']`}},
		{"", []string{"a"}, []string{`['a']`, `('a',)`, `{"a"}`, `{a,NULL}`, `c("a")`}},
		{"", []string{"1", "2"}, []string{`[1, 2]`, `[1 2]`, `{1,2}`}},
		{"", []string{"it's", `a "b", c\`}, []string{`["it's", 'a "b", c\\']`, `['it\'s', 'a "b", c\\']`, `{it's,"a \"b\", c\\"}`}},
		{"", []string{"café", "夜🌙"}, []string{`['café', '夜🌙']`, `[u'caf\xe9', u'\u591c\U0001f319']`, `['caf\xc3\xa9', '夜🌙']`, `{café,夜🌙}`}},
		{"", []string{"'90s", "None"}, []string{`{'90s,None}`, `'90s, None`}},
		{"", []string{"[4K]", "[HDR]"}, []string{`[4K],[HDR]`}},
		{"", []string{"(live)", "c(x)"}, []string{`(live),c(x)`}},
		{"", []string{"(no genres listed)"}, []string{`(no genres listed)`}},
		{"", []string{`"Heroes"`, "rock"}, []string{`"Heroes",rock`}},
		{"", []string{"a|b"}, []string{`a|b`}},
		{"|", []string{"a, b", "c"}, []string{`a, b|c`, `a, b | c||c|`, `"a, b"|"c"`, `["a, b","c"]`, `['a, b', 'c']`}},
		{"|", []string{"a", "b"}, []string{`[a|b]`, `{a,b}`}},
		{"|", []string{"a|b"}, []string{`["a|b"]`}},
		{" ", []string{"#a", "#b"}, []string{`#a  #b`}},
		{"、", []string{"美食", "旅行"}, []string{`美食、旅行`}},
	} {
		for _, text := range c.texts {
			if v, err := decoder(t, Mapping{TagSeparator: c.separator}).FromRow(rowWith("tags", text)); err != nil || !slices.Equal(v.Tags, c.want) {
				t.Errorf("%s: got %q, %v; want %q", text, v.Tags, err, c.want)
			}
		}
	}
	for _, text := range []string{
		`['a', 'b`, `['a', 'b'`, `["a",`, `{"a","b`, `('a', 'b`, `['a' ... 'z']`, `['a', ..., 'z']`, `[{'id': 16, 'name': 'Animation'}]`,
		`{"a": 1}`, `{'a': 1}`, `{{a,b},{c,d}}`, `[['a'], ['b']]`, `[np.str_('a')]`, `['a''b']`, `['a\q']`,
	} {
		if v, err := decoder(t, Mapping{}).FromRow(rowWith("tags", text)); err == nil || !strings.Contains(err.Error(), "a whole list of plain values") {
			t.Errorf("%s: got %q, %v", text, v.Tags, err)
		}
	}
}

func TestLengthsAsExportsWriteThem(t *testing.T) {
	for want, texts := range map[int64][]string{
		0:          {"0:00", "00:00:00", "P0D", "PT0S"},
		13_000:     {"00:00:13", "0:0:13", "PT13S", "0 days 00:00:13", "13s", "13 sec", "13000 ms", "P0Y0M0DT0H0M13.000S"},
		13_500:     {"00:00:13.5", "00:00:13,500", "0:13.5", "PT13.5S", "PT13,5S", "0 days 00:00:13.500000"},
		3_723_000:  {"1:02:03", "01:02:03", "PT1H2M3S", "PT62M3S", "1h2m3s", "1 hour, 2 minutes, 3 seconds", "1小时2分3秒"},
		5_400_000:  {"90 min", "1h 30m", "1.5 hours", "PT1.5H", "90分钟"},
		93_784_000: {"26:03:04", "1 day, 2:03:04", "1 day 02:03:04", "1.02:03:04", "P1DT2H3M4S"},
	} {
		for _, text := range texts {
			for _, unit := range []string{"", "s"} { // a length that states its units ignores the mapping's
				if v, err := decoder(t, Mapping{DurationUnit: unit}).FromRow(rowWith("duration_ms", text)); err != nil || v.DurationMS != want {
					t.Errorf("%s: got %d, %v; want %d", text, v.DurationMS, err, want)
				}
			}
		}
	}
	for text, want := range map[string]string{
		"1:30": "set duration_unit to s", "P1M": "a length such as", "PT": "a length such as", "00:61:00": "a length such as", "00:00:13:12": "a length such as",
		"-00:00:13": "a length such as", "12:03:45 AM": "a length such as", "2 Seasons": "a length such as", "1,234 s": "a length such as", "838:59:59": "30 days",
	} {
		v, err := decoder(t, Mapping{}).FromRow(rowWith("duration_ms", text))
		if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, ErrAmbiguousLength) != (text == "1:30") {
			t.Errorf("%s: got %d, %v; want %q", text, v.DurationMS, err, want)
		}
	}
	if v, err := decoder(t, Mapping{DurationUnit: "s"}).FromRow(rowWith("duration_ms", "1:30")); err != nil || v.DurationMS != 90_000 {
		t.Errorf("1:30 in seconds: got %d, %v", v.DurationMS, err)
	}
}

func TestTimesAsExportsWriteThem(t *testing.T) {
	d := decoder(t, Mapping{TimeZone: "+08:00"})
	for _, value := range []any{
		"2024-02-01 07:00:00+00", "2024-02-01 07:00:00 UTC", "Thu Feb 01 07:00:00 +0000 2024", "Thu Feb  1 15:00:00 2024", "Thu Feb 1 07:00:00 UTC 2024",
		"Thu Feb 01 2024 08:00:00 GMT+0100 (Central European Standard Time)", "2024-02-01T08:00+01:00[Europe/Paris]", "2024-02-01 02:00:00 America/New_York",
		"20240201T070000Z", "20240201150000", json.Number("20240201150000"), "01-FEB-24 03.00.00.000000 PM", "2024-02-01-15.00.00.000000",
		"2024년 2월 1일 오후 3:00", "2024/2/1 下午3:00:00", json.RawMessage(`{"$date":"2024-02-01T07:00:00Z"}`), json.RawMessage(`{"$date":{"$numberLong":"1706770800000"}}`),
	} {
		if v, err := d.FromRow(rowWith("published_at", value)); err != nil || v.PublishedAt.Format(time.RFC3339) != "2024-02-01T07:00:00Z" {
			t.Errorf("%s: got %v, %v", value, v.PublishedAt, err)
		}
	}
	for text, want := range map[string]string{
		"202402011500": "may be a date", "Thu Feb 01 07:00:00 CST 2024": "unknown zone", "20241301150000": "no day of the calendar",
		"1999-00-00": "no day of the calendar", "2024-02-01 02:00:00 Mars/Olympus": "unknown zone",
	} {
		if v, err := d.FromRow(rowWith("published_at", text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, %v; want %q", text, v.PublishedAt, err, want)
		}
	}
}

func TestBoundsOfAvailability(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, zone := range []string{"UTC", "Pacific/Kiritimati", "America/Los_Angeles", "-12:00"} {
		for _, c := range []struct {
			from, until string
			want        bool
		}{
			{"0000-00-00 00:00:00", "0000-00-00", true},
			{"0001-01-01 00:00:00", "0001-01-01 00:00:00", true},
			{"1000-01-01", "9999-12-31", true},
			{"", "9999-12-31 23:59:59.999999", true},
			{"-infinity", "infinity", true},
			{"9999-12-31 23:59:59", "", false},
			{"2027-01-01", "2025-01-01", false},
		} {
			d := decoder(t, Mapping{TimeZone: zone}.ByName())
			v, err := d.FromRow(rowWith("available_from", c.from, "available_until", c.until))
			if err != nil || v.Availability().Includes(now) != c.want {
				t.Errorf("%+v in %s: got %+v, %v", c, zone, v.Availability(), err)
			}
			if again, err := d.Decode([]byte(canonical(t, v))); err != nil || !video.Same(&again, &v) {
				t.Errorf("%+v in %s came back as %+v, %v", c, zone, again, err)
			}
		}
	}
}

// FuzzLists checks that any text is read or refused, and that tags which are written as one text come back the same.
func FuzzLists(f *testing.F) {
	for _, text := range []string{`['a', "b"]`, `{a,"b c"}`, `c(`, `"a"|b`, `[u'`, `('\x`, `["{a}"]`, `["null"]`} {
		f.Add(text, "|")
		f.Add(text, "")
	}
	f.Fuzz(func(t *testing.T, text, separator string) {
		d, err := NewDecoder(Mapping{TagSeparator: separator})
		if err != nil {
			return
		}
		v, err := d.FromRow(rowWith("tags", text))
		if err != nil {
			return
		}
		if again, err := d.FromRow(rowWith("tags", d.TagText(v.Tags))); err != nil || !slices.Equal(again.Tags, v.Tags) {
			t.Errorf("%q came back as %q, %v", v.Tags, again.Tags, err)
		}
		var fast video.Video
		if d.Columns([]Column{{"id", Text}, {"author_id", Text}, {"tags", Text}}).Read([]string{"1", "2", text}, &fast) && fmt.Sprintf("%q", fast.Tags) != fmt.Sprintf("%q", v.Tags) {
			t.Errorf("the fast path gives %q, and the general one %q", fast.Tags, v.Tags)
		}
	})
}

func TestTagsThatOnlyLookLikeListsAreKept(t *testing.T) {
	d := decoder(t, Mapping{})
	for _, text := range []string{
		`[4K]`, `[Official Video]`, `[1990 - 1999]`, `[007]`, `{x}`, `{'90s}`, `(live)`, `("live")`, `"a"`, `'a'`,
		`[[new]]`, `{{x}}`, `[{x}]`, `[[new]],food`, `[[new]],[[hot]]`, `{'90s},pop`, `{x},{y}`, `[b'day],cake`, `a,null`,
	} {
		want := strings.Split(text, ",")
		if v, err := d.FromRow(rowWith("tags", text)); err != nil || !slices.Equal(v.Tags, want) {
			t.Errorf("%s: got %q, %v", text, v.Tags, err)
		}
		array, _ := json.Marshal(want) // strings always marshal
		if v, err := d.FromRow(rowWith("tags", string(array))); err != nil || !slices.Equal(v.Tags, want) {
			t.Errorf("%s: got %q, %v", array, v.Tags, err)
		}
	}
}
