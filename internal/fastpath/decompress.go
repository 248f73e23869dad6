package fastpath

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kgo"
)

// decompress returns a batch's records, in u.text if they were compressed.
func (u *Unpacker) decompress(b Batch) ([]byte, bool) {
	packed := b[recordsAt:]
	if b.codec() == kgo.CodecNone {
		return packed, true
	}
	const usualRatio = 4
	reserve(&u.text, usualRatio*len(packed))
	if b.codec() == kgo.CodecLz4 {
		if text, ok := u.lz4Frame(packed); ok {
			return text, true
		}
	}
	if u.decompressor == nil {
		u.decompressor = kgo.DefaultDecompressor(freeText{u})
	}
	text, err := u.decompressor.Decompress(packed, b.codec())
	take(&u.text, len(text)) // if there was no room, the library has made its own, and this makes room for the next time
	return text, err == nil
}

// freeText offers franz-go's decompressor the rest of an Unpacker's text.
type freeText struct{ *Unpacker }

func (f freeText) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte {
	return f.text[len(f.text):]
}
func (freeText) PutDecompressBytes([]byte) {}

// lz4Frame decompresses an LZ4 frame of independent blocks, as Kafka's clients write it.
// It passes over the frame's own checksums, since the batch's has covered the same bytes.
func (u *Unpacker) lz4Frame(frame []byte) (text []byte, ok bool) {
	const (
		magic, headerBytes             = 0x184d2204, 7
		independent, hasSize, hasCheck = 0x60, 0x08, 0x04
		stored                         = 1 << 31
	)
	if len(frame) < headerBytes || binary.LittleEndian.Uint32(frame) != magic || frame[4]&^(hasSize|hasCheck) != independent || frame[5]&0xcf != 0x40 {
		return nil, false
	}
	flags, maxBlock := frame[4], 1<<(8+frame[5]>>3)
	text = u.text[len(u.text):]
	for at := headerBytes + int(flags&hasSize); at+4 <= len(frame); {
		header := binary.LittleEndian.Uint32(frame[at:])
		size := int(header &^ stored)
		if at += 4; header == 0 {
			take(&u.text, len(text))
			return text, at+int(flags&hasCheck) == len(frame)
		} else if size > min(maxBlock, len(frame)-at) {
			break
		}
		block := frame[at : at+size]
		if at += size; header&stored != 0 {
			text = append(text, block...)
		} else if text, ok = appendLZ4(text, block, maxBlock); !ok {
			break
		}
	}
	return nil, false
}

// appendLZ4 appends the text of a block, which is at most limit bytes. A block does not say how long its text is, so it may take a few tries.
func appendLZ4(dst, block []byte, limit int) ([]byte, bool) {
	for {
		room := dst[len(dst):min(cap(dst), len(dst)+limit)]
		if n := lz4Block(room, block); n >= 0 {
			return dst[:len(dst)+n], true
		} else if len(room) == limit {
			return nil, false
		}
		dst = append(make([]byte, 0, 2*cap(dst)+len(block)), dst...)
	}
}
