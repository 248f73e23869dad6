package videos

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"freshet/internal/video"
)

// Salvage is FromRow for a source whose rows cannot be sent back, where refusing a row would take a live video down. It leaves
// out each bad value that the video can do without, and dropped says which. A bad value that decides who may see the video is
// still an error. A row may have an error in place of a value that could not be read.
func (d *Decoder) Salvage(row map[string]any) (v video.Video, dropped, err error) {
	if v, err = d.FromRow(row); err == nil {
		return v, nil, nil
	}
	var reasons []string
	for i, pointer := range v.Pointers() {
		var bad []error
		if attrs, ok := pointer.(*json.RawMessage); ok {
			*attrs, bad, err = d.readAttrs(row)
		} else {
			bad, err = d.salvageField(&v, row, i)
		}
		if err != nil {
			return video.Video{}, nil, err
		}
		for _, reason := range bad {
			reasons = append(reasons, reason.Error())
		}
	}
	return v, fmt.Errorf("%s (the video is kept without it)", strings.Join(reasons, "; ")), nil
}

// salvageField reads video.Fields[i] into v, whose earlier fields are valid.
func (d *Decoder) salvageField(v *video.Video, row map[string]any, i int) (dropped []error, err error) {
	pointer := v.Pointers()[i]
	unread := d.read(row, i, pointer)
	if pointer == any(&v.ID) { // Validate needs the author too, and checks both then
		return nil, unread
	}
	switch err = cmp.Or(unread, v.Validate()); {
	case err == nil:
		return nil, nil
	case pointer == any(&v.Tags) && unread == nil:
		// No filter can name a tag that is too long, so it alone can go.
		v.Tags = slices.DeleteFunc(v.Tags, func(tag string) bool { return len(tag) > video.MaxTagBytes })
	case video.Fields[i].Required || video.Fields[i].Restricts:
		return nil, err
	default:
		reflect.ValueOf(pointer).Elem().SetZero()
	}
	return []error{err}, nil
}
