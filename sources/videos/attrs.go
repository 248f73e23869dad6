package videos

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"freshet/internal/video"
)

// attr is a further field that is mapped, filterable or both.
type attr struct {
	name string
	// source is its name in the source, or "" if it is read only from the record's attrs object.
	source string
	// mapped is set if the source was named. It then outranks the member of the attrs object.
	mapped bool
	// declared is its type in videos.filterable, or "".
	declared video.Type
}

// attrsOf lists a mapping's attrs by name. A filterable attr that is not mapped is read by its name, unless that is a field's.
func attrsOf(m Mapping) (attrs []attr) {
	names := slices.Concat(slices.Collect(maps.Keys(m.Attrs)), slices.Collect(maps.Keys(m.Filterable)))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		a := attr{name: name, declared: m.Filterable[name]}
		a.source, a.mapped = m.Attrs[name]
		if a.source == "" && (a.mapped || !slices.ContainsFunc(video.Fields[:], func(f video.Field) bool { return f.Name == name })) {
			a.source = name
		}
		attrs = append(attrs, a)
	}
	return attrs
}

// readAttrs returns the record's own attrs object with the mapped fields added. It leaves out the bad values that
// no filter can test, and lists them in dropped. Any other bad value is an error.
func (d *Decoder) readAttrs(row map[string]any) (attrs json.RawMessage, dropped []error, err error) {
	attrs, err = toObject(row[attrsField])
	if err != nil {
		err = fmt.Errorf("%s %w", attrsField, err)
		if slices.ContainsFunc(d.attrs, func(a attr) bool { return a.declared != "" && !a.mapped }) {
			return nil, nil, err
		}
		dropped = append(dropped, err)
	}
	if len(d.attrs) == 0 && checkAttrs(attrs) == nil {
		return attrs, dropped, nil
	}
	merged, rewrite := map[string]any{}, false
	if attrs != nil {
		if merged, err = members(attrs); err != nil {
			return nil, nil, fmt.Errorf("%s %w", attrsField, err)
		}
	}
	for _, a := range d.attrs {
		changed, err := d.mergeAttr(merged, row, a)
		if err != nil && a.declared != "" {
			return nil, nil, fmt.Errorf("attrs.%s %w (videos.filterable makes it a %s)", a.name, err, a.declared)
		} else if err != nil {
			dropped = append(dropped, fmt.Errorf("attrs.%s %w", a.name, err))
		}
		rewrite = rewrite || changed || a.mapped
	}
	if rewrite {
		if attrs, err = marshalAttrs(merged); err != nil {
			return nil, nil, err
		}
	}
	tooMuch := checkAttrs(attrs)
	if tooMuch == nil {
		return attrs, dropped, nil
	}
	maps.DeleteFunc(merged, func(name string, _ any) bool {
		return !slices.ContainsFunc(d.attrs, func(a attr) bool { return a.name == name && a.declared != "" })
	})
	if attrs, err = marshalAttrs(merged); err != nil || checkAttrs(attrs) != nil {
		return nil, nil, tooMuch
	}
	return attrs, append(dropped, tooMuch), nil
}

func marshalAttrs(all map[string]any) (json.RawMessage, error) {
	if len(all) == 0 {
		return nil, nil
	}
	return json.Marshal(all)
}

func checkAttrs(attrs json.RawMessage) error {
	switch {
	case len(attrs) > video.MaxRecordBytes:
		return fmt.Errorf("%s has %d bytes; the limit is %d", attrsField, len(attrs), video.MaxRecordBytes)
	case depth(attrs) >= video.MaxDepth: // the object sits one level down in the canonical record, which must be readable again
		return fmt.Errorf("%s is nested deeper than the limit of %d levels", attrsField, video.MaxDepth)
	}
	return nil
}

