package index

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"
	"golang.org/x/text/unicode/norm"
)

// Titles and queries are analysed here and not by the engines, so that all engines find the same videos
// and none needs a plug-in. Stored indices hold these terms: a change to them needs a new Format.

// maxTermBytes cuts a word that is longer than anybody types. Lucene refuses a term of 32 KiB.
const maxTermBytes = 255

// titleTerms returns the terms by which a title is found, and its length in words. In a script without spaces,
// each character counts as a word, and the terms are the characters and their overlapping pairs.
func titleTerms(title string) (terms []string, words int) {
	all := splitWords(title)
	for _, w := range all {
		words += max(1, len(w.characters))
	}
	if strings.ContainsAny(title, "`´") {
		all = append(all, splitWords(typedApostrophes.Replace(title))...)
	}
	terms = slices.Grow(terms, len(all))
	for _, w := range all {
		if w.characters == nil {
			terms = append(terms, wordTerm(w.text))
		}
		if stem := stem(w.text); stem != w.text {
			terms = append(terms, wordTerm(stem))
		}
		for _, character := range w.characters {
			_, size := utf8.DecodeRuneInString(character)
			terms = append(terms, wordTerm(character), character[:size]) // with its marks, and without
		}
		terms = appendPairs(terms, w.characters)
	}
	slices.Sort(terms)
	return slices.Compact(terms), words
}

// queryTerms returns the terms that a title must all have to match a text.
func queryTerms(text string) (terms []string) {
	for _, w := range splitWords(typedApostrophes.Replace(text)) {
		switch len(w.characters) {
		case 0:
			terms = append(terms, wordTerm(w.text))
		case 1:
			terms = append(terms, wordTerm(w.characters[0]))
		default:
			terms = appendPairs(terms, w.characters)
		}
	}
	slices.Sort(terms)
	return slices.Compact(terms)
}

// typedApostrophes replaces the accents that people type for an apostrophe. Unicode ends a word at them.
var typedApostrophes = strings.NewReplacer("`", "'", "´", "'")

func appendPairs(terms, characters []string) []string {
	for i := 1; i < len(characters); i++ {
		terms = append(terms, wordTerm(characters[i-1]+characters[i]))
	}
	return terms
}

func wordTerm(text string) string {
	text = strings.ReplaceAll(text, "'", "")
	if len(text) > maxTermBytes {
		return strings.ToValidUTF8(text[:maxTermBytes], "")
	}
	return text
}

// stem returns a word without a possessive or an elided article: ocean for ocean's, and ete for l'ete.
func stem(text string) string {
	text = strings.TrimSuffix(text, "'s")
	if article, rest, ok := strings.Cut(text, "'"); ok && len(article) <= 2 && len(rest) > 2 {
		return rest
	}
	return text
}

// word is either the folded text of one word, or a run of the characters of one of pairedScripts, each with its marks.
type word struct {
	text       string
	characters []string
}

// pairedScripts have no spaces between words or, in Korean, join particles to them.
var pairedScripts = []*unicode.RangeTable{
	unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Bopomofo, unicode.Yi,
	unicode.Thai, unicode.Lao, unicode.Myanmar, unicode.Khmer, unicode.Tai_Le, unicode.New_Tai_Lue, unicode.Tai_Tham, unicode.Tai_Viet,
}

// splitter collects the words of a text.
type splitter struct {
	words []word
	// script is that of the last word, if the next character may still join it.
	script *unicode.RangeTable
}

// splitWords splits at Unicode's word boundaries before it folds, since folding would join the ™ of Lego™ to its word.
func splitWords(text string) []word {
	s := splitter{words: make([]word, 0, strings.Count(text, " ")+1)}
	for rest := range strings.SplitSeq(text, " ") {
		s.script = nil
		if plain := strings.TrimRight(rest, ",.:;!?"); plain != "" && !strings.ContainsFunc(plain, notPlain) {
			s.words = append(s.words, word{text: strings.ToLower(plain)})
			continue
		}
		for state := -1; rest != ""; {
			var segment string
			segment, rest, state = uniseg.FirstWordInString(rest, state)
			if strings.ContainsFunc(segment, makesWord) {
				s.add(foldWord(segment))
			} else {
				s.script = nil
			}
		}
	}
	return s.words
}

func notPlain(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9')
}

// add takes a folded segment, which may mix scripts, as BTS방탄 does.
func (s *splitter) add(segment string) {
	start := 0 // of the text that is in no word yet
	for i, r := range segment {
		end := i + utf8.RuneLen(r)
		if s.script != nil && unicode.IsMark(r) {
			run := s.words[len(s.words)-1].characters
			run[len(run)-1] += segment[i:end]
			start = end
			continue
		}
		script := s.scriptOf(r)
		if script != nil {
			s.addText(segment[start:i])
			if script != s.script {
				s.words = append(s.words, word{})
			}
			last := &s.words[len(s.words)-1]
			last.characters, start = append(last.characters, segment[i:end]), end
		}
		s.script = script
	}
	s.addText(segment[start:])
}

