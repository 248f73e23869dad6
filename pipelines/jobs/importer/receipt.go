package importer

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"freshet/internal/wire"
)

const (
	receiptFormat = 1
	// ReceiptPrefix starts the key of every receipt in the meta topic.
	ReceiptPrefix = "import/events/"
)

// ErrImported matches, with errors.Is, the refusal of events that were imported before.
var ErrImported = errors.New("these events were already imported")

// fingerprint identifies a set of events in any order. It adds their hashes, because XOR would make
// equal events cancel out. Stored receipts depend on it, so it can never change.
type fingerprint [2]uint64

func (f *fingerprint) add(canonical []byte) {
	for line := range bytes.Lines(canonical) {
		hash := sha256.Sum256(line)
		f[0] += binary.BigEndian.Uint64(hash[:8])
		f[1] += binary.BigEndian.Uint64(hash[8:])
	}
}

func (f fingerprint) key() string {
	return fmt.Sprintf("%s%016x%016x", ReceiptPrefix, f[0], f[1])
}

// receipt is the stored record of an import. It is stored before the first write and again after
// the last, so one without Finished belongs to an import that was interrupted or is still running.
type receipt struct {
	Format   int       `json:"format"`
	Source   string    `json:"source"`
	Started  time.Time `json:"started"`
	Finished time.Time `json:"finished,omitzero"`
	// Repeat says that an earlier import of the same events finished.
	Repeat bool `json:"repeat,omitempty"`

	// A release that cannot resume writes none of the rest, and ignores it.

	// Attempt starts the ids that the import gives to events. All runs of one import share it, and --again makes another.
	Attempt string `json:"attempt,omitempty"`
	// Bytes is the file's digest.
	Bytes string `json:"bytes,omitempty"`
	// Resume is set until the import has finished.
	Resume *beginning `json:"resume,omitempty"`
}

// beginning is what a later run must know of how an attempt began.
type beginning struct {
	// Size is the file's, and Reading a digest of the settings that it was read with.
	Size    int64  `json:"size"`
	Reading string `json:"reading"`
	// Again says that the flag was given. Twice says that the events had been imported before, wholly or in part.
	Again      bool  `json:"again,omitempty"`
	Twice      bool  `json:"twice,omitempty"`
	ShiftHours int64 `json:"shift_hours,omitempty"`
	Strays     int64 `json:"strays,omitempty"`
	// Topic is the id of the events topic, and Offsets the ends of its partitions before the first write.
	Topic   string  `json:"topic"`
	Offsets []int64 `json:"offsets"`
	// Run names the latest run. Any other that is still going stops.
	Run string `json:"run"`
}

func parseReceipt(key string, stored []byte) (*receipt, error) {
	var r receipt
	err := json.Unmarshal(stored, &r)
	if r.Format > receiptFormat {
		err = wire.CheckFormat("its receipt", r.Format, receiptFormat)
	}
	if err != nil {
		return nil, fmt.Errorf("read the earlier import %s: %w", key, err)
	}
	return &r, nil
}

func (r *receipt) origin() string {
	return fmt.Sprintf("from %s at %s", r.Source, r.Started.Format(time.RFC3339))
}

// refusal returns ErrImported with the receipt's details. The cause, if any, is why it cannot be resumed.
func (r *receipt) refusal(cause error) error {
	state := "was interrupted or is still running"
	if cause != nil {
		state += ", and cannot be resumed: " + cause.Error()
	}
	switch {
	case !r.Finished.IsZero():
		return fmt.Errorf("%w %s; --again counts them all once more", ErrImported, r.origin())
	case cause == nil && r.Resume != nil:
		return fmt.Errorf("%w, and a repeat %s %s; --again resumes it", ErrImported, r.origin(), state)
	case r.Repeat:
		return fmt.Errorf("%w, and a repeat %s %s; --again counts them all once more", ErrImported, r.origin(), state)
	}
	return fmt.Errorf("%w in part: the import %s %s; --again imports them all and counts that part twice", ErrImported, r.origin(), state)
}

// recall returns the receipt under the import's own key, or nil.
func (r *eventImport) recall(ctx context.Context) (*receipt, error) {
	stored, err := r.log.Recall(ctx, r.key)
	if err != nil {
		return nil, fmt.Errorf("read the import's receipt: %w", err)
	}
	if stored[r.key] == nil {
		return nil, nil
	}
	return parseReceipt(r.key, stored[r.key])
}

func (r *eventImport) store(ctx context.Context, receipt *receipt) error {
	receipt.Format = receiptFormat
	value, err := json.Marshal(receipt)
	if err == nil {
		err = r.log.Remember(ctx, r.key, value)
	}
	if err != nil {
		return fmt.Errorf("record the import: %w", err)
	}
	return nil
}
