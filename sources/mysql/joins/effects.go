package joins

import (
	"fmt"
	"maps"
	"slices"
)

// maxEffects bounds the cascades that are traced from one foreign key. Beyond it, the parent's change causes a reload.
const maxEffects = 64

// Effect is one consequence of a change to a row.
type Effect struct {
	// It happens when a row is inserted, when one is deleted, or when any of the Updated columns changes.
	Insert, Delete bool
	Updated        []string

	// From are the columns of the changed row whose values, before and after, find the videos. They stand for
	// the Columns of Node. If Field is set instead, the videos are those that Freshet holds with the old value
	// of the one column in that field. With neither, the catalogue must be reloaded.
	From  []string
	Node  *Node
	Field string
	// Cause is set for a reload.
	Cause string
}

// Effects has the effects of each table's changes.
type Effects map[Name][]Effect

// AddJoined adds the effects of changes to the tables that the graph reads.
func (all Effects) AddJoined(g *Graph) {
	for _, n := range g.Nodes {
		e := Effect{Insert: true, Delete: true, Updated: n.relation.withBases(g.Used[n.Table]), From: n.Columns, Node: n}
		if n.Reload {
			e.From, e.Node, e.Cause = nil, nil, "a change to "+n.Table.String()
		}
		all[n.Table] = append(all[n.Table], e)
	}
}

// Cascades describes the foreign keys around a graph. The binlog has only the change to the parent row,
// so all that is known of the child's rows is the values that they shared with it.
type Cascades struct {
	Graph *Graph
	// Keys are the foreign keys of the graph's tables, of their parents by cascade, and so on.
	Keys []ForeignKey
	// Held returns the field of a video that holds a root's column unchanged, or "".
	Held func(root *Node, column string) string
	// AllHeld says that Freshet holds a video for every row of the roots, as it does without a query.
	AllHeld bool
}

// AddCascades adds the effects that changes to parent rows have through the rows that they change in turn.
func (all Effects) AddCascades(c Cascades) {
	for _, key := range c.Keys {
		known := map[string]string{}
		for _, name := range key.ParentColumns {
			known[name] = name
		}
		for _, trigger := range []Effect{{Delete: true}, {Updated: key.ParentColumns}} {
			t := tracer{Cascades: c, trigger: trigger, origin: key}
			t.follow(key, trigger.Delete, known, nil)
			if i := slices.IndexFunc(t.effects, func(e Effect) bool { return e.Cause != "" }); i >= 0 {
				t.effects = t.effects[i : i+1]
			}
			if len(t.effects) > 0 {
				all[key.Parent] = append(all[key.Parent], t.effects...)
			}
		}
	}
}

// tracer follows the cascades that begin with one kind of change at one foreign key.
type tracer struct {
	Cascades
	trigger Effect
	origin  ForeignKey
	effects []Effect
	visits  int
}

// follow traces what a foreign key does when its parent's rows are deleted or updated. known maps columns of
// those rows to the columns of the first changed row that have the same values. path has the keys that led here.
func (t *tracer) follow(key ForeignKey, deleted bool, known map[string]string, path []ForeignKey) {
	action := key.OnUpdate
	if deleted {
		action = key.OnDelete
	}
	// A key that refers to its own table is followed twice, since the second round knows less than the first.
	rounds := len(slices.DeleteFunc(slices.Clone(path), func(k ForeignKey) bool { return k.Name != key.Name || k.Child != key.Child }))
	if action == Restrict || rounds == 2 {
		return
	}
	t.visits++
	if t.visits > maxEffects {
		t.reload()
		return
	}
	child := map[string]string{}
	for i, name := range key.Columns {
		if from, ok := known[key.ParentColumns[i]]; ok {
			child[name] = from
		}
	}
	deleted = deleted && action == Cascade
	for _, n := range t.Graph.Nodes {
		if n.Table == key.Child && !n.leadsThrough(key) && (deleted || overlap(key.Columns, n.relation.withBases(t.Graph.Used[n.Table]))) {
			t.reach(n, key, action, deleted, child)
		}
	}
	for _, next := range t.Keys {
		if next.Parent == key.Child && (deleted || overlap(next.ParentColumns, key.Columns)) {
			t.follow(next, deleted, child, append(slices.Clip(path), key))
		}
	}
}

// leadsThrough reports whether the node's way to its videos is through the key's parent row. The change to that
// row then finds the same videos, unless other rows of the parent have its values too.
func (n *Node) leadsThrough(key ForeignKey) bool {
	if n.Next == nil || n.Next.Table != key.Parent || !n.Next.relation.identifiedBy(key.ParentColumns) {
		return false
	}
	for i, name := range key.Columns {
		if at := slices.Index(n.Columns, name); at < 0 || n.NextColumns[at] != key.ParentColumns[i] {
			return false
		}
	}
	return true
}

// reach adds the effects that find the videos of a node's rows, after a cascade has changed those.
func (t *tracer) reach(n *Node, key ForeignKey, action Action, deleted bool, known map[string]string) {
	known = maps.Clone(known)
	maps.DeleteFunc(known, func(column, _ string) bool { return ref{node: n, column: column}.opaque() })
	keepsWay := !overlap(key.Columns, n.relation.withBases(n.Columns))
	from, isKnown := translate(n.Columns, known)
	if isKnown && !n.Reload && (n.Lookup == "" || action == Cascade) { // a lookup may find videos by NULL too
		t.add(Effect{From: from, Node: n})
		return
	}
	// After ON UPDATE CASCADE the rows are still there, and are found by their new values.
	moved, isMoved := translate(key.Columns, known)
	isMoved = isMoved && !deleted && action == Cascade && keepsWay && !n.Reload
	if isMoved {
		t.add(Effect{From: moved, Node: &Node{Table: n.Table, Columns: key.Columns, Next: n, NextColumns: key.Columns}})
	}
	// A root's rows are also looked for among the videos that Freshet holds. Moved ones need that too, since they
	// may be deleted under their new value before they are found. Rows that are set to NULL may become videos that it lacks.
	if n.Root && (deleted || isMoved || t.AllHeld && keepsWay) {
		for _, name := range key.Columns {
			if field := t.Held(n, name); field != "" && known[name] != "" {
				t.add(Effect{From: []string{known[name]}, Field: field})
				return
			}
		}
	}
	if !isMoved {
		t.reload()
	}
}

func translate(columns []string, known map[string]string) (from []string, ok bool) {
	for _, name := range columns {
		from = append(from, known[name])
	}
	return from, !slices.Contains(from, "")
}

func (t *tracer) add(e Effect) {
	e.Delete, e.Updated = t.trigger.Delete, t.trigger.Updated
	t.effects = append(t.effects, e)
}

func (t *tracer) reload() {
	change := "a change of key"
	if t.trigger.Delete {
		change = "a delete"
	}
	t.add(Effect{Cause: fmt.Sprintf("%s in %s, which cascades through the foreign key %s", change, t.origin.Parent, t.origin.Name)})
}
