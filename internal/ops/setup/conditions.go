package setup

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// term is an expression of the drafted query, with what the user should know about it.
type term struct {
	sql       string
	certainty Certainty
	why       string
}

// conditions returns all that must hold for a video to be shown. skip is a column that the caller deals with, or nil.
func (q *query) conditions(skip *field) (all []term) {
	for _, n := range q.nodes {
		var terms []term
		switch {
		case n.role != asLookup:
			terms = slices.Concat(q.statuses(n, skip), q.flags(n, skip))
		case n.via.is(gateStatusNames) && n.via.columns[0] != skip:
			if names := q.find(n.table, codeNames, (*field).isText); len(names) > 0 {
				terms = []term{q.status(n, names[0], n.from.role)}
			} else {
				terms = []term{q.status(n.from, n.via.columns[0], n.from.role)}
			}
		}
		// A video without a season is not hidden for that. One without a status is.
		subject := n
		if n.role == asLookup {
			subject = n.from
		}
		for i, t := range terms {
			if subject.optional {
				terms[i].sql = fmt.Sprintf("(%s IS NULL OR %s)", q.column(subject, subject.key()), t.sql)
			}
		}
		all = slices.Concat(all, terms, q.bans(n))
	}
	return slices.Concat(q.undated(skip), all)
}

func (q *query) statuses(n *node, skip *field) (terms []term) {
	for _, f := range q.find(n.table, gateStatusNames, func(f *field) bool { return f != skip && !f.listed && !f.nested }) {
		if f.path[0] != "state" || f.sqlType == "enum" || len(q.find(n.table, addressNames, nil)) == 0 {
			terms = append(terms, q.status(n, f, n.role))
		}
	}
	return terms
}

// explained matches a number with its meaning in a column's comment, as in "0=draft, 1=published".
var explained = regexp.MustCompile(`(-?\d+)\s*[-=:：.]?\s*(\pL[\pL_ ]*)`)

// status returns the condition on a status. It lists the values that are shown, so that any value which appears later hides.
func (q *query) status(n *node, f *field, of role) term {
	shares, meanings := q.tally(n.table, f), map[string]string{}
	if f.isInteger() {
		for _, m := range explained.FindAllStringSubmatch(f.comment, -1) {
			meanings[m[1]] = m[2]
			if !slices.ContainsFunc(shares, func(s share) bool { return s.value.String == m[1] }) {
				shares = append(shares, shareOf(m[1]))
			}
		}
	}
	is := func(s share, like names) bool {
		return like.matchWhole(words(cmp.Or(meanings[s.value.String], s.value.String)))
	}
	canBePublished := slices.ContainsFunc(shares, func(s share) bool { return is(s, publishedStatuses) })
	quote := func(s share) string {
		if !s.value.Valid {
			return "NULL"
		} else if f.isInteger() {
			return s.value.String
		}
		return literal(s.value.String)
	}
	var shown, hidden, counts []string
	rows := 0
	for _, s := range shares {
		live := is(s, liveStatuses) || is(s, publishedStatuses) || is(s, goodStatuses) || (of == asShow || of == asSeason) && is(s, runStatuses)
		if is(s, pendingStatuses) {
			live = !canBePublished
		}
		if live {
			shown = append(shown, quote(s))
		} else {
			hidden = append(hidden, fmt.Sprintf("%.60s", quote(s)))
		}
		rows, counts = rows+s.rows, append(counts, fmt.Sprintf("%.60s in %s", quote(s), count(s.rows, "row")))
	}
	column, has := q.column(n, f), strings.Join(counts[:min(len(counts), 10)], ", ")
	among := func(values ...string) string { return column + " IN (" + strings.Join(values, ", ") + ")" }
	switch {
	case len(shown) > 0 && len(hidden) > 0:
		return term{among(shown...), Doubtful, "in doubt a video is hidden, so these hide it: " + strings.Join(hidden[:min(len(hidden), 20)], ", ") + " and any new value"}
	case len(shown) > 0:
		return term{among(shown...), Doubtful, "in doubt a video is hidden, so any new value hides it"}
	case len(shares) == 0 && !f.isInteger():
		return term{among("'published'", "'public'", "'active'"), Doubtful, "it has no values yet; in doubt a video is hidden, so list those that are shown"}
	// Most accounts and shows are in good standing. Most videos may well be private.
	case n.role != asLookup && len(shares) > 0 && !is(shares[0], hidingNames) && (len(shares) == 1 && (f.isInteger() || !shares[0].value.Valid) || of != asVideo && 2*shares[0].rows > rows):
		condition := among(quote(shares[0]))
		if !shares[0].value.Valid {
			condition = column + " IS NULL"
		}
		return term{condition, Doubtful, "in doubt a video is hidden, so only the commonest value is shown; it has " + has}
	}
	return term{among("NULL"), Needed, "in doubt a video is hidden: put the values that are shown in place of NULL; it has " + cmp.Or(has, "none yet")}
}

