package fastpath

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Batch is a whole record batch of Kafka's format 2, as it was fetched.
type Batch []byte

// The places of a batch's header fields.
const (
	lengthAt, leaderEpochAt, magicAt, crcAt, attributesAt, lastDeltaAt = 8, 12, 16, 17, 21, 23
	firstTimeAt, maxTimeAt, producerAt, producerEpochAt, countAt       = 27, 35, 43, 51, 57
	recordsAt                                                          = 61
)

// The bits of a batch's attributes.
const codecBits, appendTimeBit, transactionalBit, controlBit = 0x07, 0x08, 0x10, 0x20

// Split returns the whole batches of a fetch, whose last may be cut short. It reports false if one has an older format or an odd header.
func Split(fetch []byte) (batches []Batch, ok bool) {
	for len(fetch) > magicAt {
		b := Batch(fetch)
		size := leaderEpochAt + int(b.int32(lengthAt))
		if size > len(b) {
			break
		}
		if size < recordsAt || b[magicAt] != 2 || b.int64(0) < 0 || b.End() <= b.int64(0) {
			return nil, false
		}
		batches, fetch = append(batches, b[:size:size]), fetch[size:]
	}
	return batches, true
}

// End returns the offset after the batch. Compaction may have removed the records just before it.
func (b Batch) End() int64 { return b.int64(0) + int64(b.int32(lastDeltaAt)) + 1 }

// LeaderEpoch returns the epoch of the leader that took the batch.
func (b Batch) LeaderEpoch() int32 { return b.int32(leaderEpochAt) }

func (b Batch) int16(at int) int16 { return int16(binary.BigEndian.Uint16(b[at:])) }
func (b Batch) int32(at int) int32 { return int32(binary.BigEndian.Uint32(b[at:])) }
func (b Batch) int64(at int) int64 { return int64(binary.BigEndian.Uint64(b[at:])) }

func (b Batch) has(bit int16) bool { return b.int16(attributesAt)&bit != 0 }

func (b Batch) codec() kgo.CompressionCodecType {
	return kgo.CompressionCodecType(b.int16(attributesAt) & codecBits)
}

// ordinary reports whether the batch matches its checksum, and has no attribute that is unknown here.
func (b Batch) ordinary() bool {
	const unknownBits = 0xc0
	return !b.has(unknownBits) && crc32.Checksum(b[attributesAt:], crc32.MakeTable(crc32.Castagnoli)) == uint32(b.int32(crcAt))
}

func (b Batch) attrs() kgo.RecordAttrs {
	options := kgo.RecordAttrsOpts{Codec: b.codec(), Transactional: b.has(transactionalBit), Control: b.has(controlBit)}
	if b.has(appendTimeBit) {
		options.TimestampType = 1
	}
	return kgo.NewRecordAttrs(options)
}
