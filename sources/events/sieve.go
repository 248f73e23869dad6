package events

import (
	"bytes"
	"slices"
	"strings"

	"freshet/internal/video"
)

// NewPositionsDecoder returns a Decoder for a reader that needs only watch positions, and the events of some types. It gives
// the same such events as NewDecoder's does, but may leave out their ids and attrs. Any other event or record it may pass over
// as ignored, even a bad one, and it does so as early as it can: most events are of no use to that reader.
func NewPositionsDecoder(m Mapping, counters video.Counters, types ...string) (*Decoder, error) {
	d, err := NewDecoder(m, counters)
	if err != nil {
		return nil, err
	}
	d.sieve = newSieve(d.positionMS.name)
	d.sieve.types = typesOf(types, counters, 0)
	if d.dropIf == nil {
		d.eventID.slots, d.attrsObject.slots, d.attrFields = nil, nil, nil
	}
	return d, nil
}

// sieve tells, without scanning it, that a JSON record cannot have a field.
type sieve struct {
	// words has a piece of each of the field's paths. A record with the field has one of them, unless it spells a key with \u.
	words [][]byte
	// types are wanted even without the field. No word tells them, so with any every record passes.
	types typeSet
}

func newSieve(name string) *sieve {
	// Any other character either ends a key or may have an escape of its own. A digit may stand for an array's entry.
	isBreak := func(r rune) bool { return r != '_' && (r|0x20 < 'a' || r|0x20 > 'z') }
	s := new(sieve)
	for _, path := range Paths(name) {
		// The last key is the rarest, and so is its longest piece. A path with no piece gets "", which every record has.
		lastKey := path[strings.LastIndexByte(strings.TrimRight(path, ".0123456789"), '.')+1:]
		pieces := append(strings.FieldsFunc(lastKey, isBreak), "")
		s.words = append(s.words, []byte(slices.MaxFunc(pieces, func(a, b string) int { return len(a) - len(b) })))
	}
	s.words = append(s.words, []byte(`\u`))
	return s
}

// passes reports whether a record may have the field with a value other than null.
func (s *sieve) passes(record []byte) bool {
	if s.types != 0 {
		return true
	}
	for _, word := range s.words {
		for rest := record; ; {
			i := bytes.Index(rest, word)
			if i < 0 {
				break
			}
			var isNull bool
			if rest, isNull = bytes.CutPrefix(rest[i+len(word):], []byte(`":null`)); !isNull {
				return true
			}
		}
	}
	return false
}

// isUnwanted reports whether the current event, which has the given type, surely has no position and none of the sieve's types.
func (d *Decoder) isUnwanted(counter int) bool {
	if d.flags != nil || counter < noCounter { // the type does not say all that the event counts as
		return d.sieve.types == 0 && d.find(&d.positionMS).Kind == absent
	}
	return typeBit(counter)&d.sieve.types == 0 && (typeBit(counter)&d.positionTypes == 0 || d.find(&d.positionMS).Kind == absent)
}
