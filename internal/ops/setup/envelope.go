package setup

import (
	"bytes"
	"maps"
	"slices"

	"freshet/internal/ops/doctor"
)

// maxEvents bounds the events that are taken from a sample, whose records may each hold thousands.
const maxEvents = 20_000

// shapeOf returns the fields of the records' events. If each is empty, it looks for an array of events by itself.
func shapeOf(records []doctor.Record, each string) *shape {
	s := newShape()
	s.each = each
	for _, r := range records {
		if r.Err != nil || s.records >= maxEvents {
			continue
		}
		s.inArrays = s.inArrays || bytes.HasPrefix(bytes.TrimSpace(r.JSON), []byte("["))
		for _, event := range doctor.Unfold(r.JSON, each) {
			s.addEvent(event)
		}
	}
	if each == "" {
		if each = s.arrayOfEvents(); each != "" {
			return shapeOf(records, each)
		}
	}
	return s
}

func (s *shape) addEvent(event doctor.Fields) {
	if event == nil {
		return
	}
	s.records, s.events = s.records+1, append(s.events, event)
	for _, name := range slices.Sorted(maps.Keys(event)) {
		s.add(name, event[name])
	}
}

// arrayOfEvents returns the field whose entries are events, or "". Those entries say what happened, or name the videos
// that their record does not. An array of one object is left alone, since a path can reach into it.
func (s *shape) arrayOfEvents() (each string) {
	most := 0
	for _, f := range s.sorted() {
		if !f.listed {
			continue
		}
		inner, outer, several := newShape(), newShape(), false
		for _, event := range s.events {
			entries, _ := event[f.name].([]any)
			if len(entries) == 0 || inner.records >= maxEvents || doctor.FieldsOf(entries[0]) == nil {
				continue
			}
			several = several || len(entries) > 1
			rest := maps.Clone(event)
			rest.Drop(f.name)
			outer.addEvent(rest)
			for _, entry := range entries {
				inner.addEvent(doctor.FieldsOf(entry))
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
	case *each != "":
		g.record("each", *each, Given, "")
	case s.each != "":
		*each = s.each
		g.record("each", s.each, Guessed, "its entries are events; a field that one lacks is taken from the record")
	case s.inArrays:
		g.record("each", "", Absent, "a record that is an array is read as many events, with no setting")
	}
}

// explainPaths adds to the choices of fields how their values are reached, where that is not plain.
func (g *guess) explainPaths() {
	for i, c := range g.choices {
		f := g.shape.fields[c.Value]
		if f == nil || c.Certainty != Guessed || c.Key == "each" {
			continue
		}
		if len(f.entries) > 0 {
			g.choices[i].Why = "a list, which is one event per video; " + c.Why
		}
		for at, char := range f.name {
			if parent := g.shape.fields[f.name[:at]]; char == '.' && parent != nil && parent.encoded {
				g.choices[i].Why = "inside a string that holds JSON; " + g.choices[i].Why
				break
			}
		}
	}
}
