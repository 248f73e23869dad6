package fastpath_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"freshet/internal/fastpath"
	"freshet/internal/video"
	"freshet/sources/events"
)

// skipper is a Scanner that wants only the key "id". It counts the values that are left to it.
type skipper struct {
	text   []byte
	values [fastpath.Root + 2]fastpath.Value
	scans  int
}

const idSlot = fastpath.Root + 1

func (s *skipper) Scan(i, _, _ int) int {
	s.scans++
	d := json.NewDecoder(bytes.NewReader(s.text[i:]))
	if d.Decode(new(json.RawMessage)) != nil {
		return -1
	}
	return i + int(d.InputOffset())
}

func (s *skipper) Member(slot int, key []byte) int {
	if slot == fastpath.Root && string(key) == "id" {
		return idSlot
	}
	return fastpath.Unwanted
}

func (s *skipper) Reach(slot int) (members, entries bool) { return slot == fastpath.Root, false }

// match reports whether a record matches, and learns it otherwise.
func (s *skipper) match(shapes *fastpath.Shapes, record string) bool {
	s.text, s.scans = append([]byte(record), make([]byte, fastpath.Padding)...), 0
	clear(s.values[:])
	shapes.Load(s.text)
	if shapes.Match(0, s.values[:]) == len(record) {
		return true
	}
	if json.Valid([]byte(record)) {
		shapes.Learn(0, len(record))
	}
	return false
}

func TestOneLessonCoversEveryValueAndEveryLengthOfAnArray(t *testing.T) {
	long := strings.Repeat("é", 100)
	form := `{"a key that is longer than the text of one step": {"list":[%s]}, "id":%s}`
	fastpath.BothWays(func() {
		s := new(skipper)
		shapes := fastpath.NewShapes(s)
		s.match(shapes, fmt.Sprintf(form, "1,2", "1"))
		for text, kind := range map[string]fastpath.Kind{
			`"x"`: fastpath.Plain, `"` + long + `"`: fastpath.Plain, `""`: fastpath.Absent, `null`: fastpath.Absent, `true`: fastpath.Boolean,
			`false`: fastpath.Boolean, `0`: fastpath.Number, `-0.50`: fastpath.Number, `7301234567890123456`: fastpath.Number,
		} {
			record := fmt.Sprintf(form, strings.Repeat(text+",", len(text)%4)+text, text)
			matched, id := s.match(shapes, record), &s.values[idSlot]
			if !matched || s.scans > 0 || id.Kind != kind || record[id.Start:id.End] != strings.Trim(text, `"`) {
				t.Errorf("%s: matched %v with %d scans, and noted %+v", record, matched, s.scans, id)
			}
		}
		if !s.match(shapes, fmt.Sprintf(form, `"a\"b"`, "1")) || s.scans != 1 {
			t.Errorf("a string with an escape took %d scans", s.scans)
		}
		for _, bad := range []string{"01", "-", "-a", "1.", ".5", "1.5.5", "tru", "falsy", "nulse", "ftrue", "fnull", "alse", `"a`, "\"\n\"", `"\x"`, "", "1,"} {
			if s.match(shapes, fmt.Sprintf(form, "1", bad)) {
				t.Errorf("%s was taken for a value", bad)
			}
		}
	})
}

func TestAnObjectWhoseKeysVaryIsPassedOver(t *testing.T) {
	s, missed := new(skipper), 0
	shapes := fastpath.NewShapes(s)
	for i := range 500 {
		if !s.match(shapes, fmt.Sprintf(`{"tests":{"t%d":1,"t%d":2},"id":7}`, i, i*i)) {
			missed++
		}
	}
	if missed > 30 || shapes.Steps() > 5 {
		t.Errorf("%d records did not match, and there are %d steps", missed, shapes.Steps())
	}
}

