package setup

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	mysqldriver "github.com/go-sql-driver/mysql"

	"freshet/sources/mysql"
	"freshet/sources/mysql/joins"
)

// link says that columns of child refer to keys of parent.
type link struct {
	child, parent *table
	columns, keys []*field
	// declared is set if a foreign key says so. Any other link is inferred from names.
	declared bool
	// If the child's rows can refer to several tables, those of this parent have typeValue in typeColumn.
	typeColumn *field
	typeValue  string
}

// role is what the child calls the parent: owner for owner_id.
func (l link) role() noun { return nounOf(l.columns[len(l.columns)-1].name, keyAffixes) }

// is reports whether the parent's name or its role matches.
func (l link) is(like names) bool { return l.parent.noun.is(like) || l.role().is(like) }

// byStaff reports whether the link only records who edited or reviewed a row.
func (l link) byStaff() bool {
	return l.role().last() == "by" || l.parent.noun.is(peopleWords) && !l.role().is(ownerWords) && !l.role().is(showWords) &&
		!plainOwnerWords.match(strings.Join(l.role(), "_")) && !l.parent.noun.endsIn(l.role())
}

func (l link) isOptional() bool {
	return !l.declared || slices.ContainsFunc(l.columns, func(f *field) bool { return f.nullable })
}

// schema finds how tables refer to each other. It reads definitions and values only when they are asked for, so that it
// never samples a column, such as a user's password, whose name is of no interest. The first failure is kept in err.
type schema struct {
	ctx       context.Context
	source    *mysql.Source
	databases map[string][]*table
	links     map[*table][]link
	err       error
}

// fail keeps an error. A table or a column that the user may not read is left out instead.
func (s *schema) fail(t *table, err error) {
	const tableDenied, columnDenied = 1142, 1143
	refusal, refused := errors.AsType[*mysqldriver.MySQLError](err)
	if err != nil && s.err == nil && (!refused || refusal.Number != tableDenied && refusal.Number != columnDenied) {
		s.err = fmt.Errorf("mysql: read %q: %w", t, err)
	}
}

// tablesOf returns the tables of a database.
func (s *schema) tablesOf(database string) []*table {
	if _, known := s.databases[database]; !known && s.err == nil {
		tables, err := listTables(s.ctx, s.source.DB(), database)
		s.databases[database], s.err = slices.DeleteFunc(tables, func(t *table) bool { return t.from != "" }), err
	}
	return s.databases[database]
}

// table returns the table that has a name, or nil.
func (s *schema) table(database, name string) *table {
	tables := s.tablesOf(database)
	if i := slices.IndexFunc(tables, func(t *table) bool { return t.Name == name }); i >= 0 {
		return tables[i]
	}
	return nil
}

// read returns a column with the values of the table's last rows.
func (s *schema) read(t *table, f *field) *field {
	if !f.sampled && s.err == nil {
		one := *t
		one.columns = []*field{f}
		_, err := one.sample(s.ctx, s.source.DB())
		s.fail(t, err)
	}
	return f
}

// find returns the columns that have one of the names, and values that pass a test if there is one. The likeliest is first.
func (s *schema) find(t *table, like names, fits func(*field) bool) []*field {
	return like.among(t.columns, func(f *field) bool { return !s.isKey(t, f) && (fits == nil || fits(s.read(t, f))) })
}

func (s *schema) isKey(t *table, f *field) bool {
	return slices.ContainsFunc(s.linksOf(t), func(l link) bool { return len(l.columns) == 1 && l.columns[0] == f && (l.declared || f.isInteger()) })
}

// share is a value of a column, and the number of rows that have it.
type share struct {
	value sql.NullString
	rows  int
}

func shareOf(value string) share { return share{value: sql.NullString{String: value, Valid: true}} }

// talliedRows bounds what tally reads.
const talliedRows = 50_000

// tally counts a column's values in the first rows, the most frequent first. Values that only the last rows or an ENUM's
// definition have come last, with no rows.
func (s *schema) tally(t *table, f *field) (all []share) {
	var one share
	s.fail(t, mysql.Each(s.ctx, s.source.DB(), []any{&one.value, &one.rows}, func() { all = append(all, one) },
		"SELECT v, COUNT(*) FROM (SELECT "+f.selection()+" AS v FROM "+t.Quoted()+" LIMIT ?) first_rows GROUP BY v ORDER BY 2 DESC, 1 LIMIT 50", talliedRows))
	for _, value := range slices.Concat(s.read(t, f).distinct(), f.members) {
		if !slices.ContainsFunc(all, func(known share) bool { return known.value.String == value }) {
			all = append(all, shareOf(value))
		}
	}
	return all
}

// linksOf returns a table's foreign keys, and then the links that the names of its other columns suggest.
func (s *schema) linksOf(t *table) []link {
	if links, known := s.links[t]; known || s.err != nil {
		return links
	}
	keys, err := s.source.ForeignKeys(s.ctx, joins.Name{Database: t.Database, Table: t.Name})
	s.fail(t, err)
	var links []link
	taken := map[*field]bool{}
	for _, key := range keys {
		l := link{child: t, columns: t.named(key.Columns), declared: true}
		for _, f := range l.columns {
			taken[f] = true
		}
		l.parent = s.table(key.Parent.Database, key.Parent.Table)
		if l.parent == nil {
			continue
		}
		l.keys = l.parent.named(key.ParentColumns)
		if len(l.columns) == len(key.Columns) && len(l.keys) == len(l.columns) && (len(l.keys) > 1 || l.keys[0].unique) {
			links = append(links, l)
		}
	}
	for _, f := range t.columns {
		if parent := s.namedBy(t, f); parent != nil && !taken[f] {
			links = append(links, link{child: t, parent: parent, columns: []*field{f}})
		}
	}
	s.links[t] = links
	return links
}

