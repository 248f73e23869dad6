package content

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"freshet/internal/health"
	"freshet/internal/video"
	"freshet/sources/dates"
	"freshet/sources/videos"
)

// column is a column of the videos table.
type column struct {
	name, dataType string
	nullable       bool
	// length is the most characters that it holds, or 0 if it is not text.
	length int64
}

func (c column) isNumber() bool {
	return strings.HasSuffix(c.dataType, "int") || slices.Contains([]string{"decimal", "float", "double", "bit"}, c.dataType)
}

// cell is a value for a column. Nil is no value.
type cell struct {
	column
	value any
}

// layout is the inverse of the catalogue's mapping. It converts a video to the table's column values,
// in such a way that the capture worker reads the same video back.
type layout struct {
	// fields and attrs hold the columns by canonical name. A field that the table lacks is not written.
	fields, attrs map[string]column
	// enabled and disabled are the values to write to the enabled column.
	enabled, disabled any
	zone              *time.Location
	timeUnit          time.Duration
	inSeconds         bool
	filterable        video.Filterable
	// decoder reads the table as capture does.
	decoder *videos.Decoder
}

func newLayout(m videos.Mapping, disabledValue string, columns []column) (*layout, error) {
	parser, err := dates.NewParser(m.TimeZone, m.DateOrder)
	if err != nil {
		return nil, err
	}
	l := &layout{fields: map[string]column{}, attrs: map[string]column{}, zone: parser.Zone(), inSeconds: m.DurationUnit == "s"}
	if l.timeUnit, err = time.ParseDuration("1" + cmp.Or(m.TimeUnit, "ms")); err != nil {
		return nil, err
	}
	l.filterable = m.Filterable
	if l.decoder, err = videos.NewDecoder(m); err != nil {
		return nil, err
	}
	find := func(into map[string]column, name, source string) error {
		if i := slices.IndexFunc(columns, func(c column) bool { return strings.EqualFold(c.name, source) }); i >= 0 {
			into[name] = columns[i]
		} else if strings.Contains(source, ".") {
			return health.Stop("%s is mapped into the JSON column at %s, and content writes only whole columns", name, source)
		}
		return nil
	}
	for i, source := range m.Fields.Names() {
		err = cmp.Or(err, find(l.fields, video.Fields[i].Name, source))
	}
	for name, source := range m.AttrSources() {
		err = cmp.Or(err, find(l.attrs, name, source))
	}
	if err != nil {
		return nil, err
	}
	return l, l.setEnabledValues(m, disabledValue)
}

func (l *layout) setEnabledValues(m videos.Mapping, disabledValue string) error {
	c, ok := l.fields["enabled"]
	switch {
	case !ok:
		return health.Stop("it has no column for enabled, so a take-down cannot be written; add `enabled BOOLEAN NOT NULL DEFAULT TRUE`")
	case len(m.EnabledValues) > 0 && (disabledValue == "" || slices.Contains(m.EnabledValues, disabledValue)):
		return health.Stop("set content.disabled_value to what a take-down writes to %s, which is none of videos.enabled_values", c.name)
	case len(m.EnabledValues) > 0:
		l.enabled, l.disabled = unlessEmpty(m.EnabledValues[0]), disabledValue
	case c.dataType == "enum":
		return health.Stop("its column %s is an ENUM: set videos.enabled_values and content.disabled_value", c.name)
	default:
		l.enabled, l.disabled = 1, 0
	}
	return nil
}

// cells converts the named fields of a video to column values, in the order of video.Fields. An
// error means that the table cannot hold one of them.
func (l *layout) cells(v *video.Video, names []string) (cells []cell, err error) {
	for i, pointer := range v.Pointers() {
		f := video.Fields[i]
		if !slices.Contains(names, f.Name) {
			continue
		}
		if f.Kind == video.KindAttrs {
			cells, err = l.appendAttrs(cells, v.Attrs)
		} else if c, ok := l.fields[f.Name]; ok {
			var value any
			value, err = l.value(c, f.Kind, pointer)
			cells = append(cells, cell{c, value})
		}
		if err != nil {
			return nil, fmt.Errorf("%s %w", f.Name, err)
		}
	}
	for _, c := range cells {
		if text, ok := c.value.(string); ok && c.length > 0 && int64(utf8.RuneCountInString(text)) > c.length {
			return nil, fmt.Errorf("the column %s holds %d characters, and the value has %d", c.name, c.length, utf8.RuneCountInString(text))
		}
	}
	return cells, nil
}

