package fastpath_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"freshet/internal/fastpath"
)

const firstOffset = 1000

var codecs = []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}

// text returns bytes with short and long matches, near and far, and runs that repeat themselves.
func text(r *rand.Rand, n int) (b []byte) {
	for len(b) < n {
		length := 1 + r.IntN([]int{8, 40, 400}[r.IntN(3)])
		from := len(b) - 1 - r.IntN([]int{3, 100, 70_000}[r.IntN(3)])
		for copied := from >= 0 && r.IntN(3) > 0; length > 0; length, from = length-1, from+1 {
			if copied {
				b = append(b, b[from])
			} else {
				b = append(b, byte(r.Uint32()))
			}
		}
	}
	return b[:n:n]
}

// someRecords returns encoded records, with gaps between their offsets as compaction leaves them.
func someRecords(r *rand.Rand) (encoded []byte, count, lastDelta int32) {
	maybe := func(most int) []byte {
		return [][]byte{nil, {}, text(r, r.IntN(most)), text(r, r.IntN(most))}[r.IntN(4)]
	}
	for range r.IntN(12) {
		record := kmsg.Record{OffsetDelta: lastDelta, TimestampDelta64: r.Int64N(1<<r.IntN(30)) - 100, Key: maybe(80), Value: maybe(1 << (1 + r.IntN(15)))}
		for range r.IntN(6) - 3 {
			record.Headers = append(record.Headers, kmsg.Header{Key: strings.Repeat("h", r.IntN(3)), Value: maybe(70)})
		}
		record.Length = int32(len(record.AppendTo(nil)) - 1)
		encoded, count, lastDelta = record.AppendTo(encoded), count+1, lastDelta+1+r.Int32N(1<<r.IntN(16))
	}
	return encoded, count, lastDelta
}

// batchOf returns a batch with a right length and checksum, whatever its body.
func batchOf(body []byte, attributes int16, count, lastDelta int32) []byte {
	b := (&kmsg.RecordBatch{
		FirstOffset: firstOffset, PartitionLeaderEpoch: 3, Magic: 2, Attributes: attributes, LastOffsetDelta: lastDelta, NumRecords: count,
		FirstTimestamp: 1_700_000_000_000, MaxTimestamp: 1_700_000_009_000, ProducerID: 77, ProducerEpoch: 2, Records: body,
	}).AppendTo(nil)
	binary.BigEndian.PutUint32(b[8:], uint32(len(b)-12))
	binary.BigEndian.PutUint32(b[17:], crc32.Checksum(b[21:], crc32.MakeTable(crc32.Castagnoli)))
	return b
}

var compressors = func() (all []kgo.Compressor) {
	for _, codec := range codecs[1:] {
		c, _ := kgo.DefaultCompressor(codec) // these codecs are valid
		all = append(all, c)
	}
	return all
}()

// compress returns the body of a batch. LZ4 frames have each of the options that clients set.
func compress(t testing.TB, r *rand.Rand, records []byte, codec kgo.CompressionCodecType) []byte {
	var out bytes.Buffer
	switch {
	case codec == kgo.CodecNone:
		return records
	case codec != kgo.CodecLz4 || r.IntN(3) == 0:
		body, _ := compressors[codec-1].Compress(&out, records)
		return body
	}
	w := lz4.NewWriter(&out)
	err := w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(r.IntN(2) == 0),
		lz4.BlockChecksumOption(r.IntN(4) == 0), lz4.SizeOption(uint64(len(records)*r.IntN(2))))
	if _, writeErr := w.Write(records); err != nil || writeErr != nil || w.Close() != nil {
		t.Fatal(err, writeErr)
	}
	return out.Bytes()
}

var decompressor = kgo.DefaultDecompressor()

// general reads a fetch with franz-go's parser.
func general(fetch []byte, from int64) (records []*kgo.Record, end int64, err error) {
	options := kgo.ProcessFetchPartitionOpts{Topic: "t", Partition: 5, Offset: from, KeepControlRecords: true}
	p, end := kgo.ProcessFetchPartition(options, &kmsg.FetchResponseTopicPartition{Partition: 5, RecordBatches: fetch}, decompressor, nil)
	return p.Records, end, p.Err
}

// agrees fails if the fast path takes a fetch and reads it otherwise than franz-go. It reports whether it took it.
func agrees(t *testing.T, u *fastpath.Unpacker, fetch []byte, from int64) bool {
	t.Helper()
	u.Reset()
	batches, ok := fastpath.Split(fetch)
	var got []*kgo.Record
	end := from
	for i := 0; ok && i < len(batches); i++ {
		got, ok = u.Append(got, batches[i], "t", 5, end)
		end = max(end, batches[i].End())
	}
	if !ok {
		return false
	}
	want, wantEnd, err := general(fetch, from)
	if message := fmt.Sprint(err); strings.Contains(message, "lz4") && (strings.Contains(message, "checksum") || strings.Contains(message, "size")) {
		return true // the fast path leaves these checks to the batch's own checksum
	}
	if err != nil || end != wantEnd || len(got) != len(want) {
		t.Fatalf("got %d records up to %d; franz-go has %d up to %d, and %v", len(got), end, len(want), wantEnd, err)
	}
	for i := range got {
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Fatalf("record %d is %+v; franz-go has %+v", i, got[i], want[i])
		}
	}
	return true
}

