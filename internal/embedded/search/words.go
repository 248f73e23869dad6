package search

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// words is how an index of format 1 analyses titles. It returns the distinct
// words of text as Elasticsearch's standard analyzer finds them:
// split by Unicode's word boundaries, in lower case, with no stemming and no stop words. Each Han
// or hiragana character and each emoji is a word. bleve's own tokenizer drops emoji and Thai.
func words(text string) []string {
	var found []string
	inRun := false
	for state := -1; text != ""; {
		var segment string
		segment, text, state = uniseg.FirstWordInString(text, state)
		first, _ := utf8.DecodeRuneInString(segment)
		unspaced := unicode.IsLetter(first) && unicode.In(first, unspacedScripts...)
		switch {
		case unspaced && inRun:
			found[len(found)-1] += segment
		case strings.ContainsFunc(segment, makesWord):
			found = append(found, strings.ToLower(segment))
		}
		inRun = unspaced
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// unspacedScripts need a dictionary to split, so a whole run of their letters is one word.
var unspacedScripts = []*unicode.RangeTable{
	unicode.Thai, unicode.Lao, unicode.Myanmar, unicode.Khmer,
	unicode.Tai_Le, unicode.New_Tai_Lue, unicode.Tai_Tham, unicode.Tai_Viet,
}

// emoji are the blocks that hold nearly all of them; Go's tables lack the property itself.
var emoji = &unicode.RangeTable{
	R16: []unicode.Range16{
		{Lo: 0xa9, Hi: 0xae, Stride: 5}, {Lo: 0x2122, Hi: 0x2122, Stride: 1}, {Lo: 0x231a, Hi: 0x231b, Stride: 1},
		{Lo: 0x23e9, Hi: 0x23f3, Stride: 1}, {Lo: 0x25b6, Hi: 0x25c0, Stride: 10}, {Lo: 0x2600, Hi: 0x2767, Stride: 1},
		{Lo: 0x2b05, Hi: 0x2b07, Stride: 1}, {Lo: 0x2b50, Hi: 0x2b55, Stride: 5},
	},
	R32:         []unicode.Range32{{Lo: 0x1f000, Hi: 0x1faff, Stride: 1}},
	LatinOffset: 1,
}

func makesWord(r rune) bool {
	return unicode.In(r, unicode.Letter, unicode.Nd, unicode.Nl, emoji)
}
