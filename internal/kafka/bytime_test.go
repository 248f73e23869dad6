package kafka_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/testing/testbed"
)

func TestScanByTimeMergesPartitionsAndKeepsTheOrderOfEach(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, log := virtualLog(t)
		_, err := log.Admin().CreateTopic(t.Context(), 4, 1, nil, "app")
		testbed.Check(t, err)
		p := func(n int32) kafka.Partition { return kafka.Partition{Topic: "app", Number: n} }
		record := func(n int32, second int64) *kgo.Record {
			return &kgo.Record{Topic: "app", Partition: n, Timestamp: time.Unix(second, 0), Value: fmt.Appendf(nil, "%d@%d", n, second)}
		}
		testbed.Check(t, log.Produce(t.Context(), record(0, 1), record(0, 5), record(0, 2), record(0, 9), record(1, 1), record(1, 3), record(1, 5)))
		// Partition 2 has a committed record, its marker, an aborted record and its marker. Partition 3 is empty.
		client, err := log.NewClient(kgo.TransactionalID("app"), kgo.RecordPartitioner(kgo.ManualPartitioner()))
		testbed.Check(t, err)
		defer client.Close()
		for _, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
			testbed.Check(t, client.BeginTransaction())
			testbed.Check(t, client.ProduceSync(t.Context(), record(2, 4)).FirstErr())
			testbed.Check(t, client.EndTransaction(t.Context(), end))
		}

		from, to := kafka.Positions{p(0): 0, p(1): 1, p(2): 0, p(3): 0}, kafka.Positions{p(0): 3, p(1): 3, p(2): 4, p(3): 0}
		var got []string
		testbed.Check(t, log.ScanByTime(t.Context(), from, to, func(r *kgo.Record) error {
			got = append(got, string(r.Value))
			return nil
		}))
		if want := []string{"0@1", "1@3", "2@4", "0@5", "0@2", "1@5"}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}

		enough, all := errors.New("enough"), func(*kgo.Record) error { return nil }
		if err := log.ScanByTime(t.Context(), from, to, func(*kgo.Record) error { return enough }); !errors.Is(err, enough) {
			t.Errorf("a visit that fails gives %v", err)
		}
		if err := log.ScanByTime(t.Context(), from, kafka.Positions{p(0): 5}, all); !errors.Is(err, kafka.ErrSilent) {
			t.Errorf("a range beyond the end gives %v", err)
		}
		testbed.Check(t, log.Drop(t.Context(), p(0), 1))
		if err := log.ScanByTime(t.Context(), from, to, all); err == nil {
			t.Error("deleted records were passed over")
		}
	})
}
