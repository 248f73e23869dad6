package events_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"freshet/internal/video"
	"freshet/sources/events"
)

func TestAPositionsDecoderMissesNoPosition(t *testing.T) {
	for _, c := range []struct{ path, members string }{
		{"position_ms", `"position_ms":7`},
		{"position_ms", `"position_ms":null,"position_ms":7`},
		{"position_ms", `"old":{"position_ms":null},"position_ms" : "7"`},
		{"position_ms", `"po\u0073ition_ms":7`},
		{"props.at", `"props":"{\"\\u0061t\":7}"`},
		{"props.at", `"props":"{\"\u005cu0061t\":7}"`},
		{"props.at | offset", `"offset":7`},
		{"a.b | c", `"a.b | c":7`},
		{"player/at", `"player\/at":7`},
		{"times.1", `"times":[null,7]`},
		{"进度", `"进度":7`},
	} {
		d, err := events.NewPositionsDecoder(events.Mapping{Type: "play", Fields: events.Fields{PositionMS: c.path}}, video.BuiltinCounters())
		if err != nil {
			t.Fatal(err)
		}
		if e := d.Events(fmt.Appendf(nil, `{"ts":%d,"video_id":1,%s}`, ts, c.members), now)[0]; e.Err != nil || e.PositionMS != 7 {
			t.Errorf("%s in %s: %+v", c.path, c.members, e)
		}
		if e := d.Events(fmt.Appendf(nil, `{"ts":%d,"video_id":1,"position_ms":null}`, ts), now)[0]; !errors.Is(e.Err, events.ErrIgnored) {
			t.Errorf("%s, without a position: %+v", c.path, e)
		}
	}
}

// History must not store the positions of a record that aggregate refuses whole.
func TestAPositionsDecoderCountsTheEventsWithoutOne(t *testing.T) {
	d, err := events.NewPositionsDecoder(events.Mapping{Type: "play"}, video.BuiltinCounters())
	if err != nil {
		t.Fatal(err)
	}
	record := fmt.Appendf(nil, `[{"ts":%d,"video_id":1,"position_ms":7},{"ts":%[1]d,"video_id":[1%s]}]`, ts, strings.Repeat(",1", events.MaxEvents-1))
	if items := d.Events(record, now); len(items) != 1 || items[0].Err == nil {
		t.Errorf("%d items, the first with %v", len(items), items[0].Err)
	}
}
