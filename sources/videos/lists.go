package videos

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// This file reads lists that were written into one text: by JSON, Python, NumPy, Postgres, R or Java, or with a separator.

const listForms = `a whole list of plain values, such as the JSON array ["a","b"], or text such as a,b`

// mayBeList reports whether trimmed text starts as something that writtenList reads or refuses.
func mayBeList(text string) bool {
	return text != "" && (strings.IndexByte(`[{("'`, text[0]) >= 0 || strings.HasPrefix(text, "c(") || slices.Contains(emptyLists, text))
}

var emptyLists = []string{"null", "()", "set()", "character(0)"}

// writtenList returns the items of trimmed text that has a list's brackets or quotes. isList is false for
// any other text, such as "[4K],food". Text that begins as a list and is not a whole one is an error.
func (d *Decoder) writtenList(text string) (items []any, isList bool, err error) {
	switch {
	case !mayBeList(text):
		return nil, false, nil
	case slices.Contains(emptyLists, text):
		return nil, true, nil
	case text[0] == '[' && json.Valid([]byte(text)):
		list, err := DecodeExact([]byte(text))
		items, _ = list.([]any)
		return items, true, err
	case text[0] == '"' || text[0] == '\'':
		// Quotes around all of one item, or around only some of them, may be the text's own.
		items, ok := listSyntax{quotes: `"'`}.scan(text)
		return items, ok && len(items) > 1, nil
	}
	text, isVector := strings.CutPrefix(text, "c")
	closing := map[byte]string{'[': "]", '{': "}", '(': ")"}[text[0]]
	body, closed := strings.CutSuffix(text[1:], closing)
	if closed && text[0] == '(' && !isVector && !strings.Contains(body, ",") {
		return nil, false, nil // a tuple of one item has a comma
	}
	for _, syntax := range syntaxesOf(text[0], body) {
		if items, ok := syntax.scan(body); ok && closed {
			return d.splitLoneItem(items, body), true, nil
		}
	}
	if isBrokenList(text) {
		return nil, false, mismatch(text, listForms)
	}
	return nil, false, nil
}

// WrittenList reads trimmed text as a list in any of the forms that tags may have, but for plain separated text.
func WrittenList(text string) (items []any, isList bool, err error) {
	return new(Decoder).writtenList(text)
}

// isBrokenList reports whether text that starts with a bracket, and could not be read as a list, was meant as one.
// Tags such as "[[new]]" and "{'90s},pop" were not.
func isBrokenList(text string) bool {
	body := strings.TrimSpace(text[1:])
	switch {
	case !listStart.MatchString(body):
		return false
	case text[0] == '(':
		return !strings.Contains(body, ")")
	case text[0] == '[' && (body[0] == '"' || body[0] == '\''):
		return true
	}
	open := 1
	for i, r := range body {
		switch r {
		case '[', '{':
			open++
		case ']', '}':
			open--
		}
		if open == 0 {
			return i == len(body)-1 && strings.ContainsAny(body, `"',`)
		}
	}
	return true
}

// isBracketed reports whether the items that writtenList found in text are all that its brackets hold, as in [4K] or {rock}.
// That may be a list of one tag, or a tag with brackets.
func isBracketed(text string, items []any) bool {
	return len(items) == 1 && (text[0] == '[' || text[0] == '{') && items[0] == strings.TrimSpace(text[1:len(text)-1])
}

// listStart matches the start of an item that only a program would write after a bracket.
var listStart = regexp.MustCompile(`^\s*(?:[ub]?["']|[\[{]|[\w.]+\(["'])`)

// listSyntax is one way of writing a list's items.
type listSyntax struct {
	// quotes are the characters that can enclose an item.
	quotes string
	// bare is whether an item may have no quotes, and nulls are the bare words that stand for no item.
	bare  bool
	nulls []string
}

func syntaxesOf(bracket byte, body string) []listSyntax {
	switch {
	case bracket == '[': // Python, NumPy, Java and Spark
		return []listSyntax{{`"'`, true, []string{"None", "nan", "null", "NULL"}}}
	case bracket == '(': // Python's tuples and R's vectors
		return []listSyntax{{quotes: `"'`}}
	case strings.Contains(body, "':"): // a Python dict
		return nil
	}
	// Python's sets, and Postgres's arrays, in which an apostrophe is an ordinary character.
	return []listSyntax{{quotes: `"'`}, {`"`, true, []string{"NULL"}}}
}