// mergeAttr gives one attr its value among the members of the attrs object, and reports whether that changed them.
func (d *Decoder) mergeAttr(merged, row map[string]any, a attr) (changed bool, err error) {
	plain, err := unwrap(merged[a.name])
	if err != nil {
		return false, err
	}
	if a.source != "" && (a.mapped || plain == nil) {
		value := lookup(row, a.source)
		if t, ok := value.(time.Time); ok {
			value = t.UTC().Format(time.RFC3339Nano)
		}
		found, err := unwrap(value)
		if err != nil {
			return false, err
		} else if found != nil {
			merged[a.name], plain, changed = value, found, true
		}
	}
	if a.declared == "" || plain == nil {
		return changed, nil
	}
	// A column can hold a list only as text. An attrs object has JSON's own lists, so its texts are never split.
	if text, ok := plain.(string); ok && changed {
		if plain, err = d.attrList(text, a.declared); err != nil {
			return false, err
		}
	}
	typed, same, err := d.typed(plain, a.declared)
	if !changed && same { // a member of the attrs object keeps its spelling if filters read that rightly
		return false, err
	}
	merged[a.name] = typed
	return true, err
}

// codes matches a list of countries or languages, such as "JP, KR" or "en-GB, ja".
var codes = regexp.MustCompile(`^[A-Za-z]{2,3}(?:[-_][A-Za-z0-9]{2,4})?(?:, ?[A-Za-z]{2,3}(?:[-_][A-Za-z0-9]{2,4})?)+$`)

// attrList returns the list that a column's text holds, or else the text. Commas separate values as in a SET or
// in GROUP_CONCAT, with no space after them, so "Washington, DC" is one keyword.
func (d *Decoder) attrList(text string, t video.Type) (any, error) {
	trimmed := strings.TrimSpace(text)
	items, isList, err := d.writtenList(trimmed)
	if isList || err != nil {
		return append([]any{}, items...), err
	}
	if t == video.Time {
		if _, err := d.toTime(text); err == nil { // a date may have a comma or a space of its own
			return text, nil
		}
	}
	switch {
	case d.separator != "" && strings.Contains(trimmed, d.separator):
		items = d.separated(trimmed)
	case strings.Contains(text, ",") && (t != video.Keyword || !strings.Contains(text, ", ") || codes.MatchString(trimmed)):
		for part := range strings.SplitSeq(text, ",") {
			items = append(items, strings.TrimSpace(part))
		}
	default:
		return text, nil
	}
	return slices.DeleteFunc(items, func(item any) bool { return item == "" }), nil
}

// typed returns a value, or a list of them, as the JSON of its type. same reports whether video.Filterable
// reads the value as it was given to mean the same.
func (d *Decoder) typed(value any, t video.Type) (_ any, same bool, err error) {
	items, isList := value.([]any)
	if !isList {
		return d.typedItem(value, t)
	}
	list, same := make([]any, len(items)), true
	for i, item := range items {
		var sameItem bool
		if list[i], sameItem, err = d.typedItem(item, t); err != nil {
			return nil, false, fmt.Errorf("has an entry that %w", err)
		}
		same = same && sameItem
	}
	return list, same, nil
}

func (d *Decoder) typedItem(item any, t video.Type) (_ any, same bool, err error) {
	if item == nil || item == "" {
		return nil, true, nil
	}
	read, fits := t.Read(item)
	text, _ := toText(item) // an object or a list has no text, and fits no type
	switch t {
	case video.Time:
		at, err := d.toTime(item)
		if err != nil || at.IsZero() {
			return nil, false, err
		}
		return at.Format(time.RFC3339Nano), fits && int64(read.Number) == at.UnixMilli(), video.CheckTime("is a time that", at)
	case video.Boolean:
		if is, known := truth(foldValue(text)); known {
			return is, fits, nil
		}
		return nil, false, mismatch(item, "true or false")
	case video.Numeric:
		if !fits {
			return nil, false, mismatch(item, "a number")
		} else if json.Valid([]byte(text)) {
			return json.Number(strings.TrimSpace(text)), true, nil // with all its digits
		}
		return read.Number, true, nil
	}
	if !fits {
		return nil, false, mismatch(item, fmt.Sprintf("text of at most %d bytes", video.MaxTagBytes))
	}
	return item, true, nil
}
