package serve

import (
	"bytes"
	"encoding/json"
	"iter"
)

// record is the JSON of one video or event in a request's body.
type record struct {
	// line is where it starts, and element its position in the array that holds it, or 0. Both count from 1.
	line, element int
	text          []byte
}

// lineRecords yields each line that is not blank.
func lineRecords(body []byte) iter.Seq[record] {
	return func(yield func(record) bool) {
		number := 0
		for line := range bytes.Lines(body) {
			number++
			line = bytes.TrimSpace(line)
			if len(line) > 0 && !yield(record{line: number, text: line}) {
				return
			}
		}
	}
}

// eventRecords is lineRecords, except that it yields an array element by element, so that the limits of one record do not
// apply to the array. It also reads a body that is one JSON value over several lines, which is never valid as JSON Lines.
func eventRecords(body []byte) iter.Seq[record] {
	values := lineRecords(body)
	if whole := bytes.TrimSpace(body); bytes.Contains(whole, newline) && json.Valid(whole) {
		first := 1 + bytes.Count(body[:bytes.IndexByte(body, whole[0])], newline)
		values = func(yield func(record) bool) { yield(record{line: first, text: whole}) }
	}
	return func(yield func(record) bool) {
		for value := range values {
			if value.text[0] != '[' || !json.Valid(value.text) {
				if !yield(value) {
					return
				}
			} else if !yieldElements(value, yield) {
				return
			}
		}
	}
}

var newline = []byte("\n")

// yieldElements yields the elements of a valid array, as slices of it, and reports whether yield wants more.
func yieldElements(array record, yield func(record) bool) bool {
	decoder := json.NewDecoder(bytes.NewReader(array.text))
	_, _ = decoder.Token() // the opening bracket
	var size sizeOnly
	line, counted := array.line, 0
	for element := 1; decoder.More() && decoder.Decode(&size) == nil; element++ {
		end := int(decoder.InputOffset())
		start := end - int(size)
		line, counted = line+bytes.Count(array.text[counted:start], newline), start
		if !yield(record{line: line, element: element, text: array.text[start:end]}) {
			return false
		}
	}
	return true
}

// sizeOnly measures a JSON value without copying it.
type sizeOnly int

func (s *sizeOnly) UnmarshalJSON(value []byte) error {
	*s = sizeOnly(len(value))
	return nil
}
