package videos

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"freshet/internal/video"
	"freshet/sources/dates"
)

// Decoder reads records by one Mapping. It is safe for concurrent use.
type Decoder struct {
	names         [len(video.Fields)]string // what the source calls each field
	attrs         []attr
	separator     string // of tags; empty if the mapping states none
	enabledValues []string
	timeUnit      time.Duration // 0 if the mapping states none
	durationUnit  time.Duration
	dates         *dates.Parser
	// listBrackets has the opening brackets that make a list even of one tag without quotes. Only a Survey can tell.
	listBrackets map[byte]bool
}

const maxSeparatorBytes = 16

var units = map[string]time.Duration{"s": time.Second, "ms": time.Millisecond, "us": time.Microsecond, "ns": time.Nanosecond}

// NewDecoder checks m and returns its Decoder.
func NewDecoder(m Mapping) (*Decoder, error) {
	d := &Decoder{
		names:        m.Fields.Names(),
		attrs:        attrsOf(m),
		separator:    m.TagSeparator,
		timeUnit:     units[m.TimeUnit],
		durationUnit: units[cmp.Or(m.DurationUnit, "ms")],
	}
	if m.TimeUnit != "" && d.timeUnit == 0 {
		return nil, fmt.Errorf("time_unit %q: use s, ms, us or ns", m.TimeUnit)
	}
	if d.durationUnit < time.Millisecond {
		return nil, fmt.Errorf("duration_unit %q: use ms or s", m.DurationUnit)
	}
	if _, ok := m.Attrs[""]; ok {
		return nil, errors.New("attrs: a name is empty")
	}
	if len(m.TagSeparator) > maxSeparatorBytes || !utf8.ValidString(m.TagSeparator) {
		return nil, fmt.Errorf("tag_separator %.40q: use text of at most %d bytes, such as \"|\"", m.TagSeparator, maxSeparatorBytes)
	}
	if err := m.Filterable.Validate(); err != nil {
		return nil, fmt.Errorf("filterable: %w", err)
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
	row, err := recordOf(jsonObject)
	if err != nil {
		return video.Video{}, err
	}
	return d.FromRow(row)
}

// recordOf checks a JSON object against the limits, and splits it.
func recordOf(jsonObject []byte) (map[string]any, error) {
	switch {
	case len(jsonObject) > video.MaxRecordBytes:
		return nil, fmt.Errorf("the record has %d bytes; the limit is %d", len(jsonObject), video.MaxRecordBytes)
	case !utf8.Valid(jsonObject):
		return nil, errors.New("the record is not valid UTF-8")
	case !bytes.HasPrefix(bytes.TrimSpace(jsonObject), []byte("{")):
		return nil, errors.New("the record is not a JSON object")
	case depth(jsonObject) > video.MaxDepth:
		return nil, fmt.Errorf("the record is nested deeper than the limit of %d levels", video.MaxDepth)
	}
	row, err := members(jsonObject)
	if err != nil {
		return nil, fmt.Errorf("the record is not valid JSON: %w", err)
	}
	return row, nil
}

// FromRow reads a record whose values are nil, string, json.Number, bool, time.Time, []any,
// map[string]any or json.RawMessage. Nil and the empty string are absent values.
func (d *Decoder) FromRow(row map[string]any) (video.Video, error) {
	var v video.Video
	for i, pointer := range v.Pointers() {
		if err := d.read(row, i, pointer); err != nil {
			return video.Video{}, err
		}
	}
	if err := v.Validate(); err != nil {
		return video.Video{}, err
	}
	return v, nil
}

// read stores the row's value for video.Fields[i] at pointer.
func (d *Decoder) read(row map[string]any, i int, pointer any) error {
	if p, ok := pointer.(*json.RawMessage); ok {
		attrs, dropped, err := d.readAttrs(row)
		*p = attrs
		return cmp.Or(err, cmp.Or(dropped...))
	}
	if d.names[i] == "" {
		return nil
	}
	if err := d.convert(lookup(row, d.names[i]), i, pointer); err != nil {
		return fmt.Errorf("%s %w", d.names[i], err)
	}
	return nil
}

// convert stores a value of video.Fields[i] at pointer. Its error completes a sentence that starts with the field's name.
func (d *Decoder) convert(value any, i int, pointer any) error {
	value, err := unwrap(value)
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
		*p, err = d.toTags(value)
	case *bool:
		*p, err = d.toEnabled(value)
	case *time.Time:
		// Postgres's -infinity is no bound as a start. As an end it would mean the opposite, so it is refused there.
		if value != "-infinity" || video.Fields[i].Name == "available_until" {
			*p, err = d.toTime(value)
		}
	case *int64:
		*p, err = d.toDuration(value)
	case **int32:
		*p, err = toInteger(value)
	}
	return err
}
