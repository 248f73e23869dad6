package videos

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"freshet/internal/video"
	"freshet/sources/dates"
)

// Decoder reads records by one Mapping. It is safe for concurrent use.
type Decoder struct {
	names         [len(video.Fields)]string // what the source calls each field
	attrs         map[string]string         // and each further field
	enabledValues []string
	timeUnit      time.Duration // 0 if the mapping states none
	durationUnit  time.Duration
	dates         *dates.Parser
}

var units = map[string]time.Duration{"s": time.Second, "ms": time.Millisecond, "us": time.Microsecond, "ns": time.Nanosecond}

// NewDecoder checks m and returns its Decoder.
func NewDecoder(m Mapping) (*Decoder, error) {
	d := &Decoder{
		names:        m.Fields.Names(),
		attrs:        map[string]string{},
		timeUnit:     units[m.TimeUnit],
		durationUnit: units[cmp.Or(m.DurationUnit, "ms")],
	}
	if m.TimeUnit != "" && d.timeUnit == 0 {
		return nil, fmt.Errorf("time_unit %q: use s, ms, us or ns", m.TimeUnit)
	}
	if d.durationUnit < time.Millisecond {
		return nil, fmt.Errorf("duration_unit %q: use ms or s", m.DurationUnit)
	}
	for name, source := range m.Attrs {
		if name == "" {
			return nil, errors.New("attrs: a name is empty")
		}
		d.attrs[name] = cmp.Or(source, name)
	}
	for _, value := range m.EnabledValues {
		d.enabledValues = append(d.enabledValues, foldValue(value))
	}
	var err error
	if d.dates, err = dates.NewParser(m.TimeZone, m.DateOrder); err != nil {
		return nil, err
	}
	return d, nil
}

// Decode reads one JSON object. The video shares no memory with it.
func (d *Decoder) Decode(jsonObject []byte) (video.Video, error) {
	switch {
	case len(jsonObject) > video.MaxRecordBytes:
		return video.Video{}, fmt.Errorf("the record has %d bytes; the limit is %d", len(jsonObject), video.MaxRecordBytes)
	case !utf8.Valid(jsonObject):
		return video.Video{}, errors.New("the record is not valid UTF-8")
	case !bytes.HasPrefix(bytes.TrimSpace(jsonObject), []byte("{")):
		return video.Video{}, errors.New("the record is not a JSON object")
	case depth(jsonObject) > video.MaxDepth:
		return video.Video{}, fmt.Errorf("the record is nested deeper than the limit of %d levels", video.MaxDepth)
	}
	row, err := members(jsonObject)
	if err != nil {
		return video.Video{}, fmt.Errorf("the record is not valid JSON: %w", err)
	}
	return d.FromRow(row)
}

// FromRow reads a record whose values are nil, string, json.Number, bool, time.Time, []any,
// map[string]any or json.RawMessage. Nil and the empty string are absent values.
func (d *Decoder) FromRow(row map[string]any) (video.Video, error) {
	var v video.Video
	for i, pointer := range v.Pointers() {
		if err := d.read(row, i, pointer); err != nil {
			return video.Video{}, fmt.Errorf("%s %w", d.names[i], err)
		}
	}
	if err := v.Validate(); err != nil {
		return video.Video{}, err
	}
	return v, nil
}

// read stores the row's value for video.Fields[i] at pointer. Its error completes a sentence that starts with the field's name.
func (d *Decoder) read(row map[string]any, i int, pointer any) (err error) {
	if p, ok := pointer.(*json.RawMessage); ok {
		*p, err = d.readAttrs(row)
		return err
	}
	if d.names[i] == "" {
		return nil
	}
	value, err := unwrap(lookup(row, d.names[i]))
	if err != nil {
		return err
	} else if value == nil && video.Fields[i].Required {
		return errors.New("is missing")
	}
	switch p := pointer.(type) {
	case *string:
		if video.Fields[i].Kind == video.KindID {
			*p, err = toID(value)
		} else {
			*p, err = toText(value)
		}
	case *[]string:
		*p, err = toTags(value)
	case *bool:
		*p, err = d.toEnabled(value)
	case *time.Time:
		*p, err = d.toTime(value)
	case *int64:
		*p, err = d.toDuration(value)
	case **int32:
		*p, err = toInteger(value)
	}
	return err
}

// readAttrs returns the record's own attrs object with the mapped fields added.
func (d *Decoder) readAttrs(row map[string]any) (json.RawMessage, error) {
	own, err := toObject(row[attrsField])
	if err != nil {
		return nil, err
	}
	attrs := own
	if len(d.attrs) > 0 {
		merged := map[string]any{}
		if own != nil {
			if merged, err = members(own); err != nil {
				return nil, err
			}
		}
		for _, name := range slices.Sorted(maps.Keys(d.attrs)) {
			value := lookup(row, d.attrs[name])
			if t, ok := value.(time.Time); ok {
				value = t.UTC()
			}
			if plain, err := unwrap(value); err != nil {
				return nil, fmt.Errorf("%s %w", name, err)
			} else if plain != nil {
				merged[name] = value
			}
		}
		if len(merged) == 0 {
			return nil, nil
		}
		if attrs, err = json.Marshal(merged); err != nil {
			return nil, err
		}
	}
	// The object sits one level down in the canonical record, which must be readable again.
	if depth(attrs) >= video.MaxDepth {
		return nil, fmt.Errorf("is nested deeper than the limit of %d levels", video.MaxDepth)
	}
	return attrs, nil
}