// namedBy returns the table that a column is named after, or nil.
func (s *schema) namedBy(t *table, f *field) *table {
	name, role := words(f.name), nounOf(f.name, keyAffixes)
	// Prisma's table _AToB refers to A and B by columns with just those letters.
	if a, b, ok := strings.Cut(words(t.Name), "_to_"); ok && strings.HasPrefix(t.Name, "_") && (name == "a" || name == "b") {
		role = nounOf(map[string]string{"a": a, "b": b}[name], tableAffixes)
	} else if !keyAffixes.MatchString(name) {
		return nil
	}
	// owner_user_id may refer to users, and so may owner_id if there is no table of owners.
	var wanted []noun
	for i := range role {
		wanted = append(wanted, role[i:])
	}
	if slices.Equal(t.PrimaryKey, []string{f.name}) && t.noun.endsIn(role[len(role)-1:]) && !tableAffixes.MatchString(words(t.Name)) {
		return nil // the key is named after its own table
	} else if role.is(ownerWords) {
		wanted = append(wanted, noun{"user"}, noun{"account"}, noun{"member"})
	}
	for _, n := range wanted {
		var found []*table
		for _, p := range s.tablesOf(t.Database) {
			// A table such as user_tag, which has a tag_id of its own, does not hold the tags.
			refersToo := slices.ContainsFunc(p.columns, func(c *field) bool { return !c.unique && words(c.name) == n.last()+"_id" })
			if len(p.PrimaryKey) == 1 && p.noun.endsIn(n) && !refersToo {
				found = append(found, p)
			}
		}
		if len(found) == 0 {
			continue
		}
		if best := slices.MinFunc(found, func(a, b *table) int { return cmp.Compare(len(a.Name), len(b.Name)) }); best != t {
			return best
		}
		return nil
	}
	return nil
}

// confirm completes an inferred link with the parent's unique column that holds most of the child's values, and reports
// whether there is one. That tells a reference to a public id from one to the primary key, and both from a chance name.
func (s *schema) confirm(l *link) bool {
	if l.declared {
		return true
	}
	column := s.read(l.child, l.columns[0])
	values := slices.DeleteFunc(column.distinct(), func(v string) bool { return v == "0" })
	values = values[:min(len(values), 100)]
	unique := slices.DeleteFunc(slices.Clone(l.parent.columns), func(f *field) bool { return !f.unique })
	for _, key := range slices.Concat(l.parent.named(l.parent.PrimaryKey), unique) {
		if key.isInteger() != column.isInteger() {
			continue
		}
		found := 0
		if len(values) > 0 && l.typeColumn == nil {
			var args []any
			for _, v := range values {
				args = append(args, v)
			}
			list := strings.Repeat(map[bool]string{false: ", ?", true: ", UNHEX(?)"}[key.sqlType == "binary"], len(args))[2:]
			s.fail(l.parent, mysql.Each(s.ctx, s.source.DB(), []any{&found}, func() {},
				"SELECT COUNT(*) FROM "+l.parent.Quoted()+" WHERE "+mysql.QuoteName(key.name)+" IN ("+list+")", args...))
		}
		if 2*found >= len(values) || l.typeColumn != nil {
			l.keys = []*field{key}
			return true
		}
	}
	return false
}

// childrenOf returns the links to a table, except those from tables of viewers' activity.
func (s *schema) childrenOf(parent *table) (children []link) {
	for _, t := range s.tablesOf(parent.Database) {
		// Even a video with every region and many tags has fewer rows than this.
		const mostRowsPerParent = 500
		if t == parent || t.noun.without(parent.noun).has(activityWords) || t.Rows > mostRowsPerParent*max(parent.Rows, 100) {
			continue
		}
		for _, l := range s.linksOf(t) {
			if l.parent == parent {
				children = append(children, l)
			}
		}
		if l, ok := s.polymorphic(t, parent); ok {
			children = append(children, l)
		}
	}
	return children
}

// polymorphic finds the link of a table that can tag the rows of any other: Rails and Laravel have taggable_id beside
// taggable_type, and Django has object_id beside content_type_id.
func (s *schema) polymorphic(t, parent *table) (link, bool) {
	if !t.noun.has(tagWords) {
		return link{}, false
	}
	for _, f := range t.columns {
		l := link{child: t, parent: parent, columns: []*field{f}}
		stem, isID := strings.CutSuffix(words(f.name), "_id")
		l.typeColumn = t.column(stem + "_type")
		if isID && l.typeColumn != nil {
			for _, one := range s.tally(t, l.typeColumn) {
				if class := nounOf(one.value.String, tableAffixes); class.endsIn(parent.noun) || parent.noun.endsIn(class) {
					l.typeValue = literal(one.value.String)
					return l, true
				}
			}
		}
		types := s.table(t.Database, "django_content_type")
		l.typeColumn = t.column("content_type_id")
		if stem == "object" && l.typeColumn != nil && types != nil {
			var id int64
			s.fail(t, mysql.Each(s.ctx, s.source.DB(), []any{&id}, func() { l.typeValue = fmt.Sprint(id) },
				"SELECT id FROM "+types.Quoted()+" WHERE CONCAT(app_label, '_', model) = ?", parent.Name))
			return l, l.typeValue != ""
		}
	}
	return link{}, false
}

// literal quotes text for a statement. Whatever the server's sql_mode, the text cannot end the quotation.
func literal(text string) string {
	return "'" + strings.NewReplacer(`'`, `''`, `\`, `\\`).Replace(text) + "'"
}