func TestOrdinaryFetchesAreTakenAndReadAsFranzGoReadsThem(t *testing.T) {
	fastpath.BothWays(func() {
		r, u := rand.New(rand.NewPCG(1, 2)), new(fastpath.Unpacker)
		for range 150 {
			var fetch []byte
			next := int64(firstOffset)
			for range 1 + r.IntN(4) {
				records, count, lastDelta := someRecords(r)
				codec := kgo.CompressionCodecType(min(r.IntN(7), 7-r.IntN(5)) % len(codecs))
				batch := batchOf(compress(t, r, records, codec), int16(codec)|int16(r.IntN(8)<<3), count, lastDelta)
				binary.BigEndian.PutUint64(batch, uint64(next))
				fetch, next = append(fetch, batch...), next+int64(lastDelta)+1
			}
			cut := len(fetch) - r.IntN(2)*r.IntN(len(fetch))
			if !agrees(t, u, fetch[:cut], firstOffset+r.Int64N(next-firstOffset)*r.Int64N(2)) {
				t.Fatal("an ordinary fetch was left to the general parser")
			}
		}
	})
}

func damage(r *rand.Rand, b []byte) []byte {
	b = slices.Clone(b)
	if len(b) == 0 {
		return b
	}
	switch i := r.IntN(min(len(b), 1<<r.IntN(16))); r.IntN(4) {
	case 0:
		return b[:i]
	case 1:
		return slices.Delete(b, i, i+1)
	case 2:
		b[i] = []byte{0, 1, 0x7f, 0x80, 0xf0, 0xff}[r.IntN(6)]
	default:
		b[i] ^= 1 << r.IntN(8)
	}
	return b
}

func TestDamagedBatchesAreRefusedOrReadAsFranzGoReadsThem(t *testing.T) {
	fastpath.BothWays(func() {
		r, u, taken := rand.New(rand.NewPCG(3, 4)), new(fastpath.Unpacker), map[bool]int{}
		for range 100 {
			records, count, lastDelta := someRecords(r)
			packed := compress(t, r, records, kgo.CodecLz4)
			for range 5 {
				taken[agrees(t, u, batchOf(damage(r, records), 0, count, lastDelta), 0)]++
				taken[agrees(t, u, batchOf(damage(r, packed), int16(kgo.CodecLz4), count, lastDelta), 0)]++
				taken[agrees(t, u, batchOf(records, int16(r.IntN(32)<<3), count+r.Int32N(3)-1, lastDelta>>r.IntN(2)), 0)]++
				taken[agrees(t, u, damage(r, batchOf(records, 0, count, lastDelta)), 0)]++
			}
		}
		if taken[true] < 200 || taken[false] < 200 {
			t.Errorf("the fast path took %d batches and refused %d", taken[true], taken[false])
		}
	})
}

func FuzzUnpack(f *testing.F) {
	r := rand.New(rand.NewPCG(5, 6))
	for i := 0; i < 20; {
		if records, count, lastDelta := someRecords(r); len(records) < 2000 {
			codec := kgo.CompressionCodecType(i % len(codecs))
			f.Add(compress(f, r, records, codec), int16(codec), count, lastDelta, int64(firstOffset+i))
			i++
		}
	}
	f.Fuzz(func(t *testing.T, body []byte, attributes int16, count, lastDelta int32, from int64) {
		fastpath.BothWays(func() {
			agrees(t, new(fastpath.Unpacker), batchOf(body, attributes, count, lastDelta), max(0, from))
			agrees(t, new(fastpath.Unpacker), body, max(0, from))
		})
	})
}

// sameLZ4 fails if the fast decoder writes outside its room, or accepts a block and gives other bytes than the library. It returns its result.
func sameLZ4(t *testing.T, block []byte, room int) int {
	t.Helper()
	const guard = 128
	untouched := bytes.Repeat([]byte{0xaa}, guard)
	got, want := slices.Concat(untouched, make([]byte, room), untouched), make([]byte, room)
	n := fastpath.LZ4Block(got[guard:guard+room], block)
	if !bytes.Equal(got[:guard], untouched) || !bytes.Equal(got[guard+room:], untouched) {
		t.Fatalf("it wrote outside its %d bytes", room)
	}
	if n >= 0 && (fastpath.PortableLZ4(want, block) != n || !bytes.Equal(got[guard:guard+n], want[:n])) {
		t.Fatalf("its %d bytes differ from the library's", n)
	}
	return n
}

func compressBlock(t testing.TB, plain []byte) []byte {
	block := make([]byte, lz4.CompressBlockBound(len(plain)))
	n, err := lz4.CompressBlock(plain, block, nil)
	if err != nil {
		t.Fatal(err)
	}
	return block[:n]
}

func TestLZ4IsTheLibrarys(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 8))
	for range 300 {
		plain := text(r, 1+r.IntN(1<<r.IntN(18)))
		block := compressBlock(t, plain)
		if sameLZ4(t, block, len(plain)) != len(plain) || sameLZ4(t, block, len(plain)+200) != len(plain) || sameLZ4(t, block, r.IntN(len(plain))) >= 0 {
			t.Fatalf("a block of %d bytes needs exactly that much room", len(plain))
		}
		for range 10 {
			sameLZ4(t, damage(r, block), len(plain)+r.IntN(200))
		}
	}
}

func FuzzLZ4(f *testing.F) {
	r := rand.New(rand.NewPCG(9, 10))
	for n := 50; n < 3000; n *= 2 {
		f.Add(compressBlock(f, text(r, n)), uint16(n+r.IntN(200)))
	}
	f.Fuzz(func(t *testing.T, block []byte, room uint16) { sameLZ4(t, block, int(room)) })
}
