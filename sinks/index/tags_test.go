package index_test

import (
	"testing"
	"unicode"

	"freshet/sinks/index"
)

func TestFoldTagJoinsOnlyTheCasesOfATag(t *testing.T) {
	for want, spellings := range map[string][]string{
		"sci-fi": {"Sci-Fi", "SCI-FI"}, "strasse": {"Straße", "STRASSE"}, "οδοσ": {"ΟΔΟΣ", "οδος"},
		"café": {"CAFÉ", "Cafe\u0301"}, "cafe": {"Cafe"}, "istanbul": {"İstanbul", "ISTANBUL"}, "美食": {"美食"},
	} {
		for _, tag := range spellings {
			if got := index.FoldTag(tag); got != want {
				t.Errorf("FoldTag(%q) = %q, want %q", tag, got, want)
			}
		}
	}
	for r := range rune(0x1f000) {
		folded := index.FoldTag(string(r))
		if index.FoldTag(folded) != folded || index.FoldTag(string(unicode.SimpleFold(r))) != folded {
			t.Errorf("%U folds to %q, which folds further or is not what its other case folds to", r, folded)
		}
	}
}
