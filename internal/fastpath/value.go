package fastpath

// Kind is what sort of JSON value a field has.
type Kind uint8

// The kinds.
const (
	Absent  Kind = iota // missing, null or the empty string
	Plain               // a string without escapes
	Escaped             // a string with some
	Number
	Boolean
	Nested // an object or an array
)

// Value is the range of a JSON value in its record. A string's range leaves out its quotes.
type Value struct {
	Start, End uint32
	Kind       Kind
}
