package events

import (
	"encoding/hex"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// appendUnescaped appends the text of a JSON string whose escapes the scanner has checked.
// Half a surrogate pair becomes a byte that is invalid in UTF-8: the usual U+FFFD would make
// different ids equal.
func appendUnescaped(dst, s []byte) []byte {
	for i := 0; i < len(s); {
		if s[i] != '\\' {
			dst = append(dst, s[i])
			i++
			continue
		}
		if s[i+1] != 'u' {
			dst = append(dst, unescapes[s[i+1]])
			i += 2
			continue
		}
		r := hex4(s[i+2:])
		i += 6
		if utf16.IsSurrogate(r) && i+6 <= len(s) && s[i] == '\\' && s[i+1] == 'u' {
			if pair := utf16.DecodeRune(r, hex4(s[i+2:])); pair != utf8.RuneError {
				r = pair
				i += 6
			}
		}
		if utf16.IsSurrogate(r) {
			dst = append(dst, 0xff)
		} else {
			dst = utf8.AppendRune(dst, r)
		}
	}
	return dst
}

// unescapes gives the byte that a two-character escape stands for, or 0.
var unescapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// hex4 returns the value of the four hexadecimal digits that s starts with, or -1.
func hex4(s []byte) rune {
	var b [2]byte
	if n, _ := hex.Decode(b[:], s[:min(len(s), 4)]); n < len(b) {
		return -1
	}
	return rune(b[0])<<8 | rune(b[1])
}

// excerpt quotes the start of a value, for an error message.
func excerpt(s []byte) string {
	const most = 36 // a UUID, or a time with nanoseconds and a zone
	if len(s) <= most {
		return strconv.Quote(string(s))
	}
	end := most
	for end > most-utf8.UTFMax && !utf8.RuneStart(s[end]) {
		end--
	}
	return strconv.Quote(string(s[:end]) + "…")
}
