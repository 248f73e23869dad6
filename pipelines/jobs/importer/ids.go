package importer

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strconv"

	"github.com/bits-and-blooms/bitset"

	"freshet/sources/events"
)

// maxOwnIDs bounds the memory that finding a file's repeats takes.
const maxOwnIDs = 50_000_000

var errTooManyIDs = fmt.Errorf("the file has more than %d events with an event_id; split it by user", maxOwnIDs)

// eventIDs numbers a file's events, so that a set of them takes a few bits each. An event has either an id of its own,
// or one that is made of the attempt's id and its position in the file.
type eventIDs struct {
	// types is the number of event types, with progress.
	types uint
	// own numbers each combination of user, event_id and video, by a 128-bit hash of them.
	own map[[16]byte]uint32
	// events counts the file's events, bad ones too, so that a position does not depend on the clock.
	events  uint
	attempt string
	// met has the events with their own id that the second pass has come to, and landed those that the topic already holds.
	met, landed bitset.BitSet
	scratch     []byte
}

func (ids *eventIDs) hash(e *events.Event) [16]byte {
	ids.scratch = ids.scratch[:0]
	for _, part := range [][]byte{e.UserID, e.ID, e.VideoID} {
		ids.scratch = append(binary.AppendUvarint(ids.scratch, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(ids.scratch)
	return [16]byte(sum[:])
}

// add numbers an event that has its own id.
func (ids *eventIDs) add(e *events.Event) error {
	hash := ids.hash(e)
	if _, known := ids.own[hash]; known {
		return nil
	}
	if len(ids.own) == maxOwnIDs {
		return errTooManyIDs
	}
	ids.own[hash] = uint32(len(ids.own))
	return nil
}

// appendID appends the id that the attempt gives to the event at a position in the file.
func (ids *eventIDs) appendID(dst []byte, position uint) []byte {
	return strconv.AppendUint(append(dst, ids.attempt...), uint64(position), 36)
}

// bit returns an event's place in the sets, and whether it is one of the file's events.
func (ids *eventIDs) bit(e *events.Event) (uint, bool) {
	if len(e.ID) == 0 {
		return 0, false
	}
	if len(ids.own) > 0 {
		if number, ok := ids.own[ids.hash(e)]; ok {
			return uint(number)*ids.types + uint(e.Type+1), true
		}
	}
	digits, ours := bytes.CutPrefix(e.ID, []byte(ids.attempt))
	if !ours {
		return 0, false
	}
	position, err := strconv.ParseUint(string(digits), 36, 64)
	return (uint(len(ids.own))+uint(position))*ids.types + uint(e.Type+1), err == nil && position < uint64(ids.events)
}

// isRepeat reports whether an earlier call had an event with the same user, id, video and type.
func (ids *eventIDs) isRepeat(e *events.Event) bool {
	bit, ok := ids.bit(e)
	if !ok {
		return false
	}
	repeat := ids.met.Test(bit)
	ids.met.Set(bit)
	return repeat
}
