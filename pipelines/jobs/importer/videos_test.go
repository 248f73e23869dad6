package importer

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"freshet/internal/video"
	"freshet/sources/videos"
)

// importVideos returns the videos that a file gives, as JSON Lines.
func importVideos(t *testing.T, text string, m videos.Mapping) (string, Summary, error) {
	t.Helper()
	log, opts := &memoryLog{}, fileOf(t, text)
	opts.Videos = m
	s, err := Videos(t.Context(), log, opts)
	var lines []string
	for _, v := range log.videos {
		line, _ := json.Marshal(v) // a valid video always marshals
		lines = append(lines, string(line))
	}
	return strings.Join(lines, "\n"), s, err
}

func TestAFileFullOfUnsplitTagsStops(t *testing.T) {
	for _, separator := range []string{"|", ";", "、"} {
		for _, form := range []string{"id,author_id,tags\n1,9,Drama\n2,9,Adventure%sComedy\n", `{"id":1,"author_id":9,"tags":"Drama"}` + "\n" + `{"id":2,"author_id":9,"tags":"Adventure%sComedy"}`} {
			text := fmt.Sprintf(form, separator)
			got, _, err := importVideos(t, text, videos.Mapping{})
			if wantError(t, err, fmt.Sprintf("set videos.tag_separator to %q", separator)); got != "" {
				t.Errorf("it wrote %s", got)
			}
			for set, want := range map[string]string{separator: `["Adventure","Comedy"]`, ",": `["Adventure` + separator + `Comedy"]`} {
				if got, s, err := importVideos(t, text, videos.Mapping{TagSeparator: set}); err != nil || !strings.Contains(got, want) || s.Warnings != nil {
					t.Errorf("with %q: got %s, %v\n%s", set, got, err, s)
				}
			}
		}
	}
	_, _, err := importVideos(t, "id,author_id,regions\n1,9,JP|KR\n", videos.Mapping{Filterable: video.Filterable{"regions": video.Keyword}})
	wantError(t, err, `regions has "|"`, "videos.tag_separator")

	const header = "id,author_id,tags\n"
	for text, warnings := range map[string]int{
		header + "1,9,\"['a|b']\"\n":                                  0,
		header + "1,9,\"a,b\"\n2,9,a|b\n":                             0,
		header + strings.Repeat("1,9,Drama\n", 9) + "2,9,Drama|War\n": 1,
	} {
		if _, s, err := importVideos(t, text, videos.Mapping{}); err != nil || len(s.Warnings) != warnings {
			t.Errorf("%q: %v\n%s", text, err, s)
		}
	}
}

func TestACatalogueAsExportsWriteIt(t *testing.T) {
	m := videos.Mapping{
		Fields: videos.Fields{DurationMS: "length (h:mm:ss)"}, Attrs: map[string]string{"age": "rating"},
		Filterable: video.Filterable{"age": video.Numeric, "regions": video.Keyword},
	}
	const want = `{"id":"1","author_id":"9","tags":["a","b"],"enabled":true,"duration_ms":13000,"attrs":{"age":7.5,"regions":["JP","NA"]}}`
	for _, text := range []string{
		"id,\"Author\nID\",tags,\"Length\n(h:mm:ss)\",rating,regions\n1,9,\"['a', 'b']\",00:00:13,7.5,\"['JP', 'NA']\"\n",
		"\"A report\r\nof May\"\r\n\"Note\r\n\r\n1\";id;author_id;tags;length (h:mm:ss);rating;regions\r\n;1;9;{a,b};PT13S;7,5;{JP,NA}\r\n",
		"\"An open quote\nid,author_id,tags,length (h:mm:ss),rating,regions\n1,9,\"a,b\",13 s,7.5,\"JP,NA\"\n",
	} {
		if got, s, err := importVideos(t, text, m); err != nil || got != want || s.Rejected > 0 || len(s.Missing) > 0 {
			t.Errorf("%q: got %s, %v\n%s", text, got, err, s)
		}
	}
	_, s, _ := importVideos(t, "id,\"author\nid\",rating\n1,9,7\n2,9,PG\n", m)
	if got := fmt.Sprint(s.Rejections); !strings.HasPrefix(got, `[line 4: attrs.age is "PG"`) {
		t.Errorf("the rejections are %s", got)
	}
	got, _, err := importVideos(t, "id,author_id,duration_ms\n1,9,1:02:03\n2,9,3:45\n", videos.Mapping{})
	if wantError(t, err, "line 3", "ambiguous length", "duration_unit"); got != "" {
		t.Errorf("it wrote %s", got)
	}
}

