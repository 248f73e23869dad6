package setup

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"freshet/internal/ops/doctor"
	"freshet/sources/mysql"
	"freshet/sources/videos"
)

// sampledChars is how much of each value is read.
const sampledChars = 8 << 10

// table is a table that the user may read. Its columns have no values until it is sampled.
type table struct {
	mysql.Table
	columns []*field
	noun    noun
	// from is set for a view or a query, to what a SELECT reads it from.
	from string
}

// named returns the columns that have the given names, in that order.
func (t *table) named(names []string) (found []*field) {
	for _, name := range names {
		if i := slices.IndexFunc(t.columns, func(f *field) bool { return strings.EqualFold(f.name, name) }); i >= 0 {
			found = append(found, t.columns[i])
		}
	}
	return found
}

// column returns the column whose name has the given words, or nil.
func (t *table) column(name string) *field {
	if i := slices.IndexFunc(t.columns, func(f *field) bool { return words(f.name) == name }); i >= 0 {
		return t.columns[i]
	}
	return nil
}

var enumMember = regexp.MustCompile(`'((?:[^']|'')*)'`)

// listTables returns the tables and views of a database, or those of every database if that is empty.
func listTables(ctx context.Context, db *sql.DB, database string) (tables []*table, err error) {
	where, args := "table_schema NOT IN ('mysql', 'sys', 'performance_schema', 'information_schema')", []any{}
	if database != "" {
		where, args = "table_schema = ?", []any{database}
	}
	positions := map[[2]string]int{}
	var t table
	var isView bool
	err = mysql.Each(ctx, db, []any{&t.Database, &t.Name, &t.Rows, &isView}, func() {
		found := &table{Table: t.Table, noun: nounOf(t.Name, tableAffixes)}
		if isView {
			found.from = t.Quoted()
		}
		positions[[2]string{t.Database, t.Name}], tables = len(tables), append(tables, found)
	}, "SELECT table_schema, table_name, COALESCE(table_rows, 0), table_type = 'VIEW' FROM information_schema.tables WHERE table_type IN ('BASE TABLE', 'VIEW') AND "+
		where+" ORDER BY 1, 2", args...)
	if err != nil {
		return nil, err
	}
	var name, sqlType, declared, key, comment, charset string
	var nullable bool
	err = mysql.Each(ctx, db, []any{&t.Database, &t.Name, &name, &sqlType, &declared, &key, &nullable, &comment, &charset}, func() {
		i, ok := positions[[2]string{t.Database, t.Name}]
		if !ok {
			return
		}
		column := &field{name: name, path: []string{words(name)}, sqlType: sqlType, unique: key == "UNI", nullable: nullable, comment: comment, charset: charset}
		// In the table of seasons, season_number is just the number. The prefixes of a table of videos are known anyway.
		if n := tables[i].noun; !n.is(mediaWords) && !n.is(episodeWords) {
			column.path[0] = strings.TrimPrefix(column.path[0], n.last()+"_")
		}
		if key == "PRI" {
			tables[i].PrimaryKey = append(tables[i].PrimaryKey, name)
		}
		if sqlType == "enum" {
			for _, m := range enumMember.FindAllStringSubmatch(declared, -1) {
				column.members = append(column.members, strings.ReplaceAll(m[1], "''", "'"))
			}
		}
		tables[i].columns = append(tables[i].columns, column)
	}, "SELECT table_schema, table_name, column_name, data_type, column_type, column_key, is_nullable = 'YES', column_comment, "+
		"COALESCE(character_set_name, '') FROM information_schema.columns WHERE "+where+" ORDER BY ordinal_position", args...)
	for _, t := range tables {
		if key := t.named(t.PrimaryKey); len(key) == 1 {
			key[0].unique = true
		}
	}
	return tables, err
}

// describeQuery returns a query as a table.
func describeQuery(ctx context.Context, db *sql.DB, query string) (*table, error) {
	t := &table{from: "(" + strings.TrimRight(query, "; \t\r\n") + "\n) catalogue"}
	rows, err := db.QueryContext(ctx, "SELECT * FROM "+t.from+" LIMIT 0")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	for _, c := range columns {
		t.columns = append(t.columns, &field{name: c.Name(), path: []string{words(c.Name())}, sqlType: strings.TrimPrefix(strings.ToLower(c.DatabaseTypeName()), "unsigned ")})
	}
	return t, err
}

func (t *table) shape() *shape {
	s := newShape()
	for _, c := range t.columns {
		s.fields[c.name] = c
	}
	return s
}

