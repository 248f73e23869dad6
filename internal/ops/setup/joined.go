package setup

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"freshet/sources/mysql"
)

// role is what a joined table is to a video.
type role uint8

const (
	// asVideo is the table of videos, and any that has at most one row of further columns for a video.
	asVideo role = iota
	asEpisode
	asSeason
	asShow
	asRights
	// asOwner is the author, and whoever owns the author or the show.
	asOwner
	// asLookup only gives a name to a key, as a table of languages does.
	asLookup
	asOther
)

// maxSteps is how many links away from the video a table may be.
const maxSteps = 5

// node is a table that has at most one row for each video, or a table in a subquery.
type node struct {
	*table
	role role
	// The node is reached from another by a link, in either direction. Both are unset for the table of videos.
	from *node
	via  link
	// optional is set if a video may have no row here.
	optional bool
	steps    int
	// alias is empty until the query uses the table.
	alias string
}

// isChild reports whether the node's table refers to the one that it is reached from.
func (n *node) isChild() bool { return n.from != nil && n.via.child == n.table }

// key returns a column that is NULL exactly when a video has no row here.
func (n *node) key() *field {
	if n.isChild() {
		return n.via.columns[0]
	}
	return n.via.keys[0]
}

// within reports whether the node is reached through a table.
func (n *node) within(t *table) bool { return n != nil && (n.table == t || n.from.within(t)) }

// joined is the tables around the videos. Only those whose columns are used become part of the query.
type joined struct {
	*schema
	// database is that of the connection. Its tables need no qualifier.
	database string
	// nodes begins with the table of videos, and has nearer tables before further ones.
	nodes   []*node
	aliases []string
	// used has the columns that the query reads.
	used map[*field]bool
}

// explore finds the tables that have one row for a video. author is the video's column that names its author, or nil.
func (j *joined) explore(videos *table, author *field) {
	j.nodes, j.used = []*node{{table: videos}}, map[*field]bool{}
	j.use(j.nodes[0])
	for i := 0; i < len(j.nodes); i++ {
		n := j.nodes[i]
		if n.role >= asLookup || n.steps == maxSteps {
			continue
		}
		for _, l := range j.linksOf(n.table) {
			r, wanted := parentRole(n, l, author)
			// A table that every video reaches by a shorter way would only repeat its conditions.
			repeats := r != asOwner && r != asLookup && slices.ContainsFunc(j.nodes, func(o *node) bool { return o.table == l.parent && !o.optional })
			if wanted && !repeats && !n.within(l.parent) && j.confirm(&l) {
				j.nodes = append(j.nodes, &node{table: l.parent, role: r, from: n, via: l, optional: n.optional || l.isOptional(), steps: n.steps + 1})
			}
		}
		if n.role != asVideo && n.role != asOwner {
			continue
		}
		for _, l := range j.childrenOf(n.table) {
			if r, wanted := j.childRole(n, l); wanted && !n.within(l.child) && j.confirm(&l) {
				j.nodes = append(j.nodes, &node{table: l.child, role: r, from: n, via: l, optional: true, steps: n.steps + 1})
			}
		}
	}
}

// parentRole says what the parent of a link is to a video, and whether it matters.
func parentRole(n *node, l link, author *field) (role, bool) {
	describes := l.is(languageWords) || l.is(regionWords) || l.is(genreWords) || l.is(tagWords) || l.is(ratingNames) || l.is(ageNames) || l.is(kindNames) ||
		l.role().last() == "rating"
	switch {
	case l.is(gateStatusNames) && !l.is(regionWords):
		return asLookup, true
	case l.columns[0] == author && !l.is(showWords):
		return asOwner, true
	case l.byStaff() || l.role().is(pictureWords):
		return asOther, false
	case l.is(peopleWords):
		return asOwner, true
	case n.role == asOwner:
		return asOther, false
	case describes:
		return asLookup, true
	case l.is(episodeWords):
		return asEpisode, n.role < asEpisode
	case l.is(seasonWords):
		return asSeason, n.role < asSeason
	case l.is(showWords), n.role == asSeason && !l.is(rightsWords) && !l.isOptional():
		return asShow, n.role < asShow
	case l.is(rightsWords):
		return asRights, true
	case l.parent.noun.is(mediaWords):
		return asVideo, n.role == asVideo
	}
	return asOther, n.role == asVideo && !l.parent.noun.has(activityWords)
}

