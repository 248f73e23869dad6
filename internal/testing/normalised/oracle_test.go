package normalised

import (
	"encoding/json"
	"strings"
	"testing"

	"freshet/internal/testing/testbed"
	"freshet/internal/video"
)

func TestEveryFieldOfAVideoIsCompared(t *testing.T) {
	for _, f := range video.Fields {
		want := Video{"id": "7", "author_id": "a", "enabled": true}
		got := Video{"id": "7", "author_id": "a", "enabled": true}
		got[f.Name] = "wrong"
		lines := Differences(map[string]Video{"7": want}, []Document{{"7", "a", got}})
		if len(lines) != 1 || !strings.Contains(lines[0], "has "+f.Name+` "wrong"`) {
			t.Errorf("a wrong %s gives %q", f.Name, lines)
		}
	}
}

func TestEachKindOfDifferenceIsFound(t *testing.T) {
	const source = `{"id":"7","author_id":"a","enabled":true,"tags":["x","y"],"attrs":{"regions":["JP","US"],"age_rating":7}}`
	parse := func(replacements ...string) (v Video) {
		testbed.Check(t, json.Unmarshal([]byte(strings.NewReplacer(replacements...).Replace(source)), &v))
		return v
	}
	videos, right := map[string]Video{"7": parse(), "8": parse("true", "false")}, Document{"7", "a", parse()}
	for name, c := range map[string]struct {
		documents []Document
		want      string
	}{
		"equal":                 {[]Document{right}, ""},
		"lists in other orders": {[]Document{{"7", "a", parse(`"x","y"`, `"y","x"`, `"JP","US"`, `"US","JP"`)}}, ""},
		"missing":               {nil, `"7" has no document`},
		"deleted":               {[]Document{right, {"9", "a", parse()}}, `"9" has a document, and no row`},
		"disabled":              {[]Document{right, {"8", "a", parse()}}, `"8" has a document, and is disabled`},
		"twice":                 {[]Document{right, {"7", "b", parse()}}, "a second document"},
		"misrouted":             {[]Document{{"7", "b", parse()}}, `is under "b"`},
		"a tag short":           {[]Document{{"7", "a", parse(`"x",`, "")}}, "has tags"},
		"a region short":        {[]Document{{"7", "a", parse(`"JP",`, "")}}, "has attrs"},
		"a number as text":      {[]Document{{"7", "a", parse(":7}", `:"7"}`)}}, "has attrs"},
	} {
		lines := Differences(videos, c.documents)
		if len(lines) != min(1, len(c.want)) || !strings.Contains(strings.Join(lines, ""), c.want) {
			t.Errorf("%s: got %q, want %q", name, lines, c.want)
		}
	}
}
