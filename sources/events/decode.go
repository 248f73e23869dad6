package events

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"freshet/internal/video"
	"freshet/sources/dates"
)

// Decoder turns records into events by one Mapping. Each goroutine needs its own.
type Decoder struct {
	ts, userID, videoID, typ, playMS, positionMS field
	each, eventID, attrsObject, extraPlayMS      field

	// released is set if the Decoder follows version 1 of the decoding rules.
	released bool
	// listsInStrings is set if the mapping names the video's field. Otherwise a string there is always an id, even "[2024]".
	listsInStrings bool
	// maxValue is the length of the longest number, time or type that is read.
	maxValue int

	unit                     *unit
	dates                    *dates.Parser
	playShift, positionShift int // the powers of ten that give milliseconds
	flags                    []flag
	attrFields               []attrField    // sorted by name
	types                    map[string]int // value of the type field → counter, noCounter or ignoredType
	shortTypes               typeTable      // has most of types again
	fixedType                int            // every record's counter, if there is no type field
	ignoreOthers             bool
	knownTypes               string // for errors
	playTypes, positionTypes typeSet
	counters                 video.Counters
	dropIf                   *dropper       // nil if the mapping has none
	sieve                    *sieve         // nil unless only positions are needed
	owners                   *regexp.Regexp // nil unless the users of bad events are needed

	// The rest describes the current record.
	now       int64
	items     []Item
	counts    []int64 // of all its items, end to end
	scratch   []byte  // its rewritten numbers and attrs
	lastAttrs []byte  // the JSON that readAttrs last returned
	attrs     []attr  // of the current event
	videos    []value // the current event's list
	envelope  envelope
	scanner   scanner
	builder   Builder
}

// flag is a field that makes a record count as one more type.
type flag struct {
	field
	counter int
}

// These stand where the index of a type's counter would.
const (
	noCounter   = -1 // a progress event; it equals slices.Index's "not found"
	ignoredType = -2
	unknownType = -3
)

// typeSet has a bit for each event type.
type typeSet uint64

func typeBit(counter int) typeSet { return 1 << uint(counter-noCounter) }

func typesOf(names []string, counters video.Counters, otherwise typeSet) (set typeSet) {
	if len(names) == 0 {
		return otherwise
	}
	for _, name := range names {
		set |= typeBit(slices.Index(counters, name))
	}
	return set
}

// maxValueBytes is the length of the longest number, time, type or attr. Without it, a huge value in
// the envelope would be parsed again for every element.
const maxValueBytes = 1 << 10

// NewDecoder returns a Decoder for m, or an error that names the setting at fault.
func NewDecoder(m Mapping, counters video.Counters) (*Decoder, error) {
	return newDecoder(m, counters, false)
}

// NewReleasedDecoder returns a Decoder that follows version 1 of the decoding rules. Each record gives it one Item.
func NewReleasedDecoder(m Mapping, counters video.Counters) (*Decoder, error) {
	return newDecoder(m.Released(), counters, true)
}

func newDecoder(m Mapping, counters video.Counters, released bool) (*Decoder, error) {
	if len(counters) < video.Builtin {
		return nil, errors.New("the counters lack the built-in ones")
	}
	if err := m.check(counters); err != nil {
		return nil, err
	}
	names := m.Names()
	d := &Decoder{
		ts:             field{name: names.TS},
		userID:         field{name: names.UserID},
		videoID:        field{name: names.VideoID},
		typ:            field{name: names.Type},
		playMS:         field{name: names.PlayMS},
		positionMS:     field{name: names.PositionMS},
		eventID:        field{name: names.EventID},
		each:           field{name: m.Each},
		released:       released,
		listsInStrings: m.Fields.VideoID != "",
		maxValue:       maxValueBytes,
		unit:           m.unit(),
		playShift:      lengthShifts[m.PlayUnit],
		positionShift:  lengthShifts[m.PositionUnit],
		playTypes:      typesOf(m.PlayTimeTypes, counters, typeBit(video.Play)),
		positionTypes:  typesOf(m.PositionTypes, counters, math.MaxUint64),
		counters:       counters,
	}
	if released {
		d.maxValue = math.MaxInt
	}
	var err error
	if d.dates, err = m.dates(); err != nil {
		return nil, err
	}
	if d.dropIf, err = newDropper(m.DropIf); err != nil {
		return nil, fmt.Errorf("drop_if: %w", err)
	}
	d.setTypes(m)
	sources := m.AttrSources()
	for i, name := range slices.Sorted(maps.Keys(m.Attrs)) {
		d.attrFields = append(d.attrFields, attrField{field{name: sources[i]}, []byte(name)})
	}
	if m.Canonical {
		d.extraPlayMS.name = extraPlayName
		if len(m.Attrs) == 0 {
			d.attrsObject.name = attrsName
		}
	}

	fields := []*field{&d.ts, &d.userID, &d.videoID, &d.typ, &d.playMS, &d.positionMS, &d.each, &d.eventID, &d.attrsObject, &d.extraPlayMS}
	for i := range d.flags {
		fields = append(fields, &d.flags[i].field)
	}
	for i := range d.attrFields {
		fields = append(fields, &d.attrFields[i].field)
	}
	d.scanner.compile(fields, released)
	return d, nil
}

