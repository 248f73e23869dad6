package videos

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"freshet/internal/video"
)

// otherSeparators are what lists are often joined with in place of the comma.
var otherSeparators = []string{"|", ";", "；", "，", "、", "\n", "\t", " #", " / "}

// inNames are those of them that single names have too, such as "R&B / Soul" and "Billboard #1".
var inNames = []string{" #", " / "}

// Survey decodes the records of one file, and finds the mistakes of its mapping that no single record proves.
type Survey struct {
	d *Decoder
	// lists has the counts for each source of a list: the tags and the filterable keywords.
	lists map[string]*listCounts
	// unread has the fields that a record has by name, and that are not read because they are not mapped.
	unread map[string]bool
	// tags is the source of the tags, and brackets counts the forms of its texts.
	tags     string
	brackets bracketCounts
}

// listCounts counts the rows that have a list as plain text, those with a comma, and those with each of otherSeparators.
type listCounts struct {
	rows, commas int
	others       map[string]int
	examples     map[string]string
	// varied has the separators that are in more than one distinct text.
	varied map[string]bool
}

// Survey returns an empty Survey.
func (d *Decoder) Survey() *Survey {
	s := &Survey{d: d, lists: map[string]*listCounts{}, unread: map[string]bool{}, brackets: bracketCounts{lists: map[byte]int{}, single: map[byte]int{}}}
	watch := func(source string) {
		if source != "" && d.separator == "" {
			s.lists[source] = newListCounts()
		}
	}
	for i, f := range video.Fields {
		if f.Kind == video.KindTags {
			s.tags = d.names[i]
			watch(s.tags)
		}
	}
	for _, a := range d.attrs {
		if a.declared == video.Keyword {
			watch(a.source)
		}
	}
	return s
}

// Decode is Decoder.Decode. It counts the record even if that is not a valid video.
func (s *Survey) Decode(jsonObject []byte) (video.Video, error) {
	row, err := recordOf(jsonObject)
	if err != nil {
		return video.Video{}, err
	}
	for source, counts := range s.lists {
		value, _ := unwrap(lookup(row, source)) // FromRow reports a bad value
		if text, ok := value.(string); ok {
			text = strings.TrimSpace(text)
			if items, isList, _ := s.d.writtenList(text); !isList || len(items) == 1 && !strings.ContainsAny(text, `"'`) {
				counts.add(text)
			}
		}
	}
	value, _ := unwrap(lookup(row, s.tags))
	if text, ok := value.(string); ok {
		s.brackets.add(s.d, strings.TrimSpace(text))
	}
	s.noteUnread(func(name string) bool { return row[name] != nil })
	return s.d.FromRow(row)
}

// Decoder returns the decoder for the file that has been surveyed. It reads {a} as a list if the file has more lists such
// as {a,b} than tags without brackets, and likewise [a].
func (s *Survey) Decoder() *Decoder {
	d := *s.d
	d.listBrackets = map[byte]bool{}
	for bracket, n := range s.brackets.lists {
		d.listBrackets[bracket] = n > s.brackets.plain
	}
	return &d
}

// bracketCounts counts the texts that are no list and, by their first byte, those that are plainly lists of items
// without quotes and those that have a single such item.
type bracketCounts struct {
	plain         int
	lists, single map[byte]int
}

func (c *bracketCounts) add(d *Decoder, text string) {
	switch items, isList, err := d.writtenList(text); {
	case text == "" || err != nil:
	case !isList:
		c.plain++
	case isBracketed(text, items):
		c.single[text[0]]++
	// Postgres quotes only the items that need it. JSON and Python quote every text.
	case text[0] == '{' || !json.Valid([]byte(text)) && !strings.ContainsAny(text, `"'`):
		c.lists[text[0]]++
	}
}

func (s *Survey) noteUnread(has func(name string) bool) {
	for i, f := range video.Fields {
		if s.d.names[i] == "" && has(f.Name) {
			s.unread[f.Name] = true
		}
	}
}

func newListCounts() *listCounts {
	return &listCounts{others: map[string]int{}, examples: map[string]string{}, varied: map[string]bool{}}
}

// likeliest returns the separator that most lists have, if more have it than have a comma. It is plain if a fifth of them do
// or, for one of inNames, if most do and they are not all the same.
func (c *listCounts) likeliest() (separator string, plain bool) {
	separator = slices.MaxFunc(otherSeparators, func(a, b string) int { return c.others[a] - c.others[b] })
	if c.others[separator] <= c.commas {
		return "", false
	} else if slices.Contains(inNames, separator) {
		return separator, c.varied[separator] && 2*c.others[separator] > c.rows
	}
	return separator, 5*c.others[separator] >= c.rows
}

// LikelySeparator returns what seems to separate the items of some lists in place of the comma, or "". plain is false if
// so few have it that it may as well be part of an item.
func LikelySeparator(lists []string) (separator string, plain bool) {
	c := newListCounts()
	for _, text := range lists {
		if text != "" && !strings.HasPrefix(text, `["`) {
			c.add(text)
		}
	}
	return c.likeliest()
}

func (c *listCounts) add(text string) {
	c.rows++
	if strings.Contains(text, ",") {
		c.commas++
	}
	for _, separator := range otherSeparators {
		if strings.Contains(text, separator) {
			c.others[separator]++
			c.examples[separator] = cmp.Or(c.examples[separator], text)
			c.varied[separator] = c.varied[separator] || text != c.examples[separator]
		}
	}
}

// Findings returns what the user should check, given the file's columns that were left out of its records. It returns an
// error if the lists are plainly not separated by commas.
func (s *Survey) Findings(ignored []string) (warnings []string, err error) {
	s.noteUnread(func(name string) bool { return slices.Contains(ignored, name) })
	for _, source := range slices.Sorted(maps.Keys(s.lists)) {
		c := s.lists[source]
		separator, plain := c.likeliest()
		if separator == "" {
			continue
		}
		finding := fmt.Sprintf("%s has %q in %d of %d rows, as in %.60q; set videos.tag_separator to %q to split it there, or to \",\" if that is one value",
			source, separator, c.others[separator], c.rows, c.examples[separator], separator)
		if plain {
			return nil, fmt.Errorf("%s (see --tag-separator)", finding)
		}
		warnings = append(warnings, finding)
	}
	for _, pair := range []string{"[]", "{}"} {
		if n := s.brackets.single[pair[0]]; n > s.brackets.plain && !s.Decoder().listBrackets[pair[0]] {
			warnings = append(warnings, fmt.Sprintf(`%s has one tag in %s in %d rows, and the brackets are kept as part of it; if those are lists, write them as ["a"]`, s.tags, pair, n))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.unread)) {
		warnings = append(warnings, fmt.Sprintf("%s was not read, since the mapping does not name it; set videos.fields.%[1]s to %[1]s if it says when a video may be served", name))
	}
	return warnings, nil
}
