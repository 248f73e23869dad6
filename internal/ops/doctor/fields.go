package doctor

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"freshet/sources/events"
)

const (
	// MaxParts is the most dotted parts that a path may have.
	MaxParts = 8
	// maxEntries is how many of an array's objects Fields.Paths goes into.
	maxEntries = 8
	// maxShared is how many of a record's paths Fields.Paths lists for each event in that record.
	maxShared = 256
)

// Fields has all the values of one event, including those that no mapping reads. The zero Fields has none.
type Fields struct {
	// record has the values around an element of the each array, and shared the paths of those that Paths lists.
	own, record values
	shared      []string
}

// values is a JSON object, flattened by path. A value is an array as encoding/json decodes it, Encoded, or else a string,
// whatever its type in JSON. Null and the empty string are left out.
type values map[string]any

// Encoded stands for a string that holds a JSON object. That object's fields have paths of their own.
type Encoded struct{}

// Paths lists the paths at which the event has a value, in no order.
func (f Fields) Paths() []string {
	paths := slices.AppendSeq(make([]string, 0, len(f.own)+len(f.shared)), maps.Keys(f.own))
	for _, path := range f.shared {
		if f.own[path] == nil {
			paths = append(paths, path)
		}
	}
	return paths
}

// Value returns what a mapping reads under a name, or nil. As in the decoder, all of a name's alternatives are tried in an
// element before any is tried in its record.
func (f Fields) Value(name string) any {
	if value := f.own.first(name); value != nil {
		return value
	}
	return f.record.first(name)
}

// first returns the value of the first of a name's alternatives that is present.
func (v values) first(name string) any {
	if value := v[name]; value != nil || len(v) == 0 {
		return value
	}
	for _, path := range events.Paths(name) {
		if value := v.at(path); value != nil {
			return value
		}
	}
	return nil
}

// at returns the value at a path, which may lead through any entry of an array.
func (v values) at(path string) any {
	if value := v[path]; value != nil {
		return value
	}
	for dot := strings.LastIndexByte(path, '.'); dot >= 0; dot = strings.LastIndexByte(path[:dot], '.') {
		array, _ := v[path[:dot]].([]any)
		index, _, _ := strings.Cut(path[dot+1:], ".")
		if i, err := strconv.Atoi(index); err == nil && i >= 0 && i < len(array) {
			entry := values{}
			entry.add(strconv.Itoa(i), array[i])
			return entry.at(path[dot+1:])
		}
	}
	return nil
}

// Text returns a field's value, or "" if it is absent or an array.
func (f Fields) Text(name string) string {
	text, _ := f.Value(name).(string)
	return text
}

// Number returns a field's value, or 0 if it is not a number above 0.
func (f Fields) Number(name string) float64 {
	if n, err := strconv.ParseFloat(f.Text(name), 64); err == nil && n > 0 && n < 1e300 {
		return n
	}
	return 0
}

// Unfold returns the fields of each event of a JSON record, in the order of events.Place.Element. An element that is
// not an object gives the zero Fields, and so does an empty array.
func Unfold(record []byte, each string) (all []Fields) {
	value := parseJSON(record)
	objects, isArray := value.([]any)
	if !isArray {
		objects = []any{value}
	}
	for _, object := range objects {
		envelope := FieldsOf(object).own
		elements, isArray := envelope.first(each).([]any)
		if !isArray {
			all = append(all, Fields{own: envelope})
			continue
		} else if len(elements) == 0 {
			all = append(all, Fields{})
		}
		for _, array := range events.Paths(each) {
			maps.DeleteFunc(envelope, func(path string, _ any) bool { return Within(path, array) })
		}
		shared := slices.Sorted(maps.Keys(envelope))
		shared = shared[:min(len(shared), maxShared)]
		for _, element := range elements[:min(len(elements), events.MaxEvents)] {
			f := FieldsOf(element)
			if f.own != nil {
				f.record, f.shared = envelope, shared
			}
			all = append(all, f)
		}
	}
	return all
}

// Within reports whether path is outer, or leads through it.
func Within(path, outer string) bool {
	rest, found := strings.CutPrefix(path, outer)
	return found && (rest == "" || rest[0] == '.')
}

// FieldsOf returns the fields of a decoded JSON object or of a string that holds one. Any other value has none.
func FieldsOf(value any) (f Fields) {
	if text, ok := value.(string); ok {
		value = parseJSON([]byte(text))
	}
	if object, ok := value.(map[string]any); ok {
		f.own = values{}
		f.own.addObject("", object)
	}
	return f
}

func (v values) addObject(prefix string, object map[string]any) {
	// Sorted, the key "a.b" comes after the object "a" and so replaces its "b": in a mapping too, the longer key wins.
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if path := prefix + key; key != "" && strings.Count(path, ".") < MaxParts {
			v.add(path, object[key])
		}
	}
}

func (v values) add(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		v.addObject(path+".", value)
	case []any:
		v[path] = value
		for i, entry := range value[:min(len(value), maxEntries)] {
			if object, ok := entry.(map[string]any); ok {
				v.addObject(path+"."+strconv.Itoa(i)+".", object)
			}
		}
	case json.Number:
		v[path] = string(value)
	case bool:
		v[path] = strconv.FormatBool(value)
	case string:
		if inner := parseJSON([]byte(value)); inner != nil {
			v[path] = Encoded{} // replaced below if the string holds an array
			v.add(path, inner)
		} else if value != "" {
			v[path] = value
		}
	}
}

// parseJSON returns the object or the array that text holds, or nil.
func parseJSON(text []byte) (value any) {
	if text = bytes.TrimSpace(text); len(text) == 0 || text[0] != '{' && text[0] != '[' || !json.Valid(text) {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // the text is valid
	return value
}
