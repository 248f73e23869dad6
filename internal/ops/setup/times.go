package setup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// instant is an expression for a time, and the column that it comes from.
type instant struct {
	sql    string
	column *field
	// doubt is what the user should check, if anything.
	doubt string
}

// instants returns the times that have one of the names, in the tables that have one of the roles.
func (q *query) instants(like names, roles ...role) (all []instant) {
	for _, n := range q.in(roles...) {
		for _, f := range q.find(n.table, like, (*field).isTime) {
			all = append(all, instant{q.column(n, f), f, ""})
		}
	}
	return all
}

// starts returns the times before which a video is not shown.
func (q *query) starts() []instant {
	return slices.Concat(
		q.instants(embargoNames, asVideo, asEpisode, asSeason, asShow, asRights), q.instants(publicationNames, asVideo, asEpisode, asSeason, asShow),
		q.instants(banEndNames, asVideo, asEpisode, asSeason, asShow, asOwner), q.banEnds,
		q.windows("MIN", func(n *node) []*field { return q.find(n.table, embargoNames, (*field).isTime) }))
}

// expiries returns the times from which a video is not shown.
func (q *query) expiries() []instant {
	all := q.instants(expiryNames, asVideo, asEpisode, asSeason, asShow, asRights)
	for _, n := range q.in(asVideo, asRights) {
		for _, f := range q.find(n.table, endNames, func(f *field) bool { return f.isTime() && (n.role == asRights || f.liesAhead()) }) {
			all = append(all, instant{q.column(n, f), f, fmt.Sprintf("%q is taken for an expiry", f.name)})
		}
	}
	return append(all, q.windows("MAX", q.ends)...)
}

// ends returns the times at which a row of a table of licences or bans stops holding.
func (q *query) ends(n *node) []*field {
	return slices.Concat(q.find(n.table, expiryNames, (*field).isTime), q.find(n.table, endNames, (*field).isTime))
}

// windows returns the MIN of the starts or the MAX of the ends, for each table in which a video may have several licences.
// One row with no such time leaves the video without one.
func (q *query) windows(extreme string, times func(*node) []*field) (all []instant) {
	for _, n := range q.in(asVideo, asEpisode, asSeason, asShow) {
		for _, l := range q.childrenOf(n.table) {
			about := l.child.noun.without(n.noun)
			if q.reaches(l.child) || !about.has(rightsWords) && !about.has(regionWords) || about.has(blockWords) {
				continue
			}
			rows := &node{table: l.child, from: n, via: l}
			if found := times(rows); len(found) > 0 && q.confirm(&rows.via) {
				all = append(all, instant{
					fmt.Sprintf("(SELECT IF(COUNT(*) = COUNT(%s), %s(%[1]s), NULL) FROM %[3]s WHERE %s)", q.column(rows, found[0]), extreme, q.named(rows), q.on(rows)),
					found[0], fmt.Sprintf("a video is shown from its first start in %q to its last end, even between its rows or if it has none", rows.Name),
				})
			}
		}
	}
	return all
}

var perSecond = map[string]string{"ms": " DIV 1000", "us": " DIV 1000000", "ns": " DIV 1000000000"}

// addTimes selects the GREATEST or the LEAST of those times that are set.
func (q *query) addTimes(name, extreme, why string, times []instant) {
	var all []string
	certainty := Guessed
	if len(times) > 1 {
		why += ": the " + map[string]string{"GREATEST": "latest", "LEAST": "earliest"}[extreme] + " of those that are set"
	}
	for _, t := range times {
		if t.doubt != "" {
			certainty, why = Doubtful, why+"; "+t.doubt
		}
		f, unit := t.column, t.column.timeUnit()
		if unit != "" && f.median() == 0 {
			unit = cmp.Or(q.mapping.TimeUnit, unit) // it has no time yet, so the other columns tell best
		}
		q.zoneless = q.zoneless || f.sqlType == "datetime"
		switch {
		case unit != "" && (len(times) > 1 || unit != q.mapping.TimeUnit):
			t.sql = fmt.Sprintf("CAST('1970-01-01' AS DATETIME) + INTERVAL NULLIF(%s, 0)%s SECOND", t.sql, perSecond[unit])
		case f.isCalendar() && f.count(isNever) > 0:
			t.sql = fmt.Sprintf("IF(YEAR(%s) > 1970, %[1]s, NULL)", t.sql)
		}
		if !slices.Contains(all, t.sql) {
			all = append(all, t.sql)
		}
	}
	switch len(all) {
	case 0:
	case 1:
		q.add(name, term{all[0], certainty, why})
	default:
		// GREATEST and LEAST give NULL if any argument is NULL, so a time that is not set becomes one that cannot win.
		never := map[string]string{"GREATEST": "CAST('1000-01-01' AS DATETIME)", "LEAST": "CAST('9999-01-01' AS DATETIME)"}[extreme]
		for i := range all {
			all[i] = "  COALESCE(" + all[i] + ", " + never + ")"
		}
		q.add(name, term{"NULLIF(" + extreme + "(\n" + strings.Join(all, ",\n") + "\n), " + never + ")", certainty, why})
	}
}
