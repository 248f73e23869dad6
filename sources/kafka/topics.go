package kafka

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// TopicID differs between two topics that had the same name.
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

func (l *Log) metadata(ctx context.Context, topics ...string) (*kmsg.MetadataResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, callFor)
	defer cancel()
	req := kmsg.NewPtrMetadataRequest()
	for _, name := range topics {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	resp, err := req.RequestWith(ctx, l.client)
	if err != nil {
		return nil, l.unreachable(err)
	}
	return resp, nil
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
