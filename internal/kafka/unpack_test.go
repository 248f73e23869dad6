package kafka_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/testing/testbed"
)

// userTopic is a topic of one partition, as a user's producers write it.
type userTopic struct {
	t   *testing.T
	log *kafka.Log
	kafka.Partition
}

func newUserTopic(t *testing.T, settings map[string]*string) userTopic {
	s := testbed.TransactionalKafka(t)
	log, err := kafka.Open(s)
	testbed.Check(t, err)
	t.Cleanup(log.Close)
	u := userTopic{t, log, kafka.Partition{Topic: s.Prefix + ".user"}}
	_, err = log.Admin().CreateTopic(t.Context(), 1, 1, settings, u.Topic)
	testbed.Check(t, err)
	return u
}

func (u userTopic) client(options ...kgo.Opt) *kgo.Client {
	client, err := u.log.NewClient(options...)
	testbed.Check(u.t, err)
	u.t.Cleanup(client.Close)
	return client
}

// write sends n records with about the given size. Every third has headers, and keys recur after 50.
func (u userTopic) write(client *kgo.Client, label string, n, size int) {
	records := make([]*kgo.Record, n)
	for i := range records {
		value := fmt.Sprintf(`{"label":%q,"n":%d,"pad":"%s"}`, label, i*7919, strings.Repeat(fmt.Sprint(i%97, "é"), size/4))
		records[i] = &kgo.Record{Topic: u.Topic, Key: fmt.Append(nil, label, i%50), Value: []byte(value)}
		if i%3 == 0 {
			records[i].Headers = []kgo.RecordHeader{{Key: "trace", Value: fmt.Append(nil, i)}, {Key: "empty"}}
		}
	}
	testbed.Check(u.t, client.ProduceSync(u.t.Context(), records...).FirstErr())
}

// readAlike fails unless a Reader gives the same committed records from an offset on as franz-go's consumer. It returns them.
func (u userTopic) readAlike(from int64) (want []*kgo.Record) {
	ctx := u.t.Context()
	_, end, err := u.log.Bounds(ctx, u.Partition)
	testbed.Check(u.t, err)
	consumer := u.client(kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{u.Topic: {0: kgo.NewOffset().At(from)}}))
	for len(want) == 0 || want[len(want)-1].Offset < end-1 {
		fetches := consumer.PollFetches(ctx)
		testbed.Check(u.t, fetches.Err())
		want = append(want, fetches.Records()...)
	}
	rest := want
	testbed.Check(u.t, openReader(u.t, u.log, u.Partition, from).Until(ctx, kafka.Positions{u.Partition: end}, testbed.Patience, func(got *kgo.Record) error {
		if len(rest) == 0 || !reflect.DeepEqual(got, rest[0]) {
			return fmt.Errorf("the record at offset %d is not the consumer's next, of which %d are left", got.Offset, len(rest))
		}
		rest = rest[1:]
		return nil
	}))
	if len(rest) > 0 {
		u.t.Errorf("the last %d records are missing", len(rest))
	}
	return want
}

func TestEveryCodecAndOversizedBatches(t *testing.T) {
	t.Parallel()
	// A real broker compresses again what does not have the topic's codec, and so writes the frames of Kafka's Java client.
	for _, kept := range []string{"producer", "lz4", "snappy", "gzip", "zstd"} {
		u := newUserTopic(t, map[string]*string{"compression.type": &kept, "max.message.bytes": new("8000000")})
		codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.Lz4Compression(), kgo.SnappyCompression(), kgo.GzipCompression(), kgo.ZstdCompression()}
		if kept != "producer" {
			codecs = codecs[:1]
		}
		for _, codec := range codecs {
			producer := u.client(kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(4<<20))
			u.write(producer, "small", 1000, 150)
			u.write(producer, "large", 1, 3<<20)
			u.write(producer, "one", 1, 0)
		}
		if all, some := u.readAlike(0), u.readAlike(500); len(all) != 1002*len(codecs) || len(some) != len(all)-500 {
			t.Errorf("%s: got %d and %d records", kept, len(all), len(some))
		}
	}
}

func TestAbortedTransactionsAreLeftOut(t *testing.T) {
	t.Parallel()
	u := newUserTopic(t, nil)
	lz4 := kgo.ProducerBatchCompression(kgo.Lz4Compression())
	aborting, committing := u.client(kgo.TransactionalID(u.Topic+"a"), kgo.ProducerBatchCompression(kgo.NoCompression())), u.client(kgo.TransactionalID(u.Topic+"c"), lz4)
	for round := range 4 {
		testbed.Check(t, aborting.BeginTransaction())
		testbed.Check(t, committing.BeginTransaction())
		label, commit := "aborted", kgo.TransactionEndTry(round%2 == 1)
		if commit {
			label = "kept"
		}
		for range 3 { // a transaction spans several fetches
			u.write(aborting, label, 100, 2000)
			u.write(committing, "kept", 100, 100)
		}
		testbed.Check(t, aborting.EndTransaction(t.Context(), commit))
		testbed.Check(t, committing.EndTransaction(t.Context(), kgo.TryCommit))
	}
	u.write(u.client(), "kept", 1, 0)
	u.readAlike(250)
	data := slices.DeleteFunc(u.readAlike(0), func(r *kgo.Record) bool { return r.Attrs.IsControl() })
	if len(data) != 1801 || slices.ContainsFunc(data, func(r *kgo.Record) bool { return strings.HasPrefix(string(r.Key), "aborted") }) {
		t.Errorf("got %d records, or an aborted one", len(data))
	}
}

func TestCompactedBatches(t *testing.T) {
	t.Parallel()
	if !testbed.Real {
		t.Skip("only a real broker leaves batches as its log cleaner does")
	}
	u := newUserTopic(t, map[string]*string{"cleanup.policy": new("compact"), "segment.ms": new("100"), "min.cleanable.dirty.ratio": new("0")})
	producer := u.client(kgo.ProducerBatchCompression(kgo.Lz4Compression()))
	u.write(u.client(), "replaced", 50, 10) // the cleaner keeps an empty batch as the last of its producer
	u.write(producer, "thinned", 500, 100)
	u.write(producer, "replaced", 50, 10)
	u.write(producer, "thinned", 10, 100) // this removes records from the middle of what is left of that batch
	testbed.Eventually(t, func() error {
		u.write(producer, "last", 1, 10) // a write closes the segment, and the cleaner takes only closed ones
		old := 0
		err := u.log.ScanRange(t.Context(), u.Partition, 0, 610, func(*kgo.Record) error { old++; return nil })
		if err != nil || old != 100 {
			return fmt.Errorf("%d of the first records are left: %w", old, err)
		}
		return nil
	})
	_, err := u.log.Admin().AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "cleanup.policy", Value: new("delete")}}, u.Topic)
	testbed.Check(t, err)
	for _, from := range []int64{0, 100, 545} {
		u.readAlike(from)
	}
}
