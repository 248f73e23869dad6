package viewers

import (
	"bytes"
	"fmt"

	"github.com/axiomhq/hyperloglog"

	"freshet/internal/wire"
)

const (
	// precision gives a sketch 4,096 registers, and so a standard error of 1.6%. Up to about 1,500 viewers
	// the library lists short hashes instead, which is almost exact. It is part of the stored format.
	precision = 12
	// denseBytes is the size of a sketch that has registers.
	denseBytes = 8 + 1<<precision
)

// sketch is an encoded HyperLogLog sketch of users' hashes. One of no users is empty.
type sketch []byte

// union gathers sketches and hashes. It keeps its first error.
type union struct {
	hll *hyperloglog.Sketch
	err error
}

func (u *union) add(hash uint64) {
	if u.hll == nil {
		u.hll, _ = hyperloglog.NewSketch(precision, true) // the precision is valid
	}
	u.hll.InsertHash(hash)
}

func (u *union) merge(s sketch) {
	if len(s) == 0 || u.err != nil {
		return
	}
	other := new(hyperloglog.Sketch)
	err := other.UnmarshalBinary(s)
	switch {
	case err != nil || s[1] != precision:
		u.err = fmt.Errorf("a sketch of viewers: %w", wire.ErrMalformed)
	case u.hll == nil:
		u.hll = other
	default:
		u.err = u.hll.Merge(other)
	}
}

// sketch encodes the union.
func (u *union) sketch() sketch {
	if u.hll == nil {
		return nil
	}
	data, _ := u.hll.MarshalBinary() // it fails only for the zero Sketch
	// Estimate sorts a list of hashes, and turns a long one into registers. After that, the bytes and the estimate
	// depend only on the users and not on their order. With registers it is slow and changes nothing.
	if len(data) != denseBytes || data[3] != 0 {
		u.hll.Estimate()
		data, _ = u.hll.AppendBinary(data[:0])
	}
	return data
}

// total is the sketch of a whole horizon, with its estimate.
type total struct {
	sketch   sketch
	estimate int64
}

// set replaces the total with a union.
func (t *total) set(u *union) {
	before := t.sketch
	t.sketch = u.sketch()
	if len(t.sketch) == 0 {
		t.estimate = 0
	} else if !bytes.Equal(t.sketch, before) {
		t.estimate = int64(u.hll.Estimate())
	}
}
