package index

import (
	"math"
	"strings"
	"unicode"
	"unicode/utf8"

	"freshet/internal/video"
)

// FieldType is how an engine holds a field's values. The names are Elasticsearch's.
type FieldType string

// The types. A value of any type but Keyword and Text has a key: an int64 that sorts as the value does.
// The key of a date is its epoch milliseconds, that of a boolean 0 or 1, and that of a double is from DoubleKey.
const (
	Keyword FieldType = "keyword"
	Text    FieldType = "text"
	Boolean FieldType = "boolean"
	Integer FieldType = "integer"
	Long    FieldType = "long"
	Double  FieldType = "double"
	Date    FieldType = "date"
)

// Field is something that an engine can test or sort by.
type Field struct {
	// Name is its place in a document, except that a figure of the whole video has its sort key, such as click_7d.
	Name string
	Type FieldType
}

var kindTypes = map[video.Kind]FieldType{
	video.KindID: Keyword, video.KindText: Text, video.KindTags: Keyword, video.KindTime: Date,
	video.KindDuration: Long, video.KindInteger: Integer, video.KindEnabled: Boolean,
}

// FieldOf returns how one of video.Fields is held. The attrs have no type.
func FieldOf(f video.Field) Field { return Field{f.Name, kindTypes[f.Kind]} }

// fieldNamed returns one of video.Fields, or else a counter or a rate. The caller has checked the name.
func fieldNamed(name string) Field {
	for _, f := range video.Fields {
		if f.Name == name {
			return FieldOf(f)
		}
	}
	if strings.HasPrefix(SortPath(name), "rates.") {
		return Field{name, Double}
	}
	return Field{name, Long}
}

// Path returns the field's place in a document.
func (f Field) Path() string {
	if strings.Contains(f.Name, ".") {
		return f.Name
	}
	return SortPath(f.Name)
}

// appendEscaped appends a user's text as a part of a field's name. It escapes all but letters, digits, _ and - as
// a URL would, since an engine reads a dot as a path and a * as a pattern. The result needs no escaping in JSON.
func appendEscaped(b []byte, text string) []byte {
	for _, r := range text {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' || r == '-' {
			b = utf8.AppendRune(b, r)
			continue
		}
		var encoded [utf8.UTFMax]byte
		for _, c := range utf8.AppendRune(encoded[:0], r) {
			b = appendPercent(b, c)
		}
	}
	return b
}

func appendPercent(b []byte, c byte) []byte {
	const digits = "0123456789ABCDEF"
	return append(b, '%', digits[c>>4], digits[c&15])
}

func (f Field) isCounter() bool { return strings.HasPrefix(f.Path(), "stats.") }

// DoubleKey returns the key of a finite number. 0 and -0 have the same.
func DoubleKey(n float64) int64 {
	if n < 0 {
		return -DoubleKey(-n)
	}
	return int64(math.Float64bits(math.Abs(n)))
}

// Number returns the value of a key as a filter compares it. An integer past 2^53 is rounded.
func (f Field) Number(key int64) float64 {
	switch {
	case f.Type != Double:
		return float64(key)
	case key < 0:
		return -math.Float64frombits(uint64(-key))
	}
	return math.Float64frombits(uint64(key))
}

// Span is the keys from Low to High, both included.
type Span struct{ Low, High int64 }

// Has reports whether the span includes a key.
func (s Span) Has(key int64) bool { return s.Low <= key && key <= s.High }

// keys returns the span of all that the field can hold.
func (f Field) keys() Span {
	switch f.Type {
	case Boolean:
		return Span{0, 1}
	case Integer:
		return Span{math.MinInt32, math.MaxInt32}
	case Date:
		return Span{video.MinEpochMS, video.MaxEpochMS}
	case Double:
		return Span{DoubleKey(-math.MaxFloat64), DoubleKey(math.MaxFloat64)}
	}
	return Span{math.MinInt64, math.MaxInt64}
}

// between returns the keys whose numbers are from low to high, both included, and whether there are any. Engines are
// given only such keys, because each has its own way with a fraction or a number that the field's type cannot hold.
func (f Field) between(low, high float64) (Span, bool) {
	all := f.keys()
	first, ok := all.first(func(key int64) bool { return f.Number(key) >= low })
	if !ok || f.Number(first) > high {
		return Span{}, false
	}
	if beyond, ok := all.first(func(key int64) bool { return f.Number(key) > high }); ok {
		return Span{first, beyond - 1}, true
	}
	return Span{first, all.High}, true
}

// first finds by bisection the least key that passes a test, which all greater keys must pass too.
func (s Span) first(passes func(key int64) bool) (int64, bool) {
	for s.Low < s.High {
		if middle := s.Low + int64(uint64(s.High-s.Low)/2); passes(middle) {
			s.High = middle
		} else {
			s.Low = middle + 1
		}
	}
	return s.Low, passes(s.Low)
}
