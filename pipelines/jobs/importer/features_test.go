package importer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"freshet/internal/video"
)

// featureLog applies commands as the shards do.
type featureLog struct {
	t        *testing.T
	stored   map[string][]byte
	commands int
	fail     error
}

func newFeatureLog(t *testing.T) *featureLog { return &featureLog{t: t, stored: map[string][]byte{}} }

func (*featureLog) Shards() int { return 3 }

func (l *featureLog) PutCommands(_ context.Context, commands []Command) (err error) {
	for _, c := range commands {
		l.commands++
		if size := len(bytes.Join(c.Keys, nil)); size > commandBytes {
			l.t.Errorf("a command has %d bytes", size)
		}
		for _, encoded := range c.Keys {
			key := video.ParseKey(encoded)
			at, members := key.Stamp()
			if key.Kind != video.ImportedUserKind || at != now.UnixMilli() || video.ShardOf(key.ID, 3) != c.Shard {
				l.t.Errorf("shard %d got %q", c.Shard, encoded)
			}
			if l.stored[string(key.ID)], err = video.SetImported(l.stored[string(key.ID)], members); err != nil {
				return err
			}
		}
	}
	return l.fail
}

func (l *featureLog) load(opts Options) (Summary, error) {
	return Features(l.t.Context(), l, video.ImportedUserKind, opts)
}

func (l *featureLog) all() map[string]string {
	all := map[string]string{}
	for id, stored := range l.stored {
		if object, _ := video.ImportedJSON(stored); object != nil {
			all[id] = string(object)
		}
	}
	return all
}

func TestAColumnOfFeaturesHasOneType(t *testing.T) {
	t.Parallel()
	// Each case is a column's cells, and what each becomes. ! starts the reason for rejecting its row.
	for _, c := range [][]string{
		{"0.10", "0.10", "12345678901234567890123", "12345678901234567890123", "-1.5e-07", "-1.5e-07", ".5", "0.5", "+3", "3", "1.23E+18", "1.23E+18"},
		{"1.234", "1.234", "0.5", "0.5", "1,234", "1234", "1,234,567.25", "1234567.25", "1,5", "!no number if the decimal mark"},
		{"1,5", "1.5", "1.234", "1234", "2,50E-03", "2.50E-03", "7", "7"},
		{"1", "1", "NaN", "", "", "", "NULL", "", "NA", "", "#N/A", "", "inf", "!JSON cannot hold", "1e999", "!too large", "oops", "!--text"},
		{"90210", `"90210"`, "10001", `"10001"`, "007", `"007"`, `="02134"`, `"02134"`},
		{"Heat", `"Heat"`, "1984", `"1984"`, "NA", `"NA"`, "true", `"true"`, "[4K] Up", `"[4K] Up"`, "c", `"c"`, "", "", `\N`, ""},
		{"TRUE", "true", "False", "false", "1", "!of type boolean"},
		{"[0.1, 0.20]", "[0.1,0.20]", "[ 1.  -2.5e-03\n 3. ]", "[1,-2.5e-03,3]", "{1,2}", "[1,2]", "(1.5,)", "[1.5]", "c(1, 2)", "[1,2]", "{}", "[]"},
		{"[0.1, nan, 0.3]", "[0.1,null,0.3]", "[0.1 ... 0.9]", "!in place of some", "[0.1, 0.2", "!cut short", "[1, inf]", "!among its", "[1,,2]", "!among its"},
		{"['a', 'b c']", `["a","b c"]`, `{a,"b c"}`, `["a","b c"]`, "[[1],[2]]", "[[1],[2]]", "['a', 'b", "!whole list", "[[[[[[[[[1]]]]]]]]]", "!nested"},
		{`{"a": 1}`, `{"a":1}`, `{"b": "[[[[[[[[[\"1e999"}`, `{"b":"[[[[[[[[[\"1e999"}`, "{}", "{}"},
	} {
		file, want, reasons := "id,x\n", map[string]string{}, []string{}
		for i := 0; i < len(c); i += 2 {
			file += fmt.Sprintf("%d,\"%s\"\n", i, strings.ReplaceAll(c[i], `"`, `""`))
			if reason, bad := strings.CutPrefix(c[i+1], "!"); bad {
				reasons = append(reasons, reason)
			} else if c[i+1] != "" {
				want[fmt.Sprint(i)] = `{"x":` + c[i+1] + "}"
			}
		}
		log := newFeatureLog(t)
		s, err := log.load(fileOf(t, file))
		if err != nil || !maps.Equal(log.all(), want) || len(s.Rejections) != len(reasons) {
			t.Errorf("%s gave %v, %v\n%s", file, log.all(), err, s)
			continue
		}
		for i, reason := range reasons {
			wantError(t, errors.New(s.Rejections[i].Error), "x ", reason)
		}
	}
}

