package content

import (
	"encoding/json"
	"reflect"
	"testing"

	"freshet/internal/testing/formats"
	"freshet/sources/videos"
)

func TestTheVersionsTablesFormat(t *testing.T) {
	want := mergedFields{Format: format, Fields: map[string]field{"title": {1<<53 + 1, json.RawMessage(`"Night market"`)}, "show_id": {1<<53 + 1, null}}}
	formats.Format{
		Name: "content-versions", Version: format, Want: want, Later: []formats.Later{formats.JSON("a row of the versions table")},
		Write: func(t *testing.T) formats.Sample {
			l, _ := mergedFields{}.with(message{version: 1<<53 + 1, fields: map[string]json.RawMessage{"title": want.Fields["title"].Value, "show_id": null}})
			data, err := json.Marshal(l)
			if err != nil {
				t.Fatal(err)
			}
			return formats.Of(data)
		},
		Read: func(_ *testing.T, s formats.Sample) (any, error) { return decodeMergedFields(s.Bytes()) },
	}.Check(t)
}

// FuzzMessage checks that what is accepted can be stored, and changes nothing when it comes again.
func FuzzMessage(f *testing.F) {
	f.Add([]byte(`{"action":"publish","id":7,"version":"3","author_id":88,"title":"<b>","tags":"a,b","published_at":"2026-12-24","attrs":{"a":1.0}}`))
	f.Add([]byte(`{"action":"update","id":"7","version":4,"season":null,"enabled":""}`))
	f.Add([]byte(`{"action":"take_down","id":"7","version":5,"tags":{}}`))
	parser, err := newParser(videos.Mapping{}.ByName())
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		_, _ = decodeMergedFields(value)
		m, err := parser.parse(value)
		if err != nil {
			return
		}
		first, _ := mergedFields{}.with(m)
		data, _ := json.Marshal(first) // decodeMergedFields fails the test if this did
		stored, err := decodeMergedFields(data)
		if again, _ := stored.with(m); err != nil || !reflect.DeepEqual(again, first) {
			t.Fatalf("%s came back as %+v, with the error %v", data, again, err)
		}
	})
}
