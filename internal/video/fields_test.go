package video

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"freshet/internal/wire"
)

func TestTheTableOfFieldsMatchesVideo(t *testing.T) {
	types := map[Kind]any{
		KindID: "", KindText: "", KindTags: []string{}, KindTime: time.Time{}, KindDuration: int64(0),
		KindInteger: new(int32), KindEnabled: true, KindAttrs: json.RawMessage{},
	}
	var v Video
	members := reflect.ValueOf(&v).Elem()
	if members.NumField() != len(Fields) {
		t.Fatalf("Video has %d members, and Fields has %d entries", members.NumField(), len(Fields))
	}
	for i, f := range Fields {
		member := members.Type().Field(i)
		name, option, _ := strings.Cut(member.Tag.Get("json"), ",")
		omitted := option == "omitzero" || option == "omitempty" && f.Kind != KindTime
		switch {
		case name != f.Name || v.Pointers()[i] != members.Field(i).Addr().Interface():
			t.Errorf("Video.%s must be entry %d of both Fields and Pointers, under its JSON name", member.Name, i)
		case member.Type != reflect.TypeOf(types[f.Kind]):
			t.Errorf("Video.%s is a %v, but its kind needs a %T", member.Name, member.Type, types[f.Kind])
		case f.Required != (i < 2):
			t.Errorf("%s: only id and author_id can be required, since stored videos lack any other field", f.Name)
		case omitted == (f.Required || f.Kind == KindEnabled):
			t.Errorf("%s: JSON must omit an optional field that has no value, and no other", f.Name)
		case (f.Kind == KindEnabled) != (f.Name == "enabled") || (f.Kind == KindAttrs) != (f.Name == "attrs"):
			t.Errorf("%s: KindEnabled and KindAttrs are each for the one field of that name", f.Name)
		case f.Sortable && !slices.Contains([]Kind{KindTime, KindDuration, KindInteger}, f.Kind):
			t.Errorf("%s: only a time, a duration or an integer can be sortable", f.Name)
		case f.InScore && (f.Kind == KindEnabled || f.Kind == KindAttrs):
			t.Errorf("%s cannot be a variable of feed.score", f.Name)
		}
	}
	if last := Fields[originalFields-1].Name; last != "attrs" {
		t.Errorf("%s has taken the position of attrs: add a new field at the end, or it will not be stored", last)
	}
}

// An added field can be of any of these kinds, and must come back whether or not it has a value.
func TestValuesOfEveryKindRoundTrip(t *testing.T) {
	for _, v := range []*Video{fullVideo(), {}} {
		var got Video
		for i := range originalFields {
			pointer := v.Pointers()[i]
			if kind := Fields[i].Kind; kind == KindEnabled || kind == KindAttrs {
				continue
			}
			r := wire.Open("a value", appendValue(wire.AppendHeader(nil, 1), pointer), 1)
			readValue(&r, got.Pointers()[i])
			if err := r.Close(); err != nil || !reflect.DeepEqual(got.Pointers()[i], pointer) || hasValue(pointer) != (v.ID != "") {
				t.Errorf("%s of %+v came back as in %+v, %v", Fields[i].Name, v, got, err)
			}
		}
	}
}

func TestTheBucketsCoverEveryHorizon(t *testing.T) {
	const now = 29_000_000
	var shorter int64
	for h, horizon := range horizons {
		switch _, length := HorizonMinutes(h); {
		case horizon.name == "" || strings.ContainsAny(horizon.name, `_." `):
			t.Errorf("horizon %d has the name %q, which cannot end a sort key", h, horizon.name)
		case HorizonStart(h, now) < horizon.level.Oldest(now):
			t.Errorf("the horizon %s spans more buckets than its level keeps, so its totals would be too low", horizon.name)
		case length <= shorter:
			t.Errorf("the horizon %s is out of order: list them shortest first", horizon.name)
		default:
			shorter = length
		}
	}
}
