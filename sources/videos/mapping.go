// Package videos turns a record into a video.Video: a line of an HTTP body, a row of a file or a row
// of a table. A Mapping says what the source calls each field and how it spells times.
package videos

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"freshet/internal/video"
)

// attrsField names the JSON object that holds a video's further fields: those that are not built in.
const attrsField = "attrs"

// Fields holds the source's name for each of video.Fields but attrs. An empty name means the canonical
// one, which is Freshet's own, or none for a field that is read only if mapped. Dots reach into nested objects.
// The settings loader finds its keys in these tags.
type Fields struct {
	ID          string `koanf:"id" json:"id,omitempty"`
	AuthorID    string `koanf:"author_id" json:"author_id,omitempty"`
	Title       string `koanf:"title" json:"title,omitempty"`
	Tags        string `koanf:"tags" json:"tags,omitempty"`
	Enabled     string `koanf:"enabled" json:"enabled,omitempty"`
	PublishedAt string `koanf:"published_at" json:"published_at,omitempty"`
	DurationMS  string `koanf:"duration_ms" json:"duration_ms,omitempty"`
	ShowID      string `koanf:"show_id" json:"show_id,omitempty"`
	Season      string `koanf:"season" json:"season,omitempty"`
	Episode     string `koanf:"episode" json:"episode,omitempty"`

	AvailableFrom  string `koanf:"available_from" json:"available_from,omitempty"`
	AvailableUntil string `koanf:"available_until" json:"available_until,omitempty"`
}

// Setting returns the member of f that has the given key, or nil if there is none.
func (f *Fields) Setting(key string) *string {
	for member, value := range reflect.ValueOf(f).Elem().Fields() {
		if member.Tag.Get("koanf") == key {
			return value.Addr().Interface().(*string)
		}
	}
	return nil
}

// Names returns the source's name for each of video.Fields, or "" for a field that is not read.
func (f Fields) Names() (names [len(video.Fields)]string) {
	for i, field := range video.Fields {
		if !field.OnlyIfMapped {
			names[i] = field.Name
		}
		if setting := f.Setting(field.Name); setting != nil && *setting != "" {
			names[i] = *setting
		}
	}
	return names
}

// WithDefaults returns f with the canonical name in place of each empty one that stands for it.
func (f Fields) WithDefaults() Fields {
	for _, field := range video.Fields {
		if setting := f.Setting(field.Name); setting != nil && !field.OnlyIfMapped {
			*setting = cmp.Or(*setting, field.Name)
		}
	}
	return f
}

// Mapping describes a source of videos. The zero Mapping reads fields by their canonical names, except those that are read only if mapped.
type Mapping struct {
	Fields Fields `koanf:"fields" json:"fields,omitzero"`
	// Attrs maps the name of a further field to its name in the source.
	Attrs map[string]string `koanf:"attrs" json:"attrs,omitempty"`
	// EnabledValues, if set, are the only values that mean enabled; "" among them stands for no value.
	EnabledValues []string `koanf:"enabled_values" json:"enabled_values,omitempty"`
	// TimeUnit is the unit of a numeric time: s, ms (the default), us or ns.
	TimeUnit string `koanf:"time_unit" json:"time_unit,omitempty"`
	// DurationUnit is ms (the default) or s.
	DurationUnit string `koanf:"duration_unit" json:"duration_unit,omitempty"`
	// TimeZone, a name or an offset, applies to times that state none. The default is UTC.
	TimeZone string `koanf:"time_zone" json:"time_zone,omitempty"`
	// DateOrder is dmy or mdy. Without it, a date such as 01/02/2024 is refused.
	DateOrder string `koanf:"date_order" json:"date_order,omitempty"`
	// TagSeparator splits a text into tags, in place of the comma.
	TagSeparator string `koanf:"tag_separator" json:"tag_separator,omitempty"`
	// Filterable lists the attrs that a filter may name. A video whose value does not fit the type is not valid.
	Filterable video.Filterable `koanf:"filterable" json:"filterable,omitempty"`
	// FoldTags makes tags match whatever their case. It changes no stored video, so fingerprints leave it out.
	FoldTags bool `koanf:"fold_tags" json:"-"`
}

// ByName returns m for a source that was written for Freshet, in which every field is read by its name unless it is mapped.
func (m Mapping) ByName() Mapping {
	for _, f := range video.Fields {
		if setting := m.Fields.Setting(f.Name); f.OnlyIfMapped {
			*setting = cmp.Or(*setting, f.Name)
		}
	}
	return m
}

// Canonical returns the mapping for records in Freshet's own form. Of m it keeps only what holds for every source.
func (m Mapping) Canonical() Mapping {
	return Mapping{TagSeparator: m.TagSeparator, Filterable: m.Filterable}.ByName()
}

// Within returns m, the mapping of one file, with the deployment's settings that hold for every source.
func (m Mapping) Within(deployment Mapping) Mapping {
	filterable := video.Filterable{}
	maps.Copy(filterable, m.Filterable)
	maps.Copy(filterable, deployment.Filterable)
	m.Filterable, m.TagSeparator = filterable, cmp.Or(m.TagSeparator, deployment.TagSeparator)
	return m
}

// NamesNothing reports whether m says nothing of a source's own fields, so that the source is taken to use Freshet's.
func (m Mapping) NamesNothing() bool {
	return m.Fields == Fields{} && len(m.Attrs) == 0 && len(m.EnabledValues) == 0 && m.TimeUnit == "" && m.DurationUnit == ""
}

// Sources returns the source names that the mapping reads, each once: those a source must have, and the rest.
func (m Mapping) Sources() (required, optional []string) {
	add := func(list *[]string, name string) {
		if name != "" && !slices.Contains(required, name) && !slices.Contains(optional, name) {
			*list = append(*list, name)
		}
	}
	names := m.Fields.Names()
	for i, f := range video.Fields {
		// With enabled_values, a source that lacked the enabled field would have every video disabled.
		if f.Required || f.Kind == video.KindEnabled && len(m.EnabledValues) > 0 {
			add(&required, names[i])
		}
	}
	for _, name := range names {
		add(&optional, name)
	}
	for _, a := range attrsOf(m) {
		add(&optional, a.source)
	}
	return required, optional
}

// AttrSources returns the source's name for each attr that is read from outside the attrs object.
func (m Mapping) AttrSources() map[string]string {
	sources := map[string]string{}
	for _, a := range attrsOf(m) {
		if a.source != "" {
			sources[a.name] = a.source
		}
	}
	return sources
}
