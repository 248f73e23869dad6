package index

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"freshet/internal/video"
	"freshet/sinks/index/filter"
)

const (
	// StartCursor asks for the first page, and for the cursor of the next.
	StartCursor = "start"
	// Relevance is the Sort that puts the titles first that have the fewest words besides those of Text.
	Relevance = "relevance"
)

// Query is a recall request. A video must pass all of its filters that are set.
type Query struct {
	// These members are the values of Filters.
	Tags           []string
	Authors        []string
	Text           string
	PublishedAfter time.Time

	// Filter is the parsed filter parameter, or nil. Schema.ParseFilter makes one.
	Filter *filter.Node
	// Exclude are the ids of videos to leave out.
	Exclude []string
	// At is the time at which the videos must be available. Zero means the time of the search.
	At time.Time
	// Cursor is empty, StartCursor or a Result's NextCursor.
	Cursor string

	// Sort is one of SortKeys, or Relevance. The order is descending, ties by id as text, ascending.
	Sort string
	// By is empty, or names a segment such as surface:home. A Sort by a counter or a rate then reads that segment's.
	// Filter always tests the whole video's figures.
	By    string
	Limit int
	// Fields are the top-level fields to return, of FieldNames, ByField and ByRatesField. None means FieldNames.
	// The id is always returned.
	Fields []string
}

// Filters is the table of recall's filters. The route's parameters, their checks, the cache key,
// the engines' Plan and the API's description are derived from it.
var Filters = []Filter{
	{Param: "tag", Field: "tags", MaxValues: MaxQueryTags, MaxBytes: video.MaxTagBytes, In: func(q *Query) any { return &q.Tags }},
	{Param: "author_id", Field: "author_id", MaxValues: MaxQueryAuthors, MaxBytes: video.MaxIDBytes, In: func(q *Query) any { return &q.Authors }},
	{Param: "q", Field: "title", MaxBytes: MaxTextBytes, In: func(q *Query) any { return &q.Text }},
	{Param: "published_after", Field: "published_at", In: func(q *Query) any { return &q.PublishedAfter }},
}

// Filter is a condition on one of video.Fields.
type Filter struct {
	// Param is the parameter of GET /v1/recall, and Field the name of the field that it tests.
	Param, Field string
	// MaxValues bounds the length of a list, and MaxBytes that of each string.
	MaxValues, MaxBytes int
	// In returns a pointer to the filter's value in q. Its type decides the test:
	//
	//	*[]string   an id or a tag equals any of these
	//	*string     a text has all of these words, which are never read as query syntax
	//	*time.Time  a time is after this one
	In func(q *Query) any
}

// IsSet reports whether q gives the filter a value.
func (f Filter) IsSet(q *Query) bool {
	switch value := f.In(q).(type) {
	case *[]string:
		return len(*value) > 0
	case *string:
		return *value != ""
	default:
		return !value.(*time.Time).IsZero()
	}
}

// normalize checks the filter's value in q, and puts it in its canonical form.
func (f Filter) normalize(q *Query) error {
	switch value := f.In(q).(type) {
	case *[]string:
		*value = sortedSet(*value)
		if len(*value) > f.MaxValues {
			return fmt.Errorf("%s has %d values; the limit is %d", f.Param, len(*value), f.MaxValues)
		}
		for _, item := range *value {
			if item == "" {
				return fmt.Errorf("%s is empty; give it a value or leave it out", f.Param)
			} else if err := f.checkText(item); err != nil {
				return err
			}
		}
	case *string:
		*value = strings.TrimSpace(*value)
		return f.checkText(*value)
	case *time.Time:
		*value = value.UTC().Truncate(time.Millisecond) // the engines compare times to the millisecond
		return video.CheckTime(f.Param, *value)
	}
	return nil
}

func (f Filter) checkText(text string) error {
	if len(text) > f.MaxBytes {
		return fmt.Errorf("%s has %d bytes; the limit is %d", f.Param, len(text), f.MaxBytes)
	} else if !utf8.ValidString(text) {
		return fmt.Errorf("%s is not valid UTF-8", f.Param)
	}
	return nil
}
