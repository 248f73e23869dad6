package decimals

import (
	"bytes"
	"regexp"
	"strconv"
)

// ExactDigits is how many digits of a whole number a float64 always keeps.
const ExactDigits = 15

// scientific captures the digits after the first, and the exponent. The plus sign sets it apart from a hexadecimal id such as 1e345.
var scientific = regexp.MustCompile(`^[1-9](?:[.,](\d+))?[eE]\+(\d{1,3})$`)

// Rounded reports whether text is a number in a spreadsheet's scientific notation, such as 7.31235E+18,
// that lacks some of its whole digits or has more of them than a float64 keeps.
func Rounded(text []byte) bool {
	return len(text) > 3 && text[1]-'0' > 9 && lacksDigits(text) // this much is inlined, and settles a numeric id
}

func lacksDigits(text []byte) bool {
	if text[0]-'1' > 8 || bytes.IndexByte(text, '+') < 0 {
		return false
	}
	m := scientific.FindSubmatch(text)
	if m == nil {
		return false
	}
	exponent, _ := strconv.Atoi(string(m[2])) // at most three digits
	return exponent > len(m[1]) || exponent >= ExactDigits
}
