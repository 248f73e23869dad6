package events

import "freshet/internal/fastpath"

// The skip functions read one JSON token, and return the offset after it, or ^offset of a malformed byte.

// at returns b[i], or 0 if i is past the end. A zero byte is never valid in JSON.
func at(b []byte, i int) byte {
	if uint(i) < uint(len(b)) {
		return b[i]
	}
	return 0
}

func skipSpace(b []byte, i int) int {
	const spaces uint64 = 1<<' ' | 1<<'\t' | 1<<'\n' | 1<<'\r'
	for uint(i) < uint(len(b)) && b[i] <= ' ' && spaces>>b[i]&1 != 0 {
		i++
	}
	return i
}

func skipWord(b []byte, i int, word string) int {
	for j := range len(word) {
		if at(b, i+j) != word[j] {
			return ^(i + j)
		}
	}
	return i + len(word)
}

// skipString reads a string in a padded record and says whether it is plain or escaped.
func skipString(b []byte, i int) (int, kind) {
	k := plain
	for i++; ; {
		i = fastpath.StringStop(b, i)
		switch c := at(b, i); {
		case c == '"':
			return i + 1, k
		case c < ' ':
			return ^i, k
		case unescapes[at(b, i+1)] != 0:
			i, k = i+2, escaped
		case at(b, i+1) == 'u' && hex4(b[i+2:]) >= 0:
			i, k = i+6, escaped
		default:
			return ^(i + 1), k
		}
	}
}

func skipNumber(b []byte, i int) int {
	if at(b, i) == '-' {
		i++
	}
	if at(b, i) == '0' {
		i++
	} else if i = skipDigits(b, i); i < 0 {
		return i
	}
	if at(b, i) == '.' {
		if i = skipDigits(b, i+1); i < 0 {
			return i
		}
	}
	if at(b, i)|0x20 == 'e' {
		i++
		if at(b, i) == '+' || at(b, i) == '-' {
			i++
		}
		return skipDigits(b, i)
	}
	return i
}

// skipDigits reads one digit or more.
func skipDigits(b []byte, i int) int {
	start := i
	for isDigit(at(b, i)) {
		i++
	}
	if i == start {
		return ^i
	}
	return i
}

func isDigit(c byte) bool { return c-'0' <= 9 }
