package setup

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"freshet/internal/video"
)

// list is a table with several values for a video or its show, such as tags or regions.
type list struct {
	// noun says what the values are.
	noun noun
	// rows is the table that refers to the video. The values are in a column of named, which is rows or a parent of it.
	rows, named *node
	value       *field
}

// lists finds the lists of a video, and then those of its episode, season, show and licence.
func (q *query) lists() (all []list) {
	for _, n := range q.in(asVideo, asEpisode, asSeason, asShow, asRights) {
		for _, l := range q.childrenOf(n.table) {
			if q.reaches(l.child) {
				continue
			}
			if found, ok := q.listIn(&node{table: l.child, from: n, via: l}); ok && q.confirm(&found.rows.via) {
				all = append(all, found)
			}
		}
	}
	return all
}

func (q *query) listIn(rows *node) (list, bool) {
	about := rows.noun.without(rows.from.noun)
	var others []link
	for _, l := range q.linksOf(rows.table) {
		switch {
		case l.columns[0] == rows.via.columns[0] || l.byStaff() || l.columns[0] == rows.via.typeColumn:
		case l.parent.noun.is(peopleWords):
			return list{}, false // these are viewers' own rows
		default:
			others = append(others, l)
		}
	}
	for _, l := range others {
		known := l.is(tagWords) || l.is(genreWords) || l.is(regionWords) || l.is(languageWords)
		// Any other parent must be a plain vocabulary, as moods are and users' collections are not.
		const plainColumns = 6
		plain := len(others) == 1 && len(rows.columns) <= plainColumns && len(l.parent.columns) <= plainColumns && len(q.linksOf(l.parent)) == 0 &&
			!l.parent.noun.has(activityWords) && !l.is(showWords) && !l.is(gateStatusNames) && !about.has(banWords)
		if !known && !plain || !q.confirm(&l) {
			continue
		}
		found := list{noun: noun{l.parent.noun.last()}, rows: rows, named: &node{table: l.parent, from: rows, via: l}}
		if l.is(languageWords) && len(about) > 0 && !about.has(languageWords) && about.last() != "to" {
			found.noun = noun{about.last(), "language"} // as for subtitles
		}
		found.named, found.value = q.label(found.named, l.is(regionWords) || l.is(languageWords))
		if found.value != nil {
			return found, true
		}
	}
	for _, like := range []names{tagWords, genreWords, regionWords, languageWords} {
		for _, f := range rows.columns {
			holds := nounOf(strings.TrimSuffix(words(f.name), "_name"), keyAffixes)
			if !holds.is(like) || f.isInteger() || f == rows.via.columns[0] || f == rows.via.typeColumn {
				continue
			} else if about.has(like) || about.has(territoryWords) && holds.is(regionWords) {
				return list{noun{holds.last()}, rows, rows, f}, true
			}
		}
		if values := q.find(rows.table, codeNames, (*field).isText); about.is(like) && len(values) > 0 {
			return list{noun{about.last()}, rows, rows, values[0]}, true
		}
	}
	// A table whose key is a video and a word, and that has nothing else, can only be a list.
	if key := rows.named(rows.PrimaryKey); len(key) == 2 && len(rows.columns) == 2 && len(others) == 0 && len(about) > 0 && !about.has(banWords) {
		value := key[1-max(0, slices.Index(key, rows.via.columns[0]))]
		return list{noun{about.last()}, rows, rows, value}, q.read(rows.table, value).isText() && value.isID()
	}
	return list{}, false
}