// setTypes fills in how the type and the flags are read.
func (d *Decoder) setTypes(m Mapping) {
	d.types, d.fixedType = map[string]int{}, slices.Index(d.counters, m.Type)
	for _, name := range typeNames(d.counters) {
		d.types[name] = slices.Index(d.counters, name)
	}
	for source, name := range m.TypeValues {
		d.types[source] = slices.Index(d.counters, name)
	}
	for _, source := range m.IgnoreTypes {
		if source == "*" {
			d.ignoreOthers = true
		} else {
			d.types[source] = ignoredType
		}
	}
	for _, source := range slices.Concat(slices.Sorted(maps.Keys(m.TypeValues)), typeNames(d.counters), m.IgnoreTypes) {
		if counter, ok := d.types[source]; ok {
			d.shortTypes.add(source, counter)
		}
	}
	for counter, name := range d.counters {
		if source, ok := m.Flags[name]; ok {
			d.flags = append(d.flags, flag{field{name: source}, counter})
		}
	}
}

// event adds the items of the object that was last scanned: one, or one for each entry of its list of videos.
func (d *Decoder) event(element int) {
	d.items = slices.Grow(d.items, 1)[:len(d.items)+1]
	item := &d.items[len(d.items)-1]
	*item = Item{}
	item.Place.Element = element

	listed, err := d.fill(&item.Event)
	switch {
	case err != nil:
		item.Err = err
		if d.owners != nil {
			d.fillOwner(&item.Event)
		}
	case listed:
		d.perVideo()
	case d.dropIf != nil || item.TS-maxAhead > d.now:
		item.Err = d.admit(&item.Event)
	}
}

// perVideo replaces the last item by one for each of d.videos.
func (d *Decoder) perVideo() {
	item := d.items[len(d.items)-1]
	d.items = d.items[:len(d.items)-1]
	for i := 0; i < len(d.videos) && len(d.items) <= MaxEvents; i++ {
		d.items = append(d.items, item)
		added := &d.items[len(d.items)-1]
		added.Place.Video = i + 1
		if added.VideoID, added.Err = d.video(&d.videos[i]); added.Err == nil {
			added.Err = d.admit(&added.Event)
		}
	}
}

// fill reads the fields of an event. If its video is a list, it leaves that in d.videos and sets listed.
func (d *Decoder) fill(e *Event) (listed bool, err error) {
	if e.Type = d.counter(); e.Type == ignoredType {
		return false, ErrIgnored
	}
	videos := d.find(&d.videoID)
	if mayBeList := videos.Kind == escaped || d.scanner.record[videos.Start] == '['; mayBeList && !d.released {
		listed = d.list(videos)
	}
	// A list is read even without a position, since its entries count towards MaxEvents.
	if listed && len(d.videos) == 0 || !listed && d.sieve != nil && d.isUnwanted(e.Type) {
		return false, ErrIgnored
	}
	ts, k := d.text(&d.ts)
	if k == absent {
		return false, d.missing(&d.ts)
	}
	if e.TS, err = d.time(ts, k); err != nil {
		return false, err
	}
	if videos.Kind == absent {
		return false, d.missing(&d.videoID)
	} else if !listed {
		if e.VideoID, err = d.id(&d.videoID, videos); err != nil {
			return false, err
		}
	}
	if e.UserID, err = d.id(&d.userID, d.find(&d.userID)); err != nil {
		return false, err
	}
	if e.Type == unknownType {
		return false, d.typeError()
	}
	if err = d.count(e); err != nil {
		return false, err
	}
	if d.eventID.slots != nil {
		e.ID, _ = d.id(&d.eventID, d.find(&d.eventID)) // a malformed one is ignored
	}
	if d.attrFields != nil || d.attrsObject.slots != nil {
		e.Attrs = d.readAttrs()
	}
	if d.dropIf != nil {
		d.dropIf.setAttrs(d.attrs)
	}
	return listed, nil
}

