package configs

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"freshet/internal/video"
	"freshet/sources/events"
)

// Events says which behaviour topics there are, and how to read them.
type Events struct {
	// Mapping applies to imported files. It is also the default for each of Topics, which can override any part of it.
	events.Mapping `koanf:",squash"`
	// Types are added to the built-in event types.
	Types  []string `koanf:"types"`
	Topics []Topic  `koanf:"topics"`
}

// Topic is one of the user's behaviour topics. In a file, a plain name means a topic with no mapping of its own.
type Topic struct {
	Name           string `koanf:"name"`
	events.Mapping `koanf:",squash"`
	// cleared are the keys of clearable that the topic sets to "" or false.
	cleared []string
}

// clearable are the settings that a topic can turn off although the default mapping has them.
var clearable = map[string]func(*events.Mapping){
	"each":            func(m *events.Mapping) { m.Each = "" },
	"drop_if":         func(m *events.Mapping) { m.DropIf = "" },
	"time_zone":       func(m *events.Mapping) { m.TimeZone = "" },
	"date_order":      func(m *events.Mapping) { m.DateOrder = "" },
	"fields.event_id": func(m *events.Mapping) { m.Fields.EventID, m.Repeats.Rekey = "", false },
	"repeats.rekey":   func(m *events.Mapping) { m.Repeats.Rekey = false },
}

// noteCleared finds each topic's cleared settings in the loaded values, since in a struct they look unset.
func (e *Events) noteCleared(loaded any) {
	topics, _ := loaded.([]any)
	for i, topic := range topics {
		settings, _ := topic.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(clearable)) {
			var value any = settings
			for part := range strings.SplitSeq(key, ".") {
				inner, _ := value.(map[string]any)
				value = inner[part]
			}
			if value == "" || value == false {
				e.Topics[i].cleared = append(e.Topics[i].cleared, key)
			}
		}
	}
}

// Counters returns the names of the built-in and the added counters. The configuration must be valid.
func (c *Config) Counters() video.Counters {
	return append(video.BuiltinCounters(), c.Events.Types...)
}

// UnmappedDimensions names the dimensions that are in the attrs of none of the user's topics, if there are such topics.
func (c *Config) UnmappedDimensions() []string {
	if len(c.Events.Topics) == 0 {
		return nil
	}
	mappings := slices.Collect(maps.Values(c.EventTopics()))
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.Stats.Dimensions)), func(name string) bool {
		return slices.ContainsFunc(mappings, func(m events.Mapping) bool {
			_, mapped := m.Attrs[name]
			return mapped
		})
	})
}

// EventTopics returns each behaviour topic's mapping. Freshet's own topic holds canonical events. The events
// of re-keyed topics pass through it, so it remembers ids for as long as any of those topics asks.
func (c *Config) EventTopics() map[string]events.Mapping {
	own := c.Events.Posted()
	own.DropIf, own.Repeats = c.Events.DropIf, c.Events.Repeats
	own.Repeats.Rekey = false
	topics := map[string]events.Mapping{}
	for _, t := range c.Events.Topics {
		m := c.Events.Mapping
		// The type is either fixed or read from a field. The topic's choice replaces the default one.
		if t.Fields.Type != "" || t.TypeValues != nil {
			m.Type = ""
		} else if t.Type != "" {
			m.Fields.Type, m.TypeValues, m.IgnoreTypes = "", nil, nil
		}
		// A topic may map a value that the default ignores.
		m.IgnoreTypes = slices.DeleteFunc(slices.Clone(m.IgnoreTypes), func(value string) bool { return t.TypeValues[value] != "" })
		if t.TypeValues == nil && len(t.IgnoreTypes) > 0 { // and it may ignore a value that the default maps
			m.TypeValues = maps.Clone(m.TypeValues)
			maps.DeleteFunc(m.TypeValues, func(value, _ string) bool { return slices.Contains(t.IgnoreTypes, value) })
		}
		for _, key := range t.cleared {
			clearable[key](&m)
		}
		overlay(reflect.ValueOf(&m).Elem(), reflect.ValueOf(t.Mapping))
		topics[t.Name] = m
		if m.Repeats.Rekey {
			ours, theirs := own.Repeats.OrDefaults(), m.Repeats.OrDefaults()
			own.Repeats.Within, own.Repeats.MaxIDs = max(ours.Within, theirs.Within), max(ours.MaxIDs, theirs.MaxIDs)
		}
	}
	topics[c.Kafka.Topics().Events] = own
	return topics
}

// overlay copies the fields that src sets onto dst.
func overlay(dst, src reflect.Value) {
	for i := range src.NumField() {
		if field := src.Field(i); field.Kind() == reflect.Struct {
			overlay(dst.Field(i), field)
		} else if !field.IsZero() {
			dst.Field(i).Set(field)
		}
	}
}
