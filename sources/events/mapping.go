package events

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"freshet/internal/video"
	"freshet/sources/dates"
)

// Fields gives the source's name for each field of an event; "" means the canonical name.
// Two fields may have the same source.
//
// A dot reaches into a nested object, and also matches a dot in a key: "a.b" reads both
// {"a":{"b":1}} and {"a.b":1}. If a record has both, the longer key wins. A dot also reaches into a string
// that holds JSON, and "a.0" reads the first entry of an array. "a | b" reads b if a is absent.
type Fields struct {
	TS         string `koanf:"ts" json:"ts,omitempty"`
	UserID     string `koanf:"user_id" json:"user_id,omitempty"`
	VideoID    string `koanf:"video_id" json:"video_id,omitempty"`
	Type       string `koanf:"type" json:"type,omitempty"`
	PlayMS     string `koanf:"play_ms" json:"play_ms,omitempty"`
	PositionMS string `koanf:"position_ms" json:"position_ms,omitempty"`
	// EventID has no default: in a user's source, a field named event_id may mean something else.
	EventID string `koanf:"event_id" json:"event_id,omitempty"`
}

// Mapping says how a source's records become events. The zero Mapping reads canonical events.
type Mapping struct {
	Fields Fields `koanf:"fields" json:"fields,omitempty,omitzero"`
	// TimeUnit is the unit of a numeric time: s, ms (the default), us or ns.
	TimeUnit string `koanf:"time_unit" json:"time_unit,omitempty"`
	// Type gives every record this type, in place of a type field.
	Type string `koanf:"type" json:"type,omitempty"`
	// TypeValues maps values of the type field, strings or numbers, to types.
	// A type's own name stands for itself unless it is listed here.
	TypeValues map[string]string `koanf:"type_values" json:"type_values,omitempty"`
	// Flags maps a type to a field. A record also counts as that type if the field is true or
	// above 0. It never counts as one type twice.
	Flags map[string]string `koanf:"flags" json:"flags,omitempty"`

	// Each names an array of events in the record. A field that an element lacks is taken from the record.
	Each string `koanf:"each" json:"each,omitempty"`
	// IgnoreTypes are values of the type field whose events are passed over. "*" is every value that is not mapped.
	IgnoreTypes []string `koanf:"ignore_types" json:"ignore_types,omitempty"`
	// PositionUnit and PlayUnit are ms (the default) or s.
	PositionUnit string `koanf:"position_unit" json:"position_unit,omitempty"`
	PlayUnit     string `koanf:"play_unit" json:"play_unit,omitempty"`
	// PositionTypes are the types that move a watch position; all by default.
	PositionTypes []string `koanf:"position_types" json:"position_types,omitempty"`
	// PlayTimeTypes are the types that add their play time; play by default.
	PlayTimeTypes []string `koanf:"play_time_types" json:"play_time_types,omitempty"`
	// TimeZone is the zone of times that state none; UTC by default.
	TimeZone string `koanf:"time_zone" json:"time_zone,omitempty"`
	// DateOrder is dmy or mdy, for dates such as 01/02/2026.
	DateOrder string `koanf:"date_order" json:"date_order,omitempty"`
	// Attrs maps the name of each attribute to its field.
	Attrs map[string]string `koanf:"attrs" json:"attrs,omitempty"`
	// DropIf is an expression over the canonical event. An event for which it is true is ignored.
	DropIf  string  `koanf:"drop_if" json:"drop_if,omitempty"`
	Repeats Repeats `koanf:"repeats" json:"repeats,omitzero"`
	// Canonical makes the mapping read event_id and attrs under those names, as Freshet's own topic has them.
	Canonical bool `koanf:"-" json:"canonical,omitempty"`
}

// Repeats says how events that are sent more than once are dropped.
type Repeats struct {
	// Within is how long an event's id is remembered.
	Within time.Duration `koanf:"within" json:"within,omitempty"`
	// MaxIDs bounds the ids that one partition remembers, and the records that its next owner must read again.
	MaxIDs int `koanf:"max_ids" json:"max_ids,omitempty"`
	// Rekey is for a topic in which the copies of an event can land in different partitions.
	Rekey bool `koanf:"rekey" json:"rekey,omitempty"`
}

// OrDefaults fills in the limits that are not set.
func (r Repeats) OrDefaults() Repeats {
	return Repeats{cmp.Or(r.Within, time.Hour), cmp.Or(r.MaxIDs, 1_000_000), r.Rekey}
}

