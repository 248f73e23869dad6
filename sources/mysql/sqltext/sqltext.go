// Package sqltext splits any SQL statement into its words without parsing it, and quotes names.
package sqltext

import (
	"slices"
	"strings"
)

// Quote quotes the name of a database, a table or a column for use in a statement.
func Quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// Word is a keyword, a name or a mark of punctuation. A name has the name before its dot as its Qualifier.
type Word struct {
	Qualifier, Text string
	Quoted          bool
	// Start and End are the byte offsets of Text as it is written.
	Start, End int
}

// Is reports whether the word is one of the keywords.
func (w Word) Is(keywords ...string) bool {
	return !w.Quoted && w.Qualifier == "" && slices.ContainsFunc(keywords, func(k string) bool { return strings.EqualFold(k, w.Text) })
}

// Words returns a statement's keywords and names, without its strings, numbers and comments.
func Words(statement string) []Word {
	return slices.DeleteFunc(Tokens(statement), func(w Word) bool { return w.Is("(", ")", ",", ";") })
}

// Tokens is Words with the parentheses, commas and semicolons.
func Tokens(statement string) (words []Word) {
	dotted := false
	for s := statement; s != ""; {
		w := Word{Start: len(statement) - len(s)}
		switch c := s[0]; {
		case strings.HasPrefix(s, "/*!"), strings.HasPrefix(s, "/*M!"): // the server executes the text in these comments
			s = strings.TrimLeft(s[strings.IndexByte(s, '!')+1:], "0123456789")
		case strings.HasPrefix(s, "/*"):
			_, s, _ = strings.Cut(s[2:], "*/")
		case c == '#', len(s) > 2 && s[:2] == "--" && s[2] <= ' ':
			_, s, _ = strings.Cut(s, "\n")
		case c == '\'':
			_, s = unquote(s)
		case c == '`', c == '"':
			w.Text, s = unquote(s)
			w.Quoted = true
		case c == '(', c == ')', c == ',', c == ';':
			w.Text, s, dotted = s[:1], s[1:], false
		case isNameByte(c):
			n := 1
			for n < len(s) && isNameByte(s[n]) {
				n++
			}
			if strings.Trim(s[:n], "0123456789") != "" {
				w.Text = s[:n]
			} else {
				dotted = false // the point was a decimal one
			}
			s = s[n:]
		default:
			dotted, s = c == '.' || dotted && c <= ' ', s[1:]
		}
		if w.Text == "" {
			continue
		}
		w.End = len(statement) - len(s)
		if last := len(words) - 1; dotted && last >= 0 {
			w.Qualifier, words = words[last].Text, words[:last]
		}
		words, dotted = append(words, w), false
	}
	return words
}

func isNameByte(c byte) bool {
	return c >= 0x80 || c == '_' || c == '$' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

// unquote splits text after the quoted part that it starts with.
func unquote(s string) (inner, rest string) {
	mark := s[:1]
	for i := 1; i < len(s); i++ {
		switch {
		case s[i] == '\\' && mark != "`", s[i] == s[0] && i+1 < len(s) && s[i+1] == s[0]:
			i++
		case s[i] == s[0]:
			return strings.ReplaceAll(s[1:i], mark+mark, mark), s[i+1:]
		}
	}
	return s[1:], ""
}
