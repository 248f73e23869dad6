package joins

import (
	"fmt"
	"strings"

	"freshet/sources/mysql/sqltext"
)

// portable replaces the syntax that the parser lacks with some that reads the same columns, and equates none.
// Each replacement is as long as the text that it replaces, so every SELECT around it keeps its offset.
func portable(text string) string {
	p := patched(text)
	tokens := sqltext.Tokens(text)
	// A group is an open parenthesis, and the tokens in it that are in no inner one.
	type group struct {
		at  int
		own []sqltext.Word
	}
	var open []group
	for i, t := range tokens {
		switch last := len(open) - 1; {
		case t.Is("("):
			open = append(open, group{at: i})
		case t.Is(")") && last >= 0:
			if g := open[last]; g.at > 0 {
				p.call(tokens[g.at-1], tokens[g.at+1:i], g.own, t)
			}
			open = open[:last]
		case i > 0 && tokens[i-1].Is("COLLATE") && t.End-t.Start >= len("binary"):
			p.put(t.Start, t.End, "binary")
		case last >= 0:
			open[last].own = append(open[last].own, t)
		}
	}
	return string(p)
}

// patched is the text of a statement that is being made portable.
type patched []byte

// put replaces a range with a text and spaces. If that is too long, the range stays for the parser to refuse.
func (p patched) put(start, end int, text string) {
	if len(text) <= end-start {
		copy(p[start:], text+strings.Repeat(" ", end-start-len(text)))
	}
}

// call replaces what the parser lacks in one call of a function. Calls inside it have had their turn.
func (p patched) call(name sqltext.Word, inside, own []sqltext.Word, closing sqltext.Word) {
	if !name.Is("CAST", "CONVERT", "JSON_VALUE", "GROUP_CONCAT", "JSON_ARRAYAGG", "JSON_TABLE", "INTERVAL") {
		return
	}
	// first returns where the first of some phrases begins, or else the end of the arguments.
	first := func(phrases ...string) int {
		for i, t := range own {
			for _, phrase := range phrases {
				if word, next, two := strings.Cut(phrase, " "); t.Is(word) && (!two || i+1 < len(own) && own[i+1].Is(next)) {
					return t.Start
				}
			}
		}
		return closing.Start
	}
	switch {
	case name.Is("CAST", "CONVERT"): // each server has types and character sets of its own
		p.put(name.Start, name.End, "HEX")
		p.put(first("AT TIME", "AS", "USING", ","), closing.Start, "")
	case name.Is("INTERVAL"): // the parser takes INTERVAL (x) DAY for the function of that name, which has several arguments
		if first(",") == closing.Start && p[name.End] == ' ' {
			p[name.End] = '-'
		}
	case name.Is("JSON_VALUE"):
		p.put(first("RETURNING", "NULL ON", "ERROR ON", "DEFAULT ON"), closing.Start, "")
	case name.Is("JSON_TABLE"): // it is a subquery that reads the document, and whose columns come from no table
		if comma := first(","); comma < closing.Start {
			p.put(name.Start, closing.Start, fmt.Sprintf("LATERAL(SELECT%s)+0%s", p[name.End:comma], tableColumns(inside, comma)))
		}
	default: // MariaDB's lists take LIMIT, and its JSON_ARRAYAGG has the syntax of GROUP_CONCAT
		p.put(first("LIMIT"), closing.Start, "")
		if first("DISTINCT", "ORDER") < closing.Start {
			p.put(name.Start, name.End, fmt.Sprintf("%*s", name.End-name.Start, "GROUP_CONCAT"))
		}
	}
}

// tableColumns returns a constant for each column that JSON_TABLE defines after an offset.
func tableColumns(tokens []sqltext.Word, after int) string {
	var list strings.Builder
	for i, t := range tokens {
		if t.Start <= after || i < 2 || t.Is("(", ")", ",") {
			continue
		}
		begins := tokens[i-1].Is(",") && tokens[i-1].Start > after || tokens[i-1].Is("(") && tokens[i-2].Is("COLUMNS")
		nests := t.Is("NESTED") && i+1 < len(tokens) && tokens[i+1].Is("PATH", "COLUMNS")
		if begins && !nests {
			list.WriteString(",0 " + sqltext.Quote(t.Text))
		}
	}
	return list.String()
}
