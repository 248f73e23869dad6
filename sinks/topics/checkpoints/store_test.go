package checkpoints_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"freshet/internal/kafka"
	"freshet/internal/testing/testbed"
	"freshet/sinks/topics/checkpoints"
)

func TestTheLatestCheckpointIsTheFurthestAndNotTheLastWritten(t *testing.T) {
	log, _ := testbed.Log(t, testbed.Kafka(t))
	store, present := checkpoints.NewStore(log), kafka.TopicID{3}
	at := func(topic byte, offset, read int64, open *checkpoints.Batch) checkpoints.Checkpoint {
		return checkpoints.Checkpoint{TopicID: kafka.TopicID{topic}.String(), Offset: offset, Tally: checkpoints.Tally{Read: read, Counted: read}, Open: open}
	}
	// In each case the first checkpoint wins, whichever generation saved it.
	for n, pair := range [][2]checkpoints.Checkpoint{
		{at(3, 9, 9, nil), at(3, 5, 5, &checkpoints.Batch{End: 9})},
		{at(3, 5, 5, &checkpoints.Batch{End: 9}), at(3, 5, 5, nil)},
		{at(3, 1, 1, nil), at(2, 50, 50, nil)},
		{at(1, 2, 60, nil), at(2, 50, 50, nil)},
	} {
		for first := range int32(2) {
			claim := &kafka.Claim{Partition: kafka.Partition{Topic: "t", Number: 2*int32(n) + first}, TopicID: present}
			if got, err := store.Latest(t.Context(), claim); got != nil || err != nil {
				t.Fatalf("before any was saved: %+v, %v", got, err)
			}
			for i, c := range pair {
				claim.Generation = int32(i) ^ first
				testbed.Check(t, store.Save(t.Context(), claim, c))
			}
			if got, err := store.Latest(t.Context(), claim); err != nil || got.Commit() != pair[0].Commit() {
				t.Errorf("got %+v (%v), want %+v", got, err, pair[0])
			}
		}
	}
}

func TestClaimsThatStartTogetherShareOneRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := &kfake.VirtualNetwork{}
		cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.ListenFn(network.Listen))
		testbed.Check(t, err)
		t.Cleanup(cluster.Close)
		s := kafka.Defaults()
		s.Brokers, s.Shards, s.Options = cluster.ListenAddrs(), 1, []kgo.Opt{kgo.Dialer(network.DialContext)}
		log, _ := testbed.Log(t, s)
		store, claims := checkpoints.NewStore(log), make([]*kafka.Claim, 200)
		for n := range claims {
			claims[n] = &kafka.Claim{Partition: kafka.Partition{Topic: "t", Number: int32(n)}}
			testbed.Check(t, store.Save(t.Context(), claims[n], checkpoints.Checkpoint{Offset: int64(n)}))
		}
		var requests atomic.Int32
		cluster.ControlKey(int16(kmsg.ListOffsets), func(kmsg.Request) (kmsg.Response, error, bool) {
			requests.Add(1)
			time.Sleep(time.Millisecond) // virtual time moves on only once every claim is waiting
			return nil, nil, false
		})
		var all sync.WaitGroup
		for n, claim := range claims {
			all.Go(func() {
				if got, err := store.Latest(t.Context(), claim); err != nil || got.Offset != int64(n) {
					t.Errorf("partition %d: %+v, %v", n, got, err)
				}
			})
		}
		all.Wait()
		if n := requests.Load(); n == 0 || n > 10 {
			t.Errorf("200 claims made %d requests for offsets", n)
		}
	})
}