// HasIDs reports whether the mapping reads event ids.
func (m Mapping) HasIDs() bool { return m.Canonical || m.Fields.EventID != "" }

// Released returns m without the settings that version 1 of the decoding rules lacks.
func (m Mapping) Released() Mapping {
	m.Fields.EventID = ""
	return Mapping{Fields: m.Fields, TimeUnit: m.TimeUnit, Type: m.Type, TypeValues: m.TypeValues, Flags: m.Flags}
}

// Sources returns the source fields that m reads, each once, for matching a file's header.
// A name such as "a | b" is listed whole, and a and b as optional.
// A field is required if every record needs it, if it is a flag, or if m renames it. Without
// such a column a file would still load, but would silently count too little.
// With Each none is required, since any may be in the elements, and the array may be absent.
func (m Mapping) Sources() (required, optional []string) {
	add := func(list *[]string, name string) {
		if name != "" && !slices.Contains(required, name) && !slices.Contains(optional, name) {
			*list = append(*list, name)
		}
	}
	f := m.Names()
	add(&required, f.TS)
	add(&required, f.VideoID)
	add(&required, f.Type)
	for _, typeName := range slices.Sorted(maps.Keys(m.Flags)) {
		add(&required, m.Flags[typeName])
	}
	for _, field := range [][2]string{{f.UserID, "user_id"}, {f.PlayMS, "play_ms"}, {f.PositionMS, "position_ms"}} {
		if source, canonical := field[0], field[1]; source != canonical {
			add(&required, source)
		}
	}
	add(&optional, f.UserID)
	add(&optional, f.PlayMS)
	add(&optional, f.PositionMS)
	add(&optional, f.EventID)
	for _, source := range m.AttrSources() {
		add(&optional, source)
	}
	if m.Canonical {
		add(&optional, attrsName)
		add(&optional, extraPlayName)
	}
	add(&optional, m.Each)
	for _, name := range slices.Concat(required, optional) {
		for _, path := range Paths(name) {
			add(&optional, path)
		}
	}
	if m.Each != "" {
		return nil, slices.Concat(required, optional)
	}
	return required, optional
}

// Names returns m.Fields with the canonical names filled in. Type and EventID are "" if no such field is read.
func (m Mapping) Names() Fields {
	f := Fields{
		TS:         cmp.Or(m.Fields.TS, "ts"),
		UserID:     cmp.Or(m.Fields.UserID, "user_id"),
		VideoID:    cmp.Or(m.Fields.VideoID, "video_id"),
		PlayMS:     cmp.Or(m.Fields.PlayMS, "play_ms"),
		PositionMS: cmp.Or(m.Fields.PositionMS, "position_ms"),
		EventID:    m.Fields.EventID,
	}
	if m.Canonical {
		f.EventID = cmp.Or(f.EventID, "event_id")
	}
	if m.Type == "" {
		f.Type = cmp.Or(m.Fields.Type, "type")
	}
	return f
}

// AttrSources returns the field of each attr, in the order of the attrs' names. It is the attr's own name unless the mapping gives another.
func (m Mapping) AttrSources() []string {
	sources := slices.Sorted(maps.Keys(m.Attrs))
	for i, name := range sources {
		sources[i] = cmp.Or(m.Attrs[name], name)
	}
	return sources
}

// Posted returns the mapping of what is sent over HTTP: canonical events, whose times are read as m reads them.
func (m Mapping) Posted() Mapping {
	return Mapping{Canonical: true, TimeZone: m.TimeZone, DateOrder: m.DateOrder}
}

// parsers has a *dates.Parser for each zone and date order in use. Each request needs one, and loading a zone reads a file.
var parsers sync.Map

// dates returns the parser of times that are not numbers.
func (m Mapping) dates() (*dates.Parser, error) {
	key := [2]string{m.TimeZone, m.DateOrder}
	if parser, ok := parsers.Load(key); ok {
		return parser.(*dates.Parser), nil
	}
	if _, err := dates.NewParser("", m.DateOrder); err != nil {
		return nil, fmt.Errorf("date_order: %w", err)
	}
	parser, err := dates.NewParser(m.TimeZone, m.DateOrder)
	if err != nil {
		return nil, fmt.Errorf("time_zone: %w", err)
	}
	parsers.Store(key, parser)
	return parser, nil
}

