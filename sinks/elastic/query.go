package elastic

import (
	"encoding/json"
	"fmt"
	"strconv"

	"freshet/sinks/index"
)

// clauses translates conditions to the query language. Users' values appear only as the values of
// term-level queries and of a match, none of which has a syntax.
func clauses(conditions []index.Condition) []object {
	all := make([]object, len(conditions))
	for i, c := range conditions {
		all[i] = clause(c)
	}
	return all
}

func clause(c index.Condition) object {
	switch path := c.Field.Path(); c.Test {
	case index.All:
		return object{"bool": object{"filter": clauses(c.Children)}}
	case index.Any:
		return anyOf(clauses(c.Children))
	case index.None:
		return object{"bool": object{"must_not": clauses(c.Children)}}
	case index.Exists:
		return object{"exists": object{"field": path}}
	case index.AllWords:
		return object{"match": object{path: object{"query": c.Terms[0], "operator": "and"}}}
	case index.AnyTerm:
		if path == "id" { // id has only doc values, and _id is indexed
			return object{"ids": object{"values": c.Terms}}
		}
		return object{"terms": object{path: c.Terms}}
	default:
		return anyKey(c.Field, c.Spans)
	}
}

func anyOf(clauses []object) object {
	switch len(clauses) {
	case 0:
		return object{"match_none": object{}}
	case 1:
		return clauses[0]
	}
	return object{"bool": object{"should": clauses, "minimum_should_match": 1}}
}

// anyKey puts all the spans of one key into one clause, because the server limits the clauses of a search.
func anyKey(f index.Field, spans []index.Span) object {
	var all []object
	var points []json.RawMessage
	for _, s := range spans {
		low, high := json.RawMessage(f.AppendJSON(nil, s.Low)), json.RawMessage(f.AppendJSON(nil, s.High))
		if s.Low == s.High {
			points = append(points, low)
		} else {
			all = append(all, object{"range": object{f.Path(): object{"gte": low, "lte": high}}})
		}
	}
	if len(points) > 0 {
		all = append(all, object{"terms": object{f.Path(): points}})
	}
	return anyOf(all)
}

func order(p *index.Plan) []object {
	direction := "desc"
	if p.Ascending {
		direction = "asc"
	}
	unmapped := index.Long
	if p.Sort.Type == index.Double {
		unmapped = index.Double
	}
	var missing any = "_last"
	if p.Sort.Type == index.Date {
		// With _last, the server skips a shard that has no dates once others have filled the page, even with undated videos.
		missing = int64(index.NoKey)
	}
	return []object{{p.Sort.Path(): object{"order": direction, "missing": missing, "unmapped_type": unmapped}}, {"id": "asc"}}
}

// noDouble is the sort value of a document that lacks a double. For an integer or a date it is index.NoKey.
const noDouble = `"-Infinity"`

// sortValues returns a position as search_after takes it.
func sortValues(f index.Field, at *index.Position) []any {
	switch {
	case f.Type != index.Double:
		return []any{at.Key, at.ID}
	case at.Key == index.NoKey:
		return []any{json.RawMessage(noDouble), at.ID}
	}
	return []any{f.Number(at.Key), at.ID}
}

// position is the inverse of sortValues.
func (h *hit) position(f index.Field) (at index.Position, err error) {
	at = index.Position{Key: index.NoKey, ID: h.ID}
	switch {
	case len(h.Sort) == 0 || string(h.Sort[0]) == noDouble:
	case f.Type == index.Double:
		var n float64
		n, err = strconv.ParseFloat(string(h.Sort[0]), 64)
		at.Key = index.DoubleKey(n)
	default:
		at.Key, err = strconv.ParseInt(string(h.Sort[0]), 10, 64)
	}
	if err != nil {
		return at, fmt.Errorf("the sort value of %q: %w", h.ID, err)
	}
	return at, nil
}
