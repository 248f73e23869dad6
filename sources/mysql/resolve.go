package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"freshet/sources/mysql/joins"
)

const (
	// fewRows is the most rows that one step of a small change may find, and fewKeys the most keys that all the steps
	// of a batch's small changes may give. Changes beyond these limits are read beside the stream.
	fewRows = 500
	fewKeys = 4 * fewRows
	// maxSplits bounds the queries that one batch spends on telling its small changes from its large ones.
	maxSplits = 24
	// manyKeys is the most keys that large changes may give. Beyond it, reading every video is no slower and takes less memory.
	manyKeys = 1 << 20
)

// ErrTooMany means that changes affect so many videos that the whole catalogue should be read instead.
var ErrTooMany = errors.New("too many videos have changed to list them")

// resolver follows keys to the ids of videos, through the tables as they are now. If a row on the way has changed
// since, that change has an event of its own, which leads on from there.
type resolver struct {
	plan *plan
	on   Querier
	// keys are those that have yet to be followed, and ids the result.
	keys keySet
	ids  map[string]bool
	// found counts the keys and ids that steps have given.
	found int
	// many, if not nil, takes the keys that lead to too many rows for a small change.
	many   *keySet
	splits int
}

// run follows all the keys. It takes the furthest node first, so that keys which meet on the way share their queries.
func (r *resolver) run(ctx context.Context) error {
	for len(r.keys) > 0 {
		n := slices.MaxFunc(slices.Collect(maps.Keys(r.keys)), func(a, b *joins.Node) int { return cmp.Compare(a.Steps(), b.Steps()) })
		keys := r.keys[n]
		delete(r.keys, n)
		if n.Root {
			maps.Copy(r.ids, keys)
			continue
		}
		size := lookupIDs
		if n.Lookup != "" {
			size = 1
		}
		for some := range slices.Chunk(slices.Sorted(maps.Keys(keys)), size) {
			if err := r.follow(ctx, n, some); err != nil {
				return fmt.Errorf("find the videos of changed rows of %s: %w", n.Table, err)
			}
		}
	}
	return nil
}

// follow takes some keys one step on. If they find too many rows for a small change, it halves them until it has the keys that do.
func (r *resolver) follow(ctx context.Context, n *joins.Node, keys []string) error {
	limit := manyKeys - r.found
	if r.many != nil {
		limit = min(fewRows, fewKeys-r.found)
	}
	next, err := r.step(ctx, n, keys, limit+1)
	// The event keeps a value that the server refuses, even after its row is mended. Such a key may lead to any video.
	refused := isDataError(err)
	switch {
	case err != nil && !refused:
		return err
	case !refused && len(next) <= limit:
		r.found += len(next)
		for _, key := range next {
			if key != "" && n.Next != nil {
				r.keys.add(n.Next, key)
			} else if key != "" {
				r.ids[key] = true
			}
		}
	case r.many == nil:
		return ErrTooMany
	case len(keys) > 1 && r.splits < maxSplits:
		r.splits++
		if err := r.follow(ctx, n, keys[:len(keys)/2]); err != nil {
			return err
		}
		return r.follow(ctx, n, keys[len(keys)/2:])
	default:
		for _, key := range keys {
			r.many.add(n, key)
		}
	}
	return nil
}

// step returns the key at the next node, or the id, for each of the first rows that some keys lead to.
func (r *resolver) step(ctx context.Context, n *joins.Node, keys []string, limit int) (next []string, err error) {
	from, err := r.plan.columnDefs(n.Table, n.Columns)
	if err != nil {
		return nil, err
	} else if n.Lookup != "" {
		return r.lookUp(ctx, n, from, keys[0], limit)
	}
	to, err := r.plan.columnDefs(n.Next.Table, slices.Concat(n.NextColumns, n.Next.Columns))
	if err != nil {
		return nil, err
	}
	for i := range from {
		from[i] = comparedAs(from[i], to[i])
	}
	condition, args := matching(n.NextColumns, from, keys)
	if len(args) == 0 {
		return nil, nil
	}
	list, columns := []string{"1"}, []*column{} // the 1 is for a lookup that takes no columns
	for _, d := range to[len(from):] {
		list, columns = append(list, d.asLogged()), append(columns, d.keyColumn())
	}
	cells, dest := newCells(len(list))
	err = Each(ctx, r.on, dest, func() { next = append(next, keyAt(n.Next, columns, cells[1:])) },
		"SELECT "+strings.Join(list, ", ")+" FROM "+n.Next.Table.Quoted()+" WHERE "+condition+" LIMIT "+strconv.Itoa(limit), args...)
	return next, err
}

// lookUp runs the user's lookup for one key.
func (r *resolver) lookUp(ctx context.Context, n *joins.Node, types []columnDef, key string, limit int) (ids []string, err error) {
	args := arguments(types, key)
	if args == nil {
		return nil, nil
	}
	for i, arg := range args {
		if text, ok := arg.(string); ok && types[i].isBytes() {
			args[i], _ = hex.DecodeString(text) // keyPart has encoded it
		}
	}
	var value cell
	var c *column
	err = scan(ctx, r.on, limited(n.Lookup, limit), args, func(rows *sql.Rows) (bool, error) {
		if c == nil {
			result, err := rows.ColumnTypes()
			if err != nil {
				return false, err
			}
			c = &column{kind: resultKind(result[0])}
		}
		err := rows.Scan(&value)
		ids = append(ids, c.id(value))
		return true, err
	})
	return ids, err
}

// limited returns the first rows of a user's SELECT.
func limited(query string, limit int) string {
	return "SELECT * FROM (" + query + "\n) AS lookup LIMIT " + strconv.Itoa(limit)
}

func (p *plan) columnDefs(table joins.Name, names []string) (all []columnDef, err error) {
	for _, name := range names {
		d, ok := cmp.Or(p.definitions[table], &definition{}).column(name)
		if !ok {
			return nil, fmt.Errorf("this user may not read %s.%s; run GRANT SELECT ON %s", table, name, table.Quoted())
		}
		all = append(all, d)
	}
	return all, nil
}