func (s *splitter) addText(text string) {
	for part := range strings.FieldsSeq(text) { // a ligature can fold to several words
		part = strings.TrimFunc(part, unicode.IsPunct)
		if part != "" {
			s.words = append(s.words, word{text: part})
		}
	}
}

// scriptOf returns which of pairedScripts a letter is in, or nil.
func (s *splitter) scriptOf(r rune) *unicode.RangeTable {
	switch {
	case r < 'ก' || !unicode.In(r, unicode.Letter, unicode.Nl):
		return nil
	case r == 'ー' && s.script == unicode.Hiragana: // both kinds of kana use this mark of a long vowel
		return unicode.Hiragana
	case r == 'ー':
		return unicode.Katakana
	}
	for _, script := range pairedScripts {
		if unicode.Is(script, r) {
			return script
		}
	}
	return nil
}

// foldWord removes the differences of case, width, accents and apostrophes. It keeps the marks that
// spell another word, such as the vowels of Thai and Hindi, the voicing of kana and the breve of й.
func foldWord(text string) string {
	if isASCII(text) {
		return strings.ToLower(text)
	}
	if r, size := utf8.DecodeRuneInString(text); size == len(text) && r >= '一' && r <= '鿿' {
		return text // the common Chinese characters have no other form
	}
	var base rune
	bare := strings.Map(func(r rune) rune {
		switch {
		case r == 'ـ' || unicode.In(r, unicode.Cf, unicode.Variation_Selector):
			return -1
		case !unicode.IsMark(r):
			base = r
		case base < utf8.RuneSelf || base == 'е' || unicode.In(base, unicode.Latin, unicode.Greek, unicode.Arabic, unicode.Hebrew):
			return -1
		case r == '\u0301' && unicode.Is(unicode.Cyrillic, base): // a mark of stress
			return -1
		}
		return r
	}, foldCase(norm.NFKD.String(text)))
	return plainLetters.Replace(norm.NFC.String(bare))
}

// plainLetters replaces the letters whose accents Unicode does not separate, and the apostrophes. It also
// joins again the vowel AM of Thai and Lao, which NFKD splits.
var plainLetters = strings.NewReplacer(
	"æ", "ae", "œ", "oe", "ø", "o", "đ", "d", "ð", "d", "þ", "th", "ł", "l", "ħ", "h", "ŧ", "t",
	"’", "'", "‘", "'", "ʼ", "'", "ʻ", "'", "\u0e4d\u0e32", "\u0e33", "\u0ecd\u0eb2", "\u0eb3",
)

// emoji are the blocks that hold them; Go's tables lack the property itself.
var emoji = &unicode.RangeTable{
	R16: []unicode.Range16{
		{Lo: 0xa9, Hi: 0xae, Stride: 5}, {Lo: 0x203c, Hi: 0x2049, Stride: 13}, {Lo: 0x2122, Hi: 0x2122, Stride: 1},
		{Lo: 0x2194, Hi: 0x2199, Stride: 1}, {Lo: 0x21a9, Hi: 0x21aa, Stride: 1}, {Lo: 0x231a, Hi: 0x231b, Stride: 1},
		{Lo: 0x2328, Hi: 0x23cf, Stride: 167}, {Lo: 0x23e9, Hi: 0x23f3, Stride: 1}, {Lo: 0x23f8, Hi: 0x23fa, Stride: 1},
		{Lo: 0x25aa, Hi: 0x25ab, Stride: 1}, {Lo: 0x25b6, Hi: 0x25c0, Stride: 10}, {Lo: 0x25fb, Hi: 0x2767, Stride: 1},
		{Lo: 0x2795, Hi: 0x2797, Stride: 1}, {Lo: 0x27a1, Hi: 0x27bf, Stride: 15}, {Lo: 0x2934, Hi: 0x2935, Stride: 1},
		{Lo: 0x2b05, Hi: 0x2b07, Stride: 1}, {Lo: 0x2b1b, Hi: 0x2b1c, Stride: 1}, {Lo: 0x2b50, Hi: 0x2b55, Stride: 5},
		{Lo: 0x3297, Hi: 0x3299, Stride: 2},
	},
	R32:         []unicode.Range32{{Lo: 0x1f000, Hi: 0x1faff, Stride: 1}},
	LatinOffset: 1,
}

func makesWord(r rune) bool { return unicode.In(r, unicode.Letter, unicode.Nd, unicode.Nl, emoji) }