func TestAPublicationTimeAheadIsWarnedOf(t *testing.T) {
	const text = "id,author_id,premiere\n1,9,2026-12-28\n2,9,2026-12-24\n"
	m := videos.Mapping{Fields: videos.Fields{PublishedAt: "premiere"}}
	if _, s, err := importVideos(t, text, m); err != nil || !strings.Contains(s.String(), "1 of the videos lies ahead") || !strings.Contains(s.String(), "available_from to premiere") {
		t.Errorf("%v\n%s", err, s)
	}
	m.Fields.AvailableFrom = "premiere"
	if got, s, err := importVideos(t, text, m); err != nil || s.Warnings != nil || !strings.Contains(got, `"available_from":"2026-12-28T00:00:00Z"`) {
		t.Errorf("got %s, %v\n%s", got, err, s)
	}
}

func TestOnlyAFileWithNoMappingHasAvailabilityByName(t *testing.T) {
	const line = `{"id":"1","author_id":"9","enabled":true,"available_from":"2026-12-28T00:00:00Z","available_until":"9999-12-31T00:00:00Z"}`
	for _, text := range []string{line, "id,author_id,available_from,available_until\n1,9,2026-12-28,9999-12-31\n"} {
		if got, s, err := importVideos(t, text, videos.Mapping{TagSeparator: "|", TimeZone: "UTC"}); err != nil || got != line || s.Warnings != nil {
			t.Errorf("got %s, %v\n%s", got, err, s)
		}
		got, s, err := importVideos(t, text, videos.Mapping{DurationUnit: "s"})
		if err != nil || strings.Contains(got, "available") || !strings.Contains(s.String(), "available_until was not read") {
			t.Errorf("with a mapping, got %s, %v\n%s", got, err, s)
		}
	}
	log, opts := &memoryLog{}, fileOf(t, "id,author_id,published_at,available_from,available_until\n1,9,2022-04-10,2022-04-10,9999-12-31\n")
	opts.ShiftToNow = true
	if _, err := Videos(t.Context(), log, opts); err != nil || !log.videos[0].Availability().Includes(now) || log.videos[0].AvailableFrom.Year() != now.Year() {
		t.Errorf("shifted, got %+v, %v", log.videos, err)
	}
}

func TestOtherRowsSayWhetherOneBracketedTagIsAList(t *testing.T) {
	for _, c := range []struct {
		cells, separator, want string
		warnings               int
	}{
		{`{x} {a,b}`, "", "x", 0},
		{`{x} {}`, "", "x", 0},
		{`[x] [a,b] [y]`, "", "x", 0},
		{`[x] [a|b]`, "|", "x", 0},
		{`[x] a,b c`, "", "[x]", 0},
		{`[x] [a,b] c d`, "", "[x]", 0},
		{`[x] ['a','b'] []`, "", "[x]", 1},
		{`[x] {a,b}`, "", "[x]", 1},
		{`{x} {y}`, "", "{x}", 1},
	} {
		text := "id,author_id,tags\n"
		for i, cell := range strings.Fields(c.cells) {
			text += fmt.Sprintf("%d,9,%q\n", i, cell)
		}
		got, s, err := importVideos(t, text, videos.Mapping{TagSeparator: c.separator})
		if err != nil || !strings.HasPrefix(got, `{"id":"0","author_id":"9","tags":["`+c.want+`"]`) || len(s.Warnings) != c.warnings {
			t.Errorf("%s: got %s, %v\n%s", c.cells, got, err, s)
		}
	}
}

func TestASeparatorThatNamesOftenHaveStopsOnlyAFileFullOfIt(t *testing.T) {
	for cells, stops := range map[string]bool{
		"R&B / Soul":                          false,
		"R&B / Soul,Hip-Hop / Rap,Pop,Rock":   false,
		"Billboard #1,Pop":                    false,
		"Drama / War,Drama,Adventure / Crime": true,
		"#cat #dog,#cat #food":                true,
	} {
		got, s, err := importVideos(t, "id,author_id,tags\n1,9,"+strings.ReplaceAll(cells, ",", "\n1,9,"), videos.Mapping{})
		if stops {
			wantError(t, err, "videos.tag_separator")
		} else if first, _, _ := strings.Cut(cells, ","); err != nil || len(s.Warnings) != 1 || !strings.Contains(got, strings.TrimPrefix(first, "R&")) {
			t.Errorf("%s: got %s, %v\n%s", cells, got, err, s)
		}
	}
}
