package index

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"freshet/internal/video"
	"freshet/internal/wire"
)

// Values are what a document has in one search field: the terms of a Keyword, or else keys.
type Values struct {
	Field Field
	Terms []string
	Keys  []int64
}

// Derive returns a video's values in each of SearchFields that has any.
func (l Layout) Derive(v *video.Video) (all []Values) {
	if !l.hasSearchFields() {
		return nil
	}
	if terms, words := titleTerms(v.Title); len(terms) > 0 {
		all = append(all, Values{Field: titleField, Terms: terms}, Values{Field: titleWordsField, Keys: []int64{int64(words)}})
	}
	if l.FoldTags && len(v.Tags) > 0 {
		all = append(all, Values{Field: foldedTagsField, Terms: foldTags(v.Tags)})
	}
	if len(l.Attrs) == 0 || len(v.Attrs) == 0 {
		return all
	}
	types := make(video.Filterable, len(l.Attrs))
	for _, a := range l.Attrs {
		types[a.Name] = a.Type
	}
	attrs, someBad := types.Values(v.Attrs)
	var bad []string
	for _, a := range l.Attrs {
		if someBad != nil { // read each alone, to find out which
			var err error
			attrs, err = video.Filterable{a.Name: a.Type}.Values(v.Attrs)
			if err != nil {
				bad = append(bad, a.Name)
			}
		}
		if values := attrs[a.Name]; len(values) > 0 {
			all = append(all, valuesOf(a.field(), values))
		}
	}
	if len(bad) > 0 {
		all = append(all, Values{Field: badAttrsField, Terms: bad})
	}
	return all
}

func valuesOf(f Field, values []video.Value) Values {
	all := Values{Field: f}
	for _, value := range values {
		switch f.Type {
		case Keyword:
			all.Terms = append(all.Terms, value.Text)
		case Double:
			all.Keys = append(all.Keys, DoubleKey(value.Number))
		default:
			all.Keys = append(all.Keys, int64(value.Number))
		}
	}
	return all
}

// These start the last members of a document. An attr may hold the same text, so they are looked for from the end.
// No search field can hold it, since each is a list of plain values.
var (
	statsStart  = []byte(`,"stats":{"` + video.HorizonNames[0] + `"`)
	ratesStart  = []byte(`,"rates":{`)
	shapeStart  = []byte(`,"` + ShapeField.Name + `":"`)
	searchStart = []byte(`,"search":{`)
)

// AppendSearchable appends a body from AppendDocument with the search fields in one more member, "search". It is for
// an engine that indexes what the JSON holds. A tombstone is appended as it is.
func (l Layout) AppendSearchable(dst, body []byte) ([]byte, error) {
	end := bytes.LastIndex(body, statsStart)
	if end < 0 || !l.hasSearchFields() {
		return append(dst, body...), nil
	}
	// The statistics are most of a document, and need not be parsed.
	var head struct {
		Title string          `json:"title"`
		Tags  []string        `json:"tags"`
		Attrs json.RawMessage `json:"attrs"`
	}
	if err := json.Unmarshal(append(append(dst, body[:end]...), '}')[len(dst):], &head); err != nil {
		return dst, fmt.Errorf("parse the document: %w", err)
	}
	return l.appendDerived(dst, body, &video.Video{Title: head.Title, Tags: head.Tags, Attrs: head.Attrs}), nil
}

// AppendWrite is AppendSearchable for the body of a write.
func (l Layout) AppendWrite(dst []byte, w Write) ([]byte, error) {
	// Text that is not UTF-8 is mended in the body, and the search fields must be those of the mended text.
	invalid := func(text string) bool { return !utf8.ValidString(text) }
	if v := w.source; v == nil || invalid(v.Title) || slices.ContainsFunc(v.Tags, invalid) {
		return l.AppendSearchable(dst, w.Body)
	}
	return l.appendDerived(dst, w.Body, w.source), nil
}

// appendDerived appends a document with the search fields of its video.
func (l Layout) appendDerived(dst, body []byte, v *video.Video) []byte {
	derived := l.Derive(v)
	if len(derived) == 0 {
		return append(dst, body...)
	}
	b := append(append(dst, body[:len(body)-1]...), searchStart...)
	for _, values := range derived {
		b = append(wire.AppendJSONString(b, values.Field.Name[len(searchPrefix):]), ":["...)
		for _, term := range values.Terms {
			b = append(wire.AppendJSONString(b, term), ',')
		}
		for _, key := range values.Keys {
			b = append(values.Field.AppendJSON(b, key), ',')
		}
		b = append(b[:len(b)-1], "],"...)
	}
	return append(b[:len(b)-1], "}}"...)
}

// CutSearchFields is the inverse of AppendSearchable. It overwrites its argument, which must be a whole document.
func CutSearchFields(document []byte) []byte {
	from := bytes.LastIndex(document, ratesStart)
	if from < 0 {
		return document
	}
	// The segments, one of which may be called search, come before the shape.
	from += max(0, bytes.Index(document[from:], shapeStart))
	if i := bytes.Index(document[from:], searchStart); i >= 0 {
		return append(document[:from+i], '}')
	}
	return document
}

// AppendJSON appends the value of a key.
func (f Field) AppendJSON(b []byte, key int64) []byte {
	switch f.Type {
	case Boolean:
		return strconv.AppendBool(b, key != 0)
	case Double:
		return strconv.AppendFloat(b, f.Number(key), 'g', -1, 64)
	case Date:
		// Without the fraction, Elasticsearch would take an upper bound as the end of its second.
		return time.UnixMilli(key).UTC().AppendFormat(b, `"2006-01-02T15:04:05.000Z"`)
	}
	return strconv.AppendInt(b, key, 10)
}
