package video

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"

	"freshet/internal/wire"
)

const (
	importedFormat = 1
	// MaxImportedBytes bounds, as JSON, the features that are imported for one video, author or user.
	MaxImportedBytes = 64 << 10
)

// ImportedJSON returns the JSON object in a stored value of imported features, which it aliases. No data gives nil.
func ImportedJSON(stored []byte) ([]byte, error) {
	if len(stored) == 0 {
		return nil, nil
	}
	r := wire.Open("imported features", stored, importedFormat)
	object := r.Bytes()
	return object, r.Close()
}

// ErrTooManyFeatures means that an import would take a value past MaxImportedBytes.
var ErrTooManyFeatures = fmt.Errorf("its features would take over %d KiB; remove some by importing them as null", MaxImportedBytes>>10)

// SetImported returns a stored value of imported features with the members of a JSON object set. A member that is null
// is removed. The result is nil if none is left.
func SetImported(stored, members []byte) ([]byte, error) {
	object, err := ImportedJSON(stored)
	if err != nil {
		return nil, err
	}
	values := map[string]json.RawMessage{}
	if object != nil && json.Unmarshal(object, &values) != nil || json.Unmarshal(members, &values) != nil {
		return nil, fmt.Errorf("imported features: %w", wire.ErrMalformed)
	}
	maps.DeleteFunc(values, func(_ string, value json.RawMessage) bool { return bytes.Equal(value, []byte("null")) })
	if len(values) == 0 {
		return nil, nil
	}
	object, _ = json.Marshal(values) // they were just parsed
	if len(object) > MaxImportedBytes {
		return nil, ErrTooManyFeatures
	}
	return wire.AppendBytes(wire.AppendHeader(nil, importedFormat), object), nil
}
