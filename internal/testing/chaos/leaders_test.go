//go:build servers && chaos

package chaos

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/testing/testbed"
)

// TestAReaderFollowsRealLeaders moves a partition from broker to broker while a reader is in the middle of its fetches.
func TestAReaderFollowsRealLeaders(t *testing.T) {
	s := kafka.Defaults()
	s.Brokers = strings.Split(testbed.Env(t, "FRESHET_TEST_BROKERS"), ",")
	log, err := kafka.Open(s)
	check(t, err)
	t.Cleanup(log.Close)
	ctx, admin, p := t.Context(), log.Admin(), kafka.Partition{Topic: testbed.Name()}
	_, err = admin.CreateTopic(ctx, 1, brokers, nil, p.Topic)
	check(t, err)
	defer testbed.DeleteTopic(t, log, p.Topic)
	producer, err := log.NewClient(kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.ProducerBatchMaxBytes(32<<10))
	check(t, err)
	t.Cleanup(producer.Close)
	reader := log.Read(kafka.Positions{p: 0})
	t.Cleanup(reader.Close)

	const rounds, perRound = 6, 200_000
	value := func(n int64) string { return fmt.Sprintf(`{"n":%d,"noise":%d}`, n, n*n*7919) }
	next, epochs := int64(0), map[int32]bool{}
	readTo := func(end int64) {
		for next < end {
			records, err := reader.Next(ctx, time.Minute)
			if len(records) == 0 {
				t.Fatalf("no record at offset %d: %v", next, err)
			}
			for _, r := range records {
				if r.Offset != next || string(r.Value) != value(next) {
					t.Fatalf("at offset %d, got %d: %s", next, r.Offset, r.Value)
				}
				next, epochs[r.LeaderEpoch] = next+1, true
			}
		}
	}
	for round := range int64(rounds) {
		records := make([]*kgo.Record, perRound)
		for i := range records {
			records[i] = &kgo.Record{Topic: p.Topic, Value: []byte(value(round*perRound + int64(i)))}
		}
		check(t, producer.ProduceSync(ctx, records...).FirstErr())
		readTo(round*perRound + 1)
		moveLeader(t, admin, p)
	}
	readTo(rounds * perRound)
	if len(epochs) < rounds {
		t.Errorf("the records have only %d leader epochs", len(epochs))
	}
}

// moveLeader makes another of a partition's replicas its leader.
func moveLeader(t *testing.T, admin *kadm.Client, p kafka.Partition) {
	describe := func() kadm.PartitionDetail {
		topics, err := admin.ListTopics(t.Context(), p.Topic)
		check(t, err)
		return topics[p.Topic].Partitions[p.Number]
	}
	was := describe()
	order := append(slices.DeleteFunc(was.Replicas, func(id int32) bool { return id == was.Leader }), was.Leader)
	_, err := admin.AlterPartitionAssignments(t.Context(), kadm.AlterPartitionAssignmentsReq{p.Topic: {p.Number: order}})
	check(t, err)
	testbed.Eventually(t, func() error {
		_, err := admin.ElectLeaders(t.Context(), kadm.ElectPreferredReplica, kadm.TopicsSet{p.Topic: {p.Number: {}}})
		if leader := describe().Leader; leader != order[0] {
			return fmt.Errorf("broker %d leads: %w", leader, err)
		}
		return nil
	})
}
