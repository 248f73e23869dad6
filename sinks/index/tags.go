package index

import (
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

var caseFolder = cases.Fold()

// FoldTag returns the form in which a tag is matched under videos.fold_tags. Two tags have the same
// form if they differ only in case, or in whether an accent is written as a character of its own.
// Folding a folded tag changes nothing.
func FoldTag(tag string) string {
	if isASCII(tag) {
		return strings.ToLower(tag)
	}
	return norm.NFC.String(foldCase(norm.NFD.String(tag)))
}

// foldCase applies Unicode's full case folding, so that ß is ss and ς is σ. The Turkish İ and ı both become i.
func foldCase(text string) string {
	// Folding alone swaps the two cases of Cherokee.
	return turkishI.Replace(strings.ToLower(caseFolder.String(text)))
}

var turkishI = strings.NewReplacer("i\u0307", "i", "ı", "i")

func isASCII(text string) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// foldTags returns the folded tags, sorted and without repeats.
func foldTags(tags []string) []string {
	folded := make([]string, len(tags))
	for i, tag := range tags {
		folded[i] = FoldTag(tag)
	}
	slices.Sort(folded)
	return slices.Compact(folded)
}
