package joins

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// describe knows any table whose name is one letter. Each has the key k, the required column r, and a, b and tenant.
func describe(name Name) (*Relation, error) {
	if len(name.Table) != 1 {
		return nil, errors.New("no such table")
	}
	return &Relation{Name: name, Keys: [][]string{{"k"}}, Columns: []Column{
		{Name: "k"}, {Name: "r"}, {Name: "a", Nullable: true}, {Name: "b", Nullable: true}, {Name: "tenant"}, {Name: "shape", Opaque: true},
		{Name: "due", Expression: "`a` < current_timestamp()"}, {Name: "live", Expression: "`due` and `b`"},
	}}, nil
}

func analyze(text string, lookups map[string]string) (*Query, error) {
	return Analyze(Input{Text: text, ID: "id", Database: "db", Describe: describe, Lookups: lookups})
}

// An equality leads from a row to its videos only if the row has no effect where the equality is false.
func TestOnlyEqualitiesThatRestrictARowLeadFromIt(t *testing.T) {
	for rest, want := range map[string]string{
		"FROM v JOIN x ON x.k = v.a":                                                                                              "k = v.a",
		"FROM v JOIN x ON x.a = v.a AND (v.b = x.b AND x.r = 1)":                                                                  "a, b = v.a, b",
		"FROM v JOIN y ON y.k = v.a JOIN x ON x.tenant = v.tenant AND x.k = y.a":                                                  "k = y.a, then k = v.a",
		"FROM v WHERE v.r NOT IN (SELECT r FROM x)":                                                                               "r = v.r",
		"FROM v WHERE v.a IN (SELECT a FROM x)":                                                                                   "a = v.a",
		"FROM v, LATERAL (SELECT b FROM x WHERE x.a = v.k ORDER BY b LIMIT 1) d":                                                  "a = v.k",
		"FROM v JOIN (SELECT a, COUNT(*) FROM x GROUP BY 1) d ON d.a = v.k":                                                       "a = v.k",
		"FROM v JOIN (SELECT a AS n FROM x GROUP BY k) d ON d.n = v.a COLLATE utf8mb4_uca1400_ai_ci AND d.n = v.k":                "a = v.k",
		"FROM v NATURAL JOIN (SELECT b FROM x) d":                                                                                 "b = v.b",
		"FROM v JOIN x ON x.k = v.a OR x.k = v.b":                                                                                 "",
		"FROM v JOIN x ON x.k = CAST(v.a AS INT)":                                                                                 "",
		"FROM v WHERE EXISTS (SELECT 1 FROM x WHERE x.k = v.a) AND 1 IN (SELECT 1 FROM JSON_TABLE(b,'$'COLUMNS(n INT PATH'$'))j)": "k = v.a",
		"FROM v, JSON_TABLE(v.a, '$[*]' COLUMNS (n INT PATH '$')) j JOIN x ON x.k = j.n":                                          "",
		"FROM v WHERE EXISTS (SELECT 1 FROM JSON_TABLE(v.a, '$' COLUMNS (n INT PATH '$', r INT PATH '$')) j JOIN x ON x.k = j.r)": "",
		"FROM v JOIN x ON x.k <=> v.a":                                                                                            "",
		"FROM v JOIN x ON NOT x.k = v.a":                                                                                          "",
		"FROM v JOIN x ON x.k + 1 = v.a":                                                                                          "",
		"FROM v JOIN x ON x.shape = v.shape":                                                                                      "",
		"FROM v CROSS JOIN x LEFT JOIN y ON y.k = v.a AND x.k = v.b":                                                              "",
		"FROM v, x WHERE NOT EXISTS (SELECT 1 FROM y WHERE y.k = v.a AND x.k = v.b)":                                              "",
		"FROM v, x WHERE NOT EXISTS (SELECT 1 FROM y WHERE y.k = v.a AND x.k = y.b)":                                              "",
		"FROM v WHERE v.r NOT IN (SELECT a FROM x)":                                                                               "",
		"FROM v WHERE v.a NOT IN (SELECT r FROM x)":                                                                               "",
		"FROM v JOIN (SELECT a FROM x ORDER BY b LIMIT 5) d ON d.a = v.k":                                                         "",
		"FROM v JOIN (SELECT a, RANK() OVER (ORDER BY b) FROM x) d ON d.a = v.k":                                                  "",
		"FROM v JOIN (SELECT a, MAX(b) FROM x) d ON d.a = v.k":                                                                    "",
		"FROM v JOIN (SELECT a, b FROM x GROUP BY b) d ON d.a = v.k":                                                              "",
		"FROM v JOIN (SELECT a, COUNT(*) FROM x GROUP BY a WITH ROLLUP) d ON d.a = v.k":                                           "",
		"FROM v JOIN (SELECT k, a FROM y UNION SELECT 1, 2) d ON d.k = v.k JOIN x ON x.k = d.a":                                   "",
		"FROM v JOIN (WITH RECURSIVE c AS (SELECT k FROM x UNION SELECT k + 1 FROM c) SELECT * FROM c) d ON d.k = v.a":            "",
	} {
		q, err := analyze("SELECT v.k AS id "+rest, nil)
		if want == "" {
			if err == nil || !strings.Contains(err.Error(), "a row of db.x to its videos") {
				t.Errorf("%s gave %v", rest, err)
			}
			continue
		} else if err != nil {
			t.Errorf("%s gave %v", rest, err)
			continue
		}
		if got := q.Nodes[slices.IndexFunc(q.Nodes, func(n *Node) bool { return n.Table.Table == "x" })].Via(); got != want {
			t.Errorf("%s: x leads on by %s, want %s", rest, got, want)
		}
	}
}

