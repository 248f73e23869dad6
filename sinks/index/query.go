package index

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"freshet/internal/video"
	"freshet/internal/wire"
)

// Limits on a Query.
const (
	// MaxLimit is the most items that one search returns.
	MaxLimit        = 5000
	MaxQueryTags    = 256
	MaxQueryAuthors = 1000
	// MaxTextBytes keeps the words of a query under Elasticsearch's limit of 1,024 clauses.
	MaxTextBytes = 512
)

var fieldNames = func() (names []string) {
	for _, f := range video.Fields {
		names = append(names, f.Name)
	}
	return append(names, "stats", "rates")
}()

// FieldNames returns the top-level fields of a document, in its order.
func FieldNames() []string { return slices.Clone(fieldNames) }

// Normalize checks q and puts it in its one canonical form, so that equivalent queries are equal.
// Its errors are written for the user who sent the query. The slices that q came with are not changed.
func (q *Query) Normalize(s Schema) error {
	counters := s.Counters
	if q.Sort == "" {
		q.Sort = DefaultSort
	}
	if !isSortKey(q.Sort, counters) {
		return fmt.Errorf("unknown sort %.64q; use one of %s", q.Sort, strings.Join(SortKeys(counters), ", "))
	}
	if q.Limit < 1 || q.Limit > MaxLimit {
		return fmt.Errorf("limit is %d; use 1 to %d", q.Limit, MaxLimit)
	}
	for _, f := range Filters {
		if err := f.normalize(q); err != nil {
			return err
		}
	}
	for _, field := range q.Fields {
		if !slices.Contains(fieldNames, field) {
			return fmt.Errorf("unknown field %.64q; use any of %s", field, strings.Join(fieldNames, ", "))
		}
	}
	if len(q.Fields) > 0 {
		q.Fields = sortedSet(append([]string{"id"}, q.Fields...))
	}
	if len(q.Fields) == 0 || len(q.Fields) == len(fieldNames) {
		q.Fields = nil
	}
	return nil
}

func sortedSet(values []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(values)))
}

// Project returns a document with only the given top-level fields, their values untouched.
// No fields means all of them.
func Project(document []byte, fields []string) (json.RawMessage, error) {
	if len(fields) == 0 {
		return document, nil
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(document, &members); err != nil {
		return nil, fmt.Errorf("read a stored document: %w", err)
	}
	b := []byte{'{'}
	for _, name := range fieldNames {
		if value, ok := members[name]; ok && slices.Contains(fields, name) {
			if len(b) > 1 {
				b = append(b, ',')
			}
			b = append(append(wire.AppendJSONString(b, name), ':'), value...)
		}
	}
	return append(b, '}'), nil
}