// unit returns the unit of numeric times, or nil if there is no such unit.
func (m Mapping) unit() *unit {
	for i := range units {
		if units[i].symbol == cmp.Or(m.TimeUnit, "ms") {
			return &units[i]
		}
	}
	return nil
}

// check reports the first thing wrong with m.
func (m Mapping) check(counters video.Counters) error {
	types := typeNames(counters)
	known := func(setting, name string) error {
		if slices.Contains(types, name) {
			return nil
		}
		return fmt.Errorf("%s: unknown type %q; the types are %s", setting, name, strings.Join(types, ", "))
	}
	if m.unit() == nil {
		return fmt.Errorf("time_unit: unknown unit %q; use s, ms, us or ns", m.TimeUnit)
	}
	if m.Type != "" {
		if err := known("type", m.Type); err != nil {
			return err
		}
		if cmp.Or(m.Fields.Type, "type") != "type" || len(m.TypeValues) > 0 {
			return errors.New("type gives every record one type, so it cannot go with fields.type or type_values")
		}
	}
	for _, source := range slices.Sorted(maps.Keys(m.TypeValues)) {
		if source == "" {
			return errors.New("type_values: the empty value cannot have a type; it is read as missing")
		}
		if err := known("type_values."+source, m.TypeValues[source]); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.Flags)) {
		if err := known("flags", name); err != nil {
			return err
		}
		if name == video.Progress {
			return errors.New("flags.progress: progress counts as nothing, so it cannot be a flag")
		}
		if m.Flags[name] == "" {
			return fmt.Errorf("flags.%s: name the field that holds the flag", name)
		}
	}
	for _, name := range m.PositionTypes {
		if err := known("position_types", name); err != nil {
			return err
		}
	}
	for _, name := range m.PlayTimeTypes {
		if err := known("play_time_types", name); err != nil {
			return err
		}
	}
	for _, unit := range [][2]string{{"position_unit", m.PositionUnit}, {"play_unit", m.PlayUnit}} {
		if _, ok := lengthShifts[unit[1]]; !ok {
			return fmt.Errorf("%s: unknown unit %q; use ms or s", unit[0], unit[1])
		}
	}
	for _, name := range slices.Concat(m.Sources()) {
		if slices.ContainsFunc(Paths(name), hasTooManyParts) {
			return fmt.Errorf("field %q has more than %d dotted parts", name, maxPathParts)
		}
	}
	return cmp.Or(m.checkIgnored(), m.checkAttrs(), m.checkRepeats())
}

func (m Mapping) checkIgnored() error {
	for _, source := range m.IgnoreTypes {
		switch {
		case m.Type != "":
			return errors.New("type gives every record one type, so it cannot go with ignore_types")
		case source == "":
			return errors.New(`ignore_types: the empty value is read as missing; "*" ignores events that have no type`)
		case m.TypeValues[source] != "":
			return fmt.Errorf("ignore_types: %q is in type_values too", source)
		}
	}
	return nil
}

func (m Mapping) checkAttrs() error {
	if len(m.Attrs) > maxAttrs {
		return fmt.Errorf("attrs: there are %d; the limit is %d", len(m.Attrs), maxAttrs)
	}
	for _, name := range slices.Sorted(maps.Keys(m.Attrs)) {
		if !validAttrName([]byte(name)) {
			return fmt.Errorf("attrs: the name %q must have 1 to %d bytes", name, maxAttrNameBytes)
		}
	}
	return nil
}

func (m Mapping) checkRepeats() error {
	const longest, mostIDs = 7 * 24 * time.Hour, 100_000_000
	switch r := m.Repeats.OrDefaults(); {
	case r.Within < time.Millisecond || r.Within > longest:
		return fmt.Errorf("repeats.within is %v; it must be from 1ms to %v", r.Within, longest)
	case r.MaxIDs < 1 || r.MaxIDs > mostIDs:
		return fmt.Errorf("repeats.max_ids is %d; it must be from 1 to %d", r.MaxIDs, mostIDs)
	case r.Rekey && !m.HasIDs():
		return errors.New("repeats.rekey needs fields.event_id, since only events with ids are re-keyed")
	}
	return nil
}

// typeNames returns the event types: every counter but play_ms, and progress.
func typeNames(counters video.Counters) []string {
	return slices.Concat(counters[:video.PlayMS], counters[video.Builtin:], []string{video.Progress})
}