// flags returns the conditions on a table's flags, and on the times at which a row was deleted or banned.
func (q *query) flags(n *node, skip *field) (terms []term) {
	for _, f := range q.find(n.table, hidingNames, func(f *field) bool {
		return f != skip && !f.listed && !f.nested && expiryNames.distance(f.path) == noMatch
	}) {
		terms = append(terms, term{sql: isUnset(q.column(n, f), f)})
	}
	showing := q.find(n.table, showingNames, func(f *field) bool { return f != skip && f.isFlag() })
	if n.role == asVideo {
		showing = append(showing, q.find(n.table, vagueShowingNames, func(f *field) bool { return f != skip && f.isFlag() && 2*f.count(isYes) > len(f.values) })...)
	}
	for _, f := range showing {
		terms = append(terms, term{sql: isSet(q.column(n, f), f)})
	}
	return terms
}

var isYes = regexp.MustCompile(`^(?i:true|yes|on|[ty1])$`).MatchString

func isSet(column string, f *field) string {
	if f.isInteger() {
		return column + " IS TRUE"
	}
	return "LOWER(" + column + ") IN ('1', 'true', 't', 'yes', 'y', 'on')"
}

func isUnset(column string, f *field) string {
	switch {
	case f.isInteger():
		return column + " IS NOT TRUE"
	case f.isCalendar() && f.nullable && f.count(isNever) == 0:
		return column + " IS NULL"
	case f.isCalendar():
		return "COALESCE(YEAR(" + column + "), 0) NOT BETWEEN 1971 AND 2037" // any other year stands for never
	}
	return "LOWER(COALESCE(" + column + ", '')) IN ('', '0', 'false', 'f', 'no', 'n', 'off')"
}

var isNever = regexp.MustCompile(`^(0000|1970|9999)-`).MatchString

// bans returns the conditions on tables that list banned authors or videos that were taken down.
func (q *query) bans(n *node) (terms []term) {
	if n.role >= asLookup {
		return nil
	}
	for _, l := range q.childrenOf(n.table) {
		// A ban of a user from one channel's chat has two subjects, and hides no video.
		twoSubjects := slices.ContainsFunc(q.linksOf(l.child), func(o link) bool { return o.columns[0] != l.columns[0] && !o.byStaff() && o.is(peopleWords) })
		if !l.child.noun.without(n.noun).has(banWords) || l.byStaff() || twoSubjects || !q.confirm(&l) {
			continue
		}
		ban := &node{table: l.child, from: n, via: l}
		where := []string{q.on(ban)}
		for _, f := range slices.Concat(q.find(ban.table, liftedNames, nil), q.find(ban.table, endedNames, nil)) {
			where = append(where, isUnset(q.column(ban, f), q.read(ban.table, f)))
		}
		for _, f := range q.find(ban.table, showingNames, (*field).isFlag) {
			where = append(where, isSet(q.column(ban, f), f))
		}
		rows := " FROM " + q.named(ban) + " WHERE " + strings.Join(where, " AND ")
		// A query cannot read the clock, so a ban that ends by itself becomes a start of availability.
		if ends := slices.Concat(q.ends(ban), q.find(ban.table, banEndNames, (*field).isTime)); len(ends) > 0 {
			q.banEnds = append(q.banEnds, instant{"(SELECT MAX(" + q.column(ban, ends[0]) + ")" + rows + ")", ends[0], ""})
			rows += " AND " + isUnset(q.column(ban, ends[0]), ends[0])
		}
		terms = append(terms, term{"NOT EXISTS (SELECT 1" + rows + ")", Doubtful, fmt.Sprintf("in doubt a video is hidden: a row in %q is taken for a ban", ban.Name)})
	}
	return terms
}

// undated hides the videos that have no publication time, if nothing else tells drafts from the rest.
func (q *query) undated(skip *field) []term {
	root := q.nodes[0]
	times := q.find(root.table, publishedNames, func(f *field) bool { return f.isTime() && f.nullable && len(f.values) > 0 })
	hasStatus := slices.ContainsFunc(root.columns, func(f *field) bool {
		return f == skip || gateStatusNames.match(strings.Join(nounOf(f.name, keyAffixes), "_")) || gateStatusNames.distance(f.path) < noMatch ||
			showingNames.distance(f.path) < noMatch
	})
	if len(times) == 0 || hasStatus {
		return nil
	}
	return []term{{q.column(root, times[0]) + " IS NOT NULL", Doubtful, "in doubt a video is hidden: one with no publication time is taken for a draft"}}
}