// scan reads the items between a list's brackets. Commas separate them, or spaces alone if they have quotes.
func (s listSyntax) scan(body string) (items []any, ok bool) {
	for rest := strings.TrimSpace(body); rest != ""; {
		if len(rest) > 1 && (rest[0] == 'u' || rest[0] == 'b') && strings.IndexByte(s.quotes, rest[1]) >= 0 {
			rest = rest[1:] // Python's prefixes
		}
		var item string
		if strings.IndexByte(s.quotes, rest[0]) < 0 {
			item, rest, _ = strings.Cut(rest, ",")
			item = strings.TrimSpace(item)
			// NumPy writes ... in place of the middle of a long array.
			if !s.bare || item == "..." || strings.ContainsAny(item, `[]{}"`) || strings.Contains(item, "('") {
				return nil, false
			}
			if !slices.Contains(s.nulls, item) {
				items = append(items, item)
			}
			rest = strings.TrimSpace(rest)
			continue
		}
		if item, rest, ok = cutQuoted(rest); !ok {
			return nil, false
		}
		items = append(items, item)
		next := strings.TrimSpace(rest)
		if next != "" && next[0] != ',' && (next == rest || strings.IndexByte(s.quotes, next[0]) < 0) {
			return nil, false
		}
		rest = strings.TrimSpace(strings.TrimPrefix(next, ","))
	}
	return items, true
}

// cutQuoted reads the quoted string that starts text, with its backslash escapes.
func cutQuoted(text string) (item, rest string, ok bool) {
	// \xe9 is a character in Python 3, and in Python 2 it is one byte of UTF-8.
	var asBytes, asRunes []byte
	quote := text[0]
	for rest = text[1:]; rest != "" && rest[0] != quote; {
		r, isRune, tail, err := strconv.UnquoteChar(rest, quote)
		if err != nil {
			return "", "", false
		}
		asRunes, rest = utf8.AppendRune(asRunes, r), tail
		if isRune {
			asBytes = utf8.AppendRune(asBytes, r)
		} else {
			asBytes = append(asBytes, byte(r))
		}
	}
	if !utf8.Valid(asBytes) {
		asBytes = asRunes
	}
	return string(asBytes), strings.TrimPrefix(rest, string(quote)), rest != ""
}

var spacedNumbers = regexp.MustCompile(`^\s*(?:-?\d[\d.]*(?:\s+|$))+$`)

// splitLoneItem splits the only item of a list such as [a|b], or NumPy's [1 2 3]. It leaves any other list as it is.
func (d *Decoder) splitLoneItem(items []any, body string) []any {
	switch {
	case len(items) != 1 || strings.ContainsAny(body, `"',`):
		return items
	case spacedNumbers.MatchString(body):
		return boxed(strings.Fields(body))
	}
	return d.separated(body)
}

// separated splits text at the mapping's separator. Exports that use one other than the comma often put quotes around some items.
func (d *Decoder) separated(text string) []any {
	parts := strings.Split(text, cmp.Or(d.separator, ","))
	for i, part := range parts {
		part = strings.TrimSpace(part)
		if d.separator != "" && len(part) > 1 && part[0] == '"' && strings.IndexByte(part[1:], '"') == len(part)-2 {
			part = part[1 : len(part)-1]
		}
		parts[i] = part
	}
	return boxed(parts)
}

// TagText returns a text that is read as the given tags: the tags with the separator between them if that will do, or else JSON.
func (d *Decoder) TagText(tags []string) string {
	joined := strings.Join(tags, cmp.Or(d.separator, ","))
	if read, err := d.toTags(joined); err == nil && slices.Equal(read, tags) {
		return joined
	}
	text, _ := json.Marshal(tags) // strings always marshal
	return string(text)
}

func boxed(texts []string) []any {
	items := make([]any, len(texts))
	for i, text := range texts {
		items[i] = text
	}
	return items
}
