package events

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strconv"

	"freshet/internal/video"
	"freshet/sources/decimals"
)

// Builder takes the place of the JSON scanner for a record in another format. The format's reader walks the
// record beside the mapping's tree of Nodes, and gives the Builder each value that has a Node. The Decoder
// then finds the same values in the same slots as if it had scanned the record's JSON.
//
// A Builder does not keep the text of objects, lists and decoded values, which the reason for refusing an event would quote.
// So it gives up on a record with a refused event, and on a few rare shapes. The caller then decodes the record's JSON.
type Builder struct {
	d *Decoder
	// text becomes the scanner's record. It holds the text of each value.
	text []byte
	// row is where values go, by slot: the scanner's own values, an element's, or one entry of a list of videos.
	row []value
	// elements has a row for each element of an array of events, and videos has the entries of all lists of videos.
	elements, videos []value
	inElement        bool
	gaveUp           bool
	// video is the Node of every entry of a list of videos.
	video Node
}

// decoded is the kind of a value that the Builder has already read and checked. The text of an id is the id.
// That of a time, a length or a type is a number in eight bytes: the milliseconds, or the type's counter.
const decoded = broken + 1

func decodedNumber(text []byte) int64 { return int64(binary.LittleEndian.Uint64(text)) }

// role says what a node's value is read as, if that is only one thing and the Builder can decode it.
type role uint8

const (
	asText role = iota
	asID
	asTime
	asLength
	asType
)

// maxElementValues bounds Builder.elements, which would otherwise grow with the size of the mapping times that of the record.
const maxElementValues = 1 << 16

// Build begins a record, and returns the Builder and the Node of the whole record. It returns nil
// for a mapping that reads a canonical event's attrs, since only Freshet's own topic has those, and as JSON.
func (d *Decoder) Build() (*Builder, *Node) {
	if d.attrsObject.slots != nil {
		return nil, nil
	}
	b, s := &d.builder, &d.scanner
	if b.d == nil {
		b.d, b.video.role = d, asID
		b.assignRoles(s.root)
		if !d.released {
			s.root.each = s.root // a record may itself be an array of events
		}
	}
	clear(s.values)
	b.text, b.row, b.elements, b.videos = append(s.record[:0], '{'), s.values, b.elements[:0], b.videos[:0]
	b.inElement, b.gaveUp = false, false
	return b, s.root
}

// assignRoles marks the nodes from n down whose values the Builder decodes, or whose lists it keeps.
func (b *Builder) assignRoles(n *node) {
	d := b.d
	reads := func(f *field) bool { return slices.Contains(f.slots, n.slot) }
	switch {
	case n.readers > 1:
	case reads(&d.ts):
		n.role, n.shift = asTime, d.unit.shift
	case reads(&d.playMS):
		n.role, n.shift = asLength, d.playShift
	case reads(&d.positionMS):
		n.role, n.shift = asLength, d.positionShift
	case reads(&d.typ):
		n.role = asType
	case n.children == nil && (reads(&d.videoID) || reads(&d.userID) || reads(&d.eventID)):
		n.role = asID
	}
	hasEvents, hasVideos := reads(&d.each), reads(&d.videoID) && !d.released
	n.tangled = hasEvents && hasVideos
	if hasEvents {
		n.each = d.scanner.root
	} else if hasVideos {
		n.each = &b.video
	}
	for _, c := range n.children {
		b.assignRoles(c)
	}
}

// Events is like Decoder.Events for the record that was built. It reports false if the Builder has given up.
func (b *Builder) Events(nowMilli int64) ([]Item, bool) {
	d, s := b.d, &b.d.scanner
	s.record = append(b.text, padding[:]...)
	whole := &s.values[s.root.slot]
	if b.gaveUp || whole.Kind != nested || d.released && s.isArray(whole) {
		return nil, false
	}
	d.begin(nowMilli)
	if d.each.slots != nil {
		s.shapes.Load(padding[:]) // the elements may be JSON in a string, and must not be looked for in an earlier record
	}
	if s.isArray(whole) {
		d.elements(*whole, 0, true)
	} else {
		s.openParents()
		d.object(0)
	}
	for i := range d.items {
		if err := d.items[i].Err; err != nil && err != ErrIgnored { //nolint:errorlint // it is never wrapped
			return nil, false
		}
	}
	return d.items, len(d.items) <= MaxEvents
}

