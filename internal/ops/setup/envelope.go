package setup

import (
	"bytes"
	"slices"
	"strings"

	"freshet/internal/ops/doctor"
	"freshet/sources/events"
)

// maxEvents bounds the events that are taken from a sample, whose records may each hold thousands.
const maxEvents = 20_000

// shapeOf returns the fields of the records' events. If each is empty, it looks for an array of events by itself.
func shapeOf(records []doctor.Record, each string) *shape {
	s := unfold(records, each)
	if each == "" {
		if each = s.arrayOfEvents(); each != "" {
			return unfold(records, each)
		}
	}
	return s
}

// unfold returns the fields of the events that a mapping with the given each finds in the records.
func unfold(records []doctor.Record, each string) *shape {
	s := newShape()
	s.each = each
	for _, r := range records {
		if r.Err != nil || s.records >= maxEvents {
			continue
		}
		s.inArrays = s.inArrays || bytes.HasPrefix(bytes.TrimSpace(r.JSON), []byte("["))
		for _, event := range doctor.Unfold(r.JSON, each) {
			s.addEvent(event, event.Paths())
		}
	}
	return s
}

// addEvent adds an event's values at the given paths. With no paths, it is no event.
func (s *shape) addEvent(event doctor.Fields, paths []string) {
	if len(paths) == 0 {
		return
	}
	s.records, s.events = s.records+1, append(s.events, event)
	slices.Sort(paths)
	for _, path := range paths {
		s.add(path, event.Value(path))
	}
}

// arrayOfEvents returns the array whose entries are events, or "". Entries are events if they have a type, or if there are
// several and they name videos while the rest of the record names none. A path can reach into an array of one object.
func (s *shape) arrayOfEvents() (each string) {
	most := 0
	for _, f := range s.sorted() {
		if !f.listed {
			continue
		}
		inner, outer, several := newShape(), newShape(), false
		for _, event := range s.events {
			entries, _ := event.Value(f.name).([]any)
			if len(entries) == 0 || inner.records >= maxEvents || len(doctor.FieldsOf(entries[0]).Paths()) == 0 {
				continue
			}
			several = several || len(entries) > 1
			outer.addEvent(event, slices.DeleteFunc(event.Paths(), func(path string) bool { return doctor.Within(path, f.name) }))
			for _, entry := range entries {
				fields := doctor.FieldsOf(entry)
				inner.addEvent(fields, fields.Paths())
			}
		}
		in, out := newGuess(inner), newGuess(outer)
		videos := in.videoIDs()
		typed := len(in.typeFields()) > 0 && (len(videos) > 0 || len(in.times()) > 0)
		listsVideos := several && slices.ContainsFunc(videos, in.inMostRecords) && !slices.ContainsFunc(out.videoIDs(), out.inMostRecords)
		if (typed || listsVideos) && inner.records > most {
			each, most = f.name, inner.records
		}
	}
	return each
}

// recordEnvelope says how a record becomes several events.
func (g *guess) recordEnvelope(each *string) {
	switch s := g.shape; {
	case *each != "" || g.given("each"):
		g.record("each", *each, Given, "")
	case s.each != "":
		*each = s.each
		g.record("each", s.each, Guessed, "its entries are events; a field that one lacks is taken from the record")
	case s.inArrays:
		g.record("each", "", Absent, "a record that is an array is read as many events, with no setting")
	}
}

// explainPaths adds to the reason for a guessed field that it holds lists, or lies inside a string.
func (g *guess) explainPaths() {
	for i, c := range g.choices {
		f := g.shape.read(c.Value)
		if f == nil || c.Certainty != Guessed || !strings.HasPrefix(c.Key, "fields.") {
			continue
		}
		if len(f.entries) > 0 {
			g.choices[i].Why = "a list is one event per video; " + c.Why
		}
		if slices.ContainsFunc(events.Paths(f.name), g.shape.inString) {
			g.choices[i].Why = "inside a string that holds JSON; " + g.choices[i].Why
		}
	}
}

// inString reports whether a path leads through a string that holds a JSON object.
func (s *shape) inString(path string) bool {
	for at, char := range path {
		if parent := s.fields[path[:at]]; char == '.' && parent != nil && parent.encoded {
			return true
		}
	}
	return false
}
