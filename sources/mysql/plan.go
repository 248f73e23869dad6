package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"freshet/internal/video"
	"freshet/sources/mysql/joins"
)

// plan says which tables to follow, and how their changed rows lead to videos.
type plan struct {
	tables []Table
	// joined is nil if the tables hold whole videos. Only cascades then have effects.
	joined      *joined
	effects     joins.Effects
	definitions map[joins.Name]*definition
	// patterns match every table and view whose definition the plan depends on.
	patterns patterns
	// read matches those of them that videos are read from. The rest are parents, which matter only for their cascades.
	read patterns
	// made, if the plan has parents, is where the binlog ended once the plan was complete.
	made Position
	// hidden are the tables whose foreign keys the user may not see.
	hidden []joins.Name
}

func (s *Source) newPlan(ctx context.Context) (*plan, error) {
	tables, err := s.Tables(ctx)
	if err != nil {
		return nil, err
	}
	return s.planFor(ctx, tables)
}

func (s *Source) planFor(ctx context.Context, tables []Table) (p *plan, err error) {
	p = &plan{tables: tables, effects: joins.Effects{}, patterns: slices.Clone(s.patterns)}
	if len(tables) > 0 {
		p.joined = tables[0].joined
	}
	cascades := joins.Cascades{Held: s.heldField(p.joined), AllHeld: p.joined == nil}
	if p.joined != nil {
		cascades.Graph, p.definitions = &p.joined.Graph, p.joined.definitions
		p.effects.AddJoined(cascades.Graph)
		p.follow(p.joined.Views...)
		p.follow(p.followed()...)
	} else {
		cascades.Graph, p.definitions = graphOf(tables), map[joins.Name]*definition{}
	}
	if cascades.Keys, err = s.cascadingKeys(ctx, p, cascades.Graph); err != nil {
		return nil, err
	}
	p.read = slices.Clone(p.patterns)
	p.effects.AddCascades(cascades)
	p.follow(p.followed()...)
	return p, s.defineCascading(ctx, p, cascades.Keys)
}

// defineCascading adds the definitions of the tables at both ends of some keys. A parent's is needed only to wait for its
// transactions, so one that is missing or hidden is no error.
func (s *Source) defineCascading(ctx context.Context, p *plan, keys []joins.ForeignKey) error {
	for _, key := range keys {
		for _, table := range []joins.Name{key.Child, key.Parent} {
			if p.definitions[table] != nil || len(p.effects) == 0 || slices.Contains(p.hidden, table) {
				continue
			}
			def, err := s.define(ctx, table)
			if err == nil {
				p.definitions[table] = def
			} else if table == key.Child || !errors.Is(err, errGone) {
				return fmt.Errorf("mysql: the table %s: %w", table, err)
			}
		}
	}
	return nil
}

func (p *plan) follow(names ...joins.Name) {
	for _, name := range names {
		if !p.patterns.match(name.Database, name.Table) {
			p.patterns = append(p.patterns, pattern{name.Database, name.Table})
		}
	}
}

// followed returns the tables whose rows matter, ordered by name.
func (p *plan) followed() []joins.Name {
	names := slices.Collect(maps.Keys(p.effects))
	for _, t := range p.tables {
		names = append(names, t.name())
	}
	slices.SortFunc(names, func(a, b joins.Name) int { return cmp.Compare(a.String(), b.String()) })
	return slices.Compact(names)
}

// graphOf returns the graph of tables that hold whole videos.
func graphOf(tables []Table) *joins.Graph {
	g := &joins.Graph{Used: map[joins.Name][]string{}}
	for _, t := range tables {
		g.AddRoot(t.definition.fill(&joins.Relation{Name: t.name()}), t.reads[idColumn].name)
		for _, d := range slices.Concat(t.reads, t.keys) {
			g.Use(t.name(), d.name)
		}
	}
	return g
}

