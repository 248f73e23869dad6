package events

import "encoding/binary"

// typeTable finds the counter of a short value of the type field. A map takes several times as long, since its branches depend on the value.
// Where two values have the same place in the table, it holds only the first.
type typeTable [64]struct {
	key     typeKey
	counter int
}

// typeKey is a value of 1 to 15 bytes, followed by zeros and then by its length.
type typeKey struct{ low, high uint64 }

// typeKeyBytes is how much a typeKey is read from.
const typeKeyBytes = 16

// typeKeyOf returns the key of the first n bytes of text.
func typeKeyOf(text *[typeKeyBytes]byte, n uint32) typeKey {
	mask := &prefixMasks[n%typeKeyBytes]
	return typeKey{binary.LittleEndian.Uint64(text[:]) & mask.low, binary.LittleEndian.Uint64(text[8:])&mask.high | uint64(n)<<56}
}

var prefixMasks = func() (masks [typeKeyBytes]typeKey) {
	for n := range masks {
		masks[n] = typeKey{1<<(8*n) - 1, 1<<(8*max(0, n-8)) - 1}
	}
	return masks
}()

func (k typeKey) place() uint64 { return (k.low + k.high) * 0x9e3779b97f4a7c15 >> 58 }

func (t *typeTable) add(value string, counter int) {
	var text [typeKeyBytes]byte
	if n := copy(text[:], value); n > 0 && n < typeKeyBytes {
		if key := typeKeyOf(&text, uint32(n)); t[key.place()].key == (typeKey{}) {
			t[key.place()].key, t[key.place()].counter = key, counter
		}
	}
}

// find returns the counter of a value in a record, if the table has it.
func (t *typeTable) find(record []byte, v *value) (counter int, ok bool) {
	n := v.End - v.Start
	if v.Kind != plain && v.Kind != number || n == 0 || n >= typeKeyBytes || int(v.Start)+typeKeyBytes > len(record) {
		return 0, false
	}
	key := typeKeyOf((*[typeKeyBytes]byte)(record[v.Start:]), n)
	entry := &t[key.place()]
	return entry.counter, entry.key == key
}
