package wire

import (
	"strconv"
	"unicode/utf8"
)

// The functions in this file differ from encoding/json, which also escapes U+2028, U+2029 and HTML
// characters. Their output must not change: index documents are compared byte for byte, and the
// fingerprints of past imports are hashes of it.

// AppendJSONString appends s as a JSON string. Each control character becomes \u00XX, and each byte
// that is not valid UTF-8 becomes U+FFFD, so the result is always valid JSON.
func AppendJSONString(b []byte, s string) []byte {
	if !utf8.ValidString(s) {
		s = string([]rune(s))
	}
	return appendEscaped(b, []byte(s), false)
}

// AppendJSONBytes is like AppendJSONString, but copies invalid UTF-8 unchanged. Use it for input that
// is validated later: replacing the bad bytes would hide the error and make different ids equal.
func AppendJSONBytes(b, s []byte) []byte { return appendEscaped(b, s, false) }

// AppendShortJSONBytes is like AppendJSONBytes, but writes \b, \t, \n, \f and \r as MySQL does. A value
// then counts the same towards a size limit whether MySQL or Freshet printed it.
func AppendShortJSONBytes(b, s []byte) []byte { return appendEscaped(b, s, true) }

// shortEscapes gives the letter of a control character's two-byte escape, or 0 if it has none.
var shortEscapes = [' ']byte{'\b': 'b', '\t': 't', '\n': 'n', '\f': 'f', '\r': 'r'}

// appendEscaped is not generic over strings, because that makes the arguments of callers in other packages escape to the heap.
func appendEscaped(b, s []byte, short bool) []byte {
	const hex = "0123456789abcdef"
	b = append(b, '"')
	copied := 0
	for i, c := range s {
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		b = append(b, s[copied:i]...)
		copied = i + 1
		switch {
		case c >= ' ':
			b = append(b, '\\', c)
		case short && shortEscapes[c] != 0:
			b = append(b, '\\', shortEscapes[c])
		default:
			b = append(b, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		}
	}
	return append(append(b, s[copied:]...), '"')
}

// AppendJSONInt is strconv.AppendInt in base 10, but faster for a count of up to eight digits, which needs no buffer.
func AppendJSONInt(b []byte, n int64) []byte {
	switch {
	case n < 0 || n >= 1e8:
		return strconv.AppendInt(b, n, 10)
	case n >= 1e4:
		high, low := uint32(n)/1e4, uint32(n)%1e4
		return append(AppendJSONInt(b, int64(high)), '0'+byte(low/1000), '0'+byte(low/100%10), '0'+byte(low/10%10), '0'+byte(low%10))
	case n >= 1000:
		return append(b, '0'+byte(uint32(n)/1000), '0'+byte(uint32(n)/100%10), '0'+byte(uint32(n)/10%10), '0'+byte(uint32(n)%10))
	case n >= 100:
		return append(b, '0'+byte(uint32(n)/100), '0'+byte(uint32(n)/10%10), '0'+byte(uint32(n)%10))
	case n >= 10:
		return append(b, '0'+byte(n)/10, '0'+byte(n)%10)
	}
	return append(b, '0'+byte(n))
}
