package index

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"freshet/internal/video"
	"freshet/sinks/index/filter"
)

// Layout is what an index was created with. An engine stores it with the index, and both writes and searches follow
// it. So all the documents of an index have the same fields, whatever the settings of the processes that wrote them.
type Layout struct {
	Format int `json:"format"`
	// Fields are the names of the video.Fields that searches can test.
	Fields []string `json:"fields"`
	// Attrs are the filterable attrs, by name. They are a list, which is never left out, because
	// Elasticsearch would merge an object with that of an index template that another process has stored.
	Attrs    []Attr `json:"filterable"`
	FoldTags bool   `json:"fold_tags"`
}

// Attr is one filterable attr.
type Attr struct {
	Name string     `json:"name"`
	Type video.Type `json:"type"`
}

// Layout returns the layout of an index that is created now.
func (s Schema) Layout() Layout {
	l := Layout{Format: Format, Attrs: []Attr{}, FoldTags: s.FoldTags}
	for _, f := range video.Fields {
		if f.Kind != video.KindAttrs {
			l.Fields = append(l.Fields, f.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Filterable)) {
		l.Attrs = append(l.Attrs, Attr{name, s.Filterable[name]})
	}
	return l
}

// searchPrefix starts the names of the search fields, which are derived from a video and are in no answer.
const searchPrefix = "search."

var (
	titleField      = Field{searchPrefix + "title", Keyword}
	titleWordsField = Field{searchPrefix + "title_words", Integer}
	foldedTagsField = Field{searchPrefix + "tags", Keyword}
	// badAttrsField has the names of the filterable attrs whose values do not fit their types.
	badAttrsField = Field{searchPrefix + "bad_attrs", Keyword}
)

var attrTypes = map[video.Type]FieldType{video.Keyword: Keyword, video.Numeric: Double, video.Boolean: Boolean, video.Time: Long}

func (a Attr) field() Field {
	return Field{string(appendEscaped([]byte(searchPrefix+filter.AttrPrefix), a.Name)), attrTypes[a.Type]}
}

// hasSearchFields is false of format 1, where the engine analyses the title and only firstFields can be tested.
func (l Layout) hasSearchFields() bool { return l.Format > 1 }

var firstFields = []string{"id", "author_id", "title", "tags", "enabled", "published_at"}

// Indexes reports whether searches can test the named one of video.Fields.
func (l Layout) Indexes(name string) bool {
	if !l.hasSearchFields() {
		return slices.Contains(firstFields, name)
	}
	return slices.Contains(l.Fields, name)
}

// SearchFields returns the fields that Derive can fill.
func (l Layout) SearchFields() (fields []Field) {
	if !l.hasSearchFields() {
		return nil
	}
	fields = []Field{titleField, titleWordsField, foldedTagsField, badAttrsField}
	for _, a := range l.Attrs {
		fields = append(fields, a.field())
	}
	return fields
}

// attr returns the field of a filterable attr, or says why the index cannot be searched by it.
func (l Layout) attr(wanted Attr) (_ Field, lack string) {
	switch i := slices.IndexFunc(l.Attrs, func(a Attr) bool { return a.Name == wanted.Name }); {
	case i < 0 || !l.hasSearchFields():
		return Field{}, filter.AttrPrefix + wanted.Name
	case l.Attrs[i].Type != wanted.Type:
		return Field{}, fmt.Sprintf("%s%s as a %s (it has it as a %s)", filter.AttrPrefix, wanted.Name, wanted.Type, l.Attrs[i].Type)
	}
	return wanted.field(), ""
}

const foldedTags = "tags in one case (videos.fold_tags)"

func (l Layout) foldsTags() bool { return l.FoldTags && l.hasSearchFields() }

// Lacks lists what an index of this layout cannot do that one created under s could, or returns "".
func (l Layout) Lacks(s Schema) string {
	var lacks []string
	wanted := s.Layout()
	for _, a := range wanted.Attrs {
		if _, lack := l.attr(a); lack != "" {
			lacks = append(lacks, lack)
		}
	}
	if s.FoldTags && !l.foldsTags() {
		lacks = append(lacks, foldedTags)
	}
	if !l.hasSearchFields() {
		lacks = append(lacks, "the present title search")
	}
	for _, name := range wanted.Fields {
		if !l.Indexes(name) {
			lacks = append(lacks, name)
		}
	}
	return strings.Join(lacks, ", ")
}

// ReindexDue says in words for an operator what t lacks, or returns "".
func (t Target) ReindexDue() string {
	if t.Lacks == "" {
		return ""
	}
	return "a reindex is due: the index " + t.Name + " was built without " + t.Lacks
}

func needsReindex(lack string) error {
	return fmt.Errorf("the serving index was built without %s: %w", lack, ErrNeedsReindex)
}
