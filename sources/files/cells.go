package files

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"freshet/internal/wire"
	"freshet/sources/decimals"
)

// ErrAmbiguous marks a number such as 1.234 that needs a decimal mark to be read. It fails the whole
// file, because rejecting only such rows would drop exactly the values from 1,000 to 999,999.
var ErrAmbiguous = errors.New("ambiguous number")

var (
	// These match numbers with a decimal point and a decimal comma, and capture the whole part and the fraction.
	withPoint = regexp.MustCompile(`^([+-]?(?:\d+|[1-9]\d{0,2}(?:[,'’ \x{a0}\x{202f}]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3}))(?:\.(\d+))?$`)
	withComma = regexp.MustCompile(`^([+-]?(?:\d+|[1-9]\d{0,2}(?:[.'’ \x{a0}\x{202f}]\d{3})+))(?:,(\d+))?$`)
	// exactNumber matches a number that keeps its spelling as a JSON number, unlike 007, 1.10 or a long id.
	exactNumber = regexp.MustCompile(`^-?(?:0|[1-9]\d{0,14})(?:\.\d{0,14}[1-9])?$`)
	// scientific captures the first digit, the further digits and the exponent.
	scientific = regexp.MustCompile(`^([1-9])(?:[.,](\d+))?[eE]\+(\d{1,3})$`)
)

// clean returns a cell without its formatting, or "" if the cell means "no value". Text that it does not
// recognise is returned unchanged, for the record's decoder to accept or reject.
func clean(cell string, kind Kind, decimalMark string) (string, error) {
	if allDigits(cell) {
		return cell, nil
	}
	if cell == `\N` || cell == "NULL" { // database exports
		return "", nil
	}
	if kind == Text || kind == JSON || kind == Value {
		return cell, nil
	}
	cell = UnwrapText(cell)
	lower := strings.ToLower(cell)
	switch lower {
	case "null", "nan", "n/a", "#n/a":
		return "", nil
	}
	if kind == ID || kind == IDs {
		return cleanID(cell, decimalMark)
	}
	switch lower {
	case "na", "none", "nat", "-":
		return "", nil
	case "true", "t", "yes", "y":
		if kind == Flag {
			return "1", nil
		}
	case "false", "f", "no", "n":
		if kind == Flag {
			return "0", nil
		}
	}
	return cleanNumber(cell, decimalMark)
}

// appendValue appends a cleaned cell as JSON.
func appendValue(dst []byte, cell string, kind Kind) []byte {
	switch {
	case cell == "":
		return append(dst, "null"...)
	case (kind == IDs && cell[0] == '[' || kind == JSON && (cell[0] == '[' || cell[0] == '{')) && json.Valid([]byte(cell)):
		return append(dst, cell...)
	case kind == Value && (strings.EqualFold(cell, "true") || strings.EqualFold(cell, "false") || exactNumber.MatchString(cell)):
		return append(dst, strings.ToLower(cell)...)
	}
	return wire.AppendJSONString(dst, cell)
}

// UnwrapText removes the ="007" or '007 that keeps a spreadsheet from taking digits for a number.
func UnwrapText(cell string) string {
	if inner, ok := strings.CutPrefix(cell, `="`); ok && strings.HasSuffix(inner, `"`) {
		return inner[:len(inner)-1]
	}
	if inner, ok := strings.CutPrefix(cell, "'"); ok && allDigits(inner) {
		return inner
	}
	return cell
}

// cleanID changes an id only if it is a whole number that was formatted as a quantity.
func cleanID(cell, decimalMark string) (string, error) {
	if strings.HasPrefix(cell, "+") {
		return cell, nil
	}
	if strings.Count(cell, ".") > 1 && !strings.Contains(cell, ",") && decimalMark != "," {
		return cell, nil // an address or a version
	}
	number, err := cleanNumber(cell, decimalMark)
	if err != nil || allDigits(strings.TrimPrefix(number, "-")) {
		return number, err
	}
	return cell, nil
}

func cleanNumber(cell, decimalMark string) (string, error) {
	if m := scientific.FindStringSubmatch(cell); m != nil {
		return expand(cell, m[1]+m[2], m[3])
	}
	point, isPoint := plainNumber(withPoint, cell)
	comma, isComma := plainNumber(withComma, cell)
	switch {
	case isPoint && isComma && point != comma && decimalMark == "":
		return "", fmt.Errorf(`%q is an %w, %s or %s; set the decimal mark to "." or ",", or save numbers without thousands separators`,
			cell, ErrAmbiguous, point, comma)
	case isPoint && (!isComma || decimalMark != ","):
		return point, nil
	case isComma:
		return comma, nil
	}
	return cell, nil
}

// Ungrouped returns the number that a cell is if the decimal mark is a point, and the one that it is if the mark
// is a comma. Each has a point and no grouping, and is empty if the cell is no number under that mark.
func Ungrouped(cell string) (point, comma string) {
	point, _ = plainNumber(withPoint, cell)
	comma, _ = plainNumber(withComma, cell)
	return point, comma
}

// plainNumber rewrites a match of the pattern without grouping or trailing zeros.
func plainNumber(pattern *regexp.Regexp, cell string) (string, bool) {
	m := pattern.FindStringSubmatch(cell)
	if m == nil {
		return "", false
	}
	whole := strings.Map(func(r rune) rune {
		if r == '-' || '0' <= r && r <= '9' {
			return r
		}
		return -1
	}, m[1])
	if fraction := strings.TrimRight(m[2], "0"); fraction != "" {
		return whole + "." + fraction, true
	}
	return whole, true
}

// expand writes out a number in scientific notation, provided that all its whole digits are there and
// that a float64 could hold them.
func expand(cell, digits, exponent string) (string, error) {
	n, _ := strconv.Atoi(exponent) // at most three digits
	if n++; n > len(digits) || n > decimals.ExactDigits {
		return "", fmt.Errorf("%.60q has lost digits to a spreadsheet's scientific notation; export it again with the column formatted as text", cell)
	}
	if fraction := strings.TrimRight(digits[n:], "0"); fraction != "" {
		return digits[:n] + "." + fraction, nil
	}
	return digits[:n], nil
}

// allDigits is also true of the empty string.
func allDigits(text string) bool {
	for _, c := range []byte(text) {
		if c < '0' || c > '9' {
			return false
		}
	}
	return true
}
