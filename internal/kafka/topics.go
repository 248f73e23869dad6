package kafka

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// TopicID is Kafka's id for a topic. A topic that is deleted and created again gets a new one.
type TopicID [16]byte

func (id TopicID) String() string { return hex.EncodeToString(id[:]) }

// Topic is what the brokers say of a topic that exists.
type Topic struct {
	ID         TopicID
	Partitions int
}

// Describe asks the brokers, not a cache, about the named topics. One that does not exist is left out.
func (l *Log) Describe(ctx context.Context, names ...string) (map[string]Topic, error) {
	resp, err := l.metadata(ctx, names...)
	if err != nil {
		return nil, err
	}
	return topicsOf(resp)
}

// DescribeTopicsOf describes the topics of some partitions.
func DescribeTopicsOf[V any](ctx context.Context, log *Log, partitions map[Partition]V) (map[string]Topic, error) {
	names := map[string]bool{}
	for p := range partitions {
		names[p.Topic] = true
	}
	if len(names) == 0 {
		return nil, nil
	}
	return log.Describe(ctx, slices.Collect(maps.Keys(names))...)
}

// hedgeAfter is how long one broker has to describe topics before all of them are asked.
const hedgeAfter = 750 * time.Millisecond

// metadata returns the first answer of any broker. The client asks one at a time and waits long for
// each, so by itself it would make one dead or frozen broker look like a cluster that is down.
func (l *Log) metadata(ctx context.Context, topics ...string) (*kmsg.MetadataResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, callFor)
	defer cancel()
	type answer struct {
		resp *kmsg.MetadataResponse
		err  error
	}
	// The seeds have connections of their own, and may include a broker that was down when the others were last listed.
	others := slices.Concat(l.client.DiscoveredBrokers(), l.client.SeedBrokers())
	answers := make(chan answer, 1+len(others))
	ask := func(broker kmsg.Requestor) {
		req := kmsg.NewPtrMetadataRequest()
		for _, name := range topics {
			req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
		}
		resp, err := req.RequestWith(ctx, broker)
		answers <- answer{resp, err}
	}
	go ask(l.client)
	hedge := time.NewTimer(hedgeAfter)
	defer hedge.Stop()
	var failure error
	for asked := 1; asked > 0; {
		select {
		case <-hedge.C:
			for _, broker := range others {
				go ask(broker)
			}
			asked += len(others)
		case a := <-answers:
			if a.err == nil {
				return a.resp, nil
			}
			asked, failure = asked-1, cmp.Or(failure, a.err)
		}
	}
	return nil, l.unreachable(failure)
}

func topicsOf(resp *kmsg.MetadataResponse) (map[string]Topic, error) {
	topics := map[string]Topic{}
	for _, t := range resp.Topics {
		switch err := kerr.ErrorForCode(t.ErrorCode); {
		case err == nil:
			topics[*t.Topic] = Topic{ID: t.TopicID, Partitions: len(t.Partitions)}
		case !errors.Is(err, kerr.UnknownTopicOrPartition):
			return nil, fmt.Errorf("kafka: describe %s: %w", *t.Topic, err)
		}
	}
	return topics, nil
}
