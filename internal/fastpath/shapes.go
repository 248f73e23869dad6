package fastpath

// Padding is how many zeros must follow a text. JSON allows a zero nowhere, so every loop stops there.
const Padding = 2 * stepBytes

// Shapes finds the values in JSON texts that are like those it has learned. It is not safe for concurrent use.
//
// The records of one source have few shapes: the same keys come in the same few orders. Shapes holds them as a graph of
// steps. A step is the constant text between two values, such as `,"user_id":`, and what to do after it. The steps that can
// follow one value of one key are alternatives. So optional fields, in any combination, and arrays of any length need few steps.
//
// Each step was seen in valid JSON, at the same nesting and after the same key. Any path through the graph is therefore
// valid too, and the values on the way are all that needs checking.
type Shapes struct {
	scanner Scanner
	steps   []step
	text    []byte
	// These have a bit for each byte of the text, on amd64.
	stringStops, digitStops []byte
	learner
}

// Scanner is the general scanner that Shapes learns from. It keeps the values that it wants in numbered slots.
type Scanner interface {
	// Scan reads the value at i, within an object or array of the given depth, and notes it and what it holds in their slots.
	// It returns the place after the value, or a negative number if that is malformed.
	Scan(i, slot, depth int) int
	// Member returns the slot of a key in the object that has the given slot.
	Member(slot int, key []byte) int
	// Reach says whether the scanner wants members of the slot's value, and whether it wants entries.
	Reach(slot int) (members, entries bool)
}

// The slots of the values that nobody wants, and of the whole text.
const (
	Unwanted = iota
	Root
)

// stepBytes is the most constant text in one step.
const stepBytes = 32

// step has 64 bytes, which the assembly relies on.
type step struct {
	text [stepBytes]byte
	// size is the length of the text. mask has a bit for each of its bytes, and headMask has eight for each of the first eight.
	headMask   uint64
	size, mask uint32
	// next is the first alternative to go on with, and other is the one to try if this step does not match. 0 is none.
	next, other uint32
	slot        uint32
	depth       uint16
	then        action
}

// action is what follows a step's text.
type action uint8

const (
	scalar   action = iota // a string, number, boolean or null
	moreText               // the next step's text
	opening                // a value that the next steps look into
	closing                // nothing, since the text ends that value
	anything               // a value for the general scanner
	finish                 // nothing, since the text ends the whole
)

// start is the first alternative for the beginning of a text.
const start = 1

// NewShapes returns Shapes that have learned nothing.
func NewShapes(scanner Scanner) *Shapes { return &Shapes{scanner: scanner} }

// Load gives the text in which Match and Learn look. It must end with Padding, and not change meanwhile.
func (s *Shapes) Load(text []byte) {
	s.text = text
	s.classify()
}

// Match reads the object or array at i, notes its values as the Scanner would, and returns the place after it. It returns
// -1 if the shape is new or the text is malformed, and may have noted anything. The values must be clear, with one for each slot.
func (s *Shapes) Match(i int, values []Value) int {
	if len(s.steps) <= start || i >= len(s.text)-Padding {
		return -1
	}
	for index := uint32(start); ; {
		if index, i = s.follow(index, i, values); index == 0 {
			return -1
		}
		st := &s.steps[index]
		if st.then == finish {
			return i
		}
		if index, i = st.next, s.scanner.Scan(i, int(st.slot), int(st.depth)); i < 0 {
			return -1
		}
	}
}