func TestAQueryWhoseRowsDoNotStandAloneIsRefused(t *testing.T) {
	deep := "SELECT k AS id FROM v"
	for range 1100 {
		deep = "SELECT * FROM (" + deep + ") d"
	}
	for text, mention := range map[string]string{
		"SELECT k FROM v":                                       "no column id",
		"SELECT CONCAT('v', k) AS id FROM v":                    "generated column",
		"SELECT k AS id FROM v LIMIT 10":                        "LIMIT",
		"SELECT k AS id, ROW_NUMBER() OVER () FROM v":           "window function",
		"SELECT a AS id FROM v GROUP BY b":                      "GROUP BY must list it",
		"SELECT k AS id FROM v EXCEPT SELECT k FROM x":          "EXCEPT",
		"SELECT k AS id FROM v UNION SELECT 1":                  "must be a column",
		"SELECT k AS id FROM v WHERE a <= now()":                "available_from",
		"SELECT k AS id, a < CURRENT_TIMESTAMP FROM v":          "available_from",
		"SELECT k AS id FROM v WHERE a <= UNIX_TIMESTAMP()":     "available_from",
		"SELECT k AS id FROM v WHERE live":                      "db.v.due is generated by",
		"SELECT k AS id FROM v WHERE a = @tenant":               "variable",
		"SELECT k AS id FROM v WHERE a = ?":                     "variable",
		"SELECT k AS id FROM v FOR UPDATE":                      "only read",
		"SELECT k AS id FROM v INTO OUTFILE 'videos'":           "only read",
		"SELECT k AS id FORM v":                                 "line 1 column",
		"SHOW TABLES":                                           "one SELECT",
		"":                                                      "one SELECT",
		deep:                                                    "more than 1024 SELECTs",
		"SELECT k AS id FROM v" + strings.Repeat(" ", maxBytes): "the limit is",
	} {
		if _, err := analyze(text, nil); err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("%.80s gave %v", text, err)
		}
	}
}