func (l *layout) value(c column, kind video.Kind, pointer any) (any, error) {
	switch p := pointer.(type) {
	case *string:
		if kind == video.KindID {
			return idValue(c, *p)
		}
		return unlessEmpty(*p), nil
	case *[]string:
		return l.tagsValue(c, *p)
	case *bool:
		return map[bool]any{true: l.enabled, false: l.disabled}[*p], nil
	case *time.Time:
		return l.timeValue(c, *p), nil
	}
	n, ok := video.Number(pointer)
	if !ok {
		return nil, nil
	} else if kind == video.KindDuration && c.dataType == "time" {
		return fmt.Sprintf("%d:%02d:%02d.%03d", n/3_600_000, n/60_000%60, n/1000%60, n%1000), nil
	} else if kind == video.KindDuration && l.inSeconds {
		return float64(n) / 1000, nil
	}
	return n, nil
}

func unlessEmpty(text string) any {
	if text == "" {
		return nil
	}
	return text
}

// idValue refuses an id that would be read back as a different one. In a numeric column, "07" and "7 up" both become 7.
func idValue(c column, id string) (any, error) {
	switch {
	case id == "":
		return nil, nil
	case c.dataType == "binary":
		if b, err := hex.DecodeString(id); err == nil && hex.EncodeToString(b) == id && int64(len(b)) == c.length {
			return b, nil
		}
		return nil, fmt.Errorf("%.60q is not %d lower-case hexadecimal digits, as the column %s needs", id, 2*c.length, c.name)
	case !c.isNumber():
		return id, nil
	}
	if n, err := strconv.ParseInt(id, 10, 64); err == nil && strconv.FormatInt(n, 10) == id {
		return n, nil
	}
	if n, err := strconv.ParseUint(id, 10, 64); err == nil && strconv.FormatUint(n, 10) == id {
		return n, nil
	}
	return nil, fmt.Errorf("%.60q is not a plain integer, as the column %s needs", id, c.name)
}

func (l *layout) tagsValue(c column, tags []string) (any, error) {
	list := strings.Join(tags, ",")
	plain := strings.Count(list, ",") == len(tags)-1
	switch {
	case len(tags) == 0:
		return nil, nil
	case c.dataType == "set" && !plain:
		return nil, fmt.Errorf("has an entry with a comma, which the SET %s cannot hold", c.name)
	case c.dataType == "set":
		return list, nil
	// MariaDB's JSON is a LONGTEXT.
	case c.dataType != "json" && c.dataType != "longtext":
		return l.decoder.TagText(tags), nil
	}
	text, err := json.Marshal(tags)
	return string(text), err
}

func (l *layout) timeValue(c column, t time.Time) any {
	const sqlTime = "2006-01-02 15:04:05.999999"
	// The end of 9999 stands for "never". A zone, or a column that rounds the fraction up, must not move it into 10000.
	local := t.In(l.zone)
	if last := time.Date(9999, 12, 31, 23, 59, 59, 0, l.zone); local.After(last) {
		local = last
	}
	switch {
	case t.IsZero():
		return nil
	case c.isNumber() && l.timeUnit == time.Second:
		return t.Unix()
	case c.isNumber():
		return t.UnixMilli() * int64(time.Millisecond/l.timeUnit)
	case c.dataType == "timestamp":
		return t.UTC().Format(sqlTime)
	case c.dataType == "datetime":
		return local.Format(sqlTime)
	case c.dataType == "date":
		return local.Format(time.DateOnly)
	}
	return t.UTC().Format(time.RFC3339Nano)
}

// appendAttrs puts the mapped members of attrs in their own columns, and the rest in the column attrs.
func (l *layout) appendAttrs(cells []cell, attrs json.RawMessage) ([]cell, error) {
	var members map[string]json.RawMessage
	if len(attrs) > 0 {
		if err := json.Unmarshal(attrs, &members); err != nil {
			return nil, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(l.attrs)) {
		cells = append(cells, cell{l.attrs[name], l.attrValue(name, members[name])})
		delete(members, name)
	}
	c, ok := l.fields["attrs"]
	if !ok {
		return cells, nil
	} else if len(members) == 0 {
		return append(cells, cell{c, nil}), nil
	}
	rest, err := json.Marshal(members)
	return append(cells, cell{c, string(rest)}), err
}

// attrValue converts an attr for its own column. A filterable one is written as its type, whichever way the message spelled it.
func (l *layout) attrValue(name string, raw json.RawMessage) any {
	c := l.attrs[name]
	item, _ := videos.DecodeExact(raw) // an absent attr is nil
	if t := l.filterable[name]; t == video.Time || t == video.Boolean {
		if value, ok := t.Read(item); ok && c.dataType != "json" && t == video.Time {
			return l.timeValue(c, time.UnixMilli(int64(value.Number)))
		} else if ok && c.isNumber() {
			return value.Number
		}
	}
	var text string
	var members []string
	switch literal := string(raw); {
	case literal == "" || literal == "null":
		return nil
	case c.dataType != "json" && json.Unmarshal(raw, &text) == nil:
		return text
	case c.dataType == "set" && json.Unmarshal(raw, &members) == nil:
		return strings.Join(members, ",")
	case c.isNumber() && (literal == "true" || literal == "false"):
		return literal == "true"
	default:
		return literal
	}
}
