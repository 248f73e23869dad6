//go:build upgrade

package upgrade

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func (r *rig) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(slices.Concat(r.brokers, options)...)
	check(r.t, err)
	return client
}

// produce writes values to one partition, as one record batch, and returns the offset of the first.
func (r *rig) produce(topic string, partition int, values ...string) (first int64) {
	r.t.Helper()
	return r.produceWith(r.kafka, r.kafka.Flush, topic, partition, values)
}

// produceTogether is produce for records that must reach a worker in one fetch. A client that is flushing
// when it first learns of a topic sends the records in parts, so this one waits instead.
func (r *rig) produceTogether(topic string, partition int, values ...string) (first int64) {
	r.t.Helper()
	client := r.client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(500*time.Millisecond))
	return r.produceWith(client, func(context.Context) error { return nil }, topic, partition, values)
}

func (r *rig) produceWith(client *kgo.Client, flush func(context.Context) error, topic string, partition int, values []string) (first int64) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), *patience)
	defer cancel()
	promise := kgo.AbortingFirstErrPromise(client)
	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = &kgo.Record{Topic: r.topic(topic), Partition: int32(partition), Value: []byte(value)}
		client.Produce(ctx, records[i], promise.Promise())
	}
	check(r.t, errors.Join(flush(ctx), promise.Err()))
	return records[0].Offset
}

// records returns all that a topic holds, each partition in order.
func (r *rig) records(topic string) (all []*kgo.Record) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), *patience)
	defer cancel()
	topic = r.topic(topic)
	starts, err := r.admin.ListStartOffsets(ctx, topic)
	check(r.t, errors.Join(err, starts.Error()))
	ends, err := r.admin.ListEndOffsets(ctx, topic)
	check(r.t, errors.Join(err, ends.Error()))
	unread := map[int32]kgo.Offset{}
	for partition, start := range starts[topic] {
		if start.Offset < ends[topic][partition].Offset {
			unread[partition] = kgo.NewOffset().AtStart()
		}
	}
	if len(unread) == 0 {
		return nil
	}
	reader := r.client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: unread}), kgo.FetchMaxWait(100*time.Millisecond))
	defer reader.Close()
	for len(unread) > 0 {
		fetches := reader.PollFetches(ctx)
		check(r.t, fetches.Err())
		for _, record := range fetches.Records() {
			all = append(all, record)
			if record.Offset+1 >= ends[topic][record.Partition].Offset {
				delete(unread, record.Partition)
			}
		}
	}
	return all
}

// table returns the entries of a compacted topic.
func (r *rig) table(topic string) map[string]string {
	entries := map[string]string{}
	for _, record := range r.records(topic) {
		entries[string(record.Key)] = string(record.Value)
		if record.Value == nil {
			delete(entries, string(record.Key))
		}
	}
	return entries
}

// commit returns what a worker's group has committed in the first partition of a topic.
func (r *rig) commit(worker, topic string) kadm.Offset {
	r.t.Helper()
	return r.commitIn(worker, topic, 0)
}

func (r *rig) commitIn(worker, topic string, partition int32) kadm.Offset {
	r.t.Helper()
	commits, err := r.admin.FetchOffsets(r.t.Context(), r.topic(worker))
	check(r.t, errors.Join(err, commits.Error()))
	return commits[r.topic(topic)][partition].Offset
}

// limitDeltas sets the size of the largest record batch that the deltas topic takes.
func (r *rig) limitDeltas(bytes int) {
	r.t.Helper()
	const key = "max.message.bytes"
	topic, value := r.topic("deltas"), fmt.Sprint(bytes)
	replies, err := r.admin.AlterTopicConfigs(r.t.Context(), []kadm.AlterConfig{{Name: key, Value: &value}}, topic)
	check(r.t, err)
	check(r.t, replies[0].Err)
	r.eventually("setting "+key, func() error {
		described, err := r.admin.DescribeTopicConfigs(r.t.Context(), topic)
		if err == nil && !slices.ContainsFunc(described[0].Configs, func(c kadm.Config) bool { return c.Key == key && c.MaybeValue() == value }) {
			err = errors.New("the broker has not applied it")
		}
		return err
	})
}

// newBuildsPartition returns a partition of the topic "app" that the new build counts, while it shares the work with a release.
func (r *rig) newBuildsPartition() int32 {
	r.t.Helper()
	groups, err := r.admin.DescribeGroups(r.t.Context(), r.topic("aggregate"))
	check(r.t, err)
	members := groups[r.topic("aggregate")].Members
	for _, member := range members {
		if assigned, ok := member.Assigned.AsConsumer(); ok && member.ClientID != "freshet" { // that is the first release's name
			for _, t := range assigned.Topics {
				if t.Topic == r.topic("app") && len(t.Partitions) > 0 {
					return t.Partitions[0]
				}
			}
		}
	}
	r.t.Fatalf("the new build has no partition of the topic: %+v", members)
	return 0
}

// sharedBy reports whether the group of each partitioned worker has so many members, all with partitions.
func (r *rig) sharedBy(members int) error {
	for _, worker := range []string{"aggregate", "stats", "index", "history"} {
		groups, err := r.admin.DescribeGroups(r.t.Context(), r.topic(worker))
		if err != nil {
			return err
		}
		group, busy := groups[r.topic(worker)], 0
		for _, member := range group.Members {
			if assigned, ok := member.Assigned.AsConsumer(); ok && len(assigned.Topics) > 0 {
				busy++
			}
		}
		if group.State != "Stable" || len(group.Members) != members || busy != members {
			return fmt.Errorf("the group of %s is %s, with %d members of which %d have partitions", worker, group.State, len(group.Members), busy)
		}
	}
	return nil
}