func TestTheConditionGoesIntoEachBranch(t *testing.T) {
	for text, want := range map[string]string{
		"SELECT k id FROM v -- WHERE\n; # end":                                                       "SELECT k id FROM v -- WHERE WHERE `db`.`v`.`k`",
		"SELECT k id, 'WHERE (' FROM v w WHERE a OR b = 1.5 ORDER BY 1":                              "SELECT k id, 'WHERE (' FROM v w WHERE ( a OR b = 1.5 ) AND `w`.`k` ORDER BY 1",
		"SELECT (SELECT 1 WHERE 1), k id FROM v w USE INDEX FOR GROUP BY (i) GROUP BY w.k":           "SELECT (SELECT 1 WHERE 1), k id FROM v w USE INDEX FOR GROUP BY (i) WHERE `w`.`k` GROUP BY w.k",
		"WITH c AS (SELECT k FROM v WHERE a) (SELECT k id FROM c) UNION SELECT w.r FROM x w":         "WITH c AS (SELECT k FROM v WHERE a) (SELECT k id FROM c WHERE `c`.`k` ) UNION SELECT w.r FROM x w WHERE `w`.`r`",
		"SELECT k id, '夜', JSON_ARRAYAGG(DISTINCT a) FROM v w WHERE w.`order` OR w.group GROUP BY k": "SELECT k id, '夜', JSON_ARRAYAGG(DISTINCT a) FROM v w WHERE ( w.`order` OR w.group ) AND `w`.`k` GROUP BY k",
	} {
		q, err := analyze(text, nil)
		if err != nil {
			t.Errorf("%s gave %v", text, err)
			continue
		}
		var conditions []string
		for _, b := range q.Branches {
			conditions = append(conditions, b.ID)
		}
		if got := strings.Join(strings.Fields(q.Restricted(conditions)), " "); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestALookupEndsTheWayOfTheTablesBehindIt(t *testing.T) {
	const text = "SELECT v.k AS id FROM v JOIN x ON x.a > v.a JOIN y ON y.k = x.b"
	q, err := analyze(text, map[string]string{"x": "SELECT k FROM v WHERE a < :A AND b <> ':b';", "other.f": "Reload"})
	if err != nil {
		t.Fatal(err)
	}
	if x, y, f := q.Nodes[1], q.Nodes[2], q.Nodes[3]; x.Lookup != "SELECT k FROM v WHERE a < ? AND b <> ':b'" || y.Via() != "k = x.b, then mysql.lookups" || !f.Reload {
		t.Errorf("the nodes are %+v, %+v and %+v", x, y, f)
	}
	if q, err = analyze(text, map[string]string{"x": "reload"}); err != nil || !q.Nodes[2].Reload {
		t.Errorf("y does not reload with x: %v", err)
	}
}

func TestWhatACascadeDoes(t *testing.T) {
	key := func(child, column, parent string, onDelete, onUpdate Action) ForeignKey {
		return ForeignKey{child + column, Name{"db", child}, Name{"db", parent}, []string{column}, []string{"k"}, onDelete, onUpdate}
	}
	for _, c := range []struct {
		keys []ForeignKey
		want string
	}{
		{[]ForeignKey{key("x", "a", "v", Cascade, Cascade)}, ""},
		{[]ForeignKey{key("v", "tenant", "p", SetNull, Cascade)}, ""},
		{[]ForeignKey{key("x", "a", "p", Cascade, Restrict)}, "p delete: a = v.k"},
		{[]ForeignKey{key("x", "b", "y", Cascade, Cascade)}, "y delete: reload; y update: b = x.b, then a = v.k"},
		{[]ForeignKey{key("v", "r", "p", Cascade, Restrict), key("x", "a", "v", Cascade, Restrict)}, "p delete: author_id"},
		{[]ForeignKey{key("v", "r", "p", Restrict, Cascade)}, "p update: r = v.r; p update: author_id"},
		{[]ForeignKey{key("v", "r", "p", SetNull, Restrict)}, "p delete: reload"},
		{[]ForeignKey{key("v", "r", "p", Cascade, Restrict), key("p", "k", "q", Cascade, Restrict)}, "p delete: author_id; q delete: author_id"},
		{[]ForeignKey{key("v", "r", "p", Cascade, Restrict), key("p", "a", "q", Cascade, Restrict)}, "p delete: author_id; q delete: reload"},
		{[]ForeignKey{key("v", "r", "v", Cascade, Restrict)}, "v delete: reload"},
	} {
		q, err := analyze("SELECT k AS id, r AS author_id, (SELECT MAX(y.r) FROM x JOIN y ON y.k = x.b WHERE x.a = v.k) FROM v", nil)
		if err != nil {
			t.Fatal(err)
		}
		all := Effects{}
		all.AddCascades(Cascades{Graph: &q.Graph, Keys: c.keys, Held: func(_ *Node, column string) string { return map[string]string{"r": "author_id"}[column] }})
		var got []string
		for _, table := range []string{"p", "q", "v", "y"} {
			for _, e := range all[Name{"db", table}] {
				change, by := map[bool]string{true: "delete", false: "update"}[e.Delete], e.Field
				if e.Node != nil {
					by = e.Node.Via()
				} else if e.Cause != "" {
					by = "reload"
				}
				got = append(got, fmt.Sprintf("%s %s: %s", table, change, by))
			}
		}
		if strings.Join(got, "; ") != c.want {
			t.Errorf("%v gave %q, want %s", c.keys, got, c.want)
		}
	}
}

func FuzzAnalyze(f *testing.F) {
	f.Add("WITH RECURSIVE c (n) AS (SELECT k FROM x UNION SELECT * FROM c) SELECT v.*, k id FROM v JOIN c ON n = a")
	f.Add("(SELECT k id, GROUP_CONCAT(a SEPARATOR '|') FROM v RIGHT JOIN (x, y) USING (k) GROUP BY 1) UNION SELECT k, 1 FROM z;")
	f.Fuzz(func(t *testing.T, text string) {
		q, err := analyze(text, nil)
		if err != nil {
			return
		}
		if restricted := q.Restricted(slices.Repeat([]string{"FALSE"}, len(q.Branches))); strings.Count(restricted, "FALSE") < len(q.Branches) {
			t.Errorf("it became %s", restricted)
		}
	})
}

func TestJSONTableReadsItsDocumentAndHidesOuterNames(t *testing.T) {
	q, err := analyze(`SELECT k AS id, (SELECT MAX(r + b + tenant) FROM JSON_TABLE(CAST(a AS JSON), '$[*]'
		COLUMNS (n DECIMAL(4, 1) PATH '$', NESTED PATH '$' COLUMNS (r INT PATH '$', b FOR ORDINALITY))) j) FROM v`, nil)
	if err != nil {
		t.Fatal(err)
	}
	if used := q.Used[Name{"db", "v"}]; !slices.Equal(used, []string{"k", "a", "tenant"}) {
		t.Errorf("it reads %v", used)
	}
}

func TestACascadeFromOneOfSeveralEqualParentsReachesThemAll(t *testing.T) {
	q, err := analyze("SELECT k AS id, (SELECT MAX(b) FROM x WHERE x.a = v.r) FROM v", nil)
	if err != nil {
		t.Fatal(err)
	}
	all, v := Effects{}, Name{"db", "v"}
	all.AddCascades(Cascades{Graph: &q.Graph, Keys: []ForeignKey{{"f", Name{"db", "x"}, v, []string{"a"}, []string{"r"}, Cascade, Restrict}}})
	if len(all[v]) != 1 || all[v][0].Node.Via() != "a = v.r" {
		t.Errorf("the effects are %+v", all)
	}
}