// label returns the column that names a row of a lookup table: its code, or else its name. If the key is that column,
// it returns the child's copy, which saves a join.
func (q *query) label(n *node, byCode bool) (*node, *field) {
	like := wordNames
	if byCode {
		like = codeNames
	}
	found := q.find(n.table, like, (*field).isText)
	key := q.read(n.table, n.via.keys[0])
	isCode := byCode && key.isText() && len(key.values) > 0 && key.mostValues(func(v string) bool { return len(v) <= len("zh-Hant-TW") })
	switch {
	case isCode && key.path[0] == "id", len(found) > 0 && found[0] == key:
		return n.from, n.via.columns[0]
	case len(found) > 0:
		return n, found[0]
	}
	if own := slices.IndexFunc(n.columns, func(f *field) bool { return f.isText() && n.noun.endsIn(nounOf(f.name, keyAffixes)) }); own >= 0 {
		return n, n.columns[own] // as in genres.genre
	}
	return n, nil
}

// subquery returns a list's values as a JSON array, from the rows that are not deleted and meet further conditions.
func (q *query) subquery(l list, where ...string) string {
	from := q.named(l.rows)
	where = slices.Insert(where, 0, q.on(l.rows))
	tables := []*node{l.rows}
	if l.named != l.rows {
		from, tables = from+" JOIN "+q.named(l.named)+" ON "+q.on(l.named), append(tables, l.named)
	}
	for _, n := range tables {
		// A retired region may still be one in which a video is blocked, so only its own row's deletion counts.
		if n == l.rows || !l.noun.is(regionWords) {
			rule, _ := q.rule(l)
			for _, t := range q.flags(n, rule) {
				where = append(where, t.sql)
			}
		}
	}
	value := q.column(l.named, l.value)
	if l.value.charset != "" && !strings.HasPrefix(l.value.charset, "utf8") {
		value = "CONVERT(" + value + " USING utf8mb4)" // MariaDB would leave the bytes unconverted
	}
	return fmt.Sprintf("(SELECT JSON_ARRAYAGG(%s)\n FROM %s\n WHERE %s)", value, from, strings.Join(where, " AND "))
}

// rule finds the column that says whether a row allows or blocks a region, and returns the condition under which it allows.
func (q *query) rule(l list) (*field, string) {
	if !l.noun.is(regionWords) {
		return nil, ""
	}
	for _, f := range l.rows.columns {
		switch name := strings.TrimPrefix(words(f.name), "is_"); {
		case allowWords.matchWhole(name) && q.read(l.rows.table, f).isFlag():
			return f, isSet(q.column(l.rows, f), f)
		case blockWords.matchWhole(name) && q.read(l.rows.table, f).isFlag():
			return f, isUnset(q.column(l.rows, f), f)
		case ruleNames.match(name) && f.isText():
			var allowing []string
			blocks := false
			for _, s := range q.tally(l.rows.table, f) {
				blocks = blocks || blockWords.matchWhole(words(s.value.String))
				if allowWords.matchWhole(words(s.value.String)) {
					allowing = append(allowing, literal(s.value.String))
				}
			}
			if len(allowing) == 0 && blocks {
				allowing = []string{"'allow'"}
			}
			if len(allowing) > 0 {
				return f, q.column(l.rows, f) + " IN (" + strings.Join(allowing, ", ") + ")"
			}
		}
	}
	return nil, ""
}

// addList makes a list a filterable attr. Regions in which a video is blocked get a name that says so.
func (q *query) addList(l list) {
	name := plural(strings.Join(l.noun, "_"))
	if l.noun.is(tagWords) && l.rows.from.role != asVideo {
		name = l.rows.from.noun.last() + "_" + name
	}
	_, allows := q.rule(l)
	add := func(name string, where ...string) {
		q.addAttr(name, video.Keyword, func() term {
			t := term{sql: q.subquery(l, where...)}
			if times := slices.Concat(q.find(l.rows.table, embargoNames, nil), q.find(l.rows.table, expiryNames, nil), q.find(l.rows.table, endNames, nil)); len(times) > 0 {
				t.certainty, t.why = Doubtful, "every row counts whatever its "+listFields(times)+", since a query cannot read the clock"
			}
			return t
		})
	}
	switch {
	case allows != "":
		add(name, allows)
		add("blocked_"+name, "("+allows+") IS NOT TRUE")
	case l.noun.is(regionWords) && l.rows.noun.has(blockWords):
		add("blocked_" + name)
	default:
		add(name)
	}
}

