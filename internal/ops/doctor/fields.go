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
	// maxParts is the most dotted parts that a mapping's name may have.
	maxParts = 8
	// maxEntries is how many of an array's objects get names, such as contexts.0.id.
	maxEntries = 8
	// maxShared bounds the fields that each element of an array takes from its record.
	maxShared = 256
)

// Fields has an event's values by the dotted names that a mapping would give them. A value is a string, whatever its
// type in JSON, an array as encoding/json decodes it, or Encoded. Null and the empty string are left out.
type Fields map[string]any

// Encoded stands for a string that holds a JSON object. That object's fields have names of their own.
type Encoded struct{}

// Drop removes a field and all that is below it.
func (f Fields) Drop(name string) {
	below := name + "."
	maps.DeleteFunc(f, func(other string, _ any) bool { return other == name || strings.HasPrefix(other, below) })
}

// Text returns a field's value, or "" if it is absent or an array.
func (f Fields) Text(name string) string {
	text, _ := f[name].(string)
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
// not an object gives nil, and so does an empty array.
func Unfold(record []byte, each string) (all []Fields) {
	value := parseJSON(record)
	objects, isArray := value.([]any)
	if !isArray {
		objects = []any{value}
	}
	for _, object := range objects {
		envelope := FieldsOf(object)
		elements, isArray := envelope[each].([]any)
		if !isArray {
			all = append(all, envelope)
			continue
		} else if len(elements) == 0 {
			all = append(all, nil)
		}
		envelope.Drop(each)
		shared := slices.Sorted(maps.Keys(envelope))
		for _, element := range elements[:min(len(elements), events.MaxEvents)] {
			own := FieldsOf(element)
			for _, name := range shared[:min(len(shared), maxShared)] {
				if own != nil && own[name] == nil {
					own[name] = envelope[name]
				}
			}
			all = append(all, own)
		}
	}
	return all
}

// FieldsOf returns the fields of a decoded JSON object or of a string that holds one, and nil for any other value.
func FieldsOf(value any) Fields {
	if text, ok := value.(string); ok {
		value = parseJSON([]byte(text))
	}
	object, ok := value.(map[string]any)
	if !ok {
		return nil
	}
	f := Fields{}
	f.addObject("", object)
	return f
}

func (f Fields) addObject(prefix string, object map[string]any) {
	// In this order a key with a dot comes after the nested object that has the same name, and wins as it does in a mapping.
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if name := prefix + key; key != "" && strings.Count(name, ".") < maxParts {
			f.add(name, object[key])
		}
	}
}

func (f Fields) add(name string, value any) {
	switch v := value.(type) {
	case map[string]any:
		f.addObject(name+".", v)
	case []any:
		f[name] = v
		for i, entry := range v[:min(len(v), maxEntries)] {
			if object, ok := entry.(map[string]any); ok {
				f.addObject(name+"."+strconv.Itoa(i)+".", object)
			}
		}
	case json.Number:
		f[name] = string(v)
	case bool:
		f[name] = strconv.FormatBool(v)
	case string:
		if inner := parseJSON([]byte(v)); inner != nil {
			f[name] = Encoded{} // an array takes its place
			f.add(name, inner)
		} else if v != "" {
			f[name] = v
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
