package registry

import (
	"maps"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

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
	inherits []string
	// element is the reading of each entry, if this is the array of events. The record's own video is then at videoPaths.
	element    *reading
	videoPaths []string
}

// readings caches the reading of a Reader's Mapping.
type readings struct {
	mapping events.Mapping
	root    *reading
}

func (r *readings) of(m *events.Mapping) *reading {
	was := &r.mapping
	if r.root == nil || was.Fields != m.Fields || was.Each != m.Each || was.Canonical != m.Canonical ||
		was.PositionUnit != m.PositionUnit || was.PlayUnit != m.PlayUnit || !maps.Equal(was.Attrs, m.Attrs) {
		r.mapping, r.root = *m, recordReading(m)
	}
	return r.root
}

func recordReading(m *events.Mapping) *reading {
	root, element, names := eventReading(m), eventReading(m), m.Names()
	// An element never inherits its type: zero is the enum's first value, and so does not mean that the type is unset.
	for _, name := range append(m.AttrSources(), names.TS, names.UserID, names.VideoID, names.PlayMS) {
		element.mark(name, func(r *reading) { r.inherits = events.Paths(name) })
	}
	root.mark(m.Each, func(r *reading) { r.element, r.videoPaths = element, events.Paths(names.VideoID) })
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

// omits reports whether a field that its message does not have is left out of the JSON.
func (o *output) omits(f protoreflect.FieldDescriptor, r *reading) bool {
	usually := f.HasPresence() && (!f.HasDefault() || f.ContainingOneof() != nil) || f.IsList() || f.IsMap()
	if r == nil {
		return usually
	}
	if r.element != nil && f.IsList() {
		isEvent, _ := lookUp(o.record, r.videoPaths) // otherwise the record is an empty batch
		return isEvent
	}
	if _, inherited := lookUp(o.record, r.inherits); inherited {
		return true
	}
	if r.videos && f.IsList() {
		return false
	}
	// Inside a map a zero is kept, since the key shows that the entry was meant.
	return usually || r.zeroIsAbsent && o.maps == 0
}

// lookUp reports whether m's type has a field at any of the dotted paths, and whether m has a value there.
func lookUp(m protoreflect.Message, paths []string) (declared, set bool) {
	for _, path := range paths {
		head, rest, nested := strings.Cut(path, ".")
		f := m.Descriptor().Fields().ByName(protoreflect.Name(head))
		if f == nil {
			continue
		}
		isDeclared, isSet := true, m.Has(f)
		if nested && f.Message() != nil && f.Cardinality() != protoreflect.Repeated {
			isDeclared, isSet = lookUp(m.Get(f).Message(), []string{rest})
		}
		declared, set = declared || isDeclared, set || isSet
	}
	return declared, set
}
