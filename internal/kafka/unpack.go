package kafka

import (
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"freshet/internal/fastpath"
)

// unread holds fetched batches of a partition, which are wanted from an offset on.
type unread struct {
	Partition
	from    int64
	batches []fastpath.Batch
}

var (
	// unpackers are shared, so that only the readers that have records hold memory for them.
	unpackers    = sync.Pool{New: func() any { return new(fastpath.Unpacker) }}
	decompressor = kgo.DefaultDecompressor()
)

// unpack appends the records of the first waiting batch to r.records.
func (r *Reader) unpack() {
	if r.unpacker == nil {
		r.unpacker = unpackers.Get().(*fastpath.Unpacker)
	}
	w := r.waiting
	batch := w.batches[0]
	r.waiting.from, r.waiting.batches = max(w.from, batch.End()), w.batches[1:]
	if len(r.waiting.batches) == 0 {
		r.waiting = unread{}
	}
	var ok bool
	if r.records, ok = r.unpacker.Append(r.records, batch, w.Topic, w.Number, w.from); ok {
		return
	}
	records, end, err := parse(w.Partition, w.from, &kmsg.FetchResponseTopicPartition{Partition: w.Number, RecordBatches: batch})
	if err == nil && end < batch.End() {
		err = fmt.Errorf("the record at offset %d of partition %d is damaged", end, w.Number)
	}
	r.records = append(r.records, records...)
	r.fail(w.Topic, err)
}

// Release ends the life of the records that Next last returned, as the next call would, and lets other readers use their memory.
func (r *Reader) Release() {
	clear(r.records)
	r.records, r.fetchedBytes = r.records[:0], 0
	if r.unpacker != nil {
		r.unpacker.Reset()
		unpackers.Put(r.unpacker)
		r.unpacker = nil
	}
}

// parse is the general way to read a fetch. It returns the committed records from an offset on, and the offset after them.
func parse(p Partition, from int64, fetch *kmsg.FetchResponseTopicPartition) (records []*kgo.Record, end int64, err error) {
	parsed, end := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{
		Topic: p.Topic, Partition: p.Number, Offset: from, IsolationLevel: kgo.ReadCommitted(), KeepControlRecords: true,
	}, fetch, decompressor, nil)
	return parsed.Records, end, parsed.Err
}
