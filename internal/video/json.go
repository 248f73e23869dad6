package video

import (
	"encoding/json"
	"strconv"
	"time"

	"freshet/internal/wire"
)

// memberStarts has, for each of Fields, the JSON text that comes before its value.
var memberStarts = func() (starts [len(Fields)]string) {
	for i, f := range Fields {
		starts[i] = `,"` + f.Name + `":`
	}
	starts[0] = "{" + starts[0][1:]
	return starts
}()

// AppendOpenJSON appends the video as a JSON object on one line, without the closing brace, so that the caller can
// add members. It has the members that encoding/json would give, and allocates only to grow b.
func (v *Video) AppendOpenJSON(b []byte) []byte {
	for i, pointer := range v.Pointers() {
		switch start := memberStarts[i]; value := pointer.(type) {
		case *string:
			if *value != "" || Fields[i].Required {
				b = wire.AppendJSONString(append(b, start...), *value)
			}
		case *[]string:
			if len(*value) > 0 {
				b = append(append(b, start...), '[')
				for _, tag := range *value {
					b = append(wire.AppendJSONString(b, tag), ',')
				}
				b[len(b)-1] = ']'
			}
		case *bool:
			b = strconv.AppendBool(append(b, start...), *value)
		case *time.Time:
			if !value.IsZero() {
				b = append(value.UTC().AppendFormat(append(append(b, start...), '"'), time.RFC3339Nano), '"')
			}
		case *json.RawMessage:
			if len(*value) > 0 {
				b = appendOneLine(append(b, start...), *value)
			}
		default:
			if n, ok := Number(pointer); ok {
				b = strconv.AppendInt(append(b, start...), n, 10)
			}
		}
	}
	return b
}

// appendOneLine appends JSON text without its line breaks, which can only be white space there.
func appendOneLine(b, text []byte) []byte {
	for _, c := range text {
		if c != '\n' && c != '\r' {
			b = append(b, c)
		}
	}
	return b
}
