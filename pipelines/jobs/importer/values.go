package importer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"freshet/sources/files"
	"freshet/sources/videos"
)

// This file reads one value of a feature. columns.go decides which type a CSV column has.

// kind is the type of a feature's value.
type kind int

// The kinds. If a column has as many cells of one as of another, it is of the earlier.
const (
	number kind = iota
	boolean
	list
	object
	text
	noValue
)

var kindNames = [noValue]string{"number", "boolean", "list", "object", "text"}

// maxDepth bounds how deeply a value nests its lists and objects.
const maxDepth = 8

var (
	// decimal captures a number's minus sign, whole part, decimal mark, fraction and exponent.
	decimal = regexp.MustCompile(`^(?:\+|(-))?(0|[1-9]\d*)?(?:([.,])(\d*))?([eE][+-]?\d+)?$`)
	// code matches digits that would lose something as a number, such as a postcode or a telephone number.
	code = regexp.MustCompile(`^(?:0\d+|\+\d{7,})$`)
	// Outside a column of text, absent is what programs write for no value. JSON cannot hold the infinite numbers.
	absent   = []string{"", "null", "nan", "n/a", "#n/a", "na", "<na>", "none", "nat", "-"}
	infinite = []string{"inf", "-inf", "+inf", "infinity", "-infinity", "+infinity"}
)

// kindOf returns the kind of a JSON value.
func kindOf(value []byte) kind {
	switch value[0] {
	case 'n':
		return noValue
	case 't', 'f':
		return boolean
	case '[':
		return list
	case '{':
		return object
	case '"':
		return text
	}
	return number
}

// checkValue refuses valid JSON that a ranker's parser could not read.
func checkValue(value []byte) error {
	depth, quoted := 0, false
	for i := 0; i < len(value); i++ {
		switch c := value[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++
		case quoted:
		case c == '[' || c == '{':
			depth++
			if depth > maxDepth {
				return fmt.Errorf("is nested more than %d deep", maxDepth)
			}
		case c == ']' || c == '}':
			depth--
		case '0' <= c && c <= '9':
			digits := value[i : len(value)-len(bytes.TrimLeft(value[i:], "0123456789.eE+-"))]
			if _, err := strconv.ParseFloat(string(digits), 64); err != nil {
				return fmt.Errorf("has the number %.60s, which is too large for 64 bits", digits)
			}
			i += len(digits) - 1
		}
	}
	return nil
}

// reading is what a cell would be in a column that is not text.
type reading struct {
	kind kind
	// json is the value. A number has it if the decimal mark is a point, and has withComma if the mark is a comma.
	json, withComma string
	// err is why a cell that looks like its kind cannot be read.
	err error
}

func readCell(cell string) reading {
	cell = files.UnwrapText(cell)
	if point, comma := readNumber(cell); point != "" || comma != "" {
		return reading{kind: number, json: point, withComma: comma}
	}
	switch lower := strings.ToLower(cell); {
	case slices.Contains(absent, lower):
		return reading{kind: noValue, json: "null"}
	case lower == "true" || lower == "false":
		return reading{kind: boolean, json: lower}
	case slices.Contains(infinite, lower):
		return reading{kind: number, err: fmt.Errorf("is %s, which JSON cannot hold", cell)}
	case (cell[0] == '[' || cell[0] == '{' && cell != "{}") && json.Valid([]byte(cell)): // {} is Postgres's empty array
		return reading{kind: kindOf([]byte(cell)), json: cell}
	}
	return readList(cell)
}

// readNumber returns a cell as a JSON number under each decimal mark, or "" if it is none. Its digits are kept.
func readNumber(cell string) (point, comma string) {
	if cell == "" || !strings.Contains("+-.,0123456789", cell[:1]) || code.MatchString(cell) {
		return "", ""
	}
	plain, mark := plainNumber(cell)
	if plain != "" && mark == "" {
		return plain, plain
	}
	point, comma = files.Ungrouped(cell)
	switch {
	case mark == ".":
		point = plain
	case mark == ",":
		comma = plain
	case !json.Valid([]byte(point)) && !json.Valid([]byte(comma)): // it has leading zeros
		return "", ""
	}
	return point, comma
}

// plainNumber returns a number that has no grouping as JSON, and its decimal mark if it has one.
func plainNumber(cell string) (number, mark string) {
	m := decimal.FindStringSubmatch(cell)
	if m == nil || m[2] == "" && m[4] == "" {
		return "", ""
	}
	sign, whole, fraction, exponent := m[1], m[2], m[4], m[5]
	if whole == "" {
		whole = "0"
	}
	if fraction != "" {
		whole += "." + fraction
	}
	return sign + whole + exponent, m[3]
}

// readList reads a list that is not JSON. A cell that is no list is text.
func readList(cell string) reading {
	if numbers, ok := readVector(cell); ok {
		return numbers
	}
	items, isList, err := videos.WrittenList(cell)
	if !isList && err == nil {
		return reading{kind: text}
	}
	encoded, _ := json.Marshal(append([]any{}, items...)) // they are strings
	return reading{kind: list, json: string(encoded), err: err}
}

// readVector reads a list of numbers as NumPy, Python, Postgres or R writes it. No item is ever dropped, since that would move the others.
func readVector(cell string) (r reading, ok bool) {
	cell = strings.TrimPrefix(cell, "c")
	if cell == "" || !strings.Contains("[{(", cell[:1]) {
		return r, false
	}
	body, closed := strings.CutSuffix(cell[1:], map[byte]string{'[': "]", '{': "}", '(': ")"}[cell[0]])
	items := strings.Fields(body)
	if strings.Contains(body, ",") {
		items = strings.Split(strings.TrimRight(body, ", "), ",")
	}
	if len(items) == 0 || len(items) == 1 && cell[0] == '(' && !strings.Contains(body, ",") { // (5) is an accountant's -5
		return r, false
	}
	for i, item := range items {
		item = strings.TrimSpace(item)
		items[i], _ = plainNumber(item)
		switch lower := strings.ToLower(item); {
		case items[i] != "":
		case item != "" && slices.Contains(absent, lower):
			items[i] = "null"
		case item == "...":
			r.err = errors.New("is a list that was printed with ... in place of some numbers; export all of it, for example with tolist()")
		case item == "" || slices.Contains(infinite, lower):
			r.err = fmt.Errorf("is a list that has %.20q among its numbers", item)
		default:
			return reading{}, false
		}
	}
	if !closed {
		r.err = errors.New("is a list that is cut short; put quotes around a cell that holds the delimiter")
	}
	r.kind, r.json = list, "["+strings.Join(items, ",")+"]"
	return r, true
}
