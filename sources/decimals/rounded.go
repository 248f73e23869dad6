package decimals

import (
	"bytes"
	"regexp"
	"strconv"
)

// ExactDigits is how many digits of a whole number a float64 always keeps.
const ExactDigits = 15

// scientific captures the digits after the first, the exponent's sign and the exponent. Spreadsheets write two digits
// there, so 1e+5 and 5e+123 are more likely ids in base64.
var scientific = regexp.MustCompile(`^[1-9](?:[.,](\d+))?[eE](\+?)(\d\d)$`)

// Rounded reports whether text is a number in scientific notation, such as 7.31235E+18, that lacks
// some of its whole digits or has more of them than a float64 keeps.
func Rounded(text []byte) bool {
	// This much is inlined, and settles nearly every id. The second byte would be a comma, a point or the e.
	return len(text) > 3 && (text[1]|2 == '.' || text[1]|0x20 == 'e') && lacksDigits(text)
}

func lacksDigits(text []byte) bool {
	if text[0]-'1' > 8 || !bytes.ContainsAny(text, "+.,") { // with none of these, as in 1e45, it may be hexadecimal
		return false
	}
	m := scientific.FindSubmatch(text)
	if m == nil {
		return false
	}
	exponent, _ := strconv.Atoi(string(m[3])) // two digits
	// Java writes no sign, and leaves out only digits that are zeros.
	return exponent >= ExactDigits || len(m[2]) > 0 && exponent > len(m[1])
}