// note makes the text from start on the value of n.
func (b *Builder) note(n *Node, start int, k kind) {
	b.row[n.slot] = value{Start: uint32(start), End: uint32(len(b.text)), Kind: k}
}

// Clear removes the value of n and all below it, for a key that comes again.
func (b *Builder) Clear(n *Node) { clear(b.row[n.slot:n.end]) }

// Object makes the value of n an object. Its members are the values of n's children.
func (b *Builder) Object(n *Node) { b.row[n.slot] = value{End: 1, Kind: nested} }

// Text makes the value of n a string.
func (b *Builder) Text(n *Node, s []byte) {
	const short = 16
	switch start := len(b.text); {
	case len(s) == 0:
	case len(s) < short && cap(s) >= short && n.role == asID:
		// A short id is copied and checked in two words, with no branch on its length.
		words, mask, k := (*[short]byte)(s[:short]), &prefixMasks[len(s)], plain
		all := binary.LittleEndian.Uint64(words[:])&mask.low | binary.LittleEndian.Uint64(words[8:])&mask.high
		if all&0x8080808080808080 == 0 && s[0] != '[' && (isDigit(words[1]) || !decimals.Rounded(s)) {
			k = decoded
		}
		b.text = append(b.text, words[:]...)[:start+len(s)]
		b.note(n, start, k)
	default:
		b.add(n, s, plain)
	}
}

// Number makes the value of n a number, which s spells as JSON does.
func (b *Builder) Number(n *Node, s []byte) { b.add(n, s, number) }

func (b *Builder) add(n *Node, s []byte, k kind) {
	start := len(b.text)
	b.text = append(b.text, s...)
	b.note(n, start, k)
}

// Bool makes the value of n true or false.
func (b *Builder) Bool(n *Node, v bool) {
	start := len(b.text)
	b.text = strconv.AppendBool(b.text, v)
	b.note(n, start, boolean)
}

// Int makes the value of n an integer.
func (b *Builder) Int(n *Node, v int64) {
	k := number
	if n.role == asID {
		k = decoded
	} else if n.role != asText {
		ms := inMillis(v, n.shift)
		if n.role == asTime && ms >= year2000 || n.role == asLength && uint64(ms) <= video.MaxMillis {
			b.addDecoded(n, ms)
			return
		}
	}
	start := len(b.text)
	switch u := uint64(v); {
	case u < 1e8:
		b.text = appendDigits(b.text, spreadDigits(u))
	case u < 1e16:
		b.text = binary.LittleEndian.AppendUint64(appendDigits(b.text, spreadDigits(u/1e8)), spreadDigits(u%1e8)+zeroDigits)
	default:
		b.text = strconv.AppendInt(b.text, v, 10)
	}
	b.note(n, start, k)
}

// inMillis returns the whole part of v × 10^shift, for the shift of a unit. It is negative if v is, or if v is too large.
func inMillis(v int64, shift int) int64 {
	switch {
	case shift == 0:
		return v
	case v < 0:
		return -1
	case shift == -6:
		return v / 1e6
	case shift == -3:
		return v / 1e3
	case v < 1e15:
		return v * 1e3
	}
	return -1
}

func (b *Builder) addDecoded(n *Node, v int64) {
	start := len(b.text)
	b.text = binary.LittleEndian.AppendUint64(b.text, uint64(v))
	b.note(n, start, decoded)
}

// Symbol is a string that is the value of one Node again and again, such as the symbol of an enum.
type Symbol struct {
	Name []byte
	// counter is what the mapping makes of it as a type. It is valid once looked is set.
	counter int
	looked  bool
}

