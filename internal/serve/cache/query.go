package cache

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"freshet/internal/wire"
	"freshet/sinks/index"
)

// key identifies a query in one deployment. It is a digest, so no user's text reaches Redis or the disk.
type key [16]byte

// Query is a search in the form that the cache takes. It may be kept, and used concurrently.
type Query struct {
	search index.Query
	key    key
}

// Prepare checks a query. Its errors are written for the user who sent it. q.At is not used: an answer has
// the videos that are available when it is given.
func (c *Cache) Prepare(q index.Query) (*Query, error) {
	query := &Query{search: q}
	if err := query.search.Normalize(c.Schema); err != nil {
		return nil, err
	}
	b := wire.AppendBytes(wire.AppendHeader(make([]byte, 0, 256), firstFormat), c.scope)
	sum := sha256.Sum256(appendKey(b, &query.search, c.Schema))
	query.key = key(sum[:len(key{})])
	return query, nil
}

// appendKey encodes all that the answer to q depends on. Processes of different releases share keys in
// Redis, so the first part is fixed, and whatever it lacks is added only if the query depends on it.
func appendKey(b []byte, q *index.Query, s index.Schema) []byte {
	for _, list := range [][]string{q.Tags, q.Authors, words(q.Text), q.Fields, {q.Sort}} {
		b = appendList(b, list)
	}
	b = binary.AppendVarint(wire.AppendUint(b, q.Limit), q.PublishedAfter.UnixMilli())
	for _, f := range index.Filters {
		if !slices.Contains(inFixedPart, f.Param) && f.IsSet(q) {
			value, _ := json.Marshal(f.In(q)) // Normalize has checked the strings and the times
			b = wire.AppendBytes(wire.AppendBytes(b, f.Param), value)
		}
	}
	add := func(name string, values ...string) { b = appendList(wire.AppendBytes(b, name), values) }
	if q.Filter != nil {
		add("filter", q.Filter.String())
		// Every attr's type counts, since one value that does not fit its type keeps a video from all filters on attrs.
		for _, attr := range slices.Sorted(maps.Keys(s.Filterable)) {
			add("filterable", attr, string(s.Filterable[attr]))
		}
	}
	if s.FoldTags && (len(q.Tags) > 0 || q.Filter != nil) {
		add("fold_tags")
	}
	if len(q.Exclude) > 0 {
		add("exclude", q.Exclude...)
	}
	if q.By != "" {
		add("by", q.By)
	}
	if q.Cursor != "" {
		add("cursor", q.Cursor)
	}
	if q.Sort == index.Relevance {
		add("relevance", q.Text) // the order and the repeats of words may count
	}
	return b
}

func appendList(b []byte, list []string) []byte {
	b = wire.AppendUint(b, len(list))
	for _, value := range list {
		b = wire.AppendBytes(b, value)
	}
	return b
}

var inFixedPart = []string{"tag", "author_id", "q", "published_after"}

// words returns the set of a text's words. It folds only what every engine is sure to ignore:
// their order, repeats, spaces and the case of ASCII letters.
func words(text string) []string {
	all := strings.FieldsFunc(strings.Map(func(r rune) rune {
		if r >= 'A' && r <= 'Z' {
			r += 'a' - 'A'
		}
		return r
	}, text), func(r rune) bool { return r == ' ' })
	slices.Sort(all)
	return slices.Compact(all)
}
