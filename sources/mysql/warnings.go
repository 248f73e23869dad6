package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"freshet/sources/mysql/joins"
)

// scanRows is how many rows a scan in the query's plan must cover to be worth a warning. The server scans small tables by choice.
const scanRows = 1000

// Warning is something about a table that does not stop capture, but can leave videos wrong or cost time.
type Warning struct {
	// Check is a short name for the kind of warning.
	Check, Cause, Remedy string
}

const reloadsAfter = "the whole catalogue is read again after "

// Ordinary reports whether the warning describes a common schema rather than a fault: capture stays exact, at the cost of reloads.
func (w Warning) Ordinary() bool { return strings.HasPrefix(w.Cause, reloadsAfter) }

func (w Warning) Error() string { return w.Cause + "; " + w.Remedy }

// warnings checks a plan for missing indexes, scans and cascades that cannot be traced.
func (s *Source) warnings(ctx context.Context, p *plan) (all []Warning, err error) {
	for _, t := range p.tables {
		if t.idKey == unindexedID && !t.Joined() {
			id := t.reads[idColumn].name
			all = append(all, Warning{
				"id_index", fmt.Sprintf("no index of %s starts with %s, so every deleted row has the tables loaded again", t, id),
				fmt.Sprintf("CREATE INDEX video_id ON %s (%s);", t.Quoted(), QuoteName(id)),
			})
		}
	}
	for _, table := range p.hidden {
		all = append(all, Warning{
			"cascade", fmt.Sprintf("this user may not read all of %s, so a cascading foreign key of that table would go unnoticed", table),
			fmt.Sprintf("GRANT SELECT ON %s TO %s;", table.Quoted(), s.account(ctx)),
		})
	}
	for _, table := range p.followed() {
		for _, e := range p.effects[table] {
			if e.Cause != "" && e.Delete && !e.Insert { // keys seldom change, and a lookup that reloads is the user's own choice
				all = append(all, Warning{
					"cascade", reloadsAfter + e.Cause + ", because the binlog leaves out the rows that this changes",
					"if that happens often, make the key ON DELETE RESTRICT and delete the rows that refer to a row first",
				})
			}
		}
	}
	if p.joined == nil {
		return all, nil
	}
	slow := p.joined.missingIndexes()
	if len(slow) == 0 {
		if slow, err = s.scans(ctx, p.tables[0]); err != nil {
			return nil, fmt.Errorf("mysql: explain %s: %w", p.joined.name, err)
		}
	}
	var functions []string
	if len(s.settings.Lookups) == 0 {
		functions, err = s.storedFunctions(ctx, p.joined)
	}
	for _, name := range functions {
		slow = append(slow, Warning{
			"function", fmt.Sprintf("%s calls the stored function %s, and changes to the tables that this reads are not followed", p.joined.name, name),
			"list those tables in mysql.lookups, or write the function out in the query",
		})
	}
	return slices.Concat(slow, all), err
}

// missingIndexes checks both ends of each step: a changed row finds its videos through one, and the query finds the row through the other.
func (j *joined) missingIndexes() (all []Warning) {
	need := func(table joins.Name, columns []string) {
		def := j.definitions[table]
		if slices.ContainsFunc(columns, func(name string) bool { return def.keyOn(name) != unindexedID }) {
			return
		}
		var quoted []string
		for _, name := range slices.Compact(slices.Clone(columns)) {
			quoted = append(quoted, QuoteName(name))
			if d, _ := def.column(name); strings.HasSuffix(d.dataType, "text") || strings.HasSuffix(d.dataType, "blob") {
				quoted[len(quoted)-1] += "(191)"
			}
		}
		w := Warning{
			"lookup_index", fmt.Sprintf("no index of %s starts with %s, so each lookup scans that table", table, strings.Join(columns, " or ")),
			fmt.Sprintf("CREATE INDEX %s ON %s (%s);", QuoteName(fmt.Sprintf("by_%.60s", columns[0])), table.Quoted(), strings.Join(quoted, ", ")),
		}
		if !slices.Contains(all, w) {
			all = append(all, w)
		}
	}
	for _, n := range j.Nodes {
		if n.Root || n.Next != nil {
			need(n.Table, n.Columns)
		}
		if n.Next != nil && !n.Reload {
			need(n.Next.Table, n.NextColumns)
		}
	}
	return all
}

// scans asks the server how it would read two videos, and warns of each large table that it would read whole.
func (s *Source) scans(ctx context.Context, t Table) (all []Warning, err error) {
	ids, _, _, err := t.ids(ctx, s.db, "", nil, 2)
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	query, args := t.joined.restricted(ids)
	err = scan(ctx, s.db, "EXPLAIN FORMAT=TRADITIONAL "+query, args, func(rows *sql.Rows) (bool, error) {
		step, err := byName(rows)
		if count, _ := strconv.Atoi(step["rows"]); count >= scanRows && (step["type"] == "ALL" || step["type"] == "index") && !strings.HasPrefix(step["table"], "<") {
			all = append(all, Warning{
				"query_scan", fmt.Sprintf("to read two videos, the server would scan about %d rows of %s in %s", count, step["table"], t.joined.name),
				"add an index, join columns of one type and collation, or write a correlated subquery in place of a joined one",
			})
		}
		return true, err
	})
	if isDataError(err) { // the server works out some values as it plans, and a bad row must not stop capture
		return nil, nil
	}
	return all, s.Explain(err)
}

// storedFunctions returns the stored functions that a query calls, and that may read tables.
func (s *Source) storedFunctions(ctx context.Context, j *joined) (all []string, err error) {
	if len(j.Functions) == 0 {
		return nil, nil
	}
	var name string
	err = s.each(ctx, []any{&name}, func() {
		if slices.Contains(j.Functions, strings.ToLower(name)) {
			all = append(all, name)
		}
	}, "SELECT DISTINCT routine_name FROM information_schema.routines WHERE routine_type = 'FUNCTION' AND sql_data_access <> 'NO SQL' AND routine_schema <> 'sys'")
	return all, err
}
