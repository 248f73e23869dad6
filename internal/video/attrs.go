package video

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Type is the type of a value that a filter can test.
type Type string

// The types, spelled as in the setting videos.filterable.
const (
	Keyword Type = "keyword"
	Numeric Type = "number"
	Boolean Type = "boolean"
	Time    Type = "time"
)

// Value is one value of a Type. A keyword is in Text. The others are in Number: a boolean as 0 or 1,
// and a time in epoch milliseconds.
type Value struct {
	Text   string
	Number float64
}

// Filterable has the type of each attr that a filter may name.
type Filterable map[string]Type

// maxFilterable keeps the fields of an index, and the work for each document, small.
const maxFilterable = 64

// attrName is what can follow "attrs." in a filter, and be the name of a field in every index.
var attrName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,63}$`)

// Validate reports the first name or type that cannot be used.
func (f Filterable) Validate() error {
	if len(f) > maxFilterable {
		return fmt.Errorf("it has %d attrs; the limit is %d", len(f), maxFilterable)
	}
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if !attrName.MatchString(name) {
			return fmt.Errorf("a filter cannot name %.80q; use up to 64 ASCII letters, digits and underscores, with no digit first, "+
				"and give the source's own name in videos.attrs", name)
		}
		if !slices.Contains([]Type{Keyword, Numeric, Boolean, Time}, f[name]) {
			return fmt.Errorf("%s has the type %.40q; use keyword, number, boolean or time, for a list of them too", name, f[name])
		}
	}
	return nil
}

// Values returns a video's values for each filterable attr that has any. A list gives several values, and null
// or an empty text gives none. If a value does not fit its type, the error names the attr.
func (f Filterable) Values(attrs json.RawMessage) (map[string][]Value, error) {
	if len(f) == 0 || len(attrs) == 0 {
		return nil, nil
	}
	var members map[string]any
	decoder := json.NewDecoder(bytes.NewReader(attrs))
	decoder.UseNumber()
	if err := decoder.Decode(&members); err != nil {
		return nil, fmt.Errorf("attrs: %w", err)
	}
	all := make(map[string][]Value, len(f))
	for name, t := range f {
		items, isList := members[name].([]any)
		if !isList {
			items = []any{members[name]}
		}
		for _, item := range items {
			if item == nil || item == "" {
				continue
			}
			value, ok := t.Read(item)
			if !ok {
				return nil, fmt.Errorf("attrs.%s has the value %.64q, which is not a %s as videos.filterable says", name, fmt.Sprint(item), t)
			}
			all[name] = append(all[name], value)
		}
	}
	return all, nil
}

// Read converts a string, a json.Number or a bool to the type. A time is RFC 3339, a date, or epoch milliseconds.
func (t Type) Read(item any) (Value, bool) {
	switch item.(type) {
	case string, json.Number, bool:
	default:
		return Value{}, false
	}
	text := fmt.Sprint(item)
	if t == Keyword {
		return Value{Text: text}, len(text) <= MaxTagBytes
	}
	text = strings.TrimSpace(text)
	if t == Boolean {
		is, err := strconv.ParseBool(text)
		if is {
			return Value{Number: 1}, true
		}
		return Value{}, err == nil
	}
	n, err := strconv.ParseFloat(text, 64)
	if t == Numeric {
		return Value{Number: n + 0}, err == nil && !math.IsNaN(n) && !math.IsInf(n, 0) // adding 0 turns -0 into 0
	} else if err == nil {
		return Value{Number: math.Floor(n) + 0}, n >= MinEpochMS && n <= MaxEpochMS
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.Parse(layout, text); err == nil {
			return Value{Number: float64(at.UnixMilli())}, true
		}
	}
	return Value{}, false
}