func TestStepsAreBoundedAndLearnedAnew(t *testing.T) {
	s, r := new(skipper), rand.New(rand.NewPCG(1, 1))
	shapes := fastpath.NewShapes(s)
	for range 1000 {
		s.match(shapes, fmt.Sprintf(`{"%d":1,"%d":1,"%d":1,"%d":1,"%d":1}`, r.IntN(50), r.Int(), r.Int(), r.Int(), r.Int()))
	}
	if shapes.Steps() > 4096 {
		t.Errorf("there are %d steps", shapes.Steps())
	}
	for i := 0; !s.match(shapes, `{"id":7}`); i++ {
		if i == 70_000 {
			t.Fatal("a new shape is never learned")
		}
	}
}

var mappings = []events.Mapping{
	{Canonical: true},
	{Each: "batch", Fields: events.Fields{VideoID: "p.id | video_id", UserID: "p.who.0", PlayMS: "p.who.ms"}, Attrs: map[string]string{"a": "attrs.a"}},
}

const now = 1_700_000_000_000

// record returns an event with a few of many keys, so that shapes recur in new combinations. A key may come twice.
func record(r *rand.Rand, depth int) string {
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	value := func() string {
		if depth > 0 && r.IntN(3) == 0 {
			inner := record(r, depth-1)
			return pick(inner, inner, "["+inner+"]", "["+inner+","+inner+"]", fmt.Sprintf("%q", inner))
		}
		return pick(`7`, `"v"`, `"é\n"`, `""`, `null`, `true`, `-1.5`, `1e2`, `[]`, `{}`, `[1,"w"]`, `"`+strings.Repeat("x", r.IntN(130))+`"`)
	}
	members := []string{fmt.Sprint(`"ts":`, now-r.IntN(9)), `"type":` + pick(`"play"`, `"like"`), `"video_id":` + pick(`8`, `"u"`)}
	for range r.IntN(4) {
		key := pick("p", "p", "id", "who", "ms", "batch", "attrs", "a", "video_id", "user_id", "play_ms", "event_id", "other")
		members = slices.Insert(members, r.IntN(2)*len(members), `"`+key+pick(`":`, `":`, `":`, `": `)+value())
	}
	return "{" + strings.Join(members, ",") + "}"
}

func outcome(items []events.Item) string { return fmt.Sprintf("%+v", items) }

func newDecoder(t *testing.T, m events.Mapping) *events.Decoder {
	d, err := events.NewDecoder(m, video.BuiltinCounters())
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// decodesAlike fails unless a Decoder that has learned shapes reads a record as a new one does, which has only the general scanner.
func decodesAlike(t *testing.T, learned *events.Decoder, m events.Mapping, record []byte) {
	t.Helper()
	if got, want := outcome(learned.Events(record, now)), outcome(newDecoder(t, m).Events(record, now)); got != want {
		t.Fatalf("%q gave\n%s\nand the general scanner\n%s", record, got, want)
	}
}

func TestShapesNeverChangeWhatIsDecoded(t *testing.T) {
	fastpath.BothWays(func() {
		r := rand.New(rand.NewPCG(11, 12))
		for i := range 20 {
			m := mappings[i%len(mappings)]
			d := newDecoder(t, m)
			for range 100 {
				text := []byte(record(r, r.IntN(3)))
				if r.IntN(8) == 0 {
					text = fmt.Appendf(nil, "[%s,%s]", text, record(r, 1))
				}
				for _, version := range [][]byte{text, text, damage(r, text)} {
					decodesAlike(t, d, m, version)
				}
			}
		}
	})
}

func FuzzShapes(f *testing.F) {
	r := rand.New(rand.NewPCG(13, 14))
	for range 30 {
		first := record(r, 2)
		f.Add([]byte(first), []byte(record(r, 1)), []byte(first))
	}
	f.Fuzz(func(t *testing.T, first, second, third []byte) {
		fastpath.BothWays(func() {
			for _, m := range mappings {
				d := newDecoder(t, m)
				for _, text := range [][]byte{first, second, third, first} {
					decodesAlike(t, d, m, text)
				}
			}
		})
	})
}
