package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"freshet/internal/health"
)

// Claim is the ownership of one partition during one generation of a group.
// It belongs to one goroutine, which serialises its commits.
type Claim struct {
	Partition  Partition
	TopicID    TopicID
	Generation int32
	// Owned is how many partitions the group gave this process in this generation.
	Owned  int
	Report health.Reporter

	session     *session
	member      string
	coordinator int32
	// commitErr is the first failure of a commit. No commit is sent after it.
	commitErr error
	// furthest is the offset up to which the claim's readers have read each partition.
	furthest Positions
}

// Commit is the offset and metadata that a group has committed for a partition.
type Commit struct {
	Offset   int64
	Metadata string
}

// Committed returns a worker's commits in the given partitions, or all of them if none is given.
func (l *Log) Committed(ctx context.Context, worker string, partitions ...Partition) (map[Partition]Commit, error) {
	ctx, cancel := context.WithTimeout(ctx, callFor)
	defer cancel()
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Group = l.Group(worker)
	for topic, numbers := range byTopic(partitions) {
		req.Topics = append(req.Topics, kmsg.OffsetFetchRequestTopic{Topic: topic, Partitions: numbers})
	}
	commits := map[Partition]Commit{}
	resp, err := req.RequestWith(ctx, l.client)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
				if p.Offset >= 0 {
					commits[Partition{topic.Topic, p.Partition}] = Commit{p.Offset, *cmp.Or(p.Metadata, new(""))}
				}
			}
		}
	}
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("kafka: fetch the offsets of %s: %w", req.Group, err)
	}
	return commits, nil
}

// SetCommitted saves offsets in a worker's group, as an operator would. It fails while the group has a member.
func (l *Log) SetCommitted(ctx context.Context, worker string, commits map[Partition]Commit) error {
	if len(commits) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callFor)
	defer cancel()
	var offsets kadm.Offsets
	for p, commit := range commits {
		offsets.Add(kadm.Offset{Topic: p.Topic, Partition: p.Number, At: commit.Offset, LeaderEpoch: -1, Metadata: commit.Metadata})
	}
	if err := l.admin.CommitAllOffsets(ctx, l.Group(worker), offsets); err != nil {
		return fmt.Errorf("kafka: commit to %s: %w", l.Group(worker), err)
	}
	return nil
}

// Committed is Log.Committed for the claim's group.
func (c *Claim) Committed(ctx context.Context, partitions ...Partition) (map[Partition]Commit, error) {
	return c.session.log.Committed(ctx, c.session.worker, partitions...)
}

// Commit saves offsets of the group's topics and companion topics, provided that the group is still in the claim's generation.
//
// It never retries, and a failure ends the membership. A request that seems lost may yet arrive,
// and within one generation it would overwrite a later commit with an earlier one.
func (c *Claim) Commit(ctx context.Context, commits map[Partition]Commit) error {
	if c.commitErr == nil {
		if err := c.commit(ctx, commits); err != nil {
			c.commitErr = fmt.Errorf("kafka: commit to %s: %w", c.session.group, err)
			c.session.end(c.commitErr)
		}
	}
	return c.commitErr
}

func (c *Claim) commit(ctx context.Context, commits map[Partition]Commit) error {
	ctx, cancel := context.WithTimeout(ctx, callFor)
	defer cancel()
	s := c.session
	if c.coordinator < 0 {
		found := s.log.admin.FindGroupCoordinators(ctx, s.group)
		if err := found.Error(); err != nil {
			return err
		}
		c.coordinator = found[s.group].NodeID
	}
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group, req.Generation, req.MemberID, req.InstanceID = s.group, c.Generation, c.member, s.instance()
	for p, commit := range commits {
		partition := kmsg.NewOffsetCommitRequestTopicPartition()
		partition.Partition, partition.Offset, partition.Metadata = p.Number, commit.Offset, &commit.Metadata
		req.Topics = append(req.Topics, kmsg.OffsetCommitRequestTopic{
			Topic: p.Topic, TopicID: s.topics[p.Topic].ID, Partitions: []kmsg.OffsetCommitRequestTopicPartition{partition},
		})
	}
	resp, err := req.RequestWith(ctx, s.log.client.Broker(int(c.coordinator)))
	if err != nil {
		return err
	}
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return err
			}
		}
	}
	return nil
}

// Current fails, and ends the membership, if the claim's topic has been deleted or recreated.
// Readers find a topic by name, so only a successful call proves that the records read before it came from the claim's topic.
func (c *Claim) Current(ctx context.Context) error {
	topics, err := c.session.log.Describe(ctx, c.Partition.Topic)
	if err == nil && topics[c.Partition.Topic].ID != c.TopicID {
		err = errTopicsChanged
		c.session.end(err)
	}
	return err
}
