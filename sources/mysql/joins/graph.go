package joins

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"freshet/sources/mysql/sqltext"
)

// Graph has the way from each table of a catalogue to the videos.
type Graph struct {
	Nodes []*Node
	// Used has, by table, the columns that can change a video.
	Used map[Name][]string
}

// Node is one use of a table. The values that a row has in Columns lead to its videos, in one of four ways.
type Node struct {
	Table   Name
	Columns []string

	// Root means that the one column is the video's id.
	Root bool
	// Next is the node whose rows have the same values in NextColumns. Their own Columns lead on from there.
	Next        *Node
	NextColumns []string
	// Lookup is the user's own SELECT of the ids, with a ? for each of Columns.
	Lookup string
	// Reload means that any video may be affected.
	Reload bool

	relation *Relation
	position int
}

// Steps returns how many nodes follow n.
func (n *Node) Steps() (steps int) {
	for ; n.Next != nil; n = n.Next {
		steps++
	}
	return steps
}

// Via says how the node leads to videos.
func (n *Node) Via() string {
	switch {
	case n.Root:
		return n.Columns[0] + " is the id"
	case n.Reload:
		return "a reload"
	case n.Next == nil:
		return "mysql.lookups"
	}
	via := fmt.Sprintf("%s = %s.%s", strings.Join(n.Columns, ", "), n.Next.Table.Table, strings.Join(n.NextColumns, ", "))
	if n.Next.Root {
		return via
	}
	return via + ", then " + n.Next.Via()
}

func (g *Graph) add(r *Relation) *Node {
	n := &Node{Table: r.Name, relation: r, position: len(g.Nodes)}
	g.Nodes = append(g.Nodes, n)
	return n
}

// AddRoot adds a table that has a row for each video, with the video's id in the given column.
func (g *Graph) AddRoot(r *Relation, id string) *Node {
	n := g.add(r)
	n.Root, n.Columns = true, []string{id}
	return n
}

// Use adds to the columns of a table that can change a video.
func (g *Graph) Use(table Name, columns ...string) {
	for _, name := range columns {
		if !slices.Contains(g.Used[table], name) {
			g.Used[table] = append(g.Used[table], name)
		}
	}
}

// link gives each node its cheapest way to a root or a lookup. A step over a unique key costs least, because an
// equality of other columns, such as a tenant's id, leads to many rows that the change does not affect.
func (g *Graph) link(edges []edge) error {
	const byKey, byOthers, byLookup, byReload = 1, 8, 64, 512
	cost := map[*Node]int{}
	for _, n := range g.Nodes {
		if n.Root {
			cost[n] = 0
		} else if n.Lookup != "" {
			cost[n] = byLookup
		} else if n.Reload {
			cost[n] = byReload
		}
	}
	fixed := maps.Clone(cost)
	unreadable := map[*Node]ref{}
	edges = slices.DeleteFunc(edges, func(e edge) bool {
		_, isFixed := fixed[e.from.node]
		for _, r := range []ref{e.to, e.from} {
			if r.opaque() {
				unreadable[e.from.node] = r
			}
		}
		return isFixed || e.from.opaque() || e.to.opaque()
	})
	for improved := true; improved; {
		improved = false
		for _, e := range edges {
			from, to := e.from.node, e.to.node
			total, reached := cost[to]
			if !reached {
				continue
			}
			columns, next := columnsBetween(edges, from, to)
			if from.relation.identifiedBy(columns) || to.relation.identifiedBy(next) {
				total += byKey
			} else {
				total += byOthers
			}
			if best, known := cost[from]; !known || total < best {
				cost[from], improved = total, true
				from.Next, from.Columns, from.NextColumns, from.Reload = to, columns, next, to.Reload
			}
		}
	}
	for _, n := range g.Nodes {
		_, reached := cost[n]
		if r, ok := unreadable[n]; ok && !reached {
			return fmt.Errorf("nothing leads from a row of %s to its videos, because Freshet cannot read the type of %s.%s from the binlog; "+
				"link the table by other columns, or add to mysql.lookups the line `%s: reload`", n.Table, r.node.Table, r.column, n.Table.Table)
		} else if !reached {
			return fmt.Errorf("no equality of two columns leads from a row of %s to its videos; link it with = or EXISTS, or add to mysql.lookups "+
				"a line such as `%s: SELECT id FROM videos WHERE x = :%s`, or `%[2]s: reload`", n.Table, n.Table.Table, n.relation.Columns[0].Name)
		}
	}
	return nil
}

func (r ref) opaque() bool {
	c, _ := r.node.relation.column(r.column)
	return c.Opaque
}

func columnsBetween(edges []edge, from, to *Node) (columns, next []string) {
	for _, e := range edges {
		if e.from.node == from && e.to.node == to {
			columns, next = append(columns, e.from.column), append(next, e.to.column)
		}
	}
	return columns, next
}

// addLookups applies the user's lookups. One replaces the query's own way from every use of its table but a root.
// A table that the query does not name, such as one that a stored function reads, is followed too.
func (w *walker) addLookups() error {
	for _, key := range slices.Sorted(maps.Keys(w.Lookups)) {
		name := Name{w.Database, key}
		if database, table, ok := strings.Cut(key, "."); ok {
			name = Name{database, table}
		}
		relation, err := w.relation(name)
		if err != nil {
			return fmt.Errorf("mysql.lookups: %w", err)
		}
		lookup, err := parseLookup(relation, w.Lookups[key], w.SQLMode)
		if err != nil {
			return fmt.Errorf("mysql.lookups.%s: %w", key, err)
		}
		nodes := slices.DeleteFunc(slices.Clone(w.query.Nodes), func(n *Node) bool { return n.Table != relation.Name || n.Root })
		if len(nodes) == 0 {
			nodes = append(nodes, w.query.add(relation))
			for _, c := range relation.Columns {
				w.query.Use(relation.Name, c.Name)
			}
		}
		for _, n := range nodes {
			n.Columns, n.Lookup, n.Reload = lookup.Columns, lookup.Lookup, lookup.Reload
		}
	}
	return nil
}

func parseLookup(r *Relation, text, sqlMode string) (n Node, err error) {
	if r.View != "" {
		return n, fmt.Errorf("%s is a view; give a lookup for each table under it", r.Name)
	} else if strings.EqualFold(strings.TrimSpace(text), "reload") {
		return Node{Reload: true}, nil
	}
	text, done := trimEnd(text), 0
	for _, word := range sqltext.Words(text) {
		if word.Start == 0 || text[word.Start-1] != ':' {
			continue
		}
		c, ok := r.column(word.Text)
		if !ok || c.Opaque {
			return n, fmt.Errorf("%s has no column %s that Freshet can read", r.Name, word.Text)
		}
		n.Lookup, n.Columns, done = n.Lookup+text[done:word.Start-1]+"?", append(n.Columns, c.Name), word.End
	}
	n.Lookup += text[done:]
	_, err = parse(n.Lookup, sqlMode)
	return n, err
}
