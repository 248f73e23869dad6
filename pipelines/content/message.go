package content

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/sources/videos"
)

// fieldNames are the fields that a message can set: all but the id.
var fieldNames = func() (names []string) {
	for _, f := range video.Fields[1:] {
		names = append(names, f.Name)
	}
	return names
}()

var null = json.RawMessage("null")

// message is one valid record of the topic.
type message struct {
	id      string
	version int64
	// fields holds what it sets, in canonical JSON. Null clears a field.
	fields map[string]json.RawMessage
}

// parser reads the topic's records.
type parser struct {
	decoder *videos.Decoder
	// names are those of fieldNames that the table's mapping reads. A message's other members are ignored.
	names []string
}

func newParser(table videos.Mapping) (p *parser, err error) {
	p = &parser{}
	sources := table.Fields.Names()
	for i, name := range fieldNames {
		if sources[1+i] != "" {
			p.names = append(p.names, name)
		}
	}
	p.decoder, err = videos.NewDecoder(table.Canonical())
	return p, err
}

// parse validates a record.
func (p *parser) parse(value []byte) (m message, err error) {
	if len(value) > video.MaxRecordBytes {
		return m, fmt.Errorf("the message has %d bytes; the limit is %d", len(value), video.MaxRecordBytes)
	}
	var given map[string]json.RawMessage
	if err := json.Unmarshal(value, &given); err != nil || given == nil {
		return m, errors.New("the message is not a JSON object")
	}
	if m.version, err = strconv.ParseInt(strings.Trim(string(given["version"]), `"`), 10, 64); err != nil || m.version < 0 {
		return m, errors.New("version must be a whole number from 0 that grows with each change of the video, such as a time in milliseconds")
	}
	names, err := p.namesSet(given)
	if err != nil {
		return m, err
	}
	// Only the fields that the message sets are decoded, so that a bad value in another cannot block a take-down.
	record := map[string]json.RawMessage{"id": given["id"], "author_id": json.RawMessage(`"unknown"`)}
	for _, name := range names {
		record[name] = given[name]
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(record); err != nil {
		return m, err
	}
	v, err := p.decoder.Decode(bytes.TrimSpace(text.Bytes()))
	if err != nil {
		return m, err
	}
	var canonical map[string]json.RawMessage
	if err := recode(v, &canonical); err != nil {
		return m, err
	}
	m.id, m.fields = v.ID, map[string]json.RawMessage{}
	for _, name := range names {
		m.fields[name] = canonical[name]
		if canonical[name] == nil {
			m.fields[name] = null
		}
	}
	return m, nil
}

// namesSet returns the fields that a message sets by its action. For a take-down it sets given["enabled"] to false.
func (p *parser) namesSet(given map[string]json.RawMessage) ([]string, error) {
	switch action := string(given["action"]); action {
	case `"publish"`:
		return p.names, nil
	case `"take_down"`:
		given["enabled"] = json.RawMessage("false")
		return []string{"enabled"}, nil
	case `"update"`:
		names := slices.DeleteFunc(slices.Clone(p.names), func(name string) bool {
			// An empty "enabled" reads as true, and would undo a take-down.
			return given[name] == nil || name == "enabled" && slices.Contains([]string{"null", `""`}, string(given[name]))
		})
		if len(names) == 0 {
			return nil, fmt.Errorf("the update sets none of %s", strings.Join(p.names, ", "))
		}
		return names, nil
	case "":
		return nil, errors.New(`action is missing; it must be "publish", "update" or "take_down"`)
	default:
		return nil, fmt.Errorf(`action is %.60s; it must be "publish", "update" or "take_down"`, action)
	}
}

func recode(from, to any) error {
	text, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, to)
}

const format = 1

// mergedFields is the merge of all messages about one video, as stored in the versions table. Each
// field keeps the value with the highest version, so neither the order of messages nor repeats matter.
type mergedFields struct {
	Format int              `json:"format"`
	Fields map[string]field `json:"fields"`
}

type field struct {
	Version int64           `json:"version"`
	Value   json.RawMessage `json:"value"`
}

func decodeMergedFields(data []byte) (mergedFields, error) {
	f := mergedFields{Format: format}
	if len(data) == 0 {
		return f, nil
	}
	if err := json.Unmarshal(data, &f); err != nil && f.Format <= format {
		return f, fmt.Errorf("%w: %w", wire.ErrMalformed, err)
	}
	return f, wire.CheckFormat("a row of the versions table", f.Format, format)
}

// with merges in a message, and also returns the fields whose values it replaced. At equal versions
// the lesser JSON text wins: a value beats null, and a take-down a publication.
func (f mergedFields) with(m message) (next mergedFields, won []string) {
	next = mergedFields{Format: format, Fields: map[string]field{}}
	maps.Copy(next.Fields, f.Fields)
	for _, name := range fieldNames {
		value, given := m.fields[name]
		old, known := f.Fields[name]
		if given && (!known || m.version > old.Version || m.version == old.Version && bytes.Compare(value, old.Value) < 0) {
			next.Fields[name], won = field{m.version, value}, append(won, name)
		}
	}
	return next, won
}

// video returns the video with the fields known so far, and their names.
func (f mergedFields) video(id string) (v video.Video, names []string, err error) {
	v.ID = id
	values := map[string]json.RawMessage{}
	for _, name := range fieldNames {
		if known, ok := f.Fields[name]; ok {
			values[name], names = known.Value, append(names, name)
		}
	}
	err = recode(values, &v)
	return v, names, err
}
