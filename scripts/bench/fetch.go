package main

import (
	"context"
	endian "encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// fetchCommand, as the first argument, makes this program run as the fetcher peer.
const fetchCommand = "fetch"

// fetchAll is the fetcher peer. It fetches a topic's record batches and decompresses them, with franz-go and the
// usual LZ4 library. It verifies no checksum and looks at no record, so it does only what every consumer must.
func fetchAll(ctx context.Context, brokers, topic string) error {
	// One thread wastes the least CPU. Each response is a new buffer, so with so small a heap the collector would never rest.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(800)
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(brokers, ",")...))
	if err != nil {
		return err
	}
	defer client.Close()
	described, err := kadm.NewClient(client).ListTopics(ctx, topic)
	if err = errors.Join(err, described.Error()); err != nil {
		return err
	}
	var read int64
	buffer := make([]byte, 4<<20) // the largest block that LZ4's frames allow
	for _, p := range described[topic].Partitions.Sorted() {
		for offset, end := int64(0), int64(1); offset < end; {
			answer, err := fetchOnce(ctx, client.Broker(int(p.Leader)), described[topic], p.Partition, offset)
			if err != nil {
				return err
			}
			n, err := decompressBatches(answer.RecordBatches, buffer)
			if err != nil {
				return err
			}
			offset, end, read = offset+n, answer.HighWatermark, read+n
			fmt.Println("read", read)
		}
	}
	<-ctx.Done() // its CPU time can be read only while it runs
	return nil
}

func fetchOnce(ctx context.Context, leader *kgo.Broker, topic kadm.TopicDetail, partition int32, offset int64) (*kmsg.FetchResponseTopicPartition, error) {
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.PartitionMaxBytes = partition, offset, 2<<20
	req := kmsg.NewPtrFetchRequest()
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic.Topic, TopicID: topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	resp, err := req.RequestWith(ctx, leader)
	if err != nil {
		return nil, err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return nil, errors.Join(errors.New("the broker answered with no partition"), kerr.ErrorForCode(resp.ErrorCode))
	}
	answer := &resp.Topics[0].Partitions[0]
	return answer, kerr.ErrorForCode(answer.ErrorCode)
}

// decompressBatches decompresses each whole batch into the buffer, and returns how many records their headers count.
// The batches must be as rig.produce wrote them.
func decompressBatches(batches, buffer []byte) (records int64, err error) {
	// The places of fields in a batch, and the sizes of its header and of an LZ4 frame's.
	const lengthAt, lengthEnd, codecAt, countAt, batchHeader, frameHeader = 8, 12, 22, 57, 61, 7
	const storedAsIs = 1 << 31
	for len(batches) >= batchHeader {
		size := lengthEnd + int(endian.BigEndian.Uint32(batches[lengthAt:]))
		if size > len(batches) {
			break
		}
		batch := batches[:size]
		batches = batches[size:]
		records += int64(endian.BigEndian.Uint32(batch[countAt:]))
		if kgo.CompressionCodecType(batch[codecAt]&7) != kgo.CodecLz4 { // the client leaves a batch alone if it does not shrink
			continue
		}
		for blocks := batch[batchHeader+frameHeader:]; endian.LittleEndian.Uint32(blocks) != 0; {
			length := endian.LittleEndian.Uint32(blocks)
			block := blocks[4:][:length&^storedAsIs]
			blocks = blocks[4+len(block):]
			if length&storedAsIs != 0 {
				continue
			}
			if _, err := lz4.UncompressBlock(block, buffer); err != nil {
				return 0, err
			}
		}
	}
	return records, nil
}
