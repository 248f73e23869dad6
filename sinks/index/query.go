package index

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/sinks/index/filter"
)

// Limits on a Query.
const (
	// MaxLimit is the most items that one search returns.
	MaxLimit        = 5000
	MaxQueryTags    = 256
	MaxQueryAuthors = 1000
	// MaxExcluded bounds Exclude.
	MaxExcluded = 5000
	// maxRangeValues bounds the values of a filter that each become a clause in Elasticsearch.
	maxRangeValues = 200
	// MaxTextBytes keeps the words of a query under Elasticsearch's limit of 1,024 clauses.
	MaxTextBytes = 512
)

var fieldNames = func() (names []string) {
	for _, f := range video.Fields {
		names = append(names, f.Name)
	}
	return append(names, "stats", "rates")
}()

// allFields are those that a Query can ask for, in a document's order.
var allFields = slices.Concat(fieldNames, segmentFields)

// FieldNames returns the top-level fields that a Query with no Fields gets, in a document's order.
func FieldNames() []string { return slices.Clone(fieldNames) }

// Normalize checks q and puts it in its one canonical form, so that equivalent queries are equal.
// Its errors are written for the user who sent the query. The slices that q came with are not changed.
func (q *Query) Normalize(s Schema) error {
	if q.Sort == "" {
		q.Sort = DefaultSort
	}
	if err := cmp.Or(s.checkSort(q.Sort), q.normalizeBy(s)); err != nil {
		return err
	}
	if q.Limit < 1 || q.Limit > MaxLimit {
		return fmt.Errorf("limit is %d; use 1 to %d", q.Limit, MaxLimit)
	}
	for _, f := range Filters {
		if err := f.normalize(q); err != nil {
			return err
		}
	}
	if q.Sort == Relevance && q.Text == "" {
		return fmt.Errorf("sort=%s needs q, the words to look for in titles", Relevance)
	}
	if s.FoldTags {
		q.foldTags()
	}
	if _, err := q.decodeCursor(); err != nil {
		return err
	}
	q.At = q.At.UTC().Truncate(time.Millisecond)
	return cmp.Or(excluded.normalize(q), video.CheckTime("the time of the search", q.At), s.checkFilter(q.Filter), q.normalizeFields(s))
}

func (s Schema) checkSort(sort string) error {
	if sort == Relevance || s.isSortKey(sort) {
		return nil
	}
	hint := ""
	if settings := s.settingsFor(sort); settings != "" {
		hint = ", which needs " + settings
	}
	return fmt.Errorf("unknown sort %.64q%s; use one of %s, or %s with q", sort, hint, strings.Join(SortKeys(s.Counters, s.Features), ", "), Relevance)
}

// excluded is Exclude, which has the checks of a list in Filters.
var excluded = Filter{Param: "exclude", MaxValues: MaxExcluded, MaxBytes: video.MaxIDBytes, In: func(q *Query) any { return &q.Exclude }}

// foldTags keeps the spelling of a tag that folding would make too long to be normalized again. Plan folds that one.
func (q *Query) foldTags() {
	folded := slices.Clone(q.Tags)
	for i, tag := range folded {
		if tag := FoldTag(tag); len(tag) <= video.MaxTagBytes {
			folded[i] = tag
		}
	}
	q.Tags = sortedSet(folded)
}

// checkFilter refuses a filter that was parsed under another schema, or that would be too large a search.
func (s Schema) checkFilter(root *filter.Node) error {
	ranges := 0
	var check func(*filter.Node) error
	check = func(n *filter.Node) error {
		for _, child := range n.Children {
			if err := check(child); err != nil {
				return err
			}
		}
		attr, isAttr := strings.CutPrefix(n.Name, filter.AttrPrefix)
		switch {
		case n.Name == "" || isAttr && s.Filterable[attr] == n.Type:
			return nil
		case isAttr:
			return fmt.Errorf("filter: videos.filterable does not list %.64q as a %s", attr, n.Type)
		case !slices.Contains(fieldNames, n.Name) && !s.isSortKey(n.Name):
			return fmt.Errorf("filter: unknown name %.64q", n.Name)
		}
		for _, value := range n.Values {
			if n.Type == video.Time || math.Abs(value.Number) >= 1<<53 {
				ranges++
			}
		}
		if ranges > maxRangeValues {
			return fmt.Errorf("filter has too many times and numbers past 2^53; the limit is %d", maxRangeValues)
		}
		return nil
	}
	if root == nil {
		return nil
	}
	return check(root)
}

func (q *Query) normalizeFields(s Schema) error {
	known := fieldNames
	if len(s.Features.Dimensions) > 0 {
		known = allFields
	}
	for _, field := range q.Fields {
		if slices.Contains(known, field) {
			continue
		}
		hint := ""
		if slices.Contains(segmentFields, field) {
			hint = ", which needs stats.dimensions"
		}
		return fmt.Errorf("unknown field %.64q%s; use any of %s", field, hint, strings.Join(known, ", "))
	}
	if len(q.Fields) > 0 {
		q.Fields = sortedSet(append([]string{"id"}, q.Fields...))
	}
	if len(q.Fields) == 0 || len(q.Fields) == len(fieldNames) && !q.wantsSegments() {
		q.Fields = nil
	}
	return nil
}

func (q *Query) wantsSegments() bool {
	return slices.Contains(q.Fields, ByField) || slices.Contains(q.Fields, ByRatesField)
}

func sortedSet(values []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(values)))
}

// Project returns a document with only the given top-level fields, their values untouched but for
// the keys of segments, which are unescaped. No fields means FieldNames.
func Project(document []byte, fields []string) (json.RawMessage, error) {
	if len(fields) == 0 {
		return itemOf(document), nil
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(document, &members); err != nil {
		return nil, fmt.Errorf("read a stored document: %w", err)
	}
	b := []byte{'{'}
	for _, name := range allFields {
		if value, ok := members[name]; ok && slices.Contains(fields, name) {
			if len(b) > 1 {
				b = append(b, ',')
			}
			b = append(wire.AppendJSONString(b, name), ':')
			if slices.Contains(segmentFields, name) {
				b = appendUnescaped(b, value)
			} else {
				b = append(b, value...)
			}
		}
	}
	return append(b, '}'), nil
}
