package search

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"

	"freshet/sinks/index"
)

// segments has the JSON of each segment's counts or rates, by dimension and value. Each is indexed as one term.
// A field for each figure would give a document up to 2,000 fields, and bleve pays for every one in every batch.
type segments map[string]map[string]json.RawMessage

// keyReader returns the bleve field that holds f, and a function that finds f's key in one of that field's terms.
func keyReader(f index.Field) (field string, read func(term []byte) (key int64, ok bool)) {
	path := strings.Split(f.Name, ".")
	if path[0] != index.ByField && path[0] != index.ByRatesField {
		return f.Name, func(term []byte) (int64, bool) { return keyOf(term), true }
	}
	horizon, name := []byte(`"`+path[3]+`":{`), []byte(`"`+path[4]+`":`)
	return strings.Join(path[:3], "."), func(term []byte) (int64, bool) {
		_, figures, _ := bytes.Cut(term, horizon)
		figures, _, _ = bytes.Cut(figures, []byte("}"))
		_, number, _ := bytes.Cut(figures, name)
		number, _, _ = bytes.Cut(number, []byte(","))
		if f.Type == index.Double {
			n, err := strconv.ParseFloat(string(number), 64)
			return index.DoubleKey(n), err == nil
		}
		n, err := strconv.ParseInt(string(number), 10, 64)
		return n, err == nil
	}
}
