package registry

import (
	"maps"
	"strings"

	"freshet/sources/events"
)

// reading says how a mapping reads one Protobuf field and those below it, where that changes the JSON.
// A nil reading is a field that is written in the usual way.
//
// Proto3 cannot tell a plain field that is zero from one that is unset. Such a field is usually written as
// zero, so that an enum's first value and the id 0 can be read.
type reading struct {
	below map[string]*reading
	// zeroIsAbsent leaves out a zero. Otherwise every click would rewind its video to the start, all events
	// without an id would be repeats of each other, and "a | b" would never fall back to b.
	zeroIsAbsent bool
	// seconds is set if the mapping reads the field in seconds, so that a Duration must be written in them.
	seconds bool
	// videos is set for the video's id, which may be a list that is empty.
	videos bool
	// inherits holds, for a field of an element, where the record may have the value that the element leaves unset.
	inherits recordPaths
	// element is the reading of each entry, if this is the array of events. The record's own video is then at videoPaths.
	element    *reading
	videoPaths recordPaths
}

// readsAlike reports whether two mappings give any record the same JSON.
func readsAlike(a, b *events.Mapping) bool {
	return a.Fields == b.Fields && a.Each == b.Each && a.Canonical == b.Canonical && a.TimeZone == b.TimeZone &&
		a.PositionUnit == b.PositionUnit && a.PlayUnit == b.PlayUnit && maps.Equal(a.Attrs, b.Attrs)
}

func recordReading(m *events.Mapping) *reading {
	root, element, names := eventReading(m), eventReading(m), m.Names()
	// An element never inherits its type: zero is the enum's first value, and so does not mean that the type is unset.
	for _, name := range append(m.AttrSources(), names.TS, names.UserID, names.VideoID, names.PlayMS) {
		element.mark(name, func(r *reading) { r.inherits.paths = events.Paths(name) })
	}
	root.mark(m.Each, func(r *reading) { r.element, r.videoPaths.paths = element, events.Paths(names.VideoID) })
	return root
}

func eventReading(m *events.Mapping) *reading {
	root, names := new(reading), m.Names()
	root.mark(names.PositionMS, func(r *reading) { r.zeroIsAbsent, r.seconds = true, m.PositionUnit == "s" })
	root.mark(names.PlayMS, func(r *reading) { r.seconds = r.seconds || m.PlayUnit == "s" })
	root.mark(names.EventID, func(r *reading) { r.zeroIsAbsent = true })
	root.mark(names.VideoID, func(r *reading) { r.videos = len(events.Paths(names.VideoID)) == 1 })
	for _, name := range []string{names.TS, names.UserID, names.VideoID, names.PlayMS} {
		paths := events.Paths(name)
		for _, path := range paths[:len(paths)-1] {
			root.mark(path, func(r *reading) { r.zeroIsAbsent = true })
		}
	}
	return root
}

// mark calls set for the reading of each field that a mapping's name stands for.
func (r *reading) mark(name string, set func(*reading)) {
	for _, path := range events.Paths(name) {
		at := r
		for part := range strings.SplitSeq(path, ".") {
			if at.below == nil {
				at.below = map[string]*reading{}
			}
			if at.below[part] == nil {
				at.below[part] = new(reading)
			}
			at = at.below[part]
		}
		set(at)
	}
}

func (r *reading) child(name string) *reading {
	if r == nil {
		return nil
	}
	return r.below[name]
}

// omits reports whether a field that has no value is left out.
func (r *protoReader) omits(f *protoField) bool {
	if f.r == nil {
		return f.unsetIsAbsent
	}
	isList := f.repeated && !f.descriptor.IsMap()
	if f.r.element != nil && isList {
		isEvent, _ := r.find(&f.r.videoPaths) // otherwise the record is an empty batch
		return isEvent
	}
	if _, inherited := r.find(&f.r.inherits); inherited {
		return true
	}
	if f.r.videos && isList {
		return false
	}
	// Inside a map a zero is kept, since the key shows that the entry was meant.
	return f.unsetIsAbsent || f.r.zeroIsAbsent && r.maps == 0
}

// recordPaths are dotted paths in the outermost message. They keep what was found there, since each element may ask.
type recordPaths struct {
	paths []string
	// record is the protoReader's count of records when declared and set were found.
	record        uint64
	declared, set bool
}

// find reports whether the record's type has a field at any of the paths, and whether the record has a value there.
func (r *protoReader) find(p *recordPaths) (declared, set bool) {
	if p.paths != nil && p.record != r.records {
		p.record, p.declared, p.set = r.records, false, false
		for _, path := range p.paths {
			isDeclared, isSet := r.lookUp(&r.record, path)
			p.declared, p.set = p.declared || isDeclared, p.set || isSet
		}
	}
	return p.declared, p.set
}

func (r *protoReader) lookUp(m *message, path string) (declared, set bool) {
	head, rest, nested := strings.Cut(path, ".")
	for i := range m.plan.fields {
		f := &m.plan.fields[i]
		if f.name != head {
			continue
		}
		if !nested || !f.isMessage() || f.repeated {
			return true, m.has(f)
		}
		var inner message
		if r.scan(&inner, r.planOf(&f.protoValue), m.token(f).bytes) {
			declared, set = r.lookUp(&inner, rest)
			r.release(&inner)
		}
	}
	return declared, set
}