// cascadingKeys returns the foreign keys that can change a graph's tables, directly or through other tables.
func (s *Source) cascadingKeys(ctx context.Context, p *plan, g *joins.Graph) (all []joins.ForeignKey, err error) {
	var queue []joins.Name
	for _, n := range g.Nodes {
		queue = append(queue, n.Table)
	}
	for seen := map[joins.Name]bool{}; len(queue) > 0; queue = queue[1:] {
		table := queue[0]
		if seen[table] {
			continue
		}
		seen[table] = true
		keys, err := s.ForeignKeys(ctx, table)
		if code(err) == mysql.ER_TABLEACCESS_DENIED_ERROR {
			p.hidden = append(p.hidden, table)
		} else if err != nil && code(err) != mysql.ER_NO_SUCH_TABLE && code(err) != mysql.ER_BAD_DB_ERROR { // a parent may be missing while keys are not checked
			return nil, fmt.Errorf("mysql: list the foreign keys of %s: %w", table, err)
		}
		for _, key := range keys {
			if key.OnDelete != joins.Restrict || key.OnUpdate != joins.Restrict {
				all, queue = append(all, key), append(queue, key.Parent)
			}
		}
	}
	return all, nil
}

// heldField returns the function that finds which id field of a video, such as author_id, holds a root's column.
func (s *Source) heldField(j *joined) func(*joins.Node, string) string {
	names := s.mapping.Fields.Names()
	return func(root *joins.Node, column string) string {
		for i, f := range video.Fields {
			if f.Kind != video.KindID {
				continue
			} else if j == nil && strings.EqualFold(names[i], column) {
				return f.Name
			} else if j != nil && j.copies(names[i], root, column, f.Required) {
				return f.Name
			}
		}
		return ""
	}
}

// copies reports whether an output always equals a root's column. If a video needs the output, it may also
// be the column that the root's is joined to, since it then cannot be a NULL from an outer join.
func (j *joined) copies(output string, root *joins.Node, column string, required bool) bool {
	return slices.ContainsFunc(j.Outputs, func(o joins.Output) bool {
		if !strings.EqualFold(o.Name, output) || o.Node == nil {
			return false
		}
		at := slices.Index(o.Node.Columns, o.Column)
		return o.Node == root && o.Column == column || required && o.Node.Next == root && at >= 0 && o.Node.NextColumns[at] == column
	})
}

// replan gives the event reader a plan for the tables as they are now. If they have changed since the next event
// was written, the statement that changed them is yet to be read, and causes a reload.
func (st *Stream) replan(ctx context.Context) error {
	// A stray table that matches a pattern is for Check to report, and must not hold up the others' changes.
	tables, err := st.source.tables(ctx, true)
	if err != nil && !errors.Is(err, errNoTable) {
		return err
	}
	p, err := st.source.planFor(ctx, tables)
	if err != nil {
		return err
	} else if len(p.patterns) > len(p.read) {
		if p.made, err = st.source.Current(ctx); err != nil {
			return err
		}
	}
	st.events.plan, st.events.stale = p, false
	clear(st.events.layouts)
	return nil
}

// Followed is a table whose changes capture follows.
type Followed struct {
	Table string
	// Via says how a changed row leads to videos.
	Via string
}

// Followed lists the tables that capture follows, each once for each way in which it leads to videos.
func (s *Source) Followed(ctx context.Context) (all []Followed, err error) {
	p, err := s.newPlan(ctx)
	if err != nil {
		return nil, err
	}
	for _, table := range p.followed() {
		var ways []string
		if p.joined == nil && s.patterns.match(table.Database, table.Table) {
			ways = append(ways, "its rows are the videos")
		} else if p.joined != nil {
			for _, n := range p.joined.Nodes {
				if n.Table == table && !slices.Contains(ways, n.Via()) {
					ways = append(ways, n.Via())
				}
			}
		}
		if len(ways) == 0 {
			ways = append(ways, "the cascade of a foreign key")
		}
		for _, via := range ways {
			all = append(all, Followed{table.String(), via})
		}
	}
	return all, nil
}
