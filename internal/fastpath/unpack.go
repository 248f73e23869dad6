package fastpath

import (
	"encoding/binary"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Unpacker turns batches into records. They are valid until Reset, after which their memory is used again.
// The zero Unpacker is ready for use. It is not safe for concurrent use.
type Unpacker struct {
	// Each of these is filled from the front. When one is full a larger takes its place, and the records so far keep the old one.
	text    []byte
	records []kgo.Record
	headers []kgo.RecordHeader
	// headerKeys holds the keys of the latest record's headers. Most records have the same, and so need no new strings.
	headerKeys   []string
	decompressor kgo.Decompressor
	size         int
}

// minRecordBytes is the size of a record with no key, value or header.
const minRecordBytes = 7

// Reset ends the life of all the records so far.
func (u *Unpacker) Reset() {
	u.text, u.records, u.headers, u.size = u.text[:0], u.records[:0], u.headers[:0], 0
}

// Size returns how many bytes the records since Reset have, uncompressed.
func (u *Unpacker) Size() int { return u.size }

// Append appends to dst the records of a batch from an offset on, as franz-go gives them with control records kept.
// It knows nothing of aborted transactions. If the batch is damaged or unusual, it appends none and reports false.
func (u *Unpacker) Append(dst []*kgo.Record, b Batch, topic string, partition int32, from int64) (_ []*kgo.Record, ok bool) {
	if !b.ordinary() {
		return dst, false
	}
	text, ok := u.decompress(b)
	count := int(b.int32(countAt))
	if !ok || count < 0 || count > len(text)/minRecordBytes {
		return dst, false
	}
	u.size += len(text)
	attrs, producer, producerEpoch, leaderEpoch := b.attrs(), b.int64(producerAt), b.int16(producerEpochAt), b.LeaderEpoch()
	first, firstTime, timeMask := b.int64(0), b.int64(firstTimeAt), int64(-1)
	if b.has(appendTimeBit) {
		firstTime, timeMask = b.int64(maxTimeAt), 0
	}
	all, records, least, end := dst, take(&u.records, count), first, b.End()
	var stamp time.Time
	for i, at, stamped := 0, 0, int64(0); i < count; i++ {
		r := &records[i]
		var timeDelta, offsetDelta int64
		if at, timeDelta, offsetDelta = u.read(r, text, at); at < 0 || first+offsetDelta < least || first+offsetDelta >= end {
			return dst, false
		}
		if millis := firstTime + timeDelta&timeMask; millis != stamped || i == 0 {
			stamp, stamped = time.Unix(0, millis*1e6), millis
		}
		r.Topic, r.Partition, r.Offset, r.Timestamp = topic, partition, first+offsetDelta, stamp
		r.Attrs, r.ProducerID, r.ProducerEpoch, r.LeaderEpoch = attrs, producer, producerEpoch, leaderEpoch
		if least = r.Offset + 1; r.Offset >= from {
			all = append(all, r)
		}
	}
	return all, true
}

// read sets r's key, value and headers from the record at text[at]. It returns the place after that record, or -1.
func (u *Unpacker) read(r *kgo.Record, text []byte, at int) (end int, timeDelta, offsetDelta int64) {
	if end, timeDelta, offsetDelta = readShort(r, text, at); end >= 0 {
		return end, timeDelta, offsetDelta
	}
	length, at := varint(text, at)
	if length < 0 || length > int64(len(text)-at) {
		return -1, 0, 0
	}
	end = at + int(length)
	timeDelta, at = varint(text, at+1) // after a byte of unused attributes
	offsetDelta, at = varint(text, at)
	r.Key, at = field(text, at)
	r.Value, at = field(text, at)
	r.Headers = nil
	count, at := varint(text, at)
	if count < 0 || count > int64(end-at)/2 {
		return -1, 0, 0
	}
	if count > 0 {
		r.Headers = take(&u.headers, int(count))
	}
	for i := range r.Headers {
		var key []byte
		key, at = field(text, at)
		if i == len(u.headerKeys) {
			u.headerKeys = append(u.headerKeys, "")
		}
		if u.headerKeys[i] != string(key) {
			u.headerKeys[i] = string(key)
		}
		r.Headers[i].Key = u.headerKeys[i]
		r.Headers[i].Value, at = field(text, at)
	}
	if at != end {
		return -1, 0, 0
	}
	return end, timeDelta, offsetDelta
}

// readShort is read for a record without headers whose numbers have at most two bytes each, which nearly all are.
func readShort(r *kgo.Record, text []byte, at int) (end int, timeDelta, offsetDelta int64) {
	const mostBeforeKey = 16
	if at > len(text)-mostBeforeKey {
		return -1, 0, 0
	}
	head := (*[mostBeforeKey]byte)(text[at:])
	length, i, long := shortVarint(head[0], head[1])
	end = at + int(i) + int(length)
	i++ // a byte of unused attributes
	timeDelta, size, longTime := shortVarint(head[i%8], head[i%8+1])
	i += size
	offsetDelta, size, longOffset := shortVarint(head[i%8], head[i%8+1])
	i += size
	keyLength, size, longKey := shortVarint(head[i%8], head[i%8+1])
	key := at + int(i+size)
	keyEnd := key + int(max(0, keyLength))
	if long|longTime|longOffset|longKey != 0 || keyLength < -1 || end > len(text) || keyEnd+2 > end {
		return -1, 0, 0
	}
	valueLength, size, longValue := shortVarint(text[keyEnd], text[keyEnd+1])
	value := keyEnd + int(size)
	if longValue != 0 || valueLength < 0 || value+int(valueLength) != end-1 || text[end-1] != 0 {
		return -1, 0, 0
	}
	r.Key, r.Value, r.Headers = text[key:keyEnd:keyEnd], text[value:end-1:end-1], nil
	if keyLength < 0 {
		r.Key = nil
	}
	return end, timeDelta, offsetDelta
}

// shortVarint reads a signed varint from its first two bytes, without a branch. If it has more, long is not 0.
func shortVarint(low, high byte) (n int64, size uint, long byte) {
	more := uint64(low >> 7)
	zigzag := uint64(low&0x7f) | uint64(high)<<7&-more
	return int64(zigzag>>1) ^ -int64(zigzag&1), 1 + uint(more), low & high & 0x80
}

// varint returns the signed 32-bit varint at text[at], and the place after it. That is past the end of text if there is none.
func varint(text []byte, at int) (int64, int) {
	n, size := binary.Varint(text[min(at, len(text)):min(at+binary.MaxVarintLen32, len(text))])
	if size <= 0 || n != int64(int32(n)) {
		return 0, len(text) + 1
	}
	return n, at + size
}

// field returns the bytes at text[at], which follow their length, and the place after them as varint does. A length of -1 gives nil.
func field(text []byte, at int) ([]byte, int) {
	n, at := varint(text, at)
	switch end := at + int(n); {
	case n >= 0 && end <= len(text):
		return text[at:end:end], end
	case n == -1:
		return nil, at
	}
	return nil, len(text) + 1
}

// take returns the next n items of a store.
func take[T any](store *[]T, n int) []T {
	reserve(store, n)
	start := len(*store)
	*store = (*store)[:start+n]
	return (*store)[start : start+n : start+n]
}

// reserve gives a store room for n more items. A new store has room for the old items too, so that it suffices after a Reset.
func reserve[T any](store *[]T, n int) {
	if need := len(*store) + n; need > cap(*store) {
		*store = make([]T, 0, need+need/4)
	}
}