// sample returns the table's shape, with the values of its last rows.
func (t *table) sample(ctx context.Context, db *sql.DB) (*shape, error) {
	s := t.shape()
	list, cells, dest := make([]string, len(t.columns)), make([]sql.NullString, len(t.columns)), make([]any, len(t.columns))
	for i, c := range t.columns {
		list[i], dest[i], c.sampled = c.selection(), &cells[i], true
	}
	query := "SELECT " + strings.Join(list, ", ") + " FROM " + cmp.Or(t.from, t.Quoted())
	if len(t.PrimaryKey) == 1 {
		query += " ORDER BY " + mysql.QuoteName(t.PrimaryKey[0]) + " DESC"
	}
	return s, mysql.Each(ctx, db, dest, func() {
		s.records++
		for i, c := range t.columns {
			if text := cells[i].String; !strings.HasPrefix(text, "{") || !s.addJSON(c.name, []byte(text)) {
				s.add(c.name, text)
			}
		}
	}, query+" LIMIT ?", doctor.SampleSize)
}

// selection returns the expression that gives a column as text of a bounded length.
func (f *field) selection() string {
	switch name := mysql.QuoteName(f.name); {
	case f.sqlType == "bit":
		return "CAST(" + name + " AS UNSIGNED)"
	case f.sqlType == "binary":
		return "LOWER(HEX(" + name + "))"
	case strings.HasSuffix(f.sqlType, "text"), strings.HasSuffix(f.sqlType, "blob"), f.sqlType == "json":
		return fmt.Sprintf("LEFT(%s, %d)", name, sampledChars)
	default:
		return name
	}
}

var globs = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

// findTable returns the first table that matches a name or a pattern, or nil, and what to put in mysql.tables for it.
func findTable(tables []*table, current, wanted string) (*table, string) {
	for _, t := range tables {
		if wanted == t.String() || wanted == t.Name && cmp.Or(current, t.Database) == t.Database {
			return t, globs.Replace(t.String())
		}
	}
	if !strings.Contains(wanted, ".") {
		wanted = globs.Replace(current) + "." + wanted
	}
	for _, t := range tables {
		if ok, _ := path.Match(wanted, t.String()); ok && t.from == "" { // a bad pattern matches nothing
			return t, wanted
		}
	}
	return nil, ""
}

var aboutVideos = regexp.MustCompile(`(^|_)(` + videoWords + `|episode|catalog|catalogue)s?(_(info|meta|metadata|base|\d+))?$`)

// rankTables orders tables by how much their names and their columns' names suggest videos.
func rankTables(tables []*table) (ranked []Candidate) {
	byName := map[string]*table{}
	for _, t := range tables {
		m, choices := guessVideos(t.shape(), videos.Mapping{})
		c := Candidate{Name: t.String(), score: mappedFields(choices)}
		c.About = fmt.Sprintf("about %d rows, %d of a video's fields", t.Rows, c.score)
		named := aboutVideos.MatchString(words(t.Name))
		if named {
			c.score += 3
		}
		// An id and an author are not enough, since tables of comments and likes also have an id, a user and a time.
		// Without an author, which another table may have, the name and the title must speak for it.
		c.Fits = m.Fields.ID != "" && (m.Fields.AuthorID != "" || named && m.Fields.Title != "") && c.score >= 5
		if t.from != "" {
			c.About, c.Fits = "a view", false
		}
		ranked, byName[c.Name] = append(ranked, c), t
	}
	ranked = rank(ranked)
	// Shows and playlists have an owner and a title too, but are no rivals of the videos that they are linked to.
	for i, c := range ranked {
		best, t := byName[ranked[0].Name], byName[c.Name]
		lesserName := aboutVideos.MatchString(words(best.Name)) && !aboutVideos.MatchString(words(t.Name))
		if c.score < ranked[0].score && (lesserName || t.mentions(best) || best.mentions(t)) {
			ranked[i].Fits = false
		}
	}
	return rank(ranked)
}

// mentions reports whether a column that is not the table's own key is named after another table.
func (t *table) mentions(other *table) bool {
	return !slices.Equal(t.noun, other.noun) && slices.ContainsFunc(t.columns, func(f *field) bool {
		return keyAffixes.MatchString(words(f.name)) && other.noun.endsIn(nounOf(f.name, keyAffixes)) && !slices.Equal(t.PrimaryKey, []string{f.name})
	})
}
