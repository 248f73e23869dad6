package video

import (
	"encoding/json"
	"time"
)

// Video is one row of the catalogue. Its members, the entries of Fields and the result of Pointers
// are in the same order, and a new field goes at the end of all three.
type Video struct {
	ID          string    `json:"id"`
	AuthorID    string    `json:"author_id"`
	Title       string    `json:"title,omitempty"`
	Tags        []string  `json:"tags,omitempty"`
	Enabled     bool      `json:"enabled"`
	PublishedAt time.Time `json:"published_at,omitzero"`
	DurationMS  int64     `json:"duration_ms,omitempty"`
	ShowID      string    `json:"show_id,omitempty"`
	// Season and Episode are pointers because 0 is a real number: specials and pilots.
	Season  *int32 `json:"season,omitempty"`
	Episode *int32 `json:"episode,omitempty"`
	// Attrs is a JSON object of the further fields that the configuration adds.
	Attrs json.RawMessage `json:"attrs,omitempty"`
	// AvailableFrom and AvailableUntil bound the time in which the video is served.
	AvailableFrom  time.Time `json:"available_from,omitzero"`
	AvailableUntil time.Time `json:"available_until,omitzero"`
}

// Fields is the table of a video's fields. Decoding, validation, storage, the index and the API's
// description are derived from it.
var Fields = [...]Field{
	{Name: "id", Kind: KindID, Required: true},
	{Name: "author_id", Kind: KindID, Required: true, InScore: true},
	{Name: "title", Kind: KindText},
	{Name: "tags", Kind: KindTags, InScore: true, Restricts: true},
	{Name: "enabled", Kind: KindEnabled, Restricts: true},
	{Name: "published_at", Kind: KindTime, Sortable: true},
	{Name: "duration_ms", Kind: KindDuration, InScore: true},
	{Name: "show_id", Kind: KindID, InScore: true},
	{Name: "season", Kind: KindInteger},
	{Name: "episode", Kind: KindInteger},
	{Name: "attrs", Kind: KindAttrs},
	{Name: "available_from", Kind: KindTime, OnlyIfMapped: true, Restricts: true},
	{Name: "available_until", Kind: KindTime, OnlyIfMapped: true, Restricts: true},
}

// Pointers returns a pointer to v's value for each of Fields. Unlike reflection or a getter function
// in each Field, it costs no allocation and lets v stay on the caller's stack.
func (v *Video) Pointers() [len(Fields)]any {
	return [...]any{
		&v.ID, &v.AuthorID, &v.Title, &v.Tags, &v.Enabled, &v.PublishedAt, &v.DurationMS, &v.ShowID, &v.Season, &v.Episode, &v.Attrs,
		&v.AvailableFrom, &v.AvailableUntil,
	}
}

// Field describes one member of Video.
type Field struct {
	// Name is its name in JSON, in settings and in the index.
	Name string
	Kind Kind
	// Required is set on the ids that every video must have.
	Required bool
	// Sortable lets recall sort by a time, a duration or an integer.
	Sortable bool
	// InScore makes the field a variable of the setting feed.score.
	InScore bool
	// OnlyIfMapped keeps the field from being read by its name from users' own tables, topics and files,
	// where that name may already mean something else.
	OnlyIfMapped bool
	// Restricts is set if a video that lost the field's value could reach viewers that it must not. A bad value then
	// hides the video, where a table's row would otherwise only lose the field. Tags count because filters exclude by them.
	Restricts bool
}

// Kind decides a field's Go type, and how its values are read, checked, stored and indexed.
type Kind uint8

// The kinds of field. In each but KindEnabled, the zero value means that the video has no value.
const (
	KindID       Kind = iota // string, matched exactly; a source may give an integer
	KindText                 // string, matched by its words
	KindTags                 // []string, each matched exactly
	KindTime                 // time.Time
	KindDuration             // int64, in milliseconds
	KindInteger              // *int32
	KindEnabled              // bool; only for the field enabled
	KindAttrs                // json.RawMessage; only for the field attrs
)
