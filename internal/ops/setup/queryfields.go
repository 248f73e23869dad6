package setup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"freshet/internal/ops/doctor"
	"freshet/internal/video"
)

// This file finds the column of the drafted query for each of a video's fields.

// addOwn fills a field from the column of the videos' table that was guessed for it. It reports false if there is none, or
// if the column only refers to another table.
func (q *query) addOwn(name, guessed string) bool {
	root, f := q.nodes[0], q.own(guessed)
	if f == nil || name != "show_id" && q.isKey(root.table, f) {
		return false
	}
	if f.name == guessed {
		q.taken[f], q.zoneless = true, q.zoneless || f.sqlType == "datetime"
		q.add(name, term{sql: q.column(root, f)})
	} else { // a path into a JSON column
		*q.mapping.Fields.Setting(name) = guessed
		q.keep(guessed)
		q.keepChoice("fields." + name)
	}
	if name == "duration_ms" {
		q.mapping.DurationUnit = q.flat.DurationUnit
		q.keepChoice("duration_unit")
	}
	return true
}

// addFurther fills a field from a table of a video's further columns, or from its episode.
func (q *query) addFurther(target video.Field) {
	for _, n := range q.in(asVideo, asEpisode)[1:] {
		g := &guess{shape: newShape(), free: q.find(n.table, columnNames[target.Name], func(*field) bool { return true })}
		g.guessField(&q.mapping, target)
		setting := q.mapping.Fields.Setting(target.Name)
		found := n.named([]string{*setting})
		*setting = ""
		if len(found) > 0 {
			q.add(target.Name, term{sql: q.column(n, found[0])})
			q.choices = append(q.choices, slices.DeleteFunc(g.choices, func(c Choice) bool { return strings.HasPrefix(c.Key, "fields.") })...)
			return
		}
	}
}

// addID selects the id that the events have. Without events to go by, it prefers a public id to the primary key.
func (q *query) addID() {
	root, f := q.nodes[0], q.own(q.flat.Fields.ID)
	public := publicIDNames.among(root.columns, func(f *field) bool { return f.unique && len(f.values) == q.shape.records })
	switch {
	case slices.Contains(q.flatChoices, pairedChoice(q.flat.Fields.ID)):
		q.add("id", term{sql: q.column(root, f), why: "the events have these ids"})
	case len(public) > 0 && f != public[0]:
		q.add("id", term{q.column(root, public[0]), Doubtful, fmt.Sprintf("this must be the id that events and clients use, which may be %q instead", q.flat.Fields.ID)})
	case f != nil:
		q.add("id", term{sql: q.column(root, f)})
	default:
		q.add("id", term{"NULL", Needed, "put the column that has the video's id in place of NULL"})
	}
}

// authorColumn returns the column of the videos' table that names the author, by its own name or its parent's.
func (q *query) authorColumn(t *table) *field {
	links := q.linksOf(t)
	if found := t.named([]string{q.flat.Fields.AuthorID}); len(found) > 0 {
		// In uploaded_by beside studio_id, the first is more likely one of the staff.
		isStaff := nounOf(found[0].name, keyAffixes).last() == "by"
		if !isStaff || q.given.Fields.AuthorID != "" || !slices.ContainsFunc(links, func(l link) bool { return l.role().is(ownerWords) }) {
			return found[0]
		}
	}
	for _, fits := range []func(link) bool{
		func(l link) bool { return l.role().is(ownerWords) },
		func(l link) bool { return l.parent.noun.is(ownerWords) },
		func(l link) bool { return l.parent.noun.is(peopleWords) && !l.isOptional() },
	} {
		if i := slices.IndexFunc(links, fits); i >= 0 {
			return links[i].columns[0]
		}
	}
	return nil
}

func (q *query) addAuthor() {
	root := q.nodes[0]
	if f := q.authorColumn(root.table); f != nil {
		t := term{sql: q.column(root, f)}
		if len(f.values) < q.shape.records {
			t.certainty, t.why = Doubtful, "a video with no author is refused; to serve it, name a stand-in with COALESCE"
		}
		q.add("author_id", t)
		return
	} else if q.addOwn("author_id", q.flat.Fields.AuthorID) {
		return
	}
	for _, l := range q.childrenOf(root.table) {
		others := q.linksOf(l.child)
		i := slices.IndexFunc(others, func(o link) bool { return o.role().is(ownerWords) || l.child.noun.is(ownerWords) && o.is(peopleWords) })
		if i >= 0 && q.confirm(&l) {
			credits := &node{table: l.child, from: root, via: l}
			q.add("author_id", term{fmt.Sprintf("(SELECT MIN(%s) FROM %s WHERE %s)", q.column(credits, others[i].columns[0]), q.named(credits), q.on(credits)),
				Doubtful, "a video has one author, so of several the first is taken; a ban of an author hides nothing"})
			return
		}
	}
	if parents := slices.Concat(q.in(asOwner), q.in(asShow)); len(parents) > 0 {
		n := parents[0]
		q.add("author_id", term{q.column(n.from, n.via.columns[0]), Doubtful, "the videos name no author, so this stands in for one"})
		return
	}
	q.add("author_id", term{"NULL", Needed, "put the column that has the video's author in place of NULL"})
}

