package videos

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"unicode/utf8"
)

// lookup follows a dotted name into nested objects. A key that equals the whole name, dots included, is preferred.
func lookup(row map[string]any, name string) any {
	if value, ok := row[name]; ok {
		return value
	}
	head, rest, ok := strings.Cut(name, ".")
	if !ok {
		return nil
	}
	var inner map[string]any // stays nil, and so has no fields, unless the value is an object
	switch value := row[head].(type) {
	case error:
		return value
	case map[string]any:
		inner = value
	case json.RawMessage:
		inner, _ = members(value)
	case string:
		inner, _ = members([]byte(value))
	}
	return lookup(inner, rest)
}

// members splits a JSON object and leaves its values as written.
func members(object []byte) (map[string]any, error) {
	var raw map[string]json.RawMessage
	if err := json.Unmarshal(object, &raw); err != nil {
		return nil, err
	}
	row := make(map[string]any, len(raw))
	for name, value := range raw {
		row[name] = value
	}
	return row, nil
}

// DecodeExact decodes the first JSON value in text, and ignores anything after it. Each number becomes
// a json.Number, so that no digit is lost.
func DecodeExact(text []byte) (value any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&value)
	return value, err
}

// unwrap decodes raw JSON, with exact numbers, and turns the empty string into nil. A value that is an error is returned as one.
func unwrap(value any) (any, error) {
	if err, ok := value.(error); ok {
		return nil, err
	}
	if raw, ok := value.(json.RawMessage); ok {
		if len(raw) == 0 {
			return nil, nil
		}
		var err error
		if value, err = DecodeExact(raw); err != nil || !json.Valid(raw) {
			return nil, errors.New("is not valid JSON")
		}
	}
	if text, ok := value.(string); ok {
		if text == "" {
			return nil, nil
		}
		if !utf8.ValidString(text) {
			return nil, errors.New("is not valid UTF-8")
		}
	}
	return value, nil
}

// depth returns how deeply JSON text nests its objects and arrays.
func depth(text []byte) int {
	level, deepest, quoted := 0, 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '{' || c == '[':
			level++
			deepest = max(deepest, level)
		case c == '}' || c == ']':
			level--
		}
	}
	return deepest
}