// Symbol is like Text, and remembers in s what it means.
func (b *Builder) Symbol(n *Node, s *Symbol) {
	if !s.looked {
		s.looked, s.counter = true, unknownType
		if counter, ok := b.d.types[string(s.Name)]; ok && n.role == asType && len(s.Name) <= b.d.maxValue {
			s.counter = counter
		}
	}
	if s.counter == unknownType {
		b.Text(n, s.Name)
	} else {
		b.addDecoded(n, int64(s.counter))
	}
}

// zeroDigits is eight times the character 0.
const zeroDigits = 0x3030303030303030

// appendDigits appends the result of spreadDigits without its leading zeros.
func appendDigits(dst []byte, w uint64) []byte {
	zeros := bits.TrailingZeros64(w|1<<56) / 8
	return binary.LittleEndian.AppendUint64(dst, (w+zeroDigits)>>(zeros*8&63))[:len(dst)+8-zeros]
}

// spreadDigits returns the eight digits of a number below 10^8, one in each byte, with the first in the lowest.
// It splits the number into halves of four digits, then two, then one. Each multiplication and shift divides all the parts at once.
func spreadDigits(n uint64) uint64 {
	w := n/1e4 | n%1e4<<32
	high := w * 10486 >> 20 & 0x0000007f0000007f
	w = high | (w-high*100)<<16
	high = w * 103 >> 10 & 0x000f000f000f000f
	return high | (w-high*10)<<8
}

// Instant gives n a time in epoch milliseconds, whatever the mapping's unit is. It reports false,
// and gives n nothing, if the Decoder needs the time as text.
func (b *Builder) Instant(n *Node, ms int64) bool {
	ok := n.role == asTime && ms >= year2000
	if ok {
		b.addDecoded(n, ms)
	}
	return ok
}

// List is a list that is being built.
type List struct {
	node  *Node
	row   []value // the one that holds the list
	first int
}

// OpenList begins a list that is the value of n. Call Next before each entry, and CloseList after the last.
func (b *Builder) OpenList(n *Node) List {
	b.gaveUp = b.gaveUp || n.tangled || n.each != nil && n.entries != nil
	return List{n, b.row, len(*b.entriesOf(n))}
}

// entriesOf returns where the entries of n's list are kept.
func (b *Builder) entriesOf(n *Node) *[]value {
	if n.each == &b.video {
		return &b.videos
	}
	return &b.elements
}

// Next begins an entry of l. It reports false if the Builder has given up, and the entry must then not be given to it.
func (b *Builder) Next(l *List) bool {
	switch start := len(b.elements); {
	case l.node.each == nil:
	case l.node.each == &b.video:
		b.videos = append(b.videos, value{})
		b.row = b.videos[len(b.videos)-1:]
	case b.inElement && start == l.first, start > maxElementValues: // the first is an array of events within an event
		b.gaveUp = true
	default:
		b.elements = append(b.elements, make([]value, len(l.row))...)
		b.row, b.inElement = b.elements[start:], true
	}
	return !b.gaveUp
}

// CloseList ends l. The text of the list's value is its opening bracket alone, and the range of its entries follows that.
func (b *Builder) CloseList(l *List) {
	start, end := len(b.text), len(*b.entriesOf(l.node))
	if l.node.each == b.d.scanner.root && end > l.first {
		b.inElement = false
	}
	b.row, b.text = l.row, append(b.text, '[')
	b.note(l.node, start, nested)
	b.text = binary.LittleEndian.AppendUint64(b.text, uint64(l.first)|uint64(end)<<32)
}

// built returns the entries of an array, which are among the given ones, unless the array is in JSON.
func (d *Decoder) built(array *value, among []value) (entries []value, ok bool) {
	if array.End-array.Start != 1 {
		return nil, false
	}
	span := binary.LittleEndian.Uint64(d.scanner.record[array.End:])
	return among[uint32(span) : span>>32], true
}

// openElement opens the strings of a built element that may hold JSON, and reports whether it is an object.
func (s *scanner) openElement() bool {
	whole := &s.values[s.root.slot]
	s.open(whole, s.root)
	s.openParents()
	return s.isObject(whole)
}