// addTags takes the tags from the likeliest list, and returns the other lists.
func (q *query) addTags(lists []list) []list {
	take := func(like names, ownOnly bool) bool {
		i := slices.IndexFunc(lists, func(l list) bool { return l.noun.is(like) && (!ownOnly || l.rows.from.role == asVideo) })
		if i >= 0 {
			q.add("tags", term{sql: q.subquery(lists[i])})
			lists = slices.Delete(lists, i, i+1)
		}
		return i >= 0
	}
	column := func(wanted bool) bool {
		if !wanted || !q.addOwn("tags", q.flat.Fields.Tags) {
			return false
		}
		q.mapping.TagSeparator = q.flat.TagSeparator
		q.keepChoice("tag_separator")
		return true
	}
	if take(tagWords, true) || column(nounOf(q.flat.Fields.Tags, keyAffixes).has(tagWords)) || take(genreWords, true) || take(tagWords, false) || take(genreWords, false) || column(true) {
		return lists
	}
	for _, n := range q.in(asLookup) {
		if !n.via.is(genreWords) && !n.via.is(tagWords) {
			continue
		}
		if named, f := q.label(n, false); f != nil {
			q.add("tags", term{sql: "JSON_ARRAY(" + q.column(named, f) + ")"})
			break
		}
	}
	return lists
}

// addEnabled joins the conditions. If the user has named the column or its values, that column is passed on while the others hold.
func (q *query) addEnabled() {
	var decides *field
	if q.given.Fields.Enabled != "" || q.given.EnabledValues != nil {
		decides = q.own(q.flat.Fields.Enabled)
	}
	o := output{"enabled", q.conditions(decides), "(\n%s\n) IS TRUE"}
	switch {
	case q.given.Fields.Enabled == doctor.Unread:
	case decides != nil && !strings.EqualFold(decides.name, q.flat.Fields.Enabled): // a path into a JSON column
		q.mapping.Fields.Enabled, q.mapping.EnabledValues = q.flat.Fields.Enabled, q.flat.EnabledValues
		q.keep(q.flat.Fields.Enabled)
		q.choices = setChoice(q.choices, Choice{"fields.enabled", q.flat.Fields.Enabled, Doubtful, "only this is read, so no other column hides a video"})
	case decides != nil:
		q.mapping.EnabledValues = q.flat.EnabledValues
		q.keepChoice("enabled_values")
		otherwise := map[bool]string{true: "'false'", false: "'hidden'"}[q.mapping.EnabledValues == nil]
		column := q.column(q.nodes[0], decides) + map[bool]string{true: " + 0"}[decides.sqlType == "bit"]
		o.name, o.format = cmp.Or(q.given.Fields.Enabled, o.name), "IF(\n%s\n, "+strings.ReplaceAll(column, "%", "%%")+", "+otherwise+")"
		if len(o.terms) == 0 {
			o.terms = []term{{sql: "TRUE"}}
		}
		q.outputs = append(q.outputs, o)
	case len(o.terms) == 0:
		q.add("enabled", term{"TRUE", Doubtful, "nothing says which videos may be shown, so all are"})
	default:
		q.outputs = append(q.outputs, o)
	}
}

// firstOf returns the first of some expressions that is not NULL.
func firstOf(expressions []string) string {
	if len(expressions) == 1 {
		return expressions[0]
	}
	return "COALESCE(" + strings.Join(expressions, ", ") + ")"
}

// addShow selects the key that refers to the show, from however far away.
func (q *query) addShow() bool {
	var keys []string
	for _, n := range q.in(asShow) {
		keys = append(keys, q.column(n.from, n.via.columns[0]))
	}
	for _, n := range q.in(asEpisode, asSeason) {
		if found := columnNames["show_id"].among(n.columns, func(*field) bool { return true }); len(keys) == 0 && len(found) > 0 {
			keys = append(keys, q.column(n, found[0]))
		}
	}
	if len(keys) > 0 {
		q.add("show_id", term{sql: firstOf(keys)})
	}
	return len(keys) > 0
}

// addNumber selects the number of the season or the episode.
func (q *query) addNumber(name string, of role) {
	for _, n := range q.in(asVideo, asEpisode, asSeason) {
		found := q.find(n.table, columnNames[name], (*field).isInteger)
		// A video that refers to a season is itself the episode.
		inSeason := slices.ContainsFunc(q.in(asSeason), func(season *node) bool { return season.from == n })
		if n.role == of || of == asEpisode && n.role == asVideo && (inSeason || n.noun.is(episodeWords)) {
			found = append(found, q.find(n.table, numberNames, (*field).isInteger)...)
		}
		if len(found) > 0 {
			q.add(name, term{sql: q.column(n, found[0])})
			return
		}
	}
}