// childRole says what the child of a link is to a video, and whether it is one row that matters.
func (j *joined) childRole(n *node, l link) (role, bool) {
	column, about := l.columns[0], l.child.noun.without(n.noun)
	// A column such as shows.trailer_id points at a video without describing it.
	describes := n.noun.endsIn(l.role()) || l.role().is(mediaWords) && len(l.role()) == 1 || slices.Equal(l.child.PrimaryKey, []string{column.name})
	switch {
	case len(l.columns) > 1 || !describes || l.typeColumn != nil || about.has(banWords) || about.has(pictureWords):
		return asOther, false
	case n.role == asOwner:
		return asOwner, column.unique && about.is(plainOwnerWords)
	case about.is(episodeWords):
		return asEpisode, column.unique || len(j.read(l.child, column).distinct()) == len(column.values)
	case about.is(rightsWords):
		return asRights, column.unique
	}
	return asVideo, column.unique
}

// in returns the nodes that have one of the roles, the nearest first.
func (j *joined) in(roles ...role) []*node {
	return slices.DeleteFunc(slices.Clone(j.nodes), func(n *node) bool { return !slices.Contains(roles, n.role) })
}

// reaches reports whether a table is that of a node.
func (j *joined) reaches(t *table) bool {
	return slices.ContainsFunc(j.nodes, func(n *node) bool { return n.table == t })
}

// unfitAlias matches the keywords of two initialss, and initials that would need quotes.
var unfitAlias = regexp.MustCompile(`^(as|at|by|do|if|in|io|is|no|of|on|or|to|xa|.*[^a-z].*|)$`)

// use makes a node, and those that lead to it, part of the query. An alias is the table's initial, after that of its parent
// if it is a child: vt for video_tags.
func (j *joined) use(n *node) {
	if n == nil || n.alias != "" {
		return
	}
	j.use(n.from)
	initials := fmt.Sprintf("%.1s", n.noun.last())
	if n.isChild() {
		initials = fmt.Sprintf("%.1s%.1s", n.from.alias, append(n.noun.without(n.from.noun), n.noun.last())[0])
	}
	if unfitAlias.MatchString(initials) {
		initials = "t"
	}
	n.alias = initials
	for i := 2; slices.Contains(j.aliases, n.alias); i++ {
		n.alias = initials + strconv.Itoa(i)
	}
	j.aliases = append(j.aliases, n.alias)
}

// column returns a column's name in the query.
func (j *joined) column(n *node, f *field) string {
	j.use(n)
	j.used[f] = true
	return n.alias + "." + mysql.QuoteName(f.name)
}

// named returns a node's table with its alias.
func (j *joined) named(n *node) string {
	j.use(n)
	if n.Database == j.database {
		return mysql.QuoteName(n.Name) + " " + n.alias
	}
	return n.Quoted() + " " + n.alias
}

// on returns the condition that links a node to the one that it is reached from.
func (j *joined) on(n *node) string {
	own, other := n.via.keys, n.via.columns
	if n.isChild() {
		own, other = other, own
	}
	var terms []string
	for i := range own {
		terms = append(terms, j.column(n, own[i])+" = "+j.column(n.from, other[i]))
	}
	if n.via.typeColumn != nil {
		terms = append(terms, j.column(n, n.via.typeColumn)+" = "+n.via.typeValue)
	}
	return strings.Join(terms, " AND ")
}

// from returns the lines of the FROM clause.
func (j *joined) from() []string {
	lines := []string{"FROM " + j.named(j.nodes[0])}
	for _, n := range j.nodes[1:] {
		if n.alias == "" {
			continue
		}
		if !n.via.declared {
			lines = append(lines, sqlComment(Guessed, "linked by name, with no foreign key"))
		}
		if n.isChild() && !n.key().unique {
			lines = append(lines, sqlComment(Doubtful, fmt.Sprintf("no unique key keeps a video from having two rows in %q, which would be an error", n.Name)))
		}
		lines = append(lines, map[bool]string{true: "LEFT "}[n.optional]+"JOIN "+j.named(n)+" ON "+j.on(n))
	}
	return lines
}