func TestImportingFeaturesAgainReplacesOnlyTheNamedOnes(t *testing.T) {
	t.Parallel()
	log := newFeatureLog(t)
	s, err := log.load(fileOf(t, "Scores\n\n;ID;score;zip;ratio\n0;87433.0;0.5;007;1.234\n1;b;2;10001;\n2;7.31235E+18;1;1;1\n3;c;3;90210;2\n"))
	const want = `Imported 8 values from 4 rows: 3 accepted, 1 rejected.
  number   ratio, score
  text     zip
  empty    1 values, each of which removes any that was imported under its name
  ignored  columns 1 (no name)
  warning  zip is text, because of "007" on line 4
  rejected line 6: id "7.31235E+18" has lost digits`
	if err != nil || !strings.HasPrefix(s.String(), want) {
		t.Errorf("got %v\n%s", err, s)
	}
	s, err = log.load(fileOf(t, `{"id":87433.0,"score":null,"new":[1.0, "a"]}
{"id":"b","score":"007"}
{"id":"b","score":9007199254740993}
{"id":"c","score":null,"zip":null,"ratio":null}
{"id":7.3e18,"score":1}
{"id":"d","score":NaN}
{"id":"d"}
{"score":1}
{"id":"d","":1}
{"id":"d","big":"`+strings.Repeat("x", video.MaxImportedBytes)+`"}
[1]`))
	if got := log.all(); err != nil || !maps.Equal(got, map[string]string{
		"87433": `{"new":[1.0,"a"],"ratio":1.234,"zip":"007"}`, "b": `{"score":9007199254740993,"zip":"10001"}`,
	}) {
		t.Errorf("got %v, %v", got, err)
	}
	wantError(t, errors.New(s.String()), "score has values of several types: text, number", "line 5: id is 7.3e18", "line 6: JSON has no NaN",
		"line 7: the row has nothing but", "line 8: id is missing", `line 9: the name ""`, "line 10: the row's values take", "line 11: the line is not a JSON object")
}

func TestAFaultOfAFileOfFeaturesWritesNothing(t *testing.T) {
	t.Parallel()
	var wide strings.Builder
	for i := range maxNames + 1 {
		fmt.Fprintf(&wide, `{"id":"1","f%d":1}`+"\n", i)
	}
	for file, want := range map[string]string{
		"id,x\n1,7\n2,1.234\n":        `line 3: x "1.234" is an ambiguous number, 1.234 or 1234`,
		"id;x;y;z\n1;0.5;0,5;1,234\n": "(see --decimal-mark)",
		"user_id,x\n1,2\n":            "(see --id-column)",
		"id,x,x\n1,2,3\n":             "columns 2 and 3 are both named x",
		"id\n1\n":                     "nothing but its id",
		"id,x\n":                      "no rows",
		"id,caf\xe9\n1,2\n":           "not valid UTF-8",
		"id," + strings.Repeat("n", 129) + "\n1,2\n": "1 to 128 bytes",
		wide.String(): "over 4096 names",
	} {
		log := newFeatureLog(t)
		_, err := log.load(fileOf(t, file))
		wantError(t, err, want)
		if log.commands > 0 {
			t.Errorf("%.60q was written", file)
		}
	}
}

func TestFlagsSettleAFileOfFeatures(t *testing.T) {
	t.Parallel()
	log, opts := newFeatureLog(t), fileOf(t, "User ID,x,model\n1,1.234,3\n")
	opts.IDColumn, opts.DecimalMark, opts.TextColumns = "user_id", ",", []string{"model"}
	if _, err := log.load(opts); err != nil || log.all()["1"] != `{"model":"3","x":1234}` {
		t.Errorf("got %v, %v", log.all(), err)
	}
	if s, err := Features(t.Context(), nil, video.ImportedUserKind, opts); err != nil || s.Written != 0 || !strings.HasPrefix(s.String(), "Would import 2 values") {
		t.Errorf("a dry run gave %v\n%s", err, s)
	}
	log.fail = errors.New("broker is down")
	_, err := log.load(opts)
	wantError(t, err, "can be run again", "broker is down")
	opts.TextColumns = []string{"modle"}
	_, err = log.load(opts)
	wantError(t, err, `--text names "modle"`)
}

func TestLargeFeaturesKeepTheirOrderAcrossCommands(t *testing.T) {
	t.Parallel()
	const ids, rows = 5, 100
	var file strings.Builder
	padding, want := strings.Repeat("x", 50_000), map[string]string{}
	for i := range rows {
		members := fmt.Sprintf(`"n":%d,"pad":"%s"}`, i, padding)
		fmt.Fprintf(&file, `{"id":%d,%s`+"\n", i%ids, members)
		want[fmt.Sprint(i%ids)] = "{" + members
	}
	log := newFeatureLog(t)
	if s, err := log.load(fileOf(t, file.String())); err != nil || s.Written != rows || !maps.Equal(log.all(), want) || log.commands > rows/3 {
		t.Errorf("got %v, in %d commands\n%s", err, log.commands, s)
	}
}

func TestOldEventsAreJudgedByTheLongestHorizon(t *testing.T) {
	t.Parallel()
	file := "ts,video_id,type\n"
	for _, days := range []int{1, 10, 20, 400} {
		file += fmt.Sprintf("%s,7,play\n", now.AddDate(0, 0, -days).Format(time.RFC3339))
	}
	for reach, want := range map[video.Reach]string{
		video.Week:   "expired  3 events are older than the 7-day retention and count in no statistics; --shift-to-now moves an old log to the present",
		video.Month:  "expired  1 events are older than the 30-day retention and count in no statistics; --shift-to-now moves an old log to the present\n  old      2 events are older than 7 days and count only in the longer horizons",
		video.Always: "Z\n  old      3 events are older than 7 days and count only in the longer horizons; --shift-to-now moves an old log to the present",
	} {
		opts := fileOf(t, file)
		opts.Reach = reach
		if s, err := Events(t.Context(), &memoryLog{}, opts); err != nil || !strings.HasSuffix(s.String(), want) {
			t.Errorf("reach %d gave %v\n%s", reach, err, s)
		}
	}
}