// admit applies drop_if to an event that is filled in, and then refuses it if it is in the future.
func (d *Decoder) admit(e *Event) error {
	if d.dropIf != nil && d.dropIf.apply(e, d.counters) {
		return ErrIgnored
	}
	if e.TS-maxAhead > d.now {
		ts, _ := d.text(&d.ts)
		return rangeError(d.ts.name, ts, d.unit, ErrFuture)
	}
	return nil
}

// count sets e's counts from its type, flags and play time, and its position.
func (d *Decoder) count(e *Event) error {
	start, end := len(d.counts), len(d.counts)+len(d.counters)
	d.counts = slices.Grow(d.counts, len(d.counters))[:end]
	e.Counts = d.counts[start:end:end]
	clear(e.Counts)
	if e.Type != noCounter {
		e.Counts[e.Type] = 1
	}
	types := typeBit(e.Type)
	for i := range d.flags {
		f := &d.flags[i]
		set, err := d.isSet(&f.field)
		if err != nil {
			return err
		}
		if set {
			e.Counts[f.counter] = 1
			types |= typeBit(f.counter)
		}
	}

	var err error
	switch {
	case d.extraPlayMS.slots != nil && d.find(&d.extraPlayMS).Kind != absent:
		e.Counts[video.PlayMS], _, err = d.millis(&d.extraPlayMS, 0, false)
	case types&d.playTypes != 0:
		e.Counts[video.PlayMS], _, err = d.millis(&d.playMS, d.playShift, false)
	case d.released: // a bad play time refuses even an event that has no use for it
		_, _, err = d.millis(&d.playMS, 0, false)
	}
	if err == nil && types&d.positionTypes != 0 {
		e.PositionMS, e.HasPosition, err = d.millis(&d.positionMS, d.positionShift, !d.released)
	}
	return err
}

// counter returns the counter of the event's type, or noCounter, ignoredType or unknownType.
func (d *Decoder) counter() int {
	if d.typ.name == "" {
		return d.fixedType
	}
	if counter, ok := d.shortTypes.find(d.scanner.record, d.find(&d.typ)); ok {
		return counter
	}
	s, k := d.text(&d.typ)
	if k == decoded {
		return int(decodedNumber(s))
	}
	if k != absent && k != nested && len(s) <= d.maxValue {
		if counter, ok := d.types[string(s)]; ok {
			return counter
		}
		if n, ok := parseDecimal(s); ok && n.isInteger() && n.width() <= video.MaxIDBytes {
			if counter, ok := d.types[string(d.integer(&n))]; ok {
				return counter
			}
		}
	}
	// A type that is lost in a damaged string may be one that counts.
	if d.ignoreOthers && (k != absent || d.damaged(&d.typ) == nil) {
		return ignoredType
	}
	return unknownType
}

// typeError explains why counter returned unknownType.
func (d *Decoder) typeError() error {
	s, k := d.text(&d.typ)
	if k == absent {
		return d.missing(&d.typ)
	}
	if d.knownTypes == "" {
		known := slices.DeleteFunc(slices.Sorted(maps.Keys(d.types)), func(name string) bool { return d.types[name] == ignoredType })
		if len(known) > video.MaxCounters {
			known = append(known[:video.MaxCounters], "…")
		}
		d.knownTypes = strings.Join(known, ", ")
	}
	return fmt.Errorf("%s %s is unknown; the known types are %s", d.typ.name, excerpt(s), d.knownTypes)
}
