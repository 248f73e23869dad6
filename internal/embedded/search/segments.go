package search

import (
	"bytes"
	"encoding/json"
	"strings"

	"freshet/sinks/index"
)

// segments has the JSON of each segment's counts or rates, by dimension and value. Each is indexed as one term.
// A field for each figure would give a document up to 2,000 fields, and bleve pays for every one in every batch.
type segments map[string]map[string]json.RawMessage

// segmentReader returns the field that holds f and its keyReader, if f is a figure of a segment. Otherwise the reader is nil.
func segmentReader(f index.Field) (field string, _ keyReader) {
	path := strings.Split(f.Name, ".")
	if path[0] != index.ByField && path[0] != index.ByRatesField {
		return "", nil
	}
	horizon, name := []byte(`"`+path[3]+`":{`), []byte(`"`+path[4]+`":`)
	return strings.Join(path[:3], "."), func(term []byte) (int64, bool) {
		_, figures, _ := bytes.Cut(term, horizon)
		figures, _, _ = bytes.Cut(figures, []byte("}"))
		_, rest, _ := bytes.Cut(figures, name)
		return parseKey(rest, f)
	}
}