// addColumns makes filterable attrs of a table's language, age rating and the like.
func (q *query) addColumns(n *node) {
	for _, f := range n.columns {
		is := func(like names) bool { return like.distance(f.path) < noMatch }
		// Every parent may have a type, which says nothing of the video.
		wanted := is(ratingNames) || is(ageNames) || is(markNames) || is(regionNames) || is(kindNames) && (n.role == asVideo || !is(typeNames))
		if !wanted && f.path[0] != "rating" || q.isKey(n.table, f) || q.taken[f] || q.read(n.table, f).nested || !wanted && !f.isText() {
			continue
		}
		name := prefix.ReplaceAllString(f.path[0], "")
		switch {
		case is(markNames) && f.isFlag():
			q.addAttr(name, video.Boolean, func() term { return term{sql: isSet(q.column(n, f), f)} })
		case (is(ageNames) || is(ratingNames)) && !f.isText() && !f.listed:
			q.addAttr(name, video.Numeric, func() term { return term{sql: q.column(n, f)} })
		default:
			q.addAttr(name, video.Keyword, func() term { return term{sql: q.column(n, f)} })
		}
	}
}

// addLookup makes a filterable attr of the row that a key such as language_id refers to.
func (q *query) addLookup(n *node) {
	if n.via.is(gateStatusNames) || q.taken[n.via.columns[0]] {
		return
	}
	name := prefix.ReplaceAllString(strings.Join(n.via.role(), "_"), "")
	if named, f := q.label(n, !n.via.is(genreWords)); f != nil {
		q.addAttr(name, video.Keyword, func() term { return term{sql: q.column(named, f)} })
	}
	if ages := q.find(n.table, ageNames, (*field).isInteger); len(ages) > 0 {
		q.addAttr("min_age", video.Numeric, func() term { return term{sql: q.column(n, ages[0])} })
	}
}

var isAttrName = regexp.MustCompile(`^[a-z][a-z\d_]*$`).MatchString

// addAttr adds an attr, unless a nearer table has given one of that name. expression is called only if it is added, since
// that joins its tables.
func (q *query) addAttr(name string, t video.Type, expression func() term) {
	if !isAttrName(name) || q.selects(name) || q.mapping.Attrs[name] != "" {
		return
	}
	q.add(name, expression())
	q.attrs[name] = t
}

// addAttrs selects the attrs that the user has mapped, and then proposes filterable ones.
func (q *query) addAttrs(lists []list) {
	q.keep("attrs")
	for _, name := range slices.Sorted(maps.Keys(q.given.Attrs)) {
		q.keep(cmp.Or(q.given.Attrs[name], name))
	}
	for _, n := range q.nodes {
		if n.role == asLookup {
			q.addLookup(n)
		} else if n.role < asOwner {
			q.addColumns(n)
		}
	}
	for _, l := range lists {
		q.addList(l)
	}
	if len(q.attrs) == 0 {
		return
	}
	q.mapping.Attrs, q.mapping.Filterable = map[string]string{}, q.attrs
	for name := range q.attrs {
		q.mapping.Attrs[name] = name
	}
	maps.Copy(q.mapping.Attrs, q.given.Attrs)
	maps.Copy(q.mapping.Filterable, q.given.Filterable)
	names := slices.Sorted(maps.Keys(q.mapping.Filterable))
	q.choices = append(q.choices,
		Choice{"attrs", listValues(slices.Sorted(maps.Keys(q.mapping.Attrs))), Guessed, "further columns of mysql.query, which recall returns"},
		Choice{"filterable", listValues(names), Guessed, "a filter on recall or the feed can name these, as attrs." + names[0]})
}
