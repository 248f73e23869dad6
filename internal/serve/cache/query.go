package cache

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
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

// Prepare checks a query. Its errors are written for the user who sent it.
func (c *Cache) Prepare(q index.Query) (*Query, error) {
	query := &Query{search: q}
	if err := query.search.Normalize(index.Schema{Counters: c.Counters}); err != nil {
		return nil, err
	}
	sum := sha256.Sum256(appendKey(wire.AppendBytes(wire.AppendHeader(make([]byte, 0, 256), entryFormat), c.scope), &query.search))
	query.key = key(sum[:len(key{})])
	return query, nil
}

// appendKey encodes all that the answer to q depends on. Processes of different releases share keys in
// Redis, so the first part is fixed, and any filter that it lacks is added only if the query sets it.
func appendKey(b []byte, q *index.Query) []byte {
	for _, list := range [][]string{q.Tags, q.Authors, words(q.Text), q.Fields, {q.Sort}} {
		b = wire.AppendUint(b, len(list))
		for _, value := range list {
			b = wire.AppendBytes(b, value)
		}
	}
	b = binary.AppendVarint(wire.AppendUint(b, q.Limit), q.PublishedAfter.UnixMilli())
	for _, f := range index.Filters {
		if !slices.Contains(inFixedPart, f.Param) && f.IsSet(q) {
			value, _ := json.Marshal(f.In(q)) // Normalize has checked the strings and the times
			b = wire.AppendBytes(wire.AppendBytes(b, f.Param), value)
		}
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
